//! Escape analysis: which sites need the heap.
//!
//! An object that cannot escape is scalar-replaced. Its fields become registers of its thread, it
//! has no header and no data, and locking it does nothing. The registers are reused after each run
//! of the thread's function and each round of a loop, so an object that may outlast the round that
//! made it stays in the heap even though it does not escape.

use std::fmt;

use super::call_graph::CallGraph;
use super::certainty::avoidable;
use super::error::ScenarioError;
use super::points_to::PointsTo;
use super::program::{Program, Step, walk};
use super::site_set::SiteSet;

/// The most registers that a thread has for the fields of scalar-replaced objects.
const MAX_FIELD_REGISTERS: usize = 4096;

/// Whether the objects of a site can be seen beyond the code that is working on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Escape {
    /// No path stores one where a global can reach it, or keeps it.
    None,
    /// Some paths do.
    Partial,
    /// Every path does.
    Full,
}

impl fmt::Display for Escape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::None => "none",
            Self::Partial => "partial",
            Self::Full => "full",
        })
    }
}

#[derive(Debug)]
pub(crate) struct Analysis {
    pub escapes: Vec<Escape>,
    pub is_replaced: Vec<bool>,
    pub field_registers: usize,
}

pub(super) fn analyse(program: &Program, entries: &[usize]) -> Result<Analysis, ScenarioError> {
    let (mut calls, mut fields) = (CallGraph::new(program), 0);
    for function in 0..program.functions.len() {
        fields = calls.function(function)?.fields.max(fields);
    }
    let points_to = PointsTo::solve(program);
    points_to.check_fields(program)?;

    let (escaping, avoidable) = (points_to.escaping(), avoidable(program, &points_to, entries));
    let mut in_heap = outlasting_a_round(program, &points_to, &mut calls)?;
    in_heap.add(escaping);
    if fields > MAX_FIELD_REGISTERS {
        let sites = program.sites.iter().enumerate();
        in_heap.add(
            sites
                .filter(|(_, site)| site.layout.references > 0)
                .map(|(site, _)| SiteSet::of(site))
                .collect(),
        );
    }
    // A scalar-replaced object has no address to put in a field, so whatever a heap object refers
    // to must be in the heap too.
    let in_heap = points_to.reachable(in_heap);

    let escape = |site| match (escaping.contains(site), avoidable.contains(site)) {
        (false, _) => Escape::None,
        (true, true) => Escape::Partial,
        (true, false) => Escape::Full,
    };
    Ok(Analysis {
        escapes: (0..program.sites.len()).map(escape).collect(),
        is_replaced: (0..program.sites.len()).map(|site| !in_heap.contains(site)).collect(),
        field_registers: fields.min(MAX_FIELD_REGISTERS),
    })
}

/// The sites that run within a loop, and that a variable from before the loop can reach.
fn outlasting_a_round(
    program: &Program,
    points_to: &PointsTo,
    calls: &mut CallGraph<'_>,
) -> Result<SiteSet, ScenarioError> {
    let mut outlasting = SiteSet::default();
    for function in &program.functions {
        let mut loops = Vec::new();
        walk(&function.steps, &mut |step| {
            if let Step::Repeat { steps, variables, .. } = step {
                loops.push((steps, function.variables.start..variables.start));
            }
        });
        for (steps, outer) in loops {
            let reachable =
                points_to.reachable(points_to.variables[outer].iter().copied().collect());
            outlasting.add(reachable.intersection(calls.steps(steps)?.sites));
        }
    }
    Ok(outlasting)
}
