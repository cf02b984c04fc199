//! Reads a recording, a chunk at a time.

mod chunk_reader;
mod inventory;

use std::collections::BTreeMap;
use std::io::Read;
use std::ops::Range;

use heapgauge_model::{Batch, BatchName, End, EndReason, Instance, Origin};
use xxhash_rust::xxh3::xxh3_128;

use self::chunk_reader::ChunkReader;
pub use self::inventory::Inventory;
use crate::Error;
use crate::chunk::{Chunk, Part};
use crate::error::{Cause, Result};
use crate::format::Header;
use crate::translator::{CarryOver, Jvm, Translator};

/// A chunk continues the chunks before it if it starts within their time, or this close to it.
const CONTINUES_WITHIN_NS: i64 = 1_000_000_000;

/// The batches of a recording, plain or gzipped.
///
/// Each item is all the batches of one chunk. The batches are named by the chunk's hash, so a chunk
/// counts once however often and in whatever file it is sent. After an error there are no more
/// items, but the earlier items are good.
pub struct Import<R> {
    reader: Option<ChunkReader<R>>,
    service: String,
    labels: BTreeMap<String, String>,
    previous: Option<PreviousChunks>,
    inventory: Inventory,
    own_commands_ns: Vec<Range<i64>>,
}

/// The latest chunks that were all of one JVM.
struct PreviousChunks {
    instance: Instance,
    times_ns: Range<i64>,
    carry_over: CarryOver,
}

impl<R: Read> Import<R> {
    /// Prepares to read `recording`. `labels` are added to those that the recording gives, and
    /// replace any of the same name.
    pub fn new(recording: R, service: String, labels: BTreeMap<String, String>) -> Self {
        let (reader, inventory) = (Some(ChunkReader::new(recording)), Inventory::default());
        Self { reader, service, labels, previous: None, inventory, own_commands_ns: Vec::new() }
    }

    /// What the chunks that have been read so far held.
    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    /// Makes it an error to read past so many bytes, counted after any gzip is expanded.
    pub fn limited_to(mut self, bytes: u64) -> Self {
        self.reader.iter_mut().for_each(|reader| reader.most_bytes = bytes);
        self
    }

    /// Says when the caller sent commands to the JVM, so that the safepoints of those commands are
    /// marked as heapgauge's own.
    pub fn with_own_commands(self, own_commands_ns: Vec<Range<i64>>) -> Self {
        Self { own_commands_ns, ..self }
    }

    fn batches(&mut self, header: &Header, bytes: Vec<u8>) -> Result<Vec<Batch>> {
        let hash = xxh3_128(&bytes);
        let continued = self.previous.take().filter(|PreviousChunks { times_ns, .. }| {
            (times_ns.start - CONTINUES_WITHIN_NS..times_ns.end + CONTINUES_WITHIN_NS)
                .contains(&header.start_ns)
        });
        let (before, carry_over) = continued
            .map(|PreviousChunks { instance, times_ns, carry_over }| {
                ((instance, times_ns), carry_over)
            })
            .unzip();
        let (translator, by_async_profiler) = self.read(header, &bytes, carry_over)?;
        drop(bytes);
        let mut times_ns = header.start_ns..header.end_ns;
        let (mut batcher, jvm, carry_over) =
            translator.close_chunk(times_ns.clone(), by_async_profiler);
        let (instance_before, times_before_ns) = before.unzip();
        let instance = self.instance(&jvm, header, hash, instance_before);
        instance.validate().map_err(Cause::from)?;
        if let Some(before_ns) = times_before_ns {
            times_ns = before_ns.start.min(times_ns.start)..before_ns.end.max(times_ns.end);
        }
        self.previous = Some(PreviousChunks { instance: instance.clone(), times_ns, carry_over });

        let parts = batcher.take();
        parts.iter().for_each(|records| self.inventory.add_records(records));
        let last_sequence = parts.len() as u32 - 1;
        let batch = |(records, sequence)| {
            let name = BatchName::new(Origin::Chunk(hash), sequence);
            let name = BatchName { last: sequence == last_sequence, ..name };
            Batch { name, instance: instance.clone(), records }
        };
        Ok(parts.into_iter().zip(0..).map(batch).collect())
    }

    /// Translates a chunk's events. Also returns whether async-profiler wrote the chunk.
    fn read(
        &mut self,
        header: &Header,
        bytes: &[u8],
        carry_over: Option<CarryOver>,
    ) -> Result<(Translator, bool)> {
        let part = Part { header, offset: Header::BYTES as u64, bytes: &bytes[Header::BYTES..] };
        let mut chunk = Chunk::default();
        chunk.learn(part)?;
        let metadata = part.metadata()?.unwrap_or_default();
        chunk.count_skipped(&metadata);
        let mut translator = Translator::of_chunk(chunk.is_from_async_profiler(), carry_over);
        translator.jvm.has_virtual_threads = chunk.has_virtual_threads();
        let in_chunk =
            |time: &&Range<i64>| time.start <= header.end_ns && time.end >= header.start_ns;
        self.own_commands_ns
            .iter()
            .filter(in_chunk)
            .for_each(|time| translator.expect_own_safepoints(time.clone()));
        chunk.read(part, |decoded, _| translator.record(decoded))?;
        translator.sight_holders(chunk.pools());
        for (id, name) in metadata.types() {
            self.inventory.add_unused(name, chunk.skipped(id));
        }
        Ok((translator, chunk.is_from_async_profiler()))
    }

    /// The instance that a chunk belongs to. A chunk that does not identify its JVM gets `before`,
    /// the instance of the chunks that it continues.
    fn instance(
        &self,
        jvm: &Jvm,
        header: &Header,
        hash: u128,
        before: Option<Instance>,
    ) -> Instance {
        let new = |id, started_ns| Instance {
            service: self.service.clone(),
            id,
            labels: BTreeMap::new(),
            started_ns,
            end: None,
        };
        let mut instance = match (jvm.started_ns, before) {
            (Some(started_ns), _) => {
                let pid = jvm.pid.map(|pid| format!("{pid}-")).unwrap_or_default();
                new(format!("jvm-{pid}{}", started_ns / 1_000_000), started_ns)
            }
            (None, Some(instance)) => instance,
            (None, None) => new(format!("recording-{:016x}", hash as u64), header.start_ns),
        };
        let found = [("jvm_version", jvm.version.as_deref()), ("collector", jvm.collector)];
        let found =
            found.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into())));
        instance.labels.extend(found.chain(self.labels.clone()));
        if let Some(time_ns) = jvm.shutdown_ns {
            let ran_out = jvm.exhaustion.explains_end(time_ns);
            let reason = if ran_out { EndReason::OutOfMemory } else { EndReason::Exited };
            instance.end = Some(End { time_ns: time_ns.max(header.end_ns), reason });
        }
        instance
    }
}

impl<R: Read> Iterator for Import<R> {
    type Item = Result<Vec<Batch>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut reader = self.reader.take()?;
        let chunk = reader.next_chunk().transpose()?;
        match chunk.and_then(|(header, bytes)| self.batches(&header, bytes)) {
            Ok(batches) => {
                self.reader = Some(reader);
                Some(Ok(batches))
            }
            Err(cause) => Some(Err(reader.error(*cause))),
        }
    }
}
