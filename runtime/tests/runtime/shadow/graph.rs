//! One thread's object graph, beside a copy of it in ordinary memory.

use std::collections::HashMap;

use heapgauge_runtime::{Global, HeapFull, Layout, Local, Mutator, Ref, Runtime, Site, Weak};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const LOCALS: usize = 16;
const GLOBALS: usize = 16;
const WEAKS: usize = 64;

/// An object's first data word. The others are derived from it.
type Id = u64;

/// Mostly small objects, with a few that are large beside a page, or longer than one.
pub struct Shapes(Vec<(Site, Layout, u32)>);

impl Shapes {
    pub fn new(runtime: &Runtime) -> Self {
        let shapes =
            [(2, 2, 600), (4, 1, 300), (0, 9, 60), (40, 20, 30), (100, 60, 5), (300, 900, 2)];
        let shapes = shapes.map(|(references, data_words, weight)| {
            let layout = Layout { references, data_words };
            (runtime.site("shadow", 2, "Node", layout).expect("a small layout"), layout, weight)
        });
        Self(shapes.into())
    }
}

pub struct Graph<'s> {
    shapes: &'s Shapes,
    random: SmallRng,
    next_id: Id,
    fields: HashMap<Id, Vec<Option<Id>>>,
    locals: Vec<(Local<'s>, Id)>,
    globals: Vec<(Global, Id)>,
    weaks: Vec<(Weak, Id)>,
}

impl<'s> Graph<'s> {
    pub fn new<'m: 's>(
        mutator: &mut Mutator<'m>,
        shapes: &'s Shapes,
        seed: u64,
    ) -> Result<Self, HeapFull> {
        let (random, fields) = (SmallRng::seed_from_u64(!seed), HashMap::new());
        let mut graph = Self {
            shapes,
            random,
            next_id: seed << 32,
            fields,
            locals: vec![],
            globals: vec![],
            weaks: vec![],
        };
        for _ in 0..LOCALS {
            let made = graph.allocate(mutator)?;
            graph.locals.push(made);
        }
        let first = graph.locals[0];
        graph.globals =
            (0..GLOBALS).map(|_| (mutator.global(mutator.get(first.0)), first.1)).collect();
        graph.weaks = (0..WEAKS).map(|_| (mutator.weak(mutator.get(first.0)), first.1)).collect();
        Ok(graph)
    }

    pub fn mutate(&mut self, mutator: &mut Mutator<'_>) -> Result<(), HeapFull> {
        let (global, weak) =
            (self.random.random_range(0..GLOBALS), self.random.random_range(0..WEAKS));
        match self.random.random_range(0..1000) {
            // A new object goes in between two old ones, so that the graph grows deep.
            0..600 => {
                let (made, id) = self.allocate(mutator)?;
                let (made, holder) = ((mutator.get(made), id), self.pick(mutator));
                let displaced = self.link(mutator, holder, Some(made));
                self.link(mutator, made, displaced);
            }
            600..800 => _ = self.allocate(mutator)?,
            // Moving an object's only reference into an object that is already scanned would hide
            // it from the marker, were it not for the barrier.
            800..900 => {
                let (from, to) = (self.pick(mutator), self.pick(mutator));
                let moved = self.link(mutator, from, None);
                self.link(mutator, to, moved);
            }
            900..940 => {
                let (holder, target) = (self.pick(mutator), self.pick(mutator));
                self.link(mutator, holder, Some(target));
            }
            940..970 => {
                let (object, id) = self.pick(mutator);
                self.weaks[weak] = (mutator.weak(object), id);
            }
            // A weak reference may bring back an object that nothing else refers to.
            970..995 => {
                if let Some(object) = mutator.get_weak(&self.weaks[weak].0) {
                    let (id, holder) = (self.weaks[weak].1, self.pick(mutator));
                    self.verify(mutator, object, id);
                    self.link(mutator, holder, Some((object, id)));
                }
            }
            995..998 => {
                let (object, id) = self.pick(mutator);
                self.globals[global] = (mutator.global(object), id);
            }
            _ => {
                let ((made, id), place) =
                    (self.allocate(mutator)?, self.random.random_range(0..LOCALS));
                mutator.set(self.locals[place].0, mutator.get(made));
                self.locals[place].1 = id;
            }
        }
        Ok(())
    }

