//! Times and lengths of time, as people type them.

use std::fmt;
use std::str::FromStr;

use heapgauge_model::limits;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::store::now_ns;

const FORMS: &str = "expected RFC 3339 such as 2026-01-31T14:03:00Z, Unix seconds or milliseconds, \
                     or a form such as now-15m";

/// A bare number from this size on is read as milliseconds. As seconds it would be in the year
/// 5138, and as milliseconds it is in 1973, so no real time is ambiguous.
const SMALLEST_MILLISECONDS: i128 = 100_000_000_000;

/// September 2001. A bare number that gives an earlier time is refused, because it was probably
/// meant as a date, a year or a duration.
const EARLIEST_UNIX_NS: i128 = 1_000_000_000_000_000_000;

/// A moment, in Unix nanoseconds. It is written as RFC 3339.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, utoipa::ToSchema)]
#[schema(value_type = String, format = DateTime, description = "A time in RFC 3339, in UTC.")]
pub struct Time(pub i64);

impl Time {
    pub(crate) fn now() -> Self {
        Self(now_ns())
    }

    /// Parses a time in any of the accepted forms. A time outside the range that can be stored is
    /// moved to the edge of that range, which selects the same data.
    pub(crate) fn parse(text: &str, now: Self) -> Result<Self, String> {
        let text = text.trim();
        let ns = if let Some((_, offset)) =
            text.split_at_checked(3).filter(|(word, _)| word.eq_ignore_ascii_case("now"))
        {
            parse_relative(offset, now)?
        } else if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
        {
            parse_unix(text)?
        } else if let Ok(Length(ago_ns)) = text.parse()
            && !text.contains('M')
        {
            i128::from(now.0 - ago_ns)
        } else {
            parse_rfc_3339(text)?
        };
        Ok(Self(ns.clamp(0, i128::from(limits::TIME_NS) + 1) as i64))
    }
}

fn parse_relative(offset: &str, Time(now_ns): Time) -> Result<i128, String> {
    let (sign, length) = match offset.trim_start().strip_prefix('-') {
        Some(back) => (-1, back.trim()),
        None if offset.is_empty() => return Ok(now_ns.into()),
        // A + that was not escaped in a URL arrives as a space.
        None if offset.starts_with(['+', ' ']) => (1, offset.trim_start_matches(['+', ' '])),
        None => return Err(FORMS.into()),
    };
    // As in Grafana, `M` is a calendar month and `m` is a minute. For every other unit, case does
    // not matter.
    if !length.split(|c: char| !c.is_ascii_alphabetic()).any(|unit| unit == "M") {
        let Length(ns) = length.to_ascii_lowercase().parse()?;
        return Ok(i128::from(now_ns) + i128::from(sign * ns));
    }
    let shifted = || {
        let months: u16 = length.strip_suffix('M')?.trim().parse().ok()?;
        let now = Timestamp::from_nanosecond(now_ns.into()).ok()?.to_zoned_datetime(TimeZone::UTC);
        let months = Span::new().try_months(sign * i64::from(months)).ok()?;
        Some(now.checked_add(months).ok()?.timestamp().as_nanosecond())
    };
    shifted().ok_or("M is months, whole and alone, as in now-1M; minutes are m".into())
}

fn parse_unix(text: &str) -> Result<i128, String> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let billionths: i128 = format!("{fraction:0<9.9}").parse().map_err(|_| FORMS)?;
    let ns = match whole.parse::<i128>().map_err(|_| FORMS)? {
        seconds @ ..SMALLEST_MILLISECONDS => seconds * 1_000_000_000 + billionths,
        ms if ms < SMALLEST_MILLISECONDS * 1000 => ms * 1_000_000 + billionths / 1000,
        _ => return Err("this number is too large for Unix seconds or milliseconds".into()),
    };
    // A date and time with no separators, such as 20260131140300, would be centuries from now.
    let is_packed_date = whole.len() == 14 && whole.starts_with("20");
    match Timestamp::from_nanosecond(ns) {
        Ok(time) if (1..EARLIEST_UNIX_NS).contains(&ns) || is_packed_date => Err(format!(
            "a bare number is Unix time, and {text} would be in {}; a date needs the form \
             2026-01-31T00:00:00Z, and a time ago the form now-15m",
            time.strftime("%Y")
        )),
        _ => Ok(ns),
    }
}

