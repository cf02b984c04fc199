//! The time that rates divide by.

use std::ops::Range;

use heapgauge_model::{Kind, Span};
use rangemap::RangeSet;

/// One value for each [`Kind`].
pub(super) type ByKind<T> = [T; Kind::COUNT];

/// The time in which any of the kinds that an answer is about was recorded.
#[derive(Clone, Debug, Default)]
pub(super) struct Observed {
    /// The observed time, added up over the instances.
    pub ns: i64,
    /// The part of `ns` in which each kind was recorded.
    recorded_ns: ByKind<i64>,
    /// The moments at which any instance was observed.
    moments: RangeSet<i64>,
}

impl Observed {
    pub(super) fn add(&mut self, span: &Span) {
        self.add_part(span, span.start_ns..span.end_ns);
    }

    pub(super) fn add_part(&mut self, span: &Span, part: Range<i64>) {
        if part.is_empty() {
            return;
        }
        let length_ns = part.end - part.start;
        self.ns = self.ns.saturating_add(length_ns);
        for (kind, ns) in Kind::all().zip(&mut self.recorded_ns) {
            *ns = ns.saturating_add(if kind.is_recorded_in(span) { length_ns } else { 0 });
        }
        self.moments.insert(part);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.ns = self.ns.saturating_add(other.ns);
        for (ns, more) in self.recorded_ns.iter_mut().zip(other.recorded_ns) {
            *ns = ns.saturating_add(more);
        }
        self.moments.extend(other.moments.iter().cloned());
    }

    /// The divisors for rates. They are worked out once, since every row needs them.
    pub(super) fn seconds(&self) -> Seconds {
        let fleet_ns: i64 = self.moments.iter().map(|range| range.end - range.start).sum();
        let seconds = |ns: i64| ns as f64 / 1e9;
        Seconds {
            instances: seconds(self.ns),
            recorded: self.recorded_ns.map(seconds),
            fleet: seconds(fleet_ns),
        }
    }
}

/// Turns amounts into rates, which are unknown where no time was observed.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Seconds {
    instances: f64,
    recorded: ByKind<f64>,
    fleet: f64,
}

impl Seconds {
    /// The rate of one instance.
    pub(super) fn per_second(self, amount: f64) -> Option<f64> {
        (self.instances > 0.0).then(|| amount / self.instances)
    }

    /// The rate of all instances together. It divides by the time in which any instance was
    /// observed, so the rates of instances that ran side by side add up, and those of one that
    /// replaced another do not.
    pub(super) fn fleet_per_second(self, amount: f64) -> Option<f64> {
        (self.fleet > 0.0).then(|| amount / self.fleet)
    }

    /// The time in which a kind was recorded.
    pub(super) fn of(self, kind: impl Into<Kind>) -> f64 {
        self.recorded[kind.into().index()]
    }

    /// The rate of one instance for several kinds together. Each kind's amount is divided by the
    /// time in which that kind was recorded. `None` if no kind was.
    pub(super) fn per_own_second(self, amounts: impl Iterator<Item = (Kind, f64)>) -> Option<f64> {
        let recorded = amounts.filter(|(kind, _)| self.of(*kind) > 0.0);
        recorded.map(|(kind, amount)| amount / self.of(kind)).reduce(|a, b| a + b)
    }
}
