//! What only profiles of held memory need: objects' ages, their holders, and a limit of one view of
//! the heap for each slice.

use crate::slice_start;

const MILLISECOND_NS: u64 = 1_000_000;

/// A range of ages. The upper bounds are 1, 2, 4, 8 milliseconds and so on. The default is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AgeBucket(u8);

impl AgeBucket {
    /// The bucket of objects whose age the source does not know.
    pub const UNKNOWN: Self = Self(0);

    /// About nine years.
    const OLDEST_MS: u64 = 1 << 38;

    /// The bucket that holds objects of this age.
    pub fn of(age_ns: u64) -> Self {
        let age_ms = age_ns.div_ceil(MILLISECOND_NS).clamp(1, Self::OLDEST_MS);
        Self(age_ms.next_power_of_two().ilog2() as u8 + 1)
    }

    /// The greatest age in the bucket, or `None` for [`Self::UNKNOWN`].
    pub fn max_ns(self) -> Option<u64> {
        Some(MILLISECOND_NS << self.0.checked_sub(1)?)
    }

    /// The inverse of [`Self::max_ns`], with 0 for unknown. Other ages go to their bucket.
    pub fn from_max_ns(age_ns: u64) -> Self {
        if age_ns == 0 { Self::UNKNOWN } else { Self::of(age_ns) }
    }
}

/// Admits at most one view of the heap for each slice. The batcher would add a second view to the
/// first, and so double the memory held.
#[derive(Clone, Copy, Debug, Default)]
pub struct ViewGate {
    last_slice_ns: Option<i64>,
}

impl ViewGate {
    /// Whether a view from this time may be recorded. If so, its slice counts as taken.
    pub fn admit(&mut self, time_ns: i64) -> bool {
        let slice_ns = Some(slice_start(time_ns));
        let is_free = slice_ns > self.last_slice_ns;
        self.last_slice_ns = self.last_slice_ns.max(slice_ns);
        is_free
    }
}

/// The outermost frame of a leak suspect's stack can be a stand-in that names what holds the
/// object, instead of a call.
pub mod held_by {
    use crate::{Name, Stack};

    const START: &str = "(held by ";

    /// The name of the stand-in frame for this holder.
    pub fn frame_name(holder: &str) -> Name {
        format!("{START}{holder})").into()
    }

    /// Whether a frame of this name is a stand-in.
    pub fn is_frame_name(name: &Name) -> bool {
        name.as_str().starts_with(START)
    }

    /// The holder that a stack names, such as "the static field CACHE".
    pub fn of(stack: &Stack) -> Option<&str> {
        stack.frames().last()?.function.as_str().strip_prefix(START)?.strip_suffix(')')
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::SLICE_NS;

    proptest! {
        #[test]
        fn an_age_is_in_the_upper_half_of_its_bucket(age_ns in 1_000_001..1u64 << 57) {
            let bucket = AgeBucket::of(age_ns);
            let max_ns = bucket.max_ns().unwrap();
            prop_assert!(max_ns / 2 < age_ns && age_ns <= max_ns);
            prop_assert_eq!(AgeBucket::from_max_ns(max_ns), bucket);
        }
    }

    #[test]
    fn ages_past_either_end_have_a_bucket() {
        assert_eq!(AgeBucket::of(0).max_ns(), Some(MILLISECOND_NS));
        assert_eq!(AgeBucket::of(u64::MAX).max_ns(), Some(MILLISECOND_NS << 38));
        assert_eq!(AgeBucket::from_max_ns(0).max_ns(), None);
    }

    #[test]
    fn a_slice_takes_one_view_and_none_from_the_past() {
        let mut gate = ViewGate::default();
        let admitted = [1, 2, 3 * SLICE_NS, SLICE_NS, 3 * SLICE_NS + 1].map(|ns| gate.admit(ns));
        assert_eq!(admitted, [true, false, true, false, false]);
    }
}
