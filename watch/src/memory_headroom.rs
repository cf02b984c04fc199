//! Whether a JVM has memory to spare for a recording.
//!
//! The first recording in a JVM's life loads the Flight Recorder, which takes up to 6 MiB of heap,
//! 4 MiB of metaspace and about 30 MiB of resident memory. A JVM with less to spare runs out of
//! memory and dies. After that, only our commands need memory, and less than 1 MiB each.
//!
//! Garbage counts as used, so a heap is never judged to have more room than it has.

use heapgauge_jfr::Tail;

use crate::attach::Attach;
use crate::cgroup::Cgroup;
use crate::error::JvmError;
use crate::jfr_control::TIMEOUT;
use crate::jvm::Jvm;
use crate::memory::metaspace_committed;

/// A limited part of the memory, and the MiB that must be free in it at each [`Stage`].
struct Area {
    name: &'static str,
    limit: &'static str,
    needed_mib: [u64; 3],
}

const HEAP: Area = Area { name: "heap", limit: "-Xmx", needed_mib: [12, 8, 4] };
const METASPACE: Area =
    Area { name: "metaspace", limit: "-XX:MaxMetaspaceSize", needed_mib: [10, 4, 2] };
const CONTAINER: Area =
    Area { name: "container", limit: "its memory limit", needed_mib: [64, 16, 8] };

/// For a first recording, a hundredth of the heap must also be free. A large heap is handed out in
/// large regions, so a few free MiB may not be usable.
const HEAP_PARTS: u64 = 100;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    FirstStart,
    LaterStart,
    Recording,
}

/// The JVM's limits on heap and metaspace. `None` if there is no limit, or it is not known.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    heap_bytes: Option<u64>,
    metaspace_bytes: Option<u64>,
}

/// Checks the headroom without contacting the JVM. Even attaching creates a thread object on its
/// heap, which could be fatal if the heap is full.
pub(crate) fn check_from_outside(jvm: &Jvm, cgroup: &Cgroup) -> Result<(), JvmError> {
    let counters = jvm.counters();
    let heap = counters.heap_max_bytes().map(|max| max.saturating_sub(counters.survivor_bytes()));
    let check = |stage| {
        check_heap(heap, counters.heap_used_bytes(), stage)?;
        CONTAINER.check(cgroup.free_bytes(), 0, stage)
    };
    // Try the strictest stage first. Finding the real stage reads every thread's name, which is
    // only worth doing if the strict check fails.
    check(Stage::FirstStart).or_else(|_| check(Stage::of_start(jvm)))
}

/// Checks the headroom by asking the JVM, since its counters can be out of date or missing. These
/// commands run no Java code, so they need no heap.
pub(crate) fn check_by_asking(attach: &mut Attach) -> Result<Limits, JvmError> {
    let (jvm, flags) = (attach.jvm(), attach.command("VM.flags", TIMEOUT)?);
    let heap = attach.command("GC.heap_info", TIMEOUT)?;
    let limits = Limits {
        heap_bytes: flag(&flags, "MaxHeapSize").map(|max| max.saturating_sub(survivor(&heap))),
        metaspace_bytes: flag(&flags, "MaxMetaspaceSize"),
    };
    let stage = Stage::of_start(jvm);
    check_heap(limits.heap_bytes, heap_used(&heap).or(jvm.counters().heap_used_bytes()), stage)?;
    if limits.metaspace_bytes.is_some() {
        let committed = metaspace_committed(&attach.command("VM.metaspace basic", TIMEOUT)?);
        METASPACE.check(free(limits.metaspace_bytes, committed), 0, stage)?;
    }
    Ok(limits)
}

impl Limits {
    /// Checks the headroom of a JVM that is being recorded, by what its latest collection left in
    /// use.
    pub fn check(self, tail: &Tail, cgroup: &Cgroup) -> Result<(), JvmError> {
        check_heap(self.heap_bytes, tail.gauge("heap_live_bytes"), Stage::Recording)?;
        let metaspace = free(self.metaspace_bytes, tail.gauge("metaspace_committed_bytes"));
        METASPACE.check(metaspace, 0, Stage::Recording)?;
        CONTAINER.check(cgroup.free_bytes(), 0, Stage::Recording)
    }
}

