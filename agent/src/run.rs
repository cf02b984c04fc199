//! The numbered batches of one live instance.

use std::sync::Arc;

use heapgauge_model::{Batch, BatchName, Batcher, End, Instance, Origin};

use crate::outbox::Outbox;
use crate::spool::Prepared;

/// Sends the events of one live instance.
///
/// Sending writes to the spool and never waits for the server. If the spool is full, its oldest
/// batches give way and are counted as lost.
pub struct Run {
    instance: Instance,
    next: BatchName,
    outbox: Arc<Outbox>,
}

impl Run {
    pub(crate) fn new(instance: Instance, outbox: Arc<Outbox>) -> Self {
        // A random origin means that no lost or restored spool can make two batches share a name.
        Self { instance, next: BatchName::new(Origin::Run(rand::random()), 0), outbox }
    }

    /// Sends what the batcher holds. Even an empty batch tells the server that the instance exists.
    pub fn send(&mut self, batcher: &mut Batcher) {
        self.name(batcher).iter().for_each(|batch| self.spool(batch));
    }

    /// Makes the next batches of what the batcher holds. Each must then be spooled.
    pub(crate) fn name(&mut self, batcher: &mut Batcher) -> Vec<Batch> {
        let batch = |records| {
            let name = self.next;
            self.next.sequence += 1;
            Batch { name, instance: self.instance.clone(), records }
        };
        batcher.take().into_iter().map(batch).collect()
    }

    pub(crate) fn spool(&self, batch: &Batch) {
        spool_live(&self.outbox, batch);
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn instance_mut(&mut self) -> &mut Instance {
        &mut self.instance
    }

    /// Sends what the batcher holds, and that the instance has ended.
    pub fn end(mut self, batcher: &mut Batcher, end: End) {
        self.instance.end = Some(end);
        self.send(batcher);
    }
}

pub(crate) fn spool_live(outbox: &Outbox, batch: &Batch) {
    let prepared = Prepared::new(batch);
    outbox.add(|spool| spool.push_evicting(prepared));
}
