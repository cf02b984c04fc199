//! The profile types on offer. Grafana knows these ids, and so gives them units and draws them as rates.

use heapgauge_model::LockKind;

use super::connect::Code;
use super::{Result, wire};
use crate::query::profile::{Source, Weight};

/// The label that holds a type's whole id.
pub(super) const TYPE_LABEL: &str = "__profile_type__";

/// The labels that hold its five parts.
const PART_LABELS: [&str; 5] =
    ["__name__", "__type__", "__unit__", "__period_type__", "__period_unit__"];

const MONITORS: Source = Source::Locks(&[LockKind::Monitor]);
const PARKS: Source = Source::Locks(&[LockKind::Park]);

pub(super) static PROFILE_TYPES: [ProfileType; 6] = [
    ProfileType::new("memory:alloc_objects:count:space:bytes", Source::Allocations, Weight::Count),
    ProfileType::new("memory:alloc_space:bytes:space:bytes", Source::Allocations, Weight::Amount),
    ProfileType::new("mutex:contentions:count:contentions:count", MONITORS, Weight::Count),
    ProfileType::new("mutex:delay:nanoseconds:contentions:count", MONITORS, Weight::Amount),
    ProfileType::new("block:contentions:count:contentions:count", PARKS, Weight::Count),
    ProfileType::new("block:delay:nanoseconds:contentions:count", PARKS, Weight::Amount),
];

#[derive(PartialEq)]
pub(super) struct ProfileType {
    id: &'static str,
    pub source: Source,
    pub weight: Weight,
}

impl ProfileType {
    const fn new(id: &'static str, source: Source, weight: Weight) -> Self {
        Self { id, source, weight }
    }

    pub(super) fn find(id: &str) -> Result<&'static Self> {
        PROFILE_TYPES.iter().find(|each| each.id == id).ok_or_else(|| {
            let known = PROFILE_TYPES.each_ref().map(|each| each.id).join(", ");
            Code::InvalidArgument.because(format!("profile_typeID: {id:?} is not one of {known}"))
        })
    }

    /// The value of one of the labels that describe a type.
    pub(super) fn label(&self, name: &str) -> Option<&'static str> {
        let mut parts =
            PART_LABELS.into_iter().zip(self.id.split(':')).chain([(TYPE_LABEL, self.id)]);
        parts.find(|(label, _)| *label == name).map(|(_, value)| value)
    }

    /// Whether the name before a selector's braces, if there is one, means this type.
    pub(super) fn is_named(&self, name: &str) -> bool {
        name.is_empty() || name == self.id || Some(name) == self.label("__name__")
    }

    pub(super) fn to_wire(&self) -> wire::ProfileType {
        let [name, sample_type, sample_unit, period_type, period_unit] =
            PART_LABELS.map(|label| self.label(label).unwrap_or_default().to_owned());
        wire::ProfileType {
            id: self.id.into(),
            name,
            sample_type,
            sample_unit,
            period_type,
            period_unit,
        }
    }
}
