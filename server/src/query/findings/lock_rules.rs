//! Rules about threads that wait for each other.

use heapgauge_model::TimedKind::{Cancellation, Deadlock, Hold, Monitor, Park, Pinned, Pool};
use heapgauge_model::human::{Nanoseconds, Quantity};

use super::facts::Facts;
use super::groups::{Group, PickedGroups};
use super::wording::place;
use super::{Code, NEVER, Observation, Severity};
use crate::query::blame::Blame;

/// The time that a reserved lock saves at each acquisition: about one atomic instruction.
const SAVED_NS: f64 = 10.0;

/// How many of the threads in deadlocks the advice lists.
const THREADS_LISTED: usize = 8;

/// Parts of the names of the methods that load classes.
const CLASS_LOADING: [&str; 4] =
    ["ClassLoader", "jdk.internal.loader.", "java.util.zip.ZipFile", "java.util.jar."];

/// The setting that sizes each well-known pool, by a part of its package.
const POOL_SIZES: [(&str, &str); 8] = [
    (".dbcp2.", "DBCP's maxTotal"),
    (".hikari.", "HikariCP's maximumPoolSize"),
    (".tomcat.jdbc.", "Tomcat JDBC's maxActive"),
    (".mchange.", "c3p0's maxPoolSize"),
    (".druid.", "Druid's maxActive"),
    ("org.apache.http.", "HttpClient's maxConnPerRoute"),
    ("org.apache.hc.", "HttpClient's maxConnPerRoute"),
    (".pool2.", "the pool's maxTotal"),
];

pub(super) fn lock_contention(facts: &Facts) -> Option<Observation> {
    let waits = facts
        .events([Monitor, Park])
        .only(|wait| !is_the_recorders(wait) && !is_start_up(wait, facts));
    let mut observation = waiting(facts, &waits, Code::LockContention, [0.01, 0.05, 2.0])?;
    let amount = Nanoseconds(observation.size * 1e9);
    let Some((_, wait, blame)) = waits.culprit() else {
        let class = waits.heaviest_by(|wait| Some(&wait.name)).map(|(class, _)| class)?;
        observation.title = format!("Threads wait {amount} a second for locks, most for {class}");
        observation.advice = "Hold that lock for less time, or split what it guards.".into();
        return Some(observation);
    };
    let holds = facts.events([Hold]).only(|hold| hold.name == wait.name && wait.kind == Monitor);
    let holder = holds.culprit().map(|(_, _, holder)| holder);
    let (victim, class) = (place(blame), &wait.name);
    let held = holder.map_or(String::new(), |holder| format!("; {} holds it", holder.line));
    observation.title =
        format!("Threads wait {amount} a second for locks, most for a {class} at {victim}{held}");
    observation.advice = match holder {
        Some(holder) => format!(
            "The holder spends that time at {}. Move that work out of the lock, or split what the lock guards.",
            place(holder)
        ),
        None if wait.kind == Monitor && !facts.built_in => {
            "No holder was caught in the act; `heapgauge locks --by holder` \
             names its threads. Hold that lock for less time, or split what it guards."
                .into()
        }
        None => {
            "Hold that lock for less time, or split what it guards. Who holds it is not recorded, \
                 so look at everything that takes it."
                .into()
        }
    };
    observation.holder = holder.map(|holder| holder.line.to_string());
    Some(observation)
}

/// Whether a wait is for one of the Flight Recorder's own locks. Only the recorder's threads wait
/// for those, so they are not the application's contention.
fn is_the_recorders(wait: &Group) -> bool {
    let site = wait.blame.as_ref().map_or("", |blame| blame.site.as_str());
    [&*wait.name, site].iter().any(|name| name.starts_with("jdk.jfr."))
}

/// Whether these are waits for class loading that stopped in the first half of the time judged.
/// Threads that need the same class wait while one of them loads it, which is normal as a JVM
/// starts.
fn is_start_up(wait: &Group, facts: &Facts) -> bool {
    let site = wait.blame.as_ref().map_or("", |blame| blame.site.as_str());
    // HotSpot's lock for initialising a class is an array of int.
    let is_loading = wait.name == "int[]" || CLASS_LOADING.iter().any(|part| site.contains(part));
    is_loading && wait.last_ns < facts.judged.start.midpoint(facts.judged.end)
}

pub(super) fn pool_exhausted(facts: &Facts) -> Option<Observation> {
    let waits = facts.events([Pool]);
    let mut observation = waiting(facts, &waits, Code::PoolExhausted, [0.01, 0.05, 2.0])?;
    let culprit = waits.culprit();
    let (what, size) = match &culprit {
        Some((_, wait, _)) if wait.name.contains("Semaphore") => {
            ("a semaphore's permit", "the number of permits")
        }
        Some((_, _, blame)) => ("a pooled resource", pool_size(blame)),
        None => ("a pool", "its size"),
    };
    let at = culprit.map_or(String::new(), |(_, _, blame)| format!(", most at {}", place(blame)));
    observation.title =
        format!("Threads wait {} a second for {what}{at}", Nanoseconds(observation.size * 1e9));
    observation.advice = format!(
        "On average {} threads are queued for it. Give each one back sooner, or raise {size} if \
         what is behind it can take more.",
        Quantity((observation.size * 100.0).round() / 100.0)
    );
    Some(observation)
}

