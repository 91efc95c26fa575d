//! Whether a claim has drifted from its pool, which the index can tell, or from its class, which only the provider can.

use std::sync::Arc;

use joiner_cloud::NodeClass;
use joiner_crds::condition::{DRIFTED, LAUNCHED};
use joiner_crds::{Conditioned, NodeClaim, NodePool};
use joiner_model::{SignedDuration, Text, Timestamp};
use rustc_hash::FxHashMap;

use crate::message::{Command, Job, Step};
use crate::objects::{is_deleting, name_of, pool_of};
use crate::outbox::Outbox;
use crate::pool_hash::with_hash;
use crate::view::View;

const PERIOD: SignedDuration = SignedDuration::from_mins(5);

/// By claim: the provider's last answer.
#[derive(Default)]
pub(crate) struct Drift(FxHashMap<Text, Answer>);

struct Answer {
    reason: Option<String>,
    /// What the provider was asked about.
    claim: Arc<NodeClaim>,
    class: Arc<NodeClass>,
    expires: Timestamp,
}

impl Drift {
    pub(super) fn forget(&mut self, claim: &str) {
        self.0.remove(claim);
    }

    /// For a shadow: by claim, the `Drifted` reasons that a leader would write once it had hashed the pools.
    pub(crate) fn of_all_claims(&mut self, view: &View, out: &mut Outbox) -> FxHashMap<Text, String> {
        self.0.retain(|name, _| view.index.claim(name).is_some());
        let pools: FxHashMap<_, _> =
            view.index.pools().map(|it| (name_of(&**it), with_hash(&view.index, it))).collect();
        let judge = |claim: &Arc<NodeClaim>| {
            out.wake(Job::CheckDrift(name_of(&**claim).into()));
            Some((name_of(&**claim).into(), self.reason(view, pools.get(pool_of(claim)), claim)?))
        };
        view.index.claims().filter(|claim| !is_deleting(&***claim)).filter_map(judge).collect()
    }

    /// With no pool, or no answer from the provider yet, the claim's condition stays as it is.
    pub(super) fn reason(&self, view: &View, pool: Option<&NodePool>, claim: &NodeClaim) -> Option<String> {
        let written = || claim.condition(DRIFTED).filter(|_| claim.is_true(DRIFTED)).map(|it| it.reason.clone());
        let Some(pool) = pool else { return written() };
        let catalog = view.classes.catalog(&pool.spec.template.spec.node_class_ref.name);
        let own = joiner_state::drift(pool, claim, catalog.map(|catalog| &**catalog), view.now);
        own.map(Into::into).or_else(|| match self.0.get(name_of(claim)) {
            Some(answer) => answer.reason.clone(),
            None => written().filter(|reason| !joiner_state::is_own_drift(reason)),
        })
    }

    /// A job of its own, so that a cloud that does not answer holds up no other condition.
    pub(crate) fn check(&self, view: &View, name: &Text) -> Step {
        let is_judged = |claim: &&Arc<NodeClaim>| {
            !is_deleting(&***claim) && claim.is_true(LAUNCHED) && view.index.pool(pool_of(claim)).is_some()
        };
        let Some(claim) = view.index.claim(name).filter(is_judged).cloned() else { return Step::Idle };
        let Some(class) = view.classes.get(&claim.spec.node_class_ref.name).cloned() else { return Step::Idle };
        let is_valid = |answer: &&Answer| {
            let (asked, now) = (&answer.claim.metadata, &claim.metadata);
            view.now < answer.expires
                && Arc::ptr_eq(&answer.class, &class)
                && (&asked.labels, &asked.annotations) == (&now.labels, &now.annotations)
        };
        if let Some(answer) = self.0.get(name).filter(is_valid) {
            return Step::At(answer.expires);
        }
        Command::CheckDrift { claim, class }.into()
    }

    pub(crate) fn note(
        &mut self,
        view: &View,
        out: &mut Outbox,
        claim: Arc<NodeClaim>,
        class: Arc<NodeClass>,
        reason: Option<String>,
    ) {
        let name = Text::from(name_of(&*claim));
        if view.index.claim(&name).is_some() {
            self.0.insert(name.clone(), Answer { reason, claim, class, expires: view.now + PERIOD });
            out.wake(Job::Claim(name));
        }
    }
}
