//! Turns what a probe sends into records: allocations, waits, and views of what is held.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::Duration;

use heapgauge_delivery::now_ns;
use heapgauge_jfr::{Detail, VIRTUAL_THREADS, class_name};
use heapgauge_model::{
    Batcher, Estimate, Estimator, Frame, LockKind, LockWait, Loss, LossReason, Name, ProfileKind,
    Records, SLICE_NS, Sample, SizeBucket, Stack, TimedKind, Trust, limits, slice_start,
};
use heapgauge_probe::wire::{self, Event, Hello, Malformed, Message, Tick};

use super::views::{Cycle, ViewSchedule};

/// Before this JDK release, the JVM's sampler undercounts objects that are allocated outside the
/// TLAB.
const FIRST_UNBIASED: u16 = 25;

/// On those older JDKs, samples of this size or more are marked as biased. The estimate is right
/// for objects of 1 KiB, and a third too low for those of 256 KiB.
const BIASED_FROM_BYTES: u64 = 4 << 10;

/// Some cycles do not check whether the youngest objects are alive. To estimate those, we scale up
/// the survivors that were born just before them. The unchecked period is this many times as long
/// as the period whose survivors stand in for it.
const STAND_IN_FOR: i64 = 2;

/// Limits on what the socket can make us hold, since the watched process may be faulty or hostile.
/// They are well above what a real probe sends.
const MOST_HELD: usize = 1 << 16;
const MOST_DEFINED_BYTES: usize = 8 << 20;
const MOST_WEIGHT: f64 = 1e13;

pub(super) struct Replayer {
    hello: Hello,
    lock_threshold: Duration,
    methods: HashMap<u32, Name>,
    stacks: HashMap<u32, Stack>,
    defined_bytes: usize,
    held: BTreeMap<u64, Sampled>,
    /// When the youngest sample that has been freed since the last view was allocated.
    youngest_freed_ns: Option<u64>,
    /// Adding this to one of the probe's times gives the wall time, as of the latest tick.
    offset_ns: i64,
    /// The limit on distinct stacks and names among allocations and waits, and the slice that it is
    /// counting for.
    detail: (Detail, i64),
    /// The same limit for views of the heap.
    view_detail: Detail,
}

/// Says for which times, and which events, the probe's records replace the recording's.
pub(super) struct Takeover {
    /// Events from other times are left out.
    pub times_ns: Range<i64>,
    pub allocations: bool,
}

#[derive(Clone)]
struct Sampled {
    time_ns: u64,
    objects: f64,
    bytes: u64,
    stack: Stack,
    class: Name,
    thread: Name,
}

impl Replayer {
    pub fn new(hello: Hello, lock_threshold: Duration) -> Self {
        Self {
            hello,
            lock_threshold,
            methods: HashMap::new(),
            stacks: HashMap::new(),
            defined_bytes: 0,
            held: BTreeMap::new(),
            youngest_freed_ns: None,
            offset_ns: 0,
            detail: (Detail::live(), 0),
            view_detail: Detail::live(),
        }
    }

    /// Whether the probe's allocation counts are unbiased, and so better than the Flight
    /// Recorder's.
    pub fn is_unbiased(&self) -> bool {
        self.hello.release >= FIRST_UNBIASED
    }

    /// Removes from a recording's records the events that the probe also reports, so that they are
    /// not counted twice. It also marks the spans with what the probe adds.
    pub fn take_over(&self, records: &mut Records, takeover: &Takeover) {
        for span in &mut records.spans {
            span.list(ProfileKind::Live);
            if takeover.allocations {
                span.duty_cycle = 1.0;
            }
        }
        if takeover.allocations {
            records.allocations.retain(|record| record.kind != ProfileKind::Allocation);
        }
        if self.hello.sends_waits {
            records.timed.retain(|event| {
                event.kind != TimedKind::Monitor
                    || event.thread.as_ref().is_none_or(|name| name.as_str() != VIRTUAL_THREADS)
            });
        }
    }

    /// Turns the complete ticks up to `until_ns` into records, and removes them from `unread`. A
    /// tick is one bundle of the probe's messages, with the time at which it was sent.
    pub fn replay(
        &mut self,
        unread: &mut Vec<u8>,
        until_ns: i64,
        takeover: &Takeover,
        views: &mut ViewSchedule,
        batcher: &mut Batcher,
    ) -> Result<(), Malformed> {
        // A tick after `until_ns` normally waits for the next window. But once the clock has
        // stepped back, older ticks seem to be far in the future, and waiting for those would block
        // all that follow.
        let not_yet_ns = until_ns.saturating_add(1)..now_ns() + SLICE_NS;
        let (mut rest, mut left) = (&unread[..], unread.len());
        while let Some(tick) = Tick::take(&mut rest)?.filter(|it| !not_yet_ns.contains(&it.wall_ns))
        {
            if !(0..limits::TIME_NS).contains(&tick.wall_ns) {
                return Err(Malformed);
            }
            self.offset_ns = tick.wall_ns.saturating_sub_unsigned(tick.time_ns);
            if self.detail.1 != slice_start(tick.wall_ns) {
                self.detail.1 = slice_start(tick.wall_ns);
                self.detail.0.next_window();
            }
            for message in tick.messages() {
                self.apply(message?, tick.wall_ns, takeover, batcher)?;
            }
            if let Some(cycle) = views.due(tick.wall_ns) {
                self.view(cycle, views, batcher);
            }
            left = rest.len();
        }
        unread.drain(..unread.len() - left);
        unread.shrink_to(1 << 20);
        Ok(())
    }

