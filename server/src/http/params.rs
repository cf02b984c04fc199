//! Query parameters. The structs that declare them also describe them in `/openapi.json`, and
//! decide which names a route takes.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::str::FromStr;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use heapgauge_model::AppPackages;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use super::problem::Problem;
use crate::query::{Filter, Focus, GroupBy, QueryError, Time};

const USUAL_ROWS: usize = 100;
const MOST_ROWS: usize = 10_000;

type Result<T> = std::result::Result<T, QueryError>;

/// The parameters of a route that is not a query.
pub(super) struct OwnParams<Own>(pub Own);

/// The parameters of a query whose answer has no rows: the filter, including [`Focusing`], and the
/// route's own.
pub(crate) struct Params<Own>(pub Filter, pub Own);

/// The parameters of a query whose answer has rows: the filter, [`Paging`], and the route's own. A
/// route is `FOCUSED`, and also takes [`Focusing`], only if its records have classes, threads or
/// stacks.
pub(crate) struct RowParams<Own, const FOCUSED: bool = false> {
    pub filter: Filter,
    /// The time that `now` stood for in the filter. The request's other times, such as a diff's
    /// base, must use the same one, or ranges that should meet would not.
    pub now: Time,
    pub limit: usize,
    pub format: Format,
    pub own: Own,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Selection {
    /// Only this service.
    pub service: Option<String>,
    /// Only the instance with this id.
    pub instance: Option<String>,
    /// Only instances whose labels match, as in `{region="eu",pod=~"a.*"}`.
    pub selector: Option<String>,
    /// RFC 3339, Unix seconds or milliseconds, or a form such as `now-15m`. Absent: the earliest data.
    pub from: Option<String>,
    /// The first moment to leave out, in the same forms. Absent: the latest data.
    pub to: Option<String>,
    /// The application's own packages, as in `com.acme,org.example`. They decide what an origin is.
    pub app: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Focusing {
    /// Only objects of this class, or waits for its locks, as in `byte[]`.
    class: Option<String>,
    /// Only the thread of this name.
    thread: Option<String>,
    /// Only stacks that pass through this method, as in `com.shop.Cart.add` or `com.shop.Cart.add:41`.
    frame: Option<String>,
    /// Only stacks whose origin is this method, or this line of it.
    origin: Option<String>,
    /// Only stacks whose site is this method, or this line of it.
    site: Option<String>,
    /// Only events of this name, as in `Pause Full`.
    event: Option<String>,
    /// Only events with this cause, as in `System.gc()`.
    cause: Option<String>,
    /// Only waits for a lock that the thread of this name held.
    holder: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    /// The most rows to return.
    #[param(minimum = 1, maximum = 10_000, default = 100)]
    limit: Option<usize>,
    #[param(inline)]
    format: Option<Format>,
}

/// CSV holds the rows alone.
#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Format {
    #[default]
    Json,
    Csv,
}

/// For a route with no parameters of its own.
#[derive(Deserialize, IntoParams)]
pub(crate) struct NoParams {}

impl<S: Sync, Own: DeserializeOwned + IntoParams> FromRequestParts<S> for OwnParams<Own> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> std::result::Result<Self, Problem> {
        Ok(Self(QueryString::new(query_of(parts), &names::<Own>())?.read()?))
    }
}

impl<S: Sync, Own: DeserializeOwned + IntoParams> FromRequestParts<S> for Params<Own> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> std::result::Result<Self, Problem> {
        Ok(Self::parse(query_of(parts))?)
    }
}

impl<Own: DeserializeOwned + IntoParams> Params<Own> {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let known = [names::<Selection>(), names::<Focusing>(), names::<Own>()].concat();
        let query = QueryString::new(text, &known)?;
        Ok(Self(query.filter(Time::now())?, query.read()?))
    }
}

impl<S: Sync, Own: DeserializeOwned + IntoParams, const FOCUSED: bool> FromRequestParts<S>
    for RowParams<Own, FOCUSED>
{
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> std::result::Result<Self, Problem> {
        Ok(Self::parse(query_of(parts))?)
    }
}

impl<Own: DeserializeOwned + IntoParams, const FOCUSED: bool> RowParams<Own, FOCUSED> {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let focusing = if FOCUSED { names::<Focusing>() } else { Vec::new() };
        let known = [names::<Selection>(), focusing, names::<Paging>(), names::<Own>()].concat();
        let query = QueryString::new(text, &known)?;
        let (paging, now): (Paging, _) = (query.read()?, Time::now());
        Ok(Self {
            filter: query.filter(now)?,
            now,
            limit: limit(paging.limit, USUAL_ROWS, MOST_ROWS)?,
            format: paging.format.unwrap_or_default(),
            own: query.read()?,
        })
    }
}

