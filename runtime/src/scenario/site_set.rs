//! A set of allocation sites.

use std::iter;

pub(super) const MAX_SITES: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct SiteSet([u64; MAX_SITES / 64]);

impl SiteSet {
    pub fn of(site: usize) -> Self {
        let mut set = Self::default();
        set.0[site / 64] = 1 << (site % 64);
        set
    }

    pub fn contains(&self, site: usize) -> bool {
        self.0[site / 64] >> (site % 64) & 1 != 0
    }

    /// Adds the sites of `other`, and returns whether any was new.
    pub fn add(&mut self, other: Self) -> bool {
        let before = *self;
        iter::zip(&mut self.0, other.0).for_each(|(ours, theirs)| *ours |= theirs);
        *self != before
    }

    pub fn intersection(mut self, other: Self) -> Self {
        iter::zip(&mut self.0, other.0).for_each(|(ours, theirs)| *ours &= theirs);
        self
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        self.0.into_iter().enumerate().flat_map(|(index, mut bits)| {
            iter::from_fn(move || {
                let site = (bits != 0).then(|| index * 64 + bits.trailing_zeros() as usize)?;
                bits &= bits - 1;
                Some(site)
            })
        })
    }
}

impl FromIterator<Self> for SiteSet {
    fn from_iter<I: IntoIterator<Item = Self>>(sets: I) -> Self {
        let mut union = Self::default();
        sets.into_iter().for_each(|set| _ = union.add(set));
        union
    }
}
