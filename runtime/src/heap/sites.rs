//! The places that allocate, and what each of them allocates.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use heapgauge_model::{Frame, Name};

use super::header::Header;
use super::limits::{MAX_OBJECT_BYTES, SITE_SLOTS};
use crate::Error;
use crate::lock::ClassPolicy;
use crate::sync::Mutex;

/// The shape of an object: an 8-byte header, then references, then data, all of 8 bytes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The number of reference fields.
    pub references: usize,
    /// The number of data words.
    pub data_words: usize,
}

impl Layout {
    /// The size of the object, header included.
    pub fn bytes(self) -> u64 {
        (self.references as u64)
            .saturating_add(self.data_words as u64)
            .saturating_add(1)
            .saturating_mul(8)
    }

    #[inline]
    pub(crate) fn words(self) -> usize {
        1 + self.references + self.data_words
    }
}

/// Tells one runtime's sites from those of other runtimes in the process. The number is kept in the
/// upper 32 bits, as in a [`Site`], so that comparing the two needs no shift.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RuntimeId(u64);

/// A place in a program that allocates objects of one class and layout.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub(crate) header: Header,
    /// The runtime's number in the upper half, and the size in words in the lower. They share a
    /// field so that a site has only two, and is passed in registers.
    runtime_and_words: u64,
}

impl Site {
    #[inline]
    pub(crate) fn words(self) -> usize {
        self.runtime_and_words as u32 as usize
    }

    /// The size in words if the site belongs to `runtime`, and otherwise more than any TLAB holds.
    /// So one comparison on the allocator's fast path checks both the room and the owner.
    #[inline(always)]
    pub(crate) fn words_in(self, runtime: RuntimeId) -> usize {
        (self.runtime_and_words ^ runtime.0) as usize
    }

    #[inline]
    pub(crate) fn runtime(self) -> RuntimeId {
        RuntimeId(self.runtime_and_words >> 32 << 32)
    }
}

/// A place in a program that calls a function or takes a lock: one frame of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallSite {
    index: u32,
    pub(crate) runtime: RuntimeId,
}

pub(crate) struct SiteInfo {
    pub function: Name,
    pub frame: CallSite,
    pub class: Name,
    pub layout: Layout,
    pub locks: Arc<ClassPolicy>,
}

pub(crate) struct Sites {
    pub runtime: RuntimeId,
    infos: Box<[OnceLock<SiteInfo>]>,
    definitions: Mutex<Definitions>,
}

#[derive(Default)]
struct Definitions {
    sites: usize,
    frames: Vec<Frame>,
    classes: HashMap<Name, Arc<ClassPolicy>>,
}

impl Sites {
    pub fn new() -> Self {
        static RUNTIMES: AtomicU32 = AtomicU32::new(0);
        Self {
            runtime: RuntimeId(u64::from(RUNTIMES.fetch_add(1, Ordering::Relaxed)) << 32),
            infos: (0..SITE_SLOTS).map(|_| OnceLock::new()).collect(),
            definitions: Mutex::default(),
        }
    }

    pub fn define(&self, frame: Frame, class: Name, layout: Layout) -> Result<Site, Error> {
        if layout.bytes() > MAX_OBJECT_BYTES {
            return Err(Error::ObjectTooLarge { bytes: layout.bytes() });
        }
        let (function, frame) = (frame.function.clone(), self.define_call(frame));
        let mut definitions = self.definitions.lock();
        let index = definitions.sites + 1;
        let info = self.infos.get(index).ok_or(Error::TooManySites)?;
        let locks = definitions.classes.entry(class.clone()).or_default().clone();
        info.get_or_init(|| SiteInfo { function, frame, class, layout, locks });
        definitions.sites = index;
        let header = Header::new(index as u16, layout.references);
        Ok(Site { header, runtime_and_words: self.runtime.0 | layout.words() as u64 })
    }

    pub fn define_call(&self, frame: Frame) -> CallSite {
        let frames = &mut self.definitions.lock().frames;
        frames.push(frame);
        CallSite { index: frames.len() as u32 - 1, runtime: self.runtime }
    }

    #[inline]
    pub fn get(&self, site: usize) -> Option<&SiteInfo> {
        self.infos.get(site)?.get()
    }

    #[inline]
    pub fn of(&self, header: Header) -> &SiteInfo {
        self.get(header.site()).expect("a reference leads to something that is not an object")
    }

    /// Every site, with its number.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &SiteInfo)> {
        (1..).map_while(|site| Some((site, self.get(site)?)))
    }

    /// The frames of a chain of calls, innermost first.
    pub fn frames(&self, calls: &[CallSite]) -> Vec<Frame> {
        let frames = &self.definitions.lock().frames;
        calls.iter().rev().map(|call| frames[call.index as usize].clone()).collect()
    }
}
