//! Each incident, on a real JVM, gets the finding that names its cause, and advice that cures it.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::thread;

use heapgauge_system::findings::{await_finding, codes, on_files, says, under_run};
use heapgauge_system::jvm::{Jdk, Jvm, number};
use heapgauge_system::{Running, Server, eventually, run};
use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

/// The findings that name a cause. An incident gets its own, and none of the others.
const DIAGNOSES: [&str; 10] = [
    "humongous_allocations",
    "explicit_gc",
    "premature_promotion",
    "heap_exhausted",
    "heap_growth",
    "pool_exhausted",
    "deadlock",
    "pinned_threads",
    "native_growth",
    "unresponsive",
];

struct Case {
    release: u32,
    /// The JVM's flags, and then the incident.
    arguments: &'static str,
    code: &'static str,
    /// Texts that the finding's JSON must contain.
    parts: &'static [&'static str],
    /// For how many seconds to record a file that gives the same finding, or 0 if no file can.
    file_seconds: u32,
}

const fn case(
    release: u32,
    arguments: &'static str,
    code: &'static str,
    parts: &'static [&'static str],
    file_seconds: u32,
) -> Case {
    Case { release, arguments, code, parts, file_seconds }
}

#[rustfmt::skip]
const CASES: [Case; 16] = [
    case(17, "-Ddepth=150 format", "allocation_hotspot", &[r#""origin":"Incident.label:41""#, "String.format"], 5),
    case(25, "-XX:+UseG1GC -Xmx256m humongous", "humongous_allocations", &[r#""origin":"Incident.export:46""#, "G1HeapRegionSize"], 5),
    case(17, "explicit-gc", "explicit_gc", &[r#""origin":"Incident.cleanUp:51""#], 5),
    case(25, "monitor", "lock_contention", &[r#""holder":"Incident.refreshRates:79""#, r#""origin":"Incident.quote:"#], 5),
    case(17, "lock", "lock_contention", &[r#""origin":"Incident.post:86""#], 5),
    case(25, "semaphore", "pool_exhausted", &[r#""origin":"Incident.callPartner:99""#], 5),
    case(17, "queue", "pool_exhausted", &[r#""origin":"Incident.query:105""#], 5),
    case(25, "deadlock", "deadlock", &["critical", "Incident.transfer:115", "pool-3-thread-1", "pool-4-thread-1", "java.lang.Object"], 3),
    case(17, "lock-deadlock", "deadlock", &["critical", "Incident.transfer:124", "pool-3-thread-1", "pool-4-thread-1", "ReentrantLock"], 3),
    case(21, "-Dvirtual=true monitor", "pinned_threads", &[r#""origin":"Incident.refreshRates:79""#, "synchronized"], 5),
    case(17, "-XX:+UseG1GC -Xmn16m -Xmx128m promotion", "premature_promotion", &["of 16.0 MiB", "no leak"], 12),
    case(25, "-XX:+UseSerialGC -Xmn16m -Xmx128m promotion", "premature_promotion", &["of 16.0 MiB", "no leak"], 12),
    case(25, "-XX:+UseParallelGC -Xmn16m -Xmx128m promotion", "premature_promotion", &["of 16.0 MiB", "no leak"], 12),
    case(17, "direct", "native_growth", &["Direct buffer memory"], 32),
    case(25, "deflater", "native_growth", &["Memory from malloc", "Deflater"], 0),
    case(17, "monitor", "lock_contention", &[r#""holder":"Incident.refreshRates:79""#], 5),
];

impl Case {
    fn java(&self, more_flags: &str, seconds: u32) -> std::process::Command {
        java(self.release, self.arguments, more_flags, seconds)
    }

    #[track_caller]
    fn check_alone(&self, answer: &Value) {
        let others =
            codes(answer).into_iter().filter(|code| *code != self.code && DIAGNOSES.contains(code));
        assert_eq!(Vec::from_iter(others), [""; 0], "{}: {answer}", self.arguments);
    }
}

fn java(release: u32, arguments: &str, more_flags: &str, seconds: u32) -> std::process::Command {
    let (flags, incident) = arguments.rsplit_once(' ').unwrap_or(("", arguments));
    Jdk::new(release).java(&format!("{flags} {more_flags} Incident {incident} {seconds}"))
}

fn watched(server: &Server, service: &str, release: u32, arguments: &str) -> (Jvm, Running) {
    let jvm = Jvm::start(&mut java(release, arguments, "", 600));
    eventually("the trouble has begun", || jvm.output().starts_with("ready").then_some(()));
    // The built-in runtime sets labels with these names. A JVM that has them too must still get
    // advice for a JVM.
    let agent = jvm.watch(server, service, "--label scenario=x --label sampler=y");
    (jvm, agent)
}

/// Runs a test on each case, a few at a time.
fn for_each_case(test: impl Fn(usize, &Case) + Sync) {
    let cases = std::sync::Mutex::new(CASES.iter().enumerate().rev());
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while let Some((index, case)) = { cases.lock().unwrap().next() } {
                    test(index, case);
                }
            });
        }
    });
}

#[test]
fn a_watched_incident_gets_its_own_diagnosis() {
    let server = Server::start();
    for_each_case(|index, case| {
        let service = index.to_string();
        let _running = watched(&server, &service, case.release, case.arguments);
        let answer = await_finding(&server, &service, case.code, case.parts);
        case.check_alone(&answer);
        let text = answer.to_string();
        assert!(
            !["NativeMemoryTracking", "--heap", "(heapgauge)", "jdk.jfr"]
                .iter()
                .any(|word| text.contains(word)),
            "{text}"
        );
        let get = |route: &str| server.get(&format!("{route}&service={service}"));
        if case.arguments.ends_with("format") {
            assert!(!get("flamegraph?limit=500").to_string().contains("truncated"));
        }
        if case.arguments == "monitor" {
            assert_eq!(get("locks?group_by=holder")["rows"][0]["key"], "pool-4-thread-1");
        }
    });
}

#[test]
fn files_with_the_jdks_own_settings_give_the_same_diagnoses() {
    let folder = TempDir::new().unwrap();
    for_each_case(|index, case| {
        let record = |settings: &str| {
            let file = folder.path().join(format!("{index}-{settings}.jfr")).display().to_string();
            let flag = format!("-XX:StartFlightRecording=settings={settings},filename={file}");
            (Running::start(&mut case.java(&flag, case.file_seconds)), file)
        };
        // A deadlock shows only in a thread dump, and the `profile` settings take their first one
        // only after a minute.
        let holds_evidence = |settings: &&str| {
            case.file_seconds > 0 && (case.code, *settings) != ("deadlock", "profile")
        };
        let settings = ["default", "profile"].into_iter().filter(holds_evidence);
        for (jvm, file) in Vec::from_iter(settings.map(record)) {
            jvm.finish().exited(0);
            let answer = on_files(&["findings", "--json", &file]).exited(0).json();
            assert!(says(&answer, case.code, case.parts), "{}, {file}: {answer}", case.arguments);
            case.check_alone(&answer);
        }
    });
}

#[test]
fn the_flags_that_advice_names_cure_the_incident() {
    let is_cured_by_a_flag = |case: &Case| {
        ["humongous_allocations", "explicit_gc", "premature_promotion"].contains(&case.code)
    };
    for_each_case(|_, case| {
        if !is_cured_by_a_flag(case) {
            return;
        }
        let report = |flags: &str| {
            run(&mut under_run(&[], &case.java(flags, case.file_seconds))).exited(0).stdout
        };
        let before = report("");
        let mut lines =
            before.lines().skip_while(|line| !line.contains(&format!("{}: ", case.code)));
        let advice = lines.nth(1).unwrap_or_else(|| panic!("{}: {before}", case.arguments));
        let words = advice.split([' ', ',']).filter(|word| word.starts_with("-X"));
        let flags = Vec::from_iter(words).join(" ");
        let after = report(&flags);
        assert!(!flags.is_empty() && !after.contains(case.code), "{advice}\n{after}");
    });
}

#[test]
fn a_heap_that_runs_out_is_the_reason_for_the_end() {
    let server = Server::start();
    let runs = [
        (17, "-XX:+UseG1GC -Xmx96m -XX:+ExitOnOutOfMemoryError out-of-memory"),
        (25, "-XX:+UseSerialGC -Xmx96m -XX:+ExitOnOutOfMemoryError out-of-memory"),
        (25, "-XX:+UseParallelGC -Xmx96m out-of-memory"),
    ];
    let runs = runs.map(|(release, arguments)| {
        (watched(&server, &arguments[8..10], release, arguments), &arguments[8..10])
    });
    for ((mut jvm, agent), service) in runs {
        eventually("it runs out", || jvm.output().contains("OutOfMemoryError").then_some(()));
        let answer = await_finding(&server, service, "heap_exhausted", &["critical", "% full"]);
        assert!(number(&answer["findings"][0]["evidence"]["full_share"]) > 0.7, "{answer}");
        if service == "Pa" {
            jvm.signal(Signal::KILL);
        }
        agent.finish().exited(0);
        assert_eq!(server.instance(service)["end_reason"], "out_of_memory");
    }
}

#[test]
fn a_jvm_that_stops_answering_is_reported_with_its_last_collections() {
    let server = Server::start();
    let (mut jvm, _agent) = watched(&server, "frozen", 25, "explicit-gc");
    await_finding(&server, "frozen", "explicit_gc", &[]);
    jvm.signal(Signal::STOP);
    let parts = ["critical", "first at 20", "stopped the process", "Its last collections: "];
    await_finding(&server, "frozen", "unresponsive", &parts);
    jvm.signal(Signal::CONT);
    let silence = || server.get("events?kind=unresponsive")["events"].take();
    let flushed = |seconds: f64| {
        let until = number(&server.get("gc/pauses")["total"]["count"]) + seconds * 8.0;
        eventually("it goes on", || {
            (number(&server.get("gc/pauses")["total"]["count"]) > until).then_some(())
        });
    };
    flushed(5.0);
    let ended = silence();
    flushed(6.0);
    assert_eq!(silence(), ended);
}

#[test]
fn neither_a_healthy_jvm_nor_a_consumer_nor_the_agent_is_blamed() {
    let server = Server::start();
    let runs = [(17, "healthy"), (25, "consumers")]
        .map(|(release, name)| (watched(&server, name, release, name), name));
    for (_running, service) in runs {
        let get = |route: &str| server.get(&format!("{route}&service={service}"));
        eventually("it has been watched for a while", || {
            thread::sleep(std::time::Duration::from_millis(500));
            (number(&get("safepoints?")["observed_ns"]) > 25e9).then_some(())
        });
        let answer = get("findings?");
        let findings = answer["findings"].as_array().unwrap().iter();
        // Other tests compete for the CPU, which can truly stretch a pause.
        let mut serious = findings.filter(|finding| finding["severity"] != "info");
        assert!(
            serious.all(|finding| finding["title"].as_str().unwrap().starts_with("A GC pause")),
            "{answer}"
        );
        assert!(!codes(&answer).iter().any(|code| DIAGNOSES.contains(code)), "{answer}");
        assert!(number(&get("locks?kind=idle")["total"]["count"]) > 100.0);
        let dumps = get("safepoints?event=PrintThreads+(heapgauge)");
        assert!(
            dumps["total"]["count"] != 0
                && get("safepoints?event=PrintThreads")["total"]["count"] == 0,
            "{dumps}"
        );
    }
}
