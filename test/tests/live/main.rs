//! `joiner plan` on a real API server.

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

async fn plan(kubeconfig: &Path) -> Result<Output> {
    let mut command = Command::new(workspace_binary("joiner")?);
    Ok(command.args(["plan", "-o", "json"]).env_clear().env("KUBECONFIG", kubeconfig).output().await?)
}

fn parsed(output: &Output) -> Result<Value> {
    ensure!(output.status.success() && output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn planned_pods(plan: &Value) -> usize {
    plan["nodeClaims"].as_array().into_iter().flatten().filter_map(|claim| claim["pods"].as_array()).flatten().count()
}

#[tokio::test]
async fn planning_the_current_cluster_places_its_pods_and_only_lists() -> Result<()> {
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

    let restricted = cluster.kubeconfig_for(User::Restricted);
    let refused = plan(&restricted).await?;
    assert_eq!(refused.status.code(), Some(2));
    let error = String::from_utf8(refused.stderr)?;
    assert!(error.contains("cannot list pods") && error.contains("forbidden"), "{error}");

    cluster.apply(READER).await?;
    let allowed = cluster.wait_for("the role to apply", async || Ok(parsed(&plan(&restricted).await?).ok())).await?;
    assert_eq!(allowed["nodeClaims"], full["nodeClaims"]);
    assert!(allowed["notes"].to_string().contains("You may not list limitranges"), "{}", allowed["notes"]);

    let events = cluster.audit_events()?;
    assert!(events.iter().any(|event| event["requestURI"].as_str().is_some_and(|uri| uri.contains("continue="))));
    assert_eq!(events.iter().find(|event| event["verb"] != "list"), None);
    Ok(())
}
