//! Tells whether two lists of pauses are of one JVM, and by how much their clocks differ.
//!
//! Replicas of a service pause about as often and about as long as each other, but not at the same
//! moments. So the test is whether one shift in time lays nearly all the pauses of one list on
//! pauses of the other.

use std::ops::Range;

use heapgauge_model::TimedKind;

use crate::store::StoredEvent;

/// A log gives times in milliseconds, so a pause that both lists have can seem to end up to about
/// half of this earlier or later.
const SPREAD_NS: i64 = 3_000_000;

/// The share of the other list's pauses that must agree. It is less than all, because a JVM reads
/// the clock once for its log and once for its recording, and can lose its CPU in between.
const AGREEING_SHARE: f64 = 2.0 / 3.0;

/// The same for the log's own pauses. It is lower, because Serial and CMS log each young pause that
/// they abandon for a full one, and a recording leaves those out. They can be half of all.
const OWN_AGREEING_SHARE: f64 = AGREEING_SHARE / 2.0;

/// The most pauses that one pause is compared with, which bounds the work for a flood of them.
const MOST_NEIGHBOURS: usize = 4_096;

#[derive(Clone, Copy, Debug)]
pub(super) struct Pause {
    pub end_ns: i64,
    duration_ns: i64,
    cycle_id: Option<i64>,
}

impl Pause {
    pub(super) fn of(event: &StoredEvent) -> Option<Self> {
        let StoredEvent { kind, duration_ns, cycle_id, .. } = *event;
        (kind == TimedKind::Pause).then(|| Self { end_ns: event.end_ns(), duration_ns, cycle_id })
    }
}

/// How well two measurements of one pause agree on its length.
#[derive(Clone, Copy, Debug)]
pub(super) enum Durations {
    /// Both come from the same line of a log.
    Equal,
    /// A log and a recording start and stop their timers at slightly different places.
    Close,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Search {
    /// How far the other list's clock is expected to be ahead of the log's.
    pub offset_ns: i64,
    /// How far the true offset may be from that.
    pub slack_ns: i64,
    pub durations: Durations,
}

impl Search {
    /// How far the clock of `theirs` is ahead, if they are pauses of the same JVM as `ours`. Both
    /// are in order of time, and `ours` are all the pauses within `our_time_ns`.
    pub(super) fn align(
        self,
        ours: &[Pause],
        theirs: &[Pause],
        our_time_ns: &Range<i64>,
    ) -> Option<i64> {
        let offset_ns = self.commonest_offset(ours, theirs)?;
        let around = |pause: &Pause| ending_within(ours, pause.end_ns - offset_ns, SPREAD_NS / 2);
        let shared: Vec<_> = (theirs.iter())
            .filter(|pause| our_time_ns.contains(&(pause.end_ns - offset_ns)))
            .collect();
        let agrees = |pause: &&Pause| around(pause).iter().any(|own| self.are_alike(own, pause));
        let agreeing: Vec<_> = shared.iter().copied().filter(agrees).collect();

        // A JVM that pauses all the time has a pause near each of another's. So its own pauses in
        // the same time must be accounted for too.
        let (first_ns, last_ns) = (shared.first()?.end_ns, shared.last()?.end_ns);
        let reach_ns = (last_ns - first_ns) / 2;
        let own = ending_within(ours, first_ns + reach_ns - offset_ns, reach_ns).len();
        let needed = (shared.len() as f64 * AGREEING_SHARE).max(own as f64 * OWN_AGREEING_SHARE);
        (agreeing.len() as f64 >= needed && self.is_beyond_chance(&agreeing)).then_some(offset_ns)
    }

    /// The offset that the most pairs of similar pauses suggest.
    fn commonest_offset(self, ours: &[Pause], theirs: &[Pause]) -> Option<i64> {
        let suggested = theirs.iter().flat_map(|pause| {
            let near = ending_within(ours, pause.end_ns - self.offset_ns, self.slack_ns);
            let alike = near.iter().take(MOST_NEIGHBOURS).filter(|own| self.are_alike(own, pause));
            alike.map(|own| pause.end_ns - own.end_ns)
        });
        let mut offsets_ns: Vec<_> = suggested.collect();
        offsets_ns.sort_unstable();
        let cluster = |start: usize| {
            let rest = &offsets_ns[start..];
            &rest[..rest.partition_point(|ns| ns - rest[0] <= SPREAD_NS)]
        };
        let largest = (0..offsets_ns.len()).map(cluster).max_by_key(|cluster| cluster.len())?;
        Some(largest[largest.len() / 2])
    }

