//! Gauges of single pools, nodes and pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_model::{Price, Resources, Role, Text, keys};
use joiner_state::{NodeRecord, PodRecord};

use super::snake_case;
use crate::metrics::karpenter::{
    ALLOCATABLE, DAEMON_LIMITS, DAEMON_REQUESTS, POD_LIMITS, POD_REQUESTS, POD_STATE, POOL_LIMIT, POOL_USAGE,
    SYSTEM_OVERHEAD,
};
use crate::metrics::own::{COMMITMENT, HOURLY_COST, QUOTA, SPOT_SHARE, UNPRICED_NODES};
use crate::metrics::{Gauge, Scrape, Writer};
use crate::objects::{amounts, name_of, node_label};
use crate::view::View;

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

fn by_resource<'a>(write: &mut Writer<'_>, labels: &[(&str, &str)], amounts: impl Iterator<Item = (&'a str, i64)>) {
    for (resource, amount) in amounts {
        let value = in_base_units(resource, amount);
        let resource = resource.to_lowercase().replace('-', "_");
        write(&[labels, &[("resource_type", &resource)]].concat(), value);
    }
}

pub(super) fn pools(view: &View, scrape: &mut Scrape) {
    for pool in view.index.pools() {
        let usage = pool.status.as_ref().and_then(|status| status.resources.as_ref());
        for (gauge, list) in [(&POOL_USAGE, usage), (&POOL_LIMIT, pool.spec.limits.as_ref())] {
            let labels = [("nodepool", name_of(&**pool))];
            by_resource(&mut |labels, value| scrape.gauge(gauge, labels, value), &labels, amounts(list));
        }
    }
}

/// As of the last snapshot, which follows each change to a node.
pub(super) fn cost(view: &View, scrape: &mut Scrape) {
    let (mut costs, mut unpriced) = (BTreeMap::<_, Price>::new(), 0);
    for node in view.last_snapshot.nodes.iter().filter(|node| node.claim.is_some()) {
        let group = (node.pool().map_or("", |pool| pool), node.label(keys::CAPACITY_TYPE).unwrap_or_default());
        let cost = costs.entry(group).or_default();
        *cost = *cost + node.price.unwrap_or_default();
        unpriced += u32::from(node.price.is_none());
    }
    let mode = ("mode", view.options.mode());
    for ((pool, capacity_type), cost) in costs {
        scrape.gauge(&HOURLY_COST, &[mode, ("nodepool", pool), ("capacity_type", capacity_type)], cost.dollars());
    }
    for (commitment, used) in view.last_snapshot.commitment_use() {
        for (state, part) in [("used", used), ("unused", commitment.amount - used)] {
            scrape.gauge(&COMMITMENT, &[mode, ("commitment", &commitment.name), ("state", state)], part.dollars());
        }
    }
    scrape.gauge(&UNPRICED_NODES, &[mode], unpriced.into());
    caps(view, scrape);
}

fn caps(view: &View, scrape: &mut Scrape) {
    let (snapshot, mode) = (&*view.last_snapshot, ("mode", view.options.mode()));
    for (quota, (resource, limit)) in
        snapshot.quotas.iter().flat_map(|it| it.limits.iter().map(move |limit| (it, limit)))
    {
        for (state, amount) in [("limit", *limit), ("used", quota.used(snapshot, resource))] {
            let labels = [mode, ("quota", &quota.name), ("resource", resource), ("state", state)];
            scrape.gauge(&QUOTA, &labels, in_base_units(resource, amount));
        }
    }
    for (pool, limit) in snapshot.pools.iter().filter_map(|pool| Some((&pool.name, pool.max_spot?))) {
        let nodes = || snapshot.nodes.iter().filter(|node| !node.leaving && node.pool() == Some(pool));
        let all: i64 = nodes().map(|node| node.amount(keys::CPU)).sum();
        let spot: i64 = nodes().filter(|node| node.is_spot()).map(|node| node.amount(keys::CPU)).sum();
        for (state, share) in [("limit", limit), ("used", spot as f64 / all.max(1) as f64)] {
            scrape.gauge(&SPOT_SHARE, &[mode, ("nodepool", pool), ("state", state)], share);
        }
    }
}

fn in_base_units(resource: &str, amount: i64) -> f64 {
    match resource {
        keys::CPU => amount as f64 / 1e3,
        keys::HOURLY_COST => amount as f64 / 1e6,
        _ => amount as f64,
    }
}

/// A node, and whether it is managed.
type PodNode = (Arc<NodeRecord>, bool);

fn text(is_true: bool) -> &'static str {
    if is_true { "true" } else { "false" }
}

pub(super) fn nodes(view: &View, scrape: &mut Scrape) {
    // Of two keys with the same last part, the standard one wins.
    let all_keys = view.index.settings().well_known.iter().map(|key| &**key).chain(WELL_KNOWN);
    let mut columns: BTreeMap<_, _> =
        all_keys.map(|key| (snake_case(key.rsplit('/').next().unwrap_or(key)), key.to_owned())).collect();
    columns.retain(|column, _| !ALLOCATABLE.metric().labels().contains(&column.as_str()));
    let row = |node: &Arc<NodeRecord>| (node.clone(), view.manages(node), node_amounts(view, node));
    let rows: Arc<[_]> = view.index.nodes().map(row).collect();
    for (at, gauge) in NODE_GAUGES.into_iter().enumerate() {
        let columns = columns.clone();
        scrape.gauge_of_each(gauge, rows.clone(), move |(node, is_managed, amounts), write| {
            let mut labels = vec![("node_name", &*node.name), ("phase", ""), ("managed", text(*is_managed))];
            labels.extend(columns.iter().map(|(column, key)| (column.as_str(), node_label(node, key))));
            by_resource(write, &labels, amounts[at].iter().map(|(name, amount)| (&**name, amount)));
        });
    }
}

static NODE_GAUGES: [&Gauge; 6] =
    [&ALLOCATABLE, &SYSTEM_OVERHEAD, &POD_REQUESTS, &POD_LIMITS, &DAEMON_REQUESTS, &DAEMON_LIMITS];

/// In the order of [`NODE_GAUGES`].
fn node_amounts(view: &View, node: &NodeRecord) -> [Resources; 6] {
    let [mut pod_requests, mut pod_limits, mut daemon_requests, mut daemon_limits]: [Resources; 4] = Default::default();
    for record in view.index.pods_on(&node.name).filter(|record| !record.is_finished()) {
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
    [node.allocatable.clone(), overhead, pod_requests, pod_limits, daemon_requests, daemon_limits]
}

pub(super) fn pods(view: &View, scrape: &mut Scrape) {
    let nodes: BTreeMap<Text, PodNode> =
        view.index.nodes().map(|node| (node.name.clone(), (node.clone(), view.manages(node)))).collect();
    scrape.gauge_of_each(&POD_STATE, view.index.pods().cloned().collect(), move |record, write| {
        pod(record, record.node.as_ref().and_then(|name| nodes.get(name)), write);
    });
}

fn pod(record: &PodRecord, host: Option<&PodNode>, write: &mut Writer<'_>) {
    let of_node = |key| host.map_or("", |(node, _)| node_label(node, key));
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
        ("ready", text(record.ready().is_some())),
        ("managed", text(host.is_some_and(|(_, is_managed)| *is_managed))),
    ];
    write(&labels, 1.0);
}
