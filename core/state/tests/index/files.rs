use std::collections::BTreeSet;
use std::sync::Arc;

use joiner_model::{Effect, Pod, Taint};
use joiner_state::{Kind, Object, Source};

use crate::fixture::*;

const WEB: &str = "selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}}";

fn pending(mut cluster: Cluster) -> Vec<Arc<Pod>> {
    cluster.index.finish_input().unwrap();
    cluster.snapshot().pending
}

#[test]
fn workloads_stand_for_numbered_pods_that_share_a_shape() {
    let mut cluster = Cluster::from_files();
    cluster.apply(Kind::Deployment, "shop/web", &format!("spec: {{replicas: 2, {WEB}}}"));
    cluster.apply(
        Kind::ReplicaSet,
        "shop/web-1",
        &format!("metadata: {{{}}}, spec: {{{WEB}}}", owned_by("Deployment", "web")),
    );
    cluster.apply(Kind::StatefulSet, "shop/web", &format!("spec: {{{WEB}}}"));
    cluster.apply(Kind::ReplicationController, "old", "spec: {selector: {app: old}, template: {}}");
    cluster.apply(Kind::Job, "batch", "spec: {parallelism: 5, completions: 1, template: {}}");
    cluster.apply(Kind::Job, "held", "spec: {suspend: true, template: {}}");
    cluster.apply(Kind::Job, "done", "spec: {template: {}}, status: {conditions: [{type: Complete, status: 'True'}]}");
    cluster.apply(Kind::Pod, "bare", "status: {}");
    let pods = pending(cluster);
    let shown: Vec<_> = pods.iter().map(ToString::to_string).collect();
    assert_eq!(shown, ["default/bare", "shop/web-0", "shop/web-1", "shop/web-0", "default/old-0", "default/batch-0"]);
    assert_eq!(pods.iter().map(|pod| &pod.uid).collect::<BTreeSet<_>>().len(), pods.len());
    assert!(Arc::ptr_eq(&pods[1].shape, &pods[2].shape) && Arc::ptr_eq(&pods[1].labels, &pods[2].labels));
    assert!(pods[1].labels.contains_key("pod-template-hash"));
}

#[test]
fn a_workload_whose_pods_are_in_the_input_adds_none() {
    let mut cluster = Cluster::from_files();
    cluster.apply(Kind::Deployment, "web", &format!("spec: {{replicas: 3, {WEB}}}"));
    cluster.apply(Kind::Deployment, "canary", &format!("spec: {{{WEB}}}"));
    cluster.apply(Kind::StatefulSet, "db", "spec: {template: {}}");
    cluster.bound(
        "web-1-x",
        "one",
        &format!("metadata: {{labels: {{app: web}}, {}}}", owned_by("ReplicaSet", "web-1")),
    );
    cluster.bound("db-0", "one", &format!("metadata: {{{}}}", owned_by("StatefulSet", "db")));
    assert_eq!(names(&pending(cluster)), ["canary-0"]);
}

#[test]
fn too_many_replicas_are_refused_before_any_is_made() {
    let mut cluster = Cluster::from_files();
    cluster.apply(Kind::Deployment, "web", &format!("spec: {{replicas: 2000000000, {WEB}}}"));
    assert_eq!(
        cluster.index.finish_input().unwrap_err().to_string(),
        "Deployment default/web brings the input to 2000000000 pods, and the limit is 1000000; lower its spec.replicas"
    );
}

#[test]
fn templates_and_bare_pods_get_the_defaults_of_admission_from_anywhere_in_the_input() {
    let mut cluster = Cluster::from_files();
    let spec = "spec: {runtimeClassName: vm, containers: [{resources: {limits: {cpu: 2}}}, {name: bare}]}";
    cluster.apply(Kind::Pod, "bare", spec);
    cluster.apply(Kind::Deployment, "web", &format!("spec: {{template: {{{spec}}}}}"));
    cluster.apply(
        Kind::LimitRange,
        "defaults",
        "spec: {limits: [{type: Container, defaultRequest: {cpu: 100m}, max: {memory: 1Gi}}]}",
    );
    cluster.apply(
        Kind::LimitRange,
        "other/defaults",
        "spec: {limits: [{type: Container, default: {example.com/gpu: 1}}]}",
    );
    cluster.apply(
        Kind::RuntimeClass,
        "vm",
        "overhead: {podFixed: {cpu: 250m}}, scheduling: {nodeSelector: {vm: 'on'}, tolerations: [{key: vm}]}",
    );
    cluster.apply(Kind::PriorityClass, "usual", "value: 10, globalDefault: true");
    let pods = pending(cluster);
    let shape = &pods[0].shape;
    assert_eq!(*shape, pods[1].shape);
    assert_eq!(shape.requests, resources([("cpu", 2350), ("memory", 2 << 30), ("pods", 1)]));
    assert_eq!((shape.priority, terms(&shape.nodes)), (10, vec!["vm In [on]".into()]));
    assert!(
        ["vm", "node.kubernetes.io/not-ready"]
            .iter()
            .all(|key| Taint::new(key, "", Effect::NoExecute).is_tolerated_by(&shape.tolerations))
    );
}

