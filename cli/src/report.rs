//! `heapgauge report`: the findings and top tables of recordings.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use clap::Args;
use heapgauge_server::answers::{Allocations, ServiceItem, Services, Time};
use heapgauge_terminal::moment;
use serde_json::{Map, Value, json};

use crate::api::{Api, Query};
use crate::page::html::ServiceReport;
use crate::page::{self, Section, html, text};
use crate::temporary_store::{Imported, TemporaryStore, ensure_whole, is_recording};
use crate::{queries, views};

/// What the page's flame graph and timeline can show.
const FLAME_METRICS: [&str; 6] =
    ["objects", "bytes", "lock_wait", "cpu", "live_bytes", "native_bytes"];
const SERIES_METRICS: [&str; 7] = [
    "bytes",
    "gc_pauses",
    "safepoints",
    "gc_stalls",
    "lock_wait",
    "heap_used_bytes",
    "heap_live_bytes",
];

/// With this many frames in each flame graph, a page stays small enough to mail.
const FLAME_NODES: usize = 8_000;

#[derive(Args)]
pub struct ReportFlags {
    /// JFR recordings and GC logs, or folders and archives of them; - is standard input. Each gets a report of its own
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// When the JVM started, for a GC log with no dates [default: from the time that the file was last written]
    #[arg(long, value_name = "TIME", value_parser = moment::start_time)]
    start_time: Option<i64>,

    #[command(flatten)]
    output: OutputFlags,
}

#[derive(Args)]
pub struct OutputFlags {
    /// Also write the report, with a flame graph and a timeline, as one page that needs nothing else
    #[arg(long, value_name = "OUT")]
    pub html: Option<PathBuf>,

    /// Then open it in the dashboard, and serve that until interrupted
    #[arg(long)]
    open: bool,

    /// The most rows in each table
    #[arg(long, value_name = "N", default_value_t = 10)]
    limit: usize,

    /// The application's own packages, as in com.acme,org.example [default: all but well-known libraries]
    #[arg(long, alias = "app-package", value_name = "PACKAGES")]
    app: Option<String>,
}

impl OutputFlags {
    pub fn check(&self) -> anyhow::Result<()> {
        ensure!(
            !self.html.as_deref().is_some_and(is_recording),
            "--html names the page to write, not a recording"
        );
        Ok(())
    }
}

pub fn run(flags: &ReportFlags) -> anyhow::Result<()> {
    flags.output.check()?;
    let store = TemporaryStore::new()?;
    let imported = store.import_all(&flags.files, flags.start_time);
    show(store, &imported, &flags.output)?;
    ensure_whole(&imported)
}

/// Gives each service a report of its own.
pub fn show(
    store: TemporaryStore,
    services: &[Imported],
    flags: &OutputFlags,
) -> anyhow::Result<()> {
    let (api, mut reports, mut first) = (Api::Local(store.into()), Vec::new(), None);
    for Imported { service, error, notes } in
        services.iter().filter(|file| !file.service.is_empty())
    {
        let query = Query::default().and("service", service).with("app", flags.app.as_ref());
        let Some(item) = api.answer::<Services>("services", &query)?.services.pop() else {
            notes.iter().for_each(|note| eprintln!("{service}: {note}"));
            continue;
        };
        let mut sections = sections(&api, &query, flags.limit)?;
        let (from, to) = (views::time(item.first_seen), views::time(item.last_seen));
        sections[0].notes.push(format!("From {from} to {to}."));
        sections[0].notes.extend(notes.iter().cloned());
        let partial =
            error.iter().map(|error| format!("This report is partial: {}", error.root_cause()));
        sections[0].warnings.extend(partial);
        let charts = flags.html.as_ref().map(|_| charts(&api, &query)).transpose()?;
        reports.push(ServiceReport { heading: service.clone(), sections, charts });
        first = first.or(Some((query, item)));
    }

    if let Some(out) = flags.html.as_ref().filter(|_| !reports.is_empty()) {
        fs::write(out, html::render(&reports))
            .with_context(|| format!("cannot write {}", out.display()))?;
    }
    let with_heading = |ServiceReport { heading, sections, .. }| {
        [Section { title: format!("== {heading}"), ..Section::default() }]
            .into_iter()
            .chain(sections)
    };
    text::show(&reports.into_iter().flat_map(with_heading).collect::<Vec<_>>())?;
    match (api, first) {
        (Api::Local(store), Some((query, item))) if flags.open => {
            store.serve(|server| announce(server, &query, &item))
        }
        _ => Ok(()),
    }
}

fn sections(api: &Api, query: &Query, limit: usize) -> anyhow::Result<Vec<Section>> {
    let findings = views::findings::section(&api.answer("findings", query)?, None);
    let query = query.and("limit", limit);
    let allocations = |group_by: &str| {
        let answer: Allocations = api.answer("allocations", &query.and("group_by", group_by))?;
        anyhow::Ok(views::allocations::section(&answer.summary, group_by))
    };
    let mut sections = vec![findings, allocations("origin_line")?];
    if sections[1].table.is_some() {
        sections.push(Section { warnings: Vec::new(), ..allocations("class")? });
    }
    sections.extend(queries::held(api, &query)?);
    let cpu = views::cpu::section(
        &api.answer("cpu", &query.and("group_by", "origin_line"))?,
        "origin_line",
    );
    sections.extend(Some(cpu).filter(|section| section.table.is_some()));
    sections.extend(queries::stops(api, &query, "name")?.0);
    sections.extend(queries::lock_waits(api, &query, None)?);
    sections.extend(queries::holders_and_pins(api, &query, None)?);
    Ok(sections)
}

/// The answers that the page's script draws.
fn charts(api: &Api, query: &Query) -> anyhow::Result<Value> {
    let ask = |route, query: &Query, metrics: &[&str]| {
        let answer = |metric: &&str| {
            Ok((metric.to_string(), api.answer(route, &query.and("metric", metric))?))
        };
        metrics.iter().map(answer).collect::<anyhow::Result<Map<String, Value>>>()
    };
    let flames = ask("flamegraph", &query.and("limit", FLAME_NODES), &FLAME_METRICS)?;
    Ok(json!({"flames": flames, "series": ask("series", query, &SERIES_METRICS)?}))
}

fn announce(server: &str, query: &Query, service: &ServiceItem) -> anyhow::Result<()> {
    let seconds = |time: Time| time.0 / 1_000_000_000;
    let query =
        query.and("from", seconds(service.first_seen)).and("to", seconds(service.last_seen) + 1);
    let url = format!("{server}/?{query}");
    // Without a desktop, xdg-open would start a text browser in this terminal.
    if io::stdout().is_terminal()
        && ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some())
    {
        let _ =
            Command::new("xdg-open").arg(&url).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    }
    page::print(format!("\nThe dashboard is at {url}\nCtrl-C stops it.\n"))
}
