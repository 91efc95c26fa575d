//! What a hold must never do to the successor of an evicted pod: keep it waiting beside room, or make it preempt.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use joiner_model::Quantity;
use joiner_test::fixtures::HELD;
use joiner_test::{is_daemon, is_ready, node_of, taints};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use kube::runtime::watcher::Event;
use tokio::time::Instant;

/// A ReplicaSet makes the next pod sooner than this.
const SUCCESSION: Duration = Duration::from_secs(2);
/// Nodes and pods come by separate watches.
const SKEW: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Successors {
    nodes: BTreeMap<String, Node>,
    pods: BTreeMap<String, Pod>,
    /// The owner of each evicted pod that has no successor yet.
    evictions: Vec<(String, Instant)>,
    /// By pod name: since when it has waited beside room, if it does.
    successors: BTreeMap<String, Option<Instant>>,
}

impl Successors {
    pub(crate) fn node(&mut self, event: &Event<Node>) {
        match event {
            Event::Apply(node) | Event::InitApply(node) => drop(self.nodes.insert(node.name_any(), node.clone())),
            Event::Delete(node) => drop(self.nodes.remove(&node.name_any())),
            Event::Init => self.nodes.clear(),
            Event::InitDone => {}
        }
    }

    pub(crate) fn pod(&mut self, event: Event<Pod>) -> Option<String> {
        let pod = match event {
            Event::Apply(pod) | Event::InitApply(pod) => pod,
            Event::Delete(pod) => {
                self.pods.remove(&pod.name_any());
                return None;
            }
            Event::Init => {
                (self.pods, self.evictions) = Default::default();
                return None;
            }
            Event::InitDone => return None,
        };
        let (name, owner) = (pod.name_any(), pod.owner_references().first().map(|owner| owner.uid.clone()));
        let old = self.pods.insert(name.clone(), pod.clone());
        let became = |reason| has_reason(&pod, reason) && old.as_ref().is_some_and(|old| !has_reason(old, reason));
        self.evictions.retain(|(_, at)| at.elapsed() < SUCCESSION);
        if became("EvictionByEvictionAPI") && !is_daemon(&pod) {
            self.evictions.extend(owner.map(|owner| (owner, Instant::now())));
        } else if let Some(at) = self.evictions.iter().position(|(it, _)| old.is_none() && Some(it) == owner.as_ref()) {
            self.evictions.remove(at);
            self.successors.insert(name.clone(), None);
        }
        let priority = |pod: &Pod| pod.spec.as_ref().and_then(|spec| spec.priority);
        let outranking =
            self.successors.keys().filter_map(|it| self.pods.get(it)).filter(|it| priority(it) > priority(&pod));
        let mut preemptors = outranking.filter(|_| became("PreemptionByScheduler"));
        preemptors.find_map(|it| {
            Some(format!("{name} was preempted, while {} had room on {}", it.name_any(), self.held_room(it)?))
        })
    }

    /// To be called often.
    pub(crate) fn waiting(&mut self) -> BTreeSet<String> {
        let mut findings = BTreeSet::new();
        for (name, since) in std::mem::take(&mut self.successors) {
            let Some(pod) = self.pods.get(&name).filter(|pod| node_of(pod).is_none()) else { continue };
            let room = self.held_room(pod).filter(|_| has_reason(pod, "Unschedulable"));
            let since = room.as_ref().map(|_| since.unwrap_or_else(Instant::now));
            let lasting = room.filter(|_| since.is_some_and(|since| since.elapsed() > SKEW));
            findings
                .extend(lasting.map(|node| format!("{name} succeeds an evicted pod, and waits beside room on {node}")));
            self.successors.insert(name, since);
        }
        findings
    }

    /// A Ready node that has room for an unbound pod, and that only a hold keeps it off.
    fn held_room(&self, pod: &Pod) -> Option<String> {
        let tolerations = pod.spec.as_ref().filter(|spec| spec.node_name.is_none())?.tolerations.as_deref();
        let has_room = |(name, node): &(&String, &Node)| {
            let hard: Vec<_> = taints(node).iter().filter(|taint| taint.effect != "PreferNoSchedule").collect();
            let is_held = matches!(hard[..], [hold] if hold.key == HELD
                && !tolerations.into_iter().flatten().any(|it| it.value.is_some() && it.value == hold.value));
            let allocatable = node.status.as_ref().and_then(|status| status.allocatable.as_ref()?.get("cpu"));
            let used: i64 = self.pods.values().filter(|it| node_of(it) == Some(name)).chain([pod]).map(cpu).sum();
            is_held && is_ready(node) && allocatable.is_some_and(|it| used <= millicores(&it.0))
        };
        self.nodes.iter().find(has_room).map(|(name, _)| name.clone())
    }
}

fn has_reason(pod: &Pod, reason: &str) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| &status.conditions).flatten();
    conditions.any(|condition| condition.reason.as_deref() == Some(reason))
}

fn cpu(pod: &Pod) -> i64 {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    containers.filter_map(|it| it.resources.as_ref()?.requests.as_ref()?.get("cpu")).map(|it| millicores(&it.0)).sum()
}

fn millicores(quantity: &str) -> i64 {
    quantity.parse::<Quantity>().unwrap_or_default().amount_of("cpu")
}
