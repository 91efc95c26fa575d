use std::sync::Arc;

use joiner_model::Snapshot;
use joiner_state::{Change, ClaimExtras, Kind, Object, PodRecord, RawObject, Transition};
use kube::runtime::watcher::Event;

use crate::fixture::*;

fn raw(kind: Kind, name: &str, yaml: &str) -> RawObject {
    serde_json::from_str(&manifest(kind, name, &[yaml]).to_string()).unwrap()
}

fn pod_changes(changes: Vec<Change>) -> Vec<Transition<PodRecord>> {
    changes.into_iter().filter_map(|change| if let Change::Pod(pod) = change { Some(pod) } else { None }).collect()
}

#[test]
fn a_pods_life_is_reported_step_by_step() {
    let mut cluster = Cluster::new();
    let steps = [
        cluster.pending("web", "status: null"),
        cluster.pending("web", ""),
        cluster.bound("web", "one", ""),
        cluster.bound("web", "one", "metadata: {labels: {new: label}}"),
        cluster.bound("web", "one", &format!("metadata: {{deletionTimestamp: '{START}'}}")),
        cluster.delete(Kind::Pod, "web"),
    ];
    let seen = steps.map(|step| {
        let change = pod_changes(step).remove(0);
        [change.became_pending(), change.became_bound(), change.node_with_pod_event().is_some(), change.new.is_none()]
            .map(u8::from)
    });
    assert_eq!(seen, [[0, 0, 0, 0], [1, 0, 0, 0], [0, 1, 1, 0], [0, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]);
}

#[test]
fn a_reused_name_is_one_pod_going_and_another_coming() {
    let mut cluster = Cluster::new();
    cluster.bound("db-0", "one", "");
    let changes = pod_changes(cluster.pending("db-0", "metadata: {uid: second}"));
    assert!(changes[0].new.is_none() && changes[1].old.is_none());
    assert_eq!((cluster.index.pods().count(), cluster.index.pods_on("one").count()), (1, 0));
}

#[test]
fn a_late_event_neither_undoes_a_write_nor_revives_an_object() {
    let mut cluster = Cluster::new();
    let at = |version: u32| format!("metadata: {{uid: same, resourceVersion: '{version}'}}");
    cluster.requested("new", &at(10));
    assert!(cluster.requested("new", &at(9)).is_empty());
    cluster.delete(Kind::NodeClaim, "new");
    assert!(cluster.requested("new", &at(11)).is_empty());
    assert!(cluster.index.claim("new").is_none());
}

#[test]
fn the_event_of_a_write_is_no_second_change() {
    let at = |uid: &str, version: u32| format!("metadata: {{uid: {uid}, resourceVersion: '{version}'}}");
    for (event, changes) in [(at("same", 10), 0), (at("same", 11), 1), (at("other", 10), 2)] {
        let mut cluster = Cluster::new();
        cluster.apply(Kind::Node, "one", &at("same", 10));
        let found = cluster.index.observe(Kind::Node, Event::Apply(raw(Kind::Node, "one", &event))).unwrap();
        assert_eq!(found.len(), changes, "{event}");
    }
}

#[test]
fn a_relist_drops_what_it_does_not_show_but_keeps_what_it_cannot_decode() {
    for (kind, broken) in [(Kind::Pod, "spec: 7"), (Kind::Node, "spec: 7"), (Kind::StorageClass, "provisioner: 7")] {
        let mut cluster = Cluster::new();
        for name in ["kept", "odd", "gone"] {
            cluster.apply(kind, name, "");
        }
        cluster.index.observe(kind, Event::Init).unwrap();
        cluster.index.observe(kind, Event::InitApply(raw(kind, "kept", ""))).unwrap();
        cluster.index.observe(kind, Event::InitApply(raw(kind, "odd", broken))).unwrap_err();
        assert_eq!(cluster.index.observe(kind, Event::InitDone).unwrap().len(), 1);
        let mut held = |name| cluster.index.observe(kind, Event::Delete(raw(kind, name, ""))).unwrap().len();
        assert_eq!([held("kept"), held("odd"), held("gone")], [1, 1, 0]);
    }
}

/// The uid and version of a node that was `old` at version 10, after an answer that came during a list.
fn relisted(answer: Option<(&str, u32)>, listed: Option<(&str, u32)>) -> Option<String> {
    let at = |(uid, version): (&str, u32)| format!("metadata: {{uid: {uid}, resourceVersion: '{version}'}}");
    let mut cluster = Cluster::new();
    cluster.apply(Kind::Node, "one", &at(("old", 10)));
    cluster.index.observe(Kind::Node, Event::Init).unwrap();
    if let Some(answer) = answer {
        cluster.apply(Kind::Node, "one", &at(answer));
    }
    let list = listed.map(|listed| Event::InitApply(raw(Kind::Node, "one", &at(listed))));
    for event in list.into_iter().chain([Event::InitDone]) {
        cluster.index.observe(Kind::Node, event).unwrap();
    }
    cluster.index.node("one").map(|node| format!("{} {}", node.uid, node.resource_version))
}

#[test]
fn a_relist_says_what_is_gone_but_undoes_no_write_made_during_it() {
    for (answer, listed, expected) in [
        (None, Some(("old", 5)), Some("old 5")),
        (Some(("old", 9)), Some(("old", 5)), Some("old 5")),
        (Some(("old", 11)), None, None),
        (Some(("old", 11)), Some(("old", 10)), Some("old 11")),
        (Some(("old", 11)), Some(("old", 12)), Some("old 12")),
        (Some(("new", 12)), None, Some("new 12")),
        (Some(("new", 12)), Some(("old", 10)), Some("new 12")),
    ] {
        assert_eq!(relisted(answer, listed).as_deref(), expected, "{answer:?} {listed:?}");
    }
}

#[test]
fn a_decoding_error_names_the_object_and_the_field() {
    let with_cpu = |cpu: &str| format!("spec: {{containers: [{{resources: {{requests: {{cpu: {cpu}}}}}}}]}}");
    for (cpu, problem) in [("2 cores", "\"2 cores\" is not a quantity"), ("-1", "is negative"), ("[1]", "invalid type")]
    {
        let error = raw(Kind::Pod, "shop/web", &with_cpu(cpu)).decode(Kind::Pod).unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("Pod shop/web: spec.containers[0].resources.requests.cpu: {problem}")),
            "{error}"
        );
    }
    assert_eq!(Object::from_json(manifest(Kind::Pod, "", &[])).unwrap_err().field, "metadata.name");
    assert!(
        Object::from_json(manifest(Kind::Service, "web", &["apiVersion: serving.knative.dev/v1"])).unwrap().is_none()
    );
    assert!(raw(Kind::CSINode, "one", "spec: {drivers: null}").decode(Kind::CSINode).is_ok());
}

