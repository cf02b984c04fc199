//! `heapgauge top`, `pauses`, `locks` and `findings`.

use clap::Args;
use heapgauge_server::answers::{Allocations, DurationRow, Live, Summary, WarningCode};

use crate::api::{Api, Query};
use crate::flags::{FileFlags, FocusFlags, QueryFlags};
use crate::page::Section;
use crate::views;

type Durations = Summary<DurationRow>;

/// The values of the `kind` parameter of `/live`, each with its name in a title.
const HELD: [(&str, &str); 2] = [("live", "Live objects"), ("native", "Native blocks")];

#[derive(Args)]
pub struct TopFlags {
    /// origin_line, origin, site, line, class, size, thread, service, instance or label:NAME
    #[arg(long, visible_alias = "by", value_name = "KEY", default_value = "origin_line")]
    group_by: String,

    /// What to rank by. `growth` needs --live or --native [default: objects, or bytes with those]
    #[arg(long, value_parser = ["objects", "bytes", "growth"], requires_if("growth", "held"))]
    sort: Option<String>,

    /// Show the objects that are still alive, and leak suspects
    #[arg(long, group = "held")]
    live: bool,

    /// Show the blocks from malloc that are not freed
    #[arg(long, group = "held")]
    native: bool,

    /// Show CPU time
    #[arg(long, conflicts_with_all = ["held", "sort"])]
    cpu: bool,

    #[command(flatten)]
    files: FileFlags,

    #[command(flatten)]
    query: QueryFlags,

    #[command(flatten)]
    focus: FocusFlags,
}

#[derive(Args)]
pub struct PausesFlags {
    /// name, cause, origin_line, thread, service, instance or label:NAME
    #[arg(long, visible_alias = "by", value_name = "KEY", default_value = "name")]
    group_by: String,

    /// Only the stalls of this thread, and the safepoints that it asked for
    #[arg(long, value_name = "NAME")]
    thread: Option<String>,

    #[command(flatten)]
    files: FileFlags,

    #[command(flatten)]
    query: QueryFlags,
}

#[derive(Args)]
pub struct LocksFlags {
    /// origin_line, origin, site, line, class, thread, holder, service, instance or label:NAME [default: origin_line, then class]
    #[arg(long, visible_alias = "by", value_name = "KEY")]
    group_by: Option<String>,

    /// Only this kind [default: monitor, park and pool, then holders, pinned threads and cancellations]
    #[arg(long, value_parser = ["monitor", "park", "pool", "cancellation", "idle", "pinned", "hold"])]
    kind: Option<String>,

    #[command(flatten)]
    files: FileFlags,

    #[command(flatten)]
    query: QueryFlags,

    #[command(flatten)]
    focus: FocusFlags,
}

#[derive(Args)]
pub struct FindingsFlags {
    #[command(flatten)]
    files: FileFlags,

    #[command(flatten)]
    query: QueryFlags,
}

pub fn top(flags: &TopFlags) -> anyhow::Result<()> {
    let query = flags
        .focus
        .add_to(&flags.query.query())
        .and("group_by", &flags.group_by)
        .with("sort", flags.sort.as_ref());
    if flags.cpu {
        return flags.query.show(&flags.files, ("cpu", &query), |api| {
            Ok(vec![views::cpu::section(&api.answer("cpu", &query)?, &flags.group_by)])
        });
    }
    if flags.live || flags.native {
        let (kind, what) = HELD[usize::from(flags.native)];
        let query = query.and("kind", kind);
        return flags.query.show(&flags.files, ("live", &query), |api| {
            Ok(views::live::sections(what, &api.answer("live", &query)?, &flags.group_by))
        });
    }
    flags.query.show(&flags.files, ("allocations", &query), |api| {
        let answer: Allocations = api.answer("allocations", &query)?;
        Ok(vec![views::allocations::section(&answer.summary, &flags.group_by)])
    })
}

/// A table of held memory for each kind that was recorded. Where a kind was not, the JVM's leak
/// suspects are shown in its place, if there are any.
pub fn held(api: &Api, query: &Query) -> anyhow::Result<Vec<Section>> {
    let mut sections = Vec::new();
    for (kind, what) in HELD {
        let live: Live =
            api.answer("live", &query.and("kind", kind).and("group_by", "origin_line"))?;
        sections.extend(match live.summary.observed_ns {
            0 => views::live::suspects(&live),
            _ => views::live::sections(what, &live, "origin_line").into_iter().next(),
        });
    }
    Ok(sections)
}

