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

/// Instructions that decode one type's fields, nested ones included, and put the wanted ones in
/// slots.
#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    instructions: Vec<Instruction>,
    /// The slot of each instruction, if all of them read integers. That holds for the commonest
    /// events and for frames, which can then be decoded in a tighter loop.
    integer_slots: Option<Box<[u8]>>,
    forms: [FieldForm; SLOTS + 1],
    pub(super) fields: u64,
}

#[derive(Clone, Debug)]
enum Instruction {
    Integer(usize),
    Byte(usize),
    Skip(usize),
    String(usize),
    Array(usize, Vec<Instruction>),
}

/// How the field in a slot is written, and so what the slot's number means.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum FieldForm {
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
    /// Numbers and pool keys. For a string or an array, the slot holds how many bytes of `input`
    /// were left at its start.
    slots: Slots,
}

impl Layout {
    /// A layout that reads the `wanted` fields of a type. `outer.inner` names a field's field.
    pub fn new(metadata: &Metadata, type_id: u64, wanted: &[&str]) -> Result<Self> {
        let wanted: Vec<_> = wanted.iter().copied().zip(0..SLOTS).collect();
        let mut compiler = Compiler { metadata, forms: Default::default(), fields: 0 };
        let mut instructions = Vec::new();
        // A type with no fields, such as a string, is read into slot 0.
        compiler.value(type_id, 0, &wanted, 0, &mut instructions)?;
        let Compiler { forms, fields, .. } = compiler;
        Ok(Self { integer_slots: integer_slots(&instructions), instructions, forms, fields })
    }

    /// Drops the instructions after the last wanted field. This suits events, whose record gives
    /// their size, but not pool entries, where the next starts wherever this one ends.
    pub fn truncated(mut self) -> Self {
        let unwanted = |instruction: &Instruction| {
            use Instruction::*;
            matches!(instruction, Skip(_) | Integer(UNWANTED) | Byte(UNWANTED) | String(UNWANTED))
        };
        while self.instructions.pop_if(|instruction| unwanted(instruction)).is_some() {}
        Self { integer_slots: integer_slots(&self.instructions), ..self }
    }

    pub(super) fn form(&self, slot: usize) -> FieldForm {
        self.forms[slot]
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
            return run(&self.instructions, input, slots);
        };
        let mut rest = *input;
        for &slot in integer_slots {
            slots[usize::from(slot).min(UNWANTED)] = rest.integer()?;
        }
        *input = rest;
        Ok(())
    }
}

fn integer_slots(instructions: &[Instruction]) -> Option<Box<[u8]>> {
    let slot = |instruction: &Instruction| {
        if let Instruction::Integer(slot) = *instruction { Some(slot as u8) } else { None }
    };
    instructions.iter().map(slot).collect()
}

fn run(instructions: &[Instruction], input: &mut Input, slots: &mut Slots) -> Result<()> {
    for instruction in instructions {
        match instruction {
            Instruction::Integer(slot) => slots[*slot] = input.integer()?,
            Instruction::Byte(slot) => slots[*slot] = input.byte()?.into(),
            Instruction::Skip(bytes) => drop(input.bytes(*bytes)?),
            Instruction::String(slot) => {
                slots[*slot] = input.0.len() as u64;
                input.string()?;
            }
            Instruction::Array(slot, element) => {
                slots[*slot] = input.0.len() as u64;
                skip_array(element, input)?;
            }
        }
    }
    Ok(())
}

#[inline(never)]
fn skip_array(element: &[Instruction], input: &mut Input) -> Result<()> {
    let count = input.count()?;
    if element.iter().all(|instruction| matches!(instruction, Instruction::Integer(_))) {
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

    /// A quantity, unless the type lacks the field or its value is the JVM's marker for "unknown"
    /// or "unlimited".
    pub fn quantity(&self, slot: usize) -> Option<u64> {
        let value = self.slots[slot];
        (self.form(slot) == FieldForm::Number && value <= limits::COUNT).then_some(value)
    }

    pub(super) fn form(&self, slot: usize) -> FieldForm {
        self.layout.form(slot)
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
    forms: [FieldForm; SLOTS + 1],
    fields: u64,
}

impl Compiler<'_> {
    /// Adds the instructions for one value. A number or a string goes into `slot`. The fields of
    /// any other type go into the slots that `wanted` gives them.
    fn value(
        &mut self,
        type_id: u64,
        slot: usize,
        wanted: &[(&str, usize)],
        depth: u64,
        instructions: &mut Vec<Instruction>,
    ) -> Result<()> {
        check_limit("the nesting of a type", depth, NESTING)?;
        let (instruction, form) = match self.metadata.type_name(type_id) {
            "long" | "int" | "short" | "char" => (Instruction::Integer(slot), FieldForm::Number),
            "byte" | "boolean" => (Instruction::Byte(slot), FieldForm::Number),
            "float" => (Instruction::Skip(4), FieldForm::Missing),
            "double" => (Instruction::Skip(8), FieldForm::Missing),
            "java.lang.String" => (Instruction::String(slot), FieldForm::String),
            _ => {
                let fields = self.metadata.fields(type_id)?;
                return fields
                    .iter()
                    .try_for_each(|field| self.field(field, wanted, depth, instructions));
            }
        };
        self.push(instruction, slot, form, instructions);
        Ok(())
    }

    fn field(
        &mut self,
        field: &Field,
        wanted: &[(&str, usize)],
        depth: u64,
        instructions: &mut Vec<Instruction>,
    ) -> Result<()> {
        self.fields += 1;
        check_limit("the number of fields in a type", self.fields, FIELDS)?;
        let name = self.metadata.field_name(field);
        // Of two fields with one name only the first is read. Otherwise a slot could hold one
        // field's number under the other's form, and a number could be taken for a string's
        // position.
        let slot = (wanted.iter())
            .find(|&&(path, slot)| path == name && self.forms[slot] == FieldForm::Missing)
            .map_or(UNWANTED, |&(_, slot)| slot);
        if field.array {
            let mut element = Vec::new();
            let mut single = *field;
            single.array = false;
            self.field(&single, &[], depth + 1, &mut element)?;
            self.push(
                Instruction::Array(slot, element),
                slot,
                FieldForm::Array(field.type_id),
                instructions,
            );
        } else if field.pooled {
            self.push(
                Instruction::Integer(slot),
                slot,
                FieldForm::Pool(field.type_id),
                instructions,
            );
        } else {
            let inner: Vec<_> = (wanted.iter())
                .filter_map(|&(path, slot)| {
                    Some((path.strip_prefix(name)?.strip_prefix('.')?, slot))
                })
                .collect();
            self.value(field.type_id, slot, &inner, depth + 1, instructions)?;
        }
        Ok(())
    }

    fn push(
        &mut self,
        instruction: Instruction,
        slot: usize,
        form: FieldForm,
        instructions: &mut Vec<Instruction>,
    ) {
        self.forms[slot] = form;
        instructions.push(instruction);
    }
}
