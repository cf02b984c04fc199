//! One event as answers show it.

use serde::Serialize;
use utoipa::ToSchema;

use crate::query::Time;
use crate::query::scan::Instance;
use crate::store::{EventRow, LossRow};

/// One event. What does not apply to its kind, or was not recorded, is left out.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct EventItem {
    pub kind: &'static str,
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

#[derive(Debug, Default, Serialize, ToSchema)]
pub(crate) struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    /// The collection that it is part of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cycle_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_to_safepoint_ns: Option<i64>,
    /// The heap in use before a cycle, or RSS plus swap before a trim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before_bytes: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_bytes: Option<i64>,
    /// The thread that held or had reserved the lock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// Where like lock waits were summed, how many there were. This event is the longest of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// The time that they all took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sum_ns: Option<i64>,
    /// The code that waited for the lock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
    /// The innermost 64 frames of the waiting thread, innermost first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_batches: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped_events: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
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
            kind,
            time: Time(start_ns),
            duration_ns,
            name: String::new(),
            service: instance.service.clone(),
            instance: instance.row.name.clone(),
            details: Details::default(),
        }
    }

    pub(super) fn with_event(self, event: EventRow) -> Self {
        let EventRow { name, cause, thread, cycle_id, time_to_safepoint_ns, .. } = event;
        let (before_bytes, after_bytes) = (event.before_bytes, event.after_bytes);
        let details = Details { cause, thread, cycle_id, time_to_safepoint_ns, ..self.details };
        Self { name, details: Details { before_bytes, after_bytes, ..details }, ..self }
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
