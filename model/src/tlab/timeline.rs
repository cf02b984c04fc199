//! Says in which slices a thread allocated its unseen bytes, where a window is longer than a slice.
//!
//! A draw (see [`super`]) comes when a TLAB is full, which for a slow thread is long after most of
//! the bytes that the draw stands for. The counter says how many bytes lie between two of its
//! readings. Between readings, each TLAB is taken to have filled at an even pace.

use std::collections::VecDeque;
use std::ops::Range;

use super::event::Event;
use crate::{SLICE_NS, slice_start};

/// If draws are never further apart than this, their bytes are close enough to the right slice.
const GAP_NS: i64 = SLICE_NS / 10;

/// The bytes that each slice is still to be given, in time order. Empty if none need to move.
#[derive(Debug, Default)]
pub(super) struct Timeline(VecDeque<(i64, f64)>);

/// Points of a rising line, with straight pieces between them.
type Line = Vec<(f64, f64)>;

/// What is known of when a thread allocated.
pub(super) struct Activity<'a> {
    pub times_ns: Range<i64>,
    pub events: &'a [Event],
    pub readings: &'a [(i64, u64)],
    /// The typical room of its TLABs.
    pub room: f64,
}

impl Timeline {
    /// How many slices these times touch.
    pub fn slices(times_ns: &Range<i64>) -> i64 {
        let last_ns = times_ns.end.saturating_sub(1);
        last_ns.div_euclid(SLICE_NS) - times_ns.start.div_euclid(SLICE_NS) + 1
    }

    /// Divides `bytes` among the slices.
    pub fn new(activity: &Activity, bytes: f64) -> Self {
        let Range { start, end } = activity.times_ns;
        if activity.is_dense() {
            return Self::default();
        }
        let drawn = activity.drawn(bytes);
        let counted = activity.counted(&drawn);
        let until = |time_ns: i64| at(&counted, at(&drawn, activity.since_start(time_ns)));
        let total = until(end) - until(start);
        if total <= 0.0 {
            return Self::default();
        }
        let slice = |index: i64| {
            let slice_ns = slice_start(start).saturating_add(index.saturating_mul(SLICE_NS));
            let [from_ns, to_ns] =
                [slice_ns.max(start), slice_ns.saturating_add(SLICE_NS).min(end)];
            (from_ns, (until(to_ns) - until(from_ns)) / total * bytes)
        };
        Self(
            (0..Self::slices(&activity.times_ns))
                .map(slice)
                .filter(|slice| slice.1 > 0.0)
                .collect(),
        )
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fills the earliest slices that still lack bytes, and calls `place` with each slice's time
    /// and its share of `bytes`. If the timeline is empty, all of them go to `time_ns`.
    pub fn pour(&mut self, bytes: f64, time_ns: i64, mut place: impl FnMut(i64, f64)) {
        let mut left = bytes;
        while self.0.len() > 1 && self.0[0].1 < left {
            let (slice_ns, capacity) = self.0.pop_front().unwrap_or_default();
            place(slice_ns, capacity / bytes);
            left -= capacity;
        }
        match self.0.front_mut() {
            Some((slice_ns, capacity)) => {
                *capacity -= left;
                place(*slice_ns, left / bytes);
            }
            None => place(time_ns, 1.0),
        }
    }
}

impl Activity<'_> {
    /// Whether every stretch of [`GAP_NS`] has a draw. A busy thread has many events, so they are
    /// searched and not read through.
    fn is_dense(&self) -> bool {
        (self.times_ns.start..self.times_ns.end).step_by(GAP_NS as usize).all(|from_ns| {
            let from_ns = from_ns.min(self.times_ns.end.saturating_sub(GAP_NS));
            let first = self.events.partition_point(|event| event.overflow.time_ns < from_ns);
            let draw = self.events[first..].iter().find(|event| event.unseen > 0.0);
            draw.is_some_and(|draw| draw.overflow.time_ns <= from_ns.saturating_add(GAP_NS))
        })
    }

    /// Maps a time to the unseen bytes allocated until then, judging by the draws alone.
    fn drawn(&self, bytes: f64) -> Line {
        let duration = self.since_start(self.times_ns.end);
        let (mut line, mut sum) = (vec![(0.0, 0.0)], 0.0);
        // The TLABs that were in use at the start and at the end gave no draw. They are taken to
        // have filled at the thread's mean pace.
        let undrawn = |duration_ns: f64| (bytes * duration_ns / duration).min(self.room.max(1.0));
        for (index, event) in self.events.iter().enumerate() {
            let time = self.since_start(event.overflow.time_ns).clamp(0.0, duration);
            if event.unseen > 0.0 || index == 0 {
                sum += if event.unseen > 0.0 { f64::from(event.unseen) } else { undrawn(time) };
                // Only the ends of a quick run of draws are kept, so that the line stays short.
                if line.len() > 2 && time - line[line.len() - 2].0 < GAP_NS as f64 / 100.0 {
                    line.pop();
                }
                line.push((time, sum));
            }
        }
        let last = line.last().map_or(0.0, |last| last.0);
        line.push((duration, sum + undrawn(duration - last)));
        if self.events.iter().all(|event| event.unseen == 0.0) {
            return vec![(0.0, 0.0), (duration, bytes)];
        }
        line
    }

    /// Maps a running total of unseen bytes by the draws to the same total by the counter.
    fn counted(&self, drawn: &Line) -> Line {
        let (mut line, mut events) = (vec![(0.0, 0.0)], self.events.iter().peekable());
        let mut previous: Option<u64> = None;
        let end = drawn.last().map_or(0.0, |last| last.1);
        for &(time_ns, total) in self.readings {
            let mut seen = 0.0;
            while let Some(event) = events.next_if(|event| event.overflow.time_ns <= time_ns) {
                seen += event.size();
            }
            let (by_draws, before) = (at(drawn, self.since_start(time_ns)), line[line.len() - 1].1);
            let step =
                previous.replace(total).map(|previous| total.saturating_sub(previous) as f64);
            line.push((by_draws, before + step.map_or(by_draws, |step| (step - seen).max(0.0))));
        }
        let (by_draws, by_counter) = line[line.len() - 1];
        line.push((end, by_counter + end - by_draws));
        line
    }

    fn since_start(&self, time_ns: i64) -> f64 {
        time_ns.saturating_sub(self.times_ns.start) as f64
    }
}

/// The height of the line at `x`. It is level beyond its ends.
fn at(line: &Line, x: f64) -> f64 {
    let next = line.partition_point(|point| point.0 <= x);
    match (line.get(next.wrapping_sub(1)), line.get(next)) {
        (Some(&(x0, y0)), Some(&(x1, y1))) => y0 + (y1 - y0) * (x - x0) / (x1 - x0),
        (Some(point), None) | (None, Some(point)) => point.1,
        (None, None) => 0.0,
    }
}
