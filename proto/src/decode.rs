//! From the wire to the model, with every check that a batch must pass.

mod check;

use std::sync::Arc;

use heapgauge_model::{
    AgeBucket, Allocation, Batch, BatchName, End, EndReason, Estimate, Estimator, ExactCount,
    Family, Frame, Instance, LogOrigin, Loss, LossReason, MemoryChange, Name, Obstacle, Origin,
    ProfileKind, Reading, ReadingKind, Records, SizeBucket, Span, Stack, Summed, TimedEvent,
    TimedKind, Trust, Unrecorded, limits, slice_start,
};

use self::check::{Checked, at_most, count, duration, each, entry, required, time, weight};
use crate::v1;

/// Why a batch can never be stored: the field, and what is wrong with it.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidBatch(String);

/// Checks a message and resolves its names and stacks.
pub fn decode(message: v1::Batch) -> Result<Batch, InvalidBatch> {
    batch(message).map_err(InvalidBatch)
}

fn batch(message: v1::Batch) -> Checked<Batch> {
    let v1::Batch {
        spans,
        losses,
        timed_events,
        readings,
        lock_waits,
        lock_sums,
        exact_counts,
        allocations,
        ..
    } = &message;
    let counts = [
        spans.len(),
        losses.len(),
        timed_events.len(),
        readings.len(),
        lock_waits.len(),
        lock_sums.len(),
        exact_counts.len(),
        allocations.len(),
    ];
    at_most("the number of records", counts.iter().sum(), limits::RECORDS)?;
    let name = batch_name(required("name", message.name)?)?;
    let instance = instance(required("instance", message.instance)?)?;
    let dictionary = Dictionary::new(message.names, message.frames, message.stacks)?;
    let mut timed =
        each("timed_events", message.timed_events, |event| dictionary.timed_event(event))?;
    timed.extend(each("lock_waits", message.lock_waits, |wait| dictionary.lock_wait(wait))?);
    timed.extend(each("lock_sums", message.lock_sums, |sum| dictionary.lock_sum(sum))?);
    let records = Records {
        spans: each("spans", message.spans, span)?,
        losses: each("losses", message.losses, loss)?,
        timed,
        readings: each("readings", message.readings, |reading| dictionary.reading(reading))?,
        exact: each("exact_counts", message.exact_counts, |count| dictionary.exact_count(count))?,
        allocations: each("allocations", message.allocations, |record| {
            dictionary.allocation(record)
        })?,
    };
    // The store writes these names out at every use. Without a limit, one long name that thousands
    // of records refer to would make a small batch expand into a huge block.
    let in_full = records
        .timed
        .iter()
        .filter(|event| event.kind.family() == Family::Runtime)
        .flat_map(TimedEvent::names)
        .chain(records.readings.iter().flat_map(Reading::names));
    let bytes = in_full.map(|name| name.as_str().len()).sum();
    at_most(
        "the length of the names of all timed events and readings",
        bytes,
        limits::BATCH_BYTES,
    )?;
    let has_more_than_a_log =
        !(records.losses.is_empty() && records.exact.is_empty() && records.allocations.is_empty());
    if matches!(name.origin, Origin::Log(_)) && has_more_than_a_log {
        return Err("name.log: a log holds spans, timed events and readings alone".into());
    }
    if name.lost > 0 {
        check_notice(name, &records)?;
    }
    Ok(Batch { name, instance, records })
}

fn check_notice(name: BatchName, records: &Records) -> Checked<()> {
    let only_losses = *records == Records { losses: records.losses.clone(), ..Records::default() };
    if !only_losses || records.losses.len() != name.lost as usize {
        return Err(format!("name.lost: a notice holds its {} losses and nothing else", name.lost));
    }
    if !matches!(name.origin, Origin::Run(_)) {
        return Err("name.lost: only the batches of a run can be lost".into());
    }
    at_most("name.lost", name.lost - 1, u32::MAX - name.sequence).map(drop)
}

fn batch_name(v1::BatchName { origin, sequence, last, lost }: v1::BatchName) -> Checked<BatchName> {
    let origin = match required("name.origin", origin)? {
        v1::batch_name::Origin::Run(run) => Origin::Run(run),
        v1::batch_name::Origin::Chunk(hash) => {
            let hash = hash.try_into().map_err(|_| "name.chunk is not 16 bytes")?;
            Origin::Chunk(u128::from_be_bytes(hash))
        }
        v1::batch_name::Origin::Log(log) => Origin::Log(LogOrigin {
            started_ms: count("name.log.started_ms", log.started_ms)?,
            fingerprint: log.fingerprint,
            is_dated: log.dated,
        }),
    };
    Ok(BatchName { origin, sequence, last, lost })
}

