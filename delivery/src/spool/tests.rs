use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use heapgauge_model::{
    Batch, BatchName, Instance, Origin, Reading, Records, SLICE_NS, Span, TimedEvent, TimedKind,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::{TempDir, tempdir};

use super::*;

const FILE: u64 = 4096;
const LIVE: Origin = Origin::Run(7);

fn batch(origin: Origin, sequence: u32) -> Batch {
    let instance = Instance {
        service: "shop".into(),
        id: "a".into(),
        labels: Default::default(),
        started_ns: 0,
        end: None,
    };
    let readings = vec![Reading::gauge("rss_bytes", i64::from(sequence) + 10, 1.0)];
    let records = Records { readings, ..Records::default() };
    Batch { name: BatchName::new(origin, sequence), instance, records }
}

fn spool_with(origin: Origin, count: u32, limit: u64) -> (TempDir, Spool) {
    let root = tempdir().unwrap();
    let mut spool = Spool::open(root.path(), limit).unwrap();
    (0..count).for_each(|sequence| spool.push_evicting(SpoolFile::new(&batch(origin, sequence))));
    (root, spool)
}

/// Acknowledges everything, and returns it in the order that it was sent.
fn drain(spool: &mut Spool) -> Vec<Batch> {
    std::iter::from_fn(|| {
        let (key, batch) = spool.check_out_newest()?;
        spool.stored(key);
        Some(batch.unpack().unwrap())
    })
    .collect()
}

fn names(batches: &[Batch]) -> Vec<(u32, u32)> {
    batches.iter().map(|batch| (batch.name.sequence, batch.name.lost)).collect()
}

fn files(folder: PathBuf) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let batches: BTreeSet<_> = paths.filter(|path| path.extension().is_some()).collect();
    batches.into_iter().collect()
}

#[test]
fn the_newest_batch_goes_first_and_acknowledged_files_are_deleted() {
    let (root, mut spool) = spool_with(LIVE, 3, u64::MAX);
    assert_eq!(drain(&mut spool), [2, 1, 0].map(|sequence| batch(LIVE, sequence)));
    assert_eq!(files(root.path().join("0")).len(), 0);
}

#[test]
fn evicted_batches_become_one_notice_that_survives_a_restart() {
    let (root, spool) = spool_with(LIVE, 10, 2 * FILE);
    assert_eq!(spool.tally().lost, 8);
    assert_eq!(files(root.path().join("0")).len(), 3);
    drop(spool);

    let sent = drain(&mut Spool::open(root.path(), 2 * FILE).unwrap());
    assert_eq!(names(&sent), [(9, 0), (8, 0), (0, 8)]);
    let losses = sent[2].records.losses.iter().map(|loss| (loss.start_ns, loss.events));
    assert!(losses.eq((10..18).map(|time| (time, 1))));
}

#[test]
fn a_lost_batch_leaves_a_gap_of_its_own_slice_however_long_its_waits() {
    let (root, mut lost) = (tempdir().unwrap(), batch(LIVE, 0));
    let (start_ns, end_ns) = (11 * SLICE_NS, 12 * SLICE_NS);
    lost.records = Records {
        spans: vec![Span { start_ns, end_ns, ..Span::default() }],
        timed: vec![TimedEvent::new(TimedKind::Cycle, "Old".into(), SLICE_NS, end_ns as u64 - 1)],
        ..Records::default()
    };
    let mut spool = Spool::open(root.path(), FILE).unwrap();
    [lost, batch(LIVE, 1)].iter().for_each(|batch| spool.push_evicting(SpoolFile::new(batch)));
    let loss = drain(&mut spool)[1].records.losses[0];
    assert_eq!((loss.start_ns, loss.end_ns), (start_ns, end_ns));
}

#[test]
fn an_evicted_batch_from_a_recording_leaves_no_notice() {
    let (_root, mut spool) = spool_with(Origin::Chunk(1), 3, FILE);
    assert_eq!(names(&drain(&mut spool)), [(2, 0)]);
}

#[test]
fn a_refused_batch_is_set_aside_and_reported_as_lost() {
    let (root, mut spool) = spool_with(LIVE, 2, u64::MAX);
    let (key, _) = spool.check_out_newest().unwrap();
    spool.refused(key, "no");
    let sent = drain(&mut spool);
    assert_eq!(names(&sent), [(0, 0), (1, 1)]);
    assert_eq!(sent[1].records.losses[0].reason.as_str(), "refused");
    assert_eq!(files(root.path().join("refused")).len(), 1);
    assert_eq!(spool.tally(), Tally { stored: 1, refused: 1, ..Tally::default() });
}

#[test]
fn a_damaged_file_does_not_block_the_others() {
    let (root, mut spool) = spool_with(LIVE, 3, u64::MAX);
    let files = files(root.path().join("0"));
    let torn = fs::read(&files[2]).unwrap();
    fs::write(&files[2], &torn[..torn.len() - 3]).unwrap();
    fs::write(&files[1], "garbage").unwrap();

    let sent = drain(&mut spool);
    assert_eq!(names(&sent), [(0, 0), (2, 1)]);
    assert_eq!(sent[1].records.losses[0].reason.as_str(), "spool_damaged");
    assert_eq!(spool.tally().lost, 2);
}

