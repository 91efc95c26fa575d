//! Claims whose instance is gone, and instances whose claim is.

use std::sync::Arc;

use joiner_cloud::Instance;
use joiner_crds::condition::{LAUNCHED, REGISTERED};
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::{SignedDuration, Timestamp};
use rustc_hash::FxHashSet;

use crate::message::{Command, Job, Orphan, Step};
use crate::objects::{is_deleting, name_of, provider_id, true_since};
use crate::outbox::Outbox;
use crate::view::View;

const PERIOD: SignedDuration = SignedDuration::from_mins(2);
/// A cloud's listing may lag a launch by minutes.
const LISTING_LAG: SignedDuration = SignedDuration::from_mins(5);
/// A younger instance's claim may not have reached our watch.
const WATCH_LAG: SignedDuration = SignedDuration::from_secs(30);

#[derive(Default)]
pub(crate) struct Collector {
    due: Timestamp,
    /// The claims whose instances the listing that was last asked for must show.
    expected: Vec<Arc<NodeClaim>>,
    listing: Option<Vec<Instance>>,
}

impl Collector {
    pub(super) fn collect_soon(&mut self, view: &View, out: &mut Outbox) {
        self.due = self.due.min(view.now + SignedDuration::from_secs(2));
        out.wake(Job::CollectGarbage);
    }

    pub(crate) fn note_listing(&mut self, instances: Vec<Instance>) {
        self.listing = Some(instances);
    }

    pub(crate) fn collect(&mut self, view: &View) -> Step {
        // An unreadable claim would make its instance look orphaned, and an unreadable node its claim look lost.
        if let Some(instances) = self.listing.take().filter(|_| view.unreadable.is_empty()) {
            return Command::Each(removals(view, std::mem::take(&mut self.expected), instances)).into();
        }
        if view.now < self.due {
            return Step::At(self.due);
        }
        self.due = view.now + PERIOD;
        let must_be_listed = |claim: &&Arc<NodeClaim>| {
            claim.is_true(REGISTERED) || true_since(&***claim, LAUNCHED).is_some_and(|at| at + LISTING_LAG < view.now)
        };
        self.expected = view.index.claims().filter(must_be_listed).cloned().collect();
        Command::ListInstances.into()
    }
}

fn removals(view: &View, mut claims: Vec<Arc<NodeClaim>>, instances: Vec<Instance>) -> Vec<Command> {
    let index = &view.index;
    let listed: FxHashSet<_> = instances.iter().map(|instance| instance.provider_id.as_str()).collect();
    claims.retain(|claim| {
        provider_id(claim).is_some_and(|id| !listed.contains(id))
            && index.claim(name_of(&**claim)).is_some_and(|now| !is_deleting(&**now))
            && !index.node_of(claim).is_some_and(|node| node.is_ready())
    });
    let owned: FxHashSet<_> = index.claims().filter_map(|claim| provider_id(claim)).collect();
    let is_orphan = |instance: &Instance| {
        let claim = instance.claim.as_ref().and_then(|name| index.claim(name));
        let is_awaited = claim.is_some_and(|claim| provider_id(claim).is_none());
        !owned.contains(instance.provider_id.as_str()) && !is_awaited && instance.launched + WATCH_LAG < view.now
    };
    let with_node = |instance: Instance| {
        let node = index.nodes_with_provider_id(&instance.provider_id).next().cloned();
        Command::RemoveOrphan(Orphan { instance, node })
    };
    claims
        .into_iter()
        .map(Command::DeleteClaimIfLost)
        .chain(instances.into_iter().filter(is_orphan).map(with_node))
        .collect()
}

#[cfg(test)]
mod tests {
    use joiner_state::Kind;
    use kube::runtime::watcher::Event;
    use serde_json::json;

    use super::*;
    use crate::driver::Driver;
    use crate::message::{Signal, Source};

    #[test]
    fn an_instance_is_no_orphan_while_a_claim_cannot_be_read() {
        let (mut driver, instance) = (Driver::for_test(), Instance { provider_id: "id".into(), ..Instance::default() });
        let odd = json!({"metadata": {"name": "odd", "resourceVersion": "1"}, "spec": {"requirements": 7}}).to_string();
        let mut collect_after = |event: fn(_) -> _| {
            driver.watch_event(Source::Index(Kind::NodeClaim), event(serde_json::from_str(&odd).unwrap()));
            driver.send(Signal::InstancesListed(vec![instance.clone()]));
            driver.step(&Job::CollectGarbage)
        };
        assert_eq!(collect_after(Event::Apply), Command::ListInstances.into());
        let orphan = Orphan { instance: instance.clone(), node: None };
        assert_eq!(collect_after(Event::Delete), Command::Each(vec![Command::RemoveOrphan(orphan)]).into());
    }
}
