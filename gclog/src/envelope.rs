//! Takes off what a container runtime wraps around each line.
//!
//! Other prefixes, such as journald's or Compose's, can stay: each format's reader looks for its own
//! start anywhere in a line.

use std::borrow::Cow;

use serde_json::Value;

use crate::text;

pub(crate) struct Unwrapped<'a> {
    pub text: Cow<'a, str>,
    pub received_ns: Option<i64>,
    /// Whether the container runtime split a long line here, so that the next line holds the rest.
    pub is_partial: bool,
}

pub(crate) fn unwrap(line: &str) -> Unwrapped<'_> {
    let wrapped = match line.as_bytes().first() {
        Some(b'{') => json(line),
        Some(b'0'..=b'9') => dated(line),
        _ => None,
    };
    wrapped.unwrap_or(Unwrapped { text: line.into(), received_ns: None, is_partial: false })
}

/// Docker's `json-file`: `{"log":"...\n","stream":"stdout","time":"..."}`.
fn json(line: &str) -> Option<Unwrapped<'_>> {
    let fields: Value = serde_json::from_str(line.contains("\"log\"").then_some(line)?).ok()?;
    let log = fields["log"].as_str()?;
    Some(Unwrapped {
        text: log.trim_end_matches(['\r', '\n']).to_owned().into(),
        received_ns: fields["time"].as_str().and_then(text::date),
        // Docker splits lines at 16 KiB, and only the last part ends in a newline. Log shippers
        // write the same fields but strip every newline, so the length must be checked too.
        is_partial: !log.ends_with('\n') && log.len() >= 16 << 10,
    })
}

/// containerd's and CRI-O's `TIME stdout F ...`, or the `TIME ...` of `kubectl logs --timestamps`.
fn dated(line: &str) -> Option<Unwrapped<'_>> {
    // A date that ends in a colon is JDK 8's own, and must stay on the line.
    let (time, rest) = line.split_once(' ').filter(|(time, _)| !time.ends_with(':'))?;
    let received_ns = Some(text::date(time)?);
    let flagged = rest.strip_prefix("stdout ").or_else(|| rest.strip_prefix("stderr "));
    let (flag, text) =
        flagged.map_or(("F", rest), |rest| rest.split_once(' ').unwrap_or((rest, "")));
    Some(Unwrapped { text: text.into(), received_ns, is_partial: flag == "P" })
}