fn instance(message: v1::Instance) -> Checked<Instance> {
    let instance = Instance {
        service: message.service,
        id: message.id,
        labels: message.labels,
        started_ns: time("instance.started_ns", message.started_ns)?,
        end: message.end.map(end).transpose()?,
    };
    instance.validate().map_err(|error| error.to_string())?;
    Ok(instance)
}

fn end(message: v1::End) -> Checked<End> {
    let reason = match message.reason() {
        v1::EndReason::Unspecified => EndReason::Unknown,
        v1::EndReason::Exited => EndReason::Exited,
        v1::EndReason::OomKilled => EndReason::OomKilled,
        v1::EndReason::OutOfMemory => EndReason::OutOfMemory,
        v1::EndReason::Detached => EndReason::Detached,
    };
    Ok(End { time_ns: time("instance.end.time_ns", message.time_ns)?, reason })
}

fn span(message: v1::Span) -> Checked<Span> {
    let (start_ns, end_ns) = check::time_range(message.start_ns, message.end_ns)?;
    Ok(Span {
        start_ns,
        end_ns,
        duty_cycle: check::between("duty_cycle", message.duty_cycle, 0.0, 1.0)?,
        exact_counts: message.exact_counts,
        pauses_from_cycles: message.pauses_from_cycles,
        monitor_threshold_ns: maybe(
            duration,
            "monitor_threshold_ns",
            message.monitor_threshold_ns,
        )?,
        park_threshold_ns: maybe(duration, "park_threshold_ns", message.park_threshold_ns)?,
        unrecorded: Unrecorded::from_bits_retain(message.unrecorded),
        obstacle: Obstacle::from_id(message.obstacle as u64),
        virtual_threads: message.virtual_threads,
        waits_sampled: message.waits_sampled,
        also_recorded: message.also_recorded,
    })
}

fn loss(message: v1::Loss) -> Checked<Loss> {
    let reason = match message.reason() {
        v1::LossReason::Unspecified => LossReason::Other,
        v1::LossReason::BufferFull => LossReason::BufferFull,
        v1::LossReason::SpoolFull => LossReason::SpoolFull,
        v1::LossReason::SpoolDamaged => LossReason::SpoolDamaged,
        v1::LossReason::Refused => LossReason::Refused,
        v1::LossReason::Unobserved => LossReason::Unobserved,
    };
    let (start_ns, end_ns) = check::time_range(message.start_ns, message.end_ns)?;
    let (events, bytes) = (count("events", message.events)?, count("bytes", message.bytes)?);
    Ok(Loss { reason, start_ns, end_ns, events, bytes })
}

fn estimate(field: &str, message: Option<v1::Estimate>) -> Checked<Estimate> {
    let v1::Estimate { sum, variance, next_weight } = message.unwrap_or_default();
    let part = |name, value| weight(name, value).map_err(|error| format!("{field}.{error}"));
    Ok(Estimate {
        sum: part("sum", sum)?,
        variance: part("variance", variance)?,
        next_weight: part("next_weight", next_weight)?,
    })
}

fn memory_change(message: v1::MemoryChange) -> Checked<MemoryChange> {
    Ok(MemoryChange {
        before_bytes: count("memory.before_bytes", message.before_bytes)?,
        after_bytes: count("memory.after_bytes", message.after_bytes)?,
    })
}

fn maybe<T, U>(
    check: impl Fn(&str, T) -> Checked<U>,
    field: &str,
    value: Option<T>,
) -> Checked<Option<U>> {
    value.map(|value| check(field, value)).transpose()
}

fn kind<K>(number: i32, find: impl Fn(u64) -> Option<K>) -> Checked<K> {
    find(number as u64).ok_or_else(|| format!("kind {number} is not one that this server knows"))
}

/// The names and stacks of one batch, which its records refer to by index.
struct Dictionary {
    names: Vec<Name>,
    stacks: Vec<Stack>,
}

impl Dictionary {
    fn new(names: Vec<String>, frames: Vec<v1::Frame>, stacks: Vec<v1::Stack>) -> Checked<Self> {
        let names = each("names", names, |text| {
            at_most("its length", text.len(), limits::NAME_BYTES).map(|_| Name::from(text))
        })?;
        let frames = each("frames", frames, |frame| {
            Ok(Frame { function: entry("function", &names, frame.function)?, line: frame.line })
        })?;
        let frames: Arc<[Frame]> = frames.into();
        let stacks = each("stacks", stacks, |stack| {
            at_most("its depth", stack.frames.len(), limits::STACK_DEPTH)?;
            if let Some(&highest) = stack.frames.iter().max() {
                entry("a frame", &frames, highest)?;
            }
            Ok(Stack::in_table(frames.clone(), stack.frames, stack.truncated))
        })?;
        Ok(Self { names, stacks })
    }

