//! Finds out which events of virtual threads came from the same TLAB.
//!
//! A TLAB belongs to the carrier, but an event names only the virtual thread. The order of the file
//! gives the carrier away: each writes to a buffer of its own, in time order, and buffers are
//! copied whole. So time steps back where another carrier's buffer begins, and that buffer
//! continues the carrier whose last event is the latest before it. That guess can be wrong, but only
//! for the first of the hundreds of events in a buffer.

use heapgauge_model::Name;

use super::sites::Sites;
use crate::names::VIRTUAL_THREADS;

/// The most carriers that the JDK's scheduler starts.
const CARRIERS: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Carriers {
    last_event_ns: Vec<i64>,
    current: Option<usize>,
}

impl Carriers {
    /// Notes that an ordinary thread's event came between.
    pub fn interrupt(&mut self) {
        self.current = None;
    }

    /// A number for the carrier of the next event in the file, which no real thread has.
    pub fn assign(&mut self, time_ns: i64, sites: &mut Sites) -> u64 {
        let number = |carrier: usize| u64::MAX - carrier as u64;
        let continued = self.current.filter(|&carrier| self.last_event_ns[carrier] <= time_ns);
        let carrier = continued.unwrap_or_else(|| {
            let carrier = self.latest_before(time_ns);
            sites.name_thread(number(carrier), Name::new(VIRTUAL_THREADS));
            carrier
        });
        self.last_event_ns[carrier] = time_ns;
        self.current = Some(carrier);
        number(carrier)
    }

    fn latest_before(&mut self, time_ns: i64) -> usize {
        let earlier = self.last_event_ns.iter().enumerate().filter(|&(_, &last)| last <= time_ns);
        earlier.max_by_key(|&(_, last)| last).map(|(carrier, _)| carrier).unwrap_or_else(|| {
            if self.last_event_ns.len() < CARRIERS {
                self.last_event_ns.push(time_ns);
            }
            self.last_event_ns.len() - 1
        })
    }
}
