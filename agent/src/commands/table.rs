//! Text in aligned columns.

use std::{array, fmt};

use heapgauge_terminal::printable;

/// A heading that starts with `>` puts its column on the right.
pub struct Table<const COLUMNS: usize> {
    is_right: [bool; COLUMNS],
    rows: Vec<[String; COLUMNS]>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub fn new(headings: [&str; COLUMNS]) -> Self {
        let is_right = headings.map(|heading| heading.starts_with('>'));
        Self {
            is_right,
            rows: vec![headings.map(|heading| heading.trim_start_matches('>').into())],
        }
    }

    /// Cells come from files and other processes, so a control character must not reach the terminal.
    pub fn add(&mut self, cells: [String; COLUMNS]) {
        self.rows.push(cells.map(|cell| printable(&cell)));
    }
}

impl<const COLUMNS: usize> fmt::Display for Table<COLUMNS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| self.rows.iter().map(|row| row[column].chars().count()).max();
        let widths: [usize; COLUMNS] = array::from_fn(|column| width(column).unwrap_or(0).min(200));
        for row in &self.rows {
            let cells =
                row.iter().zip(widths).zip(self.is_right).map(|((cell, width), is_right)| {
                    if is_right { format!("{cell:>width$}") } else { format!("{cell:width$}") }
                });
            writeln!(f, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}