    /// Compares everything that is reachable, and forgets what is not.
    pub fn check(&mut self, mutator: &Mutator<'_>) {
        let mut found = HashMap::new();
        let locals = self.locals.iter().map(|&(local, id)| (mutator.get(local), id));
        let globals = self.globals.iter().map(|(global, id)| (mutator.get_global(global), *id));
        self.walk(mutator, locals.chain(globals).collect(), &mut found);
        let weaks = self.weaks.iter().filter_map(|(weak, id)| {
            let object = mutator.get_weak(weak);
            assert!(
                object.is_some() || !found.contains_key(id),
                "a weak reference to a live object was cleared"
            );
            Some((object?, *id))
        });
        self.walk(mutator, weaks.collect(), &mut found);
        self.fields.retain(|id, _| found.contains_key(id));
    }

    fn walk<'m>(
        &self,
        mutator: &'m Mutator<'_>,
        mut pending: Vec<(Ref<'m>, Id)>,
        found: &mut HashMap<Id, Ref<'m>>,
    ) {
        while let Some((object, id)) = pending.pop() {
            if let Some(before) = found.insert(id, object) {
                assert_eq!(before, object, "object {id} exists twice");
                continue;
            }
            self.verify(mutator, object, id);
            pending.extend(
                (0..self.fields[&id].len())
                    .filter_map(|field| self.follow(mutator, (object, id), field)),
            );
        }
    }

    fn allocate<'m>(&mut self, mutator: &mut Mutator<'m>) -> Result<(Local<'m>, Id), HeapFull> {
        let &(site, layout, _) =
            self.shapes.0.choose_weighted(&mut self.random, |shape| shape.2).expect("weights");
        let (local, id) = (mutator.allocate(site)?, self.next_id);
        self.next_id += 1;
        for word in 0..layout.data_words {
            assert_eq!(mutator.read(mutator.get(local), word), 0, "a new object is not zeroed");
            mutator.write(mutator.get(local), word, checksum(id, word));
        }
        self.fields.insert(id, vec![None; layout.references]);
        Ok((local, id))
    }

    /// Takes a random walk from a random root.
    fn pick<'m>(&mut self, mutator: &'m Mutator<'_>) -> (Ref<'m>, Id) {
        let root = self.random.random_range(0..LOCALS + GLOBALS);
        let mut at = match self.locals.get(root) {
            Some(&(local, id)) => (mutator.get(local), id),
            None => {
                (mutator.get_global(&self.globals[root - LOCALS].0), self.globals[root - LOCALS].1)
            }
        };
        for _ in 0..self.random.random_range(0..12) {
            at = self
                .any_field(at.1)
                .and_then(|field| self.follow(mutator, at, field))
                .unwrap_or(at);
        }
        at
    }

    /// Sets a random field, and returns what it held.
    fn link<'m>(
        &mut self,
        mutator: &'m Mutator<'_>,
        holder: (Ref<'m>, Id),
        target: Option<(Ref<'m>, Id)>,
    ) -> Option<(Ref<'m>, Id)> {
        let field = self.any_field(holder.1)?;
        let displaced = self.follow(mutator, holder, field);
        mutator.store(holder.0, field, target.map(|(object, _)| object));
        self.fields.get_mut(&holder.1)?[field] = target.map(|(_, id)| id);
        displaced
    }

    fn any_field(&mut self, id: Id) -> Option<usize> {
        let count = self.fields[&id].len();
        (count > 0).then(|| self.random.random_range(0..count))
    }

    fn follow<'m>(
        &self,
        mutator: &'m Mutator<'_>,
        (holder, id): (Ref<'m>, Id),
        field: usize,
    ) -> Option<(Ref<'m>, Id)> {
        let (target, expected) = (mutator.load(holder, field), self.fields[&id][field]);
        assert_eq!(
            target.map(|target| mutator.read(target, 0)),
            expected,
            "field {field} of object {id}"
        );
        target.zip(expected)
    }

    fn verify(&self, mutator: &Mutator<'_>, object: Ref<'_>, id: Id) {
        let layout = mutator.layout(object);
        assert_eq!(layout.references, self.fields[&id].len(), "object {id} has changed shape");
        for word in 0..layout.data_words {
            assert_eq!(mutator.read(object, word), checksum(id, word), "object {id} is damaged");
        }
    }
}

fn checksum(id: Id, word: usize) -> u64 {
    id ^ (word as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
