//! Turns a call's selectors and times into profile types and a filter.

use heapgauge_model::limits;

use super::connect::Code;
use super::profile_types::{PROFILE_TYPES, ProfileType, Role};
use super::{MILLISECOND, Result, refuse_if_set, wire};
use crate::query::{Filter, Selector, Time};

/// The profile types and the instances that all the selectors match.
pub(super) fn select(
    selectors: &[String],
    start_ms: i64,
    end_ms: i64,
) -> Result<(Vec<&'static ProfileType>, Filter)> {
    let time =
        |ms: i64| (ms > 0).then(|| Time(ms.saturating_mul(MILLISECOND).min(limits::TIME_NS)));
    let mut filter = Filter { from: time(start_ms), to: time(end_ms), ..Filter::default() };
    if filter.from.zip(filter.to).is_some_and(|(from, to)| from > to) {
        return Err(Code::InvalidArgument.because("start: it is later than end"));
    }
    let mut types: Vec<_> = PROFILE_TYPES.iter().filter(|each| each.role != Role::Empty).collect();
    for text in selectors {
        // Dashboard variables put a profile type before the braces.
        let (bare_name, _) = text.split_once('{').unwrap_or((text, ""));
        let bare_name = Some(bare_name).filter(|name| !name.contains(['=', '!'])).unwrap_or("");
        let selector = text[bare_name.len()..].parse::<Selector>();
        let selector = selector
            .map_err(|cause| Code::InvalidArgument.because(format!("selector: {cause}")))?;
        let (of_types, of_instances) = selector.partition(|label| label.starts_with("__"));
        types.retain(|each| {
            each.is_named(bare_name.trim())
                && of_types.matches(|label| each.label(label).unwrap_or(""))
        });
        filter.selector = filter
            .selector
            .and(of_instances)
            .map_err(|cause| Code::InvalidArgument.because(cause))?;
    }
    Ok((types, filter))
}

/// What a call about one profile type asks for.
pub(super) struct ProfileSelection {
    pub profile_type: &'static ProfileType,
    pub filter: Filter,
    /// Whether the call is known to match nothing, as when its selector rules out its profile type.
    pub is_empty: bool,
}

impl ProfileSelection {
    pub(super) fn new(
        type_id: &str,
        selector: &str,
        (start_ms, end_ms): (i64, i64),
        stacks: Option<&wire::StackTraceSelector>,
    ) -> Result<Self> {
        refuse_if_set([("go_pgo", stacks.is_some_and(|stacks| stacks.go_pgo.is_some()))])?;
        let profile_type = ProfileType::find(type_id)?;
        let (types, mut filter) = select(&[selector.to_owned()], start_ms, end_ms)?;
        let calls = stacks.iter().flat_map(|stacks| &stacks.call_site);
        filter.focus.call_site = calls.map(|call| call.name.clone()).collect();
        Ok(Self { profile_type, filter, is_empty: !types.contains(&profile_type) })
    }
}
