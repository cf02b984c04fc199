//! The limits that a process's control groups put on it, in versions 1 and 2.

use std::fs::File;
use std::path::{Path, PathBuf};

use heapgauge_model::{Batcher, Reading, limits};
use procfs_core::process::MountInfo;
use procfs_core::{FromRead, ProcessCGroups};

use crate::process::{Process, path_in, read_text};

const USAGE: [&str; 2] = ["memory.current", "memory.usage_in_bytes"];

/// The folders of a process's memory and CPU controllers.
#[derive(Debug)]
pub(crate) struct Cgroup {
    memory: Option<Group>,
    cpu: Option<Group>,
}

#[derive(Debug)]
struct Group {
    /// Keeps the mount open, because the paths below go through this descriptor. A path through
    /// `/proc/PID/root` would stop working when the process dies, just when we need to read its OOM
    /// kill.
    _open_mount: File,
    mount: PathBuf,
    folder: PathBuf,
}

impl Cgroup {
    /// Looks for the process's groups among the agent's own mounts, and then among those of the
    /// process's container.
    pub fn of(process: &Process) -> Self {
        let membership = process.read("cgroup").unwrap_or_default();
        let views = [
            (read_text(Path::new("/proc/self/mountinfo")), PathBuf::from("/")),
            (process.read("mountinfo"), process.path("root")),
        ];
        let find = |controller| {
            views.iter().find_map(|(mounts, root)| {
                Group::find(&membership, mounts.as_deref().ok()?, root, controller)
            })
        };
        Self { memory: find("memory"), cpu: find("cpu") }
    }

    /// How many processes of the group the kernel has killed for lack of memory.
    pub fn oom_kills(&self) -> Option<u64> {
        let folder = &self.memory.as_ref()?.folder;
        fields(folder, ["memory.events", "memory.oom_control"]).number("oom_kill")
    }

    /// How much more memory the group can take before the kernel must kill, if it has a limit.
    pub fn free_bytes(&self) -> Option<u64> {
        let (limit, folder) = self.memory.as_ref()?.tightest_limit()?;
        let stat = fields(folder, ["memory.stat"]);
        let files = |list| stat.number(&format!("total_{list}")).or(stat.number(list)).unwrap_or(0);
        let reclaimable = files("active_file").saturating_add(files("inactive_file"));
        Some(limit.saturating_sub(number(folder, USAGE)?.saturating_sub(reclaimable)))
    }

    pub fn record(&self, time_ns: i64, batcher: &mut Batcher) {
        let mut record = |reading: fn(&str, i64, f64) -> Reading, name, value: Option<u64>| {
            if let Some(value) = value {
                batcher.reading(reading(name, time_ns, value as f64));
            }
        };
        if let Some(group) = &self.memory {
            let tightest = group.tightest_limit();
            let folder = tightest.map_or(group.folder.as_path(), |(_, folder)| folder);
            let usage = number(folder, USAGE);
            let stat = fields(folder, ["memory.stat"]);
            let reclaimable = stat.number("total_inactive_file").or(stat.number("inactive_file"));
            let working_set =
                usage.zip(reclaimable).map(|(usage, files)| usage.saturating_sub(files));
            record(Reading::gauge, "container_memory_bytes", usage);
            record(Reading::gauge, "container_working_set_bytes", working_set);
            record(
                Reading::gauge,
                "container_memory_limit_bytes",
                tightest.map(|(limit, _)| limit),
            );
            record(Reading::counter, "container_oom_kills", self.oom_kills());
        }
        if let Some(group) = &self.cpu {
            let stat = fields(&group.folder, ["cpu.stat"]);
            let from_microseconds = stat.number("throttled_usec").map(|us| us.saturating_mul(1000));
            let throttled_ns = stat.number("throttled_time").or(from_microseconds);
            record(Reading::counter, "container_cpu_periods", stat.number("nr_periods"));
            record(
                Reading::counter,
                "container_cpu_throttled_periods",
                stat.number("nr_throttled"),
            );
            record(Reading::counter, "container_cpu_throttled_ns", throttled_ns);
        }
    }
}

impl Group {
    /// The lowest memory limit of this group and its ancestors, and the folder of the group that
    /// sets it. The limit is often on a pod or a systemd slice, and then that ancestor's usage is
    /// what counts.
    fn tightest_limit(&self) -> Option<(u64, &Path)> {
        let limit =
            |folder| Some((number(folder, ["memory.max", "memory.limit_in_bytes"])?, folder));
        let groups = self.folder.ancestors().take_while(|folder| folder.starts_with(&self.mount));
        groups.filter_map(limit).min_by_key(|&(limit, _)| limit)
    }

