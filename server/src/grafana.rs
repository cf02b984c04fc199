//! Answers Grafana's bundled Pyroscope data source, so that no plug-in is needed.

mod connect;
mod levels;
mod profile_types;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use heapgauge_model::limits;

use self::connect::{Call, Code, Failure};
use self::profile_types::{PROFILE_TYPES, ProfileType};
use crate::query::flamegraph::{MOST_NODES, Tree};
use crate::query::labels::{self, Steps};
use crate::query::stacks::Profile;
use crate::query::{Filter, Selector, Time};
use crate::store::Store;

#[allow(clippy::all, reason = "generated")]
mod wire {
    include!(concat!(env!("OUT_DIR"), "/querier.v1.rs"));
    include!(concat!(env!("OUT_DIR"), "/querier.v1.serde.rs"));
}

const USUAL_NODES: usize = 8192;
const MOST_STEPS: i64 = 100_000;
const MILLISECOND: i64 = 1_000_000;

type Result<T> = std::result::Result<T, Failure>;

pub(crate) const PREFIX: &str = "/querier.v1.QuerierService/";

pub(crate) fn routes() -> Router<Arc<Store>> {
    Router::new().route(&format!("{PREFIX}{{method}}"), post(dispatch))
}

/// A 401 or a 403, as Connect spells it.
pub(crate) fn refusal(status: StatusCode, cause: String) -> Response {
    let is_unknown = status == StatusCode::UNAUTHORIZED;
    if is_unknown { Code::Unauthenticated } else { Code::PermissionDenied }
        .because(cause)
        .into_response()
}

async fn dispatch(
    State(store): State<Arc<Store>>,
    Path(method): Path<String>,
    request: Request,
) -> Result<Response> {
    let call = Call::read(request).await?;
    match method.as_str() {
        "ProfileTypes" => call.answer(async { call.message().map(profile_types) }).await,
        "LabelNames" => call.answer(label_names(&store, call.message()?)).await,
        "LabelValues" => call.answer(label_values(&store, call.message()?)).await,
        "SelectMergeStacktraces" => call.answer(flame_graph(&store, call.message()?)).await,
        "SelectSeries" => call.answer(series(&store, call.message()?)).await,
        _ => Err(Code::Unimplemented.because(format!("{method} is not served"))),
    }
}

fn profile_types(_: wire::ProfileTypesRequest) -> wire::ProfileTypesResponse {
    wire::ProfileTypesResponse {
        profile_types: PROFILE_TYPES.iter().map(ProfileType::to_wire).collect(),
    }
}

async fn label_names(
    store: &Store,
    request: wire::LabelNamesRequest,
) -> Result<wire::NamesResponse> {
    let (types, filter) = select(&request.matchers, request.start, request.end)?;
    let names = labels::distinct(store, &filter, None).await?.filter(|_| !types.is_empty());
    let with_type =
        |names: BTreeSet<String>| [profile_types::TYPE_LABEL.to_owned()].into_iter().chain(names);
    Ok(wire::NamesResponse { names: names.into_iter().flat_map(with_type).collect() })
}

async fn label_values(
    store: &Store,
    request: wire::LabelValuesRequest,
) -> Result<wire::NamesResponse> {
    if request.name.is_empty() {
        return Err(Code::InvalidArgument.because("name: it is empty"));
    }
    let (types, filter) = select(&request.matchers, request.start, request.end)?;
    let values =
        labels::distinct(store, &filter, Some(&request.name)).await?.filter(|_| !types.is_empty());
    let with_types = |mut values: BTreeSet<String>| {
        values.extend(types.iter().filter_map(|each| each.label(&request.name)).map(str::to_owned));
        values
    };
    Ok(wire::NamesResponse { names: values.into_iter().flat_map(with_types).collect() })
}