    fn name(&self, field: &str, index: u32) -> Checked<Name> {
        entry(field, &self.names, index)
    }

    fn optional_name(&self, field: &str, index: Option<u32>) -> Checked<Option<Name>> {
        index.map(|index| self.name(field, index)).transpose()
    }

    fn timed_event(&self, message: v1::TimedEvent) -> Checked<TimedEvent> {
        let to_safepoint = message.time_to_safepoint_ns;
        Ok(TimedEvent {
            kind: kind(message.kind, |number| TimedKind::from_number(Family::Runtime, number))?,
            name: self.name("name", message.name)?,
            start_ns: time("start_ns", message.start_ns)?,
            duration_ns: duration("duration_ns", message.duration_ns)?,
            cause: self.optional_name("cause", message.cause)?,
            thread: self.optional_name("thread", message.thread)?,
            cycle_id: maybe(count, "cycle_id", message.cycle_id)?,
            time_to_safepoint_ns: maybe(duration, "time_to_safepoint_ns", to_safepoint)?,
            memory: message.memory.map(memory_change).transpose()?,
            stack: message.stack.map(|index| entry("stack", &self.stacks, index)).transpose()?,
            owner: None,
            summed: None,
        })
    }

    fn reading(&self, message: v1::Reading) -> Checked<Reading> {
        at_most("the number of attributes", message.attributes.len(), limits::ATTRIBUTES)?;
        Ok(Reading {
            name: self.name("name", message.name)?,
            kind: if message.counter { ReadingKind::Counter } else { ReadingKind::Gauge },
            attributes: each("attributes", message.attributes, |attribute| {
                Ok((self.name("name", attribute.name)?, self.name("value", attribute.value)?))
            })?,
            time_ns: time("time_ns", message.time_ns)?,
            value: check::real("value", message.value)?,
        })
    }

    fn lock_wait(&self, message: v1::LockWait) -> Checked<TimedEvent> {
        let event = TimedEvent::new(
            kind(message.kind, |number| TimedKind::from_number(Family::Wait, number))?,
            self.name("class", message.class)?,
            time("start_ns", message.start_ns)?,
            duration("duration_ns", message.duration_ns)?,
        );
        Ok(TimedEvent {
            stack: Some(entry("stack", &self.stacks, message.stack)?),
            thread: Some(self.name("thread", message.thread)?),
            owner: self.optional_name("owner", message.owner)?,
            ..event
        })
    }

    fn lock_sum(&self, message: v1::LockSum) -> Checked<TimedEvent> {
        let longest = self.lock_wait(required("longest", message.longest)?)?;
        let (waits, total_ns) = (count("count", message.count)?, message.total_ns);
        let possible = longest.duration_ns..=longest.duration_ns.saturating_mul(waits);
        if waits == 0 || !possible.contains(&duration("total_ns", total_ns)?) {
            return Err(format!(
                "{waits} waits, the longest of {} ns, cannot add up to {total_ns} ns",
                longest.duration_ns
            ));
        }
        Ok(TimedEvent { summed: Some(Summed { count: waits, total_ns }), ..longest })
    }

    fn exact_count(&self, message: v1::ExactCount) -> Checked<ExactCount> {
        Ok(ExactCount {
            time_ns: slice_start(time("time_ns", message.time_ns)?),
            site: self.name("site", message.site)?,
            class: self.name("class", message.class)?,
            size: SizeBucket::from_max_bytes(message.size_bytes),
            objects: count("objects", message.objects)?,
            bytes: count("bytes", message.bytes)?,
        })
    }

    fn allocation(&self, message: v1::Allocation) -> Checked<Allocation> {
        Ok(Allocation {
            kind: kind(message.kind, ProfileKind::from_number)?,
            slice_ns: slice_start(time("time_ns", message.time_ns)?),
            stack: entry("stack", &self.stacks, message.stack)?,
            class: self.name("class", message.class)?,
            thread: self.name("thread", message.thread)?,
            size: SizeBucket::from_max_bytes(message.size_bytes),
            age: AgeBucket::from_max_ns(message.age_ns),
            samples: count("samples", message.samples)?,
            objects: estimate("objects", message.objects)?,
            bytes: estimate("bytes", message.bytes)?,
            estimator: Estimator::from_id(message.estimator as u64),
            trust: Trust::from_bits_retain(message.trust),
        })
    }
}
