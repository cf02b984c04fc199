//! A small managed runtime that knows its true allocation counts.
//!
//! It has a TLAB allocator, a generational concurrent compacting collector, reservable object locks
//! and a native heap trimmer, and it reports on all of them in heapgauge's event model.
//! `docs/runtime.md` explains how they work.
//!
//! A [`Simulation`] runs a [`Scenario`], which is a small program in a TOML file. A [`Runtime`] can
//! also be driven from Rust:
//!
//! ```
//! use heapgauge_runtime::{Config, Generation, Layout, Runtime};
//!
//! let runtime = Runtime::new(Config::default())?;
//! let cell = runtime.site("list.push", 1, "Cell", Layout { references: 1, data_words: 1 })?;
//! let value = runtime.attach("main", |mutator| {
//!     let (head, tail) = (mutator.allocate(cell)?, mutator.allocate(cell)?);
//!     mutator.write(mutator.get(tail), 0, 42);
//!     mutator.store(mutator.get(head), 0, Some(mutator.get(tail)));
//!
//!     mutator.collect(Generation::Young); // Both cells move.
//!
//!     let next = mutator.load(mutator.get(head), 0);
//!     Ok::<_, heapgauge_runtime::HeapFull>(next.map(|next| mutator.read(next, 0)))
//! })??;
//! assert_eq!(value, Some(42));
//! assert_eq!(runtime.totals().objects_allocated, 2);
//! # Ok::<(), heapgauge_runtime::Error>(())
//! ```

mod config;
mod context;
mod error;
mod gc;
mod heap;
mod lock;
mod mutator;
mod observe;
mod os;
mod runtime;
mod scenario;
mod shared;
mod simulation;
mod sync;
mod threads;
mod trimmer;

pub use config::{Config, Reservation, Sampler, Stress, UnknownChoice};
pub use error::{Error, HeapFull};
pub use heap::{CallSite, Generation, Layout, Site};
pub use mutator::{Global, Local, Mutator, Ref, Weak};
pub use observe::Totals;
pub use runtime::Runtime;
pub use scenario::{Escape, Scenario, ScenarioError, SiteReport};
pub use simulation::{ComparisonRow, Options, Simulation, Technique, compare};
