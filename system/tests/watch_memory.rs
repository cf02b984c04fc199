//! A JVM that is short of memory survives being watched, and if it dies the right cause is
//! reported.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use heapgauge_system::jvm::{Jdk, Jvm, number, warnings, workloads};
use heapgauge_system::{Running, Server, eventually};
use rustix::process::Signal;

#[test]
fn a_full_heap_gives_counters_until_it_has_room_and_again_when_it_has_none() {
    let server = Server::start();
    for (jdk, collector) in Jdk::both().iter().flat_map(|jdk| [(jdk, "Serial"), (jdk, "G1")]) {
        let service = format!("{collector}-{}", jdk.release);
        let mut jvm = jdk.start(&format!("-Xmx48m -XX:+Use{collector}GC Cramped"));
        jvm.ask("3");
        let mut agent = Running::start(&mut jvm.agent(&server, &service));
        agent.await_log("sending counters only: the JVM's heap has", 1);
        let used = eventually("counters come", || server.counter(&service, "heap_used_bytes"));
        assert!(number(&used["last"]) > 40e6, "{used}");
        assert!(server.counter(&service, "gc_collections").is_some());
        let pauses = server.get(&format!("gc/pauses?service={service}"));
        assert_eq!(warnings(&pauses), ["not_recorded"]);
        assert!(pauses["total"]["time_share"].is_null() && pauses.to_string().contains("-Xmx"));

        jvm.ask("40");
        agent.await_log("watching", 1);
        jvm.ask("3");
        agent.await_log("sending counters only: the JVM's heap has", 2);
        jvm.ask("40");
        jvm.finish();
        agent.finish().exited(0);
        let pauses = server.get(&format!("gc/pauses?service={service}"));
        assert_eq!(warnings(&pauses), ["not_recorded"]);
        assert!(number(&pauses["total"]["count"]) > 0.0, "{pauses}");
        assert_eq!(jvm.output(), "{}\n".repeat(4));
    }
}

#[test]
fn a_jvm_near_its_metaspace_limit_is_not_recorded() {
    let server = Server::start();
    for jdk in Jdk::both() {
        let service = format!("metaspace-{}", jdk.release);
        let mut jvm = jdk.start("-XX:MaxMetaspaceSize=3m Churn");
        jvm.ask("1");
        let mut agent = Running::start(&mut jvm.agent(&server, &service));
        agent.await_log("raise -XX:MaxMetaspaceSize", 1);
        eventually("counters come", || server.counter(&service, "metaspace_committed_bytes"));
        jvm.ask("1");
        agent.stop();
        assert_eq!(jvm.output(), "{}\n{}\n");
    }
}

#[test]
fn a_death_while_the_agent_attaches_is_a_failure() {
    let server = Server::start();
    let mut jvm = Jdk::new(17).start("Churn");
    jvm.ask("1");
    let agent = Running::start(&mut jvm.agent(&server, "dying"));
    let settings = format!("/tmp/.heapgauge-watch-{}.jfc", jvm.id());
    eventually("the recorder is being started", || fs::metadata(&settings).ok());
    jvm.signal(Signal::KILL);
    let stderr = agent.finish().exited(1).stderr;
    assert!(stderr.contains("ended while the agent was attaching"), "{stderr}");
}

/// A version 1 memory control group, below the one in `HEAPGAUGE_TEST_CGROUP`.
struct Cgroup(PathBuf);

impl Cgroup {
    fn new() -> Self {
        let parent = env::var("HEAPGAUGE_TEST_CGROUP").expect("it names a group that can be split");
        let folder = PathBuf::from(parent).join(format!("heapgauge-{}", std::process::id()));
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("memory.limit_in_bytes"), "256M").unwrap();
        Self(folder)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

/// As in a container, the agent has no control groups mounted, and the JVM's mounts end with it.
#[test]
fn an_agent_in_a_container_sees_a_real_oom_kill() {
    let (server, cgroup) = (Server::start(), Cgroup::new());
    let mut java = Command::new("unshare");
    java.args(["--mount", "sh", "-c", r#"echo $$ > "$0/cgroup.procs" && exec "$@""#]);
    java.arg(&cgroup.0).arg(Jdk::new(17).tool("java").get_program()).arg("-cp").arg(workloads());
    let mut jvm = Jvm::start(java.args(["-Xmx1g", "-XX:+UseSerialGC", "Cramped"]));
    jvm.ask("2000");

    let (agent, mut contained) = (jvm.agent(&server, "killed"), Command::new("unshare"));
    contained.args(["--mount", "sh", "-c", r#"umount -Rl /sys/fs/cgroup && exec "$@""#, "sh"]);
    contained.arg(agent.get_program()).args(agent.get_args());
    let agent = Running::start(contained.env("XDG_STATE_HOME", server.folder()));
    let limit =
        eventually("it is read", || server.counter("killed", "container_memory_limit_bytes"));
    assert_eq!(limit["last"], f64::from(256 << 20));
    jvm.tell("100");
    agent.finish().exited(0);
    assert_eq!(server.instance("killed")["end_reason"], "oom_killed");
}
