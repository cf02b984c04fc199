//! Writes a profile as a pprof file.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::HashMap;
use heapgauge_model::{Frame, Stack};
use prost::Message;

use crate::query::stacks::{Rounder, StackProfile, frames_to_show};
use crate::query::{Metric, OTHER, Subject, Weight};

#[allow(clippy::all, reason = "generated")]
pub(crate) mod wire {
    include!(concat!(env!("OUT_DIR"), "/pprof.rs"));
    include!(concat!(env!("OUT_DIR"), "/pprof.serde.rs"));
}

/// Writes a gzipped pprof file whose default sample type is `metric`. It holds both the count and
/// the amount if both are known, under the names that Go's own profiles use.
pub(crate) fn encode(profile: &StackProfile, metric: Metric) -> Vec<u8> {
    let types = metric
        .subject
        .profile_types()
        .or_else(|| Subject::Timed(Subject::lock_waits()).profile_types());
    let [count, amount] = types.unwrap_or_default().map(|id| {
        let mut parts = id.split(':').skip(1);
        (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
    });
    let types = [(Weight::Count, count), (Weight::Amount, amount)];
    let message = message(profile, &types[usize::from(!profile.has_counts())..], metric.weight);
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    let written = gzip.write_all(&message.encode_to_vec()).and_then(|()| gzip.finish());
    written.expect("writing to memory does not fail")
}

/// Builds a pprof message with one sample type for each of `types`, given as a weight with its name
/// and unit. `shown` becomes the default. Warnings become comments.
pub(crate) fn message(
    profile: &StackProfile,
    types: &[(Weight, (&str, &str))],
    shown: Weight,
) -> wire::Profile {
    let mut file = File::default();
    file.text("");
    let mut columns = Vec::new();
    for &(weight, (name, unit)) in types {
        let sample_type = wire::ValueType { r#type: file.text(name), unit: file.text(unit) };
        file.profile.sample_type.push(sample_type);
        columns.push((weight, Rounder::default()));
        if weight == shown {
            file.profile.default_sample_type = sample_type.r#type;
        }
    }
    let other =
        (Stack::new(vec![Frame { function: OTHER.into(), line: 0 }], false), profile.stacks.other);
    let other = Some(&other)
        .filter(|(_, weights)| Weight::BOTH.iter().any(|weight| weights.get(*weight) > 0.0));
    for (stack, weights) in profile.stacks.heaviest.iter().chain(other) {
        let location_id = frames_to_show(stack).map(|frame| file.location(frame)).collect();
        let value = columns
            .iter_mut()
            .map(|(weight, rounder)| rounder.next(weights.get(*weight)))
            .collect();
        file.profile.sample.push(wire::Sample { location_id, value });
    }
    file.profile.comment =
        profile.warnings.iter().map(|warning| file.text(&warning.message)).collect();
    if let Some((from, to)) = profile.window.from.zip(profile.window.to) {
        (file.profile.time_nanos, file.profile.duration_nanos) = (from.0, to.0 - from.0);
    }
    file.profile
}

#[derive(Default)]
struct File {
    profile: wire::Profile,
    functions: HashMap<u64, u64>,
    locations: HashMap<Frame, u64>,
}

impl File {
    fn text(&mut self, text: &str) -> i64 {
        self.profile.string_table.push(text.to_owned());
        self.profile.string_table.len() as i64 - 1
    }

    fn location(&mut self, frame: Frame) -> u64 {
        if let Some(&id) = self.locations.get(&frame) {
            return id;
        }
        let new_id = self.functions.len() as u64 + 1;
        let function_id = *self.functions.entry(frame.function.id()).or_insert(new_id);
        if function_id == new_id {
            let name = self.text(frame.function.as_str());
            self.profile.function.push(wire::Function { id: function_id, name });
        }
        let id = self.locations.len() as u64 + 1;
        let line = vec![wire::Line { function_id, line: frame.line.into() }];
        self.profile.location.push(wire::Location { id, line });
        self.locations.insert(frame, id);
        id
    }
}
