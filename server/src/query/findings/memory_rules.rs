//! Rules about memory that grows, is kept, or runs out.

use heapgauge_model::TimedKind::{Cycle, Exhaustion, Trim};
use heapgauge_model::human::{Bytes, Percent};
use heapgauge_model::{EndReason, Extent, Name};

use super::details::Allocator;
use super::facts::Facts;
use super::leak_rules::what_fills_the_heap;
use super::trend::Growth;
use super::wording::{flag_size, place};
use super::{Code, NEVER, Observation, Severity};
use crate::query::blame::Blame;

/// Less native memory than this is not worth anyone's time.
const NOTABLE_BYTES: f64 = (64 << 20) as f64;

/// Once collections leave this share of the heap in use, the live size has hardly any room left to
/// grow.
const BRIM: f64 = 0.9;

pub(super) fn heap_growth(facts: &Facts) -> Option<Observation> {
    let limit = facts.last("heap_max_bytes").or(facts.last("heap_committed_bytes"))?;
    let growth = facts.readings.get("heap_live_bytes")?.growth(&facts.judged, BRIM * limit)?;
    let full = (growth.to - growth.from >= limit * 0.05).then_some(growth.to / limit)?;
    // Young collections leave the old generation's garbage, which piles up just as a leak does. So
    // growth counts only if an old collection ran lately, or if the heap is nearly full.
    let (cycles, middle_ns) =
        (facts.events([Cycle]), facts.judged.start.midpoint(facts.judged.end));
    let young = cycles.only(|cycle| cycle.extent() == Some(Extent::Young));
    let old =
        cycles.only(|cycle| cycle.extent() != Some(Extent::Young) && cycle.last_ns >= middle_ns);
    if young.count() > 0 && old.count() == 0 && full < BRIM {
        return None;
    }
    let (culprit, origin) = what_fills_the_heap(facts);
    Some(Observation {
        title: format!(
            "The heap after collections {}, and is {} full",
            describe(growth),
            Percent(full)
        ),
        evidence: figures(growth).into_iter().chain([("heap_max_bytes", limit)]).collect(),
        advice: format!(
            "Old collections do not bring it down, so something holds on to objects, unless a cache is \
             still filling. {culprit}"
        ),
        origin,
        ..Observation::new(Code::HeapGrowth, Severity::of(full, [0.0, 0.5, 0.85])?, full)
    })
}

pub(super) fn heap_exhausted(facts: &Facts) -> Option<Observation> {
    let (events, died) = (facts.events([Exhaustion]), facts.ended_by(EndReason::OutOfMemory));
    if events.count() == 0 && !died {
        return None;
    }
    let peak = |name| facts.readings.get(name).map(|trend| trend.max);
    let and_died = if died { ", and the process ended" } else { "" };
    let observation = Observation::new(Code::HeapExhausted, Severity::Critical, f64::from(died));
    if events.only(|event| event.name == "metaspace").count() > 0 {
        let used = peak("metaspace_committed_bytes");
        let at = used.map_or(String::new(), |bytes| format!(" at {}", Bytes(bytes)));
        return Some(Observation {
            title: format!("Metaspace ran out{at}{and_died}"),
            evidence: used.map(|bytes| ("metaspace_bytes", bytes)).into_iter().collect(),
            advice:
                "Classes fill it, so a larger heap will not help. Raise -XX:MaxMetaspaceSize, or \
                     if it keeps rising, look for class loaders that are never let go."
                    .into(),
            ..observation
        });
    }
    let levels =
        peak("heap_live_bytes").or(peak("heap_used_bytes")).zip(facts.last("heap_max_bytes"));
    let how_full = levels.map_or(String::new(), |(used, max)| {
        format!(
            ": collections left it up to {} full, {} of {}",
            Percent(used / max),
            Bytes(used),
            Bytes(max)
        )
    });
    let larger =
        levels.map_or("a larger -Xmx".into(), |(_, max)| format!("-Xmx{}", flag_size(2.0 * max)));
    let reason = match heap_growth(facts)
        .and_then(|growth| growth.evidence.get("bytes_per_second").copied())
    {
        Some(rate) => format!(
            "It filled at {} a second, so if that is a leak, {larger} only puts this off.",
            Bytes(rate)
        ),
        None if levels.is_some_and(|(used, max)| used < max / 2.0) => {
            format!(
                "It was not full for long, so one request probably asked for too much. Bound that, or run with {larger}."
            )
        }
        None => format!("If the application needs that much, run with {larger}."),
    };
    let (culprit, origin) = what_fills_the_heap(facts);
    let spare = match &*facts.collector {
        "Parallel" | "Serial" => " This collector keeps part of the heap empty for survivors.",
        _ => "",
    };
    let figures = levels.into_iter().flat_map(|(used, max)| {
        [("used_bytes", used), ("heap_max_bytes", max), ("full_share", used / max)]
    });
    Some(Observation {
        title: format!("The heap ran out{and_died}{how_full}"),
        evidence: figures.collect(),
        advice: format!("{reason}{spare} {culprit}"),
        origin,
        ..observation
    })
}

