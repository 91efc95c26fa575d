//! The `joiner` command on a real API server.

use std::path::Path;
use std::process::Output;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt};
use joiner_test::{Cluster, User, workspace_binary};
use serde_json::{Value, json};
use tokio::process::Command;

/// More than one page of a list.
const PODS: usize = 510;

const POOL: &str = "
apiVersion: karpenter.kwok.sh/v1alpha1
kind: KWOKNodeClass
metadata: {name: default}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: main}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements: []
";

/// The rights that the manual says a plan needs.
const READER: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
rules:
  - verbs: [list]
    apiGroups: ['', apps, policy, storage.k8s.io, karpenter.sh, karpenter.kwok.sh]
    resources: [pods, nodes, namespaces, persistentvolumeclaims, persistentvolumes, daemonsets, deployments,
      replicasets, statefulsets, poddisruptionbudgets, storageclasses, csinodes, nodepools, nodeclaims, kwoknodeclasses]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
subjects: [{kind: User, name: restricted}]
";

/// The manual's list.
const DUMPED: &str = "nodepools,nodeclaims,kwoknodeclasses,nodes,pods,namespaces,ds,deploy,rs,sts,pdb,pvc,pv,sc,\
    csinodes,csidrivers,limits,runtimeclasses,pc";

/// A Deployment that no controller gives pods here, with a secret in its environment.
const API: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: default}
spec:
  replicas: 2
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      containers: [{name: api, image: api, env: [{name: PASSWORD, value: hunter2}]}]
";

async fn joiner(kubeconfig: &Path, arguments: &[&str]) -> Result<Output> {
    let mut command = Command::new(workspace_binary("joiner")?);
    Ok(command.args(arguments).env_clear().env("KUBECONFIG", kubeconfig).output().await?)
}

async fn plan(kubeconfig: &Path) -> Result<Output> {
    joiner(kubeconfig, &["plan", "-o", "json"]).await
}

/// With credentials that may do anything, so that only the audit log stands between a write and a pass.
async fn run_the_other_commands(cluster: &Cluster, live_plan: &Value) -> Result<()> {
    let kubeconfig = cluster.kubeconfig_for(User::Controller);
    let report = async |arguments: &[&str]| parsed(&joiner(&kubeconfig, &[arguments, &["-o", "json"]].concat()).await?);
    let [snapshot, edit] = ["snapshot.json", "edit.yaml"].map(|name| cluster.folder().join(name).display().to_string());
    cluster.apply(API).await?;

    assert_eq!(report(&["savings"]).await?["hourlyCost"]["atRest"], live_plan["hourlyCost"]["after"]);
    let explained = report(&["explain", "pod/default/web-0"]).await?;
    let claims = live_plan["nodeClaims"].as_array().into_iter().flatten();
    let home = claims.into_iter().find(|claim| claim["pods"].to_string().contains("\"default/web-0\""));
    assert_eq!(Some(&explained["node"]), home.map(|claim| &claim["name"]));

    let taken = joiner(&kubeconfig, &["snapshot"]).await?;
    assert!(!parsed(&taken)?.to_string().contains("hunter2"));
    std::fs::write(&snapshot, taken.stdout)?;
    assert_eq!(report(&["plan", "-f", &snapshot]).await?["nodeClaims"], live_plan["nodeClaims"]);

    std::fs::write(&edit, API.replace("replicas: 2", "replicas: 5"))?;
    let edited = report(&["plan", "--live", "-f", &edit]).await?;
    assert_eq!(planned_pods(&edited), PODS + 5);
    assert_eq!(report(&["plan", "-f", &snapshot, "-f", &edit]).await?["whatIf"], edited["whatIf"]);

    // The server has given the Deployment defaults, and the snapshot has dropped its image. Neither is a new template.
    for start in [&["--live"][..], &["-f", &snapshot]] {
        let simulated = report(&[&["simulate", "--for=1m", "--warm-up=5m"], start, &["-f", &edit]].concat()).await?;
        let pods = |run: &Value| run["pods"]["mean"].as_f64().map(|mean| mean.round() as usize);
        assert_eq!([pods(&simulated["withoutEdits"]), pods(&simulated)], [Some(PODS + 2), Some(PODS + 5)]);
    }

    std::os::unix::fs::symlink(workspace_binary("joiner")?, cluster.folder().join("kubectl-joiner"))?;
    let mut kubectl = Command::new(cluster.kubectl_path());
    kubectl.env_clear().env("PATH", cluster.folder()).args(["joiner", "plan", "-o", "json", "--kubeconfig"]);
    assert_eq!(parsed(&kubectl.arg(&kubeconfig).output().await?)?["nodeClaims"], live_plan["nodeClaims"]);
    Ok(())
}

