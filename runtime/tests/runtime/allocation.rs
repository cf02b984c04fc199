//! TLABs, the census, and misuse of the interface.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;
use std::time::Duration;

use heapgauge_model::TimedKind;
use heapgauge_runtime::{Config, Error, Layout, Mutator, Runtime, Site};

use crate::counters::Counters;
use crate::{runtime, site};

fn uncollected(tlabs: bool) -> Runtime {
    Runtime::new(Config { heap_bytes: 64 << 20, collection: false, tlabs, ..Config::default() })
        .unwrap()
}

fn allocate(mutator: &mut Mutator<'_>, site: Site, count: u64) {
    (0..count).for_each(|_| _ = mutator.scope().allocate(site).unwrap());
}

#[test]
fn an_object_that_does_not_fit_goes_outside_unless_the_buffer_is_nearly_used() {
    // After its first object, the first TLAB has 85 KiB and 336 bytes left. It is given up only
    // once no more than a 64th of that is free.
    for (free_kib, outside, refills) in [(2, 1, 1), (1, 0, 2)] {
        let runtime = uncollected(true);
        let (small, big) = (site(&runtime, "small", 1024), site(&runtime, "big", 16 << 10));
        let counters = runtime.attach("main", |mutator| {
            allocate(mutator, small, 1 + 85 - free_kib);
            allocate(mutator, big, 1);
            Counters::of(&runtime)
        });
        let counters = counters.unwrap();
        assert_eq!(
            (counters["outside_tlab_allocations"], counters["tlab_refills"]),
            (outside, refills)
        );
        assert_eq!(counters["tlab_waste_bytes"], (refills - 1) * (1024 + 336));
    }
}

#[test]
fn with_tlabs_off_every_object_is_allocated_outside() {
    let runtime = uncollected(false);
    let small = site(&runtime, "small", 24);
    runtime.attach("main", |mutator| allocate(mutator, small, 1000)).unwrap();
    let counters = Counters::of(&runtime);
    assert_eq!((counters["outside_tlab_allocations"], counters["tlab_refills"]), (1000, 0));
}

#[test]
fn a_census_finds_every_object_even_while_threads_allocate() {
    for tlabs in [true, false] {
        let runtime = uncollected(tlabs);
        let sites = [(24, 300), (1000, 30), (40_000, 1), (100_000, 1), (300_000, 1)];
        let sites = sites.map(|(bytes, count)| (site(&runtime, "Thing", bytes), count));
        let work = |mutator: &mut Mutator<'_>| {
            (0..10).for_each(|_| {
                sites.iter().for_each(|&(site, count)| allocate(mutator, site, count))
            });
        };
        thread::scope(|scope| {
            let threads = [(); 3].map(|()| scope.spawn(|| runtime.attach("worker", work).unwrap()));
            while !threads.iter().all(|thread| thread.is_finished()) {
                runtime.census().unwrap();
                thread::sleep(Duration::from_micros(100));
            }
        });
        let found = runtime.census().unwrap();
        assert_eq!(found, sites.map(|(_, count)| 30 * count));
        let events = Counters::default().update(&runtime).timed;
        assert!(
            !events.is_empty() && events.iter().all(|event| event.kind == TimedKind::Safepoint)
        );
    }
}

#[test]
fn fields_past_what_the_header_can_count_are_still_checked() {
    let runtime = runtime(16);
    let array =
        runtime.site("f", 1, "Object[]", Layout { references: 70_000, data_words: 1 }).unwrap();
    let check = |mutator: &mut Mutator<'_>| {
        let array = mutator.allocate(array).unwrap();
        let array = mutator.get(array);
        mutator.store(array, 69_999, Some(array));
        assert_eq!((mutator.load(array, 69_999), mutator.read(array, 0)), (Some(array), 0));
        assert!(catch_unwind(AssertUnwindSafe(|| mutator.store(array, 70_000, None))).is_err());
        assert!(catch_unwind(AssertUnwindSafe(|| mutator.write(array, 1, 0))).is_err());
    };
    runtime.attach("main", check).unwrap();
}

#[test]
fn nothing_of_one_runtime_works_in_another() {
    let (ours, theirs) = (runtime(4), runtime(4));
    let (our_site, their_site) = (site(&ours, "A", 24), site(&theirs, "A", 24));
    let their_global = theirs.attach("main", |mutator| {
        let object = mutator.allocate(their_site).unwrap();
        mutator.global(mutator.get(object))
    });
    let check = |mutator: &mut Mutator<'_>| {
        mutator.allocate(our_site).unwrap();
        assert!(matches!(theirs.attach("main", |_| ()), Err(Error::AlreadyAttached)));
        assert!(catch_unwind(AssertUnwindSafe(|| _ = mutator.allocate(their_site))).is_err());
        let global = their_global.as_ref().unwrap();
        assert!(catch_unwind(AssertUnwindSafe(|| _ = mutator.get_global(global))).is_err());
    };
    ours.attach("main", check).unwrap();
}

#[test]
fn a_setting_past_its_limit_is_refused_by_name() {
    let default = Config::default;
    for (config, message) in [
        (Config { heap_bytes: 1, ..default() }, "the heap size must be from 4.0 MiB to 16.0 GiB"),
        (Config { sample_interval_bytes: 0, ..default() }, "the sample interval must be from 8 B"),
        (Config { trim_interval: Some(Duration::from_nanos(1)), ..default() }, "trim"),
    ] {
        let error = Runtime::new(config).err().unwrap().to_string();
        assert!(error.contains(message), "{error}");
    }
    let huge = runtime(4).site("f", 1, "byte[]", Layout { references: 0, data_words: usize::MAX });
    assert!(matches!(huge, Err(Error::ObjectTooLarge { .. })));
}
