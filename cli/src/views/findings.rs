//! What is worth attention.

use heapgauge_delivery::ServerUrl;
use heapgauge_model::human::{Bytes, Nanoseconds, Percent, Quantity};
use heapgauge_server::answers::{Finding, Findings};

use super::{NOTHING_OBSERVED, name, warnings};
use crate::page::{Card, Section};

/// With a server, each finding also names its service and instance, and links to the dashboard.
pub fn section(findings: &Findings, server: Option<&ServerUrl>) -> Section {
    let is_one_service =
        findings.findings.windows(2).all(|pair| pair[0].service == pair[1].service);
    let card = |finding: &Finding| {
        let figures: Vec<_> =
            finding.evidence.iter().map(|(name, value)| figure(name, *value)).collect();
        let mut details =
            vec![format!("{}: {}", name(finding.code), figures.join(", ")), finding.advice.clone()];
        details.extend(server.map(|server| format!("{server}{}", finding.link)));
        let title = match (server, &finding.instance) {
            (None, _) if is_one_service => finding.title.clone(),
            (None, _) | (_, None) => format!("{}: {}", finding.service, finding.title),
            (Some(_), Some(instance)) => {
                format!("{} ({instance}): {}", finding.service, finding.title)
            }
        };
        Card { severity: name(finding.severity), title, details }
    };
    let verdict = match findings {
        Findings { findings, .. } if !findings.is_empty() => None,
        Findings { observed_ns: 0, .. } => Some(NOTHING_OBSERVED),
        Findings { warnings, .. } if warnings.is_empty() => Some("Nothing needs attention."),
        _ => Some("No rule found anything, but not everything was recorded."),
    };
    Section {
        title: "Findings".into(),
        cards: findings.findings.iter().map(card).collect(),
        notes: verdict.into_iter().map(String::from).collect(),
        warnings: warnings(&findings.warnings),
        ..Section::default()
    }
}

/// Formats one figure of a finding's evidence, in the unit that ends its name.
fn figure(name: &str, value: f64) -> String {
    let (label, value) = match name.rsplit_once('_') {
        Some((label, "ns")) => (label, Nanoseconds(value).to_string()),
        Some((label, "bytes")) => (label, Bytes(value).to_string()),
        _ if name == "bytes_per_second" => ("per_second", Bytes(value).to_string()),
        _ if name.contains("share") => (name, Percent(value).to_string()),
        _ => (name, Quantity(value).to_string()),
    };
    format!("{} {value}", label.replace('_', " "))
}
