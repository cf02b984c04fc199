//! Short ways to write batches.

use std::ops::Range;

use heapgauge_model::*;

/// 2023-11-14T22:13:20Z, or 1700000000 in a query.
const EPOCH_NS: i64 = 1_700_000_000_000_000_000;

pub const MS: u64 = 1_000_000;

pub fn at(second: i64) -> i64 {
    EPOCH_NS + second * 1_000_000_000
}

pub fn span(seconds: Range<i64>) -> Span {
    Span {
        start_ns: at(seconds.start),
        end_ns: at(seconds.end),
        duty_cycle: 1.0,
        ..Span::default()
    }
}

/// A batch of the service `shop` that observed these seconds of an instance. Its sequence number is
/// the first of those seconds.
pub fn batch(instance: &str, seconds: Range<i64>, fill: impl FnOnce(&mut Records)) -> Batch {
    let mut records = Records { spans: vec![span(seconds.clone())], ..Records::default() };
    fill(&mut records);
    let instance = Instance {
        service: "shop".into(),
        id: instance.into(),
        labels: [("region".into(), instance.split('-').next().unwrap().into())].into(),
        started_ns: at(0),
        end: None,
    };
    Batch { name: BatchName::new(Origin::Run(1), seconds.start as u32), instance, records }
}

/// A stack written from its root, as in `main;add`. Every call is on line 7.
pub fn stack(calls: &str) -> Stack {
    let frames = calls.rsplit(';').filter(|call| !call.is_empty());
    Stack::new(frames.map(|function| Frame { function: function.into(), line: 7 }).collect(), false)
}

/// `samples` samples that each stand for 1,024 objects of `size` bytes.
pub fn allocation(second: i64, calls: &str, class: &str, size: u64, samples: u64) -> Allocation {
    let mut objects = Estimate::default();
    (0..samples).for_each(|_| objects.merge(&Estimate::sampled(1024.0)));
    Allocation {
        kind: ProfileKind::Allocation,
        slice_ns: slice_start(at(second)),
        stack: stack(calls),
        class: class.into(),
        thread: "worker".into(),
        size: SizeBucket::of(size),
        age: Default::default(),
        samples,
        objects,
        bytes: objects.scaled(size as f64),
        estimator: Estimator::Poisson,
        trust: Trust::empty(),
    }
}

pub fn without_size(record: Allocation) -> Allocation {
    Allocation { size: SizeBucket::UNKNOWN, objects: Estimate::default(), ..record }
}

pub fn timed(kind: TimedKind, name: &str, second: i64, duration_ns: u64) -> TimedEvent {
    TimedEvent::new(kind, name.into(), at(second), duration_ns)
}

pub fn pause(second: i64, duration_ns: u64) -> TimedEvent {
    timed(TimedKind::Pause, "Mark Start", second, duration_ns)
}

pub fn wait(kind: LockKind, class: &str, calls: &str, second: i64, duration_ns: u64) -> TimedEvent {
    let (class, stack, thread) = (class.into(), stack(calls), "worker".into());
    LockWait { kind, start_ns: at(second), duration_ns, class, stack, thread, owner: None }.into()
}

pub fn loss(reason: LossReason, seconds: Range<i64>, events: u64) -> Loss {
    Loss { reason, start_ns: at(seconds.start), end_ns: at(seconds.end), events, bytes: 0 }
}
