//! The calls that merge stacks into one flame graph, call graph or pprof profile.

use super::selection::ProfileSelection;
use super::wire::ProfileFormat;
use super::{Result, dot, levels, refuse_if_set, wire};
use crate::pprof;
use crate::query::flamegraph::{MOST_NODES, Tree};
use crate::query::stacks::StackProfile;
use crate::store::Store;

const USUAL_NODES: usize = 8192;

pub(super) async fn stacks(
    store: &Store,
    request: wire::SelectMergeStacktracesRequest,
) -> Result<wire::SelectMergeStacktracesResponse> {
    let format = ProfileFormat::try_from(request.format).unwrap_or(ProfileFormat::Tree);
    refuse_if_set([("this format", format == ProfileFormat::Tree)])?;
    let selection = selection_of(&request)?;
    let mut response = wire::SelectMergeStacktracesResponse::default();
    if selection.is_empty {
        return Ok(response);
    }
    let ProfileSelection { profile_type, filter, .. } = selection;
    let (weight, sample_type) = (profile_type.weight, profile_type.sample_type());
    let profile = StackProfile::read(store, &filter, profile_type.subject).await?;
    match format {
        ProfileFormat::Dot => {
            let limit = node_limit(request.max_nodes).unwrap_or(dot::USUAL_NODES);
            response.dot = dot::encode(&profile.stacks, weight, sample_type, limit);
        }
        ProfileFormat::Pprof => {
            let profile = Some(pprof::message(&profile, &[(weight, sample_type)], weight));
            response.pprof = Some(wire::PprofProfile { profile });
        }
        _ => {
            let tree = Tree::of(profile.stacks, weight, false);
            response.flamegraph = levels::encode(&tree.into_nodes(flame_nodes(&request)).0);
        }
    }
    Ok(response)
}

/// Answers with a pprof profile that has only the sample type that was asked for, because Drilldown
/// reads only the first.
pub(super) async fn pprof(
    store: &Store,
    request: wire::SelectMergeProfileRequest,
) -> Result<wire::pprof::Profile> {
    let request = wire::SelectMergeStacktracesRequest {
        profile_type_id: request.profile_type_id,
        label_selector: request.label_selector,
        start: request.start,
        end: request.end,
        format: ProfileFormat::Pprof.into(),
        stack_trace_selector: request.stack_trace_selector,
        profile_id_selector: request.profile_id_selector,
        trace_id_selector: request.trace_id_selector,
        ..Default::default()
    };
    let profile = stacks(store, request).await?.pprof.and_then(|pprof| pprof.profile);
    // pprof requires the first entry of the string table to be the empty text, even in an empty
    // profile.
    let empty = || wire::pprof::Profile { string_table: vec![String::new()], ..Default::default() };
    Ok(profile.unwrap_or_else(empty))
}

pub(super) fn selection_of(
    request: &wire::SelectMergeStacktracesRequest,
) -> Result<ProfileSelection> {
    refuse_if_set([
        ("profile_id_selector", !request.profile_id_selector.is_empty()),
        ("trace_id_selector", !request.trace_id_selector.is_empty()),
        ("span_selector", !request.span_selector.is_empty()),
    ])?;
    ProfileSelection::new(
        &request.profile_type_id,
        &request.label_selector,
        (request.start, request.end),
        request.stack_trace_selector.as_ref(),
    )
}

pub(super) fn flame_nodes(request: &wire::SelectMergeStacktracesRequest) -> usize {
    node_limit(request.max_nodes).unwrap_or(USUAL_NODES)
}

/// The limit on nodes that a call asks for, or `None` if it leaves the default. A negative number
/// asks for all nodes.
fn node_limit(asked: Option<i64>) -> Option<usize> {
    let nodes = asked.filter(|nodes| *nodes != 0)?;
    Some(usize::try_from(nodes).map_or(MOST_NODES, |nodes| nodes.min(MOST_NODES)))
}
