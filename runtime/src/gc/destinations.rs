//! The pages that copies go to.

use crate::heap::{Bump, Generation, PerGeneration};
use crate::sync::Mutex;

/// The unused parts of those pages, by the generation that the copies will be in.
#[derive(Default)]
pub(crate) struct Destinations {
    /// For threads that copy the one object that they need.
    pub helpers: PerGeneration<Mutex<Bump>>,
    /// For whoever evacuates a whole page, by the generation of that page. These may draw on the
    /// reserve, since each page taken is repaid by a page released.
    pub evacuators: PerGeneration<Mutex<PerGeneration<Bump>>>,
}

impl Destinations {
    /// At the start of a mark: a page from before it must not receive objects that it cannot see.
    pub fn retire(&self, generation: Generation) {
        *self.helpers[generation].lock() = Bump::default();
        for source in Generation::BOTH {
            self.evacuators[source].lock()[generation] = Bump::default();
        }
    }
}
