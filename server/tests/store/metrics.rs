//! `/metrics`.

use heapgauge_model::*;

use crate::batches::*;
use crate::harness::Harness;

/// A batch with one record of each shape, which ended `seconds` ago.
fn ago(instance: &str, seconds: i64) -> Batch {
    let second = jiff::Timestamp::now().as_second() - 1_700_000_000 - seconds - 5;
    batch(instance, second..second + 5, |records| {
        records.allocations.push(allocation(second, "f", "C", 16, 2));
        records.timed.extend([pause(second, MS), pause(second, 300 * MS)]);
        records.timed.push(wait(LockKind::Park, "Sync", "main", second, 2 * MS));
        records.readings.push(Reading::gauge("rss_bytes", at(second), 90.0 + seconds as f64));
        records.readings.push(Reading::gauge("container_memory_limit_bytes", at(second), 200.0));
    })
}

/// The value of one series, named without its prefix.
fn value(page: &str, series: &str) -> Option<f64> {
    page.lines()
        .find_map(|line| line.strip_prefix("heapgauge_")?.strip_prefix(series)?.trim().parse().ok())
}

#[test]
fn totals_count_each_live_batch_once_and_are_the_same_on_every_server() {
    let recorded = Batch { name: BatchName::new(Origin::Chunk(1), 0), ..ago("file", 0) };
    let mut ended = ago("b", 5000);
    ended.instance.end =
        Some(End { time_ns: ended.records.spans[0].end_ns, reason: EndReason::Exited });
    let server = Harness::with([ago("a", 0), ended.clone(), recorded]);
    server.send(&ended);

    let reply = server.fetch("/metrics");
    assert_eq!(reply.headers["content-type"], "text/plain; version=0.0.4; charset=utf-8");
    for (series, expected) in [
        (r#"allocated_objects_total{service="shop"}"#, 4096.0),
        (r#"observed_seconds_total{service="shop"}"#, 10.0),
        (r#"gc_pause_seconds_bucket{service="shop",le="0.001"}"#, 2.0),
        (r#"gc_pause_seconds_bucket{service="shop",le="0.5"}"#, 4.0),
        (r#"gc_pause_seconds_sum{service="shop"}"#, 0.602),
        (r#"lock_wait_seconds_count{service="shop",kind="park"}"#, 2.0),
        (r#"safepoint_seconds_count{service="shop"}"#, 0.0),
        (r#"findings{service="shop",code="long_pauses",severity="warning"}"#, 2.0),
        (r#"server_batches_total{outcome="duplicate"}"#, 1.0),
    ] {
        assert_eq!(value(&reply.body, series), Some(expected), "{series}");
    }
    let shared = |page: &str| {
        page.lines()
            .filter(|line| !line.contains("heapgauge_server_"))
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    assert_eq!(shared(&server.replica().fetch("/metrics").body), shared(&reply.body));
}

#[test]
fn levels_come_from_running_instances_alone() {
    let mut ended = ago("ended", 0);
    ended.instance.end =
        Some(End { time_ns: ended.records.spans[0].end_ns, reason: EndReason::Exited });
    let server = Harness::with([
        ago("a", 0),
        ago("a", 20),
        ago("b", 10),
        ago("silent", 300),
        ago("gone", 3000),
        ended,
    ]);

    let page = server.fetch("/metrics").body;
    assert_eq!(value(&page, r#"memory_bytes{service="shop",area="rss"}"#), Some(190.0));
    assert_eq!(value(&page, r#"memory_limit_ratio{service="shop"}"#), Some(0.5));
    assert_eq!(value(&page, r#"instances{service="shop",state="running"}"#), Some(2.0));
    assert_eq!(value(&page, r#"instances{service="shop",state="silent"}"#), Some(1.0));

    let page = server.fetch("/metrics?per_instance=true").body;
    let of = |series: &str, instance: &str, more: &str| {
        value(&page, &format!(r#"{series}{{service="shop",instance_id="{instance}"{more}}}"#))
    };
    assert_eq!(
        [of("allocation_samples_total", "a", ""), of("allocation_samples_total", "gone", "")],
        [Some(4.0), None]
    );
    assert_eq!(
        ["a", "ended"].map(|instance| of("memory_bytes", instance, r#",area="rss""#)),
        [Some(90.0), None]
    );
}

#[test]
fn a_process_that_stops_uploading_is_detached_and_not_silent() {
    let uploaded = |instance, seconds| {
        let mut batch = ago(instance, seconds);
        batch.instance.labels.insert("pyroscope_spy".into(), "javaspy".into());
        batch
    };
    let server = Harness::with([uploaded("running", 10), uploaded("stopped", 300)]);
    let count = |state| {
        value(
            &server.fetch("/metrics").body,
            &format!(r#"instances{{service="shop",state="{state}"}}"#),
        )
    };
    assert_eq!([count("running"), count("silent")], [Some(1.0), Some(0.0)]);
    assert_eq!(server.get("instances?instance=stopped")["instances"][0]["end_reason"], "detached");
    server.send(&uploaded("stopped", 0));
    assert_eq!(count("running"), Some(2.0));
}

#[test]
fn a_services_name_stays_text() {
    let mut batch = ago("a", 0);
    batch.instance.service = r#"a"} 1\n"#.into();
    let page = Harness::with([batch]).fetch("/metrics").body;
    assert_eq!(value(&page, r#"allocation_samples_total{service="a\"} 1\\n"}"#), Some(2.0));
}

#[test]
fn one_services_unreadable_block_costs_only_its_own_findings() {
    let of = |service: &str| {
        let mut batch = ago("a", 0);
        let start_ns = batch.records.spans[0].start_ns;
        batch.records.timed.push(TimedEvent::new(
            TimedKind::Pause,
            "Full".into(),
            start_ns,
            2000 * MS,
        ));
        batch.instance.service = service.into();
        batch
    };
    let server = Harness::with([of("damaged"), of("whole")]);
    server.sql("UPDATE blocks SET data = substr(data, 1, 9) WHERE service_id = 1");
    // Findings are worked out in the background, so on a slow machine they appear only in a later
    // scrape.
    let long_pauses = r#"findings{service="whole",code="long_pauses",severity="critical"}"#;
    let scrapes = (0..100).map(|_| server.fetch("/metrics").body);
    let page = scrapes.into_iter().find(|page| value(page, long_pauses) == Some(1.0)).unwrap();
    assert_eq!(value(&page, "server_findings_skipped"), Some(1.0));
    assert_eq!(value(&page, r#"allocation_samples_total{service="damaged"}"#), Some(2.0));
}
