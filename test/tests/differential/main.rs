//! The real kube-scheduler judges plans for generated clusters.
//!
//! It must bind each planned pod to its planned node, and find no place for a pod that we called unschedulable: on no
//! existing or planned node, and on none that a pool could still launch. `JOINER_DIFFERENTIAL_SEEDS=a..b` picks other
//! seeds, and `--nocapture` shows how much was judged.

mod case;
mod court;
#[path = "../generated/describe.rs"]
mod describe;
#[path = "../generated/dice.rs"]
mod dice;
mod extender;
mod fixtures;
mod pods;
mod terms;
mod trial;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use court::Court;
use joiner_model::{Assignment, Placement, Plan, Snapshot, Unplaced, Unschedulable};
use trial::{Disagreement, Tally, Trial};

#[tokio::test]
async fn kube_scheduler_agrees_with_every_plan() -> Result<()> {
    let mut court = Court::start().await?;
    let (mut tally, mut failed) = (Tally::default(), Vec::new());
    for seed in dice::seeds("JOINER_DIFFERENTIAL_SEEDS", 0..40) {
        if tally.cases % 100 == 99 {
            println!("{tally:?}");
        }
        let mut trial = Trial::open(&mut court, seed).await.with_context(|| format!("seed {seed}"))?;
        let faults = joiner_check::audit_provisioning(&trial.snapshot, &trial.inputs, &trial.plan);
        let verdict = match trial.judge(&mut tally).await.with_context(|| format!("seed {seed}"))? {
            Some(Disagreement::Refused(detail)) => format!("kube-scheduler refuses {detail}"),
            Some(Disagreement::Bindable(detail)) => format!("kube-scheduler could bind {detail}"),
            None if faults.is_empty() => continue,
            None => "kube-scheduler agrees".into(),
        };
        let faults: String = faults.iter().map(|fault| format!("\nthe audit finds {fault}")).collect();
        println!("== seed {seed} ==\n{}\n--\n{verdict}{faults}\n", trial.describe());
        failed.push(seed);
    }
    println!("{tally:?}");
    assert!(failed.is_empty(), "plans were wrong for the seeds {failed:?}");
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
    let pods = plan.placements.pop()?.pods;
    refuse(plan, pods);
    Some(())
}

fn forget_to_launch(snapshot: &Snapshot, plan: &mut Plan) -> Option<()> {
    let pods = plan.claims.pop().filter(|_| plan.claims.is_empty() && snapshot.nodes.is_empty())?.pods;
    refuse(plan, pods);
    Some(())
}

async fn first_disagreement(court: &mut Court, sabotage: Sabotage) -> Result<Disagreement> {
    for seed in 0..100 {
        let mut trial = Trial::open(court, seed).await?;
        if sabotage(&trial.snapshot, &mut trial.plan).is_some() {
            return trial
                .judge(&mut Tally::default())
                .await?
                .with_context(|| format!("it passed:\n{}", trial.describe()));
        }
    }
    bail!("no case could be spoilt")
}

#[tokio::test]
async fn kube_scheduler_catches_a_spoilt_plan() -> Result<()> {
    let mut court = Court::start().await?;
    let found = first_disagreement(&mut court, place_a_refused_pod).await?;
    assert!(matches!(found, Disagreement::Refused(_)), "{found:?}");
    let found = first_disagreement(&mut court, forget_an_existing_node).await?;
    assert!(matches!(&found, Disagreement::Bindable(detail) if detail.contains("on old")), "{found:?}");
    let found = first_disagreement(&mut court, forget_to_launch).await?;
    assert!(matches!(&found, Disagreement::Bindable(detail) if detail.contains("a new node")), "{found:?}");
    Ok(())
}
