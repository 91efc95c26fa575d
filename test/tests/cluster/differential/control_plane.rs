//! One long-lived API server and kube-scheduler, and the questions that can be put to them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use joiner_state::Kind;
use joiner_test::{Cluster, node_of};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DeleteParams, DynamicObject, EvictParams, ListParams, PostParams};
use serde_json::{Value, json};

use crate::differential::case::SYSTEM;
use crate::differential::extender::Extender;
use crate::differential::fixtures::{self, NAMESPACES, object};
use crate::differential::storage::OWN;

/// The profile whose pods get the default constraints.
pub(crate) const WITH_DEFAULTS: &str = "with-defaults";
/// The profile with no filter, so that the extender is told every node that the scheduler knows.
const UNFILTERED: &str = "unfiltered";
const DEADLINE: Duration = Duration::from_secs(120);
/// A scheduler that has not yet heard of a new volume tries the pod again within this time.
const SECOND_TRY: Duration = Duration::from_secs(12);
/// The kinds of which a case has some objects to itself, and shares others.
const STORAGE: [Kind; 4] =
    [Kind::PersistentVolumeClaim, Kind::PersistentVolume, Kind::StorageClass, Kind::CSIStorageCapacity];

pub(crate) struct ControlPlane {
    cluster: Cluster,
    extender: Extender,
    /// The shared objects, as the server stored them.
    fixtures: Vec<Value>,
    nodes: BTreeSet<String>,
}

/// What kube-scheduler made of a pod.
#[derive(Debug)]
pub(crate) struct Verdict {
    /// The nodes that passed its filters.
    pub(crate) passed: BTreeSet<String>,
    pub(crate) message: String,
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// `namespace/name`, or just the name.
pub(crate) fn name_of(object: &Value) -> String {
    let parts = [&object["metadata"]["namespace"], &object["metadata"]["name"]];
    Vec::from_iter(parts.into_iter().filter_map(Value::as_str)).join("/")
}

impl ControlPlane {
    pub(crate) async fn start() -> Result<Self> {
        let extender = Extender::start().await?;
        let no_preemption = json!({"postFilter": {"disabled": [{"name": "*"}]}});
        let defaults = json!({"defaultingType": "List", "defaultConstraints": fixtures::default_constraints()});
        let bare =
            json!({"disabled": [{"name": "*"}], "enabled": [{"name": "PrioritySort"}, {"name": "DefaultBinder"}]});
        let profiles = json!([
            {"schedulerName": "default-scheduler", "plugins": no_preemption},
            {"schedulerName": WITH_DEFAULTS, "plugins": no_preemption, "pluginConfig": [{"name": "PodTopologySpread", "args": defaults}]},
            {"schedulerName": UNFILTERED, "plugins": {"multiPoint": bare}},
        ]);
        let cluster = Cluster::builder()
            .without_controller_manager()
            .without_kubelet()
            .without_crds()
            .api_server_flag("--disable-admission-plugins=TaintNodesByCondition,StorageObjectInUseProtection")
            .scheduler_config(
                json!({"percentageOfNodesToScore": 100, "profiles": profiles, "extenders": [extender.config]}),
            )
            .start()
            .await?;
        let mut stored = Vec::new();
        for fixture in fixtures::all() {
            stored.push(cluster.create(&fixture).await?);
        }
        cluster.wait_for("the system namespace", async || cluster.get("Namespace", SYSTEM).await).await?;
        Ok(Self { cluster, extender, fixtures: stored, nodes: BTreeSet::new() })
    }

    /// Creates the objects, and gives them the status and the deletion timestamp that they come with.
    pub(crate) async fn create(&mut self, objects: &[Value]) -> Result<Vec<Value>> {
        let create = async |object: &Value| {
            let stored = self.cluster.create(object).await?;
            if object["kind"] != "Node" && !object["status"].is_null() {
                self.cluster
                    .patch_status(text(&object["kind"]), &name_of(object), json!({"status": object["status"]}))
                    .await?;
            }
            if !object["metadata"]["deletionTimestamp"].is_null() {
                self.cluster.delete("Pod", &name_of(object)).await?;
            }
            anyhow::Ok(stored)
        };
        // Nodes go last, so that a scheduler which knows of them has had the time to hear of the rest.
        let (nodes, others): (Vec<_>, Vec<_>) = objects.iter().partition(|object| object["kind"] == "Node");
        let stored = try_join_all(others.into_iter().map(create)).await?;
        try_join_all(nodes.iter().copied().map(create)).await?;
        self.nodes.extend(nodes.iter().map(|node| text(&node["metadata"]["name"]).to_owned()));
        Ok(stored)
    }