fn pool_size(blame: &Blame) -> &'static str {
    let code = blame.through.iter().chain([&blame.line, &blame.site]);
    let known =
        POOL_SIZES.iter().find(|(part, _)| code.clone().any(|name| name.as_str().contains(part)));
    known.map_or("the pool's size", |(_, setting)| setting)
}

pub(super) fn pinned_threads(facts: &Facts) -> Option<Observation> {
    let pins = facts.events([Pinned]);
    let mut observation = waiting(facts, &pins, Code::PinnedThreads, [0.01, 0.05, 2.0])?;
    let at =
        pins.culprit().map_or(String::new(), |(_, _, blame)| format!(", most at {}", place(blame)));
    observation.title = format!(
        "Virtual threads block their carriers for {} a second{at}",
        Nanoseconds(observation.size * 1e9)
    );
    observation.advice = match facts.release {
        Some(24..) => {
            "They block under a native frame or a class initialiser, and there is only one \
                       carrier for each CPU. Move the blocking call out from under it."
        }
        _ => {
            "They block inside `synchronized`, and there is only one carrier for each CPU. Use a \
              ReentrantLock there, or JDK 24 or later, where a monitor no longer pins."
        }
    }
    .into();
    Some(observation)
}

/// The observation that the rules about waits all start from. Its size is the time spent waiting,
/// as a share of the time recorded.
fn waiting(
    facts: &Facts,
    waits: &PickedGroups,
    code: Code,
    thresholds: [f64; 3],
) -> Option<Observation> {
    let (share, all) = (facts.share(waits)?, waits.durations());
    Some(Observation {
        evidence: [
            ("time_share", share),
            ("count", all.count as f64),
            ("sum_ns", all.sum_ns as f64),
            ("max_ns", all.max_ns as f64),
        ]
        .into(),
        origin: waits.culprit().map(|(_, _, blame)| blame.line.to_string()),
        ..Observation::new(code, Severity::of(share, thresholds)?, share)
    })
}

pub(super) fn deadlock(facts: &Facts) -> Option<Observation> {
    let stuck = facts.events([Deadlock]);
    let threads = Some(stuck.groups.len()).filter(|threads| *threads > 0)?;
    let origin = stuck.culprit().map(|(_, _, blame)| blame.line.to_string());
    let describe = |thread: &&Group| {
        let at = thread.blame.as_ref().map_or(String::new(), |blame| format!(" at {}", blame.line));
        format!(
            "\"{}\" waits{at} for a {}, which \"{}\" holds. ",
            thread.thread, thread.name, thread.cause
        )
    };
    let mut listed: Vec<_> = stuck.groups.iter().map(describe).collect();
    listed.sort();
    listed.truncate(THREADS_LISTED);
    let at = origin.as_ref().map_or(String::new(), |origin| format!(" at {origin}"));
    Some(Observation {
        title: format!("{threads} threads are deadlocked{at}"),
        evidence: [("threads", threads as f64)].into(),
        advice: listed.concat()
            + "Only a restart frees them. Take these locks in the same order everywhere.",
        origin,
        ..Observation::new(Code::Deadlock, Severity::Critical, threads as f64)
    })
}

pub(super) fn reservation_churn(facts: &Facts) -> Option<Observation> {
    let events = facts.events([Cancellation]);
    let cancellations = events.durations();
    // An adaptive runtime cancels a few reservations of each class before it learns to stop
    // reserving that class, so a small count is no problem.
    let per_second = cancellations.per_second.filter(|_| cancellations.count >= 100)?;
    let count = cancellations.count as f64;
    let reserved = facts.increase("lock_acquisitions:reserved");
    let pays_off =
        reserved.is_some_and(|reserved| reserved * SAVED_NS > cancellations.sum_ns as f64);
    let severity = Severity::of(per_second, [1.0, if pays_off { NEVER } else { 10.0 }, NEVER])?;
    let figures =
        [("count", count), ("per_second", per_second), ("sum_ns", cancellations.sum_ns as f64)];
    let saved =
        reserved.map(|reserved| ("reserved_acquisitions_per_cancellation", reserved / count));
    let (class, _) = events.heaviest_by(|event| Some(&event.name))?;
    Some(Observation {
        title: format!(
            "{} lock reservations are cancelled a second, most on {class}",
            Quantity(per_second)
        ),
        evidence: figures.into_iter().chain(saved).collect(),
        advice: facts.advice(
            "These objects move between threads, so biasing them costs more than it saves. \
             Run with -XX:-UseBiasedLocking.",
            "These objects move between threads, so reserving them costs more than it saves. \
             Run with --reservation adaptive, or off.",
        ),
        origin: events.culprit().map(|(_, _, blame)| blame.line.to_string()),
        ..Observation::new(Code::ReservationChurn, severity, per_second)
    })
}
