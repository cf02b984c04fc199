//! Encodes a flame graph as Grafana reads it: one row of integers for each depth.
//!
//! Grafana finds a node's parent only by which interval holds it, and silently drops a node that
//! fits none. So every total must be positive, and exactly its own value plus its children's.

use foldhash::HashMap;

use super::wire;
use crate::query::flamegraph::Node;
use crate::query::stacks::Rounder;

/// `None` for a graph with nothing in it.
pub(super) fn encode(nodes: &[Node]) -> Option<wire::FlameGraph> {
    // Depth first, a node starts where the own values before it end, and ends with its last descendant.
    let mut rounder = Rounder::default();
    let mut edges = vec![0];
    let mut ends = vec![nodes.len(); nodes.len()];
    let mut open: Vec<usize> = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        open.drain(node.depth..).for_each(|closed| ends[closed] = index);
        open.push(index);
        edges.push(edges[index] + rounder.next(node.own));
    }

    let mut graph = wire::FlameGraph { total: edges[nodes.len()], ..Default::default() };
    let mut names = HashMap::default();
    let mut right_edges: Vec<i64> = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        let (left, right, own) =
            (edges[index], edges[ends[index]], edges[index + 1] - edges[index]);
        if left == right {
            continue;
        }
        if node.depth == graph.levels.len() {
            graph.levels.push(wire::Level::default());
            right_edges.push(0);
        }
        let name = *names.entry(&node.name).or_insert_with(|| {
            graph.names.push(node.name.clone());
            graph.names.len() as i64 - 1
        });
        let gap = left - std::mem::replace(&mut right_edges[node.depth], right);
        graph.levels[node.depth].values.extend([gap, right - left, own, name]);
        graph.max_self = graph.max_self.max(own);
    }
    (graph.total > 0).then_some(graph)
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
