//! Runs the same work under each way of profiling allocation, beside the truth.

use std::fmt;
use std::thread::sleep;
use std::time::Duration;

use bytesize::ByteSize;
use heapgauge_model::{Batcher, Estimate, Estimator, Interval, Records, SizeBucket, Total, Trust};
use serde::Serialize;

use super::worker::{Pace, Report, Worker};
use super::{Options, Simulation};
use crate::{Config, Error, Runtime, Sampler, Scenario, SiteReport, Totals};

/// Each technique runs this often, and a site's time is the least of them.
const REPEATS: usize = 3;

/// A census needs a heap that holds everything that the work allocates.
const MAX_CENSUS_BYTES: u64 = 4 << 30;

/// A way of finding out what a program allocates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Technique {
    /// [`Sampler::Poisson`].
    Poisson,
    /// [`Sampler::Tlab`].
    Tlab,
    /// [`Sampler::Tlab`] with TLABs turned off, so that every object is an event.
    NoTlabs,
    /// [`Sampler::Exact`].
    Exact,
    /// Collection turned off, and the heap counted at the end.
    Census,
}

/// What one technique said of one allocation site.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ComparisonRow {
    /// The technique.
    pub technique: Technique,
    /// The site.
    #[serde(flatten)]
    pub site: SiteReport,
    /// The objects that the site puts in the heap when nothing is watching.
    pub true_objects: u64,
    /// Their share of those of all sites, from 0 to 1.
    pub true_share: f64,
    /// The objects that the technique saw.
    pub samples: u64,
    /// Their share of all that it saw: what a profiler shows if it does not correct for size.
    pub raw_share: f64,
    /// Its corrected count.
    pub estimate: f64,
    /// The lower bound of the count's 95% interval.
    pub low: f64,
    /// The upper bound. For a site that was never seen it is infinite, which is null in JSON.
    pub high: f64,
    /// The time that one `new` step took with no profiler, clock readings included.
    pub baseline_ns: f64,
    /// What the technique added to that. Noise can make it negative.
    pub overhead_ns: f64,
    /// The estimator's doubts, as the API's warning codes.
    pub warnings: Vec<&'static str>,
}

/// Runs a scenario for `duration` to see how much work that is, and then repeats exactly that work,
/// as fast as it will go, with no profiler and under each technique.
pub fn compare(
    scenario: &Scenario,
    options: &Options,
    duration: Duration,
) -> Result<Vec<ComparisonRow>, Error> {
    let plain =
        Config { sampler: None, trim_interval: None, tlabs: true, ..options.config(scenario) };
    let simulation = Simulation::launch(scenario, plain.clone(), || false, |_, worker| worker)?;
    sleep(duration);
    simulation.workers.image.stop.raise();
    let (runtime, work) = simulation.join();
    let bytes = finish(&runtime, &mut Batcher::default())?.bytes_allocated;
    if work.iter().all(|report| report.runs == 0) {
        let expected = "longer: no thread finished its function once".into();
        return Err(Error::Setting { setting: "the duration", expected });
    }
    if bytes > MAX_CENSUS_BYTES {
        let (bytes, limit) = (ByteSize(bytes), ByteSize(MAX_CENSUS_BYTES));
        let expected = format!("shorter: the work allocates {bytes}, and a census holds {limit}");
        return Err(Error::Setting { setting: "the duration", expected });
    }

    // Page faults would otherwise be most of the time that is measured.
    let plain = Config { pretouch: true, ..plain };
    let baseline = measure(scenario, &plain, &work)?;
    let (mut rows, sites) = (Vec::new(), scenario.sites());
    for technique in Technique::ALL {
        let measured = measure(scenario, &technique.configure(&plain, bytes), &work)?;
        let first = rows.len();
        rows.extend(sites.iter().enumerate().filter_map(|(index, site)| {
            // Samples cannot tell some steps apart, such as two on one line. Those steps share the
            // row of the first.
            let alike: Vec<_> =
                (0..sites.len()).filter(|&other| key(&sites[other]) == key(site)).collect();
            let in_heap = alike.iter().filter(|&&site| !sites[site].scalar_replaced);
            let true_objects = in_heap.map(|&site| measured.objects[site]).sum();
            let (samples, count, trust) = measured.estimate(site, &alike);
            let baseline_ns = baseline.step_ns[index];
            (alike[0] == index).then(|| ComparisonRow {
                technique,
                site: site.clone(),
                true_objects,
                true_share: 0.0,
                samples,
                raw_share: 0.0,
                estimate: count.estimate,
                low: count.low,
                high: if samples == 0 && true_objects > 0 { f64::INFINITY } else { count.high },
                baseline_ns,
                overhead_ns: measured.step_ns[index] - baseline_ns,
                warnings: warnings(trust, !measured.records.losses.is_empty()),
            })
        }));
        fill_shares(&mut rows[first..]);
    }
    Ok(rows)
}

