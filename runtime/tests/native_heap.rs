//! Trimming. RSS belongs to the whole process, so this is a test program with only one test.

#![cfg(test)]

use std::time::Duration;

use heapgauge_runtime::{Options, Scenario, Simulation};

fn native_spike(trim_interval: Duration) -> Result<Simulation, heapgauge_runtime::Error> {
    let mut options = Options::default();
    options.trim_interval = Some(trim_interval);
    Simulation::start(&Scenario::built_in("native-spike").unwrap(), &options)
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
#[test]
fn without_glibc_trimming_says_that_it_is_unsupported() {
    let error = native_spike(Duration::from_secs(1)).err().unwrap();
    assert!(error.to_string().contains("unsupported"), "{error}");
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn a_spike_stays_in_rss_until_it_is_trimmed() {
    use heapgauge_model::{Batcher, TimedKind};

    const MIB: f64 = (1 << 20) as f64;

    // Waits for the spike to come and go, and for `trims` trims that began after that. Returns the
    // RSS and the retained bytes then, and how much the trims saw RSS fall.
    let after_spike = |trim_interval, trims| {
        let (mut simulation, mut batcher) =
            (native_spike(trim_interval).unwrap(), Batcher::default());
        let (mut has_spiked, mut freed_ns, mut later_trims, mut released) = (false, None, 0, 0.0);
        for _ in 0..6000 {
            let is_over = freed_ns.is_some() && later_trims >= trims;
            std::thread::sleep(Duration::from_millis(20));
            simulation.drain(&mut batcher);
            let records = batcher.take_uncut();
            let gauge = |name: &str| {
                records.readings.iter().find(|gauge| gauge.name.as_str() == name).unwrap()
            };
            let outstanding = gauge("native_outstanding_bytes");
            has_spiked |= outstanding.value > 128.0 * MIB;
            freed_ns = freed_ns
                .or((has_spiked && outstanding.value < 32.0 * MIB).then_some(outstanding.time_ns));
            for trim in records.timed.iter().filter(|event| event.kind == TimedKind::Trim) {
                let memory = trim.memory.unwrap();
                released += memory.before_bytes.saturating_sub(memory.after_bytes) as f64;
                later_trims += u32::from(freed_ns.is_some_and(|freed_ns| trim.start_ns > freed_ns));
            }
            if is_over {
                return [gauge("rss_bytes").value, gauge("native_retained_bytes").value, released]
                    .map(|bytes| bytes / MIB);
            }
        }
        panic!("the spike never came and went");
    };

    let [rss, retained, released] = after_spike(Duration::ZERO, 0);
    println!("untrimmed: RSS {rss:.0} MiB, retained {retained:.0} MiB");
    assert!(rss > 250.0 && retained > 200.0 && released == 0.0);

    let [rss, retained, released] = after_spike(Duration::from_millis(100), 1);
    println!("trimmed: RSS {rss:.0} MiB, retained {retained:.0} MiB, released {released:.0} MiB");
    assert!(rss < 80.0 && retained < 30.0 && released > 180.0);
}
