//! Sends each allocation event to the estimator for its producer.

use foldhash::HashSet;
use heapgauge_model::tlab::{Overflow, Unexplained, Weighed, Weigher, Window};
use heapgauge_model::{Batcher, Estimate, Estimator, SizeBucket, Trust};

use super::async_profiler;
use super::carriers::Carriers;
use super::object_samples::ObjectSamples;
use super::settings::Settings;
use super::sites::Sites;
use super::sums::{SiteSum, Sums};
use crate::chunk::{Event, Overflows};
use crate::error::{Result, damaged};
use crate::events::Role;
use crate::format::Pools;

/// HotSpot keeps the end of each TLAB free for its prefetch instructions: this much on x86-64.
const PREFETCH_RESERVE_BYTES: u64 = 576;

/// Far beyond the largest Java array, and small enough that no weight overflows.
const LARGEST_OBJECT_BYTES: u64 = 1 << 40;

#[derive(Debug)]
pub(super) struct Allocations {
    pub weigher: Weigher,
    round: Round,
    carriers: Carriers,
    /// The last event's thread, and whether it is a virtual thread or a carrier. Events come in
    /// long runs from one thread, so this saves most lookups.
    current_thread: Option<(u64, bool)>,
    from_async_profiler: bool,
    /// async-profiler's events. They are held until the window closes, since it takes all of them
    /// to tell which sampler made them.
    profiled: Vec<(u64, Overflow)>,
    /// The site that has no stack and no class.
    unknown_site: Option<u32>,
    /// A scratch list of a run's sites, kept to save an allocation for each run.
    site_numbers: Vec<u32>,
    pub samples: ObjectSamples,
    pub overflows: u64,
}

impl Default for Allocations {
    fn default() -> Self {
        Self {
            weigher: Weigher::new(PREFETCH_RESERVE_BYTES),
            round: Round::default(),
            carriers: Carriers::default(),
            current_thread: None,
            from_async_profiler: false,
            profiled: Vec::new(),
            unknown_site: None,
            site_numbers: Vec::new(),
            samples: ObjectSamples::default(),
            overflows: 0,
        }
    }
}

impl Allocations {
    /// Recognises async-profiler by the name of its recording, which it writes before any other
    /// event. A name that comes after allocation events is some other recording's.
    pub fn recording_named(&mut self, name: &str) {
        self.from_async_profiler |= self.overflows == 0 && name.starts_with("async-profiler ");
    }

    pub fn overflows(&mut self, run: Overflows, sites: &mut Sites) -> Result<()> {
        let Overflows { events, header, types, pools } = run;
        let mut numbers = std::mem::take(&mut self.site_numbers);
        numbers.clear();
        numbers
            .extend(events.iter().map(|&[_, _, stack, class, ..]| sites.site(stack, class, pools)));
        for (&[ticks, thread, _, _, size, tlab_size, ..], &site) in events.iter().zip(&numbers) {
            if size > LARGEST_OBJECT_BYTES {
                return damaged("an object's size is impossible");
            }
            let (time_ns, tlab_size) =
                (header.time_ns(ticks)?, u32::try_from(tlab_size).unwrap_or(u32::MAX));
            let overflow = Overflow { time_ns, size, tlab_size, site };
            let owner = self.tlab_owner(thread, time_ns, pools, sites);
            self.overflows += 1;
            if self.from_async_profiler || types.from_async_profiler {
                self.profiled.push((owner, overflow));
            } else {
                self.weigher.overflow(owner, overflow);
            }
        }
        self.site_numbers = numbers;
        Ok(())
    }

    /// The thread whose TLAB the event is about.
    #[inline]
    fn tlab_owner(&mut self, thread: u64, time_ns: i64, pools: &Pools, sites: &mut Sites) -> u64 {
        let shares_carrier = match self.current_thread {
            Some((current, shares_carrier)) if current == thread => shares_carrier,
            _ => {
                let shares_carrier = pools.shares_carrier(thread);
                if !shares_carrier {
                    self.carriers.interrupt();
                    let name = sites.thread(thread, pools);
                    sites.name_thread(thread, name);
                }
                self.current_thread.insert((thread, shares_carrier)).1
            }
        };
        if shares_carrier { self.carriers.assign(time_ns, sites) } else { thread }
    }

