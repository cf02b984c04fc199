//! Runs a scenario's steps on one mutator.

use std::hint::black_box;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::holdings::Holdings;
use super::image::Image;
use super::registers::{Registers, Value};
use crate::scenario::program::{Condition, Place, Program, Step, Variable};
use crate::{HeapFull, Mutator};

/// `work` polls after this many rounds: a few microseconds.
const ROUNDS_PER_POLL: u64 = 4096;

/// Why steps ended early.
enum Exit {
    Returned(Variable),
    Stopped,
    Failed(HeapFull),
}

pub(super) struct Interpreter<'s> {
    image: &'s Image,
    program: &'s Program,
    registers: Registers<'s>,
    random: SmallRng,
    pub holdings: Holdings,
    /// If present, how often each `new` step has run and how long that took.
    pub site_times: Option<Vec<(u64, Duration)>>,
}

impl<'s> Interpreter<'s> {
    pub fn new(image: &'s Image, mutator: &Mutator<'s>, seed: u64) -> Self {
        let (program, analysis) = (&image.scenario.0.program, &image.scenario.0.analysis);
        Self {
            image,
            program,
            registers: Registers::new(mutator, program.variables.len(), analysis.field_registers),
            random: SmallRng::seed_from_u64(seed),
            holdings: Holdings::new(program.holders),
            site_times: None,
        }
    }

    /// Runs a function that has no parameters. A failed allocation abandons the run.
    pub fn run(&mut self, mutator: &mut Mutator<'_>, function: usize) -> Result<(), HeapFull> {
        let top = self.registers.top;
        let flow = self.invoke(mutator, function, None);
        self.registers.release(mutator, top);
        if let Break(Exit::Failed(error)) = flow { Err(error) } else { Ok(()) }
    }

    fn invoke(
        &mut self,
        mutator: &mut Mutator<'_>,
        function: usize,
        to: Option<Variable>,
    ) -> ControlFlow<Exit> {
        let function = &self.program.functions[function];
        let (result, exit) = match self.block(mutator, &function.steps) {
            Continue(()) => (Value::Null, None),
            Break(Exit::Returned(variable)) => (self.registers.get(mutator, variable), None),
            Break(exit) => (Value::Null, Some(exit)),
        };
        to.into_iter().for_each(|to| self.registers.set(mutator, to, result));
        self.registers.clear(mutator, function.variables.clone());
        exit.map_or_else(|| self.poll_and_check_stop(mutator), Break)
    }

    fn block(&mut self, mutator: &mut Mutator<'_>, steps: &[Step]) -> ControlFlow<Exit> {
        steps.iter().try_for_each(|step| self.step(mutator, step))
    }

    fn step(&mut self, mutator: &mut Mutator<'_>, step: &Step) -> ControlFlow<Exit> {
        match *step {
            Step::New { site, to } => self.timed_new(mutator, site, to)?,
            Step::Load { from, to } => {
                let value = self.load(mutator, from);
                self.registers.set(mutator, to, value);
            }
            Step::Store { value, to } => {
                self.store(
                    mutator,
                    value.map_or(Value::Null, |value| self.registers.get(mutator, value)),
                    to,
                );
            }
            Step::Keep { object, lifetime, holder } => {
                if let Some(object) = self.registers.get(mutator, object).reference() {
                    self.holdings.keep(holder, mutator.global(object), lifetime);
                }
            }
            Step::Lock { object, frame, ref steps } => self.lock(mutator, object, frame, steps)?,
            Step::Call { function, ref arguments, to, frame } => {
                for (&argument, parameter) in
                    arguments.iter().zip(self.program.functions[function].parameters())
                {
                    self.registers.copy(mutator, argument, parameter);
                }
                mutator
                    .call(self.image.frames[frame], |mutator| self.invoke(mutator, function, to))?;
            }
            Step::Branch { condition, ref then, ref otherwise } => {
                let holds = match condition {
                    Condition::Chance(probability) => self.random.random_bool(probability),
                    Condition::IsSet(variable) => {
                        !matches!(self.registers.get(mutator, variable), Value::Null)
                    }
                };
                self.block(mutator, if holds { then } else { otherwise })?;
            }
            Step::Repeat { times, ref steps, ref variables } => {
                let top = self.registers.top;
                for _ in 0..times {
                    self.block(mutator, steps)?;
                    self.registers.clear(mutator, variables.clone());
                    self.registers.release(mutator, top);
                    self.poll_and_check_stop(mutator)?;
                }
            }
            Step::Return(value) => return Break(Exit::Returned(value)),
            Step::Work { rounds } => self.work(mutator, rounds)?,
            Step::Malloc(ref malloc) => mutator.blocking(|| self.holdings.malloc(malloc)),
        }
        Continue(())
    }

