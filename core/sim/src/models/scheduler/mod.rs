//! kube-scheduler: its queue and back-off, its `filters`, its default `scores`, and preemption for resources.
//!
//! It reads pods through the index's parser, and shares no code with the planner. It knows no devices and no gangs.

pub(super) mod filters;
mod scores;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use joiner_model::{Resources, Role, Text, Timestamp, keys};
use joiner_state::{Change, Index, Kind, NodeRecord, PodRecord};

use self::filters::named_node;
use super::volumes;
use crate::api::json::Fields;
use crate::api::{DeleteOptions, Key, Store};

/// It binds about 200 pods a second.
const CYCLE: Duration = Duration::from_millis(5);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Scheduler {
    /// The unbound pods, by uid.
    waiting: BTreeMap<Text, Waiting>,
    /// Those that are to be tried, by when. The others wait for a change to the cluster.
    queue: BTreeSet<(Timestamp, Text)>,
    unschedulable: BTreeSet<Text>,
    /// By node: the requests of its pods.
    requested: BTreeMap<Text, Resources>,
    /// By the uid of a pod that has preempted others: the node whose room it waits for.
    nominated: BTreeMap<Text, Text>,
}

struct Waiting {
    attempts: u32,
    not_before: Timestamp,
    priority: i32,
    /// Pods of one priority are tried in the order of their creation or last failure.
    order: u64,
}

impl Scheduler {
    pub(super) fn next_due(&self) -> Option<Timestamp> {
        self.queue.first().map(|(at, _)| *at)
    }

    pub(super) fn observe(&mut self, change: &Change, now: Timestamp) {
        let may_help = match change {
            Change::Pod(change) => {
                let Some(record) = change.latest() else { return };
                let node_of =
                    |side: &Option<Arc<PodRecord>>| side.as_ref().filter(|it| !it.is_finished())?.node.clone();
                for (side, sign) in [(&change.old, -1), (&change.new, 1)] {
                    if let Some((node, record)) = node_of(side).zip(side.as_ref()) {
                        self.requested.entry(node.clone()).or_default().add_times(&record.pod.shape.requests, sign);
                        if self.requested[&node].is_empty() {
                            self.requested.remove(&node);
                        }
                    }
                }
                let uid = &record.pod.uid;
                if change.new.is_none() || record.node.is_some() || record.is_finished() {
                    self.waiting.remove(uid).map(|it| self.queue.remove(&(it.not_before, uid.clone())));
                    self.unschedulable.remove(uid);
                    self.nominated.remove(uid);
                } else if !self.waiting.contains_key(uid) {
                    let (priority, order) = (record.pod.shape.priority, record.resource_version.map_or(0, Into::into));
                    self.waiting.insert(uid.clone(), Waiting { attempts: 0, not_before: now, priority, order });
                    self.queue.insert((now, uid.clone()));
                } else if change.old.as_ref().is_some_and(|old| old.tolerated_holds != record.tolerated_holds) {
                    self.retry(uid);
                }
                let is_stopping = change.became(|record| record.deleted().is_some());
                node_of(&change.old) != node_of(&change.new) || is_stopping
            }
            Change::Node(change) => {
                let seen = |node: &Arc<NodeRecord>| (node.taints.clone(), node.cordoned, node.labels.clone());
                change.old.as_ref().map(seen) != change.new.as_ref().map(seen)
            }
            _ => true,
        };
        if may_help {
            self.unschedulable.clone().iter().for_each(|uid| self.retry(uid));
        }
    }

    fn retry(&mut self, uid: &Text) {
        if let Some(waiting) = self.waiting.get(uid).filter(|_| self.unschedulable.remove(uid)) {
            self.queue.insert((waiting.not_before, uid.clone()));
        }
    }

    /// Tries the first pod in the queue. Returns when to try the next.
    pub(super) fn schedule_one(&mut self, store: &mut Store, index: &Index) -> Option<Timestamp> {
        let now = store.now;
        // The window keeps a cycle cheap when thousands of pods wait.
        let due = self.queue.iter().take_while(|(at, _)| *at <= now).take(256);
        let rank = |(_, uid): &&(Timestamp, Text)| self.waiting.get(uid).map(|it| (Reverse(it.priority), it.order));
        if let Some(entry) = due.min_by_key(rank).cloned() {
            self.queue.remove(&entry);
            index.pod(&entry.1).into_iter().for_each(|record| self.schedule(store, index, record));
        }
        self.next_due().map(|due| due.max(now + CYCLE))
    }