#[test]
fn a_whole_batch_behind_a_damaged_head_is_sent_or_counted() {
    let (root, mut spool) = spool_with(LIVE, 3, 3 * FILE);
    for (file, at) in files(root.path().join("0")).iter().zip([0, 7, 20]) {
        let mut bytes = fs::read(file).unwrap();
        bytes[at] ^= 0x55;
        fs::write(file, bytes).unwrap();
    }
    spool.push_evicting(SpoolFile::new(&batch(LIVE, 3)));
    let sent = drain(&mut spool);
    assert_eq!(sent[..3], [3, 2, 1].map(|sequence| batch(LIVE, sequence)));
    assert_eq!(names(&sent[3..]), [(0, 1)]);
}

#[test]
fn a_batch_or_a_notice_with_a_damaged_version_is_sent_and_deleted() {
    for version in [[0, 0], [2, 0], [0x41, 0], [1, 0x80]] {
        let (root, spool) = spool_with(LIVE, 2, FILE);
        drop(spool);
        for file in files(root.path().join("0")) {
            let mut bytes = fs::read(&file).unwrap();
            bytes[4..6].copy_from_slice(&version);
            fs::write(file, bytes).unwrap();
        }
        let sent = drain(&mut Spool::open(root.path(), FILE).unwrap());
        assert_eq!(names(&sent), [(1, 0), (0, 1)], "{version:?}");
        assert_eq!(sent[0], batch(LIVE, 1));
        assert_eq!(files(root.path().join("0")).len(), 0);
    }
}

#[test]
fn an_unreadable_file_is_kept_only_if_a_later_release_can_have_its_version() {
    for (version, kept) in [(2u16, 1), (255, 1), (0, 0), (256, 0)] {
        let (root, mut spool) = spool_with(LIVE, 1, u64::MAX);
        let file = files(root.path().join("0")).remove(0);
        let clean = fs::read(&file).unwrap();
        let head = file::write_notice(&file::read_notice(&clean).unwrap().unwrap());
        let other = [b"HGSP", &version.to_le_bytes()[..], &head[6..], b"another encoding"].concat();
        fs::write(&file, &other).unwrap();
        assert!(drain(&mut spool).is_empty());
        assert_eq!((spool.len(), spool.tally().lost), (kept, 1 - kept as u64), "{version}");
        assert_eq!(fs::read(&file).ok(), (kept == 1).then_some(other));
    }
}

#[test]
fn a_file_that_cannot_be_read_for_now_is_not_evicted_uncounted() {
    let (root, mut spool) = spool_with(LIVE, 2, 2 * FILE);
    let (oldest, away) = (files(root.path().join("0")).remove(0), root.path().join("away"));
    fs::rename(&oldest, &away).unwrap();
    fs::create_dir(&oldest).unwrap();
    spool.push_evicting(SpoolFile::new(&batch(LIVE, 2)));
    fs::remove_dir(&oldest).unwrap();
    fs::rename(away, oldest).unwrap();
    spool.check_in_all();
    assert_eq!(names(&drain(&mut spool)), [(2, 0), (0, 0), (1, 1)]);
}

#[test]
fn a_file_that_cannot_be_read_for_now_or_by_this_release_is_kept() {
    let (root, mut spool) = spool_with(LIVE, 3, u64::MAX);
    let files = files(root.path().join("0"));
    let [_, later, locked] = [0, 1, 2].map(|index| fs::read(&files[index]).unwrap());
    fs::write(&files[1], [b"HGSP\x02\0a new field", &later[6..]].concat()).unwrap();
    fs::remove_file(&files[2]).unwrap();
    fs::create_dir(&files[2]).unwrap();
    assert_eq!(names(&drain(&mut spool)), [(0, 0)]);
    assert!(spool.unreadable().unwrap().ends_with("its format is 2, and this agent reads 1"));

    fs::remove_dir(&files[2]).unwrap();
    fs::write(&files[2], locked).unwrap();
    spool.check_in_all();
    assert_eq!(names(&drain(&mut spool)), [(2, 0)]);
    assert_eq!((spool.len(), spool.tally().lost), (1, 0));
}

#[test]
fn a_batch_that_cannot_be_written_is_still_reported() {
    let (root, mut spool) = spool_with(LIVE, 0, u64::MAX);
    fs::rename(root.path().join("0"), root.path().join("away")).unwrap();
    (0..2).for_each(|sequence| spool.push_evicting(SpoolFile::new(&batch(LIVE, sequence))));
    assert_eq!(names(&drain(&mut spool)), [(0, 2)]);
}

#[test]
fn a_file_that_a_killed_agent_had_half_written_is_removed() {
    let (root, spool) = spool_with(LIVE, 1, u64::MAX);
    let draft = root.path().join("0/draftAb12Cd");
    fs::write(&draft, "HGSP").unwrap();
    drop(spool);
    assert_eq!(Spool::open(root.path(), u64::MAX).unwrap().len(), 1);
    assert!(!draft.exists());
}

