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

mod barrier;
mod control;
mod cycle;
mod director;
mod evacuation;
mod forwarding;
mod mark_queue;
mod marker;
mod relocation_set;
mod selection;
#[cfg(test)]
mod tests;
mod verify;
mod view;
mod weak;

use std::sync::Arc;

pub(crate) use cycle::collect_forever;
pub(crate) use view::View;

use crate::Config;
use crate::heap::{Heap, PerGeneration};
use crate::sync::Mutex;

/// The state that collectors and mutators share.
pub(crate) struct Collector {
    pub view: Mutex<Arc<View>>,
    pub control: control::Control,
    pub mark_queues: PerGeneration<mark_queue::MarkQueue>,
    destinations: evacuation::Destinations,
    remembered_scan: Mutex<()>,
}

impl Collector {
    pub fn new(heap: &Heap, config: &Config) -> Self {
        Self {
            view: Mutex::default(),
            control: control::Control::new(heap.pages.allocatable(), config.stress.back_to_back),
            mark_queues: PerGeneration::default(),
            destinations: evacuation::Destinations::default(),
            remembered_scan: Mutex::default(),
        }
    }
}
