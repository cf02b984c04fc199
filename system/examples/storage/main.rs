//! Measures the server's ingest, disk and queries.
//!
//! ```text
//! cargo build --release --bins --examples
//! target/release/examples/storage [targets|ingest|growth] [postgres://USER@HOST:PORT]
//! ```
//!
//! `targets` compares SQLite, and Postgres if a server is named, with a plain baseline. `ingest` is
//! its first part alone. `growth` makes one thing at a time ten times larger, on one database.

#![allow(clippy::unwrap_used, reason = "a benchmark that cannot run should say where it stopped")]

mod baseline;
mod growth;
mod load;
mod subject;

use std::time::Instant;

use futures_util::stream;
use heapgauge_proto::v1::SendRequest;
use heapgauge_system::jvm::number;
use prost::Message;

use self::load::{Program, SAMPLES_PER_SLICE, SLICES_PER_HOUR, jvm};
use self::subject::{Subject, framed, message};

/// So many agents send ten minutes of the standard load each, as fast as it is taken.
const AGENTS: usize = 12;
const SLICES: i64 = 120;

struct Figures {
    ingested_per_second: f64,
    bytes_per_sample: f64,
    queried_per_second: f64,
}

fn main() {
    let mut arguments = std::env::args().skip(1);
    let (part, postgres) = (arguments.next().unwrap_or("targets".into()), arguments.next());
    let program = Program::new(1);
    let mut databases = vec![("SQLite", None)];
    databases.extend(postgres.as_deref().map(|url| ("Postgres", Some(url))));
    match &*part {
        "targets" => targets(&program, &databases),
        "ingest" => {
            let plain = baseline::measure(&program).ingested_per_second;
            for ((name, _), (rate, _)) in databases.iter().zip(ingest(&program, &databases)) {
                println!("{name}: {rate:.0} samples a second, against {plain:.0}");
            }
        }
        "growth" => growth::measure(&program, postgres.as_deref()),
        _ => panic!("expected targets, ingest or growth"),
    }
}

fn targets(program: &Program, databases: &[(&str, Option<&str>)]) {
    let plain = baseline::measure(program);
    let request = |slice| {
        let batch = heapgauge_proto::encode(&program.slice(&jvm("shop", 0), slice));
        SendRequest { batch: Some(batch), ..Default::default() }
    };
    let mut hour: Vec<_> = (0..SLICES_PER_HOUR).map(request).collect();
    let mut rows = Vec::new();
    for ((name, postgres), (ingested_per_second, bytes_per_sample)) in
        databases.iter().zip(ingest(program, databases))
    {
        let queried_per_second = query_a_day(&mut hour, name, *postgres);
        rows.push((*name, Figures { ingested_per_second, bytes_per_sample, queried_per_second }));
    }
    println!("| | Ingest, samples a second | Disk a sample | Flame graph, samples a second |");
    println!("|---|---|---|---|");
    for (name, figures) in
        [("Baseline", &plain)].into_iter().chain(rows.iter().map(|(name, row)| (*name, row)))
    {
        println!(
            "| {name} | {:.2} M ({:.1}x) | {:.1} B (1/{:.1}) | {:.1} M ({:.0}x) |",
            figures.ingested_per_second / 1e6,
            figures.ingested_per_second / plain.ingested_per_second,
            figures.bytes_per_sample,
            plain.bytes_per_sample / figures.bytes_per_sample,
            figures.queried_per_second / 1e6,
            figures.queried_per_second / plain.queried_per_second,
        );
    }
}

/// The samples a second, and the bytes a sample, on each database.
fn ingest(program: &Program, databases: &[(&str, Option<&str>)]) -> Vec<(f64, f64)> {
    let agent = |number| {
        (0..SLICES).map(|slice| message(&program.slice(&jvm("shop", number), slice))).collect()
    };
    let messages: Vec<Vec<_>> = (0..AGENTS).map(agent).collect();
    let samples = (AGENTS * SLICES as usize * SAMPLES_PER_SLICE) as f64;
    let records = program.slice(&jvm("shop", 0), 0).records.allocations.len();
    eprintln!(
        "a slice has {records} records, and is {} kB on the wire",
        messages[0][0].len() / 1000
    );
    let measure = |(_, postgres): &(&str, Option<&str>)| {
        let subject = Subject::start(*postgres);
        let (empty_bytes, started) = (subject.disk_bytes(), Instant::now());
        subject
            .runtime
            .block_on(subject.stream(messages.iter().cloned().map(stream::iter).collect()));
        let (seconds, bytes) =
            (started.elapsed().as_secs_f64(), subject.disk_bytes() - empty_bytes);
        assert_eq!(number(&subject.server.get("allocations?limit=1")["total"]["samples"]), samples);
        (samples / seconds, bytes as f64 / samples)
    };
    databases.iter().map(measure).collect()
}

/// The samples a second that a flame graph of one JVM's day covers. Each of its hours is `hour`
/// again, since drawing them all would take longer than the rest of the benchmark.
fn query_a_day(hour: &mut [SendRequest], name: &str, postgres: Option<&str>) -> f64 {
    let (subject, slices) = (Subject::start(postgres), 24 * SLICES_PER_HOUR);
    // The day begins and ends within an hour and a minute, as the last 24 hours do.
    let day = 437..437 + slices;
    subject.fill(day.clone().map(|slice| {
        let (request, time) =
            (&mut hour[(slice % SLICES_PER_HOUR) as usize], load::slices(slice..slice + 1));
        let batch = request.batch.as_mut().unwrap();
        batch.name.as_mut().unwrap().sequence = slice as u32;
        (batch.spans[0].start_ns, batch.spans[0].end_ns) = (time.start, time.end);
        batch.allocations.iter_mut().for_each(|record| record.time_ns = time.start);
        framed(false, &request.encode_to_vec())
    }));
    subject.wait_for_roll_ups();
    let (cpu_seconds, time) = (subject.cpu_seconds(), load::slices(day));
    let range = format!("from={}&to={}", time.start / 1_000_000, time.end / 1_000_000);
    let samples = (slices as usize * SAMPLES_PER_SLICE) as f64;
    assert_eq!(
        number(&subject.server.get(&format!("allocations?{range}"))["total"]["samples"]),
        samples
    );

    let seconds = subject.time(&format!("flamegraph?{range}"), 7);
    let timeline = subject.time(&format!("series?metric=objects&{range}"), 7);
    let megabytes = ["5000", "60000", "3600000"].map(|ms| {
        subject.number(&format!("SELECT sum(length(data)) FROM blocks WHERE resolution_ms = {ms}"))
            / 1_000_000
    });
    eprintln!(
        "{name}, one day: flame graph {seconds:.3} s, timeline {timeline:.3} s; {} MB on disk, with \
         {megabytes:?} MB in slices, minutes and hours; the server used {cpu_seconds:.0} s of a core \
         to store and roll it up, and {} MiB",
        subject.disk_bytes() / 1_000_000,
        subject.peak_mebibytes(),
    );
    samples / seconds
}
