//! A heap, and the threads that look after it.

use std::cell::Cell;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use heapgauge_model::{Batcher, Frame, TimedKind};

use crate::context::Context;
use crate::heap::{CallSite, Generation, Layout, Site};
use crate::mutator::{Mutator, Thread};
use crate::observe::{self, Events, Observer, Totals};
use crate::shared::Shared;
use crate::sync::Mutex;
use crate::threads::{Role, spawn_vital};
use crate::{Config, Error, gc, lock};

/// How often idle monitors are deflated and spare pages given back.
const HOUSEKEEPING_INTERVAL: Duration = Duration::from_millis(250);

/// A managed heap with its collectors, its trimmer and its profiler. A process can have several.
pub struct Runtime {
    shared: Arc<Shared>,
    observer: Mutex<Observer>,
    services: Mutex<Vec<JoinHandle<()>>>,
}

impl Runtime {
    /// Reserves the heap, and starts the runtime's own threads.
    pub fn new(config: Config) -> Result<Self, Error> {
        config.validate()?;
        let (events, inbox) = Events::new();
        let shared = Arc::new(Shared::new(config, events)?);
        let observer = Mutex::new(Observer::new(&shared, inbox));
        let runtime = Self { shared, observer, services: Mutex::default() };
        runtime.start_services()?;
        Ok(runtime)
    }

    /// Declares that `function`, at `line`, allocates objects of a class and layout.
    pub fn site(
        &self,
        function: &str,
        line: u32,
        class: &str,
        layout: Layout,
    ) -> Result<Site, Error> {
        self.shared.heap.sites.define(
            Frame { function: function.into(), line },
            class.into(),
            layout,
        )
    }

    /// Declares a frame for [`Mutator::call`] to put in stacks.
    pub fn call_site(&self, function: &str, line: u32) -> CallSite {
        self.shared.heap.sites.define_call(Frame { function: function.into(), line })
    }

    /// Makes the calling thread a mutator for the length of `work`.
    ///
    /// A thread can be attached to only one runtime at a time. Otherwise it could pass one heap's
    /// reference to another heap's mutator.
    pub fn attach<R>(
        &self,
        name: &str,
        work: impl FnOnce(&mut Mutator<'_>) -> R,
    ) -> Result<R, Error> {
        let _attached = Attached::claim()?;
        let mut thread = Thread::new(Context::join(&self.shared, name, Role::Mutator)?);
        let locals = thread.context.record.locals.clone();
        Ok(work(&mut Mutator::new(&mut thread, &locals)))
    }

    /// Records everything that has happened since the last call.
    pub fn drain(&self, batcher: &mut Batcher) {
        self.observer.lock().drain(&self.shared, batcher, false);
    }

    /// The runtime's own counters, which do not depend on any event having been recorded.
    pub fn totals(&self) -> Totals {
        Totals::of(&self.shared)
    }

    /// Stops every thread and counts the objects in the heap, dead or alive, as a heap dump would.
    /// There is a count for each site, in the order that they were declared. It needs collection to
    /// be off, and a calling thread that is not attached.
    pub fn census(&self) -> Result<Vec<u64>, Error> {
        if self.shared.config.collection {
            return Err(Error::Setting {
                setting: "collection",
                expected: "off for a census".into(),
            });
        }
        let _not_a_mutator = Attached::claim()?;
        let census = || observe::census(&self.shared.heap);
        let (counts, event) = self.shared.safepoint(TimedKind::Safepoint, "Heap Census", census);
        self.shared.events.timed(event);
        Ok(counts)
    }

    /// Lets running cycles end, records what is left, and returns the final counters.
    pub fn finish(self, batcher: &mut Batcher) -> Totals {
        self.finish_shared(batcher)
    }

    /// Like `finish`, but without ownership, since deadlocked threads never drop their share of the
    /// runtime.
    pub(crate) fn finish_shared(&self, batcher: &mut Batcher) -> Totals {
        self.stop_services();
        self.observer.lock().drain(&self.shared, batcher, true);
        self.totals()
    }

    pub(crate) fn blocked_threads(&self) -> usize {
        self.shared.monitors.blocked_threads()
    }

    pub(crate) fn objects_by_site(&self, sites: &[Site]) -> Vec<u64> {
        let counts = self.shared.threads.counts();
        sites.iter().map(|site| counts.objects[site.header.site()]).collect()
    }

    fn start_services(&self) -> Result<(), Error> {
        let config = self.shared.config.clone();
        if config.collection {
            self.start("gc-old", |context| gc::collect_forever(context, Generation::Old))?;
            self.start("gc-young", |context| gc::collect_forever(context, Generation::Young))?;
            for number in 1..config.markers {
                for (generation, name) in [(Generation::Old, "old"), (Generation::Young, "young")] {
                    let mark = move |context| gc::assist_forever(context, generation, number - 1);
                    self.start(&format!("gc-{name}-{number}"), mark)?;
                }
            }
        }
        self.start("housekeeper", keep_house)?;
        if let Some(interval) = config.trim_interval {
            let shared = self.shared.clone();
            let trim = move || shared.trimmer.run(interval, &shared.stop, &shared.events);
            self.services.lock().push(spawn_vital("trimmer", trim)?);
        }
        Ok(())
    }

    fn start(
        &self,
        name: &str,
        service: impl FnOnce(Context) + Send + 'static,
    ) -> Result<(), Error> {
        let context = Context::join(&self.shared, name, Role::Service)?;
        self.services.lock().push(spawn_vital(name, move || service(context))?);
        Ok(())
    }

    fn stop_services(&self) {
        self.shared.stop.raise();
        self.shared.gc.control.close();
        // A service thread that panics aborts the process, so `join` has no failure to report.
        self.services.lock().drain(..).for_each(|service| _ = service.join());
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.stop_services();
    }
}

fn keep_house(mut context: Context) {
    let shared = context.shared.clone();
    let interval = HOUSEKEEPING_INTERVAL / if shared.config.stress.back_to_back { 250 } else { 1 };
    while context.blocking(|| shared.stop.sleep(interval)) {
        lock::deflate_idle(&mut context, &shared.monitors);
        shared.heap.pages.want_spares(shared.gc.control.expected_pages());
        context.blocking(|| shared.heap.pages.shed_spares());
    }
}

thread_local! {
    static IS_ATTACHED: Cell<bool> = const { Cell::new(false) };
}

struct Attached;

impl Attached {
    fn claim() -> Result<Self, Error> {
        if IS_ATTACHED.replace(true) { Err(Error::AlreadyAttached) } else { Ok(Self) }
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        IS_ATTACHED.set(false);
    }
}
