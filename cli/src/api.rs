//! Asks a server over HTTP, or the queries of a temporary store in this process.

use std::fmt;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, anyhow};
use heapgauge_agent::process::{on_termination, printable};
use heapgauge_model::TimedKind;
use heapgauge_server::answers::{Allocations, Diff, DurationRow, Findings, Services, Summary};
use heapgauge_server::{DatabaseUrl, Local, Refusal};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::remote::Remote;

/// The most rows that the API gives.
pub const ALL_ROWS: usize = 10_000;

pub enum Api {
    Remote(Remote),
    Local(Box<Recordings>),
}

/// Recordings in a store that is deleted when this is dropped, or the process is interrupted.
pub struct Recordings {
    local: Local,
    runtime: Runtime,
    _folder: TempDir,
}

/// The parameters of a request.
#[derive(Clone, Default)]
pub struct Query(Vec<(&'static str, String)>);

/// The API refused the value of a flag.
#[derive(Debug, thiserror::Error)]
#[error("--{flag}:{cause}")]
pub struct BadFlag {
    flag: String,
    cause: String,
}

#[derive(Deserialize)]
struct Problem {
    detail: String,
    parameter: Option<String>,
}

impl Query {
    /// The same query with one more parameter, if that has a value.
    pub fn with(&self, name: &'static str, value: Option<impl ToString>) -> Self {
        let others = self.0.iter().filter(|(other, _)| *other != name || value.is_none()).cloned();
        Self(others.chain(value.as_ref().map(|value| (name, value.to_string()))).collect())
    }

    pub fn and(&self, name: &'static str, value: impl ToString) -> Self {
        self.with(name, Some(value))
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish())
    }
}

impl Api {
    pub fn services(&self, query: &Query) -> anyhow::Result<Services> {
        self.ask("services", query, Local::services)
    }

    pub fn findings(&self, query: &Query) -> anyhow::Result<Findings> {
        self.ask("findings", query, Local::findings)
    }

    pub fn allocations(&self, query: &Query) -> anyhow::Result<Allocations> {
        self.ask("allocations", query, Local::allocations)
    }

    pub fn diff(&self, query: &Query) -> anyhow::Result<Diff> {
        self.ask("allocations/diff", query, Local::diff)
    }

    pub fn timed(
        &self,
        (kind, route): (TimedKind, &str),
        query: &Query,
    ) -> anyhow::Result<Summary<DurationRow>> {
        self.ask(route, query, async |local, parameters| local.timed(kind, parameters).await)
    }

    pub fn locks(&self, query: &Query) -> anyhow::Result<Summary<DurationRow>> {
        self.ask("locks", query, Local::locks)
    }

    fn ask<Answer: DeserializeOwned>(
        &self,
        route: &str,
        query: &Query,
        locally: impl AsyncFnOnce(&Local, &str) -> Result<Answer, Refusal>,
    ) -> anyhow::Result<Answer> {
        match self {
            Self::Remote(server) => server.answer(route, query),
            Self::Local(recordings) => {
                let Recordings { local, runtime, .. } = &**recordings;
                runtime.block_on(locally(local, &query.to_string())).map_err(explain)
            }
        }
    }
}

impl Remote {
    pub fn answer<Answer: DeserializeOwned>(
        &self,
        route: &str,
        query: &Query,
    ) -> anyhow::Result<Answer> {
        serde_json::from_slice(&self.file(route, query)?)
            .context("the answer is not a heapgauge server's, or is an older one's")
    }

    pub fn file(&self, route: &str, query: &Query) -> anyhow::Result<Vec<u8>> {
        let (status, body) = self.get(&format!("/api/v1/{route}?{query}"))?;
        if status == 200 {
            return Ok(body);
        }
        Err(match serde_json::from_slice(&body) {
            Ok(Problem { detail, parameter: parameter @ Some(_) }) => {
                explain(Refusal { detail, parameter })
            }
            Ok(Problem { detail, .. }) if status == 401 => {
                anyhow!("{detail}; pass it with --token")
            }
            Ok(Problem { detail, .. }) => anyhow!("the server answered {status}: {detail}"),
            Err(_) => anyhow!("the server answered {status}"),
        })
    }
}

/// Names the flag that a parameter came from.
fn explain(Refusal { detail, parameter }: Refusal) -> anyhow::Error {
    let Some(name) = parameter else { return anyhow!(detail) };
    let cause = detail.strip_prefix(&format!("{name}:")).unwrap_or(&detail).to_owned();
    BadFlag { flag: name.replace('_', "-"), cause }.into()
}

impl Recordings {
    pub fn new() -> anyhow::Result<Self> {
        let (folder, runtime) =
            (tempfile::Builder::new().prefix("heapgauge-").tempdir()?, Runtime::new()?);
        let path = folder.path().to_owned();
        on_termination(move || {
            let _ = std::fs::remove_dir_all(path);
            std::process::exit(1);
        })?;
        let database = DatabaseUrl::sqlite(&folder.path().join("recordings.db"));
        let local = runtime.block_on(Local::open(&database)).map_err(|error| anyhow!(error))?;
        Ok(Self { local, runtime, _folder: folder })
    }

    /// Stores a file under `service`. After an error, its whole chunks before the damage are there.
    pub fn import(&self, path: &Path, service: &str) -> anyhow::Result<()> {
        let import = || {
            let imported =
                self.runtime.block_on(self.local.import(File::open(path)?, service.into()));
            imported.map_err(|error| anyhow!(error.to_string()))
        };
        import().with_context(|| printable(&path.to_string_lossy()))
    }
}
