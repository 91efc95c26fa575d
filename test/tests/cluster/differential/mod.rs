//! The real kube-scheduler and Eviction API judge plans for generated clusters.
//!
//! The scheduler must bind each planned pod to its planned node, and find no place for a pod that we called
//! unschedulable: on no existing or planned node, and on none that a pool could still launch. The API must allow each
//! eviction of a move, and refuse each that we say a PDB stops. `JOINER_DIFFERENTIAL_SEEDS=a..b` picks other seeds, and
//! `--nocapture` shows how much was judged.

mod case;
mod case_run;
mod control_plane;
mod extender;
mod fixtures;
mod moves;
mod pdbs;
mod pods;
mod storage;
mod terms;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use case_run::{CaseRun, Disagreement, Tally};
use control_plane::ControlPlane;
use joiner_model::{
    Assignment, Disruption, DisruptionReason, Inputs, KeepReason, Placement, Plan, Snapshot, Timestamp, Unplaced,
    Unschedulable,
};
use joiner_test::describe;
use joiner_test::random::seeds;

#[tokio::test]
async fn kube_scheduler_agrees_with_every_plan() -> Result<()> {
    assert!(judge_all(false).await?.bound > 0);
    Ok(())
}

#[tokio::test]
async fn kube_scheduler_and_the_eviction_api_agree_with_every_move() -> Result<()> {
    assert!(judge_all(true).await?.moves > 0);
    Ok(())
}

async fn judge_all(has_moves: bool) -> Result<Tally> {
    let mut control_plane = ControlPlane::start().await?;
    let (mut tally, mut failed) = (Tally::default(), Vec::new());
    for seed in seeds("JOINER_DIFFERENTIAL_SEEDS", 15, 40) {
        if tally.cases % 100 == 99 {
            println!("{tally:?}");
        }
        let mut case_run =
            CaseRun::open(&mut control_plane, seed, has_moves).await.with_context(|| format!("seed {seed}"))?;
        let audit = if has_moves { joiner_check::audit } else { joiner_check::audit_provisioning };
        let faults = audit(&case_run.snapshot, &case_run.inputs, &case_run.plan);
        let verdict = match case_run.judge(&mut tally).await.with_context(|| format!("seed {seed}"))? {
            Some(Disagreement::Refused(detail)) => format!("kube-scheduler refuses {detail}"),
            Some(Disagreement::Bindable(detail)) => format!("kube-scheduler could bind {detail}"),
            Some(Disagreement::Guarded(detail)) => format!("the API does not evict {detail}"),
            Some(Disagreement::Evictable(detail)) => format!("the API would evict {detail}"),
            None if faults.is_empty() => continue,
            None => "kube-scheduler agrees".into(),
        };
        let faults: String = faults.iter().map(|fault| format!("\nthe audit finds {fault}")).collect();
        println!("== seed {seed} ==\n{}\n--\n{verdict}{faults}\n", case_run.describe());
        failed.push(seed);
    }
    println!("{tally:?}");
    assert!(failed.is_empty(), "plans were wrong for the seeds {failed:?}");
    Ok(tally)
}

/// The audit is far quicker than a server, so it can judge many more cases.
#[test]
fn the_audit_agrees_with_every_plan() -> Result<()> {
    let mut failed = Vec::new();
    for (seed, has_moves) in seeds("JOINER_DIFFERENTIAL_SEEDS", 50, 150).flat_map(|it| [(it, false), (it, true)]) {
        let snapshot = case::Case::new(seed, has_moves).offline_snapshot()?;
        let inputs = Inputs { seed, now: Timestamp::UNIX_EPOCH, ..Inputs::default() };
        let plan = joiner_planner::plan(&snapshot, &inputs);
        if let Some(fault) = joiner_check::audit(&snapshot, &inputs, &plan).first() {
            let (snapshot, plan) = (describe::snapshot(&snapshot), describe::plan(&plan));
            println!("== seed {seed} ==\n{snapshot}\n--\n{plan}\n--\nthe audit finds {fault}\n");
            failed.push((seed, has_moves));
        }
    }
    assert_eq!(failed, []);
    Ok(())
}

