//! `heapgauge diff`, and its use as a gate in CI.

use std::path::PathBuf;

use anyhow::bail;
use clap::Args;
use heapgauge_model::human::Percent;
use heapgauge_server::answers::{Compare, Diff, DiffRow, Ratio, WarningCode};
use heapgauge_terminal::{bad_usage, printable};

use crate::api::{ALL_ROWS, Api, Query};
use crate::flags::{FocusFlags, QueryFlags};
use crate::page::{self, text};
use crate::temporary_store::TemporaryStore;
use crate::views;

#[derive(Args)]
#[command(after_help = "Exit codes: 0 done, or the gate passed; 1 the gate failed, or an error; \
                        2 bad usage; 3 too little data for the gate to judge.")]
pub struct DiffFlags {
    /// Two JFR recordings to compare with no server: the base, then the current one
    #[arg(value_names = ["BASE", "CURRENT"], num_args = 2, action = clap::ArgAction::Set)]
    files: Option<Vec<PathBuf>>,

    /// share of all allocation, rate a second, or total [default: total for recordings or operations, rate for a gate, otherwise share]
    #[arg(long, value_parser = ["share", "rate", "total"], hide_possible_values = true)]
    compare: Option<String>,

    /// What to count. Without object sizes, objects give way to bytes
    #[arg(long, default_value = "objects", value_parser = ["objects", "bytes", "cpu"])]
    metric: String,

    /// origin, origin_line, site, line, class, size, thread, service, instance or label:NAME
    #[arg(long, visible_alias = "by", value_name = "KEY", default_value = "origin")]
    group_by: String,

    /// How much of the start of each process's life to leave out, such as 30s
    #[arg(long, value_name = "DURATION")]
    warm_up: Option<String>,

    /// The work that the current side did; its totals are divided by this
    #[arg(long, value_name = "N", requires = "base_operations")]
    operations: Option<f64>,

    /// The work that the base did
    #[arg(long, value_name = "N", requires = "operations")]
    base_operations: Option<f64>,

    /// Exit with 1 if the total or any row surely rose by more than this, such as 10%, and with 3 if twice that could hide
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_above: Option<f64>,

    /// Let the gate judge the total alone, so that renamed or moved code passes
    #[arg(long, requires = "fail_above")]
    total_only: bool,

    #[command(flatten)]
    current: QueryFlags,

    #[command(flatten)]
    focus: FocusFlags,

    #[command(flatten)]
    base: BaseFlags,
}

#[derive(Args)]
#[command(next_help_heading = "The base, where it differs")]
#[group(conflicts_with = "files")]
struct BaseFlags {
    #[arg(long, value_name = "NAME")]
    base_service: Option<String>,
    #[arg(long, value_name = "ID")]
    base_instance: Option<String>,
    #[arg(long, value_name = "SELECTOR")]
    base_selector: Option<String>,
    #[arg(long, value_name = "TIME")]
    base_from: Option<String>,
    #[arg(long, value_name = "TIME")]
    base_to: Option<String>,
}

/// The data are too few or too doubtful for the gate to pass or fail. The exit code is 3.
#[derive(Debug, thiserror::Error)]
#[error("too little data to judge: {0}")]
pub struct TooLittleData(String);

pub fn run(flags: &DiffFlags) -> anyhow::Result<()> {
    let (api, query) = flags.sides()?;
    let query = query
        .and("compare", flags.compare())
        .and("metric", &flags.metric)
        .and("group_by", &flags.group_by)
        .with("warm_up", flags.warm_up.as_ref())
        .with("operations", flags.operations)
        .with("base_operations", flags.base_operations);

    // Ask once for both the table and the gate, because live data could change between two requests
    // and make them disagree. The gate judges every row, whatever `--limit` shows.
    let mut diff: Diff = api.answer("allocations/diff", &query.and("limit", ALL_ROWS))?;
    let verdict = flags.fail_above.map_or(Ok(()), |limit| gate(&diff, limit, flags.total_only));
    diff.omitted_rows += diff.rows.drain(flags.current.limit.min(diff.rows.len())..).len();
    if flags.current.json {
        page::print_json(&serde_json::to_value(diff)?)?;
    } else {
        text::show(&[views::diff::section(&diff, &flags.group_by, flags.operations.is_some())])?;
    }
    verdict
}

