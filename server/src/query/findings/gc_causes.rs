//! Rules that recognise one cause of collections each: explicit calls, humongous objects, and a
//! young generation that is too small.

use heapgauge_model::Extent;
use heapgauge_model::TimedKind::{Cycle, Exhaustion, Pause};
use heapgauge_model::human::{Bytes, Nanoseconds, Percent};

use super::details::Allocator;
use super::facts::Facts;
use super::groups::Group;
use super::wording::{flag_size, place, times};
use super::{Code, NEVER, Observation, Severity, memory_rules};

/// HotSpot's names for these causes.
pub(super) const EXPLICIT: &str = "System.gc()";
pub(super) const HUMONGOUS: &str = "G1 Humongous Allocation";
pub(super) const METADATA: &str = "Metadata GC Threshold";

const MIB: f64 = (1 << 20) as f64;

/// G1 needs a heap of about this many regions to work well, so larger regions can call for a larger
/// heap.
const FEWEST_REGIONS: f64 = 32.0;

/// The young generation is about this many times the size of one survivor space.
const SURVIVOR_PARTS: f64 = 10.0;

pub(super) fn explicit_gc(facts: &Facts) -> Option<Observation> {
    let (all, is_explicit) = (facts.events([Pause]), |event: &Group| event.cause == EXPLICIT);
    let (pauses, cycles) = (all.only(is_explicit), facts.events([Cycle]).only(is_explicit));
    // One call can start both a young cycle and an old one. Counting the cycles of a single name
    // avoids counting such a call twice.
    let calls = cycles.heaviest_by(|cycle| Some(&cycle.name))?.1.durations();
    let (share, max_ns) = (facts.share(&pauses).unwrap_or(0.0), pauses.durations().max_ns as f64);
    let severity = Severity::of(max_ns, [50e6, 200e6, 1e9]).max(
        Severity::of(share, [0.0, 0.01, 0.2])
            .max(Severity::of(calls.per_second.unwrap_or(0.0), [0.0, 1.0, NEVER]))
            .filter(|_| calls.count > 1),
    )?;
    let caller = cycles.culprit();
    let share_of_pauses = pauses.sum_ns() / all.sum_ns().max(1.0);
    let who = caller.as_ref().map_or("Something".into(), |(_, _, blame)| blame.line.to_string());
    let through = caller.as_ref().and_then(|(_, _, blame)| blame.through.as_ref());
    let thread = caller.as_ref().map_or("", |(_, group, _)| &group.thread);
    let advice = if through.is_some_and(|name| name.as_str().ends_with(".allocateDirect")) {
        "The JDK collects there because direct buffers have reached their limit. Reuse the buffers, \
         or raise -XX:MaxDirectMemorySize. -XX:+DisableExplicitGC would turn this into an OutOfMemoryError."
            .into()
    } else if thread.ends_with("GC Daemon") {
        "RMI asks for these. Lengthen -Dsun.rmi.dgc.server.gcInterval and -Dsun.rmi.dgc.client.gcInterval."
            .into()
    } else {
        let find = if caller.is_some() || facts.is_openj9() {
            ""
        } else {
            " The event jdk.SystemGC, from JDK 17, names the caller."
        };
        let uses_buffers =
            facts.readings.get("direct_buffer_bytes").is_some_and(|trend| trend.max > 16.0 * MIB);
        let flag = match &*facts.collector {
            _ if !uses_buffers => "-XX:+DisableExplicitGC ignores it",
            "G1" | "CMS" => {
                "-XX:+ExplicitGCInvokesConcurrent shortens its pause, and still frees direct buffers"
            }
            _ => "-XX:+DisableExplicitGC ignores it, but then direct buffers are freed later",
        };
        format!("Remove the call: a larger heap will not help.{find} Until then, {flag}.")
    };
    Some(Observation {
        title: format!(
            "{who} called System.gc() {}, which made {} of the pause time",
            times(calls.count),
            Percent(share_of_pauses)
        ),
        evidence: [
            ("count", calls.count as f64),
            ("time_share", share),
            ("share_of_pauses", share_of_pauses),
            ("max_ns", max_ns),
        ]
        .into(),
        advice,
        origin: caller.map(|(_, _, blame)| blame.line.to_string()),
        ..Observation::new(Code::ExplicitGc, severity, share)
    })
}

