//! A repository that changes while it is read.

use std::fs;

use heapgauge_model::{Batcher, LossReason, TimedKind};
use tempfile::TempDir;

use super::*;
use crate::{Position, Tail};

/// A JVM that, each second, refills ten TLABs of 10,000 bytes, pauses once and flushes.
struct FakeJvm {
    folder: TempDir,
    writer: Writer,
    chunk_second: u64,
    second: u64,
    /// How far its wall clock has stepped, and the latest time that it has read from it.
    step_ns: i64,
    wall_ns: i64,
    chunk_wall_ns: i64,
}

fn at(second: u64) -> i64 {
    START_NS + (second * SECOND) as i64
}

impl FakeJvm {
    fn new() -> Self {
        let (folder, writer) = (TempDir::new().unwrap(), Writer::new(START_NS));
        let (step_ns, wall_ns, chunk_wall_ns) = (0, START_NS, START_NS);
        let mut jvm =
            Self { folder, writer, chunk_second: 0, second: 0, step_ns, wall_ns, chunk_wall_ns };
        jvm.start_chunk();
        jvm.writer.event("ThreadAllocationStatistics", &[N(0), N(0), S("main")]);
        jvm
    }

    fn start_chunk(&mut self) {
        (self.writer, self.chunk_second) = (Writer::new(self.wall_ns), self.second);
        (self.writer.start_ticks, self.chunk_wall_ns) = (self.second * SECOND, self.wall_ns);
        self.writer.header(0, 1);
        self.writer.setting(0, "InNewTLAB", "enabled", "true");
        self.save();
    }

    fn run(&mut self, seconds: u64) {
        for _ in 0..seconds {
            let start = (self.second - self.chunk_second) * SECOND;
            self.second += 1;
            self.writer.pause(start + 1, MS, self.second);
            for step in 1..=10 {
                self.writer.refill(start + step * 99 * MS, "main", 100, 10_576);
            }
            let total = N(self.second * 100_000);
            self.writer.event("ThreadAllocationStatistics", &[N(start + SECOND), total, S("main")]);
            self.wall_ns = self.wall_ns.max(at(self.second) + self.step_ns);
            self.writer.stated_length_ns = Some((self.wall_ns - self.chunk_wall_ns) as u64);
            self.writer.flush(start + SECOND);
            self.save();
        }
    }

    fn rotate(&mut self) {
        self.writer.finish((self.second - self.chunk_second) * SECOND);
        self.save();
        self.start_chunk();
    }

    /// Writes the chunk's file with two traps of a real repository: names that do not sort by time,
    /// and more bytes than the header states.
    fn save(&self) {
        fs::write(self.path(self.chunk_second), [&self.writer.bytes[..], b"\xff\xff"].concat())
            .unwrap();
    }

    fn path(&self, chunk_second: u64) -> std::path::PathBuf {
        self.folder.path().join(format!("{}.jfr", 99 - chunk_second))
    }

    fn tail(&self) -> Tail {
        Tail::new(self.folder.path().into(), START_NS..START_NS)
    }

    /// The tail of an agent that has just started a recording.
    fn resumed_tail(&self, position: Position, recorded_until_ns: i64) -> Tail {
        let started_ns = at(self.chunk_second)..at(self.second);
        Tail::resume(self.folder.path().into(), position, recorded_until_ns, started_ns)
    }
}

/// Everything that tails have given.
#[derive(Debug, Default, PartialEq)]
struct Given {
    pauses: Vec<u64>,
    samples: u64,
    bytes: f64,
    observed_seconds: f64,
    lost_seconds: Vec<(i64, i64)>,
}

impl Given {
    fn add(&mut self, windows: Vec<Batcher>) {
        for records in windows.into_iter().map(|mut batcher| batcher.take_uncut()) {
            self.pauses.extend(records.timed.iter().filter_map(|pause| pause.cycle_id));
            self.samples += records.allocations.iter().map(|record| record.samples).sum::<u64>();
            self.bytes +=
                records.allocations.iter().map(|record| record.bytes.sum).sum::<f64>().round();
            self.observed_seconds +=
                records.spans.iter().map(|s| (s.end_ns - s.start_ns) as f64 / 1e9).sum::<f64>();
            for loss in records.losses {
                assert_eq!(loss.reason, LossReason::Unobserved);
                let second = |time_ns| (time_ns - START_NS) / SECOND as i64;
                self.lost_seconds.push((second(loss.start_ns), second(loss.end_ns)));
            }
        }
    }

    fn all_of(seconds: u64) -> Self {
        let (pauses, bytes) = ((1..=seconds).collect(), seconds as f64 * 100_000.0);
        Self {
            pauses,
            samples: seconds * 10,
            bytes,
            observed_seconds: seconds as f64,
            lost_seconds: Vec::new(),
        }
    }
}

