//! Closes a window: collects its records, and adds the span that says what was being recorded.

use std::ops::Range;

use heapgauge_model::tlab::Window;
use heapgauge_model::{Batcher, Loss, LossReason, ProfileKind, Span, Unrecorded};

use super::allocations::Allocations;
use super::{EPSILON, Jvm, Translator};
use crate::events::Role;

/// Sampling starts within this time of the start of a live recording. A later start is due to
/// part-time sampling, and is no delay in attaching.
const ATTACH_NS: i64 = 3_000_000_000;

impl Translator {
    /// Closes a live window at a step of the clock. The next window starts at `resume_ns`, which
    /// may be before or after `times_ns`, so the weigher starts afresh.
    pub fn close_and_jump(&mut self, times_ns: Range<i64>, resume_ns: i64) -> Batcher {
        let settings = self.settings.continued(times_ns.end, resume_ns);
        let batcher = self.close(times_ns.start, times_ns.end, true);
        let overflows = self.allocations.overflows;
        (self.settings, self.allocations) = (settings, Allocations::default());
        self.allocations.overflows = overflows;
        batcher
    }

    /// Gives the records of the window from `start_ns` to `end_ns`. `last` says that no window
    /// follows directly, so nothing may be held back for one.
    pub fn close(&mut self, start_ns: i64, end_ns: i64, last: bool) -> Batcher {
        let mut batcher = std::mem::take(&mut self.batcher);
        // The span starts when sampling did. Counting the time that the JVM took to get ready would
        // make the first slice's rates too low.
        let ready_ns =
            self.settings.first_sampled_ns().filter(|&ns| self.live && ns - start_ns < ATTACH_NS);
        let observed_from_ns = ready_ns.map_or(start_ns, |ns| ns.max(start_ns));
        if ready_ns.is_some() {
            self.allocations.begin(observed_from_ns);
        }
        // A file's allocations are never scaled up for time in which they were not recorded.
        let sampled =
            if self.live { self.settings.sampled_share(start_ns, end_ns, last) } else { 1.0 };
        let window = Window { end_ns, duty_cycle: sampled, last };
        let any = self.allocations.close(window, &self.settings, &mut self.sites, &mut batcher);
        let pauses_from_cycles = !self.live && self.collections.replace_pauses(&self.settings);
        let outcomes = self.collections.close(start_ns, self.live && last, &mut batcher);
        let Jvm { collector, gauges, exhaustion, .. } = &mut self.jvm;
        self.generations.close(&outcomes, (*collector, gauges), exhaustion, &mut batcher);
        self.waits.close(&mut batcher);
        let listed = self.close_profiles(start_ns.max(end_ns - 1), &mut batcher);
        if self.live {
            self.sites.next_window(any);
        }
        let duty_cycle = match self.live {
            true => self.settings.recent_share(),
            false => f64::from(u8::from(any || self.settings.allocations_enabled())),
        };
        let profiler = &self.settings.profiler;
        if self.waits.were_dropped(profiler) {
            let reason = LossReason::BufferFull;
            batcher.loss(Loss { reason, start_ns, end_ns, events: 0, bytes: 0 });
        }
        if end_ns > observed_from_ns {
            let mut span = Span {
                start_ns: observed_from_ns,
                end_ns,
                duty_cycle,
                exact_counts: false,
                pauses_from_cycles,
                monitor_threshold_ns: self.settings.threshold_ns(Role::MonitorEnter),
                park_threshold_ns: self.settings.threshold_ns(Role::Park),
                unrecorded: self.unrecorded(),
                also_recorded: 0,
                obstacle: None,
                virtual_threads: self.jvm.has_virtual_threads,
                waits_sampled: profiler.lock_interval_ns().is_some(),
            };
            listed.into_iter().flatten().for_each(|kind| span.list(kind));
            batcher.span(span);
        }
        self.seen.extend(self.seen_in_window.drain());
        self.settings.next_window(end_ns, last);
        batcher
    }

    /// Records the profiles other than allocations, and returns the kinds that the window has.
    fn close_profiles(&mut self, last_ns: i64, batcher: &mut Batcher) -> [Option<ProfileKind>; 3] {
        let (options, cpu) = (&self.settings.profiler, &self.settings.cpu);
        let has_mallocs = self.mallocs.close(last_ns, options.malloc_bytes, batcher);
        let was_on = |role| self.settings.was_enabled(role) == Some(true);
        let has_cpu = self.cpu.close(cpu, batcher)
            || was_on(Role::ExecutionSample) && cpu.measures_cpu()
            || was_on(Role::CpuTimeSample);
        [
            self.survivors.close(last_ns, options, batcher),
            has_mallocs.then_some(ProfileKind::Native),
            has_cpu.then_some(ProfileKind::Cpu),
        ]
    }

    fn unrecorded(&self) -> Unrecorded {
        // Where a file states no settings, only an event can show that its type was turned on.
        let unstated = |role| self.live || self.seen.contains(&role);
        let recorded = |role| {
            self.seen_in_window.contains(&role)
                || self.settings.was_enabled(role).unwrap_or_else(|| unstated(role))
        };
        let collector = self.jvm.collector;
        let never_concurrent = matches!(collector, Some("Serial" | "Parallel" | EPSILON));
        let never_stalls = collector.is_some_and(|name| name != "ZGC");
        let kinds = [
            (Unrecorded::PAUSES, recorded(Role::Pause) || recorded(Role::Cycle)),
            (Unrecorded::PHASES, recorded(Role::Phase) || never_concurrent),
            (Unrecorded::STALLS, recorded(Role::Stall) || never_stalls),
            (Unrecorded::SAFEPOINTS, recorded(Role::Operation)),
            (Unrecorded::MONITORS, recorded(Role::MonitorEnter)),
            (Unrecorded::PARKS, recorded(Role::Park)),
        ];
        kinds.into_iter().filter(|(_, recorded)| !recorded).map(|(kind, _)| kind).collect()
    }
}
