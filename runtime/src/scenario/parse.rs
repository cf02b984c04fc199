//! Reads the tables of a scenario file.

use super::definition::{Definition, ThreadGroup};
use super::document::{Document, Node, Result};
use super::error::ScenarioError;
use super::escape;
use super::program::{Class, Function, GlobalArray, Program};
use super::steps::{StepReader, layout};
use crate::Config;
use crate::config::{HEAP_BYTES, SAMPLE_INTERVAL_BYTES, SHORTEST_TRIM_INTERVAL};
use crate::heap::MAX_OBJECT_BYTES;

pub(super) const MAX_FILE_BYTES: usize = 1 << 20;
const VERSION: u64 = 1;
const MAX_THREADS: u64 = 256;
const MAX_GLOBAL_SLOTS: u64 = 1 << 24;
/// The limit on each of these: classes, globals, functions, one class's fields and one function's
/// parameters.
const MAX_NAMES: usize = 1024;

pub(super) fn parse(text: &str) -> Result<Definition> {
    if text.len() > MAX_FILE_BYTES {
        return Err(ScenarioError::new(1, "", "the file is larger than the limit of 1 MiB"));
    }
    let document = Document::parse(text)?;
    let root = document.root();
    // The version is checked first. A later version may have new keys, and "unknown key" would then
    // be a misleading error.
    let version = root.require("version", "`version = 1`")?;
    version
        .integer(VERSION..=VERSION)
        .map_err(|_| version.expected("1, the only version that this release reads"))?;
    root.allow(&[
        "version",
        "name",
        "description",
        "setup",
        "runtime",
        "classes",
        "globals",
        "threads",
        "functions",
    ])?;

    let mut program = Program::default();
    for class in definitions(&root, "classes")? {
        read_class(&class, &mut program)?;
    }
    for global in definitions(&root, "globals")? {
        global.allow(&["slots"])?;
        let slots =
            global.optional("slots", |slots| slots.integer(1..=MAX_GLOBAL_SLOTS))?.unwrap_or(1);
        program.globals.push(GlobalArray {
            name: global.key.into(),
            slots: slots as usize,
            line: global.line(),
        });
    }
    read_functions(&definitions(&root, "functions")?, &mut program)?;

    let threads =
        read_threads(&root.require("threads", "at least one [[threads]] table")?, &program)?;
    let setup = root.optional("setup", |setup| entry_point(setup, &program))?;
    let entries: Vec<_> = threads.iter().map(|group| group.function).chain(setup).collect();
    Ok(Definition {
        name: root.require("name", "the scenario's name")?.name()?.into(),
        description: root.optional("description", Node::text)?.unwrap_or_default().into(),
        config: root.optional("runtime", read_config)?.unwrap_or_default(),
        analysis: escape::analyse(&program, &entries)?,
        text: text.into(),
        threads,
        setup,
        program,
    })
}

fn read_config(table: &Node<'_>) -> Result<Config> {
    table.allow(&["heap", "reservation", "trim_interval", "sample_interval"])?;
    let default = Config::default();
    let trim_interval = table.optional("trim_interval", |node| match node.duration()? {
        interval if interval.is_zero() => Ok(None),
        interval if interval >= SHORTEST_TRIM_INTERVAL => Ok(Some(interval)),
        _ => {
            Err(node.expected(format_args!("at least {SHORTEST_TRIM_INTERVAL:?}, or 0 for never")))
        }
    })?;
    let sample_interval =
        table.optional("sample_interval", |node| node.size(SAMPLE_INTERVAL_BYTES))?;
    Ok(Config {
        heap_bytes: table
            .optional("heap", |node| node.size(HEAP_BYTES))?
            .unwrap_or(default.heap_bytes),
        reservation: table.optional("reservation", Node::choice)?.unwrap_or_default(),
        sample_interval_bytes: sample_interval.unwrap_or(default.sample_interval_bytes),
        trim_interval: trim_interval.flatten(),
        ..default
    })
}

