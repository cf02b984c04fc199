//! What `heapgauge-agent` says when it cannot do what was asked.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use tempfile::TempDir;

#[test]
fn a_failure_names_its_cause() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("notes.jfr"), "these are my notes, and no recording").unwrap();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let many_labels =
        format!("simulate{}", (0..49).map(|n| format!(" --label l{n}=v")).collect::<String>());
    for (arguments, expected_code, cause) in [
        ("simulate --duration 10", 2, "expected a duration such as 500ms"),
        ("simulate --label region", 2, "expected NAME=VALUE"),
        ("simulate --service=", 2, "the service name is empty"),
        (&many_labels, 2, "there are 49 labels; the limit is 48"),
        ("flush --spool-limit lots", 2, "expected a size such as 256MiB"),
        ("flush --server localhost:4780/api", 2, "cannot have a path"),
        ("flush --spool notes.jfr", 1, "cannot write to the spool in notes.jfr"),
        ("import absent.jfr", 1, "absent.jfr: No such file"),
        ("import notes.jfr", 1, "notes.jfr: "),
        ("import . --service shop", 1, "notes.jfr: it is text with no collection"),
        (
            "simulate --duration 1ms --flush-timeout 100ms",
            1,
            "did not acknowledge 2 batch(es) in time",
        ),
    ] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_heapgauge-agent"));
        command
            .args(arguments.split(' '))
            .current_dir(&folder)
            .env_clear()
            .env("HOME", folder.path());
        let output = command
            .env("HEAPGAUGE_SERVER", silent.local_addr().unwrap().to_string())
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(expected_code) && said.contains(cause),
            "{arguments}: {said}"
        );
    }
}
