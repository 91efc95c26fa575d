//! Terminating a machine, and knowing when it is gone.

use std::sync::Arc;

use joiner_cloud::Deletion;
use joiner_crds::condition::INSTANCE_TERMINATING;
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::{SignedDuration, Text, Timestamp};

use crate::events::{self, reasons};
use crate::metrics::karpenter::INSTANCE_TERMINATION;
use crate::objects::{name_of, pool_of, true_since};
use crate::queue::Step;
use crate::state::State;

pub(super) const POLL: SignedDuration = SignedDuration::from_secs(5);
const PROBE_PERIOD: SignedDuration = SignedDuration::from_secs(15);

#[derive(Default)]
pub(super) struct Teardown {
    /// The cloud's last answer to a request to delete it.
    answer: Option<Deletion>,
    next_request: Timestamp,
    /// The cloud could not find it. That ends the drain of a node that is not Ready. The cloud is still asked to delete it.
    is_missing: bool,
    next_probe: Timestamp,
}

pub(super) fn is_missing(state: &State, id: &str) -> bool {
    state.termination.machines.get(id).is_some_and(|machine| machine.is_missing)
}

pub(super) fn was_asked_to_go(state: &State, id: &str) -> bool {
    state.termination.machines.get(id).is_some_and(|machine| machine.answer.is_some())
}

/// The next step, or `None` once the machine is gone.
pub(super) fn terminate(state: &mut State, id: &str, claim: Option<&Arc<NodeClaim>>) -> Option<Step> {
    let (link, id, claim, now) = (state.link.clone(), Text::from(id), claim.cloned(), state.now);
    let machine = state.termination.machines.entry(id.clone()).or_default();
    if machine.answer.is_some()
        && let Some(old) = claim.clone().filter(|claim| !claim.is_true(INSTANCE_TERMINATING))
    {
        let mut new = (*old).clone();
        new.set_true(INSTANCE_TERMINATING, now);
        return Some(Step::run(async move { link.update_claim(&old, &new).await }));
    }
    if machine.answer == Some(Deletion::Gone) {
        return None;
    }
    if now < machine.next_request {
        return Some(Step::At(machine.next_request));
    }
    Some(Step::run(async move {
        let answer = link.cloud.delete(&id).await;
        if let (Err(error), Some(claim)) = (answer.clone(), claim.clone()) {
            link.tell(move |state| {
                events::on_node_and_claim(state, name_of(&*claim), reasons::FAILED_TERMINATING, error)
            })
            .await;
        }
        let answer = answer?;
        if let Some(claim) = claim.filter(|_| answer == Deletion::Gone) {
            let asked = true_since(&*claim, INSTANCE_TERMINATING).unwrap_or(now);
            INSTANCE_TERMINATION
                .observe(&[("nodepool", pool_of(&claim))], Timestamp::now().duration_since(asked).as_secs_f64());
        }
        link.tell(move |state| {
            if let Some(machine) = state.termination.machines.get_mut(&id) {
                (machine.answer, machine.next_request) = (Some(answer), state.now + POLL);
            }
        })
        .await;
        Ok(())
    }))
}

/// A job of its own, so that a cloud that does not answer holds up no drain.
pub(super) fn probe(state: &mut State, name: &Text) -> Step {
    let node = state.index.node(name).filter(|node| node.deleted.is_some() && !node.is_ready());
    let Some((node, id)) = node.and_then(|node| Some((node, node.provider_id.clone()?))) else { return Step::Rest };
    let machine = state.termination.machines.entry(id.clone()).or_default();
    if machine.is_missing || machine.answer.is_some() {
        return Step::Rest;
    }
    if state.now < machine.next_probe {
        return Step::At(machine.next_probe);
    }
    machine.next_probe = state.now + PROBE_PERIOD;
    let claim = state.index.claim_of(node).cloned().unwrap_or_else(|| {
        let mut stand_in = NodeClaim::default();
        stand_in.status.get_or_insert_default().provider_id = Some(id.to_string());
        Arc::new(stand_in)
    });
    let (link, name) = (state.link.clone(), name.clone());
    Step::run(async move {
        if link.cloud.get(&claim).await?.is_none() {
            link.tell(move |state| {
                state.termination.machines.entry(id).and_modify(|machine| machine.is_missing = true);
                super::wake_if_deleted(state, &name);
            })
            .await;
        }
        Ok(())
    })
}
