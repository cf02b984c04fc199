//! Databases as people run them: behind a pooler, with a home-made certificate, or out of disk.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use heapgauge_system::{Running, Server, binary, eventually, execute, http_get, rows, run};
use rustix::process::Signal;
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// A folder that the user `postgres` can write in, and a free port.
fn place() -> (TempDir, u16) {
    let folder = TempDir::new().unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
    (folder, TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port())
}

fn as_postgres(folder: &Path, script: &str) -> Command {
    let mut command = Command::new("setpriv");
    command.args([
        "--reuid=postgres",
        "--regid=postgres",
        "--clear-groups",
        "--pdeathsig=QUIT",
        "sh",
        "-ec",
    ]);
    command
        .arg(format!("PATH=$PATH:/usr/sbin:$(echo /usr/lib/postgresql/*/bin); {script}"))
        .current_dir(folder);
    command
}

/// Stores a short run, and asks each kind of question about it.
fn assert_works(server: &Server, service: &str) {
    run(server.agent("simulate").args(["--duration", "500ms", "--service", service])).exited(0);
    assert!(
        server.get(&format!("allocations?service={service}"))["total"]["samples"].as_u64()
            > Some(0)
    );
    for route in ["findings", "flamegraph", "counters", "events", "locks", "series"] {
        server.get(route);
    }
    assert_eq!(http_get(&format!("{}/readyz", server.url())).0, 200);
}

#[test]
fn servers_start_together_and_work_behind_a_stock_pgbouncer_in_both_modes() {
    let (postgres, runtime) =
        (env::var("HEAPGAUGE_TEST_POSTGRES").unwrap(), Runtime::new().unwrap());
    let (user, address) = postgres.trim_start_matches("postgres://").split_once('@').unwrap();
    let (host, backend_port) = address.split_once(':').unwrap();
    // The pool in transaction mode is small, so that its connections keep passing from one client
    // to another.
    for (mode, pool_size) in [("session", 60), ("transaction", 3)] {
        let ((folder, port), name) = (place(), format!("pooled_{mode}_{}", std::process::id()));
        runtime
            .block_on(execute(&format!("{postgres}/postgres"), &format!("CREATE DATABASE {name}")));
        let settings = format!(
            "[databases]\n* = host={host} port={backend_port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = users\n\
             pool_mode = {mode}\ndefault_pool_size = {pool_size}\n"
        );
        fs::write(folder.path().join("pgbouncer.ini"), settings).unwrap();
        fs::write(folder.path().join("users"), format!("\"{user}\" \"\"\n")).unwrap();
        let _pooler =
            Running::start(&mut as_postgres(folder.path(), "exec pgbouncer pgbouncer.ini"));
        eventually("PgBouncer listens", || TcpStream::connect(("127.0.0.1", port)).ok());

        let url = format!("postgres://{user}@127.0.0.1:{port}/{name}");
        thread::scope(|scope| {
            for service in ["one", "two", "three"] {
                scope.spawn(|| {
                    let mut server = Server::start_on(&url);
                    assert_works(&server, service);
                    server.stop(Signal::KILL);
                    server.restart();
                    assert_works(&server, service);
                });
            }
        });
        let held = "SELECT count(*) FROM pg_locks JOIN pg_database ON database = pg_database.oid
                    WHERE locktype = 'advisory' AND datname = current_database()";
        assert_eq!(runtime.block_on(rows::<(i64,)>(&format!("{postgres}/{name}"), held)), [(0,)]);
    }
}

#[test]
fn a_version_1_certificate_encrypts_unless_it_must_be_verified() {
    let (folder, port) = place();
    let set_up = "initdb --pgdata data --username heapgauge --auth trust --no-sync; cd data
        echo 'hostssl all all 127.0.0.1/32 trust' > pg_hba.conf
        openssl req -new -newkey rsa:2048 -nodes -subj /CN=localhost -keyout server.key -out request
        openssl x509 -req -in request -key server.key -out server.crt
        openssl x509 -in server.crt -text | grep 'Version: 1'";
    run(&mut as_postgres(folder.path(), set_up)).exited(0);
    let serve = format!("exec postgres -D data -h 127.0.0.1 -p {port} -k '' -c ssl=on");
    let mut postgres = Running::start(&mut as_postgres(folder.path(), &serve));
    postgres.await_log("ready to accept connections", 1);

    // Postgres turns away any connection that is not encrypted.
    let url = format!("postgres://heapgauge@127.0.0.1:{port}/postgres");
    for (mode, service) in [("", "preferred"), ("?sslmode=require", "required")] {
        let mut server = Server::start_on(&format!("{url}{mode}"));
        assert_works(&server, service);
        server.stop(Signal::TERM).exited(0);
    }
    for mode in ["verify-ca", "disable"] {
        let database = format!("{url}?sslmode={mode}");
        run(binary("heapgauge").args([
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--database",
            &database,
        ]))
        .exited(1);
    }
    postgres.stop();
}

#[test]
fn a_server_is_not_ready_while_its_disk_is_full() {
    let (disk, spool) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let script = r#"mount -t tmpfs -o size=16m tmpfs "$1" && cd "$1" && exec "$2" serve --listen 127.0.0.1:0"#;
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-c", script, "sh"]).arg(disk.path());
    let mut server = Running::start(command.arg(binary("heapgauge").get_program()));
    let url = format!("http://{}", server.logged("address="));
    let status = || http_get(&format!("{url}/readyz")).0;
    assert_eq!(status(), 200);

    let filler = format!("/proc/{}/root{}/filler", server.id(), disk.path().display());
    fs::write(&filler, vec![1; 17 << 20]).unwrap_err();
    let mut simulate = binary("heapgauge-agent");
    simulate
        .args(["simulate", "--duration", "300ms", "--server", &url, "--spool"])
        .arg(spool.path());
    let agent = Running::start(&mut simulate);
    server.await_log("cannot store a batch", 1);
    assert_eq!([status(), status()], [503; 2]);

    fs::remove_file(filler).unwrap();
    assert_eq!(status(), 200);
    agent.finish().exited(0);
}