#[test]
fn every_event_comes_once_through_flushes_rotation_and_deletion() {
    let (mut jvm, mut given) = (FakeJvm::new(), Given::default());
    let mut tail = jvm.tail();
    for second in 1..=12 {
        tail.read().unwrap();
        jvm.run(1);
        if second % 4 == 0 {
            let finished = jvm.path(jvm.chunk_second);
            jvm.rotate();
            fs::remove_file(finished).unwrap();
        }
        if second % 5 == 0 {
            tail.read().unwrap();
            given.add(tail.close(at(second - 1)));
        }
    }
    tail.read().unwrap();
    assert_eq!((tail.volume().allocation_events, tail.volume().sampled.as_secs_f64()), (120, 12.0));
    given.add(tail.finish());
    assert_eq!(given, Given::all_of(12));
}

#[test]
fn a_new_tail_goes_on_exactly_where_the_last_stopped() {
    for stopped in 2..9 {
        let (mut jvm, mut given) = (FakeJvm::new(), Given::default());
        let (mut first, mut position) = (jvm.tail(), None);
        for second in 1..=10 {
            jvm.run(1);
            if second % 3 == 0 {
                jvm.rotate();
            }
            if second == stopped {
                first.read().unwrap();
                given.add(first.close(at(second - 1)));
                position = Some(first.position());
            }
        }
        let mut second = jvm.resumed_tail(position.unwrap(), at(99));
        second.read().unwrap();
        given.add(second.finish());
        assert_eq!(given, Given::all_of(10), "stopped after {stopped} s");
    }
}

#[test]
fn time_whose_chunks_are_gone_or_not_ours_is_a_loss() {
    for (deleted, recorded_until, lost, pauses) in [
        (&[0, 3][..], at(99), (2, 6), vec![1, 2, 7, 8, 9]),
        (&[], at(3), (3, 6), vec![1, 2, 3, 7, 8, 9]),
    ] {
        let (mut jvm, mut given) = (FakeJvm::new(), Given::default());
        let mut first = jvm.tail();
        jvm.run(2);
        first.read().unwrap();
        given.add(first.close(at(2)));
        for seconds in [1, 3] {
            jvm.run(seconds);
            jvm.rotate();
        }
        jvm.run(3);
        deleted.iter().for_each(|&chunk| fs::remove_file(jvm.path(chunk)).unwrap());
        let mut second = jvm.resumed_tail(first.position(), recorded_until);
        second.read().unwrap();
        given.add(second.finish());
        assert_eq!(given.observed_seconds, pauses.len() as f64);
        assert_eq!((given.lost_seconds, given.pauses), (vec![lost], pauses));
    }
}

#[test]
fn a_damaged_chunk_is_given_up_and_the_next_is_read() {
    let (mut jvm, mut given) = (FakeJvm::new(), Given::default());
    let mut tail = jvm.tail();
    jvm.run(1);
    tail.read().unwrap();
    jvm.writer.bytes.push(0);
    jvm.run(1);
    assert!(tail.read().is_err());
    jvm.rotate();
    jvm.run(1);
    tail.read().unwrap();
    given.add(tail.finish());
    assert_eq!((given.lost_seconds, given.pauses), (vec![(1, 2)], vec![1, 3]));
}

#[test]
fn a_chunk_is_held_before_it_has_a_header_and_one_that_never_gets_one_blocks_nothing() {
    let (mut jvm, mut given) = (FakeJvm::new(), Given::default());
    fs::write(jvm.path(0), b"").unwrap();
    let mut tail = jvm.tail();
    jvm.run(1);
    jvm.writer.finish(SECOND);
    jvm.save();
    fs::remove_file(jvm.path(0)).unwrap();
    fs::write(jvm.path(50), b"").unwrap();
    tail.read().unwrap();
    jvm.start_chunk();
    jvm.run(1);
    tail.hold_chunks();
    tail.read().unwrap();
    given.add(tail.finish());
    assert_eq!(given, Given::all_of(2));
}

#[test]
fn what_finishing_gave_is_not_given_again_and_an_unread_position_is_a_fresh_start() {
    let (mut jvm, mut given) = (FakeJvm::new(), Given::default());
    let mut first = jvm.tail();
    let unread = first.position();
    jvm.writer.operation(5 * MS, 1, "ZMarkStart", 4);
    jvm.run(2);
    first.read().unwrap();
    assert_eq!(first.finish().remove(0).take_uncut().timed.len(), 3);
    jvm.rotate();
    jvm.run(1);
    let resume = |position| jvm.resumed_tail(position, at(99));
    let mut second = resume(first.position());
    second.read().unwrap();
    assert_eq!(second.finish().remove(0).take_uncut().timed.len(), 1);

    let mut fresh = resume(unread);
    fresh.read().unwrap();
    given.add(fresh.finish());
    assert_eq!((given.pauses, given.lost_seconds), (vec![3], vec![]));
}

