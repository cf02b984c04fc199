//! Finds out which events of virtual threads came from the same TLAB.
//!
//! A TLAB belongs to the carrier, which is the platform thread that runs a virtual one, but an
//! event names only the virtual thread. The order of the file gives the carrier away. Each carrier
//! writes to a buffer of its own, in time order, and buffers are copied whole. So time steps back
//! where another carrier's buffer begins. That buffer is assigned to the carrier whose last event
//! most closely precedes it. A wrong guess affects only the first of the hundreds of events in a
//! buffer.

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
    /// Notes that an ordinary thread's event came next, so the current carrier's buffer has ended.
    pub fn interrupt(&mut self) {
        self.current = None;
    }

    /// A thread number for the carrier of the next event in the file. No real thread has that
    /// number.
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
