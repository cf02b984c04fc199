//! Stacks merged into a flame graph.

mod tree;

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{ObjectBuilder, Schema, Type};
use utoipa::{PartialSchema, ToSchema};

pub(crate) use self::tree::{Node, Tree};
use super::stacks::{Rounder, StackProfile};
use super::summary::{Warning, WarningCode, Window};
use super::{Metric, QueryError, Result, Subject, Weight};

/// The most nodes in a flame graph.
pub(crate) const MOST_NODES: usize = 250_000;

/// The most bytes of folded stacks in an answer. Every folded line repeats its whole path, so the
/// limit on nodes does not bound their size.
const FOLDED_BYTES: usize = 128 << 20;

/// What the width of a frame stands for: any metric whose events have stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "&'static str")]
pub(crate) struct FlameMetric(pub Metric);

impl FlameMetric {
    fn names() -> Vec<&'static str> {
        Metric::all()
            .iter()
            .filter(|metric| metric.subject.has_stacks())
            .map(|metric| metric.name)
            .collect()
    }

    pub(crate) fn subject(asked: Option<Self>) -> Subject {
        asked.map_or(Subject::ALLOCATIONS, |Self(metric)| metric.subject)
    }

    /// The metric to show. If none was asked for, it is objects, or bytes if any object sizes are
    /// unknown. If objects were asked for and no size at all is known, it is bytes too.
    pub(crate) fn choose(asked: Option<Self>, profile: &StackProfile) -> Self {
        let usual =
            if profile.allocated.sized_share == 1.0 { Weight::Count } else { Weight::Amount };
        let is_known =
            |Self(metric): &Self| metric.weight == Weight::Amount || profile.has_counts();
        let of_profile = || match Self::subject(asked) {
            Subject::Profile(kind) => Metric::of_profile(kind, usual).map(Self),
            Subject::Timed(_) => None,
        };
        let chosen = asked.filter(is_known).or_else(of_profile);
        chosen.expect("a profile with one metric has both, and that of timed events is their time")
    }
}

impl TryFrom<String> for FlameMetric {
    type Error = String;

    fn try_from(name: String) -> std::result::Result<Self, String> {
        let metric = Metric::named(&name).filter(|metric| metric.subject.has_stacks());
        metric.map(Self).ok_or_else(|| format!("expected one of {}", Self::names().join(", ")))
    }
}

impl From<FlameMetric> for &'static str {
    fn from(FlameMetric(metric): FlameMetric) -> Self {
        metric.name
    }
}

impl PartialSchema for FlameMetric {
    fn schema() -> RefOr<Schema> {
        let about =
            "What the width of a frame stands for: estimated objects or bytes, or nanoseconds.";
        ObjectBuilder::new()
            .schema_type(Type::String)
            .enum_values(Some(Self::names()))
            .description(Some(about))
            .into()
    }
}

impl ToSchema for FlameMetric {}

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
    pub(crate) fn new(
        profile: StackProfile,
        metric: FlameMetric,
        inverted: bool,
        limit: usize,
    ) -> Self {
        let (StackProfile { window, observed_ns, stacks, mut warnings, turn: _turn, .. }, weight) =
            (profile, metric.0.weight);
        let truncated = stacks.heaviest.iter().filter(|(stack, _)| stack.is_truncated());
        let truncated: f64 = truncated.map(|(_, weights)| weights.get(weight)).sum();
        let tree = Tree::of(stacks, weight, inverted);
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
            // The folded format has no escapes, so a `;` or a line break in a name would split the
            // frame.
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
         \"truncated\". Origins need only the inner frames. Stacks are whole if `heapgauge run` or \
         `watch` makes a JVM's first recording, or with -XX:FlightRecorderOptions:stackdepth=512.",
        share * 100.0
    ))
}
