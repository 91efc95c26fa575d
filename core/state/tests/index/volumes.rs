use joiner_state::Kind;

use crate::fixture::*;

const USES_DATA: &str = "spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}";
const BOUND: &str = "metadata: {annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, spec: {volumeName: disk}";

fn reachable_from(key: &str, values: &str) -> String {
    format!(
        "nodeAffinity: {{required: {{nodeSelectorTerms: [{{matchExpressions: [{{key: {key}, operator: In, values: [{values}]}}]}}]}}}}"
    )
}

#[test]
fn a_pod_waits_until_its_claim_can_be_used() {
    let mut cluster = Cluster::new();
    cluster.pending("db", USES_DATA);
    assert_eq!(cluster.obstacle("db"), "PersistentVolumeClaim data does not exist");
    let deleting = format!("metadata: {{deletionTimestamp: '{START}'}}");
    let steps = [
        (Kind::PersistentVolumeClaim, "data", "", "has no StorageClass"),
        (
            Kind::PersistentVolumeClaim,
            "data",
            "spec: {storageClassName: fast}",
            "StorageClass fast, which does not exist",
        ),
        (Kind::StorageClass, "fast", "provisioner: csi.test", "binds without waiting"),
        (
            Kind::PersistentVolumeClaim,
            "data",
            "spec: {volumeName: disk}",
            "PersistentVolume disk, which does not exist",
        ),
        (Kind::PersistentVolume, "disk", &deleting, "disk, which is being deleted"),
        (Kind::PersistentVolume, "disk", "", "is not bound to PersistentVolume disk yet"),
        (Kind::PersistentVolumeClaim, "data", &format!("{BOUND}, status: {{phase: Lost}}"), "has lost"),
        (Kind::PersistentVolumeClaim, "data", &deleting, "data is being deleted"),
    ];
    for (kind, name, yaml, expected) in steps {
        cluster.apply(kind, name, yaml);
        assert!(cluster.obstacle("db").contains(expected), "{yaml}: {}", cluster.obstacle("db"));
    }
    cluster.apply(Kind::PersistentVolumeClaim, "data", BOUND);
    assert_eq!(cluster.obstacle("db"), "");
    cluster.delete(Kind::PersistentVolume, "disk");
    assert!(cluster.obstacle("db").contains("does not exist"));
}

#[test]
fn all_volumes_must_share_a_zone_and_in_tree_drivers_get_their_csi_names() {
    let mut cluster = Cluster::new();
    let zones = reachable_from("failure-domain.beta.kubernetes.io/zone", "a, b");
    cluster.apply(Kind::PersistentVolume, "disk", &format!("spec: {{awsElasticBlockStore: {{volumeID: x}}, {zones}}}"));
    cluster.apply(Kind::PersistentVolumeClaim, "data", BOUND);
    cluster.apply(Kind::PersistentVolumeClaim, "db-scratch", "spec: {storageClassName: fast}");
    cluster.apply(
        Kind::StorageClass,
        "fast",
        "provisioner: kubernetes.io/aws-ebs, volumeBindingMode: WaitForFirstConsumer, \
         allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [b, c]}]}]",
    );
    let twice =
        "{name: one, persistentVolumeClaim: {claimName: data}}, {name: two, persistentVolumeClaim: {claimName: data}}";
    cluster.pending(
        "db",
        &format!("spec: {{volumes: [{twice}, {{name: scratch, ephemeral: {{}}}}, {{name: tmp, emptyDir: {{}}}}]}}"),
    );
    let pod = cluster.pod("db");
    assert_eq!(terms(&pod.shape.volume_nodes), ["topology.kubernetes.io/zone In [b]"]);
    let attached: Vec<_> = pod.volumes.iter().map(|it| format!("{} {}", it.driver, it.volume)).collect();
    assert_eq!(attached, ["ebs.csi.aws.com default/data", "ebs.csi.aws.com default/db-scratch"]);
}

#[test]
fn a_local_volume_keeps_its_pod_on_its_host() {
    let mut cluster = Cluster::new();
    cluster.node("one", "");
    cluster.bound("db", "one", USES_DATA);
    cluster.snapshot();
    cluster.apply(Kind::PersistentVolumeClaim, "data", BOUND);
    cluster.apply(
        Kind::PersistentVolume,
        "disk",
        &format!("spec: {{local: {{}}, {}}}", reachable_from("kubernetes.io/hostname", "one")),
    );
    assert_eq!(terms(&cluster.seen("one").pods[0].shape.volume_nodes), ["kubernetes.io/hostname In [one]"]);
}

