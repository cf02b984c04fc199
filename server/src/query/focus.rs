//! The filters, such as `class` and `frame`, that choose among an instance's records.

use heapgauge_model::{Family, Frame, Name, Stack};

use super::blame::{ChooseSite, allocation_site, lock_site, origin};
use super::grouping::UNKNOWN;
use super::metric::Subject;
use super::scan::Instance;
use super::stack_memo::StackMemo;
use super::stacks::frames_to_show;
use super::{QueryError, Result};
use crate::store::{Cut, DROPPED, Granularity, Id, Level, Profile, Snapshot, StoredEvent};

/// Conditions on single records and events. A field that is not set matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Focus {
    pub class: Option<String>,
    pub thread: Option<String>,
    /// A function that the stack must pass through, perhaps with `:line`.
    pub frame: Option<String>,
    /// A function that must be the stack's origin, perhaps with `:line`. `site` is the same for its
    /// site.
    pub origin: Option<String>,
    pub site: Option<String>,
    /// The functions that the stack must begin with, from the root, as a flame graph shows them.
    pub call_site: Vec<String>,
    /// The name of a timed event, its cause, and the thread that held the lock.
    pub event: Option<String>,
    pub cause: Option<String>,
    pub holder: Option<String>,
}

impl Focus {
    /// Refines `granularity` so that blocks keep the details that this focus filters by. Also
    /// returns the coarsest level that has those details. Times of which only coarser levels are
    /// left cannot be filtered.
    pub(super) fn widen(
        &self,
        subject: Subject,
        granularity: Granularity,
    ) -> Result<(Granularity, Level)> {
        if *self == Self::default() {
            return Ok((granularity, Level::Hour));
        }
        let first_given = |filters: &[(&'static str, &Option<String>)]| {
            filters.iter().find_map(|(name, given)| given.as_ref().map(|_| *name))
        };
        let by_code = first_given(&[("class", &self.class), ("frame", &self.frame)]);
        let by_code = by_code.or((!self.call_site.is_empty()).then_some("call_site"));
        let of_events = first_given(&[
            ("event", &self.event),
            ("cause", &self.cause),
            ("holder", &self.holder),
        ]);
        let (cut, coarsest) = match subject {
            Subject::Timed(kinds) => {
                if let Some(name) = by_code.filter(|_| !subject.has_stacks()) {
                    return Err(QueryError::parameter(
                        name,
                        "these events have no class and no stack",
                    ));
                }
                let loses_threads = kinds.iter().any(|kind| kind.family() == Family::Wait);
                match (&self.holder, &self.thread) {
                    (Some(_), _) => (Cut::Whole, Level::Slice),
                    (_, Some(_)) if loses_threads => (Cut::Whole, Level::Minute),
                    _ => (Cut::Whole, Level::Hour),
                }
            }
            Subject::Profile(_) => {
                if let Some(name) = of_events {
                    return Err(QueryError::parameter(
                        name,
                        "only pauses, waits and other events have one",
                    ));
                }
                let by_code = by_code.is_some() || self.origin.is_some() || self.site.is_some();
                let by_thread = self.thread.is_some() || granularity.cut == Cut::Threads;
                match (by_thread, by_code || granularity.cut == Cut::Whole) {
                    (true, true) => (Cut::Whole, Level::Slice),
                    (true, false) => (Cut::Threads, Level::Minute),
                    (false, _) => (Cut::Whole, Level::Hour),
                }
            }
        };
        Ok((Granularity { level: granularity.level.min(coarsest), cut }, coarsest))
    }

    /// Whether true counts can be filtered by this focus. They record their class, but not their
    /// thread or their callers.
    pub(super) fn keeps_exact_counts(&self) -> bool {
        [&self.thread, &self.frame, &self.origin, &self.site].iter().all(|given| given.is_none())
            && self.call_site.is_empty()
    }
}

/// Removes the records and events that a [`Focus`] does not match from decoded blocks.
#[derive(Default)]
pub(super) struct FocusFilter {
    class: Wanted,
    thread: Wanted,
    /// For `event`, `cause` and `holder`.
    of_events: [Wanted; 3],
    /// For `frame`, `origin` and `site`.
    code: [Option<WantedCode>; 3],
    call_site: Vec<Name>,
    passes: StackMemo<bool>,
}

/// A function, and a line of it if one was given.
struct WantedCode(Name, Option<u32>);

impl WantedCode {
    fn new(text: &str) -> Self {
        let with_line = text
            .rsplit_once(':')
            .and_then(|(function, line)| Some(Self(function.into(), Some(line.parse().ok()?))));
        with_line.unwrap_or_else(|| Self(text.into(), None))
    }

