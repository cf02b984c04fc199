//! `heapgauge top`, `pauses`, `locks` and `findings`.

use clap::Args;
use heapgauge_agent::connection::ConnectionFlags;
use heapgauge_agent::process::printable;

use crate::answers::{DurationRow, Services, Summary};
use crate::api::{Api, Query};
use crate::page::{self, Section, text};
use crate::remote::Remote;
use crate::views;

#[derive(Args)]
#[command(next_help_heading = "Selection")]
pub struct SelectionFlags {
    #[command(flatten)]
    connection: ConnectionFlags,

    /// Only this service
    #[arg(long, value_name = "NAME")]
    service: Option<String>,

    /// Only the instance with this id
    #[arg(long, value_name = "ID")]
    instance: Option<String>,

    /// Only instances whose labels match, as in '{region="eu",pod=~"a.*"}'
    #[arg(long)]
    selector: Option<String>,

    /// RFC 3339, Unix seconds or milliseconds, or a form such as now-15m [default: all that is stored]
    #[arg(long, value_name = "TIME")]
    from: Option<String>,

    /// The first moment to leave out
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
}

#[derive(Args)]
pub struct QueryFlags {
    /// The most rows to show
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub limit: usize,

    /// Print the API's answer, and no tables
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub selection: SelectionFlags,
}

#[derive(Args)]
pub struct TopFlags {
    /// site, line, class, size, thread, service, instance or label:NAME
    #[arg(long, visible_alias = "by", value_name = "KEY", default_value = "site")]
    group_by: String,

    /// What to rank by
    #[arg(long, default_value = "objects", value_parser = ["objects", "bytes"])]
    sort: String,

    #[command(flatten)]
    query: QueryFlags,
}

#[derive(Args)]
pub struct PausesFlags {
    /// name, cause, thread, service, instance or label:NAME
    #[arg(long, visible_alias = "by", value_name = "KEY", default_value = "name")]
    group_by: String,

    #[command(flatten)]
    query: QueryFlags,
}

#[derive(Args)]
pub struct LocksFlags {
    /// class, site, line, thread, service, instance or label:NAME [default: class, then site]
    #[arg(long, visible_alias = "by", value_name = "KEY")]
    group_by: Option<String>,

    /// Only this kind [default: monitor and park, then pinned threads and cancellations]
    #[arg(long, value_parser = ["monitor", "park", "cancellation", "idle", "pinned"])]
    kind: Option<String>,

    #[command(flatten)]
    query: QueryFlags,
}

impl SelectionFlags {
    pub fn api(&self) -> anyhow::Result<Api> {
        Ok(Api::Remote(Remote::new(&self.connection.config()?)?))
    }

    pub fn query(&self) -> Query {
        Query::default()
            .with("service", self.service.as_ref())
            .with("instance", self.instance.as_ref())
            .with("selector", self.selector.as_ref())
            .with("from", self.from.as_ref())
            .with("to", self.to.as_ref())
    }

    /// What to say if nothing matches. Empty tables for a mistyped name would read as good health.
    pub fn why_empty(&self, api: &Api) -> anyhow::Result<Option<String>> {
        if !api.get::<Services>("services", &self.query())?.services.is_empty() {
            return Ok(None);
        }
        let all = api.get::<Services>("services", &Query::default())?.services;
        let names: Vec<_> = all.iter().map(|service| printable(&service.name)).collect();
        Ok(Some(match names.is_empty() {
            true => {
                "The server has no data yet. Run `heapgauge-agent watch`, `import` or `simulate`."
                    .into()
            }
            false => {
                format!("No data matches. The server has these services: {}.", names.join(", "))
            }
        }))
    }
}

impl QueryFlags {
    pub fn query(&self) -> Query {
        self.selection.query().and("limit", self.limit)
    }

    /// Prints the answer of `route` as JSON, or else the sections.
    fn show(
        &self,
        route: &str,
        query: &Query,
        sections: impl FnOnce(&Api) -> anyhow::Result<Vec<Section>>,
    ) -> anyhow::Result<()> {
        let api = self.selection.api()?;
        if self.json {
            return page::print_json(&api.get(route, query)?);
        }
        let sections = sections(&api)?;
        if let Some(why) = self.selection.why_empty(&api)? {
            eprintln!("{why}");
            return Ok(());
        }
        text::show(&sections)
    }
}

