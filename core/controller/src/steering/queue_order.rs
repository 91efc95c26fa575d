//! Fitting a plan to the order in which kube-scheduler will try its pods.
//!
//! A steered pod can bind to only one node. If it is tried before its spread lets it bind there, or before its toleration
//! arrives, it goes to the back of the queue, and the pods that had to bind after it fail too.

use std::sync::Arc;

use joiner_model::{Assignment, Plan, Pod};
use rustc_hash::FxHashMap;

use crate::view::View;

/// Swaps identical pods so that the first in the scheduler's queue has the first turn, and renumbers the turns so that
/// tolerations go out in the queue's order.
pub(super) fn follow_scheduler_queue(view: &View, plan: &mut Plan) {
    let on_claims = plan.claims.iter_mut().flat_map(|claim| &mut claim.pods);
    let on_nodes = plan.placements.iter_mut().flat_map(|placement| &mut placement.pods);
    // The queue is in order of each pod's last failure, which is what last wrote to a pending pod.
    let last_write = |pod: &Pod| view.index.pod(&pod.uid).filter(|it| it.pending)?.resource_version.map(Into::into);
    reorder(on_claims.chain(on_nodes), last_write);
}

fn reorder<'a>(assignments: impl Iterator<Item = &'a mut Assignment>, last_write: impl Fn(&Pod) -> Option<u64>) {
    let mut queue: Vec<_> = assignments.filter_map(|it| Some((last_write(&it.pod)?, it))).collect();
    queue.sort_by_key(|(written, it)| (std::cmp::Reverse(it.pod.shape.priority), *written));
    let mut by_shape = FxHashMap::<_, Vec<_>>::default();
    for (position, (_, assignment)) in (0..).zip(queue) {
        by_shape.entry(Arc::as_ptr(&assignment.pod.shape)).or_default().push((position, assignment));
    }
    for alike in by_shape.into_values() {
        let (positions, mut assignments): (Vec<u32>, Vec<_>) = alike.into_iter().unzip();
        let first = assignments[0].pod.clone();
        let twins: Vec<_> = assignments.iter().map(|it| it.pod.clone()).filter(|pod| are_twins(&first, pod)).collect();
        assignments.sort_by_key(|assignment| assignment.turn);
        assignments.iter_mut().zip(positions).for_each(|(assignment, position)| assignment.turn = position);
        let entries = assignments.into_iter().filter(|it| are_twins(&first, &it.pod));
        entries.zip(twins).for_each(|(assignment, pod)| assignment.pod = pod);
    }
}

fn are_twins(a: &Pod, b: &Pod) -> bool {
    *a == Pod { name: a.name.clone(), uid: a.uid.clone(), ..b.clone() }
}

#[cfg(test)]
mod tests {
    use joiner_model::{Shape, labels};

    use super::*;

    /// Takes each entry's pod and turn. A pod's name is its last write, and one of another `app` is no twin.
    fn reordered(entries: &[(&str, &Arc<Shape>, &str, u32)]) -> Vec<(String, u32)> {
        let assignment = |&(name, shape, app, turn): &(&str, &Arc<Shape>, &str, u32)| {
            let labels = Arc::new(labels([("app", app)]));
            Assignment {
                pod: Arc::new(Pod { name: name.into(), shape: shape.clone(), labels, ..Pod::default() }),
                turn,
            }
        };
        let mut assignments: Vec<_> = entries.iter().map(assignment).collect();
        reorder(assignments.iter_mut(), |pod| pod.name.parse().ok());
        assignments.iter().map(|it| (it.pod.name.to_string(), it.turn)).collect()
    }

    fn expected<const N: usize>(entries: [(&str, u32); N]) -> Vec<(String, u32)> {
        entries.map(|(name, turn)| (name.to_owned(), turn)).into()
    }

    #[test]
    fn the_twin_that_is_tried_first_takes_the_first_turn() {
        let shape = Arc::default();
        let entries = [("100", &shape, "a", 0), ("9", &shape, "a", 2), ("20", &shape, "a", 1)];
        assert_eq!(reordered(&entries), expected([("9", 0), ("100", 2), ("20", 1)]));
    }

    #[test]
    fn pods_that_differ_keep_their_nodes_and_their_order() {
        let shape = Arc::default();
        let entries = [("2", &shape, "a", 5), ("1", &shape, "b", 7), ("bound", &shape, "a", 6)];
        assert_eq!(reordered(&entries), expected([("2", 0), ("1", 1), ("bound", 6)]));
    }

    #[test]
    fn shapes_go_by_priority_and_then_by_age() {
        let [low, other, high] = [0, 0, 1].map(|priority| Arc::new(Shape { priority, ..Shape::default() }));
        let entries = [("2", &low, "a", 0), ("1", &other, "b", 1), ("3", &high, "c", 2)];
        assert_eq!(reordered(&entries), expected([("2", 2), ("1", 1), ("3", 0)]));
    }
}