impl DiffFlags {
    fn compare(&self) -> &str {
        match self.compare.as_deref() {
            Some("share") if self.total_only => bad_usage(
                "the total's share never changes; use --total-only with --compare rate or total",
            ),
            Some(compare) => compare,
            None if self.files.is_some() || self.operations.is_some() => "total",
            None if self.fail_above.is_some() => "rate",
            None => "share",
        }
    }

    fn sides(&self) -> anyhow::Result<(Api, Query)> {
        let query = self.focus.add_to(&self.current.query());
        if let Some([base, current]) = self.files.as_deref() {
            let store = TemporaryStore::new()?;
            store.import(base, "base")?;
            store.import(current, "current")?;
            return Ok((
                Api::Local(store.into()),
                query.and("base_service", "base").and("service", "current"),
            ));
        }
        let BaseFlags { base_service, base_instance, base_selector, base_from, base_to } =
            &self.base;
        let [base_from, base_to] =
            &crate::flags::time_range(["--base-from", "--base-to"], [base_from, base_to]);
        let base = [
            ("base_service", base_service),
            ("base_instance", base_instance),
            ("base_selector", base_selector),
            ("base_from", base_from),
            ("base_to", base_to),
        ];
        if base.iter().all(|(_, value)| value.is_none()) {
            bad_usage("name two recordings, or say how the base differs with a --base-* flag");
        }
        let query =
            base.into_iter().fold(query, |query, (name, value)| query.with(name, value.as_ref()));
        Ok((self.current.selection.server()?, query))
    }
}

/// Fails only if a lower bound is past the limit, so that noise does not break a build. Passes
/// only if the data are good enough to have shown a rise.
fn gate(diff: &Diff, limit: f64, total_only: bool) -> anyhow::Result<()> {
    if diff.total.base_samples == 0 || diff.total.samples == 0 {
        return Err(TooLittleData("a side has no allocation samples".into()).into());
    }
    let judged = [&diff.total].into_iter().chain(diff.rows.iter().filter(|_| !total_only));
    let describe = |row: &DiffRow| {
        format!("{} ({} or more)", printable(&row.key), views::diff::change(row.ratio.low))
    };
    let risen: Vec<_> = judged.filter(|row| row.ratio.low > limit).map(describe).collect();
    if !risen.is_empty() {
        let more =
            if risen.len() > 5 { format!(", and {} more", risen.len() - 5) } else { String::new() };
        bail!(
            "{} rose by over {}: {}{more}",
            views::name(diff.metric),
            views::diff::change(limit).trim_start_matches('+'),
            risen[..risen.len().min(5)].join(", ")
        );
    }
    // A rate divides by the recorded time alone, so a gap does not bias it. A total just lacks
    // whatever happened in the gap, which could hide a rise.
    let gaps = (diff.compare == Compare::Total).then_some(WarningCode::NotRecorded);
    let doubts = [
        WarningCode::FewSamples,
        WarningCode::Aliasing,
        WarningCode::BiasedSampler,
        WarningCode::DataLoss,
        WarningCode::DetailExpired,
    ];
    let doubt =
        doubts.into_iter().chain(gaps).find_map(|code| views::warning(&diff.warnings, code));
    let doubt = doubt.map(|warning| warning.message.clone());
    match doubt.or_else(|| hidden_rise(diff, limit)) {
        Some(cause) => Err(TooLittleData(cause).into()),
        None => Ok(()),
    }
}

/// Returns an explanation if the total's interval is so wide that it includes a rise of twice the
/// limit.
fn hidden_rise(diff: &Diff, limit: f64) -> Option<String> {
    let (Ratio { low, high, .. }, twice) = (&diff.total.ratio, 2.0 * limit - 1.0);
    high.is_none_or(|high| high > twice).then(|| {
        let smallest = views::diff::smallest_rise(diff).map(|sentence| sentence + " ");
        format!(
            "the total changed by {} to {}, so a rise of {}, twice the limit, could hide. {}\
             Record for longer, or raise the limit.",
            views::diff::change(*low),
            high.map_or("any".into(), views::diff::change),
            Percent(twice - 1.0),
            smallest.unwrap_or_default()
        )
    })
}

/// Parses a rise such as `10%` into the ratio 1.1. The percent sign is required, because a bare
/// `0.1` could mean 10% or 0.1%.
fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    let rise = number.filter(|number| (0.0..1e9).contains(number));
    rise.map(|rise| 1.0 + rise / 100.0)
        .ok_or("expected a percentage with its sign, such as 10% or 2.5%")
}
