//! Decodes values by the names of their fields, wherever the metadata puts them.

use heapgauge_model::limits;

use super::Input;
use super::metadata::{Field, Metadata, NESTING};
use crate::error::{Result, check_limit};

/// The most fields that one layout may be asked for.
const SLOTS: usize = 8;

/// The slot that fields nobody asked for are read into.
const UNWANTED: usize = SLOTS;

/// The most fields in one type, counting those of the values within it.
const FIELDS: u64 = 1024;

/// A number for each wanted field, in the order in which they were asked for.
pub(crate) type Slots = [u64; SLOTS + 1];

/// A type's fields flattened into steps, with those that are wanted assigned to slots.
#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    steps: Vec<Step>,
    /// The slot of each step, if all of them read integers. The commonest events and frames do.
    integer_slots: Option<Box<[u8]>>,
    sources: [Source; SLOTS + 1],
    pub(super) fields: u64,
}

#[derive(Clone, Debug)]
enum Step {
    Integer(usize),
    Byte(usize),
    Skip(usize),
    String(usize),
    Array(usize, Vec<Step>),
}

/// Where a slot's value comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Source {
    /// The type has no such field.
    #[default]
    Missing,
    Number,
    String,
    /// A key into the pool of the type with this id.
    Pool(u64),
    /// An array of the type with this id.
    Array(u64),
}

/// The wanted fields of one value, in the order in which they were asked for.
pub(crate) struct Values<'a> {
    layout: &'a Layout,
    input: Input<'a>,
    /// Numbers and keys; for a string or an array, how much input was left where it starts.
    slots: Slots,
}

impl Layout {
    /// A layout that reads the `wanted` fields of a type. `outer.inner` names a field's field.
    pub fn new(metadata: &Metadata, type_id: u64, wanted: &[&str]) -> Result<Self> {
        let wanted: Vec<_> = wanted.iter().copied().zip(0..SLOTS).collect();
        let mut compiler = Compiler { metadata, sources: Default::default(), fields: 0 };
        let mut steps = Vec::new();
        // A type with no fields, such as a string, is its own first slot.
        compiler.value(type_id, 0, &wanted, 0, &mut steps)?;
        let Compiler { sources, fields, .. } = compiler;
        Ok(Self { integer_slots: integer_slots(&steps), steps, sources, fields })
    }

    /// Stops after the last wanted field, for a value whose end is known without reading to it.
    pub fn truncated(mut self) -> Self {
        let unwanted = |step: &Step| {
            use Step::*;
            matches!(step, Skip(_) | Integer(UNWANTED) | Byte(UNWANTED) | String(UNWANTED))
        };
        while self.steps.pop_if(|step| unwanted(step)).is_some() {}
        Self { integer_slots: integer_slots(&self.steps), ..self }
    }

    pub(super) fn source(&self, slot: usize) -> Source {
        self.sources[slot]
    }

    #[inline(always)]
    pub fn read<'a>(&'a self, input: &mut Input<'a>) -> Result<Values<'a>> {
        let mut values = Values { layout: self, input: *input, slots: [0; SLOTS + 1] };
        self.read_into(input, &mut values.slots)?;
        Ok(values)
    }

    /// Reads the wanted numbers and keys, and leaves alone the slots of fields that the type lacks.
    #[inline(always)]
    pub fn read_into(&self, input: &mut Input, slots: &mut Slots) -> Result<()> {
        let Some(integer_slots) = &self.integer_slots else {
            return run(&self.steps, input, slots);
        };
        let mut rest = *input;
        for &slot in integer_slots {
            slots[usize::from(slot).min(UNWANTED)] = rest.integer()?;
        }
        *input = rest;
        Ok(())
    }
}

fn integer_slots(steps: &[Step]) -> Option<Box<[u8]>> {
    let slot = |step: &Step| if let Step::Integer(slot) = *step { Some(slot as u8) } else { None };
    steps.iter().map(slot).collect()
}

fn run(steps: &[Step], input: &mut Input, slots: &mut Slots) -> Result<()> {
    for step in steps {
        match step {
            Step::Integer(slot) => slots[*slot] = input.integer()?,
            Step::Byte(slot) => slots[*slot] = input.byte()?.into(),
            Step::Skip(bytes) => drop(input.bytes(*bytes)?),
            Step::String(slot) => {
                slots[*slot] = input.0.len() as u64;
                input.string()?;
            }
            Step::Array(slot, element) => {
                slots[*slot] = input.0.len() as u64;
                skip_array(element, input)?;
            }
        }
    }
    Ok(())
}