#[test]
fn an_old_volume_names_its_zones_in_a_label() {
    let mut cluster = Cluster::new();
    cluster.apply(Kind::PersistentVolumeClaim, "data", BOUND);
    cluster.apply(Kind::PersistentVolume, "disk", "metadata: {labels: {failure-domain.beta.kubernetes.io/zone: a__b}}");
    assert_eq!(terms(&cluster.shape(USES_DATA).volume_nodes), ["topology.kubernetes.io/zone In [a, b]"]);
}

#[test]
fn attach_limits_follow_the_csi_node_and_carry_over_to_new_nodes_of_its_type() {
    let mut cluster = Cluster::new();
    cluster.pool("default", "");
    cluster.managed("one", "");
    cluster.launched("next", "");
    for count in [5, 4] {
        cluster.apply(
            Kind::CSINode,
            "one",
            &format!("spec: {{drivers: [{{name: csi.test, allocatable: {{count: {count}}}}}, {{name: nfs}}]}}"),
        );
        let expected = [("csi.test".into(), count)].into();
        assert_eq!(cluster.seen("one").volume_limits, expected);
        assert_eq!(cluster.seen("next-claim").volume_limits, expected);
        assert_eq!(cluster.catalog().types[0].volume_limits, expected);
    }
    assert!(cluster.catalog().types[1].volume_limits.is_empty());
}

#[test]
fn a_started_node_without_a_required_driver_can_attach_none_of_its_volumes() {
    let mut cluster = Cluster::new();
    cluster.now = time(LONG_AGO);
    cluster.managed("one", "");
    cluster.apply(Kind::CSINode, "one", "spec: {drivers: null}");
    cluster.apply(Kind::CSIDriver, "csi.test", "spec: {preventPodSchedulingIfMissing: true}");
    assert!(cluster.seen("one").volume_limits.is_empty());
    cluster.wait(10);
    assert_eq!(cluster.seen("one").volume_limits["csi.test"], 0);
}

/// With two pods on `old`, each with an ephemeral volume of 6Gi: whether node `new` lacks the storage for them.
fn is_short_for_two(cluster: &mut Cluster) -> bool {
    cluster.node("new", "metadata: {labels: {kubernetes.io/hostname: new}}");
    let mut node = joiner_model::Node::clone(&cluster.seen("new"));
    for name in ["a", "b"] {
        let claim = "spec: {storageClassName: local, resources: {requests: {storage: 6Gi}}}";
        cluster.apply(Kind::PersistentVolumeClaim, &format!("{name}-tmp"), claim);
        cluster.bound(name, "old", "spec: {volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {spec: {}}}}]}");
        node.expected.push(cluster.pod(name));
    }
    cluster.index.short_of_storage(&[&node]).is_some()
}

#[test]
fn a_replacement_needs_capacity_for_all_its_ephemeral_volumes_together() {
    let mut cluster = Cluster::new();
    cluster.apply(Kind::StorageClass, "local", "provisioner: lvm.test, volumeBindingMode: WaitForFirstConsumer");
    cluster.apply(Kind::CSIDriver, "lvm.test", "spec: {storageCapacity: true}");
    assert!(is_short_for_two(&mut cluster));
    for (node, size, is_short) in [("old", "1Ti", true), ("new", "10Gi", true), ("new", "12Gi", false)] {
        let topology = format!("nodeTopology: {{matchLabels: {{kubernetes.io/hostname: {node}}}}}");
        cluster.apply(
            Kind::CSIStorageCapacity,
            node,
            &format!("storageClassName: local, capacity: {size}, {topology}"),
        );
        assert_eq!(is_short_for_two(&mut cluster), is_short, "{size} on {node}");
    }
}

#[test]
fn a_replacement_needs_a_free_volume_for_each_ephemeral_claim() {
    let mut cluster = Cluster::new();
    let class = "provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer";
    cluster.apply(Kind::StorageClass, "local", class);
    for (volume, node, is_short) in [("far", "old", true), ("one", "new", true), ("two", "new", false)] {
        let reach = reachable_from("kubernetes.io/hostname", node);
        let spec = format!("spec: {{storageClassName: local, capacity: {{storage: 6Gi}}, {reach}}}");
        cluster.apply(Kind::PersistentVolume, volume, &spec);
        assert_eq!(is_short_for_two(&mut cluster), is_short, "{volume}");
    }
}
