//! Finding JVMs, and watching across namespaces. These tests need root.
//!
//! An agent that looks for JVMs does so in a PID namespace of its own, and sees no one else's.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;
use std::process::Command;

use heapgauge_system::jvm::{Jdk, Jvm, number, workloads};
use heapgauge_system::{Running, Server, eventually, isolated};
use serde_json::Value;

fn instances(server: &Server, service: &str) -> Vec<Value> {
    server.get(&format!("instances?service={service}"))["instances"].as_array().unwrap().clone()
}

/// A shell in a new PID namespace. `jvm NAME OPTION...` starts a JVM and `$NAME` is then its pid.
fn shell(server: &Server) -> Jvm {
    let agent = server.agent("watch");
    let mut command = isolated();
    command.arg("bash").env("AGENT", agent.get_program()).env("HEAPGAUGE_SERVER", server.url());
    command.env("XDG_STATE_HOME", server.folder()).env("CLASSPATH", workloads());
    let mut shell = Jvm::start(command.env("JAVA", Jdk::new(25).tool("java").get_program()));
    // The namespaces share /tmp, where a JVM's files are named for its pid. So each namespace
    // starts its pids at a number that no other uses.
    shell.tell(r#"next_pid() { echo $(($1 - 1)) > /proc/sys/kernel/ns_last_pid; }"#);
    shell.tell(&format!("next_pid {}", shell.id()));
    shell.tell(r#"jvm() { "$JAVA" -Xmx32m "${@:2}" Truth rounds=0 lingerMs=600000 >/dev/null & declare -g "$1=$!"; }"#);
    shell
}

#[test]
fn jvms_are_followed_as_they_come_and_go_and_a_reused_pid_is_a_new_instance() {
    let server = Server::start();
    let mut shell = shell(&server);
    shell.tell("jvm frozen -Dteam=a; jvm other -Dteam=b; sleep 2; kill -STOP $frozen");
    shell.tell(r#""$AGENT" watch --match team=a --label kind=test & agent=$!"#);
    shell.tell("jvm first -Dteam=a");
    let recorded = |count: usize| {
        let attaches = server.get("events?kind=attach")["events"].take();
        (attaches.as_array().unwrap().len() == count).then_some(())
    };
    eventually("a new JVM is recorded", || recorded(1));

    // The second JVM must reuse the first one's pid. The agent is stopped meanwhile, since a new
    // thread of its own could take that pid.
    shell.tell("kill -STOP $agent; kill $first; wait $first; next_pid $first; jvm second -Dteam=a");
    assert_eq!(shell.ask("kill -CONT $agent; echo $((first == second))"), 1);
    eventually("its successor is", || recorded(2));
    shell.tell("kill -CONT $frozen");
    eventually("the one that thawed is", || recorded(3));
    assert_eq!(shell.ask("kill $agent; wait $agent; echo $?"), 0);

    let instances = instances(&server, "Truth");
    let mut reasons: Vec<_> =
        instances.iter().map(|one| one["end_reason"].as_str().unwrap()).collect();
    reasons.sort_unstable();
    assert_eq!(reasons, ["detached", "detached", "exited"]);
    assert!(instances.iter().all(|instance| instance["labels"]["kind"] == "test"));
    shell.ask("kill $frozen $other $second; wait; echo 0");
}

#[test]
fn the_listing_says_what_can_be_watched_and_all_watches_that() {
    let server = Server::start();
    let mut shell = shell(&server);
    shell.tell("sleep 600 & idle=$!; jvm plain; jvm closed -XX:+DisableAttachMechanism");
    let jvms = eventually("both JVMs have started", || {
        let jvms = shell.ask(r#""$AGENT" jvms --json"#)["jvms"].as_array().unwrap().clone();
        (jvms.len() == 2 && !format!("{jvms:?}").contains("starting")).then_some(jvms)
    });
    assert_eq!((&jvms[0]["watchable"], &jvms[0]["main"]), (&true.into(), &"Truth".into()));
    assert!(jvms[0]["version"].as_str().unwrap().starts_with("25"));
    assert!(jvms[1]["obstacle"].as_str().unwrap().contains("DisableAttachMechanism"));

    shell.tell(r#""$AGENT" watch --all & agent=$!"#);
    eventually("both are watched", || (instances(&server, "Truth").len() == 2).then_some(()));
    assert_eq!(
        shell.ask("kill $agent; wait $agent && kill $idle $plain $closed; echo $?; wait"),
        0
    );
    assert_eq!(shell.output().matches("sending counters only").count(), 1, "{}", shell.output());
}

/// As in a container, the JVM is pid 1, has its own `/tmp`, and runs as another user.
#[test]
fn another_users_jvm_is_watched_across_namespaces() {
    let server = Server::start();
    for (service, enter) in [("user", ""), ("user-namespace", "unshare --user --map-current-user")]
    {
        let script = format!(
            "cd \"$1\" && mount -t tmpfs tmpfs /tmp && cp -r . /tmp/classes && cd /tmp/classes && \
             exec setpriv --reuid 4242 --regid 4242 --clear-groups {enter} \"$2\" -Xmx128m Churn"
        );
        let mut command = isolated();
        command
            .args(["sh", "-c", &script, "sh"])
            .arg(workloads())
            .arg(Jdk::new(17).tool("java").get_program());
        let mut jvm = Jvm::start(&mut command);
        jvm.ask("1");
        let pid = fs::read_to_string(format!("/proc/{0}/task/{0}/children", jvm.id())).unwrap();
        let agent =
            Running::start(server.agent("watch").args(["--pid", pid.trim(), "--service", service]));
        eventually("it is watched", || (instances(&server, service).len() == 1).then_some(()));
        jvm.ask("500");
        jvm.finish();
        agent.finish().exited(0);
        let total = &server.get(&format!("allocations?service={service}"))["total"];
        assert!((450e6..600e6).contains(&number(&total["bytes"]["estimate"])), "{total}");
        assert_eq!(instances(&server, service)[0]["end_reason"], "exited");
    }
}

#[test]
fn agents_with_different_views_of_proc_take_turns() {
    let server = Server::start();
    let jvm = Jdk::new(25).start("Churn");
    let _first = jvm.watch(&server, "first", "");
    let agent = server.agent("watch");
    let mut second = Command::new("unshare");
    second.arg("--mount-proc").arg(agent.get_program()).args(agent.get_args());
    let second = Running::start(
        second.args(["--pid", &jvm.id().to_string()]).env("XDG_STATE_HOME", server.folder()),
    );
    eventually("it waits", || second.stderr().contains("another heapgauge agent").then_some(()));
    assert_eq!(Jdk::new(25).jcmd(&jvm, "JFR.check").matches("heapgauge").count(), 1);
}
