//! Follows each gang's launch until its pods have bound, and rolls it back if they cannot.
//!
//! The planner keeps nothing between plans: each covers what a gang still lacks, beside the room that it has. So a
//! failed launch is retried like any other, in the same topology domain. After each plan, `launch` notes where the
//! gang's room is and whether to give up, and `requests` turns that into the conditions of a ProvisioningRequest. A new
//! leader learns of launches from an `annotation` on the claims.

mod annotation;
mod launch;
mod requests;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use joiner_crds::Conditioned;
use joiner_crds::condition::INITIALIZED;
use joiner_model::{Group, PodSet, Role, Text, Timestamp};
use joiner_state::{Change, Context, GangExtras, Kind};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::message::Job;
use crate::objects::name_of;
use crate::outbox::Outbox;
use crate::view::View;

#[derive(Default)]
pub(crate) struct Gangs {
    /// By the gang's uid, for as long as snapshots have it.
    records: BTreeMap<Text, Record>,
    /// By claim: what its annotation is to say.
    annotations: FxHashMap<Text, annotation::Members>,
    /// By claim.
    rolled_back: FxHashMap<Text, annotation::Rollback>,
    waiting_pods: FxHashSet<Text>,
}

#[derive(Default)]
struct Record {
    /// What snapshots show of it: its claims, its booking and its back-off.
    extras: GangExtras,
    /// Since when every plan has refused it.
    refused: Option<Timestamp>,
    /// Since it last got its nodes.
    rollbacks: u32,
    reply: requests::Reply,
}

impl Gangs {
    /// The uids of the pods whose gangs have claims. Their scheduler may be holding them back for the rest of the gang.
    pub(crate) fn waiting_pods(&self) -> &FxHashSet<Text> {
        &self.waiting_pods
    }

    pub(crate) fn take_over(&mut self, view: &View, out: &mut Outbox) {
        self.read_annotations(view);
        view.index.requests().keys().for_each(|key| out.wake(Job::ProvisioningRequest(key.clone())));
    }

    pub(crate) fn fill(&self, context: &mut Context) {
        context.gangs.extend(self.records.iter().map(|(uid, record)| (uid.clone(), record.extras.clone())));
    }

    pub(crate) fn observe(&mut self, view: &View, out: &mut Outbox, change: &Change) {
        let is_trigger = match change {
            Change::Claim(change) => {
                let Some(name) = change.latest().map(|claim| name_of(&**claim)) else { return };
                if change.new.is_none() {
                    self.rolled_back.remove(name);
                }
                self.annotations.contains_key(name) && change.became(|claim| claim.is_true(INITIALIZED))
            }
            Change::Other(key) if key.kind == Kind::ProvisioningRequest => {
                out.wake(Job::ProvisioningRequest(key.clone()));
                view.index.requests().get(key).is_none_or(|request| request.stage().is_some())
            }
            Change::Other(key) if key.kind == Kind::PodTemplate => !view.index.requests().is_empty(),
            Change::Other(key) => key.kind.declares_gangs(),
            _ => false,
        };
        if is_trigger {
            out.provision();
        }
    }
}

/// Depth first.
fn sets(group: &Group) -> Vec<&PodSet> {
    group.sets.iter().chain(group.groups.iter().flat_map(sets)).collect()
}

fn has_residents(view: &View, claim: &Text) -> bool {
    let mut pods = view.node_of_claim(claim).into_iter().flat_map(|node| view.index.pods_on(&node.name));
    pods.any(|it| it.pod.role == Role::Workload && !it.is_finished())
}
