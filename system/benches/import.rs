//! Times an import, until its last acknowledgement, beside the JDK's reader on the same file.
//!
//! ```text
//! cargo build --release && cargo run --release --example import [MEGABYTES...]
//! ```
//!
//! The default sizes are 100 and 1000. Recordings are kept in the temporary folder for the next
//! run.

#![allow(clippy::unwrap_used, reason = "a benchmark that cannot run should say where it stopped")]

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use heapgauge_system::jvm::{Jdk, TLAB_EVENTS, median, number, status_bytes};
use heapgauge_system::{Finished, Running, Server, run};

/// `Varied` makes about this many objects for each megabyte of its recording.
const ALLOCATIONS_PER_MEGABYTE: u64 = 106_000;

fn main() {
    let sizes: Vec<u64> = env::args().skip(1).map(|size| size.parse().unwrap()).collect();
    let jdk = Jdk::new(25);
    println!(
        "| File | Events | JDK's reader | Import | Ratio | Agent's peak RSS |\n|---|---|---|---|---|---|"
    );
    for megabytes in if sizes.is_empty() { vec![100, 1000] } else { sizes } {
        let file = recording(&jdk, megabytes);
        let (mut reader_seconds, mut import_seconds, mut peak_bytes, mut events) =
            (vec![], vec![], 0, 0.0);
        for _ in 0..if megabytes > 200 { 1 } else { 5 } {
            let (seconds, _, oracle) = measure(jdk.java("Oracle").arg(&file));
            reader_seconds.push(seconds);
            let counts = &oracle.json()["counts"];
            events = ["InNewTLAB", "OutsideTLAB"]
                .map(|kind| number(&counts[format!("jdk.ObjectAllocation{kind}")]))
                .iter()
                .sum();

            // A new server each time, since one that has the file would skip the work.
            let server = Server::start();
            let (seconds, bytes, _) = measure(server.agent("import").arg(&file));
            assert_eq!(server.get("allocations?limit=1")["total"]["samples"], events);
            import_seconds.push(seconds);
            peak_bytes = peak_bytes.max(bytes);
        }
        let (reader, import) = (median(reader_seconds), median(import_seconds));
        println!(
            "| {} MB | {events} | {reader:.2} s | {import:.2} s | {:.1}x | {} MiB |",
            fs::metadata(&file).unwrap().len() / 1_000_000,
            reader / import,
            peak_bytes >> 20,
        );
    }
}

/// A recording of about this size. Past 100 MB it is several runs' recordings joined together.
fn recording(jdk: &Jdk, megabytes: u64) -> PathBuf {
    let path = env::temp_dir().join(format!("heapgauge-varied-{megabytes}.jfr"));
    if !path.exists() {
        let (runs, part, draft) =
            (megabytes.div_ceil(100), path.with_extension("part"), path.with_extension("draft"));
        let mut file = File::create(&draft).unwrap();
        for _ in 0..runs {
            run(&mut jdk.java(&format!(
                "-XX:TLABSize=8k -XX:-ResizeTLAB \
                 -XX:StartFlightRecording=settings=default,maxsize=0,filename={},{TLAB_EVENTS} Varied {}",
                part.display(),
                megabytes / runs * ALLOCATIONS_PER_MEGABYTE
            )))
            .exited(0);
            io::copy(&mut File::open(&part).unwrap(), &mut file).unwrap();
        }
        fs::remove_file(part).unwrap();
        fs::rename(draft, &path).unwrap();
    }
    path
}

/// A command's wall time in seconds, and its peak RSS.
fn measure(command: &mut Command) -> (f64, u64, Finished) {
    let (started, mut process, mut peak_bytes) = (Instant::now(), Running::start(command), 0);
    while !process.has_ended() {
        peak_bytes = status_bytes(process.id(), "VmHWM").unwrap_or(peak_bytes);
        thread::sleep(Duration::from_millis(5));
    }
    (started.elapsed().as_secs_f64(), peak_bytes, process.finish().exited(0))
}
