//! Whether the plan missed a node, or a pool of higher weight, that a pod could have had.

use std::collections::BTreeSet;
use std::sync::Arc;

use joiner_model::{
    Assignment, Effect, GangOutcome, GangRefusal, Inputs, MinValuesPolicy, NewClaim, Plan, Pod, PodSelector, Pool,
    Refusal, Requirement, Shape, Snapshot, Supply, Text, Unplaced, Unschedulable, keys,
};

use crate::cluster::{self, Cluster, Step};
use crate::fault::fault;
use crate::instance::{self, Instance};
use crate::{Fault, claims, gangs};

/// A provisioning plan, before and after its pods bind.
pub(crate) struct Round<'a> {
    pub(crate) inputs: &'a Inputs,
    pub(crate) launched: Cluster<'a>,
    pub(crate) steps: Vec<Step<'a>>,
    pub(crate) settled: Cluster<'a>,
}

impl<'a> Round<'a> {
    pub(crate) fn new(mut cluster: Cluster<'a>, inputs: &'a Inputs, plan: &'a Plan, faults: &mut Vec<Fault>) -> Self {
        let steps = cluster.launch(&plan.claims, &plan.placements, faults);
        let mut settled = cluster.clone();
        faults.extend(settled.replay(&steps));
        Self { inputs, launched: cluster, steps, settled }
    }

    pub(crate) fn missed_placement(&self, unplaced: &Unplaced) -> Option<Fault> {
        let (pod, reason) = (&cluster::recreated(&unplaced.pod), &unplaced.reason);
        if pod.fits_nowhere()
            || spreads_with_daemons(self.settled.snapshot, pod)
            || is_confined(self.settled.snapshot, pod)
            || matches!(**reason, Unschedulable::Gang { .. })
        {
            return None;
        }
        let is_sure = |node: &usize| pod.shape.features.is_empty() || self.settled.nodes[*node].info.features.is_some();
        let mut nodes =
            (0..self.settled.nodes.len()).filter(is_sure).filter(|node| !self.would_lose_variety(pod, *node));
        if let Some(node) = nodes.find(|node| self.settled.violation(pod, *node).is_none()) {
            let name = &self.settled.nodes[node].info.name;
            return Some(fault!(MissedPlacement, "pod {pod} fits on {name}, yet it {reason}"));
        }
        self.settled.snapshot.pools.iter().find_map(|pool| {
            if let Some(options) = self.new_node_for(&self.settled, pool, pod) {
                let (instance, pool) = (options[0].describe(), &pool.name);
                return Some(fault!(
                    MissedPlacement,
                    "pod {pod} fits on a new {instance} of pool {pool}, yet: {reason}"
                ));
            }
            self.outranked(pool, unplaced)
        })
    }

    /// Whether a pool without limits could have held a refused gang. Only simple gangs with no placed member are
    /// checked.
    pub(crate) fn missed_gang(&self, GangOutcome { gang, result }: &GangOutcome, plan: &Plan) -> Option<Fault> {
        let (snapshot, root) = (self.settled.snapshot, &gang.root);
        let lacks_room = |why: &GangRefusal| matches!(why, GangRefusal::NoRoom { .. } | GangRefusal::NoDomain { .. });
        let why = result.as_ref().err().filter(|why| lacks_room(why))?;
        let made = snapshot.pending.iter().filter(|pod| gangs::is_virtual(snapshot, pod));
        let pods = plan.unschedulable.iter().map(|it| &it.pod).chain(made).filter(|pod| gang.has(pod));
        let pods: Vec<_> = pods.collect();
        let is_plain = gang.supply == Supply::Launch
            && (root.groups.is_empty() && root.topology_keys.len() <= 1 && root.domain.is_empty())
            && root.sets.iter().all(|set| set.booked.is_empty())
            && pods.len() as u64 == root.members.len() as u64 + root.virtual_count()
            && pods
                .iter()
                .all(|it| it.obstacle.is_none() && it.shape.features.is_empty() && !has_pod_rules(snapshot, it));
        for pool in snapshot.pools.iter().filter(|it| is_plain && it.limits.is_empty() && it.min_values.is_empty()) {
            let within = |key: &Text, value: &Text| {
                let mut pool = Pool::clone(pool);
                pool.requirements.require(key.clone(), Requirement::one_of([value.clone()]));
                pool.requirements.require(keys::CAPACITY_TYPE, Requirement::none_of([keys::RESERVED]));
                pool
            };
            let key = root.topology_keys.first().cloned().unwrap_or(keys::NODE_POOL.into());
            let offers = instance::offers(snapshot, pool, &Pod::default());
            let values = BTreeSet::from_iter(offers.iter().filter_map(|instance| instance.labels.get(&key)));
            let holds = |value| self.takes_all(self.settled.clone(), &within(&key, value), pods.iter().copied());
            if values.into_iter().find_map(holds).is_some() {
                return Some(fault!(MissedPlacement, "{gang} fits on new nodes of pool {}, yet it {why}", pool.name));
            }
        }
        None
    }

