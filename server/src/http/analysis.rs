//! The routes that draw conclusions: diffs, findings and minimum mutator utilisation.

use axum::extract::State;
use serde::Deserialize;
use utoipa::IntoParams;

use super::params::{self, Focusing, Nothing, Selection, Table as Paging, TableParams, parse};
use super::problem::Failures;
use super::reply::Table;
use super::routes::{Reply, Shared};
use crate::query::diff::{Compare, Comparison, Diff};
use crate::query::findings::Findings;
use crate::query::mmu::Mmu;
use crate::query::{self, Length, Measure, QueryError};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct DiffParams {
    /// Like the other `base_` parameters, this takes its counterpart's value if it is absent.
    base_service: Option<String>,
    base_instance: Option<String>,
    base_selector: Option<String>,
    base_from: Option<String>,
    base_to: Option<String>,
    #[param(inline)]
    compare: Option<Compare>,
    #[param(inline)]
    metric: Option<Measure>,
    /// As for `/allocations`.
    group_by: Option<String>,
    /// How much of the start of each instance's life to leave out, such as `30s`.
    warm_up: Option<String>,
    /// With `compare=total`, the work that this side did. Totals are divided by it.
    operations: Option<f64>,
    /// The same for the base. Give both or neither.
    base_operations: Option<f64>,
}

/// Whether allocation changed from a base, or only looks it.
#[utoipa::path(get, path = "/allocations/diff", params(Selection, Focusing, Paging, DiffParams), responses(
    (status = OK, description = "The verdicts.", content((Diff), (String = "text/csv"))), Failures,
))]
pub(super) async fn diff(State(store): Shared, params: TableParams<DiffParams, true>) -> Reply {
    let TableParams { filter, now, limit, format, own } = params;
    let compare = own.compare.unwrap_or_default();
    let base = Selection {
        service: own.base_service,
        instance: own.base_instance,
        selector: own.base_selector,
        from: own.base_from,
        to: own.base_to,
    };
    let comparison = Comparison {
        filters: [base.over(&filter, "base_", now)?, filter],
        operations: operations(compare, own.base_operations, own.operations)?,
        group_by: params::group_by(own.group_by, query::allocations::GROUPS)?,
        measure: own.metric.unwrap_or_default(),
        compare,
        warm_up_ns: parse("warm_up", own.warm_up)?.map_or(0, |Length(ns)| ns),
    };
    Ok(query::diff::query(&store, &comparison, limit).await?.reply(format))
}

fn operations(
    compare: Compare,
    base: Option<f64>,
    current: Option<f64>,
) -> Result<[f64; 2], QueryError> {
    if (base, current) == (None, None) {
        return Ok([1.0; 2]);
    }
    let checked = |name, count: Option<f64>| match count {
        None => {
            Err(QueryError::parameter(name, "give the operations of both sides, or of neither"))
        }
        Some(_) if compare != Compare::Total => {
            Err(QueryError::parameter(name, "it needs compare=total"))
        }
        Some(count) if (1e-9..=1e18).contains(&count) => Ok(count),
        Some(_) => Err(QueryError::parameter(name, "expected a number above 0")),
    };
    Ok([checked("base_operations", base)?, checked("operations", current)?])
}

/// What is worth attention, with evidence and advice.
#[utoipa::path(get, path = "/findings", params(Selection, Paging), responses(
    (status = OK, description = "The findings.", content((Findings), (String = "text/csv"))), Failures,
))]
pub(super) async fn findings(State(store): Shared, params: TableParams<Nothing>) -> Reply {
    Ok(query::findings::query(&store, &params.filter, params.limit).await?.reply(params.format))
}

/// The least share of time that the application got to run, by the length of the window.
#[utoipa::path(get, path = "/gc/mmu", params(Selection, Paging), responses(
    (status = OK, description = "The curve.", content((Mmu), (String = "text/csv"))), Failures,
))]
pub(super) async fn gc_mmu(State(store): Shared, params: TableParams<Nothing>) -> Reply {
    Ok(query::mmu::query(&store, &params.filter, params.limit).await?.reply(params.format))
}
