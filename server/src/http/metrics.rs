//! `/metrics`, in Prometheus's classic text format.

mod exposition;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::Extension;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use heapgauge_model::{Kind, ProfileKind, Recorded, TimedKind};
use serde::Deserialize;
use utoipa::IntoParams;

use self::exposition::{Exposition, Labels};
use super::handler::{Reply, StoreState};
use super::params::OwnParams;
use super::problem::Failures;
use crate::health::Health;
use crate::query::Time;
use crate::query::findings::{OpenFindings, Round};
use crate::query::status::{self, Status};
use crate::store::{Histogram, Totals};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct MetricsParams {
    /// Gives series for each instance seen in the last 15 minutes, in place of each service.
    per_instance: Option<bool>,
}

/// Running totals and present levels, for Prometheus.
#[utoipa::path(get, path = "/metrics", params(MetricsParams), responses(
    (status = OK, description = "Text format 0.0.4.", body = String, content_type = "text/plain"), Failures,
))]
pub(super) async fn metrics(
    State(store): StoreState,
    Extension(open): Extension<Arc<OpenFindings>>,
    OwnParams(params): OwnParams<MetricsParams>,
) -> Reply {
    let statuses = status::query(&store, Time::now(), params.per_instance.unwrap_or(false));
    let (round, statuses) = tokio::join!(open.for_scrape(), statuses);
    let statuses = statuses?;
    let mut page = Exposition::default();
    for ((service, instance), status) in &statuses {
        let instance = instance.as_deref().map(|id| ("instance_id", id));
        let labels: Vec<_> = [("service", service.as_str())].into_iter().chain(instance).collect();
        add_totals(&mut page, &labels, status);
        add_recorded(&mut page, &labels, status);
        add_levels(&mut page, &labels, status);
    }

    if let Some(round) = &round {
        add_findings(
            &mut page,
            round,
            &statuses.keys().map(|(service, _)| service.as_str()).collect(),
        );
    }
    let help = "1 if heapgauge_findings lacks some services: they are not worked out yet, or cannot be read.";
    page.gauge(
        "server_findings_skipped",
        help,
        &[],
        f64::from(!round.is_some_and(|round| round.is_whole)),
    );
    add_health(&mut page, &store.health);
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page.into_text())
        .into_response())
}

/// Adds the series that depend on a kind having been recorded. A kind that never was gets no
/// series, since a zero would claim that nothing happened.
fn add_recorded(page: &mut Exposition, labels: Labels<'_>, Status { totals, .. }: &Status) {
    let is_recorded = |kind: Kind| totals.recorded_ns(kind) > 0.0;
    for kind in Kind::all().filter(|kind| kind.row().recorded != Recorded::Always) {
        let help = "The part of the time observed in which a kind of event was recorded.";
        let labels = [labels, &[("kind", kind.row().name)]].concat();
        page.counter("recorded_seconds_total", help, &labels, totals.recorded_ns(kind) / 1e9);
    }
    if is_recorded(ProfileKind::Allocation.into()) || totals.samples > 0.0 {
        add_allocations(page, labels, totals);
    }
    let mut histogram = |name, help, labels: Labels<'_>, kind: TimedKind| {
        let idle = is_recorded(kind.into()).then(Histogram::default);
        if let Some(histogram) = totals.durations.get(kind.as_str()).copied().or(idle) {
            page.histogram(name, help, labels, &histogram);
        }
    };
    for (name, help, kind) in [
        ("gc_pause_seconds", "Stops of every thread by the collector.", TimedKind::Pause),
        ("gc_cycle_seconds", "Whole collections. They contain their pauses.", TimedKind::Cycle),
        (
            "safepoint_seconds",
            "Stops of every thread for anything but the collector.",
            TimedKind::Safepoint,
        ),
        ("allocation_stall_seconds", "Waits for the collector to free memory.", TimedKind::Stall),
        ("trim_seconds", "Native heap trims.", TimedKind::Trim),
    ] {
        histogram(name, help, labels, kind);
    }
    for kind in [TimedKind::Monitor, TimedKind::Park, TimedKind::Pool, TimedKind::Cancellation] {
        let help = "Waits for locks, above the source's threshold.";
        let labels = [labels, &[("kind", kind.as_str())]].concat();
        histogram("lock_wait_seconds", help, &labels, kind);
    }
    let help = "Virtual threads that blocked on their carrier. These overlap lock waits.";
    histogram("pinned_seconds", help, labels, TimedKind::Pinned);
}

