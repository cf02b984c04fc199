//! The lists of services and instances.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::page::Page;
use super::scan::{Instance, Scan};
use super::summary::keep_first;
use super::{Cursor, Filter, Result, Time};
use crate::store::Store;

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct Services {
    /// By name.
    pub services: Vec<ServiceItem>,
    /// How many services `limit` left out.
    pub omitted_rows: usize,
}

/// A service, over its matching instances.
#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct ServiceItem {
    pub name: String,
    pub instances: u64,
    pub first_seen: Time,
    pub last_seen: Time,
    pub lost_batches: i64,
    pub dropped_events: i64,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Instances {
    /// The latest to start comes first.
    pub instances: Vec<InstanceItem>,
    /// Pass this as `cursor` for the next page. Null on the last.
    pub next_cursor: Option<String>,
}

/// One lifetime of one process.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct InstanceItem {
    pub id: String,
    pub service: String,
    /// `live` or `recording`.
    pub source: String,
    pub labels: BTreeMap<String, String>,
    pub started: Time,
    /// The time of its earliest data.
    pub first_seen: Time,
    /// The time of its latest data.
    pub last_seen: Time,
    pub ended: Option<Time>,
    /// `exited`, `oom_killed`, `detached` or `unknown`. Null if it is not known to have ended.
    pub end_reason: Option<String>,
    /// Batches that the agent had to drop, or that were refused.
    pub lost_batches: i64,
    /// Events that were dropped, in those batches or before they reached the agent.
    pub dropped_events: i64,
    /// Bytes of events that were dropped, where the source counts those and not events.
    pub dropped_bytes: i64,
}

pub(crate) async fn services(store: &Store, filter: &Filter, limit: usize) -> Result<Services> {
    let mut scan = Scan::open(store, filter, 1).await?;
    let mut by_name = BTreeMap::new();
    while let Some(Instance { service, row, .. }) = scan.next().await? {
        let (first_seen, last_seen) =
            (Time(row.first_seen_ns.min(row.last_seen_ns)), Time(row.last_seen_ns));
        let item = by_name.entry(service.clone()).or_insert(ServiceItem {
            name: service,
            instances: 0,
            first_seen,
            last_seen,
            lost_batches: 0,
            dropped_events: 0,
        });
        item.instances += 1;
        item.first_seen = item.first_seen.min(first_seen);
        item.last_seen = item.last_seen.max(last_seen);
        item.lost_batches += row.lost_batches;
        item.dropped_events = item.dropped_events.saturating_add(row.dropped_events);
    }
    let mut services = by_name.into_values().collect();
    Ok(Services { omitted_rows: keep_first(&mut services, limit), services })
}

pub(crate) async fn instances(
    store: &Store,
    filter: &Filter,
    after: Option<Cursor>,
    limit: usize,
) -> Result<Instances> {
    let mut scan = Scan::open(store, filter, 1).await?;
    let mut page = Page::new(after, limit);
    while let Some(Instance { service, row, .. }) = scan.next().await? {
        page.offer(Cursor([-row.started_ns, row.instance_id, row.service_id]), || InstanceItem {
            id: row.name,
            service,
            source: row.source,
            labels: row.labels.0,
            started: Time(row.started_ns),
            first_seen: Time(row.first_seen_ns.min(row.last_seen_ns)),
            last_seen: Time(row.last_seen_ns),
            ended: row.ended_ns.map(Time),
            end_reason: row.end_reason,
            lost_batches: row.lost_batches,
            dropped_events: row.dropped_events,
            dropped_bytes: row.dropped_bytes,
        });
    }
    let (instances, next_cursor) = page.finish();
    Ok(Instances { instances, next_cursor })
}
