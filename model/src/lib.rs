//! The events that every heapgauge source emits, their statistics, and the batcher.
//!
//! A source (the built-in runtime, a live JVM, a JFR file) weighs its own samples and records them,
//! with its other events, in a [`Batcher`]. The batcher sums them into [`Records`], which travel in
//! a [`Batch`]. Everything downstream only merges sums and computes an [`Interval`].
//!
//! Times are Unix nanoseconds. This crate does no I/O.

#![forbid(unsafe_code)]

mod allocation;
mod batch;
mod batcher;
mod collection;
mod coverage;
mod estimate;
#[doc(hidden)]
mod held;
pub mod human;
mod instance;
mod kind;
pub mod limits;
mod lock;
mod log;
mod name;
mod ratio;
mod reading;
mod stack;
mod tier;
mod timed;
pub mod tlab;
mod total;

pub use allocation::{
    Allocation, Estimator, ExactCount, SLICE_NS, Sample, SizeBucket, Trust, slice_start,
};
pub use batch::{Batch, BatchName, Origin, Records};
pub use batcher::Batcher;
pub use collection::{Extent, HeapLimits, is_collectors_operation};
pub use coverage::{Loss, LossReason, Obstacle, Span, Unrecorded};
pub use estimate::{Estimate, Interval, poisson_weight};
pub use held::{AgeBucket, ViewGate, held_by};
pub use instance::{End, EndReason, Instance, InstanceError};
pub use kind::{
    Family, Kind, KindRow, MergeRule, ProfileKind, ProfileRow, Recorded, TimedKind, TimedRow,
};
pub use lock::{LockKind, LockWait};
pub use log::{ALLOCATED_BYTES, LogOrigin, MIXED_WITH_COPIES};
pub use name::Name;
pub use ratio::Measured;
pub use reading::{Reading, ReadingKind};
pub use stack::{Frame, Stack};
pub use tier::{AppPackages, Tier};
pub use timed::{MemoryChange, OWN_CAUSE, Silence, Summed, TimedEvent};
pub use total::Total;
