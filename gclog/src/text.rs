//! Numbers, sizes and times as JVMs print them. Some locales put a comma for the decimal point.

use heapgauge_model::limits;
use jiff::Timestamp;

use crate::entry::Change;

pub(crate) const MILLISECOND: u64 = 1_000_000;
pub(crate) const SECOND: u64 = 1_000_000_000;

/// No heap is larger, and sums of such sizes cannot overflow.
const MOST_BYTES: u64 = 1 << 48;

/// The whole number that `text` starts with, and what follows it.
pub(crate) fn integer(text: &str) -> Option<(u64, &str)> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    Some((digits.parse().ok()?, rest))
}

/// The decimal number that `text` starts with, in billionths, and what follows it.
fn billionths(text: &str) -> Option<(u128, &str)> {
    let (whole, rest) = integer(text)?;
    let whole = u128::from(whole) * u128::from(SECOND);
    let fraction = rest.strip_prefix(['.', ',']).unwrap_or_default();
    let (digits, after) =
        fraction.split_at(fraction.bytes().take_while(u8::is_ascii_digit).count());
    if digits.is_empty() {
        return Some((whole, rest));
    }
    let kept = &digits[..digits.len().min(9)];
    let part = kept.parse::<u64>().ok()? * 10_u64.pow(9 - kept.len() as u32);
    Some((whole + u128::from(part), after))
}

/// The nanoseconds in the number of `unit`s that `text` starts with, and what follows it.
pub(crate) fn duration(text: &str, unit: u64) -> Option<(u64, &str)> {
    let (number, rest) = billionths(text)?;
    let ns = u64::try_from(number * u128::from(unit) / u128::from(SECOND)).ok()?;
    (ns <= limits::DURATION_NS).then_some((ns, rest))
}

/// The duration that follows `label`, if `suffix` shows that none of it was cut off.
pub(crate) fn duration_after(text: &str, label: &str, unit: u64, suffix: &str) -> Option<u64> {
    let (ns, rest) = duration(text.split_once(label)?.1, unit)?;
    rest.starts_with(suffix).then_some(ns)
}

/// The bytes in a size such as `512K` or `1.5G` that `text` starts with, and what follows it.
pub(crate) fn size(text: &str) -> Option<(u64, &str)> {
    let (number, rest) = billionths(text)?;
    let rest = rest.strip_prefix(' ').unwrap_or(rest);
    let power = b"BKMGT".iter().position(|unit| Some(unit) == rest.as_bytes().first())?;
    let bytes = number.checked_mul(1 << (10 * power))? / u128::from(SECOND);
    Some((plausible_bytes(u64::try_from(bytes).ok()?)?, &rest[1..]))
}

pub(crate) fn plausible_bytes(bytes: u64) -> Option<u64> {
    (bytes <= MOST_BYTES).then_some(bytes)
}

/// A change such as `17M->2M(61M)`, `17M(61M)->2M(61M)` or `30M(31%)->26M(27%)` at the start of `text`.
pub(crate) fn change(text: &str) -> Option<Change> {
    let (before, mut rest) = size(text)?;
    if rest.starts_with('(') {
        rest = rest.split_once(')')?.1;
    }
    let (after, rest) = size(rest.strip_prefix("->")?)?;
    let capacity = rest.strip_prefix('(').and_then(size).map(|(bytes, _)| bytes);
    Some(Change { before, after, capacity })
}

/// The change that follows `label`.
pub(crate) fn change_after(text: &str, label: &str) -> Option<Change> {
    change(text.split_once(label)?.1)
}

/// The text in the parentheses that `text` starts with, and what follows. They nest in `(System.gc())`.
pub(crate) fn parenthesized(text: &str) -> Option<(&str, &str)> {
    let inner = text.trim_start().strip_prefix('(')?;
    let mut depth = 1;
    let end = inner.bytes().position(|byte| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth == 0
    })?;
    Some((&inner[..end], &inner[end + 1..]))
}

/// A date and time with its offset, in Unix nanoseconds.
pub(crate) fn date(text: &str) -> Option<i64> {
    if text.len() < 20 || text.as_bytes()[10] != b'T' {
        return None;
    }
    storable(text.parse::<Timestamp>().ok()?.as_nanosecond())
}

pub(crate) fn storable(time_ns: i128) -> Option<i64> {
    i64::try_from(time_ns).ok().filter(|ns| (0..limits::TIME_NS).contains(ns))
}

/// The release in `17.0.15+6-LTS` or `1.8.0_472-b08`.
pub(crate) fn version(text: &str) -> Option<String> {
    let release = text.split(|c: char| !c.is_ascii_digit() && c != '.' && c != '_').next()?;
    (1..=32).contains(&release.len()).then(|| release.into())
}
