//! What a sample of a running thread stands for.

use heapgauge_model::{Estimator, ProfileKind, Trust};

use super::*;

const EVENTS: &str =
    "jdk.ExecutionSample startTime:long stackTrace:*jdk.types.StackTrace state:java.lang.String
    jdk.CPUTimeSample startTime:long stackTrace:*jdk.types.StackTrace samplingPeriod:long
    jdk.DataLoss";

#[test]
fn a_sample_stands_for_the_period_and_only_if_that_is_of_cpu_time() {
    use Estimator::{CpuTimer, JavaThreads};
    let (sure, unsure) = (Trust::empty(), Trust::BIASED_SAMPLER);
    for (settings, has_timed, expected) in [
        (&[("period", "10 ms")][..], false, Some((30, JavaThreads, sure))),
        (&[], false, Some((60, JavaThreads, unsure))),
        (&[("period", "10 ms")], true, Some((7, CpuTimer, sure))),
        (&[("interval", "0"), ("event", "cpu")], false, Some((30, CpuTimer, sure))),
        (&[("interval", "2000000"), ("wall", "50000000")], false, Some((2, CpuTimer, sure))),
        (&[("interval", "0"), ("event", "wall")], false, None),
        (&[("interval", "1000"), ("event", "cache-misses")], false, None),
    ] {
        let mut writer = Writer::with_change("jdk.DataLoss", EVENTS);
        for state in ["RUNNABLE", "RUNNABLE", "DEFAULT", "SLEEPING"] {
            writer.event("ExecutionSample", &[N(1), S("A.work"), S(&format!("STATE_{state}"))]);
        }
        if has_timed {
            writer.event("CPUTimeSample", &[N(1), S("A.work"), N(7 * MS)]);
        }
        for (name, value) in settings {
            let event = if *name == "event" { "ActiveRecording" } else { "ExecutionSample" };
            writer.setting(0, event, name, value);
        }
        let records = records(&mut writer);
        let found = records
            .allocations
            .iter()
            .map(|record| (record.bytes.sum as u64 / MS, record.estimator, record.trust));
        assert_eq!(Vec::from_iter(found), Vec::from_iter(expected), "{settings:?}");
        let is_recorded =
            heapgauge_model::Kind::from(ProfileKind::Cpu).is_recorded_in(&records.spans[0]);
        assert_eq!(is_recorded, expected.is_some());
    }
}
