//! The status of pools, overlays and buffers.

mod hash;
mod health;
mod optional;
mod spot;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

pub(crate) use hash::{hash_of, stamped};
pub(crate) use health::{Outcome, record};
use joiner_crds::condition::{NODE_CLASS_READY, READY, VALIDATION_SUCCEEDED};
use joiner_crds::{ConditionStatus, Conditioned, NodePool};
use joiner_model::{Amount, SignedDuration, Snapshot, Text, keys};
use joiner_state::{Change, Kind, Usage};
pub(crate) use optional::{note_plan, reconcile_buffer, reconcile_overlay};
pub(crate) use spot::{allows_spot, note_spot_notices};

use crate::events::reasons;
use crate::objects::{HASH, annotation, is_deleting, name_of, resource_list};
use crate::provisioning;
use crate::queue::{Failure, Key, Step};
use crate::state::State;

/// Status lags by this much, so that a burst of nodes costs few writes.
const SURVEY_DELAY: SignedDuration = SignedDuration::from_secs(1);

#[derive(Default)]
pub(crate) struct Pools {
    /// As of the last survey.
    usage: HashMap<Text, Usage>,
    /// Pools whose hash or conditions may be behind their spec or class.
    behind: BTreeSet<Text>,
    health: HashMap<Text, health::Health>,
    /// The last write that changed nothing, because an older Karpenter's CRD lacks the fields. It is not repeated.
    pruned: HashMap<Text, NodePool>,
    /// By namespace and name: whether the last plan found room for all of a buffer on nodes that exist.
    buffers_fit: HashMap<(Text, Text), bool>,
    /// Whether the provider hears of spot interruptions, once it has said.
    spot_notices: Option<Result<(), String>>,
}

impl Pools {
    pub(crate) fn are_current(&self) -> bool {
        self.behind.is_empty()
    }

    pub(crate) fn usage(&self, pool: &str) -> Option<&Usage> {
        self.usage.get(pool)
    }
}

pub(crate) fn observe(state: &mut State, change: &Change) {
    match change {
        Change::Pool(change) => {
            let Some(name) = change.latest().map(|pool| Text::from(name_of(&**pool))) else { return };
            let gist = |pool: &Arc<NodePool>| (pool.metadata.generation, pool.is_true(READY), is_deleting(&**pool));
            if change.new.is_none() {
                state.pools.health.remove(&name);
                state.pools.pruned.remove(&name);
            }
            if change.old.as_ref().map(gist) != change.new.as_ref().map(gist) {
                state.pools.behind.insert(name.clone());
                provisioning::outdate_plans(state);
                provisioning::trigger(state);
                state.queue.wake_afresh(Key::Pool(name.clone()));
            }
            state.queue.wake(Key::Pool(name));
        }
        Change::Pod(_) => return,
        Change::Other(key) if !is_surveyed(state, key.kind) => return,
        Change::Node(_) | Change::Claim(_) | Change::Other(_) => {}
    }
    state.queue.wake_at(Key::Survey, state.now + SURVEY_DELAY);
}

/// Whether objects of this kind bear on an overlay's or buffer's status.
fn is_surveyed(state: &State, kind: Kind) -> bool {
    match kind {
        Kind::NodeOverlay | Kind::CapacityBuffer | Kind::PodTemplate => true,
        Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet => state.index.buffers().next().is_some(),
        _ => false,
    }
}

pub(crate) fn recheck_all(state: &mut State) {
    for name in state.index.pools().map(|pool| Text::from(name_of(&**pool))) {
        state.pools.behind.insert(name.clone());
        state.queue.wake_afresh(Key::Pool(name));
    }
    state.queue.wake(Key::Survey);
}

pub(crate) fn survey(state: &mut State) -> Step {
    // The last catalogue to arrive wakes this again.
    if !state.classes.are_described() {
        return Step::Rest;
    }
    state.refresh();
    let names = state.index.pools().map(|pool| name_of(&**pool));
    let usage: HashMap<Text, _> = names.map(|name| (name.into(), state.index.usage(name))).collect();
    for (name, _) in usage.iter().filter(|(name, usage)| state.pools.usage(name) != Some(usage)) {
        state.queue.wake(Key::Pool(name.clone()));
    }
    state.pools.usage = usage;
    optional::wake_all(state);
    Step::Rest
}