pub(super) fn humongous_allocations(facts: &Facts) -> Option<Observation> {
    let stops = facts.events([Cycle]).only(|cycle| cycle.extent() != Some(Extent::Concurrent));
    let forced = stops.only(|cycle| cycle.cause == HUMONGOUS).durations();
    let share = Some(forced.count as f64 / stops.count() as f64).filter(|_| forced.count >= 3)?;
    let time_share = facts.share(&facts.events([Pause]).only(|pause| pause.cause == HUMONGOUS))?;
    let is_frequent = share >= 0.5 && forced.per_second >= Some(0.1);
    let severity = Severity::of(time_share, [0.0, if is_frequent { 0.0 } else { 0.01 }, 0.2])
        .filter(|_| share >= 0.1)?;

    let region = facts.last("heap_region_bytes");
    let threshold = region.unwrap_or(MIB) / 2.0;
    let most_bytes = |allocator: &Allocator| allocator.size.max_bytes().map(|bytes| bytes as f64);
    let sized = facts.details.top(|allocator| most_bytes(allocator) > Some(threshold));
    let is_unsized_array =
        |allocator: &Allocator| most_bytes(allocator).is_none() && allocator.class.ends_with("[]");
    let culprit =
        sized.or_else(|| facts.details.top(is_unsized_array)).map(|(_, allocator)| allocator);
    let size = sized.map(|(_, allocator)| allocator.bytes / allocator.objects);
    let what = match (culprit, size) {
        (Some(top), Some(size)) => {
            format!("{} of {} from {}", top.class, Bytes(size), place(&top.blame))
        }
        (Some(top), None) => {
            format!("most array bytes are {} from {}", top.class, place(&top.blame))
        }
        (None, _) => format!("they are objects of over {}", Bytes(threshold)),
    };
    let cure = match culprit.and_then(most_bytes) {
        Some(bytes) => larger_regions(facts, bytes),
        None => {
            "Or set -XX:G1HeapRegionSize to over twice their size, which this recording does not \
                 hold: `heapgauge run` and `watch` record it."
                .into()
        }
    };
    let figures = [("object_bytes", size), ("region_bytes", region)];
    let figures = figures.into_iter().filter_map(|(name, value)| Some((name, value?)));
    Some(Observation {
        title: format!("Humongous objects start {} of the collections: {what}", Percent(share)),
        evidence: figures
            .chain([("count", forced.count as f64), ("share", share), ("time_share", time_share)])
            .collect(),
        advice: format!(
            "G1 puts an object of over half a region, here {}, straight into the old generation. \
             Make these smaller, or reuse them. {cure}",
            Bytes(threshold)
        ),
        origin: culprit.map(|top| top.blame.line.to_string()),
        ..Observation::new(Code::HumongousAllocations, severity, share)
    })
}

/// Advice on the flags that make G1's regions large enough for objects of this size not to be
/// humongous.
fn larger_regions(facts: &Facts, object_bytes: f64) -> String {
    let region = ((2.0 * object_bytes) as u64).next_power_of_two() as f64;
    let largest = if facts.release >= Some(18) { 512.0 } else { 32.0 } * MIB;
    if region > largest {
        return format!("This JDK's largest region, {}, is too small for them.", Bytes(largest));
    }
    let needed = region * FEWEST_REGIONS;
    let is_cramped = facts.last("heap_max_bytes").is_some_and(|max| max < needed);
    let heap = if is_cramped { format!(" -Xmx{}", flag_size(needed)) } else { String::new() };
    format!(
        "Or run with -XX:G1HeapRegionSize={}{heap}, which makes them ordinary.",
        flag_size(region)
    )
}

