//! Batches survive the wire, fit its limit, and are refused by field when they are malformed.

use heapgauge_model::*;
use heapgauge_proto::{decode, encode, v1};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::Message;

fn batch(records: Records) -> Batch {
    let instance = Instance {
        service: "shop".into(),
        id: "a".into(),
        labels: [("region".into(), "eu".into())].into(),
        started_ns: 1,
        end: Some(End { time_ns: 9, reason: EndReason::OomKilled }),
    };
    let name = BatchName { last: true, ..BatchName::new(Origin::Chunk(0x0102), 3) };
    Batch { name, instance, records }
}

/// One of everything that the first release could send.
fn first_release() -> Batch {
    let frames = [("Cart.add", 42), ("Main.run", 0)];
    let frames = frames.map(|(function, line)| Frame { function: function.into(), line });
    let stack = Stack::new(frames.into(), true);
    batch(Records {
        spans: vec![Span {
            start_ns: 1,
            end_ns: 9,
            duty_cycle: 0.5,
            exact_counts: true,
            pauses_from_cycles: false,
            monitor_threshold_ns: Some(0),
            park_threshold_ns: Some(20),
            ..Span::default()
        }],
        losses: vec![Loss {
            reason: LossReason::BufferFull,
            start_ns: 2,
            end_ns: 3,
            events: 4,
            bytes: 5,
        }],
        timed: vec![
            TimedEvent {
                cause: Some("Warmup".into()),
                thread: Some("main".into()),
                cycle_id: Some(0),
                time_to_safepoint_ns: Some(6),
                memory: Some(MemoryChange { before_bytes: 8, after_bytes: 7 }),
                ..TimedEvent::new(TimedKind::Cycle, "Young".into(), 2, 3)
            },
            LockWait {
                kind: LockKind::Park,
                start_ns: 5,
                duration_ns: 2,
                class: "Cache".into(),
                stack: stack.clone(),
                thread: "main".into(),
                owner: Some("other".into()),
            }
            .into(),
        ],
        readings: vec![Reading::counter("traps", 4, 2.0).with("kind", "mark")],
        exact: vec![ExactCount {
            time_ns: SLICE_NS,
            site: "Cart.add".into(),
            class: "byte[]".into(),
            size: SizeBucket::of(24),
            objects: 3,
            bytes: 72,
        }],
        allocations: vec![Allocation {
            kind: ProfileKind::Allocation,
            slice_ns: SLICE_NS,
            stack,
            class: "byte[]".into(),
            thread: "main".into(),
            size: SizeBucket::of(24),
            age: AgeBucket::UNKNOWN,
            samples: 1,
            objects: Estimate::sampled(3.0),
            bytes: Estimate::sampled(3.0).scaled(24.0),
            estimator: Estimator::Tlab,
            trust: Trust::LARGE_OBJECTS,
        }],
    })
}

fn one_of_everything() -> Batch {
    let mut batch = first_release();
    let Records { spans, timed, allocations, .. } = &mut batch.records;
    (allocations[0].kind, allocations[0].age) = (ProfileKind::Live, AgeBucket::of(1 << 32));
    spans[0].list(ProfileKind::Live);
    spans[0].unrecorded = Unrecorded::PHASES | Unrecorded::PARKS;
    spans[0].obstacle = Some(Obstacle::LowDisk);
    (spans[0].virtual_threads, spans[0].waits_sampled) = (true, true);
    timed[0].stack = timed[1].stack.clone();
    timed.push(TimedEvent { summed: Some(Summed { count: 3, total_ns: 5 }), ..timed[1].clone() });
    batch
}

#[test]
fn a_batch_survives_the_wire() {
    let bytes = encode(&one_of_everything()).encode_to_vec();
    assert_eq!(decode(v1::Batch::decode(&*bytes).unwrap()), Ok(one_of_everything()));
}

/// Spools and older agents hold these bytes. Never regenerate the file: add a new one.
#[test]
fn the_first_released_encoding_still_decodes() {
    let message = v1::Batch::decode(&include_bytes!("batch-v1.bin")[..]).unwrap();
    assert_eq!(decode(message), Ok(first_release()));
}

#[test]
fn the_model_numbers_its_kinds_as_the_wire_does() {
    for id in 1..=5 {
        let name = Estimator::from_id(id).as_str().to_uppercase();
        let wire = v1::Estimator::try_from(id as i32).unwrap();
        assert_eq!(wire.as_str_name(), format!("ESTIMATOR_{name}"));
    }
}

