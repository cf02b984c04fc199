//! Names a JVM's lifetime, and labels it.
//!
//! A command line can hold secrets, so only the main class, the jar's name and a few settings that
//! name the service are taken from it. The same goes for the environment, unless the user names more.

mod kubernetes;
mod service;

use std::collections::BTreeMap;
use std::fs;

use heapgauge_delivery::now_ns;
use heapgauge_model::{Instance, limits};
use xxhash_rust::xxh3::xxh3_64;

use self::kubernetes::Pod;
use self::service::Service;
use crate::Options;
use crate::jvm::Jvm;
use crate::process::Process;

pub(crate) fn instance(jvm: &Jvm, options: &Options) -> Instance {
    let process = jvm.process;
    let (main, cgroups) = (main(jvm), process.read("cgroup").unwrap_or_default());
    let (pod, arguments) =
        (Pod::of(process, &cgroups), process.read("cmdline").unwrap_or_default());
    let jar = main_argument(&Vec::from_iter(arguments.split('\0')))
        .filter(|path| path.ends_with(".jar") || path.ends_with(".war"));
    let service = Service::of(jvm, main.as_deref(), jar, pod.as_ref());
    let found = [
        ("main", main),
        ("version", service.version),
        ("jvm_version", jvm.version()),
        ("collector", jvm.counters().collector().map(str::to_owned)),
        ("host", kubernetes::host()),
        ("container", container(&cgroups).map(str::to_owned)),
        ("namespace", pod.as_ref().and_then(|pod| pod.namespace.clone())),
        ("pod", pod.map(|pod| pod.name)),
    ];
    let found = found.map(|(name, value)| (name.to_owned(), value));
    let named = (options.labels_from_environment.iter())
        .map(|(name, variable)| (name.clone(), process.variable(variable)));
    let mut labels: BTreeMap<_, _> = (found.into_iter().chain(named))
        .filter_map(|(name, value)| Some((name, value?)))
        .filter(|(name, value)| Instance::validate_label(name, value).is_ok())
        .collect();
    labels.extend(options.labels.clone());
    Instance {
        service: options.service.clone().or(service.name).unwrap_or_else(|| "java".into()),
        id: format!("jvm-{}-{:016x}", process.pid, lifetime(process)),
        labels,
        started_ns: now_ns() - process.age().as_nanos() as i64,
        end: None,
    }
}

/// Identifies one lifetime of a process. No other process has had this number, and a restarted
/// agent computes the same one.
pub(crate) fn lifetime(process: &Process) -> u64 {
    xxh3_64(format!("{} {} {}", pid_space(), process.pid, process.start_ticks).as_bytes())
}

/// Identifies this boot and the agent's PID namespace. A pid means the same process only while both
/// are the same.
pub(crate) fn pid_space() -> u64 {
    let boot = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    xxh3_64(&[&boot, namespace.as_os_str().as_encoded_bytes()].concat())
}

/// The main class, or the name of the jar or source file.
pub(crate) fn main(jvm: &Jvm) -> Option<String> {
    let arguments = jvm.process.read("cmdline").unwrap_or_default();
    let arguments: Vec<_> = arguments.split('\0').collect();
    // Fall back on the JVM's own record of its command. That has `@argument` files expanded, but is
    // split at spaces, so it mangles a path that contains one.
    let command = || jvm.counters().text("sun.rt.javaCommand");
    let name = main_argument(&arguments).map(str::to_owned).or_else(|| {
        let command = command()?;
        command.split(' ').find(|word| !word.contains("javac.launcher.")).map(str::to_owned)
    })?;
    let name = name.rsplit('/').next()?;
    let plain = |character: char| character.is_alphanumeric() || "._-$+ ".contains(character);
    let usable = name.starts_with(|first| first != '.' && plain(first)) && name.chars().all(plain);
    (usable && name.len() <= limits::IDENTIFIER_BYTES).then(|| name.to_owned())
}

/// The argument of `java` that says what to run. Returns `None` after any option that we do not
/// know, because the next word could be that option's value, and so a secret.
fn main_argument<'a>(arguments: &[&'a str]) -> Option<&'a str> {
    let (launcher, arguments) = arguments.split_first()?;
    let mut arguments =
        arguments.iter().copied().filter(|_| launcher.rsplit('/').next() == Some("java"));
    while let Some(argument) = arguments.next() {
        match argument {
            "-m" | "--module" => return arguments.next(),
            "--enable-preview" => {}
            "-cp" | "-classpath" | "-p" | "--class-path" | "--module-path" | "--add-opens"
            | "--add-exports" | "--add-modules" | "--add-reads" | "--source" => {
                arguments.next();
            }
            _ if argument.starts_with("--module=") => return argument.strip_prefix("--module="),
            _ if argument.starts_with('@') => return None,
            _ if argument.starts_with("--") && !argument.contains('=') => return None,
            _ if argument.starts_with('-') => {}
            _ => return Some(argument),
        }
    }
    None
}

/// The short id of the innermost container in a process's control groups.
fn container(cgroups: &str) -> Option<&str> {
    let mut words = cgroups.rsplit(|character: char| !character.is_ascii_hexdigit());
    words.find(|word| word.len() == 64).map(|id| &id[..12])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_main_argument_is_never_the_value_of_an_option() {
        for (command, expected) in [
            ("java|-Xmx1g|-Dkey=secret|-cp|secret|a.Main|secret", Some("a.Main")),
            ("/usr/bin/java|-jar|/opt/my app/shop.jar|secret", Some("/opt/my app/shop.jar")),
            ("java|-jar|-Dkey=a/secret|shop.jar", Some("shop.jar")),
            ("java|--add-opens|a/b=c|--enable-preview|--module=shop/a.Main", Some("shop/a.Main")),
            ("java|--an-option-of-the-future|secret|a.Main", None),
            ("java|@options|secret", None),
            ("jshell|secret", None),
        ] {
            assert_eq!(main_argument(&command.split('|').collect::<Vec<_>>()), expected);
        }
    }

    #[test]
    fn container_ids_are_found_under_every_runtime() {
        let id = "0123456789ab".to_owned() + &"f".repeat(52);
        for cgroups in [
            format!("4:memory:/docker/{id}\n0::/\n"),
            format!("0::/kubepods.slice/kubepods-pod1f_2e.slice/cri-containerd-{id}.scope\n"),
            format!("0::/../crio-{id}.scope/container\n"),
        ] {
            assert_eq!(container(&cgroups), Some("0123456789ab"));
        }
        assert_eq!(container("0::/system.slice/shop.service\n"), None);
    }
}
