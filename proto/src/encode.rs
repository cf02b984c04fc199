//! From the model to the wire.

use foldhash::HashMap;
use heapgauge_model::{
    Allocation, Batch, BatchName, EndReason, Estimate, ExactCount, Family, Instance, Loss,
    LossReason, Name, Origin, Reading, ReadingKind, Span, Stack, Summed, TimedEvent,
};

use crate::v1;

/// The message for a batch, with each name, frame and stack listed once.
pub fn encode(batch: &Batch) -> v1::Batch {
    let records = &batch.records;
    let mut dictionary = Dictionary::default();
    let of = |family| records.timed.iter().filter(move |event| event.kind.family() == family);
    let (single_waits, sums): (Vec<_>, Vec<_>) =
        of(Family::Wait).partition(|wait| wait.summed.is_none());
    v1::Batch {
        name: Some(batch_name(batch.name)),
        instance: Some(instance(&batch.instance)),
        spans: records.spans.iter().map(span).collect(),
        losses: records.losses.iter().map(loss).collect(),
        timed_events: of(Family::Runtime).map(|event| dictionary.timed_event(event)).collect(),
        readings: records.readings.iter().map(|reading| dictionary.reading(reading)).collect(),
        lock_waits: single_waits.into_iter().map(|wait| dictionary.lock_wait(wait)).collect(),
        lock_sums: sums.into_iter().map(|sum| dictionary.lock_sum(sum)).collect(),
        exact_counts: records.exact.iter().map(|count| dictionary.exact_count(count)).collect(),
        allocations: records
            .allocations
            .iter()
            .map(|record| dictionary.allocation(record))
            .collect(),
        names: dictionary.names,
        frames: dictionary.frames,
        stacks: dictionary.stacks,
    }
}

/// Collects each distinct name, frame and stack of a batch, and gives the index that refers to it.
#[derive(Default)]
struct Dictionary {
    names: Vec<String>,
    frames: Vec<v1::Frame>,
    stacks: Vec<v1::Stack>,
    name_index: HashMap<u64, u32>,
    frame_index: HashMap<(u64, u32), u32>,
    stack_index: HashMap<u64, u32>,
}

impl Dictionary {
    fn name(&mut self, name: &Name) -> u32 {
        let entry = self.name_index.entry(name.id());
        *entry.or_insert_with(|| append(&mut self.names, name.as_str().to_owned()))
    }

    fn frame(&mut self, function: &Name, line: u32) -> u32 {
        if let Some(&index) = self.frame_index.get(&(function.id(), line)) {
            return index;
        }
        let frame = v1::Frame { function: self.name(function), line };
        let index = append(&mut self.frames, frame);
        self.frame_index.insert((function.id(), line), index);
        index
    }

    fn stack(&mut self, stack: &Stack) -> u32 {
        if let Some(&index) = self.stack_index.get(&stack.id()) {
            return index;
        }
        let frames = stack.frames().iter().map(|f| self.frame(&f.function, f.line)).collect();
        let index = append(&mut self.stacks, v1::Stack { frames, truncated: stack.is_truncated() });
        self.stack_index.insert(stack.id(), index);
        index
    }

    fn timed_event(&mut self, event: &TimedEvent) -> v1::TimedEvent {
        v1::TimedEvent {
            kind: event.kind.row().number.into(),
            name: self.name(&event.name),
            start_ns: event.start_ns,
            duration_ns: event.duration_ns,
            cause: event.cause.as_ref().map(|name| self.name(name)),
            thread: event.thread.as_ref().map(|name| self.name(name)),
            cycle_id: event.cycle_id,
            time_to_safepoint_ns: event.time_to_safepoint_ns,
            memory: event.memory.map(|memory| v1::MemoryChange {
                before_bytes: memory.before_bytes,
                after_bytes: memory.after_bytes,
            }),
            stack: event.stack.as_ref().map(|stack| self.stack(stack)),
        }
    }

    fn reading(&mut self, reading: &Reading) -> v1::Reading {
        v1::Reading {
            name: self.name(&reading.name),
            counter: reading.kind == ReadingKind::Counter,
            attributes: (reading.attributes.iter())
                .map(|(name, value)| v1::Attribute {
                    name: self.name(name),
                    value: self.name(value),
                })
                .collect(),
            time_ns: reading.time_ns,
            value: reading.value,
        }
    }

