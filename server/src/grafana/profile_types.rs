//! The profile types on offer. Their ids matter: Grafana derives a type's unit from its id, and
//! whether to draw it as a rate.

use std::sync::LazyLock;

use heapgauge_model::{ProfileKind, TimedKind};

use super::connect::Code;
use super::{Result, wire};
use crate::query::{Subject, Weight};
use crate::store::Kinds;

/// The label that holds a type's whole id.
pub(super) const TYPE_LABEL: &str = "__profile_type__";

/// The labels that hold the five parts of a type's id.
pub(super) const PART_LABELS: [&str; 5] =
    ["__name__", "__type__", "__unit__", "__period_type__", "__period_unit__"];

const OBJECTS: &str = "memory:alloc_objects:count:space:bytes";
const BYTES: &str = "memory:alloc_space:bytes:space:bytes";

/// The only type in bytes that Grafana knows to be held memory, and so does not turn into a rate.
const LIVE_BYTES: &str = "memory:inuse_space:bytes:space:bytes";

/// The ids that Pyroscope gives to Java's profiles, each with the id of our type that answers for
/// it.
const JAVA_IDS: [(&str, &str); 11] = [
    ("memory:alloc_in_new_tlab_objects:count:space:bytes", OBJECTS),
    ("memory:alloc_in_new_tlab_bytes:bytes:space:bytes", BYTES),
    ("memory:alloc_in_new_tlab_objects:count::", OBJECTS),
    ("memory:alloc_in_new_tlab_bytes:bytes::", BYTES),
    ("memory:alloc_sample_objects:count:space:bytes", OBJECTS),
    ("memory:alloc_sample_bytes:bytes:space:bytes", BYTES),
    ("memory:live:count:objects:count", "memory:inuse_objects:count:space:bytes"),
    ("mutex:contentions:count:mutex:count", "mutex:contentions:count:contentions:count"),
    ("mutex:delay:nanoseconds:mutex:count", "mutex:delay:nanoseconds:contentions:count"),
    ("block:contentions:count:block:count", "block:contentions:count:contentions:count"),
    ("block:delay:nanoseconds:block:count", "block:delay:nanoseconds:contentions:count"),
];

/// The ids of allocations outside TLABs, which always get empty answers. One estimate covers
/// objects both inside and outside TLABs, and `alloc_in_new_tlab` returns all of it. A panel that
/// adds the two ids would otherwise count everything twice.
const COUNTED_ELSEWHERE: [(&str, &str); 4] = [
    ("memory:alloc_outside_tlab_objects:count:space:bytes", OBJECTS),
    ("memory:alloc_outside_tlab_bytes:bytes:space:bytes", BYTES),
    ("memory:alloc_outside_tlab_objects:count::", OBJECTS),
    ("memory:alloc_outside_tlab_bytes:bytes::", BYTES),
];

pub(super) static PROFILE_TYPES: LazyLock<Vec<ProfileType>> = LazyLock::new(|| {
    let profiles = ProfileKind::ALL.iter().map(|kind| Subject::Profile(*kind));
    // Timed kinds that have the same profile types are added up. The first of them makes the entry
    // for all.
    let timed = TimedKind::ALL.iter().filter_map(|kind| {
        let alike = Kinds::with(|other| other.row().profile_types == kind.row().profile_types);
        (alike.iter().next() == Some(*kind)).then_some(Subject::Timed(alike))
    });
    let mut types = Vec::new();
    for subject in profiles.chain(timed) {
        for (id, weight) in subject.profile_types().into_iter().flatten().zip(Weight::BOTH) {
            let own = |id, role| ProfileType { id, subject, weight, role };
            // Grafana divides any other type in `bytes` by the step, which would show held memory
            // as a rate. It does not divide `decbytes`, its unit for bytes in powers of ten, so the
            // type is listed with that unit.
            if subject.is_held_memory() && weight == Weight::Amount && id != LIVE_BYTES {
                types.push(own(id.replacen(":bytes:", ":decbytes:", 1), Role::Listed));
                types.push(own(id.into(), Role::Alias));
            } else {
                types.push(own(id.into(), Role::Listed));
            }
        }
    }
    for (ids, role) in [(&JAVA_IDS[..], Role::Alias), (&COUNTED_ELSEWHERE, Role::Empty)] {
        for (id, meant) in ids {
            let meant = types.iter().find(|each| each.id == *meant).expect("a kind's row has it");
            types.push(ProfileType { id: (*id).into(), role, ..*meant });
        }
    }
    types
});

#[derive(PartialEq)]
pub(super) struct ProfileType {
    id: String,
    pub subject: Subject,
    pub weight: Weight,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Listed,
    /// Answered, but not listed: Grafana's picker would show the same data twice.
    Alias,
    /// Not listed, and answered with no data instead of an error.
    Empty,
}

pub(super) fn list(_: wire::ProfileTypesRequest) -> wire::ProfileTypesResponse {
    wire::ProfileTypesResponse { profile_types: listed().map(ProfileType::to_wire).collect() }
}

fn listed() -> impl Iterator<Item = &'static ProfileType> {
    PROFILE_TYPES.iter().filter(|each| each.role == Role::Listed)
}

impl ProfileType {
    pub(super) fn find(id: &str) -> Result<&'static Self> {
        let bare = id.strip_suffix(":delta").unwrap_or(id);
        PROFILE_TYPES.iter().find(|each| each.id == bare).ok_or_else(|| {
            let known = Vec::from_iter(listed().map(|each| &*each.id)).join(", ");
            Code::InvalidArgument.because(format!("profile_typeID: {id:?} is not one of {known}"))
        })
    }

    /// The value of one of the labels that describe a type.
    pub(super) fn label(&self, name: &str) -> Option<&str> {
        let mut parts =
            PART_LABELS.into_iter().zip(self.id.split(':')).chain([(TYPE_LABEL, &*self.id)]);
        parts.find(|(label, _)| *label == name).map(|(_, value)| value)
    }

    /// The name of what this type counts, and its unit as tools other than Grafana know it.
    pub(super) fn sample_type(&self) -> (&str, &str) {
        let [name, unit] = ["__type__", "__unit__"].map(|part| self.label(part).unwrap_or(""));
        (name, if unit == "decbytes" { "bytes" } else { unit })
    }

    /// Whether the name before a selector's braces, if there is one, means this type.
    pub(super) fn is_named(&self, name: &str) -> bool {
        name.is_empty() || name == self.id || Some(name) == self.label("__name__")
    }

    fn to_wire(&self) -> wire::ProfileType {
        let [name, sample_type, sample_unit, period_type, period_unit] =
            PART_LABELS.map(|label| self.label(label).unwrap_or_default().to_owned());
        wire::ProfileType {
            id: self.id.clone(),
            name,
            sample_type,
            sample_unit,
            period_type,
            period_unit,
        }
    }
}
