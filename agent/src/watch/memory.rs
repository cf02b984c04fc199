//! Where a JVM's memory is: what the kernel charges it, less what the JVM and glibc can explain.

use std::time::Instant;

use heapgauge_jfr::Tail;
use heapgauge_model::{Batcher, Reading};

use super::attach::Attach;
use super::cgroup::Cgroup;
use super::perf_data::Collections;
use super::recorder::TIMEOUT;
use crate::process::now_ns;

/// The JVM spends at most one part in this many on telling us about its native heap.
const NATIVE_HEAP_COST: u32 = 500;

/// A JVM takes several times this from `malloc` as it starts. If glibc has handed out less, the
/// JVM uses another allocator, of which glibc's figures say nothing.
const LEAST_FROM_GLIBC_BYTES: u64 = 1 << 20;

pub(super) struct Memory {
    oom_kills: Option<u64>,
    /// glibc's outstanding and retained bytes, and when to ask for them again.
    native_heap: Option<[u64; 2]>,
    native_heap_due: Option<Instant>,
    /// What trims have released. glibc goes on counting it as retained.
    pub trimmed_bytes: u64,
}

impl Memory {
    pub fn new(cgroup: &Cgroup) -> Self {
        let (oom_kills, native_heap_due) = (cgroup.oom_kills(), Some(Instant::now()));
        Self { oom_kills, native_heap: None, native_heap_due, trimmed_bytes: 0 }
    }

    /// Whether the kernel has killed something in the JVM's control group since the last reading.
    pub fn saw_oom_kill(&self, cgroup: &Cgroup) -> bool {
        cgroup.oom_kills().zip(self.oom_kills).is_some_and(|(now, before)| now > before)
    }

    /// Records the memory as it is now. The JVM itself is asked only if it `answers`. There is a `tail`
    /// while it is being recorded.
    pub fn record(
        &mut self,
        attach: &mut Attach,
        answers: bool,
        tail: Option<&Tail>,
        cgroup: &Cgroup,
        batcher: &mut Batcher,
    ) {
        let metaspace =
            answers.then(|| attach.command("VM.metaspace basic", TIMEOUT).ok()).flatten();
        let metaspace = metaspace.as_deref().and_then(metaspace_committed);
        let due = answers && self.native_heap_due.is_some_and(|due| Instant::now() >= due);
        let native_heap_read = due && self.read_native_heap(attach);

        let jvm = attach.jvm();
        let (oom_kills, counters) = (cgroup.oom_kills(), jvm.counters());
        // A process that is dying has no memory, and its kill must still be news when it has died.
        let Some(status) = jvm.process.status().ok().filter(|s| s.bytes("VmRSS").is_some()) else {
            return;
        };
        self.oom_kills = oom_kills;
        let heap_committed = counters.heap_committed_bytes();
        let recorded = |name| tail?.gauge(name);
        // A recording gives these itself. The counters stay at 0 until the first collection.
        let unless_recorded =
            |value: Option<u64>| value.filter(|&bytes| bytes > 0 && tail.is_none());
        let counted = |name| unless_recorded(counters.number(name));
        let metaspace = metaspace.or(counted("sun.gc.metaspace.capacity"));

        let swap = status.bytes("VmSwap");
        let private = status.bytes("RssAnon").map(|resident| resident + swap.unwrap_or(0));
        // ZGC's heap is shared memory, so it is no part of what is private.
        let private_heap = match counters.collector().or(tail.and_then(Tail::collector)) {
            Some("ZGC") => Some(0),
            _ => heap_committed.or(recorded("heap_committed_bytes")),
        };
        let retained =
            self.native_heap.map(|[_, retained]| retained.saturating_sub(self.trimmed_bytes));
        let known = [metaspace, recorded("direct_buffer_bytes"), retained];
        // Without a recording, direct buffers would pass for unexplained memory.
        let unexplained =
            private.zip(private_heap).filter(|_| tail.is_some()).map(|(private, heap)| {
                known.into_iter().flatten().fold(private.saturating_sub(heap), u64::saturating_sub)
            });

        let native_heap = self.native_heap.filter(|_| native_heap_read);
        let time_ns = now_ns();
        for (name, value) in [
            ("rss_bytes", status.bytes("VmRSS")),
            ("rss_file_bytes", status.bytes("RssFile")),
            ("swap_bytes", swap),
            ("os_threads", status.number("Threads")),
            ("heap_used_bytes", counters.heap_used_bytes()),
            ("heap_max_bytes", unless_recorded(counters.heap_max_bytes())),
            ("metaspace_used_bytes", counted("sun.gc.metaspace.used")),
            ("heap_committed_bytes", heap_committed),
            ("metaspace_committed_bytes", metaspace),
            ("native_outstanding_bytes", native_heap.map(|[outstanding, _]| outstanding)),
            ("native_retained_bytes", native_heap.map(|[_, retained]| retained)),
            ("unexplained_bytes", unexplained),
        ] {
            if let Some(value) = value {
                batcher.reading(Reading::gauge(name, time_ns, value as f64));
            }
        }
        for Collections { name, count, time_ns: spent_ns } in counters.collections() {
            for (counter, value) in
                [("gc_collections", count as f64), ("gc_collection_time_ns", spent_ns)]
            {
                batcher.reading(Reading::counter(counter, time_ns, value).with("collector", &name));
            }
        }
        cgroup.record(time_ns, batcher);
    }

