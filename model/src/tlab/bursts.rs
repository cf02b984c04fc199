//! Corrects the draws that began a run of large objects. [`super`] defines the terms.

use foldhash::HashMap;

use super::event::{Event, power};
use super::model_error::ModelError;

/// The standard error of the bytes that are moved, as a share of them.
const ERROR: f64 = 0.25;

/// Takes back what a burst of large objects would otherwise count twice.
///
/// A draw stands for a whole TLAB, on the assumption that sites are well mixed. Suppose that a draw
/// goes outside the TLAB, and is followed there by more objects of its site than the site's share
/// of the draws explains. Then the draw began a burst. The objects of the burst have each been
/// counted already, and on average half of the TLAB was filled by other sites before the burst
/// began, so up to half is taken from the draw.
///
/// Those bytes go to the next draw that opens a TLAB. The site that runs after a burst needs them:
/// it loses half a TLAB to the next burst when it stops, and gains none when it starts.
pub(super) fn shorten_bursts(events: &mut [Event], model_error: &mut ModelError) {
    #[derive(Default)]
    struct Site {
        drawn: f64,
        tails: f64,
        runs: f64,
    }
    let continues_run = |first: &Event, next: &Event| {
        next.overflow.site == first.overflow.site && next.unseen == 0.0 && !next.opens_tlab()
    };
    let run_bytes = |events: &[Event], at: usize| -> f64 {
        let run = events[at + 1..].iter().take_while(|next| continues_run(&events[at], next));
        run.map(Event::size).sum()
    };
    let drawn_outside = |event: &Event| event.unseen > 0.0 && !event.opens_tlab();
    // Only a site that has a run can have had a burst. Most sites have none, and leaving them out
    // keeps this map in the processor's cache.
    let begins_run = |pair: &[Event]| continues_run(&pair[0], &pair[1]) && drawn_outside(&pair[0]);
    let with_runs = events.windows(2).filter(|pair| begins_run(pair));
    let mut sites: HashMap<u32, Site> =
        with_runs.map(|pair| (pair[0].overflow.site, Site::default())).collect();
    if sites.is_empty() {
        return;
    }
    let mut drawn = 0.0;
    for (at, event) in events.iter().enumerate() {
        drawn += f64::from(event.unseen);
        if let Some(site) = sites.get_mut(&event.overflow.site).filter(|_| drawn_outside(event)) {
            site.drawn += f64::from(event.unseen) + event.size();
            site.tails += event.size() / 2.0;
            site.runs += run_bytes(events, at);
        }
    }
    let mut moved = 0.0;
    for at in 0..events.len() {
        if events.get(at..at + 2).is_some_and(begins_run) {
            let site = &sites[&events[at].overflow.site];
            let expected = site.tails * site.drawn / (drawn - site.drawn).max(1.0);
            let excess = (1.0 - 3.0 * expected / site.runs.max(1.0)).max(0.0);
            let counted_twice = (excess * run_bytes(events, at)) as f32;
            let counted_twice = counted_twice.min(events[at].unseen / 2.0);
            events[at].unseen -= counted_twice;
            moved += counted_twice;
            model_error.add(power(events[at].overflow.size), ERROR * f64::from(counted_twice));
        } else if moved > 0.0 && events[at].unseen > 0.0 && events[at].opens_tlab() {
            model_error.add(power(events[at].overflow.size), ERROR * f64::from(moved));
            events[at].unseen += std::mem::take(&mut moved);
        }
    }
}
