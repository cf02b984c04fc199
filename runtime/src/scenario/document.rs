//! Reads typed values out of TOML, with errors that give the line, the key and what was expected.

use std::fmt::Display;
use std::ops::{Range, RangeInclusive};
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::ScenarioError;
use crate::UnknownChoice;

pub(super) type Result<T> = std::result::Result<T, ScenarioError>;

const LONGEST_DURATION: Duration = Duration::from_secs(365 * 86_400);

pub(super) struct Document<'t> {
    text: &'t str,
    line_starts: Vec<usize>,
    root: Spanned<DeValue<'t>>,
}

impl<'t> Document<'t> {
    pub fn parse(text: &'t str) -> Result<Self> {
        let line_starts = text.match_indices('\n').map(|(offset, _)| offset + 1).collect();
        let root = Spanned::new(0..0, DeValue::Boolean(false));
        let mut document = Self { text, line_starts, root };
        let table = DeTable::parse(text).map_err(|error| {
            let line = document.line_at(error.span().map_or(0, |span| span.start));
            let source = text.lines().nth(line as usize - 1).unwrap_or_default();
            let key = source.split_once('=').map(|(key, _)| key.trim_matches([' ', '\t', '{']));
            // Text that was pasted from a web page or a word processor can hold characters that
            // only look like TOML's, so the error has to point them out.
            let problem = match source.chars().find(|character| "\u{a0}“”‘’".contains(*character))
            {
                Some(found) => format!("expected plain spaces and quotes, found {found:?}"),
                None => error.message().into(),
            };
            ScenarioError::new(line, key.unwrap_or_default().trim(), problem)
        })?;
        document.root = Spanned::new(0..0, DeValue::Table(table.into_inner()));
        Ok(document)
    }

    pub fn root(&self) -> Node<'_> {
        Node { document: self, key: "", span: 0..0, value: self.root.get_ref() }
    }

    fn line_at(&self, offset: usize) -> u32 {
        self.line_starts.partition_point(|&start| start <= offset) as u32 + 1
    }
}

/// A value, with its key and its place in the file.
#[derive(Clone)]
pub(super) struct Node<'d> {
    document: &'d Document<'d>,
    pub key: &'d str,
    span: Range<usize>,
    value: &'d DeValue<'d>,
}

impl<'d> Node<'d> {
    pub fn line(&self) -> u32 {
        self.document.line_at(self.span.start)
    }

    pub fn error(&self, problem: impl Display) -> ScenarioError {
        ScenarioError::new(self.line(), self.key, problem)
    }

    pub fn expected(&self, what: impl Display) -> ScenarioError {
        let found = match self.value {
            DeValue::Table(_) => "a table",
            DeValue::Array(_) => "a list",
            _ => &self.document.text[self.span.clone()],
        };
        self.error(format_args!("expected {what}, found {found:.80}"))
    }

    /// The entries of a table, in the order of the file.
    pub fn entries(&self) -> Result<Vec<Self>> {
        let table = self.value.as_table().ok_or_else(|| self.expected("a table"))?;
        let mut entries: Vec<_> =
            table.iter().map(|(key, value)| self.child(key.get_ref(), value)).collect();
        entries.sort_by_key(|entry| entry.span.start);
        Ok(entries)
    }

    /// Checks that this is a table with no keys but these.
    pub fn allow(&self, keys: &[&str]) -> Result<()> {
        match self.entries()?.iter().find(|entry| !keys.contains(&entry.key)) {
            Some(entry) => Err(entry.error(format_args!("unknown key; expected {}", one_of(keys)))),
            None => Ok(()),
        }
    }

    pub fn get(&self, key: &'static str) -> Option<Self> {
        Some(self.child(key, self.value.get(key)?))
    }

    pub fn require(&self, key: &'static str, what: &str) -> Result<Self> {
        self.get(key).ok_or_else(|| {
            ScenarioError::new(self.line(), key, format_args!("missing; expected {what}"))
        })
    }