/// Stops the pools from launching that only the controller knows should not.
pub(crate) fn amend(state: &State, snapshot: &mut Snapshot) {
    for pool in snapshot.pools.iter_mut().filter(|pool| pool.unusable.is_none()) {
        let Some(object) = state.index.pool(&pool.name) else { continue };
        let pause = state.pools.health.get(&pool.name).and_then(|health| health.pause(state.now));
        // Its new claims would look drifted.
        let is_unstamped = annotation(&**object, HASH) != Some(&hash_of(state, object));
        if let Some(why) = pause.or_else(|| is_unstamped.then(|| "waits for its hash annotation to be written".into()))
        {
            Arc::make_mut(pool).unusable = Some(why.into());
        }
    }
}

pub(crate) fn reconcile(state: &mut State, name: &Text) -> Step {
    let Some(old) = state.index.pool(name).cloned() else {
        state.pools.behind.remove(name);
        return Step::Rest;
    };
    let mut new = (*old).clone();
    let claims = hash::stamp(state, &mut new);
    set_conditions(state, &mut new);
    tell_of_ignored_settings(state, &new);
    health::set_condition(state, &mut new);
    spot::set_condition(state, &mut new);
    if let Some(usage) = state.pools.usage(name) {
        set_usage(&mut new, usage);
    }
    if (new == *old || state.pools.pruned.get(name) == Some(&new)) && claims.is_empty() {
        state.pools.behind.remove(name);
        return Step::Rest;
    }
    let (link, name) = (state.link.clone(), name.clone());
    Step::run(async move {
        let write = async {
            for (old, new) in &claims {
                link.update_claim(old, new).await?;
            }
            link.update_pool(&old, &new).await
        };
        let outcome = write.await;
        if !outcome.as_ref().is_err_and(Failure::is_stale_read) {
            // One pool whose write fails, or is pruned by an older CRD, must not keep the others from launching.
            let is_written = outcome.is_ok();
            link.tell(move |state| {
                if is_written && state.index.pool(&name) == Some(&old) {
                    state.pools.pruned.insert(name.clone(), new);
                }
                if state.index.pool(&name).is_none_or(|now| now.metadata.generation == old.metadata.generation) {
                    state.pools.behind.remove(&name);
                }
            })
            .await;
        }
        outcome
    })
}

fn set_conditions(state: &State, pool: &mut NodePool) {
    let (settings, now) = (state.index.settings(), state.now);
    let violations = settings.validate(pool);
    if violations.is_empty() {
        pool.set_true(VALIDATION_SUCCEEDED, now);
    } else {
        let message = violations.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
        pool.set_condition(VALIDATION_SUCCEEDED, ConditionStatus::False, "NodePoolValidationFailed", &message, now);
    }
    match state.classes.unready(&pool.spec.template.spec.node_class_ref.name) {
        None => pool.set_true(NODE_CLASS_READY, now),
        Some(why) => pool.set_condition(NODE_CLASS_READY, ConditionStatus::False, &why.reason, &why.message, now),
    };
}

/// Those that fail no validation, such as a mistake in an annotation.
fn tell_of_ignored_settings(state: &mut State, pool: &NodePool) {
    let remarks = state.index.pool_remarks(name_of(pool));
    if !remarks.is_empty() && pool.is_true(VALIDATION_SUCCEEDED) {
        let sentences = Vec::from_iter(remarks.iter().map(|remark| format!("The pool {remark}")));
        state.events.publish(pool, reasons::SETTING_IGNORED, sentences.join(". "));
    }
}

fn set_usage(pool: &mut NodePool, usage: &Usage) {
    let mut resources = resource_list(&usage.capacity);
    for name in [keys::CPU, keys::MEMORY, keys::PODS, keys::EPHEMERAL_STORAGE] {
        resources.entry(name.into()).or_insert_with(|| "0".into());
    }
    resources.insert(keys::NODES.into(), Amount(keys::NODES, usage.nodes.into()).to_string().into());
    let status = pool.status.get_or_insert_default();
    (status.resources, status.nodes) = (Some(resources), usage.nodes.into());
}
