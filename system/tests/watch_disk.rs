//! Flight Recorder aborts a JVM that cannot write its chunk. These tests mount disks, and need
//! root.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use heapgauge_system::jvm::{Jdk, Jvm, number, row, warnings, workloads};
use heapgauge_system::{Running, Server, eventually};
use tempfile::TempDir;

/// A JVM whose temporary folder is a small disk of its own, and our path to a file on that disk.
fn jvm_on_a_disk(jdk: &Jdk, mebibytes: u32, mount_point: &TempDir) -> (Jvm, String) {
    let script = format!(
        r#"mount -t tmpfs -o size={mebibytes}m tmpfs "$1" &&
           exec "$2" -XX:+UseSerialGC -Djava.io.tmpdir="$1" -cp "$3" Churn"#
    );
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-c", &script, "sh"]).arg(mount_point.path());
    let mut jvm = Jvm::start(command.arg(jdk.tool("java").get_program()).arg(workloads()));
    jvm.ask("1");
    let file = format!("/proc/{}/root{}/filler", jvm.id(), mount_point.path().display());
    (jvm, file)
}

#[test]
fn recording_stops_while_the_jvms_disk_is_nearly_full() {
    let (server, mount_point) = (Server::start(), TempDir::new().unwrap());
    let (mut jvm, filler) = jvm_on_a_disk(&Jdk::new(17), 64, &mount_point);
    let fill = |mebibytes: usize| fs::write(&filler, vec![1; mebibytes << 20]);

    fill(30).unwrap();
    let mut agent = Running::start(&mut jvm.agent(&server, "disk"));
    agent.await_log("nearly full", 1);
    fill(0).unwrap();
    agent.await_log("watching", 1);
    fill(50).unwrap();
    agent.await_log("sending counters only: the JVM's temporary folder", 2);
    fill(70).unwrap_err();
    jvm.ask("3000");
    fill(0).unwrap();
    agent.await_log("watching", 2);
    jvm.ask("1");
    jvm.finish();
    agent.finish().exited(0);
    assert_eq!(server.instance("disk")["end_reason"], "exited");
}

#[test]
fn a_busy_jvm_survives_a_disk_that_fills_as_fast_as_a_file_is_copied() {
    let server = Server::start();
    // With no pause between writes, the disk is full in a few hundredths of a second.
    for (jdk, pause_us) in Jdk::both().iter().flat_map(|jdk| [20_000, 5_000, 0].map(|us| (jdk, us)))
    {
        let mount_point = TempDir::new().unwrap();
        let (mut jvm, filler) = jvm_on_a_disk(jdk, 128, &mount_point);
        let mut agent = jvm.watch(&server, &format!("copy-{}-{pause_us}", jdk.release), "");
        jvm.tell("3000");
        let (mut file, began, megabyte) =
            (File::create(filler).unwrap(), Instant::now(), vec![1; 1 << 20]);
        for written in (1..).take_while(|_| file.write_all(&megabyte).is_ok()) {
            thread::sleep(
                Duration::from_micros(written * pause_us).saturating_sub(began.elapsed()),
            );
        }
        agent.await_log("sending counters only: the JVM's temporary folder", 1);
        jvm.answer();
        jvm.ask("1000");
        jvm.finish();
        agent.finish().exited(0);
    }
}

#[test]
fn recording_goes_on_after_a_cleaner_has_emptied_the_folder_and_the_gap_is_told() {
    let server = Server::start();
    for jdk in Jdk::both() {
        let (service, folder) = (format!("cleaned-{}", jdk.release), TempDir::new().unwrap());
        let mut jvm = jdk.start(&format!("-Djava.io.tmpdir={} Churn", folder.path().display()));
        let mut agent = jvm.watch(&server, &service, "");
        for repository in fs::read_dir(&folder).unwrap() {
            fs::remove_dir_all(repository.unwrap().path()).unwrap();
        }
        agent.await_log("its folder was removed", 1);
        agent.await_log("watching", 2);
        jvm.ask("100");
        let safepoints = eventually("events flow again", || {
            let safepoints = server.get(&format!("safepoints?service={service}"));
            row(&safepoints, "ThreadDump").is_some().then_some(safepoints)
        });
        assert_eq!(warnings(&safepoints), ["data_loss"]);
        let losses = server.get(&format!("events?kind=loss&service={service}"));
        assert!(number(&losses["events"][0]["duration_ns"]) > 0.0, "{losses}");
        jvm.finish();
        agent.finish().exited(0);
    }
}
