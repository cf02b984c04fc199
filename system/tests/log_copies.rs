//! A GC log counts once, whichever copies of it arrive, and by whichever way.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use heapgauge_system::findings::on_files;
use heapgauge_system::jvm::{number, warnings};
use heapgauge_system::{Server, binary, http_post, run};
use serde_json::{Value, json};
use tempfile::TempDir;

const PAUSES: usize = 1500;

/// A Serial JVM that allocates 8 MiB between pauses, which are a second apart. A thread dump
/// follows each.
fn log(is_dated: bool, first_pause_us: usize) -> Vec<String> {
    let stamp = |ms: usize| {
        // A JVM rounds the date and the uptime separately, so their difference varies by 1 ms.
        let date_ms = 1_790_000_000_000 + ms + ms / 1000 % 2;
        let date = if is_dated { format!("[{date_ms}ms]") } else { String::new() };
        format!("{date}[{ms}ms]")
    };
    let pause = |id: usize| {
        let (at, later, us) =
            (stamp(1000 * id + 1000), stamp(1000 * id + 1500), first_pause_us + id);
        format!(
            "{at} GC({id}) Pause Young (Allocation Failure) 10M->2M(64M) {}.{:03}ms\n\
             {later} Safepoint \"ThreadDump\", Reaching safepoint: 10 ns, Total: 5010 ns\n",
            us / 1000,
            us % 1000
        )
    };
    [format!("{} Using Serial\n", stamp(0))].into_iter().chain((0..PAUSES).map(pause)).collect()
}

/// Starts a server, on Postgres if the environment names one. Also returns a service name that is
/// new in that database.
fn server() -> (Server, String) {
    let server = std::env::var("HEAPGAUGE_TEST_POSTGRES")
        .map_or_else(|_| Server::start(), |url| Server::start_on(&format!("{url}/postgres")));
    (server, format!("log-{}", rand::random::<u64>()))
}

fn upload(server: &Server, parameters: &str, text: &str) -> Value {
    let url = format!("{}/api/v1/recordings?{parameters}", server.url());
    let (status, body) =
        http_post(&url, ("content-type", "application/octet-stream"), text.as_bytes());
    assert_eq!(status, 200, "{body}");
    serde_json::from_str(&body).unwrap()
}

fn totals(server: &Server, service: &str) -> Value {
    let [pauses, safepoints, bytes] = ["gc/pauses", "safepoints", "allocations"]
        .map(|route| server.get(&format!("{route}?service={service}")));
    let round = |value: &Value, unit: f64| (number(value) / unit).round();
    json!({
        "pauses": [pauses["total"]["count"], pauses["total"]["sum_ns"], round(&pauses["observed_ns"], 1e9)],
        "safepoints": safepoints["total"]["count"],
        "mebibytes": [round(&bytes["total"]["bytes"]["estimate"], 1048576.0), round(&bytes["observed_ns"], 1e9)],
    })
}

#[test]
fn ever_longer_copies_give_what_the_whole_log_does() {
    let (server, name) = server();
    for is_dated in [false, true] {
        let [whole, grown] = ["whole", "grown"].map(|part| format!("{name}-{part}-{is_dated}"));
        let text = log(is_dated, 2000).concat();
        assert_eq!(
            upload(&server, &format!("service={whole}"), &text)["found"]["GC pauses"],
            PAUSES
        );
        assert_eq!(totals(&server, &whole)["mebibytes"][0], 8.0 * PAUSES as f64 + 2.0);
        for (index, percent) in [1, 30, 31, 99, 50, 100].into_iter().enumerate() {
            let parameters = format!("service={grown}&modified={}", 1_790_000_000 + 977 * index);
            upload(&server, &parameters, &text[..text.len() * percent / 100]);
        }
        assert_eq!(upload(&server, &format!("service={grown}"), &text)["stored_batches"], 0);
        assert_eq!(totals(&server, &grown), totals(&server, &whole));
        assert_eq!(server.instance(&grown)["labels"]["collector"], "Serial");
        assert!(warnings(&server.get(&format!("locks?service={grown}"))).contains(&"not_recorded"));
    }
}

