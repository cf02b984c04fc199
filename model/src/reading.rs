//! The values of gauges and counters.

use crate::Name;

/// The value of a gauge or counter at one moment.
///
/// Sources that measure the same thing use the same name; `docs/counters.md` lists them.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    /// A snake_case name that ends in its unit, such as `heap_used_bytes`.
    pub name: Name,
    /// Whether it is a level or a running total.
    pub kind: ReadingKind,
    /// Names and values that tell its series apart. They must come from a small, fixed set.
    pub attributes: Vec<(Name, Name)>,
    /// When it was read.
    pub time_ns: i64,
    /// A finite value.
    pub value: f64,
}

/// The kinds of [`Reading`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReadingKind {
    /// A level, such as RSS.
    Gauge,
    /// A running total that never falls within one instance. If a reading is lost, the next one
    /// still includes its rise.
    Counter,
}

impl Reading {
    /// A level.
    pub fn gauge(name: &str, time_ns: i64, value: f64) -> Self {
        Self { name: name.into(), kind: ReadingKind::Gauge, attributes: Vec::new(), time_ns, value }
    }

    /// A running total.
    pub fn counter(name: &str, time_ns: i64, value: f64) -> Self {
        Self { kind: ReadingKind::Counter, ..Self::gauge(name, time_ns, value) }
    }

    /// The same reading with one more attribute.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.attributes.push((name.into(), value.into()));
        self
    }

    /// Every name in it.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.attributes.iter().flat_map(|(name, value)| [name, value]).chain([&self.name])
    }
}

impl ReadingKind {
    /// The name that is stored and shown.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Gauge => "gauge",
            Self::Counter => "counter",
        }
    }
}
