//! Stores a JFR recording or a GC log, cut into the same batches as the agent's `import` makes.

use std::collections::BTreeMap;
use std::io::Read;
use std::ops::ControlFlow;

use heapgauge_intake::{Contents, Found, Input, Intake};
use heapgauge_model::Batch;
use serde::Serialize;
use tokio::sync::mpsc;
use utoipa::ToSchema;

use crate::query::Time;
use crate::store::{Arrival, Ingested, Store, StoreError};

/// A continuous profiler's upload counts as live only if its data is at most this old. An older one
/// would show as a spike in the running totals.
const FRESH_NS: i64 = 600_000_000_000;

/// The most notes in an answer. An archive could otherwise give one for each of thousands of files.
const MOST_NOTES: usize = 100;

/// Where a recording goes.
#[derive(Debug, Default)]
pub(crate) struct Destination {
    pub service: String,
    pub labels: BTreeMap<String, String>,
    /// Whether it comes from a continuous profiler.
    pub live: bool,
    /// For a GC log with no dates: when its JVM started, and when the file was last written.
    pub start_time: Option<Time>,
    pub modified: Option<Time>,
}

/// What was stored of a recording.
#[derive(Debug, Default, Serialize, ToSchema)]
pub(crate) struct Uploaded {
    pub service: String,
    /// How many whole chunks of a recording, or parts of a GC log, were read.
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
    /// How many lines of a GC log looked like a pause and could not be read.
    pub unreadable_lines: u64,
    /// Sentences on what was assumed, such as a log's start time, and on what was left out.
    pub notes: Vec<String>,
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
    Recording(#[from] heapgauge_intake::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Stores an uploaded file. It is parsed on a thread of its own, one chunk ahead of the chunk being
/// stored.
pub(crate) async fn upload(
    store: &Store,
    file: impl Read + Send + 'static,
    Destination { service, labels, live, start_time, modified }: Destination,
    most_bytes: u64,
) -> Result<Uploaded, UploadError> {
    let (sender, mut chunks) = mpsc::channel(1);
    let input = Input::Stream {
        name: "upload".into(),
        bytes: Box::new(file),
        modified_ns: modified.map(|time| time.0),
    };
    let mut uploaded = Uploaded { service: service.clone(), ..Uploaded::default() };
    let reader = tokio::task::spawn_blocking(move || {
        let intake = Intake {
            start_ns: start_time.map(|time| time.0),
            most_bytes: Some(most_bytes),
            ..Intake::default()
        };
        let (mut all, mut failure) = (Vec::new(), None);
        intake.read([input], |found| {
            match found {
                Found::Importable(importable) => {
                    let mut import = importable.import(service.clone(), labels.clone());
                    let chunks = import
                        .by_ref()
                        .filter_map(|chunk| chunk.map_err(|error| failure = Some(error)).ok());
                    chunks
                        .take_while(|_| !sender.is_closed())
                        .for_each(|chunk| drop(sender.blocking_send(chunk)));
                    all.push(import.contents());
                }
                Found::Skipped(path, what) => {
                    all.push(Contents {
                        notes: vec![format!("Skipped {path}: {what}.")],
                        ..Contents::default()
                    });
                }
                Found::Failed(_, error) => drop(failure.get_or_insert(error)),
            }
            if sender.is_closed() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        failure.map_or(Ok(all), Err)
    });
    while let Some(chunk) = chunks.recv().await {
        let stored = uploaded.store_chunk(store, chunk, live).await;
        stored.map_err(|cause| UploadError { chunks: uploaded.chunks, cause })?;
    }
    // The channel also closes if the reader panics. Its result is checked, so that a partial import
    // is not reported as complete.
    match reader.await {
        Ok(Ok(all)) => Ok(all.into_iter().fold(uploaded, Uploaded::with)),
        Ok(Err(error)) => Err(UploadError { chunks: uploaded.chunks, cause: error.into() }),
        Err(failed) => std::panic::resume_unwind(Box::new(failed)),
    }
}

impl Uploaded {
    /// Adds what one file held. An archive can have many.
    fn with(mut self, contents: Contents) -> Self {
        for (kind, count) in contents.found {
            *self.found.entry(kind.into()).or_default() += count;
        }
        for (event_type, count) in contents.unused {
            *self.unused.entry(event_type).or_default() += count;
        }
        for kind in contents.not_recorded {
            if !self.not_recorded.iter().any(|known| known == kind) {
                self.not_recorded.push(kind.into());
            }
        }
        self.not_recorded.retain(|kind| !self.found.contains_key(kind));
        self.unreadable_lines += contents.unreadable_lines;
        self.notes.extend(contents.notes);
        self.notes.truncate(MOST_NOTES);
        self
    }

    async fn store_chunk(
        &mut self,
        store: &Store,
        batches: Vec<Batch>,
        live: bool,
    ) -> Result<(), UploadCause> {
        // An upload passes the same checks as an agent's batches. All batches of a chunk are
        // checked first, so that a refused chunk leaves nothing stored.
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
