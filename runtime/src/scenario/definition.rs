//! Everything that is known of a scenario once its file has been read and analysed.

use super::escape::Analysis;
use super::program::Program;
use crate::Config;

#[derive(Debug)]
pub(crate) struct Definition {
    pub name: String,
    pub description: String,
    pub text: String,
    pub config: Config,
    pub threads: Vec<ThreadGroup>,
    /// A function that runs once, before the threads start.
    pub setup: Option<usize>,
    pub program: Program,
    pub analysis: Analysis,
}

#[derive(Debug)]
pub(crate) struct ThreadGroup {
    pub name: String,
    pub count: usize,
    pub function: usize,
    /// How many times a second each thread runs the function; `None` is as often as it can.
    pub rate: Option<f64>,
}
