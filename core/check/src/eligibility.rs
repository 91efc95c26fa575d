//! Which nodes may be removed, and which must be.

use joiner_model::{
    Claim, ConsolidationPolicy, CooldownCause, Disruption, DisruptionReason, Inputs, KeepReason, Node, Plan, Pod, Pool,
    Snapshot, Stage, Timestamp,
};

use crate::Fault;
use crate::accounting::pdbs_of;
use crate::fault::fault;

pub(crate) fn pool_of<'a>(snapshot: &'a Snapshot, node: &Node) -> Option<&'a Pool> {
    snapshot.pool(node.pool()?)
}

pub(crate) fn is_empty(node: &Node) -> bool {
    !node.pods.iter().any(|pod| pod.is_reschedulable())
}

pub(crate) fn is_bare(pod: &Pod) -> bool {
    pod.is_reschedulable() && pod.is_evictable() && pod.owner.is_none() && !pod.safe_to_evict
}

pub(crate) fn is_nominated(node: &Node, claim: &Claim, now: Timestamp) -> bool {
    !node.expected.is_empty() || claim.nominated_until.is_some_and(|until| now < until)
}

/// Whether `consolidateAfter` is still running.
pub(crate) fn is_too_recent(pool: &Pool, claim: &Claim, now: Timestamp) -> bool {
    let waited = now.duration_since(claim.quiet_since.unwrap_or(claim.created));
    pool.disruption.consolidate_after.is_some_and(|after| waited < after)
}

pub(crate) fn pdb_blocks(snapshot: &Snapshot, pod: &Pod) -> bool {
    pod.answers_to_pdbs()
        && match pdbs_of(snapshot, pod).as_slice() {
            [] => false,
            [only] if only.is_met && !only.never_allows && (pod.detached || snapshot.is_replaced_first(pod)) => false,
            [only] => only.disruptions_allowed == 0 && !(only.allows_unready && pod.unready),
            _ => true,
        }
}

/// Whether the pod's PDB would stop a drain while a ReadWriteOnce volume that the pod shares is still on the node.
pub(crate) fn pdb_strands_volume(snapshot: &Snapshot, node: &Node, pod: &Pod) -> bool {
    let sharers =
        node.pods.iter().filter(|it| it.single_node_claims.iter().any(|c| pod.single_node_claims.contains(c)));
    pod.answers_to_pdbs()
        && pdbs_of(snapshot, pod).iter().any(|pdb| {
            let covered =
                sharers.clone().filter(|it| it.answers_to_pdbs() && pdb.pods.matches(&it.namespace, &it.labels));
            covered.filter(|it| !(pdb.allows_unready && it.unready)).count() > pdb.disruptions_allowed as usize
        })
}

/// Whether a move may replace it for expiry, which never starts in the first half of its life.
pub(crate) fn is_aging(claim: &Claim, now: Timestamp) -> bool {
    claim.expires.is_some_and(|expires| now.duration_until(expires) <= now.duration_since(claim.created))
}

/// Whether something protects a node that is not Ready. The feature gate `NodeRepair` overrides this.
fn is_protected_while_unready(snapshot: &Snapshot, node: &Node, claim: &Claim, now: Timestamp) -> bool {
    claim.unready_since.is_some()
        && (node.protected_by().is_some()
            || node.pods.iter().any(|pod| pod.protection.is_active(now))
            || snapshot.local_volumes.contains_key(&node.name))
}

fn is_beyond_repair(snapshot: &Snapshot, inputs: &Inputs, node: &Node, claim: &Claim) -> bool {
    let is_dead = claim.unready_since.is_some_and(|since| inputs.now.duration_since(since).as_mins() >= 30);
    let is_faulty = claim.unhealthy.as_ref().is_some_and(|unhealthy| unhealthy.repair_at <= inputs.now);
    ((inputs.node_repair && is_faulty) || (is_dead && !is_protected_while_unready(snapshot, node, claim, inputs.now)))
        && !too_many_unhealthy(snapshot, node)
}