impl Stage {
    fn of_start(jvm: &Jvm) -> Self {
        if jvm.has_recorded() { Self::LaterStart } else { Self::FirstStart }
    }
}

impl Area {
    fn check(&self, free: Option<u64>, at_least_mib: u64, stage: Stage) -> Result<(), JvmError> {
        let needed_mib = self.needed_mib[stage as usize].max(at_least_mib);
        match free.map(|bytes| bytes >> 20) {
            Some(free_mib) if free_mib < needed_mib => Err(JvmError::LowMemory {
                area: self.name,
                limit: self.limit,
                free_mib,
                needed_mib,
            }),
            _ => Ok(()),
        }
    }
}

fn check_heap(limit: Option<u64>, used: Option<u64>, stage: Stage) -> Result<(), JvmError> {
    let part = limit.filter(|_| stage == Stage::FirstStart).map_or(0, |limit| limit / HEAP_PARTS);
    HEAP.check(free(limit, used), part >> 20, stage)
}

fn free(limit: Option<u64>, used: Option<u64>) -> Option<u64> {
    Some(limit?.saturating_sub(used?))
}

fn flag(flags: &str, name: &str) -> Option<u64> {
    let prefix = format!("-XX:{name}=");
    flags.split_whitespace().find_map(|word| word.strip_prefix(&prefix)?.parse().ok())
}

/// Adds up `used 7754K` over the generations. Shenandoah writes `7558K used`, once for the heap.
fn heap_used(info: &str) -> Option<u64> {
    let heap = info.split("Metaspace").next()?;
    let words: Vec<_> = heap.split_whitespace().collect();
    let pairs = || words.array_windows().map(|&[first, second]| (first, second));
    if heap.contains("Shenandoah") {
        return pairs().find_map(|(amount, word)| size(amount).filter(|_| word == "used"));
    }
    let sizes = pairs().filter_map(|(word, amount)| size(amount).filter(|_| word == "used"));
    sizes.reduce(u64::saturating_add)
}

/// Reads `to   space 2176K`: the part of the heap that a copying collector always keeps empty.
fn survivor(info: &str) -> u64 {
    let line = info.lines().find_map(|line| line.trim_start().strip_prefix("to "));
    line.and_then(|line| size(line.split_whitespace().nth(1)?)).unwrap_or(0)
}

fn size(text: &str) -> Option<u64> {
    let text = text.trim_end_matches(',');
    let (number, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let power = ["B", "K", "M", "G"].iter().position(|&name| name == unit)?;
    number.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_collectors_account_of_its_heap_is_read() {
        for (info, used_kib, survivor_kib) in [
            (
                "DefNew  total 19648K, used 7075K [0x1, 0x2)\n eden space 17472K,  40% used [0x1)\n \
                 to   space 2176K,   0% used [0x1)\nTenured  total 43712K, used 1156K [0x1)\n \
                 Metaspace  used 534K, committed 640K\n  class space  used 55K",
                8231,
                2176,
            ),
            (
                "garbage-first heap  total reserved 65536K, committed 4096K, used 8611K [0x1)",
                8611,
                0,
            ),
            (" ZHeap   used 8M, capacity 64M, max capacity 64M", 8192, 0),
            (
                "Shenandoah Heap\n 65536K max, 65536K committed, 7558K used\n 256 x 256K regions",
                7558,
                0,
            ),
        ] {
            assert_eq!(
                (heap_used(info), survivor(info)),
                (Some(used_kib << 10), survivor_kib << 10)
            );
        }
        assert_eq!(heap_used("Unknown diagnostic command"), None);
    }

    #[test]
    fn a_large_heap_needs_a_larger_margin_only_at_first() {
        let (limit, used) = (Some(8 << 30), Some((8 << 30) - (50 << 20)));
        let error = check_heap(limit, used, Stage::FirstStart).unwrap_err().to_string();
        assert!(error.contains("50 MiB free") && error.contains("needs 81 MiB"), "{error}");
        assert!(check_heap(limit, used, Stage::LaterStart).is_ok());
    }
}
