//! The service and labels that a watched JVM is given. These tests need root.
//!
//! Each JVM has a PID and a mount namespace of its own. Its `/proc/PID/cgroup` is covered by a file
//! with the path that a container runtime would give it.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::{fs, thread};

use heapgauge_system::jvm::{Jdk, Jvm};
use heapgauge_system::{Server, eventually, isolated, run};
use serde_json::{Value, json};
use tempfile::TempDir;

const ID: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

/// The JVM starts in `$FOLDER`, with the files `hostname`, `resolv.conf` and `cgroup` from there.
/// HotSpot crashes on a cgroup file that does not match the mounts, so it is told not to read it.
const SCRIPT: &str = r#"cd "$FOLDER" &&
    mount --bind hostname /etc/hostname && mount --bind resolv.conf /etc/resolv.conf &&
    exec 3<&0 &&
    echo $((FIRST_PID - 1)) > /proc/sys/kernel/ns_last_pid || exit 1
    env $JVM_ENV "$JAVA" -Xmx48m -XX:-UseContainerSupport $ARGUMENTS <&3 &
    until grep -q libjvm /proc/$!/maps; do sleep 0.1; done
    mount --bind cgroup /proc/$!/cgroup && exec env $AGENT_ENV "$AGENT" watch --pid $! --max-events 0"#;

struct Case {
    cgroup: &'static str,
    jvm_env: &'static str,
    agent_env: &'static str,
    /// The jar's name, the lines of its manifest, and the JVM's options.
    jar: (&'static str, &'static str, &'static str),
    /// The service, and the labels `version`, `namespace`, `pod`, `container` and `collector`.
    expected: &'static str,
}

#[rustfmt::skip]
const CASES: [Case; 6] = [
    // A DaemonSet's agent, and a pod under containerd.
    Case {
        cgroup: "0::/../../../kubepods-burstable.slice/kubepods-burstable-pod1f_2e.slice/cri-containerd-ID.scope",
        jvm_env: "PASSWORD=s3cret", agent_env: "KUBERNETES_SERVICE_HOST=unused NODE_NAME=node-7",
        jar: ("app.jar", "", "-XX:+UseG1GC"),
        expected: "orders - retail orders-7d9c6b5f48-x2k4q 0123456789ab G1",
    },
    // A sidecar under CRI-O, whose view of the path leaves out `kubepods`.
    Case {
        cgroup: "0::/../crio-ID.scope/container",
        jvm_env: "KUBERNETES_SERVICE_HOST=unused", agent_env: "KUBERNETES_SERVICE_HOST=unused NODE_NAME=node-7",
        jar: ("app.jar", "Implementation-Title: billing\nImplementation-Version: 4.1\n", "-XX:+UseSerialGC"),
        expected: "billing 4.1 retail orders-7d9c6b5f48-x2k4q 0123456789ab Serial",
    },
    Case {
        cgroup: "4:memory:/docker/ID", jvm_env: "", agent_env: "",
        jar: ("shop-1.2.3.jar", "Implementation-Title: other\n", "-XX:+UnlockExperimentalVMOptions -XX:+UseEpsilonGC"),
        expected: "shop 1.2.3 - - 0123456789ab Epsilon",
    },
    Case {
        cgroup: "0::/system.slice/docker-ID.scope", agent_env: "",
        jvm_env: "OTEL_RESOURCE_ATTRIBUTES=key=s3cret,service.name=cart,service.version=9",
        jar: ("shop-1.2.3.jar", "", "-XX:+UseSerialGC"),
        expected: "cart 9 - - 0123456789ab Serial",
    },
    Case {
        cgroup: "0::/user.slice", jvm_env: "SPRING_APPLICATION_NAME=weaker", agent_env: "",
        jar: ("app.jar", "", "-XX:+UseSerialGC -Dspring.application.name=search -Dkey=s3cret"),
        expected: "search - - - - Serial",
    },
    Case {
        cgroup: "0::/user.slice", jvm_env: "", agent_env: "",
        jar: ("bootstrap.jar", "Implementation-Title: Tomcat\n", "-XX:+UseSerialGC -Dcatalina.base=/srv/intranet/"),
        expected: "intranet - - - - Serial",
    },
];

fn instance(server: &Server, case: &Case) -> Value {
    let (folder, jdk, (jar, manifest, options)) = (TempDir::new().unwrap(), Jdk::new(25), case.jar);
    for (name, text) in [
        ("hostname", "orders-7d9c6b5f48-x2k4q\n"),
        ("resolv.conf", "search retail.svc.cluster.local svc.cluster.local\n"),
        ("cgroup", &case.cgroup.replace("ID", ID)),
        ("manifest", &format!("Main-Class: Main\n{manifest}")),
        (
            "Main.java",
            "class Main { public static void main(String[] a) throws Exception { System.in.read(); } }",
        ),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    run(jdk.tool("javac").arg("Main.java").current_dir(&folder)).exited(0);
    run(jdk.tool("jar").args(["cfm", jar, "manifest", "Main.class"]).current_dir(&folder))
        .exited(0);

    let mut command = isolated();
    command.args(["sh", "-c", SCRIPT]).env_remove("KUBERNETES_SERVICE_HOST");
    command.env("FOLDER", folder.path()).env("XDG_STATE_HOME", folder.path());
    command.env("JAVA", jdk.tool("java").get_program()).env("HEAPGAUGE_SERVER", server.url());
    command.env("AGENT", server.agent("watch").get_program());
    command.env("JVM_ENV", case.jvm_env).env("AGENT_ENV", case.agent_env);
    // The namespaces share /tmp, where a JVM's files are named for its pid. So each JVM needs a pid
    // that no other test's JVM has.
    command.env("FIRST_PID", rustix::thread::gettid().as_raw_pid().to_string());
    let _running = Jvm::start(command.env("ARGUMENTS", format!("{options} -jar {jar}")));
    eventually("it is watched", || server.get("instances")["instances"].get(0).cloned())
}

#[test]
fn a_service_is_named_by_its_settings_its_jar_or_its_workload() {
    let check = |case: &Case| {
        let instance = instance(&Server::start(), case);
        let labels = ["version", "namespace", "pod", "container", "collector"];
        let labels = labels.map(|name| instance["labels"][name].as_str().unwrap_or("-")).join(" ");
        assert_eq!(format!("{} {labels}", instance["service"].as_str().unwrap()), case.expected);
        assert_eq!(
            instance["labels"]["host"] == "node-7",
            !case.agent_env.is_empty(),
            "{instance}"
        );
        assert!(!instance.to_string().contains("s3cret"));
    };
    thread::scope(|scope| CASES.iter().for_each(|case| _ = scope.spawn(move || check(case))));
}

#[test]
fn a_file_from_epsilon_is_not_taken_for_serial() {
    let (server, folder) = (Server::start(), TempDir::new().unwrap());
    let file = folder.path().join("epsilon.jfr").display().to_string();
    let flags = format!(
        "-XX:+UnlockExperimentalVMOptions -XX:+UseEpsilonGC -XX:StartFlightRecording=filename={file}"
    );
    run(&mut Jdk::new(17).java(&format!("{flags} Truth rounds=0"))).exited(0);
    run(server.agent("import").arg(&file)).exited(0);
    assert_eq!(server.instance("epsilon")["labels"]["collector"], json!("Epsilon"));
}
