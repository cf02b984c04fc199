//! Asks a JVM to return the memory that it has freed to the operating system.

use std::time::{Duration, Instant};

use heapgauge_delivery::now_ns;
use heapgauge_model::{MemoryChange, TimedEvent, TimedKind};

use crate::attach::Attach;
use crate::jfr_control::TIMEOUT;
use crate::process::{Process, kib_to_bytes};

/// A trim that releases less than this counts as fruitless.
const WORTHWHILE_BYTES: u64 = 1 << 20;

/// Growth since the last trim that makes another worth trying at once.
const GROWTH_BYTES: u64 = 32 << 20;

/// The most intervals between two trims.
const LONGEST_WAIT: u32 = 16;

pub(crate) struct Trimmer {
    interval: Duration,
    due: Option<Instant>,
    backoff: Backoff,
}

/// Doubles the wait between trims while they are fruitless. A trim holds malloc's locks and so can
/// stall the application, which is not worth doing for nothing.
#[derive(Debug, Default)]
struct Backoff {
    wait: u32,
    waited: u32,
    after_bytes: u64,
}

impl Trimmer {
    /// With no interval, the trimmer never trims.
    pub fn new(interval: Option<Duration>) -> Self {
        let due = interval.map(|interval| Instant::now() + interval);
        Self { interval: interval.unwrap_or_default(), due, backoff: Backoff::default() }
    }

    pub fn trim_if_due(&mut self, attach: &mut Attach) -> Option<TimedEvent> {
        self.due.filter(|&due| Instant::now() >= due)?;
        self.due = Some(Instant::now() + self.interval);
        let process = attach.jvm().process;
        let before_bytes = footprint(process).filter(|&bytes| self.backoff.allows(bytes))?;
        let (start_ns, started) = (now_ns(), Instant::now());
        let reply = attach.command("System.trim_native_heap", TIMEOUT).ok()?;
        let duration_ns = started.elapsed().as_nanos() as u64;
        if !reply.contains("Trim native heap") && !reply.contains("Done") {
            tracing::warn!(
                "this JVM cannot trim its native heap, so --trim-interval is ignored for it; \
                 trimming needs glibc, and a JDK with System.trim_native_heap"
            );
            self.due = None;
            return None;
        }
        let memory = MemoryChange { before_bytes, after_bytes: footprint(process)? };
        self.backoff.trimmed(memory);
        let trim = TimedEvent::new(TimedKind::Trim, "malloc_trim".into(), start_ns, duration_ns);
        Some(TimedEvent { memory: Some(memory), ..trim })
    }
}

fn footprint(process: &Process) -> Option<u64> {
    let status = process.status().ok()?;
    Some(kib_to_bytes(status.vmrss)? + kib_to_bytes(status.vmswap).unwrap_or(0))
}

impl Backoff {
    /// Counts one interval, and says whether to trim at its end.
    fn allows(&mut self, footprint_bytes: u64) -> bool {
        self.waited += 1;
        if footprint_bytes > self.after_bytes + GROWTH_BYTES {
            self.wait = 0;
        }
        self.waited >= self.wait
    }

    fn trimmed(&mut self, MemoryChange { before_bytes, after_bytes }: MemoryChange) {
        let fruitless = before_bytes < after_bytes + WORTHWHILE_BYTES;
        let wait = if fruitless { (2 * self.wait).clamp(1, LONGEST_WAIT) } else { 1 };
        *self = Self { wait, waited: 0, after_bytes };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fruitless_trims_thin_out_until_the_process_grows() {
        let mut backoff = Backoff::default();
        let trims = (0..70).filter(|&interval| {
            let before_bytes = if interval == 66 { 900 << 20 } else { 100 << 20 };
            let allowed = backoff.allows(before_bytes);
            if allowed {
                backoff.trimmed(MemoryChange { before_bytes, after_bytes: 100 << 20 });
            }
            allowed
        });
        assert_eq!(trims.collect::<Vec<_>>(), [0, 1, 3, 7, 15, 31, 47, 63, 66, 67, 69]);
    }
}
