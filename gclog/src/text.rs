//! Numbers, sizes and times as JVMs print them. Some locales put a comma for the decimal point.

use heapgauge_model::limits;
use jiff::Timestamp;

use crate::entry::SizeChange;

pub(crate) const MILLISECOND: u64 = 1_000_000;
pub(crate) const SECOND: u64 = 1_000_000_000;

/// The largest size that is believed. No heap is larger, and sums of such sizes cannot overflow.
const MOST_BYTES: u64 = 1 << 48;

/// The whole number that `text` starts with, and what follows it.
pub(crate) fn integer(text: &str) -> Option<(u64, &str)> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    Some((digits.parse().ok()?, rest))
}

#[derive(Clone, Copy)]
struct Decimal {
    whole: u64,
    billionths: u64,
}

impl Decimal {
    fn times(self, unit: u64) -> Option<u64> {
        let part = match self.billionths.checked_mul(unit) {
            Some(product) => product / SECOND,
            None => unit / SECOND * self.billionths + unit % SECOND * self.billionths / SECOND,
        };
        self.whole.checked_mul(unit)?.checked_add(part)
    }
}

/// The decimal number that `text` starts with, and what follows it.
fn decimal(text: &str) -> Option<(Decimal, &str)> {
    let (whole, rest) = integer(text)?;
    let fraction = rest.strip_prefix(['.', ',']).unwrap_or_default();
    let length = fraction.bytes().take_while(u8::is_ascii_digit).count();
    let billionths = integer(&fraction[..length.min(9)])
        .map_or(0, |(digits, _)| digits * 10_u64.pow(9 - length.min(9) as u32));
    Some((Decimal { whole, billionths }, if length == 0 { rest } else { &fraction[length..] }))
}

/// The nanoseconds in the number of `unit`s that `text` starts with, and what follows it.
pub(crate) fn duration(text: &str, unit: u64) -> Option<(u64, &str)> {
    let (number, rest) = decimal(text)?;
    let ns = number.times(unit)?;
    (ns <= limits::DURATION_NS).then_some((ns, rest))
}

/// The duration that follows `label`. It must be followed by `suffix`, or a line that was cut off
/// in the middle of the number would give a wrong duration.
pub(crate) fn duration_after(text: &str, label: &str, unit: u64, suffix: &str) -> Option<u64> {
    let (ns, rest) = duration(&text[find(text, label)? + label.len()..], unit)?;
    rest.starts_with(suffix).then_some(ns)
}

/// The bytes in a size such as `512K` or `1.5G` that `text` starts with, and what follows it.
pub(crate) fn size(text: &str) -> Option<(u64, &str)> {
    let (number, rest) = decimal(text)?;
    let rest = rest.strip_prefix(' ').unwrap_or(rest);
    let power = b"BKMGT".iter().position(|unit| Some(unit) == rest.as_bytes().first())?;
    Some((plausible_bytes(number.times(1 << (10 * power))?)?, &rest[1..]))
}

pub(crate) fn plausible_bytes(bytes: u64) -> Option<u64> {
    (bytes <= MOST_BYTES).then_some(bytes)
}

/// A change such as `17M->2M(61M)`, `17M(61M)->2M(61M)` or `30M(31%)->26M(27%)` at the start of `text`.
pub(crate) fn change(text: &str) -> Option<SizeChange> {
    let (before, mut rest) = size(text)?;
    if rest.starts_with('(') {
        rest = rest.split_once(')')?.1;
    }
    let (after, rest) = size(rest.strip_prefix("->")?)?;
    let capacity = rest.strip_prefix('(').and_then(size).map(|(bytes, _)| bytes);
    Some(SizeChange { before, after, capacity })
}

/// The index of `words` in a line. `str::find` is not used, because setting up its searcher takes
/// longer than searching a short line.
pub(crate) fn find(line: &str, words: &str) -> Option<usize> {
    let (line, words) = (line.as_bytes(), words.as_bytes());
    memchr::memchr_iter(*words.first()?, line).find(|&start| line[start..].starts_with(words))
}

/// The change that follows `label`.
pub(crate) fn change_after(text: &str, label: &str) -> Option<SizeChange> {
    change(&text[find(text, label)? + label.len()..])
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
