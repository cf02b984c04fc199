//! The pages that copies go to.

use crate::heap::{Bump, Generation, PerGeneration};
use crate::sync::Mutex;

/// The unused parts of the pages that are being filled, by the generation that the copies will be
/// in.
#[derive(Default)]
pub(crate) struct Destinations {
    /// For a thread whose barrier copies the one object that it needs.
    pub barrier_copies: PerGeneration<Mutex<Bump>>,
    /// For a thread that evacuates a whole page, by the generation of the evacuated page. Such a
    /// thread may draw on the reserve, since it releases a page for each one that it takes.
    pub evacuators: PerGeneration<Mutex<PerGeneration<Bump>>>,
}

impl Destinations {
    /// Stops filling a generation's pages when its mark starts. The mark is about to count what is
    /// live in those pages, and would take a copy that arrived later for garbage.
    pub fn retire(&self, generation: Generation) {
        *self.barrier_copies[generation].lock() = Bump::default();
        for source in Generation::BOTH {
            self.evacuators[source].lock()[generation] = Bump::default();
        }
    }
}
