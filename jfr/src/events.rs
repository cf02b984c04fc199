//! The allow-list: the only event types, and the only fields of them, that are ever decoded.
//!
//! Recordings also hold environment variables, system properties and command lines. Nothing that
//! is not named here can reach a batch.

use foldhash::HashMap;

use crate::error::Result;
use crate::format::{Layout, Metadata};

/// What the translator uses an event for. Several of JFR's event types can have the same role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    InNewTlab,
    OutsideTlab,
    AllocationSample,
    ThreadTotal,
    PromotedObject,
    OldObject,
    ObjectCount,
    LiveObject,
    ExecutionSample,
    CpuTimeSample,
    Malloc,
    Free,
    Pause,
    Cycle,
    Phase,
    Stall,
    HeapSummary,
    G1Summary,
    ParallelSummary,
    G1Type,
    SystemGc,
    MetaspaceFull,
    Operation,
    SafepointBegin,
    MonitorEnter,
    Park,
    Revocation,
    Pinned,
    MonitorWait,
    BlockingCall,
    ThreadDump,
    /// The fields after the first are the gauges with these names.
    Gauges(&'static [&'static str]),
    NativeMemory,
    DataLoss,
    Setting,
    Recording,
    Jvm,
    Collector,
    Flag,
    Shutdown,
}

/// The role of an event type and the fields that we read, in the order that the translator expects.
#[rustfmt::skip]
fn wanted(name: &str) -> Option<(Role, &'static [&'static str])> {
    use Role::*;
    Some(match name.strip_prefix("jdk.").or(name.starts_with("profiler.").then_some(name))? {
        "ObjectAllocationInNewTLAB" => (InNewTlab, &["startTime", "eventThread", "stackTrace", "objectClass", "allocationSize", "tlabSize"]),
        "ObjectAllocationOutsideTLAB" => (OutsideTlab, &["startTime", "eventThread", "stackTrace", "objectClass", "allocationSize"]),
        "ObjectAllocationSample" => (AllocationSample, &["startTime", "eventThread", "stackTrace", "objectClass", "weight"]),
        "ThreadAllocationStatistics" => (ThreadTotal, &["startTime", "thread", "allocated"]),
        "PromoteObjectInNewPLAB" | "PromoteObjectOutsidePLAB" => (PromotedObject, &["objectClass", "objectSize"]),
        "OldObjectSample" => (OldObject, &["object", "objectSize", "startTime", "allocationTime", "eventThread", "stackTrace"]),
        "ObjectCount" | "ObjectCountAfterGC" => (ObjectCount, &["objectClass", "totalSize", "count"]),
        "profiler.LiveObject" => (LiveObject, &["objectClass", "allocationSize", "startTime", "allocationTime", "eventThread", "stackTrace"]),
        "profiler.Malloc" => (Malloc, &["startTime", "address", "size", "eventThread", "stackTrace"]),
        "profiler.Free" => (Free, &["startTime", "address"]),

        "ExecutionSample" => (ExecutionSample, &["startTime", "sampledThread", "stackTrace", "state"]),
        "CPUTimeSample" => (CpuTimeSample, &["startTime", "eventThread", "stackTrace", "samplingPeriod"]),

        "GCPhasePause" => (Pause, &["startTime", "duration", "gcId", "name"]),
        "GarbageCollection" => (Cycle, &["startTime", "duration", "gcId", "name", "cause", "sumOfPauses"]),
        "GCPhaseConcurrent" => (Phase, &["startTime", "duration", "gcId", "name"]),
        "ZAllocationStall" => (Stall, &["startTime", "duration", "eventThread", "type"]),
        "GCHeapSummary" => (HeapSummary, &["startTime", "gcId", "when", "heapUsed", "heapSpace.committedSize"]),
        "G1HeapSummary" => (G1Summary, &["startTime", "gcId", "when", "edenUsedSize", "edenTotalSize", "survivorUsedSize"]),
        "PSHeapSummary" => (ParallelSummary, &["startTime", "gcId", "when", "oldObjectSpace.used", "youngSpace.committedSize"]),
        "G1GarbageCollection" => (G1Type, &["gcId", "type"]),
        "SystemGC" => (SystemGc, &["startTime", "duration", "eventThread", "stackTrace"]),
        "MetaspaceOOM" => (MetaspaceFull, &["startTime"]),
        "ExecuteVMOperation" => (Operation, &["startTime", "duration", "safepoint", "safepointId", "caller", "operation"]),
        "SafepointBegin" => (SafepointBegin, &["startTime", "duration", "safepointId"]),

        "JavaMonitorEnter" => (MonitorEnter, &["startTime", "duration", "eventThread", "stackTrace", "monitorClass", "previousOwner"]),
        "ThreadPark" => (Park, &["startTime", "duration", "eventThread", "stackTrace", "parkedClass", "address"]),
        "BiasedLockRevocation" => (Revocation, &["startTime", "duration", "eventThread", "stackTrace", "lockClass", "previousOwner"]),
        "VirtualThreadPinned" => (Pinned, &["startTime", "duration", "eventThread", "stackTrace"]),
        "JavaMonitorWait" => (MonitorWait, &["startTime", "duration", "eventThread", "stackTrace", "monitorClass"]),
        "ThreadSleep" | "SocketRead" | "SocketWrite" | "FileRead" | "FileWrite" | "FileForce" => (BlockingCall, &["startTime", "duration", "eventThread", "stackTrace"]),
        "ThreadDump" => (ThreadDump, &["startTime", "result"]),

        "GCHeapMemoryUsage" => (Gauges(&["heap_used_bytes", "heap_committed_bytes"]), &["startTime", "used", "committed"]),
        "GCHeapConfiguration" => (Gauges(&["heap_max_bytes"]), &["startTime", "maxSize"]),
        "YoungGenerationConfiguration" => (Gauges(&["heap_young_max_bytes"]), &["startTime", "maxSize"]),
        "MetaspaceSummary" => (Gauges(&["metaspace_used_bytes", "metaspace_committed_bytes"]), &["startTime", "metaspace.used", "metaspace.committed"]),
        "DirectBufferStatistics" => (Gauges(&["direct_buffer_bytes"]), &["startTime", "memoryUsed"]),
        "JavaThreadStatistics" => (Gauges(&["java_threads"]), &["startTime", "activeCount"]),
        "ResidentSetSize" => (Gauges(&["rss_bytes"]), &["startTime", "size"]),
        "ContainerMemoryUsage" => (Gauges(&["container_memory_bytes"]), &["startTime", "memoryUsage"]),
        "ContainerConfiguration" => (Gauges(&["container_memory_limit_bytes"]), &["startTime", "memoryLimit"]),
        "NativeMemoryUsage" => (NativeMemory, &["startTime", "committed", "type"]),

        "DataLoss" => (DataLoss, &["startTime", "amount"]),
        "ActiveSetting" => (Setting, &["startTime", "id", "name", "value"]),
        "ActiveRecording" => (Recording, &["name"]),
        "JVMInformation" => (Jvm, &["jvmStartTime", "pid", "jvmVersion"]),
        "GCConfiguration" => (Collector, &["oldCollector"]),
        "UnsignedLongFlag" | "BooleanFlag" => (Flag, &["startTime", "value", "name"]),
        "Shutdown" => (Shutdown, &["startTime"]),
        _ => return None,
    })
}

