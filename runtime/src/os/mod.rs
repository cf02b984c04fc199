//! Calls to the operating system and the C library. All of the crate's `unsafe` is in here.

#![allow(unsafe_code)]

pub(crate) mod malloc;
mod mapping;
pub(crate) mod process;
mod unchecked;

pub(crate) use mapping::{HUGE_PAGE_BYTES, Words, os_page_bytes};
pub(crate) use unchecked::{MaskedWords, ShortWords, prefetch};
