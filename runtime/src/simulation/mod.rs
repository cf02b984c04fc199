//! Runs a scenario on a runtime of its own.

mod comparison;
mod holdings;
mod image;
mod interpreter;
mod registers;
mod setup;
mod worker;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use heapgauge_model::Batcher;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

pub use self::comparison::{ComparisonRow, Technique, compare};
use self::image::Image;
use self::worker::{Pace, Report, Worker};
use self::workers::Workers;
use crate::{Config, Error, Reservation, Runtime, Sampler, Scenario, Totals};

/// How to run a scenario. Each `None` leaves a setting as the scenario has it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Seeds the program's choices and the sampler's.
    pub seed: u64,
    /// How allocations are sampled.
    pub sampler: Sampler,
    /// The mean distance between [`Sampler::Poisson`]'s samples.
    pub sample_interval_bytes: Option<u64>,
    /// The size of the heap.
    pub heap_bytes: Option<u64>,
    /// Allocate every object under a shared lock, so that [`Sampler::Tlab`] sees them all.
    pub no_tlabs: bool,
    /// Which locks are reserved.
    pub reservation: Option<Reservation>,
    /// How often to trim the native heap; zero for never.
    pub trim_interval: Option<Duration>,
    /// See [`Config::shares_process`].
    pub shares_process: bool,
}

impl Options {
    fn config(&self, scenario: &Scenario) -> Config {
        let file = scenario.0.config.clone();
        // Without glibc, a scenario's own trim interval is ignored so that the scenario still runs.
        // An interval in the options is still an error there.
        let file_trims = file.trim_interval.filter(|_| crate::os::malloc::IS_GLIBC);
        Config {
            seed: self.seed,
            sampler: Some(self.sampler),
            sample_interval_bytes: self.sample_interval_bytes.unwrap_or(file.sample_interval_bytes),
            heap_bytes: self.heap_bytes.unwrap_or(file.heap_bytes),
            tlabs: !self.no_tlabs,
            reservation: self.reservation.unwrap_or(file.reservation),
            trim_interval: self.trim_interval.or(file_trims).filter(|interval| !interval.is_zero()),
            shares_process: self.shares_process,
            ..file
        }
    }
}

/// A scenario whose threads are running. Dropping it stops them.
pub struct Simulation {
    workers: Workers,
}

impl Simulation {
    /// Runs the scenario's setup, and starts its threads.
    pub fn start(scenario: &Scenario, options: &Options) -> Result<Self, Error> {
        Self::start_unless(scenario, options, || false)
    }

    /// Like [`start`](Self::start), but gives up a long setup as soon as `is_stopped` says so. The
    /// threads then do no work, and [`finish`](Self::finish) records what the setup did.
    pub fn start_unless(
        scenario: &Scenario,
        options: &Options,
        is_stopped: impl Fn() -> bool,
    ) -> Result<Self, Error> {
        Self::launch(scenario, options.config(scenario), is_stopped, |_, worker| worker)
    }

    /// Records everything that has happened since the last call. Call it about once a second.
    pub fn drain(&mut self, batcher: &mut Batcher) {
        self.workers.runtime.drain(batcher);
    }

    /// Stops the threads, records what is left, and returns the runtime's own counters.
    pub fn finish(self, batcher: &mut Batcher) -> Totals {
        self.workers.image.stop.raise();
        self.join().0.finish_shared(batcher)
    }

    /// `adjust` may change what each thread, by its number, is to do.
    fn launch(
        scenario: &Scenario,
        config: Config,
        is_stopped: impl Fn() -> bool,
        adjust: impl Fn(usize, Worker) -> Worker,
    ) -> Result<Self, Error> {
        let mut seeds = SmallRng::seed_from_u64(config.seed);
        // The `exact` sampler keeps a weak reference to every object, so every object escapes.
        let replaces_scalars = config.sampler != Some(Sampler::Exact);
        let runtime = Arc::new(Runtime::new(config)?);
        let image = Arc::new(Image::link(scenario, &runtime, replaces_scalars)?);
        if let Some(function) = scenario.0.setup {
            setup::run(&runtime, &image, function, seeds.random(), is_stopped)?;
        }
        let mut workers = Workers { runtime, image, threads: Vec::new() };
        for group in &scenario.0.threads {
            for number in 1..=group.count {
                let name = if group.count == 1 {
                    group.name.clone()
                } else {
                    format!("{}-{number}", group.name)
                };
                let pace = group.rate.map_or(Pace::Runs(u64::MAX), Pace::Rate);
                let worker = Worker {
                    function: group.function,
                    pace,
                    seed: seeds.random(),
                    times_sites: false,
                };
                workers.spawn(name, adjust(workers.threads.len(), worker))?;
            }
        }
        Ok(Self { workers })
    }

    fn join(mut self) -> (Arc<Runtime>, Vec<Report>) {
        (self.workers.runtime.clone(), self.workers.join())
    }
}
