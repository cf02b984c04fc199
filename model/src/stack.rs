//! Call stacks, identified by their content.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use xxhash_rust::xxh3::xxh3_64;

use crate::{Name, limits};

/// A call stack, innermost frame first. Cloning, hashing and comparing are O(1).
///
/// An empty stack stands for one that the source did not record.
#[derive(Clone, Debug)]
pub struct Stack(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    id: u64,
    frames: Frames,
    truncated: bool,
}

#[derive(Debug)]
enum Frames {
    Listed(Box<[Frame]>),
    /// Indexes into a batch's list of frames, which are copied out only on demand. A server has
    /// already stored nearly every stack that it is sent, and needs only the ids of those.
    Indexed {
        table: Arc<[Frame]>,
        indexes: Vec<u32>,
        listed: OnceLock<Box<[Frame]>>,
    },
}

/// One call in a [`Stack`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The function, as `package.Class.method`.
    pub function: Name,
    /// The source line, or 0 if it is unknown.
    pub line: u32,
}

impl Stack {
    /// Makes a stack. `truncated` says that the source left out the outermost frames; so does a
    /// stack deeper than [`limits::STACK_DEPTH`], which is cut.
    pub fn new(mut frames: Vec<Frame>, truncated: bool) -> Self {
        let truncated = truncated || frames.len() > limits::STACK_DEPTH;
        frames.truncate(limits::STACK_DEPTH);
        let id = Self::id_of(frames.iter().map(Frame::ids), truncated);
        Self(Arc::new(Inner { id, frames: Frames::Listed(frames.into()), truncated }))
    }

    /// The stack whose frames are these entries of `table`. The frames are copied only if they are
    /// asked for. The caller must have checked that the indexes are in range, and no more than
    /// [`limits::STACK_DEPTH`].
    #[doc(hidden)]
    pub fn in_table(table: Arc<[Frame]>, indexes: Vec<u32>, truncated: bool) -> Self {
        let id = Self::id_of(indexes.iter().map(|&index| table[index as usize].ids()), truncated);
        let frames = Frames::Indexed { table, indexes, listed: OnceLock::new() };
        Self(Arc::new(Inner { id, frames, truncated }))
    }

    /// The id that a stack of these function ids and lines would have. A reader can then reuse a
    /// stack that it has already made.
    pub fn id_of(frames: impl ExactSizeIterator<Item = (u64, u32)>, truncated: bool) -> u64 {
        let truncated = truncated || frames.len() > limits::STACK_DEPTH;
        let mut content = vec![u8::from(truncated); 1 + 12 * frames.len().min(limits::STACK_DEPTH)];
        for (bytes, (function, line)) in content[1..].chunks_exact_mut(12).zip(frames) {
            bytes[..8].copy_from_slice(&function.to_le_bytes());
            bytes[8..].copy_from_slice(&line.to_le_bytes());
        }
        xxh3_64(&content)
    }

    /// The hash of the content. Databases store it, so it must never change.
    #[inline]
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// The frames, innermost first.
    pub fn frames(&self) -> &[Frame] {
        match &self.0.frames {
            Frames::Listed(frames) => frames,
            Frames::Indexed { table, indexes, listed } => listed.get_or_init(|| {
                indexes.iter().map(|&index| table[index as usize].clone()).collect()
            }),
        }
    }

    /// Whether the outermost frames are missing.
    pub fn is_truncated(&self) -> bool {
        self.0.truncated
    }
}

impl Frame {
    fn ids(&self) -> (u64, u32) {
        (self.function.id(), self.line)
    }
}

impl Default for Stack {
    fn default() -> Self {
        Self::new(Vec::new(), false)
    }
}

impl PartialEq for Stack {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Stack {}

impl Hash for Stack {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.id());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(function: &str, line: u32) -> Frame {
        Frame { function: function.into(), line }
    }

    #[test]
    fn order_line_and_truncation_all_tell_stacks_apart() {
        let stack = Stack::new(vec![frame("a", 1), frame("b", 2)], false);
        assert_eq!(stack, Stack::new(vec![frame("a", 1), frame("b", 2)], false));
        assert_ne!(stack, Stack::new(vec![frame("b", 2), frame("a", 1)], false));
        assert_ne!(stack, Stack::new(vec![frame("a", 1), frame("b", 3)], false));
        assert_ne!(stack, Stack::new(vec![frame("a", 1), frame("b", 2)], true));
    }

    #[test]
    fn a_stack_past_the_limit_keeps_its_innermost_frames_and_says_so() {
        let stack = Stack::new((0..3000).map(|line| frame("f", line)).collect(), false);
        assert!(stack.is_truncated());
        assert_eq!(stack.frames().last().unwrap().line, 2047);
    }
}