#[test]
fn a_rotated_file_counts_once_alone_and_in_its_set() {
    let (server, name) = server();
    for is_dated in [false, true] {
        let (folder, lines, service) =
            (TempDir::new().unwrap(), log(is_dated, 2000), format!("{name}-{is_dated}"));
        for (file, part) in
            [("gc.log.1", 0..500), ("gc.log.0", 500..1001), ("gc.log", 1001..lines.len())]
        {
            fs::write(folder.path().join(file), lines[part].concat()).unwrap();
        }
        for file in ["gc.log.0", "", "gc.log", ""] {
            run(server.agent("import").args(["--service", &service]).arg(folder.path().join(file)))
                .exited(0);
        }
        let totals = totals(&server, &service);
        assert_eq!([&totals["pauses"][0], &totals["safepoints"]], [PAUSES; 2], "{is_dated}");
    }
}

#[test]
fn copies_that_start_at_different_lines_count_what_they_share_once() {
    let (server, name) = server();
    let without_uptime =
        |line: &str| line.replacen(line.split_inclusive(']').nth(1).unwrap(), "", 1);
    let dates_alone =
        |text: &String| text.lines().map(|line| without_uptime(line) + "\n").collect();
    let logs = [log(false, 2000), log(true, 2000).iter().map(dates_alone).collect()];
    for (index, lines) in logs.iter().enumerate() {
        let service = format!("{name}-{index}");
        // The last copy shares two pauses with one before it, and all the rest with none.
        for (copy, part) in [400..900, 1..600, 700..1200, 1198..lines.len()].into_iter().enumerate()
        {
            let parameters = format!("service={service}&modified={}", 1_790_000_000 + 9_770 * copy);
            upload(&server, &parameters, &lines[part].concat());
        }
        let totals = totals(&server, &service);
        assert_eq!([&totals["pauses"][0], &totals["safepoints"]], [PAUSES; 2], "{index}");
        let [mebibytes, seconds] = [0, 1].map(|index| number(&totals["mebibytes"][index]));
        assert!((mebibytes / seconds - 8.0).abs() < 0.02 && seconds > 1490.0, "{index}: {totals}");
    }
}

#[test]
fn jvms_that_started_in_the_same_millisecond_are_both_kept() {
    let (server, service) = server();
    for first_pause_us in [2000, 3000, 2000, 3000] {
        upload(&server, &format!("service={service}"), &log(true, first_pause_us).concat());
    }
    assert_eq!(totals(&server, &service)["pauses"][0], 2 * PAUSES);
}

#[test]
fn the_terminal_reads_a_log_from_a_file_or_a_pipe_and_says_what_it_assumed() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("gc.log");
    fs::write(
        &path,
        log(false, 2000).concat() + "[1501000ms] GC(1500) Pause Young (Allocation Failure) 10M->",
    )
    .unwrap();
    let written = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_001_501);
    File::options().write(true).open(&path).unwrap().set_modified(written).unwrap();
    let report = on_files(&["report", path.to_str().unwrap()]).exited(0).stdout.replace('\n', " ");
    for part in [
        "Pause Young",
        "2027-01-15T08:00:00Z, from the time that the file",
        "1 line(s) look like a pause",
    ] {
        assert!(report.contains(part), "{part} is not in {report}");
    }

    let script = r#"cat "$1" | "$0" pauses - --json --start-time '2026-12-29 14:00' --from '2026-12-29 14:03' --to 14:04"#;
    let mut shell = std::process::Command::new("sh");
    shell.env_clear().env("PATH", "/usr/bin:/bin").env("TZ", "CET-1").args(["-c", script]);
    let piped = run(shell.arg(binary("heapgauge").get_program()).arg(&path)).exited(0);
    assert_eq!(serde_json::from_str::<Value>(&piped.stdout).unwrap()["total"]["count"], 60);
    for part in [
        "--to 14:04 is read as 2026-12-29 14:04:00 +01:00",
        "13:00:00Z, the start time that was given",
    ] {
        assert!(piped.stderr.contains(part), "{part} is not in {}", piped.stderr);
    }
}
