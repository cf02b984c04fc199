//! Reads a runtime's counters as its users do, from the readings that it reports.

use std::collections::BTreeMap;
use std::ops::Index;

use heapgauge_model::{Batcher, Records};
use heapgauge_runtime::Runtime;

/// The latest value of each reading, by its name and then its attributes' values: `gc_cycles/old`.
#[derive(Debug, Default)]
pub struct Counters(BTreeMap<String, u64>);

impl Counters {
    pub fn of(runtime: &Runtime) -> Self {
        let mut counters = Self::default();
        counters.update(runtime);
        counters
    }

    /// Drains the runtime, and returns the records for a closer look.
    pub fn update(&mut self, runtime: &Runtime) -> Records {
        let mut batcher = Batcher::default();
        runtime.drain(&mut batcher);
        let records = batcher.take_uncut();
        for reading in &records.readings {
            let values = reading.attributes.iter().map(|(_, value)| format!("/{value}"));
            self.0.insert(
                format!("{}{}", reading.name, values.collect::<String>()),
                reading.value as u64,
            );
        }
        records
    }
}

impl Index<&str> for Counters {
    type Output = u64;

    fn index(&self, name: &str) -> &u64 {
        &self.0[name]
    }
}