#[test]
fn each_replica_of_a_stateful_set_has_its_own_claim() {
    let mut cluster = Cluster::from_files();
    cluster.apply(
        Kind::StatefulSet,
        "db",
        "spec: {replicas: 2, template: {}, volumeClaimTemplates: [{metadata: {name: data}}]}",
    );
    cluster.apply(
        Kind::StorageClass,
        "fast",
        "metadata: {annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}, provisioner: csi.test",
    );
    cluster.apply(Kind::PersistentVolumeClaim, "data-db-1", "spec: {volumeName: disk}");
    cluster.apply(Kind::PersistentVolume, "disk", "metadata: {labels: {topology.kubernetes.io/zone: b}}");
    let pods = pending(cluster);
    assert!(pods.iter().all(|pod| pod.obstacle.is_none()));
    assert_eq!((&*pods[0].volumes[0].driver, &*pods[0].volumes[0].volume), ("csi.test", "default/data-db-0"));
    assert_eq!(terms(&pods[1].shape.volume_nodes), ["topology.kubernetes.io/zone In [b]"]);
}

#[test]
fn what_is_not_in_the_input_gets_a_note_and_is_no_obstacle() {
    let mut cluster = Cluster::from_files();
    let spec = "priorityClassName: high, volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]";
    cluster.apply(Kind::Deployment, "web", &format!("spec: {{replicas: 50, template: {{spec: {{{spec}}}}}}}"));
    cluster.apply(Kind::Deployment, "later", "spec: {template: {spec: {schedulingGates: [{name: quota}]}}}");
    cluster.bound("lost", "absent", "");
    cluster.index.finish_input().unwrap();
    assert_eq!(cluster.snapshot().pending.iter().filter(|pod| pod.obstacle.is_none()).count(), 50);
    let expected = [
        "Pod default/lost runs on node absent, which is not in the input",
        "Deployment default/later gets no node, because it has scheduling gates",
        "Deployment default/web refers to PersistentVolumeClaim default/data, which is not in the input",
        "Deployment default/web refers to PriorityClass high, which is not in the input",
    ];
    let notes = cluster.notes();
    assert!(
        notes.len() == expected.len() && notes.iter().zip(expected).all(|(note, start)| note.starts_with(start)),
        "{notes:#?}"
    );
}

#[test]
fn a_namespace_that_is_only_used_can_be_selected_by_name() {
    let mut cluster = Cluster::from_files();
    let term =
        "{topologyKey: zone, labelSelector: {}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}}";
    cluster.pending(
        "web",
        &format!("spec: {{affinity: {{podAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}}}"),
    );
    cluster.apply(Kind::Deployment, "shop/db", "");
    assert_eq!(pending(cluster)[0].shape.affinity.first().unwrap().pods.namespaces, Some(["shop".into()].into()));
}

#[test]
fn a_budget_without_status_is_worked_out_from_the_pods() {
    let mut cluster = Cluster::from_files();
    for name in ["a", "b", "c"] {
        cluster.bound(name, "one", "");
    }
    cluster.pending("d", "");
    for (rule, allowed) in
        [("minAvailable: 3", 0), ("minAvailable: 30%", 1), ("maxUnavailable: 1", 0), ("maxUnavailable: 3", 2)]
    {
        cluster.apply(Kind::PodDisruptionBudget, "all", &format!("spec: {{selector: {{}}, {rule}}}"));
        assert_eq!(cluster.snapshot().pdbs[0].disruptions_allowed, allowed, "{rule}");
    }
}

#[test]
fn a_copied_pod_is_not_lost_for_having_the_same_uid() {
    let mut cluster = Cluster::from_files();
    cluster.pending("original", "");
    cluster.pending("copy", "metadata: {uid: original}");
    assert_eq!(pending(cluster).len(), 2);
}

/// Whether a Deployment's template of `edit` replaces its pod of `running`, when the earlier template is not known.
fn replaces(running: &str, edit: &str) -> bool {
    let mut cluster = Cluster::with(|settings| {
        (settings.source, settings.ignore_dra_requests) = (Source::EditedList, false);
        let spread = "{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}";
        settings.scheduler = format!("podTopologySpread: {{defaultConstraints: [{spread}]}}").parse().unwrap();
    });
    cluster.apply(Kind::Service, "web", "spec: {selector: {app: web}}");
    let metadata = format!("metadata: {{labels: {{app: web}}, {}}}", owned_by("ReplicaSet", "web-1"));
    cluster.bound("web-1-x", "one", &format!("{metadata}, spec: {{{running}}}"));
    let layers = [format!("spec: {{{WEB}}}"), format!("spec: {{template: {{spec: {{{edit}}}}}}}")];
    let edited = manifest(Kind::Deployment, "web", &[&layers[0], &layers[1]]);
    cluster.index.apply_edit(Object::from_json(edited).unwrap().unwrap(), None);
    cluster.index.finish_input().unwrap();
    cluster.index.pod("web-1-x").is_none()
}

#[test]
fn what_other_objects_add_to_a_pod_makes_no_template_new() {
    let near = |team: &str| {
        let term =
            format!("{{topologyKey: zone, labelSelector: {{}}, namespaceSelector: {{matchLabels: {{team: {team}}}}}}}");
        format!("affinity: {{podAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}")
    };
    let claim = |template: &str| format!("resourceClaims: [{{name: gpu, resourceClaimTemplateName: {template}}}]");
    let specs = [String::new(), near("red"), near("blue"), claim("small"), claim("large")];
    for running in &specs {
        for edit in &specs {
            assert_eq!(replaces(running, edit), running != edit, "{running} to {edit}");
        }
    }
}
