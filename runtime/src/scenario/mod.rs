//! Workloads that are written as TOML. `docs/scenarios.md` describes the format.

mod call_graph;
mod certainty;
mod definition;
mod document;
mod error;
mod escape;
mod parse;
mod points_to;
pub(crate) mod program;
mod site_set;
mod steps;

use std::sync::Arc;

use definition::Definition;
pub use error::ScenarioError;
pub use escape::Escape;

macro_rules! built_in {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../scenarios/", $name, ".toml")))),*]
    };
}

const BUILT_IN: [(&str, &str); 10] = built_in![
    "mixed",
    "quiet",
    "equal-counts",
    "equal-bytes",
    "periodic",
    "contention",
    "handoff",
    "native-spike",
    "overload",
    "leak"
];

/// A checked and analysed workload. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Scenario(pub(crate) Arc<Definition>);

/// What escape analysis found for one `new` step.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct SiteReport {
    /// The function that the step is in.
    pub site: String,
    /// The step's line in the file.
    pub line: u32,
    /// The class that it allocates.
    pub class: String,
    /// The size of each object.
    pub size_bytes: u64,
    /// Whether its objects escape.
    pub escape: Escape,
    /// Whether they are kept out of the heap.
    pub scalar_replaced: bool,
}

impl Scenario {
    /// The size of the largest scenario file.
    pub const MAX_BYTES: usize = parse::MAX_FILE_BYTES;

    /// Reads a scenario file's text.
    pub fn parse(text: &str) -> Result<Self, ScenarioError> {
        parse::parse(text).map(|definition| Self(Arc::new(definition)))
    }

    /// One of the scenarios that are part of the program.
    pub fn built_in(name: &str) -> Option<Self> {
        let (_, text) = BUILT_IN.iter().find(|(known, _)| *known == name)?;
        Some(Self::parse(text).expect("the built-in scenarios are valid"))
    }

    /// The names that [`built_in`](Self::built_in) knows.
    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name)
    }

    /// The name that the file gives.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// What the file says that it shows.
    pub fn description(&self) -> &str {
        &self.0.description
    }

    /// The file, comments and all.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// The allocation sites, in the order of the file.
    pub fn sites(&self) -> Vec<SiteReport> {
        let Definition { program, analysis, .. } = &*self.0;
        let reports = program.sites.iter().enumerate().map(|(index, site)| SiteReport {
            site: program.functions[site.position.function].name.clone(),
            line: site.position.line,
            class: program.classes[site.class].name.clone(),
            size_bytes: site.layout.bytes(),
            escape: analysis.escapes[index],
            scalar_replaced: analysis.is_replaced[index],
        });
        reports.collect()
    }
}
