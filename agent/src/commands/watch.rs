//! `heapgauge-agent watch` and `heapgauge-agent jvms`: live JVMs.

use std::io::{self, Write};
use std::time::Duration;

use clap::{ArgGroup, Args};
use heapgauge_delivery::Stop;
use heapgauge_model::Instance;
use heapgauge_terminal::{Table, bad_usage, values};
use heapgauge_watch::{self as watch, ListedJvm, Options};
use regex::Regex;
use serde_json::json;

use super::delivery::DeliveryFlags;
use super::identity::IdentityFlags;

/// An instance can have 64 labels, of which `--label` may take 48. This keeps most of the rest for
/// the labels that the agent finds by itself.
const MOST_LABELS_FROM_ENVIRONMENT: usize = 10;

#[derive(Args)]
#[command(group(ArgGroup::new("jvms").required(true)))]
pub struct WatchFlags {
    /// Watch this process, and exit when it ends
    #[arg(long, group = "jvms", value_name = "N")]
    pid: Option<u32>,

    /// Watch the JVMs whose command line or main class matches, as they come and go
    #[arg(long = "match", group = "jvms", value_name = "REGEX", allow_hyphen_values = true)]
    pattern: Option<Regex>,

    /// Watch every JVM, as they come and go
    #[arg(long, group = "jvms")]
    all: bool,

    /// The most allocation events a second for each JVM; past it, only part of the time is sampled [default: 1200 for each core that the JVM uses, from 1200 to 10000]
    #[arg(long, value_name = "N")]
    max_events: Option<u64>,

    /// Also sample the threads that are running Java code, 50 times a second
    #[arg(long)]
    cpu: bool,

    /// Record only the lock waits and parks that are at least this long
    #[arg(long, value_name = "DURATION", default_value = "1ms", value_parser = values::duration)]
    lock_threshold: Duration,

    /// How often to trim each JVM's native heap [default: never]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    trim_interval: Option<Duration>,

    /// The longest that a recording outlives a killed agent; it is renewed after two thirds of this
    #[arg(long, value_name = "DURATION", default_value = "90s", value_parser = lease)]
    lease: Duration,

    /// Take no thread dumps. Deadlocks, and the code that holds a monitor, then go unseen
    #[arg(long)]
    no_thread_dumps: bool,

    /// Label each JVM with the value of a variable in its environment; repeat for more
    #[arg(long, value_name = "LABEL=VARIABLE", value_parser = label_from_env, value_delimiter = ',')]
    label_from_env: Vec<(String, String)>,

    #[command(flatten)]
    identity: IdentityFlags,

    #[command(flatten)]
    delivery: DeliveryFlags,
}

#[derive(Args)]
pub struct JvmsFlags {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(flags: &WatchFlags, stop: &Stop) -> anyhow::Result<()> {
    let mut options = Options::default();
    options.service = flags.identity.service.clone();
    options.labels = flags.identity.labels();
    options.labels_from_environment = flags.label_from_env.iter().cloned().collect();
    options.max_events = flags.max_events;
    options.cpu = flags.cpu;
    options.lock_threshold = flags.lock_threshold;
    options.trim_interval = flags.trim_interval.filter(|interval| !interval.is_zero());
    options.lease = flags.lease;
    options.thread_dumps = !flags.no_thread_dumps;
    if options.labels_from_environment.len() > MOST_LABELS_FROM_ENVIRONMENT {
        bad_usage(format!("the limit for --label-from-env is {MOST_LABELS_FROM_ENVIRONMENT}"));
    }
    if flags.pid.is_none() && flags.pattern.is_none() && !flags.all {
        bad_usage("give one of --pid, --match and --all");
    }

    let agent = flags.delivery.start()?;
    let watched = match flags.pid {
        Some(pid) => watch::process(pid, &options, &agent, stop),
        None => watch::matching(flags.pattern.as_ref(), &options, &agent, stop),
    };
    // Flush even if watching failed. The last batches may be the only evidence of why the JVM died.
    watched.and(flags.delivery.flush(&agent))
}

pub fn list(flags: &JvmsFlags) -> anyhow::Result<()> {
    let (jvms, mut out) = (watch::list(), io::stdout().lock());
    if flags.json {
        let row = |ListedJvm { pid, main, version, obstacle, .. }: &ListedJvm| {
            let watchable = obstacle.is_none();
            json!({"pid": pid, "main": main, "version": version, "watchable": watchable, "obstacle": obstacle})
        };
        return Ok(writeln!(out, "{}", json!({"jvms": jvms.iter().map(row).collect::<Vec<_>>()}))?);
    }
    let mut table = Table::new(["PID", "VERSION", "MAIN", "WATCHABLE"], [0]);
    for ListedJvm { pid, main, version, obstacle, has_counters, .. } in jvms {
        let [version, main] = [version, main].map(|text| text.unwrap_or_else(|| "-".into()));
        let extent = if has_counters { "counters only" } else { "no" };
        let verdict = obstacle.map_or("yes".into(), |obstacle| format!("{extent}: {obstacle}"));
        table.add([pid.to_string(), version, main, verdict]);
    }
    Ok(write!(out, "{table}")?)
}

fn lease(text: &str) -> Result<Duration, String> {
    let lease = values::duration(text)?;
    let allowed = (10..=3600).contains(&lease.as_secs());
    allowed.then(|| Duration::from_secs(lease.as_secs())).ok_or("expected 10s to 1h".into())
}

fn label_from_env(text: &str) -> Result<(String, String), String> {
    let (label, variable) = text.split_once('=').unwrap_or((text, text));
    let (label, variable) = (label.trim(), variable.trim());
    Instance::validate_label(label, "").map_err(|error| error.to_string())?;
    if variable.is_empty() {
        return Err("expected LABEL=VARIABLE, such as region=AWS_REGION".into());
    }
    Ok((label.to_owned(), variable.to_owned()))
}
