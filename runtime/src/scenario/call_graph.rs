//! What running some steps can involve, calls included. Recursion is refused here.

use super::error::ScenarioError;
use super::program::{Program, Step};
use super::site_set::SiteSet;

/// The interpreter's own stack grows with each call, lock, branch and loop that it is inside.
const MAX_NESTING: usize = 200;

#[derive(Clone, Copy, Default)]
pub(super) struct Summary {
    /// The sites that may run.
    pub sites: SiteSet,
    /// The fields of all the objects that may be made, counting one round of each loop.
    pub fields: usize,
    nesting: usize,
}

pub(super) struct CallGraph<'p> {
    program: &'p Program,
    functions: Vec<Visit>,
}

#[derive(Clone, Copy)]
enum Visit {
    NotYet,
    Running,
    Done(Summary),
}

impl<'p> CallGraph<'p> {
    pub fn new(program: &'p Program) -> Self {
        Self { program, functions: vec![Visit::NotYet; program.functions.len()] }
    }

    pub fn function(&mut self, function: usize) -> Result<Summary, ScenarioError> {
        self.enter(function, 0)
    }

    pub fn steps(&mut self, steps: &[Step]) -> Result<Summary, ScenarioError> {
        self.block(steps, 0)
    }

    fn enter(&mut self, function: usize, depth: usize) -> Result<Summary, ScenarioError> {
        if let Visit::Done(summary) = self.functions[function] {
            return Ok(summary);
        }
        self.functions[function] = Visit::Running;
        let summary = self.block(&self.program.functions[function].steps, depth)?;
        self.functions[function] = Visit::Done(summary);
        Ok(summary)
    }

    fn block(&mut self, steps: &[Step], depth: usize) -> Result<Summary, ScenarioError> {
        let mut total = Summary::default();
        for step in steps {
            let parts = match step {
                &Step::New { site, .. } => {
                    let fields = self.program.sites[site].layout.references;
                    vec![Summary { sites: SiteSet::of(site), fields, nesting: 0 }]
                }
                &Step::Call { function, frame, .. } => {
                    vec![self.call(function, frame, depth + 1)?]
                }
                Step::Lock { steps, .. } | Step::Repeat { steps, .. } => {
                    vec![self.block(steps, depth + 1)?]
                }
                Step::Branch { then, otherwise, .. } => {
                    vec![self.block(then, depth + 1)?, self.block(otherwise, depth + 1)?]
                }
                _ => continue,
            };
            for part in parts {
                total.sites.add(part.sites);
                total.fields = total.fields.saturating_add(part.fields);
                total.nesting = total.nesting.max(part.nesting + 1);
            }
        }
        Ok(total)
    }

    fn call(
        &mut self,
        function: usize,
        frame: usize,
        depth: usize,
    ) -> Result<Summary, ScenarioError> {
        let (line, name) =
            (self.program.frames[frame].line, &self.program.functions[function].name);
        if let Visit::Running = self.functions[function] {
            let problem = format!("{name} would call itself; expected no recursion (use `repeat`)");
            return Err(ScenarioError::new(line, "call", problem));
        }
        let summary = (depth <= MAX_NESTING).then(|| self.enter(function, depth)).transpose()?;
        summary.filter(|summary| depth + summary.nesting <= MAX_NESTING).ok_or_else(|| {
            ScenarioError::new(
                line,
                "call",
                format!("steps nest deeper than the limit of {MAX_NESTING}"),
            )
        })
    }
}
