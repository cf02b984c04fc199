//! `heapgauge-agent probe`.

use std::path::{self, PathBuf};

use anyhow::Context;
use clap::Args;
use heapgauge_terminal::printable;
use heapgauge_watch::write_probe;

#[derive(Args)]
#[command(after_help = "Start a JVM with -agentpath:FILE, and `watch` reads its probe by itself. \
                        `heapgauge run --probe` does all of this for one command.")]
pub struct ProbeFlags {
    /// Where to write the library
    file: PathBuf,
}

pub fn run(ProbeFlags { file }: &ProbeFlags) -> anyhow::Result<()> {
    write_probe(file).with_context(|| format!("cannot write {}", file.display()))?;
    let path = path::absolute(file)?;
    eprintln!("Start a JVM with -agentpath:{}", printable(&path.to_string_lossy()));
    Ok(())
}
