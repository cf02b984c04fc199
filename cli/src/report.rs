//! `heapgauge report`: the findings and top tables of recordings.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Args;

use crate::api::{Api, Query, Recordings};
use crate::page::{Section, html, text};
use crate::{queries, views};

#[derive(Args)]
pub struct ReportFlags {
    /// JFR recordings, plain or gzipped. Each gets a report of its own
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Also write the report as one page that needs nothing else
    #[arg(long, value_name = "OUT")]
    html: Option<PathBuf>,

    /// The most rows in each table
    #[arg(long, value_name = "N", default_value_t = 10)]
    limit: usize,
}

pub fn run(flags: &ReportFlags) -> anyhow::Result<()> {
    // `report --html a.jfr b.jfr` is an easy slip, and would destroy a recording.
    let is_recording = |path: &PathBuf| {
        [".jfr", ".jfr.gz"].iter().any(|end| path.to_string_lossy().ends_with(end))
    };
    ensure!(
        !flags.html.as_ref().is_some_and(is_recording),
        "--html names the page to write, not a recording"
    );

    let recordings = Recordings::new()?;
    let import =
        |(index, path): (usize, &PathBuf)| recordings.import(path, &index.to_string()).err();
    let errors: Vec<_> = flags.files.iter().enumerate().map(import).collect();
    let api = Api::Local(recordings.into());

    let mut parts = Vec::new();
    for (index, (path, error)) in flags.files.iter().zip(&errors).enumerate() {
        error.iter().for_each(|error| eprintln!("error: {error:#}"));
        let query = Query::default().and("service", index);
        let Some(service) = api.services(&query)?.services.pop() else {
            continue;
        };
        let range = format!(
            "From {} to {}.",
            views::time(service.first_seen),
            views::time(service.last_seen)
        );
        let mut sections = sections(&api, &query, flags.limit)?;
        sections[0].notes.push(range);
        sections[0].warnings.extend(
            error.iter().map(|error| format!("This report is partial: {}", error.root_cause())),
        );
        parts.push((path.file_name().unwrap_or_default().to_string_lossy().into_owned(), sections));
    }

    if let Some(out) = flags.html.as_ref().filter(|_| !parts.is_empty()) {
        fs::write(out, html::render(&parts))
            .with_context(|| format!("cannot write {}", out.display()))?;
    }
    let with_heading = |(name, sections)| {
        [Section { title: format!("== {name}"), ..Section::default() }].into_iter().chain(sections)
    };
    text::show(&parts.into_iter().flat_map(with_heading).collect::<Vec<_>>())?;
    let failed = errors.iter().flatten().count();
    ensure!(failed == 0, "{failed} of {} file(s) were not read whole", flags.files.len());
    Ok(())
}

fn sections(api: &Api, query: &Query, limit: usize) -> anyhow::Result<Vec<Section>> {
    let findings = views::findings::section(&api.findings(query)?, None);
    let query = query.and("limit", limit);
    let allocations = |group_by: &str| {
        anyhow::Ok(views::allocations::section(
            &api.allocations(&query.and("group_by", group_by))?.summary,
            group_by,
        ))
    };
    let mut sections = vec![findings, allocations("site")?];
    if sections[1].table.is_some() {
        sections.push(Section { warnings: Vec::new(), ..allocations("class")? });
    }
    sections.extend(queries::stops(api, &query, "name")?.0);
    sections.extend(queries::lock_waits(api, &query, None)?);
    sections.extend(queries::pinned(api, &query, None)?);
    Ok(sections)
}