#[test]
fn only_what_has_changed_is_rebuilt() {
    let mut cluster = Cluster::new();
    cluster.pool("default", "");
    for node in ["one", "two"] {
        cluster.managed(node, "");
        cluster.bound(&format!("on-{node}"), node, "metadata: {resourceVersion: '1'}");
    }
    let before = cluster.snapshot();
    let kept = |after: Snapshot| Vec::from_iter(before.nodes.iter().zip(&after.nodes).map(|(a, b)| Arc::ptr_eq(a, b)));
    cluster.wait(1);
    cluster.node("one", "metadata: {resourceVersion: '2'}");
    cluster.bound("on-one", "one", "metadata: {resourceVersion: '2'}");
    assert!(Arc::ptr_eq(&before.pools[0], &cluster.snapshot().pools[0]));
    cluster.sell(catalog());
    assert_eq!(kept(cluster.snapshot()), [true, true]);
    cluster.delete(Kind::Pod, "on-two");
    assert_eq!(kept(cluster.snapshot()), [true, false]);
}

#[test]
fn shapes_and_labels_are_released_once_no_pod_has_them() {
    let mut cluster = Cluster::new();
    cluster.pending("rare", "metadata: {labels: {only: here}}, spec: {priority: 77}");
    let pod = cluster.pod("rare");
    let (shape, labels) = (Arc::downgrade(&pod.shape), Arc::downgrade(&pod.labels));
    drop(pod);
    cluster.delete(Kind::Pod, "rare");
    for _ in 0..100 {
        cluster.pending("common", "");
    }
    assert_eq!((shape.strong_count(), labels.strong_count()), (0, 0));
}

