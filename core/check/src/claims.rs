//! Checks each NodeClaim against its pool, and all of them together against limits and reservations.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{Amount, Inputs, MinValuesPolicy, NewClaim, Pool, Resources, Snapshot, Text, keys};

use crate::Fault;
use crate::cluster::Cluster;
use crate::fault::fault;
use crate::instance::{self, Instance};
use crate::node::NodeInfo;

const MAX_TYPES: u32 = 600;

pub(crate) fn audit(snapshot: &Snapshot, inputs: &Inputs, claim: &NewClaim) -> Vec<Fault> {
    let name = &claim.name;
    let Some(pool) = snapshot.pool(&claim.pool).filter(|pool| pool.unusable.is_none()) else {
        return vec![fault!(Pool, "claim {name} is for pool {}, which is unknown or unusable", claim.pool)];
    };
    let options = instance::options(snapshot, claim);
    if options.is_empty() {
        return vec![fault!(Pool, "claim {name} admits no available offering")];
    }
    let mut faults = Vec::new();
    let labelled = pool.labels.iter().all(|(key, value)| claim.labels.get(key) == Some(value))
        && claim.labels.get(keys::NODE_POOL) == Some(&pool.name);
    if !labelled {
        faults.push(fault!(Pool, "claim {name} lacks a label of its pool"));
    }
    if let Some(excluded) = options.iter().find(|m| !pool.requirements.matches(&m.labels) || !m.carries(&claim.labels))
    {
        faults.push(fault!(Pool, "claim {name} admits {}, which its pool or labels exclude", excluded.describe()));
    }
    if let Some(assignment) = claim.pods.iter().find(|assignment| assignment.pod.obstacle.is_some()) {
        faults.push(fault!(Accounting, "claim {name} is for pod {}, which no node may be planned for", assignment.pod));
    }
    faults.extend(expectation(pool, claim, &options));
    if pool.replicas.is_none() {
        faults.extend(figures(claim, &options));
        faults.extend(min_values(inputs, pool, claim, &options));
    }
    faults
}

fn expectation(pool: &Pool, claim: &NewClaim, options: &[Instance]) -> Option<Fault> {
    let (name, expected) = (&claim.name, &claim.expected);
    let is_expected = |instance: &&Instance| {
        instance.label(keys::INSTANCE_TYPE) == Some(&expected.instance_type)
            && instance.carries(&expected.labels)
            && instance.price == expected.price
            && instance.allocatable == expected.allocatable
    };
    let Some(instance) = options.iter().find(is_expected) else {
        return Some(fault!(Claim, "claim {name} expects {expected:?}, which is none of its options"));
    };
    // A static pool's claims all admit a reservation, and only so many of them can expect it.
    // They also admit specialized types, which the launch passes over.
    let is_specialized = |instance: &Instance| {
        let name = instance.label(keys::INSTANCE_TYPE).unwrap_or_default();
        pool.min_values.is_empty() && pool.catalog.specialized_types.contains(name)
    };
    let is_passed_over =
        |rival: &Instance| rival.reservation.is_some() || (is_specialized(rival) && !is_specialized(instance));
    let rival = options.iter().find(|rival| pool.replicas.is_none() || !is_passed_over(rival));
    if let Some(cheaper) = rival.filter(|rival| rival.price < instance.price) {
        return Some(fault!(Claim, "claim {name} expects {}; {} is cheaper", instance.describe(), cheaper.describe()));
    }
    let (stated, overhead) = (&expected.daemon_overhead, instance.daemon_overhead());
    (*stated != overhead).then(|| fault!(Claim, "claim {name} expects daemons to take {stated:?}, not {overhead:?}"))
}