fn parsed(output: &Output) -> Result<Value> {
    ensure!(output.status.success() && output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn planned_pods(plan: &Value) -> usize {
    plan["nodeClaims"].as_array().into_iter().flatten().filter_map(|claim| claim["pods"].as_array()).flatten().count()
}

#[tokio::test]
async fn every_command_reads_the_current_cluster_and_only_lists() -> Result<()> {
    let cluster = Cluster::builder().api_server_only().without_crds().audit_log().start().await?;
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    let add_pod = async |index| {
        let name = format!("web-{index}");
        let container = json!({"name": "web", "image": "web", "resources": {"requests": {"cpu": "100m"}}});
        let spec = json!({"containers": [container]});
        cluster.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})).await?;
        cluster.patch_status("Pod", &format!("default/{name}"), json!({"status": {"conditions": [condition]}})).await
    };
    futures::stream::iter(0..PODS).map(add_pod).buffer_unordered(16).try_collect::<Vec<_>>().await?;

    // A cluster that has never had the CRDs gets the assumed pool.
    let almighty = cluster.kubeconfig_for(User::Controller);
    let bare = parsed(&plan(&almighty).await?)?;
    assert_eq!((planned_pods(&bare), &bare["nodeClaims"][0]["nodePool"]), (PODS, &json!("default")));

    let restricted = cluster.kubeconfig_for(User::Restricted);
    let refused = plan(&restricted).await?;
    assert_eq!(refused.status.code(), Some(2));
    let error = String::from_utf8(refused.stderr)?;
    assert!(error.contains("cannot list pods") && error.contains("forbidden"), "{error}");

    // Nobody grants rights to kinds that the cluster lacks; but pools that exist must not be taken for none.
    cluster.apply(&READER.replace(", karpenter.sh, karpenter.kwok.sh", "")).await?;
    let allowed = cluster.wait_for("the role to apply", async || Ok(parsed(&plan(&restricted).await?).ok())).await?;
    assert_eq!(allowed["nodeClaims"], bare["nodeClaims"]);

    let crds: Result<Vec<_>, _> = joiner_crds::all().iter().map(serde_json::to_value).collect();
    cluster.install_crds(&crds?).await?;
    cluster.apply(POOL).await?;
    let full = parsed(&plan(&almighty).await?)?;
    assert_eq!((planned_pods(&full), &full["nodeClaims"][0]["nodePool"]), (PODS, &json!("main")));

    let dump = cluster.folder().join("dump.yaml");
    let mut kubectl = Command::new(cluster.kubectl_path());
    kubectl.env_clear().env("HOME", cluster.folder()).env("KUBECONFIG", cluster.kubeconfig());
    std::fs::write(&dump, kubectl.args(["get", "-A", "-o", "yaml", DUMPED]).output().await?.stdout)?;
    let offline =
        Command::new(workspace_binary("joiner")?).args(["plan", "-o", "json", "-f"]).arg(dump).output().await?;
    assert_eq!(parsed(&offline)?["nodeClaims"], full["nodeClaims"]);

    let error = String::from_utf8(plan(&restricted).await?.stderr)?;
    assert!(error.contains("cannot list nodepools") && error.contains("forbidden"), "{error}");

    cluster.apply(READER).await?;
    let allowed = cluster.wait_for("the role to apply", async || Ok(parsed(&plan(&restricted).await?).ok())).await?;
    assert_eq!(allowed["nodeClaims"], full["nodeClaims"]);
    assert!(
        allowed["notes"].to_string().contains("You may not list capacityquotas, commitments, "),
        "{}",
        allowed["notes"]
    );

    run_the_other_commands(&cluster, &full).await?;

    let events = cluster.audit_events()?;
    assert!(events.iter().any(|event| event["requestURI"].as_str().is_some_and(|uri| uri.contains("continue="))));
    let is_discovery = |event: &Value| event["verb"] == "get" && event["objectRef"].is_null();
    assert_eq!(events.iter().find(|event| event["verb"] != "list" && !is_discovery(event)), None);
    Ok(())
}
