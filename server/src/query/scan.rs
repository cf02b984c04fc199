//! Walks the instances that a query is about.

use std::collections::VecDeque;
use std::ops::Range;

use foldhash::HashMap;
use heapgauge_model::{AppPackages, SLICE_NS, limits};

use super::focus::{Focus, FocusFilter};
use super::metric::Subject;
use super::summary::{Warning, WarningCode, Window};
use super::time::{round_down, round_up};
use super::{Result, Selector, Time};
use crate::store::{Cut, Granularity, Id, InstanceRow, Level, Snapshot, Store};

const MILLISECOND: i64 = 1_000_000;

/// An instance counts as replaced if another instance of its service was still seen this long after
/// it.
const REPLACED_NS: i64 = 60_000 * MILLISECOND;

/// The time before which an instance must have been last seen to count as replaced. `last_ns` is
/// when any instance of its service was last seen, and `newest_ns` is when the newest was first
/// seen.
pub(super) fn replaced_before(last_ns: i64, newest_ns: i64) -> i64 {
    // An instance that stopped before the newest one started is replaced sooner. But agents send
    // every five seconds, so an instance that is up to two slices behind may still be running.
    (last_ns - REPLACED_NS).max(newest_ns.min(last_ns - 2 * SLICE_NS))
}

/// The part of the store that a query is about. A field that is not set matches everything.
#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    pub service: Option<String>,
    pub instance: Option<String>,
    pub selector: Selector,
    pub from: Option<Time>,
    /// The first moment that is left out.
    pub to: Option<Time>,
    pub focus: Focus,
    /// The application's packages, as the query gave them. If set, they override each instance's
    /// own label.
    pub app: AppPackages,
}

impl Filter {
    /// Whether an instance matches the filter's service, id and selector. The range of time is
    /// ignored.
    pub(super) fn selects(&self, instance: &Instance) -> bool {
        self.service.as_ref().is_none_or(|name| *name == instance.service)
            && self.instance.as_ref().is_none_or(|id| *id == instance.row.name)
            && self.selector.matches(|name| instance.label(name))
    }
}

/// A matching instance.
#[derive(Clone)]
pub(super) struct Instance {
    pub service: String,
    pub row: InstanceRow,
    /// The part of the scan's range to read for this instance. It starts later if retention has
    /// dropped details that the focus needs.
    pub range: Range<i64>,
    pub app: AppPackages,
}

impl Instance {
    /// A label's value, or an empty text if the instance lacks it. The service's name and the
    /// instance's id count as labels too.
    pub(super) fn label(&self, name: &str) -> &str {
        match self.row.labels.0.get(name) {
            Some(value) => value,
            None if name == "service_name" => &self.service,
            None if name == "instance_id" => &self.row.name,
            None => "",
        }
    }

    pub(super) fn label_names(&self) -> impl Iterator<Item = &str> {
        self.row.labels.0.keys().map(String::as_str).chain(["service_name", "instance_id"])
    }
}

/// One pass over the matching instances, all in one snapshot.
pub(super) struct Scan<'a> {
    pub snapshot: Snapshot,
    /// The filter's range, widened to whole steps of the resolution.
    pub range: Range<i64>,
    pub granularity: Granularity,
    pub resolution_ns: i64,
    /// For a profile of held memory, only the latest view in each step of this length is read.
    pub step_ns: i64,
    pub focus_filter: FocusFilter,
    /// The coarsest level that still has the details that the filter's focus needs.
    coarsest: Level,
    /// Set if some instance has only levels coarser than `coarsest` for part of the range. It is
    /// the latest time up to which such data was left out.
    expired_before_ns: Option<i64>,
    filter: &'a Filter,
    services: Vec<(Id, String)>,
    service: usize,
    page: VecDeque<InstanceRow>,
    page_end: Option<InstanceRow>,
    /// The earliest and the latest time at which any instance so far was seen.
    extent: Option<(i64, i64)>,
    /// For each service, the time before which an instance must have been last seen to be skipped
    /// as replaced.
    seen_from_ns: HashMap<Id, i64>,
}

impl<'a> Scan<'a> {
    pub(super) async fn open(
        store: &Store,
        filter: &'a Filter,
        resolution_ns: i64,
    ) -> Result<Self> {
        let mut snapshot = store.snapshot().await?;
        let services = snapshot.services(filter.service.as_deref()).await?;
        let (range, service, page, page_end, extent) = Default::default();
        let mut scan = Self {
            snapshot,
            range,
            granularity: Granularity { level: Level::Hour, cut: Cut::Whole },
            step_ns: i64::MAX,
            focus_filter: FocusFilter::new(&filter.focus),
            coarsest: Level::Hour,
            expired_before_ns: None,
            filter,
            resolution_ns,
            services,
            service,
            page,
            page_end,
            extent,
            seen_from_ns: HashMap::default(),
        };
        scan.restart(resolution_ns);
        Ok(scan)
    }

    /// Opens a scan, and widens its range to the blocks that retention has left. Every answer needs
    /// that except one about runtime events, which are kept singly for the whole retention.
    pub(super) async fn of_blocks(
        store: &Store,
        filter: &'a Filter,
        resolution_ns: i64,
    ) -> Result<Self> {
        let mut scan = Self::open(store, filter, resolution_ns).await?;
        scan.fit_to_blocks().await?;
        Ok(scan)
    }

