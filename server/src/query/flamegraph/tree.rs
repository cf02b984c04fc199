//! Merges stacks into a tree. Nothing here recurses, since stacks can be thousands deep.

use std::collections::BinaryHeap;

use foldhash::HashMap;
use heapgauge_model::{AppPackages, Frame, Name, Tier};
use serde::Serialize;
use utoipa::ToSchema;

use crate::query::metric::Weight;
use crate::query::stacks::{Stacks, TRUNCATED, frames_to_show};
use crate::query::summary::{OTHER, TOTAL};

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
    /// Whose code it is: `application`, `library` or `platform`.
    pub tier: &'static str,
}

pub(crate) struct Tree {
    app: AppPackages,
    branches: Vec<Branch>,
    index: HashMap<(u32, u64), u32>,
    /// The value of the stacks that were too light to be looked up. It is shown as `other` under
    /// the root.
    unread: f64,
}

struct Branch {
    name: Name,
    total: f64,
    own: f64,
    /// An index into `branches`. Here and in `next_sibling`, 0 means none, since the root is
    /// nobody's child.
    first_child: u32,
    next_sibling: u32,
}

impl Tree {
    fn new(unread: f64) -> Self {
        let root =
            Branch { name: TOTAL.into(), total: unread, own: 0.0, first_child: 0, next_sibling: 0 };
        Self {
            app: AppPackages::default(),
            branches: vec![root],
            index: HashMap::default(),
            unread,
        }
    }

    /// If `inverted`, the root's children are the innermost frames, and a node's children its callers.
    pub(crate) fn of(stacks: Stacks, weight: Weight, inverted: bool) -> Self {
        let mut tree = Self::new(stacks.other.get(weight));
        for (stack, weights) in stacks.heaviest {
            match inverted {
                true => tree.add(frames_to_show(&stack), weights.get(weight)),
                false => tree.add(frames_to_show(&stack).rev(), weights.get(weight)),
            }
        }
        Self { index: HashMap::default(), app: stacks.app, ..tree }
    }

    pub(crate) fn total(&self) -> f64 {
        self.branches[0].total
    }

    fn add(&mut self, path: impl Iterator<Item = Frame>, value: f64) {
        if value <= 0.0 {
            return;
        }
        let mut at = 0;
        self.branches[0].total += value;
        for Frame { function: name, .. } in path {
            let (parent, new) = (at, self.branches.len() as u32);
            at = *self.index.entry((parent, name.id())).or_insert(new);
            if at == new {
                let next_sibling =
                    std::mem::replace(&mut self.branches[parent as usize].first_child, new);
                self.branches.push(Branch {
                    name,
                    total: 0.0,
                    own: 0.0,
                    first_child: 0,
                    next_sibling,
                });
            }
            self.branches[at as usize].total += value;
        }
        self.branches[at as usize].own += value;
    }

    fn children(&self, at: usize) -> impl Iterator<Item = usize> {
        let some = |at: u32| (at > 0).then_some(at as usize);
        std::iter::successors(some(self.branches[at].first_child), move |at| {
            some(self.branches[*at].next_sibling)
        })
    }

    /// Returns the `limit` largest nodes, depth first with siblings by name, and how many were left
    /// out. The children that a node loses are merged into one child named `other`, so that every
    /// total still adds up.
    pub(crate) fn into_nodes(self, limit: usize) -> (Vec<Node>, usize) {
        if self.total() == 0.0 {
            return (Vec::new(), 0);
        }
        let kept = self.largest(limit);
        let mut nodes = Vec::new();
        // Each entry is a depth with either a branch to visit (`Ok`), or the value of an `other`
        // node to write (`Err`).
        let mut pending = vec![(Ok(0), 0)];
        while let Some((next, depth)) = pending.pop() {
            let at = match next {
                Ok(at) => at,
                Err(total) => {
                    let tier = Tier::Platform.as_str();
                    nodes.push(Node { name: OTHER.into(), depth, total, own: total, tier });
                    continue;
                }
            };
            let Branch { name, total, own, .. } = &self.branches[at];
            let is_code = at > 0 && name.as_str() != TRUNCATED;
            let tier = if is_code { self.app.tier(name.as_str()) } else { Tier::Platform }.as_str();
            nodes.push(Node { name: name.to_string(), depth, total: *total, own: *own, tier });
            let (mut shown, hidden): (Vec<usize>, Vec<usize>) =
                self.children(at).partition(|at| kept[*at]);
            let unread = if at == 0 { self.unread } else { 0.0 };
            let other = hidden.iter().fold(unread, |sum, at| sum + self.branches[*at].total);
            pending.extend((other > 0.0).then_some((Err(other), depth + 1)));
            shown.sort_by_key(|at| self.branches[*at].name.as_str());
            pending.extend(shown.into_iter().rev().map(|at| (Ok(at), depth + 1)));
        }
        (nodes, self.branches.len().saturating_sub(limit))
    }

    /// Marks the `limit` largest branches. The set grows outwards from the root, so the parent of a
    /// marked branch is always marked too.
    fn largest(&self, limit: usize) -> Vec<bool> {
        let mut kept = vec![false; self.branches.len()];
        // The bits of positive floats sort as their values do.
        let candidate = |at: usize| (self.branches[at].total.to_bits(), at);
        let mut candidates = BinaryHeap::from([candidate(0)]);
        for _ in 0..limit {
            let Some((_, at)) = candidates.pop() else { break };
            kept[at] = true;
            candidates.extend(self.children(at).map(candidate));
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use heapgauge_model::Stack;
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
            let mut tree = Tree::new(9.0);
            for (calls, truncated, value) in &stacks {
                let frames = calls.chars().map(|c| Frame { function: Name::new(&c.to_string()), line: 0 });
                tree.add(frames_to_show(&Stack::new(frames.collect(), *truncated)), f64::from(*value));
            }
            let (nodes, _) = tree.into_nodes(limit);
            prop_assert_eq!(nodes[0].total, 9.0 + stacks.iter().map(|stack| f64::from(stack.2)).sum::<f64>());
            prop_assert!(nodes.iter().filter(|node| node.name != OTHER).count() <= limit);
            for (at, node) in nodes.iter().enumerate() {
                let below = nodes[at + 1..].iter().take_while(|next| next.depth > node.depth);
                let children = below.filter(|next| next.depth == node.depth + 1);
                prop_assert_eq!(node.total, node.own + children.map(|child| child.total).sum::<f64>());
            }
        }
    }
}