    pub(crate) async fn read(&self) -> Result<Vec<Value>> {
        let kinds = ["Pod", "Node", "CSINode", "DaemonSet", "PodDisruptionBudget"];
        let mut objects = self.fixtures.clone();
        objects.extend(try_join_all(kinds.map(|kind| self.cluster.list(kind))).await?.into_iter().flatten());
        for kind in STORAGE {
            objects.extend(self.own(kind).await?);
        }
        Ok(objects)
    }

    async fn own(&self, kind: Kind) -> Result<Vec<Value>> {
        let (resource, client) = (kind.api_resource(), self.cluster.client());
        let list = Api::<DynamicObject>::all_with(client, &resource).list(&ListParams::default().labels(OWN)).await?;
        let typed = |item| {
            let mut value = serde_json::to_value(item)?;
            (value["apiVersion"], value["kind"]) = (resource.api_version.as_str().into(), kind.name().into());
            Ok(value)
        };
        list.items.into_iter().map(typed).collect()
    }

    fn api(&self, kind: Kind, namespace: &str) -> Api<DynamicObject> {
        if kind.is_namespaced() {
            Api::namespaced_with(self.cluster.client(), namespace, &kind.api_resource())
        } else {
            Api::all_with(self.cluster.client(), &kind.api_resource())
        }
    }

    pub(crate) async fn clear(&mut self) -> Result<()> {
        let pods = NAMESPACES.into_iter().chain([SYSTEM]).map(|namespace| (Kind::Pod, namespace));
        let all = (pods.chain(NAMESPACES.map(|namespace| (Kind::PersistentVolumeClaim, namespace))))
            .chain([(Kind::DaemonSet, SYSTEM), (Kind::DaemonSet, "shop"), (Kind::PodDisruptionBudget, "shop")])
            .chain(
                [Kind::Node, Kind::CSINode].into_iter().chain(STORAGE.into_iter().skip(1)).map(|it| (it, "default")),
            );
        let delete = async |(kind, namespace)| {
            let own = ListParams::default().labels(if STORAGE.contains(&kind) { OWN } else { "" });
            self.api(kind, namespace).delete_collection(&DeleteParams::default().grace_period(0), &own).await
        };
        try_join_all(all.map(delete)).await?;
        self.nodes.clear();
        *self.extender.calls() = Default::default();
        // The next case reuses the names, and the unfiltered profile could not tell its nodes from these.
        self.catch_up().await
    }

    /// Deletes Nodes alone: kube-scheduler counts no pod of a node that is gone.
    pub(crate) async fn remove_nodes(&mut self, names: &[String]) -> Result<()> {
        try_join_all(names.iter().map(|name| self.cluster.delete("Node", name))).await?;
        self.nodes.retain(|name| !names.contains(name));
        Ok(())
    }

    pub(crate) async fn remove_pods(&self, pods: &[Arc<joiner_model::Pod>]) -> Result<()> {
        for pod in pods {
            self.api(Kind::Pod, &pod.namespace).delete(&pod.name, &DeleteParams::default().grace_period(0)).await?;
        }
        Ok(())
    }

    pub(crate) async fn taint(&self, node: &str, taint: Value) -> Result<()> {
        let stored = self.cluster.get("Node", node).await?.context("no such node")?;
        let taints = Vec::from_iter(stored["spec"]["taints"].as_array().into_iter().flatten().chain([&taint]));
        self.cluster.patch("Node", node, json!({"spec": {"taints": taints}})).await.map(drop)
    }

    /// Asks the Eviction API, in a dry run. The inner error is its refusal.
    pub(crate) async fn evict(&self, pod: &str) -> Result<Result<(), String>> {
        let (namespace, name) = pod.split_once('/').context("no namespace")?;
        let params =
            EvictParams { post_options: PostParams { dry_run: true, ..Default::default() }, ..Default::default() };
        match Api::<Pod>::namespaced(self.cluster.client(), namespace).evict(name, &params).await {
            Err(kube::Error::Api(status)) if matches!(status.code, 429 | 500) => Ok(Err(status.message)),
            answer => Ok(answer.map(|_| Ok(()))?),
        }
    }

    /// Waits until the scheduler knows exactly the nodes that exist.
    pub(crate) async fn catch_up(&self) -> Result<()> {
        let spec = json!({"spec": {"schedulerName": UNFILTERED, "containers": [{"name": "main", "image": "app"}]}});
        let pod = object("v1", "Pod", Some("default"), "unfiltered", spec);
        let count = async {
            while self.probe(&pod).await?.passed != self.nodes {}
            Ok(())
        };
        tokio::time::timeout(DEADLINE, count).await.context("the scheduler never saw the nodes")?
    }

