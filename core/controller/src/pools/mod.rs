//! The hash and status of pools, and the status of overlays, buffers, commitments and quotas.

pub(crate) mod commitments;
mod drift;
mod health;
mod overlays_and_buffers;
pub(crate) mod quotas;
mod spot;

use std::collections::BTreeSet;
use std::sync::Arc;

use joiner_crds::condition::{NODE_CLASS_READY, READY, VALIDATION_SUCCEEDED};
use joiner_crds::{ConditionStatus, Conditioned, NodePool};
use joiner_model::{Amount, DriftProgress, SignedDuration, Text, keys};
use joiner_state::{Change, Context, Kind, Usage};
use rustc_hash::FxHashMap;
pub(crate) use spot::allows_spot;

use crate::events::reasons;
use crate::message::{Command, Edit, Job, Signal, Step};
use crate::objects::{HASH, annotation, is_deleting, name_of, resource_list};
use crate::outbox::Outbox;
use crate::pool_hash::{claims_to_rehash, hash_of, with_hash};
use crate::view::View;

/// Status lags by this much, so that a burst of nodes costs few writes.
const USAGE_DELAY: SignedDuration = SignedDuration::from_secs(1);

#[derive(Default)]
pub(crate) struct Pools {
    usage: FxHashMap<Text, Usage>,
    /// Pools whose hash or conditions may be behind their spec or class.
    behind: BTreeSet<Text>,
    health: FxHashMap<Text, health::Health>,
    /// The last write that changed nothing, because an older Karpenter's CRD lacks the fields. It is not repeated.
    pruned: FxHashMap<Text, Arc<NodePool>>,
    /// By namespace and name: whether the last plan found room for all of a buffer on nodes that exist.
    buffers_fit: FxHashMap<(Text, Text), bool>,
    /// As of the last search for moves, once there has been one.
    drifts: Option<Vec<DriftProgress>>,
    /// Whether the provider hears of spot interruptions, once it has said.
    spot_notices: Option<Result<(), String>>,
}

impl Pools {
    pub(crate) fn are_current(&self) -> bool {
        self.behind.is_empty()
    }

    pub(crate) fn observe(&mut self, view: &View, out: &mut Outbox, change: &Change) {
        match change {
            Change::Pool(change) => {
                let Some(name) = change.latest().map(|pool| Text::from(name_of(&**pool))) else { return };
                let key = |pool: &Arc<NodePool>| (pool.metadata.generation, pool.is_true(READY), is_deleting(&**pool));
                if change.new.is_none() {
                    self.health.remove(&name);
                    self.pruned.remove(&name);
                }
                if change.old.as_ref().map(key) != change.new.as_ref().map(key) {
                    self.behind.insert(name.clone());
                    out.signal(Signal::PoolEdited);
                    out.provision();
                    out.restart(Job::Pool(name.clone()));
                }
                out.wake(Job::Pool(name));
            }
            Change::Pod(_) => return,
            Change::Other(key) if !affects_status(view, key.kind) => return,
            Change::Node(_) | Change::Claim(_) | Change::Other(_) => {}
        }
        out.wake_at(Job::PoolUsage, view.now + USAGE_DELAY);
    }

    pub(crate) fn recheck_all(&mut self, view: &View, out: &mut Outbox) {
        for name in view.index.pools().map(|pool| Text::from(name_of(&**pool))) {
            self.behind.insert(name.clone());
            out.restart(Job::Pool(name));
        }
        out.wake(Job::PoolUsage);
    }

    /// The index works out usage, and the status of overlays and buffers, as it takes a snapshot.
    pub(crate) fn measure_usage(&mut self, view: &View, out: &mut Outbox) -> Step {
        // The last catalogue to arrive wakes this again.
        if !view.classes.have_catalogs() {
            return Step::Idle;
        }
        if !view.is_snapshot_current {
            return Step::NeedsSnapshot;
        }
        let names = view.index.pools().map(|pool| name_of(&**pool));
        let usage: FxHashMap<Text, _> = names.map(|name| (name.into(), view.index.usage(name))).collect();
        for (name, _) in usage.iter().filter(|(name, usage)| self.usage.get(*name) != Some(usage)) {
            out.wake(Job::Pool(name.clone()));
        }
        self.usage = usage;
        overlays_and_buffers::wake_all(view, out);
        view.index.quotas().keys().for_each(|name| out.wake(Job::Quota(name.clone())));
        view.index.commitments().keys().for_each(|name| out.wake(Job::Commitment(name.clone())));
        Step::Idle
    }

