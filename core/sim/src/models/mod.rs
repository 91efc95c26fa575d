//! Stand-ins for kube-scheduler, kube-controller-manager and the kubelets.
//!
//! Each object has one model that keeps it: `sync` makes the writes that are still to do, and may ask to run again. A
//! write wakes the models that it concerns, a moment later. `tests/cluster/fidelity` in the test crate compares the API
//! server with a real one.

mod daemon_set;
mod deployment;
mod job;
mod kubelet;
mod owned;
mod pdb;
mod replica_set;
mod scheduler;
mod stateful_set;
mod volumes;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use joiner_model::Timestamp;
use joiner_state::{Index, Kind, Object, ObjectKey, Settings};
use owned::Owned;
use serde_json::Value;

use crate::api::json::Fields;
use crate::api::{DeleteOptions, Key, Resource, Store, Write};
use crate::scenario::{Cloud, Delays};

/// How long a model takes to see a write.
const REACTION: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Task {
    Sync(Key),
    Schedule,
    /// Deletes the object if all its owners are gone.
    Collect(Key),
    /// The cloud takes this node's instance away.
    Reclaim(Key),
}

#[derive(Default)]
struct Agenda {
    times: BTreeMap<Task, Timestamp>,
    tasks: BTreeSet<(Timestamp, Task)>,
}

impl Agenda {
    /// An earlier time that is already set stands.
    fn add(&mut self, task: Task, at: Timestamp) {
        if self.times.get(&task).is_none_or(|due| at < *due) {
            self.times.insert(task.clone(), at).map(|due| self.tasks.remove(&(due, task.clone())));
            self.tasks.insert((at, task));
        }
    }
}

pub(crate) struct Models {
    agenda: Agenda,
    /// The pods, nodes and commitments, parsed.
    pub(crate) index: Index,
    owned: Owned,
    kubelets: kubelet::Kubelets,
    scheduler: scheduler::Scheduler,
    daemon_sets: daemon_set::DaemonSets,
    revisions: stateful_set::Revisions,
    pdbs: pdb::Pdbs,
}

impl Models {
    pub(crate) fn new(cloud: &Cloud, delays: Delays, rng: Rng) -> Self {
        let well_known = cloud.well_known_labels();
        let index = Index::new(Settings { well_known, ..Settings::default() });
        let (agenda, owned, scheduler, daemon_sets, revisions, pdbs) = Default::default();
        Self {
            agenda,
            index,
            owned,
            kubelets: kubelet::Kubelets::new(delays, rng),
            scheduler,
            daemon_sets,
            revisions,
            pdbs,
        }
    }

    pub(crate) fn next_due(&self) -> Option<Timestamp> {
        self.agenda.tasks.first().map(|(at, _)| *at)
    }

    pub(crate) fn reclaim_at(&mut self, node: Key, at: Timestamp) {
        self.agenda.add(Task::Reclaim(node), at);
    }

