//! The numbered batches of one live instance.

use std::sync::Arc;

use heapgauge_model::{Batch, BatchName, Batcher, End, Instance, Origin};

use crate::outbox::Outbox;
use crate::spool::SpoolFile;

/// Sends the events of one live instance.
///
/// Sending writes to the spool and never waits for the server. If the spool is full, its oldest
/// batches are dropped and counted as lost.
pub struct Run {
    instance: Instance,
    next: BatchName,
    outbox: Arc<Outbox>,
}

impl Run {
    pub(crate) fn new(instance: Instance, outbox: Arc<Outbox>) -> Self {
        // The origin is random and not a stored counter. A counter would start again after the
        // spool was lost or restored, and the server would ignore the new batches as repeats.
        Self { instance, next: BatchName::new(Origin::Run(rand::random()), 0), outbox }
    }

    /// Sends what the batcher holds. Even an empty batch tells the server that the instance exists.
    pub fn send(&mut self, batcher: &mut Batcher) {
        self.take_batches(batcher).iter().for_each(|batch| self.send_batch(batch));
    }

    /// Empties the batcher into this run's next batches, without sending them. This is for a source
    /// that must save the batches with its own state first. Pass each to [`Self::send_batch`].
    pub fn take_batches(&mut self, batcher: &mut Batcher) -> Vec<Batch> {
        let batch = |records| {
            let name = self.next;
            self.next.sequence += 1;
            Batch { name, instance: self.instance.clone(), records }
        };
        batcher.take().into_iter().map(batch).collect()
    }

    /// Sends a batch that [`Self::take_batches`] made.
    pub fn send_batch(&self, batch: &Batch) {
        spool_live(&self.outbox, batch);
    }

    /// The instance that later batches carry, for adding labels or setting its end.
    pub fn instance_mut(&mut self) -> &mut Instance {
        &mut self.instance
    }

    /// Sends what the batcher holds, and tells the server that the instance has ended.
    pub fn end(mut self, batcher: &mut Batcher, end: End) {
        self.instance.end = Some(end);
        self.send(batcher);
    }
}

pub(crate) fn spool_live(outbox: &Outbox, batch: &Batch) {
    let file = SpoolFile::new(batch);
    outbox.add(|spool| spool.push_evicting(file));
}
