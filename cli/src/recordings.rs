//! A temporary store, for commands that are given files and no server.

use std::fs::File;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use heapgauge_agent::process::{on_termination, printable};
use heapgauge_model::{Batch, limits};
use heapgauge_server::{Config, DatabaseUrl, Local, Refusal, Server};
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// It is deleted when this is dropped, or the process is interrupted.
pub struct Recordings {
    local: Local,
    runtime: Runtime,
    folder: TempDir,
}

/// A file, and what became of it.
pub struct Imported {
    /// The service that it is stored under, which is its name.
    pub service: String,
    /// After an error, its whole chunks before the damage are there.
    pub error: Option<anyhow::Error>,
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
        let local =
            runtime.block_on(Local::open(&database(&folder))).map_err(|error| anyhow!(error))?;
        Ok(Self { local, runtime, folder })
    }

    /// Stores each file as a service of its own, and prints what could not be read.
    pub fn import_all(&self, files: &[PathBuf]) -> Vec<Imported> {
        let mut imported = Vec::<Imported>::new();
        for path in files {
            let name = printable(&path.file_name().unwrap_or_default().to_string_lossy());
            let name = name[..name.floor_char_boundary(limits::IDENTIFIER_BYTES - 20)].trim();
            let numbered = (2..).map(|number| format!("{name} ({number})").trim().to_owned());
            let is_free = |name: &String| {
                !name.is_empty() && imported.iter().all(|other| other.service != *name)
            };
            let service =
                [name.to_owned()].into_iter().chain(numbered).find(is_free).unwrap_or_default();
            let error = self.import(path, &service).err();
            error.iter().for_each(|error| eprintln!("error: {error:#}"));
            imported.push(Imported { service, error });
        }
        imported
    }

    pub fn import(&self, path: &Path, service: &str) -> anyhow::Result<()> {
        let import = || {
            let imported =
                self.runtime.block_on(self.local.import(File::open(path)?, service.into()));
            imported.map_err(|error| anyhow!(error.to_string()))
        };
        import().with_context(|| printable(&path.to_string_lossy()))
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

/// Fails if any of the files could not be read to its end.
pub fn ensure_whole(imported: &[Imported]) -> anyhow::Result<()> {
    let failed = imported.iter().filter(|file| file.error.is_some()).count();
    anyhow::ensure!(failed == 0, "{failed} of {} file(s) were not read whole", imported.len());
    Ok(())
}

/// Whether a file is named as a recording. Writing to one is an easy slip, as in `report --html a.jfr b.jfr`.
pub fn is_recording(path: &Path) -> bool {
    [".jfr", ".jfr.gz"].iter().any(|end| path.to_string_lossy().ends_with(end))
}
