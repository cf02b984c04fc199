//! Runs the tests' shadow model for a long time, on one runtime after another with random settings.
//!
//! Usage: `soak SECONDS [FIRST_SEED]`. A fault ends it with a panic that names the seed. Otherwise
//! it ends with one line of JSON: how often each path was taken.

#[path = "../tests/runtime/shadow/mod.rs"]
mod shadow;

use std::collections::BTreeMap;
use std::error::Error;
use std::time::{Duration, Instant};

use heapgauge_model::{Batcher, ReadingKind};
use heapgauge_runtime::{Config, Reservation, Runtime, Sampler, Stress};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

const TIME_PER_RUNTIME: Duration = Duration::from_secs(2);

fn random_config(random: &mut SmallRng) -> Config {
    let stress = Stress {
        tiny_pages: random.random_bool(0.7),
        back_to_back: random.random_bool(0.7),
        relocate_all: random.random_bool(0.3),
        fail_copies: random.random_bool(0.2),
        skip_checkpoints: random.random_bool(0.3),
        verify: random.random_bool(0.5),
    };
    Config {
        heap_bytes: [8, 16, 64][random.random_range(0..3)] << 20,
        sampler: Some([Sampler::Poisson, Sampler::Tlab, Sampler::Exact][random.random_range(0..3)]),
        reservation: [Reservation::Off, Reservation::Adaptive, Reservation::All]
            [random.random_range(0..3)],
        markers: random.random_range(1..=5),
        tlabs: random.random_bool(0.9),
        trim_interval: cfg!(target_env = "gnu").then_some(Duration::from_millis(100)),
        stress,
        ..Config::default()
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let numbers: Result<Vec<u32>, _> = std::env::args().skip(1).map(|text| text.parse()).collect();
    let (seconds, first_seed) = match numbers.as_deref() {
        Ok(&[seconds]) => (seconds, 0),
        Ok(&[seconds, seed]) => (seconds, seed),
        _ => return Err("usage: soak SECONDS [FIRST_SEED]".into()),
    };
    let (start, mut sums) = (Instant::now(), BTreeMap::<String, u64>::new());
    for seed in u64::from(first_seed).. {
        if start.elapsed().as_secs() >= seconds.into() {
            break;
        }
        let mut random = SmallRng::seed_from_u64(seed);
        let (config, began) = (random_config(&mut random), Instant::now());
        eprintln!("seed {seed}: {config:?}");
        let runtime = Runtime::new(config.clone())?;
        let world = shadow::World::new(&runtime);
        while began.elapsed() < TIME_PER_RUNTIME {
            world.round(random.random_range(0..1 << 20), random.random_range(1..=12), 20_000);
        }
        drop(world);

        let mut batcher = Batcher::default();
        let totals = runtime.finish(&mut batcher);
        assert!(
            config.stress.relocate_all || totals.peak_heap_bytes <= config.heap_bytes,
            "{totals:?}"
        );
        *sums.entry("runtimes".into()).or_default() += 1;
        *sums.entry("objects".into()).or_default() += totals.objects_allocated;
        let readings = batcher.take_uncut().readings;
        for counter in readings.iter().filter(|reading| reading.kind == ReadingKind::Counter) {
            let kinds: String =
                counter.attributes.iter().map(|(_, value)| format!("/{value}")).collect();
            *sums.entry(format!("{}{kinds}", counter.name)).or_default() += counter.value as u64;
        }
    }
    println!("{}", serde_json::to_string(&sums)?);
    Ok(())
}
