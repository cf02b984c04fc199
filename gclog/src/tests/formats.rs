//! What the lines of each format mean.

use heapgauge_model::TimedKind::{Cycle, Exhaustion, Pause, Phase, Safepoint, Stall};
use heapgauge_model::{ALLOCATED_BYTES, EndReason, ProfileKind};

use super::{SEEDS, read};

const MIB: f64 = (1 << 20) as f64;

#[test]
fn pauses_get_the_names_and_causes_that_findings_read() {
    for (lines, expected) in [
        (
            "GC(1) Pause Young (Normal) (G1 Evacuation Pause) 9M->2M(64M) 1.500ms",
            "Pause Young, G1 Evacuation Pause, 1500",
        ),
        (
            "GC(1) Pause Young (Mixed) (G1 Evacuation Pause) (Evacuation Failure: Allocation) 9M->2M(64M) 2.000ms",
            "Pause Mixed, G1 Evacuation Pause, 2000",
        ),
        (
            "GC(1) Pause Initial Mark (G1 Humongous Allocation) 9M->2M(64M) (1.0s, 1.1s) 2.000ms",
            "Pause Young (Concurrent Start), G1 Humongous Allocation, 2000",
        ),
        ("GC(1) Pause Full (System.gc()) 9M->2M(64M) 6,572ms", "Pause Full, System.gc(), 6572"),
        ("GC(1) Y: Pause Mark Start (Major) 0.009ms", "Pause Mark Start, -, 9"),
        (
            "GC(1) Pause Init Mark (process weakrefs) (unload classes) 0.100ms",
            "Pause Init Mark, -, 100",
        ),
        (
            "1.0: [GC (Allocation Failure)  9K->7K(63K), 0.0294089 secs]",
            "Pause Young, Allocation Failure, 29408",
        ),
        (
            "1,0: #3: [GC-- [PSYoungGen: 9K->9K(9K)] 9K->9K(63K), 0,0020000 secs]",
            "Pause Young, -, 2000",
        ),
        (
            "1.0: [GC pause (G1 Evacuation Pause) (mixed)-- 9K->9K(64K), 0.0010000 secs]",
            "Pause Mixed, G1 Evacuation Pause, 1000",
        ),
        (
            "1.0: [GC pause (young)1.1: [GC concurrent-mark-end, 0.5 secs]\n, 0.2000000 secs]",
            "Pause Young, -, 200000",
        ),
        (
            "1.0: [GC remark 1.0: [GC ref-proc, 0.0002 secs] 1.0: [Unloading, 0.004 secs], 0.0050000 secs]",
            "Pause Remark, -, 5000",
        ),
        (
            "1.0: [Full GC (System.gc()) 1.0: [Class Histogram (before full gc): \n   1:   40   1000  [B\n, 0.001 secs] 9K->1K(9K), 0.0030000 secs]",
            "Pause Full, System.gc(), 3000",
        ),
        (
            "1.0: [GC (CMS Final Remark) [YG occupancy: 9 K (78 K)]{Heap before GC invocations=1 (full 1):\n eden space 9K, 1% used [0x01, 0x02, 0x03)\n\
             1.0: [GC (CMS Final Remark) 1.0: [ParNew: 9K->1K(78K), 0.001 secs] 19K->11K(99K), 0.001 secs] [Times: real=0.00 secs]\n\
             1.0: [Rescan (parallel) , 0.002 secs][1 CMS-remark: 10K(21K)] 11K(99K), 0.0040000 secs]",
            "Pause Remark, CMS Final Remark, 4000",
        ),
    ] {
        let log = read(&if lines.starts_with("GC(") {
            format!("[1.000s][info][gc] {lines}")
        } else {
            lines.into()
        });
        assert_eq!(
            (log.listed(Pause), log.summary.unreadable()),
            (vec![expected.into()], 0),
            "{lines}"
        );
    }
}

