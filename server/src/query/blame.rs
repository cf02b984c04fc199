//! Picks the frame of a stack that its row is named for: its site, or its origin.

use std::sync::Arc;

use foldhash::HashMap;
use heapgauge_model::{AppPackages, Frame, Name, Stack};

use super::grouping::Site;
use super::scan::Instance;
use super::stack_memo::{MOST_NAMES, StackMemo};
use super::{GroupBy, Result};
use crate::store::{Id, Snapshot};

/// Packages and classes that implement locks. A wait is never blamed on these frames, because they
/// are the same for every lock and do not say whose it is.
const LOCK_INTERNALS: [&str; 6] = [
    "jdk.internal.misc.",
    "sun.misc.Unsafe.",
    "java.util.concurrent.locks.",
    "java.lang.VirtualThread.",
    "java.lang.System$",
    "java.util.concurrent.Semaphore",
];

/// The frames that an allocation or a wait with a given stack is blamed on.
#[derive(Debug, PartialEq)]
pub(super) struct Blame {
    /// The key of the row that the stack goes to.
    pub key: Name,
    /// The blamed frame, with its line.
    pub line: Name,
    /// The function that the blamed frame called. `None` if the blamed frame is the innermost.
    pub through: Option<Name>,
    pub site: Name,
}

/// Gives the index of the site among a stack's frames.
pub(super) type ChooseSite = fn(&[Frame]) -> usize;

pub(super) fn allocation_site(_: &[Frame]) -> usize {
    0
}

/// The innermost frame that is not part of the lock's own code.
pub(super) fn lock_site(frames: &[Frame]) -> usize {
    let is_internal = |frame: &Frame| {
        LOCK_INTERNALS.iter().any(|prefix| frame.function.as_str().starts_with(prefix))
    };
    frames.iter().position(|frame| !is_internal(frame)).unwrap_or(0)
}

/// The index of a stack's origin. A stack that has only the platform's frames has no origin, so its
/// site is used instead.
pub(super) fn origin(frames: &[Frame], app: &AppPackages, site: ChooseSite) -> Option<usize> {
    app.origin(frames).or_else(|| (!frames.is_empty()).then(|| site(frames)))
}

/// The blame for each stack that a query meets.
pub(super) struct Blames {
    memo: StackMemo<Arc<Blame>>,
    /// Each distinct blame, keyed by the blamed frame, the frame that it called, and the site. Many
    /// stacks share one.
    known: HashMap<[Option<Frame>; 3], Arc<Blame>>,
    choose_site: ChooseSite,
    by_origin: bool,
    by_line: bool,
}

impl Blames {
    pub(super) fn new(choose_site: ChooseSite, group_by: &GroupBy) -> Self {
        let by_line = matches!(group_by, GroupBy::Line | GroupBy::OriginLine);
        let (memo, known) = Default::default();
        Self { memo, known, choose_site, by_origin: group_by.is_by_origin(), by_line }
    }

    pub(super) async fn learn(
        &mut self,
        snapshot: &mut Snapshot,
        instance: &Instance,
        ids: Vec<Id>,
    ) -> Result<()> {
        let Self { memo, known, choose_site, by_origin, by_line } = self;
        if known.len() > MOST_NAMES {
            known.clear();
        }
        let blame = |stack: &Stack| {
            let frames = stack.frames();
            let site = choose_site(frames);
            let origin = by_origin.then(|| origin(frames, &instance.app, *choose_site)).flatten();
            let called = origin.and_then(|origin| origin.checked_sub(1));
            let chosen = [origin.or(Some(site)), called, Some(site)];
            let chosen = chosen.map(|index| frames.get(index?).cloned());
            let new = |[blamed, called, site]: &[Option<Frame>; 3]| {
                let name = |frame: &Option<Frame>, with_line: bool| match frame {
                    Some(frame) if !with_line => frame.function.clone(),
                    _ => Site { frame: frame.as_ref(), with_line }.to_string().into(),
                };
                let line = name(blamed, true);
                let key = if *by_line { line.clone() } else { name(blamed, false) };
                let through = called.as_ref().map(|frame| frame.function.clone());
                Arc::new(Blame { key, line, through, site: name(site, false) })
            };
            known.entry(chosen).or_insert_with_key(new).clone()
        };
        memo.learn(snapshot, instance, ids, blame).await
    }

    /// The stack must be one of those that were last given to [`Self::learn`].
    #[inline]
    pub(super) fn of(&self, stack: Id) -> &Arc<Blame> {
        self.memo.get(stack)
    }
}