fn read_class(table: &Node<'_>, program: &mut Program) -> Result<()> {
    allow_in_definition(table, &["size", "fields"])?;
    let fields = names(table, "fields")?.into_iter().map(|name| {
        program.fields.iter().position(|known| known == name).unwrap_or_else(|| {
            program.fields.push(name.into());
            program.fields.len() - 1
        })
    });
    let fields: Vec<_> = fields.collect();
    if program.fields.len() > MAX_NAMES {
        return Err(table.error(format_args!("the classes have more than {MAX_NAMES} field names")));
    }
    let least = layout(fields.len(), 0).bytes();
    let bytes =
        table.optional("size", |size| size.size(least..=MAX_OBJECT_BYTES))?.unwrap_or(least);
    program.classes.push(Class { name: table.key.into(), fields, bytes });
    Ok(())
}

fn read_functions(tables: &[Node<'_>], program: &mut Program) -> Result<()> {
    // Every signature comes first, since a function may call one that is defined after it.
    for table in tables {
        allow_in_definition(table, &["params", "steps"])?;
        let parameters = names(table, "params")?.len();
        program.functions.push(Function {
            name: table.key.into(),
            parameters,
            ..Function::default()
        });
    }
    let mut reader = StepReader::new(program);
    tables
        .iter()
        .enumerate()
        .try_for_each(|(index, table)| reader.function(index, table, &names(table, "params")?))
}

fn read_threads(list: &Node<'_>, program: &Program) -> Result<Vec<ThreadGroup>> {
    let tables = list.items().ok().filter(|tables| !tables.is_empty());
    let tables = tables.ok_or_else(|| list.expected("at least one [[threads]] table"))?;
    let mut total = 0;
    let groups = tables.iter().map(|table| {
        table.allow(&["name", "count", "run", "rate"])?;
        let count = table.optional("count", |count| count.integer(1..=MAX_THREADS))?.unwrap_or(1);
        total += count;
        if total > MAX_THREADS {
            return Err(
                table.error(format_args!("more than the limit of {MAX_THREADS} threads in all"))
            );
        }
        Ok(ThreadGroup {
            name: table.require("name", "the threads' name")?.name()?.into(),
            count: count as usize,
            function: entry_point(&table.require("run", "the function that they run")?, program)?,
            rate: table.optional("rate", |rate| rate.number(0.0001..=1e9))?,
        })
    });
    groups.collect()
}

fn entry_point(node: &Node<'_>, program: &Program) -> Result<usize> {
    let function =
        node.lookup("a function", program.functions.iter().map(|function| &*function.name))?;
    match program.functions[function].parameters {
        0 => Ok(function),
        _ => Err(node.expected("a function with no params")),
    }
}

/// The entries of a table whose keys are names that the file makes up.
fn definitions<'d>(root: &Node<'d>, key: &'static str) -> Result<Vec<Node<'d>>> {
    let entries = root.optional(key, Node::entries)?.unwrap_or_default();
    match entries.get(MAX_NAMES) {
        Some(excess) => Err(excess.error(format_args!("more than the limit of {MAX_NAMES} {key}"))),
        None => Ok(entries),
    }
}

/// TOML reads `[classes.shop.Cart]` as a class `shop` with a key `Cart`, which is rarely meant.
fn allow_in_definition(table: &Node<'_>, keys: &[&str]) -> Result<()> {
    match table
        .entries()?
        .iter()
        .find(|entry| !keys.contains(&entry.key) && entry.entries().is_ok())
    {
        Some(part) => Err(part.error(format_args!(
            "a name with dots needs quotes, as in \"{}.{}\"",
            table.key, part.key
        ))),
        None => table.allow(keys),
    }
}

/// A list of distinct names of fields or variables.
fn names<'d>(table: &Node<'d>, key: &'static str) -> Result<Vec<&'d str>> {
    let mut names = Vec::new();
    for item in table.optional(key, Node::items)?.unwrap_or_default() {
        let name = item.name()?;
        if names.len() == MAX_NAMES {
            return Err(item.error(format_args!("more than the limit of {MAX_NAMES} names")));
        }
        if names.contains(&name) || name.contains('.') {
            return Err(item.expected("a name with no dot, that is not already in the list"));
        }
        names.push(name);
    }
    Ok(names)
}
