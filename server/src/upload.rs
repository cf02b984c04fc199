//! Stores a JFR recording, cut into the same batches as the agent's `import` makes.

use std::collections::BTreeMap;
use std::io::Read;

use heapgauge_jfr::{Import, Inventory};
use heapgauge_model::Batch;
use serde::Serialize;
use tokio::sync::mpsc;
use utoipa::ToSchema;

use crate::query::Time;
use crate::store::{Arrival, Ingested, Store, StoreError};

/// A continuous profiler's upload is live only while it is this fresh.
const FRESH_NS: i64 = 600_000_000_000;

/// Where a recording goes.
#[derive(Debug, Default)]
pub(crate) struct Destination {
    pub service: String,
    pub labels: BTreeMap<String, String>,
    /// Whether it comes from a continuous profiler.
    pub live: bool,
}

/// What was stored of a recording.
#[derive(Debug, Default, Serialize, ToSchema)]
pub(crate) struct Uploaded {
    pub service: String,
    /// How many whole chunks were read.
    pub chunks: u64,
    pub stored_batches: u64,
    /// Batches that the service already had, from an earlier upload or import.
    pub duplicate_batches: u64,
    /// The time of its earliest data.
    pub from: Option<Time>,
    /// A moment after its latest data.
    pub to: Option<Time>,
    /// The number of events of each kind that was being recorded, by its name in words.
    pub found: BTreeMap<String, u64>,
    /// The kinds that were not.
    pub not_recorded: Vec<String>,
    /// The number of events of each JFR type that is not read.
    pub unused: BTreeMap<String, u64>,
}

/// A recording that was not stored to its end. The chunks before the failure are stored whole.
#[derive(Debug, thiserror::Error)]
#[error("{cause}{}", match .chunks {
    0 => String::new(),
    1 => "; the 1 whole chunk before that was kept".into(),
    chunks => format!("; the {chunks} whole chunks before that were kept"),
})]
pub(crate) struct UploadError {
    pub chunks: u64,
    pub cause: UploadCause,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum UploadCause {
    #[error(transparent)]
    Recording(#[from] heapgauge_jfr::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Reads `source` on a thread of its own, one chunk ahead of the store.
pub(crate) async fn upload(
    store: &Store,
    source: impl Read + Send + 'static,
    Destination { service, labels, live }: Destination,
    most_bytes: u64,
) -> Result<Uploaded, UploadError> {
    let (sender, mut chunks) = mpsc::channel(1);
    let mut import = Import::new(source, service.clone(), labels).limited_to(most_bytes);
    let reader = tokio::task::spawn_blocking(move || {
        import.all(|chunk| sender.blocking_send(chunk).is_ok());
        import.inventory().clone()
    });
    let mut uploaded = Uploaded { service, ..Uploaded::default() };
    while let Some(chunk) = chunks.recv().await {
        let stored = async { uploaded.store_chunk(store, chunk?, live).await }.await;
        stored.map_err(|cause| UploadError { chunks: uploaded.chunks, cause })?;
    }
    // A reader that panicked must not pass for one that reached the end.
    match reader.await {
        Ok(inventory) => Ok(uploaded.with(&inventory)),
        Err(failed) => std::panic::resume_unwind(Box::new(failed)),
    }
}

impl Uploaded {
    fn with(self, inventory: &Inventory) -> Self {
        let owned = |(name, count): (&str, u64)| (name.to_owned(), count);
        Self {
            found: inventory.found().map(owned).collect(),
            not_recorded: inventory.not_recorded().map(str::to_owned).collect(),
            unused: inventory.unused().into_iter().map(owned).collect(),
            ..self
        }
    }

    async fn store_chunk(
        &mut self,
        store: &Store,
        batches: Vec<Batch>,
        live: bool,
    ) -> Result<(), UploadCause> {
        // An upload passes the same checks as an agent's batches, all before any is stored.
        let check = |batch| heapgauge_proto::decode(heapgauge_proto::encode(&batch));
        let checked: Result<Vec<_>, _> = batches.into_iter().map(check).collect();
        for batch in checked.map_err(|invalid| StoreError::Refused(invalid.to_string()))? {
            let range = batch.records.time_range();
            let is_fresh = range.is_some_and(|(first, _)| first > Time::now().0 - FRESH_NS);
            match store.ingest(&batch, Arrival { live: live && is_fresh, clock_skew_s: 0 }).await? {
                Ingested::Stored => self.stored_batches += 1,
                Ingested::Duplicate => self.duplicate_batches += 1,
            }
            if let Some((first, last)) = range {
                self.from = Some(self.from.map_or(Time(first), |from| from.min(Time(first))));
                self.to = self.to.max(Some(Time(last + 1)));
            }
        }
        self.chunks += 1;
        Ok(())
    }
}
