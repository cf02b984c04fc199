//! Tests through the public API, on chunks from a small writer. `system/` tests real JVMs' files.

mod async_profiler;
mod cpu;
mod damage;
mod held;
mod meaning;
mod tailing;
mod writer;

use std::collections::BTreeMap;

use heapgauge_model::{Batch, Records};

use self::writer::Value::{N, S};
use self::writer::{START_NS, Writer};
use crate::Import;

const MS: u64 = 1_000_000;
const SECOND: u64 = 1_000 * MS;

/// The batches of the chunks that could be read, and the message if one could not.
fn import(bytes: &[u8]) -> (Vec<Batch>, Option<String>) {
    let (mut batches, mut message) = (Vec::new(), None);
    for chunk in Import::new(bytes, "shop".into(), BTreeMap::new()) {
        assert_eq!(message, None, "an error must be the last item");
        match chunk {
            Ok(chunk) => batches.extend(chunk),
            Err(error) => message = Some(error.to_string()),
        }
    }
    (batches, message)
}

/// The records of a chunk that lasts a second.
#[track_caller]
fn records(writer: &mut Writer) -> Records {
    let (mut batches, message) = import(&writer.finish(SECOND));
    assert_eq!((batches.len(), message), (1, None));
    batches.remove(0).records
}

impl Writer {
    fn setting(&mut self, time: u64, event: &str, name: &str, value: &str) -> &mut Self {
        let id = self.type_id(event);
        self.event("ActiveSetting", &[N(time), N(id), S(name), S(value)])
    }

    fn refill(&mut self, time: u64, thread: &str, size: u64, tlab: u64) -> &mut Self {
        let values = [N(time), S(thread), S("a/Cart.add a/Main.main"), S("[B"), N(size), N(tlab)];
        self.event("InNewTLAB", &values)
    }

    fn pause(&mut self, start: u64, duration: u64, cycle: u64) -> &mut Self {
        self.event("GCPhasePause", &[N(start), N(duration), N(cycle), S("GC Pause")])
    }

    fn cycle(&mut self, start: u64, duration: u64, id: u64, paused: u64) -> &mut Self {
        let values = [N(start), N(duration), N(id), S("G1New"), S("System.gc()"), N(paused)];
        self.event("GarbageCollection", &values)
    }

    fn operation(&mut self, start: u64, duration: u64, name: &str, id: u64) -> &mut Self {
        self.event("ExecuteVMOperation", &[N(start), N(duration), S(name), N(1), N(id)])
    }
}

/// A chunk with some of everything, and a secret in the places where real ones have them.
fn busy_chunk(start_ns: i64) -> Vec<u8> {
    let mut writer = Writer::new(start_ns);
    let version = S("OpenJDK 64-Bit Server VM (17.0.15+6-Debian) for linux-amd64");
    let started_ms = N(START_NS as u64 / MS - 5_000);
    writer.event("JVMInformation", &[version, S("-Dkey=hunter2"), started_ms, N(42)]);
    writer.event("InitialEnvironmentVariable", &[S("KEY"), S("hunter2")]);
    writer.setting(0, "JavaMonitorEnter", "threshold", "20 ms");
    writer.event("ThreadAllocationStatistics", &[N(0), N(100), S("main")]);
    for step in 1..20 {
        writer.refill(step * MS, "main", 24, 65_536);
    }
    writer.flush(500 * MS).pause(510 * MS, MS, 3).cycle(510 * MS, 2 * MS, 3, MS);
    writer.operation(509 * MS, 3 * MS, "G1CollectFull", 1).operation(600 * MS, MS, "ThreadDump", 2);
    writer.event("GCHeapSummary", &[N(512 * MS), N(3), S("After GC"), N(0), N(900), N(300)]);
    writer.event("JavaMonitorEnter", &[N(700 * MS), N(30 * MS), S("a/Cart"), S("main"), S("w")]);
    writer.event("ThreadAllocationStatistics", &[N(SECOND), N(1_200_000), S("main")]);
    writer.finish(SECOND)
}

/// A real recording is too large for a fuzzer to get far with, so it starts from this small chunk.
/// The test keeps the committed file equal to what the writer makes.
#[test]
fn the_fuzzers_small_seed_is_a_busy_chunk() {
    assert!(include_bytes!("../tests/fixtures/seed.chunk")[..] == busy_chunk(START_NS));
}
