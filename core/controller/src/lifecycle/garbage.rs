//! Claims whose machine is gone, and machines whose claim is.

use std::collections::HashSet;
use std::sync::Arc;

use joiner_cloud::Instance;
use joiner_crds::condition::{LAUNCHED, REGISTERED};
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::SignedDuration;
use joiner_state::NodeRecord;

use super::discard;
use crate::link::Link;
use crate::objects::{has_finalizer, is_deleting, name_of, provider_id, true_since};
use crate::queue::{Failure, Step};
use crate::state::State;

const PERIOD: SignedDuration = SignedDuration::from_mins(2);
/// A cloud's listing may lag a launch by minutes.
const LISTING_LAG: SignedDuration = SignedDuration::from_mins(5);
/// A younger machine's claim may not have reached our watch.
const WATCH_LAG: SignedDuration = SignedDuration::from_secs(30);

pub(crate) fn collect_garbage(state: &mut State) -> Step {
    if state.now < state.lifecycle.next_collection {
        return Step::At(state.lifecycle.next_collection);
    }
    state.lifecycle.next_collection = state.now + PERIOD;
    // Only what was launched before the listing began can be missed by it.
    let is_listed_by_now = |claim: &&Arc<NodeClaim>| {
        claim.is_true(REGISTERED) || true_since(&***claim, LAUNCHED).is_some_and(|at| at + LISTING_LAG < state.now)
    };
    let claims: Vec<_> = state.index.claims().filter(is_listed_by_now).cloned().collect();
    let link = state.link.clone();
    Step::run(async move {
        let instances = link.cloud.list().await?;
        let (lost, orphans) = link.ask(move |state| sort_out(state, claims, instances)).await;
        let mut outcome = Ok(());
        for claim in lost {
            outcome = outcome.and(discard_if_gone(&link, &claim).await);
        }
        for (instance, node) in orphans {
            outcome = outcome.and(remove(&link, &instance, node).await);
        }
        outcome
    })
}

/// A listing also lacks a machine that has lost a tag, so the cloud is asked about this one.
async fn discard_if_gone(link: &Link, claim: &Arc<NodeClaim>) -> Result<(), Failure> {
    match link.cloud.get(claim).await? {
        Some(_) => Ok(()),
        None => discard(link, claim, "garbage_collected", "its machine is gone").await,
    }
}

type Orphan = (Instance, Option<Arc<NodeRecord>>);

fn sort_out(
    state: &State,
    mut claims: Vec<Arc<NodeClaim>>,
    instances: Vec<Instance>,
) -> (Vec<Arc<NodeClaim>>, Vec<Orphan>) {
    // A claim or node that could not be read would make its partner look abandoned.
    if !state.may_act() || !state.unreadable.is_empty() {
        return Default::default();
    }
    let index = &state.index;
    let listed: HashSet<_> = instances.iter().map(|instance| instance.provider_id.as_str()).collect();
    claims.retain(|claim| {
        provider_id(claim).is_some_and(|id| !listed.contains(id))
            && index.claim(name_of(&**claim)).is_some_and(|now| !is_deleting(&**now))
            && !index.node_of(claim).is_some_and(|node| node.is_ready())
    });
    let owned: HashSet<_> = index.claims().filter_map(|claim| provider_id(claim)).collect();
    let is_orphan = |instance: &Instance| {
        let claim = instance.claim.as_ref().and_then(|name| index.claim(name));
        let is_awaited = claim.is_some_and(|claim| provider_id(claim).is_none());
        !owned.contains(instance.provider_id.as_str()) && !is_awaited && instance.launched + WATCH_LAG < state.now
    };
    let with_node = |instance: Instance| {
        let node = index.nodes_with_provider_id(&instance.provider_id).next().cloned();
        (instance, node)
    };
    (claims, instances.into_iter().filter(is_orphan).map(with_node).collect())
}

async fn remove(link: &Link, instance: &Instance, node: Option<Arc<NodeRecord>>) -> Result<(), Failure> {
    tracing::warn!("provider-id" = instance.provider_id, "removing a machine that no nodeclaim owns");
    // One that may run pods is drained first, and the next collection finds its machine again.
    if !node.as_ref().is_some_and(|node| has_finalizer(&node.finalizers)) {
        link.cloud.delete(&instance.provider_id).await?;
    }
    match node {
        Some(node) => link.delete_node(&node).await,
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use joiner_state::Kind;
    use kube::runtime::watcher::Event;
    use serde_json::json;

    use super::*;
    use crate::rig::Rig;

    #[tokio::test]
    async fn a_machine_is_no_orphan_while_a_claim_cannot_be_read() {
        let mut rig = Rig::new();
        let orphans = |rig: &Rig| {
            let instance = Instance { provider_id: "id".into(), ..Instance::default() };
            sort_out(&rig.state, Vec::new(), vec![instance]).1.len()
        };
        let odd = json!({"metadata": {"name": "odd", "resourceVersion": "1"}, "spec": {"requirements": 7}}).to_string();
        rig.state.observe(Kind::NodeClaim, Event::Apply(serde_json::from_str(&odd).unwrap()));
        assert_eq!(orphans(&rig), 0);
        rig.state.observe(Kind::NodeClaim, Event::Delete(serde_json::from_str(&odd).unwrap()));
        assert_eq!(orphans(&rig), 1);
    }
}
