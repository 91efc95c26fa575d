//! What a hold must never do to the successor of an evicted pod: keep it waiting beside room, or make it preempt.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{Quantity, keys};
use joiner_sim::{Fields, Key, Store, Write};
use joiner_state::Kind;
use serde_json::Value;

use crate::harness::is_daemon;

/// A forced drain waits 10 s for a hold that cannot be removed, less the time to the first try.
const LONGEST_HOLD_REMOVAL_MILLIS: i64 = 9500;

#[derive(Default)]
pub(super) struct Successors {
    /// The uid of the owner of each pod that has just been evicted, and when that was, in milliseconds.
    evictions: Vec<(String, i64)>,
    unbound: BTreeSet<Key>,
    /// By node: since when no patch of it has got through.
    refused: BTreeMap<String, i64>,
}

impl Successors {
    pub(super) fn note_patch(&mut self, store: &Store, node: &str) {
        self.refused.entry(node.into()).or_insert(store.now().as_millisecond());
    }

    /// Returns the findings.
    pub(super) fn observe(&mut self, store: &Store, write: &Write) -> Vec<String> {
        let (pod, now) = (&*write.object, store.now().as_millisecond());
        if write.key.kind() == Some(Kind::Node) && write.by.is_some() {
            self.refused.remove(&*write.key.name);
        }
        if write.key.kind() != Some(Kind::Pod) || is_daemon(pod) {
            return Vec::new();
        }
        let became = |type_, reason: &str| {
            let has = |pod: &Value| pod.condition(type_)["reason"] == reason;
            has(pod) && !write.old.as_deref().is_some_and(has)
        };
        let owner = pod.controller().map(|owner| owner["uid"].text());
        self.evictions.retain(|(_, at)| now - at < 1000);
        if became("DisruptionTarget", "EvictionByEvictionAPI") {
            self.evictions.extend(owner.map(|owner| (owner.into(), now)));
        } else if let Some(at) = self.evictions.iter().position(|it| write.old.is_none() && Some(&*it.0) == owner) {
            self.evictions.remove(at);
            self.unbound.insert(write.key.clone());
        }
        self.unbound.retain(|key| store.get(key).is_some_and(|pod| pod["spec"]["nodeName"].is_null()));

        let mut findings = Vec::new();
        for successor in self.unbound.iter().filter_map(|key| store.get(key)) {
            let outranks = successor["spec"]["priority"].int() > pod["spec"]["priority"].int();
            let harm = if outranks && became("DisruptionTarget", "PreemptionByScheduler") {
                format!("{} was preempted, while {} had room on", pod.name(), successor.name())
            } else if successor.uid() == pod.uid() && became("PodScheduled", "Unschedulable") {
                format!("{} succeeds an evicted pod, and waits beside room on", pod.name())
            } else {
                continue;
            };
            let could_be_opened =
                |node: &&str| self.refused.get(*node).is_none_or(|since| now - since < LONGEST_HOLD_REMOVAL_MILLIS);
            findings.extend(held_room(store, successor).find(could_be_opened).map(|node| format!("{harm} {node}")));
        }
        findings
    }
}

/// The Ready nodes that have room for the pod, and that only a hold keeps it off.
fn held_room<'s>(store: &'s Store, pod: &'s Value) -> impl Iterator<Item = &'s str> {
    let has_room = move |node: &Value| {
        let hard =
            Vec::from_iter(node["spec"]["taints"].items().iter().filter(|it| it["effect"] != "PreferNoSchedule"));
        let is_held = matches!(hard[..], [hold] if hold["key"] == keys::HELD_TAINT
            && pod["spec"]["tolerations"].items().iter().all(|it| it["value"] != hold["value"]));
        let others = store.all(Kind::Pod).map(|it| &**it).filter(|it| it["spec"]["nodeName"] == node.name());
        let used = others.chain([pod]).map(|it| millicores(&it["spec"]["containers"][0]["resources"]["requests"]));
        is_held && node.is_ready() && used.sum::<i64>() <= millicores(&node["status"]["allocatable"])
    };
    store.all(Kind::Node).filter(move |node| has_room(node)).map(|node| node.name())
}

fn millicores(resources: &Value) -> i64 {
    resources["cpu"].text().parse::<Quantity>().unwrap_or_default().amount_of("cpu")
}
