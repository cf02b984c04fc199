//! Makes days of a fleet's data by copying one real hour with SQL. Sending a day of 200 JVMs would
//! take the server most of a day. A block holds its times relative to its start, so a copy needs
//! only a new start.

use std::ops::Range;

use heapgauge_model::{Name, SLICE_NS};

use crate::load::{Program, SAMPLES_PER_SLICE, SLICES_PER_HOUR, START_NS, jvm};
use crate::subject::{Subject, message, now_ns};

pub const MINUTE_NS: i64 = 60_000_000_000;
pub const HOUR_NS: i64 = 60 * MINUTE_NS;
pub const DAY_NS: i64 = 24 * HOUR_NS;

/// Slices wait between one and two minutes to be rolled up.
const NOT_ROLLED_UP_NS: i64 = MINUTE_NS;

/// A server that holds one hour of the standard load, rolled up, as service 1.
pub fn with_one_hour(program: &Program, postgres: Option<&str>) -> Subject {
    let subject = Subject::start(postgres);
    subject.fill_in_order(
        (0..SLICES_PER_HOUR).map(|slice| message(&program.slice(&jvm("original", 0), slice))),
    );
    subject.wait_for_roll_ups();
    subject
}

/// What to copy.
pub struct Fleet {
    /// Its services are `NAME-0`, `NAME-1` and so on, with ten JVMs each.
    pub name: &'static str,
    pub jvms: usize,
    /// The time to fill. It must consist of whole slices.
    pub time: Range<i64>,
    /// An SQL condition. A block is copied only if it passes this and the default retention would
    /// keep it. In the condition, `at` is the block's new start.
    pub keep: String,
}

impl Fleet {
    /// The samples in a range of whole slices.
    pub fn samples(&self, time: &Range<i64>) -> f64 {
        (self.jvms * SAMPLES_PER_SLICE) as f64 * ((time.end - time.start) / SLICE_NS) as f64
    }

    pub fn copy_into(&self, subject: &Subject) {
        let (Range { start, end }, now_ns) = (self.time.clone(), now_ns());
        let [no_slices_ns, no_minutes_ns] =
            [1, 7].map(|days| (end - days * DAY_NS) / HOUR_NS * HOUR_NS);
        let [no_slices_ns, no_minutes_ns] =
            [no_slices_ns, no_minutes_ns].map(|ns| if ns > start { ns } else { 0 });
        let rolled_ns = (end - NOT_ROLLED_UP_NS) / MINUTE_NS * MINUTE_NS;
        let hours: Vec<_> = (start / HOUR_NS..=(end - 1) / HOUR_NS)
            .map(|hour| format!("({})", hour * HOUR_NS))
            .collect();
        let hours =
            format!("(SELECT column1 AS hour FROM (VALUES {}) AS list) AS copies", hours.join(","));
        let mut service = 0;
        for number in 0..self.jvms {
            if number % 10 == 0 {
                let name = format!("{}-{}", self.name, number / 10);
                service = subject.number(&format!(
                    "INSERT INTO services (name) VALUES ('{name}') RETURNING service_id"
                ));
                subject.execute(&format!(
                    "INSERT INTO epochs SELECT {service}, epoch, began_ns FROM epochs WHERE service_id = 1;
                     INSERT INTO names SELECT {service}, name_id, name, epoch FROM names WHERE service_id = 1;
                     INSERT INTO stacks SELECT {service}, stack_id, frames, epoch FROM stacks WHERE service_id = 1;
                     INSERT INTO totals SELECT {service}, 0, totals FROM totals WHERE service_id = 1 AND instance_id = 0"
                ));
            }
            let name = format!("jvm-{number}");
            let key = format!("{service}, {}", Name::new(&name).id() as i64);
            // A slice's block has the number of its batch, which is its place in the hour.
            subject.execute(&format!(
                "INSERT INTO instances (service_id, instance_id, name, source, labels, started_ns, first_seen_ns,
                     last_seen_ns, lost_batches, dropped_events, dropped_bytes, batches, no_slices_ns, no_minutes_ns, longest)
                 SELECT {key}, '{name}', source, labels, {start}, {start}, {end}, 0, 0, 0, batches, {no_slices_ns},
                     {no_minutes_ns}, longest FROM instances WHERE service_id = 1;
                 INSERT INTO series SELECT {key}, series_id, name, kind, attributes, {start}, {end} - 1, last_value
                     FROM series WHERE service_id = 1;
                 INSERT INTO spans (service_id, instance_id, start_ns, end_ns, span_id, duty_cycle, exact_counts,
                     pauses_from_cycles, clock_skew_s)
                 SELECT {key}, CASE WHEN hour < {start} THEN {start} ELSE hour END,
                     CASE WHEN hour + {HOUR_NS} > {end} THEN {end} ELSE hour + {HOUR_NS} END, hour, 1, false, false, 0 FROM {hours};
                 INSERT INTO hours (service_id, instance_id, hour_ns, epoch, created_ns, arrived_ns, last_block,
                     in_minutes, in_hours, finest_ms, format)
                 SELECT {key}, hour, 0, {now_ns}, {now_ns}, 720,
                     CASE WHEN hour + {HOUR_NS} <= {rolled_ns} THEN 720 WHEN hour > {rolled_ns} THEN 0 ELSE ({rolled_ns} - hour) / {SLICE_NS} END,
                     CASE WHEN hour + {HOUR_NS} <= {rolled_ns} THEN 720 ELSE 0 END,
                     CASE WHEN hour < {no_minutes_ns} THEN 3600000 WHEN hour < {no_slices_ns} THEN 60000 ELSE 5000 END, 2 FROM {hours};
                 INSERT INTO blocks SELECT {key}, kind, resolution_ms, at, block_id, data
                 FROM (SELECT kind, resolution_ms, block_id, data, start_ns - {START_NS} + hour AS at
                       FROM blocks CROSS JOIN {hours} WHERE service_id = 1) AS moved
                 WHERE at + resolution_ms * 1000000 > {start} AND ({}) AND CASE resolution_ms
                     WHEN 5000 THEN at >= {no_slices_ns} AND at < {end}
                     WHEN 60000 THEN (at >= {no_minutes_ns} OR kind = 'events') AND at < {rolled_ns}
                     ELSE at + {HOUR_NS} <= {rolled_ns} END
                 ORDER BY kind, resolution_ms, at",
                self.keep
            ));
        }
    }
}