fn figures(claim: &NewClaim, options: &[Instance]) -> Vec<Fault> {
    let mut pods = instance::total(claim.pods.iter().map(|assignment| &assignment.pod.shape.requests));
    // A node for shares of a GPU must wait for its device plugin too.
    if claim.pods.iter().flat_map(|assignment| &assignment.pod.shape.devices).any(|need| need.share.is_some()) {
        pods.set(keys::NVIDIA_GPU, pods.get(keys::NVIDIA_GPU).max(1));
    }
    let requests_fit =
        |instance: &Instance| claim.requests.fits_in(&instance::total([&pods, &instance.daemon_overhead()]));
    let is_mapped = |name: &Text| options.iter().any(|instance| instance.inventory.mapped.contains_key(name));
    let statements = [
        (!claim.pods.is_empty(), "has no pod"),
        (claim.requirements.get(keys::HOSTNAME).is_none(), "requires a hostname"),
        (claim.requirements.get(keys::INSTANCE_TYPE).is_some_and(|r| r.listed().is_some()), "lists no types"),
        (instance::distinct_values(options, keys::INSTANCE_TYPE) <= MAX_TYPES, "lists too many types"),
        (
            pods.iter().all(|(name, amount)| is_mapped(name) || amount <= claim.requests.get(name)),
            "requests less than its pods do",
        ),
        (claim.requests.iter().all(|(name, _)| !is_mapped(name)), "requests a resource that its node may never show"),
        (
            options.iter().all(|instance| crate::devices::names_its_drivers(claim, instance)),
            "does not wait for a driver",
        ),
        (options.iter().all(requests_fit), "requests more than its pods and the least daemon overhead"),
        (claim.largest_capacity == largest_capacity(options), "misstates its largest capacity"),
        (claim.price_overlaid == options.iter().any(|m| m.price_overlaid), "misstates its price overlays"),
        (claim.capacity_overlaid == options.iter().any(|m| m.capacity_overlaid), "misstates its capacity overlays"),
    ];
    let broken = statements.into_iter().filter(|(holds, _)| !holds);
    broken.map(|(_, problem)| fault!(Claim, "claim {} {problem}", claim.name)).collect()
}

fn min_values(inputs: &Inputs, pool: &Pool, claim: &NewClaim, options: &[Instance]) -> Option<Fault> {
    let may_relax = inputs.min_values_policy == MinValuesPolicy::BestEffort && claim.min_values_relaxed;
    // A reservation or a commitment may have only one type. A custom label is fixed on every claim.
    let is_reserved = claim.commitment.is_some() || options.iter().all(|instance| instance.reservation.is_some());
    let asks = pool.min_values.iter().filter(|(key, _)| !is_reserved && instance::is_provided(pool, key));
    asks.into_iter().find_map(|(key, &asked)| {
        let (found, written) =
            (instance::distinct_values(options, key), claim.min_values.get(key).copied().unwrap_or(0));
        (found < written || (written < asked && !may_relax)).then(|| {
            let name = &claim.name;
            fault!(MinValues, "claim {name} has {found} values of {key} and promises {written}; its pool asks {asked}")
        })
    })
}

fn largest_capacity(instances: &[Instance]) -> Resources {
    let mut largest = Resources::default();
    for (resource, amount) in instances.iter().flat_map(|instance| instance.capacity.iter()) {
        largest.set(resource.clone(), amount.max(largest.get(resource)));
    }
    largest
}

fn nodes_of<'w>(cluster: &'w Cluster<'_>, pool: &'w Pool) -> impl Iterator<Item = &'w NodeInfo> {
    cluster.nodes.iter().map(|node| &*node.info).filter(|info| info.pool.as_ref() == Some(&pool.name))
}

/// The first limit that the pool could pass, if each new node is the largest that it may be.
pub(crate) fn passed_limit(cluster: &Cluster<'_>, pool: &Pool) -> Option<Fault> {
    let mut usage = Resources::default();
    for info in nodes_of(cluster, pool) {
        let mut capacity = largest_capacity(&info.instances);
        capacity.set(keys::NODES, 1);
        capacity
            .set(keys::HOURLY_COST, info.instances.iter().map(|it| it.price.billionths() / 1000).max().unwrap_or(0));
        usage.add(&capacity);
    }
    let (resource, limit) = pool.limits.iter().find(|(resource, limit)| usage.get(resource) > **limit)?;
    let (used, limit) = (Amount(resource, usage.get(resource)), Amount(resource, *limit));
    Some(fault!(Limit, "pool {} could reach {used} {resource}, past its limit of {limit}", pool.name))
}

