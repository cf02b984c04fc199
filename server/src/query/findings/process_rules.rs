//! Rules about a whole process that does not get to run.

use heapgauge_model::human::{Bytes, Nanoseconds, Percent};
use heapgauge_model::{Silence, TimedKind};

use super::facts::Facts;
use super::{Code, Observation, Severity};
use crate::query::Time;
use crate::store::StoredEvent;

pub(super) fn cpu_throttled(facts: &Facts) -> Option<Observation> {
    let periods = facts.increase("container_cpu_periods").filter(|periods| *periods >= 10.0)?;
    let share = facts.increase("container_cpu_throttled_periods")? / periods;
    let throttled_ns = facts.increase("container_cpu_throttled_ns").map(|ns| ("throttled_ns", ns));
    Some(Observation {
        title: format!("The container ran out of CPU quota in {} of its periods", Percent(share)),
        evidence: [("throttled_share", share), ("periods", periods)].into_iter().chain(throttled_ns).collect(),
        advice: "Throttling stops every thread, and stretches pauses. Raise or remove the CPU limit, or \
                 size the JVM's pools to it with -XX:ActiveProcessorCount."
            .into(),
        ..Observation::new(Code::CpuThrottled, Severity::of(share, [0.01, 0.05, 0.5])?, share)
    })
}

pub(super) fn unresponsive(facts: &Facts) -> Option<Observation> {
    let silences = facts.events([TimedKind::Unresponsive]);
    let (why, _) = silences.heaviest_by(|silence| Some(&silence.name))?;
    let sum_ns = silences.sum_ns();
    let (from, collections) =
        facts.details.silence.as_ref().map_or_else(Default::default, |first| {
            let second = Time(first.start_ns - first.start_ns % 1_000_000_000);
            let collections =
                match Vec::from_iter(first.collections.iter().map(describe)).join("; ") {
                    none if none.is_empty() => {
                        " No collection was recorded in the ten minutes before.".into()
                    }
                    some => format!(" Its last collections: {some}."),
                };
            (format!(", first at {second}"), collections)
        });
    let cause = match Silence::named(why) {
        Some(Silence::Stopped) => {
            "A signal or a debugger had stopped the process; `kill -CONT` continues it."
        }
        Some(Silence::Collecting) => "It spent that time collecting, so look at the heap.",
        _ => {
            "It was not collecting. Look for a heap dump, a thread that does not reach a safepoint \
              (-XX:+SafepointTimeout names it), swapping, or a frozen container."
        }
    };
    Some(Observation {
        title: format!("The JVM did not answer for {}{from}", Nanoseconds(sum_ns)),
        evidence: [("sum_ns", sum_ns)].into(),
        advice: format!("{cause}{collections}"),
        ..Observation::new(Code::Unresponsive, Severity::of(sum_ns, [0.0, 0.0, 10e9])?, sum_ns)
    })
}

fn describe((name, cycle): &(String, StoredEvent)) -> String {
    let levels = cycle.memory_bytes.map_or(String::new(), |levels| {
        let [before, after] = levels.map(|bytes| Bytes(bytes as f64));
        format!(", from {before} to {after}")
    });
    format!("{name} took {}{levels}", Nanoseconds(cycle.duration_ns as f64))
}
