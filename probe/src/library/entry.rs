//! Where the JVM calls the probe. No panic gets past these functions.

use std::ffi::{c_char, c_void};
use std::fs;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use super::jvm::{Callbacks, Capability, Jni, Jvmti, JvmtiEvent, Object, Vm};
use super::keeper::Keeper;
use super::outlet::{self, Outlet};
use super::sampler::{INTERVAL_BYTES, Queued, Sampler};
use crate::wire::Hello;

/// From this release on, a virtual thread that waits for a monitor leaves no Flight Recorder event,
/// so the probe reports those waits itself.
const FIRST_TO_UNMOUNT: u16 = 24;

/// The longest that the JVM's exit waits for the keeper to write its last samples. The keeper never
/// blocks on a slow reader, so this is usually ample.
const LAST_TICK: Duration = Duration::from_millis(100);

/// The probe's state is global, because the JVM's callbacks carry no pointer of ours.
static PROBE: OnceLock<Probe> = OnceLock::new();

struct Probe {
    vm: Vm,
    jvmti: Jvmti,
    sampler: Sampler,
    sends_waits: bool,
    /// The receiving end of the sampler's queue, until the keeper's thread starts and takes it.
    queue: Mutex<Option<Receiver<Queued>>>,
    /// The keeper's thread, and a channel that closes once the keeper has written its last tick.
    keeper: Mutex<Option<(Thread, Receiver<()>)>>,
    /// Set when the probe turns itself off. Relaxed ordering is enough: the flag guards no data,
    /// and a thread that sees it late only takes one more sample.
    is_off: AtomicBool,
    is_exiting: AtomicBool,
}

/// `Agent_OnLoad`. It always reports success, since anything else would stop the JVM.
#[cfg_attr(shared_library, unsafe(export_name = "Agent_OnLoad"))]
pub extern "C" fn on_load(vm: Vm, _options: *const c_char, _reserved: *mut c_void) -> i32 {
    let _ = panic::catch_unwind(AssertUnwindSafe(|| load(vm)));
    0
}

fn load(vm: Vm) -> Option<()> {
    use Capability::*;
    // This keeps panics from printing to the application's stderr. The library has its own copy of
    // the standard library, so the hook affects no other code in the process.
    panic::set_hook(Box::new(|_| {}));
    let jvmti = vm.jvmti()?;
    // Only one JVMTI agent can have the capability to sample, so a second copy of the probe fails
    // here and does nothing.
    jvmti.add(&[SampledAllocations, LineNumbers, CollectionEvents])?;
    let sends_waits = jvmti.release() >= FIRST_TO_UNMOUNT
        && jvmti.add(&[MonitorEvents, VirtualThreads]).is_some();
    let (sampler, queue) = Sampler::new(jvmti);
    let (queue, (keeper, is_off, is_exiting)) = (Mutex::new(Some(queue)), Default::default());
    PROBE.set(Probe { vm, jvmti, sampler, sends_waits, queue, keeper, is_off, is_exiting }).ok()?;
    jvmti.set_callbacks(&Callbacks {
        vm_init,
        vm_death,
        monitor_contended_enter,
        monitor_contended_entered,
        collection_finish,
        sampled_object_alloc,
    })?;
    jvmti.set_sampling_interval(INTERVAL_BYTES)?;
    jvmti.notify(JvmtiEvent::VmDeath, true)?;
    jvmti.notify(JvmtiEvent::VmInit, true)?;
    // A thread begins to count bytes for sampling only when it takes its next TLAB. Sampling is
    // switched on before any thread has one, or each thread's first TLAB would go unsampled.
    jvmti.notify(JvmtiEvent::SampledObjectAlloc, true)?;
    jvmti.notify(JvmtiEvent::CollectionFinish, true)
}

