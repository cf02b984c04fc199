//! The calls that list labels, their values and their combinations. An instance is listed only
//! under the profile types that it recorded.

use std::collections::{BTreeMap, BTreeSet};

use super::connect::Code;
use super::profile_types::{PART_LABELS, ProfileType, Role, TYPE_LABEL};
use super::selection::select;
use super::{MILLISECOND, Result, wire};
use crate::query::labels::{self, LabelledInstance};
use crate::query::{Filter, QueryError, instances};
use crate::store::Store;

/// The most names or values in an answer, and the most sets of labels.
const MOST_NAMES: usize = 10_000;
const MOST_SETS: usize = 50_000;

pub(super) async fn stats(
    store: &Store,
    _: wire::GetProfileStatsRequest,
) -> Result<wire::GetProfileStatsResponse> {
    let services = instances::services(store, &Filter::default(), usize::MAX).await?.services;
    let oldest_ns = services.iter().map(|service| service.first_seen.0).min();
    let newest_ns = services.iter().map(|service| service.last_seen.0).max();
    Ok(wire::GetProfileStatsResponse {
        data_ingested: !services.is_empty(),
        oldest_profile_time: oldest_ns.unwrap_or(0) / MILLISECOND,
        newest_profile_time: newest_ns.unwrap_or(0) / MILLISECOND,
    })
}

pub(super) async fn names(
    store: &Store,
    request: wire::LabelNamesRequest,
) -> Result<wire::NamesResponse> {
    let selected = select(&request.matchers, request.start, request.end)?;
    let names = distinct(store, selected, MOST_NAMES, |_, instance| {
        instance.names().chain([TYPE_LABEL]).map(str::to_owned).collect()
    });
    Ok(wire::NamesResponse { names: names.await? })
}

pub(super) async fn values(
    store: &Store,
    request: wire::LabelValuesRequest,
) -> Result<wire::NamesResponse> {
    if request.name.is_empty() {
        return Err(Code::InvalidArgument.because("name: it is empty"));
    }
    let selected = select(&request.matchers, request.start, request.end)?;
    let values = distinct(store, selected, MOST_NAMES, |profile_type, instance| {
        Vec::from_iter(value(profile_type, instance, &request.name))
    });
    Ok(wire::NamesResponse { names: values.await? })
}

pub(super) async fn sets(
    store: &Store,
    request: wire::SeriesRequest,
) -> Result<wire::SeriesResponse> {
    let selected = select(&request.matchers, request.start, request.end)?;
    let sets = distinct(store, selected, MOST_SETS, |profile_type, instance| {
        let names = match request.label_names.is_empty() {
            true => Vec::from_iter(instance.names().chain(PART_LABELS).chain([TYPE_LABEL])),
            false => request.label_names.iter().map(String::as_str).collect(),
        };
        let pair = |name: &str| Some((name.to_owned(), value(profile_type, instance, name)?));
        vec![BTreeMap::from_iter(names.into_iter().filter_map(pair))]
    });
    let to_wire = |set: BTreeMap<_, _>| wire::Labels {
        labels: set.into_iter().map(|(name, value)| wire::LabelPair { name, value }).collect(),
    };
    Ok(wire::SeriesResponse { labels_set: sets.await?.into_iter().map(to_wire).collect() })
}

fn value(
    profile_type: &ProfileType,
    instance: &LabelledInstance<'_>,
    name: &str,
) -> Option<String> {
    let value = profile_type.label(name).unwrap_or_else(|| instance.label(name));
    (!value.is_empty()).then(|| value.to_owned())
}

/// Collects what `items` gives for each matching instance and each profile type that it recorded,
/// sorted and without repeats.
async fn distinct<Item: Ord>(
    store: &Store,
    (mut types, filter): (Vec<&'static ProfileType>, Filter),
    limit: usize,
    items: impl Fn(&ProfileType, &LabelledInstance<'_>) -> Vec<Item>,
) -> Result<Vec<Item>> {
    // Aliases repeat the data of a listed type, so they are shown only if the selector matches no
    // listed type.
    if types.iter().any(|each| each.role == Role::Listed) {
        types.retain(|each| each.role == Role::Listed);
    }
    let mut found = BTreeSet::new();
    let add = |instance: LabelledInstance<'_>| {
        let recorded = types.iter().filter(|each| instance.recorded(each.subject));
        found.extend(recorded.flat_map(|each| items(each, &instance)));
        if found.len() > limit {
            let message = format!("they match over {limit} values, which is the limit");
            return Err(QueryError::parameter("matchers", message));
        }
        Ok(())
    };
    labels::for_each(store, &filter, add).await?;
    Ok(found.into_iter().collect())
}