    pub(crate) fn observe(&mut self, store: &Store, write: &Write) {
        let (key, object, soon) = (&write.key, &*write.object, store.now + REACTION);
        let orphaned = self.owned.observe(write);
        let mut tasks: Vec<_> = orphaned.into_iter().map(Task::Collect).collect();
        let Some(kind) = key.kind() else { return tasks.into_iter().for_each(|task| self.agenda.add(task, soon)) };

        use Kind::*;
        if matches!(
            kind,
            Pod | Node
                | Namespace
                | PersistentVolumeClaim
                | PersistentVolume
                | StorageClass
                | RuntimeClass
                | Commitment
        ) {
            let changes = match write.is_removal {
                true => self.index.delete(&ObjectKey::new(kind, &key.namespace, &key.name)),
                false => Object::decode(kind, object.clone()).map(|it| self.index.apply(it)).unwrap_or_default(),
            };
            changes.iter().for_each(|change| self.scheduler.observe(change, store.now));
            tasks.extend(self.scheduler.next_due().map(|_| Task::Schedule));
        }
        let mut keys = vec![key.clone()];
        let states = || write.old.as_deref().into_iter().chain([object]);
        // A DaemonSet has nothing to do until one of its pods is gone.
        let owners = states().filter_map(|state| owned::key_of(state, state.controller()?));
        keys.extend(owners.filter(|owner| write.is_removal || owner.kind() != Some(DaemonSet)));
        keys.extend(self.pdbs.observe(store, write));
        let in_namespace = |kind| store.list(Resource::Indexed(kind), &key.namespace);
        let selecting = |kind| {
            let selects = move |(_, it): &(&Key, &std::sync::Arc<_>)| states().any(|pod| selector(it).selects(pod));
            in_namespace(kind).filter(selects).map(|(key, _)| key.clone())
        };
        match kind {
            Pod if object.controller().is_none() => keys.extend(selecting(ReplicaSet)),
            Node => {
                let hard_taints = |node: &Value| {
                    let taints = node["spec"]["taints"].items().iter();
                    Vec::from_iter(taints.filter(|it| it["effect"] != "PreferNoSchedule").cloned())
                };
                let differs = |old: &Value| old.labels() != object.labels() || hard_taints(old) != hard_taints(object);
                if write.is_removal || write.old.as_deref().is_none_or(differs) {
                    keys.extend(in_namespace(DaemonSet).map(|(key, _)| key.clone()));
                }
                if write.is_removal || write.old.as_deref().is_none_or(|old| old.is_ready() != object.is_ready()) {
                    keys.extend(self.index.pods_on(&key.name).map(|it| Key::new(Pod, &it.pod.namespace, &it.pod.name)));
                }
            }
            _ => {}
        }
        tasks.into_iter().chain(keys.into_iter().map(Task::Sync)).for_each(|task| self.agenda.add(task, soon));
    }

    /// Returns false if nothing is due.
    pub(crate) fn run_one(&mut self, store: &mut Store) -> bool {
        let due = self.next_due().filter(|due| *due <= store.now).and_then(|_| self.agenda.tasks.pop_first());
        let Some((_, task)) = due else { return false };
        self.agenda.times.remove(&task);
        let again = match &task {
            Task::Sync(key) => self.sync(store, key),
            Task::Schedule => self.scheduler.schedule_one(store, &self.index),
            Task::Collect(key) => {
                if store.get(key).is_some_and(|object| self.owned.has_lost_its_owners(object)) {
                    let _ = store.delete(key, &DeleteOptions::default());
                }
                None
            }
            Task::Reclaim(node) => {
                store.edit(node, |node| node.remove_metadata(&["finalizers"]));
                let _ = store.delete(node, &DeleteOptions::NOW);
                None
            }
        };
        again.into_iter().for_each(|at| self.agenda.add(task.clone(), at));
        true
    }

    /// Returns when to run again.
    fn sync(&mut self, store: &mut Store, key: &Key) -> Option<Timestamp> {
        let Some(object) = store.get(key).cloned() else {
            self.kubelets.forget(key);
            self.daemon_sets.forget(key);
            self.revisions.remove(key);
            return None;
        };
        match key.kind()? {
            Kind::Pod => {
                volumes::create_ephemeral_claims(store, &object);
                return self.kubelets.sync_pod(store, key, &object);
            }
            Kind::Node => return self.kubelets.sync_node(store, key, &object),
            _ if object.is_deleting() => {}
            Kind::ReplicaSet => return replica_set::sync(store, &self.owned, key, &object),
            Kind::Deployment => deployment::sync(store, &self.owned, key, &object),
            Kind::StatefulSet => stateful_set::sync(store, &self.owned, &mut self.revisions, key, &object),
            Kind::DaemonSet => self.daemon_sets.sync(store, &self.index, &self.owned, key, &object),
            Kind::Job => job::sync(store, &self.owned, key, &object),
            Kind::PodDisruptionBudget => self.pdbs.sync(store, key, &object),
            Kind::PersistentVolumeClaim => volumes::sync(store, key, &object),
            _ => {}
        }
        None
    }
}

fn selector(object: &Value) -> &Value {
    &object["spec"]["selector"]
}