/// Whether events of the type with this name are read.
pub(crate) fn is_allowed(name: &str) -> bool {
    wanted(name).is_some()
}

/// The allowed event types of one chunk, by id.
#[derive(Debug, Default)]
pub(crate) struct EventTypes {
    allowed: HashMap<u64, (Role, Layout)>,
    /// The ids and layouts of the two types of TLAB overflow. They can be nearly all of a chunk's
    /// events, so they are found without a hash lookup.
    overflows: [Option<(u64, Layout)>; 2],
    /// Whether the metadata has types that only async-profiler writes.
    pub from_async_profiler: bool,
}

impl EventTypes {
    pub fn new(metadata: &Metadata) -> Result<Self> {
        let mut types = Self::default();
        for (id, name) in metadata.types() {
            types.from_async_profiler |= matches!(name, "profiler.Log" | "profiler.LiveObject");
            if let Some((role, fields)) = wanted(name) {
                let layout = Layout::new(metadata, id, fields)?.truncated();
                if matches!(role, Role::InNewTlab | Role::OutsideTlab) {
                    types.overflows[usize::from(role == Role::OutsideTlab)] =
                        Some((id, layout.clone()));
                }
                types.allowed.insert(id, (role, layout));
            }
        }
        Ok(types)
    }

    /// The layout of a type, if its events are TLAB overflows.
    #[inline(always)]
    pub fn overflow_layout(&self, id: u64) -> Option<&Layout> {
        let mut types = self.overflows.iter().flatten();
        types.find_map(|(known, layout)| (*known == id).then_some(layout))
    }

    #[inline]
    pub fn get(&self, id: u64) -> Option<&(Role, Layout)> {
        self.allowed.get(&id)
    }
}