pub(crate) fn is_unhealthy(claim: &Claim) -> bool {
    claim.unhealthy.is_some() || claim.unready_since.is_some()
}

fn never_initialized(node: &Node, claim: &Claim, inputs: &Inputs) -> bool {
    node.stage == Stage::Registered
        && node.protected_by().is_none()
        && is_empty(node)
        && claim.registered.is_some_and(|since| inputs.now.duration_since(since) >= inputs.initialization_timeout)
}

/// Repair stops when more than a fifth of the pool's nodes, or of the cluster's, are unhealthy.
pub(crate) fn too_many_unhealthy(snapshot: &Snapshot, node: &Node) -> bool {
    [node.pool(), None].into_iter().any(|pool| {
        let peers: Vec<_> = snapshot.nodes.iter().filter(|peer| pool.is_none() || peer.pool() == pool).collect();
        let unhealthy = peers.iter().filter(|peer| peer.claim.as_ref().is_some_and(is_unhealthy));
        unhealthy.count() > peers.iter().filter(|peer| peer.stage >= Stage::Registered).count().div_ceil(5)
    })
}

pub(crate) fn violation(snapshot: &Snapshot, inputs: &Inputs, disruption: &Disruption, node: &Node) -> Option<Fault> {
    let (name, reason, now) = (&node.name, disruption.reason, inputs.now);
    let refuse = |problem: &str| Some(fault!(Eligibility, "node {name} goes as {reason:?}, but {problem}"));
    let Some(claim) = node.claim.as_ref().filter(|_| !node.leaving) else {
        return refuse("is unmanaged or already leaving");
    };
    let pool = pool_of(snapshot, node);
    if !reason.is_voluntary() {
        let is_due = match reason {
            DisruptionReason::NeverInitialized => never_initialized(node, claim, inputs),
            DisruptionReason::Unhealthy => is_beyond_repair(snapshot, inputs, node, claim),
            _ => pool.is_some_and(|pool| pool.replicas.is_some()),
        };
        return if is_due { None } else { refuse("is not due") };
    }
    let expired = reason == DisruptionReason::Expired;
    if expired && node.is_overdue(now) {
        return None;
    }

    let Some(pool) = pool.filter(|pool| !pool.catalog.types.is_empty()) else { return refuse("has no pool") };
    if node.protected_by().is_some() {
        return Some(fault!(DoNotDisrupt, "node {name} is annotated do-not-disrupt"));
    }
    let is_out_of_date = claim.drift.as_ref().is_some_and(|drift| drift.is_of_template());
    if !(reason == DisruptionReason::Drifted && is_out_of_date && claim.has_termination_grace_period) {
        if let Some(pod) = node.pods.iter().find(|pod| pod.is_protected(now)) {
            return Some(fault!(DoNotDisrupt, "node {name} runs pod {pod}, which is annotated do-not-disrupt"));
        }
        if let Some(pod) =
            node.pods.iter().find(|pod| pdb_blocks(snapshot, pod) || pdb_strands_volume(snapshot, node, pod))
        {
            return Some(fault!(Pdb, "node {name} runs pod {pod}, which its PDBs protect"));
        }
        if is_protected_while_unready(snapshot, node, claim, now) {
            return refuse("is not Ready, and holds something that is protected");
        }
    }
    let consolidated = !expired && reason != DisruptionReason::Drifted;
    let (drifted, repacked) = (reason == DisruptionReason::Drifted, reason == DisruptionReason::Underutilized);
    let in_cooldown = claim.cooldown.is_some_and(|cooldown| {
        now < cooldown.until
            && match cooldown.cause {
                CooldownCause::Replacement => repacked && !disruption.replacements.is_empty(),
                CooldownCause::Overflow => repacked,
                CooldownCause::FailedMove => repacked || !consolidated,
            }
    });
    let in_rollout = |pod: &Pod| {
        pod.is_reschedulable() && pod.owner.as_ref().is_some_and(|owner| snapshot.rolling_out.contains(owner))
    };
    let problems = [
        (node.stage != Stage::Initialized, "is not initialised"),
        (is_nominated(node, claim, now), "is expecting pods"),
        (in_cooldown, "is paused"),
        (expired && !is_aging(claim, now), "is not due"),
        (drifted && claim.drift.is_none(), "has not drifted"),
        (consolidated && pool.replicas.is_some(), "is static"),
        (consolidated && pool.disruption.consolidate_after.is_none(), "its consolidateAfter is Never"),
        (consolidated && is_too_recent(pool, claim, now), "its consolidateAfter has not passed"),
        (reason == DisruptionReason::Empty && !is_empty(node), "is not empty"),
        (repacked && pool.disruption.consolidation == ConsolidationPolicy::WhenEmpty, "its policy is WhenEmpty"),
        (repacked && node.price.is_none(), "has no known price"),
        (repacked && node.pods.iter().any(|pod| is_bare(pod)), "runs a pod that nothing would create again"),
        (
            repacked && node.pods.iter().any(|pod| pod.needs_scarce_storage && pod.is_reschedulable()),
            "runs a pod whose ephemeral volume may find no storage",
        ),
        (repacked && node.pods.iter().any(|pod| in_rollout(pod)), "runs a workload in mid-rollout"),
    ];
    refuse(problems.into_iter().find(|(applies, _)| *applies)?.1)
}