fn guarded(work: impl FnOnce(&'static Probe)) {
    if let Some(probe) = PROBE.get().filter(|probe| !probe.is_off.load(Ordering::Relaxed))
        && panic::catch_unwind(AssertUnwindSafe(|| work(probe))).is_err()
    {
        probe.is_off.store(true, Ordering::Relaxed);
    }
}

impl Probe {
    fn start(&'static self) -> Option<()> {
        let (queue, (finished, has_finished)) = (self.queue.lock().ok()?.take()?, mpsc::channel());
        let (release, keeps_young) = (self.jvmti.release(), has_generational_zgc());
        // The socket is opened here and not on the keeper's thread, so it exists before the JVM has
        // finished starting. An agent that finds the JVM then finds the socket too.
        let hello = Hello { release, keeps_young, sends_waits: self.sends_waits, since_ns: 0 };
        let outlet = Outlet::open(hello).ok()?;
        self.jvmti.notify(JvmtiEvent::MonitorContendedEnter, self.sends_waits);
        self.jvmti.notify(JvmtiEvent::MonitorContendedEntered, self.sends_waits);
        let keep = move || {
            self.vm.attached(c"heapgauge probe", |jni| {
                guarded(|_| Keeper::new(jni, &self.sampler, queue, outlet).run(&self.is_off));
                drop(finished);
                if !self.is_exiting.load(Ordering::Relaxed) {
                    self.stop_events();
                }
            });
            self.turn_off();
        };
        let keeper = thread::Builder::new().name("heapgauge probe".into()).spawn(keep).ok()?;
        *self.keeper.lock().ok()? = Some((keeper.thread().clone(), has_finished));
        Some(())
    }

    fn turn_off(&self) {
        self.is_off.store(true, Ordering::Relaxed);
    }

    /// Unsubscribes from the JVM's events, so that a probe that is off costs nothing. It must be
    /// called on a thread that is attached to the JVM.
    fn stop_events(&self) {
        use JvmtiEvent::*;
        for event in
            [SampledObjectAlloc, CollectionFinish, MonitorContendedEnter, MonitorContendedEntered]
        {
            self.jvmti.notify(event, false);
        }
    }
}

extern "C" fn vm_init(_: Jvmti, _: Jni, _thread: Object) {
    guarded(|probe| {
        if probe.start().is_none() {
            probe.turn_off();
            probe.stop_events();
        }
    });
}

extern "C" fn vm_death(_: Jvmti, _: Jni) {
    guarded(|probe| {
        probe.is_exiting.store(true, Ordering::Relaxed);
        probe.turn_off();
        if let Some((thread, has_finished)) = probe.keeper.lock().ok().and_then(|mut it| it.take())
        {
            thread.unpark();
            if has_finished.recv_timeout(LAST_TICK) == Err(RecvTimeoutError::Timeout) {
                let _ = fs::remove_file(outlet::socket_path());
            }
        }
    });
}

extern "C" fn sampled_object_alloc(
    _: Jvmti,
    jni: Jni,
    thread: Object,
    object: Object,
    class: Object,
    bytes: i64,
) {
    guarded(|probe| probe.sampler.allocated(jni, thread, object, class, bytes.max(1) as u64));
}

extern "C" fn monitor_contended_enter(_: Jvmti, jni: Jni, thread: Object, _monitor: Object) {
    guarded(|probe| probe.sampler.begins_to_wait(jni, thread));
}

extern "C" fn monitor_contended_entered(_: Jvmti, jni: Jni, thread: Object, monitor: Object) {
    guarded(|probe| probe.sampler.has_waited(jni, thread, monitor));
}

/// The JVM calls this while all threads are stopped, and forbids calls back into it. So it only
/// sets a flag for the keeper.
extern "C" fn collection_finish(_: Jvmti) {
    guarded(|probe| probe.sampler.has_collected.store(true, Ordering::Relaxed));
}

/// Whether the collector is ZGC with generations. Its young collections treat weak references as
/// strong, so following an object keeps it alive. JVMTI does not name the collector, so this looks
/// for the name of one of its threads.
fn has_generational_zgc() -> bool {
    let mut tasks = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    tasks.any(|task| fs::read(task.path().join("comm")).is_ok_and(|name| name == b"ZDriverMinor\n"))
}
