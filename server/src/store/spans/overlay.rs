//! Joins the spans of two recorders that watched one process at once, each for other kinds of event.
//!
//! async-profiler's `jfrsync` writes such a pair of recordings. Left apart, each span would claim
//! that the other's kinds were not recorded. Spans that overlap and recorded a kind in common are
//! not joined: the events of both are stored, so the time of both must count.

use std::ops::Range;

use heapgauge_model::{Span, Unrecorded};
use rangemap::RangeMap;

/// Some spans of one instance, each with its agent's clock skew.
#[derive(Default)]
pub(super) struct Overlay {
    spans: Vec<(Span, i64)>,
    /// For each moment, the index of the entry in `spans` that describes it.
    moments: RangeMap<i64, usize>,
    apart: Vec<(Span, i64)>,
}

impl Overlay {
    pub(super) fn add(&mut self, span: Span, clock_skew_s: i64) {
        let range = span.start_ns..span.end_ns;
        let beneath = self.moments.overlapping(&range).map(|(part, &index)| {
            let part = part.start.max(range.start)..part.end.min(range.end);
            Some((part, join(self.spans[index].0, span)?))
        });
        match beneath.collect::<Option<Vec<_>>>().filter(|_| !range.is_empty()) {
            Some(joined) => [(range, span)]
                .into_iter()
                .chain(joined)
                .for_each(|(part, span)| self.lay(part, span, clock_skew_s)),
            None => self.apart.push((span, clock_skew_s)),
        }
    }

    fn lay(&mut self, part: Range<i64>, span: Span, clock_skew_s: i64) {
        self.moments.insert(part, self.spans.len());
        self.spans.push((span, clock_skew_s));
    }

    /// Visits the spans, and forgets them.
    pub(super) fn drain(&mut self, visit: &mut impl FnMut(Span, i64)) {
        let Self { spans, moments, apart } = std::mem::take(self);
        let laid = moments.into_iter().map(|(part, index)| {
            let (span, clock_skew_s) = spans[index];
            (Span { start_ns: part.start, end_ns: part.end, ..span }, clock_skew_s)
        });
        laid.chain(apart).for_each(|(span, clock_skew_s)| visit(span, clock_skew_s));
    }
}

/// One span that records the kinds of both. `None` if either recorded nothing, or if they recorded
/// a kind in common.
fn join(one: Span, other: Span) -> Option<Span> {
    let samples = |span: Span| span.duty_cycle > 0.0;
    let records = |span| samples(span) || !span.unrecorded.is_all() || span.also_recorded != 0;
    let share_a_kind = samples(one) && samples(other)
        || one.unrecorded | other.unrecorded != Unrecorded::all()
        || one.also_recorded & other.also_recorded != 0;
    let with = |kind| if one.unrecorded.contains(kind) { other } else { one };
    let sampling = if samples(one) { one } else { other };
    (records(one) && records(other) && !share_a_kind).then(|| Span {
        pauses_from_cycles: with(Unrecorded::PAUSES).pauses_from_cycles,
        monitor_threshold_ns: with(Unrecorded::MONITORS).monitor_threshold_ns,
        park_threshold_ns: with(Unrecorded::PARKS).park_threshold_ns,
        unrecorded: one.unrecorded & other.unrecorded,
        also_recorded: one.also_recorded | other.also_recorded,
        virtual_threads: one.virtual_threads || other.virtual_threads,
        waits_sampled: one.waits_sampled || other.waits_sampled,
        ..sampling
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_spans_of_different_kinds_are_joined() {
        let (all, none) = (Unrecorded::all(), Unrecorded::empty());
        let overlay = |spans: &[(Range<i64>, f64, Unrecorded)]| {
            let (mut overlay, mut result) = (Overlay::default(), Vec::new());
            for (Range { start, end }, duty_cycle, unrecorded) in spans.iter().cloned() {
                let span = Span { start_ns: start, end_ns: end, ..Span::default() };
                overlay.add(Span { duty_cycle, unrecorded, ..span }, 0);
            }
            overlay.drain(&mut |span: Span, _| {
                result.push((span.start_ns..span.end_ns, span.duty_cycle, span.unrecorded));
            });
            result
        };
        assert_eq!(
            overlay(&[(0..4, 0.0, none), (4..8, 0.0, none), (2..9, 1.0, all)]),
            [(0..2, 0.0, none), (2..4, 1.0, none), (4..8, 1.0, none), (8..9, 1.0, all)]
        );
        for other in [(2..9, 1.0, all), (2..9, 0.0, !Unrecorded::PARKS), (2..9, 0.0, all)] {
            let spans = [(0..4, 1.0, none), other];
            assert_eq!(overlay(&spans), spans);
        }
    }
}
