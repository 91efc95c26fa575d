//! What must never happen, judged at every write.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use joiner_crds::condition::{DISRUPTION_REASON, INITIALIZED, INSTANCE_TERMINATING};
use joiner_model::{Timestamp, keys};
use joiner_sim::{Fields, Resource, Sent, Store, Write};
use joiner_state::Kind;
use serde_json::Value;
use tokio::sync::oneshot;

use super::successors::Successors;
use super::workload::{BUDGET, MAIN, TICKET, left_of_quota};
use crate::harness::{Cluster, is_daemon};

/// An eviction that is on its way cannot know of a pod that is lost meanwhile.
const LONGEST_WRITE: Duration = Duration::from_secs(5);
const LEASE_DURATION: Duration = Duration::from_secs(15);

#[derive(Clone, Default)]
pub(super) struct Monitor(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    /// The replica that last wrote the lease.
    holder: Option<usize>,
    /// The same, except that one which has created the lease waits before it acts.
    leader: Option<usize>,
    /// The first node of each claim and of each ticket.
    bought_for: BTreeMap<String, String>,
    /// The nodes that the test took away, which no budget covers.
    excused: BTreeSet<String>,
    successors: Successors,
    /// By app: when it last lost a Ready pod to something other than a move.
    last_losses: BTreeMap<String, Timestamp>,
    /// By method and part of the path.
    awaited: Vec<(&'static str, &'static str, oneshot::Sender<()>)>,
    writes: DefaultHasher,
    findings: Vec<String>,
}

impl Monitor {
    pub(super) fn start(cluster: &Cluster) -> Self {
        let (monitor, mut world) = (Self::default(), cluster.world());
        let (of_writes, of_requests) = (monitor.clone(), monitor.clone());
        world.on_write(move |store, write| of_writes.lock().write(store, write));
        world.on_sent(move |store, sent| of_requests.lock().sent(store, sent));
        monitor
    }

    fn lock(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn leader(&self) -> Option<usize> {
        self.lock().leader
    }

    pub(super) fn excuse(&self, node: &str) {
        self.lock().excused.insert(node.into());
    }

    /// Returns when a replica sends one.
    pub(super) async fn next_write(&self, method: &'static str, path: &'static str) {
        let (sender, receiver) = oneshot::channel();
        self.lock().awaited.push((method, path, sender));
        drop(receiver.await);
    }

    pub(super) fn findings(&self) -> Vec<String> {
        self.lock().findings.clone()
    }

    pub(super) fn hash_of_writes(&self) -> u64 {
        self.lock().writes.finish()
    }
}

impl Seen {
    fn find(&mut self, store: &Store, finding: String) {
        if !self.findings.iter().any(|known| known.starts_with(&finding)) {
            tracing::error!(finding);
            self.findings.push(format!("{finding}, at {}", store.now()));
        }
    }

    /// In the simulated cloud a launch and a termination are writes too.
    fn sent(&mut self, store: &Store, Sent { replica, method, path }: &Sent) {
        if path.contains("/leases") {
            return;
        }
        self.leader = self.holder.filter(|holder| holder == replica).or(self.leader);
        if self.leader != Some(*replica) {
            self.find(store, format!("replica {replica} wrote without the lease: {method} {path}"));
        }
        if method.as_str() == "DELETE" && path.contains("/pods/") {
            self.find(store, format!("replica {replica} went past the disruption budgets: {method} {path}"));
        }
        if let Some((_, node)) = path.split_once("/nodes/").filter(|_| method.as_str() == "PATCH") {
            self.successors.note_patch(store, node.split('?').next().unwrap_or(node));
        }
        self.awaited.retain(|(verb, part, _)| !(method.as_str().starts_with(verb) && path.contains(part)));
    }

