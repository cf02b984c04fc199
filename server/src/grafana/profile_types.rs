//! The profile types on offer. Grafana knows these ids, and so gives them units and draws them as rates.

use std::sync::LazyLock;

use heapgauge_model::{ProfileKind, TimedKind};

use super::connect::Code;
use super::{Result, wire};
use crate::query::{Subject, Weight};
use crate::store::Kinds;

/// The label that holds a type's whole id.
pub(super) const TYPE_LABEL: &str = "__profile_type__";

/// The labels that hold its five parts.
const PART_LABELS: [&str; 5] =
    ["__name__", "__type__", "__unit__", "__period_type__", "__period_unit__"];

pub(super) static PROFILE_TYPES: LazyLock<Vec<ProfileType>> = LazyLock::new(|| {
    let profiles = ProfileKind::ALL.iter().map(|kind| Subject::Profile(*kind));
    // Kinds that share their types are added up, under the first of them.
    let timed = TimedKind::ALL.iter().filter_map(|kind| {
        let alike = Kinds::with(|other| other.row().profile_types == kind.row().profile_types);
        (alike.iter().next() == Some(*kind)).then_some(Subject::Timed(alike))
    });
    let subjects = profiles.chain(timed);
    let types = |subject: Subject| {
        let ids = subject.profile_types().into_iter().flatten();
        ids.zip(Weight::BOTH).map(move |(id, weight)| ProfileType { id, subject, weight })
    };
    subjects.flat_map(types).collect()
});

#[derive(PartialEq)]
pub(super) struct ProfileType {
    id: &'static str,
    pub subject: Subject,
    pub weight: Weight,
}

impl ProfileType {
    pub(super) fn find(id: &str) -> Result<&'static Self> {
        PROFILE_TYPES.iter().find(|each| each.id == id).ok_or_else(|| {
            let known = Vec::from_iter(PROFILE_TYPES.iter().map(|each| each.id)).join(", ");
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
