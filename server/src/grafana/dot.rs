//! A profile as a call graph in Graphviz's language: each function once, and an edge for each call.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;

use foldhash::{HashMap, HashSet};
use heapgauge_model::Name;

use crate::query::Weight;
use crate::query::stacks::{Stacks, frames_to_show};

/// The default number of functions. A graph with many more is too crowded to read.
pub(super) const USUAL_NODES: usize = 100;

#[derive(Clone, Copy, Default)]
struct FunctionWeights {
    own: f64,
    total: f64,
}

/// Draws the `limit` functions with the largest totals. Where a call goes through functions that
/// are left out, one edge joins the nearest that are shown.
pub(super) fn encode(
    stacks: &Stacks,
    weight: Weight,
    (name, unit): (&str, &str),
    limit: usize,
) -> String {
    let weighed = stacks.heaviest.iter().map(|(stack, weights)| (stack, weights.get(weight)));
    let weighed = weighed.filter(|(_, value)| *value > 0.0);
    let mut functions = HashMap::<Name, FunctionWeights>::default();
    for (stack, value) in weighed.clone() {
        // A recursive function appears several times in a stack, but the stack must add to its
        // total only once.
        let mut seen = HashSet::default();
        for (depth, frame) in frames_to_show(stack).enumerate() {
            let is_new = seen.insert(frame.function.id());
            let values = functions.entry(frame.function).or_default();
            values.own += if depth == 0 { value } else { 0.0 };
            values.total += if is_new { value } else { 0.0 };
        }
    }
    let mut shown = Vec::from_iter(functions);
    shown.sort_by_cached_key(|(name, values)| (Reverse(values.total.to_bits()), name.to_string()));
    shown.truncate(limit);

    let numbers = HashMap::from_iter(shown.iter().zip(1..).map(|((name, _), n)| (name.id(), n)));
    let mut calls = BTreeMap::<(u32, u32), f64>::new();
    for (stack, value) in weighed.clone() {
        let path = frames_to_show(stack).filter_map(|frame| numbers.get(&frame.function.id()));
        let path = Vec::from_iter(path.copied());
        for call in HashSet::from_iter(path.windows(2).map(|pair| (pair[1], pair[0]))) {
            *calls.entry(call).or_default() += value;
        }
    }

    let total = weighed.map(|(_, value)| value).sum::<f64>() + stacks.other.get(weight);
    let amount = |value: f64| format!("{value:.0} ({:.1}%)", value / total * 100.0);
    let mut text = format!(
        "digraph profile {{\nlabel=\"{name}: {total:.0} {unit} in all\"\nnode [shape=box]\n"
    );
    for ((function, values), number) in shown.iter().zip(1..) {
        let (function, own, total) = (quoted(function), amount(values.own), amount(values.total));
        let _ = writeln!(text, r#"N{number} [label="{function}\nself {own}\ntotal {total}"]"#);
    }
    for ((caller, callee), value) in calls {
        let _ = writeln!(text, r#"N{caller} -> N{callee} [label="{}"]"#, amount(value));
    }
    text + "}\n"
}

fn quoted(function: &Name) -> String {
    function.as_str().replace('\\', r"\\").replace('"', "\\\"").replace(char::is_control, " ")
}
