//! The handle that sources deliver through.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use heapgauge_model::{Batch, Instance, InstanceError};

use crate::outbox::Outbox;
use crate::sender::Sender;
use crate::spool::{Spool, SpoolFile};
use crate::{Run, ServerUrl, Tally};

/// Spools batches and sends them from a thread of its own. It works while no server is up.
///
/// Dropping it stops the sending; whatever is still spooled waits for the next agent.
pub struct Agent {
    outbox: Arc<Outbox>,
    server: ServerUrl,
    spool: PathBuf,
    _sender: Sender,
}

/// Where an [`Agent`] sends, and where it keeps batches until then.
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// The server.
    pub server: ServerUrl,
    /// Sent to the server as a bearer token.
    pub token: Option<String>,
    /// A PEM file of the authorities to trust for an `https` server, in place of the system's.
    pub tls_ca: Option<PathBuf>,
    /// The spool's folder, which agents can share. By default each server has its own, under the
    /// user's state folder, so that batches left over from one run never go to another server.
    pub spool: Option<PathBuf>,
    /// The size past which the oldest batches are dropped and counted as lost.
    pub spool_limit_bytes: u64,
}

impl Config {
    /// The defaults for this server.
    pub fn new(server: ServerUrl) -> Self {
        Self { server, token: None, tls_ca: None, spool: None, spool_limit_bytes: 256 << 20 }
    }
}

/// Why an [`Agent`] could not start or deliver.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what each variant and field is")]
pub enum Error {
    #[error("there is no home folder to keep the spool in; name a folder with --spool")]
    NoSpoolFolder,
    #[error("cannot write to the spool in {}; name another folder with --spool", path.display())]
    Spool { path: PathBuf, source: io::Error },
    #[error("a token is one or more printable ASCII characters, with no spaces")]
    Token,
    #[error("cannot set up TLS: {0}")]
    Tls(String),
    #[error("cannot start the sending thread")]
    Thread(#[source] io::Error),
    #[error(
        "{server} did not acknowledge {batches} batch(es) in time ({cause}); they stay in {}, and \
         the next run on that spool, or `heapgauge-agent flush`, sends them",
        spool.display()
    )]
    Unacknowledged { server: String, batches: usize, cause: String, spool: PathBuf },
}

impl Agent {
    /// Opens the spool and starts to send what earlier agents left in it.
    pub fn start(config: Config) -> Result<Self, Error> {
        let default =
            || Some(dirs::state_dir()?.join("heapgauge").join(config.server.folder_name()));
        let path = config.spool.clone().or_else(default).ok_or(Error::NoSpoolFolder)?;
        let spool = Spool::open(&path, config.spool_limit_bytes)
            .map_err(|source| Error::Spool { path: path.clone(), source })?;
        let outbox = Arc::new(Outbox::new(spool));
        let sender = Sender::start(&config, outbox.clone())?;
        Ok(Self { outbox, server: config.server, spool: path, _sender: sender })
    }

    /// Begins the batches of a live instance.
    pub fn run(&self, instance: Instance) -> Result<Run, InstanceError> {
        instance.validate()?;
        Ok(Run::new(instance, self.outbox.clone()))
    }

    /// Sends a batch that [`Run::take_batches`] made, perhaps in an earlier process. The batch keeps
    /// its name, so the server ignores it if it has it already.
    pub fn resend(&self, batch: &Batch) {
        crate::run::spool_live(&self.outbox, batch);
    }

    /// The spool's folder. A source may keep its own state in a subfolder whose name is not a number.
    pub fn spool_folder(&self) -> &Path {
        &self.spool
    }

    /// Spools a batch that was read from a file.
    ///
    /// Unlike a live process, a file can be read later, so no older batch is dropped to make room.
    /// While the spool is full, this waits for the server for up to `patience`.
    pub fn send_recorded(&self, batch: &Batch, patience: Duration) -> Result<(), Error> {
        let file = SpoolFile::new(batch);
        if !self.outbox.wait_until(patience, |spool| spool.has_room_for(&file)) {
            return Err(self.unacknowledged());
        }
        let written = self.outbox.add(|spool| spool.push(&file));
        written.map_err(|source| Error::Spool { path: self.spool.clone(), source })
    }

    /// Waits until every spooled batch is acknowledged, and returns how many had each outcome.
    pub fn flush(&self, timeout: Duration) -> Result<Tally, Error> {
        if !self.outbox.wait_until(timeout, |spool| spool.len() == 0) {
            return Err(self.unacknowledged());
        }
        Ok(self.outbox.spool().tally())
    }

    fn unacknowledged(&self) -> Error {
        let cause = self.outbox.failure().or_else(|| self.outbox.spool().unreadable());
        Error::Unacknowledged {
            server: self.server.to_string(),
            batches: self.outbox.spool().len(),
            cause: cause.unwrap_or_else(|| "it is slow to answer".into()),
            spool: self.spool.clone(),
        }
    }
}
