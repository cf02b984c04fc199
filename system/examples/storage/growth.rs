//! Grows one thing at a time, and times a dashboard's queries for the last 15 minutes of one JVM.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use heapgauge_model::{Batch, SLICE_NS};
use rustix::process::Signal;

use crate::load::{Program, SLICES_PER_HOUR, jvm, slices};
use crate::subject::{Subject, message};

const DAY: i64 = 24 * SLICES_PER_HOUR;

/// The slices that are asked about. Everything that is grown lies before them.
const RECENT: Range<i64> = 10 * DAY + 7..10 * DAY + 187;

/// The samples in a batch of a lightly loaded JVM.
const LIGHT: usize = 100;

pub fn measure(program: &Program, postgres: Option<&str>) {
    println!("| What | Server's peak memory | Flame graph | Table | Timeline | Pauses |");
    println!("|---|---|---|---|---|---|");
    let start = || {
        let subject = Subject::start(postgres);
        subject.fill(RECENT.map(|slice| message(&program.slice(&jvm("shop", 0), slice))));
        subject
    };
    let light = |number, sequence: i64, slice: i64| {
        program.batch(&jvm("shop", number), sequence as u32, slices(slice..slice + 1), LIGHT)
    };
    // One light batch every five minutes stands in for the past, so that a run takes minutes.
    grow(start(), "days stored", &[1, 10], |days| {
        (days.start * 288..days.end * 288).map(move |step| light(0, step, step * 60))
    });
    // A second step shows whether the cache of stored stacks stops growing.
    grow(start(), "distinct stacks", &[20_000, 200_000, 2_000_000], |stacks| {
        let release = |number| Program::new(2 + number as u64).slice(&jvm("shop", 0), number);
        // A slice has about 1,400 of its program's stacks.
        (stacks.start / 1400..stacks.end / 1400).map(release)
    });
    grow(start(), "dead instances", &[1000, 10_000], |dead| {
        dead.map(move |number| light(1 + number as usize, 0, number))
    });

    let subject = start();
    subject.wait_for_roll_ups();
    for (round, (agents, samples, load)) in
        [(100, LIGHT, "light"), (1000, LIGHT, "light"), (100, 10_000, "standard")]
            .into_iter()
            .enumerate()
    {
        let agent = |number: usize| {
            let jvm = jvm(&format!("service-{round}-{}", number / 10), number);
            let batch = |slice| {
                message(&program.batch(&jvm, slice as u32, slices(slice..slice + 1), samples))
            };
            let slice = Duration::from_nanos(SLICE_NS as u64);
            let pauses = [slice * number as u32 / agents as u32].into_iter().chain([slice; 7]);
            stream::iter(pauses.zip((0..8).map(batch).collect::<Vec<_>>())).then(
                async |(pause, message)| {
                    tokio::time::sleep(pause).await;
                    message
                },
            )
        };
        let streams = (0..agents).map(agent).collect();
        thread::scope(|scope| {
            let sending = scope.spawn(|| subject.runtime.block_on(subject.stream(streams)));
            // The first batches, which bring the stacks, are past by then.
            thread::sleep(Duration::from_secs(25));
            report(&subject, &format!("{agents} {load} agents sending"));
            assert!(!sending.is_finished(), "the queries outlasted the load");
        });
        let stored = format!(
            "SELECT CAST(sum(batches) AS BIGINT) FROM instances JOIN services USING (service_id)
                              WHERE services.name LIKE 'service-{round}-%'"
        );
        assert_eq!(subject.number(&stored), 8 * agents as i64);
    }
}

/// Reports at each of these amounts of something.
fn grow<Batches: Iterator<Item = Batch>>(
    mut subject: Subject,
    what: &str,
    amounts: &[i64],
    batches: impl Fn(Range<i64>) -> Batches,
) {
    for (&stored, &amount) in [0].iter().chain(amounts).zip(amounts) {
        subject.fill(batches(stored..amount).map(|batch| message(&batch)));
        subject.wait_for_roll_ups();
        report(&subject, &format!("{amount} {what}"));
    }
    // This tells the cost of holding that much from the cost of having received it.
    subject.server.stop(Signal::TERM).exited(0);
    subject.server.restart();
    report(&subject, "The same, after a restart");
}

fn report(subject: &Subject, what: &str) {
    let [from, to] = [slices(RECENT).start, slices(RECENT).end].map(|ns| ns / 1_000_000);
    let times = ["flamegraph?", "allocations?", "series?metric=objects&", "gc/pauses?"]
        .map(|route| subject.time(&format!("{route}service=shop&from={from}&to={to}"), 7))
        .map(|seconds| format!("{:.0} ms", seconds * 1e3));
    println!("| {what} | {} MiB | {} |", subject.peak_mebibytes(), times.join(" | "));
}
