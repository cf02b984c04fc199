//! Sections as one page that needs nothing else: its style and its script are inside it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use heapgauge_server::{REPORT_SCRIPT, REPORT_STYLE};
use heapgauge_terminal::Table;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Section;

/// The report on one service.
pub struct ServiceReport {
    pub heading: String,
    pub sections: Vec<Section>,
    /// The API's answers from which the page's script draws the flame graph and the timeline. The
    /// charts are placed after the first section.
    pub charts: Option<Value>,
}

pub fn render(reports: &[ServiceReport]) -> String {
    let script_hash = BASE64_STANDARD.encode(Sha256::digest(REPORT_SCRIPT));
    let policy =
        format!("default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{script_hash}'");
    // A name that holds `</script>` would end the element early. In JSON, `<` occurs only within
    // strings, where it can be written as an escape.
    let data = |charts: &Value| PreEscaped(charts.to_string().replace('<', "\\u003c"));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(policy);
                title { "heapgauge report" }
                style { (PreEscaped(REPORT_STYLE)) (PreEscaped(include_str!("report.css"))) }
            }
            body {
                @for ServiceReport { heading, sections, charts } in reports {
                    h1 { (heading) }
                    @for each in sections.iter().take(1) { (section(each)) }
                    @if let Some(charts) = charts { div.charts { script type="application/json" { (data(charts)) } } }
                    @for each in sections.iter().skip(1) { (section(each)) }
                }
                footer { "Made by heapgauge " (env!("CARGO_PKG_VERSION")) ". Intervals are 95%, and times are UTC." }
                script { (PreEscaped(REPORT_SCRIPT)) }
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
    let is_figure = |column| table.figure_columns.contains(&column);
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
                figure_columns: Vec::new(),
                rows: vec![vec![text()]],
                total: Some(vec![text()]),
            }),
            cards: vec![Card { severity: text(), title: text(), details: vec![text()] }],
            notes: vec![text()],
            warnings: vec![text()],
        };
        let page = render(&[ServiceReport {
            heading: text(),
            sections: vec![section],
            charts: Some(text().into()),
        }]);
        assert_eq!(
            (page.matches("<img").count(), page.matches("&quot;&gt;&lt;img src=x&gt;").count()),
            (0, 11)
        );
    }
}
