//! Names and stacks, stored once for each service under the hash of their content.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use foldhash::{HashMap, HashSet};
use heapgauge_model::{Frame, Name, Records, Stack};

use super::transaction::{Transaction, values};
use super::{Id, Result, Snapshot, StoreError, block};

/// The cache starts again at this size, about 17 MiB.
const MOST_KNOWN: usize = 900_000;

/// Remembers which names and stacks are in the database, since every batch repeats its own.
#[derive(Default)]
pub(super) struct Known(Mutex<HashSet<(Id, u64)>>);

/// The names and stacks of one batch that may not be in the database, in the order of their ids.
pub(super) struct Unknown<'a> {
    service_id: Id,
    names: BTreeMap<u64, &'a Name>,
    stacks: BTreeMap<u64, Vec<u8>>,
}

impl Known {
    pub(super) fn unknown_in<'a>(&self, service_id: Id, records: &'a Records) -> Unknown<'a> {
        let mut names: HashSet<&Name> = HashSet::default();
        let mut stacks: HashSet<&Stack> = HashSet::default();
        for record in &records.allocations {
            names.extend([&record.class, &record.thread]);
            stacks.insert(&record.stack);
        }
        for wait in &records.locks {
            names.extend([&wait.class, &wait.thread].into_iter().chain(&wait.owner));
            stacks.insert(&wait.stack);
        }
        names.extend(records.exact.iter().flat_map(|count| [&count.site, &count.class]));

        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        stacks.retain(|stack| !known.contains(&(service_id, stack.id())));
        names.extend(stacks.iter().flat_map(|stack| stack.frames()).map(|frame| &frame.function));
        names.retain(|name| !known.contains(&(service_id, name.id())));
        drop(known);

        Unknown {
            service_id,
            names: names.into_iter().map(|name| (name.id(), name)).collect(),
            stacks: stacks
                .into_iter()
                .map(|stack| (stack.id(), block::encode_stack(stack)))
                .collect(),
        }
    }

    /// Call this only once they are committed.
    pub(super) fn learn(&self, stored: Unknown<'_>) {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if known.len() + stored.names.len() + stored.stacks.len() > MOST_KNOWN {
            known.clear();
        }
        let ids = stored.names.into_keys().chain(stored.stacks.into_keys());
        known.extend(ids.map(|id| (stored.service_id, id)));
    }
}

impl Unknown<'_> {
    pub(super) async fn insert(&self, tx: &mut Transaction) -> Result<()> {
        let service_id = self.service_id;
        let names =
            self.names.iter().map(|(id, name)| values![service_id, *id as Id, name.as_str()]);
        let names: Vec<_> = names.collect();
        tx.insert("INSERT INTO names (service_id, name_id, name)", &names).await?;
        let stacks =
            self.stacks.iter().map(|(id, frames)| values![service_id, *id as Id, &**frames]);
        let stacks: Vec<_> = stacks.collect();
        tx.insert("INSERT INTO stacks (service_id, stack_id, frames)", &stacks).await?;
        Ok(())
    }
}

/// The names that one answer has looked up so far.
#[derive(Default)]
pub(crate) struct Names(HashMap<Id, Name>);

impl Names {
    pub(crate) fn get(&self, id: Id) -> Result<&Name> {
        self.0.get(&id).ok_or_else(|| StoreError::Unreadable(format!("name {id} is missing")))
    }
}

impl Snapshot {
    /// Adds these ids to `names`.
    pub(crate) async fn load_names(
        &mut self,
        service_id: Id,
        mut ids: Vec<Id>,
        names: &mut Names,
    ) -> Result<()> {
        ids.retain(|id| !names.0.contains_key(id));
        ids.sort_unstable();
        ids.dedup();
        let select = "SELECT name_id, name FROM names WHERE service_id = $1 AND name_id";
        let rows: Vec<(Id, String)> = self.0.fetch_by_id(select, service_id, &ids).await?;
        names.0.extend(rows.into_iter().map(|(id, name)| (id, Name::new(&name))));
        Ok(())
    }

    /// Visits the stacks with these distinct ids, holding few in memory at a time.
    pub(crate) async fn for_each_stack(
        &mut self,
        service_id: Id,
        ids: &[Id],
        names: &mut Names,
        mut visit: impl FnMut(Id, Stack),
    ) -> Result<()> {
        let select = "SELECT stack_id, frames FROM stacks WHERE service_id = $1 AND stack_id";
        for page in ids.chunks(1024) {
            let rows: Vec<(Id, Vec<u8>)> = self.0.fetch_by_id(select, service_id, page).await?;
            if rows.len() < page.len() {
                return Err(StoreError::unreadable("a stack is missing"));
            }
            let stacks = rows.iter().map(|(id, frames)| Ok((*id, block::decode_stack(frames)?)));
            let stacks = stacks.collect::<Result<Vec<_>>>()?;
            let functions = stacks.iter().flat_map(|(_, stack)| stack.functions.clone()).collect();
            self.load_names(service_id, functions, names).await?;
            for (id, stack) in stacks {
                let frames =
                    (stack.functions.into_iter().zip(stack.lines)).map(|(function, line)| {
                        Ok(Frame { function: names.get(function)?.clone(), line })
                    });
                visit(id, Stack::new(frames.collect::<Result<_>>()?, stack.truncated));
            }
        }
        Ok(())
    }
}
