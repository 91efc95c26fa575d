//! What an uninstall leaves on the nodes.

use anyhow::{Context, Result, ensure};
use joiner_test::{CHART, Cluster, IMAGE, is_ready, is_running, taints, workspace_binary};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::process::Command;

const NAMESPACE: &str = "--namespace=autoscaling";
const OURS: &str = "karpenter.kwok.sh/kwoknodeclass";

#[tokio::test]
async fn no_taint_or_cordon_of_ours_is_left_though_the_controller_is_dead() -> Result<()> {
    let cluster = Cluster::builder().extra_controller("job").start().await?;
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    cluster
        .create(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "autoscaling", "labels": labels}}),
        )
        .await?;
    let taint = |key, effect| json!({"taints": [{"key": key, "effect": effect}, {"key": "team", "effect": "PreferNoSchedule"}]});
    let nodes = [
        ("avoided", OURS, taint("joiner.sh/avoid", "PreferNoSchedule")),
        ("booting", OURS, json!({"unschedulable": true})),
        ("by-a-person", OURS, json!({"unschedulable": true})),
        ("draining", OURS, taint("karpenter.sh/disrupted", "NoSchedule")),
        ("held", OURS, taint("joiner.sh/held-for", "NoSchedule")),
        ("moving", OURS, taint("karpenter.sh/disrupted", "NoSchedule")),
        ("next", OURS, taint("joiner.sh/next-to-go", "PreferNoSchedule")),
        ("of-auto-mode", "eks.amazonaws.com/nodeclass", taint("karpenter.sh/disrupted", "NoSchedule")),
    ];
    for (name, class, spec) in nodes {
        let metadata = json!({"name": name, "labels": {class: "default", "kubernetes.io/os": "linux"}});
        let status = json!({"allocatable": {"cpu": "4", "pods": "10"}});
        cluster
            .create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status}))
            .await?;
    }
    cluster.patch("Node", "booting", json!({"metadata": {"annotations": {"joiner.sh/cordon": "true"}}})).await?;
    cluster
        .wait_for("the nodes to boot", async || Ok(cluster.nodes().iter().filter(|it| is_ready(it)).count() == 8))
        .await?;
    cluster.patch("Node", "draining", json!({"metadata": {"finalizers": ["karpenter.sh/termination"]}})).await?;
    cluster.delete("Node", "draining").await?;
    cluster.helm(&["install", "karpenter", CHART, NAMESPACE, IMAGE, "--set=provider=kwok,replicas=0"]).await?;

    tokio::try_join!(cluster.helm(&["uninstall", "karpenter", NAMESPACE]), run_hook(&cluster))?;
    let marks = || {
        let of = |node: &_| taints(node).iter().map(|taint| taint.key.clone()).collect::<Vec<_>>().join(" ");
        let is_cordoned = |node: &Node| node.spec.as_ref().and_then(|it| it.unschedulable);
        cluster
            .nodes()
            .iter()
            .map(|node| is_cordoned(node).map_or_else(|| of(node), |_| "cordon".into()))
            .collect::<Vec<_>>()
    };
    let expected = ["team", "", "cordon", "team", "team", "team", "team", "karpenter.sh/disrupted team"];
    cluster.wait_for("only the marks of others to be left", async || Ok(marks() == expected)).await?;
    for kind in ["Job", "ServiceAccount", "ClusterRole", "ClusterRoleBinding"] {
        let is_helms = |object: &&Value| object["metadata"]["labels"]["app.kubernetes.io/managed-by"] == "Helm";
        assert_eq!(cluster.list(kind).await?.iter().find(is_helms), None);
    }
    Ok(())
}

/// Runs the container of the hook's pod under its ServiceAccount, as a kubelet would.
async fn run_hook(cluster: &Cluster) -> Result<()> {
    let pod =
        cluster.wait_for("the hook's pod", async || Ok(cluster.pods().into_iter().find(|pod| is_running(pod)))).await?;
    let spec = pod.spec.as_ref().context("no spec")?;
    let (container, account) = (&spec.containers[0], spec.service_account_name.as_ref().context("no account")?);
    let mut config: Value = serde_saphyr::from_str(&std::fs::read_to_string(cluster.kubeconfig())?)?;
    config["users"][0]["user"]["as"] = format!("system:serviceaccount:autoscaling:{account}").into();
    let kubeconfig = cluster.folder().join("hook.kubeconfig");
    std::fs::write(&kubeconfig, config.to_string())?;

    let program = container.command.iter().flatten().next().context("no command")?;
    let mut command = Command::new(workspace_binary(program.trim_start_matches('/'))?);
    let output =
        command.env_clear().env("KUBECONFIG", kubeconfig).args(container.args.iter().flatten()).output().await?;
    let log = String::from_utf8_lossy(&output.stdout);
    ensure!(output.status.success() && !log.contains("forbidden"), "the hook failed: {log}");
    let done = json!({"status": {"phase": "Succeeded"}});
    cluster.patch_status("Pod", &format!("autoscaling/{}", pod.name_any()), done).await.map(drop)
}
