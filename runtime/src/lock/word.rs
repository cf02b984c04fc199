//! The lock in the low half of an object's header.
//!
//! ```text
//!  31                       10 9     8 7      5 4       0
//! +---------------------------+-------+--------+---------+
//! | owner                     | takes | state  | depth   |
//! +---------------------------+-------+--------+---------+
//!   inflated: bits 8 to 31 are the index of a monitor
//! ```
//!
//! ```text
//! Fresh ──> Learning ──> Reserved       Every change is a compare-and-swap, except that the owner
//!   │          │            │           of a reserved lock changes the depth with a plain store.
//!   └──────────┴──> Thin <──┘           So another thread may change a reserved word only while it
//!                   ^  │                holds the owner's gate: the owner never polls between its
//!                   │  v                load and its store.
//!                 Inflated              (Fresh may also go straight to Reserved.)
//! ```

use std::num::NonZeroU32;

use crate::sync::{AtomicU64, Ordering};

pub(crate) const MAX_DEPTH: u32 = 31;
pub(crate) const MAX_MONITORS: usize = 1 << 24;

const STATE_SHIFT: u32 = 5;
const TAKES_SHIFT: u32 = 8;
const OWNER_SHIFT: u32 = 10;

const FRESH: u32 = 0;
const LEARNING: u32 = 1;
const RESERVED: u32 = 2;
const THIN: u32 = 3;
const INFLATED: u32 = 4;

/// Names a thread in a lock word. The number is stored already shifted to the owner's bits, so that
/// the fast paths need not shift it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ThreadId(NonZeroU32);

impl ThreadId {
    pub fn new(number: u32) -> Option<Self> {
        NonZeroU32::new(number.checked_mul(1 << OWNER_SHIFT)?).map(Self)
    }

    pub fn number(self) -> u32 {
        self.0.get() >> OWNER_SHIFT
    }
}

/// `depth` is how many times the owner has entered and not yet left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// Never taken.
    Fresh,
    /// Only `owner` has taken it, `takes` times.
    Learning {
        owner: ThreadId,
        depth: u32,
        takes: u32,
    },
    Reserved {
        owner: ThreadId,
        depth: u32,
    },
    /// Thin, and not held.
    Free,
    Thin {
        owner: ThreadId,
        depth: u32,
    },
    Inflated {
        monitor: usize,
    },
}

impl State {
    #[inline]
    fn decode(bits: u32) -> Self {
        let owner = NonZeroU32::new(bits >> OWNER_SHIFT << OWNER_SHIFT).map(ThreadId);
        let depth = bits & MAX_DEPTH;
        match (bits >> STATE_SHIFT & 7, owner) {
            (FRESH, _) => Self::Fresh,
            (INFLATED, _) => Self::Inflated { monitor: (bits >> TAKES_SHIFT) as usize },
            (LEARNING, Some(owner)) => {
                Self::Learning { owner, depth, takes: bits >> TAKES_SHIFT & 3 }
            }
            (RESERVED, Some(owner)) => Self::Reserved { owner, depth },
            (_, Some(owner)) => Self::Thin { owner, depth },
            (_, None) => Self::Free,
        }
    }

    #[inline]
    fn encode(self) -> u32 {
        match self {
            Self::Fresh => FRESH << STATE_SHIFT,
            Self::Learning { owner, depth, takes } => {
                owner.0.get() | takes << TAKES_SHIFT | LEARNING << STATE_SHIFT | depth
            }
            Self::Reserved { owner, depth } => owner.0.get() | RESERVED << STATE_SHIFT | depth,
            Self::Free => THIN << STATE_SHIFT,
            Self::Thin { owner, depth } => owner.0.get() | THIN << STATE_SHIFT | depth,
            Self::Inflated { monitor } => (monitor as u32) << TAKES_SHIFT | INFLATED << STATE_SHIFT,
        }
    }

    /// The thin lock that `owner` has entered `depth` times.
    #[inline]
    pub fn thin(owner: ThreadId, depth: u32) -> Self {
        if depth == 0 { Self::Free } else { Self::Thin { owner, depth } }
    }
}

/// How a lock was entered. With this, leaving a reserved lock is one comparison and one store.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    /// The whole header as it was before a reserved entry.
    reserved_header: u64,
}

impl Entry {
    /// Any entry but a quick reserved one. `exit_quickly` then compares the header with 1, which
    /// never matches, since every object has a site in its header's upper half.
    pub const NOT_RESERVED: Self = Self { reserved_header: 0 };
}

/// An object's header, for as long as the object cannot move.
#[derive(Clone, Copy)]
pub(crate) struct LockWord<'a>(pub &'a AtomicU64);

impl LockWord<'_> {
    /// Enters a lock that is reserved for `me`, with no atomic read-modify-write.
    ///
    /// Relaxed is enough. No other thread has held the lock, and one that wants it must first stop
    /// this thread, which orders their accesses.
    #[inline(always)]
    pub fn enter_reserved(self, me: ThreadId) -> Option<Entry> {
        let before = self.0.load(Ordering::Relaxed);
        let has_room = before as u32 ^ State::Reserved { owner: me, depth: 0 }.encode() < MAX_DEPTH;
        has_room.then(|| {
            self.0.store(before + 1, Ordering::Relaxed);
            Entry { reserved_header: before }
        })
    }

    /// Enters a lock that is thin and free.
    #[inline(always)]
    pub fn enter_free(self, me: ThreadId) -> Option<Entry> {
        // Looking first keeps a waiter from taking the cache line away from the lock's holder.
        let is_free = self.0.load(Ordering::Relaxed) as u32 == State::Free.encode();
        (is_free && self.change(State::Free, State::thin(me, 1))).then_some(Entry::NOT_RESERVED)
    }

    /// Leaves a lock that is still reserved, or is thin and held once. Returns false for any other.
    #[inline(always)]
    pub fn exit_quickly(self, me: ThreadId, entry: Entry) -> bool {
        // A cancellation changes the header for good, so a match proves that the lock is still
        // reserved. The store writes the remembered header rather than the loaded one less 1, so it
        // need not wait for the load. That halves the chain of dependent loads and stores when a
        // lock is taken repeatedly.
        if self.0.load(Ordering::Relaxed) == entry.reserved_header + 1 {
            self.0.store(entry.reserved_header, Ordering::Relaxed);
            return true;
        }
        std::hint::cold_path();
        self.change(State::thin(me, 1), State::Free)
    }

    #[inline]
    pub fn state(self) -> State {
        // Acquire pairs with `change`, so that a monitor is visible before its index.
        State::decode(self.0.load(Ordering::Acquire) as u32)
    }

    /// Changes the state if it is still `from`.
    #[inline]
    pub fn change(self, from: State, to: State) -> bool {
        let rest = self.0.load(Ordering::Relaxed) & !u64::from(u32::MAX);
        let (from, to) = (rest | u64::from(from.encode()), rest | u64::from(to.encode()));
        // AcqRel: a change that takes the lock pairs with the one that last gave it up.
        self.0.compare_exchange(from, to, Ordering::AcqRel, Ordering::Relaxed).is_ok()
    }

    /// Turns a reservation for `owner` into a thin lock that is held just as deeply, and returns
    /// whether there still was one. The caller must be `owner`, or hold its gate.
    pub fn cancel(self, owner: ThreadId) -> bool {
        match self.state() {
            seen @ State::Reserved { owner: found, depth } if found == owner => {
                self.change(seen, State::thin(owner, depth))
            }
            _ => false,
        }
    }
}
