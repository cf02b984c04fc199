//! The probe in real JVMs: what it finds, and that it does them no harm.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use heapgauge_system::findings::under_run;
use heapgauge_system::jvm::{EQUAL_BYTES, Jdk, Jvm, number, row, warnings};
use heapgauge_system::{Running, Server, binary, eventually, probe, run};
use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

const MIB: f64 = (1 << 20) as f64;

fn live(server: &Server, service: &str) -> Value {
    server.get(&format!("live?service={service}&group_by=origin"))
}

/// Whether the truth is within the row's interval at twice its width. Chance alone fails this once
/// in 10,000 times. The probe takes fewer samples on a busy machine, so the interval may be wide, but
/// it must still give the order of magnitude.
fn holds(answer: &Value, key: &str, truth: f64) -> bool {
    row(answer, key).is_some_and(|row| {
        let [low, estimate, high] = ["low", "estimate", "high"].map(|it| number(&row["bytes"][it]));
        (estimate - truth).abs() < high - low && high < 10.0 * low
    })
}

/// Collects until there is a view from a later slice, which must show so many MiB at `Retain.keep`.
fn await_kept(server: &Server, service: &str, jvm: &mut Jvm, mebibytes: f64) -> Value {
    let from = (SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() / 5 + 1) * 5;
    let view = eventually(&format!("{service} has a new view"), || {
        jvm.ask("collect 0");
        thread::sleep(Duration::from_secs(1));
        let live = server
            .get(&format!("live?service={service}&group_by=origin&from={from}&to={}", from + 300));
        Some(live).filter(|live| !live["as_of"].is_null())
    });
    assert!(holds(&view, "Retain.keep", mebibytes * MIB), "{service}: {view}");
    view
}

#[test]
fn what_is_kept_is_measured_and_garbage_is_not_on_every_collector() {
    let server = Server::start();
    let option = probe::option(server.folder());
    for (release, collector) in
        [(17, "G1"), (17, "Z"), (17, "Serial"), (25, "Parallel"), (25, "Z"), (25, "Shenandoah")]
    {
        let service = format!("{collector}-{release}");
        let arguments = format!("{option} -Xmx1g -XX:+Use{collector}GC Retain");
        let mut jvm = Jdk::new(release).start(&arguments);
        // These objects are allocated before any agent attaches, and must be counted too.
        jvm.ask("keep 60");
        let _agent = jvm.watch(&server, &service, "");
        jvm.ask("keep 40");
        let live = await_kept(&server, &service, &mut jvm, 100.0);
        let wasted =
            row(&live, "Retain.waste").map_or(0.0, |row| number(&row["bytes"]["estimate"]));
        assert!(wasted < 2.0 * MIB, "{service}: {live}");
        let kept = server.get(&format!("live?service={service}&group_by=origin_line&class=byte[]"));
        assert_eq!(kept["rows"][0]["key"], "Retain.keep:23", "{kept}");
        jvm.finish();
    }
}

