//! A scenario's code, with every name resolved to an index.
//!
//! Functions cannot recurse, so each variable has one place for the whole run, and variables are
//! numbered across the whole program.

use std::ops::Range;
use std::time::Duration;

use crate::heap::Layout;

pub(crate) type Variable = usize;

#[derive(Debug, Default)]
pub(crate) struct Program {
    pub classes: Vec<Class>,
    /// The name of every field of any class.
    pub fields: Vec<String>,
    pub globals: Vec<GlobalArray>,
    pub functions: Vec<Function>,
    pub sites: Vec<AllocationSite>,
    /// The steps that put a frame on the stack: calls and locks.
    pub frames: Vec<Position>,
    pub variables: Vec<String>,
    /// The number of `keep` and `malloc` steps, each of which has a queue of what it holds.
    pub holders: usize,
}

#[derive(Debug)]
pub(crate) struct Class {
    pub name: String,
    /// Indices into [`Program::fields`], in the order that objects hold them.
    pub fields: Vec<usize>,
    pub bytes: u64,
}

/// A store fills the slots in rotation, and a load reads one at random.
#[derive(Debug)]
pub(crate) struct GlobalArray {
    pub name: String,
    pub slots: usize,
    pub line: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Function {
    pub name: String,
    /// The function's variables. The first stands for its result in the analysis, and the
    /// parameters come next.
    pub variables: Range<Variable>,
    pub parameters: usize,
    pub steps: Vec<Step>,
}

impl Function {
    pub fn result(&self) -> Variable {
        self.variables.start
    }

    pub fn parameters(&self) -> Range<Variable> {
        self.result() + 1..self.result() + 1 + self.parameters
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Position {
    pub function: usize,
    pub line: u32,
}

#[derive(Debug)]
pub(crate) struct AllocationSite {
    pub position: Position,
    pub class: usize,
    pub layout: Layout,
}

#[derive(Debug)]
pub(crate) enum Step {
    New {
        site: usize,
        to: Variable,
    },
    Load {
        from: Place,
        to: Variable,
    },
    /// With no value, it stores null.
    Store {
        value: Option<Variable>,
        to: Place,
    },
    Keep {
        object: Variable,
        lifetime: Duration,
        holder: usize,
    },
    Lock {
        object: Variable,
        frame: usize,
        steps: Vec<Step>,
    },
    Call {
        function: usize,
        arguments: Vec<Variable>,
        to: Option<Variable>,
        frame: usize,
    },
    Branch {
        condition: Condition,
        then: Vec<Step>,
        otherwise: Vec<Step>,
    },
    /// The variables that are first set within it last for one round.
    Repeat {
        times: u64,
        steps: Vec<Step>,
        variables: Range<Variable>,
    },
    Return(Variable),
    Work {
        rounds: u64,
    },
    Malloc(Malloc),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Place {
    Variable(Variable),
    Field { object: Variable, field: usize, line: u32 },
    Global(usize),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Condition {
    Chance(f64),
    IsSet(Variable),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Malloc {
    pub bytes: usize,
    pub count: usize,
    pub lifetime: Duration,
    /// How many blocks, evenly spread, stay until the step's next blocks are freed.
    pub survivors: usize,
    pub holder: usize,
}

/// Visits every step, nested ones included, without following calls.
pub(crate) fn walk<'p>(steps: &'p [Step], visit: &mut impl FnMut(&'p Step)) {
    for step in steps {
        visit(step);
        match step {
            Step::Lock { steps, .. } | Step::Repeat { steps, .. } => walk(steps, visit),
            Step::Branch { then, otherwise, .. } => {
                walk(then, visit);
                walk(otherwise, visit);
            }
            _ => {}
        }
    }
}
