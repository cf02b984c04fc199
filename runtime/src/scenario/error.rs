//! A mistake in a scenario file.

use std::fmt;

/// What is wrong with a scenario file, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ScenarioError {
    line: u32,
    key: String,
    problem: String,
}

impl ScenarioError {
    pub(super) fn new(line: u32, key: &str, problem: impl fmt::Display) -> Self {
        Self { line, key: key.into(), problem: problem.to_string() }
    }
}

impl fmt::Display for ScenarioError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { line, key, problem } if key.is_empty() => write!(f, "line {line}: {problem}"),
            Self { line, key, problem } => write!(f, "line {line}, `{key:.80}`: {problem}"),
        }
    }
}
