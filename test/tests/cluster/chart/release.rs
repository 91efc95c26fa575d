//! A release's life on a real control plane.

use std::fs;

use anyhow::{Context, Result};
use joiner_test::{CHART, Cluster, IMAGE, is_running};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::config::Kubeconfig;
use kube::{Api, Config};
use serde_json::{Value, json};

use crate::chart::KARPENTERS_VALUES;

const NAMESPACE: &str = "--namespace=autoscaling";

/// Of Karpenter's chart, what an upgrade must keep.
const PREDECESSOR: &str = "
{apiVersion: v1, kind: ServiceAccount, metadata: {name: karpenter}}
---
{apiVersion: v1, kind: Service, metadata: {name: karpenter}, spec: {ports: [{name: http-metrics, port: 8000}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: karpenter}
spec:
  replicas: 0
  selector:
    matchLabels: &labels {app.kubernetes.io/name: karpenter, app.kubernetes.io/instance: karpenter}
  template:
    metadata: {labels: *labels}
    spec: {containers: [{name: controller, image: karpenter}]}
";

/// The namespace admits only hardened pods.
const SURROUNDINGS: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: autoscaling, labels: {pod-security.kubernetes.io/enforce: restricted}}}
---
apiVersion: v1
kind: Pod
metadata: {name: web, labels: {app: web}}
spec: {nodeSelector: {place: none}, containers: [{name: web, image: web}]}
";

const CLAIM: &str = "
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: precious}
spec: {requirements: [], nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}}
";

const POOL: &str = "
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: web}
spec: {template: {spec: {requirements: [], nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}}}}
";

#[tokio::test]
async fn karpenters_release_is_shadowed_taken_over_rolled_back_and_uninstalled_and_no_claim_is_lost() -> Result<()> {
    let cluster = Cluster::builder().without_crds().start().await?;
    for values in [KARPENTERS_VALUES, IMAGE, "--set=provider=kwok"] {
        cluster.helm(&["lint", "--strict", CHART, IMAGE, values]).await?;
    }
    let their_crd = install_predecessor(&cluster).await?;
    let identities = async || {
        let mut uids = Vec::new();
        for kind in ["Deployment", "ServiceAccount", "Service"] {
            uids.push(fetch(&cluster, kind, "autoscaling/karpenter").await?["metadata"]["uid"].take());
        }
        anyhow::Ok(uids)
    };
    let before = identities().await?;
    let wait_for_pods = async |count| {
        let running = || cluster.pods().iter().filter(|pod| is_running(pod)).count();
        cluster.wait_for("Joiner's pods", async || Ok(running() == count)).await
    };

    cluster
        .helm(&["install", "joiner-shadow", CHART, NAMESPACE, KARPENTERS_VALUES, IMAGE, "--set=dryRun=true"])
        .await?;
    wait_for_pods(1).await?;
    assert_eq!(cluster.list("CustomResourceDefinition").await?.len(), 1);

    let upgrade = async |values| {
        cluster.helm(&["upgrade", "karpenter", CHART, NAMESPACE, KARPENTERS_VALUES, IMAGE, values]).await
    };
    let notes = upgrade("--set=crd.install=false,controller.securityContext.runAsUser=1").await?;
    let unused = notes.lines().filter_map(|line| line.strip_prefix("Warning: ")?.strip_suffix(" has no effect."));
    let expected = "controller.securityContext.runAsUser crd logConfig settings.assumeRoleDuration \
        settings.featureGates.drift webhook";
    assert_eq!(unused.collect::<Vec<_>>().join(" "), expected);
    wait_for_pods(3).await?;
    assert_eq!(identities().await?, before);
    cluster.wait_for("NodeClaims to be served", async || cluster.apply(CLAIM).await.map(Some)).await?;
    check_policy(&cluster).await?;
    check_other_leader_is_noticed(&cluster).await?;
    check_nothing_that_nodes_need_is_deleted(&cluster).await?;

    upgrade("--set=additionalLabels.team=compute").await?;
    let our_crd = fetch(&cluster, "CustomResourceDefinition", "nodeclaims.karpenter.sh").await?;
    assert_eq!(our_crd["metadata"]["labels"]["team"], "compute");

    cluster.helm(&["rollback", "karpenter", "1", NAMESPACE]).await?;
    let deployment = fetch(&cluster, "Deployment", "autoscaling/karpenter").await?;
    assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["command"], Value::Null);
    assert_eq!(identities().await?, before);

    upgrade("--set=crds.install=true").await?;
    cluster.helm(&["uninstall", "karpenter", "joiner-shadow", NAMESPACE, "--no-hooks"]).await?;
    for kind in ["Deployment", "ClusterRole", "ClusterRoleBinding", "ValidatingAdmissionPolicy"] {
        let is_helms = |object: &&Value| object["metadata"]["labels"]["app.kubernetes.io/managed-by"] == "Helm";
        assert_eq!(cluster.list(kind).await?.iter().find(is_helms), None);
    }
    let crds = cluster.list("CustomResourceDefinition").await?;
    assert_eq!(crds.iter().filter(|crd| crd["metadata"]["deletionTimestamp"].is_null()).count(), 6);
    fetch(&cluster, "NodeClaim", "precious").await?;
    assert_eq!(fetch(&cluster, "CustomResourceDefinition", "nodepools.karpenter.sh").await?, their_crd);
    Ok(())
}