    /// Finds a controller's folder from a process's `cgroup` file and the `mountinfo` of `root`.
    fn find(membership: &str, mounts: &str, root: &Path, controller: &str) -> Option<Self> {
        let groups = ProcessCGroups::from_read(membership.as_bytes()).ok()?.0;
        let version_1 =
            groups.iter().find(|group| group.controllers.iter().any(|name| name == controller));
        let group =
            version_1.or_else(|| groups.iter().find(|group| group.controllers.is_empty()))?;
        // A Kubernetes node has thousands of mounts, so they are parsed one at a time.
        let mounts = mounts.lines().filter_map(|line| MountInfo::from_line(line).ok());
        let mut mounts = mounts.filter(|mount| match version_1 {
            Some(_) => mount.fs_type == "cgroup" && mount.super_options.contains_key(controller),
            None => mount.fs_type == "cgroup2",
        });
        mounts.find_map(|info| {
            let below = Path::new(&group.pathname).strip_prefix(&info.root).ok()?;
            let open_mount =
                File::open(root.join(info.mount_point.strip_prefix("/").ok()?)).ok()?;
            let mount = path_in(&open_mount, "");
            let folder = mount.join(below);
            // A group outside our cgroup namespace has a path that starts with `..`, and cannot be
            // reached through this mount.
            (!below.starts_with("..") && folder.is_dir()).then_some(Self {
                _open_mount: open_mount,
                mount,
                folder,
            })
        })
    }
}

/// A control group's file of `name value` lines.
struct Fields(String);

impl Fields {
    fn number(&self, name: &str) -> Option<u64> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
    }
}

/// Reads the first of these files that exists. The two versions of cgroups name their files
/// differently.
fn fields<const N: usize>(folder: &Path, names: [&str; N]) -> Fields {
    Fields(names.iter().find_map(|name| read_text(&folder.join(name)).ok()).unwrap_or_default())
}

/// `None` for "no limit", which version 2 spells `max` and version 1 as a huge number.
fn number(folder: &Path, names: [&str; 2]) -> Option<u64> {
    fields(folder, names).0.trim().parse().ok().filter(|&number| number <= limits::COUNT)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn readings(membership: &str, mounts: &str, files: &[(&str, &str)]) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        for (path, content) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        let find = |controller| Group::find(membership, mounts, root.path(), controller);
        let mut batcher = Batcher::default();
        Cgroup { memory: find("memory"), cpu: find("cpu") }.record(0, &mut batcher);
        let readings = batcher.take_uncut().readings.into_iter();
        readings.map(|reading| format!("{} {}", reading.name, reading.value)).collect()
    }

    const EXPECTED: [&str; 7] = [
        "container_memory_bytes 900",
        "container_working_set_bytes 700",
        "container_memory_limit_bytes 1000",
        "container_oom_kills 2",
        "container_cpu_periods 50",
        "container_cpu_throttled_periods 5",
        "container_cpu_throttled_ns 7000",
    ];

    #[test]
    fn version_2_with_the_limit_on_the_pod() {
        let files = [
            ("cg/pod/memory.max", "1000\n"),
            ("cg/pod/memory.current", "900\n"),
            ("cg/pod/memory.stat", "anon 600\ninactive_file 200\n"),
            ("cg/pod/app/memory.max", "max\n"),
            ("cg/pod/app/memory.current", "800\n"),
            ("cg/pod/app/memory.events", "oom 3\noom_kill 2\n"),
            ("cg/pod/app/cpu.stat", "nr_periods 50\nnr_throttled 5\nthrottled_usec 7\n"),
        ];
        let mounts = "30 20 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n";
        assert_eq!(readings("0::/pod/app\n", mounts, &files), EXPECTED);
        assert_eq!(readings("0::/../cg/pod/app\n", mounts, &files), [""; 0]);
    }

    #[test]
    fn version_1_as_a_container_mounts_it() {
        let files = [
            ("cg/memory/memory.limit_in_bytes", "1000\n"),
            ("cg/memory/memory.usage_in_bytes", "900\n"),
            ("cg/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 200\n"),
            ("cg/memory/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n"),
            ("cg/cpu,cpuacct/cpu.stat", "nr_periods 50\nnr_throttled 5\nthrottled_time 7000\n"),
            ("cg/unified/cpu.stat", "usage_usec 1\n"),
        ];
        let mounts = "29 20 0:25 / /cg/unified rw - cgroup2 cgroup2 rw\n\
                      30 20 0:26 /docker/1f /cg/memory ro - cgroup cgroup rw,memory\n\
                      31 20 0:27 /docker/1f /cg/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n";
        let membership = "5:cpuset:/\n4:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f\n0::/\n";
        assert_eq!(readings(membership, mounts, &files), EXPECTED);
    }
}