#[test]
fn chunks_are_deleted_only_if_every_recording_was_ours() {
    for (names, deleted) in
        [(&["ours-1", "ours-2"][..], true), (&["ours-1", "mine"], false), (&[], false)]
    {
        let mut jvm = FakeJvm::new();
        for name in names {
            jvm.writer.event("ActiveRecording", &[S(name)]);
        }
        jvm.run(1);
        let mut tail = jvm.tail();
        tail.read().unwrap();
        tail.delete_chunks_if_all_from("ours-");
        assert_eq!(!jvm.path(0).exists(), deleted, "{names:?}");
    }
}

#[test]
fn our_safepoints_are_labelled_and_a_cycle_that_is_cut_off_keeps_its_pauses() {
    let mut jvm = FakeJvm::new();
    let mut tail = jvm.tail();
    tail.expect_own_safepoints(START_NS, START_NS + 50);
    jvm.writer.operation(10, 1, "JFRCheckpoint", 1).operation(20, 1, "ThreadDump", 2);
    jvm.writer.operation(90, 1, "JFRCheckpoint", 3).operation(95, 1, "ZMarkStart", 4).flush(100);
    jvm.save();
    tail.read().unwrap();
    let timed = tail.finish().remove(0).take_uncut().timed;
    assert_eq!(
        timed.iter().map(|event| (event.kind, event.name.as_str())).collect::<Vec<_>>(),
        [
            (TimedKind::Safepoint, "JFRCheckpoint (heapgauge)"),
            (TimedKind::Safepoint, "ThreadDump"),
            (TimedKind::Safepoint, "JFRCheckpoint"),
            (TimedKind::Pause, "ZMarkStart"),
        ]
    );
}

const HOUR_NS: i64 = 3_600 * SECOND as i64;

#[test]
fn a_step_of_the_jvms_clock_changes_nothing() {
    for step_ns in [HOUR_NS, -HOUR_NS] {
        let (mut jvm, mut given) = (FakeJvm::new(), Given::default());
        let mut tail = jvm.tail();
        for second in 1..=12 {
            jvm.step_ns = if second > 4 { step_ns } else { 0 };
            jvm.run(1);
            tail.read().unwrap();
            assert_eq!(tail.flushed_ns(), at(second));
            assert_eq!(tail.jvm_clock_stopped_at_ns(), (jvm.step_ns < 0).then_some(at(4)));
            if second % 3 == 0 {
                jvm.rotate();
                given.add(tail.close(at(second - 1)));
            }
        }
        given.add(tail.finish());
        assert_eq!(given, Given::all_of(12), "{step_ns}");
    }
}

#[test]
fn after_a_step_of_both_clocks_events_follow_the_new_time_and_the_step_is_not_observed() {
    let clocks: [fn() -> i64; 2] = [|| at(5) + HOUR_NS, || at(5) - HOUR_NS];
    for now_ns in clocks {
        let (mut jvm, mut given) = (FakeJvm::new(), Given::default());
        let mut tail = jvm.tail();
        jvm.run(4);
        tail.read().unwrap();
        jvm.step_ns = now_ns() - at(5);
        tail.follow_clock_step(now_ns);
        for second in 5..=12 {
            jvm.run(1);
            if second == 8 {
                jvm.rotate();
            }
            tail.read().unwrap();
            assert_eq!(tail.flushed_ns(), at(second) + jvm.step_ns);
        }
        given.add(tail.finish());
        assert!((given.bytes / 1_200_000.0 - 1.0).abs() < 0.02, "{given:?}");
        assert_eq!(Given { bytes: 1_200_000.0, ..given }, Given::all_of(12));
    }
}

#[test]
fn a_jvm_whose_clock_is_wrong_from_the_start_is_put_on_ours() {
    let (mut jvm, ours_ns) = (FakeJvm::new(), START_NS - HOUR_NS);
    let mut tail = Tail::new(jvm.folder.path().into(), ours_ns..ours_ns);
    jvm.run(2);
    tail.read().unwrap();
    assert_eq!(tail.finish().remove(0).take_uncut().timed[0].start_ns, ours_ns + 1);
}

#[test]
fn the_time_before_sampling_starts_is_not_observed() {
    let mut jvm = FakeJvm::new();
    jvm.writer = Writer::new(START_NS);
    jvm.writer.setting(700 * MS, "InNewTLAB", "enabled", "true").flush(SECOND);
    jvm.save();
    let mut tail = jvm.tail();
    tail.read().unwrap();
    let span = tail.close(at(1)).remove(0).take_uncut().spans[0];
    assert_eq!((span.end_ns - span.start_ns, span.duty_cycle), (300 * MS as i64, 1.0));
}
