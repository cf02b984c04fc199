//! Stacks merged into a flame graph.

mod tree;

use std::fmt::Write;

use heapgauge_model::{SLICE_NS, SizeBucket, Stack};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::tree::{Node, Tree};
use super::amounts::AllocationSums;
use super::coverage::{Coverage, Observing, Seconds};
use super::durations::{Event, LOCK_WAITS, Subject};
use super::grouping::{Groups, Key, Merge};
use super::scan::Scan;
use super::summary::{Warning, WarningCode, Window};
use super::{Filter, QueryError, Result};
use crate::store::{Store, StoredAllocation, StoredExact};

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

/// A stack's value under each [`FlameMetric`].
#[derive(Default)]
struct Widths([f64; 3]);

impl Merge for Widths {
    fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(width, more)| *width += more);
    }
}

/// Without a metric this gives objects, or bytes where any sizes are unknown. Asked for objects
/// where no size is known, it gives bytes.
pub(crate) async fn query(
    store: &Store,
    filter: &Filter,
    metric: Option<FlameMetric>,
    limit: usize,
) -> Result<FlameGraph> {
    let locks = (metric == Some(FlameMetric::LockWait)).then_some(Subject::Locks(LOCK_WAITS));
    let (resolution_ns, observing) =
        if locks.is_some() { (1, Observing::Anything) } else { (SLICE_NS, Observing::Allocations) };
    let mut scan = Scan::open(store, filter, resolution_ns).await?;
    let mut coverage = Coverage::new(observing);
    let mut stacks = Groups::<Widths>::default();
    let mut allocated = AllocationSums::default();
    while let Some(instance) = scan.next().await? {
        coverage.add(&mut scan, &instance, None, |_| {}).await?;
        let mut add =
            |stack, widths| stacks.by_key(&instance, Key::Stack(stack)).merge(&Widths(widths));
        if let Some(locks) = locks {
            let wait = |event: Event<'_>| {
                if let Event::Lock(wait) = event {
                    add(wait.stack, [0.0, 0.0, wait.duration_ns as f64]);
                }
            };
            locks.for_each(&mut scan, &instance, wait).await?;
        } else {
            let slice = |_, records: &[StoredAllocation], _: &[StoredExact]| {
                for record in records {
                    allocated.add(record);
                    let objects =
                        if record.size == SizeBucket::UNKNOWN { 0.0 } else { record.objects.sum };
                    add(record.stack, [objects, record.bytes.sum, 0.0]);
                }
            };
            scan.snapshot.for_each_slice(&instance.row, &scan.range, slice).await?;
        }
    }

    let allocated = allocated.finish(Seconds::default(), false);
    let usual =
        if allocated.sized_share == 1.0 { FlameMetric::Objects } else { FlameMetric::Bytes };
    let countable =
        |metric: &FlameMetric| *metric != FlameMetric::Objects || allocated.objects.is_some();
    let metric = metric.filter(countable).unwrap_or(usual);
    let (mut tree, mut truncated) = (Tree::new(), 0.0);
    let add = |stack: &Stack, widths: &Widths| {
        let width = widths.0[metric as usize];
        tree.add(stack, width);
        truncated += if stack.is_truncated() { width } else { 0.0 };
    };
    stacks.for_each_stack(&mut scan.snapshot, add).await?;

    let total = tree.total();
    let mut warnings = match locks {
        Some(locks) => locks.warnings(&coverage),
        None => allocated.explain_warnings().chain(coverage.data_loss()).collect(),
    };
    warnings.extend((truncated > 0.0).then(|| truncated_stacks(truncated / total)));
    let (nodes, omitted_nodes) = tree.into_nodes(limit);
    let (window, observed_ns) = (scan.window(), coverage.observed.ns);
    Ok(FlameGraph { window, metric, observed_ns, total, nodes, omitted_nodes, warnings })
}

fn truncated_stacks(share: f64) -> Warning {
    WarningCode::TruncatedStacks.saying(format!(
        "Stacks that hold {:.1}% of the total lack their outermost frames, and stand under \
         \"truncated\". -XX:FlightRecorderOptions:stackdepth=256 records deeper ones.",
        share * 100.0
    ))
}

impl FlameGraph {
    /// One line for each call path: its frames from the root, with `;` between, and its value.
    pub(crate) fn folded(&self) -> Result<String> {
        let mut text = String::new();
        let mut path: Vec<String> = Vec::new();
        for node in self.nodes.iter().skip(1) {
            path.truncate(node.depth - 1);
            // The format has no escapes.
            path.push(node.name.replace(|c: char| c == ';' || c.is_control(), "_"));
            if node.own >= 0.5 {
                let _ = writeln!(text, "{} {}", path.join(";"), node.own.round());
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
