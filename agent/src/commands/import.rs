//! `heapgauge-agent import`: JFR recordings and GC logs.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use clap::Args;
use heapgauge_delivery::{Agent, Stop};
use heapgauge_intake::{Contents, Found, Import, Importable, Input, Intake, Progress};
use heapgauge_model::{Batch, Instance};
use heapgauge_terminal::{moment, printable};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use super::delivery::DeliveryFlags;
use super::identity::IdentityFlags;

/// How often progress is logged when there is no terminal to draw a bar on.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

const UNUSED_TYPES_SHOWN: usize = 6;

#[derive(Args)]
pub struct ImportFlags {
    /// JFR recordings and GC logs, or folders and archives of them; - is standard input. Without --service, each is a service named for its file
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// When the JVM started, for a GC log with no dates [default: from the time that the file was last written]
    #[arg(long, value_name = "TIME", value_parser = moment::start_time)]
    start_time: Option<i64>,

    #[command(flatten)]
    identity: IdentityFlags,

    #[command(flatten)]
    delivery: DeliveryFlags,
}

pub fn run(flags: &ImportFlags, stop: &Stop) -> anyhow::Result<()> {
    let (labels, bar) = (flags.identity.labels(), bar());
    let importer = Importer { flags, labels, agent: flags.delivery.start()?, stop, bar: &bar };
    let intake = Intake {
        start_ns: flags.start_time,
        most_bytes: None,
        progress: progress(bar.clone(), stop.clone()),
    };
    let (mut failed, mut fatal) = (0, None);
    intake.read(flags.files.iter().cloned().map(Input::Path), |found| {
        let (path, result) = match found {
            Found::Importable(importable) => (importable.path.clone(), importer.import(importable)),
            Found::Failed(path, error) => (path, Err(error.into())),
            Found::Skipped(path, what) => {
                bar.suspend(|| eprintln!("skipped {}: {what}", printable(&path)));
                (path, Ok(()))
            }
        };
        match result.with_context(|| printable(&path)) {
            // The spool or the server has failed, and every later file would wait and fail in the
            // same way.
            Err(error) if error.is::<heapgauge_delivery::Error>() => fatal = Some(error),
            Err(error) if !stop.is_requested() => {
                bar.suspend(|| eprintln!("error: {}", printable(&format!("{error:#}"))));
                failed += 1;
            }
            _ => {}
        }
        if fatal.is_some() || stop.is_requested() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    bar.finish_and_clear();
    fatal.map_or(Ok(()), Err)?;
    flags.delivery.flush_whole(&importer.agent)?;
    ensure!(!stop.is_requested(), "interrupted; the same command imports the rest");
    ensure!(failed == 0, "{failed} file(s) were not imported whole");
    Ok(())
}

struct Importer<'a> {
    flags: &'a ImportFlags,
    labels: BTreeMap<String, String>,
    agent: Agent,
    stop: &'a Stop,
    bar: &'a ProgressBar,
}

impl Importer<'_> {
    fn import(&self, importable: Importable) -> anyhow::Result<()> {
        let service =
            self.flags.identity.service.as_deref().unwrap_or(importable.stem()).to_owned();
        Instance::validate_service(&service)
            .context("the file's name will not do; pass --service")?;
        let (path, log_files) = (printable(&importable.path), importable.log_files());
        // The server leaves out what it already has of a log's JVM, so the files before it must
        // have arrived.
        if log_files.is_some() {
            self.agent.flush(self.flags.delivery.flush_timeout)?;
        }
        let mut import = importable.import(service.clone(), self.labels.clone());
        let (chunks, result) = self.send_all(&mut import);
        let extent = match log_files {
            Some(files) => format!("a GC log in {files} file(s)"),
            None if chunks == 1 => "1 chunk".into(),
            None if chunks > 0 => format!("{chunks} chunks"),
            None => return result,
        };
        let contents = describe(&import.contents());
        // A closed pipe is no reason to stop importing.
        let _ = self
            .bar
            .suspend(|| writeln!(io::stdout(), "{path}: service {service}, {extent}{contents}"));
        result
    }

    /// Reads each chunk while another thread encodes and spools the one before it. Returns how many
    /// chunks were spooled, and why the import ended early, if it did.
    fn send_all(&self, import: &mut Import) -> (usize, anyhow::Result<()>) {
        let (agent, patience) = (&self.agent, self.flags.delivery.flush_timeout);
        // The channel holds nothing, so a full spool stops the reading too.
        let (sender, receiver) = mpsc::sync_channel::<Vec<Batch>>(0);
        let mut chunks = 0;
        let spool = || {
            for batches in receiver {
                batches.iter().try_for_each(|batch| agent.send_recorded(batch, patience))?;
                chunks += 1;
            }
            anyhow::Ok(())
        };
        let result = thread::scope(|scope| {
            let (spooler, mut read) = (scope.spawn(spool), Ok(()));
            for batches in import.take_while(|_| !self.stop.is_requested()) {
                match batches.map(|batches| sender.send(batches)) {
                    Ok(Ok(())) => {}
                    // The other thread has failed, and joining it gives the reason.
                    Ok(Err(_)) => break,
                    Err(error) => read = Err(error.into()),
                }
            }
            drop(sender);
            spooler.join().unwrap_or_else(|panic| resume_unwind(panic)).and(read)
        });
        (chunks, result)
    }
}

/// Describes what a file held: a line for each list that is not empty, and one for each note.
fn describe(contents: &Contents) -> String {
    let found = contents.found.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    let not_recorded = contents.not_recorded.iter().map(|kind| kind.to_string()).collect();
    let (shown, rest) = contents.unused.split_at(contents.unused.len().min(UNUSED_TYPES_SHOWN));
    let unused = (shown.iter().map(|(name, count)| format!("{count} {name}")))
        .chain((!rest.is_empty()).then(|| format!("and {} more type(s)", rest.len())))
        .collect();
    let lists: [(_, Vec<String>); 3] =
        [("found", found), ("not recorded", not_recorded), ("left unused", unused)];
    let lists = lists.into_iter().filter(|(_, items)| !items.is_empty());
    (lists.map(|(heading, items)| format!("{heading}: {}", items.join(", "))))
        .chain(contents.notes.iter().cloned())
        .map(|line| format!("\n  {}", printable(&line)))
        .collect()
}

fn bar() -> ProgressBar {
    let template = "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left";
    ProgressBar::new(0)
        .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
}

/// A bar on a terminal, and an occasional log line anywhere else.
fn progress(bar: ProgressBar, stop: Stop) -> Progress {
    let last_logged = Cell::new(Instant::now());
    Progress::to(move |path, read, length| {
        let file = || printable(path.rsplit('/').next().unwrap_or(path));
        if !bar.is_hidden() {
            if bar.length() != Some(length) {
                bar.set_length(length);
                bar.set_message(file());
            }
            bar.set_position(read);
        } else if last_logged.get().elapsed() >= PROGRESS_INTERVAL {
            let (read, of) = (HumanBytes(read).to_string(), HumanBytes(length).to_string());
            tracing::info!(file = file(), read, of, "importing");
            last_logged.set(Instant::now());
        }
        !stop.is_requested()
    })
}
