//! Stacks merged into a flame graph.

mod tree;

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(crate) use self::tree::{Node, Tree};
use super::durations::LOCK_WAITS;
use super::profile::{Profile, Rounder, Source, Weight};
use super::summary::{Warning, WarningCode, Window};
use super::{QueryError, Result};

/// The most nodes in a flame graph.
pub(crate) const MOST_NODES: usize = 250_000;

/// Every folded line repeats its whole path, so the limit on nodes does not bound their size.
const FOLDED_BYTES: usize = 128 << 20;

/// What the width of a frame stands for: estimated objects or bytes, or nanoseconds of lock waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FlameMetric {
    Objects,
    Bytes,
    LockWait,
}

impl FlameMetric {
    pub(crate) fn source(asked: Option<Self>) -> Source {
        if asked == Some(Self::LockWait) { Source::Locks(LOCK_WAITS) } else { Source::Allocations }
    }

    /// Unasked, this is objects, or bytes where any sizes are unknown. Objects give way to bytes
    /// where no size is known.
    pub(crate) fn choose(asked: Option<Self>, profile: &Profile) -> Self {
        let usual = if profile.allocated.sized_share == 1.0 { Self::Objects } else { Self::Bytes };
        asked.filter(|metric| *metric != Self::Objects || profile.has_counts()).unwrap_or(usual)
    }

    pub(crate) fn weight(self) -> Weight {
        if self == Self::Objects { Weight::Count } else { Weight::Amount }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct FlameGraph {
    #[serde(flatten)]
    pub window: Window,
    pub metric: FlameMetric,
    /// The time observed, added up over the instances.
    pub observed_ns: i64,
    pub total: f64,
    /// Depth first from the root, with siblings in order of name.
    pub nodes: Vec<Node>,
    /// How many nodes `limit` merged into nodes named `other`.
    pub omitted_nodes: usize,
    pub warnings: Vec<Warning>,
}

impl FlameGraph {
    pub(crate) fn new(profile: Profile, metric: FlameMetric, limit: usize) -> Self {
        let tree = Tree::of(&profile, metric.weight());
        let Profile { window, observed_ns, stacks, mut warnings, .. } = profile;
        let truncated = stacks.iter().filter(|(stack, _)| stack.is_truncated());
        let truncated: f64 = truncated.map(|(_, weights)| weights.get(metric.weight())).sum();
        let total = tree.total();
        warnings.extend((truncated > 0.0).then(|| truncated_stacks(truncated / total)));
        let (nodes, omitted_nodes) = tree.into_nodes(limit);
        Self { window, metric, observed_ns, total, nodes, omitted_nodes, warnings }
    }

    /// One line for each call path: its frames from the root, with `;` between, and its value.
    pub(crate) fn folded(&self) -> Result<String> {
        let (mut text, mut rounder) = (String::new(), Rounder::default());
        let mut path: Vec<String> = Vec::new();
        for node in self.nodes.iter().skip(1) {
            path.truncate(node.depth - 1);
            // The format has no escapes.
            path.push(node.name.replace(|c: char| c == ';' || c.is_control(), "_"));
            if let value @ 1.. = rounder.next(node.own) {
                let _ = writeln!(text, "{} {value}", path.join(";"));
            }
            if text.len() > FOLDED_BYTES {
                let message = format!(
                    "the folded stacks pass the limit of {} MiB; lower it",
                    FOLDED_BYTES >> 20
                );
                return Err(QueryError::parameter("limit", message));
            }
        }
        Ok(text)
    }
}

fn truncated_stacks(share: f64) -> Warning {
    WarningCode::TruncatedStacks.saying(format!(
        "Stacks that hold {:.1}% of the total lack their outermost frames, and stand under \
         \"truncated\". -XX:FlightRecorderOptions:stackdepth=256 records deeper ones.",
        share * 100.0
    ))
}
