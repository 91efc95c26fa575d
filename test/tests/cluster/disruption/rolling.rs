//! Replacing a last pod first, beside the real controllers that could undo it.

use anyhow::{Result, bail};
use futures::TryStreamExt;
use joiner_test::Cluster;
use joiner_test::cases::*;
use joiner_test::fixtures::*;
use joiner_test::kubelet::READY_AFTER;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

const APPS: [&str; 2] = ["web", "capped"];

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn is_serving(slice: &EndpointSlice) -> bool {
    let slice = json!(slice);
    slice["endpoints"].as_array().into_iter().flatten().any(|endpoint| endpoint["conditions"]["ready"] == true)
}

#[tokio::test]
async fn a_drift_leaves_no_single_replica_without_an_endpoint() -> Result<()> {
    let controllers = ["endpointslice", "resourcequota", "horizontalpodautoscaling"];
    let cluster =
        controllers.into_iter().fold(Cluster::builder(), |it, name| it.extra_controller(name)).start().await?;
    let _controller = controller(&cluster)?.start().await?;
    cluster.apply_object(&class("default")).await?;
    // Only the quota of `web` has room for a second pod.
    for (app, most) in APPS.into_iter().zip([2, 1]) {
        let scope = json!({"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": [app]}]});
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": app});
        let objects = [
            priority_class(app, 0),
            object("v1", "ResourceQuota", app, json!({"hard": {"pods": most}, "scopeSelector": scope})),
            object("v1", "Service", app, json!({"selector": {"app": app}, "ports": [{"port": 80}]})),
            object(
                "policy/v1",
                "PodDisruptionBudget",
                app,
                json!({"minAvailable": 1, "selector": {"matchLabels": {"app": app}}}),
            ),
            object(
                "autoscaling/v2",
                "HorizontalPodAutoscaler",
                app,
                json!({"scaleTargetRef": target, "maxReplicas": 1}),
            ),
        ];
        apply_all(&cluster, objects).await?;
        apply_case(
            &cluster,
            app,
            json!({}),
            merged(annotated(READY_AFTER, "2"), json!({"spec": {"priorityClassName": app}})),
        )
        .await?;
    }
    let (web, capped) = (Case::find(&cluster, "web").await?, Case::find(&cluster, "capped").await?);
    let slices = Api::<EndpointSlice>::default_namespaced(cluster.client());
    let ours = watcher::Config::default().labels("kubernetes.io/service-name in (web,capped)");
    let both_serve = async || {
        let listed =
            slices.list(&kube::api::ListParams::default().labels("kubernetes.io/service-name in (web,capped)")).await?;
        Ok(listed.items.iter().filter(|slice| is_serving(slice)).count() == APPS.len())
    };
    cluster.wait_for("both Services to have an endpoint", both_serve).await?;
    let is_counted =
        async || Ok(cluster.list("ResourceQuota").await?.iter().all(|it| it["status"]["used"]["pods"] == "1"));
    cluster.wait_for("the quotas to count the pods", is_counted).await?;
    let first = pods_of(&cluster, "capped").remove(0);

    let gap = watcher(slices.clone(), ours).applied_objects().try_any(|slice| std::future::ready(!is_serving(&slice)));
    let drift = async {
        for app in APPS {
            relabel(&cluster, app).await?;
        }
        web.wait_until_replaced(&cluster).await?;
        wait_for_event(&cluster, "Pod", "SurgeFailed", "ResourceQuota").await?;
        capped.wait_until_unmarked(&cluster).await?;
        let is_back = async || {
            let same = |it: &std::sync::Arc<k8s_openapi::api::core::v1::Pod>| {
                (it.uid(), it.labels(), it.owner_references())
                    == (first.uid(), first.labels(), first.owner_references())
            };
            Ok(matches!(&pods_of(&cluster, "capped")[..], [only] if same(only)))
        };
        cluster.wait_for("the capped pod to be adopted again", is_back).await
    };
    tokio::select! {
        outcome = gap => bail!("a Service had no endpoint: {outcome:?}"),
        outcome = drift => outcome?,
    }
    assert!(capped.keeps_its_pod(&cluster));
    assert_eq!((pods_of(&cluster, "web").len(), cluster.kubelet().counts().evictions), (1, 1));
    Ok(())
}
