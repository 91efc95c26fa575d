//! The gang APIs that come as CRDs, and one gang written in each.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use joiner_test::Cluster;
use joiner_test::fixtures::*;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub(crate) const CRD: &str = "CustomResourceDefinition";
pub(crate) const REQUEST: &str = "ProvisioningRequest";
pub(crate) const ATOMIC: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";
pub(crate) const KAI_SCHEDULER: &str = "kai-scheduler";
pub(crate) const MARK: &str = "joiner.sh/gangs";
const CONSUMES: &str = "autoscaling.x-k8s.io/consume-provisioning-request";
/// The label by which a gang selects its own pools.
const TEAM: &str = "example.com/team";

/// With no schema, which is enough for a server to store and serve them.
pub(crate) fn bare_crds() -> [Value; 4] {
    let crd = |group: &str, version: &str, kind: &str, plural: &str, scope: &str| {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version =
            json!({"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": CRD,
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {"group": group, "names": {"kind": kind, "plural": plural}, "scope": scope, "versions": [version]},
        })
    };
    [
        crd("autoscaling.x-k8s.io", "v1", REQUEST, "provisioningrequests", "Namespaced"),
        crd("scheduling.x-k8s.io", "v1alpha1", "PodGroup", "podgroups", "Namespaced"),
        crd("scheduling.run.ai", "v2alpha2", "PodGroup", "podgroups", "Namespaced"),
        crd("kai.scheduler", "v1alpha1", "Topology", "topologies", "Cluster"),
    ]
}

/// scheduler-plugins' API, with an object in an older version and a conversion webhook that hangs up on every call.
pub(crate) async fn install_unreadable_api(cluster: &Cluster) -> Result<JoinSet<()>> {
    let [_, mut crd, ..] = bare_crds();
    let current = merged(crd["spec"]["versions"][0].take(), json!({"storage": false}));
    crd["spec"]["versions"] = json!([merged(current.clone(), json!({"name": "v1alpha0", "storage": true})), current]);
    cluster.wait_for("the old API to go", async || Ok(cluster.get(CRD, name(&crd)).await?.is_none())).await?;
    cluster.create(&crd).await?;
    let old = object("scheduling.x-k8s.io/v1alpha0", "PodGroup", "old", json!({}));
    cluster.wait_for("the older version to be served", async || cluster.create(&old).await.map(Some)).await?;

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let client = json!({"url": format!("https://{}", listener.local_addr()?)});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client});
    let mut server = JoinSet::new();
    server.spawn(async move { while listener.accept().await.is_ok() {} });
    cluster
        .patch(CRD, name(&crd), json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}))
        .await?;
    Ok(server)
}

/// The folder of the projects' own CRDs.
pub(crate) fn peer_crds() -> Result<PathBuf> {
    Ok(std::env::var_os("JOINER_PEER_GANG_CRDS").context("set JOINER_PEER_GANG_CRDS")?.into())
}

/// Replaces the bare CRDs with those in `folder`, so that real schemas check what is written.
pub(crate) async fn apply_crds(cluster: &Cluster, folder: &Path) -> Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "yaml") {
            cluster.apply(&std::fs::read_to_string(path)?).await?;
        }
    }
    Ok(())
}

/// A pool for one team's gangs. `spec` is laid over it.
pub(crate) fn team_pool(name: &str, team: &str, spec: Value) -> Value {
    pool(name, merged(json!({"template": {"metadata": {"labels": {TEAM: team}}}}), spec))
}

/// For a pool's spec: its nodes join, and never turn Ready.
pub(crate) fn never_booting() -> Value {
    json!({"template": {"metadata": {"labels": {"test.joiner.sh/boot-after": "never"}}}})
}

/// The claims of a team's pools that are not being deleted.
pub(crate) async fn claims_of(cluster: &Cluster, team: &str) -> Result<Vec<Value>> {
    let is_its = |it: &Value| it["metadata"]["labels"][TEAM] == team && it["metadata"]["deletionTimestamp"].is_null();
    Ok(cluster.list("NodeClaim").await?.into_iter().filter(is_its).collect())
}

pub(crate) async fn wait_for_claims(cluster: &Cluster, team: &str, count: usize) -> Result<Vec<Value>> {
    let launched = async || {
        let claims = claims_of(cluster, team).await?;
        let are_launched = claims.iter().all(|claim| condition(claim, "Launched") == "True/Launched");
        Ok((claims.len() == count && are_launched).then_some(claims))
    };
    cluster.wait_for(&format!("{team} to have {count} launched claims"), launched).await
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Api {
    Kueue,
    Coscheduling,
    Kai,
}

pub(crate) struct Job<'a> {
    pub(crate) name: &'a str,
    pub(crate) team: &'a str,
    /// How many pods ask for how much CPU.
    pub(crate) sets: &'a [(u32, &'a str)],
    pub(crate) is_zonal: bool,
}

