//! The collector: generational, concurrent and compacting, in the manner of C4.
//!
//! A young and an old cycle run at once, each on its own thread. These rules keep them apart:
//!
//! - There is one safepoint at a time, and each collector stops for the other's.
//! - An old mark starts in the safepoint of a young one, and cannot end until that young cycle has
//!   handed over every old object that it found.
//! - Whatever is promoted during an old cycle counts as live in it.
//! - No old page is freed while the remembered set is being scanned.
//! - The scan follows old objects that are moving to their copies, so nobody writes an original.

mod assistant;
mod barrier;
mod collector;
mod control;
mod copy;
mod cycle;
mod destinations;
mod director;
mod evacuation;
mod forwarding;
mod mark_queue;
mod marker;
mod relocate;
mod relocation_set;
mod selection;
#[cfg(test)]
mod tests;
mod verify;
mod view;
mod weak;

pub(crate) use assistant::assist_forever;
pub(crate) use collector::Collector;
pub(crate) use cycle::collect_forever;
pub(crate) use view::View;
