//! A deleted claim: its deadline, its nodes, and at last its finalizer.

use std::sync::Arc;

use joiner_crds::NodeClaim;
use joiner_model::keys::TERMINATION_DEADLINE as DEADLINE;
use kube::ResourceExt;

use super::{Termination, instance};
use crate::message::{Command, Edit, Step};
use crate::objects::{FINALIZER, annotated_deadline, drain_deadline, has_finalizer, is_registered, provider_id};
use crate::view::View;

impl Termination {
    pub(crate) fn reconcile_claim(&mut self, view: &View, claim: &Arc<NodeClaim>) -> Step {
        if !has_finalizer(claim.finalizers()) {
            return Step::Idle;
        }
        let mut new = (**claim).clone();
        if let Some(deadline) = drain_deadline(claim).filter(|_| annotated_deadline(claim).is_none()) {
            new.annotations_mut().insert(DEADLINE.into(), format!("{deadline:.0}"));
            return Command::UpdateClaim(Edit::new(claim, new)).into();
        }
        let Some(id) = provider_id(claim) else { return Command::ReleaseUnlaunched(claim.clone()).into() };
        // A node gets the finalizer as it registers. Until then it has no pod but those that tolerate everything.
        let (to_drain, others): (Vec<_>, Vec<_>) =
            view.index.nodes_with_provider_id(id).partition(|node| has_finalizer(&node.finalizers));
        // Somebody has taken the finalizer off, and without it there would be no drain.
        if let Some(&old) = others.iter().find(|node| is_registered(node) && node.deleted.is_none()) {
            let mut node = (**old).clone();
            node.finalizers.push(FINALIZER.into());
            return Command::UpdateNode(Edit::new(old, node)).into();
        }
        if let Some(&node) = to_drain.iter().find(|node| node.deleted.is_none()) {
            return Command::DeleteNode(node.clone()).into();
        }
        if !to_drain.is_empty() {
            return Step::Idle;
        }
        if !view.may_act() {
            return Step::At(view.now + instance::POLL);
        }
        if let Some(step) = self.instances.terminate(view.now, id, Some(claim)) {
            return step;
        }
        let undeleted = others.iter().filter(|node| node.deleted.is_none());
        let mut commands: Vec<_> = undeleted.map(|&node| Command::DeleteNode(node.clone())).collect();
        // While somebody else's finalizer keeps the Node, the claim stays too: only it says that the instance is gone.
        if others.iter().all(|node| node.finalizers.is_empty()) {
            new.finalizers_mut().retain(|finalizer| finalizer != FINALIZER);
            commands.push(Command::UpdateClaim(Edit::new(claim, new)));
        }
        // A Node that never registered names no owner, so its end does not wake the claim.
        if commands.is_empty() { Step::At(view.now + instance::POLL) } else { Command::InOrder(commands).into() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::driver::Driver;
    use crate::message::Job;

    #[test]
    fn a_registered_node_gets_its_finalizer_back_before_anything_is_deleted() {
        for (is_registered, writes) in [("true", &["update node bare"][..]), ("false", &[])] {
            let mut driver = Driver::for_test();
            driver.claim(
                "going",
                &["Launched", "Registered"],
                json!({"metadata": {"deletionTimestamp": driver.view.now}}),
            );
            let labels = json!({"karpenter.sh/registered": is_registered});
            driver.apply(
                "v1",
                "Node",
                "bare",
                json!({"metadata": {"labels": labels}, "spec": {"providerID": "going"}}),
            );
            assert_eq!(driver.writes(Job::Claim("going".into())), writes);
        }
    }

    #[test]
    fn an_annotated_deadline_wins_unless_it_is_no_time() {
        let of = |annotation: Option<&str>, grace: Option<&str>| {
            let mut claim = NodeClaim::default();
            claim.metadata.deletion_timestamp = serde_json::from_value(json!("2026-01-01T00:00:00Z")).unwrap();
            claim.annotations_mut().extend(annotation.map(|text| (DEADLINE.into(), text.into())));
            claim.spec.termination_grace_period = grace.map(Into::into);
            drain_deadline(&claim).map(|time| time.to_string())
        };
        assert_eq!(of(None, None), None);
        assert_eq!(of(Some("soon"), None), None);
        assert_eq!(of(Some("soon"), Some("90s")).unwrap(), "2026-01-01T00:01:30Z");
        assert_eq!(of(Some("2026-01-01T05:00:00+02:00"), Some("90s")).unwrap(), "2026-01-01T03:00:00Z");
        assert_eq!(of(Some("2026-01-01T03:00:00Z"), None).unwrap(), "2026-01-01T03:00:00Z");
    }
}
