//! Follows sampled objects with weak references, to say what is still alive after an old mark.
//!
//! No thread polls while it holds this module's lock, so waiting for the lock cannot deadlock with
//! a safepoint. The longest hold is one pass over the followed objects, whose number is capped.

use std::sync::Arc;

use super::tally::Tally;
use crate::heap::{Object, SlotTable, TableSlot};
use crate::sync::Mutex;

/// Past this many objects, a random half are no longer followed, and the rest count double.
const MOST_FOLLOWED: usize = 1 << 15;

#[derive(Default)]
pub(crate) struct Followed {
    pub slots: SlotTable,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    objects: Vec<FollowedObject>,
    /// A new sample is followed with a chance of one in two to the power of this.
    halvings: u32,
    /// When the running old mark began, and the young bytes that were marked with it.
    old_mark: (i64, u64),
    view: Option<LiveView>,
}

struct FollowedObject {
    slot: TableSlot,
    /// The object is followed until there have been more halvings than this. The number is drawn
    /// once, such that each halving drops half of the objects.
    most_halvings: u32,
    sample: LiveSample,
}

#[derive(Clone)]
pub(super) struct LiveSample {
    pub tally: Arc<Tally>,
    pub allocated_ns: i64,
    /// How many halvings it has outlasted.
    pub halvings: u32,
}

/// What a mark of both generations found alive.
pub(super) struct LiveView {
    pub time_ns: i64,
    pub samples: Vec<LiveSample>,
    /// The true size of all that was marked.
    pub marked_bytes: u64,
}

impl Followed {
    pub(super) fn follow(&self, object: Object, tally: &Arc<Tally>, time_ns: i64, random: u64) {
        let (mut state, most_halvings) = (self.state.lock(), random.leading_zeros());
        if most_halvings < state.halvings {
            return;
        }
        let sample =
            LiveSample { tally: tally.clone(), allocated_ns: time_ns, halvings: state.halvings };
        state.objects.push(FollowedObject {
            slot: self.slots.insert(object),
            most_halvings,
            sample,
        });
        while state.objects.len() > MOST_FOLLOWED {
            state.halvings += 1;
            let halvings = state.halvings;
            self.keep(&mut state, |object| {
                object.sample.halvings = object.sample.halvings.max(halvings);
                object.most_halvings >= halvings
            });
        }
    }

    /// Call this once a young mark has cleared its slots. `old_mark` is when it began and what it
    /// marked, if an old mark began with it.
    pub fn young_swept(&self, old_mark: Option<(i64, u64)>) {
        let mut state = self.state.lock();
        self.drop_dead(&mut state);
        state.old_mark = old_mark.unwrap_or(state.old_mark);
    }

    /// Call this once an old mark has cleared its slots.
    pub fn old_swept(&self, time_ns: i64, old_marked_bytes: u64) {
        let mut state = self.state.lock();
        self.drop_dead(&mut state);
        let (began_ns, young_marked_bytes) = state.old_mark;
        // A mark does not judge what was allocated after it began.
        let samples = state.objects.iter().map(|object| &object.sample);
        let samples = samples.filter(|sample| sample.allocated_ns < began_ns).cloned().collect();
        let marked_bytes = young_marked_bytes + old_marked_bytes;
        state.view = Some(LiveView { time_ns, samples, marked_bytes });
    }

    /// The latest view, if it has not been taken yet.
    pub(super) fn take_view(&self) -> Option<LiveView> {
        self.state.lock().view.take()
    }

    fn drop_dead(&self, state: &mut State) {
        self.keep(state, |object| object.slot.slot().load().is_some());
        if state.objects.len() < MOST_FOLLOWED / 8 {
            state.halvings = state.halvings.saturating_sub(1);
        }
    }

    fn keep(&self, state: &mut State, mut is_kept: impl FnMut(&mut FollowedObject) -> bool) {
        let dropped = state.objects.extract_if(.., |object| !is_kept(object));
        self.slots.free(dropped.map(|FollowedObject { slot, .. }| {
            slot.slot().store(None);
            slot.index
        }));
    }
}
