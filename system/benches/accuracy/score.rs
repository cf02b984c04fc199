//! Compares answers with the truth.

use std::collections::BTreeMap;
use std::fmt;

use heapgauge_system::jvm::{median, number, row, warnings};
use serde_json::Value;

pub struct Score {
    samples: f64,
    warnings: Vec<String>,
    /// One for each site or class.
    outcomes: Vec<Outcome>,
}

/// A site with no count in the answer has an estimate of 0, and is a miss.
#[derive(Default)]
struct Outcome {
    /// The estimate, and half the width of its interval, each divided by the truth.
    ratio: f64,
    half_width: f64,
    holds: bool,
}

impl Score {
    pub fn new(answer: &Value, truth: &[(String, f64)]) -> Self {
        let outcome = |(key, truth): &(String, f64)| {
            let objects = row(answer, key)?.get("objects").filter(|objects| !objects.is_null())?;
            let [low, ratio, high] =
                ["low", "estimate", "high"].map(|bound| number(&objects[bound]) / truth);
            Some(Outcome {
                ratio,
                half_width: (high - low) / 2.0,
                holds: (low..=high).contains(&1.0),
            })
        };
        Self {
            samples: number(&answer["total"]["samples"]),
            warnings: warnings(answer).into_iter().map(String::from).collect(),
            outcomes: truth.iter().map(|site| outcome(site).unwrap_or_default()).collect(),
        }
    }

    fn is_warned(&self) -> bool {
        !self.warnings.is_empty()
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:7}", self.samples)?;
        for Outcome { ratio, holds, .. } in &self.outcomes {
            write!(f, " {ratio:5.2}{}", if *holds { ' ' } else { '!' })?;
        }
        write!(f, " {}", self.warnings.join(" "))
    }
}

/// Prints a row for each group, and one for all.
pub fn report(scores: &[(&str, Score)]) {
    println!(
        "\nAbove: samples, then estimate / truth for each site or class; ! is outside its interval.\n\n\
         | Runs | Warned | Held, no warning | Held, warned | Median error, no warning | Median half-width |\n\
         |---|---|---|---|---|---|"
    );
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    scores.iter().for_each(|(group, score)| groups.entry(*group).or_default().push(score));
    let all = ("all", scores.iter().map(|(_, score)| score).collect());
    for (name, scores) in groups.into_iter().chain([all]) {
        let outcomes = |warned: bool| {
            let scores = scores.iter().filter(move |score| score.is_warned() == warned);
            scores.flat_map(|score| &score.outcomes)
        };
        println!(
            "| {name} | {} | {} | {} | {} | {} |",
            share(scores.iter().map(|score| score.is_warned())),
            share(outcomes(false).map(|outcome| outcome.holds)),
            share(outcomes(true).map(|outcome| outcome.holds)),
            median_percent(outcomes(false).map(|outcome| (outcome.ratio - 1.0).abs()).collect()),
            median_percent(outcomes(false).map(|outcome| outcome.half_width).collect()),
        );
    }
}

fn median_percent(shares: Vec<f64>) -> String {
    if shares.is_empty() { "-".into() } else { format!("{:.1}%", 100.0 * median(shares)) }
}

fn share(outcomes: impl Iterator<Item = bool>) -> String {
    match outcomes.fold((0, 0), |(yes, all), outcome| (yes + u32::from(outcome), all + 1)) {
        (_, 0) => "-".into(),
        (yes, all) => format!("{yes} of {all} ({:.0}%)", 100.0 * f64::from(yes) / f64::from(all)),
    }
}