#[tokio::test]
async fn handing_back_leaves_no_crd_in_the_way_of_karpenters_later_ones() -> Result<()> {
    let cluster = Cluster::builder().without_crds().api_server_only().start().await?;
    cluster.apply(SURROUNDINGS).await?;
    // Stands in for the chart `karpenter-crd`, whose later versions have more kinds.
    let release_crds = async |kinds: &[&str]| {
        let crds = joiner_crds::all().into_iter().filter(|crd| kinds.contains(&&*crd.spec.names.kind));
        let templates: Vec<_> = crds.map(|crd| json!(crd).to_string()).collect();
        let chart = write_chart(&cluster, "karpenter-crd", &templates.join("\n---\n"))?;
        cluster.helm(&["upgrade", "--install", "karpenter-crd", &chart, NAMESPACE]).await
    };
    release_crds(&["NodePool", "NodeClaim", "EC2NodeClass"]).await?;
    cluster.helm(&["install", "karpenter", &write_chart(&cluster, "karpenter", PREDECESSOR)?, NAMESPACE]).await?;
    let is_karpenters = |crd: &&Value| {
        !["Commitment", "NodeRemoval", "CapacityQuota"].iter().any(|kind| crd["spec"]["names"]["kind"] == *kind)
    };
    let count =
        async || anyhow::Ok(cluster.list("CustomResourceDefinition").await?.iter().filter(is_karpenters).count());
    for (gates, expected) in [("capacityBuffer=false", 3), ("capacityBuffer=true", 4), ("nodeOverlay=true", 5)] {
        let gates = format!("--set=settings.featureGates.{gates}");
        cluster.helm(&["upgrade", "karpenter", CHART, NAMESPACE, KARPENTERS_VALUES, IMAGE, &gates]).await?;
        assert_eq!(count().await?, expected, "{gates}");
    }
    cluster.helm(&["rollback", "karpenter", "1", NAMESPACE]).await?;
    cluster.wait_for("our two CRDs to go", async || Ok(count().await? == 3)).await?;
    release_crds(&["NodePool", "NodeClaim", "EC2NodeClass", "NodeOverlay", "CapacityBuffer"]).await.map(drop)
}

/// Returns its folder.
fn write_chart(cluster: &Cluster, name: &str, templates: &str) -> Result<String> {
    let chart = cluster.folder().join(name);
    fs::create_dir_all(chart.join("templates"))?;
    fs::write(chart.join("Chart.yaml"), format!("{{apiVersion: v2, name: {name}, version: 1.13.0}}"))?;
    fs::write(chart.join("templates/all.yaml"), templates)?;
    Ok(chart.to_string_lossy().into_owned())
}

async fn fetch(cluster: &Cluster, kind: &str, name: &str) -> Result<Value> {
    cluster.get(kind, name).await?.with_context(|| format!("{kind} {name} is gone"))
}

/// Also two nodes for the controller, and one CRD that no release owns, which it returns.
async fn install_predecessor(cluster: &Cluster) -> Result<Value> {
    let pools = joiner_crds::all().into_iter().find(|crd| crd.spec.names.kind == "NodePool");
    cluster.install_crds(&[serde_json::to_value(pools)?]).await?;
    cluster.apply(SURROUNDINGS).await?;
    for name in ["a", "b"] {
        let labels =
            json!({"kubernetes.io/os": "linux", "kubernetes.io/hostname": name, "topology.kubernetes.io/zone": name});
        let status = json!({"allocatable": {"cpu": "4", "memory": "8Gi", "pods": "10"}});
        let metadata = json!({"name": name, "labels": labels});
        cluster.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status})).await?;
    }
    cluster.helm(&["install", "karpenter", &write_chart(cluster, "karpenter", PREDECESSOR)?, NAMESPACE]).await?;
    fetch(cluster, "CustomResourceDefinition", "nodepools.karpenter.sh").await
}

