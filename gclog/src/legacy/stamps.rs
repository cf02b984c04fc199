//! The date and the uptime that come before a record: `2026-01-31T14:03:00.123+0100: 12.345: `.

use crate::entry::Stamp;
use crate::text::{self, SECOND};

const DATE_BYTES: usize = "2026-01-31T14:03:00.123+0100".len();

/// The most fields before a record. Two threads that write at once leave two dates and two uptimes,
/// and `-XX:+PrintGCID` adds a number.
const MOST_FIELDS: usize = 5;

/// The times at the end of `text`, and what comes before them.
pub(super) fn before(mut text: &str) -> (Stamp, &str) {
    let mut stamp = Stamp::default();
    for _ in 0..MOST_FIELDS {
        let Some(rest) = text.strip_suffix(": ") else { break };
        let date_start = rest.len().saturating_sub(DATE_BYTES);
        let is_in_number = |byte: &u8| byte.is_ascii_digit() || b".,".contains(byte);
        let (head, number) =
            rest.split_at(rest.len() - rest.bytes().rev().take_while(is_in_number).count());
        if let Some(date_ns) = rest.get(date_start..).and_then(text::date) {
            (stamp.date_ns, text) = (stamp.date_ns.or(Some(date_ns)), &rest[..date_start]);
        } else if let Some(head) = head.strip_suffix('#') {
            text = head;
        } else if let Some((ns, "")) = text::duration(number, SECOND)
            && number.contains(['.', ','])
        {
            (stamp.uptime_ns, text) = (stamp.uptime_ns.or(Some(ns as i64)), head);
        } else {
            break;
        }
    }
    (stamp, text)
}
