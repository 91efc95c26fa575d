//! Holds, tolerations, and pods that do not come.

use std::time::Duration;

use anyhow::Result;
use joiner_test::fixtures::*;
use joiner_test::{Cluster, Controller, User, is_daemon, is_running};
use kube::ResourceExt;
use serde_json::{Value, json};

const NEVER: Duration = Duration::MAX;

/// Four held nodes that are not Ready, with every pod steered.
async fn four_held_nodes(cluster: &Cluster) -> Result<Controller> {
    cluster.kubelet().set_boot_time(NEVER);
    apply_default_pool(cluster).await?;
    apply_pairs(cluster, 4).await?;
    let controller = controller(cluster)?.start().await?;
    cluster
        .wait_for("holds and tolerations", async || Ok(count_held(cluster) == 4 && count_tolerations(cluster) == 8))
        .await?;
    Ok(controller)
}

fn count_tolerations(cluster: &Cluster) -> usize {
    let pods = cluster.pods();
    let tolerations = pods
        .iter()
        .filter(|pod| !is_daemon(pod))
        .flat_map(|pod| &pod.spec)
        .flat_map(|spec| &spec.tolerations)
        .flatten();
    tolerations.filter(|toleration| toleration.key.as_deref() == Some(HELD)).count()
}

fn count_registered(cluster: &Cluster) -> usize {
    cluster.nodes().iter().filter(|node| label(node, "karpenter.sh/registered") == "true").count()
}

async fn wait_for_pairs(cluster: &Cluster, pairs: usize) -> Result<()> {
    let is_done = async || Ok(apps_by_node(cluster) == vec![["big", "little"]; pairs] && count_held(cluster) == 0);
    cluster.wait_for("a pair of pods on each node, and no hold", is_done).await
}

#[tokio::test]
async fn pods_bind_as_planned_though_one_node_is_ready_first_and_then_the_controller_is_idle() -> Result<()> {
    let cluster = Cluster::builder().audit_log().start().await?;
    // As a network plugin does, it starts before its node is Ready.
    let tolerations = ["node.kubernetes.io/not-ready", HELD].map(|key| json!({"key": key, "operator": "Exists"}));
    let early = json!({"spec": {"template": {"spec": {"tolerations": tolerations}}}});
    cluster.apply_object(&merged(daemon_set("network", "100m"), early)).await?;
    let controller = four_held_nodes(&cluster).await?;

    cluster.kubelet().set_node_ready(&cluster.nodes()[0].name_any(), "True", Duration::ZERO).await?;
    cluster
        .wait_for("the first node to take its pair", async || Ok(apps_by_node(&cluster) == [["big", "little"]]))
        .await?;
    cluster.kubelet().set_boot_time(Duration::ZERO);
    wait_for_pairs(&cluster, 4).await?;
    let daemons = async || Ok(cluster.pods().iter().filter(|pod| is_daemon(pod) && is_running(pod)).count() == 4);
    cluster.wait_for("the daemons to run", daemons).await?;
    assert_eq!((cluster.kubelet().counts().nodes_launched, cluster.kubelet().counts().pods_stopped), (4, 0));

    wait_for_event(&cluster, "Pod", "Nominated", "nodeclaim/default-").await?;
    let expected = [
        ("karpenter_nodeclaims_created_total", vec![("reason", "provisioned"), ("nodepool", "default")], 4.0),
        ("karpenter_nodes_created_total", vec![("nodepool", "default")], 4.0),
        ("karpenter_scheduler_scheduling_duration_seconds_count", vec![("controller", "provisioner")], 1.0),
        ("karpenter_cluster_state_synced", vec![], 1.0),
        ("karpenter_cluster_state_node_count", vec![], 4.0),
        ("karpenter_nodepools_usage", vec![("resource_type", "cpu")], 8.0),
        ("karpenter_nodes_total_daemon_requests", vec![("resource_type", "pods"), ("instance_type", "small")], 4.0),
        ("karpenter_pods_state", vec![("phase", "Running"), ("nodepool", "default")], 12.0),
        ("operator_nodeclaim_status_condition_count", vec![("type", "Ready"), ("status", "True")], 4.0),
        ("joiner_holds_ended_total", vec![("cause", "bound")], 4.0),
    ];
    for (metric, labels, value) in expected {
        cluster.wait_for(metric, async || Ok(controller.metrics().await?.sum(metric, &labels) == Some(value))).await?;
    }
    assert_eq!(controller.probe("/readyz").await?, 200);
    for line in controller.log().lines() {
        assert_ne!(serde_json::from_str::<Value>(line)?["level"], "ERROR", "{line}");
    }

    // Longer than any delay by which status follows a change.
    let quiet = Duration::from_secs(12);
    let writes = || -> Result<usize> {
        let is_read = |event: &&Value| ["get", "list", "watch"].iter().any(|verb| event["verb"] == *verb);
        Ok(cluster.audit_events()?.iter().filter(|event| !is_read(event)).count())
    };
    let mut last = (writes()?, std::time::Instant::now());
    let is_quiet = async || {
        if writes()? != last.0 {
            last = (writes()?, std::time::Instant::now());
        }
        Ok(last.1.elapsed() > quiet)
    };
    cluster.wait_for("the controller to stop writing", is_quiet).await
}