pub fn pauses(flags: &PausesFlags) -> anyhow::Result<()> {
    let query = flags.query.query().with("thread", flags.thread.as_ref());
    flags.query.show(&flags.files, ("gc/pauses", &query.and("group_by", &flags.group_by)), |api| {
        let (mut sections, lacks_pauses) = stops(api, &query, &flags.group_by)?;
        let longest = query.and("kind", "pause,safepoint,stall").and("sort", "duration");
        if sections.iter().any(|section| section.table.is_some()) {
            let events = api.answer("events", &longest.and("limit", flags.query.limit.min(5)))?;
            sections.push(views::durations::longest(&events));
        }
        let counters =
            |name| api.answer("counters", &flags.query.selection.query().and("name", name));
        if lacks_pauses {
            let (counts, times) = (counters("gc_collections")?, counters("gc_collection_time_ns")?);
            sections.extend(views::durations::collections(&counts, &times));
        }
        Ok(sections)
    })
}

/// The section on GC pauses, then those on other safepoints and on stalls unless there were none.
/// The flag says whether pauses went unrecorded for any part of the range.
pub fn stops(api: &Api, query: &Query, group_by: &str) -> anyhow::Result<(Vec<Section>, bool)> {
    let (mut sections, mut lacks_pauses) = (Vec::new(), false);
    for (route, what) in [
        ("gc/pauses", "GC pauses"),
        ("safepoints", "Other safepoints"),
        ("gc/stalls", "Allocation stalls"),
    ] {
        let summary: Durations = api.answer(route, &query.and("group_by", group_by))?;
        lacks_pauses |= sections.is_empty()
            && views::warning(&summary.warnings, WarningCode::NotRecorded).is_some();
        if sections.is_empty()
            || summary.total.durations.count > 0
            || views::is_unrecorded(&summary)
        {
            sections.push(views::durations::section(what, &summary, group_by));
        }
    }
    Ok((sections, lacks_pauses))
}

pub fn locks(flags: &LocksFlags) -> anyhow::Result<()> {
    let (query, group_by) = (flags.focus.add_to(&flags.query.query()), flags.group_by.as_deref());
    let of_kind = query.with("kind", flags.kind.as_ref());
    flags.query.show(&flags.files, ("locks", &of_kind.with("group_by", group_by)), |api| {
        let mut sections = lock_waits(api, &of_kind, group_by)?;
        if flags.kind.is_some() {
            return Ok(sections);
        }
        sections.extend(holders_and_pins(api, &query, group_by)?);
        let counters = flags.query.selection.query().and("name", "lock_acquisitions");
        let acquisitions = views::durations::acquisitions(&api.answer("counters", &counters)?);
        let cancellations: Durations =
            api.answer("locks", &query.and("kind", "cancellation").with("group_by", group_by))?;
        if cancellations.total.durations.count > 0 || acquisitions.is_some() {
            let mut section = views::durations::section(
                "Cancelled reservations",
                &cancellations,
                group_by.unwrap_or("class"),
            );
            section.notes.extend(acquisitions);
            sections.push(section);
        }
        Ok(sections)
    })
}

/// Lock waits grouped by `group_by`. Without it there are two tables: by origin, and by class.
pub fn lock_waits(
    api: &Api,
    query: &Query,
    group_by: Option<&str>,
) -> anyhow::Result<Vec<Section>> {
    let section = |group_by: &str| {
        let summary = api.answer("locks", &query.and("group_by", group_by))?;
        anyhow::Ok(views::durations::section("Lock waits", &summary, group_by))
    };
    let mut sections = vec![section(group_by.unwrap_or("origin_line"))?];
    if group_by.is_none() && sections[0].table.is_some() {
        sections.push(Section { warnings: Vec::new(), ..section("class")? });
    }
    Ok(sections)
}

/// The code that was seen holding monitors, and the times that virtual threads blocked on their
/// carriers, where there were any.
pub fn holders_and_pins(
    api: &Api,
    query: &Query,
    group_by: Option<&str>,
) -> anyhow::Result<Vec<Section>> {
    let ask = |kind, group_by| {
        let summary: Durations =
            api.answer("locks", &query.and("kind", kind).and("group_by", group_by))?;
        anyhow::Ok(Some(summary).filter(|summary| summary.total.durations.count > 0))
    };
    let holders = ask("hold", "origin_line")?.map(|summary| views::durations::holders(&summary));
    let group_by = group_by.unwrap_or("origin_line");
    let pins = ask("pinned", group_by)?;
    let pins =
        pins.map(|summary| views::durations::section("Pinned virtual threads", &summary, group_by));
    Ok(holders.into_iter().chain(pins).collect())
}

pub fn findings(flags: &FindingsFlags) -> anyhow::Result<()> {
    let (query, server) = (flags.query.query(), flags.query.selection.server_url(&flags.files));
    flags.query.show(&flags.files, ("findings", &query), |api| {
        Ok(vec![views::findings::section(&api.answer("findings", &query)?, server.as_ref())])
    })
}
