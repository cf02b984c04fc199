//! Moves everything that the runtime has to report into a batcher.

use foldhash::HashMap;
use heapgauge_model::tlab::Window;
use heapgauge_model::{
    Batcher, ExactCount, Loss, LossReason, Name, ProfileKind, Reading, SizeBucket, Span,
};

use super::counters::Counts;
use super::events::Inbox;
use super::readings;
use super::weights::Weights;
use crate::shared::Shared;

type Series = (Name, Vec<(Name, Name)>);

/// Remembers how far it has got, so that each drain reports only what is new.
pub(crate) struct Observer {
    inbox: Inbox,
    weights: Weights,
    drained_ns: i64,
    counts: Counts,
    /// The last value reported for each counter's name and attributes.
    counters: HashMap<Series, f64>,
    dropped: u64,
}

impl Observer {
    pub fn new(shared: &Shared, inbox: Inbox) -> Self {
        let drained_ns = shared.events.now_ns();
        let (counts, weights) = (Counts::default(), Weights::starting_at(drained_ns));
        Self { inbox, weights, drained_ns, counts, counters: HashMap::default(), dropped: 0 }
    }

    pub fn drain(&mut self, shared: &Shared, batcher: &mut Batcher, last: bool) {
        let (start_ns, end_ns) = (self.drained_ns, shared.events.now_ns());
        self.drained_ns = end_ns;
        // Counts have no times of their own. Stamping them with the middle of the span puts them in
        // the time slice that holds most of it.
        let middle_ns = start_ns.midpoint(end_ns);
        let counts = shared.threads.counts();
        let window = Window { end_ns, duty_cycle: 1.0, last };
        self.weights.record(shared, &self.inbox.samples, middle_ns, window, batcher);
        self.record_exact(shared, &counts, middle_ns, batcher);
        self.inbox.timed.take().for_each(|event| batcher.timed(event));
        self.inbox.locks.take().for_each(|wait| batcher.lock(wait));
        self.record_readings(shared, &counts, start_ns, end_ns, batcher);
        self.counts = counts;

        let events = shared.events.dropped() - self.dropped;
        if events > 0 {
            self.dropped += events;
            batcher.loss(Loss {
                reason: LossReason::BufferFull,
                start_ns,
                end_ns,
                events,
                bytes: 0,
            });
        }
        let mut span = Span {
            start_ns,
            end_ns,
            duty_cycle: 1.0,
            exact_counts: true,
            monitor_threshold_ns: Some(0),
            park_threshold_ns: Some(0),
            ..Span::default()
        };
        if shared.config.follows_samples() {
            span.list(ProfileKind::Live);
        }
        batcher.span(span);
    }

    fn record_exact(&self, shared: &Shared, counts: &Counts, time_ns: i64, batcher: &mut Batcher) {
        for (site, info) in shared.heap.sites.iter() {
            let (objects, bytes) =
                (counts.objects[site] - self.counts.objects[site], info.layout.bytes());
            if objects > 0 {
                let (site, class, size) =
                    (info.function.clone(), info.class.clone(), SizeBucket::of(bytes));
                batcher.exact(ExactCount {
                    time_ns,
                    site,
                    class,
                    size,
                    objects,
                    bytes: objects * bytes,
                });
            }
        }
    }

    /// A counter is reported as zero before its first value, and after that when it has changed.
    fn record_readings(
        &mut self,
        shared: &Shared,
        counts: &Counts,
        start_ns: i64,
        end_ns: i64,
        batcher: &mut Batcher,
    ) {
        for counter in readings::counters(shared, counts, end_ns) {
            let series = (counter.name.clone(), counter.attributes.clone());
            let reported = self.counters.entry(series).or_insert_with(|| {
                batcher.reading(Reading { time_ns: start_ns, value: 0.0, ..counter.clone() });
                0.0
            });
            if std::mem::replace(reported, counter.value) != counter.value {
                batcher.reading(counter);
            }
        }
        readings::gauges(shared, end_ns).for_each(|gauge| batcher.reading(gauge));
    }
}
