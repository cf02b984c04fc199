//! Finds what a newer agent has sent and this server does not know. Protobuf decoding skips such
//! things in silence, and the batch would then be acknowledged without them.

use heapgauge_model::{Family, Kind, ProfileKind, TimedKind, Trust, Unrecorded};
use prost::Message;
use prost::encoding::{WireType, decode_key, decode_varint};
use prost_types::{DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorSet};

/// The protocol lets a server read an unknown value of these enums as `UNSPECIFIED`.
const OPEN_ENUMS: [&str; 4] = ["EndReason", "Estimator", "LossReason", "Obstacle"];

/// What a request may hold, from the protocol's own descriptors.
pub(super) struct Schema(Expected);

enum Expected {
    /// The message's name, and what each of its fields may hold, indexed by field number.
    Message(String, Vec<Option<Expected>>),
    Enum(String, Vec<i32>),
    Flags(String, u32),
    Plain,
}

impl Default for Schema {
    fn default() -> Self {
        let descriptors = FileDescriptorSet::decode(heapgauge_proto::DESCRIPTORS);
        let files = descriptors.expect("the descriptors are built in").file;
        let messages: Vec<_> = files.iter().flat_map(|file| &file.message_type).collect();
        let nested = messages.iter().flat_map(|message| &message.nested_type);
        let types = Types {
            messages: messages.iter().copied().chain(nested).collect(),
            enums: files.iter().flat_map(|file| &file.enum_type).collect(),
        };
        Self(types.named("SendRequest"))
    }
}

impl Schema {
    /// Names the first unknown field, kind or flag of an encoded `SendRequest`.
    pub(super) fn first_unknown(&self, request: &[u8]) -> Option<String> {
        self.0.first_unknown(request)
    }
}

impl Expected {
    /// The recursion follows the schema, in which no message contains itself. So no input can
    /// overflow the stack.
    fn first_unknown(&self, content: &[u8]) -> Option<String> {
        match self {
            Self::Message(name, known) => fields(content).find_map(|(tag, content)| {
                match known.get(tag as usize).and_then(Option::as_ref) {
                    Some(Self::Plain) => None,
                    Some(expected) => expected.first_unknown(content),
                    None => Some(format!("field {tag} of {name}")),
                }
            }),
            Self::Enum(name, known) => {
                let mut values = numbers(content).map(|value| value as i32);
                values.find(|value| !known.contains(value)).map(|value| format!("{name} {value}"))
            }
            Self::Flags(name, known) => {
                let mut unknown = numbers(content).map(|bits| bits & !u64::from(*known));
                unknown.find(|bits| *bits != 0).map(|bits| format!("flag {bits} of {name}"))
            }
            Self::Plain => None,
        }
    }
}

struct Types<'a> {
    messages: Vec<&'a DescriptorProto>,
    enums: Vec<&'a EnumDescriptorProto>,
}

impl Types<'_> {
    fn named(&self, name: &str) -> Expected {
        if let Some(message) = self.messages.iter().find(|message| message.name() == name) {
            let numbered = |number| message.field.iter().find(|field| field.number() == number);
            let last = message.field.iter().map(|field| field.number()).max().unwrap_or(0);
            let expected = |number| numbered(number).map(|field| self.of_field(name, field));
            return Expected::Message(name.into(), (0..=last).map(expected).collect());
        }
        match self.enums.iter().find(|each| each.name() == name && !OPEN_ENUMS.contains(&name)) {
            Some(each) => {
                Expected::Enum(name.into(), each.value.iter().map(|value| value.number()).collect())
            }
            None => Expected::Plain,
        }
    }

    fn of_field(&self, message: &str, field: &FieldDescriptorProto) -> Expected {
        let name = format!("{message}.{}", field.name());
        let type_name = field.type_name().rsplit('.').next().unwrap_or_default();
        let timed = |family| TimedKind::of(family).map(|kind| kind.row().number.into());
        // Let 0 pass here. It means that the kind is missing, so decoding must refuse the batch.
        // Calling it unknown would make the agent keep the batch for a newer server.
        let kinds =
            |numbers: Vec<i32>| Expected::Enum(type_name.into(), [numbers, vec![0]].concat());
        match &*name {
            "Allocation.trust" => Expected::Flags(name, Trust::all().bits()),
            "Span.unrecorded" => Expected::Flags(name, Unrecorded::all().bits()),
            "Span.also_recorded" => Expected::Flags(name, Kind::listed_bits()),
            "Allocation.kind" => {
                kinds(ProfileKind::ALL.iter().map(|kind| kind.row().number.into()).collect())
            }
            "TimedEvent.kind" => kinds(timed(Family::Runtime).collect()),
            "LockWait.kind" => kinds(timed(Family::Wait).collect()),
            _ => self.named(type_name),
        }
    }
}