#[test]
fn g1_gives_cycles_sizes_and_the_bytes_between_collections() {
    let log = read(
        "[0.010s] Using G1\n[0.010s] Heap Region Size: 2M\n[0.010s] Heap Max Capacity: 1G\n\
         [1.000s] GC(0) Pause Young (Concurrent Start) (G1 Humongous Allocation)\n\
         [1.010s] GC(0) Eden regions: 20->0(10)\n[1.010s] GC(0) Survivor regions: 0->2(3)\n\
         [1.010s] GC(0) Metaspace: 1024K(2048K)->1024K(2048K) NonClass: 9K(9K)->9K(9K)\n\
         [1.010s] GC(0) Pause Young (Concurrent Start) (G1 Humongous Allocation) 50M->14M(100M) 10.000ms\n\
         [1.200s] GC(1) Concurrent Mark From Roots 150.000ms\n[1.300s] GC(1) Pause Remark 24M->20M(100M) 2.000ms\n\
         [1.300s] GC(1) Concurrent Mark 280.000ms\n[1.400s] GC(1) Concurrent Mark Cycle 390.000ms",
    );
    assert_eq!(
        log.listed(Cycle),
        ["G1New, G1 Humongous Allocation, 10000", "G1Old, G1 Humongous Allocation, 390000"]
    );
    assert_eq!(log.listed(Phase), ["Concurrent Mark From Roots, -, 150000"]);
    let gauges = ["live", "old", "young", "committed", "max", "region", "allocated"];
    let levels = gauges.map(|name| log.last(&format!("heap_{name}_bytes")).unwrap() / MIB);
    assert_eq!(levels, [14.0, 6.0, 24.0, 100.0, 1024.0, 2.0, 60.0]);
    assert_eq!(log.last("metaspace_committed_bytes"), Some(2.0 * MIB));
    assert_eq!(log.observed_ns(Safepoint), 0);
    // What was allocated after the last collection is unknown.
    assert_eq!(log.observed_ns(ProfileKind::Allocation) / 1_000_000, 1290);
}

#[test]
fn a_stop_is_counted_once() {
    let log = read(
        "[1.022s] GC(8) Pause Full (Allocation Failure) 54M->26M(61M) 22.000ms\n\
         [1.023s] GC(7) Pause Young (Allocation Failure) 54M->26M(61M) 23.000ms\n\
         [1.023s] Safepoint \"GenCollectForAllocation\", Reaching safepoint: 7000 ns, Total: 23107000 ns\n\
         [3.000s] GC(9) Pause Full (Heap Dump Initiated GC) 54M->26M(61M) 30.000ms\n\
         [3.500s] Safepoint \"HeapDumper\", Reaching safepoint: 1000 ns, Total: 530001000 ns",
    );
    assert_eq!(
        Vec::from_iter(log.events(Pause).map(|pause| pause.duration_ns / 1_000_000)),
        [22, 1, 30]
    );
    assert_eq!(log.events(Pause).next().unwrap().time_to_safepoint_ns, Some(7000));
    assert_eq!(log.listed(Safepoint), ["HeapDumper, -, 500000"]);

    let stopped = "Total time for which application threads were stopped:";
    let log = read(&format!(
        "1.000: [GC (Allocation Failure)  9K->7K(63K), 0.0100000 secs]\n\
         1.010: {stopped} 0.0110000 seconds\n1.020: {stopped} 0.0030000 seconds"
    ));
    assert_eq!(log.listed(Safepoint), ["unknown, -, 3000"]);
}

#[test]
fn zgcs_shortest_log_has_stalls_and_says_that_it_lacks_pauses() {
    let log = read(
        "[0.1s][gc] Using The Z Garbage Collector\n[0.8s][gc] Allocation Stall (pool (1)) 3.218ms\n\
         [0.9s][gc] GC(3) Minor Collection (Allocation Rate) 44M(69%)->40M(62%) 0.016s\n\
         [1.0s][gc] Out Of Memory (main)\n[1.1s][gc,heap,exit] Heap",
    );
    assert_eq!(log.events(Stall).next().unwrap().thread, Some("pool (1)".into()));
    assert_eq!(log.listed(Cycle), ["ZGC Minor, Allocation Rate, 16000"]);
    assert_eq!((log.observed_ns(Pause), log.last(ALLOCATED_BYTES)), (0, None));
    assert_eq!(log.batches[0].instance.end.unwrap().reason, EndReason::OutOfMemory);
}

