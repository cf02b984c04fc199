//! The small batch that stands in for live batches that were lost.

use heapgauge_model::{Batch, BatchName, Loss, LossReason, Origin, Records};
use heapgauge_proto::{encode, v1};

use crate::now_ns;

/// Keeps a notice's file, which is rewritten as it grows, to about 30 KiB.
const MOST_LOSSES: usize = 1024;

/// Says that consecutive batches of one run were lost, with the time and events that each held.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Notice {
    name: v1::BatchName,
    instance: Option<v1::Instance>,
    losses: Vec<v1::Loss>,
}

impl Notice {
    /// The notice to send if this batch is lost. A batch from a file has none.
    pub(super) fn for_batch(batch: &Batch) -> Option<Self> {
        let Origin::Run(_) = batch.name.origin else { return None };
        let records = &batch.records;
        let sent_ns = batch.instance.end.map_or_else(now_ns, |end| end.time_ns);
        let (start_ns, end_ns) = records.covered_range().unwrap_or((sent_ns, sent_ns));
        // The batch may itself report events that the source dropped. Count those too, or losing
        // the batch would erase that report.
        let dropped = records.losses.iter().map(|loss| loss.events);
        let events = dropped.fold(records.event_count(), u64::saturating_add);
        let loss = Loss { reason: LossReason::SpoolFull, start_ns, end_ns, events, bytes: 0 };
        Self::from_batch(encode(&Batch {
            name: BatchName { lost: 1, ..batch.name },
            instance: batch.instance.clone(),
            records: Records { losses: vec![loss], ..Records::default() },
        }))
    }

    pub(super) fn from_batch(batch: v1::Batch) -> Option<Self> {
        Some(Self { name: batch.name?, instance: batch.instance, losses: batch.losses })
    }

    pub(super) fn to_batch(&self) -> v1::Batch {
        let Self { name, instance, losses } = self.clone();
        v1::Batch { name: Some(name), instance, losses, ..v1::Batch::default() }
    }

    pub(super) fn set_reason(&mut self, reason: v1::LossReason) {
        self.losses.iter_mut().for_each(|loss| loss.set_reason(reason));
    }

    pub(super) fn is_continued_by(&self, next: &Self) -> bool {
        self.name.origin == next.name.origin
            && self.name.sequence.checked_add(self.name.lost) == Some(next.name.sequence)
            && self.losses.len() + next.losses.len() <= MOST_LOSSES
    }

    pub(super) fn append(&mut self, next: Self) -> &Self {
        self.losses.extend(next.losses);
        self.name.lost = self.losses.len() as u32;
        // Keep the later batch's instance, which may say that the process has ended.
        self.instance = next.instance;
        self
    }
}
