//! Remembers one fact about each stack that a query meets, so that it holds no stacks.

use foldhash::{HashMap, HashSet};
use heapgauge_model::{Frame, Name, Stack};

use super::Result;
use super::grouping::{Site, UNKNOWN};
use super::scan::Instance;
use crate::store::{DROPPED, Id, Names, Snapshot};

/// It starts again at so many stacks, or names of functions. That is about 20 MiB of each.
const MOST_STACKS: usize = 800_000;
const MOST_NAMES: usize = 150_000;

pub(super) struct StackMemo<Fact> {
    facts: HashMap<Id, Fact>,
    names: Names,
}

impl<Fact> Default for StackMemo<Fact> {
    fn default() -> Self {
        Self { facts: HashMap::default(), names: Names::default() }
    }
}

impl<Fact> StackMemo<Fact> {
    /// Looks up those of a block's stacks that it does not know.
    pub(super) async fn learn(
        &mut self,
        snapshot: &mut Snapshot,
        instance: &Instance,
        mut ids: Vec<Id>,
        mut fact_of: impl FnMut(&Stack) -> Fact,
    ) -> Result<()> {
        if self.facts.len() > MOST_STACKS {
            self.facts.clear();
        }
        if self.names.len() > MOST_NAMES {
            self.names = Names::default();
        }
        self.facts.entry(DROPPED).or_insert_with(|| fact_of(&Stack::default()));
        ids.dedup();
        ids.retain(|id| !self.facts.contains_key(id));
        ids.sort_unstable();
        ids.dedup();
        let learn = |id, stack| drop(self.facts.insert(id, fact_of(&stack)));
        Ok(snapshot.for_each_stack(instance.row.service_id, &ids, &mut self.names, learn).await?)
    }

    /// The stack must be one of those that were last given to [`Self::learn`].
    #[inline]
    pub(super) fn get(&self, stack: Id) -> &Fact {
        &self.facts[&stack]
    }
}

/// The key of the row that each stack goes to.
pub(super) struct Sites {
    memo: StackMemo<Name>,
    /// One copy of each key.
    keys: HashSet<Name>,
    choose: fn(&Stack) -> Option<&Frame>,
    with_line: bool,
}

impl Sites {
    /// `choose` picks the frame that is to blame.
    pub(super) fn new(choose: fn(&Stack) -> Option<&Frame>, with_line: bool) -> Self {
        Self { memo: StackMemo::default(), keys: HashSet::default(), choose, with_line }
    }

    pub(super) async fn learn(
        &mut self,
        snapshot: &mut Snapshot,
        instance: &Instance,
        ids: Vec<Id>,
    ) -> Result<()> {
        let Self { memo, keys, choose, with_line } = self;
        if keys.len() > MOST_NAMES {
            keys.clear();
        }
        let key_of = |stack: &Stack| {
            let key = match choose(stack) {
                None => UNKNOWN.into(),
                Some(frame) if !*with_line => return frame.function.clone(),
                frame => Name::from(Site { frame, with_line: true }.to_string()),
            };
            keys.insert(key.clone());
            keys.get(&key).cloned().unwrap_or(key)
        };
        memo.learn(snapshot, instance, ids, key_of).await
    }

    #[inline]
    pub(super) fn of(&self, stack: Id) -> &Name {
        self.memo.get(stack)
    }
}
