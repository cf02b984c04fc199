//! A cache of names. A log repeats a few names endlessly, and allocating and hashing each one again
//! would be much of the cost of reading it.

use std::cell::RefCell;

use heapgauge_model::{Name, TimedEvent, TimedKind};

/// The most names that are cached. Any further name is made anew each time.
const MOST_NAMES: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Names(RefCell<Vec<Name>>);

impl Names {
    pub fn of(&self, text: &str) -> Name {
        let mut known = self.0.borrow_mut();
        known.iter().find(|name| name.as_str() == text).cloned().unwrap_or_else(|| {
            let (name, has_room) = (Name::new(text), known.len() < MOST_NAMES);
            known.extend(has_room.then(|| name.clone()));
            name
        })
    }

    /// An event that has yet to be given its start.
    pub fn event(
        &self,
        kind: TimedKind,
        name: &str,
        cause: Option<&str>,
        cycle_id: Option<u64>,
        duration_ns: u64,
    ) -> TimedEvent {
        let plain = TimedEvent::new(kind, self.of(name), 0, duration_ns);
        TimedEvent { cause: cause.map(|cause| self.of(cause)), cycle_id, ..plain }
    }
}
