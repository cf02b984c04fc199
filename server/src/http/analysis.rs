//! The routes that draw conclusions: diffs, findings and minimum mutator utilisation.

use axum::extract::State;

use super::handler::{Reply, StoreState};
use super::params::{Focusing, NoParams, Paging, RowParams, Selection};
use super::problem::Failures;
use super::questions::DiffParams;
use super::reply::RowAnswer;
use crate::query;
use crate::query::diff::Diff;
use crate::query::findings::Findings;
use crate::query::mmu::Mmu;

/// Whether allocation changed from a base, or only looks it.
#[utoipa::path(get, path = "/allocations/diff", params(Selection, Focusing, Paging, DiffParams), responses(
    (status = OK, description = "The verdicts.", content((Diff), (String = "text/csv"))), Failures,
))]
pub(super) async fn diff(State(store): StoreState, params: RowParams<DiffParams, true>) -> Reply {
    Ok(params.answer(&store).await?.reply(params.format))
}

/// What is worth attention, with evidence and advice.
#[utoipa::path(get, path = "/findings", params(Selection, Paging), responses(
    (status = OK, description = "The findings.", content((Findings), (String = "text/csv"))), Failures,
))]
pub(super) async fn findings(State(store): StoreState, params: RowParams<NoParams>) -> Reply {
    Ok(query::findings::query(&store, &params.filter, params.limit).await?.reply(params.format))
}

/// The least share of time that the application got to run, by the length of the window.
#[utoipa::path(get, path = "/gc/mmu", params(Selection, Paging), responses(
    (status = OK, description = "The curve.", content((Mmu), (String = "text/csv"))), Failures,
))]
pub(super) async fn gc_mmu(State(store): StoreState, params: RowParams<NoParams>) -> Reply {
    Ok(query::mmu::query(&store, &params.filter, params.limit).await?.reply(params.format))
}