/// The first quota that these claims could pass, whichever options the cloud picks.
fn passed_quota(snapshot: &Snapshot, claims: &[NewClaim]) -> Option<Fault> {
    let mut limits = snapshot.quotas.iter().flat_map(|quota| quota.limits.iter().map(move |limit| (quota, limit)));
    limits.find_map(|(quota, (resource, limit))| {
        let most = |claim| {
            let selected =
                instance::options(snapshot, claim).into_iter().filter(|it| quota.selector.matches(&it.labels));
            selected.map(|it| joiner_model::amount_of_node(resource, &it.capacity, it.price)).max()
        };
        let total = claims.iter().filter_map(most).reduce(|a, b| a + b).filter(|added| *added > 0)?
            + quota.used(snapshot, resource);
        (total > *limit)
            .then(|| fault!(Limit, "quota {} could reach {} {resource}", quota.name, Amount(resource, total)))
    })
}

/// Each new node holds a slot in every reservation that it admits.
pub(crate) fn overbooked_reservation(cluster: &Cluster<'_>) -> Option<Fault> {
    let mut held: BTreeMap<&Text, u32> = BTreeMap::new();
    for node in &cluster.nodes {
        let ids: BTreeSet<_> = node.info.instances.iter().filter_map(|m| Some(&m.reservation.as_ref()?.id)).collect();
        ids.into_iter().for_each(|id| *held.entry(id).or_default() += 1);
    }
    held.into_iter().find_map(|(id, claims)| {
        let offerings = cluster.snapshot.pools.iter().flat_map(|pool| &pool.catalog.types).flat_map(|t| &t.offerings);
        let reports = offerings.filter_map(|offering| offering.reservation.as_ref()).filter(|r| r.id == *id);
        let slots = reports.map(|reservation| reservation.remaining).min()?;
        (claims > slots)
            .then(|| fault!(Reservation, "{claims} claims could use reservation {id}, which has {slots} slots"))
    })
}

/// Checks limits and reservations, once `claims` have been added to the cluster.
pub(crate) fn audit_together(cluster: &Cluster<'_>, claims: &[NewClaim]) -> Vec<Fault> {
    let mut faults =
        Vec::from_iter(overbooked_reservation(cluster).into_iter().chain(passed_quota(cluster.snapshot, claims)));
    for pool in cluster.snapshot.pools.iter().filter(|pool| claims.iter().any(|claim| claim.pool == pool.name)) {
        faults.extend(if pool.replicas.is_some() { static_limit(cluster, pool) } else { passed_limit(cluster, pool) });
        let needs_features = |claim: &&NewClaim| claim.pods.iter().any(|a| !a.pod.shape.features.is_empty());
        let unverified = claims.iter().filter(|claim| claim.pool == pool.name).filter(needs_features).count();
        if pool.features.is_none() && pool.replicas.is_none() && unverified > 1 {
            faults.push(fault!(Feature, "{unverified} claims count on features that pool {} may not have", pool.name));
        }
    }
    faults
}

/// In a static pool, nodes on their way out still count.
fn static_limit(cluster: &Cluster<'_>, pool: &Pool) -> Option<Fault> {
    let existing = cluster.snapshot.nodes.iter().filter(|node| node.pool() == Some(&pool.name)).count();
    let nodes = existing + nodes_of(cluster, pool).filter(|info| info.is_new).count();
    let limit = *pool.limits.get(keys::NODES)?;
    (nodes as i64 > limit)
        .then(|| fault!(Limit, "pool {} would have {nodes} nodes, past its limit of {limit}", pool.name))
}
