//! A profile type over time: the sum in each step or, for held memory, the amount at each step's
//! end.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::connect::Code;
use super::selection::ProfileSelection;
use super::{MILLISECOND, Result, refuse_if_set, wire};
use crate::query::labels::{self, Steps};
use crate::query::{Filter, Time};
use crate::store::Store;

const MOST_STEPS: i64 = 100_000;

pub(super) async fn query(
    store: &Store,
    request: wire::SelectSeriesRequest,
) -> Result<wire::SelectSeriesResponse> {
    let is_averaged = request.aggregation.is_some_and(|aggregation| aggregation != 0);
    refuse_if_set([("an aggregation other than the sum", is_averaged)])?;
    let ProfileSelection { profile_type, filter, is_empty } = ProfileSelection::new(
        &request.profile_type_id,
        &request.label_selector,
        (request.start, request.end),
        request.stack_trace_selector.as_ref(),
    )?;
    let steps = steps(&filter, request.step)?;
    if is_empty {
        return Ok(Default::default());
    }
    let metric = (profile_type.subject, profile_type.weight);
    let points = labels::series(store, filter, metric, &request.group_by, steps).await?;

    let one_series = |(values, points): (Vec<String>, BTreeMap<i64, f64>)| {
        let label = |(name, value): (&String, String)| wire::LabelPair {
            name: name.clone(),
            value: profile_type.label(name).map_or(value, str::to_owned),
        };
        let labels =
            request.group_by.iter().zip(values).map(label).filter(|label| !label.value.is_empty());
        let point =
            |(step, value)| wire::Point { value, timestamp: steps.end_of(step) / MILLISECOND };
        wire::Series { labels: labels.collect(), points: points.into_iter().map(point).collect() }
    };
    let mut series: Vec<_> = points.into_iter().map(one_series).collect();
    if let Some(limit) = request.limit.filter(|limit| *limit > 0) {
        let sum =
            |series: &wire::Series| series.points.iter().map(|point| point.value).sum::<f64>();
        series.sort_by_cached_key(|series| Reverse(sum(series).to_bits()));
        series.truncate(limit as usize);
    }
    Ok(wire::SelectSeriesResponse { series })
}

fn steps(filter: &Filter, seconds: f64) -> Result<Steps> {
    if !(0.001..=1e9).contains(&seconds) {
        return Err(Code::InvalidArgument
            .because(format!("step: {seconds} is not from 0.001 to 1e9 seconds")));
    }
    let (first_end_ns, end_ns) =
        (filter.from.map_or(0, |from| from.0), filter.to.unwrap_or_else(Time::now).0);
    let length_ns = (seconds * 1000.0).round() as i64 * MILLISECOND;
    let count = (end_ns - first_end_ns).max(0) / length_ns + 1;
    if count > MOST_STEPS {
        return Err(Code::InvalidArgument
            .because(format!("step: it gives {count} points; the limit is {MOST_STEPS}")));
    }
    Ok(Steps { first_end_ns, length_ns, count })
}
