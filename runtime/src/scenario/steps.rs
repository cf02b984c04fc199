//! Reads the steps of a scenario's functions.

use std::time::Duration;

use super::document::{Node, Result, one_of};
use super::program::{AllocationSite, Condition, Malloc, Place, Position, Program, Step, Variable};
use super::site_set::MAX_SITES;
use crate::heap::{Layout, MAX_OBJECT_BYTES};

const MAX_STEPS: usize = 4096;
const MAX_VARIABLES: usize = 16_384;
const MAX_ROUNDS: u64 = 1_000_000_000;
const MAX_MALLOC_BYTES: u64 = 4 << 30;
const MAX_MALLOC_BLOCKS: u64 = 1 << 24;

/// The keys of each kind of step. The first is its verb.
const STEPS: [&[&str]; 12] = [
    &["new", "size", "to"],
    &["load", "to"],
    &["store", "to"],
    &["keep", "for"],
    &["lock", "steps"],
    &["call", "args", "to"],
    &["chance", "then", "else"],
    &["if", "then", "else"],
    &["repeat", "steps"],
    &["return"],
    &["work"],
    &["malloc", "count", "for", "survivors"],
];

/// The layout of an object of at least `bytes`.
pub(super) fn layout(references: usize, bytes: u64) -> Layout {
    Layout { references, data_words: (bytes.div_ceil(8) as usize).saturating_sub(1 + references) }
}

pub(super) struct StepReader<'p> {
    program: &'p mut Program,
    function: usize,
    in_scope: Vec<Variable>,
    steps_read: usize,
}

impl<'p> StepReader<'p> {
    pub fn new(program: &'p mut Program) -> Self {
        Self { program, function: 0, in_scope: Vec::new(), steps_read: 0 }
    }

    pub fn function(&mut self, index: usize, table: &Node<'_>, parameters: &[&str]) -> Result<()> {
        self.function = index;
        let result = self.declare(table, "")?;
        self.in_scope.clear();
        for parameter in parameters {
            self.declare(table, parameter)?;
        }
        let steps = self.block(&table.require("steps", "a list of steps")?)?;
        let function = &mut self.program.functions[index];
        (function.steps, function.variables) = (steps, result..self.program.variables.len());
        Ok(())
    }

    fn block(&mut self, list: &Node<'_>) -> Result<Vec<Step>> {
        list.items()?.iter().map(|step| self.step(step)).collect()
    }

    fn step(&mut self, step: &Node<'_>) -> Result<Step> {
        self.steps_read += 1;
        if self.steps_read > MAX_STEPS {
            return Err(step.error(format_args!("more than the limit of {MAX_STEPS} steps in all")));
        }
        let Some((keys, verb)) = STEPS.iter().find_map(|keys| Some((keys, step.get(keys[0])?)))
        else {
            let culprit = step.entries()?.into_iter().next().unwrap_or(step.clone());
            let verbs = one_of(&STEPS.map(|keys| keys[0]));
            return Err(culprit.error(format_args!("not a step; expected {verbs}")));
        };
        step.allow(keys)?;
        let body = || step.require("steps", "a list of steps");
        Ok(match verb.key {
            "new" => self.allocation(step, &verb)?,
            "load" => Step::Load {
                from: self.place(&verb)?,
                to: self.target(&step.require("to", "a variable")?)?,
            },
            "store" => Step::Store {
                value: (verb.name()? != "null").then(|| self.variable(&verb)).transpose()?,
                to: self
                    .place(&step.require("to", "a global, or a field such as \"cart.items\"")?)?,
            },
            "keep" => Step::Keep {
                object: self.variable(&verb)?,
                lifetime: step.require("for", "how long to keep it")?.duration()?,
                holder: self.holder(),
            },
            "lock" => Step::Lock {
                object: self.variable(&verb)?,
                frame: self.frame(&verb),
                steps: self.block(&body()?)?,
            },
            "call" => self.call(step, &verb)?,
            "chance" => self.branch(step, Condition::Chance(verb.number(0.0..=1.0)?))?,
            "if" => self.branch(step, Condition::IsSet(self.variable(&verb)?))?,
            "repeat" => {
                let (first, outer) = (self.program.variables.len(), self.in_scope.len());
                let (times, steps) = (verb.integer(1..=MAX_ROUNDS)?, self.block(&body()?)?);
                self.in_scope.truncate(outer);
                Step::Repeat { times, steps, variables: first..self.program.variables.len() }
            }
            "return" => Step::Return(self.variable(&verb)?),
            "work" => Step::Work { rounds: verb.integer(1..=MAX_ROUNDS)? },
            _ => self.malloc(step, &verb)?,
        })
    }

