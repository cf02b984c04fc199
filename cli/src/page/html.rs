//! Sections as one page that needs nothing else: no scripts, fonts or images.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Section, Table};

/// Each part is a heading with its sections.
pub fn render(parts: &[(String, Vec<Section>)]) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "heapgauge report" }
                style { (PreEscaped(include_str!("report.css"))) }
            }
            body {
                @for (heading, sections) in parts {
                    h1 { (heading) }
                    @for each in sections { (section(each)) }
                }
                footer { "Made by heapgauge " (env!("CARGO_PKG_VERSION")) ". Intervals are 95%, and times are UTC." }
            }
        }
    };
    page.into_string()
}

fn section(section: &Section) -> Markup {
    html! {
        section {
            h2 { (section.title) }
            @for warning in &section.warnings { p.caution { (warning) } }
            @if let Some(each) = &section.table { div.scroll { (table(each)) } }
            @for card in &section.cards {
                article class=(card.severity) {
                    h3 { span { (card.severity) } (card.title) }
                    @for detail in &card.details { p { (detail) } }
                }
            }
            @for note in &section.notes { p.note { (note) } }
        }
    }
}

fn table(table: &Table) -> Markup {
    let is_figure = |column| column < table.figure_columns;
    let row = |cells: &[String]| {
        html! {
            tr { @for (column, cell) in cells.iter().enumerate() { td.figure[is_figure(column)] { (cell) } } }
        }
    };
    html! {
        table {
            thead { tr { @for (column, name) in table.header.iter().enumerate() { th.figure[is_figure(column)] { (name) } } } }
            tbody { @for cells in &table.rows { (row(cells)) } }
            @if let Some(cells) = &table.total { tfoot { (row(cells)) } }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::page::Card;

    #[test]
    fn users_text_stays_text_everywhere() {
        let text = || String::from("\"><img src=x>");
        let section = Section {
            title: text(),
            table: Some(Table {
                header: vec![text()],
                figure_columns: 0,
                rows: vec![vec![text()]],
                total: Some(vec![text()]),
            }),
            cards: vec![Card { severity: text(), title: text(), details: vec![text()] }],
            notes: vec![text()],
            warnings: vec![text()],
        };
        let page = render(&[(text(), vec![section])]);
        assert_eq!(
            (page.matches("<img").count(), page.matches("&quot;&gt;&lt;img src=x&gt;").count()),
            (0, 11)
        );
    }
}
