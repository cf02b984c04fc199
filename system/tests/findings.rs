//! Real workloads with known faults get their findings, and the terminal shows them.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as its body does")]

use std::fs;

use heapgauge_system::{Finished, Server, binary, run};

fn simulated(scenario: &str, duration: &str) -> Server {
    let server = Server::start();
    run(server.agent("simulate").args(["--scenario", scenario, "--duration", duration])).exited(0);
    server
}

fn terminal(server: &Server, arguments: &str) -> Finished {
    run(binary("heapgauge").args(arguments.split(' ')).env("HEAPGAUGE_SERVER", server.url()))
}

/// The scenarios run in turn within one test. In parallel, a scenario that takes every core would
/// give `quiet` something to find.
#[test]
fn eight_seconds_of_each_scenario_give_its_finding() {
    for (scenario, expected) in [
        ("quiet", None),
        ("contention", Some("lock_contention")),
        ("handoff", Some("reservation_churn")),
        ("native-spike", Some("native_retention")),
        ("overload", Some("allocation_stalls")),
    ] {
        let answer = terminal(&simulated(scenario, "8s"), "findings --json").exited(0).json();
        let findings = answer["findings"].as_array().unwrap().iter();
        let mut serious = findings.filter(|finding| finding["severity"] != "info");
        let found = serious.find(|finding| expected.is_none_or(|code| finding["code"] == code));
        assert_eq!(found.is_some(), expected.is_some(), "{scenario}: {answer}");
    }
}

#[test]
fn the_terminal_shows_tables_or_json_and_explains_an_empty_answer() {
    let server = simulated("mixed", "3s");
    for (arguments, expected) in [
        ("top", "OBJECTS/S  95% INTERVAL"),
        ("top --by class --sort bytes --limit 1", "byte[]\n"),
        ("pauses --by instance", "The longest of them"),
        ("locks", "acquisitions were reserved"),
        ("findings", "Findings\n"),
        ("diff --service mixed --base-service mixed", "inconclusive"),
        ("completions bash", "complete -F"),
    ] {
        let shown = terminal(&server, arguments).exited(0);
        assert!(
            shown.stdout.contains(expected) && !shown.stdout.contains('\x1b'),
            "{arguments}: {shown:?}"
        );
        assert_eq!(shown.stderr, "");
    }
    for (command, route) in
        [("top", "allocations?group_by=origin_line"), ("pauses", "gc/pauses?"), ("locks", "locks?")]
    {
        let answer = terminal(&server, &format!("{command} --json --limit 2")).exited(0).json();
        assert_eq!(answer, server.get(&format!("{route}&limit=2")));
    }
    let mistyped = terminal(&server, "pauses --service mxed").exited(0);
    assert_eq!((&*mistyped.stdout, mistyped.stderr.contains("these services: mixed")), ("", true));
    assert!(
        terminal(&server, "top --from 5pm").exited(2).stderr.starts_with("error: --from: expected")
    );
}

#[test]
fn a_closed_pipe_is_no_error() {
    let server = simulated("quiet", "1ms");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let errors = server.folder().join("errors");
    let mut command = binary("heapgauge");
    command
        .args(["findings", "--server", &server.url()])
        .stdout(writer)
        .stderr(fs::File::create(&errors).unwrap());
    assert!(command.status().unwrap().success());
    assert_eq!(fs::read_to_string(errors).unwrap(), "");
}
