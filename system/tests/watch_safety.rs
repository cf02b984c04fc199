//! The agent does no harm to the JVMs that it watches, or to those that it cannot watch.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;
use std::path::Path;
use std::process::Command;

use heapgauge_system::jvm::{Jdk, Jvm, number};
use heapgauge_system::{Running, Server, eventually, run};
use rustix::process::Signal;

fn watch(server: &Server, pid: u32) -> Command {
    let mut command = server.agent("watch");
    command.args(["--pid", &pid.to_string()]);
    command
}

/// Asserts that the JVM got no stray SIGQUIT, which would have killed it or made it print a thread
/// dump.
#[track_caller]
fn assert_unharmed(jvm: &mut Jvm) {
    jvm.ask("1");
    assert!(jvm.output().lines().all(|line| line == "{}"), "{}", jvm.output());
    assert_eq!(fs::read_dir(jvm.folder()).unwrap().count(), 0, "its folder must stay empty");
    for name in [".attach_pid{}", ".heapgauge-watch-{}.jfc"] {
        assert!(!Path::new("/tmp").join(name.replace("{}", &jvm.id().to_string())).exists());
    }
}

/// Returns the agent's log.
fn watch_counters_only(server: &Server, jvm: &Jvm, service: &str) -> String {
    let agent = Running::start(&mut jvm.agent(server, service));
    eventually("its memory is known", || server.counter(service, "rss_bytes"));
    agent.stop().stderr
}

#[test]
fn a_process_that_is_no_jvm_is_refused_and_lives() {
    let server = Server::start();
    let mut sleep = Running::start(Command::new("sleep").arg("600"));
    let stderr = run(&mut watch(&server, sleep.id())).exited(1).stderr;
    assert!(stderr.contains("it is not a HotSpot JVM"), "{stderr}");
    assert!(!sleep.has_ended());
    let stderr = run(&mut watch(&server, i32::MAX as u32)).exited(1).stderr;
    assert!(stderr.contains("there is no such process"), "{stderr}");
}

#[test]
fn a_jvm_with_attach_disabled_gives_its_counters_and_is_told_what_to_change() {
    let server = Server::start();
    for (jdk, counters) in Jdk::both().iter().flat_map(|jdk| [(jdk, '+'), (jdk, '-')]) {
        let mut jvm =
            jdk.start(&format!("-XX:+DisableAttachMechanism -XX:{counters}UsePerfData Churn"));
        jvm.ask("1");
        let service = format!("closed-{}-{}", jdk.release, counters as u8);
        let stderr = watch_counters_only(&server, &jvm, &service);
        assert!(stderr.contains("without -XX:+DisableAttachMechanism"), "{stderr}");
        let pauses = server.get(&format!("gc/pauses?service={service}"));
        assert!(pauses["warnings"].to_string().contains("DisableAttachMechanism"), "{pauses}");
        assert_eq!(server.counter(&service, "heap_used_bytes").is_some(), counters == '+');
        assert_unharmed(&mut jvm);
    }
}

#[test]
fn a_jvm_without_a_flight_recorder_gives_its_counters() {
    let (server, jdk, folder) = (Server::start(), Jdk::new(17), tempfile::tempdir().unwrap());
    let image = folder.path().join("image");
    run(jdk.tool("jlink").args(["--add-modules", "java.base", "--output"]).arg(&image)).exited(0);
    let mut java = Command::new(image.join("bin/java"));
    let mut jvm = Jvm::start(java.args(jdk.java("Churn").get_args()));
    jvm.ask("1");
    let stderr = watch_counters_only(&server, &jvm, "bare");
    assert!(stderr.contains("add the jdk.jfr module"), "{stderr}");
    assert_unharmed(&mut jvm);
}

#[test]
fn a_jvm_without_signal_handlers_is_watched_by_its_socket_or_its_counters() {
    let server = Server::start();
    for jdk in Jdk::both() {
        let mut jvm = jdk.start("-Xrs Churn");
        jvm.watch(&server, &format!("xrs-{}", jdk.release), "").stop();
        fs::remove_file(format!("/tmp/.java_pid{}", jvm.id())).unwrap();
        let stderr = watch_counters_only(&server, &jvm, &format!("deaf-{}", jdk.release));
        assert!(stderr.contains("does not handle SIGQUIT (-Xrs)"), "{stderr}");
        assert_unharmed(&mut jvm);
    }
}

