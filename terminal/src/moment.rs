//! Moments as people type them at a terminal.

use std::time::Duration;

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use crate::values;

/// Reads `14:03`, `2026-12-29 14:03` and `2026-12-29` in this machine's zone, and says so on standard
/// error. Gives `None` for anything else, such as a time that has a zone of its own.
///
/// A time with no date means its first occurrence after `after`. Without `after`, it means its most
/// recent occurrence, which may be yesterday's.
pub fn local(flag: &str, text: &str, after: Option<Timestamp>) -> Option<Timestamp> {
    let moment =
        in_zone(text.trim(), after, &Timestamp::now().to_zoned_datetime(TimeZone::system()))?;
    let zone = moment.time_zone().iana_name().unwrap_or("this machine's zone");
    eprintln!(
        "{flag} {} is read as {} ({zone}).",
        text.trim(),
        moment.strftime("%Y-%m-%d %H:%M:%S %:z")
    );
    Some(moment.timestamp())
}

/// Reads the value of `--start-time`, in Unix nanoseconds.
pub fn start_time(text: &str) -> Result<i64, String> {
    let text = text.trim();
    let ago = |length: Duration| Timestamp::now().checked_sub(length).ok();
    let unix = |number: i64| match number {
        ..1_000_000_000 => None,
        1_000_000_000..100_000_000_000 => Timestamp::from_second(number).ok(),
        _ => Timestamp::from_millisecond(number).ok(),
    };
    let moment = match text.parse() {
        Ok(number) => unix(number),
        Err(_) => (text.parse().ok())
            .or_else(|| local("--start-time", text, None))
            .or_else(|| ago(values::duration(text.trim_start_matches("now-")).ok()?)),
    };
    let time_ns = moment.and_then(|moment| i64::try_from(moment.as_nanosecond()).ok());
    (time_ns.filter(|ns| (0..heapgauge_model::limits::TIME_NS).contains(ns)))
        .ok_or("expected a time such as 2026-01-31T14:03:00Z, '2026-01-31 14:03', 14:03, or 1h for an hour ago".into())
}

fn in_zone(text: &str, after: Option<Timestamp>, now: &ZonedDateTime) -> Option<ZonedDateTime> {
    let zone = now.time_zone();
    if text.parse::<Timestamp>().is_ok() {
        return None;
    }
    // Require a dash after the year, and a colon in a time. jiff also accepts `20261201` and `14`,
    // but our flags read a bare number as Unix time.
    if text.as_bytes().get(4) == Some(&b'-') {
        return zone.to_zoned_datetime(text.parse::<DateTime>().ok()?).ok();
    }
    let is_plain = text.contains(':')
        && text.bytes().all(|byte| byte.is_ascii_digit() || b":.".contains(&byte));
    let padded = if text.find(':') == Some(1) { format!("0{text}") } else { text.into() };
    let time: Time = padded.parse().ok().filter(|_| is_plain)?;
    let near = after.map_or(now.clone(), |after| after.to_zoned_datetime(zone.clone()));
    let on = |day: jiff::civil::Date| zone.to_zoned_datetime(day.to_datetime(time)).ok();
    let same_day = on(near.date())?;
    match (after.is_some(), same_day > near) {
        (true, false) => on(near.date().tomorrow().ok()?),
        (false, true) => on(near.date().yesterday().ok()?),
        _ => Some(same_day),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_with_no_zone_is_local_and_the_nearest_that_makes_sense() {
        let at = |text: &str| text.parse::<Timestamp>().unwrap();
        let now =
            at("2026-12-29T13:10:00Z").to_zoned_datetime(TimeZone::fixed(jiff::tz::offset(1)));
        for (text, after, expected) in [
            ("14:03", None, Some("2026-12-29T13:03:00Z")),
            ("9:03:30", None, Some("2026-12-29T08:03:30Z")),
            ("23:00", None, Some("2026-12-28T22:00:00Z")),
            ("14:30", Some("2026-12-29T13:03:00Z"), Some("2026-12-29T13:30:00Z")),
            ("01:00", Some("2026-12-20T22:00:00Z"), Some("2026-12-21T00:00:00Z")),
            ("2026-12-01 14:03", None, Some("2026-12-01T13:03:00Z")),
            ("2026-12-01", None, Some("2026-11-30T23:00:00Z")),
            ("2026-12-01T14:03:00+05:00", None, None),
            ("20261201", None, None),
            ("14:03+02:00", None, None),
            ("25:00", None, None),
        ] {
            let read = in_zone(text, after.map(at), &now).map(|moment| moment.timestamp());
            assert_eq!(read, expected.map(at), "{text}");
        }
    }
}
