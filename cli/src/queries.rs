//! `heapgauge top`, `pauses`, `locks` and `findings`.

use clap::Args;
use heapgauge_agent::connection::ConnectionFlags;
use heapgauge_agent::process::printable;
use heapgauge_model::TimedKind;
use heapgauge_server::answers::{Services, WarningCode};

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
#[command(next_help_heading = "Filters")]
pub struct FocusFlags {
    /// Only objects of this class, or waits for its locks, as in 'byte[]'
    #[arg(long, value_name = "NAME")]
    class: Option<String>,

    /// Only the thread of this name
    #[arg(long, value_name = "NAME")]
    thread: Option<String>,

    /// Only stacks that pass through this method, as in com.shop.Cart.add or com.shop.Cart.add:41
    #[arg(long, value_name = "METHOD")]
    frame: Option<String>,
}

impl FocusFlags {
    pub fn add_to(&self, query: &Query) -> Query {
        let Self { class, thread, frame } = self;
        query
            .with("class", class.as_ref())
            .with("thread", thread.as_ref())
            .with("frame", frame.as_ref())
    }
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

    #[command(flatten)]
    focus: FocusFlags,
}

#[derive(Args)]
pub struct PausesFlags {
    /// name, cause, thread, service, instance or label:NAME
    #[arg(long, visible_alias = "by", value_name = "KEY", default_value = "name")]
    group_by: String,

    /// Only the stalls of this thread, and the safepoints that it asked for
    #[arg(long, value_name = "NAME")]
    thread: Option<String>,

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

    #[command(flatten)]
    focus: FocusFlags,
}

impl SelectionFlags {
    pub fn server(&self) -> anyhow::Result<Remote> {
        Remote::new(&self.connection.config()?)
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
    pub fn why_empty(&self, server: &Remote) -> anyhow::Result<Option<String>> {
        if !server.answer::<Services>("services", &self.query())?.services.is_empty() {
            return Ok(None);
        }
        let all = server.answer::<Services>("services", &Query::default())?.services;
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
        sections: impl FnOnce(&Api, &Remote) -> anyhow::Result<Vec<Section>>,
    ) -> anyhow::Result<()> {
        let server = self.selection.server()?;
        if self.json {
            return page::print_json(&server.answer(route, query)?);
        }
        let sections = sections(&Api::Remote(server.clone()), &server)?;
        if let Some(why) = self.selection.why_empty(&server)? {
            eprintln!("{why}");
            return Ok(());
        }
        text::show(&sections)
    }
}

pub fn top(flags: &TopFlags) -> anyhow::Result<()> {
    let query = flags
        .focus
        .add_to(&flags.query.query())
        .and("group_by", &flags.group_by)
        .and("sort", &flags.sort);
    flags.query.show("allocations", &query, |api, _| {
        Ok(vec![views::allocations::section(&api.allocations(&query)?.summary, &flags.group_by)])
    })
}

pub fn pauses(flags: &PausesFlags) -> anyhow::Result<()> {
    let query = flags.query.query().with("thread", flags.thread.as_ref());
    flags.query.show("gc/pauses", &query.and("group_by", &flags.group_by), |api, server| {
        let (mut sections, lacks_pauses) = stops(api, &query, &flags.group_by)?;
        let longest = query.and("kind", "pause,safepoint,stall").and("sort", "duration");
        if sections.iter().any(|section| section.table.is_some()) {
            let events =
                server.answer("events", &longest.and("limit", flags.query.limit.min(5)))?;
            sections.push(views::durations::longest(&events));
        }
        let counters =
            |name| server.answer("counters", &flags.query.selection.query().and("name", name));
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
        ((TimedKind::Pause, "gc/pauses"), "GC pauses"),
        ((TimedKind::Safepoint, "safepoints"), "Other safepoints"),
        ((TimedKind::Stall, "gc/stalls"), "Allocation stalls"),
    ] {
        let summary = api.timed(route, &query.and("group_by", group_by))?;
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
    flags.query.show("locks", &of_kind.with("group_by", group_by), |api, server| {
        let mut sections = lock_waits(api, &of_kind, group_by)?;
        if flags.kind.is_none() {
            sections.extend(pinned(api, &query, group_by)?);
        }
        let counters = flags.query.selection.query().and("name", "lock_acquisitions");
        let acquisitions = views::durations::acquisitions(&server.answer("counters", &counters)?);
        let cancellations =
            api.locks(&query.and("kind", "cancellation").with("group_by", group_by))?;
        if flags.kind.is_none()
            && (cancellations.total.durations.count > 0 || acquisitions.is_some())
        {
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
        let summary = api.locks(&query.and("group_by", group_by))?;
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
    let summary = api.locks(&query.and("kind", "pinned").and("group_by", group_by))?;
    let section = || views::durations::section("Pinned virtual threads", &summary, group_by);
    Ok((summary.total.durations.count > 0).then(section))
}

pub fn findings(flags: &QueryFlags) -> anyhow::Result<()> {
    let query = flags.query();
    flags.show("findings", &query, |api, _| {
        Ok(vec![views::findings::section(
            &api.findings(&query)?,
            Some(&flags.selection.connection.server()),
        )])
    })
}
