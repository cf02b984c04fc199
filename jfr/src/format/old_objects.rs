//! The constants that say what holds an old object: a chain of objects and the fields between them.
//!
//! An object's `description` is never read, since it can hold the application's data.

use foldhash::HashMap;

/// The JVM writes at most 100 references from each end of a chain. The limit also ends a damaged
/// chain that runs in a circle.
const LONGEST_CHAIN: usize = 256;

const STATIC_MODIFIER: u64 = 0x8;

#[derive(Debug)]
pub(super) struct OldObjects<Text> {
    /// Each object's class, and the reference to it.
    pub objects: HashMap<u64, [u64; 2]>,
    /// Each reference's field, and the object that has that field.
    pub references: HashMap<u64, [u64; 2]>,
    /// Each field's name and modifiers.
    pub fields: HashMap<u64, (Text, u64)>,
}

/// A field on the way from an object to its root.
pub(super) struct Link<'a, Text> {
    pub field: &'a Text,
    pub is_static: bool,
    /// The class of the object that has the field.
    pub class: u64,
}

impl<Text> Default for OldObjects<Text> {
    fn default() -> Self {
        let (objects, references, fields) = Default::default();
        Self { objects, references, fields }
    }
}

impl<Text> OldObjects<Text> {
    pub fn class(&self, object: u64) -> u64 {
        self.objects.get(&object).map_or(0, |[class, _]| *class)
    }

    /// The fields that lead to an object, nearest first.
    pub fn links(&self, object: u64) -> impl Iterator<Item = Link<'_, Text>> {
        let reference_to = |object: u64| self.references.get(&self.objects.get(&object)?[1]);
        let chain =
            std::iter::successors(reference_to(object), move |[_, holder]| reference_to(*holder));
        chain.take(LONGEST_CHAIN).filter_map(|[field, holder]| {
            let (field, modifiers) = self.fields.get(field)?;
            let is_static = modifiers & STATIC_MODIFIER != 0;
            Some(Link { field, is_static, class: self.class(*holder) })
        })
    }
}
