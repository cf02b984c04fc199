//! The types in every handler's signature.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;

use super::problem::Problem;
use crate::store::Store;

/// Extracts the store from the router's state.
pub(super) type StoreState = State<Arc<Store>>;

pub(super) type Reply = Result<Response, Problem>;
