//! A stand-in for every node's kubelet: it boots nodes, and starts and stops pods.
//!
//! Three keys, each a label or an annotation, delay a step for one object. The value is a number of seconds or
//! `never`, and may be changed or removed while the object waits.
//!
//! | Key | On | Delays |
//! |---|---|---|
//! | [`BOOT_AFTER`] | a Node; put it in a NodePool's template labels | turning Ready |
//! | [`READY_AFTER`] | a Pod | turning Ready, once Running |
//! | [`STOP_AFTER`] | a Pod | going away once deleted; a number is cut short by the grace period |

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Node, Pod, Taint},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, PartialObjectMeta, Patch, PatchParams, Preconditions},
};
use serde_json::json;
use tokio::{
    sync::Semaphore,
    task::JoinSet,
    time::{Instant, sleep},
};

use crate::{
    is_daemon, is_ready, lock,
    mirror::Mirror,
    node_of,
    objects::{phase, ready_status},
    taints,
    wait::POLL_INTERVAL,
};

pub const BOOT_AFTER: &str = "test.joiner.sh/boot-after";
pub const READY_AFTER: &str = "test.joiner.sh/ready-after";
pub const STOP_AFTER: &str = "test.joiner.sh/stop-after";

const NOT_READY: &str = "node.kubernetes.io/not-ready";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

/// What has happened since the cluster started. Pods count only if they were bound, and DaemonSet pods never do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub nodes_launched: usize,
    pub nodes_removed: usize,
    /// Pods deleted by any means.
    pub pods_stopped: usize,
    /// Of those, the ones that went through the Eviction API.
    pub evictions: usize,
    /// Of those, the ones that kube-scheduler preempted.
    pub preemptions: usize,
}

/// The switches and counters of the stand-in kubelet.
pub struct Kubelet {
    shared: Arc<Shared>,
    _watches: JoinSet<()>,
}

struct Shared {
    client: Client,
    mirror: Arc<Mirror>,
    acts: bool,
    boot_time: Mutex<Duration>,
    counts: Mutex<Counts>,
    /// Keeps a burst of pods from opening a connection each.
    requests: Semaphore,
}

impl Kubelet {
    /// With `acts` false it only fills the mirror and counts.
    pub(crate) fn start(client: Client, mirror: Arc<Mirror>, acts: bool) -> Self {
        let (boot_time, counts) = Default::default();
        let shared = Arc::new(Shared { client, mirror, acts, boot_time, counts, requests: Semaphore::new(8) });
        let mut watches = JoinSet::new();
        watches.spawn(shared.clone().follow_nodes());
        watches.spawn(shared.clone().follow_pods());
        Self { shared, _watches: watches }
    }

    /// How long nodes take to turn Ready, those now booting included. Zero at first; `Duration::MAX` is never.
    pub fn set_boot_time(&self, time: Duration) {
        *lock(&self.shared.boot_time) = time;
    }

    pub fn counts(&self) -> Counts {
        *lock(&self.shared.counts)
    }

    /// Sets a node's Ready condition to `True`, `False` or `Unknown`, as if that happened `ago`, with the `NoSchedule`
    /// taint that goes with it. Nothing sets it back.
    pub async fn set_node_ready(&self, node: &str, status: &str, ago: Duration) -> Result<()> {
        self.shared.set_ready(node, status, Timestamp::now().checked_sub(ago)?).await?;
        self.shared.taint_by_readiness(node, status).await
    }

    /// Changes a node's taints without losing another writer's change: to remove a startup taint, say.
    pub async fn edit_taints(&self, node: &str, edit: impl Fn(&mut Vec<Taint>)) -> Result<()> {
        self.shared.edit_taints(node, edit).await
    }
}

impl Shared {
    async fn follow_nodes(self: Arc<Self>) {
        let (mut known, mut tasks) = (HashSet::new(), JoinSet::new());
        let seen = |node: &Arc<Node>, gone: bool| {
            if known.insert(node.uid()) {
                lock(&self.counts).nodes_launched += 1;
                self.act(&mut tasks, self.clone().boot(node.clone()));
            }
            lock(&self.counts).nodes_removed += usize::from(gone);
        };
        self.mirror.nodes.follow(self.client.clone(), seen).await;
    }

    async fn follow_pods(self: Arc<Self>) {
        let (mut started, mut stopped, mut tasks) = (HashSet::new(), HashSet::new(), JoinSet::new());
        let seen = |pod: &Arc<Pod>, gone: bool| {
            if node_of(pod).is_none() {
                return;
            }
            if gone || pod.metadata.deletion_timestamp.is_some() {
                if stopped.insert(pod.uid()) {
                    self.count_stop(pod);
                    self.act(&mut tasks, self.clone().stop(pod.clone()));
                }
            } else if started.insert(pod.uid()) && phase(pod) == Some("Pending") {
                self.act(&mut tasks, self.clone().run(pod.clone()));
            }
        };
        self.mirror.pods.follow(self.client.clone(), seen).await;
    }

    fn act(&self, tasks: &mut JoinSet<()>, step: impl Future<Output = ()> + Send + 'static) {
        while tasks.try_join_next().is_some() {}
        if self.acts {
            tasks.spawn(step);
        }
    }

    fn count_stop(&self, pod: &Pod) {
        if is_daemon(pod) {
            return;
        }
        let conditions = pod.status.as_ref().and_then(|status| status.conditions.as_deref()).unwrap_or_default();
        let because = |reason| usize::from(conditions.iter().any(|c| c.reason.as_deref() == Some(reason)));
        let mut counts = lock(&self.counts);
        counts.pods_stopped += 1;
        counts.evictions += because("EvictionByEvictionAPI");
        counts.preemptions += because("PreemptionByScheduler");
    }

