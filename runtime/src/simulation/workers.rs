//! The running threads of a simulation.

use std::panic::resume_unwind;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::image::Image;
use super::worker::{Report, Worker};
use crate::{Error, Runtime};

/// Dropping this stops them.
pub(super) struct Workers {
    pub runtime: Arc<Runtime>,
    pub image: Arc<Image>,
    pub threads: Vec<JoinHandle<Result<Report, Error>>>,
}

impl Workers {
    /// Returns once the thread has attached, or with the reason that it could not.
    pub fn spawn(&mut self, name: String, worker: Worker) -> Result<(), Error> {
        let (runtime, image) = (self.runtime.clone(), self.image.clone());
        let (attached, has_attached) = mpsc::channel();
        let builder = thread::Builder::new().name(name.replace('\0', ""));
        let thread = builder.spawn(move || {
            runtime.attach(&name, |mutator| {
                let _ = attached.send(());
                worker.run(&image, &mut mutator.scope())
            })
        });
        let thread = thread.map_err(Error::Thread)?;
        if has_attached.recv().is_err() {
            return thread.join().unwrap_or_else(|panic| resume_unwind(panic)).map(drop);
        }
        self.threads.push(thread);
        Ok(())
    }

    /// Waits for the threads to end. A program can take locks in opposite orders, so any that are
    /// left when all are waiting for each other are abandoned.
    pub fn join(&mut self) -> Vec<Report> {
        while self.threads.iter().filter(|thread| !thread.is_finished()).count()
            > self.runtime.blocked_threads()
        {
            thread::sleep(Duration::from_millis(1));
        }
        let ended = self.threads.drain(..).filter(JoinHandle::is_finished);
        ended
            .filter_map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)).ok())
            .collect()
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.image.stop.raise();
        self.join();
    }
}