/// The number and content of each field of an encoded message. The iterator stops at damaged bytes,
/// which decoding reports.
pub(super) fn fields(mut message: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    std::iter::from_fn(move || {
        // Decoding past the end would also stop, but it allocates an error for every message.
        message.first()?;
        let (tag, wire_type) = decode_key(&mut message).ok()?;
        let length = match wire_type {
            WireType::LengthDelimited => decode_varint(&mut message).ok()? as usize,
            WireType::Varint => message.iter().position(|byte| *byte < 0x80)? + 1,
            WireType::SixtyFourBit => 8,
            WireType::ThirtyTwoBit => 4,
            // The protocol has no groups, so this is an unknown field, or damage.
            WireType::StartGroup | WireType::EndGroup => 0,
        };
        Some((tag, message.split_off(..length)?))
    })
}

/// The value of an integer field, or the values of a packed one.
fn numbers(mut content: &[u8]) -> impl Iterator<Item = u64> {
    std::iter::from_fn(move || content.first().and_then(|_| decode_varint(&mut content).ok()))
}

#[cfg(test)]
mod tests {
    use heapgauge_proto::v1;
    use prost::encoding::{bytes, uint64};

    use super::*;

    /// A request with one integer, at the end of a path of field numbers.
    fn first_unknown(path: &[u32], value: u64) -> Option<String> {
        let (last, outer) = path.split_last().unwrap();
        let mut message = Vec::new();
        uint64::encode(*last, &value, &mut message);
        for tag in outer.iter().rev() {
            bytes::encode(*tag, &std::mem::take(&mut message), &mut message);
        }
        v1::SendRequest::decode(&*message).unwrap();
        Schema::default().first_unknown(&message)
    }

    #[test]
    fn a_field_kind_or_flag_is_found_at_any_depth() {
        for (path, value, expected) in [
            (&[99][..], 1, "field 99 of SendRequest"),
            (&[2, 99], 1, "field 99 of Batch"),
            (&[2, 2, 3, 99], 1, "field 99 of LabelsEntry"),
            (&[2, 12, 8, 99], 1, "field 99 of Estimate"),
            (&[2, 8, 1], 99, "TimedKind 99"),
            (&[2, 13, 1, 1], 99, "LockKind 99"),
            (&[2, 12, 10], 1 << 20 | 1, "flag 1048576 of Allocation.trust"),
            (&[2, 6, 8], 1 << 20, "flag 1048576 of Span.unrecorded"),
        ] {
            assert_eq!(first_unknown(path, value).as_deref(), Some(expected));
        }
    }

    #[test]
    #[cfg(not(feature = "test-kinds"))]
    fn the_protocol_documents_each_kind_in_the_table() {
        for kind in TimedKind::ALL {
            let (number, name) = (i32::from(kind.row().number), kind.as_str().to_uppercase());
            let documented = match kind.family() {
                Family::Runtime => v1::TimedKind::try_from(number).unwrap().as_str_name(),
                Family::Wait => v1::LockKind::try_from(number).unwrap().as_str_name(),
            };
            assert!(documented.ends_with(&format!("_KIND_{name}")), "{documented}");
        }
        for kind in ProfileKind::ALL {
            v1::ProfileKind::try_from(i32::from(kind.row().number)).unwrap();
        }
    }

    #[test]
    fn known_values_pass_and_so_does_any_value_of_an_open_enum() {
        for path in [&[2, 8, 1][..], &[2, 12, 10], &[2, 6, 8]] {
            assert_eq!(first_unknown(path, 7), None);
        }
        for path in [&[2, 2, 5, 2][..], &[2, 7, 1], &[2, 12, 9], &[2, 6, 9]] {
            assert_eq!(first_unknown(path, 99), None);
        }
    }
}