    /// Reads a key that may be absent.
    pub fn optional<T>(
        &self,
        key: &'static str,
        read: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(|node| read(&node)).transpose()
    }

    pub fn items(&self) -> Result<Vec<Self>> {
        let items = self.value.as_array().ok_or_else(|| self.expected("a list"))?;
        Ok(items.iter().map(|item| self.child(self.key, item)).collect())
    }

    pub fn text(&self) -> Result<&'d str> {
        self.value.as_str().ok_or_else(|| self.expected("text in quotes"))
    }

    pub fn name(&self) -> Result<&'d str> {
        let name = self.text()?.trim();
        if name.is_empty() { Err(self.expected("a name")) } else { Ok(name) }
    }

    pub fn integer(&self, range: RangeInclusive<u64>) -> Result<u64> {
        let whole = self.as_number().filter(|number| number.fract() == 0.0 && *number >= 0.0);
        whole.map(|number| number as u64).filter(|number| range.contains(number)).ok_or_else(|| {
            self.expected(format_args!("a whole number from {} to {}", range.start(), range.end()))
        })
    }

    pub fn number(&self, range: RangeInclusive<f64>) -> Result<f64> {
        self.as_number().filter(|number| range.contains(number)).ok_or_else(|| {
            self.expected(format_args!("a number from {} to {}", range.start(), range.end()))
        })
    }

    /// A size such as `"64KiB"`, or a plain number of bytes.
    pub fn size(&self, range: RangeInclusive<u64>) -> Result<u64> {
        let bytes = match self.value.as_str() {
            Some(text) => text.trim().parse::<ByteSize>().ok().map(|size| size.as_u64()),
            None => self.integer(range.clone()).ok(),
        };
        bytes.filter(|bytes| range.contains(bytes)).ok_or_else(|| {
            let (least, most) = (ByteSize(*range.start()), ByteSize(*range.end()));
            self.expected(format_args!("a size from \"{least}\" to \"{most}\""))
        })
    }

    /// A duration such as `"500ms"`. Only zero may go without a unit.
    pub fn duration(&self) -> Result<Duration> {
        let duration = match self.value.as_str() {
            Some(text) => humantime::parse_duration(text.trim()).ok(),
            None => (self.as_number() == Some(0.0)).then_some(Duration::ZERO),
        };
        let duration = duration.filter(|duration| *duration <= LONGEST_DURATION);
        duration
            .ok_or_else(|| self.expected("a duration such as \"500ms\" or \"2s\", of up to a year"))
    }

    pub fn choice<T: FromStr<Err = UnknownChoice>>(&self) -> Result<T> {
        self.text()?.parse().map_err(|UnknownChoice(choices)| self.expected(choices))
    }

    /// The place among `names` of the name that this node holds.
    pub fn lookup<'n>(&self, kind: &str, names: impl Iterator<Item = &'n str>) -> Result<usize> {
        let (name, names) = (self.name()?, names.collect::<Vec<_>>());
        names.iter().position(|&known| known == name).ok_or_else(|| match names.is_empty() {
            true => self.expected(format_args!("{kind}, of which the file defines none")),
            false => self.expected(format_args!("{kind} ({:.300})", one_of(&names))),
        })
    }

    fn as_number(&self) -> Option<f64> {
        match self.value {
            DeValue::Integer(integer) => i64::from_str_radix(integer.as_str(), integer.radix())
                .ok()
                .map(|number| number as f64),
            DeValue::Float(float) => float.as_str().parse().ok(),
            DeValue::String(text) => text.trim().parse().ok(),
            _ => None,
        }
    }

    fn child(&self, key: &'d str, value: &'d Spanned<DeValue<'d>>) -> Self {
        Self { document: self.document, key, span: value.span(), value: value.get_ref() }
    }
}

/// `a, b or c`.
pub(super) fn one_of(names: &[&str]) -> String {
    match names {
        [rest @ .., last] if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
        _ => names.concat(),
    }
}
