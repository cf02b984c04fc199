use heapgauge_model::{Estimate, Estimator, Frame, LockKind, SizeBucket, Trust};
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
        samples: 2,
        objects,
        bytes: objects.scaled(size as f64),
        estimator: Estimator::Poisson,
        trust: Trust::ALIASING,
    }
}

/// These weights need no rounding.
fn allocations() -> (Vec<StoredAllocation>, Vec<StoredExact>) {
    let sampled = Estimate { sum: 1024.0, variance: 524288.0, next_weight: 512.0 };
    let records = vec![record(-1, sampled, 24), record(1, Estimate::certain(1_234_567.0), 40)];
    let exact =
        StoredExact { site: 9, class: -2, size: SizeBucket::of(24), objects: 7, bytes: 168 };
    (records, vec![exact])
}

fn locks() -> Vec<StoredLock> {
    let kind = LockKind::Monitor;
    let first = StoredLock {
        kind,
        start_ns: 5,
        within_ns: 0,
        count: 1,
        sum_ns: 7,
        duration_ns: 7,
        class: 1,
        stack: 2,
        thread: 3,
        owner: None,
    };
    vec![first, StoredLock { kind: LockKind::Idle, start_ns: 11, owner: Some(1), ..first }]
}

fn stack() -> Stack {
    Stack::new(vec![Frame { function: "Cart.add".into(), line: 42 }], true)
}

/// Users' databases hold values like these. Never regenerate the files: add others.
#[test]
fn the_first_released_formats_still_read() {
    let data = include_bytes!("allocations-1.block");
    assert_eq!(decode_allocations(data, Slice).unwrap(), allocations());
    assert_eq!(decode_locks(include_bytes!("locks-1.block"), Slice).unwrap(), locks());
    let stored = decode_stack(include_bytes!("stack-1.block")).unwrap();
    assert_eq!(stored.functions, [stack().frames()[0].function.id() as Id]);
    assert_eq!((stored.lines, stored.truncated), (vec![42], true));
    assert_eq!(stack().id(), 0x67593cf90e149bd);
}

#[test]
fn the_first_released_roll_ups_still_read() {
    let waits = vec![StoredLock { within_ns: Minute.ns(), count: 3, sum_ns: 20, ..locks()[0] }];
    let data = include_bytes!("allocations-minute-1.block");
    assert_eq!(decode_allocations(data, Minute).unwrap(), allocations());
    assert_eq!(decode_locks(include_bytes!("locks-minute-1.block"), Minute).unwrap(), waits);
}

#[test]
fn a_slice_with_sums_is_in_a_format_that_the_first_reader_refuses() {
    let sum = StoredLock { within_ns: Slice.ns(), count: 3, sum_ns: 20, ..locks()[0] };
    let waits = vec![sum, locks()[1]];
    let data = encode_locks(waits.clone(), Slice);
    assert_eq!((data[0], decode_locks(&data, Slice).unwrap()), (2, waits));
    assert_eq!(encode_locks(locks(), Slice)[0], 1);
}

#[test]
fn a_later_format_is_named_and_not_misread() {
    let error = decode_locks(&[3, 0, 0], Slice).unwrap_err().to_string();
    assert_eq!(error, "stored data cannot be read: its format is not 1 or 2; upgrade this server");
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
        let (stored, _) = decode_allocations(&encode_allocations(records.clone(), &[], Slice), Slice).unwrap();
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
        let mut blocks: Vec<_> = (weights.iter().zip(0..))
            .map(|(&weight, index)| {
                let records = vec![record(1, Estimate::sampled(weight), 24)];
                let data = encode_allocations(records, &[], Slice);
                Block { kind: Kind::Allocations, start_ns: index * Slice.ns(), data }
            })
            .collect();
        for level in [Minute, Hour] {
            let mut merged = Merged::new(level);
            for block in blocks.iter().filter(|block| block.kind == Kind::Allocations) {
                merged.add(block.kind, block.start_ns, &block.data).unwrap();
            }
            blocks = merged.into_blocks();
        }
        prop_assert_eq!(blocks.len(), 2);
        for block in blocks {
            let (records, _) = decode_allocations(&block.data, Hour).unwrap();
            prop_assert_eq!((records.len(), records[0].samples), (1, 2 * weights.len() as u64));
            prop_assert!((records[0].objects.sum / weights.iter().sum::<f64>() - 1.0).abs() < 0.001);
        }
    }

    #[test]
    fn lock_waits_are_kept_exactly(waits: Vec<(u32, u32, Id, Option<Id>)>) {
        let mut waits: Vec<_> = (waits.into_iter())
            .map(|(start, duration, stack, owner)| {
                StoredLock { start_ns: start.into(), duration_ns: duration.into(), sum_ns: duration.into(), stack, owner, ..locks()[0] }
            })
            .collect();
        let stored = decode_locks(&encode_locks(waits.clone(), Slice), Slice).unwrap();
        waits.sort_by_key(|wait| wait.start_ns);
        prop_assert_eq!(stored, waits);
    }

    #[test]
    fn a_damaged_block_is_an_error_or_unchanged(index: prop::sample::Index, flip in 1u8..) {
        let (records, exact) = allocations();
        let mut data = encode_allocations(records, &exact, Slice);
        *index.get_mut(&mut data) ^= flip;
        prop_assert!(decode_allocations(&data, Slice).ok().is_none_or(|read| read == allocations()));
    }

    #[test]
    fn columns_that_disagree_give_an_error_or_usable_weights(damage: [(prop::sample::Index, u8); 2]) {
        let (records, exact) = allocations();
        let mut columns = zstd::decode_all(&encode_allocations(records, &exact, Slice)[1..]).unwrap();
        for (index, byte) in damage {
            *index.get_mut(&mut columns) = byte;
        }
        let data = [vec![VERSION], zstd::encode_all(&*columns, 1).unwrap()].concat();
        for record in decode_allocations(&data, Slice).unwrap_or_default().0 {
            prop_assert!(record.objects.variance.is_finite() && record.objects.variance >= 0.0);
        }
    }
}
