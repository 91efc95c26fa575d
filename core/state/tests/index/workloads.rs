use std::sync::Arc;

use joiner_model::{Effect, Role, Taint};
use joiner_state::Kind;

use crate::fixture::*;

const ONE_CPU: &str = "containers: [{resources: {limits: {cpu: 1}}}]";

#[test]
fn a_daemon_set_is_its_template_and_then_its_newest_pod() {
    let mut cluster = Cluster::new();
    let arm = required("{matchExpressions: [{key: kubernetes.io/arch, operator: In, values: [arm64]}]}");
    cluster.apply(Kind::DaemonSet, "logs", &format!("spec: {{template: {{spec: {{{ONE_CPU}, {arm}}}}}}}"));
    let shape = cluster.snapshot().daemons[0].shape.clone();
    assert_eq!(shape.requests.get("cpu"), 1000);
    let tolerates = |key| Taint::new(key, "", Effect::NoSchedule).is_tolerated_by(&shape.tolerations);
    assert!(tolerates("node.kubernetes.io/unschedulable") && !tolerates("node.kubernetes.io/network-unavailable"));

    let pin = required("{matchFields: [{key: metadata.name, operator: In, values: [one]}]}");
    for (name, created, cpu) in [("new", START, 3), ("old", LONG_AGO, 2)] {
        let metadata = format!("metadata: {{creationTimestamp: '{created}', {}}}", owned_by("DaemonSet", "logs"));
        cluster.bound(name, "one", &format!("{metadata}, spec: {{{pin}, overhead: {{cpu: {cpu}}}}}"));
    }
    let shape = cluster.snapshot().daemons[0].shape.clone();
    assert_eq!((shape.requests.get("cpu"), terms(&shape.nodes)), (3000, vec!["kubernetes.io/arch In [arm64]".into()]));
    cluster.delete(Kind::Pod, "new");
    assert_eq!(cluster.snapshot().daemons[0].shape.requests.get("cpu"), 2000);
}

#[test]
fn the_pods_of_a_daemon_set_share_one_shape() {
    let mut cluster = Cluster::new();
    let [one, two] = ["one", "two"].map(|node| {
        let pin = required(&format!("{{matchFields: [{{key: metadata.name, operator: In, values: [{node}]}}]}}"));
        cluster.bound(node, node, &format!("metadata: {{{}}}, spec: {{{pin}}}", owned_by("DaemonSet", "logs")));
        cluster.pod(node).shape.clone()
    });
    assert!(std::sync::Arc::ptr_eq(&one, &two));
}

#[test]
fn a_budget_allows_what_its_current_status_says() {
    let mut cluster = Cluster::new();
    let cases = [
        ("spec: {selector: {}, maxUnavailable: 2}, status: {disruptionsAllowed: 2}", (true, 2, false)),
        ("spec: {maxUnavailable: 0%}", (false, 0, true)),
        ("spec: {selector: {}, minAvailable: 100%}", (true, 0, true)),
        ("metadata: {generation: 2}, status: {disruptionsAllowed: 2, observedGeneration: 1}", (false, 0, false)),
    ];
    for (yaml, expected) in cases {
        cluster.apply(Kind::PodDisruptionBudget, "web", yaml);
        let pdb = cluster.snapshot().pdbs[0].clone();
        assert_eq!(
            (pdb.pods.matches("default", &Default::default()), pdb.disruptions_allowed, pdb.never_allows),
            expected,
            "{yaml}"
        );
    }
}

fn rolling(cluster: &mut Cluster) -> String {
    Vec::from_iter(cluster.snapshot().rolling_out.iter().map(|owner| owner.name.clone())).join(" ")
}

#[test]
fn a_deployment_rolls_out_while_it_replaces_old_pods() {
    let mut cluster = Cluster::new();
    for (set, deployment) in [("web-1", "web"), ("web-2", "web"), ("db-1", "db")] {
        cluster.apply(Kind::ReplicaSet, set, &format!("metadata: {{{}}}", owned_by("Deployment", deployment)));
    }
    let cases = [
        ("status: {replicas: 4, updatedReplicas: 1}", "web-1 web-2"),
        ("spec: {replicas: 9}, status: {replicas: 4, updatedReplicas: 4}", ""),
        ("spec: {paused: true}, status: {replicas: 4, updatedReplicas: 1}", ""),
        ("status: {replicas: 4, conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}", ""),
    ];
    for (yaml, expected) in cases {
        cluster.apply(Kind::Deployment, "web", yaml);
        assert_eq!(rolling(&mut cluster), expected, "{yaml}");
    }
}