/// Every state that an object may take, apart from being absent.
fn states() -> Vec<(Kind, &'static str, Vec<String>)> {
    let data = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]";
    let term = "{topologyKey: zone, labelSelector: {}, namespaceSelector: {matchLabels: {team: red}}}";
    let affinity = format!("affinity: {{podAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}");
    let refused = "conditions: [{type: PodScheduled, reason: Unschedulable}]";
    let pod = vec![
        format!("spec: {{{data}, {affinity}}}, status: {{{refused}}}"),
        format!("status: {{{refused}, nominatedNodeName: one}}"),
        format!("spec: {{nodeName: one, {data}}}"),
        format!("spec: {{nodeName: two, {affinity}}}"),
        format!("metadata: {{{}}}, spec: {{nodeName: two, priority: 3}}", owned_by("DaemonSet", "logs")),
        "spec: {nodeName: one}, status: {phase: Failed}".into(),
    ];
    let node = vec![
        "spec: {providerID: id}".into(),
        "spec: {unschedulable: true}".into(),
        format!("metadata: {{deletionTimestamp: '{START}'}}"),
    ];
    let class = "requirements: [], nodeClassRef: {group: cloud.test, kind: TestClass, name: default}";
    let claim = format!("metadata: {{labels: {{karpenter.sh/nodepool: default}}}}, spec: {{{class}}}");
    let either = |a: &str, b: &str| vec![a.to_owned(), b.to_owned()];
    vec![
        (Kind::Pod, "a", pod.clone()),
        (Kind::Pod, "b", pod),
        (Kind::Node, "one", node.clone()),
        (Kind::Node, "two", node),
        (Kind::NodeClaim, "one", either(&claim, &format!("{claim}, status: {{providerID: id}}"))),
        (Kind::NodePool, "default", vec![format!("spec: {{template: {{spec: {{{class}}}}}}}")]),
        (Kind::NodeOverlay, "price", either("spec: {requirements: [], price: '3'}", "spec: {requirements: []}")),
        (Kind::Namespace, "shop", either("", "metadata: {labels: {team: red}}")),
        (Kind::PersistentVolumeClaim, "data", either("", "spec: {storageClassName: fast}")),
        (Kind::StorageClass, "fast", either("", "provisioner: csi.test, volumeBindingMode: WaitForFirstConsumer")),
        (Kind::CSINode, "one", either("", "spec: {drivers: [{name: csi.test, allocatable: {count: 3}}]}")),
        (Kind::CSIDriver, "csi.test", either("", "spec: {preventPodSchedulingIfMissing: true}")),
        (Kind::DaemonSet, "logs", either("", "spec: {template: {spec: {hostNetwork: true}}}")),
        (Kind::Deployment, "web", either("spec: {replicas: 8}", "spec: {strategy: {type: Recreate}}")),
        (
            Kind::ReplicaSet,
            "web-1",
            either("spec: {replicas: 0}", &format!("metadata: {{{}}}", owned_by("Deployment", "web"))),
        ),
        (Kind::PodDisruptionBudget, "web", either("spec: {selector: {}}", "status: {disruptionsAllowed: 1}")),
    ]
}

#[test]
fn any_history_gives_the_snapshot_of_a_new_index() {
    let new = || Cluster::with(|settings| settings.gates.node_overlay = true);
    let apply = |cluster: &mut Cluster, kind, name: &str, yaml: &str| match kind {
        Kind::Pod => cluster.pending(name, yaml),
        _ => cluster.apply(kind, name, yaml),
    };
    let (states, mut random) = (states(), fastrand::Rng::with_seed(1));
    let (mut cluster, mut current) = (new(), vec![None; states.len()]);
    for step in 0..1000 {
        let at = random.usize(..states.len());
        let (kind, name, choices) = &states[at];
        current[at] = choices.get(random.usize(..=choices.len()));
        match current[at] {
            Some(yaml) => apply(&mut cluster, *kind, name, yaml),
            None => cluster.delete(*kind, name),
        };
        if random.u8(..4) == 0 {
            let nominated = Vec::from_iter(random.choice(["a", "b", "c"]).map(Into::into));
            let extras =
                ClaimExtras { nominated: nominated.clone(), leaving: random.u8(..4) == 0, ..ClaimExtras::default() };
            cluster.context.claims = random.bool().then(|| ("one".into(), extras)).into_iter().collect();
            cluster.context.nominated_to_nodes = random.bool().then(|| ("two".into(), nominated)).into_iter().collect();
        }
        if random.bool() {
            let mut fresh = new();
            fresh.context = cluster.context.clone();
            for ((kind, name, _), yaml) in states.iter().zip(&current).rev() {
                yaml.map(|yaml| apply(&mut fresh, *kind, name, yaml));
            }
            assert_eq!(cluster.snapshot(), fresh.snapshot(), "step {step}");
        }
    }
}

/// A standby takes no snapshots.
#[test]
fn nothing_is_kept_of_objects_that_are_long_gone() {
    for takes_snapshots in [true, false] {
        let mut cluster = Cluster::new();
        for round in 0..40 {
            let name = format!("round-{round}-x");
            let (scoped, volume) = (format!("{name}/{name}"), format!("persistentVolumeClaim: {{claimName: {name}}}"));
            let metadata = format!("metadata: {{labels: {{app: {name}}}, {}}}", owned_by("ReplicaSet", &name));
            cluster.pool(&name, "");
            cluster.managed(&name, "");
            cluster.bound(&scoped, &name, &format!("{metadata}, spec: {{volumes: [{{name: data, {volume}}}]}}"));
            let others = [(Kind::PersistentVolumeClaim, &scoped), (Kind::ReplicaSet, &scoped), (Kind::CSINode, &name)];
            others.iter().for_each(|(kind, name)| _ = cluster.apply(*kind, name, ""));
            if takes_snapshots {
                cluster.snapshot();
            }
            let claim = format!("{name}-claim");
            let own = [(Kind::Pod, &scoped), (Kind::Node, &name), (Kind::NodeClaim, &claim), (Kind::NodePool, &name)];
            others.iter().chain(&own).for_each(|(kind, name)| _ = cluster.delete(*kind, name));
        }
        let index = format!("{:?}", cluster.index);
        assert!(!index.contains("round-0-x"), "{index}");
    }
}
