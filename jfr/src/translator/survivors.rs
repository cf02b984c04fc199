//! The sampled objects that were still in the heap when a recording stopped: the JDK's
//! `OldObjectSample`, and async-profiler's `LiveObject`.

use heapgauge_model::{
    Batcher, Estimate, Estimator, Frame, Name, ProfileKind, Sample, SizeBucket, Stack, Trust,
    ViewGate, held_by,
};

use super::async_profiler::ProfilerOptions;
use super::sites::Sites;
use crate::chunk::Event;
use crate::error::Result;
use crate::events::Role;

/// The JDK follows 256 objects by default, and async-profiler 1,024.
const MOST_OBJECTS: usize = 100_000;

#[derive(Debug, Default)]
pub(super) struct Survivors {
    /// When the objects were written. Only the latest such time in a window counts.
    seen_ns: i64,
    objects: Vec<Survivor>,
    gate: ViewGate,
}

#[derive(Debug)]
struct Survivor {
    allocated_ns: i64,
    stack: Stack,
    class: Name,
    thread: Name,
    /// The object's size, for async-profiler's samples only. The JDK's samples cannot be weighed.
    bytes: Option<u64>,
}

impl Survivors {
    pub fn record(&mut self, event: &mut Event, sites: &mut Sites) -> Result<()> {
        let [object, _, seen, allocated, thread, stack] = event.values.numbers();
        let (seen_ns, is_suspect) = (event.header.time_ns(seen)?, event.role == Role::OldObject);
        // The JDK can write several lists, each with one time for all its objects, and only the
        // latest counts. async-profiler writes a single list.
        if is_suspect && seen_ns > self.seen_ns {
            self.objects.clear();
        }
        if is_suspect && seen_ns < self.seen_ns || self.objects.len() == MOST_OBJECTS {
            return Ok(());
        }
        self.seen_ns = self.seen_ns.max(seen_ns);
        let mut stack = sites.stack(stack, event.pools);
        if let Some(holder) = is_suspect.then(|| event.pools.old_object_holder(object)).flatten() {
            let holder = Frame { function: held_by::frame_name(&holder), line: 0 };
            let frames = stack.frames().iter().cloned().chain([holder]).collect();
            stack = sites.detail.stack(Stack::new(frames, stack.is_truncated()));
        }
        let class = if is_suspect { event.pools.old_object_class(object) } else { object };
        self.objects.push(Survivor {
            allocated_ns: event.header.time_ns(allocated).unwrap_or(seen_ns),
            stack,
            class: sites.class_within_budget(event.pools.class(class)),
            thread: sites.thread(thread, event.pools),
            bytes: event.values.quantity(1).filter(|_| !is_suspect),
        });
        Ok(())
    }

    /// Records the window's objects as of no later than `last_ns`, and gives their kind.
    pub fn close(
        &mut self,
        last_ns: i64,
        options: &ProfilerOptions,
        batcher: &mut Batcher,
    ) -> Option<ProfileKind> {
        let (objects, seen_ns) = (std::mem::take(&mut self.objects), self.seen_ns.min(last_ns));
        let is_weighed = objects.first()?.bytes.is_some();
        let kind = if is_weighed { ProfileKind::Live } else { ProfileKind::Suspect };
        if !self.gate.admit(seen_ns) {
            return Some(kind);
        }
        for Survivor { allocated_ns, stack, class, thread, bytes } in &objects {
            let weight = bytes.map(|bytes| Estimate::sampled(options.objects_per_sample(bytes)));
            let objects = weight.unwrap_or_default();
            let (estimator, trust) = match bytes {
                // async-profiler also lists garbage that no collection has reached yet, and it
                // stops following new objects once its list is full.
                Some(_) => (Estimator::AsyncProfiler, Trust::BIASED_SAMPLER),
                None => (Estimator::Other, Trust::empty()),
            };
            let sample = Sample {
                time_ns: *allocated_ns,
                stack,
                class,
                thread,
                size: bytes.map_or(SizeBucket::UNKNOWN, SizeBucket::of),
                objects,
                bytes: objects.scaled(bytes.unwrap_or(0) as f64),
                estimator,
                trust,
            };
            batcher.held(kind, seen_ns, &sample);
        }
        Some(kind)
    }
}
