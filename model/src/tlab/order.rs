//! Puts a thread's events in time order.

use super::event::Event;

/// Events come in long sorted runs, a few of them early or late. Those are moved into place, which
/// needs no scratch memory; input that is shuffled more than that gets a full sort.
pub(super) fn sort_by_time(events: &mut [Event]) {
    let time = |event: &Event| event.overflow.time_ns;
    let (mut sorted, mut moves_left) = (1, 16 * events.len());
    while sorted < events.len() {
        if time(&events[sorted - 1]) <= time(&events[sorted]) {
            sorted += 1;
            continue;
        }
        let place = events[..sorted].partition_point(|event| time(event) <= time(&events[sorted]));
        let fits =
            |pair: &&[Event]| (time(&pair[0])..time(&events[place])).contains(&time(&pair[1]));
        let run = 1 + events[sorted..].windows(2).take_while(fits).count();
        let Some(left) = moves_left.checked_sub(sorted + run - place) else {
            return events.sort_unstable_by_key(time);
        };
        events[place..sorted + run].rotate_right(run);
        (sorted, moves_left) = (sorted + run, left);
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::tlab::Overflow;

    #[test]
    fn runs_in_any_order_are_sorted() {
        let mut random = SmallRng::seed_from_u64(9);
        for swaps in 0..200 {
            let mut times: Vec<i64> = (0..300).collect();
            for _ in 0..swaps / 10 {
                let (start, length) = (random.random_range(0..250), random.random_range(1..50));
                times[start..start + length].rotate_left(random.random_range(0..length));
            }
            let event =
                |&time_ns: &i64| Event::new(Overflow { time_ns, size: 1, tlab_size: 0, site: 0 });
            let mut events: Vec<_> = times.iter().map(event).collect();
            sort_by_time(&mut events);
            assert!(events.iter().map(|event| event.overflow.time_ns).eq(0..300));
        }
    }
}
