//! Queries over a long history and over many JVMs, all with the standard load.

use std::ops::Range;
use std::time::Instant;

use heapgauge_model::SLICE_NS;
use heapgauge_system::http_get;
use heapgauge_system::jvm::{median, number};

use crate::copies::{DAY_NS, Fleet, HOUR_NS, MINUTE_NS, with_one_hour};
use crate::load::{Program, START_NS};
use crate::subject::now_ns;

/// The data end part of the way through an hour and a minute, as live data do.
const END_NS: i64 = START_NS + 20 * DAY_NS + 37 * MINUTE_NS + 6 * SLICE_NS;

fn parameters(time: &Range<i64>) -> String {
    format!("from={}&to={}", time.start / 1_000_000, time.end / 1_000_000)
}

fn milliseconds(seconds: f64) -> String {
    format!("{:.0} ms", seconds * 1e3)
}

/// One JVM's 14 days, with all that the default retention keeps.
pub fn history(program: &Program, postgres: Option<&str>) {
    let subject = with_one_hour(program, postgres);
    let fleet = Fleet {
        name: "shop",
        jvms: 1,
        time: (END_NS - 14 * DAY_NS) / HOUR_NS * HOUR_NS..END_NS,
        keep: "true".into(),
    };
    fleet.copy_into(&subject);
    let (hour, day) = (END_NS - HOUR_NS..END_NS, END_NS - DAY_NS..END_NS);
    let total = subject.server.get(&format!("allocations?service=shop-0&{}", parameters(&day)));
    assert_eq!(number(&total["total"]["samples"]), fleet.samples(&day));

    println!("| | 1 hour | 1 day | 14 days | 14 days over 1 hour |\n|---|---|---|---|---|");
    for route in [
        "findings?",
        "gc/pauses?",
        "counters?",
        "locks?",
        "flamegraph?",
        "events?sort=duration&",
        "gc/mmu?",
    ] {
        let [hour, day, all] = [&hour, &day, &fleet.time]
            .map(|time| subject.time(&format!("{route}service=shop-0&{}", parameters(time)), 9));
        let times = [hour, day, all].map(milliseconds).join(" | ");
        println!("| `{route}` | {times} | {:.1}x |", all / hour);
    }
    for (level, ms) in [("slices", 5000), ("minutes", 60_000), ("hours", 3_600_000)] {
        let select = format!(
            "SELECT sum(length(data)) FROM blocks WHERE service_id = 1 AND resolution_ms = {ms}"
        );
        println!("A day of {level}: {} MB", 24 * subject.number(&select) / 1_000_000);
    }
}

/// What the dashboard's Overview asks of 200 JVMs.
pub fn overview(program: &Program, postgres: Option<&str>) {
    let subject = with_one_hour(program, postgres);
    let (quarter, day) = (END_NS - 15 * MINUTE_NS..END_NS, END_NS - DAY_NS..END_NS);
    // All of a day would be 200 GB. This leaves out what none of these queries can read:
    // allocations by stack or thread, and the finer blocks far from an end of a range.
    let near = |ns: i64| {
        format!(
            "(at > {} AND at < {} OR at > {})",
            day.start - ns,
            day.start + ns,
            quarter.start - ns
        )
    };
    let keep = format!(
        "kind NOT IN ('allocations', 'threads') AND (resolution_ms = 3600000 OR {}
         OR resolution_ms = 60000 AND (kind LIKE '%totals' OR {}))",
        near(MINUTE_NS),
        near(HOUR_NS)
    );
    let fleet =
        Fleet { name: "shop", jvms: 200, time: day.start / HOUR_NS * HOUR_NS..END_NS, keep };
    fleet.copy_into(&subject);

    println!("| | 15 minutes | 1 day |\n|---|---|---|");
    let ranges = [(&quarter, "15s"), (&day, "1h")];
    for (time, _) in ranges {
        let total =
            subject.server.get(&format!("allocations?group_by=service&{}", parameters(time)));
        assert_eq!(number(&total["total"]["samples"]), fleet.samples(time));
    }
    let queries = [
        "series?metric=bytes",
        "series?metric=gc_pauses",
        "allocations?",
        "gc/pauses?",
        "locks?",
        "findings?",
    ];
    let route = |query: &str, (time, step): (&Range<i64>, &str)| match query {
        "findings?" => format!("{query}{}", parameters(time)),
        _ if query.starts_with("series") => {
            format!("{query}&step={step}&group_by=service&{}", parameters(time))
        }
        _ => format!("{query}group_by=service&{}", parameters(time)),
    };
    for query in queries {
        let times = ranges.map(|range| milliseconds(subject.time(&route(query, range), 3)));
        println!("| `{query}` | {} |", times.join(" | "));
    }
    let together = |range| {
        let (started, subject) = (Instant::now(), &subject);
        std::thread::scope(|scope| {
            queries
                .into_iter()
                .for_each(|query| drop(scope.spawn(move || subject.time(&route(query, range), 1))));
        });
        started.elapsed().as_secs_f64()
    };
    let times = ranges
        .map(|range| milliseconds(median(vec![together(range), together(range), together(range)])));
    println!("| All six at once | {} |", times.join(" | "));
    println!("The server peaked at {} MiB.", subject.peak_mebibytes());
}

/// `/metrics` with 1,000 running JVMs.
pub fn metrics(program: &Program, postgres: Option<&str>) {
    let subject = with_one_hour(program, postgres);
    let end_ns = now_ns() / MINUTE_NS * MINUTE_NS + 6 * SLICE_NS;
    let keep =
        format!("kind NOT IN ('allocations', 'threads') AND at > {}", end_ns - 7 * MINUTE_NS);
    Fleet { name: "shop", jvms: 1000, time: end_ns - 6 * SLICE_NS - 6 * MINUTE_NS..end_ns, keep }
        .copy_into(&subject);
    // Copying took a while, so the instances are marked as just seen to count as running.
    subject.execute(&format!(
        "UPDATE instances SET last_seen_ns = {} WHERE service_id > 1",
        now_ns() + 10 * MINUTE_NS
    ));

    let scrape = || {
        let started = Instant::now();
        let (_, page) = http_get(&format!("{}/metrics", subject.server.url()));
        assert_eq!(page.matches(r#"state="running"} 10"#).count(), 100);
        (started.elapsed().as_secs_f64(), page.matches(r#"code="lock_contention""#).count())
    };
    let began = Instant::now();
    while scrape().1 < 100 {
        std::thread::sleep(std::time::Duration::from_millis(500));
    }
    let ready_seconds = began.elapsed().as_secs_f64();
    let seconds = (0..40).map(|_| scrape()).inspect(|(_, findings)| assert_eq!(*findings, 100));
    let seconds: Vec<_> = seconds.map(|(seconds, _)| seconds).collect();
    let slowest = milliseconds(seconds.iter().copied().fold(0.0, f64::max));
    println!(
        "A scrape with findings takes {}, and the slowest of 40 took {slowest}. The first findings took {ready_seconds:.1} s.",
        milliseconds(median(seconds))
    );
}
