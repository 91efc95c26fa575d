use std::collections::BTreeSet;

use joiner_check::apply;
use joiner_model::DisruptionReason::{self, Drifted, Empty, Expired, Underutilized};
use joiner_model::{Inputs, MoveStage, Node, Plan, Snapshot, Text, Timestamp, keys};
use joiner_planner::{plan, replan, validate};
use joiner_test::describe;

use crate::cluster::{growing, scaled_down, shrinking};
use crate::{Failure, Verdict, audited_plan, for_each_case, reordered, same};

#[test]
fn every_plan_passes_the_audit() {
    for_each_case(500, shrinking, |snapshot, inputs| audited_plan(snapshot, inputs).map(drop));
}

#[test]
fn moves_leave_room_for_pending_pods() {
    for_each_case(300, growing, |snapshot, inputs| audited_plan(snapshot, inputs).map(drop));
}

#[test]
fn reordering_pods_nodes_and_pools_changes_nothing() {
    for_each_case(150, shrinking, |snapshot, inputs| {
        same(&plan(snapshot, inputs), &plan(&reordered(snapshot), inputs))
    });
}

#[test]
fn a_move_still_holds_when_nothing_has_changed() {
    for_each_case(150, shrinking, |snapshot, inputs| {
        let plan = plan(snapshot, inputs);
        let moves: Vec<_> = plan.disruptions.iter().filter(|d| d.reason.is_voluntary()).cloned().collect();
        let verdicts = replan(snapshot, inputs, &moves);
        let mut all = moves.iter().chain(verdicts.iter().flatten());
        if let Some(violation) = all.find_map(|it| validate(snapshot, inputs, it, MoveStage::Commit).err()) {
            return Err(Failure("Invalid".into(), format!("{}\n--\n{violation}", describe::plan(&plan))));
        }
        if verdicts.len() == moves.len() && verdicts.iter().all(Result::is_ok) {
            return Ok(());
        }
        let refusals: Vec<_> = verdicts.into_iter().filter_map(Result::err).collect();
        Err(Failure("Dropped".into(), format!("{}\n--\n{refusals:?}", describe::plan(&plan))))
    });
}

/// Which machines run which pods, whatever the nodes are called.
fn state(snapshot: &Snapshot) -> Vec<String> {
    let machine = |node: &Node| {
        let kind = [keys::NODE_POOL, keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE].map(|key| node.label(key));
        let pods: BTreeSet<_> = node.pods.iter().filter(|pod| pod.is_reschedulable()).map(|pod| &pod.uid).collect();
        // What makes a node worth replacing with its twin.
        let age = node.claim.as_ref().map(|claim| claim.created);
        format!("{kind:?} {pods:?} {age:?} {}", node.leaving)
    };
    let mut machines: Vec<_> = snapshot.nodes.iter().map(|node| machine(node)).collect();
    machines.sort();
    machines
}

/// Static pools replace nodes without asking where the pods go, and a grace period or expiry overrides what pins a pod.
fn keeps_every_place(before: &Snapshot, plan: &Plan, after: &Snapshot, now: Timestamp) -> Verdict {
    let is_overdue = |node: &Node| node.is_overdue(now);
    let is_simulated = |reason, node: &Node| {
        let is_static = before.pools.iter().any(|pool| Some(&pool.name) == node.pool() && pool.replicas.is_some());
        let has_grace = node.claim.as_ref().is_some_and(|claim| claim.has_termination_grace_period);
        DisruptionReason::is_voluntary(reason)
            && !is_static
            && !(reason == Drifted && has_grace || reason == Expired && is_overdue(node))
    };
    let removed =
        |node: &Node| plan.disruptions.iter().any(|d| d.nodes.contains(&node.name) && is_simulated(d.reason, node));
    let moved = before.nodes.iter().filter(|node| removed(node)).flat_map(|node| node.pods.iter());
    let pending: BTreeSet<&Text> = after.pending.iter().map(|pod| &pod.uid).collect();
    match moved.into_iter().find(|pod| pending.contains(&pod.uid)) {
        Some(pod) => Err(Failure("Stranded".into(), format!("{}\n--\n{pod} has no node", describe::plan(plan)))),
        None => Ok(()),
    }
}

/// Budgets hold because each step is audited.
pub(crate) fn comes_to_rest(snapshot: &Snapshot, inputs: &Inputs) -> Verdict {
    const ROUNDS: usize = 100;
    let (mut cluster, mut seen, mut history) = (snapshot.clone(), BTreeSet::new(), String::new());
    for round in 0..ROUNDS {
        let in_round = |Failure(kind, details)| Failure(kind, format!("{history}round {round}:\n{details}"));
        let plan = audited_plan(&cluster, inputs).map_err(in_round)?;
        let next = apply(&cluster, &plan);
        if plan.claims.is_empty() && plan.disruptions.is_empty() && state(&next) == state(&cluster) {
            return Ok(());
        }
        keeps_every_place(&cluster, &plan, &next, inputs.now).map_err(in_round)?;
        history += &format!("round {round}:\n{}\n", describe::plan(&plan));
        if !seen.insert(state(&cluster)) {
            return Err(Failure("Cycle".into(), history));
        }
        cluster = next;
    }
    Err(Failure("Restless".into(), history))
}

#[test]
fn any_cluster_comes_to_rest_within_budgets_with_no_pod_stranded_and_no_state_repeated() {
    for_each_case(200, shrinking, comes_to_rest);
}

#[test]
fn a_cluster_that_has_scaled_down_comes_to_rest_likewise() {
    for_each_case(200, scaled_down, comes_to_rest);
}

/// Otherwise the tests above could pass by moving nothing.
#[test]
fn the_generated_clusters_call_for_every_sort_of_move() {
    let cases = (0..150).flat_map(|seed| [shrinking(seed), scaled_down(seed)]);
    let moves = cases.flat_map(|case| plan(&case.snapshot, &case.inputs).disruptions);
    let sorts: BTreeSet<_> = moves.map(|d| (d.reason, d.nodes.len() > 1, !d.replacements.is_empty())).collect();
    let mut wanted =
        vec![(Empty, true, false), (Drifted, false, true), (Drifted, false, false), (Expired, false, false)];
    wanted
        .extend([(true, true), (false, true), (false, false)].map(|(many, replaced)| (Underutilized, many, replaced)));
    assert!(wanted.iter().all(|sort| sorts.contains(sort)), "{sorts:?}");
}
