//! The cluster after a plan has been carried out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_model::{
    Claim, Cooldown, CooldownCause, NewClaim, Node, Owner, Plan, Pod, Requirement, Role, Snapshot, Text, Timestamp,
    keys,
};

use crate::accounting::assigned;
use crate::cluster::recreated;
use crate::instance::{self, Instance};

/// Launches each NodeClaim as its expected choice, binds the planned and expected pods, and deletes the nodes that are
/// leaving or in a move. Their unplaced pods become pending. Placeholders stay pending.
pub fn apply(snapshot: &Snapshot, plan: &Plan) -> Snapshot {
    let removed: BTreeSet<_> = plan.disruptions.iter().flat_map(|d| &d.nodes).collect();
    let goes = |node: &Node| node.leaving || removed.contains(&node.name);
    let mut arrivals = BTreeMap::<_, Vec<_>>::new();
    for placement in plan.placements.iter().chain(plan.disruptions.iter().flat_map(|d| &d.placements)) {
        arrivals.entry(&placement.node).or_default().extend(placement.pods.iter().map(|a| &a.pod));
    }
    let mut names: BTreeSet<_> = snapshot.nodes.iter().map(|node| node.name.clone()).collect();
    let mut next = Snapshot { nodes: Vec::new(), pending: Vec::new(), ..snapshot.clone() };

    for node in snapshot.nodes.iter().filter(|node| !goes(node)) {
        let planned = arrivals.remove(&node.name).unwrap_or_default();
        if planned.is_empty() && node.expected.is_empty() {
            next.nodes.push(node.clone());
            continue;
        }
        let pods: Vec<_> = node.pods.iter().cloned().chain(real(node.expected.iter().chain(planned))).collect();
        next.nodes.push(Arc::new(Node { pods: pods.into(), expected: Vec::new(), ..(**node).clone() }));
    }
    for claim in plan.all_claims() {
        let is_expected = |m: &Instance| m.price == claim.expected.price && m.carries(&claim.expected.labels);
        let mut narrowed = claim.clone();
        narrowed.requirements.require(keys::INSTANCE_TYPE, Requirement::one_of([claim.expected.instance_type.clone()]));
        let Some(instance) = instance::options(snapshot, &narrowed).into_iter().find(is_expected) else { continue };
        if let Some(reservation) = &instance.reservation {
            take_slot(&mut next, &reservation.id);
        }
        let mut name = claim.name.to_string();
        while !names.insert(name.as_str().into()) {
            name.push('x');
        }
        if let Some(devices) = &mut next.devices {
            Arc::make_mut(devices).nodes.insert(name.as_str().into(), instance.inventory.clone());
        }
        let mut node = launched(snapshot, name.into(), claim, instance);
        // No time passes here, and the controller's cooldown outlasts the later moves that are to fill it.
        let is_for_merge =
            plan.disruptions.iter().any(|it| it.final_saving.is_some() && it.replacements.contains(claim));
        if let Some(claim) = node.claim.as_mut().filter(|_| is_for_merge) {
            claim.cooldown = Some(Cooldown { until: Timestamp::MAX, cause: CooldownCause::Replacement });
        }
        next.nodes.push(Arc::new(node));
    }

    let mut known: BTreeSet<_> = next.nodes.iter().flat_map(|node| node.pods.iter()).map(|p| p.uid.clone()).collect();
    let evicted = snapshot.nodes.iter().filter(|node| goes(node)).flat_map(|node| node.pods.iter());
    let unbound = snapshot.pending.iter().chain(evicted.filter(|pod| pod.is_reschedulable()));
    next.pending = unbound.filter(|pod| known.insert(pod.uid.clone())).map(recreated).collect();
    next
}

fn real<'a>(pods: impl Iterator<Item = &'a Arc<Pod>>) -> impl Iterator<Item = Arc<Pod>> {
    pods.filter(|pod| pod.role != Role::Placeholder).map(recreated).map(without_gpu_groups)
}

/// Drops the labels that name GPUs of the pod's old node.
fn without_gpu_groups(mut pod: Arc<Pod>) -> Arc<Pod> {
    if pod.gpu_groups().next().is_some() {
        Arc::make_mut(&mut Arc::make_mut(&mut pod).labels).retain(|key, _| !key.starts_with(keys::GPU_GROUP));
    }
    pod
}

fn launched(snapshot: &Snapshot, name: Text, claim: &NewClaim, mut instance: Instance) -> Node {
    instance.labels.insert(keys::HOSTNAME.into(), name.clone());
    instance.labels.remove(keys::STARTING);
    let daemons = instance.daemons.iter().map(|daemon| {
        let owner = Owner { kind: "DaemonSet".into(), namespace: daemon.namespace.clone(), name: daemon.name.clone() };
        Arc::new(Pod {
            namespace: daemon.namespace.clone(),
            name: format!("{}-{name}", daemon.name).into(),
            uid: format!("{}/{}-{name}", daemon.namespace, daemon.name).into(),
            labels: daemon.labels.clone(),
            shape: daemon.shape.clone(),
            role: Role::Daemon,
            owner: Some(Arc::new(owner)),
            ..Pod::default()
        })
    });
    let pods: Vec<_> = daemons.chain(real(assigned(std::slice::from_ref(claim), &[]))).collect();
    let long_ago = Some(Timestamp::UNIX_EPOCH);
    Node {
        labels: instance.labels,
        taints: instance.taints,
        allocatable: instance.allocatable,
        capacity: instance.capacity,
        volume_limits: instance.volume_limits,
        features: snapshot.pool(&claim.pool).and_then(|pool| pool.features.clone()),
        price: Some(instance.price),
        on_demand: instance.on_demand,
        ready: true,
        claim: Some(Claim {
            name: name.clone(),
            pool: Some(claim.pool.clone()),
            registered: long_ago,
            quiet_since: long_ago,
            ..Claim::default()
        }),
        pods: pods.into(),
        name,
        ..Node::default()
    }
}

fn take_slot(snapshot: &mut Snapshot, id: &Text) {
    for pool in &mut snapshot.pools {
        let types = &mut Arc::make_mut(&mut Arc::make_mut(pool).catalog).types;
        for offering in types.iter_mut().flat_map(|instance_type| &mut instance_type.offerings) {
            if let Some(reservation) = offering.reservation.as_mut().filter(|reservation| reservation.id == *id) {
                reservation.remaining = reservation.remaining.saturating_sub(1);
                offering.available &= reservation.remaining > 0;
            }
        }
    }
}
