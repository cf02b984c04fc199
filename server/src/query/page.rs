//! Pages through items that come from many instances in no common order.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

/// An item's place in its listing. The parts are compared in order, and together are unique.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cursor(pub(super) [i64; 3]);

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| write!(f, "{part:016x}"))
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let part = |at: usize| Some(u64::from_str_radix(text.get(at..at + 16)?, 16).ok()? as i64);
        let cursor = || Some(Self([part(0)?, part(16)?, part(32)?]));
        cursor().filter(|_| text.len() == 48).ok_or("expected the next_cursor of an earlier page")
    }
}

/// Keeps the first `limit` items after a cursor, and one more to know that there is a next page.
pub(super) struct Page<T> {
    after: Option<Cursor>,
    limit: usize,
    items: BTreeMap<Cursor, T>,
}

impl<T> Page<T> {
    pub(super) fn new(after: Option<Cursor>, limit: usize) -> Self {
        Self { after, limit, items: BTreeMap::new() }
    }

    /// The place that an item must come before in order to be kept. `None` while the page still has
    /// room.
    pub(super) fn cutoff(&self) -> Option<Cursor> {
        self.items
            .last_key_value()
            .filter(|_| self.items.len() > self.limit)
            .map(|(place, _)| *place)
    }

    pub(super) fn offer(&mut self, place: Cursor, item: impl FnOnce() -> T) {
        if Some(place) > self.after && self.cutoff().is_none_or(|cutoff| place < cutoff) {
            self.items.insert(place, item());
            if self.items.len() > self.limit + 1 {
                self.items.pop_last();
            }
        }
    }

    /// The items in order, and the cursor of the next page if there is one.
    pub(super) fn finish(mut self) -> (Vec<T>, Option<String>) {
        let more = self.cutoff().and_then(|_| self.items.pop_last()).is_some();
        let next = self.items.last_key_value().filter(|_| more).map(|(place, _)| place.to_string());
        (self.items.into_values().collect(), next)
    }
}