    /// A node that already has a Ready condition keeps it.
    async fn boot(self: Arc<Self>, node: Arc<Node>) {
        let (since, name) = (Instant::now(), node.name_any());
        while let Some(node) = self.mirror.nodes.latest(&node) {
            let boot_time = delay(&*node, BOOT_AFTER).unwrap_or_else(|| *lock(&self.boot_time));
            match ready_status(&node) {
                Some(status) if self.taint_by_readiness(&name, status).await.is_ok() => return,
                None if since.elapsed() >= boot_time => {
                    let booted = self.set_ready(&name, "True", Timestamp::now()).await;
                    if booted.is_ok() && self.taint_by_readiness(&name, "True").await.is_ok() {
                        return;
                    }
                }
                _ => {}
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn set_ready(&self, node: &str, status: &str, since: Timestamp) -> Result<()> {
        let reason = if status == "True" { "KubeletReady" } else { "KubeletNotReady" };
        let ready = json!({"type": "Ready", "status": status, "reason": reason, "lastTransitionTime": Time(since)});
        let patch = Patch::Strategic(json!({"status": {"conditions": [ready]}}));
        let _turn = self.requests.acquire().await?;
        Api::<Node>::all(self.client.clone()).patch_status(node, &PatchParams::default(), &patch).await?;
        Ok(())
    }

    /// The node lifecycle controller's job, which cannot run here: it would miss the heartbeats.
    async fn taint_by_readiness(&self, node: &str, status: &str) -> Result<()> {
        self.edit_taints(node, |taints| {
            taints.retain(|taint| taint.key != NOT_READY && taint.key != UNREACHABLE);
            if status != "True" {
                let key = if status == "False" { NOT_READY } else { UNREACHABLE };
                taints.push(Taint { key: key.into(), effect: "NoSchedule".into(), ..Taint::default() });
            }
        })
        .await
    }

    async fn edit_taints(&self, name: &str, edit: impl Fn(&mut Vec<Taint>)) -> Result<()> {
        let api = Api::<Node>::all(self.client.clone());
        let _turn = self.requests.acquire().await?;
        loop {
            let node = api.get(name).await?;
            let mut edited = taints(&node).to_vec();
            edit(&mut edited);
            let patch = json!({"metadata": {"resourceVersion": node.resource_version()}, "spec": {"taints": edited}});
            match api.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await {
                Err(kube::Error::Api(status)) if status.is_conflict() => {}
                result => return Ok(result.map(drop)?),
            }
        }
    }

    async fn run(self: Arc<Self>, pod: Arc<Pod>) {
        let mut running_since: Option<(Instant, Timestamp)> = None;
        while let Some(pod) = self.mirror.pods.latest(&pod).filter(|pod| pod.metadata.deletion_timestamp.is_none()) {
            let node = node_of(&pod).and_then(|name| self.mirror.nodes.get("", name));
            let (since, start) = running_since.unwrap_or_else(|| (Instant::now(), Timestamp::now()));
            let ready = since.elapsed() >= delay(&*pod, READY_AFTER).unwrap_or_default();
            let due = node.is_some_and(|node| is_ready(&node)) && (ready || running_since.is_none());
            if due && self.set_running(&pod, start, ready).await.is_ok() {
                if ready {
                    return;
                }
                running_since = Some((since, start));
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn set_running(&self, pod: &Pod, start: Timestamp, ready: bool) -> Result<()> {
        let status = if ready { "True" } else { "False" };
        let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": Time(Timestamp::now())});
        // Only a pod with an address is a Service's endpoint.
        let address = u32::from_str_radix(pod.uid().unwrap_or_default().get(..6).unwrap_or("1"), 16)?;
        let address = std::net::Ipv4Addr::from(10 << 24 | address);
        let patch = Patch::Strategic(json!({
            "metadata": {"uid": pod.uid()},
            "status": {"phase": "Running", "startTime": Time(start), "conditions": [ready], "podIP": address},
        }));
        let _turn = self.requests.acquire().await?;
        self.pod_api(pod).patch_status(&pod.name_any(), &PatchParams::default(), &patch).await?;
        Ok(())
    }

    async fn stop(self: Arc<Self>, pod: Arc<Pod>) {
        let since = Instant::now();
        while let Some(pod) = self.mirror.pods.latest(&pod) {
            let wait = delay(&*pod, STOP_AFTER).unwrap_or_default();
            let overdue = pod.metadata.deletion_timestamp.as_ref().is_some_and(|time| time.0 <= Timestamp::now());
            if (since.elapsed() >= wait || (overdue && wait != Duration::MAX)) && self.remove(&pod).await.is_ok() {
                return;
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn remove(&self, pod: &Pod) -> Result<()> {
        let same_pod = Preconditions { uid: pod.uid(), resource_version: None };
        let params = DeleteParams::default().grace_period(0).preconditions(same_pod);
        let _turn = self.requests.acquire().await?;
        self.pod_api(pod).delete(&pod.name_any(), &params).await?;
        Ok(())
    }

    /// Decodes only the metadata of replies.
    fn pod_api(&self, pod: &Pod) -> Api<PartialObjectMeta<Pod>> {
        Api::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default())
    }
}

/// Anything but a number of seconds means never.
fn delay(object: &impl Resource, key: &str) -> Option<Duration> {
    let value = object.annotations().get(key).or_else(|| object.labels().get(key))?;
    let seconds = value.trim_end_matches('s').parse().ok();
    Some(seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or(Duration::MAX))
}
