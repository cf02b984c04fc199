//! JFR's integers, strings and records.

use std::borrow::Cow;

use crate::error::{Result, damaged};

/// The bytes that are still to be decoded.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Input<'a>(pub &'a [u8]);

/// A string as it is written. Only the strings that are asked for ever become text.
#[derive(Clone, Copy, Debug)]
pub(crate) enum RawString<'a> {
    Null,
    Pooled(u64),
    /// Java's modified UTF-8, and not always valid.
    Utf8(&'a [u8]),
    /// UTF-16 code units, each written as an integer.
    Utf16(Input<'a>),
    Latin1(&'a [u8]),
}

impl<'a> Input<'a> {
    /// Reads an integer of seven bits a byte, low bits first. A ninth byte holds eight bits.
    #[inline(always)]
    pub fn integer(&mut self) -> Result<u64> {
        // Most numbers have one or two bytes, and then need no loop.
        match *self.0 {
            [low @ ..0x80, ref rest @ ..] => {
                self.0 = rest;
                return Ok(low.into());
            }
            [low, high @ ..0x80, ref rest @ ..] => {
                self.0 = rest;
                return Ok(u64::from(low & 0x7f) | u64::from(high) << 7);
            }
            _ => {}
        }
        let mut value = 0;
        for (index, &byte) in self.0.iter().enumerate().take(9) {
            if byte < 0x80 || index == 8 {
                self.0 = &self.0[index + 1..];
                return Ok(value | u64::from(byte) << (7 * index));
            }
            value |= u64::from(byte & 0x7f) << (7 * index);
        }
        damaged("a record ends inside a number")
    }

    #[inline]
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).map_or_else(|| damaged("a record ends inside a value"), Ok)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.bytes(1)?[0])
    }

    /// Reads the length of a list. Each item takes at least a byte, so a length beyond the
    /// remaining input is refused, and damage cannot make a loop run for long.
    #[inline]
    pub fn count(&mut self) -> Result<usize> {
        match usize::try_from(self.integer()?) {
            Ok(count) if count <= self.0.len() => Ok(count),
            _ => damaged("a list is longer than its record"),
        }
    }

    pub fn string(&mut self) -> Result<RawString<'a>> {
        let encoding = self.byte()?;
        Ok(match encoding {
            0 => RawString::Null,
            1 => RawString::Utf8(&[]),
            2 => RawString::Pooled(self.integer()?),
            3 | 5 => {
                let length = self.count()?;
                let bytes = self.bytes(length)?;
                if encoding == 3 { RawString::Utf8(bytes) } else { RawString::Latin1(bytes) }
            }
            4 => {
                let (units, start) = (self.count()?, *self);
                (0..units).try_for_each(|_| self.integer().map(drop))?;
                RawString::Utf16(start.until(*self))
            }
            _ => return damaged("a string has an unknown encoding"),
        })
    }

    /// The type and the body of the next record.
    #[inline(always)]
    pub fn record(&mut self) -> Result<(u64, Self)> {
        let mut rest = *self;
        let size = usize::try_from(rest.integer()?).unwrap_or(usize::MAX);
        let Some(body) = self.0.get(self.0.len() - rest.0.len()..size) else {
            return damaged("a record's size is impossible");
        };
        self.0 = &self.0[size..];
        let mut body = Self(body);
        Ok((body.integer()?, body))
    }

    /// What was consumed on the way from here to `later`.
    #[inline]
    pub fn until(self, later: Self) -> Self {
        Self(&self.0[..self.0.len() - later.0.len()])
    }
}

impl<'a> RawString<'a> {
    /// The text, unless it is null or in a pool.
    pub fn text(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Null | Self::Pooled(_) => None,
            Self::Utf8(bytes) => Some(simd_cesu8::mutf8::decode_lossy(bytes)),
            Self::Utf16(mut input) => {
                let units = std::iter::from_fn(|| input.integer().ok().map(|unit| unit as u16));
                Some(String::from_utf16_lossy(&units.collect::<Vec<_>>()).into())
            }
            Self::Latin1(bytes) => Some(bytes.iter().copied().map(char::from).collect()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_may_be_padded_and_the_ninth_byte_is_whole() {
        for (bytes, value) in [
            (&[0x05][..], 5),
            (&[0x85, 0x80, 0x80, 0x00], 5),
            (&[0xac, 0x02], 300),
            (&[0xff; 9], u64::MAX),
        ] {
            let mut input = Input(bytes);
            assert_eq!((input.integer().unwrap(), input.0.len()), (value, 0));
        }
        assert!(Input(&[0x80]).integer().is_err());
    }

    #[test]
    fn every_encoding_becomes_text() {
        for (bytes, text) in [
            (&[0][..], None),
            (&[1], Some("")),
            (&[3, 7, b'a', 0xed, 0xa0, 0xbd, 0xed, 0xb8, 0x80], Some("a😀")),
            (&[3, 5, b'a', 0xf0, 0x9f, 0x98, 0x80], Some("a😀")),
            (&[3, 2, b'a', 0xff], Some("a\u{fffd}")),
            (&[4, 3, b'a', 0xbd, 0xb0, 0x03, 0x80, 0xbc, 0x03], Some("a😀")),
            (&[5, 2, b'a', 0xe9], Some("aé")),
        ] {
            assert_eq!(Input(bytes).string().unwrap().text().as_deref(), text, "{bytes:x?}");
        }
    }
}
