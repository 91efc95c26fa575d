//! Edits to a copy of a snapshot, for what-if plans.

use std::sync::Arc;

use joiner_model::{Node, Pod, Pool, Snapshot};

pub(crate) fn pool(snapshot: &mut Snapshot, name: &str, change: impl Fn(&mut Pool)) {
    each(&mut snapshot.pools, |pool| &*pool.name == name, change);
}

pub(crate) fn nodes(snapshot: &mut Snapshot, is_meant: impl Fn(&Node) -> bool, change: impl Fn(&mut Node)) {
    each(&mut snapshot.nodes, is_meant, change);
}

/// Pending and running ones alike.
pub(crate) fn pods(snapshot: &mut Snapshot, is_meant: impl Fn(&Pod) -> bool, change: impl Fn(&mut Pod)) {
    each(&mut snapshot.pending, &is_meant, &change);
    let has_one = |node: &Node| node.pods.iter().chain(&node.expected).any(|pod| is_meant(pod));
    nodes(snapshot, has_one, |node| {
        let mut pods = node.pods.to_vec();
        each(&mut pods, &is_meant, &change);
        each(&mut node.expected, &is_meant, &change);
        node.pods = pods.into();
    });
}

fn each<T: Clone>(items: &mut [Arc<T>], is_meant: impl Fn(&T) -> bool, change: impl Fn(&mut T)) {
    items.iter_mut().filter(|item| is_meant(item)).for_each(|item| change(Arc::make_mut(item)));
}
