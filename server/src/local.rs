//! A store without a port, for commands that need no server. This is not part of the library's API.

use std::path::Path;

use heapgauge_model::{Batch, TimedKind};

use crate::http::params::{NoParams, Params, RowParams};
use crate::http::questions::{
    AllocationParams, CounterParams, CpuParams, DiffParams, EventParams, FlameParams, Flames,
    InstanceParams, LiveParams, LockParams, SeriesParams, TimedParams,
};
use crate::http::reply::RowAnswer;
use crate::query::{QueryError, findings, instances, mmu};
use crate::store::{Arrival, Store};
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

    /// Stores one batch.
    pub async fn store(&self, batch: &Batch) -> Result<(), Error> {
        let checked = heapgauge_proto::decode(heapgauge_proto::encode(batch))?;
        Ok(self.store.ingest(&checked, Arrival { live: false, clock_skew_s: 0 }).await.map(drop)?)
    }

    /// Runs the query that a route of the API would, and gives the same bytes.
    pub async fn answer(&self, route: &str, parameters: &str) -> Result<Vec<u8>, Refusal> {
        let store = &self.store;
        macro_rules! rows {
            ($params:ident: $type:ty => $query:expr) => {{
                let $params = <$type>::parse(parameters)?;
                let format = $params.format;
                $query.await?.to_bytes(format)
            }};
            ($type:ty $(, $kind:ident)?) => {
                rows!(params: $type => params.answer(store $(, TimedKind::$kind)?))
            };
        }
        type Plain = RowParams<NoParams>;
        type Timed = RowParams<TimedParams, true>;
        Ok(match route {
            "services" => rows!(all: Plain => instances::services(store, &all.filter, all.limit)),
            "findings" => rows!(all: Plain => findings::query(store, &all.filter, all.limit)),
            "gc/mmu" => rows!(all: Plain => mmu::query(store, &all.filter, all.limit)),
            "instances" => rows!(RowParams<InstanceParams>),
            "counters" => rows!(RowParams<CounterParams>),
            "allocations" => rows!(RowParams<AllocationParams, true>),
            "allocations/diff" => rows!(RowParams<DiffParams, true>),
            "cpu" => rows!(RowParams<CpuParams, true>),
            "live" => rows!(RowParams<LiveParams, true>),
            "locks" => rows!(RowParams<LockParams, true>),
            "series" => rows!(RowParams<SeriesParams, true>),
            "events" => rows!(RowParams<EventParams, true>),
            "gc/pauses" => rows!(Timed, Pause),
            "gc/cycles" => rows!(Timed, Cycle),
            "gc/phases" => rows!(Timed, Phase),
            "gc/stalls" => rows!(Timed, Stall),
            "safepoints" => rows!(Timed, Safepoint),
            "trims" => rows!(Timed, Trim),
            "flamegraph" => match Params::<FlameParams>::parse(parameters)?.answer(store).await? {
                Flames::Graph(graph) => serde_json::json!(graph).to_string().into(),
                Flames::Folded(text) => text.into(),
                Flames::Pprof(file) => file,
            },
            _ => {
                return Err(Refusal {
                    detail: format!("there is no route {route}"),
                    parameter: None,
                });
            }
        })
    }
}
