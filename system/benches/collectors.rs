//! The built-in runtime's collector beside JDK 25's ZGC and G1, on the same work and heap.
//!
//! Usage: `collectors [SECONDS [ROUNDS]]`, after `cargo build --release --bins --examples`, with
//! `HEAPGAUGE_TEST_JDK25` set. The programs take turns, so that a machine whose speed drifts treats
//! them alike. Each run prints a line, and the last line has the medians.

use std::process::Command;

use heapgauge_system::jvm::{Jdk, median, number};
use heapgauge_system::{binary, run};
use serde_json::{Map, Value, json};

fn main() {
    let argument = |place, default| {
        std::env::args().nth(place).map_or(default, |text| text.parse().expect("a number"))
    };
    let (seconds, rounds): (u32, u32) = (argument(1, 10), argument(2, 3));
    let mut ours = binary("examples/trees");
    ours.args(["22", &seconds.to_string()]);
    let java = |collector| {
        Jdk::new(25).java(&format!(
            "-Xms1g -Xmx1g -XX:+AlwaysPreTouch -XX:+Use{collector}GC Trees 22 {seconds}"
        ))
    };
    let mut programs: [(&str, Command, Vec<Value>); 3] =
        [("heapgauge", ours, vec![]), ("zgc", java("Z"), vec![]), ("g1", java("G1"), vec![])];
    for _ in 0..rounds {
        for (name, command, results) in &mut programs {
            let result = run(command).exited(0).json();
            println!("{name:>9} {result}");
            results.push(result);
        }
    }

    let mut summary: Map<_, _> =
        programs.iter().map(|(name, _, results)| (name.to_string(), medians(results))).collect();
    let speed = |name: &str| number(&summary[name]["nodes_per_second"]);
    let ratios = ["zgc", "g1"].map(|name| {
        (format!("times_{name}"), json!((100.0 * speed("heapgauge") / speed(name)).round() / 100.0))
    });
    summary.extend(ratios);
    println!("{}", Value::from(summary));
}

fn medians(results: &[Value]) -> Value {
    let fields = results[0].as_object().expect("each program prints an object").keys();
    let medians = fields.map(|field| {
        (
            field.clone(),
            json!(median(results.iter().map(|result| number(&result[field])).collect())),
        )
    });
    medians.collect::<Map<_, _>>().into()
}
