//! Lets only one JVM at a time start a recording. A first recording takes about a second of CPU,
//! and would otherwise slow every JVM on the machine at once.

use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use crate::jfr_control::TIMEOUT;

/// When the current turn began.
#[derive(Default)]
pub(crate) struct Turnstile(Mutex<Option<Instant>>);

pub(crate) struct Turn<'a>(&'a Turnstile, Instant);

impl Turnstile {
    /// Takes the turn, or returns `None` while another JVM has it. A turn expires after
    /// [`TIMEOUT`], so that a frozen JVM cannot hold up the others.
    pub fn enter(&self) -> Option<Turn<'_>> {
        let mut taken = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let free = taken.is_none_or(|since| since.elapsed() > TIMEOUT);
        free.then(|| Turn(self, *taken.insert(Instant::now())))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut taken = self.0.0.lock().unwrap_or_else(PoisonError::into_inner);
        taken.take_if(|since| *since == self.1);
    }
}
