//! The state that collector threads and mutators share.

use std::sync::Arc;

use super::control::Control;
use super::destinations::Destinations;
use super::mark_queue::MarkQueue;
use super::view::View;
use crate::Config;
use crate::heap::{Heap, PerGeneration};
use crate::sync::Mutex;

pub(crate) struct Collector {
    pub view: Mutex<Arc<View>>,
    pub control: Control,
    pub mark_queues: PerGeneration<MarkQueue>,
    /// For each assistant marker, the live words that it has found in each page during this mark.
    pub(super) assisted_words: PerGeneration<Vec<Mutex<Vec<usize>>>>,
    pub(super) destinations: Destinations,
    /// Held while the remembered set is scanned, and while an old page is freed. Otherwise the scan
    /// could follow a remembered bit into a page that has been reused.
    pub(super) remembered_scan: Mutex<()>,
}

impl Collector {
    pub fn new(heap: &Heap, config: &Config) -> Self {
        let counts = || (1..config.markers).map(|_| Mutex::new(vec![0; heap.page_count()]));
        Self {
            view: Mutex::default(),
            control: Control::new(heap.pages.allocatable(), config.stress.back_to_back),
            mark_queues: PerGeneration::default(),
            assisted_words: PerGeneration::from_fn(|| counts().collect()),
            destinations: Destinations::default(),
            remembered_scan: Mutex::default(),
        }
    }
}
