//! Runs a scenario's `setup` function on a thread of its own, so that the caller can stop it.

use std::panic::resume_unwind;
use std::thread;
use std::time::Duration;

use super::image::Image;
use super::interpreter::Interpreter;
use crate::{Error, Runtime};

const CHECK_INTERVAL: Duration = Duration::from_millis(2);

/// Returns when `function` has ended, or has been cut short because `is_stopped` said so.
pub(super) fn run(
    runtime: &Runtime,
    image: &Image,
    function: usize,
    seed: u64,
    is_stopped: impl Fn() -> bool,
) -> Result<(), Error> {
    let work = || {
        runtime.attach("setup", |mutator| {
            let mut scope = mutator.scope();
            Interpreter::new(image, &scope, seed).run(&mut scope, function)
        })
    };
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("setup".into());
        let setup = builder.spawn_scoped(scope, work).map_err(Error::Thread)?;
        while !setup.is_finished() {
            if is_stopped() {
                image.stop.raise();
            }
            thread::sleep(CHECK_INTERVAL);
        }
        Ok(setup.join().unwrap_or_else(|panic| resume_unwind(panic))??)
    })
}
