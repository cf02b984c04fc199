//! Reads where a JVM's memory is. What the kernel charges the process, less what the JVM and glibc
//! account for, is reported as unexplained.

use std::time::{Duration, Instant};

use heapgauge_delivery::now_ns;
use heapgauge_jfr::Tail;
use heapgauge_model::{Batcher, EndReason, Reading};

use crate::attach::Attach;
use crate::cgroup::Cgroup;
use crate::distress::Distress;
use crate::jfr_control::TIMEOUT;
use crate::jvm::Jvm;
use crate::perf_data::Collections;
use crate::process::kib_to_bytes;

/// After asking about the native heap, we wait this many times as long as the answer took. So the
/// JVM spends at most 0.2% of its time on it.
const NATIVE_HEAP_COST: u32 = 500;

/// A smaller factor applies while the JVM's heap is exhausted, or once its RSS has grown by
/// `URGENT_GROWTH_BYTES` since the last answer.
const URGENT_COST: u32 = 50;
const URGENT_GROWTH_BYTES: u64 = 16 << 20;

/// A JVM takes several times this from `malloc` as it starts. If glibc has handed out less, the
/// JVM uses another allocator, of which glibc's figures say nothing.
const LEAST_FROM_GLIBC_BYTES: u64 = 1 << 20;

pub(crate) struct Memory {
    oom_kills: Option<u64>,
    /// glibc's outstanding and retained bytes.
    native_heap: Option<[u64; 2]>,
    /// When the native heap was last asked about, how long the answer took, and the RSS at the
    /// time.
    last_asked: Option<(Instant, Duration, u64)>,
    pub distress: Distress,
    /// The bytes that trims have released. glibc still counts them as retained, so we subtract
    /// them.
    pub trimmed_bytes: u64,
}

impl Memory {
    pub fn new(cgroup: &Cgroup) -> Self {
        let (native_heap, last_asked, distress, trimmed_bytes) = Default::default();
        Self { oom_kills: cgroup.oom_kills(), native_heap, last_asked, distress, trimmed_bytes }
    }

    /// Returns the reason if a JVM that has just ended did so for lack of memory.
    pub fn cause_of_end(
        &mut self,
        jvm: &Jvm,
        cgroup: &Cgroup,
        batcher: &mut Batcher,
    ) -> Option<EndReason> {
        // Read the control group first, because it is removed soon after its last process ends.
        if cgroup.oom_kills().zip(self.oom_kills).is_some_and(|(now, before)| now > before) {
            return Some(EndReason::OomKilled);
        }
        self.distress.explains_end(jvm, batcher).then_some(EndReason::OutOfMemory)
    }

    /// Records the JVM's memory as it is now. Commands are sent to the JVM only if `may_ask` is
    /// true. `tail` is present while the JVM is being recorded.
    pub fn record(
        &mut self,
        attach: &mut Attach,
        may_ask: bool,
        tail: Option<&Tail>,
        cgroup: &Cgroup,
        batcher: &mut Batcher,
    ) {
        let metaspace =
            may_ask.then(|| attach.command("VM.metaspace basic", TIMEOUT).ok()).flatten();
        let metaspace = metaspace.as_deref().and_then(metaspace_committed);
        self.distress.check_silence(attach, tail, batcher);
        let jvm = attach.jvm();
        let is_exhausted = self.distress.check_heap(jvm, batcher);
        let native_heap_read = may_ask && self.read_native_heap(attach, is_exhausted, batcher);

        let (oom_kills, counters) = (cgroup.oom_kills(), jvm.counters());
        // A dying process has no RSS. Return before saving its count of OOM kills, or
        // `cause_of_end` would see no rise in the count and miss the kill.
        let Some(status) = jvm.process.status().ok().filter(|s| s.vmrss.is_some()) else {
            return;
        };
        self.oom_kills = oom_kills;
        let heap_committed = counters.heap_committed_bytes();
        let recorded = |name| tail?.gauge(name);
        // While there is a recording, these gauges come from its events instead. A 0 is left out
        // too, since the counters stay at 0 until the first collection.
        let unless_recorded =
            |value: Option<u64>| value.filter(|&bytes| bytes > 0 && tail.is_none());
        let counted = |name| unless_recorded(counters.number(name));
        let metaspace = metaspace.or(counted("sun.gc.metaspace.capacity"));

        let swap = kib_to_bytes(status.vmswap);
        let private = kib_to_bytes(status.rssanon).map(|resident| resident + swap.unwrap_or(0));
        // ZGC maps its heap as shared memory, which `RssAnon` does not include, so there is nothing
        // to subtract.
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
            ("rss_bytes", kib_to_bytes(status.vmrss)),
            ("rss_file_bytes", kib_to_bytes(status.rssfile)),
            ("swap_bytes", swap),
            ("os_threads", Some(status.threads)),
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

    /// Reads glibc's figures if that is due, and returns whether it did. Only `VM.info` gives them,
    /// and that command is slow because it reports everything else about the JVM too.
    fn read_native_heap(
        &mut self,
        attach: &mut Attach,
        is_exhausted: bool,
        batcher: &mut Batcher,
    ) -> bool {
        let rss_bytes = attach
            .jvm()
            .process
            .status()
            .ok()
            .and_then(|status| kib_to_bytes(status.vmrss))
            .unwrap_or(0);
        let is_early = |(asked, took, rss_then): (Instant, Duration, u64)| {
            let is_urgent = is_exhausted || rss_bytes > rss_then + URGENT_GROWTH_BYTES;
            asked.elapsed() < took * if is_urgent { URGENT_COST } else { NATIVE_HEAP_COST }
        };
        if self.last_asked.is_some_and(is_early) {
            return false;
        }
        let asked = Instant::now();
        let Ok(reply) = attach.command("VM.info", TIMEOUT) else { return false };
        let is_first = self
            .last_asked
            .replace((asked, asked.elapsed().min(TIMEOUT / 10), rss_bytes))
            .is_none();
        self.distress.count_errors(&reply, batcher);
        self.native_heap = native_heap(&reply);
        let is_unused = |[outstanding, _]: &mut [u64; 2]| *outstanding < LEAST_FROM_GLIBC_BYTES;
        if self.native_heap.take_if(is_unused).is_some() && is_first {
            tracing::info!(
                "the JVM does not use glibc's malloc, so its native heap is not recorded"
            );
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
pub(crate) fn metaspace_committed(reply: &str) -> Option<u64> {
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
