//! Answers questions from the store, as plain data. Every front end reads these same answers.
//!
//! A query walks the matching instances one at a time and folds their data into its rows, so its
//! memory follows the size of the answer, not the range of time or the size of the fleet. When an
//! answer has more rows or stacks than its budget allows, the lightest are merged into one named
//! `other`.

#![allow(
    missing_docs,
    reason = "an answer's field has a comment where its name does not say enough"
)]

pub(crate) mod allocations;
mod amounts;
pub mod answers;
mod apart;
mod blame;
pub(crate) mod counters;
mod coverage;
pub(crate) mod cpu;
pub(crate) mod diff;
pub(crate) mod durations;
pub(crate) mod events;
pub(crate) mod findings;
pub(crate) mod flamegraph;
mod focus;
mod grouping;
pub(crate) mod instances;
pub(crate) mod labels;
pub(crate) mod live;
mod mainly;
mod metric;
pub(crate) mod mmu;
mod observed;
mod page;
mod readings;
mod records;
mod scan;
mod selector;
pub(crate) mod series;
mod stack_memo;
pub(crate) mod stacks;
pub(crate) mod status;
mod summary;
mod time;

use std::time::Duration;

pub(crate) use self::amounts::Measure;
pub(crate) use self::apart::apart;
pub(crate) use self::focus::Focus;
pub(crate) use self::grouping::GroupBy;
pub(crate) use self::metric::{Metric, Subject, Weight};
pub(crate) use self::page::Cursor;
pub(crate) use self::scan::Filter;
pub(crate) use self::selector::Selector;
pub(crate) use self::summary::{OTHER, Summary};
pub(crate) use self::time::{Length, Time};
use crate::store::StoreError;

/// The longest that a query may take.
pub(crate) const QUERY_TIME: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub(crate) enum QueryError {
    #[error("{name}: {message}")]
    Parameter { name: String, message: String },
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl QueryError {
    pub(crate) fn parameter(name: impl Into<String>, message: impl ToString) -> Self {
        Self::Parameter { name: name.into(), message: message.to_string() }
    }
}

type Result<T> = std::result::Result<T, QueryError>;
