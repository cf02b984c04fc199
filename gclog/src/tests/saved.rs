//! Logs as people really have them (wrapped, rotated, cut short or damaged) must give the same
//! events as clean ones.

use heapgauge_model::TimedKind::Pause;
use heapgauge_model::limits;
use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Imported, SEEDS, WRITTEN_NS, end_ns, read, read_files};

const STARTED_MS: i64 = 1_790_000_000_000;

/// The lines of a JVM whose pauses end 3 s apart and have these lengths. Each bit of `decorators`
/// switches one decorator on.
fn lines(lengths_us: &[u64], is_jdk8: bool, decorators: u16) -> Vec<String> {
    let line = |(id, us): (usize, &u64)| {
        let ms = 3000 * (id as i64 + 1);
        let date = Timestamp::from_millisecond(STARTED_MS + ms)
            .unwrap()
            .strftime("%FT%T%.3f+0000")
            .to_string();
        if is_jdk8 {
            let date = if decorators & 1 == 1 { date + ": " } else { String::new() };
            return format!(
                "{date}{}.000: [GC (Allocation Failure) \nDesired survivor size 9 bytes\n\
                 [PSYoungGen: 9K->1K(9K)] 19K->11K(64K), 0.{us:06}0 secs] [Times: real=0.01 secs] ",
                ms / 1000
            );
        }
        let all = [
            date,
            format!("{}.000s", ms / 1000),
            format!("{}ms", STARTED_MS + ms),
            format!("{ms}ms"),
            format!("{}ns", ms * 1_000_000),
            "web-1.example".into(),
            "4711".into(),
            "info ".into(),
            "gc   ".into(),
        ];
        let chosen = all.iter().enumerate().filter(|(bit, _)| decorators >> bit & 1 == 1);
        let start: String = chosen.map(|(_, field)| format!("[{field}]")).collect();
        format!(
            "{start} GC({id}) Pause Young (Allocation Failure) 19M->11M(64M) {}.{:03}ms",
            us / 1000,
            us % 1000
        )
    };
    lengths_us.iter().enumerate().map(line).collect()
}

fn lengths_us(log: &Imported) -> Vec<u64> {
    log.events(Pause).map(|pause| pause.duration_ns / 1000).collect()
}

fn wrap(line: &str, style: u8) -> String {
    let time = "2026-12-29T17:00:00.123456789Z";
    let (head, tail) = line.split_at(line.len() / 2);
    match style {
        0 => format!("{line}\r\n"),
        1 => format!("{time} stdout F {line}\n"),
        2 => format!("{time} stdout P {head}\n{time} stdout F {tail}\n"),
        3 => format!(
            "{}\n",
            serde_json::json!({"log": format!("{line}\n"), "stream": "stdout", "time": time})
        ),
        4 => format!("Dec 29 17:00:00 web java[4711]: {line}\n"),
        5 => format!("[pod/shop-1/app] {time} {line}\n"),
        6 => format!(
            "{line}\n[2020-01-01T00:00:00.000+0000] INFO [main] Pause in orders [1, 2] <b>\n"
        ),
        _ => format!("shop-1  | {}\n", line.replace(".0", ",0")),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 400, ..Default::default() })]

    #[test]
    fn any_decorators_and_any_wrapping_give_the_same_pauses(
        expected in prop::collection::vec(1..999_999_u64, 1..12), is_jdk8: bool, decorators in 0..512_u16, style in 0..8_u8,
    ) {
        let clean = lines(&expected, is_jdk8, decorators).join("\n");
        let log = read(&clean.lines().map(|line| wrap(line, style)).collect::<String>());
        prop_assert_eq!((lengths_us(&log), log.summary.unreadable(), log.instances()), (expected, 0, 1));
    }

    #[test]
    fn rotated_files_in_any_order_give_what_one_file_does(
        expected in prop::collection::vec(200..999_999_u64, 12), is_jdk8: bool, decorators in 2..4_u16,
        order in Just(vec![0, 1, 2, 3]).prop_shuffle(),
    ) {
        let all = lines(&expected, is_jdk8, decorators);
        let files: Vec<_> = order.iter().map(|index| all[3 * index..][..3].join("\n")).collect();
        let (parts, whole) = (read_files(&files, None), read(&all.join("\n")));
        prop_assert_eq!(Vec::from_iter(parts.events(Pause)), Vec::from_iter(whole.events(Pause)));
        prop_assert_eq!((parts.instances(), parts.observed_ns(Pause)), (1, whole.observed_ns(Pause)));
    }

    #[test]
    fn a_cut_copy_covers_no_pause_that_it_lacks(seed in 0..SEEDS.len(), cut in 0.0..1.0) {
        let text = SEEDS[seed];
        let (short, long) = (read(&text[..(text.len() as f64 * cut) as usize]), read(text));
        let spans = short.batches.iter().flat_map(|batch| &batch.records.spans);
        let covered_ns = spans.map(|span| span.end_ns).max().unwrap_or(0);
        let later = long.events(Pause).filter(|pause| end_ns(pause) > covered_ns);
        let together: Vec<_> = short.events(Pause).chain(later).map(|pause| pause.duration_ns / 1000).collect();
        prop_assert_eq!(together, lengths_us(&long));
    }

    #[test]
    fn damage_gives_valid_batches(
        seed in 0..SEEDS.len(), edits in prop::collection::vec((0.0..1.0, 0..40_usize, "[0-9]{0,21}|[\\[\\]()\n<>:,.é-]{1,3}"), 1..30),
    ) {
        let mut text = SEEDS[seed].as_bytes().to_vec();
        for (place, length, new) in edits {
            let start = (text.len() as f64 * place) as usize;
            text.splice(start..(start + length % 8).min(text.len()), new.bytes());
        }
        let log = read_files(&[text], None);
        prop_assert!(log.events(Pause).count() <= SEEDS[seed].lines().count());
    }
}

