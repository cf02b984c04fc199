//! Starts cycles, and lets threads wait for them. A thread must be stopped while it waits here, or
//! the cycle that it waits for would never reach a safepoint.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::director::Director;
use crate::heap::Generation::{self, Old, Young};
use crate::heap::{Heap, Page, PerGeneration};
use crate::lock::ThreadId;
use crate::sync::{Condvar, Mutex};

/// An allocation fails only after this many old cycles, because garbage can outlast two. In the
/// first, a dead old object's fields count as roots, so the young objects in them are promoted. In
/// the second, those fields still look young and count as roots again. Only the third is sure to
/// find the promoted objects dead.
const OLD_CYCLES_BEFORE_FAILURE: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    AllocationRate,
    OldGrowth,
    Proactive,
    AllocationStall,
    Requested,
    Stress,
}

impl Cause {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::AllocationRate => "Allocation Rate",
            Self::OldGrowth => "Old Growth",
            Self::Proactive => "Proactive",
            Self::AllocationStall => "Allocation Stall",
            Self::Requested => "Requested",
            Self::Stress => "Stress",
        }
    }

    /// Whether a thread is waiting for all the garbage to go.
    pub fn is_urgent(self) -> bool {
        matches!(self, Self::AllocationStall | Self::Requested)
    }
}

/// Tells a collector thread to run a cycle.
pub(super) struct Order {
    pub id: u64,
    pub cause: Cause,
    /// For a young cycle: why an old one starts with it.
    pub with_old: Option<Cause>,
    /// For an old cycle: the pages that were old when its mark started. The cycle may free only
    /// these.
    pub pages: Vec<Page>,
}

/// How many cycles of each generation there had been at some moment.
pub(crate) type CycleCounts = PerGeneration<u64>;

pub(crate) struct Control {
    epoch: Instant,
    back_to_back: bool,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    director: Director,
    requests: PerGeneration<Option<Cause>>,
    started: CycleCounts,
    finished: CycleCounts,
    orders: u64,
    old_order: Option<Order>,
    has_old_roots: bool,
    /// The old cycle that was already running when the latest young one started.
    young_began_within: Option<u64>,
    /// The threads that wait for memory, in order of arrival. Only the first may allocate.
    stalled: VecDeque<ThreadId>,
    /// Counts the events after which a stalled thread should try again.
    progress: u64,
    live_bytes: PerGeneration<u64>,
    is_closed: bool,
}

impl State {
    fn is_running(&self, generation: Generation) -> bool {
        self.started[generation] > self.finished[generation]
    }

    fn order(&mut self, cause: Cause, with_old: Option<Cause>, pages: Vec<Page>) -> Order {
        self.orders += 1;
        Order { id: self.orders, cause, with_old, pages }
    }
}

impl Control {
    pub fn new(allocatable_pages: usize, back_to_back: bool) -> Self {
        let mut requests = PerGeneration::default();
        requests[Young] = back_to_back.then_some(Cause::Stress);
        let state = State {
            director: Director::new(allocatable_pages),
            requests,
            started: CycleCounts::default(),
            finished: CycleCounts::default(),
            orders: 0,
            old_order: None,
            has_old_roots: false,
            young_began_within: None,
            stalled: VecDeque::new(),
            progress: 0,
            live_bytes: PerGeneration::default(),
            is_closed: false,
        };
        Self {
            epoch: Instant::now(),
            back_to_back,
            state: Mutex::new(state),
            changed: Condvar::default(),
        }
    }

    /// Lets the collector threads end, once their cycles have.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.changed.notify_all();
    }

    /// The heap in use after the latest cycle, without the objects that were allocated while it
    /// ran.
    pub fn live_bytes(&self) -> Option<u64> {
        let state = self.state.lock();
        (state.finished[Young] > 0).then(|| state.live_bytes[Young] + state.live_bytes[Old])
    }

    /// Notes that mutators took pages, starts a cycle if one is due, and returns how many pages
    /// they are expected to take soon.
    pub fn allocated(&self, pages: usize, used: usize) -> usize {
        let mut state = self.state.lock();
        state.director.allocated(self.epoch.elapsed(), pages);
        if !state.is_running(Young)
            && state.requests[Young].is_none()
            && state.director.is_young_due(used)
        {
            state.requests[Young] = Some(Cause::AllocationRate);
            self.changed.notify_all();
        }
        state.director.expected_pages(self.epoch.elapsed())
    }

    /// How many pages mutators are expected to take soon.
    pub fn expected_pages(&self) -> usize {
        self.state.lock().director.expected_pages(self.epoch.elapsed())
    }

    /// Runs a cycle that starts after this call. An old one includes a young one.
    pub fn collect(&self, generation: Generation) {
        let mut state = self.state.lock();
        let wanted = state.started[generation] + 1;
        state.requests[generation] = Some(Cause::Requested);
        self.changed.notify_all();
        state = self.changed.wait_until(state, |state| state.finished[generation] >= wanted);
        let young = state.started[Young];
        drop(self.changed.wait_until(state, |state| state.finished[Young] >= young));
    }
}

