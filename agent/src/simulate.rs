//! The built-in runtime as a source.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use heapgauge_delivery::{Agent, Stop, now_ns};
use heapgauge_model::{Batcher, End, EndReason, Instance};
use heapgauge_runtime::{Options, Scenario, Simulation, Totals};

/// How often the runtime's buffers are emptied and sent.
const SEND_INTERVAL: Duration = Duration::from_secs(1);

/// One run of a scenario on the built-in runtime.
pub struct Simulate {
    /// What to run.
    pub scenario: Scenario,
    /// How to run and sample it.
    pub options: Options,
    /// How long to run. With `None`, the scenario runs until a stop is requested.
    pub duration: Option<Duration>,
    /// The service to store its events under.
    pub service: String,
    /// More labels. They override the automatic `host`, `scenario` and `sampler`.
    pub labels: BTreeMap<String, String>,
}

impl Simulate {
    /// Runs the scenario, sending as it goes, and returns the runtime's own counters. A stop
    /// also cuts the scenario's setup short.
    pub fn run(&self, agent: &Agent, stop: &Stop) -> anyhow::Result<Totals> {
        let mut run = agent.run(self.instance())?;
        let mut batcher = Batcher::default();
        let mut simulation =
            Simulation::start_unless(&self.scenario, &self.options, || stop.is_requested())?;
        let started = Instant::now();
        let left = || self.duration.unwrap_or(Duration::MAX).saturating_sub(started.elapsed());
        run.send(&mut batcher);
        while !stop.wait(left().min(SEND_INTERVAL)) && !left().is_zero() {
            simulation.drain(&mut batcher);
            run.send(&mut batcher);
        }
        let totals = simulation.finish(&mut batcher);
        run.end(&mut batcher, End { time_ns: now_ns(), reason: EndReason::Exited });
        Ok(totals)
    }

    fn instance(&self) -> Instance {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let id = format!("{host}-{}-{:08x}", std::process::id(), rand::random::<u32>());
        let mut labels = BTreeMap::from([
            ("host".into(), host),
            ("scenario".into(), self.scenario.name().into()),
            ("sampler".into(), self.options.sampler.to_string()),
        ]);
        labels.extend(self.labels.clone());
        Instance { service: self.service.clone(), id, labels, started_ns: now_ns(), end: None }
    }
}
