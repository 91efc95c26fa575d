//! The chart's check before a sync, rendered as Argo CD renders it and run under its own account.

use anyhow::{Context, Result};
use joiner_test::cases::annotated;
use joiner_test::fixtures::*;
use joiner_test::{Cluster, render_chart};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::cloud::{items, text};
use crate::world::*;

const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
const DEPLOYMENT: &str = "kube-system/karpenter";

/// Creates the hook's objects, and returns its Job.
async fn apply_hook(cluster: &Cluster) -> Result<Value> {
    let kinds = "--api-versions=karpenter.sh/v1/NodePool,karpenter.k8s.aws/v1/EC2NodeClass";
    let mut hook = render_chart("karpenter", &["--set=settings.clusterName=shop", kinds]).await?;
    hook.retain(|object| object["metadata"]["annotations"]["helm.sh/hook"] == "pre-upgrade");
    apply_all(cluster, hook.clone()).await?;
    hook.into_iter().find(|object| object["kind"] == "Job").context("the chart has no check before a sync")
}

/// What the Job's container says if it fails.
async fn run(cluster: &Cluster, job: &Value) -> Result<Option<String>> {
    let pod = &job["spec"]["template"]["spec"];
    let mut config: Value = serde_saphyr::from_str(&std::fs::read_to_string(cluster.kubeconfig())?)?;
    config["users"][0]["user"]["as"] =
        format!("system:serviceaccount:kube-system:{}", text(&pod["serviceAccountName"])).into();
    config["contexts"][0]["context"]["namespace"] = "kube-system".into();
    let kubeconfig = cluster.folder().join("hook.kubeconfig");
    std::fs::write(&kubeconfig, config.to_string())?;
    let mut command = Command::new(joiner_test::workspace_binary("joiner-aws")?);
    command.env_clear().env("KUBECONFIG", kubeconfig).env("AWS_EC2_METADATA_DISABLED", "true");
    let output =
        command.args(items(&pod["containers"][0]["args"]).iter().map(text)).kill_on_drop(true).output().await?;
    Ok((!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned()))
}

#[tokio::test]
async fn a_sync_that_would_prune_a_pool_or_a_class_is_stopped() -> Result<()> {
    let cluster = Cluster::builder().api_server_only().start().await?;
    let job = apply_hook(&cluster).await?;
    cluster.wait_for("a new installation to pass", async || Ok(run(&cluster, &job).await?.is_none())).await?;

    let of_application = |name: &str| annotated(TRACKING_ID, &format!("{name}:group/Kind:namespace/name"));
    let theirs = merged(deployment("karpenter", 0, "1", json!({})), json!({"metadata": {"namespace": "kube-system"}}));
    let objects = [
        merged(theirs, of_application("scaling")),
        merged(pool("held", of_class("held")), of_application("scaling")),
        merged(ec2_class("held", json!({})), of_application("scaling")),
        merged(pool("apart", of_class("held")), of_application("scaling-pools")),
    ];
    apply_all(&cluster, objects).await?;
    let refusal = async || anyhow::Ok(run(&cluster, &job).await?.unwrap_or_default());
    let fix = "kubectl annotate nodepool/held ec2nodeclass/held argocd.argoproj.io/sync-options=Prune=false";
    assert!(refusal().await?.contains(fix), "{}", refusal().await?);
    for kind in ["NodePool", "EC2NodeClass"] {
        cluster.patch(kind, "held", annotated("argocd.argoproj.io/sync-options", "Delete=false, Prune=false")).await?;
    }
    assert_eq!(refusal().await?, "");

    // Before 3.0, Argo CD tracks by a label.
    let by_label =
        json!({"metadata": {"labels": {"app.kubernetes.io/instance": "scaling"}, "annotations": {TRACKING_ID: null}}});
    cluster.patch("Deployment", DEPLOYMENT, by_label.clone()).await?;
    cluster.patch("NodePool", "apart", by_label).await?;
    assert!(refusal().await?.contains("could prune nodepool/apart,"));

    cluster.patch("Deployment", DEPLOYMENT, json!({"metadata": {"labels": {"helm.sh/chart": "joiner-0.1.0"}}})).await?;
    assert_eq!(refusal().await?, "", "the switch is over");
    Ok(())
}
