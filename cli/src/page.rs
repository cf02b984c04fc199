//! A command's output as plain data, which can be rendered for a terminal or as an HTML file.

pub mod html;
pub mod text;

use std::io::{self, Write};

use heapgauge_terminal::{Table, is_terminal_control};

/// A titled part of the output. Its text comes from recordings and is not yet escaped, so every
/// renderer must escape it.
#[derive(Default)]
pub struct Section {
    pub title: String,
    pub table: Option<Table>,
    pub cards: Vec<Card>,
    /// Remarks below the table.
    pub notes: Vec<String>,
    /// Reasons to read the table with care.
    pub warnings: Vec<String>,
}

/// A finding.
pub struct Card {
    pub severity: String,
    pub title: String,
    pub details: Vec<String>,
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no failure.
pub fn print(output: impl AsRef<[u8]>) -> anyhow::Result<()> {
    match io::stdout().lock().write_all(output.as_ref()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Prints an answer as one line of JSON, with the characters that a terminal would act on escaped.
pub fn print_json(answer: &serde_json::Value) -> anyhow::Result<()> {
    let escape =
        |c: char| if is_terminal_control(c) { format!("\\u{:04x}", c as u32) } else { c.into() };
    print(answer.to_string().chars().map(escape).collect::<String>() + "\n")
}
