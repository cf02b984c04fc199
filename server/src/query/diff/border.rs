//! Keeps the two sides of a diff apart where one range ends and the other begins.
//!
//! Ranges are widened to whole slices, minutes or hours, so both sides would read the block that
//! the border falls in. That block mixes data from before and after the border, so neither side
//! reads it.

use heapgauge_model::{SLICE_NS, limits};

use crate::query::scan::Scan;
use crate::query::time::{round_down, round_up};
use crate::query::{Filter, Result, Time};

/// Narrows the range of a newly opened scan of the filter `own`, so that it reads no block that the
/// filter `other` also reads.
pub(super) async fn keep_apart(scan: &mut Scan<'_>, own: &Filter, other: &Filter) -> Result<()> {
    let (widened, step_ns) = (scan.range.clone(), scan.resolution_ns);
    let ([own_from, own_to], [other_from, other_to]) = (ends(own), ends(other));
    let mut range = widened.clone();
    // Ranges that overlap by a slice or more are taken to overlap on purpose, and are left alone. A
    // smaller overlap is only a rounded border.
    if own_from < other_from && own_to < other_to && own_to - other_from < SLICE_NS {
        range.end = range.end.min(round_down(other_from, step_ns)).max(range.start);
    } else if other_from < own_from && other_to < own_to && other_to - own_from < SLICE_NS {
        range.start = range.start.max(round_up(other_to, step_ns)).min(range.end);
    }
    if range == widened {
        return Ok(());
    }
    // The range is narrowed only if some instance is on both sides. Two runs that follow each other
    // are different instances with blocks of their own, so narrowing would only lose data.
    let mut is_shared = false;
    while !is_shared && let Some(instance) = scan.next().await? {
        is_shared = other.selects(&instance);
    }
    scan.restart(step_ns);
    if is_shared {
        scan.range = range;
    }
    Ok(())
}

fn ends(filter: &Filter) -> [i64; 2] {
    [filter.from.map_or(0, |Time(ns)| ns), filter.to.map_or(limits::TIME_NS + 1, |Time(ns)| ns)]
}