#[test]
fn a_spool_that_is_deleted_while_in_use_starts_again() {
    let (root, mut spool) = spool_with(LIVE, 1, u64::MAX);
    fs::remove_dir_all(root.path()).unwrap();
    spool.push_evicting(SpoolFile::new(&batch(LIVE, 1)));
    assert_eq!(names(&drain(&mut spool)), [(1, 0)]);
    assert_eq!(spool.tally().lost, 1);
}

#[test]
fn agents_share_a_folder_and_the_next_one_takes_over_what_they_leave() {
    let (root, first) = spool_with(LIVE, 1, u64::MAX);
    let mut second = Spool::open(root.path(), u64::MAX).unwrap();
    assert_eq!(second.len(), 0);
    second.push_evicting(SpoolFile::new(&batch(LIVE, 1)));
    drop((first, second));
    assert_eq!(names(&drain(&mut Spool::open(root.path(), u64::MAX).unwrap())), [(1, 0), (0, 0)]);
}

/// Users' spools hold files like this one. Never regenerate it: add another.
#[test]
fn the_first_released_format_still_reads() {
    let bytes = include_bytes!("../../tests/fixtures/format-1.batch");
    let read = file::read_batch(bytes).unwrap().unwrap();
    assert_eq!(read.unpack(), Some(batch(LIVE, 5)));
    assert_eq!(file::read_notice(bytes).unwrap(), Notice::for_batch(&batch(LIVE, 5)));
}

#[test]
fn no_single_damaged_byte_changes_a_batch_unnoticed() {
    let clean = SpoolFile::new(&batch(LIVE, 5)).bytes;
    for index in 0..clean.len() {
        let mut damaged = clean.clone();
        damaged[index] ^= 0x41;
        if let Ok(read) = file::read_batch(&damaged) {
            assert_eq!(read, file::read_batch(&clean).unwrap(), "byte {index}");
        }
        assert!(!matches!(file::read_batch(&clean[..index]), Ok(Some(_))), "cut at {index}");
    }
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Push,
    CheckOut,
    Acknowledge,
    Refuse,
    Disconnect,
    Restart,
}

fn step() -> impl Strategy<Value = Step> {
    use Step::*;
    prop::sample::select(&[
        Push,
        Push,
        Push,
        CheckOut,
        CheckOut,
        Acknowledge,
        Refuse,
        Disconnect,
        Restart,
    ])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_batch_is_delivered_or_reported_lost_once(steps in prop::collection::vec(step(), 0..40)) {
        let (root, mut spool) = spool_with(LIVE, 0, 3 * FILE);
        let (mut pushed, mut checked_out, mut answered) = (0, Vec::new(), Vec::new());
        for step in steps {
            match step {
                Step::Push => {
                    spool.push_evicting(SpoolFile::new(&batch(LIVE, pushed)));
                    pushed += 1;
                }
                Step::CheckOut => checked_out.extend(spool.check_out_newest()),
                Step::Acknowledge => if let Some((key, batch)) = checked_out.pop() {
                    spool.stored(key);
                    answered.push(batch.unpack().unwrap());
                },
                Step::Refuse => if let Some((key, _)) = checked_out.pop_if(|(_, b)| b.unpack().unwrap().name.lost == 0) {
                    spool.refused(key, "no");
                },
                Step::Disconnect => {
                    checked_out.clear();
                    spool.check_in_all();
                }
                Step::Restart => {
                    checked_out.clear();
                    drop(spool);
                    spool = Spool::open(root.path(), 3 * FILE).unwrap();
                }
            }
        }
        spool.check_in_all();
        answered.extend(drain(&mut spool));
        let ranges = names(&answered).into_iter().map(|(first, lost)| first..first + lost.max(1));
        let mut sequences: Vec<u32> = ranges.flatten().collect();
        sequences.sort();
        prop_assert_eq!(sequences, (0..pushed).collect::<Vec<_>>());
        prop_assert_eq!(files(root.path().join("0")).len(), 0);
    }
}

#[test]
fn batches_that_wait_for_a_newer_server_hold_up_no_others_and_keep_to_the_limit() {
    let (_root, mut spool) = spool_with(LIVE, 0, 3 * FILE);
    let turn_away = |spool: &mut Spool| {
        let (key, batch) = spool.check_out_newest().unwrap();
        spool.unsupported(key);
        batch.unpack().unwrap().name.sequence
    };
    for sequence in 0..3 {
        spool.push_evicting(SpoolFile::new(&batch(LIVE, sequence)));
        turn_away(&mut spool);
    }
    spool.push_evicting(SpoolFile::new(&batch(LIVE, 3)));
    assert_eq!(names(&drain(&mut spool)), [(3, 0), (0, 1)]);

    let retried = [(); 3].map(|()| {
        spool.retry_one();
        turn_away(&mut spool)
    });
    assert_eq!(retried, [1, 2, 1]);
    spool.retry_one();
    assert_eq!(names(&drain(&mut spool)), [(2, 0), (1, 0)]);
}
