//! Two profiles on one tree, as Drilldown's diff view draws them.
//!
//! The nodes to show are chosen once, for both sides together. If each side were cut down by
//! itself, a node that only one side kept would look new, or gone.

use foldhash::HashMap;
use heapgauge_model::Name;

use super::connect::Code;
use super::profiles::{flame_nodes, selection_of};
use super::selection::ProfileSelection;
use super::{Result, levels, wire};
use crate::query::flamegraph::{Node, Tree};
use crate::query::stacks::{StackProfile, Stacks, Weights, frames_to_show};
use crate::query::{OTHER, Weight};
use crate::store::Store;

pub(super) async fn query(store: &Store, request: wire::DiffRequest) -> Result<wire::DiffResponse> {
    let (Some(left), Some(right)) = (request.left, request.right) else {
        return Err(Code::InvalidArgument.because("left and right: both are needed"));
    };
    let limit = flame_nodes(&left).max(flame_nodes(&right));
    let selections = [selection_of(&left)?, selection_of(&right)?];
    let [(subject, weight), of_right] =
        selections.each_ref().map(|side| (side.profile_type.subject, side.profile_type.weight));
    if (subject, weight) != of_right {
        return Err(Code::InvalidArgument.because("profile_typeID: the two sides differ"));
    }
    // Both sides are read within one turn. If each side took its own, two diffs could each hold one
    // turn and wait for ever for a second.
    let mut turn = store.turn_with_stacks().await;
    let mut sides = <[Stacks; 2]>::default();
    for (ProfileSelection { filter, is_empty, .. }, side) in selections.iter().zip(&mut sides) {
        if !is_empty {
            let profile = StackProfile::read_in_turn(store, filter, subject, turn).await?;
            (*side, turn) = (profile.stacks, profile.turn);
        }
    }
    Ok(wire::DiffResponse { flamegraph: Some(merge(&sides, weight, limit)) })
}

fn merge(sides: &[Stacks; 2], weight: Weight, limit: usize) -> wire::FlameGraphDiff {
    let nodes = shared_nodes(sides, weight, limit);
    let mut children = HashMap::default();
    let mut path: Vec<usize> = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        path.truncate(node.depth);
        children.extend(path.last().map(|parent| ((*parent, Name::new(&node.name).id()), index)));
        path.push(index);
    }
    let other = Name::new(OTHER).id();
    let own_values = |side: &Stacks| {
        let mut own = vec![0.0; nodes.len()];
        let mut add = |functions: &mut dyn Iterator<Item = u64>, value: f64| {
            let mut at = 0;
            for function in functions {
                let Some(&child) = children.get(&(at, function)) else {
                    at = children.get(&(at, other)).copied().unwrap_or(at);
                    break;
                };
                at = child;
            }
            own.get_mut(at).into_iter().for_each(|own| *own += value);
        };
        for (stack, weights) in &side.heaviest {
            let mut functions = frames_to_show(stack).rev().map(|frame| frame.function.id());
            add(&mut functions, weights.get(weight));
        }
        add(&mut [other].into_iter(), side.other.get(weight));
        own
    };
    levels::encode_both(&nodes, sides.each_ref().map(own_values))
}

/// Chooses the nodes that both sides show. Stacks are ranked by their share of their own side, so
/// that a long range does not crowd out the stacks of a short one.
fn shared_nodes(sides: &[Stacks; 2], weight: Weight, limit: usize) -> Vec<Node> {
    let mut both = Stacks::default();
    for side in sides {
        let shown = side.heaviest.iter().map(|(_, weights)| weights.get(weight));
        let total = (shown.sum::<f64>() + side.other.get(weight)).max(f64::MIN_POSITIVE);
        let share = |weights: &Weights| weights.get(weight) / total;
        let shares =
            side.heaviest.iter().map(|(stack, own)| (stack.clone(), Weights([share(own); 2])));
        both.heaviest.extend(shares);
        both.other.0[weight as usize] += share(&side.other);
    }
    Tree::of(both, weight, false).into_nodes(limit).0
}
