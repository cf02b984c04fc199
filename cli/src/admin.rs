//! `heapgauge delete-service` and `heapgauge backup`.
//!
//! Both open the database directly. The server has no route for them, so a stolen token cannot
//! delete a service or copy the database.

use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use heapgauge_server::Local;
use tokio::runtime::Runtime;

use crate::serve::DatabaseFlag;

#[derive(Args)]
pub struct DeleteFlags {
    /// The service. Stop its agents first, or they will create it again
    #[arg(value_name = "SERVICE")]
    name: String,

    #[command(flatten)]
    database: DatabaseFlag,
}

#[derive(Args)]
pub struct BackupFlags {
    /// The copy, which must not exist yet. To restore it, serve it
    #[arg(value_name = "FILE")]
    file: PathBuf,

    #[command(flatten)]
    database: DatabaseFlag,
}

pub fn delete_service(DeleteFlags { name, database }: &DeleteFlags) -> anyhow::Result<()> {
    Runtime::new()?.block_on(async {
        let deleted = open(database).await?.delete_service(name.trim()).await;
        ensure!(deleted.map_err(|cause| anyhow!(cause))?, "there is no service named {name:?}");
        tracing::info!(service = name, "deleted");
        Ok(())
    })
}

pub fn back_up(BackupFlags { file, database }: &BackupFlags) -> anyhow::Result<()> {
    ensure!(!file.exists(), "{} exists; name a new file", file.display());
    // Write under a temporary name, so that an interrupted copy is never mistaken for a backup.
    let folder = std::path::absolute(file)?.with_file_name("");
    let cannot_write = || format!("cannot write in {}", folder.display());
    let draft = tempfile::NamedTempFile::new_in(&folder).with_context(cannot_write)?;
    Runtime::new()?.block_on(async {
        open(database).await?.back_up(draft.path()).await.map_err(|cause| anyhow!(cause))
    })?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(file)?;
    tracing::info!(file = %file.display(), "backed up");
    Ok(())
}

async fn open(database: &DatabaseFlag) -> anyhow::Result<Local> {
    let url = database.url();
    Local::open_existing(&url).await.map_err(|cause| anyhow!("cannot open {url}: {cause}"))
}
