//! Terminating an instance, and knowing when it is gone.

use std::sync::Arc;

use joiner_cloud::Deletion;
use joiner_crds::condition::INSTANCE_TERMINATING;
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::{SignedDuration, Text, Timestamp};
use joiner_state::NodeRecord;
use rustc_hash::FxHashMap;

use crate::message::{Command, Edit, Step};
use crate::outbox::Outbox;
use crate::view::View;

pub(super) const POLL: SignedDuration = SignedDuration::from_secs(5);
const FIND_PERIOD: SignedDuration = SignedDuration::from_secs(15);

/// By provider ID.
#[derive(Default)]
pub(crate) struct Instances(FxHashMap<Text, Entry>);

#[derive(Default)]
struct Entry {
    /// The cloud's last answer to a request to terminate it.
    answer: Option<Deletion>,
    next_request: Timestamp,
    /// The cloud could not find it, which ends the drain of a node that is not Ready. It is still terminated.
    is_missing: bool,
    next_find: Timestamp,
}

impl Instances {
    pub(super) fn forget(&mut self, id: &str) {
        self.0.remove(id);
    }

    pub(super) fn is_missing(&self, id: &str) -> bool {
        self.0.get(id).is_some_and(|entry| entry.is_missing)
    }

    pub(super) fn is_terminating(&self, id: &str) -> bool {
        self.0.get(id).is_some_and(|entry| entry.answer.is_some())
    }

    /// The next step, or `None` once the instance is gone.
    pub(super) fn terminate(&mut self, now: Timestamp, id: &str, claim: Option<&Arc<NodeClaim>>) -> Option<Step> {
        let entry = self.0.entry(id.into()).or_default();
        if let Some(old) = claim.filter(|claim| entry.answer.is_some() && !claim.is_true(INSTANCE_TERMINATING)) {
            let mut new = (**old).clone();
            new.set_true(INSTANCE_TERMINATING, now);
            return Some(Command::UpdateClaim(Edit::new(old, new)).into());
        }
        match entry.answer {
            Some(Deletion::Gone) => None,
            _ if now < entry.next_request => Some(Step::At(entry.next_request)),
            _ => Some(Command::TerminateInstance { provider_id: id.into(), claim: claim.cloned() }.into()),
        }
    }

    pub(crate) fn note_answer(&mut self, now: Timestamp, id: &str, answer: Deletion) {
        if let Some(entry) = self.0.get_mut(id) {
            (entry.answer, entry.next_request) = (Some(answer), now + POLL);
        }
    }

    /// A job of its own, so that a cloud that does not answer holds up no drain.
    pub(crate) fn find(&mut self, view: &View, name: &str) -> Step {
        let node = view.index.node(name).filter(|node| node.deleted.is_some() && !node.is_ready());
        let Some((node, id)) = node.and_then(|node| Some((node, node.provider_id.as_ref()?))) else {
            return Step::Idle;
        };
        let entry = self.0.entry(id.clone()).or_default();
        if entry.is_missing || entry.answer.is_some() {
            return Step::Idle;
        }
        if view.now < entry.next_find {
            return Step::At(entry.next_find);
        }
        entry.next_find = view.now + FIND_PERIOD;
        let claim = view.index.claim_of(node).cloned().unwrap_or_else(|| {
            let mut stand_in = NodeClaim::default();
            stand_in.status.get_or_insert_default().provider_id = Some(id.to_string());
            Arc::new(stand_in)
        });
        Command::FindInstance { claim, node: node.clone() }.into()
    }

    pub(crate) fn note_missing(&mut self, view: &View, out: &mut Outbox, node: &NodeRecord) {
        node.provider_id.as_ref().and_then(|id| self.0.get_mut(id)).into_iter().for_each(|it| it.is_missing = true);
        super::wake_if_deleted(view, out, &node.name);
    }
}
