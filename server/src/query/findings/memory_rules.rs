//! Rules about memory that grows, is kept, or runs out.

use heapgauge_model::human::{Bytes, Percent};

use super::facts::Facts;
use super::trend::Growth;
use super::{Code, Observation, Severity};

const NEVER: f64 = f64::INFINITY;

/// Less native memory than this is not worth anyone's time.
const NOTABLE_BYTES: f64 = (64 << 20) as f64;

pub(super) fn heap_growth(facts: &Facts) -> Option<Observation> {
    let growth = facts.readings.get("heap_live_bytes")?.growth(&facts.judged)?;
    let limit = facts.last("heap_max_bytes").or(facts.last("heap_committed_bytes"))?;
    // Until the heap is half full, a rising floor can be garbage that no old collection has reached.
    let full = (growth.to - growth.from >= limit * 0.05).then_some(growth.to / limit)?;
    Some(Observation {
        code: Code::HeapGrowth,
        severity: Severity::of(full, [0.0, 0.5, 0.85])?,
        title: format!("The heap after collections {}, and is {} full", describe(growth), Percent(full)),
        evidence: figures(growth).into_iter().chain([("heap_max_bytes", limit)]).collect(),
        advice: facts.advice(
            "If it keeps rising through old collections, something holds on to objects. Take a heap dump \
             with `jcmd PID GC.heap_dump FILE` where a pause will do no harm, or raise -Xmx.",
            "If it keeps rising through old collections, something holds on to objects. Look for a global \
             that only grows, or raise --heap.",
        ),
        size: full,
    })
}

pub(super) fn native_retention(facts: &Facts) -> Option<Observation> {
    let trimming = facts.trims.all.count > 0;
    // Without trims it is the peak that sizes the container, even if it was freed on the way out.
    let level =
        |name| facts.readings.get(name).map(|trend| if trimming { trend.last } else { trend.max });
    let (retained, rss) = (level("native_retained_bytes")?, level("rss_bytes")?);
    // glibc still counts what a trim has released, so no more is believed than RSS has room for.
    let heap = facts.last(if trimming { "heap_committed_bytes" } else { "heap_used_bytes" });
    let room = rss - heap.unwrap_or(0.0) - facts.last("native_outstanding_bytes").unwrap_or(0.0);
    let trimmable = Some(retained.min(room)).filter(|bytes| *bytes >= NOTABLE_BYTES)?;
    Some(Observation {
        code: Code::NativeRetention,
        severity: Severity::of(trimmable / rss, [0.1, 0.25, NEVER])?,
        title: format!(
            "glibc keeps up to {} of freed memory, in an RSS of {}",
            Bytes(trimmable),
            Bytes(rss)
        ),
        evidence: [
            ("trimmable_bytes", trimmable),
            ("retained_bytes", retained),
            ("rss_bytes", rss),
        ]
        .into(),
        advice: if trimming {
            "It builds up again between trims. Shorten --trim-interval, or set MALLOC_ARENA_MAX=2."
                .into()
        } else {
            facts.advice(
                "A trim can give most of it back. Run the agent with --trim-interval 1m, or the JVM \
                 with -XX:TrimNativeHeapInterval=60000.",
                "A trim can give most of it back. Run with --trim-interval 10s.",
            )
        },
        size: trimmable,
    })
}

pub(super) fn native_growth(facts: &Facts) -> Option<Observation> {
    let areas = [
        (
            "native_outstanding_bytes",
            "Memory from malloc",
            "-XX:NativeMemoryTracking=summary shows whether the JVM or a library holds it.",
        ),
        (
            "direct_buffer_bytes",
            "Direct buffer memory",
            "Look for buffers that are never released, and cap them with -XX:MaxDirectMemorySize.",
        ),
        (
            "metaspace_committed_bytes",
            "Metaspace",
            "Look for class loaders that leak, and cap it with -XX:MaxMetaspaceSize.",
        ),
        (
            "unexplained_bytes",
            "Memory that nothing explains",
            "Check the thread count, then -XX:NativeMemoryTracking=summary.",
        ),
    ];
    let mut grown = areas.into_iter().filter_map(|(name, what, advice)| {
        let growth = facts.readings.get(name)?.growth(&facts.judged)?;
        (growth.to - growth.from >= NOTABLE_BYTES).then_some((growth, what, advice))
    });
    // The remainder includes what malloc holds, so the first area that grew says the most.
    let (growth, what, advice) = grown.next()?;
    let share_of_rss = (growth.to - growth.from) / facts.last("rss_bytes")?;
    Some(Observation {
        code: Code::NativeGrowth,
        severity: Severity::of(share_of_rss, [0.02, 0.1, NEVER])?,
        title: format!("{what} {}", describe(growth)),
        evidence: figures(growth).into_iter().chain([("share_of_rss", share_of_rss)]).collect(),
        advice: facts.advice(
            &format!("It is in use, so a trim will not return it. {advice}"),
            "It is in use, so a trim will not return it. Lower the survivors of the scenario's malloc steps.",
        ),
        size: share_of_rss,
    })
}

pub(super) fn memory_limit(facts: &Facts) -> Option<Observation> {
    // The container's own figure includes file pages that the kernel can drop, so it comes last.
    let used = ["container_working_set_bytes", "rss_bytes", "container_memory_bytes"];
    let peak = used.into_iter().find_map(|name| facts.readings.get(name)).map(|trend| trend.max);
    let limit = facts.last("container_memory_limit_bytes").filter(|limit| *limit > 0.0);
    let full = peak.zip(limit).map_or(0.0, |(peak, limit)| peak / limit);
    let kills =
        facts.increase("container_oom_kills").unwrap_or(0.0).max(f64::from(facts.oom_killed));
    let figures = [("peak_bytes", peak), ("limit_bytes", limit), ("oom_kills", Some(kills))];
    Some(Observation {
        code: Code::MemoryLimit,
        severity: if kills > 0.0 {
            Severity::Critical
        } else {
            Severity::of(full, [0.8, 0.9, 0.97])?
        },
        title: match kills {
            _ if facts.oom_killed => "The kernel killed the process for lack of memory".into(),
            1.0.. => "The kernel killed a process in this container for lack of memory".into(),
            _ => format!("The container reached {} of its memory limit", Percent(full)),
        },
        evidence: figures.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
        advice:
            "Raise the container's limit, or leave more room outside the heap with a lower -Xmx or \
                 -XX:MaxRAMPercentage. The memory view shows what holds the rest."
                .into(),
        size: kills + full,
    })
}

fn describe(growth: Growth) -> String {
    format!("grew steadily from {} to {}", Bytes(growth.from), Bytes(growth.to))
}

fn figures(growth: Growth) -> [(&'static str, f64); 3] {
    [("from_bytes", growth.from), ("to_bytes", growth.to), ("bytes_per_second", growth.per_second)]
}
