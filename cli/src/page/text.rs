//! Sections as aligned text.

use std::env;
use std::io::{self, IsTerminal};

use heapgauge_terminal::printable;

use super::{Card, Section};

const BOLD: &str = "1";
const RED: &str = "1;31";
const YELLOW: &str = "33";

/// Prints sections, with colour only on a terminal.
pub fn show(sections: &[Section]) -> anyhow::Result<()> {
    let colour =
        io::stdout().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let rendered: Vec<_> =
        sections.iter().map(|section| Painter { colour }.section(section)).collect();
    super::print(rendered.join("\n"))
}

struct Painter {
    colour: bool,
}

impl Painter {
    fn section(&self, section: &Section) -> String {
        let mut lines = vec![self.paint(BOLD, &section.title)];
        lines.extend(section.table.iter().map(|table| table.to_string().trim_end().to_owned()));
        lines.extend(section.cards.iter().flat_map(|card| self.card(card)));
        lines.extend(section.notes.iter().map(|note| printable(note)));
        lines.extend(
            section
                .warnings
                .iter()
                .map(|warning| self.paint(YELLOW, &format!("warning: {warning}"))),
        );
        lines.join("\n") + "\n"
    }

    fn card(&self, card: &Card) -> Vec<String> {
        let style = match card.severity.as_str() {
            "critical" => RED,
            "warning" => YELLOW,
            _ => "0",
        };
        let severity = self.paint(style, &format!("{:<8}", card.severity));
        let details = card.details.iter().map(|detail| format!("{:10}{}", "", printable(detail)));
        [format!("{severity}  {}", printable(&card.title))].into_iter().chain(details).collect()
    }

    fn paint(&self, style: &str, text: &str) -> String {
        let text = printable(text);
        if self.colour { format!("\x1b[{style}m{text}\x1b[0m") } else { text }
    }
}

#[cfg(test)]
mod tests {
    use heapgauge_terminal::Table;

    use super::*;

    #[test]
    fn columns_line_up_and_escape_sequences_stay_text() {
        let row = |cells: [&str; 3]| cells.map(String::from).to_vec();
        let table = Table {
            header: row(["n", "name", "note"]),
            figure_columns: vec![0],
            rows: vec![row(["1", "日本語", "wide"]), row(["20", "\x1b[2J\n", ""])],
            total: Some(row(["21", "total", ""])),
        };
        let section =
            Section { title: "Sites\u{9b}".into(), table: Some(table), ..Section::default() };
        assert_eq!(
            Painter { colour: false }.section(&section),
            "Sites\\u{9b}\n N  NAME            NOTE\n 1  日本語          wide\n20  \\u{1b}[2J\\u{a}\n21  total\n"
        );
    }
}
