//! A scenario's program, linked to one runtime.

use std::sync::atomic::AtomicUsize;

use crate::heap::{CallSite, Layout, Site};
use crate::scenario::program::{Position, Program};
use crate::sync::StopSignal;
use crate::{Error, Global, Runtime, Scenario};

/// What all the threads of a simulation share.
pub(super) struct Image {
    pub scenario: Scenario,
    pub sites: Vec<Site>,
    /// For each of the runtime's site numbers, the program's.
    pub site_indices: Vec<usize>,
    pub frames: Vec<CallSite>,
    pub globals: Vec<GlobalSlots>,
    /// Whether objects that do not escape stay out of the heap.
    pub replaces_scalars: bool,
    pub stop: StopSignal,
}

/// A global is an array in the heap, so it ages and needs the remembered set like any other object.
pub(super) struct GlobalSlots {
    pub array: Global,
    pub slots: usize,
    pub stores: AtomicUsize,
}

impl Image {
    pub fn link(
        scenario: &Scenario,
        runtime: &Runtime,
        replaces_scalars: bool,
    ) -> Result<Self, Error> {
        let program = &scenario.0.program;
        let function = |position: Position| &program.functions[position.function].name;
        let (mut sites, mut site_indices) = (Vec::new(), Vec::new());
        for (index, site) in program.sites.iter().enumerate() {
            let class = &program.classes[site.class].name;
            let site =
                runtime.site(function(site.position), site.position.line, class, site.layout)?;
            site_indices.resize(site.header.site() + 1, index);
            sites.push(site);
        }
        Ok(Self {
            scenario: scenario.clone(),
            sites,
            site_indices,
            frames: program
                .frames
                .iter()
                .map(|&at| runtime.call_site(function(at), at.line))
                .collect(),
            globals: allocate_globals(program, runtime)?,
            replaces_scalars,
            stop: StopSignal::default(),
        })
    }
}

fn allocate_globals(program: &Program, runtime: &Runtime) -> Result<Vec<GlobalSlots>, Error> {
    runtime.attach("setup", |mutator| {
        let globals = program.globals.iter().map(|global| {
            let layout = Layout { references: global.slots, data_words: 0 };
            let site = runtime.site(
                &format!("globals.{}", global.name),
                global.line,
                "Object[]",
                layout,
            )?;
            let array = mutator.allocate(site)?;
            let array = mutator.global(mutator.get(array));
            Ok(GlobalSlots { array, slots: global.slots, stores: AtomicUsize::new(0) })
        });
        globals.collect()
    })?
}
