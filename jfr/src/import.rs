//! Reads a recording, a chunk at a time.

mod source;

use std::collections::BTreeMap;
use std::io::Read;

use heapgauge_model::{Batch, BatchName, End, EndReason, Instance, Origin};
use xxhash_rust::xxh3::xxh3_128;

use self::source::Source;
use crate::Error;
use crate::chunk::Chunk;
use crate::error::{Cause, Result};
use crate::format::Header;
use crate::recorder::{Jvm, Recorder};

/// A chunk that starts this close to the end of the last continues it.
const ROTATION_NS: u64 = 1_000_000_000;

/// The batches of a recording, plain or gzipped.
///
/// Each item is all the batches of one chunk. Their records depend on that chunk alone, and they
/// are named by its hash, so a chunk counts once however often and in whatever file it is sent.
/// After an error there are no more items; the chunks before it are good.
pub struct Import<R> {
    source: Option<Source<R>>,
    service: String,
    labels: BTreeMap<String, String>,
    /// The last chunk's instance and end, for a chunk that does not say which JVM it is from.
    previous: Option<(Instance, i64)>,
}

impl<R: Read + Send> Import<R> {
    /// Prepares to read `source`. `labels` are added to those that the recording gives, and win.
    pub fn new(source: R, service: String, labels: BTreeMap<String, String>) -> Self {
        Self { source: Some(Source::new(source)), service, labels, previous: None }
    }

    /// Makes it an error to read past so many bytes, counted after any gzip is expanded.
    pub fn limited_to(mut self, bytes: u64) -> Self {
        self.source.iter_mut().for_each(|source| source.most_bytes = bytes);
        self
    }

    fn batches(&mut self, header: &Header, bytes: Vec<u8>) -> Result<Vec<Batch>> {
        let hash = xxh3_128(&bytes);
        let mut recorder = Recorder::default();
        let body = &bytes[Header::BYTES..];
        Chunk::default()
            .read(header, Header::BYTES as u64, body, |event| recorder.record(event))?;
        drop(bytes);
        let mut batcher = recorder.close(header.start_ns, header.end_ns, true);
        let instance = self.instance(&recorder.jvm, header, hash);
        drop(recorder);
        instance.validate().map_err(Cause::from)?;

        let parts = batcher.take();
        let last_sequence = parts.len() as u32 - 1;
        let batch = |(records, sequence)| {
            let name = BatchName::new(Origin::Chunk(hash), sequence);
            let name = BatchName { last: sequence == last_sequence, ..name };
            Batch { name, instance: instance.clone(), records }
        };
        Ok(parts.into_iter().zip(0..).map(batch).collect())
    }

    fn instance(&mut self, jvm: &Jvm, header: &Header, hash: u128) -> Instance {
        let new = |id, started_ns| Instance {
            service: self.service.clone(),
            id,
            labels: BTreeMap::new(),
            started_ns,
            end: None,
        };
        let continued = |(_, end_ns): &(_, i64)| end_ns.abs_diff(header.start_ns) < ROTATION_NS;
        let mut instance = match (jvm.started_ns, self.previous.take().filter(continued)) {
            (Some(started_ns), _) => {
                let pid = jvm.pid.map(|pid| format!("{pid}-")).unwrap_or_default();
                new(format!("jvm-{pid}{}", started_ns / 1_000_000), started_ns)
            }
            (None, Some((instance, _))) => instance,
            (None, None) => new(format!("recording-{:016x}", hash as u64), header.start_ns),
        };
        let found = [("jvm_version", jvm.version.as_deref()), ("collector", jvm.collector)];
        let found =
            found.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into())));
        instance.labels.extend(found.chain(self.labels.clone()));
        instance.end = jvm
            .shutdown_ns
            .map(|time_ns| End { time_ns: time_ns.max(header.end_ns), reason: EndReason::Exited });
        self.previous = Some((instance.clone(), header.end_ns));
        instance
    }
}

impl<R: Read + Send> Iterator for Import<R> {
    type Item = Result<Vec<Batch>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut source = self.source.take()?;
        let chunk = source.next_chunk().transpose()?;
        match chunk.and_then(|(header, bytes)| self.batches(&header, bytes)) {
            Ok(batches) => {
                self.source = Some(source);
                Some(Ok(batches))
            }
            Err(cause) => Some(Err(source.error(*cause))),
        }
    }
}
