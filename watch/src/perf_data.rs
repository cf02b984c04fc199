//! HotSpot's performance counters. The JVM keeps them in a memory-mapped file, so reading them
//! costs the JVM nothing.
//!
//! ```text
//! file:  0 magic CAFEC0C0   4 byte order   24 offset of the first entry   28 number of entries
//! entry: 0 its length   4 offset of its name   8 array length   12 type   16 offset of its value
//! ```

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use heapgauge_model::HeapLimits;
use rustix::fs::OFlags;

use crate::process::Process;

const MAGIC: [u8; 4] = [0xca, 0xfe, 0xc0, 0xc0];

/// The largest size that HotSpot accepts for the file.
const FILE_BYTES: u64 = 2 << 20;

/// The open file. `-XX:-UsePerfData` and `-XX:+PerfDisableSharedMem` leave a JVM without one.
#[derive(Debug)]
pub(crate) struct PerfData(File);

/// The counters at one moment. Some hold the command line, which can contain secrets, so callers
/// can only look a counter up by name.
#[derive(Default)]
pub(crate) struct Counters(Vec<u8>);

/// How often one collector has run, and for how long. A concurrent collector counts each pause as a
/// run.
pub(crate) struct Collections {
    pub name: String,
    pub count: u64,
    pub time_ns: f64,
}

impl PerfData {
    /// Opens the file that the process has mapped. Going by the file's name alone could find one
    /// left by a dead JVM that had the same pid.
    pub fn open(process: &Process, own_pid: u64, maps: &str) -> Option<Self> {
        let path = mapped_path(maps, own_pid)?;
        let file = process.open_in_root(Path::new(&format!("/tmp{path}")), OFlags::RDONLY).ok()?;
        file.metadata().ok()?.is_file().then_some(Self(file))
    }

    pub fn read(&self) -> Counters {
        let length = self.0.metadata().map_or(0, |metadata| metadata.len().min(FILE_BYTES));
        let mut bytes = vec![0; length as usize];
        let valid = self.0.read_exact_at(&mut bytes, 0).is_ok() && bytes.starts_with(&MAGIC);
        if valid { Counters(bytes) } else { Counters::default() }
    }
}

/// The path of the JVM's own counters' file, below `/tmp`. The pid is checked because a JVM that
/// monitors others maps their files too.
fn mapped_path(maps: &str, own_pid: u64) -> Option<&str> {
    let name = format!("/{own_pid}");
    let mut lines = maps.lines().filter(|line| line.ends_with(&name));
    lines.find_map(|line| Some(&line[line.rfind("/hsperfdata_")?..]))
}

impl Counters {
    pub fn text(&self, name: &str) -> Option<String> {
        let (_, value) = self.entries().find(|&(found, _)| found == name.as_bytes())?;
        Some(String::from_utf8_lossy(until_nul(value)).into_owned())
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.sum(name, name)
    }

    /// The sum of the counters whose names have this prefix and suffix, or `None` if there are
    /// none.
    fn sum(&self, prefix: &str, suffix: &str) -> Option<u64> {
        let named =
            |name: &[u8]| name.starts_with(prefix.as_bytes()) && name.ends_with(suffix.as_bytes());
        let values = self.entries().filter(|&(name, _)| named(name));
        let numbers = values.filter_map(|(_, value)| value.first_chunk().copied());
        numbers.map(u64::from_ne_bytes).reduce(u64::saturating_add)
    }

