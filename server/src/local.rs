//! A store without a port, for commands that need no server. This is not part of the library's API.

use std::io::Read;
use std::path::Path;

use heapgauge_model::TimedKind;

use crate::http::params::{Nothing, TableParams};
use crate::http::questions::{AllocationParams, DiffParams, LockParams, TimedParams};
use crate::query::answers::{Allocations, Diff, DurationRow, Findings, Services, Summary};
use crate::query::{QueryError, findings, instances};
use crate::store::Store;
use crate::upload::{Destination, upload};
use crate::{DatabaseUrl, Retention};

type Error = Box<dyn std::error::Error + Send + Sync>;

/// A store in this process.
pub struct Local {
    store: Store,
}

/// Why a question got no answer.
#[derive(Debug)]
pub struct Refusal {
    /// What is wrong, and what to try.
    pub detail: String,
    /// The parameter at fault.
    pub parameter: Option<String>,
}

impl From<QueryError> for Refusal {
    fn from(error: QueryError) -> Self {
        let detail = error.to_string();
        match error {
            QueryError::Parameter { name, .. } => Self { detail, parameter: Some(name) },
            QueryError::Store(_) => Self { detail, parameter: None },
        }
    }
}

impl Local {
    /// Opens a database.
    pub async fn open(database: &DatabaseUrl) -> Result<Self, Error> {
        Ok(Self { store: Store::open(database).await? })
    }

    /// Opens a database, but does not create one: a mistyped path must not pass for an empty store.
    pub async fn open_existing(database: &DatabaseUrl) -> Result<Self, Error> {
        database.file().map(Path::metadata).transpose()?;
        Self::open(database).await
    }

    /// Rolls up and expires all that is due.
    pub async fn sweep(&self, retention: &Retention) -> Result<(), Error> {
        while self.store.sweep(retention).await? {}
        Ok(())
    }

    /// Deletes a service and all its data. False if there is none of that name.
    pub async fn delete_service(&self, name: &str) -> Result<bool, Error> {
        Ok(self.store.delete_service(name).await?)
    }

    /// Copies a SQLite database to a new file.
    pub async fn back_up(&self, path: &Path) -> Result<(), Error> {
        Ok(self.store.back_up(path).await?)
    }

    /// Stores a recording, or its whole chunks before any damage.
    pub async fn import(
        &self,
        recording: impl Read + Send + 'static,
        service: String,
    ) -> Result<(), Error> {
        Ok(upload(
            &self.store,
            recording,
            Destination { service, ..Destination::default() },
            u64::MAX,
        )
        .await
        .map(drop)?)
    }
}

/// Each of these takes the parameters of its route, as a query string.
#[allow(missing_docs, reason = "each is named for its route")]
impl Local {
    pub async fn services(&self, parameters: &str) -> Result<Services, Refusal> {
        let TableParams { filter, limit, .. } = TableParams::<Nothing>::parse(parameters)?;
        Ok(instances::services(&self.store, &filter, limit).await?)
    }

    pub async fn findings(&self, parameters: &str) -> Result<Findings, Refusal> {
        let TableParams { filter, limit, .. } = TableParams::<Nothing>::parse(parameters)?;
        Ok(findings::query(&self.store, &filter, limit).await?)
    }

    pub async fn allocations(&self, parameters: &str) -> Result<Allocations, Refusal> {
        Ok(TableParams::<AllocationParams, true>::parse(parameters)?.answer(&self.store).await?)
    }

    pub async fn diff(&self, parameters: &str) -> Result<Diff, Refusal> {
        Ok(TableParams::<DiffParams, true>::parse(parameters)?.answer(&self.store).await?)
    }

    pub async fn timed(
        &self,
        kind: TimedKind,
        parameters: &str,
    ) -> Result<Summary<DurationRow>, Refusal> {
        Ok(TableParams::<TimedParams, true>::parse(parameters)?.answer(&self.store, kind).await?)
    }

    pub async fn locks(&self, parameters: &str) -> Result<Summary<DurationRow>, Refusal> {
        Ok(TableParams::<LockParams, true>::parse(parameters)?.answer(&self.store).await?)
    }
}
