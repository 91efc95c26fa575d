//! Gauges of single pools, nodes and pods.

use std::collections::BTreeMap;

use joiner_model::{Price, Resources, Role, keys};

use super::karpenter::{
    ALLOCATABLE, DAEMON_LIMITS, DAEMON_REQUESTS, POD_LIMITS, POD_REQUESTS, POD_STATE, POOL_LIMIT, POOL_USAGE,
    SYSTEM_OVERHEAD,
};
use super::own::{HOURLY_COST, UNPRICED_NODES};
use super::{Gauge, Scrape, borrowed, snake_case};
use crate::objects::{amounts, name_of, node_label};
use crate::state::State;

const WELL_KNOWN: [&str; 8] = [
    keys::NODE_POOL,
    keys::CAPACITY_TYPE,
    keys::ZONE,
    keys::REGION,
    keys::INSTANCE_TYPE,
    keys::WINDOWS_BUILD,
    keys::ARCH,
    keys::OS,
];

fn by_resource<'a>(
    scrape: &mut Scrape,
    gauge: &Gauge,
    labels: &[(&str, &str)],
    amounts: impl Iterator<Item = (&'a str, i64)>,
) {
    for (resource, amount) in amounts {
        let value = if resource == keys::CPU { amount as f64 / 1000.0 } else { amount as f64 };
        let resource = resource.to_lowercase().replace('-', "_");
        scrape.gauge(gauge, &[labels, &[("resource_type", &resource)]].concat(), value);
    }
}

pub(super) fn pools(state: &State, scrape: &mut Scrape) {
    for pool in state.index.pools() {
        let labels = [("nodepool", name_of(&**pool))];
        let usage = amounts(pool.status.as_ref().and_then(|status| status.resources.as_ref()));
        by_resource(scrape, &POOL_USAGE, &labels, usage);
        by_resource(scrape, &POOL_LIMIT, &labels, amounts(pool.spec.limits.as_ref()));
    }
}

/// As of the last snapshot, which follows each change to a node.
pub(super) fn cost(state: &State, scrape: &mut Scrape) {
    let (mut costs, mut unpriced) = (BTreeMap::<_, Price>::new(), 0);
    for node in state.last_snapshot.nodes.iter().filter(|node| node.claim.is_some()) {
        let group = (node.pool().map_or("", |pool| pool), node.label(keys::CAPACITY_TYPE).unwrap_or_default());
        let cost = costs.entry(group).or_default();
        *cost = *cost + node.price.unwrap_or_default();
        unpriced += u32::from(node.price.is_none());
    }
    let mode = ("mode", state.options.mode());
    for ((pool, capacity_type), cost) in costs {
        scrape.gauge(&HOURLY_COST, &[mode, ("nodepool", pool), ("capacity_type", capacity_type)], cost.dollars());
    }
    scrape.gauge(&UNPRICED_NODES, &[mode], unpriced.into());
}

pub(super) fn nodes(state: &State, scrape: &mut Scrape) {
    // Of two keys with the same last part, the standard one wins.
    let all_keys = state.index.settings().well_known.iter().map(|key| &**key).chain(WELL_KNOWN);
    let columns: BTreeMap<_, _> =
        all_keys.map(|key| (snake_case(key.rsplit('/').next().unwrap_or(key)), key)).collect();
    for node in state.index.nodes() {
        let managed = if state.manages(node) { "true" } else { "false" };
        let mut labels = vec![("node_name", &*node.name), ("phase", ""), ("managed", managed)];
        let known = columns.iter().filter(|(column, _)| !labels.iter().any(|(taken, _)| taken == column));
        let known: Vec<_> = known.map(|(column, key)| (column, node_label(node, key))).collect();
        labels.extend(borrowed(&known));

        let [mut pod_requests, mut pod_limits, mut daemon_requests, mut daemon_limits]: [Resources; 4] =
            Default::default();
        for record in state.index.pods_on(&node.name).filter(|record| !record.is_finished()) {
            pod_requests.add(&record.pod.shape.requests);
            pod_limits.add(&record.limits);
            if record.pod.role == Role::Daemon {
                daemon_requests.add(&record.pod.shape.requests);
                daemon_limits.add(&record.limits);
            }
        }
        // Karpenter counts the pods among the limits too.
        pod_limits.set(keys::PODS, pod_requests.get(keys::PODS));
        daemon_limits.set(keys::PODS, daemon_requests.get(keys::PODS));
        let mut overhead = node.capacity.clone();
        overhead.add_times(&node.allocatable, -1);
        let gauges = [
            (&ALLOCATABLE, &node.allocatable),
            (&SYSTEM_OVERHEAD, &overhead),
            (&POD_REQUESTS, &pod_requests),
            (&POD_LIMITS, &pod_limits),
            (&DAEMON_REQUESTS, &daemon_requests),
            (&DAEMON_LIMITS, &daemon_limits),
        ];
        for (gauge, resources) in gauges {
            by_resource(scrape, gauge, &labels, resources.iter().map(|(name, amount)| (&**name, amount)));
        }
    }
}

pub(super) fn pods(state: &State, scrape: &mut Scrape) {
    let text = |is_true| if is_true { "true" } else { "false" };
    for record in state.index.pods() {
        let node = record.node.as_ref().and_then(|name| state.index.node(name));
        let of_node = |key| node.map_or("", |node| node_label(node, key));
        let owner = record.pod.owner.as_ref().map(|owner| {
            let api = match &*owner.kind {
                "ReplicaSet" | "StatefulSet" | "DaemonSet" => "/apis/apps/v1",
                "Job" => "/apis/batch/v1",
                _ => "",
            };
            format!("{api}/namespaces/{}/{}s/{}", owner.namespace, owner.kind.to_lowercase(), owner.name)
        });
        let labels = [
            ("name", &*record.pod.name),
            ("namespace", &*record.pod.namespace),
            ("owner", owner.as_deref().unwrap_or_default()),
            ("node", record.node.as_deref().unwrap_or_default()),
            ("nodepool", of_node(keys::NODE_POOL)),
            ("zone", of_node(keys::ZONE)),
            ("arch", of_node(keys::ARCH)),
            ("capacity_type", of_node(keys::CAPACITY_TYPE)),
            ("instance_type", of_node(keys::INSTANCE_TYPE)),
            ("phase", &format!("{:?}", record.phase)),
            ("scheduled", text(record.node.is_some())),
            ("ready", text(record.ready.is_some())),
            ("managed", text(node.is_some_and(|node| state.manages(node)))),
        ];
        scrape.gauge(&POD_STATE, &labels, 1.0);
    }
}
