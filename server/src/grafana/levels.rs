//! Encodes a flame graph as Grafana reads it: one row of integers for each depth.
//!
//! Grafana finds a node's parent only by which interval holds it, and silently drops a node that
//! fits none. So every total must be positive, and exactly its own value plus its children's.

use foldhash::HashMap;

use super::wire;
use crate::query::flamegraph::Node;
use crate::query::stacks::Rounder;

/// Encodes one flame graph. `None` if its total is 0.
pub(super) fn encode(nodes: &[Node]) -> Option<wire::FlameGraph> {
    let (graph, _) = lay_out(nodes, [nodes.iter().map(|node| node.own).collect()]);
    (graph.total > 0).then_some(graph)
}

/// Encodes the graph of a diff: one tree, with each node's own value on the left side and on the
/// right. Either side's total may be 0.
pub(super) fn encode_both(nodes: &[Node], own: [Vec<f64>; 2]) -> wire::FlameGraphDiff {
    let (graph, [left_ticks, right_ticks]) = lay_out(nodes, own);
    let wire::FlameGraph { mut names, mut levels, total, max_self } = graph;
    // Drilldown expects a root node even if both sides are empty.
    if total == 0 {
        (names, levels) = (vec!["total".into()], vec![wire::Level { values: vec![0; 7] }]);
    }
    wire::FlameGraphDiff { names, levels, total, max_self, left_ticks, right_ticks }
}

/// Builds the rows of integers. For each side, a node has three: the gap from the previous node in
/// its row, its total, and its own value. The index of its name follows. Also returns each side's
/// total.
fn lay_out<const SIDES: usize>(
    nodes: &[Node],
    own: [Vec<f64>; SIDES],
) -> (wire::FlameGraph, [i64; SIDES]) {
    // Nodes come depth first. So a node's left edge is the sum of the own values of all nodes
    // before it, and its right edge is the left edge of the first node after its descendants.
    // `ends` holds the index of that node.
    let mut ends = vec![nodes.len(); nodes.len()];
    let mut open: Vec<usize> = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        open.drain(node.depth..).for_each(|closed| ends[closed] = index);
        open.push(index);
    }
    let sides = own.map(|own| {
        let (mut rounder, mut edges) = (Rounder::default(), vec![0]);
        for (index, value) in own.into_iter().enumerate() {
            edges.push(edges[index] + rounder.next(value));
        }
        edges
    });

    let totals = sides.each_ref().map(|edges| edges[nodes.len()]);
    let total = totals.into_iter().fold(0, i64::saturating_add);
    let mut graph = wire::FlameGraph { total, ..Default::default() };
    let mut names = HashMap::default();
    let mut right_edges: Vec<[i64; SIDES]> = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        if sides.iter().all(|edges| edges[index] == edges[ends[index]]) {
            continue;
        }
        if node.depth == graph.levels.len() {
            graph.levels.push(wire::Level::default());
            right_edges.push([0; SIDES]);
        }
        let values = &mut graph.levels[node.depth].values;
        for (edges, right_edge) in sides.iter().zip(&mut right_edges[node.depth]) {
            let (left, right) = (edges[index], edges[ends[index]]);
            let own = edges[index + 1] - left;
            values.extend([left - std::mem::replace(right_edge, right), right - left, own]);
            graph.max_self = graph.max_self.max(own);
        }
        values.push(*names.entry(&node.name).or_insert_with(|| {
            graph.names.push(node.name.clone());
            graph.names.len() as i64 - 1
        }));
    }
    (graph, totals)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use heapgauge_model::{Frame, Name, Stack};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::query::Weight;
    use crate::query::flamegraph::Tree;
    use crate::query::stacks::{Stacks, Weights};

    /// The own value of each call path, with parents found as Grafana finds them.
    fn rebuild(graph: &wire::FlameGraph) -> BTreeMap<String, i64> {
        let mut paths = BTreeMap::new();
        let mut above = vec![(0..graph.total, String::new())];
        for level in &graph.levels[1..] {
            let (mut right, mut row) = (0, Vec::new());
            for node in level.values.chunks(4) {
                let [gap, total, own, name] = node.try_into().unwrap();
                assert!(total > 0 && gap >= 0 && (0..=total).contains(&own));
                let span = right + gap..right + gap + total;
                let parent = above
                    .iter()
                    .find(|(parent, _)| parent.start <= span.start && span.end <= parent.end);
                let path = format!(
                    "{}{}",
                    parent.expect("Grafana would drop it").1,
                    graph.names[name as usize]
                );
                assert_eq!(paths.insert(path.clone(), own), None);
                right = span.end;
                row.push((span, path));
            }
            above = row;
        }
        paths
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn grafana_rebuilds_the_same_tree(
            stacks in prop::collection::btree_map("[abc]{1,5}", prop_oneof![0.01f64..1.0, 1f64..1e6], 1..40),
        ) {
            let weighed = |(path, value): (&String, &f64)| {
                let frames = path.chars().rev().map(|c| Frame { function: Name::new(&c.to_string()), line: 0 });
                (Stack::new(frames.collect(), false), Weights([*value; 2]))
            };
            let heaviest = stacks.iter().map(weighed).collect();
            let tree = Tree::of(Stacks { heaviest, ..Stacks::default() }, Weight::Count, false);
            let graph = encode(&tree.into_nodes(usize::MAX).0).unwrap_or_default();
            prop_assert_eq!(graph.total, stacks.values().sum::<f64>().round() as i64);
            prop_assume!(graph.total > 0);
            prop_assert_eq!(&graph.levels[0].values, &[0, graph.total, 0, 0]);

            let rebuilt = rebuild(&graph);
            prop_assert_eq!(rebuilt.values().sum::<i64>(), graph.total);
            for (path, value) in stacks {
                prop_assert!((rebuilt.get(&path).copied().unwrap_or(0) as f64 - value).abs() <= 1.0, "{path}");
            }
        }
    }
}