    /// Asks where a pod could go, without binding it.
    pub(crate) async fn probe(&self, manifest: &Value) -> Result<Verdict> {
        let mut manifest = manifest.clone();
        manifest["metadata"]["generateName"] = format!("{}-", text(&manifest["metadata"]["name"].take())).into();
        let pod = self.cluster.create(&manifest).await?;
        let uid = text(&pod["metadata"]["uid"]);
        let verdict = self.until(uid, |pod| refusal(pod).or_else(|| self.was_filtered(uid))).await?;
        self.cluster.delete("Pod", &name_of(&pod)).await?;
        Ok(verdict)
    }

    /// Removes a stored pod's scheduling gate, and lets the scheduler bind it to `node` only.
    pub(crate) async fn bind(&self, pod: &Value, node: &str) -> Result<Verdict> {
        let uid = text(&pod["metadata"]["uid"]);
        let unbound = self.unbound_claim(pod).await?;
        // The scheduler would wait for a volume's controller, so such a pod is bound for it once its filters have passed.
        // Among free volumes it makes its own choice first.
        let is_static = unbound.iter().any(|claim| text(&claim["spec"]["storageClassName"]).starts_with("static"));
        if unbound.is_none() || is_static {
            self.extender.calls().admitted.insert(uid.into(), node.into());
        }
        self.cluster.patch("Pod", &name_of(pod), json!({"spec": {"schedulingGates": null}})).await?;
        let has_passed = |_: &Pod| self.extender.calls().passed.get(uid)?.contains(node).then(String::new);
        let first = self.until(uid, |pod| has_passed(pod).or_else(|| refusal(pod))).await?;
        let Ok(verdict) = tokio::time::timeout(SECOND_TRY, self.until(uid, has_passed)).await else { return Ok(first) };
        if let Some(claim) = unbound {
            let has_chosen = async || {
                let volumes = self.own(Kind::PersistentVolume).await?;
                Ok(volumes.iter().any(|volume| volume["spec"]["claimRef"]["uid"] == claim["metadata"]["uid"]))
            };
            if is_static {
                self.cluster.wait_for("the scheduler to choose a volume", has_chosen).await?;
            }
            let (namespace, name) = (text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["name"]));
            self.cluster
                .create(&object("v1", "Binding", Some(namespace), name, json!({"target": {"name": node}})))
                .await?;
        }
        self.until(uid, |pod| node_of(pod).map(|_| String::new())).await?;
        verdict
    }

    async fn unbound_claim(&self, pod: &Value) -> Result<Option<Value>> {
        let Some(volume) = pod["spec"]["volumes"].get(0) else { return Ok(None) };
        let name = match volume["persistentVolumeClaim"]["claimName"].as_str() {
            Some(name) => format!("{}/{name}", text(&pod["metadata"]["namespace"])),
            None => format!("{}-{}", name_of(pod), text(&volume["name"])),
        };
        Ok(self
            .cluster
            .get("PersistentVolumeClaim", &name)
            .await?
            .filter(|claim| claim["spec"]["volumeName"].is_null()))
    }

    fn was_filtered(&self, uid: &str) -> Option<String> {
        self.extender.calls().passed.contains_key(uid).then(String::new)
    }

    /// Looks far more often than the harness's waits do, since a case asks dozens of questions.
    async fn until(&self, uid: &str, outcome: impl Fn(&Pod) -> Option<String>) -> Result<Verdict> {
        let watch = async {
            let mut ticks = tokio::time::interval(Duration::from_millis(2));
            loop {
                let pods = self.cluster.pods();
                if let Some(message) =
                    pods.iter().find(|p| p.metadata.uid.as_deref() == Some(uid)).and_then(|p| outcome(p))
                {
                    return Verdict {
                        passed: self.extender.calls().passed.get(uid).cloned().unwrap_or_default(),
                        message,
                    };
                }
                ticks.tick().await;
            }
        };
        let verdict = tokio::time::timeout(DEADLINE, watch).await;
        verdict.with_context(|| format!("kube-scheduler gave no verdict on pod {uid}: {:#?}", self.cluster.pods()))
    }
}

fn refusal(pod: &Pod) -> Option<String> {
    let conditions = pod.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|condition| condition.reason.as_deref() == Some("Unschedulable"))?.message.clone()
}
