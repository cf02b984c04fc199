//! Object locks: reserved for one thread, thin, or inflated.

mod acquire;
mod deflation;
mod monitor;
mod policy;
mod word;

pub(crate) use deflation::deflate_idle;
pub(crate) use monitor::Monitors;
pub(crate) use policy::ClassPolicy;
pub(crate) use word::ThreadId;
