//! The writes to a gang's claims: their annotation, and their deletion in a rollback.

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_crds::NodeClaim;
use joiner_model::Text;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::{Gangs, has_residents};
use crate::message::{Command, DeletionCause, Edit, Job, Signal, Step};
use crate::objects::{GANGS, annotation, name_of};
use crate::outbox::Outbox;
use crate::view::View;

const VERSION: u32 = 1;

/// By the uid of each gang that has room on a claim: how many virtual pods of each of its sets are there.
pub(super) type Members = BTreeMap<Text, Vec<u32>>;

pub(super) struct Rollback {
    why: Text,
    /// From the API server, since the gang may have bound just now.
    are_pods_read: bool,
}

#[derive(Serialize, Deserialize)]
struct Written {
    version: u32,
    gangs: Members,
}

fn text(members: &Members) -> Option<String> {
    serde_json::to_string(&Written { version: VERSION, gangs: members.clone() }).ok()
}

fn written(claim: &NodeClaim) -> Option<Members> {
    let written: Written = serde_json::from_str(annotation(claim, GANGS)?).ok()?;
    (written.version == VERSION).then_some(written.gangs)
}

impl Gangs {
    pub(super) fn read_annotations(&mut self, view: &View) {
        for (claim, members) in view.index.claims().filter_map(|claim| Some((claim, written(claim)?))) {
            let name = Text::from(name_of(&**claim));
            for (gang, counts) in &members {
                let extras = &mut self.records.entry(gang.clone()).or_default().extras;
                extras.claims.insert(name.clone());
                extras.booking.resize_with(counts.len().max(extras.booking.len()), BTreeMap::new);
                for (set, &count) in extras.booking.iter_mut().zip(counts).filter(|(_, count)| **count > 0) {
                    set.insert(name.clone(), count);
                }
            }
            self.annotations.extend((!members.is_empty()).then_some((name, members)));
        }
    }

    pub(super) fn annotate(&mut self, out: &mut Outbox, claim: &Text, gang: &Text, counts: Vec<u32>) {
        let members = self.annotations.entry(claim.clone()).or_default();
        if members.get(gang) != Some(&counts) {
            members.insert(gang.clone(), counts);
            if let Some(value) = text(members) {
                out.signal(Signal::AnnotateNewClaim { name: claim.clone(), key: GANGS, value });
            }
            out.wake(Job::Claim(claim.clone()));
        }
    }

    pub(super) fn unannotate(&mut self, out: &mut Outbox, claim: &Text, gang: &Text) {
        if self.annotations.get_mut(claim).is_some_and(|members| members.remove(gang).is_some() && members.is_empty()) {
            self.annotations.remove(claim);
        }
        out.wake(Job::Claim(claim.clone()));
    }

    pub(super) fn delete(&mut self, out: &mut Outbox, claim: &Text, why: &Text) {
        self.rolled_back.insert(claim.clone(), Rollback { why: why.clone(), are_pods_read: false });
        out.signal(Signal::Leaving { claim: claim.clone(), is_leaving: true });
        out.signal(Signal::DropNominations(claim.clone()));
        out.restart(Job::Claim(claim.clone()));
    }

    pub(crate) fn note_pods_read(&mut self, view: &View, out: &mut Outbox, claim: Text) {
        if has_residents(view, &claim) {
            self.rolled_back.remove(&claim);
            out.signal(Signal::Leaving { claim: claim.clone(), is_leaving: false });
        } else if let Some(rollback) = self.rolled_back.get_mut(&claim) {
            rollback.are_pods_read = true;
        }
        out.wake(Job::Claim(claim));
    }

    pub(crate) fn reconcile_claim(&self, view: &View, claim: &Arc<NodeClaim>) -> Step {
        let name = name_of(&**claim);
        if let Some(Rollback { why, are_pods_read }) = self.rolled_back.get(name) {
            let Some(node) = view.index.node_of(claim).filter(|_| !are_pods_read) else {
                return Command::DeleteClaim(claim.clone(), DeletionCause::GangRolledBack(why.clone())).into();
            };
            let read = view.pod_read_command(std::slice::from_ref(&node.name));
            return Command::InOrder(vec![read, Command::Signal(Signal::GangPodsRead(name.into()))]).into();
        }
        let wanted = self.annotations.get(name);
        if written(claim).as_ref() == wanted {
            return Step::Idle;
        }
        let mut new = (**claim).clone();
        match wanted.and_then(text) {
            Some(text) => new.annotations_mut().insert(GANGS.into(), text),
            None => new.annotations_mut().remove(GANGS),
        };
        Command::UpdateClaim(Edit::new(claim, new)).into()
    }
}