    fn apply(
        &mut self,
        message: Message,
        wall_ns: i64,
        takeover: &Takeover,
        batcher: &mut Batcher,
    ) -> Result<(), Malformed> {
        let offset_ns = self.offset_ns;
        let is_wanted = |event: &Event| {
            takeover.times_ns.contains(&offset_ns.saturating_add_unsigned(event.time_ns))
        };
        match message {
            Message::Method { id, class, name } => {
                self.defined_bytes += class.len() + name.len() + 32;
                self.methods.insert(id, format!("{}.{}", class_of(class), text(name)).into());
            }
            Message::Stack { id, truncated, frames } => {
                self.defined_bytes += frames.len() + 32;
                let frames = wire::frames(frames).map(|(method, line)| {
                    Some(Frame { function: self.methods.get(&method)?.clone(), line: line.into() })
                });
                let frames = frames.collect::<Option<_>>().ok_or(Malformed)?;
                self.stacks.insert(id, Stack::new(frames, truncated));
            }
            Message::Forget => (self.methods, self.stacks, self.defined_bytes) = Default::default(),
            Message::Allocated { objects, bytes, event }
                if takeover.allocations && is_wanted(&event) =>
            {
                let sampled =
                    self.sampled(objects, bytes, event)?.within_budget(&mut self.detail.0);
                batcher.sample(&self.weigh(&sampled));
            }
            Message::Held { id, objects, bytes, event } => {
                self.held.insert(id, self.sampled(objects, bytes, event)?);
            }
            Message::Freed { id } => {
                let born_ns = self.held.remove(&id).map(|sample| sample.time_ns);
                self.youngest_freed_ns = self.youngest_freed_ns.max(born_ns);
            }
            Message::Released { id } => drop(self.held.remove(&id)),
            Message::Thinned { bytes } => {
                for sample in self.held.values_mut() {
                    sample.objects =
                        sample.objects.max(bytes.min(MOST_WEIGHT) / sample.bytes as f64);
                }
            }
            Message::Waited { count, duration_ns, event }
                if is_wanted(&event)
                    && Duration::from_nanos(duration_ns) >= self.lock_threshold =>
            {
                let Sampled { time_ns, stack, class, thread, .. } =
                    self.sampled(count as f64, 1, event)?.within_budget(&mut self.detail.0);
                let (kind, start_ns) = (LockKind::Monitor, self.wall_ns(time_ns));
                let (duration_ns, owner) = (duration_ns.min(limits::DURATION_NS), None);
                let wait = LockWait { kind, start_ns, duration_ns, class, stack, thread, owner };
                batcher.locks(count, wait);
            }
            Message::Lost { events } if takeover.times_ns.contains(&wall_ns) => {
                let (reason, events) = (LossReason::BufferFull, events.min(limits::COUNT));
                batcher.loss(Loss { reason, start_ns: wall_ns, end_ns: wall_ns, events, bytes: 0 });
            }
            Message::Allocated { .. } | Message::Waited { .. } | Message::Lost { .. } => {}
        }
        let is_bounded = self.held.len() <= MOST_HELD && self.defined_bytes <= MOST_DEFINED_BYTES;
        if is_bounded { Ok(()) } else { Err(Malformed) }
    }

    /// Records the samples that a cycle has found alive.
    fn view(&mut self, cycle: Cycle, views: &mut ViewSchedule, batcher: &mut Batcher) {
        // Some collectors keep every sampled object alive while it is young, so the cycle has only
        // checked the old ones. Objects become old in order of birth. So everything born before the
        // youngest freed sample was old, and has been checked.
        let freed_ns = self.youngest_freed_ns.take().map(|ns| self.wall_ns(ns));
        let judges_all = !self.hello.keeps_young || cycle.is_thorough;
        let judged_ns = if judges_all { Some(cycle.start_ns) } else { freed_ns };
        let Some(judged_ns) = judged_ns.filter(|_| views.admit(cycle.start_ns)) else { return };
        let judged_ns = judged_ns.clamp(0, cycle.start_ns.max(0));
        // Scale up the youngest checked survivors, to stand in for the unchecked objects born after
        // them. Otherwise a steady cache would seem to grow whenever collections became more
        // frequent.
        let stand_ins_ns = judged_ns - (cycle.start_ns - judged_ns) / STAND_IN_FOR;
        for sample in self.held.values() {
            if self.wall_ns(sample.time_ns) >= judged_ns {
                continue;
            }
            let sample = sample.clone().within_budget(&mut self.view_detail);
            let mut sample = self.weigh(&sample);
            if sample.time_ns >= stand_ins_ns {
                let factor = (1 + STAND_IN_FOR) as f64;
                sample.objects = sample.objects.scaled(factor);
                sample.bytes = sample.bytes.scaled(factor);
                sample.trust |= Trust::BIASED_SAMPLER;
            }
            batcher.held(ProfileKind::Live, cycle.start_ns, &sample);
        }
        self.view_detail.next_window();
    }