pub(super) fn native_retention(facts: &Facts) -> Option<Observation> {
    let trimming = facts.events([Trim]).count() > 0;
    // If nothing trims, the peak is judged, because the container must be large enough for it even
    // if the memory was freed at exit. If trims run, the latest value is judged.
    let level =
        |name| facts.readings.get(name).map(|trend| if trimming { trend.last } else { trend.max });
    let (retained, rss) = (level("native_retained_bytes")?, level("rss_bytes")?);
    // glibc's count of retained memory still includes pages that a trim has returned. So the count
    // is capped at what is left of RSS after the heap and the memory in use.
    let heap = facts.last(if trimming { "heap_committed_bytes" } else { "heap_used_bytes" });
    let room = rss - heap.unwrap_or(0.0) - facts.last("native_outstanding_bytes").unwrap_or(0.0);
    let trimmable = Some(retained.min(room)).filter(|bytes| *bytes >= NOTABLE_BYTES)?;
    Some(Observation {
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
        ..Observation::new(
            Code::NativeRetention,
            Severity::of(trimmable / rss, [0.1, 0.25, NEVER])?,
            trimmable,
        )
    })
}

/// A part of the memory outside the heap.
struct Area {
    gauge: &'static str,
    name: &'static str,
    advice: &'static str,
    /// Whether an allocator on the Java heap suggests that its code also takes memory from this
    /// area.
    is_user: fn(&Allocator) -> bool,
}

/// The areas, narrowest first. Direct buffers are part of the memory from malloc, so one leak can
/// show in several areas.
const AREAS: [Area; 4] = [
    Area {
        gauge: "direct_buffer_bytes",
        name: "Direct buffer memory",
        advice: "A buffer's memory is freed only when the buffer is collected, so look for buffers \
                 that are kept. -XX:MaxDirectMemorySize caps them, with an OutOfMemoryError in place of a kill.",
        is_user: |allocator| {
            let site = allocator.blame.site.as_str();
            site.ends_with("ByteBuffer.allocateDirect") || site.ends_with("DirectByteBuffer.<init>")
        },
    },
    Area {
        gauge: "metaspace_committed_bytes",
        name: "Metaspace",
        advice: "Look for class loaders that leak, and cap it with -XX:MaxMetaspaceSize.",
        is_user: |allocator| {
            allocator.blame.site.as_str().starts_with("java.lang.ClassLoader.define")
        },
    },
    Area {
        gauge: "native_outstanding_bytes",
        name: "Memory from malloc",
        advice: "The usual owners are a Deflater or Inflater that is never ended, a GZIP or ZIP stream \
                 that is never closed, and JNI libraries for compression, TLS or storage. \
                 async-profiler's `nativemem` mode names the caller.",
        is_user: |allocator| {
            // Loading classes from a jar uses an Inflater too, and is seldom to blame. So an
            // allocator counts only if its origin calls `java.util.zip` itself, or if it
            // compresses.
            let Blame { through, site, .. } = &*allocator.blame;
            let is_zip = |name: &Name| name.as_str().starts_with("java.util.zip.");
            let compresses = ["Deflater", "GZIP"].iter().any(|part| site.as_str().contains(part));
            through.as_ref().is_some_and(is_zip) || is_zip(site) && compresses
        },
    },
    Area {
        gauge: "unexplained_bytes",
        name: "Memory that nothing explains",
        advice: "Check the thread count first. Other owners are mapped memory, a JNI library, and \
                 a Deflater or Inflater that is never ended.",
        is_user: |_| false,
    },
];