#[tokio::test]
async fn no_node_is_held_for_pods_whose_spread_honours_taints() -> Result<()> {
    let cluster = Cluster::start().await?;
    let _controller = controller(&cluster)?.start().await?;
    let filler = |zone: &str| deployment(zone, 1, "1800m", json!({"nodeSelector": {ZONE: zone}}));
    apply_all(&cluster, [class("default"), pool("default", json!({})), filler("a"), filler("b")]).await?;
    wait_until_running(&cluster, "a", 1).await?;
    wait_until_running(&cluster, "b", 1).await?;
    let before = count_tolerations(&cluster);

    cluster.kubelet().set_boot_time(NEVER);
    let spread = json!({
        "maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": "Honor",
        "labelSelector": {"matchLabels": {"app": "web"}},
    });
    cluster.apply_object(&deployment("web", 9, "600m", json!({"topologySpreadConstraints": [spread]}))).await?;
    cluster.wait_for("four new nodes", async || Ok(count_registered(&cluster) == 6)).await?;
    assert_eq!(count_held(&cluster), 0);
    cluster.kubelet().set_boot_time(Duration::ZERO);
    wait_until_running(&cluster, "web", 9).await?;
    assert_eq!(count_tolerations(&cluster), before);
    Ok(())
}

#[tokio::test]
async fn a_toleration_that_admission_refuses_with_a_500_is_a_refusal() -> Result<()> {
    let cluster =
        Cluster::builder().api_server_flag("--enable-admission-plugins=PodTolerationRestriction").start().await?;
    let allowed = ["not-ready", "unreachable", "memory-pressure"]
        .map(|it| json!({"key": format!("node.kubernetes.io/{it}"), "operator": "Exists"}));
    let annotations = json!({"scheduler.alpha.kubernetes.io/tolerationsWhitelist": json!(allowed).to_string()});
    cluster.patch("Namespace", "default", json!({"metadata": {"annotations": annotations}})).await?;
    apply_default_pool(&cluster).await?;
    apply_pairs(&cluster, 3).await?;
    let controller = controller(&cluster)?.start().await?;

    wait_for_event(&cluster, "Pod", "SteeringRefused", "whitelist").await?;
    wait_until_running(&cluster, "big", 3).await?;
    wait_until_running(&cluster, "little", 3).await?;
    let stalled = controller.metrics().await?.sum("joiner_holds_ended_total", &[("cause", "stalled")]);
    assert_eq!((controller.log().matches("cannot steer pods").count(), stalled), (1, None));
    Ok(())
}

#[tokio::test]
async fn a_bare_pod_can_be_applied_again_once_it_has_its_node() -> Result<()> {
    let cluster = Cluster::start().await?;
    let pod = |(name, cpu): (&str, &str)| {
        let template = pod_template("bare", cpu, json!({"tolerations": [{"key": "team", "operator": "Exists"}]}));
        merged(template, json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}))
    };
    let pods = [("a", "1200m"), ("b", "1200m"), ("c", "600m"), ("d", "600m")].map(pod);
    cluster.kubelet().set_boot_time(Duration::from_secs(2));
    apply_default_pool(&cluster).await?;
    apply_all(&cluster, pods.clone()).await?;
    let _controller = controller(&cluster)?.start().await?;
    wait_until_running(&cluster, "bare", 4).await?;
    apply_all(&cluster, pods).await
}