fn may_delay_expiry(snapshot: &Snapshot, plan: &Plan, node: &Node, why: &KeepReason) -> bool {
    match why {
        KeepReason::Budget { .. } | KeepReason::BadSchedule { .. } => snapshot.nodes.iter().any(|other| {
            other.pool() == node.pool()
                && (other.leaving || plan.disruptions.iter().any(|it| it.nodes.contains(&other.name)))
        }),
        KeepReason::NotInitialized => node.stage < Stage::Registered,
        KeepReason::Pdb { .. } | KeepReason::SeveralPdbs { .. } | KeepReason::SharedVolumePdb { .. } => false,
        KeepReason::NodeDoNotDisrupt { .. } | KeepReason::PodDoNotDisrupt { .. } => !node.ready,
        _ => {
            why.is_blocked() || matches!(why, KeepReason::Paused { .. } | KeepReason::Receiving | KeepReason::OtherMove)
        }
    }
}

/// Deletions that the plan should have made, and surplus that it should not.
pub(crate) fn overdue(snapshot: &Snapshot, inputs: &Inputs, plan: &Plan) -> Vec<Fault> {
    let reason_for = |node: &Node| plan.disruptions.iter().find(|d| d.nodes.contains(&node.name)).map(|d| d.reason);
    let present = || snapshot.nodes.iter().filter(|node| !node.leaving);
    let mut faults = Vec::new();
    for (node, claim) in present().filter_map(|node| Some((node, node.claim.as_ref()?))) {
        if never_initialized(node, claim, inputs) && reason_for(node).is_none() {
            faults.push(fault!(Overdue, "node {} never initialised, and stays", node.name));
        }
        let why = plan.kept.iter().find(|kept| kept.node == node.name).map(|kept| &kept.reason);
        if let Some(why) = why.filter(|why| node.is_overdue(inputs.now) && !may_delay_expiry(snapshot, plan, node, why))
        {
            faults.push(fault!(Overdue, "node {} has expired, and stays because it {why}", node.name));
        }
    }
    for (pool, replicas) in snapshot.pools.iter().filter_map(|pool| Some((pool, pool.replicas? as usize))) {
        let reasons: Vec<_> = present().filter(|n| n.pool() == Some(&pool.name)).map(|n| reason_for(n)).collect();
        let left = reasons.iter().filter(|fate| fate.is_none_or(DisruptionReason::is_voluntary)).count();
        let too_many = left > replicas && pool.unusable.is_none();
        if too_many || (left < replicas && reasons.contains(&Some(DisruptionReason::Surplus))) {
            faults.push(fault!(Replicas, "pool {} is left with {left} nodes, not {replicas}", pool.name));
        }
    }
    faults
}
