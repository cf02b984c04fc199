//! The accuracy study: watches live JVMs whose true counts are known, and scores the API's answers.
//!
//! ```text
//! cargo build --release && cargo run --release --example accuracy [WORD...]
//! ```
//!
//! Given words, the study makes only the runs whose names contain one of them. Each study adds some
//! random mixes, so that the estimator cannot be tuned to a fixed set. `SEED=N` repeats the mixes
//! of an earlier study.

#![allow(clippy::unwrap_used, reason = "a study that cannot run should say where it stopped")]

mod plan;
mod score;
mod trial;

use std::sync::Mutex;
use std::{env, process, thread};

use heapgauge_system::Server;

/// A run spends most of its time waiting for the agent's first batch, so several go at once.
const AT_ONCE: usize = 3;

fn main() {
    let words: Vec<_> = env::args().skip(1).collect();
    let seed = env::var("SEED").map_or(process::id().into(), |seed| seed.parse().unwrap());
    println!("SEED={seed}");
    let mut trials = plan::trials(seed);
    trials.retain(|trial| words.is_empty() || words.iter().any(|word| trial.name.contains(word)));

    let (server, waiting, scores) =
        (Server::start(), Mutex::new(trials.iter()), Mutex::new(vec![]));
    let next = || waiting.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                while let Some(trial) = next() {
                    let score = trial.run(&server);
                    println!("{:40} {score}", trial.name);
                    scores.lock().unwrap().push((trial.group, score));
                }
            });
        }
    });
    score::report(&scores.into_inner().unwrap());
}
