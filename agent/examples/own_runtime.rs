//! Sends another runtime's events: here, an arena that stops to reset itself when it is full.
//!
//! With `heapgauge serve` running: `cargo run --example own_runtime [SERVER]`.
//! Your own program can import the same names from `heapgauge_delivery`, which is a smaller build.

use std::env;
use std::error::Error;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use heapgauge_agent::{Agent, Config};
use heapgauge_model::*;

const SIZE: usize = 48;

/// The chance that an object is sampled. Its weight is the inverse.
const SAMPLED: f64 = 0.001;

fn main() -> Result<(), Box<dyn Error>> {
    let server = env::args().nth(1).unwrap_or_else(|| "127.0.0.1:4780".into());
    let agent = Agent::start(Config::new(server.parse()?))?;
    let started_ns = now_ns();
    let id = format!("arena-{started_ns}");
    let run = agent.run(Instance {
        service: "arena".into(),
        id,
        labels: [].into(),
        started_ns,
        end: None,
    })?;

    let stack = &Stack::new(vec![Frame { function: "Parser.token".into(), line: 0 }], false);
    let (class, thread) = (&Name::new("Token"), &Name::new("main"));
    let mut batcher = Batcher::default();
    let mut arena = Vec::new();
    for _ in 0..1_000_000 {
        arena.push(Box::new([0u8; SIZE]));
        if rand::random_bool(SAMPLED) {
            let objects = Estimate::sampled(1.0 / SAMPLED);
            let (size, bytes) = (SizeBucket::of(SIZE as u64), objects.scaled(SIZE as f64));
            let (time_ns, estimator, trust) = (now_ns(), Estimator::Other, Trust::empty());
            batcher.sample(&Sample {
                time_ns,
                stack,
                class,
                thread,
                size,
                objects,
                bytes,
                estimator,
                trust,
            });
        }
        if arena.len() == 100_000 {
            let start_ns = now_ns();
            arena.clear();
            batcher.timed(TimedEvent::new(
                TimedKind::Pause,
                "Reset".into(),
                start_ns,
                now_ns().abs_diff(start_ns),
            ));
        }
    }

    // A runtime that keeps going records a span and calls `run.send` every five seconds.
    let end_ns = now_ns();
    batcher.span(Span { start_ns: started_ns, end_ns, duty_cycle: 1.0, ..Span::default() });
    run.end(&mut batcher, End { time_ns: end_ns, reason: EndReason::Exited });
    agent.flush(Duration::from_secs(30))?;
    Ok(())
}

fn now_ns() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}
