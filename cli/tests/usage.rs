//! What `heapgauge` says when it cannot do what was asked.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as its body does")]

use std::net::TcpListener;
use std::process::Command;

use tempfile::TempDir;

/// The exit code and everything printed.
fn heapgauge(arguments: &str, environment: &[(&str, &str)]) -> (i32, String) {
    let folder = TempDir::new().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_heapgauge"));
    command.args(arguments.split(' ')).env_clear().envs(environment.iter().copied());
    let output = command.current_dir(&folder).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[test]
fn help_names_every_flag_and_variable_but_no_secret() {
    let (code, help) =
        heapgauge("serve --help", &[("HEAPGAUGE_DATABASE", "postgres://u:hunter2@h/d")]);
    assert_eq!(code, 0);
    insta::assert_snapshot!(help);
}

#[test]
fn a_failure_names_its_cause_and_never_the_password() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let in_use = format!("serve --listen {}", taken.local_addr().unwrap());
    let any_port = "serve --listen 127.0.0.1:0 --database";
    for (arguments, expected_code, cause) in [
        ("serve --listen 0.0.0.0:0", 2, "pass --no-auth"),
        ("diff --base-service a --fail-above 1% --total-only --compare share", 2, "never changes"),
        ("serve --no-auth --read-token hunter2", 2, "--no-auth cannot be used with tokens"),
        ("serve --ingest-token=", 2, "--ingest-token: the token is empty"),
        ("serve --read-token hunter2é", 2, "only printable ASCII"),
        ("serve --read-token-file none", 2, "cannot read none"),
        ("serve --tls-cert none", 2, "--tls-key"),
        ("serve --tls-cert /dev/null --tls-key none", 1, "/dev/null holds no certificate"),
        ("top --tls-ca none", 1, "starts with https://"),
        ("top --server me:hunter2@localhost:1", 2, "--server: a user name or password"),
        ("serve --listen 4780", 2, "expected HOST:PORT"),
        ("serve --database mysql://u:hunter2@h/d", 2, "expected sqlite://PATH or postgres://"),
        ("serve --database postgres://u:hunter2@h:port/d", 2, "invalid port"),
        (&in_use, 1, "Address already in use"),
        (
            &format!("{any_port} sqlite://no/such/folder.db"),
            1,
            "cannot open sqlite://no/such/folder.db",
        ),
        (
            &format!("{any_port} postgres://u:hunter2@localhost/d?host=/no/such/folder"),
            1,
            "cannot open postgres://u@",
        ),
    ] {
        let (code, said) = heapgauge(arguments, &[]);
        assert!(code == expected_code && said.contains(cause), "{arguments}: {code} {said}");
        assert!(!said.contains("hunter2"), "{said}");
    }
}

#[test]
fn flags_come_from_the_environment_too() {
    let exposed = [("HEAPGAUGE_LISTEN", "0.0.0.0:0"), ("HEAPGAUGE_NO_AUTH", "no")];
    assert!(heapgauge("serve", &exposed).1.starts_with("error: 0.0.0.0:0 can be reached"));
}
