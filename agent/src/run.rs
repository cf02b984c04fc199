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
        for records in batcher.take() {
            let batch = Batch { name: self.next, instance: self.instance.clone(), records };
            let prepared = Prepared::new(&batch);
            self.outbox.add(|spool| spool.push_evicting(prepared));
            self.next.sequence += 1;
        }
    }

    /// Sends what the batcher holds, and that the instance has ended.
    pub fn end(mut self, batcher: &mut Batcher, end: End) {
        self.instance.end = Some(end);
        self.send(batcher);
    }
}
