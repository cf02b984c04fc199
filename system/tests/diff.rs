//! Real runs of the same work differ only by noise, and the diff says so.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as its body does")]

use std::fs;

use heapgauge_system::{Server, binary, run};

const SIZES: [u32; 8] = [24, 32, 64, 128, 512, 1024, 4096, 16_384];

/// Runs a scenario that does all its work in its setup, so that every run does the same. Each site
/// allocates 512 KiB, except that the smallest allocates `smallest_times` as much.
fn run_fixed_work(server: &Server, service: &str, seed: u32, smallest_times: u32) {
    let mut text = r#"
        version = 1
        name = "fixed"
        setup = "work"
        runtime = { heap = "32MiB", sample_interval = "2KiB" }
        classes = { "byte[]" = {} }
        globals = { sink = { slots = 1 } }
        threads = [{ name = "idle", run = "idle", rate = 0.01 }]
        functions.idle.steps = [{ work = 1 }]
    "#
    .to_owned();
    let mut calls = String::new();
    for size in SIZES {
        let count = (512 << 10) / size * if size == SIZES[0] { smallest_times } else { 1 };
        calls += &format!(r#"{{ repeat = {count}, steps = [{{ call = "size{size}" }}] }},"#);
        let steps = format!(
            r#"{{ new = "byte[]", size = "{size}B", to = "a" }}, {{ store = "a", to = "sink" }}"#
        );
        text += &format!("functions.size{size}.steps = [{steps}]\n");
    }
    let file = server.folder().join("fixed.toml");
    fs::write(&file, format!("{text}functions.work.steps = [{calls}]\n")).unwrap();
    let mut command = server.agent("simulate");
    command.args([
        "--duration",
        "0s",
        "--service",
        service,
        "--seed",
        &seed.to_string(),
        "--scenario",
    ]);
    run(command.arg(file)).exited(0);
}

#[test]
fn at_most_one_pair_of_equal_runs_in_twenty_shows_a_change() {
    let server = Server::start();
    let mut changed = [0; 2];
    for pair in 0..200 {
        let [base, current] = ["base", "current"].map(|side| format!("{side}{pair}"));
        run_fixed_work(&server, &base, 2 * pair, 1);
        run_fixed_work(&server, &current, 2 * pair + 1, 1);
        for (compare, changed) in ["share", "total"].into_iter().zip(&mut changed) {
            let answer = server.get(&format!(
                "allocations/diff?base_service={base}&service={current}&compare={compare}"
            ));
            let rows = answer["rows"].as_array().unwrap();
            assert!(rows.len() >= SIZES.len(), "{answer}");
            *changed += u32::from(rows.iter().any(|row| row["verdict"] != "inconclusive"));
        }
    }
    println!("pairs with a changed row, under share and under total: {changed:?} of 200");
    assert!(changed.iter().all(|pairs| *pairs <= 10), "{changed:?}");
}

#[test]
fn the_gate_fails_on_a_sure_rise_and_passes_only_if_a_large_one_cannot_hide() {
    let server = Server::start();
    for (service, seed, times) in [("base", 1, 1), ("same", 2, 1), ("doubled", 3, 2)] {
        run_fixed_work(&server, service, seed, times);
    }
    for (arguments, code, said) in [
        ("--service same --fail-above 10%", 0, ""),
        ("--service doubled --fail-above 10% --limit 1", 1, "size24 (+"),
        ("--service doubled --fail-above 100%", 0, ""),
        ("--service doubled --fail-above 10% --base-operations 1 --operations 2", 0, ""),
        ("--service same --fail-above 0.5%", 3, "could hide. The smallest rise of the total that"),
        ("--service absent --fail-above 10%", 3, "too little data"),
        ("--service same --fail-above 0.1", 2, "such as 10%"),
    ] {
        let mut command = binary("heapgauge");
        command.args([
            "diff",
            "--server",
            &server.url(),
            "--base-service",
            "base",
            "--compare",
            "total",
        ]);
        let finished = run(command.args(arguments.split(' '))).exited(code);
        assert!(finished.stderr.contains(said), "{arguments}: {finished:?}");
    }
}
