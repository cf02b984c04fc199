//! One event as answers show it.

use heapgauge_model::Stack;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::query::blame::lock_site;
use crate::query::grouping::{Key, Site};
use crate::query::scan::Instance;
use crate::query::{Result, Time};
use crate::store::{DROPPED, LossRow, Names, StoredEvent};

const FRAMES_SHOWN: usize = 64;

/// One event. What does not apply to its kind, or was not recorded, is left out.
#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct EventItem {
    pub kind: String,
    /// When it began.
    pub time: Time,
    pub duration_ns: i64,
    /// The pause, operation, collector or phase; the class of a lock; or where data was lost.
    pub name: String,
    pub service: String,
    pub instance: String,
    #[serde(flatten)]
    pub details: Details,
}

#[derive(Debug, Default, Deserialize, Serialize, ToSchema)]
pub struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub cause: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub thread: Option<String>,
    /// The collection that it is part of.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub cycle_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub time_to_safepoint_ns: Option<i64>,
    /// The heap in use before a cycle, or RSS plus swap before a trim.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub before_bytes: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub after_bytes: Option<i64>,
    /// The thread that held or had reserved the lock.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub owner: Option<String>,
    /// Where like lock waits were summed, how many there were. This event is the longest of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub count: Option<u64>,
    /// The time that they all took.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub sum_ns: Option<i64>,
    /// The code that waited for the lock.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub site: Option<String>,
    /// The innermost 64 frames of the waiting thread, innermost first.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub stack: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub lost_batches: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub dropped_events: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub dropped_bytes: Option<i64>,
}

impl EventItem {
    pub(super) fn new(
        kind: &'static str,
        instance: &Instance,
        start_ns: i64,
        duration_ns: i64,
    ) -> Self {
        Self {
            kind: kind.into(),
            time: Time(start_ns),
            duration_ns,
            name: String::new(),
            service: instance.service.clone(),
            instance: instance.row.name.clone(),
            details: Details::default(),
        }
    }

    /// Fills in the item from a stored event. `names` must already hold all of the event's names.
    pub(super) fn with_event(
        self,
        event: &StoredEvent,
        names: &Names,
        stack: Option<&Stack>,
    ) -> Result<Self> {
        let text = |id| (id != DROPPED).then(|| Key::Name(id).text(names)).transpose();
        let (count, sum_ns) = (event.count > 1).then_some((event.count, event.sum_ns)).unzip();
        let lines = |stack: &Stack| {
            let frames = stack.frames().iter().take(FRAMES_SHOWN);
            frames.map(|frame| Site { frame: Some(frame), with_line: true }.to_string()).collect()
        };
        let details = Details {
            cause: text(event.cause)?,
            thread: text(event.thread)?,
            cycle_id: event.cycle_id,
            time_to_safepoint_ns: event.time_to_safepoint_ns,
            before_bytes: event.memory_bytes.map(|[before, _]| before),
            after_bytes: event.memory_bytes.map(|[_, after]| after),
            owner: text(event.owner)?,
            count,
            sum_ns,
            site: stack.map(|stack| {
                let frame = stack.frames().get(lock_site(stack.frames()));
                Site { frame, with_line: false }.to_string()
            }),
            stack: stack.map(lines),
            ..self.details
        };
        Ok(Self { name: Key::Name(event.name).text(names)?, details, ..self })
    }

    pub(super) fn with_loss(self, loss: LossRow) -> Self {
        let details = Details {
            lost_batches: Some(loss.batches),
            dropped_events: Some(loss.events),
            dropped_bytes: Some(loss.bytes),
            ..self.details
        };
        Self { name: loss.reason, details, ..self }
    }
}
