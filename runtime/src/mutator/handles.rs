//! The ways of holding an object, from the briefest to the most lasting.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::heap::{Generation, Object, Slot, SlotTable, Stored, TableSlot};

/// A direct reference. It borrows its [`Mutator`](super::Mutator), and everything that can reach a
/// safepoint needs the mutator to itself, so a reference cannot outlast its object's address:
///
/// ```compile_fail,E0502
/// # use heapgauge_runtime::*;
/// fn stale(mutator: &mut Mutator<'_>, local: Local<'_>, site: Site) {
///     let object = mutator.get(local);
///     let _ = mutator.allocate(site);
///     mutator.read(object, 0);
/// }
/// ```
///
/// The same goes for a poll, a wait and a lock:
///
/// ```compile_fail,E0502
/// # use heapgauge_runtime::*;
/// fn stale(mutator: &mut Mutator<'_>, local: Local<'_>) {
///     let object = mutator.get(local);
///     mutator.poll();
///     mutator.read(object, 0);
/// }
/// ```
///
/// ```compile_fail,E0502
/// # use heapgauge_runtime::*;
/// fn stale(mutator: &mut Mutator<'_>, local: Local<'_>) {
///     let object = mutator.get(local);
///     mutator.blocking(std::thread::yield_now);
///     mutator.read(object, 0);
/// }
/// ```
///
/// ```compile_fail,E0502
/// # use heapgauge_runtime::*;
/// fn stale(mutator: &mut Mutator<'_>, local: Local<'_>) {
///     let object = mutator.get(local);
///     mutator.synchronized(local, |mutator| mutator.read(object, 0));
/// }
/// ```
///
/// A reference cannot go to another thread either, since that thread stops at other times:
///
/// ```compile_fail,E0277
/// # use heapgauge_runtime::*;
/// fn shared(object: Ref<'_>) {
///     std::thread::scope(|scope| drop(scope.spawn(move || drop(object))));
/// }
/// ```
///
/// To use an object after a possible safepoint, get the reference from its handle again:
///
/// ```
/// # use heapgauge_runtime::*;
/// fn fresh(mutator: &mut Mutator<'_>, local: Local<'_>, site: Site) {
///     let _ = mutator.allocate(site);
///     mutator.poll();
///     mutator.blocking(std::thread::yield_now);
///     mutator.synchronized(local, |mutator| mutator.read(mutator.get(local), 0));
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ref<'m>(pub(super) Object, PhantomData<&'m *const ()>);

impl Ref<'_> {
    #[inline]
    pub(super) fn new(object: Object) -> Self {
        Self(object, PhantomData)
    }

    /// The generation that the object is in.
    pub fn generation(self) -> Generation {
        self.0.generation()
    }
}

/// Keeps an object alive, wherever it moves, until the end of the scope that made it.
///
/// ```compile_fail,E0502
/// # use heapgauge_runtime::*;
/// fn dangling(mutator: &mut Mutator<'_>, site: Site) {
///     let local = mutator.scope().allocate(site).unwrap();
///     mutator.get(local);
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Local<'s>(&'s AtomicU64, PhantomData<*const ()>);

/// A thread heals all its locals whenever it resumes, so reading one needs no barrier.
impl<'s> Local<'s> {
    #[inline]
    pub(super) fn new(word: &'s AtomicU64, object: Option<Object>) -> Self {
        Slot(word).store(object);
        Self(word, PhantomData)
    }

    #[inline]
    pub(crate) fn object(self) -> Object {
        self.nullable().expect("a local handle is never null")
    }

    #[inline]
    pub(super) fn nullable(self) -> Option<Object> {
        Slot(self.0).load().map(Stored::assume_good)
    }

    #[inline]
    pub(super) fn set(self, object: Option<Object>) {
        Slot(self.0).store(object);
    }
}

/// Keeps an object alive until it is dropped. Any thread may use it.
pub struct Global(pub(crate) Handle);

/// Follows an object without keeping it alive. Any thread may use it.
pub struct Weak(pub(super) Handle);

pub(crate) struct Handle {
    entry: TableSlot,
    table: Arc<SlotTable>,
}

impl Handle {
    pub fn new(table: &Arc<SlotTable>, object: Object) -> Self {
        Self { entry: table.insert(object), table: table.clone() }
    }

    #[inline]
    pub fn slot(&self, table: &Arc<SlotTable>) -> Slot<'_> {
        assert!(Arc::ptr_eq(&self.table, table), "the handle belongs to another runtime");
        self.entry.slot()
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.entry.slot().store(None);
        self.table.free([self.entry.index]);
    }
}
