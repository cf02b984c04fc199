//! Text in aligned columns.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use crate::printable;

/// A wider cell is printed whole, but the other rows are not padded to match it.
const WIDEST_COLUMN: usize = 200;

/// A table, which displays as aligned text. Every row must have a cell for each heading.
///
/// Cells come from files and other processes, so control characters are escaped on display.
pub struct Table {
    /// The headings, which are displayed in capitals.
    pub header: Vec<String>,
    /// The indexes of the columns that hold figures, which are aligned to the right.
    pub figure_columns: Vec<usize>,
    /// The cells of each row.
    pub rows: Vec<Vec<String>>,
    /// A last row that sums up the others.
    pub total: Option<Vec<String>>,
}

impl Table {
    /// A table with no rows yet.
    pub fn new(
        header: impl IntoIterator<Item = impl Into<String>>,
        figure_columns: impl IntoIterator<Item = usize>,
    ) -> Self {
        Self {
            header: header.into_iter().map(Into::into).collect(),
            figure_columns: figure_columns.into_iter().collect(),
            rows: Vec::new(),
            total: None,
        }
    }

    /// Adds a row.
    pub fn add(&mut self, cells: impl Into<Vec<String>>) {
        self.rows.push(cells.into());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header: Vec<_> = self.header.iter().map(|name| name.to_uppercase()).collect();
        let rows = [&header].into_iter().chain(&self.rows).chain(&self.total);
        let rows: Vec<Vec<_>> =
            rows.map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
        let widest = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
        let widths: Vec<_> =
            (0..header.len()).map(|column| widest(column).min(WIDEST_COLUMN)).collect();
        let padded = |(column, cell): (usize, &String)| {
            let padding = " ".repeat(widths[column].saturating_sub(cell.width()));
            if self.figure_columns.contains(&column) {
                padding + cell
            } else {
                format!("{cell}{padding}")
            }
        };
        for row in &rows {
            let cells: Vec<_> = row.iter().enumerate().map(padded).collect();
            writeln!(f, "{}", cells.join("  ").trim_end())?;
        }
        Ok(())
    }
}
