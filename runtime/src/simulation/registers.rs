//! A thread's variables, and the fields of its scalar-replaced objects.

use std::ops::Range;

use crate::{Local, Mutator, Ref};

#[derive(Clone, Copy)]
pub(super) enum Value<'m> {
    Null,
    Heap(Ref<'m>),
    Scalar(Scalar),
}

impl<'m> From<Option<Ref<'m>>> for Value<'m> {
    fn from(object: Option<Ref<'m>>) -> Self {
        object.map_or(Self::Null, Self::Heap)
    }
}

impl<'m> Value<'m> {
    /// The value as the heap can hold it.
    pub fn reference(self) -> Option<Ref<'m>> {
        match self {
            Self::Null => None,
            Self::Heap(object) => Some(object),
            Self::Scalar(_) => unreachable!("escape analysis let an object escape"),
        }
    }
}

/// An object that exists only as the registers from `first_field` on.
#[derive(Clone, Copy)]
pub(super) struct Scalar {
    pub site: usize,
    pub first_field: usize,
}

/// Each register is a root, so the collector sees what a scalar-replaced object refers to.
pub(super) struct Registers<'s> {
    roots: Vec<Local<'s>>,
    scalars: Vec<Option<Scalar>>,
    /// The first register that is neither a variable nor a field.
    pub top: usize,
}

impl<'s> Registers<'s> {
    pub fn new(mutator: &Mutator<'s>, variables: usize, fields: usize) -> Self {
        let roots: Vec<_> = (0..variables + fields).map(|_| mutator.null_local()).collect();
        Self { scalars: vec![None; roots.len()], roots, top: variables }
    }

    pub fn root(&self, register: usize) -> Local<'s> {
        self.roots[register]
    }

    pub fn get<'m>(&self, mutator: &'m Mutator<'_>, register: usize) -> Value<'m> {
        match self.scalars[register] {
            Some(scalar) => Value::Scalar(scalar),
            None => mutator.get_nullable(self.roots[register]).into(),
        }
    }

    pub fn set(&mut self, mutator: &Mutator<'_>, register: usize, value: Value<'_>) {
        let (object, scalar) = match value {
            Value::Scalar(scalar) => (None, Some(scalar)),
            _ => (value.reference(), None),
        };
        mutator.set_nullable(self.roots[register], object);
        self.scalars[register] = scalar;
    }

    pub fn copy(&mut self, mutator: &Mutator<'_>, from: usize, to: usize) {
        self.set(mutator, to, self.get(mutator, from));
    }

    pub fn clear(&mut self, mutator: &Mutator<'_>, registers: Range<usize>) {
        registers.for_each(|register| self.set(mutator, register, Value::Null));
    }

    pub fn new_scalar(&mut self, site: usize, fields: usize) -> Scalar {
        self.top += fields;
        Scalar { site, first_field: self.top - fields }
    }

    /// Ends the scalar-replaced objects that were made since `top` had this value.
    pub fn release(&mut self, mutator: &Mutator<'_>, top: usize) {
        self.clear(mutator, top..self.top);
        self.top = top;
    }
}
