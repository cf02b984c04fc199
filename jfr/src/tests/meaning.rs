//! What events become.

use std::io::Write;

use heapgauge_model::{Estimator, MemoryChange, Origin, SizeBucket, TimedKind, Trust, Unrecorded};

use super::*;

#[test]
fn a_chunk_gives_its_instance_its_samples_and_no_secret() {
    let (batches, _) = import(&busy_chunk(START_NS));
    let [Batch { name, instance, records }] = &batches[..] else { panic!("{batches:?}") };
    assert!(matches!(name.origin, Origin::Chunk(_)) && name.last && name.sequence == 0);
    assert_eq!(instance.id, "jvm-42-1704067195000");
    assert_eq!(instance.labels, BTreeMap::from([("jvm_version".into(), "17.0.15".into())]));
    assert!(!format!("{batches:?}").contains("hunter2"));

    let [record] = &records.allocations[..] else { panic!("{records:?}") };
    let frames = record.stack.frames().iter().map(|frame| (frame.function.as_str(), frame.line));
    assert_eq!(frames.collect::<Vec<_>>(), [("a.Cart.add", 7), ("a.Main.main", 7)]);
    assert_eq!(
        (record.class.as_str(), record.thread.as_str(), record.samples),
        ("byte[]", "main", 19)
    );
    assert_eq!(record.bytes.sum.round(), 1_199_900.0, "the thread's counter gives the bytes");
    let span = records.spans[0];
    assert_eq!((span.start_ns, span.end_ns - START_NS), (START_NS, SECOND as i64));
    assert_eq!((span.duty_cycle, span.monitor_threshold_ns), (1.0, Some(20 * MS)));
}

#[test]
fn a_chunk_is_the_same_alone_among_others_and_gzipped() {
    let chunks = [START_NS, START_NS + SECOND as i64].map(busy_chunk);
    let apart: Vec<_> = chunks.iter().flat_map(|chunk| import(chunk).0).collect();
    assert_eq!(import(&chunks.concat()), (apart.clone(), None));
    assert_eq!(apart[0].instance, apart[1].instance);
    assert_ne!(apart[0].name, apart[1].name);

    let members = chunks.map(|chunk| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        encoder.write_all(&chunk).unwrap();
        encoder.finish().unwrap()
    });
    assert_eq!(import(&members.concat()), (apart, None));
    let (batches, message) = import(&members.concat()[..members[0].len() + 99]);
    assert_eq!(batches.len(), 1);
    assert!(message.unwrap().ends_with("cut short: its gzip stream ends early"));
}

#[test]
fn chunks_that_name_no_jvm_are_one_instance_while_they_touch() {
    let chunks =
        [0, 1, 9].map(|second| Writer::new(START_NS + second * SECOND as i64).finish(SECOND));
    let (batches, _) = import(&chunks.concat());
    assert_eq!(batches[0].instance.id, batches[1].instance.id);
    assert_ne!(batches[1].instance.id, batches[2].instance.id);
    assert_eq!(batches[0].records.spans[0].duty_cycle, 0.0);
}

#[test]
fn fields_are_found_by_name_in_any_order_and_under_old_names() {
    let usual = records(Writer::new(START_NS).pause(5, 7, 1));
    let mut moved = Writer::with_change(
        "jdk.GCPhasePause startTime:long duration:long gcId:int name:java.lang.String",
        "com.oracle.jdk.GCPhasePause novel:[]long name:java.lang.String gcId:int duration:long startTime:long",
    );
    moved.event("GCPhasePause", &[N(2), N(1 << 63), N(9), S("GC Pause"), N(1), N(7), N(5)]);
    assert_eq!(records(&mut moved), usual);
    assert_eq!((usual.timed[0].start_ns, usual.timed[0].duration_ns), (START_NS + 5, 7));
}