/// Spoils a plan, if it is of the right sort.
type Sabotage = fn(&Snapshot, &mut Plan) -> Option<()>;

fn place_a_refused_pod(snapshot: &Snapshot, plan: &mut Plan) -> Option<()> {
    let node = snapshot.nodes.first()?.name.clone();
    let pods = vec![Assignment { pod: plan.unschedulable.pop()?.pod, turn: u32::MAX }];
    plan.placements.push(Placement { node, pods });
    Some(())
}

fn refuse(plan: &mut Plan, pods: Vec<Assignment>) {
    let reason = Arc::new(Unschedulable::Refused(Vec::new()));
    plan.unschedulable.extend(pods.into_iter().map(|Assignment { pod, .. }| Unplaced { pod, reason: reason.clone() }));
}

fn forget_an_existing_node(_: &Snapshot, plan: &mut Plan) -> Option<()> {
    let pods = plan.placements.pop().filter(|_| plan.claims.is_empty())?.pods;
    refuse(plan, pods);
    Some(())
}

fn forget_to_launch(snapshot: &Snapshot, plan: &mut Plan) -> Option<()> {
    let pods = plan.claims.pop().filter(|_| plan.claims.is_empty() && snapshot.nodes.is_empty())?.pods;
    refuse(plan, pods);
    Some(())
}

fn remove_a_guarded_node(_: &Snapshot, plan: &mut Plan) -> Option<()> {
    let at = plan.kept.iter().position(|kept| matches!(kept.reason, KeepReason::SeveralPdbs { .. }))?;
    let (nodes, reason) = (vec![plan.kept.remove(at).node], DisruptionReason::Empty);
    let (replacements, placements, next_to_go, saving) = Default::default();
    plan.disruptions = vec![Disruption {
        reason,
        nodes,
        replacements,
        placements,
        next_to_go,
        final_saving: None,
        saving,
        preconditions: Default::default(),
    }];
    Some(())
}

fn move_pods_to_the_node_that_goes(snapshot: &Snapshot, plan: &mut Plan) -> Option<()> {
    let first = plan.disruptions.first_mut()?;
    let placement = first.placements.iter_mut().find(|it| it.pods.iter().all(|it| it.pod.is_evictable()))?;
    placement.node = snapshot.nodes.iter().find(|node| first.nodes.contains(&node.name))?.name.clone();
    Some(())
}

async fn first_disagreement(
    control_plane: &mut ControlPlane,
    has_moves: bool,
    sabotage: Sabotage,
) -> Result<Disagreement> {
    for seed in 0..100 {
        let mut case_run = CaseRun::open(control_plane, seed, has_moves).await?;
        if sabotage(&case_run.snapshot, &mut case_run.plan).is_some() {
            return case_run
                .judge(&mut Tally::default())
                .await?
                .with_context(|| format!("it passed:\n{}", case_run.describe()));
        }
    }
    bail!("no case could be spoilt")
}

#[tokio::test]
async fn kube_scheduler_catches_a_spoilt_plan() -> Result<()> {
    let mut control_plane = ControlPlane::start().await?;
    let found = first_disagreement(&mut control_plane, false, place_a_refused_pod).await?;
    assert!(matches!(found, Disagreement::Refused(_)), "{found:?}");
    let found = first_disagreement(&mut control_plane, false, forget_an_existing_node).await?;
    assert!(matches!(&found, Disagreement::Bindable(detail) if detail.contains("on old")), "{found:?}");
    let found = first_disagreement(&mut control_plane, false, forget_to_launch).await?;
    assert!(matches!(&found, Disagreement::Bindable(detail) if detail.contains("a new node")), "{found:?}");
    let found = first_disagreement(&mut control_plane, true, remove_a_guarded_node).await?;
    assert!(matches!(found, Disagreement::Guarded(_)), "{found:?}");
    let found = first_disagreement(&mut control_plane, true, move_pods_to_the_node_that_goes).await?;
    assert!(matches!(found, Disagreement::Refused(_)), "{found:?}");
    Ok(())
}