    /// Makes the resolution a multiple of the finest blocks that retention has left in the range.
    pub(super) async fn fit_to_blocks(&mut self) -> Result<()> {
        // Widening the range can bring in an older hour that has only coarser blocks, so this
        // repeats until the resolution fits.
        loop {
            let mut finest = Level::Slice;
            while let Some(instance) = self.next().await? {
                finest = finest.max(instance.row.finest_from(self.range.start));
            }
            let fits = finest == Level::Slice || self.resolution_ns % finest.ns() == 0;
            self.restart(round_up(self.resolution_ns, if fits { 1 } else { finest.ns() }));
            if fits {
                return Ok(());
            }
        }
    }

    /// Makes the scan skip instances that others of their service have replaced. The memory that
    /// those held is gone, and must not be added to what is held now.
    pub(super) async fn leave_out_replaced(&mut self) -> Result<()> {
        // By service: when its instances were last seen, and when the newest was first seen.
        let mut latest_ns = HashMap::<Id, (i64, i64)>::default();
        while let Some(Instance { row, .. }) = self.next().await? {
            let (last_ns, first_ns) = latest_ns.entry(row.service_id).or_default();
            *last_ns = row.last_seen_ns.min(self.range.end).max(*last_ns);
            *first_ns = row.first_seen_ns.max(*first_ns);
        }
        let seen_from = |(id, (last_ns, first_ns))| (id, replaced_before(last_ns, first_ns));
        self.seen_from_ns = latest_ns.into_iter().map(seen_from).collect();
        self.restart(self.resolution_ns);
        Ok(())
    }

    /// Sets the granularity that the answer needs. The filter's focus can make it finer.
    pub(super) fn require(&mut self, subject: Subject, granularity: Granularity) -> Result<()> {
        (self.granularity, self.coarsest) = self.filter.focus.widen(subject, granularity)?;
        Ok(())
    }

    /// A warning if part of the range was left out, because retention has dropped the details that
    /// the focus filters by.
    pub(super) fn detail_expired(&self) -> Option<Warning> {
        let (what, flag) = match self.coarsest {
            Level::Slice => ("which thread ran which code, or held which lock", "--raw-retention"),
            _ => ("threads", "--minute-retention"),
        };
        let before = Time(self.expired_before_ns?);
        Some(WarningCode::DetailExpired.saying(format!(
            "This answer needs to know {what}, and retention has dropped that for data from before \
             {before}. It covers only the rest. The server's {flag} says how long it is kept."
        )))
    }

    /// Begins another pass, at this resolution.
    pub(super) fn restart(&mut self, resolution_ns: i64) {
        let from = self.filter.from.map_or(0, |Time(ns)| round_down(ns, resolution_ns));
        let to = self.filter.to.map_or(limits::TIME_NS + 1, |Time(ns)| round_up(ns, resolution_ns));
        (self.range, self.resolution_ns) = (from..to, resolution_ns);
        (self.service, self.page, self.page_end) = Default::default();
    }

    pub(super) async fn next(&mut self) -> Result<Option<Instance>> {
        while let Some((service_id, service)) = self.services.get(self.service) {
            while let Some(row) = self.page.pop_front() {
                if self.seen_from_ns.get(service_id).is_some_and(|ns| row.last_seen_ns < *ns) {
                    continue;
                }
                let start_ns =
                    self.range.start.max(row.keeps_from(self.coarsest).min(self.range.end));
                let app = match row.labels.0.get(AppPackages::LABEL) {
                    Some(own) if self.filter.app.is_empty() => AppPackages::parse(own),
                    _ => self.filter.app.clone(),
                };
                let range = start_ns..self.range.end;
                let instance = Instance { service: service.clone(), row, range, app };
                if self.filter.selector.matches(|name| instance.label(name)) {
                    let (first, last) = (instance.row.first_seen_ns, instance.row.last_seen_ns);
                    let (earliest, latest) = self.extent.unwrap_or((first, last));
                    self.extent = Some((earliest.min(first), latest.max(last)));
                    if start_ns > self.range.start.max(first) {
                        self.expired_before_ns = self.expired_before_ns.max(Some(start_ns));
                    }
                    return Ok(Some(instance));
                }
            }
            let (only, after) = (self.filter.instance.as_deref(), self.page_end.as_ref());
            self.page =
                self.snapshot.instances(*service_id, only, &self.range, after).await?.into();
            self.page_end = self.page.back().cloned();
            if self.page.is_empty() {
                self.service += 1;
            }
        }
        Ok(None)
    }

    /// The range that was really used. If the filter gave no start or no end, that of the data is
    /// used.
    pub(super) fn window(&self) -> Window {
        let step = self.resolution_ns.max(MILLISECOND);
        let from = self.extent.map(|(first, _)| round_down(first, step));
        let to = self.extent.map(|(_, last)| round_up(last + 1, step));
        Window {
            from: self.filter.from.map_or(from, |_| Some(self.range.start)).map(Time),
            to: self.filter.to.map_or(to, |_| Some(self.range.end)).map(Time),
            resolution_ms: self.resolution_ns / MILLISECOND,
        }
    }
}
