//! Tests of the runtime through its public interface.

#![cfg(test)]

mod counters;
mod shadow;
mod simulation;
mod stress;
