//! The accuracy study: watches live JVMs whose true counts are known, and scores the API's answers.
//!
//! ```text
//! cargo build --release && cargo run --release --example accuracy [WORD...]
//! ```
//!
//! With words, only the runs whose names hold one of them are made.

#![allow(clippy::unwrap_used, reason = "a study that cannot run should say where it stopped")]

use std::collections::{BTreeMap, HashMap};

use heapgauge_system::Server;
use heapgauge_system::jvm::{COLLECTORS, EQUAL_BYTES, Jdk, Jvm, median, number, row, warnings};
use serde_json::Value;

/// `Truth`'s mixes: name, sites, bytes a round, and rounds that are shuffled together.
const MIXES: [(&str, &str, u64, u32); 4] = [
    ("equal-bytes", EQUAL_BYTES, 1_572_848, 8),
    ("equal-counts", "bytes24,point,bytes128,bytes1k,bytes16k,bytes256k", 279_736, 256),
    ("small", "bytes24:40,point:30,bytes128:8,bytes1k:1", 3968, 256),
    ("humongous", "bytes24:40000,bytes128:8000,bytes16k:64,bytes4m:1", 7_226_880, 4),
];

const ORDERS: [&str; 4] = ["random", "bursts", "partly", "periodic"];

/// Harder cases, on the first mix: name, JVM options, `Truth`'s options, agent's flags, gigabytes.
const CASES: [(&str, &str, &str, &str, u64); 8] = [
    ("part-time-random", "-XX:TLABSize=64k -XX:-ResizeTLAB", "", "--max-events 6000", 30),
    (
        "part-time-phases",
        "-Xmx1g -XX:TLABSize=64k -XX:-ResizeTLAB",
        "order=bursts deck=1000",
        "--max-events 6000",
        30,
    ),
    ("part-time-tight", "", "", "--max-events 500", 30),
    ("many-threads", "", "threads=200", "", 4),
    ("brief-threads", "", "kind=brief", "", 4),
    ("fleeting-threads", "", "kind=brief deck=1", "", 4),
    ("virtual-threads", "", "kind=virtual threads=8", "", 4),
    ("huge-tlabs", "-Xms3g -Xmx3g -Xmn2500m -XX:+UseParallelGC", "", "", 4),
];

fn main() {
    let words: Vec<_> = std::env::args().skip(1).collect();
    let mut study = Study { server: Server::start(), words, groups: BTreeMap::new() };
    let jdks = Jdk::both();
    for (row, collector) in COLLECTORS.iter().enumerate() {
        for (column, mix) in MIXES.iter().enumerate() {
            for (layer, order) in ORDERS.iter().enumerate() {
                let jdk = &jdks[(row + column + layer) % 2];
                let name = format!("{order}-{}-{collector}", mix.0);
                let options = [&format!("-XX:+Use{collector}GC"), &format!("order={order}"), ""];
                study.truth(order, &name, jdk, mix, options, 3);
            }
        }
    }
    for jdk in &jdks {
        for (name, jvm, truth, agent, gigabytes) in CASES {
            if jdk.release >= 21 || name != "virtual-threads" {
                study.truth("harder", name, jdk, &MIXES[0], [jvm, truth, agent], gigabytes);
            }
        }
        for program in ["xml", "text", "collections"] {
            study.library(jdk, program);
        }
    }
    study.report();
}

struct Study {
    server: Server,
    words: Vec<String>,
    groups: BTreeMap<&'static str, Vec<Run>>,
}

struct Run {
    warned: bool,
    /// For each site or class that has an interval, whether it holds the true count.
    covered: Vec<bool>,
    /// For each site or class, the estimate's error as a share of the truth; 1 if it has no row.
    errors: Vec<f64>,
}

impl Study {
    fn wants(&self, name: &str) -> bool {
        self.words.is_empty() || self.words.iter().any(|word| name.contains(word))
    }

    fn truth(
        &mut self,
        group: &'static str,
        name: &str,
        jdk: &Jdk,
        &(_, mix, round_bytes, deck): &(&str, &str, u64, u32),
        [jvm_options, options, flags]: [&str; 3],
        gigabytes: u64,
    ) {
        let name = format!("{name}-{}", jdk.release);
        if !self.wants(&name) {
            return;
        }
        let threads = options.split(' ').find_map(|option| option.strip_prefix("threads="));
        let rounds = (gigabytes << 30) / round_bytes / threads.map_or(2, |n| n.parse().unwrap());
        let mut jvm = jdk.start(&format!(
            "-Xms256m -Xmx256m {jvm_options} Truth gated=true mix={mix} deck={deck} \
             rounds={rounds} seed={} {options}",
            std::process::id()
        ));
        let agent = jvm.watch(&self.server, &name, flags);
        let truth = jvm.ask("go");
        agent.finish().exited(0);
        let sites = truth["sites"].as_object().unwrap().iter();
        let truth = sites.map(|(site, truth)| (format!("Truth.{site}"), number(&truth["count"])));
        self.score(group, &name, "site", truth.collect());
    }

