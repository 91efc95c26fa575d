//! The harness's own behaviour, on which every other cluster test relies.

use std::{
    env,
    io::{BufRead, BufReader},
    net::TcpStream,
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result};
use joiner_test::{
    Cluster, User, is_ready, is_running,
    kubelet::{BOOT_AFTER, READY_AFTER, STOP_AFTER},
    node_of, taints,
};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::EvictParams, config::Kubeconfig};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

const MOMENT: Duration = Duration::from_secs(1);

fn node(annotations: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": "one", "annotations": annotations},
        "status": {"allocatable": {"cpu": "2", "memory": "2Gi", "pods": "10"}},
    })
}

fn pod_is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

#[tokio::test]
async fn a_deployments_pod_is_bound_by_the_scheduler_and_runs() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.create(&node(json!({}))).await?;
    let deployment = "
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}}
            spec: {containers: [{name: web, image: web}]}";
    cluster.apply(deployment).await?;

    let pod =
        cluster.wait_for("a running pod", async || Ok(cluster.pods().into_iter().find(|p| is_running(p)))).await?;
    assert_eq!(node_of(&pod), Some("one"));
    let available =
        async || Ok(cluster.get("Deployment", "web").await?.filter(|d| d["status"]["availableReplicas"] == 1));
    cluster.wait_for("the Deployment to be available", available).await?;
    assert!(cluster.list("NodePool").await?.is_empty());

    cluster.delete("Deployment", "web").await?;
    cluster.wait_for("the pod to go", async || Ok(cluster.pods().is_empty())).await?;
    let counts = cluster.kubelet().counts();
    assert_eq!((counts.nodes_launched, counts.pods_stopped, counts.evictions), (1, 1, 0));
    Ok(())
}

#[tokio::test]
async fn annotations_hold_back_each_step_of_the_kubelet() -> Result<()> {
    let cluster = Cluster::builder().without_crds().without_scheduler().without_controller_manager().start().await?;
    let annotate =
        async |kind, name, key: &str| cluster.patch(kind, name, json!({"metadata": {"annotations": {key: "0"}}})).await;
    let any_pod = |test: fn(&Pod) -> bool| Ok(cluster.pods().iter().any(|pod| test(pod)));
    cluster.create(&node(json!({BOOT_AFTER: "never"}))).await?;
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "slow", "annotations": {READY_AFTER: "never", STOP_AFTER: "never"}},
        "spec": {"nodeName": "one", "containers": [{"name": "slow", "image": "slow"}]},
    });
    cluster.create(&pod).await?;

    cluster.holds_for(MOMENT, "nothing runs", async || Ok(!any_pod(is_running)?)).await?;
    annotate("Node", "one", BOOT_AFTER).await?;
    cluster.wait_for("the pod to run", async || any_pod(is_running)).await?;
    cluster.holds_for(MOMENT, "the pod is not Ready", async || Ok(!any_pod(pod_is_ready)?)).await?;
    annotate("Pod", "slow", READY_AFTER).await?;
    cluster.wait_for("the pod to be Ready", async || any_pod(pod_is_ready)).await?;

    Api::<Pod>::default_namespaced(cluster.client()).evict("slow", &EvictParams::default()).await?;
    cluster.holds_for(MOMENT, "the pod lingers", async || any_pod(|_| true)).await?;
    annotate("Pod", "slow", STOP_AFTER).await?;
    cluster.wait_for("the pod to go", async || Ok(cluster.pods().is_empty())).await?;
    assert_eq!(cluster.kubelet().counts().evictions, 1);

    cluster.kubelet().set_node_ready("one", "Unknown", Duration::from_secs(600)).await?;
    let unhealthy = async || Ok(cluster.nodes().iter().all(|node| !is_ready(node) && taints(node).len() == 1));
    cluster.wait_for("the node to be unhealthy and tainted", unhealthy).await?;

    let error = cluster.wait_up_to(MOMENT, "a miracle", async || Ok(false)).await.unwrap_err().to_string();
    for expected in ["a miracle", "node.kubernetes.io/unreachable", "kube-apiserver.log"] {
        assert!(error.contains(expected), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn a_controller_is_audited_and_its_death_fails_the_wait() -> Result<()> {
    let cluster = Cluster::builder().api_server_only().without_crds().audit_log().start().await?;
    let kubectl = cluster.controller().binary(cluster.kubectl_path()).user(User::Restricted);
    let cache = format!("--cache-dir={}", cluster.folder().join("cache").display());
    let _controller = kubectl.arg(cache).arg("get").arg("nodes").spawn().await?;

    let error = cluster.wait_for("a miracle", async || Ok(false)).await.unwrap_err().to_string();
    assert!(error.contains("controller-1 ended") && error.contains("Forbidden"), "{error}");
    let refused = |event: &Value| event["objectRef"]["resource"] == "nodes" && event["responseStatus"]["code"] == 403;
    assert!(cluster.audit_events()?.iter().any(refused));
    Ok(())
}

#[tokio::test]
async fn a_permission_that_the_chart_lacks_fails_the_wait() -> Result<()> {
    let cluster = Cluster::builder().api_server_only().start().await?;
    let for_aws = cluster.controller().value("provider", "aws").value("settings.clusterName", "shop");
    let _controller = for_aws.binary(joiner_test::workspace_binary("joiner-kwok")?).spawn().await?;

    let error = cluster.wait_for("a miracle", async || Ok(false)).await.unwrap_err().to_string();
    let first_line = error.lines().next().unwrap_or_default();
    assert!(first_line.contains("controller-1 logged") && first_line.contains("kube-system:karpenter"), "{error}");
    Ok(())
}

/// Runs itself as a child, which starts the cluster and is killed.
#[tokio::test]
async fn a_killed_test_leaves_no_server_and_no_files() -> Result<()> {
    const IS_CHILD: &str = "JOINER_TEST_IS_CHILD";
    if env::var_os(IS_CHILD).is_some() {
        let cluster = Cluster::builder().api_server_only().without_crds().start().await?;
        println!("\nkubeconfig={}", cluster.kubeconfig().display());
        return Ok(std::io::stdin().read_line(&mut String::new()).map(drop)?);
    }
    let mut child = Command::new(env::current_exe()?)
        .args(["--exact", "--nocapture", "harness::a_killed_test_leaves_no_server_and_no_files"])
        .env(IS_CHILD, "1")
        .env_remove("JOINER_TEST_LOGS")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut lines = BufReader::new(child.stdout.take().context("no pipe")?).lines().map_while(Result::ok);
    let path = lines.find_map(|line| Some(line.strip_prefix("kubeconfig=")?.to_owned())).context("no cluster")?;
    let server =
        Kubeconfig::read_from(&path)?.clusters.remove(0).cluster.and_then(|c| c.server).context("no server")?;
    let listens = || TcpStream::connect(server.trim_start_matches("https://")).is_ok();
    assert!(listens());

    child.kill()?;
    child.wait()?;
    let cleaned_up = async {
        while listens() || Path::new(&path).exists() {
            sleep(MOMENT / 10).await;
        }
    };
    timeout(60 * MOMENT, cleaned_up).await.context("the server or its folder outlived the test")
}
