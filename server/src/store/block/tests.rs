use heapgauge_model::{
    Estimate, Estimator, Family, Frame, MemoryChange, ProfileKind, SizeBucket, TimedEvent,
    TimedKind, Trust,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Level::{Hour, Minute, Slice};
use super::*;

fn record(stack: Id, objects: Estimate, size: u64) -> StoredAllocation {
    StoredAllocation {
        stack,
        class: -2,
        thread: 3,
        size: SizeBucket::from_max_bytes(size),
        age: Default::default(),
        samples: 2,
        objects,
        bytes: objects.scaled(size as f64),
        estimator: Estimator::Poisson,
        trust: Trust::ALIASING,
    }
}

/// A profile whose weights are exactly storable, so that it decodes unchanged.
fn allocations() -> Profile {
    let sampled = Estimate { sum: 1024.0, variance: 524288.0, next_weight: 512.0 };
    let records = vec![record(-1, sampled, 24), record(1, Estimate::certain(1_234_567.0), 40)];
    let exact =
        StoredExact { site: 9, class: -2, size: SizeBucket::of(24), objects: 7, bytes: 168 };
    Profile { time_ns: 0, records, exact: vec![exact] }
}

fn locks() -> Vec<StoredEvent> {
    let event = StoredEvent::from(&TimedEvent::new(TimedKind::Monitor, "".into(), 5, 7));
    let first = StoredEvent { name: 1, stack: 2, thread: 3, ..event };
    vec![first, StoredEvent { kind: TimedKind::Idle, start_ns: 11, owner: 1, ..first }]
}

fn of(records: Vec<StoredAllocation>) -> Profile {
    Profile { records, ..Profile::default() }
}

/// Takes blocks of slices through the minute's and the hour's roll-ups.
fn roll_up(slices: BlockBuilder) -> [Vec<Block>; 2] {
    let next = |finer: &[Block], level| {
        let mut builder = BlockBuilder::new(level);
        for Block { stream, start_ns, data } in
            finer.iter().filter(|block| block.stream.1 == Cut::Whole)
        {
            builder.add_block(stream.0, *start_ns, data).unwrap();
        }
        builder.into_blocks()
    };
    let minutes = next(&slices.into_blocks(), Minute);
    let hours = next(&minutes, Hour);
    [minutes, hours]
}

fn stack() -> Stack {
    Stack::new(vec![Frame { function: "Cart.add".into(), line: 42 }], true)
}

/// Users' databases hold bytes like those in these files. If the format changes, add new files.
/// Regenerating these would hide that old data can no longer be read.
#[test]
fn the_first_released_formats_still_read() {
    let data = include_bytes!("../../../tests/fixtures/allocations-1.block");
    assert_eq!(decode_profile(data, Slice, 0).unwrap(), allocations());
    assert_eq!(
        decode_first_locks(include_bytes!("../../../tests/fixtures/locks-1.block"), Slice).unwrap(),
        locks()
    );
    let stored = decode_stack(include_bytes!("../../../tests/fixtures/stack-1.block")).unwrap();
    assert_eq!(stored.functions, [stack().frames()[0].function.id() as Id]);
    assert_eq!((stored.lines, stored.truncated), (vec![42], true));
    assert_eq!(stack().id(), 0x67593cf90e149bd);
}

#[test]
fn the_first_released_roll_ups_still_read() {
    let waits = vec![StoredEvent {
        within_ns: Minute.ns(),
        count: 3,
        sum_ns: 20,
        least_ns: 6,
        ..locks()[0]
    }];
    let data = include_bytes!("../../../tests/fixtures/allocations-minute-1.block");
    assert_eq!(decode_profile(data, Minute, 0).unwrap(), allocations());
    assert_eq!(
        decode_first_locks(include_bytes!("../../../tests/fixtures/locks-minute-1.block"), Minute)
            .unwrap(),
        waits
    );
}

#[test]
fn a_later_format_is_named_and_not_misread() {
    let error = decode_readings(&[2, 0, 0], 0).unwrap_err().to_string();
    assert_eq!(error, "stored data cannot be read: its format is not 1; upgrade this server");
}

#[test]
fn totals_equal_the_sum_of_the_rounded_records_at_every_level() {
    let sampled = |sum: f64| Estimate { sum, variance: sum * sum, next_weight: sum };
    let records =
        Vec::from_iter((1..40).map(|stack| record(stack, sampled(1e6 / stack as f64), 24)));
    let slices = || {
        let mut slices = BlockBuilder::new(Slice);
        slices.add_profile(ProfileKind::Allocation, of(records.clone()));
        slices
    };
    let [minutes, hours] = roll_up(slices());
    for (level, blocks) in [(Slice, slices().into_blocks()), (Minute, minutes), (Hour, hours)] {
        let [whole, totals] = [Cut::Whole, Cut::Totals].map(|cut| {
            let block = blocks.iter().find(|block| block.stream.1 == cut).unwrap();
            let records = decode_profile(&block.data, level, 0).unwrap().records;
            records.iter().fold([0.0; 2], |[objects, bytes], record| {
                [objects + record.objects.sum, bytes + record.bytes.sum]
            })
        });
        assert_eq!(whole, totals, "{level:?}");
    }
}

#[test]
fn thinned_blocks_are_small_and_their_intervals_hold() {
    let (mut held, rounds) = (0, 200);
    for round in 0..rounds {
        // Most stacks are light and a few are heavy. The site under test has three stacks in seven.
        let weight = |stack: Id| {
            if stack % 100 == 0 { 9000.0 } else { 100.0 + (stack * 7 + round) as f64 % 50.0 }
        };
        let records: Vec<_> =
            (1..3000).map(|stack| record(stack, Estimate::certain(weight(stack)), 24)).collect();
        let site = |records: &[StoredAllocation]| {
            let own = records.iter().filter(|record| (record.stack * 31) % 7 < 3);
            own.fold(Estimate::default(), |mut sum, record| {
                sum.merge(&record.objects);
                sum
            })
        };
        let (truth, mut builder) = (site(&records).sum, BlockBuilder::new(Minute));
        builder.add_profile(
            ProfileKind::Allocation,
            Profile { time_ns: round * Minute.ns(), ..of(records) },
        );
        let block = builder.into_cuts(|cut| cut == Cut::Thinned).remove(0);
        let thinned = decode_profile(&block.data, Minute, 0).unwrap().records;
        assert!(thinned.len() <= 257);
        let interval = site(&thinned).interval(0.0);
        held += i64::from((interval.low..interval.high).contains(&truth));
    }
    assert!(held >= rounds * 93 / 100, "{held} of {rounds}");
}

fn event() -> impl Strategy<Value = TimedEvent> {
    let kind = prop::sample::select(TimedKind::ALL);
    let details = any::<(Option<u32>, Option<u32>, Option<(u32, u32)>)>();
    (kind, "[ab]", 0..3 * Minute.ns(), 0u64..9_000_000_000, details).prop_map(
        |(kind, name, start_ns, duration_ns, (cycle_id, to_safepoint_ns, memory))| TimedEvent {
            cycle_id: cycle_id.map(u64::from),
            time_to_safepoint_ns: to_safepoint_ns.map(u64::from),
            memory: memory.map(|(before, after)| MemoryChange {
                before_bytes: before.into(),
                after_bytes: after.into(),
            }),
            stack: kind.has_stacks().then(stack),
            ..TimedEvent::new(kind, name.into(), start_ns, duration_ns)
        },
    )
}

fn estimate() -> impl Strategy<Value = Estimate> {
    let weight =
        || prop_oneof![1 => Just(0.0), 9 => (-60f64..60.0).prop_map(|power| 10f64.powf(power))];
    (weight(), weight(), weight()).prop_map(|(sum, variance, next_weight)| Estimate {
        sum,
        variance,
        next_weight,
    })
}

fn assert_close(stored: Estimate, actual: Estimate) {
    let tolerance = if actual.variance == 0.0 { 0.0 } else { 0.0005 };
    assert!((stored.sum - actual.sum).abs() <= actual.sum * tolerance, "{stored:?} {actual:?}");
    assert!((stored.variance - actual.variance).abs() <= actual.variance * 0.008);
    assert!((stored.next_weight - actual.next_weight).abs() <= actual.next_weight * 0.008);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn rounding_moves_a_sum_by_at_most_a_twentieth_of_a_percent_and_a_certain_one_not_at_all(
        weights in prop::collection::vec((estimate(), estimate(), 0u64..1000, 0u64..5000), 0..40),
    ) {
        let records: Vec<_> = (weights.into_iter().zip(0..))
            .map(|((objects, bytes, samples, size), index)| {
                StoredAllocation { class: index, bytes, samples, ..record(index / 3, objects, size) }
            })
            .collect();
        let stored = decode_profile(&encode_profile(&of(records.clone()), Slice), Slice, 0).unwrap().records;
        prop_assert_eq!(stored.len(), records.len());
        for (stored, actual) in stored.into_iter().zip(records) {
            assert_close(stored.objects, actual.objects);
            assert_close(stored.bytes, actual.bytes);
            prop_assert_eq!(StoredAllocation { objects: actual.objects, bytes: actual.bytes, ..stored }, actual);
        }
    }

    #[test]
    fn a_sum_that_has_been_through_every_level_is_within_a_tenth_of_a_percent(
        weights in prop::collection::vec(1f64..1e9, 1..50),
    ) {
        let mut slices = BlockBuilder::new(Slice);
        for (&weight, index) in weights.iter().zip(0..) {
            let profile = of(vec![record(1, Estimate::sampled(weight), 24)]);
            slices.add_profile(ProfileKind::Allocation, Profile { time_ns: index * Slice.ns(), ..profile });
        }
        let [_, hours] = roll_up(slices);
        prop_assert_eq!(hours.len(), 3);
        for block in hours {
            let records = decode_profile(&block.data, Hour, 0).unwrap().records;
            prop_assert_eq!((records.len(), records[0].samples), (1, 2 * weights.len() as u64));
            prop_assert!((records[0].objects.sum / weights.iter().sum::<f64>() - 1.0).abs() < 0.001);
        }
    }

    #[test]
    fn the_runtimes_events_are_kept_exactly_and_every_cut_has_exact_sums(events in prop::collection::vec(event(), 0..60)) {
        let mut events: Vec<StoredEvent> = events.iter().map(Into::into).collect();
        let mut slices = BlockBuilder::new(Slice);
        slices.add_events(&EventBlock { events: events.clone(), bins: Vec::new() });
        events.sort();
        let sums = |events: &[StoredEvent], kind| {
            let own = events.iter().filter(|event| event.kind == kind);
            own.fold((0, 0, 0, 0, None), |(count, sum_ns, max_ns, bytes, to_safepoint_ns), event| {
                let bytes = bytes + event.released_bytes().unwrap_or(0);
                (count + event.count, sum_ns + event.sum_ns, event.duration_ns.max(max_ns), bytes, event.time_to_safepoint_ns.max(to_safepoint_ns))
            })
        };
        for (blocks, level) in roll_up(slices).iter().zip([Minute, Hour]) {
            for (family, cut) in Family::ALL.into_iter().flat_map(|family| [(family, Cut::Whole), (family, Cut::Totals)]) {
                let stream = Stream(Dataset::Timed(family), cut);
                let own = blocks.iter().filter(|block| block.stream == stream);
                let stored: Vec<_> = own.flat_map(|block| decode_events(&block.data, family, block.start_ns).unwrap().events).collect();
                TimedKind::of(family).for_each(|kind| assert_eq!(sums(&stored, kind), sums(&events, kind)));
                if stream.outlasts(level) {
                    prop_assert!(stored.iter().eq(events.iter().filter(|event| event.kind.family() == family)));
                }
            }
        }
    }

    #[test]
    fn an_hour_of_readings_keeps_its_ends_extremes_and_rise(
        values in prop::collection::vec(prop_oneof![(-9i32..999).prop_map(f64::from), -1e30..1e30], 1..200),
    ) {
        let point = |index: usize| Point { time_ns: index as i64 * 1_700_000_001, value: values[index] };
        let mut slices = BlockBuilder::new(Slice);
        slices.add_readings((0..values.len()).rev().map(|index| StoredReading::single(7, point(index))));
        let [_, hours] = roll_up(slices);
        let stored = decode_readings(&hours[0].data, 0).unwrap()[0];
        let [least, most] = [f64::min, f64::max].map(|pick| values.iter().copied().reduce(pick).unwrap());
        prop_assert_eq!((stored.count, stored.first, stored.last), (values.len() as u64, point(0), point(values.len() - 1)));
        prop_assert_eq!((stored.least, stored.most), (least, most));
        let rise: f64 = values.windows(2).map(|pair| (pair[1] - pair[0]).max(0.0)).sum();
        prop_assert!((stored.increase - rise).abs() <= rise * 1e-12);
    }

    #[test]
    fn a_damaged_block_is_an_error_or_unchanged(index: prop::sample::Index, flip in 1u8..) {
        let mut data = encode_profile(&allocations(), Slice);
        *index.get_mut(&mut data) ^= flip;
        prop_assert!(decode_profile(&data, Slice, 0).ok().is_none_or(|read| read == allocations()));
    }

    #[test]
    fn columns_that_disagree_give_an_error_or_usable_weights(damage: [(prop::sample::Index, u8); 2]) {
        let mut columns = zstd::decode_all(&encode_profile(&allocations(), Slice)[1..]).unwrap();
        for (index, byte) in damage {
            *index.get_mut(&mut columns) = byte;
        }
        let data = [vec![VERSION], zstd::bulk::compress(&columns, 1).unwrap()].concat();
        for record in decode_profile(&data, Slice, 0).unwrap_or_default().records {
            prop_assert!(record.objects.variance.is_finite() && record.objects.variance >= 0.0);
        }
    }
}
