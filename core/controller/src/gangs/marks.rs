//! What becomes of a gang's claims: their annotation, from which a new leader learns of launches, and their deletion.

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_crds::NodeClaim;
use joiner_model::Text;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::events::{on_node_and_claim, reasons};
use crate::objects::{annotation, name_of};
use crate::queue::{Key, Step};
use crate::state::State;
use crate::{metrics, provisioning, steering};

pub(crate) const ANNOTATION: &str = "joiner.sh/gangs";
const VERSION: u32 = 1;

/// By the uid of each gang that has room on a claim: how many virtual pods of each of its sets are there.
pub(super) type Mark = BTreeMap<Text, Vec<u32>>;

#[derive(Serialize, Deserialize)]
struct Written {
    version: u32,
    gangs: Mark,
}

fn text(mark: &Mark) -> Option<String> {
    serde_json::to_string(&Written { version: VERSION, gangs: mark.clone() }).ok()
}

fn written(claim: &NodeClaim) -> Option<Mark> {
    let written: Written = serde_json::from_str(annotation(claim, ANNOTATION)?).ok()?;
    (written.version == VERSION).then_some(written.gangs)
}

pub(super) fn recall(state: &mut State) {
    for (claim, mark) in state.index.claims().filter_map(|claim| Some((claim, written(claim)?))) {
        let name = Text::from(name_of(&**claim));
        for (gang, counts) in &mark {
            let record = state.gangs.records.entry(gang.clone()).or_default();
            record.claims.insert(name.clone());
            record.booking.resize_with(counts.len().max(record.booking.len()), BTreeMap::new);
            for (set, &count) in record.booking.iter_mut().zip(counts).filter(|(_, count)| **count > 0) {
                set.insert(name.clone(), count);
            }
        }
        state.gangs.marks.extend((!mark.is_empty()).then_some((name, mark)));
    }
}

pub(super) fn set(state: &mut State, claim: &Text, gang: &Text, counts: Vec<u32>) {
    let mark = state.gangs.marks.entry(claim.clone()).or_default();
    if mark.get(gang) != Some(&counts) {
        mark.insert(gang.clone(), counts);
        if let Some(text) = text(mark) {
            provisioning::annotate_unborn(state, claim, ANNOTATION, text);
        }
        state.queue.wake(Key::Claim(claim.clone()));
    }
}

pub(super) fn clear(state: &mut State, claim: &Text, gang: &Text) {
    if state.gangs.marks.get_mut(claim).is_some_and(|mark| mark.remove(gang).is_some() && mark.is_empty()) {
        state.gangs.marks.remove(claim);
    }
    state.queue.wake(Key::Claim(claim.clone()));
}

/// From now on snapshots show it as leaving.
pub(super) fn take_back(state: &mut State, claim: &Text, why: &Arc<str>) {
    state.gangs.taken_back.insert(claim.clone(), why.clone());
    state.extras(claim).leaving = true;
    state.revision += 1;
    steering::abandon(state, claim);
    state.queue.wake_afresh(Key::Claim(claim.clone()));
}

pub(crate) fn reconcile_claim(state: &State, claim: &Arc<NodeClaim>) -> Step {
    let name = name_of(&**claim);
    if let Some(why) = state.gangs.taken_back.get(name).cloned() {
        let (link, claim) = (state.link.clone(), claim.clone());
        return Step::run(async move {
            link.delete_claim(&claim).await?;
            tracing::info!(NodeClaim = name_of(&*claim), why = &*why, "deleted a nodeclaim that its gang will not use");
            metrics::count_discarded(&claim, "gang_rolled_back");
            link.tell(move |state| on_node_and_claim(state, name_of(&*claim), reasons::GANG_ROLLED_BACK, why)).await;
            Ok(())
        });
    }
    let wanted = state.gangs.marks.get(name);
    if written(claim).as_ref() == wanted {
        return Step::Rest;
    }
    let (link, old, mut new) = (state.link.clone(), claim.clone(), (**claim).clone());
    match wanted.and_then(text) {
        Some(text) => new.annotations_mut().insert(ANNOTATION.into(), text),
        None => new.annotations_mut().remove(ANNOTATION),
    };
    Step::run(async move { link.update_claim(&old, &new).await })
}