#[test]
fn zgcs_copies_are_not_allocation() {
    let log = read(
        "[0.1s] Using The Z Garbage Collector\n[0.9s] GC(0) Pause Mark Start 0.100ms\n\
         [1.0s] GC(0) Relocation: Successful, 4M relocated\n\
         [1.0s] GC(0)      Used:  30M (3%)  34M (3%)  32M (3%)  26M (2%)  38M (4%)  9M (1%)\n\
         [1.0s] GC(0) Allocated:   -         4M (1%)   4M (1%)  10M (1%)   -         -",
    );
    assert_eq!(log.last(ALLOCATED_BYTES), Some(36.0 * MIB));
}

#[test]
fn a_heap_is_exhausted_only_if_it_cannot_grow() {
    let full = |id, sizes| {
        format!("[{id}.0s] GC({id}) Pause Full (G1 Compaction Pause) {sizes} 9.000ms\n")
    };
    for (header, sizes, expected) in [
        ("[0.0s] Heap Max Capacity: 64M\n", ["63M->30M(64M)", "63M->62M(64M)"], 1),
        ("[0.0s] Heap Max Capacity: 1G\n", ["63M->62M(64M)", "63M->62M(64M)"], 0),
        ("", ["63M->62M(64M)", "63M->62M(64M)"], 1),
        ("", ["63M->62M(64M)", "127M->126M(128M)"], 0),
    ] {
        let log = read(&[header, &full(1, sizes[0]), &full(2, sizes[1])].concat());
        assert_eq!(log.events(Exhaustion).count(), expected, "{header} {sizes:?}");
    }
}

#[test]
fn each_seed_names_its_collector_and_keeps_its_command_line() {
    let collectors = ["G1", "ZGC", "Shenandoah", "CMS", "OpenJ9 gencon"];
    let cycles = ["G1Old", "ZGC Major", "Shenandoah", "ConcurrentMarkSweep", "Full"];
    for ((seed, collector), cycle) in SEEDS.into_iter().zip(collectors).zip(cycles) {
        let log = read(seed);
        assert_eq!(
            (&*log.batches[0].instance.labels["collector"], log.summary.unreadable()),
            (collector, 0)
        );
        assert!(log.events(Cycle).any(|event| event.name.as_str() == cycle), "{cycle}");
        assert!(log.last(ALLOCATED_BYTES) > Some(0.0), "{collector}");
        assert!(!format!("{:?}{:?}", log.batches, log.summary).contains("hunter2"));
    }
    assert_eq!(
        read(SEEDS[4]).listed(Pause),
        ["Pause Young, Allocation Failure, 5000", "Pause Full, System.gc(), 20000"]
    );
}

#[test]
fn an_openj9_log_without_its_header_is_still_known_as_openj9() {
    let (_, rest) = SEEDS[4].split_once("</initialized>").unwrap();
    assert_eq!(read(rest).batches[0].instance.labels["collector"], "OpenJ9");
}

#[test]
fn a_pause_that_cannot_be_read_is_counted_and_located() {
    let good = "[1.0s][gc] GC(1) Pause Young (Allocation Failure) 9M->2M(64M) 1.500ms\n";
    for bad in [
        "[2.0s] GC(2) Pause Young (Allocation Failure) 9M->2M(64M) 1.5",
        "[2.0s][gc] GC(2) Pause Young (Allocation Failure)",
        "[2.0s][gc] GC(2) Pause Young (Allocation Failure) 9M->2M(64M) 99999999999999999999ms",
        "2.000: [GC (Allocation Failure) [PSYoungGen: 9K->1K(9K)] 9K->",
        "2.000: [Full GC (Ergonomics) 9K->1K(9K), soon secs]",
        "<exclusive-end id=\"9\" timestamp=\"2026-01-31T14:03:01.005\" durationms=\"5.",
    ] {
        let log = read(&[good, bad].concat());
        assert_eq!((log.events(Pause).count(), log.summary.unreadable()), (1, 1), "{bad}");
        assert!(log.summary.notes().concat().contains("the first at line 2 of gc.log"), "{bad}");
    }
}