fn query_of(parts: &Parts) -> &str {
    parts.uri.query().unwrap_or("")
}

/// Each parameter's name, and whether its value is free text.
fn names<P: IntoParams>() -> Vec<(String, bool)> {
    let is_text = |schema: Value| schema["type"] == "string" && schema["enum"].is_null();
    let parameters = P::into_params(|| None).into_iter();
    parameters.map(|parameter| (parameter.name, is_text(json!(parameter.schema)))).collect()
}

/// A query string whose names are all known, and whose free text is trimmed and not empty.
struct QueryString(String);

impl QueryString {
    fn new(text: &str, known: &[(String, bool)]) -> Result<Self> {
        let mut seen = BTreeSet::new();
        let mut kept = form_urlencoded::Serializer::new(String::new());
        for (name, value) in form_urlencoded::parse(text.as_bytes()) {
            let refuse = |problem: &str| Err(QueryError::parameter(&*name, problem));
            match known.iter().find(|(known, _)| *known == name) {
                None => {
                    let names: Vec<_> = known.iter().map(|(name, _)| name.as_str()).collect();
                    return refuse(&format!(
                        "unknown parameter; this route takes {}",
                        names.join(", ")
                    ));
                }
                Some(_) if value.contains('\0') => return refuse("it holds a NUL character"),
                Some(_) if !seen.insert(name.clone()) => return refuse("it is given twice"),
                // Forms and dashboard variables send empty text to mean "any".
                Some((_, true)) if value.trim().is_empty() => continue,
                Some((_, true)) => kept.append_pair(&name, value.trim()),
                Some((_, false)) => kept.append_pair(&name, &value),
            };
        }
        Ok(Self(kept.finish()))
    }

    fn filter(&self, now: Time) -> Result<Filter> {
        let Focusing { class, thread, frame, origin, site, event, cause, holder } = self.read()?;
        let focused = Filter {
            focus: Focus {
                class,
                thread,
                frame,
                origin,
                site,
                event,
                cause,
                holder,
                call_site: Vec::new(),
            },
            ..Filter::default()
        };
        self.read::<Selection>()?.over(&focused, "", now)
    }

    fn read<P: DeserializeOwned>(&self) -> Result<P> {
        let pairs = serde_urlencoded::Deserializer::new(form_urlencoded::parse(self.0.as_bytes()));
        serde_path_to_error::deserialize(pairs)
            .map_err(|error| QueryError::parameter(error.path().to_string(), error.inner()))
    }
}

impl Selection {
    /// Makes a filter, taking each absent parameter from `defaults`. Errors name the parameter with
    /// `prefix` before it.
    pub(super) fn over(self, defaults: &Filter, prefix: &str, now: Time) -> Result<Filter> {
        let defaults = defaults.clone();
        let time = |name, text: Option<String>| {
            let time = text.map(|text| Time::parse(&text, now)).transpose();
            time.map_err(|cause| QueryError::parameter(format!("{prefix}{name}"), cause))
        };
        let (from, to) =
            (time("from", self.from)?.or(defaults.from), time("to", self.to)?.or(defaults.to));
        if from.zip(to).is_some_and(|(from, to)| from > to) {
            return Err(QueryError::parameter(
                format!("{prefix}from"),
                format!("it is later than {prefix}to"),
            ));
        }
        Ok(Filter {
            service: self.service.or(defaults.service),
            instance: self.instance.or(defaults.instance),
            selector: parse(&format!("{prefix}selector"), self.selector)?
                .unwrap_or(defaults.selector),
            from,
            to,
            focus: defaults.focus,
            app: self.app.as_deref().map_or(defaults.app, AppPackages::parse),
        })
    }
}

/// Parses a parameter's text, if it was given.
pub(super) fn parse<T: FromStr<Err: Display>>(
    name: &str,
    text: Option<String>,
) -> Result<Option<T>> {
    text.map(|text| text.parse()).transpose().map_err(|cause| QueryError::parameter(name, cause))
}

pub(super) fn limit(given: Option<usize>, usual: usize, most: usize) -> Result<usize> {
    let limit = Some(given.unwrap_or(usual)).filter(|limit| (1..=most).contains(limit));
    limit.ok_or_else(|| {
        QueryError::parameter("limit", format!("expected a number from 1 to {most}"))
    })
}

/// Parses `group_by` for a summary, whose default is the first of its `own` groups.
pub(super) fn group_by(text: Option<String>, own: &[GroupBy]) -> Result<GroupBy> {
    text.map_or_else(|| Ok(own[0].clone()), |text| GroupBy::parse(&text, own))
}

/// Parses `group_by` for a route that takes only groups of instances.
pub(super) fn instance_group(text: Option<String>) -> Result<Option<GroupBy>> {
    text.map(|text| GroupBy::parse(&text, &[])).transpose()
}
