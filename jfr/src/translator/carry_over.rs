//! Passes state from one chunk of a file to the next, since each chunk has its own translator.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use heapgauge_model::tlab::SpareEvents;
use heapgauge_model::{Batcher, Stack};

use super::generations::Exhaustion;
use super::mallocs::Mallocs;
use super::settings::Settings;
use super::survivors::Survivors;
use super::{Detail, Jvm, Translator};
use crate::events::Role;

/// What a chunk of a file needs to know of those before it, since it may not say so itself.
#[derive(Debug)]
pub(crate) struct CarryOver {
    by_async_profiler: bool,
    settings: Settings,
    seen: HashSet<Role>,
    exhaustion: Exhaustion,
    survivors: Survivors,
    mallocs: Mallocs,
    /// The last two fields change no result. They save making the same stacks again, and allocating
    /// the weigher's longest list again.
    stacks: HashMap<u64, Stack>,
    spare: SpareEvents,
}

impl Translator {
    /// A translator for a chunk of a file. `carry_over` is given if the chunk continues a
    /// recording.
    pub fn of_chunk(by_async_profiler: bool, carry_over: Option<CarryOver>) -> Self {
        let mut translator = Self::new(false, Detail::recorded());
        let Some(carry_over) = carry_over else { return translator };
        translator.sites.earlier_stacks = carry_over.stacks;
        translator.allocations.weigher.spare = carry_over.spare;
        translator.settings.profiler.jdk = carry_over.settings.profiler.jdk;
        // With `jfrsync`, one file holds the JDK's recording and then async-profiler's. What one of
        // them recorded says nothing about the other.
        if carry_over.by_async_profiler == by_async_profiler {
            (translator.seen, translator.jvm.exhaustion) = (carry_over.seen, carry_over.exhaustion);
            (translator.survivors, translator.mallocs) = (carry_over.survivors, carry_over.mallocs);
            // The JDK states its settings in every chunk, and async-profiler only in the first.
            if by_async_profiler {
                translator.settings = carry_over.settings;
            }
        }
        translator
    }

    /// Closes the one window of a file's chunk.
    pub fn close_chunk(
        mut self,
        times_ns: Range<i64>,
        by_async_profiler: bool,
    ) -> (Batcher, Jvm, CarryOver) {
        let settings = self.settings.continued(times_ns.end, times_ns.end);
        self.sites.earlier_stacks = HashMap::default();
        let stacks = self.sites.detail.take_stacks();
        let batcher = self.close(times_ns.start, times_ns.end, true);
        let spare = self.allocations.weigher.spare;
        let Self { jvm, seen, survivors, mallocs, .. } = self;
        let exhaustion = jvm.exhaustion;
        (
            batcher,
            jvm,
            CarryOver {
                by_async_profiler,
                settings,
                seen,
                exhaustion,
                survivors,
                mallocs,
                stacks,
                spare,
            },
        )
    }
}
