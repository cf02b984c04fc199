//! `heapgauge-agent import`: JFR files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use clap::Args;
use heapgauge_agent::process::printable;
use heapgauge_agent::{Agent, Stop};
use heapgauge_jfr::{Import, Inventory};
use heapgauge_model::Instance;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use super::delivery::DeliveryFlags;
use super::identity::IdentityFlags;

/// How often progress is logged when there is no terminal to draw a bar on.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

const UNUSED_TYPES_SHOWN: usize = 6;

#[derive(Args)]
pub struct ImportFlags {
    /// JFR recordings, plain or gzipped. Without --service, each is a service named for its file
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    #[command(flatten)]
    identity: IdentityFlags,

    #[command(flatten)]
    delivery: DeliveryFlags,
}

pub fn run(flags: &ImportFlags, stop: &Stop) -> anyhow::Result<()> {
    let labels = flags.identity.labels();
    let importer = Importer { flags, labels, agent: flags.delivery.start()?, stop };
    let mut failed = 0;
    for path in flags.files.iter().take_while(|_| !stop.is_requested()) {
        let mut contents = Contents::default();
        let result = importer.import(path, &mut contents);
        let name = printable(&path.to_string_lossy());
        if contents.chunks > 0 {
            // A closed pipe is no reason to stop importing.
            let _ = writeln!(io::stdout(), "{name}: {contents}");
        }
        match result {
            Ok(()) => {}
            // The next file would only wait for the same spool or server.
            Err(error) if error.is::<heapgauge_agent::Error>() => return Err(error.context(name)),
            Err(error) => {
                eprintln!("error: {name}: {error:#}");
                failed += 1;
            }
        }
    }
    flags.delivery.flush_whole(&importer.agent)?;
    ensure!(!stop.is_requested(), "interrupted; the same command imports the rest");
    ensure!(failed == 0, "{failed} of {} file(s) were not imported whole", flags.files.len());
    Ok(())
}

struct Importer<'a> {
    flags: &'a ImportFlags,
    labels: BTreeMap<String, String>,
    agent: Agent,
    stop: &'a Stop,
}

impl Importer<'_> {
    fn import(&self, path: &Path, contents: &mut Contents) -> anyhow::Result<()> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            bail!("this is a folder; name the .jfr files in it");
        }
        contents.service = match &self.flags.identity.service {
            Some(service) => service.clone(),
            None => service_named_for(path)?,
        };
        let mut progress = Progress::new(path, metadata.len());
        let source = progress.bar.wrap_read(file);
        let mut import = Import::new(source, contents.service.clone(), self.labels.clone());
        while !self.stop.is_requested()
            && let Some(batches) = import.next()
        {
            for batch in batches? {
                self.agent.send_recorded(&batch, self.flags.delivery.flush_timeout)?;
            }
            contents.chunks += 1;
            contents.inventory.clone_from(import.inventory());
            progress.log_if_due();
        }
        Ok(())
    }
}

fn service_named_for(path: &Path) -> anyhow::Result<String> {
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let name = file.trim_end_matches(".gz").trim_end_matches(".jfr");
    Instance::validate_service(name).context("the file's name will not do; pass --service")?;
    Ok(name.to_owned())
}

/// What was read from one file.
#[derive(Default)]
struct Contents {
    service: String,
    chunks: u64,
    inventory: Inventory,
}

impl std::fmt::Display for Contents {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { service, chunks, inventory } = self;
        write!(f, "service {service}, {chunks} chunk(s)")?;
        let found = inventory.found().map(|(kind, count)| format!("{count} {kind}")).collect();
        let not_recorded = inventory.not_recorded().map(str::to_owned).collect();
        let unused_types = inventory.unused();
        let (shown, rest) = unused_types.split_at(unused_types.len().min(UNUSED_TYPES_SHOWN));
        let unused = (shown.iter().map(|(name, count)| format!("{count} {}", printable(name))))
            .chain((!rest.is_empty()).then(|| format!("and {} more type(s)", rest.len())))
            .collect();
        let lists: [(_, Vec<String>); 3] =
            [("found", found), ("not recorded", not_recorded), ("left unused", unused)];
        for (heading, items) in lists.iter().filter(|(_, items)| !items.is_empty()) {
            write!(f, "\n  {heading}: {}", items.join(", "))?;
        }
        Ok(())
    }
}

/// A bar on a terminal, and an occasional log line anywhere else.
struct Progress {
    bar: ProgressBar,
    last_logged: Instant,
}

impl Progress {
    fn new(path: &Path, length: u64) -> Self {
        let template = "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let name = printable(&path.file_name().unwrap_or_default().to_string_lossy());
        let bar = ProgressBar::new(length).with_style(style).with_message(name);
        Self { bar, last_logged: Instant::now() }
    }

    fn log_if_due(&mut self) {
        if self.bar.is_hidden() && self.last_logged.elapsed() >= PROGRESS_INTERVAL {
            let (read, of) = (self.bar.position(), self.bar.length().unwrap_or(0));
            let (read, of) = (HumanBytes(read).to_string(), HumanBytes(of).to_string());
            tracing::info!(file = self.bar.message(), read, of, "importing");
            self.last_logged = Instant::now();
        }
    }
}