pub(super) fn native_growth(facts: &Facts) -> Option<Observation> {
    let rise = |growth: &Growth| growth.to - growth.from;
    let growth = |area: &Area| facts.readings.get(area.gauge)?.growth(&facts.judged, NEVER);
    let grown: Vec<_> = AREAS.iter().filter_map(|area| Some((area, growth(area)?))).collect();
    let most = grown.iter().map(|(_, growth)| rise(growth)).fold(0.0, f64::max);
    // Name the first area that accounts for at least half of the largest growth. Narrower areas
    // come first, and have the more specific advice.
    let (area, growth) = grown
        .into_iter()
        .find(|(_, growth)| most >= NOTABLE_BYTES && rise(growth) >= most / 2.0)?;
    // Few recordings hold RSS. Without it, the committed heap plus this area serves as a lower
    // bound.
    let least = || Some(facts.last("heap_committed_bytes").unwrap_or(0.0) + growth.to);
    let share = rise(&growth) / facts.last("rss_bytes").or_else(least)?;
    let suspect = facts.details.top(area.is_user).map(|(_, allocator)| &allocator.blame);
    let seen = suspect.map_or(String::new(), |blame| format!(" Start with {}.", place(blame)));
    Some(Observation {
        title: format!("{} {}", area.name, describe(growth)),
        evidence: figures(growth).into_iter().chain(facts.last("rss_bytes").map(|_| ("share_of_rss", share))).collect(),
        advice: facts.advice(
            &format!("It is in use, so a trim will not return it. {}{seen}", area.advice),
            "It is in use, so a trim will not return it. Lower the survivors of the scenario's malloc steps.",
        ),
        origin: suspect.map(|blame| blame.line.to_string()),
        ..Observation::new(Code::NativeGrowth, Severity::of(share, [0.02, 0.1, NEVER])?, share)
    })
}

pub(super) fn memory_limit(facts: &Facts) -> Option<Observation> {
    // The first of these gauges that exists is used. `container_memory_bytes` comes last, because
    // it includes file pages that the kernel can drop, and would overstate how full the container
    // is.
    let used = ["container_working_set_bytes", "rss_bytes", "container_memory_bytes"];
    let peak = used.into_iter().find_map(|name| facts.readings.get(name)).map(|trend| trend.max);
    let limit = facts.last("container_memory_limit_bytes").filter(|limit| *limit > 0.0);
    let full = peak.zip(limit).map_or(0.0, |(peak, limit)| peak / limit);
    let oom_killed = facts.ended_by(EndReason::OomKilled);
    let kills = facts.increase("container_oom_kills").unwrap_or(0.0).max(f64::from(oom_killed));
    let figures = [("peak_bytes", peak), ("limit_bytes", limit), ("oom_kills", Some(kills))];
    let severity =
        if kills > 0.0 { Severity::Critical } else { Severity::of(full, [0.8, 0.9, 0.97])? };
    Some(Observation {
        title: match kills {
            _ if oom_killed => "The kernel killed the process for lack of memory".into(),
            1.0.. => "The kernel killed a process in this container for lack of memory".into(),
            _ => format!("The container reached {} of its memory limit", Percent(full)),
        },
        evidence: figures.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
        advice:
            "Raise the container's limit, or leave more room outside the heap with a lower -Xmx or \
                 -XX:MaxRAMPercentage. The memory view shows what holds the rest."
                .into(),
        ..Observation::new(Code::MemoryLimit, severity, kills + full)
    })
}

fn describe(growth: Growth) -> String {
    format!("grew from {} to {}", Bytes(growth.from), Bytes(growth.to))
}

fn figures(growth: Growth) -> [(&'static str, f64); 3] {
    [("from_bytes", growth.from), ("to_bytes", growth.to), ("bytes_per_second", growth.per_second)]
}