    fn sampled(&self, objects: f64, bytes: u64, event: Event) -> Result<Sampled, Malformed> {
        let is_possible = objects >= 1.0 && (1.0..=MOST_WEIGHT).contains(&(objects * bytes as f64));
        let stack = self.stacks.get(&event.stack).filter(|_| is_possible).ok_or(Malformed)?.clone();
        let thread = event.thread.map_or(VIRTUAL_THREADS.into(), |name| text(name).into());
        let (time_ns, class) = (event.time_ns, class_of(event.class).into());
        Ok(Sampled { time_ns, objects, bytes, stack, class, thread })
    }

    fn weigh<'a>(&self, sample: &'a Sampled) -> Sample<'a> {
        let objects = Estimate::sampled(sample.objects);
        let is_biased = !self.is_unbiased() && sample.bytes >= BIASED_FROM_BYTES;
        Sample {
            time_ns: self.wall_ns(sample.time_ns),
            stack: &sample.stack,
            class: &sample.class,
            thread: &sample.thread,
            size: SizeBucket::of(sample.bytes),
            objects,
            bytes: objects.scaled(sample.bytes as f64),
            estimator: Estimator::Poisson,
            trust: if is_biased { Trust::BIASED_SAMPLER } else { Trust::empty() },
        }
    }

    fn wall_ns(&self, time_ns: u64) -> i64 {
        self.offset_ns.saturating_add_unsigned(time_ns)
    }
}

impl Sampled {
    /// Replaces the stack and the names by coarser ones, if too many distinct ones have been seen.
    fn within_budget(self, detail: &mut Detail) -> Self {
        Self {
            stack: detail.stack(self.stack),
            class: detail.name(self.class, "(other classes)"),
            thread: detail.name(self.thread, "(other threads)"),
            ..self
        }
    }
}

fn text(bytes: &[u8]) -> String {
    simd_cesu8::mutf8::decode_lossy(bytes).into_owned()
}

/// Converts a JNI signature to a class name. An array's signature is already the JVM's name for it,
/// but other classes are wrapped, as in `Ljava/lang/String;`.
fn class_of(signature: &[u8]) -> String {
    let plain = signature.strip_prefix(b"L").and_then(|name| name.strip_suffix(b";"));
    class_name(&text(plain.unwrap_or(signature)))
}

#[cfg(test)]
mod tests {
    use heapgauge_model::TimedEvent;

    use super::*;

    const SECOND_NS: u64 = 1_000_000_000;

    /// The live bytes of `kept` and `dropped`, which each get a sample of 1,000 bytes a second. A
    /// cycle at 20 s frees the dropped ones from before `freed_until` s.
    fn view_of(keeps_young: bool, freed_until: u64) -> [f64; 2] {
        let mut bytes = Vec::new();
        for second in 0..=21 {
            let (place, time_ns) = (Tick::begin(&mut bytes), second * SECOND_NS);
            Message::Stack { id: 1, truncated: false, frames: &[] }.write(&mut bytes);
            for (id, class) in [(100 + second, &b"Lkept;"[..]), (second, b"Ldropped;")] {
                let event = Event { time_ns, stack: 1, class, thread: None };
                Message::Held { id, objects: 10.0, bytes: 100, event }.write(&mut bytes);
            }
            let freed = 0..if second == 21 { freed_until } else { 0 };
            freed.for_each(|id| Message::Freed { id }.write(&mut bytes));
            Tick::end(&mut bytes, place, time_ns, time_ns as i64);
        }
        let cycle = TimedEvent::new(TimedKind::Cycle, "Z".into(), 20 * SECOND_NS as i64, 1000);
        let (mut views, mut batcher) = (ViewSchedule::default(), Batcher::default());
        views.note(&Records { timed: vec![cycle], ..Records::default() });
        let hello = Hello { release: 25, keeps_young, ..Hello::default() };
        let takeover = Takeover { times_ns: 0..0, allocations: false };
        Replayer::new(hello, Duration::ZERO)
            .replay(&mut bytes, i64::MAX, &takeover, &mut views, &mut batcher)
            .unwrap();
        let records = batcher.take_uncut().allocations;
        ["kept", "dropped"].map(|class| {
            let own = records.iter().filter(|record| record.class.as_str() == class);
            own.map(|record| record.bytes.sum).sum()
        })
    }

    #[test]
    fn a_view_leaves_out_what_its_cycle_has_not_judged() {
        assert_eq!(view_of(false, 20), [20_000.0, 0.0]);
        assert_eq!(view_of(true, 15), [20_000.0, 0.0]);
        assert_eq!(view_of(true, 0), [0.0, 0.0]);
    }
}