    /// Whether a frame is the wanted code. `None` stands for a stack that was not recorded, and
    /// matches only the name `unknown`.
    fn matches(&self, frame: Option<&Frame>) -> bool {
        frame.map_or(self.0.as_str() == UNKNOWN, |frame| {
            frame.function == self.0 && self.1.is_none_or(|line| line == frame.line)
        })
    }
}

/// The ids that match a wanted name, or `None` if any id does. The name `unknown` also matches an
/// empty or dropped name, because answers show those in the row `unknown`.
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

impl FocusFilter {
    pub(super) fn new(
        Focus { class, thread, frame, origin, site, call_site, event, cause, holder }: &Focus,
    ) -> Self {
        let of_events = [event, cause, holder].map(|name| Wanted::new(name.as_deref()));
        let code = [frame, origin, site].map(|text| text.as_deref().map(WantedCode::new));
        let [class, thread] = [class, thread].map(|name| Wanted::new(name.as_deref()));
        let call_site = call_site.iter().map(|function| Name::new(function)).collect();
        Self { class, thread, of_events, code, call_site, passes: StackMemo::default() }
    }

    fn passes_every_stack(&self) -> bool {
        self.code.iter().all(Option::is_none) && self.call_site.is_empty()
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
        let is_exact = thread.0.is_none() && self.passes_every_stack();
        profile.exact.retain(|count| is_exact && class.matches(count.class));
        self.sift_stacks(
            snapshot,
            instance,
            &mut profile.records,
            |record| record.stack,
            allocation_site,
        )
        .await
    }

    pub(super) async fn sift_events(
        &mut self,
        snapshot: &mut Snapshot,
        instance: &Instance,
        events: &mut Vec<StoredEvent>,
    ) -> Result<()> {
        let [name, cause, holder] = self.of_events;
        let wanted = [self.class, name, cause, self.thread, holder];
        if wanted.iter().any(|wanted| wanted.0.is_some()) {
            events.retain(|event| {
                let ids = [event.name, event.name, event.cause, event.thread, event.owner];
                wanted.iter().zip(ids).all(|(wanted, id)| wanted.matches(id))
            });
        }
        self.sift_stacks(snapshot, instance, events, |event| event.stack, lock_site).await
    }

    async fn sift_stacks<Record>(
        &mut self,
        snapshot: &mut Snapshot,
        instance: &Instance,
        records: &mut Vec<Record>,
        stack_of: fn(&Record) -> Id,
        choose_site: ChooseSite,
    ) -> Result<()> {
        if self.passes_every_stack() {
            return Ok(());
        }
        let [anywhere, as_origin, as_site] = self.code.each_ref().map(Option::as_ref);
        let passes = |stack: &Stack| {
            let frames = stack.frames();
            let origin = || origin(frames, &instance.app, choose_site).map(|index| &frames[index]);
            let holds = |code: &WantedCode| {
                frames.iter().any(|frame| code.matches(Some(frame))) || code.matches(frames.first())
            };
            let mut calls = frames_to_show(stack).rev().map(|frame| frame.function);
            anywhere.is_none_or(holds)
                && self.call_site.iter().all(|wanted| calls.next().as_ref() == Some(wanted))
                && as_origin.is_none_or(|code| code.matches(origin()))
                && as_site.is_none_or(|code| code.matches(frames.get(choose_site(frames))))
        };
        self.passes
            .learn(snapshot, instance, records.iter().map(stack_of).collect(), passes)
            .await?;
        records.retain(|record| *self.passes.get(stack_of(record)));
        Ok(())
    }
}
