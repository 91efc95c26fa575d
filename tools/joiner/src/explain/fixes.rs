//! Searches for the fewest changes that let a pod schedule. A fix counts only once the planner has placed the pod.

use std::sync::Arc;

use joiner_model::{Inputs, Pod, Refusal, Snapshot, Text, Unschedulable};

use super::changes::Subject;
use super::pod::Destination;
use super::{Edit, Fix, gangs};
use crate::{kind, terminal};

const MAX_CHANGES: usize = 4;
const MAX_FIXES: usize = 3;
/// A cluster may have hundreds of pools, so only those that came closest to taking the pod are tried.
const MAX_POOLS: usize = 4;
const MAX_PLANS: usize = 80;

/// Some changes that were not enough.
struct Attempt {
    edits: Vec<Edit>,
    snapshot: Snapshot,
    why: Unschedulable,
    /// The pool that the changes are meant to open to the pod.
    pool: Option<Text>,
}

pub(super) fn find(snapshot: &Snapshot, inputs: &Inputs, pod: &Pod, why: &Unschedulable) -> Vec<Fix> {
    let mut attempts = vec![Attempt { edits: Vec::new(), snapshot: snapshot.clone(), why: why.clone(), pool: None }];
    let (mut fixes, mut plans) = (Vec::<Fix>::new(), 0);
    for _ in 0..MAX_CHANGES {
        for attempt in std::mem::take(&mut attempts) {
            let Some(pod) = attempt.snapshot.all_pods().find(|other| other.uid == pod.uid) else { continue };
            let stuck = gangs::stuck_member(&attempt.snapshot, &attempt.why).unwrap_or(pod);
            let case = Subject { snapshot: &attempt.snapshot, inputs, pod: stuck };
            for (pool, refusal) in attempt.refusals() {
                for (edit, snapshot) in case.changes(&attempt.why, pool.zip(refusal)) {
                    let edits = [&attempt.edits[..], &[edit]].concat();
                    if fixes.len() == MAX_FIXES || plans == MAX_PLANS {
                        return fixes;
                    } else if fixes.iter().any(|fix| fix.changes == edits) {
                        continue;
                    }
                    plans += 1;
                    terminal::progress(format!("Trying change {plans}"));
                    match outcome(&snapshot, inputs, pod) {
                        Ok(result) => fixes.push(Fix { changes: edits, result }),
                        Err(None) => {}
                        Err(Some(why)) => {
                            let next = Attempt { edits, snapshot, why: (*why).clone(), pool: pool.cloned() };
                            let is_stalled = next.refusals().iter().any(|(_, it)| is_same_refusal(*it, refusal));
                            attempts.extend((!is_stalled).then_some(next));
                        }
                    }
                }
            }
        }
        if !fixes.is_empty() {
            break;
        }
    }
    fixes
}

/// Where the pod goes, or why it has no place.
pub(super) fn outcome(snapshot: &Snapshot, inputs: &Inputs, pod: &Pod) -> Result<String, Option<Arc<Unschedulable>>> {
    // A pod whose node is deleted by force is planned only by a full plan.
    let is_pending = snapshot.pending.iter().any(|other| other.uid == pod.uid);
    let plan =
        if is_pending { joiner_planner::provision(snapshot, inputs) } else { joiner_planner::plan(snapshot, inputs) };
    let why = || plan.unschedulable.iter().find(|it| it.pod.uid == pod.uid).map(|it| it.reason.clone());
    Destination::of(&plan, pod).map(|destination| destination.describe()).ok_or_else(why)
}

impl Attempt {
    /// The refusals to overcome next. `(None, None)` stands for an obstacle of the pod or its gang, which no pool
    /// causes.
    fn refusals(&self) -> Vec<(Option<&Text>, Option<&Refusal>)> {
        let Unschedulable::Refused(refusals) = kind::cause(&self.why) else { return vec![(None, None)] };
        let of_gang = matches!(self.why, Unschedulable::Gang { .. }).then_some((None, None));
        let aimed = Refusal::most_relevant_first(refusals)
            .into_iter()
            .filter(|(name, _)| self.pool.iter().all(|it| it == name));
        aimed.take(MAX_POOLS).map(|(pool, refusal)| (Some(pool), Some(refusal))).chain(of_gang).collect()
    }
}

fn is_same_refusal(a: Option<&Refusal>, b: Option<&Refusal>) -> bool {
    match (a, b) {
        (Some(Refusal::TooLarge { resource: a, .. }), Some(Refusal::TooLarge { resource: b, .. })) => a == b,
        _ => a == b,
    }
}
