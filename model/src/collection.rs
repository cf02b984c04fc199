//! What a JVM's collections are called, and how to tell from one that the heap has run out.

/// A full collection that leaves this share of the usable heap in use has failed to make room.
const EXHAUSTED: f64 = 0.9;

/// How much of the heap a collection covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// The young generation.
    Young,
    /// The young generation, and the emptiest parts of the old one.
    Mixed,
    /// All of it, beside the application.
    Concurrent,
    /// All of it, with every thread stopped.
    Full,
}

impl Extent {
    /// The extent of the cycle or pause with this name, or `None` if the name does not say.
    pub fn of(name: &str) -> Option<Self> {
        Some(match name {
            "G1New" | "ParallelScavenge" | "DefNew" | "ParNew" | "ZGC Minor" | "Young" => {
                Self::Young
            }
            "G1Full" | "ParallelOld" | "SerialOld" | "PSMarkSweep" | "Pause Full" | "Full" => {
                Self::Full
            }
            "G1Old" | "ConcurrentMarkSweep" | "Z" | "ZGC Major" | "Shenandoah" | "Old" => {
                Self::Concurrent
            }
            "Pause Mixed" => Self::Mixed,
            _ if name.starts_with("Pause Young") => Self::Young,
            _ => return None,
        })
    }
}

/// Whether a VM operation is the collector's own, so that its time is that of a GC pause.
pub fn is_collectors_operation(operation: &str) -> bool {
    // JDK 21 has ZGC both with and without generations, and the operations of the one without start
    // with an X.
    const PREFIXES: [&str; 14] = [
        "G1",
        "Parallel",
        "Serial",
        "GenCollect",
        "CollectFor",
        "Epsilon",
        "Shenandoah",
        "CGC_Operation",
        "CMS_",
        "ZMark",
        "ZRelocate",
        "ZOperation",
        "XMark",
        "XRelocate",
    ];
    PREFIXES.iter().any(|prefix| operation.starts_with(prefix))
}

/// The sizes that decide whether a JVM's heap has run out.
#[derive(Clone, Copy, Debug)]
pub struct HeapLimits<'a> {
    /// The `collector` label.
    pub collector: Option<&'a str>,
    /// The most that the heap may grow to.
    pub max_bytes: u64,
    /// The part of `max_bytes` that is for the young generation, or 0 if it is unknown.
    pub young_max_bytes: u64,
}

impl HeapLimits<'_> {
    /// Whether a full collection that left `used_bytes` in use has found the heap exhausted.
    pub fn is_exhausted(&self, used_bytes: u64) -> bool {
        // Survivor spaces stay empty after a full collection, so their room does not count as
        // usable. Under Parallel they can take two thirds of the young generation.
        let survivor_share = match self.collector {
            Some("Parallel") => 2.0 / 3.0,
            Some("Serial" | "CMS") => 0.1,
            _ => 0.0,
        };
        let usable = self.max_bytes as f64 - self.young_max_bytes as f64 * survivor_share;
        usable > 0.0 && used_bytes as f64 >= usable * EXHAUSTED
    }
}
