//! Pyroscope's older GET routes, which Drilldown uses for its diff view and its exports.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::Uri;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::connect::{Code, Failure};
use super::profile_types::ProfileType;
use super::wire::ProfileFormat;
use super::{MILLISECOND, Result, diff, profiles, refuse_if_set, wire};
use crate::query::Time;
use crate::store::Store;

pub(super) async fn single(State(store): State<Arc<Store>>, uri: Uri) -> Result<Response> {
    let parameters = Parameters::of(&uri)?;
    let mut request = parameters.request(["query", "from", "until"])?;
    if parameters.wants_dot(&["json", "dot"])? {
        request.format = ProfileFormat::Dot.into();
        return Ok(profiles::stacks(&store, request).await?.dot.into_response());
    }
    let profile_type = ProfileType::find(&request.profile_type_id)?;
    let graph = profiles::stacks(&store, request).await?.flamegraph;
    let graph = graph.unwrap_or_else(|| wire::FlameGraph {
        names: vec!["total".into()],
        levels: vec![wire::Level { values: vec![0; 4] }],
        ..Default::default()
    });
    Ok(Json(flamebearer(graph, profile_type, "single")).into_response())
}

pub(super) async fn double(State(store): State<Arc<Store>>, uri: Uri) -> Result<Json<Value>> {
    let parameters = Parameters::of(&uri)?;
    parameters.wants_dot(&["json"])?;
    let left = parameters.request(["leftQuery", "leftFrom", "leftUntil"])?;
    let right = parameters.request(["rightQuery", "rightFrom", "rightUntil"])?;
    let profile_type = ProfileType::find(&left.profile_type_id)?;
    let request = wire::DiffRequest { left: Some(left), right: Some(right) };
    let wire::FlameGraphDiff { names, levels, total, max_self, left_ticks, right_ticks } =
        diff::query(&store, request).await?.flamegraph.unwrap_or_default();
    let mut answer =
        flamebearer(wire::FlameGraph { names, levels, total, max_self }, profile_type, "double");
    answer["leftTicks"] = left_ticks.into();
    answer["rightTicks"] = right_ticks.into();
    Ok(Json(answer))
}

fn flamebearer(graph: wire::FlameGraph, profile_type: &ProfileType, format: &str) -> Value {
    let (name, unit) = profile_type.sample_type();
    // This format can express time only as samples divided by a sampling rate. So CPU time is sent
    // as one sample for each nanosecond, at a rate of 1e9.
    let (units, rate) = match name {
        "cpu" => ("samples", 1_000_000_000),
        "samples" | "alloc_objects" | "inuse_objects" => ("objects", 100),
        _ => (unit, 100),
    };
    let levels = Vec::from_iter(graph.levels.into_iter().map(|level| level.values));
    json!({
        "version": 1,
        "flamebearer": {
            "names": graph.names, "levels": levels, "numTicks": graph.total, "maxSelf": graph.max_self,
        },
        "metadata": {"format": format, "name": name, "spyName": "", "sampleRate": rate, "units": units},
    })
}

/// A request's query parameters. Unknown ones are ignored, as unknown fields are in the other
/// calls' messages.
struct Parameters(BTreeMap<String, String>);

impl Parameters {
    fn of(uri: &Uri) -> Result<Self> {
        let Query(parameters) =
            Query::try_from_uri(uri).map_err(|cause| invalid("query", cause))?;
        Ok(Self(parameters))
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn wants_dot(&self, formats: &[&str]) -> Result<bool> {
        let format = self.get("format").unwrap_or("json");
        refuse_if_set([(&*format!("the format {format:?}"), !formats.contains(&format))])?;
        Ok(format == "dot")
    }

    fn request(
        &self,
        [query, from, until]: [&str; 3],
    ) -> Result<wire::SelectMergeStacktracesRequest> {
        let text = self.get(query).ok_or_else(|| invalid(query, "expected TYPE{selector}"))?;
        let (type_id, selector) = text.split_at(text.find('{').unwrap_or(text.len()));
        let time = |name: &str| {
            let time = self.get(name).map(|text| Time::parse(text, Time::now())).transpose();
            time.map(|time| time.map_or(0, |Time(ns)| ns / MILLISECOND))
                .map_err(|cause| invalid(name, cause))
        };
        let max_nodes = self.get("max-nodes").or(self.get("maxNodes")).map(str::parse).transpose();
        Ok(wire::SelectMergeStacktracesRequest {
            profile_type_id: type_id.trim().to_owned(),
            label_selector: selector.to_owned(),
            start: time(from)?,
            end: time(until)?,
            max_nodes: max_nodes.map_err(|cause| invalid("max-nodes", cause))?,
            ..Default::default()
        })
    }
}

fn invalid(name: &str, cause: impl std::fmt::Display) -> Failure {
    Code::InvalidArgument.because(format!("{name}: {cause}"))
}
