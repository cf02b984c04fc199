//! `heapgauge run`: runs a command, records its JVMs, and prints the report on them.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::{io, thread};

use anyhow::{Context, anyhow};
use clap::Args;
use heapgauge_delivery::Stop;
use heapgauge_model::human::Bytes;
use heapgauge_terminal::printable;
use heapgauge_watch::{Launch, LaunchedJvm, Options};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

use crate::report::{self, OutputFlags};
use crate::temporary_store::{Imported, TemporaryStore};

/// The exit codes that a shell gives for a command that it cannot find, and for one that it cannot
/// run.
const NOT_FOUND: u8 = 127;
const NOT_RUNNABLE: u8 = 126;

#[derive(Args)]
#[command(after_help = "The exit code is the command's own.")]
pub struct RunFlags {
    /// A command that is or starts a JVM, such as `java -jar app.jar` or `mvn test`
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,

    /// Keep the recording, as a JFR file for `diff` and `report`
    #[arg(long, value_name = "FILE")]
    keep: Option<PathBuf>,

    /// Load the probe into each JVM, to see how many bytes each line still holds
    #[arg(long)]
    probe: bool,

    /// Take no thread dumps. Deadlocks, and the code that holds a monitor, then go unseen
    #[arg(long)]
    no_thread_dumps: bool,

    #[command(flatten)]
    output: OutputFlags,
}

pub fn run(flags: &RunFlags) -> anyhow::Result<ExitCode> {
    flags.output.check()?;
    // Check the output folders first, or a mistyped path would only show after a long run, and lose
    // it.
    for path in flags.keep.iter().chain(&flags.output.html) {
        let folder =
            path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(".".as_ref());
        tempfile::tempfile_in(folder)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let mut options = Options::default();
    options.thread_dumps = !flags.no_thread_dumps;
    let (launch, stop) = (Launch::new(options)?, Stop::default());
    if flags.probe {
        launch.add_probe()?;
    }

    let (status, jvms) = thread::scope(|scope| {
        let follower = scope.spawn(|| launch.follow(&stop));
        let status = execute(&flags.command, &launch);
        stop.request();
        (status, follower.join())
    });
    let code = match status {
        Ok(status) => {
            status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
        }
        Err(error) => {
            eprintln!(
                "error: cannot run {}: {error}",
                printable(&flags.command[0].to_string_lossy())
            );
            return Ok(if error.kind() == io::ErrorKind::NotFound {
                NOT_FOUND
            } else {
                NOT_RUNNABLE
            }
            .into());
        }
    };
    let jvms = jvms.map_err(|_| anyhow!("following the JVMs failed"));
    match jvms.and_then(|jvms| report_on(jvms?, launch, flags)) {
        Err(error) if code == 0 => return Err(error),
        Err(error) => eprintln!("error: {error:#}"),
        Ok(()) => {}
    }
    Ok(code.into())
}

/// Runs the command with our input and output, and hands on the signals that are sent to us.
fn execute(command: &[OsString], launch: &Launch) -> io::Result<ExitStatus> {
    let mut child =
        Command::new(&command[0]).args(&command[1..]).envs([launch.variable()]).spawn()?;
    let handle = pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?;
    let mut signals =
        SignalsInfo::<WithOrigin>::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
    let listener = signals.handle();
    thread::spawn(move || {
        // A signal from the terminal, such as Ctrl-C, has no sending process. The terminal delivers
        // it to the command too, so forwarding it would make the command get it twice.
        let sent = signals.forever().filter(|origin| origin.process.is_some());
        for signal in sent.filter_map(|origin| Signal::from_named_raw(origin.signal)) {
            let _ = pidfd_send_signal(&handle, signal);
        }
    });
    let status = child.wait();
    listener.close();
    status
}

fn report_on(jvms: Vec<LaunchedJvm>, launch: Launch, flags: &RunFlags) -> anyhow::Result<()> {
    if jvms.is_empty() {
        eprintln!(
            "heapgauge: the command recorded no JVM. It must start `java`, of JDK 11 or later, on \
             this machine and with JDK_JAVA_OPTIONS passed on."
        );
        anyhow::ensure!(
            flags.keep.is_none() && flags.output.html.is_none(),
            "there is nothing to write"
        );
        return Ok(());
    }
    if let Some(path) = &flags.keep {
        keep(&jvms, path).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let (store, mut services) = (TemporaryStore::new()?, Vec::<Imported>::new());
    for jvm in jvms {
        // At its size limit the JVM deletes whole chunks, so a recording that has lost its start
        // can be up to a chunk smaller than the limit.
        let is_cut = jvm.bytes + (launch.most_bytes / 2).min(16 << 20) > launch.most_bytes;
        let cut = is_cut.then(|| {
            let limit = Bytes(launch.most_bytes as f64);
            anyhow!("only the last {limit} of the recording were kept, for lack of room in the temporary folder")
        });
        let service = jvm.name.clone();
        let error = jvm.read(|batch| store.store(&batch)).err().or(cut);
        match services.iter_mut().find(|other| other.service == service) {
            Some(other) => other.error = other.error.take().or(error),
            None => services.push(Imported { service, error, notes: Vec::new() }),
        }
    }
    drop(launch);
    report::show(store, &services, &flags.output)
}

fn keep(jvms: &[LaunchedJvm], path: &Path) -> io::Result<()> {
    let mut file = File::create(path)?;
    jvms.iter().try_for_each(|jvm| io::copy(&mut jvm.recording()?, &mut file).map(drop))
}
