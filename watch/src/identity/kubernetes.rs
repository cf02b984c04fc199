//! What a process's own files and environment say of its pod. Kubernetes itself is never asked.

use std::io::{self, Read};
use std::path::Path;

use rustix::fs::OFlags;

use crate::process::Process;

/// Every container of a pod has this variable. Under cgroup version 2 a sidecar cannot see
/// `kubepods` in a cgroup's path, so the variable is its only way to tell that a process is in a
/// pod.
const SIGN: &str = "KUBERNETES_SERVICE_HOST";

const NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

/// The characters of the random suffixes in pod names. Kubernetes leaves out vowels, so a real word
/// is not mistaken for a suffix.
const SUFFIX_CHARACTERS: &str = "bcdfghjklmnpqrstvwxz2456789";

pub(super) struct Pod {
    pub name: String,
    pub namespace: Option<String>,
}

impl Pod {
    pub fn of(process: &Process, cgroups: &str) -> Option<Self> {
        if !cgroups.contains("kubepods") && process.variable(SIGN).is_none() {
            return None;
        }
        let read = |path: &str| {
            let file = process.open_in_root(Path::new(path), OFlags::RDONLY).ok()?;
            Some(io::read_to_string(file.take(4096)).ok()?.trim().to_owned())
        };
        // A pod's host name is its own name, unless it shares the node's network.
        let name = process.variable("POD_NAME").or_else(|| read("/etc/hostname"))?;
        let searched = || searched_namespace(&read("/etc/resolv.conf")?).map(str::to_owned);
        let namespace = process.variable("POD_NAMESPACE").or_else(|| read(NAMESPACE_FILE));
        Some(Self { name, namespace: namespace.or_else(searched) })
    }

    /// The Deployment, StatefulSet, DaemonSet or job that the pod is named after.
    pub fn workload(&self) -> &str {
        let is_random = |part: &str| part.chars().all(|own| SUFFIX_CHARACTERS.contains(own));
        let is_number = |part: &str| part.parse::<u64>().is_ok();
        match self.name.rsplit_once('-') {
            Some((owner, suffix)) if suffix.len() == 5 && is_random(suffix) => {
                // Before the random suffix, a Deployment adds a hash of its template, and a CronJob
                // adds the scheduled time in minutes.
                let is_added = |part: &str| part.len() >= 6 && (is_random(part) || is_number(part));
                owner
                    .rsplit_once('-')
                    .filter(|(_, part)| is_added(part))
                    .map_or(owner, |(name, _)| name)
            }
            Some((owner, ordinal)) if is_number(ordinal) => owner,
            _ => &self.name,
        }
    }
}

/// The name of the machine that the agent runs on. In a pod the host name is the pod's, so the
/// node's name has to come from the environment.
pub(super) fn host() -> Option<String> {
    match std::env::var_os(SIGN) {
        Some(_) => ["NODE_NAME", "NODE"].into_iter().find_map(|name| std::env::var(name).ok()),
        None => Some(rustix::system::uname().nodename().to_string_lossy().into_owned()),
    }
}

/// Reads the namespace from the first DNS search domain, `NAMESPACE.svc.DOMAIN`. This works even in
/// a pod that has no service account files.
fn searched_namespace(resolv_conf: &str) -> Option<&str> {
    let domains = resolv_conf.lines().find_map(|line| line.strip_prefix("search "))?;
    domains.split_whitespace().next()?.split_once(".svc.").map(|(namespace, _)| namespace)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_is_named_after_its_workload() {
        for (name, workload) in [
            ("shop-api-7d9c6b5f48-x2k4q", "shop-api"),
            ("shop-db-12", "shop-db"),
            ("log-shipper-b7x2z", "log-shipper"),
            ("nightly-report-29310480-zz9wq", "nightly-report"),
            ("shop-admin", "shop-admin"),
        ] {
            assert_eq!(Pod { name: name.into(), namespace: None }.workload(), workload);
        }
    }
}
