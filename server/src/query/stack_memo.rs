//! Remembers one fact about each stack that a query meets, such as its origin, so that the query
//! need not keep the stacks in memory.

use foldhash::HashMap;
use heapgauge_model::{AppPackages, Stack};

use super::Result;
use super::scan::Instance;
use crate::store::{DROPPED, Id, Names, Snapshot};

/// The memo is emptied when it holds this many stacks, and its cache of function names at that many
/// names. Each limit is about 20 MiB.
const MOST_STACKS: usize = 800_000;
pub(super) const MOST_NAMES: usize = 150_000;

pub(super) struct StackMemo<Fact> {
    facts: HashMap<Id, Fact>,
    names: Names,
    /// The application's packages that the facts were worked out with. An instance with other
    /// packages can have other origins, so it empties the memo.
    app: AppPackages,
}

impl<Fact> Default for StackMemo<Fact> {
    fn default() -> Self {
        Self { facts: HashMap::default(), names: Names::default(), app: AppPackages::default() }
    }
}

impl<Fact> StackMemo<Fact> {
    /// Looks up each stack in `ids` that is not known yet, and remembers `fact_of` it.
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