#[inline(never)]
fn skip_array(element: &[Step], input: &mut Input) -> Result<()> {
    let count = input.count()?;
    if element.iter().all(|step| matches!(step, Step::Integer(_))) {
        let mut rest = *input;
        for _ in 0..count.saturating_mul(element.len()) {
            rest.integer()?;
        }
        *input = rest;
        return Ok(());
    }
    (0..count).try_for_each(|_| run(element, input, &mut [0; SLOTS + 1]))
}

impl<'a> Values<'a> {
    /// The first fields as numbers or pool keys. One that the type lacks is 0.
    #[inline]
    pub fn numbers<const N: usize>(&self) -> [u64; N] {
        std::array::from_fn(|slot| self.slots[slot])
    }

    /// A quantity, unless the type lacks it or it is a stand-in for "unknown" or "unlimited".
    pub fn quantity(&self, slot: usize) -> Option<u64> {
        let value = self.slots[slot];
        (self.source(slot) == Source::Number && value <= limits::COUNT).then_some(value)
    }

    pub(super) fn source(&self, slot: usize) -> Source {
        self.layout.source(slot)
    }

    pub(super) fn key(&self, slot: usize) -> u64 {
        self.slots[slot]
    }

    /// The input from the start of a string or an array.
    pub(super) fn input_at(&self, slot: usize) -> Input<'a> {
        Input(&self.input.0[self.input.0.len() - self.slots[slot] as usize..])
    }
}

struct Compiler<'a> {
    metadata: &'a Metadata<'a>,
    sources: [Source; SLOTS + 1],
    fields: u64,
}

impl Compiler<'_> {
    /// Adds the steps for one value: into `slot` if it is simple, else into those of `wanted`.
    fn value(
        &mut self,
        type_id: u64,
        slot: usize,
        wanted: &[(&str, usize)],
        depth: u64,
        steps: &mut Vec<Step>,
    ) -> Result<()> {
        check_limit("the nesting of a type", depth, NESTING)?;
        let (step, source) = match self.metadata.type_name(type_id) {
            "long" | "int" | "short" | "char" => (Step::Integer(slot), Source::Number),
            "byte" | "boolean" => (Step::Byte(slot), Source::Number),
            "float" => (Step::Skip(4), Source::Missing),
            "double" => (Step::Skip(8), Source::Missing),
            "java.lang.String" => (Step::String(slot), Source::String),
            _ => {
                let fields = self.metadata.fields(type_id)?;
                return fields.iter().try_for_each(|field| self.field(field, wanted, depth, steps));
            }
        };
        self.push(step, slot, source, steps);
        Ok(())
    }

    fn field(
        &mut self,
        field: &Field,
        wanted: &[(&str, usize)],
        depth: u64,
        steps: &mut Vec<Step>,
    ) -> Result<()> {
        self.fields += 1;
        check_limit("the number of fields in a type", self.fields, FIELDS)?;
        let name = self.metadata.field_name(field);
        // Of two fields with one name only the first is read, so a slot has a single source.
        let slot = (wanted.iter())
            .find(|&&(path, slot)| path == name && self.sources[slot] == Source::Missing)
            .map_or(UNWANTED, |&(_, slot)| slot);
        if field.array {
            let mut element = Vec::new();
            let mut single = *field;
            single.array = false;
            self.field(&single, &[], depth + 1, &mut element)?;
            self.push(Step::Array(slot, element), slot, Source::Array(field.type_id), steps);
        } else if field.pooled {
            self.push(Step::Integer(slot), slot, Source::Pool(field.type_id), steps);
        } else {
            let inner: Vec<_> = (wanted.iter())
                .filter_map(|&(path, slot)| {
                    Some((path.strip_prefix(name)?.strip_prefix('.')?, slot))
                })
                .collect();
            self.value(field.type_id, slot, &inner, depth + 1, steps)?;
        }
        Ok(())
    }

    fn push(&mut self, step: Step, slot: usize, source: Source, steps: &mut Vec<Step>) {
        self.sources[slot] = source;
        steps.push(step);
    }
}