    fn are_alike(self, one: &Pause, other: &Pause) -> bool {
        let allowed_ns = match self.durations {
            Durations::Equal => 0,
            Durations::Close => 500_000 + one.duration_ns / 10,
        };
        (one.duration_ns - other.duration_ns).abs() <= allowed_ns
            && one.cycle_id.zip(other.cycle_id).is_none_or(|(one, other)| one == other)
    }

    /// Whether so many pauses would hardly agree by chance. Each one is taken to halve that chance,
    /// and each offset that is tried adds to it. A pause of a millisecond or more that is equal to
    /// the microsecond counts as five.
    fn is_beyond_chance(self, agreeing: &[&Pause]) -> bool {
        let halvings = |pause: &&Pause| match self.durations {
            Durations::Equal if pause.duration_ns >= 1_000_000 => 5,
            _ => 1,
        };
        agreeing.iter().map(halvings).sum::<u32>() > (self.slack_ns / SPREAD_NS).ilog2()
    }
}

/// The pauses that end no further than `reach_ns` from a time.
fn ending_within(pauses: &[Pause], time_ns: i64, reach_ns: i64) -> &[Pause] {
    let start = pauses.partition_point(|pause| pause.end_ns < time_ns - reach_ns);
    &pauses[start..pauses.partition_point(|pause| pause.end_ns <= time_ns + reach_ns)]
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    const MS: i64 = 1_000_000;

    /// A steady load: pauses of about 4 ms, whose distances vary by a fifth.
    fn jvm(random: &mut SmallRng, gap_ns: i64, has_ids: bool) -> Vec<Pause> {
        let mut end_ns = 0;
        let pause = |id| {
            end_ns += random.random_range(gap_ns * 9 / 10..gap_ns * 11 / 10);
            let duration_ns = random.random_range(3 * MS..5 * MS);
            Pause { end_ns, duration_ns, cycle_id: has_ids.then_some(id) }
        };
        (0..400).map(pause).collect()
    }

    /// Some of a JVM's pauses, as a recording with another clock has them.
    fn recorded(random: &mut SmallRng, pauses: &[Pause], offset_ns: i64) -> Vec<Pause> {
        let (start, length) = (random.random_range(0..100), random.random_range(20..100));
        let measure = |(pause, index): (&Pause, usize)| {
            let delay_ns = if index % 10 == 9 { 4 * MS } else { 0 };
            Pause {
                end_ns: pause.end_ns + offset_ns + delay_ns + random.random_range(-MS / 2..MS / 2),
                duration_ns: pause.duration_ns + random.random_range(-MS / 10..MS / 10),
                ..*pause
            }
        };
        pauses[start..][..length].iter().zip(0..).map(measure).collect()
    }

    #[test]
    fn a_recording_is_aligned_with_its_own_log_and_not_with_a_replicas() {
        for seed in 0..300 {
            let random = &mut SmallRng::seed_from_u64(seed);
            let gap_ns = [20 * MS, 200 * MS, 5_000 * MS][seed as usize % 3];
            let slack_ns = [50 * MS, 3_000 * MS][seed as usize % 2];
            let [own, replica] = [(); 2].map(|()| jvm(random, gap_ns, seed % 5 > 0));
            let offset_ns = random.random_range(-slack_ns..slack_ns) * 4 / 5;
            let kept = Vec::from_iter(own.iter().copied().step_by(1 + seed as usize % 7 / 6));
            let recording = recorded(random, &kept, offset_ns);

            let search = Search { offset_ns: 0, slack_ns, durations: Durations::Close };
            let align = |log: &[Pause]| search.align(log, &recording, &(0..500 * gap_ns));
            assert!(align(&own).is_some_and(|ns| (ns - offset_ns).abs() < MS), "seed {seed}");
            assert_eq!(align(&replica), None, "seed {seed}");
        }
    }
}
