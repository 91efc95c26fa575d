//! What must never happen, judged from the test's own watches of nodes, claims and pods.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use joiner_crds::condition::{INITIALIZED, INSTANCE_TERMINATING};
use joiner_crds::{Conditioned, NodeClaim};
use joiner_test::fixtures::{POOL, label};
use joiner_test::{Cluster, is_daemon, node_of};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ListParams;
use kube::runtime::watcher::{Config, Event, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::lock;
use crate::successors::Successors;
use crate::workload::{BUDGET, MAIN, TICKET};

const RETRY: Duration = Duration::from_millis(500);

pub(crate) struct Monitor {
    seen: Arc<Mutex<Seen>>,
    _watches: JoinSet<()>,
}

#[derive(Default)]
struct Seen {
    /// The first node of each claim and of each ticket.
    bought_for: BTreeMap<String, String>,
    /// The nodes that the test deleted, which no budget covers.
    excused: BTreeSet<String>,
    /// The claims of the main pool that the controller deleted, and whose instances still run.
    draining: BTreeSet<String>,
    successors: Successors,
    findings: BTreeSet<String>,
}

impl Monitor {
    pub(crate) fn start(cluster: &Cluster) -> Self {
        let (seen, mut watches) = (Arc::<Mutex<Seen>>::default(), JoinSet::new());
        let (of_claims, of_nodes, client) = (seen.clone(), seen.clone(), cluster.client());
        watches.spawn(follow(cluster.client(), move |event| lock(&of_claims).claim(event)));
        watches.spawn(follow(cluster.client(), move |event: Event<Node>| {
            lock(&of_nodes).successors.node(&event);
            match event {
                Event::Apply(node) | Event::InitApply(node) => lock(&of_nodes).node(&node),
                Event::Delete(node) => drop(tokio::spawn(look_for_victims(client.clone(), node, of_nodes.clone()))),
                Event::Init | Event::InitDone => {}
            }
        }));
        let (of_pods, of_waits) = (seen.clone(), seen.clone());
        watches.spawn(follow(cluster.client(), move |event| {
            let Seen { successors, findings, .. } = &mut *lock(&of_pods);
            findings.extend(successors.pod(event));
        }));
        watches.spawn(async move {
            loop {
                sleep(RETRY).await;
                let Seen { successors, findings, .. } = &mut *lock(&of_waits);
                findings.extend(successors.waiting());
            }
        });
        Self { seen, _watches: watches }
    }

    pub(crate) fn excuse(&self, node: &str) {
        lock(&self.seen).excused.insert(node.into());
    }

    pub(crate) fn findings(&self) -> Vec<String> {
        lock(&self.seen).findings.iter().cloned().collect()
    }
}

impl Seen {
    fn node(&mut self, node: &Node) {
        // The simulated cloud names a host after its claim.
        let purposes = ["kubernetes.io/hostname", TICKET].map(|key| label(node, key));
        for purpose in purposes.into_iter().filter(|purpose| !purpose.is_empty()) {
            let first = self.bought_for.entry(purpose.into()).or_insert_with(|| node.name_any());
            if *first != node.name_any() {
                self.findings.insert(format!("{purpose} was doubled: it got {first} and {}", node.name_any()));
            }
        }
    }

    fn claim(&mut self, event: Event<NodeClaim>) {
        match event {
            Event::Init => self.draining.clear(),
            Event::Apply(claim) | Event::InitApply(claim) if self.uses_budget(&claim) => {
                self.draining.insert(claim.name_any());
            }
            Event::Apply(claim) | Event::InitApply(claim) | Event::Delete(claim) => {
                self.draining.remove(&claim.name_any());
            }
            Event::InitDone => {}
        }
        if self.draining.len() > BUDGET {
            self.findings.insert(format!("the budget of {BUDGET} was broken: {:?} drained at once", self.draining));
        }
    }

    fn uses_budget(&self, claim: &NodeClaim) -> bool {
        let node = claim.status.as_ref().and_then(|status| status.node_name.as_ref());
        claim.labels().get(POOL).is_some_and(|pool| pool == MAIN)
            && claim.metadata.deletion_timestamp.is_some()
            && claim.is_true(INITIALIZED)
            && !claim.is_true(INSTANCE_TERMINATING)
            && !node.is_some_and(|node| self.excused.contains(node))
    }
}

/// The server holds evictions to the PodDisruptionBudgets. What is left is to take an instance from under its pods.
async fn look_for_victims(client: Client, gone: Node, seen: Arc<Mutex<Seen>>) {
    let (node, api) = (gone.name_any(), Api::<Pod>::all(client));
    loop {
        let Ok(pods) = api.list(&ListParams::default()).await else {
            sleep(RETRY).await;
            continue;
        };
        let is_victim =
            |pod: &&Pod| node_of(pod) == Some(&node) && pod.metadata.deletion_timestamp.is_none() && !is_daemon(pod);
        let finding = |pod: &Pod| format!("{} was never evicted, and lost its node {node}", pod.name_any());
        return lock(&seen).findings.extend(pods.iter().filter(is_victim).map(finding));
    }
}

async fn follow<K>(client: Client, mut see: impl FnMut(Event<K>))
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let mut events = pin!(watcher(Api::<K>::all(client), Config::default()));
    while let Some(event) = events.next().await {
        match event {
            Ok(event) => see(event),
            Err(_) => sleep(RETRY).await,
        }
    }
}
