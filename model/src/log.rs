//! How a server recognises a GC log that it has seen before, even in a longer or shorter copy.

/// The counter by which a log's batch gives the bytes that were allocated between collections.
///
/// The counter starts from 0 in each batch, and is not stored as a reading. The server turns each
/// rise into allocation records, spread over the time of the rise. The source cannot do that
/// itself: it does not know which collections the server already has, and one slice's record could
/// mix those with new ones.
pub const ALLOCATED_BYTES: &str = "heap_allocated_bytes";

/// An attribute of [`ALLOCATED_BYTES`], with the value `true`. It says that the log mixes the
/// collector's own copies into the bytes allocated, so that the source could only estimate them.
pub const MIXED_WITH_COPIES: &str = "mixed_with_copies";

/// Names one JVM's GC log within a service.
///
/// A log grows, so the same batch number can hold more records in a later import, and numbers
/// cannot identify repeats. Instead the server keeps those records of a batch that end at a time
/// for which it has no span of that JVM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LogOrigin {
    /// When the JVM started, in Unix milliseconds, or 0 if the log does not say. It is worked out from
    /// two rounded times, so two parts of one log can differ by 1.
    pub started_ms: u64,
    /// A hash of the first event, which tells logs apart. If `started_ms` is known, this is 0 for
    /// any part of the log but the first.
    pub fingerprint: u64,
    /// Whether the times come from dates in the log. If not, the server shifts them to match the
    /// start time with which the log was first stored.
    pub is_dated: bool,
}

const ID_PREFIX: &str = "jvm-log-";

impl LogOrigin {
    /// The id of the instance that the log is first stored as.
    pub fn instance_id(self) -> String {
        match self.started_ms {
            0 => format!("{ID_PREFIX}{:016x}", self.fingerprint),
            started_ms => format!("{ID_PREFIX}{started_ms}-{:04x}", self.fingerprint as u16),
        }
    }

    /// Whether the instance with this id has its data from a GC log.
    pub fn is_log(instance_id: &str) -> bool {
        instance_id.starts_with(ID_PREFIX)
    }

    /// The `started_ms` that an instance's id holds, if it is that of a log which gives one.
    pub fn started_ms_of(instance_id: &str) -> Option<u64> {
        instance_id.strip_prefix(ID_PREFIX)?.split_once('-')?.0.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_tells_whether_it_is_a_logs_and_when_its_jvm_started() {
        let id =
            |started_ms| LogOrigin { started_ms, fingerprint: 7, is_dated: true }.instance_id();
        let read = |id: &str| (LogOrigin::is_log(id), LogOrigin::started_ms_of(id));
        assert_eq!(read(&id(1_790_000_000_123)), (true, Some(1_790_000_000_123)));
        assert_eq!(read(&id(0)), (true, None));
        assert_eq!(read("jvm-4242-00ff"), (false, None));
    }
}
