//! What watching costs the agent and the JVM, on the standard load (`workloads/Standard.java`).
//!
//! ```text
//! cargo build --release && cargo run --release --example watch [PART [JDK [PAIRS]]]
//! ```
//!
//! The parts are `agent`, `slowdown`, `attach` and `fleet`; the default is all, on JDK 25.

#![allow(clippy::unwrap_used, reason = "a benchmark that cannot run should say where it stopped")]

use std::time::{Duration, Instant};
use std::{env, fs, thread};

use heapgauge_system::jvm::{Jdk, Jvm, median, number, status_bytes, workloads};
use heapgauge_system::{Running, Server, eventually, isolated};

/// Sized so that two busy cores give about 2,000 samples a second.
const STANDARD: &str = "-Xms512m -Xmx512m -XX:+UseG1GC -XX:TLABSize=64k -XX:-ResizeTLAB Standard";

fn main() {
    let argument = |index| env::args().nth(index);
    let jdk = Jdk::new(argument(2).map_or(25, |release| release.parse().unwrap()));
    let pairs = argument(3).map_or(16, |pairs| pairs.parse().unwrap());
    let wanted = |part| argument(1).is_none_or(|name| name == part);
    let server = Server::start();
    if wanted("agent") {
        agent(&server, &jdk);
    }
    if wanted("slowdown") {
        slowdown(&server, &jdk, pairs);
    }
    if wanted("attach") {
        attach(&server, &jdk);
    }
    if wanted("fleet") {
        fleet(&server, &jdk);
    }
}

/// Measures the agent's cost for as long as a lease lasts, so that one renewal is included.
fn agent(server: &Server, jdk: &Jdk) {
    let jvm = jdk.start(STANDARD);
    let agent = jvm.watch_by_default(server, "agent", "");
    sleep(5.0);
    println!("agent: {}; {}", cost(agent.id(), 70.0), load(server, "agent"));
}

/// Measures the slowdown of one JVM that is watched and unwatched in turn. Each watched period is
/// compared with the periods on both sides of it.
fn slowdown(server: &Server, jdk: &Jdk, pairs: usize) {
    let mut jvm = jdk.start(STANDARD);
    jvm.watch_by_default(server, "warm-up", "").stop();
    sleep(8.0);
    let (mut before, mut slowdowns) = (throughput(&mut jvm, 5.0), Vec::new());
    for pair in 0..pairs {
        let agent = jvm.watch_by_default(server, &format!("slowdown-{pair}"), "");
        let watched = throughput(&mut jvm, 5.0);
        agent.stop();
        let after = throughput(&mut jvm, 5.0);
        slowdowns.push(100.0 * (1.0 - watched / before.midpoint(after)));
        before = after;
    }
    let mean = slowdowns.iter().sum::<f64>() / pairs as f64;
    let squares: f64 = slowdowns.iter().map(|slowdown| (slowdown - mean).powi(2)).sum();
    let error = (squares / (pairs * (pairs - 1)) as f64).sqrt();
    println!("slowdown: {mean:.1}% with a standard error of {error:.1}%, from {slowdowns:.1?}");
}

/// Measures what the first recording costs a warm JVM, with and without a short recording at launch
/// that starts the Flight Recorder early.
fn attach(server: &Server, jdk: &Jdk) {
    let prepaid = "-XX:StartFlightRecording=settings=none,duration=1s,filename=/dev/null";
    for (service, option) in [("cold", ""), ("prepaid", prepaid)] {
        let mut jvm = jdk.start(&format!("{option} -XX:+AlwaysPreTouch {STANDARD}"));
        sleep(12.0);
        let usual = median((0..5).map(|_| throughput(&mut jvm, 0.5)).collect());
        let rss = |jvm: &Jvm| status_bytes(jvm.id(), "VmRSS").unwrap() >> 20;
        let before = rss(&jvm);
        let flags = ["--pid", &jvm.id().to_string(), "--service", service];
        let _agent = Running::start(server.agent("watch").args(flags));
        let shares: Vec<_> = (0..30).map(|_| throughput(&mut jvm, 0.5) / usual).collect();
        let events = server.get(&format!("events?service={service}&kind=attach"));
        let stop = &server.get(&format!("safepoints?service={service}"))["total"]["max_ns"];
        println!(
            "attach, {service}: JFR.start {:.2} s, longest stop {:.1} ms, RSS +{} MiB, worst half \
             second at {:.0}% of the usual throughput, {:.1} s of work lost in 15 s",
            number(&events["events"][0]["duration_ns"]) / 1e9,
            number(stop) / 1e6,
            rss(&jvm).saturating_sub(before),
            100.0 * shares.iter().copied().fold(1.0, f64::min),
            shares.iter().map(|share| 0.5 * (1.0 - share)).sum::<f64>(),
        );
    }
}

/// Twenty JVMs that share the machine, and one agent, in a PID namespace of their own. It needs
/// root.
fn fleet(server: &Server, jdk: &Jdk) {
    let script = r#"
        echo $((RANDOM / 2 + 9000)) > /proc/sys/kernel/ns_last_pid
        for _ in $(seq 20); do
            "$2" -Xmx64m -XX:+UseSerialGC -XX:TLABSize=64k -XX:-ResizeTLAB -cp "$3" Standard 2 400 20 <&0 &
        done
        exec "$1" watch --all --service fleet --server "$4""#;
    let mut command = isolated();
    command.args(["bash", "-c", script, "bash"]);
    command.arg(server.agent("watch").get_program()).arg(jdk.tool("java").get_program());
    command.arg(workloads()).arg(server.url()).env("XDG_STATE_HOME", server.folder());
    let (namespace, started) = (Jvm::start(&mut command), Instant::now());
    eventually("all are watched", || {
        (namespace.output().matches("watching").count() == 20).then_some(())
    });
    let attached = started.elapsed().as_secs();
    let agent = fs::read_to_string(format!("/proc/{0}/task/{0}/children", namespace.id())).unwrap();
    sleep(5.0);
    let cost = cost(agent.trim().parse().unwrap(), 30.0);
    println!("fleet: all attached after {attached} s; {cost}; each JVM {}", load(server, "fleet"));
}

/// A process's share of a core over some seconds, and its peak RSS since it started.
fn cost(pid: u32, seconds: f64) -> String {
    let cpu_ns = || -> f64 {
        let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        let files = tasks.filter_map(|task| fs::read_to_string(task.path().join("schedstat")).ok());
        files.map(|text| text.split(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    };
    let before = cpu_ns();
    sleep(seconds);
    let (share, peak) = ((cpu_ns() - before) / seconds / 1e7, status_bytes(pid, "VmHWM").unwrap());
    format!("{share:.2}% of a core, peak RSS {:.1} MiB", peak as f64 / f64::from(1 << 20))
}

fn load(server: &Server, service: &str) -> String {
    let answer =
        server.get(&format!("allocations?service={service}&group_by=class&from=now-30s&limit=1"));
    let rate = number(&answer["total"]["samples"]) / number(&answer["observed_ns"]) * 1e9;
    format!("{rate:.0} samples a second, {} classes", number(&answer["omitted_rows"]) + 1.0)
}

/// Operations a second, over some seconds.
fn throughput(jvm: &mut Jvm, seconds: f64) -> f64 {
    let before = jvm.ask("");
    sleep(seconds);
    let after = jvm.ask("");
    let [operations, nanos] =
        ["operations", "nanos"].map(|name| number(&after[name]) - number(&before[name]));
    operations / nanos * 1e9
}

fn sleep(seconds: f64) {
    thread::sleep(Duration::from_secs_f64(seconds));
}