    fn allocation(&mut self, step: &Node<'_>, verb: &Node<'_>) -> Result<Step> {
        let class =
            verb.lookup("a class", self.program.classes.iter().map(|class| &*class.name))?;
        let (references, usual) =
            (self.program.classes[class].fields.len(), self.program.classes[class].bytes);
        let size = step
            .optional("size", |size| size.size(layout(references, 0).bytes()..=MAX_OBJECT_BYTES))?;
        let site = self.program.sites.len();
        if site == MAX_SITES {
            return Err(verb.error(format_args!("more than the limit of {MAX_SITES} `new` steps")));
        }
        let (position, layout) = (self.position(verb), layout(references, size.unwrap_or(usual)));
        self.program.sites.push(AllocationSite { position, class, layout });
        Ok(Step::New { site, to: self.target(&step.require("to", "a variable")?)? })
    }

    fn call(&mut self, step: &Node<'_>, verb: &Node<'_>) -> Result<Step> {
        let function = verb
            .lookup("a function", self.program.functions.iter().map(|function| &*function.name))?;
        let arguments = step.optional("args", Node::items)?.unwrap_or_default();
        let wanted = self.program.functions[function].parameters;
        if arguments.len() != wanted {
            return Err(
                verb.error(format_args!("expected {wanted} in `args`, found {}", arguments.len()))
            );
        }
        Ok(Step::Call {
            function,
            arguments: arguments
                .iter()
                .map(|argument| self.variable(argument))
                .collect::<Result<_>>()?,
            to: step.optional("to", |to| self.target(to))?,
            frame: self.frame(verb),
        })
    }

    fn branch(&mut self, step: &Node<'_>, condition: Condition) -> Result<Step> {
        let then = self.block(&step.require("then", "a list of steps")?)?;
        let otherwise = step.optional("else", |list| self.block(list))?.unwrap_or_default();
        Ok(Step::Branch { condition, then, otherwise })
    }

    fn malloc(&mut self, step: &Node<'_>, verb: &Node<'_>) -> Result<Step> {
        let bytes = verb.size(1..=MAX_MALLOC_BYTES)?;
        let most = MAX_MALLOC_BLOCKS.min(MAX_MALLOC_BYTES / bytes);
        let count = step.optional("count", |count| count.integer(1..=most))?.unwrap_or(1);
        Ok(Step::Malloc(Malloc {
            bytes: bytes as usize,
            count: count as usize,
            lifetime: step.optional("for", Node::duration)?.unwrap_or(Duration::ZERO),
            survivors: step.optional("survivors", |node| node.integer(0..=count))?.unwrap_or(0)
                as usize,
            holder: self.holder(),
        }))
    }

    /// A global, `variable.field`, or a variable.
    fn place(&self, node: &Node<'_>) -> Result<Place> {
        let name = node.name()?;
        if let Some(global) = self.global(name) {
            return Ok(Place::Global(global));
        }
        let unknown =
            || node.expected("a global, a variable that an earlier step sets, or a field of one");
        let Some((object, field)) = name.split_once('.') else {
            return self.find(name).map(Place::Variable).ok_or_else(unknown);
        };
        let object = self.find(object).ok_or_else(unknown)?;
        let field = self.program.fields.iter().position(|known| known == field);
        let field =
            field.ok_or_else(|| node.expected("a field that some class lists in `fields`"))?;
        Ok(Place::Field { object, field, line: node.line() })
    }

    fn variable(&self, node: &Node<'_>) -> Result<Variable> {
        let name = node.name()?;
        self.find(name).ok_or_else(|| match self.global(name) {
            Some(_) => node.expected("a variable (`load` the global into one first)"),
            None => node.expected("a variable that an earlier step sets"),
        })
    }

    /// A variable to set, which need not exist yet.
    fn target(&mut self, node: &Node<'_>) -> Result<Variable> {
        let name = node.name()?;
        self.find(name).map_or_else(|| self.declare(node, name), Ok)
    }

    fn declare(&mut self, node: &Node<'_>, name: &str) -> Result<Variable> {
        if name.contains('.') || name == "null" || self.global(name).is_some() {
            return Err(node.error(format_args!(
                "expected a variable, found \"{name:.80}\"; only `store` writes to a global or a field"
            )));
        }
        let variable = self.program.variables.len();
        if variable == MAX_VARIABLES {
            return Err(
                node.error(format_args!("more than the limit of {MAX_VARIABLES} variables in all"))
            );
        }
        self.program.variables.push(name.into());
        self.in_scope.push(variable);
        Ok(variable)
    }

    fn find(&self, name: &str) -> Option<Variable> {
        self.in_scope.iter().copied().find(|&variable| self.program.variables[variable] == name)
    }

    fn global(&self, name: &str) -> Option<usize> {
        self.program.globals.iter().position(|global| global.name == name)
    }

    fn position(&self, node: &Node<'_>) -> Position {
        Position { function: self.function, line: node.line() }
    }

    fn frame(&mut self, node: &Node<'_>) -> usize {
        self.program.frames.push(self.position(node));
        self.program.frames.len() - 1
    }

    fn holder(&mut self) -> usize {
        self.program.holders += 1;
        self.program.holders - 1
    }
}
