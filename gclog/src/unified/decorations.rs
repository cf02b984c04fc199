//! The brackets that start a line of unified logging. Users choose which there are.

use crate::entry::Stamp;
use crate::text::{self, MILLISECOND, SECOND};

/// A time in `ms` or `ns` from this size on is a date, and a smaller one is an uptime. As a date
/// this is in 2001, and as an uptime it would be over 30 years.
const EARLIEST_DATE_NS: u128 = 1_000_000_000 * SECOND as u128;

/// How many opening brackets of a line are tried as the start of the decorations. An application's
/// own line can have very many.
const MOST_TRIES: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Line<'a> {
    pub stamp: Stamp,
    /// Whether its level is `debug` or `trace`.
    pub is_detail: bool,
    pub tags: Option<&'a str>,
    pub message: &'a str,
}

/// Parses decorations. It caches the last date, since many lines in a row have the same one.
#[derive(Debug, Default)]
pub(super) struct Decorations {
    date: String,
    date_ns: Option<i64>,
}

impl Decorations {
    /// Finds the decorations, after whatever prefix or unfinished output comes before them.
    pub fn read<'a>(&mut self, text: &'a str) -> Option<Line<'a>> {
        let mut rest = text;
        for _ in 0..MOST_TRIES {
            let start = memchr::memchr(b'[', rest.as_bytes())?;
            let line = self.read_at(&rest[start..]);
            if line.tags.is_some() || line.stamp.clock_ns().is_some() {
                return Some(line);
            }
            rest = &rest[start + 1..];
        }
        None
    }

    fn read_at<'a>(&mut self, mut rest: &'a str) -> Line<'a> {
        let (mut line, mut nanos) = (Line::default(), None);
        while let Some(inner) = rest.strip_prefix('[')
            && let Some(end) =
                memchr::memchr2(b'[', b']', &inner.as_bytes()[..inner.len().min(256)])
            && inner.as_bytes()[end] == b']'
        {
            let field = inner[..end].trim_ascii();
            rest = &inner[end + 1..];
            match text::integer(field) {
                Some((_, unit)) if unit.starts_with('-') => {
                    line.stamp.date_ns = self.date(field).or(line.stamp.date_ns);
                }
                Some((count, unit @ ("ms" | "ns"))) => {
                    let ns = u128::from(count) * if unit == "ms" { MILLISECOND.into() } else { 1 };
                    let time_ns = text::storable(ns as i128);
                    match unit {
                        _ if ns >= EARLIEST_DATE_NS => {
                            line.stamp.date_ns = line.stamp.date_ns.or(time_ns)
                        }
                        "ms" => line.stamp.uptime_ns = time_ns,
                        // A small time in nanoseconds is `timenanos`, which counts from an
                        // arbitrary moment, or `uptimenanos`. If a line has both, `uptimenanos`
                        // comes later and overwrites the other.
                        _ => nanos = time_ns,
                    }
                }
                Some(_) => {
                    if let Some((ns, "s")) = text::duration(field, SECOND) {
                        line.stamp.uptime_ns = Some(ns as i64);
                    }
                }
                None if matches!(field, "debug" | "trace") => line.is_detail = true,
                None if are_our_tags(field) => {
                    line.tags = Some(field);
                }
                None => {}
            }
        }
        line.stamp.uptime_ns = line.stamp.uptime_ns.or(nanos);
        Line { message: rest.strip_prefix(' ').unwrap_or(rest), ..line }
    }

    fn date(&mut self, field: &str) -> Option<i64> {
        if self.date != field {
            self.date.replace_range(.., field);
            self.date_ns = text::date(field);
        }
        self.date_ns
    }
}

fn are_our_tags(field: &str) -> bool {
    let rest = field.strip_prefix("gc").or_else(|| field.strip_prefix("safepoint"));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(','))
}
