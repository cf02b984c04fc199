//! What runs inside the JVM.
//!
//! Application threads describe their samples (`sampler`) and queue them. The probe's one thread
//! (`keeper`) follows the objects (`held`) and writes to an agent, if there is one (`outlet`).
//!
//! - An application thread never waits for the keeper or for an agent. If the queue is full, the
//!   sample is dropped and counted.
//! - No lock is held across a call into the JVM, because the JVM can stop a thread there for any
//!   length of time.
//! - Nothing is printed, no Java code is called to sample, and no collection is asked for.
//! - A panic or a failure turns the probe off, and the JVM goes on.

mod clock;
mod entry;
mod held;
mod jvm;
mod keeper;
mod outlet;
mod random;
mod sampler;
mod stacks;
mod throttle;

pub use self::entry::on_load;
