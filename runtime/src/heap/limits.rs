//! The limits on sites and objects, which errors quote.

/// One more than the number of sites that a runtime can have: site 0 marks fillers.
pub(crate) const SITE_SLOTS: usize = 4096;

/// The size of the largest object.
pub(crate) const MAX_OBJECT_BYTES: u64 = 1 << 30;
