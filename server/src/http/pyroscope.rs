//! `POST /ingest`: JFR as pyroscope-java uploads it, so that a team switches by changing one URL.
//!
//! That client retries after a 429, a 5xx or a broken connection, and drops the upload after any
//! other 4xx. A retry is stored only once, because a batch is named by the hash of its chunk.

use std::collections::BTreeMap;
use std::io;

use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use heapgauge_model::{Instance, limits};
use multer::{Constraints, Multipart, SizeLimit};
use tokio::time::timeout;
use tokio_stream::StreamExt;

use super::handler::StoreState;
use super::problem::Problem;
use super::receive::{SILENCE, UPLOAD_BYTES, check_length, receive};
use crate::query::QueryError;
use crate::store::UPLOADER_LABEL;
use crate::upload::Destination;

/// Parameters that only describe CPU samples, or that the recording itself gives.
const IGNORED: [&str; 5] = ["from", "until", "units", "aggregationType", "sampleRate"];

pub(super) async fn ingest(
    State(store): StoreState,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<(), Problem> {
    let destination = destination(&uri)?;
    check_length(&headers)?;
    let body = body.into_data_stream();
    let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let Some(boundary) = content_type.and_then(|value| multer::parse_boundary(value).ok()) else {
        return receive(store, body.map(|piece| piece.map_err(io::Error::other)), destination)
            .await
            .map(drop);
    };

    let limits = Constraints::new().size_limit(SizeLimit::new().whole_stream(UPLOAD_BYTES));
    let mut parts = Multipart::with_constraints(body, boundary, limits);
    let unusable = |cause: String| Problem::new(StatusCode::UNPROCESSABLE_ENTITY, cause);
    loop {
        let part = timeout(SILENCE, parts.next_field())
            .await
            .map_err(|_| unusable(format!("nothing arrived for {SILENCE:?}")))?;
        match part.map_err(|cause| unusable(format!("the form cannot be read: {cause}")))? {
            Some(part) if part.name() == Some("jfr") => {
                return receive(
                    store,
                    part.map(|piece| piece.map_err(io::Error::other)),
                    destination,
                )
                .await
                .map(drop);
            }
            Some(_) => {}
            None => return Err(unusable("the form has no part named jfr".into())),
        }
    }
}

fn destination(uri: &Uri) -> Result<Destination, QueryError> {
    let Query(mut parameters) = Query::<BTreeMap<String, String>>::try_from_uri(uri)
        .map_err(|cause| QueryError::parameter("name", cause))?;
    if parameters.remove("format").as_deref() != Some("jfr") {
        return Err(QueryError::parameter("format", "only jfr is taken; set PYROSCOPE_FORMAT=jfr"));
    }
    let name = parameters.remove("name").unwrap_or_default();
    let uploader = parameters.remove("spyName").filter(|name| !name.is_empty());
    let uploader = uploader.unwrap_or_else(|| "unknown".into());
    if let Some(unknown) = parameters.keys().find(|name| !IGNORED.contains(&name.as_str())) {
        return Err(QueryError::parameter(unknown, "unknown parameter"));
    }
    let mut destination =
        parse_name(&name).map_err(|cause| QueryError::parameter("name", cause))?;
    Instance::validate_label(UPLOADER_LABEL, &uploader)
        .map_err(|cause| QueryError::parameter("spyName", cause))?;
    destination.labels.insert(UPLOADER_LABEL.into(), uploader);
    Ok(destination)
}

/// Parses `app` or `app{k=v,k2=v2}`, whose values are not quoted and have no escapes.
fn parse_name(name: &str) -> Result<Destination, String> {
    const FORM: &str = "expected app or app{name=value,name=value}";
    let (app, list) = name.trim().split_once('{').unwrap_or((name, "}"));
    let mut labels = BTreeMap::new();
    for pair in
        list.strip_suffix('}').ok_or(FORM)?.split(',').filter(|pair| !pair.trim().is_empty())
    {
        let (name, value) = pair.split_once('=').ok_or(FORM)?;
        // Labels that start with `__` are Pyroscope's own, such as `__session_id__`, and are
        // dropped.
        if !name.trim().starts_with("__") {
            Instance::validate_label(name.trim(), value.trim())
                .map_err(|cause| cause.to_string())?;
            labels.insert(name.trim().to_owned(), value.trim().to_owned());
        }
    }
    if labels.len() > limits::USER_LABELS {
        return Err(format!(
            "there are {} labels; the limit is {}",
            labels.len(),
            limits::USER_LABELS
        ));
    }
    let service = labels.remove("service_name").unwrap_or_else(|| app.trim().to_owned());
    Instance::validate_service(&service).map_err(|cause| cause.to_string())?;
    Ok(Destination { service, labels, live: true, ..Destination::default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_the_service_and_its_labels() {
        for (name, service, labels) in [
            ("shop", "shop", vec![]),
            ("shop{}", "shop", vec![]),
            (
                "shop{ otel.name = A B ,q=a=b,__session_id__=1}",
                "shop",
                vec![("otel.name", "A B"), ("q", "a=b")],
            ),
            ("app{service_name=shop}", "shop", vec![]),
        ] {
            let destination = parse_name(name).unwrap();
            assert_eq!(destination.service, service);
            assert!(
                destination.labels.iter().map(|(name, value)| (&**name, &**value)).eq(labels),
                "{name}"
            );
        }
        for name in ["", "{a=b}", "shop{a}", "shop{a=b", "shop{=b}"] {
            assert!(parse_name(name).is_err(), "{name}");
        }
    }
}
