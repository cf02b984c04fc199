//! Watches one JVM, and finds out what it truly allocated.

use std::collections::HashMap;

use heapgauge_system::Server;
use heapgauge_system::jvm::{Jdk, Jvm, number};

use crate::score::Score;

pub struct Trial {
    /// The row of the report that this trial counts in.
    pub group: &'static str,
    pub name: String,
    pub jdk: Jdk,
    pub work: Work,
}

pub enum Work {
    /// The arguments of `java` that run `Truth`, and the agent's flags.
    Truth { arguments: String, flags: String },
    /// One of `Library`'s programs.
    Library(&'static str),
}

impl Trial {
    pub fn run(&self, server: &Server) -> Score {
        let (by, truth) = match &self.work {
            Work::Truth { arguments, flags } => ("site", self.truth(server, arguments, flags)),
            Work::Library(program) => ("class", self.library(server, program)),
        };
        let route = format!("allocations?service={}&group_by={by}&limit=1000", self.name);
        Score::new(&server.get(&route), &truth)
    }

    fn truth(&self, server: &Server, arguments: &str, flags: &str) -> Vec<(String, f64)> {
        let mut jvm = self.jdk.start(&format!("-Xms256m -Xmx256m {arguments} gated=true"));
        let agent = jvm.watch(server, &self.name, flags);
        let truth = jvm.ask("go");
        agent.finish().exited(0);
        let sites = truth["sites"].as_object().unwrap().iter();
        sites.map(|(site, truth)| (format!("Truth.{site}"), number(&truth["count"]))).collect()
    }

    /// Runs a program with a young generation so large that nothing is collected. The difference
    /// between two class histograms is then exactly what it allocated.
    fn library(&self, server: &Server, program: &str) -> Vec<(String, f64)> {
        let Self { name, jdk, .. } = self;
        let mut jvm = jdk.start(&format!(
            "-XX:+UseSerialGC -Xms5g -Xmx5g -Xmn4g -XX:TLABSize=256k -XX:-ResizeTLAB \
             Library {program} 2 2500"
        ));
        let agent = jvm.watch(server, name, "");
        let before = histogram(jdk, &jvm);
        jvm.ask("go");
        let after = histogram(jdk, &jvm);
        jvm.finish();
        agent.finish().exited(0);
        assert_eq!(server.get(&format!("gc/pauses?service={name}"))["total"]["count"], 0);
        let grown = |(class, count): (String, f64)| {
            let count = count - before.get(&class).unwrap_or(&0.0);
            (class, count)
        };
        let mut classes: Vec<_> = after.into_iter().map(grown).collect();
        classes.sort_by(|a, b| b.1.total_cmp(&a.1));
        classes.truncate(15);
        classes
    }
}

/// The objects in the heap by class, dead ones too. `int[]` is left out: it also fills unused
/// TLABs.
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
