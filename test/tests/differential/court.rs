//! One long-lived API server and kube-scheduler, and the questions that can be put to them.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use joiner_state::Kind;
use joiner_test::{Cluster, node_of};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DeleteParams, DynamicObject, ListParams};
use serde_json::{Value, json};

use crate::case::SYSTEM;
use crate::extender::Extender;
use crate::fixtures::{self, NAMESPACES, object};

/// The profile whose pods get the default constraints.
pub(crate) const WITH_DEFAULTS: &str = "with-defaults";
/// The profile with no filter, so that the extender is told every node that the scheduler knows.
const CENSUS: &str = "census";
const DEADLINE: Duration = Duration::from_secs(120);

pub(crate) struct Court {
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

fn path(object: &Value) -> String {
    format!("{}/{}", text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}

impl Court {
    pub(crate) async fn start() -> Result<Self> {
        let extender = Extender::start().await?;
        let no_preemption = json!({"postFilter": {"disabled": [{"name": "*"}]}});
        let defaults = json!({"defaultingType": "List", "defaultConstraints": fixtures::default_constraints()});
        let bare =
            json!({"disabled": [{"name": "*"}], "enabled": [{"name": "PrioritySort"}, {"name": "DefaultBinder"}]});
        let profiles = json!([
            {"schedulerName": "default-scheduler", "plugins": no_preemption},
            {"schedulerName": WITH_DEFAULTS, "plugins": no_preemption, "pluginConfig": [{"name": "PodTopologySpread", "args": defaults}]},
            {"schedulerName": CENSUS, "plugins": {"multiPoint": bare}},
        ]);
        let cluster = Cluster::builder()
            .without_controller_manager()
            .without_kubelet()
            .without_crds()
            .api_server_flag("--disable-admission-plugins=TaintNodesByCondition")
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

    /// Creates the objects, and gives pods the status and the deletion timestamp that they come with.
    pub(crate) async fn create(&mut self, objects: &[Value]) -> Result<Vec<Value>> {
        let create = async |object: &Value| {
            let stored = self.cluster.create(object).await?;
            if object["kind"] == "Pod" && !object["status"].is_null() {
                self.cluster.patch_status("Pod", &path(object), json!({"status": object["status"]})).await?;
            }
            if !object["metadata"]["deletionTimestamp"].is_null() {
                self.cluster.delete("Pod", &path(object)).await?;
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
        let lists = try_join_all(["Pod", "Node", "CSINode", "DaemonSet"].map(|kind| self.cluster.list(kind))).await?;
        Ok(self.fixtures.iter().cloned().chain(lists.into_iter().flatten()).collect())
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
        let all = pods.chain([(Kind::DaemonSet, SYSTEM), (Kind::Node, ""), (Kind::CSINode, "")]);
        let delete = async |(kind, namespace)| {
            self.api(kind, namespace)
                .delete_collection(&DeleteParams::default().grace_period(0), &ListParams::default())
                .await
        };
        try_join_all(all.map(delete)).await?;
        self.nodes.clear();
        *self.extender.ledger() = Default::default();
        // The next case reuses the names, and a census could not tell its nodes from these.
        self.catch_up().await
    }

    /// Deletes Nodes alone: kube-scheduler counts no pod of a node that is gone.
    pub(crate) async fn remove_nodes(&mut self, names: &[String]) -> Result<()> {
        try_join_all(names.iter().map(|name| self.cluster.delete("Node", name))).await?;
        self.nodes.retain(|name| !names.contains(name));
        Ok(())
    }

    /// Waits until the scheduler knows exactly the nodes that exist.
    pub(crate) async fn catch_up(&self) -> Result<()> {
        let spec = json!({"spec": {"schedulerName": CENSUS, "containers": [{"name": "main", "image": "app"}]}});
        let pod = object("v1", "Pod", Some("default"), "census", spec);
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
        self.cluster.delete("Pod", &path(&pod)).await?;
        Ok(verdict)
    }

    /// Lifts a stored pod's scheduling gate, and lets the scheduler bind it to `node` only.
    pub(crate) async fn bind(&self, pod: &Value, node: &str) -> Result<Verdict> {
        let uid = text(&pod["metadata"]["uid"]);
        // The scheduler would wait for a provisioner, so such a pod is bound for it once its filters have passed.
        let awaits_volume =
            text(&pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"]).starts_with("unbound");
        if !awaits_volume {
            self.extender.ledger().admitted.insert(uid.into(), node.into());
        }
        self.cluster.patch("Pod", &path(pod), json!({"spec": {"schedulingGates": null}})).await?;
        let is_bound = |pod: &Pod| node_of(pod).map(|_| String::new());
        let verdict = self.until(uid, |pod| is_bound(pod).or_else(|| refusal(pod))).await?;
        if awaits_volume && verdict.passed.contains(node) {
            let (namespace, name) = (text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["name"]));
            let binding = object("v1", "Binding", Some(namespace), name, json!({"target": {"name": node}}));
            self.cluster.create(&binding).await?;
            self.until(uid, is_bound).await?;
        }
        Ok(verdict)
    }

    fn was_filtered(&self, uid: &str) -> Option<String> {
        self.extender.ledger().passed.contains_key(uid).then(String::new)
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
                        passed: self.extender.ledger().passed.get(uid).cloned().unwrap_or_default(),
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
