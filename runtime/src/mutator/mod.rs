//! The safe interface through which a program uses the heap.

mod allocate;
mod handles;
mod thread;
mod tlab;

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use handles::Handle;
pub use handles::{Global, Local, Ref, Weak};
pub(crate) use thread::Thread;

use crate::HeapFull;
use crate::heap::{CallSite, Generation, Header, Heap, Layout, Object, Site, Slot};
use crate::os::ShortWords;

const MOST_LOCALS: usize = ShortWords::LEN - 1;

/// A thread's access to the heap, and a scope for its [`Local`] handles.
///
/// Methods that take `&mut self` may stop at a safepoint, where any object can move. A thread that
/// goes a long time without calling one delays every other: [`poll`](Self::poll) in long loops, and
/// wait only within [`blocking`](Self::blocking).
///
/// A field index that is out of bounds panics, as does a site or handle of another runtime, or a
/// 65,536th local handle.
pub struct Mutator<'s> {
    pub(crate) thread: &'s mut Thread,
    locals: &'s [AtomicU64; ShortWords::LEN],
    /// How many locals this scope and the outer ones use. An inner scope counts on in a copy, so
    /// ending it needs no code: the outer count is still as it was.
    local_count: Cell<usize>,
    not_send: PhantomData<*const ()>,
}

impl<'s> Mutator<'s> {
    #[inline]
    pub(crate) fn new(thread: &'s mut Thread, locals: &'s [AtomicU64; ShortWords::LEN]) -> Self {
        Self { local_count: Cell::new(0), thread, locals, not_send: PhantomData }
    }

