//! A temporary store, for commands that are given files and no server.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use heapgauge_intake::{Found, Importable, Input, Intake};
use heapgauge_model::{Batch, limits};
use heapgauge_server::{Config, DatabaseUrl, Local, Refusal, Server};
use heapgauge_terminal::{on_termination, printable};
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// A SQLite store in a temporary folder. The folder is deleted when this is dropped, or when the
/// process is interrupted.
pub struct TemporaryStore {
    local: Local,
    runtime: Runtime,
    folder: TempDir,
}

/// The outcome of importing one file.
#[derive(Default)]
pub struct Imported {
    /// The service that the file is stored under, which is named for the file.
    pub service: String,
    /// Why the file was not read to its end. The chunks before the damage are stored all the same.
    pub error: Option<anyhow::Error>,
    /// What was assumed, and what was left out.
    pub notes: Vec<String>,
}

impl TemporaryStore {
    pub fn new() -> anyhow::Result<Self> {
        let (folder, runtime) =
            (tempfile::Builder::new().prefix("heapgauge-").tempdir()?, Runtime::new()?);
        let path = folder.path().to_owned();
        on_termination(move || {
            let _ = std::fs::remove_dir_all(path);
            std::process::exit(1);
        })?;
        let local =
            runtime.block_on(Local::open(&database(&folder))).map_err(|error| anyhow!(error))?;
        Ok(Self { local, runtime, folder })
    }

    /// Stores each recording and each log as a service of its own, and prints what could not be read.
    pub fn import_all(&self, files: &[PathBuf], start_ns: Option<i64>) -> Vec<Imported> {
        let mut services = BTreeMap::<String, String>::new();
        let imported = self.import_as(files, start_ns, |importable| {
            let name = printable(importable.name());
            let name = name[..name.floor_char_boundary(limits::IDENTIFIER_BYTES - 20)].trim();
            let numbered = (2..).map(|number| format!("{name} ({number})").trim().to_owned());
            let is_free =
                |name: &String| !name.is_empty() && services.values().all(|other| other != name);
            let free =
                [name.to_owned()].into_iter().chain(numbered).find(is_free).unwrap_or_default();
            services.entry(importable.group_path().into()).or_insert(free).clone()
        });
        imported
            .iter()
            .flat_map(|file| &file.error)
            .for_each(|error| eprintln!("error: {error:#}"));
        imported
    }

    /// Stores all that a file or a folder holds as one service.
    pub fn import(&self, path: &Path, service: &str) -> anyhow::Result<()> {
        let imported = self.import_as(&[path.into()], None, |_| service.into());
        print_notes(&imported);
        imported.into_iter().find_map(|file| file.error).map_or(Ok(()), Err)
    }

    fn import_as(
        &self,
        files: &[PathBuf],
        start_ns: Option<i64>,
        mut name: impl FnMut(&Importable) -> String,
    ) -> Vec<Imported> {
        let mut all = Vec::<Imported>::new();
        let failure = |path: &str, cause: &dyn ToString| {
            anyhow!(printable(&cause.to_string())).context(printable(path))
        };
        Intake { start_ns, ..Intake::default() }.read(
            files.iter().cloned().map(Input::Path),
            |found| {
                match found {
                    Found::Skipped(path, what) => eprintln!("skipped {}: {what}", printable(&path)),
                    Found::Failed(path, cause) => all.push(Imported {
                        error: Some(failure(&path, &cause)),
                        ..Imported::default()
                    }),
                    Found::Importable(importable) => {
                        let (service, path) = (name(&importable), importable.path.clone());
                        let mut import = importable.import(service.clone(), BTreeMap::new());
                        let stored = import.try_for_each(|batches| {
                            batches?.iter().try_for_each(|batch| self.store(batch))
                        });
                        let error = stored.err().map(|cause| failure(&path, &cause));
                        let notes =
                            import.contents().notes.iter().map(|note| printable(note)).collect();
                        match all.iter_mut().find(|other| other.service == service) {
                            Some(other) => other.error = other.error.take().or(error),
                            None => all.push(Imported { service, error, notes }),
                        }
                    }
                }
                ControlFlow::Continue(())
            },
        );
        all
    }

    pub fn store(&self, batch: &Batch) -> anyhow::Result<()> {
        self.runtime.block_on(self.local.store(batch)).map_err(|error| anyhow!(error))
    }

    pub fn answer(&self, route: &str, parameters: &str) -> Result<Vec<u8>, Refusal> {
        self.runtime.block_on(self.local.answer(route, parameters))
    }

    /// Serves the store on a free port of this machine, until the process is interrupted.
    pub fn serve(&self, announce: impl FnOnce(&str) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let config = Config::new((Ipv4Addr::LOCALHOST, 0).into(), database(&self.folder));
        let server = self.runtime.block_on(Server::bind(config))?;
        announce(&format!("http://{}", server.address()))?;
        Ok(self.runtime.block_on(server.run(std::future::pending()))?)
    }
}

fn database(folder: &TempDir) -> DatabaseUrl {
    DatabaseUrl::sqlite(&folder.path().join("recordings.db"))
}

/// Prints the imports' notes on standard error, for commands whose own output has no place for
/// them.
pub fn print_notes(imported: &[Imported]) {
    for Imported { service, notes, .. } in imported {
        notes.iter().for_each(|note| eprintln!("{service}: {note}"));
    }
}

/// Fails if any of the files could not be read to its end.
pub fn ensure_whole(imported: &[Imported]) -> anyhow::Result<()> {
    let failed = imported.iter().filter(|file| file.error.is_some()).count();
    anyhow::ensure!(failed == 0, "{failed} of {} file(s) were not read whole", imported.len());
    Ok(())
}

/// Whether a path is named like a recording or a log, and so should not be overwritten. In `report
/// --html a.jfr b.jfr`, the user has forgotten the page's name and would lose `a.jfr`.
pub fn is_recording(path: &Path) -> bool {
    [".jfr", ".jfr.gz", ".log", ".log.gz"].iter().any(|end| path.to_string_lossy().ends_with(end))
}