#[test]
fn a_stateful_set_rolls_out_while_it_makes_progress() {
    let mut cluster = Cluster::new();
    let status =
        |updated: u32| format!("status: {{currentRevision: one, updateRevision: two, updatedReplicas: {updated}}}");
    for strategy in ["type: OnDelete", "rollingUpdate: {partition: 2}"] {
        cluster.apply(Kind::StatefulSet, "db", &format!("spec: {{updateStrategy: {{{strategy}}}}}, {}", status(0)));
        assert_eq!(rolling(&mut cluster), "");
    }
    for updated in [0, 1] {
        cluster.apply(Kind::StatefulSet, "db", &status(updated));
        assert_eq!(rolling(&mut cluster), "db");
        cluster.wait(10);
        assert_eq!(rolling(&mut cluster), "");
    }
}

#[test]
fn a_buffer_is_the_larger_of_its_count_and_share_within_its_limits() {
    let mut cluster = Cluster::with(|settings| settings.gates.capacity_buffer = true);
    let volumes = "volumes: [{name: data, persistentVolumeClaim: {claimName: absent}}]";
    cluster.apply(
        Kind::Deployment,
        "web",
        &format!("spec: {{replicas: 11, template: {{spec: {{{ONE_CPU}, {volumes}}}}}}}"),
    );
    let cases = [
        ("replicas: 2, percentage: 25", 3),
        ("replicas: 5, percentage: 25", 5),
        ("replicas: 5, limits: {cpu: 2500m, memory: '0'}", 2),
        ("limits: {cpu: 7}", 7),
    ];
    for (size, count) in cases {
        cluster.apply(
            Kind::CapacityBuffer,
            "spare",
            &format!("spec: {{scalableRef: {{kind: Deployment, name: web}}, {size}}}"),
        );
        let pending = cluster.snapshot().pending;
        assert_eq!(pending.len(), count, "{size}");
        assert!(pending.iter().all(|pod| pod.role == Role::Placeholder && pod.obstacle.is_none()));
    }
    let before = cluster.snapshot().pending;
    cluster.node("one", "");
    assert!(Arc::ptr_eq(&before[6], &cluster.snapshot().pending[6]));
}

#[test]
fn a_buffer_says_why_it_is_not_resolved() {
    let mut cluster = Cluster::with(|settings| settings.gates.capacity_buffer = true);
    cluster.apply(Kind::PodTemplate, "other/shape", "");
    cluster.apply(Kind::PodTemplate, "shape", "metadata: {generation: 4}");
    let cases = [
        ("podTemplateRef: {name: shape}, replicas: 1", Ok((1, Some(4)))),
        ("podTemplateRef: {name: absent}, replicas: 1", Err("PodTemplateNotFound")),
        ("scalableRef: {kind: StatefulSet, name: absent}", Err("ScalableRefNotFound")),
        ("scalableRef: {kind: Job, name: any}", Err("ResolutionFailed")),
        ("podTemplateRef: {name: shape}, replicas: 2000000000", Err("ResolutionFailed")),
    ];
    for (spec, expected) in cases {
        cluster.apply(Kind::CapacityBuffer, "spare", &format!("spec: {{{spec}}}"));
        assert_eq!(cluster.demand().len(), usize::from(expected.is_ok()));
        let resolution = cluster.index.buffers().next().unwrap().1.clone();
        assert_eq!(
            resolution.map(|it| (it.replicas, it.template.map(|it| it.1))).map_err(|it| it.reason),
            expected,
            "{spec}"
        );
    }
}

#[test]
fn a_buffer_has_no_more_placeholders_than_could_ever_be_placed() {
    let mut cluster = Cluster::with(|settings| settings.gates.capacity_buffer = true);
    cluster.apply(Kind::PodTemplate, "shape", &format!("template: {{spec: {{{ONE_CPU}}}}}"));
    cluster.apply(Kind::CapacityBuffer, "spare", "spec: {podTemplateRef: {name: shape}, replicas: 900000}");
    cluster.pool("capped", "spec: {limits: {cpu: 80}}");
    cluster.pool("foreign", "spec: {template: {spec: {taints: [{key: team, effect: NoSchedule}]}}}");
    let count = cluster.snapshot().pending.len();
    assert!((41..=81).contains(&count), "{count}");
    assert_eq!(cluster.index.buffers().next().unwrap().1.as_ref().unwrap().replicas, 900_000);
}
