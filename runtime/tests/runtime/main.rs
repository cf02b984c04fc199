//! Tests of the runtime through its public interface.

#![cfg(test)]

mod allocation;
mod collection;
mod counters;
mod escape;
mod live;
mod locks;
mod sampling;
mod scenario_files;
mod shadow;
mod simulation;
mod stress;

use heapgauge_runtime::{Config, Layout, Runtime, Site};

fn runtime(heap_mib: u64) -> Runtime {
    Runtime::new(Config { heap_bytes: heap_mib << 20, ..Config::default() }).unwrap()
}

/// A site for objects of `bytes`, with one reference.
fn site(runtime: &Runtime, class: &str, bytes: usize) -> Site {
    runtime.site(class, 1, class, Layout { references: 1, data_words: bytes / 8 - 2 }).unwrap()
}