    /// Opens an inner scope. Its locals are dropped with it.
    #[inline]
    pub fn scope(&mut self) -> Mutator<'_> {
        Mutator { thread: self.thread, local_count: self.local_count.clone(), ..*self }
    }

    /// Makes an object whose fields are null and zero. With the heap full this waits for the
    /// collector, and fails only if collecting everything does not make room.
    #[inline(always)]
    pub fn allocate(&mut self, site: Site) -> Result<Local<'s>, HeapFull> {
        let object = match self.thread.allocate_in_tlab(site) {
            Some(object) => object,
            None => self.stoppable().allocate_slowly(site)?,
        };
        Ok(self.push_local(Some(object)))
    }

    /// Keeps an object for the rest of this scope.
    #[inline]
    pub fn local(&self, object: Ref<'_>) -> Local<'s> {
        self.push_local(Some(object.0))
    }

    /// The object of a local handle.
    #[inline]
    pub fn get(&self, local: Local<'_>) -> Ref<'_> {
        Ref::new(local.object())
    }

    /// Points a local handle at another object.
    #[inline]
    pub fn set(&self, local: Local<'_>, object: Ref<'_>) {
        local.set(Some(object.0));
    }

    /// Reads a reference field, through the barrier.
    #[inline(always)]
    pub fn load(&self, object: Ref<'_>, field: usize) -> Option<Ref<'_>> {
        self.thread.context.load(self.slot(object, field)).map(Ref::new)
    }

    /// Writes a reference field.
    #[inline(always)]
    pub fn store(&self, object: Ref<'_>, field: usize, value: Option<Ref<'_>>) {
        let value = value.map(|value| value.0);
        self.thread.context.store(object.0, field, self.slot(object, field), value);
    }

    /// Reads a data word.
    #[inline]
    pub fn read(&self, object: Ref<'_>, word: usize) -> u64 {
        self.data(object)[word].load(Relaxed)
    }

    /// Writes a data word. A lock, or a reference stored afterwards, orders it for other threads.
    #[inline]
    pub fn write(&self, object: Ref<'_>, word: usize, value: u64) {
        self.data(object)[word].store(value, Relaxed);
    }

    /// The shape of an object.
    #[inline]
    pub fn layout(&self, object: Ref<'_>) -> Layout {
        self.thread.context.heap().layout(object.0.address())
    }

    /// Makes a handle that outlives this scope and this thread.
    pub fn global(&self, object: Ref<'_>) -> Global {
        Global(Handle::new(&self.thread.context.heap().globals, object.0))
    }

    /// The object of a global handle.
    #[inline]
    pub fn get_global(&self, global: &Global) -> Ref<'_> {
        Ref::new(self.thread.context.load_global(global))
    }

    /// Makes a handle that does not keep its object alive.
    pub fn weak(&self, object: Ref<'_>) -> Weak {
        Weak(Handle::new(&self.thread.context.heap().weaks, object.0))
    }

    /// The object of a weak handle, unless the collector has found it dead.
    pub fn get_weak(&self, weak: &Weak) -> Option<Ref<'_>> {
        let context = &self.thread.context;
        context.load_weak(weak.0.slot(&context.heap().weaks)).map(Ref::new)
    }

    /// Runs `callee` in an inner scope, with one more frame on the stack that samples and lock
    /// waits record.
    #[inline]
    pub fn call<R>(&mut self, site: CallSite, callee: impl FnOnce(&mut Mutator<'_>) -> R) -> R {
        assert!(site.runtime == self.thread.runtime, "the call site belongs to another runtime");
        self.thread.profiler.calls.push(site);
        self.finally(callee, |thread| _ = thread.profiler.calls.pop())
    }

    /// Runs `critical` in an inner scope, holding an object's lock. The lock is re-entrant.
    #[inline(always)]
    pub fn synchronized<R>(
        &mut self,
        object: Local<'_>,
        critical: impl FnOnce(&mut Mutator<'_>) -> R,
    ) -> R {
        // The lock gets a handle of its own. `critical` may point the caller's handle at another
        // object, and the wrong lock would then be released.
        let mut scope = self.scope();
        let object = object.object();
        let held = scope.local(Ref::new(object));
        let entry = scope.thread.lock_quickly(object);
        let entry = entry.unwrap_or_else(|| scope.stoppable().lock_slowly(held));
        scope.finally(critical, |thread| thread.unlock(held, entry))
    }

    /// Stops here if a safepoint is waiting for this thread.
    #[inline]
    pub fn poll(&mut self) {
        if self.thread.is_wanted() {
            self.blocking(|| ());
        }
    }

    /// Runs something slow that does not use the heap. No safepoint waits for it.
    pub fn blocking<R>(&mut self, wait: impl FnOnce() -> R) -> R {
        self.stoppable().blocking(wait)
    }

    /// Waits for a whole cycle of a generation; an old cycle includes a young one. With collection
    /// off this does nothing.
    pub fn collect(&mut self, generation: Generation) {
        let shared = self.thread.context.shared.clone();
        if shared.config.collection {
            self.blocking(|| shared.gc.control.collect(generation));
        }
    }

    /// Runs `body` in an inner scope and then `cleanup`, even if `body` panics.
    #[inline(always)]
    fn finally<R>(
        &mut self,
        body: impl FnOnce(&mut Mutator<'_>) -> R,
        cleanup: impl FnMut(&mut Thread),
    ) -> R {
        struct Guard<'a, F: FnMut(&mut Thread)>(&'a mut Thread, F);
        impl<F: FnMut(&mut Thread)> Drop for Guard<'_, F> {
            #[inline]
            fn drop(&mut self) {
                self.1(self.0);
            }
        }
        let (locals, local_count) = (self.locals, self.local_count.clone());
        let guard = Guard(self.thread, cleanup);
        body(&mut Mutator { local_count, ..Mutator::new(guard.0, locals) })
    }

    /// The thread, for a call that may stop it. Every such call must go through here, because this
    /// is where the thread learns how many locals are in use. With a stale count, the collector
    /// would miss the newer locals and free their objects.
    #[inline(always)]
    fn stoppable(&mut self) -> &mut Thread {
        self.thread.local_count = self.local_count.get();
        self.thread
    }

    #[inline(always)]
    fn push_local(&self, object: Option<Object>) -> Local<'s> {
        let index = self.local_count.get();
        assert!(index < MOST_LOCALS, "too many local handles; drop some with an inner scope");
        self.local_count.set(index + 1);
        Local::new(&self.locals[index], object)
    }

    #[inline(always)]
    fn slot(&self, object: Ref<'_>, field: usize) -> Slot<'_> {
        let context = &self.thread.context;
        let words = context.words.at(object.0.byte_offset());
        let references = Header(words[0].load(Relaxed)).references_at_least();
        if field >= Header::MOST_REFERENCES {
            return distant_slot(context.heap(), object.0, field);
        } else if field >= references {
            out_of_bounds(field, references);
        }
        Slot(&words[1 + field])
    }

    #[inline]
    fn data(&self, object: Ref<'_>) -> &[AtomicU64] {
        let (address, layout) = (object.0.address(), self.layout(object));
        &self.thread.context.words[address + 1 + layout.references..address + layout.words()]
    }
}

/// What the interpreter needs beyond the public interface.
impl<'s> Mutator<'s> {
    /// Like `synchronized`, with one more frame on the stack while it waits, and only then.
    pub(crate) fn synchronized_at<R>(
        &mut self,
        frame: CallSite,
        object: Local<'_>,
        critical: impl FnOnce(&mut Mutator<'_>) -> R,
    ) -> R {
        self.thread.profiler.calls.push(frame);
        self.synchronized(object, |mutator| {
            mutator.thread.profiler.calls.pop();
            critical(mutator)
        })
    }

    pub(crate) fn null_local(&self) -> Local<'s> {
        self.push_local(None)
    }

    pub(crate) fn get_nullable(&self, local: Local<'_>) -> Option<Ref<'_>> {
        local.nullable().map(Ref::new)
    }

    pub(crate) fn set_nullable(&self, local: Local<'_>, object: Option<Ref<'_>>) {
        local.set(object.map(|object| object.0));
    }

    pub(crate) fn site_number(&self, object: Ref<'_>) -> usize {
        self.thread.context.heap().header(object.0.address()).site()
    }
}

/// A field whose index is too large for the header's count of references, so that the bounds check
/// needs the site's layout.
fn distant_slot(heap: &Heap, object: Object, field: usize) -> Slot<'_> {
    let references = heap.layout(object.address()).references;
    if field >= references {
        out_of_bounds(field, references);
    }
    heap.slot(object.address() + 1 + field)
}

#[cold]
#[inline(never)]
fn out_of_bounds(field: usize, references: usize) -> ! {
    panic!("field {field} of an object with {references} references")
}
