//! Remembers one fact about each stack that a query meets, so that it holds no stacks.

use foldhash::HashMap;
use heapgauge_model::{AppPackages, Stack};

use super::Result;
use super::scan::Instance;
use crate::store::{DROPPED, Id, Names, Snapshot};

/// It starts again at so many stacks, or names of functions. That is about 20 MiB of each.
const MOST_STACKS: usize = 800_000;
pub(super) const MOST_NAMES: usize = 150_000;

pub(super) struct StackMemo<Fact> {
    facts: HashMap<Id, Fact>,
    names: Names,
    /// What the facts take the application to be.
    app: AppPackages,
}

impl<Fact> Default for StackMemo<Fact> {
    fn default() -> Self {
        Self { facts: HashMap::default(), names: Names::default(), app: AppPackages::default() }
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
        if self.facts.len() > MOST_STACKS || self.app != instance.app {
            self.facts.clear();
            self.app = instance.app.clone();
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
