//! Which sites' objects each variable, field and global may hold.
//!
//! This is Andersen's analysis: it ignores the order of steps, and merges the calls of a function.
//! It may therefore list a site whose objects never get there, but it never misses one.

use foldhash::HashMap;

use super::error::ScenarioError;
use super::program::{Function, Place, Program, Step, Variable, walk};
use super::site_set::SiteSet;

pub(super) struct PointsTo {
    pub variables: Vec<SiteSet>,
    globals: Vec<SiteSet>,
    /// For each site, what each field of its objects may hold.
    fields: Vec<HashMap<usize, SiteSet>>,
    kept: SiteSet,
}

impl PointsTo {
    pub fn solve(program: &Program) -> Self {
        let mut solution = Self {
            variables: vec![SiteSet::default(); program.variables.len()],
            globals: vec![SiteSet::default(); program.globals.len()],
            fields: vec![HashMap::default(); program.sites.len()],
            kept: SiteSet::default(),
        };
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for function in &program.functions {
                walk(&function.steps, &mut |step| {
                    changed |= solution.apply(program, function, step)
                });
            }
        }
        solution
    }

    /// The sites whose objects can be reached from a global, or outlast a run of their thread's
    /// function by being kept.
    pub fn escaping(&self) -> SiteSet {
        self.reachable(self.globals.iter().copied().chain([self.kept]).collect())
    }

    /// `roots`, and everything that their fields lead to.
    pub fn reachable(&self, mut roots: SiteSet) -> SiteSet {
        let mut pending: Vec<_> = roots.iter().collect();
        while let Some(site) = pending.pop() {
            let held: SiteSet = self.fields[site].values().copied().collect();
            pending.extend(held.iter().filter(|&next| !roots.contains(next)));
            roots.add(held);
        }
        roots
    }

    /// Refuses a step that may use a field of an object whose class lacks it.
    pub fn check_fields(&self, program: &Program) -> Result<(), ScenarioError> {
        let mut uses = Vec::new();
        for function in &program.functions {
            walk(&function.steps, &mut |step| match *step {
                Step::Load { from, .. } => uses.push(("load", from)),
                Step::Store { to, .. } => uses.push(("to", to)),
                _ => {}
            });
        }
        for (key, place) in uses {
            let Place::Field { object, field, line } = place else { continue };
            let mut classes = self.variables[object]
                .iter()
                .map(|site| &program.classes[program.sites[site].class]);
            if let Some(class) = classes.find(|class| !class.fields.contains(&field)) {
                let (object, field, class) =
                    (&program.variables[object], &program.fields[field], &class.name);
                let problem = format!(
                    "`{object}` can be a {class}; expected `{field}` among that class's `fields`"
                );
                return Err(ScenarioError::new(line, key, problem));
            }
        }
        Ok(())
    }

    /// Adds the sites of a step's source to those of its destination, and returns whether any was
    /// new.
    fn apply(&mut self, program: &Program, function: &Function, step: &Step) -> bool {
        match *step {
            Step::New { site, to } => self.variables[to].add(SiteSet::of(site)),
            Step::Load { from, to } => {
                let loaded = self.read(from);
                self.variables[to].add(loaded)
            }
            Step::Store { value: Some(value), to } => self.write(to, self.variables[value]),
            Step::Keep { object, .. } => self.kept.add(self.variables[object]),
            Step::Return(value) => self.copy(value, function.result()),
            Step::Call { function: callee, ref arguments, to, .. } => {
                let callee = &program.functions[callee];
                let flows = arguments.iter().copied().zip(callee.parameters());
                let flows = flows.chain(to.map(|to| (callee.result(), to)));
                flows.fold(false, |changed, (from, to)| self.copy(from, to) | changed)
            }
            _ => false,
        }
    }

    fn copy(&mut self, from: Variable, to: Variable) -> bool {
        self.write(Place::Variable(to), self.variables[from])
    }

    fn read(&self, place: Place) -> SiteSet {
        match place {
            Place::Variable(variable) => self.variables[variable],
            Place::Global(global) => self.globals[global],
            Place::Field { object, field, .. } => self.variables[object]
                .iter()
                .filter_map(|site| self.fields[site].get(&field).copied())
                .collect(),
        }
    }

    fn write(&mut self, place: Place, sites: SiteSet) -> bool {
        match place {
            Place::Variable(variable) => self.variables[variable].add(sites),
            Place::Global(global) => self.globals[global].add(sites),
            Place::Field { object, field, .. } => {
                self.variables[object].iter().fold(false, |changed, site| {
                    self.fields[site].entry(field).or_default().add(sites) | changed
                })
            }
        }
    }
}
