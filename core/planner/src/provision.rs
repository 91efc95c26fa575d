//! One provisioning round: places the pending pods, and those of leaving nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_model::{
    HourlyCost, NewClaim, Placement, Plan, Pod, Role, Selector, SignedDuration, Snapshot, Text, Timestamp, Unplaced,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::blockers::Blockers;
use crate::claim::{Names, OptionLimits};
use crate::gang::GangRound;
use crate::ids::{HostId, PodId};
use crate::place::Scope;
use crate::place::state::SearchState;

/// A protected pod gets a node this long before its drain's deadline: enough for a boot and the pod's grace period.
const DEADLINE_LEAD: SignedDuration = SignedDuration::from_mins(5);

/// How often a round is planned again without the pods whose spread the new nodes' daemon pods would break.
const MAX_TRIES: u32 = 4;

/// The pods to place: pending ones, and those of leaving nodes. Sorted by name.
pub(crate) fn demand<'s>(
    snapshot: &'s Snapshot,
    blockers: &Blockers,
    successors: &'s Successors,
    now: Timestamp,
) -> Vec<&'s Arc<Pod>> {
    let staying = snapshot.nodes.iter().filter(|node| !node.leaving);
    let has_place: FxHashSet<&str> = staying.flat_map(|node| &node.expected).map(|pod| &*pod.uid).collect();
    let displaced = snapshot.nodes.iter().filter(|node| node.leaving).flat_map(|node| {
        let deadline = node.claim.as_ref().and_then(|claim| claim.deadline);
        let ends_soon = deadline.is_some_and(|deadline| now.duration_until(deadline) <= DEADLINE_LEAD);
        node.pods.iter().filter(move |pod| pod.is_reschedulable() && (ends_soon || !blockers.is_stuck(pod)))
    });
    let mut pods: Vec<_> = snapshot.pending.iter().chain(displaced.map(|pod| successors.of(pod))).collect();
    if !has_place.is_empty() {
        pods.retain(|pod| !has_place.contains(&*pod.uid));
    }
    sort_by_name(&mut pods);
    pods
}

/// By a bound pod's uid: its successor, if that will have other requests or preferences.
pub(crate) struct Successors(FxHashMap<Text, Arc<Pod>>);

impl Successors {
    pub(crate) fn new(snapshot: &Snapshot) -> Self {
        let has_defaults = !snapshot.defaulted_requests.is_empty();
        let nodes = snapshot.nodes.iter().filter(|node| has_defaults || node.pods.any_successor_differs());
        let successors = nodes.flat_map(|node| node.pods.iter().filter_map(|pod| snapshot.successor(node, pod)));
        Self(successors.map(|pod| (pod.uid.clone(), Arc::new(pod))).collect())
    }

    /// The pod to plan for in place of a bound one.
    pub(crate) fn of<'s>(&'s self, pod: &'s Arc<Pod>) -> &'s Arc<Pod> {
        self.0.get(&pod.uid).unwrap_or(pod)
    }
}

/// Whether it stands for a member that a gang does not have yet.
fn is_virtual(snapshot: &Snapshot, pod: &Pod) -> bool {
    pod.role == Role::Placeholder && snapshot.gangs.iter().any(|gang| pod.owner.as_deref() == Some(&gang.object))
}

pub(crate) fn sort_by_name(pods: &mut [&Arc<Pod>]) {
    pods.sort_by(|a, b| (&a.namespace, &a.name, &a.uid).cmp(&(&b.namespace, &b.name, &b.uid)));
}