/// The agent is already looking when a script becomes the JVM, so it sees its first milliseconds.
#[test]
fn a_jvm_that_is_just_starting_gets_watched() {
    let server = Server::start();
    for (jdk, counters) in Jdk::both().iter().flat_map(|jdk| [(jdk, '+'), (jdk, '-')]) {
        let java = jdk.java(&format!("-XX:{counters}UsePerfData Churn"));
        let mut script = Command::new("sh");
        script
            .args(["-c", "sleep 0.3; exec \"$@\"", "sh"])
            .arg(java.get_program())
            .args(java.get_args());
        let mut jvm = Jvm::start(&mut script);
        jvm.watch(&server, &format!("new-{}-{}", jdk.release, counters as u8), "").stop();
        assert_unharmed(&mut jvm);
    }
}

#[test]
fn a_killed_agents_recordings_end_by_themselves_and_the_users_go_on() {
    let server = Server::start();
    let jdks = Jdk::both();
    let jvms = jdks.each_ref().map(|jdk| {
        let jvm = jdk.start("-Xlog:jfr+startup=off -XX:StartFlightRecording=name=mine Churn");
        let service = format!("leased-{}", jdk.release);
        let mut agent = jvm.watch(&server, &service, "--lease 10s");
        eventually("the lease has been renewed", || {
            let observed =
                number(&server.get(&format!("gc/pauses?service={service}"))["observed_ns"]);
            (observed > 11e9).then_some(())
        });
        agent.signal(Signal::KILL);
        agent.finish();
        assert!(jdk.jcmd(&jvm, "JFR.check").contains("heapgauge"));
        jvm
    });
    for (jdk, mut jvm) in jdks.iter().zip(jvms) {
        let left = eventually("our recordings have ended", || {
            Some(jdk.jcmd(&jvm, "JFR.check")).filter(|recordings| !recordings.contains("heapgauge"))
        });
        assert!(left.contains("name=mine") && left.contains("(running)"), "{left}");
        // An agent that is killed while it starts a recording leaves its settings file behind.
        let _ = fs::remove_file(format!("/tmp/.heapgauge-watch-{}.jfc", jvm.id()));
        assert_unharmed(&mut jvm);
    }
}

#[test]
fn an_agent_that_stops_takes_its_recordings_along_and_a_second_waits_its_turn() {
    let (server, jdk) = (Server::start(), Jdk::new(17));
    let mut jvm = jdk.start("Churn");
    let first = jvm.watch(&server, "first", "");
    let second = Running::start(&mut watch(&server, jvm.id()));
    eventually("it waits", || second.stderr().contains("another heapgauge agent").then_some(()));
    second.stop();
    first.stop();
    assert!(jdk.jcmd(&jvm, "JFR.check").contains("No available recordings"));
    assert_eq!(server.get("instances?service=first")["instances"][0]["end_reason"], "detached");
    assert_unharmed(&mut jvm);
}

#[test]
fn a_frozen_jvm_is_not_signalled_and_is_watched_again_when_it_thaws() {
    let server = Server::start();
    let mut jvm = Jdk::new(25).start("Churn");
    jvm.ask("1");
    jvm.signal(Signal::STOP);
    let agent = Running::start(&mut watch(&server, jvm.id()));
    eventually("it waits", || agent.stderr().contains("the JVM is stopped").then_some(()));
    eventually("its counters come meanwhile", || server.counter("Churn", "heap_used_bytes"));
    jvm.signal(Signal::CONT);
    eventually("it watches", || agent.stderr().contains("watching").then_some(()));

    jvm.signal(Signal::STOP);
    eventually("it notices", || agent.stderr().contains("does not answer").then_some(()));
    jvm.signal(Signal::CONT);
    jvm.ask("1");
    eventually("events flow again", || {
        (server.get("safepoints?service=Churn").to_string().contains("ThreadDump")).then_some(())
    });
    agent.stop();
    assert_unharmed(&mut jvm);
}