#[test]
fn a_refusal_names_the_field() {
    type Damage = fn(&mut v1::Batch);
    let cases: [(Damage, &str); 13] = [
        (
            |b| b.spans = vec![b.spans[0]; 20_000],
            "the number of records is 20007; the limit is 20000",
        ),
        (
            |b| (b.names[0], b.timed_events) = ("x".repeat(1024), vec![b.timed_events[0]; 5000]),
            "the length of the names of all timed events and readings is 5170013; the limit is 4194304",
        ),
        (
            |b| b.lock_sums[0].total_ns = 7,
            "lock_sums[0]: 3 waits, the longest of 2 ns, cannot add up to 7 ns",
        ),
        (|b| b.name = None, "name is missing"),
        (|b| b.instance.as_mut().unwrap().service.clear(), "the service name is empty"),
        (|b| b.names[0] = "x".repeat(1025), "names[0]: its length is 1025; the limit is 1024"),
        (|b| b.stacks[0].frames = vec![0; 2049], "stacks[0]: its depth is 2049; the limit is 2048"),
        (|b| b.allocations[0].stack = 1, "allocations[0]: stack refers to entry 1 of a table of 1"),
        (|b| b.spans[0].end_ns = 0, "spans[0]: end_ns is before start_ns"),
        (|b| b.lock_waits[0].kind = 9, "lock_waits[0]: kind 9 is not one that this server knows"),
        (
            |b| b.timed_events[0].start_ns = -1,
            "timed_events[0]: start_ns is -1, which is not between 1970 and 2200",
        ),
        (
            |b| b.allocations[0].bytes.as_mut().unwrap().sum = f64::NAN,
            "allocations[0]: bytes.sum is NaN, which is not between 0.0 and 1e60",
        ),
        (
            |b| b.name.as_mut().unwrap().lost = 1,
            "name.lost: a notice holds its 1 losses and nothing else",
        ),
    ];
    for (damage, message) in cases {
        let mut batch = encode(&one_of_everything());
        damage(&mut batch);
        assert_eq!(decode(batch).unwrap_err().to_string(), message);
    }
}

#[test]
fn the_batcher_cuts_the_worst_cases_to_fit_the_limit() {
    let long = |index: u32| Name::new(&format!("{index:x<1024}"));
    let huge = Estimate { sum: 1e30, variance: 1e30, next_weight: 1e30 };
    let deep = |index: u32| {
        let frames = (0..2048).map(|f| Frame { function: long(index << 11 | f), line: u32::MAX });
        Stack::new(frames.collect(), true)
    };
    let shallow = |line: u32| Stack::new(vec![Frame { function: "f".into(), line }], false);
    let stacks = (0..30_000).map(shallow).chain((0..4).map(deep));

    let mut batcher = Batcher::default();
    let name = long(0);
    for stack in stacks {
        batcher.samples(
            limits::COUNT,
            &Sample {
                time_ns: limits::TIME_NS,
                stack: &stack,
                class: &name,
                thread: &name,
                size: SizeBucket::of(u64::MAX),
                objects: huge,
                bytes: huge,
                estimator: Estimator::Tlab,
                trust: Trust::all(),
            },
        );
    }
    for index in 0..1000 {
        let mut reading = Reading::gauge("g", limits::TIME_NS, 1.0);
        reading.attributes = (0..8).map(|a| (long(a), long(index * 8 + a))).collect();
        batcher.reading(reading);
    }

    (0..5000).for_each(|_| batcher.timed(TimedEvent::new(TimedKind::Pause, name.clone(), 0, 0)));

    for line in 0..30_000 {
        let wait = LockWait {
            kind: LockKind::Idle,
            start_ns: limits::TIME_NS,
            duration_ns: 1 << 30,
            class: name.clone(),
            stack: shallow(line),
            thread: name.clone(),
            owner: Some(name.clone()),
        };
        batcher.locks(1 << 28, wait);
    }

    let parts = batcher.take();
    assert_eq!(parts.iter().map(|part| part.allocations.len()).sum::<usize>(), 30_004);
    for part in parts {
        let mut batch = batch(part);
        batch.instance.labels = (0..64).map(|l| (format!("{l:x<200}"), "v".repeat(1024))).collect();
        let request =
            v1::SendRequest { ticket: u64::MAX, batch: Some(encode(&batch)), sent_ns: i64::MAX };
        assert!(request.encoded_len() <= limits::BATCH_BYTES, "{}", request.encoded_len());
        assert_eq!(decode(request.batch.unwrap()).err(), None);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_damaged_batch_is_refused_or_stays_valid(damage: [(prop::sample::Index, u8); 2]) {
        let mut bytes = encode(&one_of_everything()).encode_to_vec();
        for (index, byte) in damage {
            *index.get_mut(&mut bytes) = byte;
        }
        if let Some(batch) = v1::Batch::decode(&*bytes).ok().and_then(|m| decode(m).ok()) {
            prop_assert_eq!(decode(encode(&batch)), Ok(batch));
        }
    }
}