    /// With a young generation so large that nothing is collected, two histograms give the truth.
    fn library(&mut self, jdk: &Jdk, program: &str) {
        let name = format!("library-{program}-{}", jdk.release);
        if !self.wants(&name) {
            return;
        }
        let mut jvm = jdk.start(&format!(
            "-XX:+UseSerialGC -Xms5g -Xmx5g -Xmn4g -XX:TLABSize=256k -XX:-ResizeTLAB \
             Library {program} 2 2500"
        ));
        let agent = jvm.watch(&self.server, &name, "");
        let before = histogram(jdk, &jvm);
        jvm.ask("go");
        let after = histogram(jdk, &jvm);
        jvm.finish();
        agent.finish().exited(0);
        assert_eq!(self.server.get(&format!("gc/pauses?service={name}"))["total"]["count"], 0);
        let grown = |(class, count): (String, f64)| {
            let count = count - before.get(&class).unwrap_or(&0.0);
            (class, count)
        };
        let mut classes: Vec<_> = after.into_iter().map(grown).collect();
        classes.sort_by(|a, b| b.1.total_cmp(&a.1));
        classes.truncate(15);
        self.score("library", &name, "class", classes);
    }

    fn score(&mut self, group: &'static str, name: &str, by: &str, truth: Vec<(String, f64)>) {
        let answer =
            self.server.get(&format!("allocations?service={name}&group_by={by}&limit=1000"));
        let warnings = warnings(&answer);
        let mut run = Run { warned: !warnings.is_empty(), covered: Vec::new(), errors: Vec::new() };
        print!("{name:36} {:>7}", answer["total"]["samples"].to_string());
        for (key, truth) in truth {
            let objects = row(&answer, &key).map(|row| &row["objects"]);
            let ratio = |objects: &Value, bound| number(&objects[bound]) / truth;
            let covered = objects.map(|row| ratio(row, "low") <= 1.0 && 1.0 <= ratio(row, "high"));
            let estimate = objects.map_or(0.0, |objects| ratio(objects, "estimate"));
            print!(" {estimate:5.2}{}", if covered == Some(false) { '!' } else { ' ' });
            run.covered.extend(covered);
            run.errors.push((estimate - 1.0).abs());
        }
        println!(" {}", warnings.join(" "));
        self.groups.entry(group).or_default().push(run);
    }

    fn report(&self) {
        println!(
            "\nAbove: samples, then estimate / truth for each site or class; ! is outside its interval.\n"
        );
        println!(
            "| Runs | Made | Warned | Covered, no warning | Covered, warned | Median error, no warning |"
        );
        println!("|---|---|---|---|---|---|");
        let groups = self.groups.iter().map(|(&name, runs)| (name, runs.iter().collect()));
        for (name, runs) in
            groups.chain([("all", self.groups.values().flatten().collect::<Vec<_>>())])
        {
            let (warned, clean): (Vec<&Run>, Vec<&Run>) = runs.iter().partition(|run| run.warned);
            let errors: Vec<_> = clean.iter().flat_map(|run| run.errors.clone()).collect();
            let median = (!errors.is_empty()).then(|| format!("{:.1}%", 100.0 * median(errors)));
            println!(
                "| {name} | {} | {} | {} | {} | {} |",
                runs.len(),
                share(runs.iter().map(|run| run.warned)),
                share(clean.iter().flat_map(|run| run.covered.clone())),
                share(warned.iter().flat_map(|run| run.covered.clone())),
                median.as_deref().unwrap_or("-"),
            );
        }
    }
}

fn share(outcomes: impl Iterator<Item = bool>) -> String {
    match outcomes.fold((0, 0), |(yes, all), outcome| (yes + u32::from(outcome), all + 1)) {
        (_, 0) => "-".into(),
        (yes, all) => format!("{yes} of {all} ({:.0}%)", 100.0 * f64::from(yes) / f64::from(all)),
    }
}

/// The objects in the heap by class, dead ones too. `int[]` is left out: it also fills unused TLABs.
fn histogram(jdk: &Jdk, jvm: &Jvm) -> HashMap<String, f64> {
    let mut counts = HashMap::new();
    for line in jdk.jcmd(jvm, "GC.class_histogram -all").lines() {
        if let [rank, count, _bytes, class, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
            && rank.ends_with(':')
            && class != "[I"
            && !class.contains("Filler")
        {
            *counts.entry(source_name(class)).or_default() += count.parse::<f64>().unwrap();
        }
    }
    counts
}

fn source_name(class: &str) -> String {
    match class.strip_prefix('[') {
        Some("B") => "byte[]".into(),
        Some("C") => "char[]".into(),
        Some("J") => "long[]".into(),
        Some("Z") => "boolean[]".into(),
        Some(element) => source_name(element.trim_start_matches('L').trim_end_matches(';')) + "[]",
        None => class.split_inclusive("$$Lambda").next().unwrap_or(class).into(),
    }
}
