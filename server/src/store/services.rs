//! Services and their epochs.
//!
//! An *epoch* is a numbered period of a service's life. Ingest marks each name and stack with the
//! epoch, once in each epoch, and retention deletes those whose mark is older than any stored hour.
//! A batch commits only while its epoch is still the service's current one. Otherwise it could skip
//! a name that retention was just deleting, and store a block that refers to nothing. Deleting a
//! service ends its epoch too, so batches under way cannot add to it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;

use super::database::Database;
use super::transaction::{Transaction, values};
use super::{Id, Result, Snapshot, now_ns};

/// The cache is emptied when it holds this many services.
const MOST_CACHED: usize = 10_000;

/// A service in one of its epochs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Service {
    pub id: Id,
    pub epoch: i64,
}

/// Caches services by name. An entry can be out of date; [`Service::is_current`] detects that
/// before a batch commits.
#[derive(Default)]
pub(super) struct ServiceCache(Mutex<HashMap<String, Service>>);

impl ServiceCache {
    /// Finds a service, and creates it if need be. This uses a transaction of its own, because
    /// `services` is not distributed by service, and a batch's transaction must stay on one shard.
    pub(super) async fn find(&self, database: &Database, name: &str) -> Result<Service> {
        if let Some(service) = self.cache().get(name) {
            return Ok(*service);
        }
        let mut tx = database.begin_write().await?;
        let create = "INSERT INTO services (name) VALUES ($1)
                      ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING service_id";
        let (id,) = tx.fetch_one(create, &values![name]).await?;
        let begin = "INSERT INTO epochs (service_id, epoch, began_ns) VALUES ($1, 0, $2)
                     ON CONFLICT (service_id) DO UPDATE SET epoch = epochs.epoch RETURNING epoch";
        let (epoch,) = tx.fetch_one(begin, &values![id, now_ns()]).await?;
        tx.commit().await?;

        let mut cache = self.cache();
        if cache.len() >= MOST_CACHED {
            cache.clear();
        }
        cache.insert(name.to_owned(), Service { id, epoch });
        Ok(Service { id, epoch })
    }

    pub(super) fn forget(&self, name: &str) {
        self.cache().remove(name);
    }

    fn cache(&self) -> MutexGuard<'_, HashMap<String, Service>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Service {
    /// Whether this is still the service's epoch. If so, the row is now locked, and the epoch
    /// cannot end before the transaction does.
    pub(super) async fn is_current(self, tx: &mut Transaction) -> Result<bool> {
        let lock = "UPDATE epochs SET epoch = epoch WHERE service_id = $1 AND epoch = $2";
        Ok(tx.change(lock, &values![self.id, self.epoch]).await? == 1)
    }

    /// Begins the next epoch. Returns `None` if another server has already begun it.
    pub(super) async fn next_epoch(self, database: &Database) -> Result<Option<Self>> {
        let next = "UPDATE epochs SET epoch = epoch + 1, began_ns = $3
                    WHERE service_id = $1 AND epoch = $2";
        let mut tx = database.begin_write().await?;
        let began = tx.change(next, &values![self.id, self.epoch, now_ns()]).await? == 1;
        tx.commit().await?;
        Ok(began.then_some(Self { epoch: self.epoch + 1, ..self }))
    }
}

/// Hides a service from every query and batch, and gives its id. Retention then removes its rows.
pub(super) async fn mark_deleted(database: &Database, name: &str) -> Result<Option<Id>> {
    let mut tx = database.begin_write().await?;
    let delete = "DELETE FROM services WHERE name = $1 RETURNING service_id";
    let Some((id,)) = tx.fetch_optional(delete, &values![name]).await? else { return Ok(None) };
    tx.execute("UPDATE epochs SET epoch = epoch + 1 WHERE service_id = $1", &values![id]).await?;
    tx.commit().await?;
    Ok(Some(id))
}

impl Snapshot {
    /// The id and name of one service, or of all.
    pub(crate) async fn services(&mut self, name: Option<&str>) -> Result<Vec<(Id, String)>> {
        match name {
            None => {
                let select = "SELECT service_id, name FROM services ORDER BY service_id";
                self.tx.fetch_all(select, &[]).await
            }
            Some(name) => {
                let select = "SELECT service_id, name FROM services WHERE name = $1";
                self.tx.fetch_all(select, &values![name]).await
            }
        }
    }
}