impl<'a> Job<'a> {
    /// For the team of the same name.
    pub(crate) fn new(name: &'a str, sets: &'a [(u32, &'a str)]) -> Self {
        Self { name, team: name, sets, is_zonal: false }
    }

    pub(crate) async fn submit(&self, cluster: &Cluster, api: Api) -> Result<()> {
        let (name, count) = (self.name, self.sets.iter().map(|(count, _)| count).sum::<u32>());
        let group = |api_version: &str, spec: Value| object(api_version, "PodGroup", name, json!({"spec": spec}));
        let (group, link) = match api {
            Api::Kueue => return self.request(cluster, ATOMIC, json!({})).await.map(drop),
            Api::Coscheduling => (
                group("scheduling.x-k8s.io/v1alpha1", json!({"minMember": count})),
                json!({"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": name}}}),
            ),
            Api::Kai => {
                let levels = json!({"spec": {"levels": [{"nodeLabel": ZONE}]}});
                cluster.apply_object(&object("kai.scheduler/v1alpha1", "Topology", "zones", levels)).await?;
                let level = if self.is_zonal { ZONE } else { "" };
                let constraint = json!({"topology": "zones", "requiredTopologyLevel": level});
                (
                    group("scheduling.run.ai/v2alpha2", json!({"minMember": count, "topologyConstraint": constraint})),
                    json!({"metadata": {"annotations": {"pod-group-name": name}}, "spec": {"schedulerName": KAI_SCHEDULER}}),
                )
            }
        };
        cluster.apply_object(&group).await?;
        self.create_pods(cluster, link).await
    }

    /// What Kueue does once it has reserved quota.
    pub(crate) async fn request(&self, cluster: &Cluster, class: &str, parameters: Value) -> Result<Value> {
        let mut sets = Vec::new();
        for (at, (count, cpu)) in self.sets.iter().enumerate() {
            let (name, mut template) = (format!("ppt-{}-{at}", self.name), self.template(cpu));
            if self.is_zonal {
                template["metadata"]["annotations"] = json!({"kueue.x-k8s.io/podset-required-topology": ZONE});
            }
            cluster.apply_object(&object("v1", "PodTemplate", &name, json!({"template": template}))).await?;
            sets.push(json!({"podTemplateRef": {"name": name}, "count": count}));
        }
        let spec = json!({"provisioningClassName": class, "podSets": sets, "parameters": parameters});
        cluster.create(&object("autoscaling.x-k8s.io/v1", REQUEST, self.name, json!({"spec": spec}))).await
    }

    /// What follows Kueue's admission.
    pub(crate) async fn consume(&self, cluster: &Cluster) -> Result<()> {
        self.create_pods(cluster, json!({"metadata": {"annotations": {CONSUMES: self.name}}})).await
    }

    /// What follows the admission of pods that Kueue held behind its gate.
    pub(crate) async fn ungate(&self, cluster: &Cluster) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {CONSUMES: self.name}}, "spec": {"schedulingGates": null}});
        for at in 0..self.sets.iter().map(|(count, _)| count).sum() {
            cluster.patch("Pod", &format!("{}-{at}", self.name), patch.clone()).await?;
        }
        Ok(())
    }

    pub(crate) async fn create_pods(&self, cluster: &Cluster, more: Value) -> Result<()> {
        let cpus = self.sets.iter().flat_map(|&(count, cpu)| (0..count).map(move |_| cpu));
        for (at, cpu) in cpus.enumerate() {
            let pod = object("v1", "Pod", &format!("{}-{at}", self.name), merged(self.template(cpu), more.clone()));
            cluster.create(&pod).await?;
        }
        Ok(())
    }

    fn template(&self, cpu: &str) -> Value {
        pod_template(self.name, cpu, json!({"nodeSelector": {TEAM: self.team}}))
    }
}

fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    merged(rest, json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}))
}

/// Waits until a condition of a request reads `Status/Reason`, and has `part` in its message.
pub(crate) async fn wait_for_answer(
    cluster: &Cluster,
    name: &str,
    type_: &str,
    wanted: &str,
    part: &str,
) -> Result<Value> {
    let answered = async || {
        let request = fetch(cluster, REQUEST, name).await?;
        let says = |it: &Value| it["type"] == type_ && it["message"].as_str().is_some_and(|text| text.contains(part));
        let is_said = request["status"]["conditions"].as_array().into_iter().flatten().any(says);
        anyhow::ensure!(is_said && condition(&request, type_) == wanted, "its status is {}", request["status"]);
        Ok(Some(request))
    };
    cluster.wait_for(&format!("request {name} to have {type_} {wanted}, saying {part:?}"), answered).await
}