impl Technique {
    const ALL: [Self; 5] = [Self::Poisson, Self::Tlab, Self::NoTlabs, Self::Exact, Self::Census];

    fn configure(self, plain: &Config, bytes_allocated: u64) -> Config {
        let sampled = |sampler| Config { sampler: Some(sampler), ..plain.clone() };
        match self {
            Self::Poisson => sampled(Sampler::Poisson),
            Self::Tlab => sampled(Sampler::Tlab),
            Self::NoTlabs => Config { tlabs: false, ..sampled(Sampler::Tlab) },
            Self::Exact => sampled(Sampler::Exact),
            // A large object can leave three quarters of its page empty, so the heap is generous,
            // and takes memory only as it fills.
            Self::Census => {
                let heap_bytes = (4 * bytes_allocated + (64 << 20)).min(4 * MAX_CENSUS_BYTES);
                Config { collection: false, pretouch: false, heap_bytes, ..plain.clone() }
            }
        }
    }
}

impl fmt::Display for Technique {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Poisson => "poisson",
            Self::Tlab => "tlab",
            Self::NoTlabs => "no_tlabs",
            Self::Exact => "exact",
            Self::Census => "census",
        })
    }
}

/// One run of the work. The vectors are by site.
struct Measurement {
    records: Records,
    census: Option<Vec<u64>>,
    objects: Vec<u64>,
    step_ns: Vec<f64>,
}

fn measure(scenario: &Scenario, config: &Config, work: &[Report]) -> Result<Measurement, Error> {
    let mut first = Measurement::run(scenario, config, work)?;
    for _ in 1..REPEATS {
        let again = Measurement::run(scenario, config, work)?.step_ns;
        first.step_ns.iter_mut().zip(again).for_each(|(least, ns)| *least = least.min(ns));
    }
    Ok(first)
}

impl Measurement {
    fn run(scenario: &Scenario, config: &Config, work: &[Report]) -> Result<Self, Error> {
        let repeat = |thread: usize, worker| Worker {
            pace: Pace::Runs(work[thread].runs),
            times_sites: true,
            ..worker
        };
        let simulation = Simulation::launch(scenario, config.clone(), || false, repeat)?;
        let sites = simulation.workers.image.sites.clone();
        let (runtime, reports) = simulation.join();
        let step_ns = (0..sites.len()).map(|site| {
            let times = reports.iter().map(|report| report.site_times[site]);
            let (runs, time) =
                times.fold((0, Duration::ZERO), |sum, one| (sum.0 + one.0, sum.1 + one.1));
            time.as_nanos() as f64 / runs.max(1) as f64
        });
        let (step_ns, objects) = (step_ns.collect(), runtime.objects_by_site(&sites));
        let census = (!config.collection).then(|| runtime.census()).transpose()?;
        let mut batcher = Batcher::default();
        finish(&runtime, &mut batcher)?;
        Ok(Self { records: batcher.take_uncut(), census, objects, step_ns })
    }

    fn estimate(&self, site: &SiteReport, alike: &[usize]) -> (u64, Interval, Trust) {
        let (mut samples, mut count, mut trust) = (0, Total::default(), Trust::empty());
        if let Some(census) = &self.census {
            samples = alike.iter().map(|&site| census[site]).sum();
            count.add(&Estimate::certain(samples as f64), Estimator::Exact);
        }
        for record in &self.records.allocations {
            let Some(frame) = record.stack.frames().first() else { continue };
            if (frame.function.as_str(), frame.line, record.class.as_str(), record.size)
                == key(site)
            {
                samples += record.samples;
                count.add(&record.objects, record.estimator);
                trust |= record.trust;
            }
        }
        (samples, count.interval(samples as f64), trust)
    }
}

fn finish(runtime: &Runtime, batcher: &mut Batcher) -> Result<Totals, Error> {
    Some(runtime.finish_shared(batcher))
        .filter(|totals| totals.blocked_threads == 0)
        .ok_or(Error::Deadlock)
}

fn fill_shares(rows: &mut [ComparisonRow]) {
    let objects = rows.iter().map(|row| row.true_objects).sum::<u64>().max(1);
    let samples = rows.iter().map(|row| row.samples).sum::<u64>().max(1);
    for row in rows {
        row.true_share = row.true_objects as f64 / objects as f64;
        row.raw_share = row.samples as f64 / samples as f64;
    }
}

fn key(site: &SiteReport) -> (&str, u32, &str, SizeBucket) {
    (&site.site, site.line, &site.class, SizeBucket::of(site.size_bytes))
}

fn warnings(trust: Trust, lost_events: bool) -> Vec<&'static str> {
    let doubts = [
        (trust.contains(Trust::ALIASING), "aliasing"),
        (trust.contains(Trust::LARGE_OBJECTS), "large_objects"),
        (trust.contains(Trust::FEW_SAMPLES), "few_samples"),
        (lost_events, "data_loss"),
    ];
    doubts.into_iter().filter_map(|(applies, code)| applies.then_some(code)).collect()
}
