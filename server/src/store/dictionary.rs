//! Names and stacks, stored once for each service under the hash of their content.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use foldhash::{HashMap, HashSet};
use heapgauge_model::{Frame, Name, Records, Stack};

use super::services::Service;
use super::transaction::{Transaction, values};
use super::{DROPPED, Id, Result, Snapshot, StoreError, block};

/// The cache is emptied when it holds this many ids, which take about 18 MiB.
const MOST_KNOWN: usize = 1_500_000;

/// Remembers which names and stacks the database holds for each service's present epoch. Every
/// batch repeats the ones that it uses, and writing them all again each time would be wasted work.
#[derive(Default)]
pub(super) struct KnownIds(Mutex<HashMap<Service, HashSet<Id>>>);

/// The names and stacks of one batch that [`KnownIds`] lacks. They are sorted by id, so that all
/// transactions lock their rows in the same order and cannot deadlock.
pub(super) struct NewEntries<'a> {
    service: Service,
    names: BTreeMap<Id, &'a Name>,
    stacks: BTreeMap<Id, Vec<u8>>,
}

impl KnownIds {
    pub(super) fn new_entries_in<'a>(
        &self,
        service: Service,
        records: &'a Records,
    ) -> NewEntries<'a> {
        let mut names: HashSet<&Name> = HashSet::default();
        let mut stacks: HashSet<&Stack> = HashSet::default();
        for record in &records.allocations {
            names.extend([&record.class, &record.thread]);
            stacks.insert(&record.stack);
        }
        for event in &records.timed {
            names.extend(event.names());
            stacks.extend(&event.stack);
        }
        names.extend(records.exact.iter().flat_map(|count| [&count.site, &count.class]));

        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let ids = known.get(&service);
        let is_new = |id: u64| !ids.is_some_and(|ids| ids.contains(&(id as Id)));
        stacks.retain(|stack| is_new(stack.id()));
        names.extend(stacks.iter().flat_map(|stack| stack.frames()).map(|frame| &frame.function));
        names.retain(|name| is_new(name.id()));
        drop(known);

        NewEntries {
            service,
            names: names.into_iter().map(|name| (name.id() as Id, name)).collect(),
            stacks: stacks
                .into_iter()
                .map(|stack| (stack.id() as Id, block::encode_stack(stack)))
                .collect(),
        }
    }

    /// Remembers that these names and stacks are stored. Call this only after their transaction has
    /// committed. If it rolled back, later batches would skip names that the database lacks.
    pub(super) fn learn(&self, NewEntries { service, names, stacks }: NewEntries<'_>) {
        if names.is_empty() && stacks.is_empty() {
            return;
        }
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.retain(|other, _| other.id != service.id || other.epoch >= service.epoch);
        if known.values().map(HashSet::len).sum::<usize>() > MOST_KNOWN {
            known.clear();
        }
        known.entry(service).or_default().extend(names.into_keys().chain(stacks.into_keys()));
    }
}

impl NewEntries<'_> {
    /// Stores the names and stacks. Those that are already stored are marked as used in this epoch,
    /// so that retention keeps them.
    pub(super) async fn insert(&self, tx: &mut Transaction) -> Result<()> {
        let Service { id: service_id, epoch } = self.service;
        let names: Vec<_> = (self.names.iter())
            .map(|(id, name)| values![service_id, *id, name.as_str(), epoch])
            .collect();
        let renew = "(service_id, name_id) DO UPDATE SET epoch = excluded.epoch
                     WHERE names.epoch < excluded.epoch";
        tx.upsert("INSERT INTO names (service_id, name_id, name, epoch)", &names, renew).await?;

        let stacks: Vec<_> = (self.stacks.iter())
            .map(|(id, frames)| values![service_id, *id, &**frames, epoch])
            .collect();
        let renew = "(service_id, stack_id) DO UPDATE SET epoch = excluded.epoch
                     WHERE stacks.epoch < excluded.epoch";
        let insert = "INSERT INTO stacks (service_id, stack_id, frames, epoch)";
        tx.upsert(insert, &stacks, renew).await.map(drop)
    }
}

/// The names that one answer has looked up so far.
#[derive(Default)]
pub(crate) struct Names(HashMap<Id, Name>);

impl Names {
    pub(crate) fn insert(&mut self, name: &Name) {
        self.0.entry(name.id() as Id).or_insert_with(|| name.clone());
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn get(&self, id: Id) -> Result<&Name> {
        self.0.get(&id).ok_or_else(|| StoreError::Unreadable(format!("name {id} is missing")))
    }
}

impl Snapshot {
    /// Looks up the names with these ids, and adds them to `names`.
    pub(crate) async fn load_names(
        &mut self,
        service_id: Id,
        mut ids: Vec<Id>,
        names: &mut Names,
    ) -> Result<()> {
        ids.retain(|id| *id != DROPPED && !names.0.contains_key(id));
        ids.sort_unstable();
        ids.dedup();
        let select = "SELECT name FROM names WHERE service_id = $1 AND name_id";
        let rows: Vec<(Id, String)> = self.tx.fetch_by_id(select, service_id, &ids).await?;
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
        let select = "SELECT frames FROM stacks WHERE service_id = $1 AND stack_id";
        for page in ids.chunks(1024) {
            let rows: Vec<(Id, Vec<u8>)> = self.tx.fetch_by_id(select, service_id, page).await?;
            if rows.len() < page.len() {
                return Err(StoreError::unreadable("a stack is missing"));
            }
            let stacks = rows.iter().map(|(id, frames)| Ok((*id, block::decode_stack(frames)?)));
            let stacks = stacks.collect::<Result<Vec<_>>>()?;
            let functions = stacks.iter().flat_map(|(_, stack)| &stack.functions);
            let functions = functions.filter(|id| !names.0.contains_key(id)).copied().collect();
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