    fn write(&mut self, store: &Store, write: &Write) {
        (&write.key, write.version, write.by, store.now()).hash(&mut self.writes);
        let (object, name) = (&*write.object, &*write.key.name);
        match write.key.resource {
            Resource::Lease => {
                let created = object["metadata"]["creationTimestamp"].text().parse::<Timestamp>();
                let is_established = created.is_ok_and(|at| at + LEASE_DURATION <= store.now());
                self.holder = write.by.or(self.holder);
                self.leader = write.by.filter(|_| is_established).or(self.leader);
            }
            Resource::Indexed(Kind::Node) if write.old.is_none() => self.note_launch(store, object),
            // The server holds evictions to the PodDisruptionBudgets. What is left is to take an instance from under its pods.
            Resource::Indexed(Kind::Node) if write.is_removal && write.by.is_some() => {
                let pods = store.all(Kind::Pod).filter(|pod| pod["spec"]["nodeName"] == name);
                for pod in pods.filter(|pod| !pod.is_deleting() && !is_daemon(pod)) {
                    self.find(store, format!("{} was never evicted, and lost its node {name}", pod.name()));
                }
            }
            Resource::Indexed(Kind::Pod) if !is_daemon(object) => self.note_pod(store, write),
            Resource::Indexed(Kind::NodeClaim) => {
                let draining = store.all(Kind::NodeClaim).filter(|it| self.uses_budget(it));
                let draining = Vec::from_iter(draining.map(|it| it.name()));
                if draining.len() > BUDGET {
                    self.find(store, format!("the budget of {BUDGET} was broken: {draining:?} drained at once"));
                }
            }
            _ => {}
        }
        self.successors.observe(store, write).into_iter().for_each(|finding| self.find(store, finding));
    }

    fn note_launch(&mut self, store: &Store, node: &Value) {
        if node.labels()[keys::NODE_POOL] == MAIN && left_of_quota(store).is_some_and(|left| left < 0) {
            self.find(store, format!("the quota was overshot by {}", node.name()));
        }
        // The simulated cloud names a host after its claim.
        for purpose in [keys::HOSTNAME, TICKET].iter().filter_map(|key| node.labels()[key].as_str()) {
            let first = self.bought_for.entry(purpose.into()).or_insert_with(|| node.name().into()).clone();
            if first != node.name() {
                self.find(store, format!("{purpose} was doubled: it got {first} and {}", node.name()));
            }
        }
    }

    /// A move must not evict a Deployment's last Ready pod.
    fn note_pod(&mut self, store: &Store, Write { old, object: pod, is_removal, by, .. }: &Write) {
        let serves = |pod: &Value| pod.is_ready() && !pod.is_deleting();
        if !old.as_deref().is_some_and(serves) || (serves(pod) && !is_removal) {
            return;
        }
        let (app, node, now) = (&pod.labels()["app"], pod["spec"]["nodeName"].text(), store.now());
        let is_its = |claim: &&Arc<Value>| claim["status"]["nodeName"] == node;
        let is_moved =
            store.all(Kind::NodeClaim).find(is_its).is_some_and(|it| !it.condition(DISRUPTION_REASON).is_null());
        if by.is_none() || !is_moved || self.excused.contains(node) {
            self.last_losses.insert(app.text().into(), now);
        } else if !store.all(Kind::Pod).any(|other| other.labels()["app"] == *app && serves(other))
            && self.last_losses.get(app.text()).is_none_or(|at| *at + LONGEST_WRITE < now)
            && app != TICKET
        {
            self.find(store, format!("a move evicted {}, the last Ready pod of {}", pod.name(), app.text()));
        }
    }

    fn uses_budget(&self, claim: &Value) -> bool {
        let is_true = |condition| claim.condition(condition)["status"] == "True";
        claim.labels()[keys::NODE_POOL] == MAIN
            && claim.is_deleting()
            && is_true(INITIALIZED)
            && !is_true(INSTANCE_TERMINATING)
            && !self.excused.contains(claim["status"]["nodeName"].text())
    }
}
