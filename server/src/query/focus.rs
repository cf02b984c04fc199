//! The filters `class`, `thread` and `frame`, which choose among an instance's records.

use heapgauge_model::{Family, Name, Stack};

use super::grouping::UNKNOWN;
use super::metric::Subject;
use super::scan::Instance;
use super::stack_memo::StackMemo;
use super::{QueryError, Result};
use crate::store::{Cut, DROPPED, Id, Level, Needs, Profile, Snapshot, StoredEvent};

/// What is left out matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Focus {
    pub class: Option<String>,
    pub thread: Option<String>,
    /// A function that the stack must pass through, perhaps with `:line`.
    pub frame: Option<String>,
}

impl Focus {
    /// What must be read to give `needs` of the matching records, and the coarsest level that can.
    pub(super) fn widen(&self, subject: Subject, needs: Needs) -> Result<(Needs, Level)> {
        if *self == Self::default() {
            return Ok((needs, Level::Hour));
        }
        let by_code = [("class", &self.class), ("frame", &self.frame)];
        let by_code = by_code.into_iter().find_map(|(name, given)| given.as_ref().map(|_| name));
        let (cut, coarsest) = match subject {
            Subject::Timed(kinds) => {
                if let Some(name) = by_code.filter(|_| !subject.has_stacks()) {
                    return Err(QueryError::parameter(
                        name,
                        "these events have no class and no stack",
                    ));
                }
                let loses_threads = kinds.iter().any(|kind| kind.family() == Family::Wait);
                (
                    Cut::Whole,
                    if self.thread.is_some() && loses_threads {
                        Level::Minute
                    } else {
                        Level::Hour
                    },
                )
            }
            Subject::Profile(_) => {
                let by_thread = self.thread.is_some() || needs.cut == Cut::Threads;
                match (by_thread, by_code.is_some() || needs.cut == Cut::Whole) {
                    (true, true) => (Cut::Whole, Level::Slice),
                    (true, false) => (Cut::Threads, Level::Minute),
                    (false, _) => (Cut::Whole, Level::Hour),
                }
            }
        };
        Ok((Needs { level: needs.level.min(coarsest), cut }, coarsest))
    }

    /// True counts know their class, but not their thread or their callers.
    pub(super) fn keeps_exact_counts(&self) -> bool {
        self.thread.is_none() && self.frame.is_none()
    }
}

/// Applies a [`Focus`] to blocks.
#[derive(Default)]
pub(super) struct Sieve {
    class: Wanted,
    thread: Wanted,
    /// The function, and the line if one was given.
    frame: Option<(Name, Option<u32>)>,
    passes: StackMemo<bool>,
}

/// The ids that match a name. The row `unknown` holds the records that have none.
#[derive(Clone, Copy, Default)]
struct Wanted(Option<[Id; 3]>);

impl Wanted {
    fn new(text: Option<&str>) -> Self {
        let id = |text| Name::new(text).id() as Id;
        Self(
            text.map(
                |text| if text == UNKNOWN { [id(text), id(""), DROPPED] } else { [id(text); 3] },
            ),
        )
    }

    #[inline]
    fn matches(self, id: Id) -> bool {
        self.0.is_none_or(|ids| ids.contains(&id))
    }
}

impl Sieve {
    pub(super) fn new(Focus { class, thread, frame }: &Focus) -> Self {
        let frame = frame.as_deref().map(|text| {
            let with_line = text
                .rsplit_once(':')
                .and_then(|(function, line)| Some((function, line.parse().ok()?)));
            with_line.map_or((text.into(), None), |(function, line)| (function.into(), Some(line)))
        });
        let [class, thread] = [class, thread].map(|name| Wanted::new(name.as_deref()));
        Self { class, thread, frame, passes: StackMemo::default() }
    }

    pub(super) async fn sift_profile(
        &mut self,
        snapshot: &mut Snapshot,
        instance: &Instance,
        profile: &mut Profile,
    ) -> Result<()> {
        let (class, thread) = (self.class, self.thread);
        if class.0.is_some() || thread.0.is_some() {
            profile
                .records
                .retain(|record| class.matches(record.class) && thread.matches(record.thread));
        }
        let is_exact = thread.0.is_none() && self.frame.is_none();
        profile.exact.retain(|count| is_exact && class.matches(count.class));
        self.sift_stacks(snapshot, instance, &mut profile.records, |record| record.stack).await
    }

    pub(super) async fn sift_events(
        &mut self,
        snapshot: &mut Snapshot,
        instance: &Instance,
        events: &mut Vec<StoredEvent>,
    ) -> Result<()> {
        let (class, thread) = (self.class, self.thread);
        if class.0.is_some() || thread.0.is_some() {
            events.retain(|event| class.matches(event.name) && thread.matches(event.thread));
        }
        self.sift_stacks(snapshot, instance, events, |event| event.stack).await
    }

    async fn sift_stacks<Record>(
        &mut self,
        snapshot: &mut Snapshot,
        instance: &Instance,
        records: &mut Vec<Record>,
        stack_of: fn(&Record) -> Id,
    ) -> Result<()> {
        let Some((function, line)) = &self.frame else { return Ok(()) };
        let passes = |stack: &Stack| {
            let mut frames = stack.frames().iter();
            frames.any(|frame| {
                frame.function == *function && line.is_none_or(|line| line == frame.line)
            }) || stack.frames().is_empty() && function.as_str() == UNKNOWN
        };
        self.passes
            .learn(snapshot, instance, records.iter().map(stack_of).collect(), passes)
            .await?;
        records.retain(|record| *self.passes.get(stack_of(record)));
        Ok(())
    }
}
