//! One copy of each stack and method, within a budget of memory.
//!
//! A method's name is looked up while the method is on the current thread's stack. Later its class
//! may have been unloaded, and asking about such a method can crash the JVM.

use std::collections::HashMap;
use std::hash::Hash;
use std::mem::{self, size_of_val};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::jvm::{Frame, Jni, Jvmti};
use super::random::mix;

const DEPTH: usize = 512;

/// Once this many bytes are charged, new stacks are cut to [`CUT_DEPTH`] frames until the keeper
/// has made room.
const MOST_BYTES: usize = 11 << 20;
const CUT_DEPTH: usize = 8;

/// What a stack, method or event costs beside its content: its own fields, malloc's headers, and
/// its entry in a map.
const OVERHEAD_BYTES: usize = 160;

/// The sum of all [`MemoryCharge`]s. It is only compared with limits that have slack, so relaxed
/// ordering is enough.
static CHARGED_BYTES: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub struct Stacks {
    /// By a hash of their frames.
    stacks: Interner<u64, Stack>,
    methods: Interner<usize, Method>,
}

pub struct Stack {
    pub methods: Box<[Arc<Method>]>,
    pub lines: Box<[u16]>,
    pub truncated: bool,
    pub wire_id: WireId,
    _charge: MemoryCharge,
}

pub struct Method {
    pub class: Box<[u8]>,
    pub name: Box<[u8]>,
    pub wire_id: WireId,
    /// For each source line, the index of its first bytecode and its line number, sorted by that
    /// index.
    lines: Box<[(u16, u16)]>,
    _charge: MemoryCharge,
}

/// The id by which the reader knows a stack or a method, and the outlet's era in which that id was
/// given. Only the keeper's thread uses it, so relaxed ordering is enough.
#[derive(Default)]
pub struct WireId {
    pub era: AtomicU64,
    pub id: AtomicU32,
}

/// Counts some memory against the budget until it is dropped.
pub struct MemoryCharge(usize);

struct Interner<K, V>(Mutex<HashMap<K, Arc<V>>>);

impl Stacks {
    /// The stack of the current thread.
    pub fn current(&self, jvmti: Jvmti, jni: Jni) -> Arc<Stack> {
        let frames = jvmti.stack(jni, DEPTH + 1);
        let hash = |frames: &[Frame]| {
            let step = |hash, frame: &Frame| {
                mix(hash ^ frame.method() as u64).wrapping_add(frame.location() as u64)
            };
            frames.iter().fold(frames.len() as u64, |hash, frame| step(mix(hash), frame))
        };
        if let Some(known) = self.stacks.get(&hash(&frames)) {
            return known;
        }
        let depth = if MemoryCharge::total() > MOST_BYTES { CUT_DEPTH } else { DEPTH };
        let (kept, truncated) = (&frames[..frames.len().min(depth)], frames.len() > depth);
        let key = if truncated && depth < DEPTH { !hash(kept) } else { hash(&frames) };
        let methods: Box<_> = kept.iter().map(|&frame| self.method(jvmti, jni, frame)).collect();
        let lines: Box<_> =
            kept.iter().zip(&methods).map(|(frame, method)| method.line(*frame)).collect();
        let _charge = MemoryCharge::new(size_of_val(&*methods) + size_of_val(&*lines));
        self.stacks
            .add(key, Stack { methods, lines, truncated, wire_id: WireId::default(), _charge })
    }

    fn method(&self, jvmti: Jvmti, jni: Jni, frame: Frame) -> Arc<Method> {
        self.methods.get(&frame.method()).unwrap_or_else(|| {
            let [class, name] = jvmti.names(jni, frame).unwrap_or_default();
            let mut lines = jvmti.lines(frame).into_boxed_slice();
            lines.sort_unstable();
            let _charge = MemoryCharge::new(class.len() + name.len() + size_of_val(&*lines));
            let method = Method { class, name, lines, wire_id: WireId::default(), _charge };
            self.methods.add(frame.method(), method)
        })
    }

    /// Forgets what no sample uses.
    pub fn purge(&self) {
        self.stacks.purge();
        self.methods.purge();
    }
}

impl Method {
    fn line(&self, frame: Frame) -> u16 {
        let after = self.lines.partition_point(|&(start, _)| i64::from(start) <= frame.location());
        self.lines[..after].last().map_or(0, |&(_, line)| line)
    }
}

impl<K: Eq + Hash, V> Interner<K, V> {
    fn get(&self, key: &K) -> Option<Arc<V>> {
        self.lock().get(key).cloned()
    }

    fn add(&self, key: K, value: V) -> Arc<V> {
        let value = Arc::new(value);
        self.lock().entry(key).or_insert(value).clone()
    }

    /// Drops the values that nothing else refers to. The map is taken out and searched without the
    /// lock, so that application threads do not wait for the search.
    fn purge(&self) {
        let mut entries = mem::take(&mut *self.lock());
        entries.retain(|_, value| Arc::strong_count(value) > 1);
        let mut current = self.lock();
        entries.extend(current.drain());
        *current = entries;
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<K, Arc<V>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<K, V> Default for Interner<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl MemoryCharge {
    pub fn new(bytes: usize) -> Self {
        CHARGED_BYTES.fetch_add(bytes + OVERHEAD_BYTES, Relaxed);
        Self(bytes + OVERHEAD_BYTES)
    }

    pub fn total() -> usize {
        CHARGED_BYTES.load(Relaxed)
    }
}

impl Drop for MemoryCharge {
    fn drop(&mut self) {
        CHARGED_BYTES.fetch_sub(self.0, Relaxed);
    }
}
