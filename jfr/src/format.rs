//! The JFR file format, with no opinion on what events mean.
//!
//! A recording is a run of self-contained chunks. A chunk is a [`Header`] and then records, each of
//! which starts with its size and type. Type 0 is metadata, which describes all the others; type 1
//! is a checkpoint, which adds to the constant [`Pools`] that events refer to. Both usually come
//! after the events that need them.

mod header;
mod input;
mod layout;
mod metadata;
mod old_objects;
mod pools;

pub(crate) use header::Header;
pub(crate) use input::Input;
pub(crate) use layout::{Layout, Slots, Values};
pub(crate) use metadata::Metadata;
pub(crate) use pools::Pools;

pub(crate) const METADATA_TYPE: u64 = 0;
pub(crate) const CHECKPOINT_TYPE: u64 = 1;
