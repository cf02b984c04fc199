//! Tokens and TLS between the real binaries.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as its body does")]

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::path::Path;

use heapgauge_system::{Running, binary, run};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustix::process::Signal;
use tempfile::TempDir;

/// Writes a new authority's `NAME-ca.pem`, and the `NAME.pem` and `NAME.key` that it vouches for.
fn certify(folder: &Path, name: &str) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, name);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority);
    for (ending, pem) in
        [("-ca.pem", authority.pem()), (".pem", leaf.unwrap().pem()), (".key", key.serialize_pem())]
    {
        fs::write(folder.join(format!("{name}{ending}")), pem).unwrap();
    }
}

#[test]
fn a_refused_agent_says_why_and_its_spool_arrives_once_it_is_let_in() {
    let folder = TempDir::new().unwrap();
    certify(folder.path(), "ours");
    certify(folder.path(), "theirs");
    fs::write(folder.path().join("ingest"), "secret-new\r\nsecret-old\r\n").unwrap();
    let command = |line: &str| {
        let (program, arguments) = line.split_once(' ').unwrap();
        let mut command = binary(program);
        command.args(arguments.split(' ')).args(["--log-level", "trace"]).current_dir(&folder);
        command
    };
    let mut server = Running::start(&mut command(
        "heapgauge serve --listen 127.0.0.1:0 --ingest-token-file ingest --read-token secret-read \
         --tls-cert ours.pem --tls-key ours.key",
    ));
    let address = server.logged("address=");
    // A client that never finishes its handshake holds up nobody.
    let mut silent = TcpStream::connect(&address).unwrap();
    silent.write_all(&[0x16]).unwrap();

    let agent = |flags: &str| {
        let ran = run(&mut command(&format!(
            "heapgauge-agent {flags} --server https://{address} --spool spool"
        )));
        assert!(!ran.stderr.contains("secret"), "{ran:?}");
        ran
    };
    let refused =
        agent("simulate --duration 1s --json --flush-timeout 3s --tls-ca ours-ca.pem").exited(1);
    assert!(refused.stderr.contains("no token was sent"), "{refused:?}");
    for (flags, cause) in [
        ("--tls-ca ours-ca.pem --token secret-read", "wrong kind"),
        ("--tls-ca theirs-ca.pem --token secret-old", "UnknownIssuer"),
    ] {
        let refused = agent(&format!("flush --flush-timeout 3s {flags}")).exited(1);
        assert!(refused.stderr.contains(cause), "{refused:?}");
    }
    agent("flush --tls-ca ours-ca.pem --token-file ingest").exited(0);

    let top = |flags: &str| {
        run(&mut command(&format!("heapgauge top --json --server https://{address} {flags}")))
    };
    assert!(top("--tls-ca ours-ca.pem").exited(1).stderr.contains("--read-token"));
    assert!(top("--tls-ca theirs-ca.pem").exited(1).stderr.contains("UnknownIssuer"));
    let stored = top("--tls-ca ours-ca.pem --token secret-read").exited(0).json();
    assert_eq!(
        stored["total"]["exact_objects"],
        refused.json()["objects_allocated"].as_u64().unwrap()
    );

    server.signal(Signal::TERM);
    assert!(!server.finish().exited(0).stderr.contains("secret"));
}
