//! A chunk's description of its own types: a list of strings, then a tree of elements.

use std::borrow::Cow;

use foldhash::HashMap;

use super::{Input, METADATA_TYPE};
use crate::error::{Result, check_limit, damaged};

/// The largest metadata record. The JDK's is about 100 KiB.
const METADATA_BYTES: u64 = 16 << 20;

/// How deeply elements, and values within values, may nest. The JDK needs five levels.
pub(super) const NESTING: u64 = 32;

/// The types of a chunk, by id.
#[derive(Debug, Default)]
pub(crate) struct Metadata<'a> {
    strings: Vec<Cow<'a, str>>,
    types: HashMap<u64, Type>,
}

/// Names are indexes into the strings, so that a long one costs its length only once.
#[derive(Debug, Default)]
struct Type {
    name: usize,
    fields: Vec<Field>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Field {
    name: usize,
    pub type_id: u64,
    /// Whether the value is a key into its type's constant pool.
    pub pooled: bool,
    pub array: bool,
}

impl<'a> Metadata<'a> {
    /// Reads the metadata record at the start of `input`.
    pub fn parse(mut input: Input<'a>) -> Result<Self> {
        let (METADATA_TYPE, mut body) = input.record()? else {
            return damaged("the metadata is not where the header says");
        };
        check_limit("the metadata's size in bytes", body.0.len() as u64, METADATA_BYTES)?;
        let [_start, _duration, _id] = [body.integer()?, body.integer()?, body.integer()?];
        let mut metadata = Self::default();
        for _ in 0..body.count()? {
            metadata.strings.push(body.string()?.text().unwrap_or_default());
        }
        metadata.element(&mut body, 0, &mut Vec::new())?;
        Ok(metadata)
    }

    /// Every type's id and name, without the `com.oracle.` that JDK 9 and 10 put in front.
    pub fn types(&self) -> impl Iterator<Item = (u64, &str)> {
        self.types.keys().map(|&id| (id, self.type_name(id)))
    }

    pub(super) fn type_name(&self, id: u64) -> &str {
        let name = self.types.get(&id).map_or("", |found| &self.strings[found.name]);
        name.strip_prefix("com.oracle.").unwrap_or(name)
    }

    pub(super) fn fields(&self, id: u64) -> Result<&[Field]> {
        match self.types.get(&id) {
            Some(found) => Ok(&found.fields),
            None => damaged("the metadata uses a type that it does not describe"),
        }
    }

    pub(super) fn field_name(&self, field: &Field) -> &str {
        &self.strings[field.name]
    }

    /// Reads an element and all below it. If it is a field, it is added to `siblings`.
    fn element(&mut self, input: &mut Input, depth: u64, siblings: &mut Vec<Field>) -> Result<()> {
        check_limit("the nesting of the metadata", depth, NESTING)?;
        let tag = self.index(input)?;
        let (mut name, mut id, mut class, mut pooled, mut array) = (None, None, None, false, false);
        for _ in 0..input.count()? {
            let (key, value) = (self.index(input)?, self.index(input)?);
            let text = &*self.strings[value];
            let number = || text.get(..21).is_none().then(|| text.parse::<i64>().ok()).flatten();
            match &*self.strings[key] {
                "name" => name = Some(value),
                "id" => id = number(),
                "class" => class = number(),
                "constantPool" => pooled = text == "true",
                "dimension" => array = text != "0",
                _ => {}
            }
        }
        let mut fields = Vec::new();
        for _ in 0..input.count()? {
            self.element(input, depth + 1, &mut fields)?;
        }
        match (&*self.strings[tag], name, id, class) {
            ("class", Some(name), Some(id), _) => {
                self.types.insert(id as u64, Type { name, fields });
            }
            ("field", Some(name), _, Some(class)) => {
                siblings.push(Field { name, type_id: class as u64, pooled, array });
            }
            ("class" | "field", ..) => return damaged("a type or field has no name or no id"),
            _ => {}
        }
        Ok(())
    }

    fn index(&self, input: &mut Input) -> Result<usize> {
        match usize::try_from(input.integer()?) {
            Ok(index) if index < self.strings.len() => Ok(index),
            _ => damaged("the metadata uses a string that it does not have"),
        }
    }
}
