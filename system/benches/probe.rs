//! Measures what the probe and `watch` cost a JVM and how often the probe's intervals hold the
//! truth, and runs the probe's soak test.
//!
//! ```text
//! cargo build --release && cargo run --release --example probe PART COUNT [JDK [COLLECTOR]]
//! ```
//!
//! The parts are `cost`, `watch-cost`, `memory`, `coverage` and `soak`.

#![allow(clippy::unwrap_used, reason = "a benchmark that cannot run should say where it stopped")]

use std::os::unix::net::UnixStream;
use std::panic::{self, AssertUnwindSafe};
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use heapgauge_model::Extent;
use heapgauge_system::findings::says;
use heapgauge_system::jvm::{Jdk, Jvm, number, row, status_bytes, warnings};
use heapgauge_system::{Running, Server, eventually, probe};
use serde_json::Value;

/// Enough rounds for the JIT compilers to finish, and for the probe to spend its initial allowance
/// of CPU time.
const WARM_UP_ROUNDS: u32 = 2400;
const ROUNDS: u32 = 800;

fn main() {
    let argument = |index| env::args().nth(index);
    let count: u64 = argument(2).map_or(1, |count| count.parse().unwrap());
    let jdk = Jdk::new(argument(3).map_or(25, |release| release.parse().unwrap()));
    let server = Server::start();
    let option = probe::option(server.folder());
    match argument(1).as_deref() {
        Some("cost") => cost(&jdk, &option, count),
        Some("watch-cost") => watch_cost(&server, &jdk, count),
        Some("memory") => memory(&jdk, &option),
        Some("coverage") => {
            let collector = argument(4).unwrap_or("G1".into());
            (0..count).for_each(|run| coverage(&server, &jdk, &option, &collector, run));
        }
        Some("soak") => {
            let jdks = [17, 21, 25].map(Jdk::new);
            let fails = |&round: &u64| {
                let soak = AssertUnwindSafe(|| probe::soak(&server, &option, &jdks, round));
                let has_failed = panic::catch_unwind(soak).is_err();
                println!("round {round} {}", if has_failed { "failed" } else { "passed" });
                has_failed
            };
            let failed: Vec<_> = (0..count).filter(fails).collect();
            assert!(failed.is_empty(), "these rounds failed: {failed:?}");
        }
        _ => panic!("name a part: cost, watch-cost, memory, coverage or soak"),
    }
}

/// Measures the probe's cost on pairs of new JVMs, of which one has the probe.
fn cost(jdk: &Jdk, option: &str, pairs: u64) {
    let costs = (0..pairs).map(|pair| {
        let has_probe = [pair % 2 == 0, pair % 2 == 1];
        let mut jvms = has_probe.map(|has_probe| toiler(jdk, if has_probe { option } else { "" }));
        // Without a reader the probe would write nothing, and its cost would look too low.
        let socket = probe::socket(jvms[pair as usize % 2].id());
        let reader = thread::spawn(move || {
            let connect = || UnixStream::connect(&socket).ok();
            let mut stream = eventually("the probe listens", connect);
            std::io::copy(&mut stream, &mut std::io::sink()).unwrap()
        });
        race(&mut jvms, WARM_UP_ROUNDS);
        let ratio = race(&mut jvms, ROUNDS);
        drop(jvms);
        assert!(reader.join().unwrap() > 10_000, "the probe sent no samples");
        if has_probe[0] { ratio } else { -ratio }
    });
    summarise("the probe", &costs.collect::<Vec<_>>());
}

/// Measures the cost of `watch` on one pair of JVMs. They take turns at being watched, so that any
/// difference in their compiled code cancels out.
fn watch_cost(server: &Server, jdk: &Jdk, pairs: u64) {
    let mut jvms = [(); 2].map(|()| toiler(jdk, "-XX:TLABSize=64k -XX:-ResizeTLAB"));
    jvms.iter().for_each(|jvm| drop(jvm.watch(server, "warm-up", "").stop()));
    race(&mut jvms, WARM_UP_ROUNDS);
    for (name, flags) in [("default", ""), ("fixed", "--max-events 10000")] {
        let mut watched = |side: usize, pair| {
            let service = format!("{name}-{pair}-{side}");
            let agent = jvms[side].watch_by_default(server, &service, flags);
            // The default budget takes up to two slices to adapt to the JVM's CPU time.
            race(&mut jvms, 2 * ROUNDS);
            let ratio = race(&mut jvms, 3 * ROUNDS);
            agent.stop();
            let answer = server.get(&format!("allocations?service={service}&limit=1"));
            println!("{} samples, duty cycle {}", answer["total"]["samples"], answer["duty_cycle"]);
            ratio
        };
        let costs = (0..pairs).map(|pair| (watched(0, pair) - watched(1, pair)) / 2.0);
        summarise(&format!("watch, with a {name} budget"), &costs.collect::<Vec<_>>());
    }
}

/// Starts a JVM that runs `Toil`. All such JVMs share one core, where they take turns every few
/// milliseconds, so a change in the machine's speed affects them alike.
fn toiler(jdk: &Jdk, options: &str) -> Jvm {
    let java = jdk.java(&format!("{options} -Xms256m -Xmx256m -XX:+UseG1GC -Xbatch Toil"));
    Jvm::start(
        Command::new("taskset").args(["-c", "0"]).arg(java.get_program()).args(java.get_args()),
    )
}