#[test]
fn a_log_with_uptimes_alone_says_where_its_start_came_from() {
    let text = lines(&[1000, 2000], false, 2).join("\n");
    let by_file = read(&text);
    assert_eq!(by_file.events(Pause).map(end_ns).last(), Some(WRITTEN_NS));
    assert!(
        by_file.summary.notes()[0]
            .contains("2027-01-15T07:59:54Z, from the time that the file was last written")
    );
    let by_flag = read_files(&[text], Some(WRITTEN_NS));
    assert_eq!(by_flag.batches[0].instance.started_ns, WRITTEN_NS);
    assert!(by_flag.summary.notes()[0].contains("the start time that was given"));
    assert_eq!(by_flag.batches[0].name, by_file.batches[0].name);
}

#[test]
fn a_restart_in_the_middle_is_another_instance_that_comes_after() {
    for is_jdk8 in [false, true] {
        let log = read(
            &[lines(&[1000, 2000], is_jdk8, 2), lines(&[3000], is_jdk8, 2)].concat().join("\n"),
        );
        assert_eq!((lengths_us(&log), log.instances()), (vec![1000, 2000, 3000], 2));
        assert!(log.events(Pause).map(end_ns).is_sorted());
        assert_eq!(log.events(Pause).map(end_ns).last(), Some(WRITTEN_NS));
    }
}

#[test]
fn the_time_of_a_missing_file_is_not_observed() {
    let all = lines(&[1000; 30], false, 3);
    let log = read_files(&[all[20..].join("\n"), all[..10].join("\n")], None);
    assert_eq!((log.instances(), log.observed_ns(Pause) / 1_000_000_000), (1, 2 * 27));
}

#[test]
fn a_log_with_no_times_has_pauses_and_no_rates() {
    let log = read(&lines(&[1000, 2000], false, 0).join("\n"));
    assert_eq!((lengths_us(&log), log.observed_ns(Pause)), (vec![1000, 2000], 0));
    assert!(log.summary.notes().concat().contains("no times at all"));
}

#[test]
fn a_long_log_comes_in_small_batches_whatever_its_lines() {
    let junk = "x".repeat(200_000) + "\n" + &"\0".repeat(200_000);
    let log = read(&(junk + &lines(&[1000; 5000], false, 3).join("\n")));
    assert_eq!(log.events(Pause).count(), 5000);
    assert!(log.batches.len() > 3);
    assert!(
        log.batches.iter().all(|batch| batch.records.event_count() < limits::RECORDS as u64 / 2)
    );
}
