//! What the index assumes of Kubernetes, checked against a real API server.

use futures::{StreamExt, TryStreamExt};
use joiner_state::{Kind, RawObject};
use kube::Api;
use kube::runtime::watcher::{self, Event};

use crate::fixture::*;

const CLASSES: [(Kind, &str, &str); 4] = [
    (
        Kind::LimitRange,
        "limited/defaults",
        "spec: {limits: [{type: Container, min: {ephemeral-storage: 1Mi}, max: {memory: 4Gi}, default: {cpu: 3}, \
         defaultRequest: {cpu: 100m}}]}",
    ),
    (
        Kind::RuntimeClass,
        "vm",
        "handler: vm, overhead: {podFixed: {cpu: 250m}}, scheduling: {nodeSelector: {vm: 'on'}, tolerations: [{key: vm}]}",
    ),
    (Kind::PriorityClass, "usual", "value: 10, globalDefault: true"),
    (Kind::PriorityClass, "high", "value: 1000"),
];

/// Each pod's name, the rest of its one container, and the rest of its spec.
const PODS: [(&str, &str, &str); 8] = [
    ("limited/bare", "", "initContainers: [{name: side, image: any, restartPolicy: Always}]"),
    ("limited/capped", "resources: {limits: {cpu: 2, memory: 1Gi}}", "priorityClassName: high"),
    ("default/sandboxed", "", "runtimeClassName: vm"),
    ("default/critical", "", "priorityClassName: system-node-critical, tolerations: [{operator: Exists}]"),
    ("default/ports", "ports: [{containerPort: 53, protocol: UDP}]", "hostNetwork: true"),
    ("default/pod-level", "resources: {requests: {cpu: 1}}", "resources: {limits: {cpu: 4, memory: 2Gi}}"),
    (
        "default/spread",
        "",
        "topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, \
         labelSelector: {}, matchLabelKeys: [rev, absent]}]",
    ),
    (
        "default/apart",
        "",
        "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, \
         labelSelector: {matchExpressions: [{key: tenant, operator: Exists}]}, matchLabelKeys: [rev], \
         mismatchLabelKeys: [tenant]}]}}",
    ),
];

#[tokio::test]
async fn every_kind_can_be_watched_and_a_manifest_has_the_shape_of_its_admitted_pod() -> anyhow::Result<()> {
    let server = joiner_test::Cluster::builder().api_server_only().start().await?;
    server.create(&manifest(Kind::Namespace, "limited", &[])).await?;
    let mut offline = Cluster::from_files();
    for (kind, name, yaml) in CLASSES {
        server.create(&manifest(kind, name, &[yaml])).await?;
        offline.apply(kind, name, yaml);
    }
    // Admission reads the classes from caches of its own, so it may take a moment to apply them.
    let mut probe =
        manifest(Kind::Pod, "limited/probe", &["spec: {runtimeClassName: vm, containers: [{name: app, image: any}]}"]);
    probe["metadata"] = serde_json::json!({"namespace": "limited", "generateName": "probe-"});
    let has_classes = async || {
        let named = manifest(
            Kind::Pod,
            "default/named",
            &["spec: {priorityClassName: high, containers: [{name: app, image: any}]}"],
        );
        let defaulted = server.create(&probe).await.is_ok_and(|pod| pod["spec"]["priority"] == 10);
        Ok(defaulted && server.create(&named).await.is_ok())
    };
    server.wait_for("admission to know the classes", has_classes).await?;
    for (name, container, spec) in PODS {
        let yaml = format!(
            "metadata: {{labels: {{rev: one, tenant: red}}}}, spec: {{containers: [{{name: app, image: any, {container}}}], {spec}}}"
        );
        server.create(&manifest(Kind::Pod, name, &[&yaml])).await?;
        offline.apply(Kind::Pod, name, &yaml);
    }
    offline.index.finish_input()?;

    let mut live = Cluster::new();
    // This server has no API that is newer than it or comes as a CRD. `test/tests/cluster/gangs` watches the latter.
    let is_served = |kind: &&Kind| {
        !kind.declares_gangs() && kind.name() != "DeviceTaintRule" && kind.api_resource().group != "apps.kruise.io"
    };
    for &kind in Kind::ALL.iter().filter(is_served) {
        let api = Api::<RawObject>::all_with(server.client(), &kind.api_resource());
        let mut events = watcher::watcher(api, watcher::Config::default()).boxed();
        while let Some(event) = events.try_next().await?.filter(|event| !matches!(event, Event::InitDone)) {
            live.index.observe(kind, event)?;
        }
        if kind == Kind::Pod {
            server
                .patch("Pod", "default/ports", serde_json::json!({"metadata": {"labels": {"seen": "later"}}}))
                .await?;
            live.index.observe(kind, events.try_next().await?.unwrap())?;
        }
    }
    assert!(live.index.pod_named("default", "ports").unwrap().pod.labels.contains_key("seen"));
    for record in offline.index.pods() {
        let admitted = live.index.pod_named(&record.pod.namespace, &record.pod.name).unwrap();
        assert_eq!(record.pod.shape, admitted.pod.shape, "{}", record.pod);
    }
    assert_eq!(offline.index.pods().count(), PODS.len());
    Ok(())
}
