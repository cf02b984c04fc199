//! Measures the server's ingest, disk and queries under the standard load.
//!
//! ```text
//! cargo build --release --bins --examples
//! target/release/examples/storage all|PART [postgres://USER@HOST:PORT]
//! ```
//!
//! It runs on SQLite, or on the Postgres server that is named.

#![allow(clippy::unwrap_used, reason = "a benchmark that cannot run should say where it stopped")]

mod baseline;
mod copies;
mod fleet;
mod floods;
mod ingest;
mod load;
mod subject;

use self::load::Program;

type Part = fn(&Program, Option<&str>);

const PARTS: [(&str, Part); 8] = [
    ("ingest", ingest::sustained),
    ("disk", ingest::events_and_readings),
    ("history", fleet::history),
    ("overview", fleet::overview),
    ("metrics", fleet::metrics),
    ("stacks", floods::stacks),
    ("instances", floods::instances),
    ("agents", floods::agents),
];

fn main() {
    let mut arguments = std::env::args().skip(1);
    let (asked, postgres) = (arguments.next().unwrap_or("all".into()), arguments.next());
    let parts: Vec<_> = PARTS.iter().filter(|(name, _)| asked == "all" || asked == *name).collect();
    assert!(
        !parts.is_empty(),
        "expected all, or one of {}",
        PARTS.map(|(name, _)| name).join(", ")
    );
    for (name, measure) in parts {
        println!("\n## {name}\n");
        measure(&Program::new(1), postgres.as_deref());
    }
}