    fn schedule(&mut self, store: &mut Store, index: &Index, record: &PodRecord) {
        let (pod, now) = (&record.pod, store.now);
        let key = Key::new(Kind::Pod, &pod.namespace, &pod.name);
        let is_gated = store.get(&key).is_some_and(|it| !it["spec"]["schedulingGates"].items().is_empty());
        // The index leaves out the affinity that ties a DaemonSet's pod to its node.
        let own_node =
            store.get(&key).filter(|_| pod.role == Role::Daemon).map(|it| named_node(it)).unwrap_or_default();
        let nodes = index.nodes().map(|node| &**node).filter(|node| own_node.is_empty() || *node.name == *own_node);
        let eligible: Vec<_> = nodes.filter(|node| filters::is_eligible(record, node)).collect();
        let mut feasible: Vec<_> = eligible
            .iter()
            .copied()
            .filter(|node| pod.shape.requests.fits_in(&self.free(index, record, node)))
            .collect();
        filters::keep_by_other_pods(index, pod, &mut feasible);
        if let Some(node) = scores::best(index, &self.requested, pod, &feasible, &mut store.rng).filter(|_| !is_gated) {
            for claim in record.volume_claims() {
                let claim = Key::new(Kind::PersistentVolumeClaim, &pod.namespace, claim);
                volumes::provision(store, &claim, filters::label(node, keys::ZONE));
            }
            return store.edit(&key, |pod| {
                pod["spec"]["nodeName"] = (*node.name).into();
                pod["status"].set_field("nominatedNodeName", serde_json::Value::Null);
                pod.set_condition("PodScheduled", true, "", now);
            });
        }
        if !is_gated {
            self.preempt(store, index, record, &key, eligible);
        }
        let reason = if is_gated { "SchedulingGated" } else { "Unschedulable" };
        store.edit(&key, |object| {
            object.set_condition("PodScheduled", false, reason, now);
            object["status"].set_field("nominatedNodeName", self.nominated.get(&pod.uid).map(|node| &**node).into());
        });
        if let Some(waiting) = self.waiting.get_mut(&pod.uid) {
            waiting.not_before = now + LONGEST_BACK_OFF.min(Duration::from_secs(1 << waiting.attempts.min(4)));
            (waiting.attempts, waiting.order) = (waiting.attempts + 1, store.version());
            self.unschedulable.insert(pod.uid.clone());
        }
    }

    /// Room that was made for another pod of at least this priority is not free.
    fn free(&self, index: &Index, record: &PodRecord, node: &NodeRecord) -> Resources {
        let mut free = node.allocatable.clone();
        self.requested.get(&node.name).into_iter().for_each(|requested| free.add_times(requested, -1));
        let others = self.nominated.iter().filter(|(uid, name)| **name == node.name && **uid != record.pod.uid);
        for other in
            others.filter_map(|(uid, _)| index.pod(uid)).filter(|it| it.pod.shape.priority >= record.pod.shape.priority)
        {
            free.add_times(&other.pod.shape.requests, -1);
        }
        free
    }

    /// Takes the node whose most important victim is the least important, and then the one with the fewest victims.
    fn preempt(
        &mut self,
        store: &mut Store,
        index: &Index,
        record: &PodRecord,
        key: &Key,
        mut nodes: Vec<&NodeRecord>,
    ) {
        let shape = &record.pod.shape;
        let lower =
            |node: &str| index.pods_on(node).filter(|it| it.pod.shape.priority < shape.priority && !it.is_finished());
        if self.nominated.get(&record.pod.uid).is_some_and(|node| lower(node).any(|it| it.deleted().is_some())) {
            return;
        }
        self.nominated.remove(&record.pod.uid);
        nodes.retain(|node| lower(&node.name).next().is_some());
        filters::keep_by_other_pods(index, &record.pod, &mut nodes);
        let victims_on = |node: &NodeRecord| {
            let (mut free, mut victims) = (self.free(index, record, node), Vec::from_iter(lower(&node.name)));
            victims.iter().for_each(|victim| free.add(&victim.pod.shape.requests));
            let could_fit = shape.requests.fits_in(&free);
            // The most important are spared first.
            victims.sort_by_key(|victim| (Reverse(victim.pod.shape.priority), &victim.pod.name));
            victims.retain(|victim| {
                free.add_times(&victim.pod.shape.requests, -1);
                let must_go = !shape.requests.fits_in(&free);
                free.add_times(&victim.pod.shape.requests, must_go.into());
                must_go
            });
            (could_fit && !victims.is_empty()).then(|| (node.name.clone(), victims))
        };
        let best = nodes
            .into_iter()
            .filter_map(victims_on)
            .min_by_key(|(_, victims)| (victims[0].pod.shape.priority, victims.len()));
        if let Some((node, victims)) =
            best.filter(|_| store.get(key).is_some_and(|pod| pod["spec"]["preemptionPolicy"] != "Never"))
        {
            self.nominated.insert(record.pod.uid.clone(), node);
            for victim in victims {
                let key = Key::new(Kind::Pod, &victim.pod.namespace, &victim.pod.name);
                let _ = store.disrupt(&key, "PreemptionByScheduler", &DeleteOptions::default());
            }
        }
    }
}