    /// A hard spread or affinity fixes the domain of the pods that it places or counts, which `minValues` may forbid.
    /// So may the one term that a claim takes from among a pod's alternatives.
    fn would_lose_variety(&self, pod: &Pod, node: usize) -> bool {
        let (snapshot, info) = (self.settled.snapshot, &self.settled.nodes[node].info);
        let pool = info.pool.as_ref().filter(|_| info.is_new).and_then(|pool| snapshot.pool(pool));
        let selects = |selector: &PodSelector| selector.matches(&pod.namespace, &pod.labels);
        let fixes_a_domain = |other: &Arc<Pod>| {
            let shape = &other.shape;
            let mut spreads = shape.spreads.iter().filter(|it| it.hard && &*it.key != keys::HOSTNAME);
            shape.affinity.iter().any(|term| &*term.key != keys::HOSTNAME && selects(&term.pods))
                || spreads.any(|it| other.uid == pod.uid || selects(&it.pods))
        };
        let has_alternatives = pod.shape.nodes.terms().len() > 1 || pod.shape.volume_nodes.terms().len() > 1;
        pool.is_some_and(|pool| !pool.min_values.is_empty())
            && (has_alternatives || snapshot.all_pods().any(fixes_a_domain))
    }

    /// Whether a limit stops the pod only because nodes were bought for pods of lower priority.
    fn outranked(&self, pool: &Pool, Unplaced { pod, reason }: &Unplaced) -> Option<Fault> {
        let Unschedulable::Refused(refusals) = &**reason else { return None };
        let at_limit = refusals.iter().any(|(name, why)| *name == pool.name && matches!(why, Refusal::Limit { .. }));
        if !at_limit || has_pod_rules(self.settled.snapshot, pod) {
            return None;
        }
        let mut cluster = self.settled.clone();
        // A gang goes at the priority of its most important member, and a booking before any.
        let goes_first =
            |p: &Arc<Pod>| p.shape.priority >= pod.shape.priority || gangs::gang_of(cluster.snapshot, p).is_some();
        cluster.nodes.retain(|node| !node.info.is_new || node.bound.iter().any(goes_first));
        self.new_node_for(&cluster, pool, pod)?;
        let pool = &pool.name;
        Some(fault!(Priority, "pod {pod} waits for the limit of pool {pool}, which pods of lower priority use up"))
    }

    /// Reports a NodeClaim whose pods could all have gone to a pool of higher weight.
    pub(crate) fn missed_heavier_pool(&self, claim: &NewClaim) -> Option<Fault> {
        let snapshot = self.settled.snapshot;
        let own = snapshot.pool(&claim.pool).filter(|pool| pool.replicas.is_none())?;
        let pods = || claim.pods.iter().map(|assignment| &assignment.pod);
        if claim.pods.is_empty()
            || pods()
                .any(|pod| has_preferences(&pod.shape) || has_pod_rules(snapshot, pod) || is_confined(snapshot, pod))
        {
            return None;
        }
        let mut cluster = self.settled.clone();
        cluster.nodes.retain(|node| !node.info.is_new || node.info.name != claim.name);
        let heavier = snapshot.pools.iter().find(|pool| {
            pool.weight > own.weight
                && pool.taints.iter().all(|taint| taint.effect != Effect::PreferNoSchedule)
                && self.takes_all(cluster.clone(), pool, pods()).is_some()
        })?;
        Some(fault!(Weight, "claim {} could be in the heavier pool {}", claim.name, heavier.name))
    }