async fn check_policy(cluster: &Cluster) -> Result<()> {
    let mut config =
        Config::from_custom_kubeconfig(Kubeconfig::read_from(cluster.kubeconfig())?, &Default::default()).await?;
    config.proxy_url = None;
    config.auth_info.impersonate = Some("system:serviceaccount:autoscaling:karpenter".into());
    let pods = Api::<Pod>::namespaced(config.try_into()?, "default");
    let patch = async |operations: &Value| {
        let patch = Patch::<()>::Json(serde_json::from_value(operations.clone())?);
        anyhow::Ok(pods.patch("web", &PatchParams::default().dry_run(), &patch).await.map(drop)?)
    };
    let add = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
    let tolerate = |key: &str| {
        add("/spec/tolerations/-", json!({"key": key, "operator": "Equal", "value": "a", "effect": "NoSchedule"}))
    };
    let (hold, image) = (tolerate("joiner.sh/held-for"), add("/spec/containers/0/image", json!("other")));
    let changes = [
        json!([image]),
        json!([hold, image]),
        json!([tolerate("dedicated")]),
        json!([add("/spec/tolerations/-", json!({"operator": "Exists"}))]),
        json!([add("/spec/tolerations/0/tolerationSeconds", json!(1))]),
        json!([add("/spec/activeDeadlineSeconds", json!(1))]),
        json!([add("/metadata/finalizers", json!(["example.com/stuck"]))]),
        json!([{"op": "remove", "path": "/metadata/labels"}]),
        json!([add("/metadata/labels/pod-template-hash", json!("other"))]),
        json!([add("/metadata/annotations", json!({"karpenter.sh/do-not-disrupt": "true"}))]),
        json!([add(
            "/metadata/ownerReferences",
            json!([{"apiVersion": "v1", "kind": "Node", "name": "a", "uid": "a"}])
        )]),
    ];
    let is_refused =
        async |change| patch(change).await.is_err_and(|error| error.to_string().contains("Joiner may not"));
    cluster.wait_for("the policy to refuse an image change", async || Ok(is_refused(&changes[0]).await)).await?;
    for change in &changes {
        assert!(is_refused(change).await, "{change}: {:?}", patch(change).await);
    }
    patch(&json!([hold])).await?;
    patch(&json!([add("/metadata/annotations", json!({"controller.kubernetes.io/pod-deletion-cost": "-1"}))])).await?;

    cluster
        .patch("Pod", "web", json!({"metadata": {"labels": {"by": "anyone-else", "pod-template-hash": "a1"}}}))
        .await?;
    let set = async |hash: Option<&str>, kept: Option<&str>, owners: Value| {
        let annotations = json!({"joiner.sh/detached": kept.map(|hash| json!({"hash": hash}).to_string())});
        let metadata =
            json!({"labels": {"pod-template-hash": hash}, "annotations": annotations, "ownerReferences": owners});
        pods.patch("web", &PatchParams::default(), &Patch::Merge(json!({"metadata": metadata}))).await.is_ok()
    };
    let deployment = cluster.create(&joiner_test::fixtures::deployment("owner", 0, "1", json!({}))).await?;
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "owner", "uid": deployment["metadata"]["uid"]});
    let controller = joiner_test::fixtures::merged(owner.clone(), json!({"controller": true}));
    assert!(!set(None, Some("b2"), json!([owner])).await && !set(None, Some("a1"), json!([controller])).await);
    assert!(set(None, Some("a1"), json!([owner])).await);
    assert!(!set(None, Some("b2"), json!([owner])).await && !set(Some("b2"), None, json!([])).await);
    assert!(set(Some("a1"), None, json!([])).await);
    Ok(())
}

/// Gives objects the marks that they have when the chart before this one made them.
async fn check_nothing_that_nodes_need_is_deleted(cluster: &Cluster) -> Result<()> {
    let upgrade = ["upgrade", "karpenter", CHART, NAMESPACE, KARPENTERS_VALUES, IMAGE, "--set=crds.install=false"];
    cluster.apply(POOL).await?;
    for (kind, name) in [("NodePool", "web"), ("CustomResourceDefinition", "nodeclaims.karpenter.sh")] {
        let annotate = async |policy: Option<&str>| {
            let (owner, namespace) = ("meta.helm.sh/release-name", "meta.helm.sh/release-namespace");
            let marks = json!({owner: "karpenter", namespace: "autoscaling", "helm.sh/resource-policy": policy});
            cluster.patch(kind, name, json!({"metadata": {"annotations": marks}})).await
        };
        annotate(None).await?;
        let refusal = cluster.helm(&upgrade).await.err().context("the upgrade went ahead")?.to_string();
        let fix = format!("kubectl annotate {}/{name} helm.sh/resource-policy=keep", kind.to_lowercase());
        assert!(refusal.contains(&fix), "{refusal}");
        annotate(Some("keep")).await?;
    }
    cluster.helm(&upgrade).await.map(drop)
}

async fn check_other_leader_is_noticed(cluster: &Cluster) -> Result<()> {
    // Ahead of the clock, so that a slow machine does not outlast it.
    let renewed = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1);
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": "karpenter-leader-election", "namespace": "autoscaling"},
        "spec": {"holderIdentity": "karpenter-1", "renewTime": format!("{renewed:.6}")},
    });
    cluster.create(&lease).await?;
    let install = ["install", "joiner", CHART, IMAGE, "--set=settings.clusterName=shop", "--dry-run=server"];
    let refusal = cluster.helm(&install).await.err().context("a second leader was let in")?.to_string();
    assert!(refusal.contains("karpenter-1 leads from namespace autoscaling"), "{refusal}");
    let stale = json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}});
    cluster.patch("Lease", "autoscaling/karpenter-leader-election", stale).await?;
    cluster.helm(&install).await.map(drop)
}