/// The collector threads' side.
impl Control {
    pub(super) fn next_order(&self, generation: Generation) -> Option<Order> {
        let state = self.state.lock();
        if generation == Old {
            // The old collector thread outlives any running young cycle. That cycle may yet start
            // an old mark, which only this thread can finish.
            let is_over = |state: &State| state.is_closed && !state.is_running(Young);
            let ready = |state: &State| state.old_order.is_some() || is_over(state);
            return self.changed.wait_until(state, ready).old_order.take();
        }
        let old_is_due = |state: &State| state.requests[Old].is_some() && !state.is_running(Old);
        let mut state = self.changed.wait_until(state, |state| {
            state.is_closed || state.requests[Young].is_some() || old_is_due(state)
        });
        if state.is_closed {
            return None;
        }
        state.young_began_within = state.is_running(Old).then_some(state.started[Old]);
        let with_old = if old_is_due(&state) { state.requests[Old].take() } else { None };
        let cause = state.requests[Young].take().or(with_old)?;
        state.started[Young] += 1;
        state.started[Old] += u64::from(with_old.is_some());
        state.director.young_started();
        Some(state.order(cause, with_old, Vec::new()))
    }

    pub(super) fn start_old(&self, cause: Cause, pages: Vec<Page>) {
        let mut state = self.state.lock();
        state.has_old_roots = false;
        state.old_order = Some(state.order(cause, None, pages));
        self.changed.notify_all();
    }

    /// Says that the young cycle has found every old object that roots and young objects refer to.
    pub(super) fn hand_over_old_roots(&self) {
        self.state.lock().has_old_roots = true;
        self.changed.notify_all();
    }

    pub(super) fn await_old_roots(&self) {
        drop(self.changed.wait_until(self.state.lock(), |state| state.has_old_roots));
    }

    /// Ends a cycle, and returns whether it was a young one that ran wholly within an old one.
    pub(super) fn finish(
        &self,
        generation: Generation,
        took: Duration,
        survivor_bytes: u64,
        heap: &Heap,
    ) -> bool {
        let old_pages = heap.pages.usage().used[Old];
        let mut state = self.state.lock();
        state.finished[generation] += 1;
        state.director.finished(self.epoch.elapsed(), generation, took, old_pages);
        state.live_bytes[Old] = heap.bytes_of_pages(old_pages);
        if generation == Young {
            state.live_bytes[Young] = survivor_bytes;
        }
        if self.back_to_back {
            state.requests[generation].get_or_insert(Cause::Stress);
            state.requests[Old].get_or_insert(Cause::Stress);
        } else if !state.is_running(Old) && state.director.is_old_due() {
            state.requests[Old].get_or_insert(Cause::OldGrowth);
        } else if !state.is_running(Old) && state.director.is_proactive_due(self.epoch.elapsed()) {
            state.requests[Old].get_or_insert(Cause::Proactive);
        }
        state.progress += 1;
        self.changed.notify_all();
        generation == Young && state.young_began_within.is_some_and(|old| state.finished[Old] < old)
    }

    pub(super) fn memory_freed(&self) {
        let mut state = self.state.lock();
        state.progress += 1;
        if !state.stalled.is_empty() {
            self.changed.notify_all();
        }
    }
}

/// The stalled threads' side.
impl Control {
    /// Whether threads are queueing for memory. A newcomer must then join the queue, or it could
    /// take each page as it is freed and starve the threads that have been waiting.
    pub fn has_stalled_threads(&self) -> bool {
        !self.state.lock().stalled.is_empty()
    }

    /// Joins the queue for memory, and waits to reach its front.
    pub fn stall(&self, thread: ThreadId) -> Stall<'_> {
        let mut state = self.state.lock();
        state.stalled.push_back(thread);
        state = self.changed.wait_until(state, |state| state.stalled.front() == Some(&thread));
        Stall { control: self, began: state.started.clone(), progress: state.progress }
    }
}

/// The place at the front of the queue for memory.
pub(crate) struct Stall<'a> {
    control: &'a Control,
    began: CycleCounts,
    progress: u64,
}

impl Stall<'_> {
    /// After an attempt to allocate has failed: asks for a young cycle, then for old ones, and
    /// waits until another attempt could succeed. Returns false if none ever will.
    pub fn wait(&mut self) -> bool {
        let mut state = self.control.state.lock();
        if state.progress == self.progress && !state.is_running(Young) {
            if state.finished[Old] >= self.began[Old] + OLD_CYCLES_BEFORE_FAILURE {
                return false;
            }
            let generation = if state.finished[Young] > self.began[Young] { Old } else { Young };
            if !state.is_running(generation) {
                state.requests[generation] = Some(Cause::AllocationStall);
                self.control.changed.notify_all();
            }
        }
        state = self.control.changed.wait_until(state, |state| state.progress != self.progress);
        self.progress = state.progress;
        true
    }
}

impl Drop for Stall<'_> {
    fn drop(&mut self) {
        self.control.state.lock().stalled.pop_front();
        self.control.changed.notify_all();
    }
}
