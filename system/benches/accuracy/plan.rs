//! Which runs the study makes.

use heapgauge_system::jvm::{COLLECTORS, EQUAL_BYTES, Jdk};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::trial::{Trial, Work};

/// `Truth`'s sites and the sizes of their objects.
const SITES: [(&str, u64); 7] = [
    ("bytes24", 24),
    ("point", 32),
    ("bytes128", 128),
    ("bytes1k", 1 << 10),
    ("bytes16k", 16 << 10),
    ("bytes256k", 256 << 10),
    ("bytes4m", 4 << 20),
];

const SMALL: &str = "bytes24:40,point:30,bytes128:8,bytes1k:1";

/// `Truth`'s mixes: the name, the sites, and how many rounds are shuffled together.
const MIXES: [(&str, &str, u64); 4] = [
    ("equal-bytes", EQUAL_BYTES, 8),
    ("equal-counts", "bytes24,point,bytes128,bytes1k,bytes16k,bytes256k", 256),
    ("small", SMALL, 256),
    ("humongous", "bytes24:40000,bytes128:8000,bytes16k:64,bytes4m:1", 4),
];

/// How many random mixes each study adds.
const DRAWN_MIXES: usize = 45;

const ORDERS: [&str; 4] = ["random", "bursts", "partly", "periodic"];

/// Harder cases, on the first mix: name, JVM options, `Truth`'s options, agent's flags, gigabytes.
const CASES: [(&str, &str, &str, &str, u64); 8] = [
    ("part-time-random", "-XX:TLABSize=64k -XX:-ResizeTLAB", "", "--max-events 6000", 30),
    (
        "part-time-phases",
        "-Xmx1g -XX:TLABSize=64k -XX:-ResizeTLAB",
        "order=bursts deck=1000",
        "--max-events 6000",
        30,
    ),
    ("part-time-tight", "", "", "--max-events 500", 30),
    ("many-threads", "", "threads=200", "", 4),
    ("brief-threads", "", "kind=brief", "", 4),
    ("fleeting-threads", "", "kind=brief deck=1", "", 4),
    ("virtual-threads", "", "kind=virtual threads=8", "", 4),
    ("huge-tlabs", "-Xms3g -Xmx3g -Xmn2500m -XX:+UseParallelGC", "", "", 4),
];

pub fn trials(seed: u64) -> Vec<Trial> {
    let (jdks, mut trials) = (Jdk::both(), Vec::new());
    let mut add = |group, name: &str, jdk: &Jdk, work| {
        let name = format!("{name}-{}", jdk.release);
        trials.push(Trial { group, name, jdk: jdk.clone(), work });
    };
    let truth = |mix: &str, deck: u64, [jvm, options, flags]: [&str; 3], bytes: u64| {
        let threads = options.split(' ').find_map(|option| option.strip_prefix("threads="));
        let rounds = bytes / round_bytes(mix) / threads.map_or(2, |n| n.parse().unwrap());
        let arguments =
            format!("{jvm} Truth mix={mix} deck={deck} rounds={rounds} seed={seed} {options}");
        Work::Truth { arguments, flags: flags.into() }
    };
    let in_order = |mix: &str, deck, order: &str, collector: &str| {
        let options = [&format!("-XX:+Use{collector}GC"), &format!("order={order}"), ""];
        truth(mix, deck, options, 3 << 30)
    };

    for (row, collector) in COLLECTORS.into_iter().enumerate() {
        for (column, (name, mix, deck)) in MIXES.into_iter().enumerate() {
            for (layer, order) in ORDERS.into_iter().enumerate() {
                let (name, jdk) = (format!("{order}-{name}-{collector}"), row + column + layer);
                add(order, &name, &jdks[jdk % 2], in_order(mix, deck, order, collector));
            }
        }
    }
    let mut random = SmallRng::seed_from_u64(seed);
    for index in 0..DRAWN_MIXES {
        let (group, order) = [
            ("drawn, periodic", "periodic"),
            ("drawn, partly", "partly"),
            ("drawn, random", "random"),
        ][index % 3];
        let mix = any_mix(&mut random);
        let deck = ((8 << 20) / round_bytes(&mix)).clamp(1, 256);
        let work = in_order(&mix, deck, order, COLLECTORS[index % COLLECTORS.len()]);
        add(group, &format!("drawn-{order}-{index}"), &jdks[index % 2], work);
    }
    for jdk in &jdks {
        for (name, jvm, options, flags, gigabytes) in CASES {
            if jdk.release >= 21 || name != "virtual-threads" {
                let work = truth(EQUAL_BYTES, 8, [jvm, options, flags], gigabytes << 30);
                add("harder", name, jdk, work);
            }
        }
        let work =
            truth(SMALL, 40, ["", "kind=brief threads=1", ""], 300 * 40 * round_bytes(SMALL));
        add("harder", "short-threads", jdk, work);
        for program in ["xml", "text", "collections"] {
            add("library", &format!("library-{program}"), jdk, Work::Library(program));
        }
    }
    trials
}

/// Two to four sites of up to 16 KiB, in rounds of a few hundred bytes to a few megabytes.
fn any_mix(random: &mut SmallRng) -> String {
    let (share, count) = (2f64.powf(random.random_range(7.0..19.0)), random.random_range(2..=4));
    let sites: Vec<_> = SITES[..5].sample(random, count).collect();
    let entry = |&&(site, size): &&(&str, u64)| {
        let calls = share * random.random_range(0.25..2.0) / size as f64;
        format!("{site}:{}", calls.ceil())
    };
    sites.iter().map(entry).collect::<Vec<_>>().join(",")
}

fn round_bytes(mix: &str) -> u64 {
    let bytes = |entry: &str| {
        let (site, calls) = entry.split_once(':').unwrap_or((entry, "1"));
        SITES.iter().find(|known| known.0 == site).unwrap().1 * calls.parse::<u64>().unwrap()
    };
    mix.split(',').map(bytes).sum()
}
