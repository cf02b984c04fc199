//! Leaks and growth in `/metrics` that five minutes of data do not show.

use heapgauge_model::*;

use crate::batches::*;
use crate::harness::{Harness, MINUTE};

const MIB: f64 = 1_048_576.0;
const HOUR: i64 = 3600;

/// The present, in the seconds that batches are written in.
fn now() -> i64 {
    jiff::Timestamp::now().as_second() - 1_700_000_000
}

/// An instance with a heap of 8,000 MiB, which has run for `age` seconds and still does.
fn running(id: &str, age: i64, fill: impl FnOnce(&mut Records, i64)) -> Batch {
    let now = now();
    let mut batch = batch(id, now - age..now, |records| {
        records.readings.push(Reading::gauge("heap_max_bytes", at(now - age), 8000.0 * MIB));
        fill(records, now);
    });
    batch.instance.started_ns = at(now - age);
    batch
}

/// An instance that had a full view of its heap every `apart` seconds, the last of them ten minutes
/// ago. One origin holds 100 MiB, and 100 MiB more at each of the last `rising` views.
fn leaking(id: &str, age: i64, apart: i64, rising: i64) -> Batch {
    running(id, age, |records, now| {
        records.spans[0].list(ProfileKind::Live);
        for back in 0..(age - 600) / apart {
            let (second, mib) = (now - 600 - back * apart, 100 * (1 + (rising - back).max(0)));
            records.allocations.push(Allocation {
                kind: ProfileKind::Live,
                age: AgeBucket::of((second - (now - age)) as u64 * 1_000_000_000),
                ..allocation(second, "Shop.remember", "long[]", 1024, mib as u64)
            });
        }
    })
}

/// Scrapes until these are the open findings, each as its code, severity and count. They are worked
/// out in the background, so how many scrapes that takes depends on the machine.
#[track_caller]
fn wait_for(server: &Harness, expected: &[&str]) {
    let mut open = Vec::new();
    for _ in 0..600 {
        let page = server.fetch("/metrics").body;
        let lines = page.lines().filter(|line| line.starts_with("heapgauge_findings{"));
        let words = lines.map(|line| Vec::from_iter(line.split('"')));
        open = words.map(|words| format!("{} {}{}", words[3], words[5], &words[6][1..])).collect();
        if open == expected {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    panic!("open: {open:?}, expected: {expected:?}");
}

#[test]
fn a_leak_is_open_however_rare_its_views_and_however_late_it_began() {
    let server = Harness::with([
        leaking("minutes-apart", HOUR, 600, 5),
        leaking("hours-apart", 20 * HOUR, 4 * HOUR, 4),
        leaking("days-apart", 120 * HOUR, 24 * HOUR, 4),
        leaking("began-late", 48 * HOUR, 600, 6),
        leaking("level", 20 * HOUR, HOUR, 0),
    ]);
    wait_for(&server, &["heap_leak warning 4"]);
    // A server that has just started finds the same in the roll-ups.
    (0..2).for_each(|_| server.pass(MINUTE));
    wait_for(&server.replica(), &["heap_leak warning 4"]);
}

#[test]
fn a_leak_closes_when_its_instance_ends() {
    let server = Harness::with(["a", "b"].map(|id| leaking(id, 3 * HOUR, 1200, 8)));
    wait_for(&server, &["heap_leak warning 2"]);
    let mut last = batch("a", now()..now() + 1, |_| {});
    last.instance.end = Some(End { time_ns: at(now() + 1), reason: EndReason::Exited });
    server.send(&last);
    wait_for(&server, &["heap_leak warning 1"]);
}

#[test]
fn slow_growth_is_open_and_an_old_pause_or_deadlock_is_not() {
    let server = Harness::with([running("a", 5 * HOUR, |records, now| {
        for step in 0..30 {
            let (time_ns, mib) = (at(now - 5 * HOUR + step * 600), step as f64);
            records.readings.extend([
                Reading::gauge("heap_live_bytes", time_ns, (3000.0 + 80.0 * mib) * MIB),
                Reading::gauge("direct_buffer_bytes", time_ns, 10.0 * mib * MIB),
                Reading::gauge("rss_bytes", time_ns, 9000.0 * MIB),
            ]);
        }
        records.timed.push(pause(now - 900, 2000 * MS));
        records.timed.push(timed(TimedKind::Deadlock, "Lock", now - 900, MS));
    })]);
    wait_for(&server, &["heap_growth warning 1", "native_growth info 1"]);
}
