//! The built-in runtime through the real agent: its commands, and its figures in the API.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;

use heapgauge_system::jvm::number;
use heapgauge_system::{Finished, Running, Server, binary, eventually, run};
use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

fn agent(arguments: &[&str]) -> Finished {
    run(binary("heapgauge-agent").args(arguments))
}

/// Runs a scenario until `route` counts something, and returns the runtime's own counters.
fn simulate_until(server: &Server, scenario: &str, route: &str) -> Value {
    let mut agent =
        Running::start(server.agent("simulate").args(["--scenario", scenario, "--json"]));
    eventually(route, || {
        (server.get(&format!("{route}service={scenario}"))["total"]["count"] != 0).then_some(())
    });
    agent.signal(Signal::INT);
    agent.finish().exited(0).json()
}

#[test]
fn each_mechanisms_events_reach_the_api_exactly() {
    let server = Server::start();
    for (scenario, route, counter) in [
        ("handoff", "locks?kind=cancellation&", "lock_cancellations"),
        ("contention", "locks?kind=monitor&", "lock_waits"),
        ("overload", "gc/stalls?", "stalls"),
        ("mixed", "gc/pauses?", "gc_pauses"),
    ] {
        let totals = simulate_until(&server, scenario, route);
        assert_eq!(
            server.get(&format!("{route}service={scenario}"))["total"]["count"],
            totals[counter]
        );
        let allocations = server.get(&format!("allocations?service={scenario}"));
        assert_eq!(allocations["total"]["exact_objects"], totals["objects_allocated"]);
    }
    let counters = server.get("counters?service=mixed").to_string();
    let documented =
        include_str!("../../docs/counters.md").split("## The built-in runtime").nth(1).unwrap();
    let names: Vec<_> =
        documented.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    assert!(names.len() > 20);
    for name in names {
        assert!(
            counters.contains(&format!("\"{name}\"")),
            "{name} is documented, but not reported"
        );
    }
}

#[test]
fn a_printed_scenario_can_be_saved_on_windows_and_read_back() {
    let listed = agent(&["scenarios", "--json"]).exited(0).json();
    assert_eq!(listed["scenarios"].as_array().unwrap().len(), 10);

    let text = agent(&["scenarios", "mixed"])
        .exited(0)
        .stdout
        .replace("shop.Price\"", "café.Prix\"")
        .replace('\n', "\r\n");
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1: Vec<_> = text.chars().map(|character| character as u8).collect();
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("mon scénario.toml");
    let read = |bytes: Vec<u8>| {
        fs::write(&file, bytes).unwrap();
        agent(&["scenarios", file.to_str().unwrap(), "--sites"])
    };
    for bytes in [format!("\u{feff}{text}").into_bytes(), utf16] {
        let sites = read(bytes).exited(0).stdout;
        let says = |class, verdict| {
            sites.lines().any(|line| line.contains(class) && line.contains(verdict))
        };
        assert!(says("café.Prix", "partial") && says("shop.Cursor", "scalar-replaced"), "{sites}");
    }
    for (bytes, message) in [
        (latin1, "mon scénario.toml: line 17 is not UTF-8"),
        (text.replace("rate = 5", "rate = 'often'").into_bytes(), "`rate`: expected a number"),
        (vec![b'#'; 2 << 20], "at most 1 MiB"),
    ] {
        let said = read(bytes).exited(1).stderr;
        assert!(said.contains(message), "{said}");
    }
}

#[test]
fn compare_prints_every_technique_for_every_site() {
    let table = agent(&["compare", "--scenario", "quiet", "--duration", "200ms"]).exited(0).stdout;
    for technique in ["poisson ", "tlab ", "no_tlabs ", "exact ", "census "] {
        assert_eq!(table.lines().filter(|line| line.starts_with(technique)).count(), 8, "{table}");
    }
}

#[test]
fn the_tlab_technique_holds_the_truth_where_huge_objects_close_most_tlabs() {
    let arguments = ["compare", "--scenario", "equal-counts", "--seed", "1", "--json"];
    let answer = agent(&arguments).exited(0).json();
    let rows = answer["rows"].as_array().unwrap().iter().filter(|row| row["technique"] == "tlab");
    // The smaller sites get a handful of samples, so chance alone may make them miss.
    let large: Vec<_> = rows.filter(|row| number(&row["size_bytes"]) >= 8192.0).collect();
    assert_eq!(large.len(), 3);
    for row in large {
        let interval = number(&row["low"])..=number(&row["high"]);
        assert!(interval.contains(&number(&row["true_objects"])), "{row}");
    }
}
