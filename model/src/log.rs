//! How a server knows a GC log again, whichever copy of it comes.

/// The counter by which a log's batch gives the bytes that were allocated between collections.
///
/// It starts again in each batch, and is not stored: the server spreads each rise over its time.
/// A source cannot do that itself, since it does not know which collections the server already has.
pub const ALLOCATED_BYTES: &str = "heap_allocated_bytes";

/// Names one JVM's GC log within a service.
///
/// A log grows, so its batches are not told apart by their numbers. Of each, a server keeps the
/// records that end at a time of which it has no span for that JVM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LogOrigin {
    /// When the JVM started, in Unix milliseconds, or 0 if the log does not say. It is worked out from
    /// two rounded times, so two parts of one log can differ by 1.
    pub started_ms: u64,
    /// A hash of the first event. Beside a start it may be 0, for a part that is not the first.
    pub fingerprint: u64,
    /// Whether the times are the log's own. If not, they move to agree with what is stored of it.
    pub is_dated: bool,
}