    pub fn thread_total(&mut self, event: &mut Event, sites: &mut Sites) -> Result<()> {
        let ([_, thread], time_ns) = (event.values.numbers(), event.time_ns()?);
        let time_ns = self.round.join(thread, time_ns);
        // A carrier's counter is ignored, because [`Carriers`] numbers the carriers without knowing
        // which real thread each one is.
        if let Some(total) = event.values.quantity(2)
            && !event.pools.shares_carrier(thread)
        {
            self.weigher.allocated(thread, time_ns, total);
            self.samples.thread_total(thread, time_ns, total);
            // A thread's counter may show bytes although the thread has no allocation event. The
            // record of those bytes still needs a thread name and a site.
            let name = sites.thread(thread, event.pools);
            sites.name_thread(thread, name);
            self.unknown_site = Some(sites.site(0, 0, event.pools));
        }
        Ok(())
    }

    pub fn begin(&mut self, time_ns: i64) {
        self.weigher.begin(time_ns);
    }

    pub fn retire_tlabs(&mut self, time_ns: i64) {
        self.weigher.retire_all(time_ns);
    }

    /// Records the window's samples, and says whether there were any.
    pub fn close(
        &mut self,
        window: Window,
        settings: &Settings,
        sites: &mut Sites,
        batcher: &mut Batcher,
    ) -> bool {
        self.current_thread = None;
        self.carriers.interrupt();
        let (samples, profiled) =
            (std::mem::take(&mut self.samples), std::mem::take(&mut self.profiled));
        let estimator =
            if profiled.is_empty() { Estimator::Tlab } else { Estimator::AsyncProfiler };
        // If the TLAB events are off, the counters' bytes must not be reported as unexplained:
        // either another estimator already counts them, or allocations were not being recorded.
        let has_tlab_events = profiled.is_empty()
            && (self.overflows > 0 || settings.is_enabled(Role::InNewTlab) == Some(true));
        let (mut sums, mut any) = (Sums::new(sites, estimator, batcher), false);
        let sampler = async_profiler::Sampler::of(&profiled, &settings.profiler);
        let trust = sampler.trust;
        for (thread, overflow) in profiled {
            match sampler.weigh(&overflow) {
                Some(objects) => {
                    let samples = 1;
                    sums.add(site_sum(Weighed {
                        thread,
                        overflow,
                        samples,
                        objects,
                        estimator,
                        trust,
                    }));
                    any = true;
                }
                None => self.weigher.overflow(thread, overflow),
            }
        }
        let unexplained = self.weigher.close(
            window,
            #[inline(always)]
            |mut weighed| {
                weighed.trust |= trust;
                any |= weighed.samples > 0;
                match weighed.estimator {
                    Estimator::TlabGuess if has_tlab_events => sums.add_guess(site_sum(weighed)),
                    _ => sums.add(site_sum(weighed)),
                }
            },
        );
        if let Some(site) = self.unknown_site.filter(|_| has_tlab_events) {
            unexplained.into_iter().for_each(|bytes| sums.add(without_a_site(bytes, site)));
        }
        sums.finish();
        self.weigher.remembered().for_each(|(thread, site)| sites.keep(thread, site));
        // HotSpot picks its `ObjectAllocationSample`s from among the TLAB overflows. So they are
        // used only if there were no overflows, or the same bytes would count twice.
        any || samples.close(sites, batcher)
    }
}

#[inline]
fn site_sum(Weighed { thread, overflow, samples, objects, trust, .. }: Weighed) -> SiteSum {
    let Overflow { time_ns, size, site, .. } = overflow;
    let (size, bytes) = (SizeBucket::of(size), objects.scaled(size as f64));
    SiteSum { time_ns, thread, site, size, samples, objects, bytes, trust }
}

fn without_a_site(Unexplained { thread, time_ns, bytes }: Unexplained, site: u32) -> SiteSum {
    let (size, objects, trust) = (SizeBucket::UNKNOWN, Estimate::default(), Trust::FEW_SAMPLES);
    SiteSum { time_ns, thread, site, size, samples: 0, objects, bytes, trust }
}

/// One reading of every thread's byte counter. JDK 17 gives each thread's event a time of its own,
/// but the weigher needs one time for all of them.
#[derive(Debug, Default)]
struct Round {
    first_ns: i64,
    latest_ns: i64,
    threads: HashSet<u64>,
}

impl Round {
    /// The longest step between two events of one round.
    const STEP_NS: u64 = 200_000_000;

    /// Returns the time of the round that a reading is part of.
    fn join(&mut self, thread: u64, time_ns: i64) -> i64 {
        if self.latest_ns.abs_diff(time_ns) > Self::STEP_NS || !self.threads.insert(thread) {
            (self.first_ns, self.threads) = (time_ns, HashSet::from_iter([thread]));
        }
        self.latest_ns = time_ns;
        self.first_ns
    }
}
