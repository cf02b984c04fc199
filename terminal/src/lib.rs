//! What `heapgauge` and `heapgauge-agent` both do as terminal programs, so that the two behave alike.

#![forbid(unsafe_code)]

mod connection;
mod exit;
mod flags;
mod logs;
pub mod moment;
mod printable;
mod signals;
mod table;
pub mod values;

pub use connection::{ConnectionFlags, tokens_in};
pub use exit::exit_code;
pub use flags::{bad_usage, parse_flags};
pub use logs::LogFlags;
pub use printable::{is_terminal_control, printable};
pub use signals::on_termination;
pub use table::Table;
