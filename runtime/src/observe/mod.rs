//! What the runtime reports about itself: samples, events, counters and gauges.

mod census;
mod counters;
mod events;
mod followed;
mod observer;
mod profiler;
mod readings;
mod tally;
mod totals;
mod weights;

pub(crate) use census::census;
pub(crate) use counters::{Counter, Counters, Counts};
pub(crate) use events::Events;
pub(crate) use followed::Followed;
pub(crate) use observer::Observer;
pub(crate) use profiler::{Placement, Profiler};
pub use totals::Totals;
