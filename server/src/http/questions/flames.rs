//! The parameters of a flame graph, and the query that they make.

use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use crate::http::params::{self, Params};
use crate::pprof;
use crate::query::QueryError;
use crate::query::flamegraph::{FlameGraph, FlameMetric, MOST_NODES};
use crate::query::stacks::StackProfile;
use crate::store::Store;

const USUAL_NODES: usize = 20_000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct FlameParams {
    /// Absent: `objects`, or `bytes` where any object sizes are unknown. The answer says which.
    #[param(inline)]
    metric: Option<FlameMetric>,
    #[param(inline)]
    format: Option<FlameFormat>,
    /// Puts the innermost frames at the root, with their callers beneath them.
    invert: Option<bool>,
    /// Names frames `method:line`, so that the lines of one method stand apart.
    lines: Option<bool>,
    /// The most nodes to return. Absent: 20,000 as JSON, and the maximum as folded stacks.
    #[param(minimum = 1, maximum = 250_000)]
    limit: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum FlameFormat {
    #[default]
    Json,
    Folded,
    Pprof,
}

/// Stacks, in the format that was asked for.
pub(crate) enum Flames {
    Graph(FlameGraph),
    Folded(String),
    Pprof(Vec<u8>),
}

impl Params<FlameParams> {
    pub(crate) async fn answer(self, store: &Store) -> Result<Flames, QueryError> {
        let Self(filter, own) = self;
        let format = own.format.unwrap_or_default();
        let usual = if format == FlameFormat::Json { USUAL_NODES } else { MOST_NODES };
        let limit = params::limit(own.limit, usual, MOST_NODES)?;
        if format == FlameFormat::Pprof && own.limit.is_some() {
            return Err(QueryError::parameter(
                "limit",
                "a pprof file holds whole stacks, and no nodes",
            ));
        }
        let inverted = own.invert.unwrap_or(false);
        if format == FlameFormat::Pprof && inverted {
            return Err(QueryError::parameter("invert", "pprof's own viewers invert a file"));
        }
        let mut profile =
            StackProfile::read(store, &filter, FlameMetric::subject(own.metric)).await?;
        // A pprof file has lines in any case.
        if own.lines == Some(true) && format != FlameFormat::Pprof {
            profile.stacks.name_lines();
        }
        let metric = FlameMetric::choose(own.metric, &profile);
        Ok(match format {
            FlameFormat::Json => Flames::Graph(FlameGraph::new(profile, metric, inverted, limit)),
            FlameFormat::Pprof => Flames::Pprof(pprof::encode(&profile, metric.0)),
            // Folded stacks have no field that names the metric. If bytes were returned in place of
            // objects, the caller could not tell.
            FlameFormat::Folded if own.metric.is_some_and(|asked| asked != metric) => {
                return Err(QueryError::parameter(
                    "metric",
                    "no object sizes are known; ask for bytes",
                ));
            }
            FlameFormat::Folded => {
                Flames::Folded(FlameGraph::new(profile, metric, inverted, limit).folded()?)
            }
        })
    }
}