pub fn top(flags: &TopFlags) -> anyhow::Result<()> {
    let query = flags.query.query().and("group_by", &flags.group_by).and("sort", &flags.sort);
    flags.query.show("allocations", &query, |api| {
        Ok(vec![views::allocations::section(&api.get("allocations", &query)?, &flags.group_by)])
    })
}

pub fn pauses(flags: &PausesFlags) -> anyhow::Result<()> {
    let query = flags.query.query();
    flags.query.show("gc/pauses", &query.and("group_by", &flags.group_by), |api| {
        let (mut sections, lacks_pauses) = stops(api, &query, &flags.group_by)?;
        let longest = query.and("kind", "pause,safepoint,stall").and("sort", "duration");
        if sections.iter().any(|section| section.table.is_some()) {
            let events = api.get("events", &longest.and("limit", flags.query.limit.min(5)))?;
            sections.push(views::durations::longest(&events));
        }
        let counters = |name| api.get("counters", &flags.query.selection.query().and("name", name));
        if lacks_pauses {
            let (counts, times) = (counters("gc_collections")?, counters("gc_collection_time_ns")?);
            sections.extend(views::durations::collections(&counts, &times));
        }
        Ok(sections)
    })
}

/// GC pauses, then other safepoints and stalls unless there were none. It also says whether pauses
/// went unrecorded for any of the range.
pub fn stops(api: &Api, query: &Query, group_by: &str) -> anyhow::Result<(Vec<Section>, bool)> {
    let (mut sections, mut lacks_pauses) = (Vec::new(), false);
    for (route, what) in [
        ("gc/pauses", "GC pauses"),
        ("safepoints", "Other safepoints"),
        ("gc/stalls", "Allocation stalls"),
    ] {
        let summary: Summary<DurationRow> = api.get(route, &query.and("group_by", group_by))?;
        lacks_pauses |= sections.is_empty() && summary.warning("not_recorded").is_some();
        if sections.is_empty() || summary.total.count > 0 || summary.is_unrecorded() {
            sections.push(views::durations::section(what, &summary, group_by));
        }
    }
    Ok((sections, lacks_pauses))
}

pub fn locks(flags: &LocksFlags) -> anyhow::Result<()> {
    let (query, group_by) = (flags.query.query(), flags.group_by.as_deref());
    let of_kind = query.with("kind", flags.kind.as_ref());
    flags.query.show("locks", &of_kind.with("group_by", group_by), |api| {
        let mut sections = lock_waits(api, &of_kind, group_by)?;
        if flags.kind.is_none() {
            sections.extend(pinned(api, &query, group_by)?);
        }
        let counters = flags.query.selection.query().and("name", "lock_acquisitions");
        let acquisitions = views::durations::acquisitions(&api.get("counters", &counters)?);
        let cancellations: Summary<DurationRow> =
            api.get("locks", &query.and("kind", "cancellation").with("group_by", group_by))?;
        if flags.kind.is_none() && (cancellations.total.count > 0 || acquisitions.is_some()) {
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

/// Lock waits by one key, or else by class and then by site.
pub fn lock_waits(
    api: &Api,
    query: &Query,
    group_by: Option<&str>,
) -> anyhow::Result<Vec<Section>> {
    let section = |group_by: &str| {
        let summary = api.get("locks", &query.and("group_by", group_by))?;
        anyhow::Ok(views::durations::section("Lock waits", &summary, group_by))
    };
    let mut sections = vec![section(group_by.unwrap_or("class"))?];
    if group_by.is_none() && sections[0].table.is_some() {
        sections.push(Section { warnings: Vec::new(), ..section("site")? });
    }
    Ok(sections)
}

/// The times that virtual threads blocked on their carriers, if there were any.
pub fn pinned(api: &Api, query: &Query, group_by: Option<&str>) -> anyhow::Result<Option<Section>> {
    let group_by = group_by.unwrap_or("site");
    let summary: Summary<DurationRow> =
        api.get("locks", &query.and("kind", "pinned").and("group_by", group_by))?;
    let section = || views::durations::section("Pinned virtual threads", &summary, group_by);
    Ok((summary.total.count > 0).then(section))
}

pub fn findings(flags: &QueryFlags) -> anyhow::Result<()> {
    let query = flags.query();
    flags.show("findings", &query, |api| {
        Ok(vec![views::findings::section(
            &api.get("findings", &query)?,
            Some(&flags.selection.connection.server()),
        )])
    })
}