#[test]
fn no_secret_leaves_the_jvm() {
    const MARKER: &str = "s3cr3t-9f2c41d7";
    for jdk in Jdk::both() {
        let mut server = Server::start();
        // The user's recording puts the environment, properties and arguments in every chunk.
        let mut java = jdk.java(&format!(
            "-Dpassword={MARKER} -XX:ErrorFile=/tmp/{MARKER}.log \
             -XX:StartFlightRecording=settings=profile,name={MARKER} Churn --token={MARKER}"
        ));
        let mut jvm = Jvm::start(java.env("API_KEY", MARKER).env("ZONE", "north"));
        jvm.ask("1");
        let server_log = server.stop(Signal::TERM).stderr;
        let flags =
            "--trim-interval 1s --label-from-env zone=ZONE --log-level trace --flush-timeout 1s";
        let agent = Running::start(watch(&server, jvm.id()).args(flags.split(' ')));
        let state = server.folder().join("state");
        eventually("batches are spooled", || (files(&state).len() > 2).then_some(()));
        jvm.ask("200");
        jvm.finish();
        let mut seen = vec![server_log, agent.finish().exited(1).stderr];
        seen.extend(files(&state));
        assert!(seen.iter().any(|text| text.contains("Churn.main")), "the spool must be decoded");

        server.restart();
        seen.push(run(&mut server.agent("flush")).exited(0).stderr);
        for route in ["instances", "counters", "safepoints", "events?kind=attach", "flamegraph"] {
            seen.push(server.get(route).to_string());
        }
        assert!(seen.iter().any(|text| text.contains(r#""zone":"north""#)));
        seen.push(server.stop(Signal::TERM).stderr);
        seen.extend(files(server.folder()));
        assert!(seen.iter().all(|text| !text.contains(MARKER)));
    }
}

#[test]
fn no_secret_leaves_with_the_probes_samples_or_the_suspects() {
    const MARKER: &str = "s3cr3t-5be07a13";
    let mut server = Server::start();
    let option = heapgauge_system::probe::option(server.folder());
    // On this JDK the agent collects leak suspects too, and every object that the program keeps
    // holds the secret.
    let mut jvm = Jdk::new(17)
        .start(&format!("{option}={MARKER} -XX:+UseG1GC -Dkey={MARKER} Retain {MARKER}"));
    let agent = jvm.watch(&server, "retain", "--log-level trace --lease 10s");
    let mut seen = vec![eventually("both are stored", || {
        jvm.ask("keep 1");
        jvm.ask("collect 0");
        std::thread::sleep(std::time::Duration::from_millis(500));
        let live = server.get("live?service=retain&group_by=origin");
        let has_both =
            ["rows", "suspects"].map(|part| live[part].to_string().contains("Retain.keep"));
        (has_both == [true; 2]).then(|| live.to_string())
    })];
    seen.push(agent.stop().stderr);
    for route in ["instances", "findings", "flamegraph?metric=live_bytes", "live?group_by=thread"] {
        seen.push(server.get(route).to_string());
    }
    seen.push(server.stop(Signal::TERM).stderr);
    seen.extend(files(server.folder()));
    assert!(seen.iter().all(|text| !text.contains(MARKER)));
}

/// Every file under a folder as text, followed by whatever zstd frames it holds.
fn files(folder: &Path) -> Vec<String> {
    let mut texts = Vec::new();
    for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let Ok(bytes) = fs::read(&path) else {
            texts.extend(files(&path));
            continue;
        };
        let mut content = bytes.clone();
        for start in (0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"\x28\xb5\x2f\xfd")) {
            let mut frame = zstd::Decoder::with_buffer(&bytes[start..]).unwrap().single_frame();
            let _ = std::io::copy(&mut frame, &mut content);
        }
        texts.push(String::from_utf8_lossy(&content).into_owned());
    }
    texts
}