#[tokio::test]
async fn without_leave_to_patch_pods_nodes_launch_unheld_and_that_is_said_once() -> Result<()> {
    let cluster = Cluster::start().await?;
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": ["karpenter.sh"], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["nodes", "events"], "verbs": ["*"]},
    ]);
    let rbac = |kind: &str| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "joiner"}});
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "joiner"},
        "subjects": [{"kind": "User", "name": User::Restricted.name()}],
    });
    apply_all(
        &cluster,
        [merged(rbac("ClusterRole"), json!({"rules": rules})), merged(rbac("ClusterRoleBinding"), binding)],
    )
    .await?;
    cluster.kubelet().set_boot_time(NEVER);
    apply_default_pool(&cluster).await?;
    apply_pairs(&cluster, 3).await?;
    let controller = controller(&cluster)?.user(User::Restricted).start().await?;

    wait_for_event(&cluster, "Pod", "SteeringRefused", "forbidden").await?;
    let are_unheld =
        async || Ok(count_registered(&cluster) == 3 && count_held(&cluster) + count_cordoned(&cluster) == 0);
    cluster.wait_for("three unheld nodes, before any is Ready", are_unheld).await?;
    cluster.kubelet().set_boot_time(Duration::ZERO);
    wait_until_running(&cluster, "big", 3).await?;
    wait_until_running(&cluster, "little", 3).await?;
    assert_eq!((controller.log().matches("cannot steer pods").count(), count_tolerations(&cluster)), (1, 0));
    Ok(())
}

#[tokio::test]
async fn no_second_node_is_bought_for_a_workload_that_the_scheduler_keeps_off_the_first() -> Result<()> {
    // A rule that only kube-scheduler knows, and that no node meets.
    let cluster = with_picky_scheduler(is_in("secret", "handshake")).await?;
    let _controller = controller(&cluster)?.start().await?;
    apply_default_pool(&cluster).await?;
    let shunner = |replicas| deployment("shunner", replicas, "1500m", json!({"schedulerName": "picky"}));
    cluster.apply_object(&shunner(1)).await?;

    wait_for_event(&cluster, "Pod", "LaunchBackOff", "did not bind to node kwok-default-").await?;
    assert_eq!(count_tolerations(&cluster), 0, "a lone node is not held");
    cluster.apply_object(&shunner(3)).await?;
    let are_all_told = async || {
        let is_told = |event: &&Value| {
            event["reason"] == "FailedScheduling"
                && event["message"].as_str().is_some_and(|it| it.contains("did not bind"))
        };
        Ok(cluster.list("Event").await?.iter().filter(is_told).count() == 3)
    };
    cluster.wait_for("the pod and its two siblings to be backed off", are_all_told).await?;
    assert_eq!(cluster.list("NodeClaim").await?.len(), 1);

    cluster.apply_object(&deployment("other", 2, "1500m", json!({}))).await?;
    wait_until_running(&cluster, "other", 2).await?;
    Ok(())
}

#[tokio::test]
async fn a_pod_that_the_scheduler_keeps_off_a_running_node_gets_a_new_one() -> Result<()> {
    // A rule that only kube-scheduler knows, and that the first pool's nodes break.
    let cluster = with_picky_scheduler(is_in("karpenter.sh/nodepool", "second")).await?;
    let _controller = controller(&cluster)?.start().await?;
    apply_default_pool(&cluster).await?;
    cluster.apply_object(&deployment("first", 1, "100m", json!({}))).await?;
    wait_until_running(&cluster, "first", 1).await?;
    cluster.apply_object(&pool("second", json!({"weight": 10}))).await?;
    cluster.apply_object(&deployment("picky", 1, "100m", json!({"schedulerName": "picky"}))).await?;

    // Each new pod that the scheduler refuses shows that it is running.
    let nowhere = json!({"nodeSelector": {"no": "such"}});
    let began = std::time::Instant::now();
    for replicas in 1.. {
        cluster.apply_object(&deployment("lost", replicas, "100m", nowhere.clone())).await?;
        let has_node = || pods_of(&cluster, "picky").iter().any(|pod| is_running(pod));
        let is_due = async || Ok(began.elapsed() > Duration::from_secs(10) * replicas || has_node());
        cluster.wait_for("the pod to run, or the next one's turn", is_due).await?;
        if has_node() {
            break;
        }
        assert!(replicas < 30, "the pod is still planned onto the node that refuses it");
    }
    wait_for_event(&cluster, "Pod", "NotBound", "only new ones are planned").await?;
    assert_eq!(cluster.list("NodeClaim").await?.len(), 2);
    Ok(())
}

/// Its scheduler `picky` binds only to the nodes that match, which the controller does not know.
async fn with_picky_scheduler(expression: Value) -> Result<Cluster> {
    let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [expression]}]});
    let args = json!({"addedAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
    let picky = json!({"schedulerName": "picky", "pluginConfig": [{"name": "NodeAffinity", "args": args}]});
    let profiles = json!({"profiles": [{"schedulerName": "default-scheduler"}, picky]});
    Cluster::builder().scheduler_config(profiles).start().await
}