fn parse_rfc_3339(text: &str) -> Result<i128, String> {
    // The + of an offset such as +02:00 arrives as a space if it was not escaped in a URL.
    let with_plus = text.rsplit_once(' ').map(|(time, offset)| format!("{time}+{offset}"));
    match text.parse::<Timestamp>().ok().or_else(|| with_plus?.parse().ok()) {
        Some(time) => Ok(time.as_nanosecond()),
        None if text.parse::<jiff::civil::DateTime>().is_ok() => {
            Err("the time zone is missing; end a full time with Z or an offset such as +02:00"
                .into())
        }
        None => Err(FORMS.into()),
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Timestamp::from_nanosecond(self.0.into()).map_err(|_| fmt::Error)?.fmt(f)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?, Self(0)).map_err(serde::de::Error::custom)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A length of time in nanoseconds, typed as `500ms`, `10s` or `7d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Length(pub i64);

impl FromStr for Length {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let length = humantime::parse_duration(text.trim())
            .map_err(|error| format!("{error}; expected a duration such as 500ms, 10s or 7d"))?;
        let ns = i64::try_from(length.as_nanos()).ok().filter(|ns| *ns <= limits::TIME_NS);
        ns.map(Self).ok_or_else(|| "the limit is 230 years".into())
    }
}

/// The largest multiple of `step` that is not after `ns`.
pub(super) fn round_down(ns: i64, step: i64) -> i64 {
    ns - ns.rem_euclid(step)
}

/// The smallest multiple of `step` that is not before `ns`.
pub(super) fn round_up(ns: i64, step: i64) -> i64 {
    ns.saturating_add((-ns).rem_euclid(step))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const NOW: Time = Time(1_700_000_900_000_000_000);

    #[test]
    fn every_usual_spelling_gives_the_same_time() {
        for text in [
            "2023-11-14T22:13:20Z",
            "2023-11-14t22:13:20.000z",
            "2023-11-14 22:13:20Z",
            "2023-11-15T00:13:20+02:00",
            "2023-11-15T00:13:20 02:00",
            "1700000000",
            "1700000000.0",
            "1700000000000",
            " now-15m ",
            "NOW - 900s",
            "15m",
        ] {
            assert_eq!(Time::parse(text, NOW), Ok(Time(1_700_000_000_000_000_000)), "{text}");
        }
        assert_eq!(Time::parse("1700000000.25", NOW), Ok(Time(1_700_000_000_250_000_000)));
        assert_eq!(Time::parse("now-1M", NOW), Time::parse("2023-10-14T22:28:20Z", NOW));
        assert_eq!(Time::parse("NOW-1H", NOW), Time::parse("now-60MIN", NOW));
        assert_eq!(Time::parse("now 1s", NOW), Time::parse("now+1s", NOW));
    }

    #[test]
    fn an_ambiguous_time_is_refused_with_the_cause() {
        for (text, cause) in [
            ("2023-11-14T22:13:20", "time zone is missing"),
            ("2023-11-14", "time zone is missing"),
            ("01/02/2024", "expected RFC 3339"),
            ("1700000000000000000", "too large"),
            ("now-15", "unit"),
            ("20261229", "would be in 1970"),
            ("202612291200", "would be in 1976"),
            ("20261229120000", "would be in 2612"),
            ("14.03", "would be in 1970"),
            ("now-1M2d", "M is months"),
        ] {
            let error = Time::parse(text, NOW).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_time_that_we_print_reads_back(ns in 0..limits::TIME_NS) {
            let printed = serde_json::json!(Time(ns));
            prop_assert_eq!(Time::parse(printed.as_str().unwrap(), NOW), Ok(Time(ns)));
        }

        #[test]
        fn any_text_is_refused_or_in_range(text in "(now)?[-+ ]?[0-9.]{0,45}(y|M|ms|é)?") {
            if let Ok(Time(ns)) = Time::parse(&text, NOW) {
                prop_assert!((0..=limits::TIME_NS + 1).contains(&ns));
            }
        }
    }
}