    fn timed_new(
        &mut self,
        mutator: &mut Mutator<'_>,
        site: usize,
        to: Variable,
    ) -> ControlFlow<Exit> {
        let start = self.site_times.is_some().then(Instant::now);
        let made = self.new_object(mutator, site, to);
        if let Some((start, times)) = start.zip(self.site_times.as_mut()) {
            times[site] = (times[site].0 + 1, times[site].1 + start.elapsed());
        }
        made.map_or_else(|error| Break(Exit::Failed(error)), Continue)
    }

    fn new_object(
        &mut self,
        mutator: &mut Mutator<'_>,
        site: usize,
        to: Variable,
    ) -> Result<(), HeapFull> {
        if self.image.replaces_scalars && self.image.scenario.0.analysis.is_replaced[site] {
            let scalar =
                self.registers.new_scalar(site, self.program.sites[site].layout.references);
            self.registers.set(mutator, to, Value::Scalar(scalar));
            mutator
                .thread
                .context
                .record
                .counters
                .scalar_replaced(self.image.sites[site].header.site());
        } else {
            let mut scope = mutator.scope();
            let object = scope.allocate(self.image.sites[site])?;
            self.registers.set(&scope, to, Value::Heap(scope.get(object)));
        }
        Ok(())
    }

    fn load<'m>(&mut self, mutator: &'m Mutator<'_>, from: Place) -> Value<'m> {
        match from {
            Place::Variable(variable) => self.registers.get(mutator, variable),
            Place::Global(global) => {
                let global = &self.image.globals[global];
                mutator
                    .load(
                        mutator.get_global(&global.array),
                        self.random.random_range(0..global.slots),
                    )
                    .into()
            }
            Place::Field { object, field, .. } => match self.registers.get(mutator, object) {
                Value::Null => Value::Null,
                Value::Heap(object) => {
                    let site = self.image.site_indices[mutator.site_number(object)];
                    mutator.load(object, self.offset(site, field)).into()
                }
                Value::Scalar(object) => self
                    .registers
                    .get(mutator, object.first_field + self.offset(object.site, field)),
            },
        }
    }

    fn store(&mut self, mutator: &Mutator<'_>, value: Value<'_>, to: Place) {
        match to {
            Place::Variable(variable) => self.registers.set(mutator, variable, value),
            Place::Global(global) => {
                let global = &self.image.globals[global];
                let slot = global.stores.fetch_add(1, Relaxed) % global.slots;
                mutator.store(mutator.get_global(&global.array), slot, value.reference());
            }
            Place::Field { object, field, .. } => match self.registers.get(mutator, object) {
                Value::Null => {}
                Value::Heap(object) => {
                    let site = self.image.site_indices[mutator.site_number(object)];
                    mutator.store(object, self.offset(site, field), value.reference());
                }
                Value::Scalar(object) => {
                    self.registers.set(
                        mutator,
                        object.first_field + self.offset(object.site, field),
                        value,
                    );
                }
            },
        }
    }

    fn offset(&self, site: usize, field: usize) -> usize {
        let fields = &self.program.classes[self.program.sites[site].class].fields;
        fields
            .iter()
            .position(|&known| known == field)
            .expect("the analysis checks every use of a field")
    }

    fn lock(
        &mut self,
        mutator: &mut Mutator<'_>,
        object: Variable,
        frame: usize,
        steps: &[Step],
    ) -> ControlFlow<Exit> {
        match self.registers.get(mutator, object) {
            Value::Null => Continue(()),
            Value::Scalar(_) => self.block(mutator, steps),
            Value::Heap(_) => {
                let (object, frame) = (self.registers.root(object), self.image.frames[frame]);
                mutator.synchronized_at(frame, object, |mutator| self.block(mutator, steps))
            }
        }
    }

    /// Keeps the processor busy with a chain of arithmetic that cannot be skipped or overlapped.
    fn work(&mut self, mutator: &mut Mutator<'_>, rounds: u64) -> ControlFlow<Exit> {
        let mut state = rounds;
        for done in (0..rounds).step_by(ROUNDS_PER_POLL as usize) {
            for _ in 0..ROUNDS_PER_POLL.min(rounds - done) {
                state = (state ^ state >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            }
            self.poll_and_check_stop(mutator)?;
        }
        black_box(state);
        Continue(())
    }

    /// Every call and loop passes here, so no thread can hold up a safepoint or the end of the run.
    fn poll_and_check_stop(&self, mutator: &mut Mutator<'_>) -> ControlFlow<Exit> {
        mutator.poll();
        if self.image.stop.is_raised() { Break(Exit::Stopped) } else { Continue(()) }
    }
}
