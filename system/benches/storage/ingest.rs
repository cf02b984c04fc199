//! How fast the standard load is stored, and how much disk it takes.

use std::time::Instant;

use futures_util::stream;
use heapgauge_model::Family;
use heapgauge_system::jvm::number;

use crate::baseline;
use crate::load::{Program, SAMPLES_PER_SLICE, SLICES_PER_HOUR, jvm};
use crate::subject::{Subject, message};

/// This many agents each send ten minutes of data, as fast as the server takes it.
const AGENTS: usize = 12;
const SLICES: i64 = 120;

/// Ingest with all its roll-ups, beside the baseline.
pub fn sustained(program: &Program, postgres: Option<&str>) {
    let plain = baseline::measure(program);
    let agent = |number| {
        (0..SLICES).map(|slice| message(&program.slice(&jvm("shop", number), slice))).collect()
    };
    let messages: Vec<Vec<_>> = (0..AGENTS).map(agent).collect();
    let samples = (AGENTS * SLICES as usize * SAMPLES_PER_SLICE) as f64;
    println!("A slice is {} kB on the wire.", messages[0][0].len() / 1000);

    let subject = Subject::start(postgres);
    let (empty_bytes, started) = (subject.disk_bytes(), Instant::now());
    subject.runtime.block_on(subject.stream(messages.into_iter().map(stream::iter).collect()));
    let (seconds, bytes) = (started.elapsed().as_secs_f64(), subject.disk_bytes() - empty_bytes);
    let all_seconds = seconds + subject.wait_for_roll_ups();
    assert_eq!(number(&subject.server.get("allocations?limit=1")["total"]["samples"]), samples);

    println!(
        "| | Samples a second | With roll-ups | Disk a sample, before roll-ups |\n|---|---|---|---|"
    );
    println!(
        "| Baseline | {:.2} M | | {:.1} B |",
        plain.ingested_per_second / 1e6,
        plain.bytes_per_sample
    );
    let [burst, sustained] = [seconds, all_seconds].map(|seconds| {
        format!(
            "{:.2} M ({:.1}x)",
            samples / seconds / 1e6,
            samples / seconds / plain.ingested_per_second
        )
    });
    println!("| heapgauge | {burst} | {sustained} | {:.1} B |", bytes as f64 / samples);
    println!(
        "The server used {:.1} ms of a core for each slice.",
        subject.cpu_seconds() * 1e3 / (AGENTS as i64 * SLICES) as f64
    );
    println!(
        "The baseline's flame graph covers {:.1} M samples a second.",
        plain.queried_per_second / 1e6
    );
}

/// The disk that a day of the standard load's collections and readings takes, at each age.
pub fn events_and_readings(program: &Program, postgres: Option<&str>) {
    const HOURS: i64 = 6;
    let subject = Subject::start(postgres);
    let empty_bytes = subject.used_bytes();
    subject.fill((0..HOURS * SLICES_PER_HOUR).map(|slice| {
        let mut batch =
            program.batch(&jvm("shop", 0), slice as u32, crate::load::slices(slice..slice + 1), 0);
        batch.records.timed.retain(|event| event.kind.family() == Family::Runtime);
        message(&batch)
    }));
    let events = || subject.server.get("events?sort=duration&limit=50")["events"].take();
    let (before, count) = (events(), subject.server.get("gc/pauses")["total"]["count"].take());
    for (age, days, finest_ms) in [
        ("Within the raw retention", 0, 5000),
        ("After it", 2, 60_000),
        ("After the minutes'", 6, 3_600_000),
    ] {
        subject.wait_for_roll_ups();
        subject.execute(&format!(
            "UPDATE hours SET arrived_ns = arrived_ns - {}",
            days * 86_400_000_000_000i64
        ));
        subject.wait_until_none(&format!("hours WHERE finest_ms < {finest_ms}"));
        assert_eq!(
            (events(), &subject.server.get("gc/pauses")["total"]["count"]),
            (before.clone(), &count)
        );
        println!(
            "{age}: {:.1} MB a day.",
            ((subject.used_bytes() - empty_bytes) * 24 / HOURS) as f64 / 1e6
        );
    }
}
