//! What async-profiler's events mean under each of its options.

use heapgauge_model::{Estimator, Trust, Unrecorded};

use super::*;

fn objects(records: &Records) -> f64 {
    records.allocations.iter().map(|record| record.objects.sum).sum()
}

#[test]
fn async_profilers_modes_are_told_apart() {
    for (interval, events, expected) in [
        // Random sampling: 1 / (1 - exp(-size / interval)) for each.
        ("0", [(100, 1000), (2000, 2000)], 10.508 + 1.157),
        // Every overflow: the second object stands for the first one's TLAB, and for half of the
        // TLAB that it opened itself.
        ("0", [(24, 10_600), (100, 8676)], 2.0 + (9950.0 + 4000.0) / 100.0),
        // Thinned: the larger of the TLAB and the interval, over the size.
        ("5000", [(100, 1000), (100, 8000)], 50.0 + 80.0),
    ] {
        let mut writer = Writer::new(START_NS);
        writer.event("ActiveRecording", &[S("async-profiler 4.1")]);
        writer.setting(0, "InNewTLAB", "alloc", interval);
        for ((size, tlab), time) in events.into_iter().zip(1..) {
            writer.refill(time, "main", size, tlab);
        }
        let records = records(&mut writer);
        assert!(
            (objects(&records) - expected).abs() < 0.01,
            "{} for {events:?}",
            objects(&records)
        );
        assert_eq!(records.allocations[0].estimator, Estimator::AsyncProfiler);
    }
}

/// A chunk of async-profiler's, `second` seconds into its recording.
fn chunk(second: u64) -> Writer {
    let mut writer = Writer::with_change("jdk.DataLoss", "profiler.Log");
    writer.start_ns += (second * SECOND) as i64;
    writer
}

fn first_chunk(release: &str, jdk: &str) -> Writer {
    let mut writer = chunk(0);
    let started_ms = N(START_NS as u64 / MS - 5_000);
    writer.event("JVMInformation", &[S(jdk), S(""), started_ms, N(42)]);
    writer.setting(0, "ActiveRecording", "version", release);
    writer
}

#[test]
fn samplers_that_are_known_to_be_off_are_flagged() {
    const INTERVAL: u64 = 512 << 10;
    for (jdk, option, large_bytes, tlab, biased) in [
        ("21.0.1", ("live", "false"), 256 << 10, INTERVAL, true),
        ("25.0.3", ("live", "false"), 256 << 10, INTERVAL, false),
        ("21.0.1", ("live", "false"), 1 << 10, INTERVAL, false),
        ("25.0.3", ("ratelimit", "20"), 1 << 10, INTERVAL, true),
        ("25.0.3", ("ratelimit", "21"), 1 << 10, INTERVAL, false),
        ("25.0.3", ("alloc", "2097152"), 1 << 10, 4096, true),
    ] {
        let mut writer = first_chunk("4.5", jdk);
        writer.setting(0, "InNewTLAB", option.0, option.1);
        for time in 0..10 {
            writer.refill(time, "main", 24, INTERVAL).refill(time, "main", large_bytes, tlab);
        }
        for record in records(&mut writer).allocations {
            let flagged = record.trust.contains(Trust::BIASED_SAMPLER);
            assert_eq!(flagged, biased, "{jdk} {option:?} {large_bytes}");
        }
    }
}

fn wait(writer: &mut Writer, duration: u64) -> &mut Writer {
    writer.event("JavaMonitorEnter", &[N(1), N(duration), S("a/Cart"), S("main"), S("w")])
}

/// The count and the total length of the waits.
fn waits(records: &Records) -> (u64, u64) {
    let sums = records.timed.iter().map(|wait| wait.sum());
    sums.fold((0, 0), |all, more| (all.0 + more.count, all.1 + more.total_ns))
}

#[test]
fn lock_is_a_sampling_interval_from_release_4_and_a_threshold_before() {
    for (release, expected, threshold_ns) in
        [("4.0", (11, 55 * MS), 0), ("3.0", (4, 34 * MS), 10 * MS)]
    {
        let mut writer = first_chunk(release, "17.0.15");
        writer.setting(0, "JavaMonitorEnter", "lock", "10000000");
        for duration in [3 * MS, 3 * MS, 3 * MS, 25 * MS] {
            wait(&mut writer, duration);
        }
        let records = records(&mut writer);
        assert_eq!(waits(&records), expected);
        assert_eq!(records.spans[0].monitor_threshold_ns, Some(threshold_ns));
        assert_eq!(records.spans[0].waits_sampled, threshold_ns == 0);
    }
}

#[test]
fn waits_that_a_rate_limit_dropped_are_a_loss() {
    for (limit, losses) in [("2", 1), ("3", 0)] {
        let mut writer = first_chunk("4.5", "17.0.15");
        writer.setting(0, "JavaMonitorEnter", "ratelimit", limit);
        assert_eq!(records(wait(wait(&mut writer, MS), MS)).losses.len(), losses);
    }
}

#[test]
fn the_first_chunks_settings_hold_in_later_ones() {
    let mut first = first_chunk("4.5", "25.0.3");
    first.setting(0, "JavaMonitorEnter", "lock", "10000000");
    first.setting(0, "ThreadPark", "enabled", "true").setting(0, "InNewTLAB", "enabled", "true");
    let third = chunk(2).refill(1, "main", 256 << 10, 512 << 10).finish(SECOND);
    let second = wait(&mut chunk(1), MS).finish(SECOND);
    let (batches, _) = import(&[first.finish(SECOND), second, third].concat());
    assert_eq!(waits(&batches[1].records), (10, 10 * MS));
    assert_eq!(batches[1].records.spans[0].duty_cycle, 1.0);
    assert!(!batches[2].records.spans[0].unrecorded.contains(Unrecorded::PARKS));
    assert_eq!(batches[2].records.allocations[0].trust, Trust::empty(), "the JDK is still 25");
}

#[test]
fn jfrsync_is_one_instance_whose_kinds_are_each_observed_once() {
    let jdks = [0, 1, 2].map(|second| busy_chunk(START_NS + (second * SECOND) as i64));
    let own = chunk(0).refill(1, "main", 24, 512 << 10).finish(3 * SECOND);
    let (batches, _) = import(&[jdks.concat(), own].concat());
    assert_eq!(batches[3].instance, batches[0].instance);
    assert_eq!(batches[3].records.spans[0].unrecorded, Unrecorded::all());
}
