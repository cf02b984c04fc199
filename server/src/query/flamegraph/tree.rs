//! Merges stacks into a tree. Nothing here recurses, since stacks can be thousands deep.

use std::collections::BinaryHeap;

use foldhash::HashMap;
use heapgauge_model::{Frame, Name, Stack};
use serde::Serialize;
use utoipa::ToSchema;

use crate::query::profile::{Profile, Weight, frames_to_show};
use crate::query::summary::TOTAL;

/// Stands in for the children that were left out.
const OTHER: &str = "other";

/// A function on one call path.
#[derive(Debug, PartialEq, Serialize, ToSchema)]
pub(crate) struct Node {
    pub name: String,
    /// 0 for the root. A node's parent is the nearest one before it that is one less deep.
    pub depth: usize,
    /// Its own value and that of everything it calls.
    pub total: f64,
    /// Its own value.
    #[serde(rename = "self")]
    pub own: f64,
}

pub(crate) struct Tree {
    branches: Vec<Branch>,
    index: HashMap<(usize, u64), usize>,
}

struct Branch {
    name: Name,
    total: f64,
    own: f64,
    children: Vec<usize>,
}

impl Branch {
    fn new(name: Name) -> Self {
        Self { name, total: 0.0, own: 0.0, children: Vec::new() }
    }
}

impl Tree {
    pub(crate) fn new() -> Self {
        Self { branches: vec![Branch::new(TOTAL.into())], index: HashMap::default() }
    }

    pub(crate) fn of(profile: &Profile, weight: Weight) -> Self {
        let mut tree = Self::new();
        profile.stacks.iter().for_each(|(stack, weights)| tree.add(stack, weights.get(weight)));
        tree
    }

    pub(crate) fn total(&self) -> f64 {
        self.branches[0].total
    }

    pub(crate) fn add(&mut self, stack: &Stack, value: f64) {
        if value <= 0.0 {
            return;
        }
        let mut at = 0;
        self.branches[0].total += value;
        for Frame { function: name, .. } in frames_to_show(stack).rev() {
            let (parent, new) = (at, self.branches.len());
            at = *self.index.entry((parent, name.id())).or_insert(new);
            if at == new {
                self.branches.push(Branch::new(name));
                self.branches[parent].children.push(at);
            }
            self.branches[at].total += value;
        }
        self.branches[at].own += value;
    }

    /// The `limit` largest nodes, depth first and siblings by name, and how many were left out.
    /// Those of one parent become one more node, so that every total still adds up.
    pub(crate) fn into_nodes(self, limit: usize) -> (Vec<Node>, usize) {
        if self.total() == 0.0 {
            return (Vec::new(), 0);
        }
        let kept = self.largest(limit);
        let mut nodes = Vec::new();
        // A branch to visit, or the value of the children that one left out.
        let mut pending = vec![(Ok(0), 0)];
        while let Some((next, depth)) = pending.pop() {
            let branch = match next {
                Ok(at) => &self.branches[at],
                Err(total) => {
                    nodes.push(Node { name: OTHER.into(), depth, total, own: total });
                    continue;
                }
            };
            let Branch { name, total, own, children } = branch;
            nodes.push(Node { name: name.to_string(), depth, total: *total, own: *own });
            let (mut shown, hidden): (Vec<usize>, Vec<usize>) =
                children.iter().partition(|at| kept[**at]);
            if !hidden.is_empty() {
                pending
                    .push((Err(hidden.iter().map(|at| self.branches[*at].total).sum()), depth + 1));
            }
            shown.sort_by_key(|at| self.branches[*at].name.as_str());
            pending.extend(shown.into_iter().rev().map(|at| (Ok(at), depth + 1)));
        }
        (nodes, self.branches.len().saturating_sub(limit))
    }

    /// Grows from the root, so that a kept node's parent is always kept.
    fn largest(&self, limit: usize) -> Vec<bool> {
        let mut kept = vec![false; self.branches.len()];
        // The bits of positive floats sort as their values do.
        let candidate = |at: usize| (self.branches[at].total.to_bits(), at);
        let mut candidates = BinaryHeap::from([candidate(0)]);
        for _ in 0..limit {
            let Some((_, at)) = candidates.pop() else { break };
            kept[at] = true;
            candidates.extend(self.branches[at].children.iter().copied().map(candidate));
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_total_is_its_own_value_plus_its_children_at_any_limit(
            stacks in prop::collection::vec(("[abc]{0,5}", any::<bool>(), 1u8..), 1..30),
            limit in 1usize..60,
        ) {
            let mut tree = Tree::new();
            for (calls, truncated, value) in &stacks {
                let frames = calls.chars().map(|c| Frame { function: Name::new(&c.to_string()), line: 0 });
                tree.add(&Stack::new(frames.collect(), *truncated), f64::from(*value));
            }
            let (nodes, _) = tree.into_nodes(limit);
            prop_assert_eq!(nodes[0].total, stacks.iter().map(|stack| f64::from(stack.2)).sum::<f64>());
            prop_assert!(nodes.iter().filter(|node| node.name != OTHER).count() <= limit);
            for (at, node) in nodes.iter().enumerate() {
                let below = nodes[at + 1..].iter().take_while(|next| next.depth > node.depth);
                let children = below.filter(|next| next.depth == node.depth + 1);
                prop_assert_eq!(node.total, node.own + children.map(|child| child.total).sum::<f64>());
            }
        }
    }
}
