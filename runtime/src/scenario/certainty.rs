//! Tells apart the sites whose objects always escape and those whose objects only may.
//!
//! An object is *published* when it is kept, or stored where a global can reach it. The analysis
//! walks each function backwards, tracking the variables whose objects are sure to be published
//! later, whichever way the branches go. It does not follow an object that reaches a global only
//! through an alias, so such a site is called partial.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::points_to::PointsTo;
use super::program::{Condition, Place, Program, Step, Variable};
use super::site_set::SiteSet;

type Published = BTreeSet<Variable>;

/// The sites that can make an object which never escapes.
pub(super) fn avoidable(program: &Program, points_to: &PointsTo, entries: &[usize]) -> SiteSet {
    // An object that is stored into one that always escapes must escape too. So each pass can prove
    // more sites certain, and passes repeat until nothing changes.
    let mut avoidable: SiteSet = (0..program.sites.len()).map(SiteSet::of).collect();
    loop {
        let mut pass = BackwardPass {
            program,
            points_to,
            assumed: avoidable,
            found: SiteSet::default(),
            calls: HashMap::default(),
        };
        entries.iter().for_each(|&entry| _ = pass.function(entry, false));
        if pass.found == avoidable {
            return avoidable;
        }
        avoidable = pass.found;
    }
}

struct BackwardPass<'p> {
    program: &'p Program,
    points_to: &'p PointsTo,
    assumed: SiteSet,
    found: SiteSet,
    /// The result of `function`, by the function and by whether its caller publishes what it
    /// returns.
    calls: HashMap<(usize, bool), Published>,
}

impl BackwardPass<'_> {
    /// The parameters that are sure to be published.
    fn function(&mut self, function: usize, result_is_published: bool) -> Published {
        if let Some(known) = self.calls.get(&(function, result_is_published)) {
            return known.clone();
        }
        let published = self.block(
            &self.program.functions[function].steps,
            Published::new(),
            result_is_published,
        );
        self.calls.insert((function, result_is_published), published.clone());
        published
    }

    /// Given the variables that are sure to be published after `steps`, finds those that are sure
    /// to be published from the start of `steps`.
    fn block(
        &mut self,
        steps: &[Step],
        mut published: Published,
        result_is_published: bool,
    ) -> Published {
        for step in steps.iter().rev() {
            match *step {
                Step::New { site, to } => {
                    if !published.remove(&to) {
                        self.found.add(SiteSet::of(site));
                    }
                }
                Step::Load { from: Place::Variable(from), to }
                | Step::Store { value: Some(from), to: Place::Variable(to) } => {
                    if published.remove(&to) {
                        published.insert(from);
                    }
                }
                Step::Load { to, .. } | Step::Store { to: Place::Variable(to), .. } => {
                    _ = published.remove(&to)
                }
                Step::Store { value, to: Place::Field { object, .. } } => {
                    if published.contains(&object) || self.always_escapes(object) {
                        published.extend(value);
                    }
                }
                Step::Store { value, to: Place::Global(_) } => published.extend(value),
                Step::Keep { object, .. } => _ = published.insert(object),
                Step::Return(value) => {
                    published = result_is_published.then_some(value).into_iter().collect()
                }
                Step::Call { function, ref arguments, to, .. } => {
                    let inner = self.function(function, to.is_some_and(|to| published.remove(&to)));
                    let pairs = self.program.functions[function].parameters().zip(arguments);
                    published.extend(
                        pairs
                            .filter(|(parameter, _)| inner.contains(parameter))
                            .map(|(_, argument)| argument),
                    );
                }
                Step::Lock { ref steps, .. } | Step::Repeat { times: 1, ref steps, .. } => {
                    published = self.block(steps, published, result_is_published);
                }
                Step::Repeat { ref steps, .. } => {
                    // The next round can overwrite a variable, and this round's object is then
                    // never published.
                    published.retain(|&variable| !is_overwritten_unread(steps, variable));
                    published = self.block(steps, published, result_is_published);
                }
                Step::Branch { condition, ref then, ref otherwise } => {
                    let then = self.block(then, published.clone(), result_is_published);
                    let otherwise = self.block(otherwise, published, result_is_published);
                    published = match condition {
                        Condition::Chance(1.0) => then,
                        Condition::Chance(0.0) => otherwise,
                        Condition::Chance(_) => &then & &otherwise,
                        // The tested variable needs publishing only in the first branch, since in
                        // the second it is null.
                        Condition::IsSet(tested) => then
                            .into_iter()
                            .filter(|v| *v == tested || otherwise.contains(v))
                            .collect(),
                    };
                }
                Step::Work { .. } | Step::Malloc(_) => {}
            }
        }
        published
    }

    fn always_escapes(&self, variable: Variable) -> bool {
        let sites = self.points_to.variables[variable];
        sites != SiteSet::default() && sites.intersection(self.assumed) == SiteSet::default()
    }
}

/// Whether the steps set a variable, and never store it anywhere.
fn is_overwritten_unread(steps: &[Step], variable: Variable) -> bool {
    let (mut is_set, mut is_stored) = (false, false);
    super::program::walk(steps, &mut |step| match *step {
        Step::New { to, .. } | Step::Load { to, .. } | Step::Call { to: Some(to), .. } => {
            is_set |= to == variable
        }
        Step::Store { value, to } => {
            is_stored |= value == Some(variable);
            is_set |= matches!(to, Place::Variable(to) if to == variable);
        }
        _ => {}
    });
    is_set && !is_stored
}