pub(super) fn premature_promotion(facts: &Facts) -> Option<Observation> {
    // Serial and CMS do not report the size of their old generation, so the heap after each
    // collection stands in for it. Once the survivor space is full, that rises by just what each
    // young collection promotes.
    let old = match &*facts.collector {
        "G1" | "Parallel" => facts.readings.get("heap_old_bytes")?,
        "Serial" | "CMS" => facts.readings.get("heap_live_bytes")?,
        _ => return None,
    };
    let cycles = facts.events([Cycle]);
    let young = cycles.only(|cycle| cycle.extent() == Some(Extent::Young)).durations();
    let for_room = cycles.only(|cycle| {
        matches!(cycle.extent(), Some(Extent::Concurrent | Extent::Full))
            && ![EXPLICIT, HUMONGOUS, METADATA].contains(&&*cycle.cause)
    });
    let (promoted, kept) = (old.increase, old.last - old.first);
    // A mixed collection also frees old objects, so the old generation's size does not show what it
    // promoted. The bytes freed are scaled down to the collections that were not mixed, to compare
    // like with like.
    let mixed = facts.events([Pause]).only(|pause| pause.name.contains("Mixed")).count();
    let unmixed_share = 1.0 - mixed as f64 / (young.count + 1).max(mixed + 1) as f64;
    let share = promoted / (promoted + unmixed_share * young.released_bytes? as f64);
    let live = facts.readings.get("heap_live_bytes")?.floor();
    let is_promotion = young.count >= 10 && for_room.count() >= 2 && kept < promoted / 2.0;
    // Other causes also fill the old generation, and a larger young one would not help them. A full
    // or leaking heap promotes everything, and humongous objects are allocated straight into the
    // old generation.
    let is_exhausted = facts.events([Exhaustion]).count() > 0;
    let is_leak = facts.held.leaks().next().is_some() || memory_rules::heap_growth(facts).is_some();
    if !is_promotion || is_exhausted || is_leak || humongous_allocations(facts).is_some() {
        return None;
    }
    let pauses = facts.share(&facts.events([Pause]))?;
    let severity = Severity::of(share, [0.1, if pauses >= 0.02 { 0.1 } else { 0.3 }, NEVER])?;

    let (limit, size) = (facts.last("heap_young_max_bytes"), facts.last("heap_young_bytes"));
    let per_collection =
        young.released_bytes? as f64 / young.count as f64 + promoted / young.count as f64;
    let size = size.unwrap_or(per_collection);
    let size = limit.filter(|limit| size > 0.6 * limit).unwrap_or(size);
    // `in_flight` estimates the bytes that are alive at a young collection. If much is promoted,
    // objects outlive several collections and one collection's survivors understate it, so a
    // multiple of the young generation is assumed.
    let in_flight = if share > 0.2 {
        4.0 * size
    } else {
        promoted / young.count as f64 + size / SURVIVOR_PARTS
    };
    let wanted = (SURVIVOR_PARTS * in_flight.min(live)).max(2.0 * size);
    // A rotated GC log has no header to state the heap's limit, so the committed size stands in for
    // it.
    let max = facts.last("heap_max_bytes").or(facts.last("heap_committed_bytes"))?;
    let heap = flag_size(1.25 * wanted + (max - size).max(1.25 * live));
    let (per_second, between_ns) = (promoted / facts.seconds.of(Cycle), 1e9 / young.per_second?);
    let dying = facts.held.dying_old(between_ns);
    let whose = dying.map_or(String::new(), |held| {
        let (place, oldest) = (place(&held.blame), Nanoseconds(held.oldest_ns as f64));
        format!(" Most are {} from {place}, which live for up to {oldest}.", held.class)
    });
    Some(Observation {
        title: format!(
            "The young generation of {} is too small: at least {} a second are promoted, and then die",
            Bytes(size),
            Bytes(per_second)
        ),
        evidence: [
            ("young_bytes", size),
            ("bytes_per_second", per_second),
            ("floor_bytes", live),
            ("old_collections", for_room.count() as f64),
        ]
        .into(),
        advice: format!(
            "It is no leak: old collections keep bringing the heap back to about {}. These objects outlive \
             the {} between young collections. Give them time to die with -Xmn{} -Xmx{heap}, or \
             keep fewer in flight at once.{whose}",
            Bytes(live),
            Nanoseconds(between_ns),
            flag_size(wanted)
        ),
        origin: dying.map(|held| held.blame.line.to_string()),
        ..Observation::new(Code::PrematurePromotion, severity, share)
    })
}