#[test]
fn each_stop_is_recorded_once() {
    let mut writer = Writer::new(START_NS);
    writer.event("SafepointBegin", &[N(90), N(9), N(1)]).operation(100, 50, "G1CollectFull", 1);
    writer.event("GCHeapSummary", &[N(110), N(3), S("Before GC"), N(0), N(900), N(800)]);
    writer.event("GCHeapSummary", &[N(140), N(3), S("After GC"), N(0), N(900), N(300)]);
    writer.pause(110, 30, 3).cycle(105, 40, 3, 30);
    writer
        .operation(200, 1000, "HeapDumper", 2)
        .pause(210, 100, 4)
        .operation(2000, 5, "ZMarkEnd", 3);
    let timed = records(&mut writer).timed;
    let stops = timed.iter().map(|event| (event.kind, event.name.as_str(), event.duration_ns));
    assert_eq!(
        stops.collect::<Vec<_>>(),
        [
            (TimedKind::Safepoint, "HeapDumper", 900),
            (TimedKind::Pause, "Pause Young", 30),
            (TimedKind::Pause, "GC Pause", 100),
            (TimedKind::Cycle, "G1New", 40),
        ]
    );
    assert_eq!(
        (timed[1].time_to_safepoint_ns, &timed[1].cause),
        (Some(9), &Some("System.gc()".into()))
    );
    assert_eq!(timed[3].memory, Some(MemoryChange { before_bytes: 800, after_bytes: 300 }));
}

#[test]
fn cycles_stand_in_for_pauses_only_where_those_were_not_recorded() {
    let without = records(Writer::new(START_NS).cycle(0, 900, 1, 30));
    assert_eq!((without.timed[0].kind, without.timed[0].duration_ns), (TimedKind::Pause, 30));
    assert!(without.spans[0].pauses_from_cycles);

    let mut writer = Writer::new(START_NS);
    let with = records(writer.setting(0, "GCPhasePause", "enabled", "true").cycle(0, 900, 1, 30));
    assert_eq!((with.timed.len(), with.spans[0].pauses_from_cycles), (1, false));
}

#[test]
fn parking_is_a_lock_wait_only_on_a_lock() {
    for (class, kind) in [
        (S("java/util/concurrent/locks/ReentrantLock$NonfairSync"), TimedKind::Park),
        (S("java/util/concurrent/locks/StampedLock"), TimedKind::Park),
        (
            S("java/util/concurrent/locks/AbstractQueuedSynchronizer$ConditionObject"),
            TimedKind::Idle,
        ),
        (S("java/util/concurrent/ForkJoinPool"), TimedKind::Idle),
        (N(0), TimedKind::Idle),
    ] {
        let locks = records(Writer::new(START_NS).event("ThreadPark", &[N(1), N(2), class])).timed;
        assert_eq!((locks[0].kind, locks[0].thread.as_ref().unwrap().as_str()), (kind, "unknown"));
    }
}

#[test]
fn the_recorders_own_losses_are_passed_on() {
    let losses = records(Writer::new(START_NS).event("DataLoss", &[N(5), N(8192)])).losses;
    assert_eq!((losses[0].start_ns, losses[0].bytes), (START_NS + 5, 8192));
}

fn sampled(writer: &mut Writer) -> &mut Writer {
    for (time, class, weight) in [(1, "a/Cart", 8 << 30), (2, "a/Cart", 4800), (3, "[B", 1000)] {
        writer.event(
            "ObjectAllocationSample",
            &[N(time), S("main"), S("a/B.c"), S(class), N(weight)],
        );
    }
    writer.event("NewPLAB", &[N(4), S("a/Cart"), N(48)]).event("NewPLAB", &[N(4), S("[B"), N(24)])
}

#[test]
fn object_samples_give_bytes_and_count_only_classes_of_a_known_size() {
    let mut allocations = records(sampled(&mut Writer::new(START_NS))).allocations;
    allocations.sort_by_key(|record| record.samples);
    let rows = allocations.iter().map(|r| (r.size, r.samples, r.bytes.sum, r.objects.sum));
    assert_eq!(
        rows.collect::<Vec<_>>(),
        [(SizeBucket::UNKNOWN, 1, 1000.0, 0.0), (SizeBucket::of(48), 2, 4800.0, 100.0)]
    );
    let both = records(sampled(&mut Writer::new(START_NS)).refill(5, "main", 24, 4096)).allocations;
    assert_eq!(both.iter().map(|record| record.estimator).collect::<Vec<_>>(), [Estimator::Tlab]);
}