impl SearchState<'_, '_> {
    /// Places the first `count` pods of the problem.
    pub(crate) fn provision(&mut self, count: usize, names: &mut Names) -> Plan {
        let (problem, snapshot) = (self.problem, self.problem.snapshot);
        let mut plan = Plan::default();
        let (mut wanted, blocked): (Vec<_>, Vec<_>) =
            (0..count).map(PodId::at).partition(|&pod| !problem.pods[pod].fits_nowhere());
        let starting = problem.nodes.selected(&Selector::starting());
        let receivers = Vec::from_iter(starting.zeroes().chain(starting.ones()).map(HostId::at));
        let effort = problem.inputs.effort.0;
        let scope = Scope { receivers: &receivers, cells: None, first_planned: 0, is_move: false, effort };
        let (mut start, mut unbalanced) = (self.checkpoint(), Vec::new());
        let (mut tries, mut runs) = (0, 0);
        let (round, unplaced) = loop {
            let mut round = GangRound::new(self, count, wanted.clone());
            let unplaced = round.place(self, scope);
            if snapshot.gangs.is_empty() {
                self.gather_harmed_pods(0);
                self.keep_replicas_apart(&start, scope);
                self.keep_a_replica_off_spot(0);
            }
            runs += 1;
            if self.tighten_spot_caps(&mut start, runs) {
                self.roll_back(start.clone());
                continue;
            }
            let broken: FxHashSet<_> = self.count_daemons(&start, &[]).into_iter().collect();
            tries += 1;
            // Leaving pods out may drop a node and break other pods' spread. In the end, whole classes wait.
            let classes: FxHashSet<_> = broken.iter().map(|&pod| problem.classes.of(pod)).collect();
            let waits = |pod: &mut PodId| {
                broken.contains(pod) || (tries > MAX_TRIES && classes.contains(&problem.classes.of(*pod)))
            };
            let before = unbalanced.len();
            unbalanced.extend(wanted.extract_if(.., waits));
            if unbalanced.len() == before {
                break (round, unplaced);
            }
            self.roll_back(start.clone());
        };
        let left_out = blocked.into_iter().chain(unbalanced).filter(|&pod| !is_virtual(snapshot, problem.pods[pod]));
        let report = |pod: PodId| Unplaced { pod: problem.pods[pod].clone(), reason: Arc::new(self.why_stuck(pod)) };
        plan.unschedulable = left_out.map(report).chain(unplaced).collect();

        self.top_up_commitments(0);
        plan.claims = self.write_claims(0, OptionLimits::default());
        self.written = self.planned.len();
        self.name(&mut plan.claims, names);
        plan.gangs = round.outcomes(self, &plan.claims);
        plan.placements = self.placements(0);
        let pools = problem.market.pools.iter().filter(|entry| entry.pool.unusable.is_none() && entry.has_no_types());
        plan.pools_without_types = pools.map(|entry| entry.pool.name.clone()).collect();
        plan.hourly_cost = hourly_cost(snapshot, &plan.claims);
        plan
    }

    pub(crate) fn name(&self, claims: &mut [NewClaim], names: &mut Names) {
        let is_taken = |name: &str| self.problem.hosts.binary_search_by(|host| (*host.node.name).cmp(name)).is_ok();
        claims.iter_mut().for_each(|claim| claim.name = names.next(&claim.pool, is_taken));
    }

    /// The placements on existing nodes, from the `first` on.
    pub(crate) fn placements(&self, first: usize) -> Vec<Placement> {
        let mut by_host = BTreeMap::<HostId, Vec<_>>::new();
        self.on_hosts[first..].iter().for_each(|(host, placed)| by_host.entry(*host).or_default().push(*placed));
        let placement = |(host, placements): (HostId, Vec<_>)| Placement {
            node: self.problem.hosts[host].node.name.clone(),
            pods: self.assignments(&placements),
        };
        by_host.into_iter().map(placement).collect()
    }
}

/// The bill now, and with the claims in place of the nodes that are leaving.
fn hourly_cost(snapshot: &Snapshot, claims: &[NewClaim]) -> HourlyCost {
    HourlyCost {
        before: snapshot.bill(|_| true, []),
        after: snapshot.bill(|node| !node.leaving, claims.iter().map(|claim| &claim.expected)),
    }
}