    /// Whether new nodes of the pool could hold all the pods, within its limits.
    fn takes_all<'p>(
        &self,
        mut cluster: Cluster<'_>,
        pool: &Pool,
        pods: impl Iterator<Item = &'p Arc<Pod>>,
    ) -> Option<()> {
        let first = cluster.nodes.len();
        for pod in pods {
            let has_room = |node: &usize| pool.min_values.is_empty() && cluster.violation(pod, *node).is_none();
            let node = match (first..cluster.nodes.len()).find(has_room) {
                Some(node) => node,
                None => {
                    let options = self.new_node_for(&cluster, pool, pod)?;
                    cluster.add_new(&format!("a node for {pod}").into(), &pool.name, options)
                }
            };
            cluster.nodes[node].bound.push(pod.clone());
        }
        Some(())
    }

    /// The options of a node that the pool could add for the pod without breaking a planned pod's rules.
    fn new_node_for(&self, cluster: &Cluster<'_>, pool: &Pool, pod: &Arc<Pod>) -> Option<Vec<Instance>> {
        let takes_pod = |instance: &Instance| {
            let (cluster, node) = with_extra(cluster, pool, vec![instance.clone()]);
            let all = instance::total([&instance.daemon_overhead(), &pod.shape.requests]);
            all.fits_in(&instance.allocatable) && cluster.violation(pod, node).is_none()
        };
        let fitting: Vec<_> = launchable(cluster, pool, pod).into_iter().filter(takes_pod).collect();
        let strict = self.inputs.min_values_policy == MinValuesPolicy::Strict && !pool.min_values.is_empty();
        let options_around = |instance: &Instance| {
            if !strict {
                return Some(vec![instance.clone()]);
            }
            let alike = |other: &&Instance| {
                cluster.view(other).labels == cluster.view(instance).labels
                    && other.reservation.is_none()
                    && instance::same_custom_labels(pool, instance, other)
                    && pod.shape.nodes.terms().iter().any(|t| t.matches(&instance.labels) && t.matches(&other.labels))
                    && pod.shape.volume_nodes.terms().len() == 1
            };
            let options: Vec<_> = fitting.iter().filter(alike).cloned().collect();
            let is_varied = pool.min_values.iter().all(|(key, n)| instance::distinct_values(&options, key) >= *n);
            is_varied.then_some(options)
        };
        fitting.iter().filter_map(options_around).find(|options| self.is_harmless(pool, options.clone()))
    }

    /// A new node may bring a new domain, or daemon pods, which can break the rules of planned pods.
    pub(crate) fn is_harmless(&self, pool: &Pool, instances: Vec<Instance>) -> bool {
        let is_sensitive = |(_, Assignment { pod, .. }): &Step<'_>| {
            pod.shape.spreads.iter().any(|spread| spread.hard)
                || !pod.shape.affinity.is_empty()
                || (!pod.shape.anti_affinity.is_empty() && instances.iter().any(|it| !it.daemons.is_empty()))
                || instances.iter().flat_map(|it| &it.daemons).any(|daemon| !daemon.shape.anti_affinity.is_empty())
        };
        !self.steps.iter().any(is_sensitive)
            || with_extra(&self.launched, pool, instances).0.replay(&self.steps).is_empty()
    }
}

/// The instances that the pool could add to the cluster for the pod, within its limits and reservations.
pub(crate) fn launchable(cluster: &Cluster<'_>, pool: &Pool, pod: &Pod) -> Vec<Instance> {
    if pool.unusable.is_some() || pool.replicas.is_some() || (pool.features.is_none() && !pod.shape.features.is_empty())
    {
        return Vec::new();
    }
    if is_capped(cluster.snapshot, pool) {
        return Vec::new();
    }
    let mut instances = instance::offers(cluster.snapshot, pool, pod);
    instances.retain(|instance| {
        (pool.limits.is_empty() && instance.reservation.is_none()) || {
            let (cluster, _) = with_extra(cluster, pool, vec![instance.clone()]);
            claims::passed_limit(&cluster, pool).is_none() && claims::overbooked_reservation(&cluster).is_none()
        }
    });
    instances
}

fn with_extra<'a>(cluster: &Cluster<'a>, pool: &Pool, instances: Vec<Instance>) -> (Cluster<'a>, usize) {
    let mut cluster = cluster.clone();
    let node = cluster.add_new(&Text::from("one more node"), &pool.name, instances);
    (cluster, node)
}

/// Whether one of the pod's spreads over domains counts daemon pods. Each new node then changes the skew, so a plan may
/// miss a valid placement.
pub fn spreads_with_daemons(snapshot: &Snapshot, pod: &Pod) -> bool {
    let mut spreads = pod.shape.spreads.iter().filter(|spread| spread.hard && &*spread.key != keys::HOSTNAME);
    spreads.any(|spread| snapshot.daemons.iter().any(|daemon| spread.pods.matches(&daemon.namespace, &daemon.labels)))
}

/// Whether its gang may keep it to one domain.
fn is_confined(snapshot: &Snapshot, pod: &Pod) -> bool {
    gangs::gang_of(snapshot, pod).is_some_and(|gang| gang.root.all().iter().any(|it| !it.topology_keys.is_empty()))
}

/// Preferences and the order of required terms come before a pool's weight.
fn has_preferences(shape: &Shape) -> bool {
    shape.nodes.terms().len() > 1 || shape.volume_nodes.terms().len() > 1 || !shape.preferred_nodes.is_empty()
}

/// Whether the pod has topology rules, or another pod's select it.
fn has_pod_rules(snapshot: &Snapshot, pod: &Pod) -> bool {
    let selectors = |shape: &Shape| {
        let preferred = shape.preferred_affinity.iter().chain(&shape.preferred_anti_affinity).map(|p| &p.term);
        let terms = shape.affinity.iter().chain(&shape.anti_affinity).chain(preferred).map(|term| term.pods.clone());
        terms.chain(shape.spreads.iter().map(|spread| spread.pods.clone())).collect::<Vec<_>>()
    };
    let selects_it = |other: &Pod| selectors(&other.shape).iter().any(|it| it.matches(&pod.namespace, &pod.labels));
    !selectors(&pod.shape).is_empty()
        || !pod.single_node_claims.is_empty()
        || snapshot.all_pods().any(|it| selects_it(it))
}

/// Whether a quota or a share of spot may forbid a node that its limits allow.
fn is_capped(snapshot: &joiner_model::Snapshot, pool: &Pool) -> bool {
    !snapshot.quotas.is_empty() || pool.max_spot.is_some()
}