    /// The one command that gives glibc's figures gives everything else too, so it is slow.
    fn read_native_heap(&mut self, attach: &mut Attach) -> bool {
        let asked = Instant::now();
        let Ok(reply) = attach.command("VM.info", TIMEOUT) else { return false };
        self.native_heap_due = Some(asked + NATIVE_HEAP_COST * asked.elapsed().min(TIMEOUT / 10));
        self.native_heap = native_heap(&reply);
        if self
            .native_heap
            .take_if(|[outstanding, _]| *outstanding < LEAST_FROM_GLIBC_BYTES)
            .is_some()
        {
            tracing::info!(
                "the JVM does not use glibc's malloc, so its native heap is not recorded"
            );
            self.native_heap_due = None;
        }
        let retained = self.native_heap.map_or(0, |[_, retained]| retained);
        self.trimmed_bytes = self.trimmed_bytes.min(retained);
        true
    }
}

/// Reads `C-Heap outstanding allocations: 13516K, retained: 266727K`.
fn native_heap(reply: &str) -> Option<[u64; 2]> {
    let line =
        reply.lines().find_map(|line| line.strip_prefix("C-Heap outstanding allocations: "))?;
    let (outstanding, retained) = line.split_once("K, retained: ")?;
    let bytes = |kibibytes: &str| kibibytes.parse::<u64>().ok()?.checked_mul(1024);
    Some([bytes(outstanding)?, bytes(retained.strip_suffix('K')?)?])
}

/// Reads lines such as `Class space: 1.00 GB reserved, 448.00 KB ( <1%) committed`: the last of
/// them is the total.
pub(super) fn metaspace_committed(reply: &str) -> Option<u64> {
    let total =
        reply.lines().rfind(|line| line.contains(" reserved,") && line.contains(") committed"))?;
    let mut words = total.split_once(" reserved,")?.1.split_whitespace();
    let number: f64 = words.next()?.replace(',', ".").parse().ok()?;
    let unit = words.next()?;
    let power = ["bytes", "KB", "MB", "GB"].iter().position(|&name| name == unit)?;
    Some((number * 1024f64.powi(power as i32)) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_picked_out_of_replies() {
        let info = "TOKEN=secret\nC-Heap outstanding allocations: 3K, retained: 5K\nmore";
        assert_eq!(native_heap(info), Some([3072, 5120]));
        // Old versions of glibc count in 32 bits, and the JVM says when that may have mattered.
        assert_eq!(native_heap(&info.replace("5K", "5K (may have wrapped)")), None);

        let metaspace = "Metaspace  used 3408K, committed 3584K, reserved 1114112K\n\
            Class space: 1.00 GB reserved,   448.00 KB ( <1%) committed,  1 nodes.\n\
            Both: 1.06 GB reserved,   3.50 MB ( <1%) committed. \n";
        assert_eq!(metaspace_committed(metaspace), Some(3584 << 10));
    }
}