    fn lock_wait(&mut self, wait: &TimedEvent) -> v1::LockWait {
        v1::LockWait {
            kind: wait.kind.row().number.into(),
            start_ns: wait.start_ns,
            duration_ns: wait.duration_ns,
            class: self.name(&wait.name),
            stack: self.stack(&wait.stack.clone().unwrap_or_default()),
            thread: self.name(&wait.thread.clone().unwrap_or_else(|| "".into())),
            owner: wait.owner.as_ref().map(|name| self.name(name)),
        }
    }

    fn lock_sum(&mut self, longest: &TimedEvent) -> v1::LockSum {
        let Summed { count, total_ns } = longest.sum();
        v1::LockSum { longest: Some(self.lock_wait(longest)), count, total_ns }
    }

    fn exact_count(&mut self, count: &ExactCount) -> v1::ExactCount {
        v1::ExactCount {
            time_ns: count.time_ns,
            site: self.name(&count.site),
            class: self.name(&count.class),
            size_bytes: count.size.max_bytes().unwrap_or(0),
            objects: count.objects,
            bytes: count.bytes,
        }
    }

    fn allocation(&mut self, record: &Allocation) -> v1::Allocation {
        v1::Allocation {
            time_ns: record.slice_ns,
            stack: self.stack(&record.stack),
            class: self.name(&record.class),
            thread: self.name(&record.thread),
            size_bytes: record.size.max_bytes().unwrap_or(0),
            age_ns: record.age.max_ns().unwrap_or(0),
            samples: record.samples,
            objects: Some(estimate(record.objects)),
            bytes: Some(estimate(record.bytes)),
            estimator: record.estimator as i32,
            trust: record.trust.bits(),
            kind: record.kind.row().number.into(),
        }
    }
}

fn append<T>(list: &mut Vec<T>, entry: T) -> u32 {
    list.push(entry);
    list.len() as u32 - 1
}

fn batch_name(BatchName { origin, sequence, last, lost }: BatchName) -> v1::BatchName {
    let origin = match origin {
        Origin::Run(run) => v1::batch_name::Origin::Run(run),
        Origin::Chunk(hash) => v1::batch_name::Origin::Chunk(hash.to_be_bytes().into()),
        Origin::Log(log) => v1::batch_name::Origin::Log(v1::LogOrigin {
            started_ms: log.started_ms,
            fingerprint: log.fingerprint,
            dated: log.is_dated,
        }),
    };
    v1::BatchName { origin: Some(origin), sequence, last, lost }
}

fn instance(instance: &Instance) -> v1::Instance {
    let end = instance.end.map(|end| {
        let reason = match end.reason {
            EndReason::Unknown => v1::EndReason::Unspecified,
            EndReason::Exited => v1::EndReason::Exited,
            EndReason::OomKilled => v1::EndReason::OomKilled,
            EndReason::OutOfMemory => v1::EndReason::OutOfMemory,
            EndReason::Detached => v1::EndReason::Detached,
        };
        v1::End { time_ns: end.time_ns, reason: reason.into() }
    });
    v1::Instance {
        service: instance.service.clone(),
        id: instance.id.clone(),
        labels: instance.labels.clone(),
        started_ns: instance.started_ns,
        end,
    }
}

fn span(span: &Span) -> v1::Span {
    v1::Span {
        start_ns: span.start_ns,
        end_ns: span.end_ns,
        duty_cycle: span.duty_cycle,
        exact_counts: span.exact_counts,
        pauses_from_cycles: span.pauses_from_cycles,
        monitor_threshold_ns: span.monitor_threshold_ns,
        park_threshold_ns: span.park_threshold_ns,
        unrecorded: span.unrecorded.bits(),
        obstacle: span.obstacle.map_or(0, |obstacle| obstacle as i32),
        virtual_threads: span.virtual_threads,
        waits_sampled: span.waits_sampled,
        also_recorded: span.also_recorded,
    }
}

fn loss(&Loss { reason, start_ns, end_ns, events, bytes }: &Loss) -> v1::Loss {
    let reason = match reason {
        LossReason::Other => v1::LossReason::Unspecified,
        LossReason::BufferFull => v1::LossReason::BufferFull,
        LossReason::SpoolFull => v1::LossReason::SpoolFull,
        LossReason::SpoolDamaged => v1::LossReason::SpoolDamaged,
        LossReason::Refused => v1::LossReason::Refused,
        LossReason::Unobserved => v1::LossReason::Unobserved,
    };
    v1::Loss { reason: reason.into(), start_ns, end_ns, events, bytes }
}

fn estimate(Estimate { sum, variance, next_weight }: Estimate) -> v1::Estimate {
    v1::Estimate { sum, variance, next_weight }
}