fn add_allocations(page: &mut Exposition, labels: Labels<'_>, totals: &Totals) {
    for (name, help, value) in [
        (
            "allocated_objects_total",
            "Estimated objects allocated, where their sizes are known.",
            totals.objects,
        ),
        ("allocated_bytes_total", "Estimated bytes allocated.", totals.bytes),
        (
            "allocated_unsized_bytes_total",
            "Estimated bytes whose objects could not be counted.",
            totals.unsized_bytes,
        ),
        ("allocation_samples_total", "The samples behind the estimates.", totals.samples),
    ] {
        page.counter(name, help, labels, value);
    }
}

fn add_totals(page: &mut Exposition, labels: Labels<'_>, Status { totals, .. }: &Status) {
    for (name, help, value) in [
        (
            "observed_seconds_total",
            "Time observed, added up over instances.",
            totals.observed_ns / 1e9,
        ),
        (
            "trim_released_bytes_total",
            "Memory that trims returned to the system.",
            totals.trimmed_bytes,
        ),
        ("data_losses_total", "Times that data was lost, for any reason.", totals.losses),
        (
            "lost_batches_total",
            "Batches that agents dropped or that were refused.",
            totals.lost_batches,
        ),
        ("dropped_events_total", "Events known to be lost.", totals.dropped_events),
    ] {
        page.counter(name, help, labels, value);
    }
}

fn add_levels(page: &mut Exposition, labels: Labels<'_>, status: &Status) {
    for (state, count) in [("running", status.running), ("silent", status.silent)] {
        let help = "Instances that have not ended: running, or silent for 1 to 15 minutes.";
        page.gauge("instances", help, &[labels, &[("state", state)]].concat(), count as f64);
    }
    for (area, bytes) in &status.memory_bytes {
        let help = "The latest level of memory, added up over running instances.";
        page.gauge("memory_bytes", help, &[labels, &[("area", area)]].concat(), *bytes);
    }
    if let Some(share) = status.memory_limit_share {
        page.gauge(
            "memory_limit_ratio",
            "The fullest container's share of its memory limit.",
            labels,
            share,
        );
    }
}

fn add_findings(page: &mut Exposition, round: &Round, live_services: &BTreeSet<&str>) {
    let help = "How long ago the work on heapgauge_findings began.";
    page.gauge("server_findings_age_seconds", help, &[], round.began.elapsed().as_secs_f64());
    for finding in round.findings.iter().filter(|finding| live_services.contains(&*finding.service))
    {
        let [code, severity] =
            [serde_json::json!(finding.code), serde_json::json!(finding.severity)];
        let [code, severity] = [&code, &severity].map(|name| name.as_str().unwrap_or_default());
        let labels = [("service", &*finding.service), ("code", code), ("severity", severity)];
        let help = "Instances that a finding applies to, over the last five minutes. Leaks and growth look back up to a week.";
        page.gauge("findings", help, &labels, finding.instances as f64);
    }
}

fn add_health(page: &mut Exposition, health: &Health) {
    let read = |statistic: &AtomicU64| statistic.load(Ordering::Relaxed) as f64;
    for (outcome, batches) in [
        ("stored", &health.stored_batches),
        ("duplicate", &health.duplicate_batches),
        ("refused", &health.refused_batches),
        ("unsupported", &health.unsupported_batches),
        ("failed", &health.failed_batches),
    ] {
        page.counter(
            "server_batches_total",
            "Batches that this server took from agents.",
            &[("outcome", outcome)],
            read(batches),
        );
    }
    page.counter(
        "server_ingest_seconds_total",
        "The time that those batches took.",
        &[],
        read(&health.ingest_ns) / 1e9,
    );
    page.counter(
        "server_failed_sweeps_total",
        "Sweeps for roll-ups and retention that ended in an error.",
        &[],
        read(&health.failed_sweeps),
    );
    page.gauge("server_streams", "Open ingest streams.", &[], read(&health.open_streams));
    page.gauge(
        "server_build_info",
        "This server's version.",
        &[("version", env!("CARGO_PKG_VERSION"))],
        1.0,
    );
}
