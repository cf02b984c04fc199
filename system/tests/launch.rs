//! `heapgauge run`, and the commands that take its recordings.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;
use std::process::Command;

use heapgauge_system::findings::{on_files, under_run};
use heapgauge_system::jvm::{Jdk, Jvm, workloads};
use heapgauge_system::{Running, binary, eventually, http_get, run};
use rustix::process::Signal;
use tempfile::TempDir;

/// A script in which `$JAVA` starts a workload.
fn shell(release: u32, script: &str) -> Command {
    let java = Jdk::new(release).tool("java").get_program().to_owned();
    let mut command = Command::new("sh");
    command.args([
        "-c",
        &script.replace("$JAVA", &format!("{} -cp {}", java.display(), workloads().display())),
    ]);
    command
}

fn is_empty(folder: &TempDir) -> bool {
    fs::read_dir(folder).unwrap().next().is_none()
}

#[test]
fn the_command_keeps_its_input_output_and_exit_code() {
    for release in [17, 25] {
        let temporary = TempDir::new().unwrap();
        let script = "read line; echo \"got $line\"; $JAVA Incident format 1; $JAVA Trees 12 1 >/dev/null; exit 7";
        let mut command = under_run(&[], &shell(release, script));
        let input = temporary.path().with_extension("input");
        fs::write(&input, "hello\n").unwrap();
        let output = command
            .env("TMPDIR", temporary.path())
            .stdin(fs::File::open(&input).unwrap())
            .output()
            .unwrap();
        fs::remove_file(input).unwrap();
        let report = String::from_utf8(output.stdout).unwrap();
        assert_eq!(output.status.code(), Some(7), "{report}");
        assert!(
            report.starts_with("got hello\nready\n== Incident\n")
                && report.contains("\n== Trees\n"),
            "{report}"
        );
        assert!(report.contains("Incident.label:41, through String.format"), "{report}");
        assert!(is_empty(&temporary));
    }
}

#[test]
fn a_signal_reaches_the_command_and_the_report_still_comes() {
    let mut outer = Running::start(&mut under_run(&[], &Jdk::new(25).java("Incident format 600")));
    eventually("it is under way", || outer.stdout().contains("ready").then_some(()));
    outer.signal(Signal::TERM);
    assert!(outer.finish().exited(143).stdout.contains("Allocation by origin"));
}

#[test]
fn a_jvm_that_is_killed_or_runs_out_of_memory_is_reported_up_to_its_end() {
    let killed = shell(17, "$JAVA Incident explicit-gc 600 & sleep 8; kill -9 $!; wait $!");
    let killed = Running::start(&mut under_run(&[], &killed));
    let hoard = Jdk::new(25)
        .java("-XX:+UseG1GC -Xmx32m -XX:+ExitOnOutOfMemoryError Incident out-of-memory 600");
    assert!(
        run(&mut under_run(&[], &hoard))
            .exited(3)
            .stdout
            .contains("The heap ran out, and the process ended")
    );
    assert!(killed.finish().exited(137).stdout.contains("Incident.cleanUp:51 called System.gc()"));
}

#[test]
fn a_jvm_that_outlives_the_command_stops_recording_and_can_start_others() {
    let (temporary, jdk) = (TempDir::new().unwrap(), Jdk::new(17));
    let [ready, go, later] =
        ["ready", "go", "later"].map(|name| temporary.path().join(name).display().to_string());
    let script = format!(
        "($JAVA Incident format 60 >{ready} & until [ -e {go} ]; do sleep 0.1; done; \
          jcmd=$({} $! JFR.check); kill $!; echo \"$jcmd\" $($JAVA Incident healthy 0) >{later}) >/dev/null 2>&1 &
         until [ -s {ready} ]; do sleep 0.1; done; sleep 2",
        jdk.tool("jcmd").get_program().display()
    );
    let report = run(under_run(&[], &shell(17, &script)).env("TMPDIR", temporary.path()));
    fs::write(go, "").unwrap();
    let said = eventually("it has started another", || {
        fs::read_to_string(&later).ok().filter(|text| text.ends_with('\n'))
    });
    assert!(said.contains("No available recordings") && said.ends_with("ready\n"), "{said}");
    assert!(report.exited(0).stdout.contains("Incident.label:41"));
}

#[test]
fn a_command_that_is_missing_or_starts_no_jvm_says_so() {
    assert!(
        on_files(&["run", "no-such-command"])
            .exited(127)
            .stderr
            .contains("cannot run no-such-command")
    );
    assert!(on_files(&["run", "sh", "-c", "exit 4"]).exited(4).stderr.contains("recorded no JVM"));
    let mistyped = on_files(&["run", "--keep", "/no/such/a.jfr", "echo", "ran"]).exited(1);
    assert!(mistyped.stdout.is_empty() && mistyped.stderr.contains("cannot write /no/such/a.jfr"));
}

#[test]
fn kept_recordings_feed_every_command() {
    let folder = TempDir::new().unwrap();
    let [quiet, busy, page] = ["quiet.jfr", "busy.jfr", "page.html"]
        .map(|name| folder.path().join(name).display().to_string());
    let mut first =
        Jvm::start(&mut under_run(&["--keep", &quiet], &Jdk::new(25).java("Incident monitor 3")));
    run(&mut under_run(
        &["--keep", &busy, "--html", &page],
        &Jdk::new(25).java("-Ddepth=150 Incident format 3"),
    ))
    .exited(0);
    first.finish();
    assert!(fs::read_to_string(page).unwrap().contains(r#""name":"java.lang.Thread.run""#));
    for (arguments, expected) in [
        (&["diff", &quiet, &busy][..], "Incident.label, most at line 41, through String.format"),
        (&["top", &busy], "Incident.label:41, through String.format"),
        (&["top", &busy, "--by", "site"], "  java.util.Formatter."),
        (&["top", &busy, &quiet, "--by", "service"], "quiet.jfr"),
        (&["top", &busy, "--app", "java.util.Formatter"], "  java.util.Formatter.parse:"),
        (&["pauses", &busy], "Pause Young"),
        (&["locks", &quiet], "Incident.refreshRates:79"),
        (&["findings", &quiet], "Incident.refreshRates:79 holds it"),
        (&["export", &busy, "--format", "folded"], "java.lang.Thread.run;"),
        (
            &["export", &busy, "--format", "csv", "--by", "origin"],
            ",Incident.label:41,java.lang.String.format,",
        ),
    ] {
        let shown = on_files(arguments).exited(0).stdout;
        assert!(shown.contains(expected) && !shown.contains("truncated"), "{arguments:?}: {shown}");
    }
    let damaged = on_files(&["top", &busy, "/dev/null"]).exited(1);
    assert!(damaged.stdout.contains("Incident.label") && damaged.stderr.contains("1 of 2"));

    let temporary = TempDir::new().unwrap();
    let mut served = Running::start(
        binary("heapgauge").args(["report", "--open", &busy]).env("TMPDIR", temporary.path()),
    );
    let url = eventually("it serves", || {
        Some(served.stdout().split_once("dashboard is at ")?.1.split_once('\n')?.0.to_owned())
    });
    assert!(http_get(&url).1.contains("app.js"));
    assert!(http_get(&url.replace("/?", "/api/v1/findings?")).1.contains("Incident.label:41"));
    served.signal(Signal::INT);
    served.finish();
    assert!(is_empty(&temporary));
}
