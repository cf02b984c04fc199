//! Shared text that is identified by its content.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use crate::limits;

/// The name of a class, function, thread or event. Cloning, hashing and comparing are O(1).
#[derive(Clone)]
pub struct Name(Arc<Inner>);

struct Inner {
    id: u64,
    text: Box<str>,
}

impl Name {
    /// Makes a name from any text.
    ///
    /// Text past [`limits::NAME_BYTES`] is cut and ends in `…`. NUL, which Postgres cannot store,
    /// becomes U+FFFD.
    pub fn new(text: &str) -> Self {
        text.to_owned().into()
    }

    /// The hash of the text. Databases store it, so it must never change.
    #[inline]
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// The text.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0.text
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Name {
    fn from(mut text: String) -> Self {
        if text.as_bytes().contains(&0) {
            text = text.replace('\0', "\u{fffd}");
        }
        if text.len() > limits::NAME_BYTES {
            text.truncate(text.floor_char_boundary(limits::NAME_BYTES - '…'.len_utf8()));
            text.push('…');
        }
        Self(Arc::new(Inner { id: xxh3_64(text.as_bytes()), text: text.into() }))
    }
}

impl PartialEq for Name {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Name {}

impl Hash for Name {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.id());
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_is_the_published_xxh3_hash() {
        assert_eq!(Name::new("").id(), 0x2d06_8005_38d3_94c2);
    }

    #[test]
    fn long_text_is_cut_between_characters_and_then_stays_as_it_is() {
        let name = Name::new(&"é".repeat(2000));
        assert_eq!(name.as_str(), "é".repeat(510) + "…");
        assert_eq!(Name::new(name.as_str()), name);
    }

    #[test]
    fn nul_is_replaced() {
        assert_eq!(Name::new("a\0b").as_str(), "a\u{fffd}b");
    }
}
