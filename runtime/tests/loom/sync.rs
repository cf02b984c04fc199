//! The crate's `sync` module, on loom's primitives.

pub use loom::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
pub use loom::thread::yield_now;

use loom::sync::{self, MutexGuard};

#[derive(Default)]
pub struct Mutex<T>(sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }
}

#[derive(Default)]
pub struct Condvar(sync::Condvar);

impl Condvar {
    pub fn notify_all(&self) {
        self.0.notify_all();
    }

    pub fn spin_then_wait<'a, T>(
        &self,
        mutex: &'a Mutex<T>,
        ready: impl FnMut(&T) -> bool,
    ) -> MutexGuard<'a, T> {
        self.wait_until(mutex.lock(), ready)
    }

    pub fn wait_until<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut ready: impl FnMut(&T) -> bool,
    ) -> MutexGuard<'a, T> {
        while !ready(&guard) {
            guard = self.0.wait(guard).unwrap();
        }
        guard
    }
}