#[test]
fn virtual_threads_are_weighed_by_their_carriers_tlabs() {
    let mut writer = Writer::new(START_NS);
    for buffer in 0..2 {
        for (carrier, (size, tlab)) in [(24, 24_600), (1000, 101_576)].into_iter().enumerate() {
            for event in 0..100 {
                let time = buffer * 10_000 + event * 100 + carrier as u64;
                writer.refill(time, &format!("v{time}"), size, tlab);
            }
        }
    }
    for record in records(&mut writer).allocations {
        let expected = if record.size == SizeBucket::of(24) { 200_000.0 } else { 20_000.0 };
        assert!((record.objects.sum / expected - 1.0).abs() < 0.05, "{record:?}");
        assert_eq!((record.thread.as_str(), record.trust), ("(virtual threads)", Trust::empty()));
    }
}

#[test]
fn a_kind_is_recorded_if_it_was_on_or_has_an_event() {
    let unrecorded = |writer: &mut Writer| records(writer).spans[0].unrecorded;
    let mut writer = Writer::new(START_NS);
    assert_eq!(unrecorded(&mut Writer::new(START_NS)), Unrecorded::all());
    writer.setting(0, "ThreadPark", "enabled", "true").setting(9, "ThreadPark", "enabled", "false");
    writer.setting(0, "JavaMonitorEnter", "enabled", "false").cycle(0, 900, 1, 30);
    assert_eq!(!unrecorded(&mut writer), Unrecorded::PAUSES | Unrecorded::PARKS);
}

#[test]
fn without_settings_a_quiet_chunk_records_what_those_before_it_did() {
    let busy = Writer::new(START_NS).pause(5, 7, 1).finish(SECOND);
    let quiet = [1, 9].map(|second| Writer::new(START_NS + second * SECOND as i64).finish(SECOND));
    let (batches, _) = import(&[busy, quiet.concat()].concat());
    let off = |batch: &Batch| batch.records.spans[0].unrecorded.contains(Unrecorded::PAUSES);
    assert_eq!(batches.iter().map(off).collect::<Vec<_>>(), [false, false, true]);
}

#[test]
fn pinning_is_a_wait_and_virtual_threads_are_noticed() {
    let pinned = "jdk.VirtualThreadPinned startTime:long duration:long \
        eventThread:*java.lang.Thread stackTrace:*jdk.types.StackTrace";
    let mut writer = Writer::with_change("jdk.DataLoss startTime:long amount:long", pinned);
    let records = records(writer.event("Pinned", &[N(1), N(20), S("v1"), S("a/Cart.add")]));
    assert_eq!((records.timed[0].kind, records.timed[0].duration_ns), (TimedKind::Pinned, 20));
    assert_eq!(
        records.timed[0].stack.as_ref().unwrap().frames()[0].function.as_str(),
        "a.Cart.add"
    );
    assert!(records.spans[0].virtual_threads);
    assert!(!import(&busy_chunk(START_NS)).0[0].records.spans[0].virtual_threads);
}

#[test]
fn the_inventory_names_what_was_found_off_and_unused() {
    let chunk = busy_chunk(START_NS);
    let mut import = Import::new(&chunk[..], "shop".into(), BTreeMap::new());
    assert_eq!(import.by_ref().count(), 1);
    let inventory = import.inventory();
    assert_eq!(
        inventory.found().collect::<Vec<_>>(),
        [("allocation samples", 19), ("GC pauses", 1), ("safepoints", 1), ("monitor waits", 1)]
    );
    assert_eq!(inventory.not_recorded().collect::<Vec<_>>(), ["CPU samples", "parks"]);
    assert_eq!(inventory.unused(), [("jdk.InitialEnvironmentVariable", 1)]);
}

#[test]
fn jdk_8_is_not_taken_for_jdk_25() {
    let text =
        "OpenJDK 64-Bit Server VM (25.472-b08) for linux-amd64 JRE (1.8.0_472-b08), built on";
    let mut writer = Writer::new(START_NS);
    writer.event("JVMInformation", &[S(text), S(""), N(START_NS as u64 / MS), N(42)]);
    let (batches, _) = import(&writer.finish(SECOND));
    assert_eq!(batches[0].instance.labels["jvm_version"], "1.8.0_472");
}
