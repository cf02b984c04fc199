//! The logs in `tests/fixtures/` are excerpts of logs that `system/workloads/Collect.java` wrote,
//! except for OpenJ9's, which is made up.

mod formats;
mod saved;

use heapgauge_model::{Batch, Kind, TimedEvent, TimedKind};

use crate::{Import, LogFile, Summary, Survey};

const SEEDS: [&str; 5] = [
    include_str!("../tests/fixtures/g1.log"),
    include_str!("../tests/fixtures/zgc.log"),
    include_str!("../tests/fixtures/shenandoah.log"),
    include_str!("../tests/fixtures/cms.log"),
    include_str!("../tests/fixtures/openj9.log"),
];

const WRITTEN_NS: i64 = 1_800_000_000_000_000_000;

struct Imported {
    batches: Vec<Batch>,
    summary: Summary,
}

fn read(text: &str) -> Imported {
    read_files(&[text], None)
}

/// Imports the texts as the files of one log. Also checks what a server relies on: that every batch
/// is valid, and that each event ends within its batch's spans.
fn read_files(texts: &[impl AsRef<[u8]>], start_ns: Option<i64>) -> Imported {
    let files = texts.iter().map(AsRef::as_ref).filter_map(|text| {
        let survey = Survey::of(text).unwrap()?;
        Some(LogFile {
            name: "gc.log".into(),
            survey,
            modified_ns: WRITTEN_NS,
            has_own_time: true,
            text,
        })
    });
    let mut import = Import::new(files.collect(), "shop".into(), Default::default(), start_ns);
    let batches: Vec<_> = import.by_ref().map(Result::unwrap).collect();
    for batch in &batches {
        heapgauge_proto::decode(heapgauge_proto::encode(batch)).unwrap();
        for event in &batch.records.timed {
            let is_within = |span: &heapgauge_model::Span| {
                (span.start_ns + 1..=span.end_ns).contains(&end_ns(event))
            };
            assert!(
                batch.records.spans.iter().any(is_within),
                "{event:?} {:?}",
                batch.records.spans
            );
        }
    }
    Imported { batches, summary: import.summary().clone() }
}

fn end_ns(event: &TimedEvent) -> i64 {
    event.start_ns + event.duration_ns as i64
}

impl Imported {
    fn events(&self, kind: TimedKind) -> impl Iterator<Item = &TimedEvent> {
        self.batches
            .iter()
            .flat_map(|batch| &batch.records.timed)
            .filter(move |event| event.kind == kind)
    }

    /// The events of a kind, each as `name, cause, microseconds`.
    fn listed(&self, kind: TimedKind) -> Vec<String> {
        let line = |event: &TimedEvent| {
            let cause = event.cause.as_ref().map_or("-", |cause| cause.as_str());
            format!("{}, {cause}, {}", event.name, event.duration_ns / 1000)
        };
        self.events(kind).map(line).collect()
    }

    fn last(&self, gauge: &str) -> Option<f64> {
        let mut readings = self.batches.iter().flat_map(|batch| &batch.records.readings);
        Some(readings.rfind(|reading| reading.name.as_str() == gauge)?.value)
    }

    fn observed_ns(&self, kind: impl Into<Kind> + Copy) -> i64 {
        let spans = self.batches.iter().flat_map(|batch| &batch.records.spans);
        spans
            .filter(|span| kind.into().is_recorded_in(span))
            .map(|span| span.end_ns - span.start_ns)
            .sum()
    }

    fn instances(&self) -> usize {
        self.batches.chunk_by(|a, b| a.instance.id == b.instance.id).count()
    }
}
