//! The NodeClaims that plans have asked for, until their instances have launched.

mod build;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use build::build;
use joiner_crds::condition::LAUNCHED;
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::{Choice, NewClaim, Resources, Text, keys};
use joiner_state::{Context, Index, Transition};
use kube::ResourceExt;

use crate::events::reasons;
use crate::message::{Command, Job, Step};
use crate::metrics::karpenter::CLAIMS_CREATED;
use crate::objects::{annotation, name_of, pool_of};
use crate::outbox::Outbox;
use crate::provider_info::ProviderInfo;

/// Nothing is planned while a claim is being created, so one that keeps failing is given up.
const MOST_ATTEMPTS: u32 = 3;

#[derive(Default)]
pub(crate) struct NewClaims {
    /// Those that are not in the index yet.
    creating: BTreeMap<Text, Creation>,
    /// By claim: the offering that the planner expects, and the most capacity that the claim could get.
    expected: BTreeMap<Text, (Choice, Resources, joiner_model::Price)>,
}

struct Creation {
    claim: Arc<NodeClaim>,
    reason: &'static str,
    attempts: u32,
}

impl NewClaims {
    pub(crate) fn is_empty(&self) -> bool {
        self.creating.is_empty()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Arc<NodeClaim>> {
        self.creating.get(name).map(|creation| &creation.claim)
    }

    /// Has the claims created, and returns their names in order. `reason` labels the metric.
    ///
    /// A claim that is later found neither here nor in the index has failed.
    pub(crate) fn request(
        &mut self,
        index: &Index,
        provider: &ProviderInfo,
        out: &mut Outbox,
        planned: &[NewClaim],
        reason: &'static str,
    ) -> Vec<Text> {
        let request = |planned: &NewClaim| {
            let name = loop {
                let name = generate_name(&planned.pool, &mut out.rng);
                if index.claim(&name).is_none() && !self.creating.contains_key(&name) {
                    break name;
                }
            };
            if let Some(pool) = index.pool(&planned.pool) {
                let claim = Arc::new(build(index, provider, &name, pool, planned));
                self.creating.insert(name.clone(), Creation { claim, reason, attempts: 0 });
                self.expected.insert(
                    name.clone(),
                    (planned.expected.clone(), planned.largest_capacity.clone(), planned.highest_price),
                );
                out.wake(Job::CreateClaim(name.clone()));
            }
            name
        };
        planned.iter().map(request).collect()
    }

    /// Has a claim that is yet to be created carry an annotation from the start.
    pub(crate) fn annotate(&mut self, name: &str, key: &str, value: String) {
        if let Some(creation) = self.creating.get_mut(name) {
            Arc::make_mut(&mut creation.claim).annotations_mut().insert(key.into(), value);
        }
    }

    pub(crate) fn create(&mut self, name: &str) -> Step {
        let Some(creation) = self.creating.get_mut(name) else { return Step::Idle };
        creation.attempts += 1;
        Command::CreateClaim { claim: creation.claim.clone(), is_last_attempt: creation.attempts >= MOST_ATTEMPTS }
            .into()
    }

    /// The watch or the server's answer may be the first to show it.
    pub(crate) fn note_created(&mut self, name: &str) {
        let Some(Creation { claim, reason, .. }) = self.creating.remove(name) else { return };
        let (pool, relaxed) = (pool_of(&claim), annotation(&*claim, keys::MIN_VALUES_RELAXED).unwrap_or_default());
        CLAIMS_CREATED.inc(&[("reason", reason), ("nodepool", pool), ("min_values_relaxed", relaxed)]);
        tracing::info!(NodeClaim = name, NodePool = pool, reason, "created nodeclaim");
    }

    pub(crate) fn give_up(
        &mut self,
        index: &Index,
        out: &mut Outbox,
        name: &str,
        error: &str,
    ) -> Option<Arc<NodeClaim>> {
        let Creation { claim, .. } = self.creating.remove(name)?;
        self.expected.remove(name);
        tracing::error!(NodePool = pool_of(&claim), error, "cannot create a nodeclaim");
        if let Some(pool) = index.pool(pool_of(&claim)) {
            out.publish(&**pool, reasons::FAILED_CREATE, format_args!("cannot create a NodeClaim: {error}"));
        }
        Some(claim)
    }

    pub(crate) fn observe(&mut self, change: &Transition<NodeClaim>) {
        let Some(name) = change.latest().map(|claim| name_of(&**claim)) else { return };
        self.note_created(name);
        if change.new.as_ref().is_none_or(|claim| claim.is_true(LAUNCHED)) {
            self.expected.remove(name);
        }
    }

    pub(crate) fn fill(&self, context: &mut Context) {
        for (name, (choice, largest_capacity, highest_price)) in &self.expected {
            let extras = context.claim(name);
            extras.highest_price = Some(*highest_price);
            (extras.choice, extras.largest_capacity) = (Some(choice.clone()), Some(largest_capacity.clone()));
        }
    }
}

/// As the API server would generate it, but known beforehand, so that a create whose reply is lost can be repeated.
fn generate_name(pool: &str, rng: &mut fastrand::Rng) -> Text {
    const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    // It must fit in a label's value.
    let stem = pool[..pool.floor_char_boundary(57)].trim_end_matches('.');
    let suffix: String = (0..5).map(|_| char::from(LETTERS[rng.usize(..LETTERS.len())])).collect();
    format!("{stem}-{suffix}").into()
}