    pub(crate) fn fill(&self, view: &View, context: &mut Context) {
        for pool in view.index.pools() {
            let back_off = self.health.get(name_of(&**pool)).and_then(|health| health.back_off(view.now));
            // Its new claims would look drifted.
            let lacks_hash = annotation(&**pool, HASH) != Some(&hash_of(&view.index, pool));
            let why = back_off.or_else(|| lacks_hash.then(|| "waits for its hash annotation to be written".into()));
            context.unusable_pools.extend(why.map(|why| (name_of(&**pool).into(), why.into())));
        }
    }

    pub(crate) fn reconcile(&mut self, view: &View, out: &mut Outbox, name: &Text) -> Step {
        let Some(old) = view.index.pool(name) else {
            self.behind.remove(name);
            return Step::Idle;
        };
        let (mut new, claims) = (with_hash(&view.index, old), claims_to_rehash(&view.index, old));
        if annotation(&new, HASH) != Some(&old.spec.template.hash()) {
            let message = "the template hashes to another value than the pool and its claims carry; theirs is kept";
            out.publish(&new, reasons::HASH_KEPT, message);
        }
        set_conditions(view, &mut new);
        publish_ignored_settings(view, out, &new);
        self.set_registration_condition(view, &mut new);
        self.set_drift_condition(view, &mut new);
        self.set_spot_condition(view, out, &mut new);
        if let Some(usage) = self.usage.get(name) {
            set_usage(&mut new, usage);
        }
        if (new == **old || self.pruned.get(name).is_some_and(|pruned| **pruned == new)) && claims.is_empty() {
            self.behind.remove(name);
            return Step::Idle;
        }
        Command::UpdatePool { pool: Edit::new(old, new), claims }.into()
    }

    /// One pool whose write fails, or is pruned by an older CRD, must not keep the others from launching.
    pub(crate) fn note_update(&mut self, view: &View, Edit { old, new }: Edit<NodePool>, succeeded: bool) {
        let (name, current) = (name_of(&*old), view.index.pool(name_of(&*old)));
        if succeeded && current == Some(&old) {
            self.pruned.insert(name.into(), new);
        }
        if current.is_none_or(|current| current.metadata.generation == old.metadata.generation) {
            self.behind.remove(name);
        }
    }
}

/// Whether objects of this kind bear on the status of an overlay, a buffer, a commitment or a quota.
fn affects_status(view: &View, kind: Kind) -> bool {
    match kind {
        Kind::NodeOverlay | Kind::Commitment | Kind::CapacityQuota | Kind::CapacityBuffer | Kind::PodTemplate => true,
        Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet => view.index.buffers().next().is_some(),
        _ => false,
    }
}

fn set_conditions(view: &View, pool: &mut NodePool) {
    let (settings, now) = (view.index.settings(), view.now);
    let violations = settings.validate(pool);
    if violations.is_empty() {
        pool.set_true(VALIDATION_SUCCEEDED, now);
    } else {
        let message = violations.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
        pool.set_condition(VALIDATION_SUCCEEDED, ConditionStatus::False, "NodePoolValidationFailed", &message, now);
    }
    match view.classes.unready(&pool.spec.template.spec.node_class_ref.name) {
        None => pool.set_true(NODE_CLASS_READY, now),
        Some(why) => pool.set_condition(NODE_CLASS_READY, ConditionStatus::False, &why.reason, &why.message, now),
    };
}

/// Those that fail no validation, such as a mistake in an annotation.
fn publish_ignored_settings(view: &View, out: &mut Outbox, pool: &NodePool) {
    let remarks = view.index.pool_remarks(name_of(pool));
    if !remarks.is_empty() && pool.is_true(VALIDATION_SUCCEEDED) {
        let sentences = Vec::from_iter(remarks.iter().map(|remark| format!("The pool {remark}")));
        out.publish(pool, reasons::SETTING_IGNORED, sentences.join(". "));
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
