//! The probe: a JVMTI library that samples a JVM's allocations and follows which of them stay.
//!
//! This crate holds the library's source, its compiled bytes, and the [`wire`] format in which it
//! talks to an agent.

#[cfg(target_os = "linux")]
mod library;
pub mod wire;

#[cfg(target_os = "linux")]
#[doc(hidden)]
pub use library::on_load;

/// The shared library, to be written to a file for `-agentpath`.
#[cfg(all(target_os = "linux", not(shared_library)))]
pub static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libheapgauge_probe.so"));

/// The name of the probe's socket in a JVM's `/tmp`, by the pid that the JVM sees itself under.
pub fn socket_name(pid: u64) -> String {
    format!(".heapgauge_probe{pid}")
}
