//! Why a process cannot be watched or recorded, and what to change.

use std::io;

use heapgauge_model::Obstacle;

/// Why a process cannot be watched or recorded. No message holds any text from its command line.
#[derive(Debug, thiserror::Error)]
pub(crate) enum JvmError {
    #[error("the process ended before it could be watched")]
    Ended,
    #[error(
        "the JVM ended while the agent was attaching to it; if it ran out of memory, attaching may \
         have been the cause"
    )]
    EndedWhileAttaching,
    #[error("it is not a HotSpot JVM: it has not loaded libjvm.so")]
    NotJvm,
    #[error("it is an OpenJ9 JVM, and only HotSpot can be watched")]
    OpenJ9,
    #[error(
        "it belongs to user {uid}, or is closed to other processes; run the agent as that user, or \
         as root with CAP_SYS_PTRACE"
    )]
    NoAccess { uid: u32 },
    #[error("the JVM is still starting")]
    Starting,
    #[error("another JVM is starting its first recording")]
    NotItsTurn,
    #[error("the JVM is stopped; it can be recorded once it is continued")]
    Stopped,
    #[error("attach is disabled; start the JVM without -XX:+DisableAttachMechanism")]
    AttachDisabled,
    #[error(
        "the JVM has no attach socket in its /tmp, and does not handle SIGQUIT (-Xrs), so asking \
         it for one would kill it; restart it, and keep /tmp/.java_pid* from being cleaned away"
    )]
    NoSignalHandler,
    #[error(
        "the JVM is embedded in another program, which SIGQUIT might end; start it with \
         -XX:+StartAttachListener"
    )]
    Embedded,
    #[error("the JVM's /tmp cannot be used ({0}); it must exist and be writable")]
    NoTmp(io::Error),
    #[error("the JVM did not open its attach socket; it may be frozen, or unable to write to /tmp")]
    NoSocket,
    #[error("the JVM's attach socket is another process's; give each container its own /tmp")]
    ForeignSocket,
    #[error("the JVM does not answer; it may be frozen, or busy with another tool's command")]
    NoAnswer,
    #[error("the JVM closed the connection; run the agent as the JVM's own user and group")]
    Rejected,
    #[error("another heapgauge agent is watching it")]
    AlreadyWatched,
    #[error(
        "it is Java {0}, and recording it from outside needs OpenJDK 8u262, or 11 or later; record a file and import that"
    )]
    TooOld(String),
    #[error("the JVM has no Flight Recorder; add the jdk.jfr module to its runtime image")]
    NoRecorder,
    #[error("the JVM would not start a recording: {0}")]
    Recording(String),
    #[error(
        "the JVM's temporary folder is nearly full, and a recording that cannot write aborts the \
         JVM; give it {needed_mib} MiB of free space and {needed_inodes} inodes"
    )]
    DiskFull { needed_mib: u64, needed_inodes: u64 },
    #[error(
        "the JVM's temporary folder is filling fast, and a recording that cannot write aborts the JVM"
    )]
    DiskFilling,
    #[error(
        "the JVM's {area} has {free_mib} MiB free, and recording could use that up; it needs \
         {needed_mib} MiB, so raise {limit}"
    )]
    LowMemory { area: &'static str, limit: &'static str, free_mib: u64, needed_mib: u64 },
    #[error(
        "the clock has stepped back, and until it has caught up this JDK hangs if a recording \
         starts or stops"
    )]
    ClockBehind,
    #[error("our recording was stopped, or its folder was removed or moved")]
    RecordingGone,
    #[error("the probe that was counting allocations for our recording has gone")]
    ProbeGone,
    #[error(
        "the JVM is near its limit of {limit} open files, and a recording that cannot open one \
         aborts the JVM; raise the limit"
    )]
    NoDescriptors { limit: u64 },
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl JvmError {
    /// The obstacle to report in spans while only counters are sent. `None` for errors that pass at
    /// once, or that end the watching altogether.
    pub fn obstacle(&self) -> Option<Obstacle> {
        use JvmError::*;
        Some(match self {
            Ended | EndedWhileAttaching | NotJvm | OpenJ9 | Starting | NotItsTurn
            | AlreadyWatched | RecordingGone | ProbeGone => return None,
            AttachDisabled
            | NoSignalHandler
            | Embedded
            | NoTmp(_)
            | ForeignSocket
            | Rejected
            | NoAccess { .. } => Obstacle::AttachDisabled,
            Stopped | NoSocket | NoAnswer | Io(_) => Obstacle::NoAnswer,
            TooOld(_) | NoRecorder | Recording(_) => Obstacle::NoRecorder,
            DiskFull { .. } | DiskFilling => Obstacle::LowDisk,
            LowMemory { .. } => Obstacle::LowMemory,
            NoDescriptors { .. } => Obstacle::FewDescriptors,
            ClockBehind => Obstacle::ClockBehind,
        })
    }

    /// Whether the error will last until the JVM is restarted, so that trying again is pointless.
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::AttachDisabled | Self::TooOld(_) | Self::NoRecorder)
    }
}