    /// The `collector` label.
    pub fn collector(&self) -> Option<&'static str> {
        let Some(Collections { name, .. }) = self.collections().next() else {
            // Epsilon never collects, and has one generation with this name.
            return (self.text("sun.gc.generation.1.name")? == "Heap").then_some("Epsilon");
        };
        let labels = [
            ("G1", "G1"),
            ("Z", "ZGC"),
            ("Shenandoah", "Shenandoah"),
            ("Parallel", "Parallel"),
            ("PS", "Parallel"),
            ("Serial", "Serial"),
            ("Copy", "Serial"),
            ("PCopy", "CMS"),
        ];
        labels.into_iter().find_map(|(prefix, label)| name.starts_with(prefix).then_some(label))
    }

    /// What each of the JVM's collectors has done so far.
    pub fn collections(&self) -> impl Iterator<Item = Collections> {
        let ticks_per_second = self.number("sun.os.hrt.frequency").filter(|&ticks| ticks > 0);
        (0..4).filter_map(move |index| {
            let counter = |name| format!("sun.gc.collector.{index}.{name}");
            let seconds = self.number(&counter("time"))? as f64 / ticks_per_second? as f64;
            let (name, count) =
                (self.text(&counter("name"))?, self.number(&counter("invocations"))?);
            Some(Collections { name, count, time_ns: (seconds * 1e9).round() })
        })
    }

    /// The time for which all threads have been stopped so far.
    pub fn safepoint_time(&self) -> Option<Duration> {
        let seconds = self.number("sun.rt.safepointTime")? as f64
            / self.number("sun.os.hrt.frequency")? as f64;
        Duration::try_from_secs_f64(seconds).ok()
    }

    /// Whether a young or a full collection is under way.
    pub fn is_collecting(&self) -> bool {
        (0..2).any(|index| {
            self.collector_time(index, "lastEntryTime") > self.collector_time(index, "lastExitTime")
        })
    }

    fn collector_time(&self, index: u32, name: &str) -> u64 {
        self.number(&format!("sun.gc.collector.{index}.{name}")).unwrap_or(0)
    }

    /// The heap in use, if a full collection has just failed to make room in it.
    pub fn exhausted_heap_bytes(&self) -> Option<u64> {
        let (collector, used_bytes) = (self.collector(), self.heap_used_bytes()?);
        let [young_max_bytes, old_max_bytes] = [0, 1].map(|index| {
            self.number(&format!("sun.gc.generation.{index}.maxCapacity")).unwrap_or(0)
        });
        let heap = HeapLimits { collector, max_bytes: self.heap_max_bytes()?, young_max_bytes };
        // What the young generation holds can be new garbage, so the old one must be full as well.
        let old = HeapLimits { collector: None, max_bytes: old_max_bytes, young_max_bytes: 0 };
        // A young collection may follow the full one, but it must follow at once. If the program ran
        // for longer than the full collection took, then that collection did make room, and what
        // fills the old generation now can be garbage that has been promoted since.
        let [full_began, full_ended] =
            ["lastEntryTime", "lastExitTime"].map(|name| self.collector_time(1, name));
        let ran_since = self.collector_time(0, "lastEntryTime").saturating_sub(full_ended);
        let is_recent = full_ended > 0 && ran_since <= full_ended.saturating_sub(full_began);
        let is_full = heap.is_exhausted(used_bytes)
            && old.is_exhausted(self.sum("sun.gc.generation.1.", ".used")?);
        (is_recent && is_full).then_some(used_bytes)
    }

    /// The heap in use, garbage included. Some collectors bring it up to date only when they run,
    /// and leave it at 0 until then.
    pub fn heap_used_bytes(&self) -> Option<u64> {
        self.sum("sun.gc.generation.", ".used").filter(|&bytes| bytes > 0)
    }

    pub fn heap_committed_bytes(&self) -> Option<u64> {
        self.generations("capacity").reduce(u64::saturating_add)
    }

    pub fn heap_max_bytes(&self) -> Option<u64> {
        match self.collector()? {
            "Serial" | "Parallel" | "CMS" => {
                self.generations("maxCapacity").reduce(u64::saturating_add)
            }
            // With the other collectors, each generation can grow to the whole heap.
            _ => self.generations("maxCapacity").last(),
        }
    }

    /// The part of the heap that a copying collector always keeps empty.
    pub fn survivor_bytes(&self) -> u64 {
        self.number("sun.gc.generation.0.space.1.capacity").unwrap_or(0)
    }

    fn generations(&self, name: &str) -> impl Iterator<Item = u64> {
        (0..2).filter_map(move |index| self.number(&format!("sun.gc.generation.{index}.{name}")))
    }

    /// Each counter's name and value. The JVM is on this machine, so its byte order is ours.
    fn entries(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let offset = |bytes: &[u8], at: usize| {
            Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
        };
        let mut rest = offset(&self.0, 24).and_then(|at| self.0.get(at..)).unwrap_or_default();
        let entries = std::iter::from_fn(move || {
            let entry = rest.split_off(..offset(rest, 0)?)?;
            Some((until_nul(entry.get(offset(entry, 4)?..)?), entry.get(offset(entry, 16)?..)?))
        });
        entries.take(offset(&self.0, 28).unwrap_or(0))
    }
}

fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(entries: &[(&str, &[u8])]) -> Vec<u8> {
        let words =
            |words: &[usize]| words.iter().flat_map(|&w| (w as u32).to_ne_bytes()).collect();
        let mut bytes: Vec<u8> = words(&[0, 0, 0, 0, 0, 0, 32, entries.len()]);
        for (name, value) in entries {
            let value_at = 20 + name.len() + 1;
            bytes.extend(words(&[value_at + value.len(), 20, 0, 0, value_at]));
            bytes.extend([name.as_bytes(), &[0], value].concat());
        }
        bytes
    }

    #[test]
    fn the_file_of_another_jvm_is_passed_over() {
        let maps = "1-2 r--s /tmp/hsperfdata_app/142\n3-4 rw-s /tmp/hsperfdata_app/42\n";
        assert_eq!(mapped_path(maps, 42), Some("/hsperfdata_app/42"));
        assert_eq!(mapped_path(maps, 2), None);
    }

    #[test]
    fn a_heap_is_exhausted_only_if_a_full_collection_has_just_left_it_full() {
        let exhausted_bytes = |young_began: u64| {
            let numbers = [
                ("collector.0.time", 1),
                ("collector.0.invocations", 1),
                ("generation.0.maxCapacity", 16),
                ("generation.0.space.0.used", 6),
                ("generation.1.maxCapacity", 112),
                ("generation.1.space.0.used", 110),
                ("collector.0.lastEntryTime", young_began),
                ("collector.1.lastEntryTime", 1000),
                ("collector.1.lastExitTime", 1025),
            ];
            let numbers =
                numbers.map(|(name, value)| (format!("sun.gc.{name}"), value.to_ne_bytes()));
            let mut entries: Vec<(&str, &[u8])> =
                numbers.iter().map(|(name, value)| (&**name, &value[..])).collect();
            entries.push(("sun.gc.collector.0.name", b"PSScavenge\0\0\0"));
            entries.push(("sun.os.hrt.frequency", &[1; 8]));
            Counters(file(&entries)).exhausted_heap_bytes()
        };
        assert_eq!([990, 1030, 1900].map(exhausted_bytes), [Some(116), Some(116), None]);
    }

    #[test]
    fn counters_are_found_by_name_and_damage_only_hides_them() {
        let bytes = file(&[
            ("gc.0.used", &5u64.to_ne_bytes()),
            ("version", b"17.0.15\0\0\0"),
            ("gc.1.used", &7u64.to_ne_bytes()),
        ]);
        let counters = Counters(bytes.clone());
        assert_eq!(counters.text("version").as_deref(), Some("17.0.15"));
        assert_eq!((counters.sum("gc.", ".used"), counters.number("gc.2")), (Some(12), None));
        for at in 0..bytes.len() {
            for value in [0, 0xff] {
                let mut damaged = bytes.clone();
                damaged[at] = value;
                assert!(Counters(damaged).entries().count() <= 3);
            }
        }
    }
}
