//! Quick upper bounds on where a pod could ever run, and in how many copies.

use std::sync::Arc;

use joiner_model::{Effect, InstanceType, Node, Pod, Pool, Requirements, Resources, Selector, Shape, keys};

#[derive(Clone, Copy)]
pub(crate) struct FitBounds<'a> {
    pub(crate) pools: &'a [Arc<Pool>],
    pub(crate) nodes: &'a [Arc<Node>],
}

impl FitBounds<'_> {
    /// False only if no node could hold the pod.
    pub(crate) fn may_hold(self, pod: &Pod) -> bool {
        max_copies(pod, self.pools, &[]) > 0 || max_copies(pod, &[], self.nodes) > 0
    }

    /// False only if the selector rules out every pool and every node.
    pub(crate) fn may_match(self, selector: &Selector) -> bool {
        self.pools.iter().any(|pool| selector.and(&pool.requirements.clone().into()).is_possible())
            || self.nodes.iter().any(|node| selector.matches_with(|key| node.label(key)))
    }
}

pub(crate) fn max_copies(pod: &Pod, pools: &[Arc<Pool>], nodes: &[Arc<Node>]) -> u64 {
    if pod.fits_nowhere() {
        return 0;
    }
    let on_nodes = nodes.iter().map(|node| copies(&pod.shape, &node.allocatable));
    let in_pools = pools.iter().filter(|pool| may_run(&pod.shape, pool)).map(|pool| within_limits(&pod.shape, pool));
    on_nodes.chain(in_pools).fold(0, u64::saturating_add)
}

/// A resource that the node does not list may yet come from a DRA driver, so it sets no bound.
fn copies(shape: &Shape, room: &Resources) -> u64 {
    let listed = shape.requests.iter().filter(|(name, _)| room.get(name) > 0);
    listed.map(|(name, amount)| (room.get(name) / amount).unsigned_abs()).min().unwrap_or(0)
}

/// Tests only the labels and taints that all of the pool's nodes have.
fn may_run(shape: &Shape, pool: &Pool) -> bool {
    let labels = || pool.labels.iter().map(|(key, value)| (&**key, &**value)).chain([(keys::NODE_POOL, &*pool.name)]);
    let admits =
        |term: &Requirements| labels().all(|(key, value)| term.get(key).is_none_or(|it| it.matches(Some(value))));
    shape.nodes.terms().iter().any(admits)
        && pool.taints.iter().all(|it| it.effect == Effect::PreferNoSchedule || it.is_tolerated_by(&shape.tolerations))
}

fn within_limits(shape: &Shape, pool: &Pool) -> u64 {
    let replicas = pool.replicas.map(|replicas| (keys::NODES, i64::from(replicas)));
    let limits = pool.limits.iter().map(|(name, limit)| (&**name, *limit)).chain(replicas);
    let is_allowed = |it: &&InstanceType| {
        pool.requirements.iter().all(|(key, wanted)| it.labels.get(key).is_none_or(|own| wanted.matches(Some(own))))
    };
    let under = |limit: Option<(&str, i64)>| {
        let of_type = |it: &InstanceType| {
            let count = match limit {
                Some((keys::NODES, limit)) => limit as f64,
                Some((name, limit)) if it.capacity.get(name) > 0 => limit as f64 / it.capacity.get(name) as f64,
                _ => f64::MAX,
            };
            (count * copies(shape, &it.allocatable) as f64).ceil() as u64
        };
        pool.catalog.types.iter().filter(is_allowed).map(of_type).max().unwrap_or(0)
    };
    limits.map(Some).chain([None]).map(under).min().unwrap_or(0)
}