async fn flame_graph(
    store: &Store,
    request: wire::SelectMergeStacktracesRequest,
) -> Result<wire::SelectMergeStacktracesResponse> {
    refuse_if_set([
        (
            "a format other than a flame graph",
            request.format > wire::ProfileFormat::Flamegraph as i32,
        ),
        ("stack_trace_selector", is_set(&request.stack_trace_selector)),
        ("profile_id_selector", !request.profile_id_selector.is_empty()),
        ("trace_id_selector", !request.trace_id_selector.is_empty()),
        ("span_selector", !request.span_selector.is_empty()),
    ])?;
    let profile_type = ProfileType::find(&request.profile_type_id)?;
    let (types, filter) = select(&[request.label_selector], request.start, request.end)?;
    let limit = match request.max_nodes.unwrap_or(0) {
        0 => USUAL_NODES,
        nodes => usize::try_from(nodes).map_or(MOST_NODES, |nodes| nodes.min(MOST_NODES)),
    };
    if !types.contains(&profile_type) {
        return Ok(Default::default());
    }
    let profile = Profile::read(store, &filter, profile_type.subject).await?;
    let (nodes, _) = Tree::of(profile.stacks, profile_type.weight, false).into_nodes(limit);
    Ok(wire::SelectMergeStacktracesResponse { flamegraph: levels::encode(&nodes) })
}

async fn series(
    store: &Store,
    request: wire::SelectSeriesRequest,
) -> Result<wire::SelectSeriesResponse> {
    refuse_if_set([
        ("an aggregation other than the sum", request.aggregation.is_some_and(|kind| kind != 0)),
        ("stack_trace_selector", is_set(&request.stack_trace_selector)),
    ])?;
    let profile_type = ProfileType::find(&request.profile_type_id)?;
    let (types, filter) = select(&[request.label_selector], request.start, request.end)?;
    let steps = steps(&filter, request.step)?;
    if !types.contains(&profile_type) {
        return Ok(Default::default());
    }
    let (from, to) = (steps.end_of(-1).max(0), steps.end_of(steps.count - 1) + 1);
    let filter = Filter { from: Some(Time(from)), to: Some(Time(to)), ..filter };
    let sums = labels::sums(
        store,
        &filter,
        (profile_type.subject, profile_type.weight),
        &request.group_by,
        steps,
    )
    .await?;

    let one_series = |(values, sums): (Vec<String>, BTreeMap<i64, f64>)| {
        let label = |(name, value): (&String, String)| wire::LabelPair {
            name: name.clone(),
            value: profile_type.label(name).map_or(value, str::to_owned),
        };
        let labels =
            request.group_by.iter().zip(values).map(label).filter(|label| !label.value.is_empty());
        let point =
            |(step, value)| wire::Point { value, timestamp: steps.end_of(step) / MILLISECOND };
        wire::Series { labels: labels.collect(), points: sums.into_iter().map(point).collect() }
    };
    let mut series: Vec<_> = sums.into_iter().map(one_series).collect();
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

/// The profile types and the instances that all the selectors match.
fn select(
    selectors: &[String],
    start_ms: i64,
    end_ms: i64,
) -> Result<(Vec<&'static ProfileType>, Filter)> {
    let time =
        |ms: i64| (ms > 0).then(|| Time(ms.saturating_mul(MILLISECOND).min(limits::TIME_NS)));
    let mut filter = Filter { from: time(start_ms), to: time(end_ms), ..Filter::default() };
    if filter.from.zip(filter.to).is_some_and(|(from, to)| from > to) {
        return Err(Code::InvalidArgument.because("start: it is later than end"));
    }
    let mut types: Vec<_> = PROFILE_TYPES.iter().collect();
    for text in selectors {
        // Dashboard variables put a profile type before the braces.
        let (bare_name, _) = text.split_once('{').unwrap_or((text, ""));
        let bare_name = Some(bare_name).filter(|name| !name.contains(['=', '!'])).unwrap_or("");
        let selector = text[bare_name.len()..].parse::<Selector>();
        let selector = selector
            .map_err(|cause| Code::InvalidArgument.because(format!("selector: {cause}")))?;
        let (of_types, of_instances) = selector.partition(|label| label.starts_with("__"));
        types.retain(|each| {
            each.is_named(bare_name.trim())
                && of_types.matches(|label| each.label(label).unwrap_or(""))
        });
        filter.selector = filter
            .selector
            .and(of_instances)
            .map_err(|cause| Code::InvalidArgument.because(cause))?;
    }
    Ok((types, filter))
}

fn is_set(selector: &Option<wire::StackTraceSelector>) -> bool {
    selector.as_ref().is_some_and(|selector| *selector != Default::default())
}

/// Data that was not filtered as asked would look like data that was.
fn refuse_if_set<const N: usize>(options: [(&str, bool); N]) -> Result<()> {
    match options.into_iter().find(|(_, is_set)| *is_set) {
        Some((option, _)) => Err(Code::Unimplemented.because(format!("{option} is not supported"))),
        None => Ok(()),
    }
}
