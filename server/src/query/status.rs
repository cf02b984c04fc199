//! The present state of every service that sends live data, for `/metrics`.

use std::collections::BTreeMap;

use super::scan::{Instance, Scan};
use super::{Filter, Result, Time};
use crate::store::{Store, Totals};

const SECOND: i64 = 1_000_000_000;

/// An instance that has not ended is silent after this long without data.
const SILENT_NS: i64 = 60 * SECOND;

/// After this long without data an instance is no longer reported at all, so that an alert on its
/// silence can end.
const GONE_NS: i64 = 900 * SECOND;

/// The gauges that measure memory, each with the value of its `area` label.
const AREAS: [(&str, &str); 13] = [
    ("heap_used_bytes", "heap_used"),
    ("heap_live_bytes", "heap_live"),
    ("heap_committed_bytes", "heap_committed"),
    ("heap_max_bytes", "heap_max"),
    ("rss_bytes", "rss"),
    ("swap_bytes", "swap"),
    ("metaspace_committed_bytes", "metaspace"),
    ("direct_buffer_bytes", "direct_buffers"),
    ("native_outstanding_bytes", "native_outstanding"),
    ("native_retained_bytes", "native_retained"),
    ("unexplained_bytes", "unexplained"),
    ("container_working_set_bytes", "container_working_set"),
    ("container_memory_limit_bytes", "container_limit"),
];

/// A service, or one of its running instances.
#[derive(Default)]
pub(crate) struct Status {
    pub totals: Totals,
    pub running: u64,
    pub silent: u64,
    /// The latest size of each area, added up over the running instances.
    pub memory_bytes: BTreeMap<&'static str, f64>,
    /// The fullest container's share of its limit.
    pub memory_limit_share: Option<f64>,
}

/// The status of each service or, with `per_instance`, of each instance.
pub(crate) async fn query(
    store: &Store,
    now: Time,
    per_instance: bool,
) -> Result<BTreeMap<(String, Option<String>), Status>> {
    let filter = Filter { from: Some(Time(now.0 - GONE_NS)), ..Filter::default() };
    let mut scan = Scan::open(store, &filter, 1).await?;
    let mut statuses = BTreeMap::<_, Status>::new();
    for (service_id, name) in
        scan.snapshot.services(None).await?.into_iter().filter(|_| !per_instance)
    {
        if let Some(totals) = scan.snapshot.totals(service_id, None).await? {
            statuses.insert((name, None), Status { totals, ..Status::default() });
        }
    }
    while let Some(instance) = scan.next().await? {
        let Instance { service, row, .. } = &instance;
        let totals = match per_instance {
            true => scan.snapshot.totals(row.service_id, Some(row.instance_id)).await?,
            false => (row.source == "live").then(Totals::default),
        };
        let Some(totals) = totals else { continue };
        let key = (service.clone(), per_instance.then(|| row.name.clone()));
        let status = statuses.entry(key).or_insert(Status { totals, ..Status::default() });
        match row.ended_ns {
            Some(_) => {}
            None if row.last_seen_ns < now.0 - SILENT_NS => status.silent += 1,
            None => status.add_running(&mut scan, &instance).await?,
        }
    }
    Ok(statuses)
}

impl Status {
    async fn add_running(&mut self, scan: &mut Scan<'_>, instance: &Instance) -> Result<()> {
        self.running += 1;
        let series = scan.snapshot.series(&instance.row, None).await?;
        let level = |name: &str| {
            let plain =
                series.iter().find(|series| series.name == name && series.attributes.0.is_empty());
            plain.filter(|series| series.last_ns >= 0).map(|series| series.last_value)
        };
        for (gauge, area) in AREAS {
            if let Some(bytes) = level(gauge) {
                *self.memory_bytes.entry(area).or_default() += bytes;
            }
        }
        let used = level("container_working_set_bytes").or(level("rss_bytes"));
        let limit = level("container_memory_limit_bytes").filter(|limit| *limit > 0.0);
        let share = used.zip(limit).map(|(used, limit)| used / limit);
        self.memory_limit_share = self.memory_limit_share.into_iter().chain(share).reduce(f64::max);
        Ok(())
    }
}