#[test]
fn there_is_no_view_before_a_full_collection_and_either_side_can_die() {
    let server = Server::start();
    let option = probe::option(server.folder());
    let mut jvm = Jdk::new(25).start(&format!("{option} -Xms1g -Xmn64m -XX:+UseG1GC Retain"));
    let mut agent = jvm.watch(&server, "retain", "");
    jvm.ask("keep 50");
    eventually("young collections are seen", || {
        (server.get("gc/pauses?service=retain")["total"]["count"].as_u64() > Some(2)).then_some(())
    });
    let early = live(&server, "retain");
    assert!(early["as_of"].is_null() && warnings(&early) == ["no_full_view"], "{early}");

    agent.signal(Signal::KILL);
    agent.finish();
    jvm.ask("keep 100");
    let socket = probe::socket(jvm.id());
    assert_eq!(socket.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    // The socket is deleted, as a cleaner of /tmp would delete it.
    fs::remove_file(&socket).unwrap();
    let agent = jvm.watch(&server, "retain", "");
    await_kept(&server, "retain", &mut jvm, 150.0);
    jvm.signal(Signal::KILL);
    agent.finish().exited(0);
    assert!(!socket.exists());
}

#[test]
fn a_periodic_loop_is_counted_rightly_on_jdk_25() {
    let server = Server::start();
    let option = probe::option(server.folder());
    let mut jvm = Jdk::new(25).start(&format!(
        "{option} Truth mix={EQUAL_BYTES} order=periodic threads=2 rounds=4096 gated=true lingerMs=3000"
    ));
    let agent = jvm.watch(&server, "truth", "");
    jvm.ask("");
    agent.finish().exited(0);
    let answer = server.get("allocations?service=truth&group_by=site");
    assert_eq!(answer["estimators"], serde_json::json!(["poisson"]));
    assert!(warnings(&answer).is_empty(), "{answer}");
    for site in ["bytes24", "point", "bytes128", "bytes1k", "bytes16k", "bytes256k"] {
        assert!(holds(&answer, &format!("Truth.{site}"), 2048.0 * MIB), "{site}: {answer}");
    }
}

#[test]
fn a_flood_of_stacks_is_thinned_fairly_and_a_stuck_reader_holds_nothing_up() {
    let server = Server::start();
    let option = probe::option(server.folder());
    let mut jvm = Jdk::new(25).start(&format!("{option} -Xmx3g -XX:+UseSerialGC Retain"));
    jvm.ask("keep 300");
    let stuck = UnixStream::connect(probe::socket(jvm.id())).unwrap();
    // At 4 KiB a stack, these are more than the probe has room for.
    jvm.ask("scatter 1800");
    drop(stuck);
    let _agent = jvm.watch(&server, "flood", "");
    let live = await_kept(&server, "flood", &mut jvm, 300.0);
    assert!(holds(&live, "Retain.scatter", 1800.0 * MIB), "{live}");
}

#[test]
fn run_names_both_leaks_and_spares_a_full_cache() {
    let findings = |release, ending: &str| {
        let java = Jdk::new(release).java(&format!(
            "-Xmx400m -Xmn32m -XX:+UseG1GC -XX:-G1UseAdaptiveIHOP \
             -XX:InitiatingHeapOccupancyPercent=5 Leak 80 {ending}"
        ));
        Running::start(&mut under_run(&["--probe"], &java))
    };
    let [leaking, healthy] = [findings(17, ""), findings(25, "healthy")]
        .map(|running| running.finish().exited(0).stdout);
    assert!(
        leaking.lines().any(|it| it.contains("Leak.remember:38") && it.contains(" leaks long[]")),
        "{leaking}"
    );
    assert!(leaking.contains("These grow too: Leak.audit:42"), "{leaking}");
    assert!(!healthy.contains(" leaks ") && healthy.contains("Leak.cache"), "{healthy}");
}

#[test]
fn with_no_probe_the_leak_is_a_suspect() {
    let server = Server::start();
    let leak = "-Xmx400m -XX:+UseG1GC Leak";
    let launched = Running::start(&mut under_run(&[], &Jdk::new(25).java(&format!("{leak} 32"))));
    let jvm = Jdk::new(17).start(&format!("{leak} 120"));
    let _agent = jvm.watch(&server, "leak", "");
    let live = eventually("it is a suspect", || {
        Some(live(&server, "leak"))
            .filter(|live| live["suspects"].to_string().contains("Leak.remember"))
    });
    assert!(live["as_of"].is_null() && warnings(&live).contains(&"not_recorded"), "{live}");
    let report = launched.finish().exited(0).stdout;
    assert!(
        report.split_once("uspects").is_some_and(|it| it.1.contains("Leak.remember")),
        "{report}"
    );
}

#[test]
fn virtual_threads_waits_for_a_monitor_are_seen() {
    let server = Server::start();
    let option = probe::option(server.folder());
    let jvm = Jdk::new(25).start(&format!("{option} -Dvirtual=true Incident monitor 120"));
    let _agent = jvm.watch(&server, "virtual", "");
    eventually("they wait", || {
        let locks = server.get("locks?service=virtual&kind=monitor&group_by=thread");
        row(&locks, "(virtual threads)").filter(|row| number(&row["count"]) > 20.0).map(drop)
    });
}

#[test]
fn it_comes_through_turmoil_on_every_collector() {
    let (server, jdks) = (Server::start(), Jdk::both());
    let option = probe::option(server.folder());
    (0..10).for_each(|round| probe::soak(&server, &option, &jdks, round));
}

#[test]
fn a_second_copy_and_a_library_that_is_replaced_do_no_harm() {
    let folders = [(); 2].map(|()| TempDir::new().unwrap());
    let [first, second] = folders.each_ref().map(|folder| probe::option(folder.path()));
    let mut jvm = Jdk::new(17).start(&format!("{first} {first} {second} Retain"));
    jvm.ask("keep 5");
    probe::option(folders[0].path());
    jvm.ask("keep 5");
    assert!(probe::socket(jvm.id()).exists());
    jvm.finish();
    assert_eq!(jvm.output(), "{}\n{}\n");
    let refused = run(binary("heapgauge-agent").arg("probe").arg(folders[0].path())).exited(1);
    assert!(refused.stderr.contains("not a regular file"), "{refused:?}");
}
