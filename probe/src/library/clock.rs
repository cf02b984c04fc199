//! The clocks that the probe reads. The standard library has none for CPU time, so this calls libc.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_long};
use std::time::SystemTime;

const MONOTONIC: c_int = 1;
const PROCESS_CPU: c_int = 2;
const THREAD_CPU: c_int = 3;

unsafe extern "C" {
    fn clock_gettime(clock: c_int, time: *mut [c_long; 2]) -> c_int;
}

pub fn steady_ns() -> u64 {
    read(MONOTONIC)
}

pub fn process_cpu_ns() -> u64 {
    read(PROCESS_CPU)
}

pub fn thread_cpu_ns() -> u64 {
    read(THREAD_CPU)
}

pub fn wall_ns() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as i64)
}

fn read(clock: c_int) -> u64 {
    let mut time = [0; 2];
    // SAFETY: this symbol's `timespec` is two longs, and the call writes nothing else.
    unsafe { clock_gettime(clock, &mut time) };
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}
