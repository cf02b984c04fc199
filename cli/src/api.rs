//! Asks the HTTP API: a server's, or that of a temporary store in this process.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, anyhow};
use heapgauge_agent::process::{on_termination, printable};
use heapgauge_server::{DatabaseUrl, Local};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::remote::Remote;

/// The most rows that the API gives.
pub const ALL_ROWS: usize = 10_000;

pub enum Api {
    Remote(Remote),
    Local(Recordings),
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

impl Api {
    pub fn get<Answer: DeserializeOwned>(
        &self,
        route: &str,
        query: &Query,
    ) -> anyhow::Result<Answer> {
        serde_json::from_slice(&self.get_bytes(route, query)?)
            .context("the answer is not a heapgauge server's")
    }

    pub fn get_bytes(&self, route: &str, query: &Query) -> anyhow::Result<Vec<u8>> {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&query.0).finish();
        let path = format!("/api/v1/{route}?{query}");
        let (status, body) = match self {
            Self::Remote(server) => server.get(&path)?,
            Self::Local(recordings) => recordings
                .runtime
                .block_on(recordings.local.get(&path))
                .map_err(|error| anyhow!(error))?,
        };
        if status == 200 {
            return Ok(body);
        }
        Err(match serde_json::from_slice(&body) {
            Ok(Problem { detail, parameter: Some(name) }) => {
                let cause = detail.strip_prefix(&format!("{name}:")).unwrap_or(&detail).to_owned();
                BadFlag { flag: name.replace('_', "-"), cause }.into()
            }
            Ok(Problem { detail, .. }) if status == 401 => {
                anyhow!("{detail}; pass it with --token")
            }
            Ok(Problem { detail, .. }) => anyhow!("the server answered {status}: {detail}"),
            Err(_) => anyhow!("the server answered {status}"),
        })
    }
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