/// Has both JVMs do the same work at once. Returns the logarithm of the first one's CPU time over
/// the second one's.
fn race(jvms: &mut [Jvm; 2], rounds: u32) -> f64 {
    let before = jvms.each_ref().map(cpu_ns);
    jvms.iter_mut().for_each(|jvm| jvm.tell(&rounds.to_string()));
    let bytes = jvms.each_mut().map(|jvm| number(&jvm.answer()["bytes"]));
    let spent = [0, 1].map(|side| cpu_ns(&jvms[side]) - before[side]);
    println!(
        "{:.2} s and {:.2} s, at {:.0} MB/s",
        spent[0] / 1e9,
        spent[1] / 1e9,
        bytes[0] / spent[0] * 1e3
    );
    (spent[0] / spent[1]).ln()
}

/// The CPU time of all threads but the JIT compilers', whose work differs from run to run and is no
/// lasting cost.
fn cpu_ns(jvm: &Jvm) -> f64 {
    let tasks = fs::read_dir(format!("/proc/{}/task", jvm.id())).unwrap().flatten();
    let times = tasks.filter_map(|task| {
        let read = |name| fs::read_to_string(task.path().join(name)).ok();
        read("comm").filter(|name| !name.starts_with("C1 ") && !name.starts_with("C2 "))?;
        read("schedstat")?.split(' ').next()?.parse::<f64>().ok()
    });
    times.sum()
}

fn summarise(what: &str, logarithms: &[f64]) {
    let costs: Vec<_> = logarithms.iter().map(|ratio| 100.0 * ratio.exp_m1()).collect();
    let count = costs.len() as f64;
    let mean = costs.iter().sum::<f64>() / count;
    let squares: f64 = costs.iter().map(|cost| (cost - mean).powi(2)).sum();
    let error = (squares / (count * (count - 1.0))).sqrt();
    println!("{what}: {mean:.2}% with a standard error of {error:.2}%, from {costs:.1?}");
}

/// The worst case: every sample stays, each has its own deep stack, and the reader never reads.
fn memory(jdk: &Jdk, option: &str) {
    let peaks = ["", option].map(|option| {
        let mut jvm = jdk.start(&format!(
            "{option} -XX:+UseSerialGC -Xms3g -Xmx3g -Xmn64m -XX:+AlwaysPreTouch Retain"
        ));
        jvm.ask("scatter 1");
        let _reader = UnixStream::connect(probe::socket(jvm.id()));
        for _ in 0..140 {
            jvm.ask("scatter 20");
            thread::sleep(Duration::from_millis(200));
        }
        status_bytes(jvm.id(), "VmHWM").unwrap() as f64 / f64::from(1 << 20)
    });
    println!("the probe adds {:.1} MiB to the peak RSS", peaks[1] - peaks[0]);
}

/// Runs `Leak` for 100 s, and judges each view of its two leaks against the truth at its time.
fn coverage(server: &Server, jdk: &Jdk, option: &str, collector: &str, run: u64) {
    let service = format!("leak-{run}");
    let jvm =
        jdk.start(&format!("{option} -Xmx400m -XX:+Use{collector}GC -Dprogress=true Leak 100"));
    let mut agent = Running::start(&mut jvm.agent(server, &service));
    while !agent.has_ended() {
        thread::sleep(Duration::from_secs(1));
    }
    let output = jvm.output();
    let truths: Vec<Value> =
        output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let ms = |truth: &Value| truth["ms"].as_i64().unwrap();
    let (mut views, mut held, mut last, mut ratios) = (0, 0, Value::Null, [0.0; 2]);
    for slice in ms(&truths[0]) / 5000..=ms(truths.last().unwrap()) / 5000 {
        let range = format!("service={service}&from={}&to={}", 5 * slice, 5 * slice + 5);
        let live = server.get(&format!("live?{range}"));
        if live["as_of"].is_null() {
            continue;
        }
        // A view shows the heap as it was when the slice's last whole-heap collection began.
        let cycles = server.get(&format!("events?{range}&kind=cycle&limit=1000"));
        let starts = cycles["events"].as_array().unwrap().iter().filter_map(|cycle| {
            let extent = Extent::of(cycle["name"].as_str()?)?;
            let start: jiff::Timestamp = cycle["time"].as_str()?.parse().ok()?;
            matches!(extent, Extent::Concurrent | Extent::Full).then(|| start.as_millisecond())
        });
        let seen_ms = starts.max().unwrap();
        let truth = truths.iter().min_by_key(|truth| ms(truth).abs_diff(seen_ms)).unwrap();
        // `Leak` counts its arrays alone, and not the maps and lists that hold them.
        for ((leak, class), ratio) in
            [("remember", "long[]"), ("audit", "char[]")].into_iter().zip(&mut ratios)
        {
            last = server.get(&format!("live?{range}&group_by=site&class={class}"));
            let bytes = &row(&last, &format!("Leak.{leak}")).unwrap_or(&last["total"])["bytes"];
            let truth = number(&truth[leak]);
            held += u32::from((number(&bytes["low"])..=number(&bytes["high"])).contains(&truth));
            *ratio = number(&bytes["estimate"]) / truth;
        }
        views += 1;
    }
    let findings = server.get(&format!("findings?service={service}"));
    println!(
        "{views} views, {held} of {} intervals hold, the last at {ratios:.2?} of the truth; \
         both leaks named: {}; {:?}",
        2 * views,
        says(&findings, "heap_leak", &[r#""origin":"Leak.remember:"#, "Leak.audit"]),
        warnings(&last)
    );
}
