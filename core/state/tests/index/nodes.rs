use joiner_model::{Choice, Node, Price, SignedDuration, Stage, keys, labels};
use joiner_state::{ClaimExtras, Kind, Source, Usage};

use crate::fixture::*;

fn taints(node: &Node) -> Vec<String> {
    node.taints.iter().map(ToString::to_string).collect()
}

#[test]
fn nodes_and_claims_join_by_provider_id_and_never_by_name() {
    let mut cluster = Cluster::new();
    cluster.node("reused", "spec: {providerID: id-dead}");
    cluster.launched("fresh", "status: {nodeName: reused}");
    assert!(cluster.seen("reused").claim.is_none());
    assert_eq!(cluster.seen("fresh-claim").stage, Stage::Launched);

    cluster.node("reused", "spec: {providerID: id-fresh}");
    assert_eq!(cluster.snapshot().nodes.len(), 1);
    assert_eq!(&*cluster.seen("reused").claim.as_ref().unwrap().name, "fresh-claim");

    cluster.node("double", "spec: {providerID: id-fresh}");
    assert!(cluster.seen("double").claim.is_none());
    assert_eq!(cluster.index.nodes_with_provider_id("id-fresh").count(), 2);
}

#[test]
fn a_claim_never_takes_the_name_of_another_node() {
    let mut cluster = Cluster::new();
    cluster.requested("one", "");
    cluster.snapshot();
    cluster.node("one", "");
    let names: Vec<_> = cluster.snapshot().nodes.iter().map(|node| node.name.to_string()).collect();
    assert_eq!(names, ["nodeclaim/one", "one"]);
}

#[test]
fn an_unlaunched_claim_is_its_cheapest_offering_and_is_charged_its_largest() {
    let mut cluster = Cluster::new();
    cluster.pool("default", "");
    let zone = "{key: topology.kubernetes.io/zone, operator: In, values: [b]}";
    cluster.requested("new", &format!("spec: {{requirements: [{zone}, {{key: team, operator: In, values: [red]}}]}}"));
    let node = cluster.seen("new");
    assert_eq!((node.label(keys::INSTANCE_TYPE), node.label(keys::ZONE)), (Some("small"), Some("b")));
    assert_eq!((node.allocatable.get("cpu"), node.capacity.get("cpu")), (1900, 8000));
    assert_eq!((node.stage, node.price, &node.features), (Stage::Requested, Some(Price::from_dollars(1.5)), &None));

    let choice = Choice {
        on_demand: None,
        instance_type: "large".into(),
        labels: labels([(keys::INSTANCE_TYPE, "large")]),
        price: Price::from_dollars(6.0),
        allocatable: resources([("cpu", 7900)]),
        daemon_overhead: resources([]),
    };
    cluster.context.claims.insert("new".into(), ClaimExtras { choice: Some(choice), ..ClaimExtras::default() });
    assert_eq!(cluster.seen("new").allocatable.get("cpu"), 7900);

    cluster.requested("big", "spec: {resources: {requests: {cpu: 3}}}");
    assert_eq!(cluster.seen("big").label(keys::INSTANCE_TYPE), Some("large"));
}

#[test]
fn a_starting_node_looks_as_it_will_once_it_is_initialised() {
    let mut cluster = Cluster::new();
    let [team, cni, not_ready, held] = ["team", "cni", "node.kubernetes.io/not-ready", keys::HELD_TAINT]
        .map(|key| format!("{{key: {key}, effect: NoSchedule}}"));
    cluster.launched(
        "one",
        &format!("spec: {{taints: [{team}], startupTaints: [{cni}]}}, status: {{allocatable: {{cpu: 1, {GPU}: 1}}}}"),
    );
    assert_eq!(taints(&cluster.seen("one-claim")), ["team:NoSchedule"]);

    let spec = format!("spec: {{taints: [{team}, {cni}, {not_ready}, {held}]}}");
    cluster.node("one", &format!("metadata: {{labels: {{karpenter.sh/registered: 'true'}}}}, {spec}"));
    let node = cluster.seen("one");
    assert_eq!((node.stage, taints(&node)), (Stage::Registered, vec!["team:NoSchedule".into()]));
    assert_eq!((node.allocatable.get("cpu"), node.allocatable.get(GPU)), (1900, 1));

    cluster.node("one", &format!("metadata: {{labels: {{karpenter.sh/initialized: 'true'}}}}, {spec}"));
    let node = cluster.seen("one");
    assert_eq!(taints(&node), ["team:NoSchedule", "cni:NoSchedule", "node.kubernetes.io/not-ready:NoSchedule"]);
    assert_eq!(node.allocatable.get(GPU), 0);
}

#[test]
fn an_unmanaged_node_has_a_price_a_cordon_and_its_unfinished_pods() {
    let mut cluster = Cluster::new();
    cluster.node("one", "spec: {unschedulable: true}, metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}");
    cluster.bound("done", "one", "status: {phase: Succeeded}");
    cluster.bound("stopping", "one", &format!("metadata: {{deletionTimestamp: '{START}'}}"));
    let node = cluster.seen("one");
    assert_eq!((node.price, node.do_not_disrupt), (Some(Price::from_dollars(1.0)), true));
    assert_eq!(taints(&node), ["node.kubernetes.io/unschedulable:NoSchedule"]);
    assert_eq!(names(&node.pods), ["stopping"]);
}

#[test]
fn a_moves_taint_and_condition_mean_leaving_only_outside_the_controller() {
    for (source, leaving) in [(Source::Watch, false), (Source::List, true)] {
        let mut cluster = Cluster::with(|settings| settings.source = source);
        cluster.managed("one", "spec: {taints: [{key: karpenter.sh/disrupted, effect: NoSchedule}]}");
        assert!(!cluster.seen("one").leaving);
        cluster.launched("one", &format!("status: {{conditions: [{}]}}", condition("DisruptionReason", "Empty")));
        assert_eq!(cluster.seen("one").leaving, leaving);
        assert_eq!(taints(&cluster.seen("one")), ["karpenter.sh/disrupted:NoSchedule"]);
    }
}

#[test]
fn usage_counts_launched_nodes_that_are_not_leaving() {
    let mut cluster = Cluster::new();
    cluster.pool("default", "");
    cluster.managed("stays", "");
    cluster.managed("vanished", "");
    cluster.delete(Kind::Node, "vanished");
    cluster.launched("deleted", &format!("metadata: {{deletionTimestamp: '{START}'}}"));
    cluster.requested("unlaunched", "");
    assert!(cluster.seen("vanished-claim").leaving);
    assert_eq!(cluster.index.usage("default"), Usage { capacity: resources([("cpu", 2000)]), nodes: 1 });
}

#[test]
fn a_claim_carries_its_deadlines() {
    let toleration = SignedDuration::from_mins(10);
    let mut cluster = Cluster::with(|settings| {
        settings.repair_policies = vec![joiner_model::RepairPolicy { condition: "Ready", status: "False", toleration }];
    });
    cluster.managed("one", "");
    let claim = cluster.seen("one").claim.clone().unwrap();
    assert_eq!((claim.expires, claim.quiet_since), (Some(time("2026-06-30T00:00:00Z")), Some(time(LONG_AGO))));
    assert_eq!(claim.unhealthy, None);

    cluster.node(
        "one",
        &format!("status: {{conditions: [{{type: Ready, status: 'False', lastTransitionTime: '{START}'}}]}}"),
    );
    cluster
        .context
        .claims
        .insert("one-claim".into(), ClaimExtras { last_pod_event: Some(cluster.now), ..ClaimExtras::default() });
    let claim = cluster.seen("one").claim.clone().unwrap();
    assert_eq!(claim.unhealthy.unwrap().repair_at, cluster.now + toleration);
    assert_eq!(claim.quiet_since, Some(cluster.now));
}

fn drift(cluster: &mut Cluster) -> String {
    let drift = cluster.seen("one-claim").claim.clone().unwrap().drift;
    drift.map(|drift| drift.reason.to_string()).unwrap_or_default()
}

#[test]
fn hashes_drift_only_at_equal_versions() {
    let stamped = |hash: &str, version: &str| {
        format!(
            "metadata: {{annotations: {{karpenter.sh/nodepool-hash: '{hash}', karpenter.sh/nodepool-hash-version: {version}}}}}"
        )
    };
    let mut cluster = Cluster::new();
    cluster.launched("one", &stamped("1", "v3"));
    for (pool, expected) in [
        (stamped("1", "v3"), ""),
        (stamped("2", "v3"), "NodePoolDrifted"),
        (stamped("2", "v4"), ""),
        (String::new(), ""),
    ] {
        cluster.pool("default", &pool);
        assert_eq!(drift(&mut cluster), expected, "{pool}");
    }
}

#[test]
fn a_label_that_only_the_claim_lacks_is_no_drift() {
    let mut cluster = Cluster::new();
    cluster.launched("one", "");
    let cases = [
        ("key: cloud.test/generation, operator: Gt, values: ['4']", ""),
        ("key: cloud.test/generation, operator: Gt, values: ['5']", "RequirementsDrifted"),
        ("key: disk.test/zone, operator: In, values: [a]", ""),
        ("key: disk.test/zone, operator: In, values: [b]", "RequirementsDrifted"),
        ("key: disk.test/zone, operator: NotIn, values: [a]", "RequirementsDrifted"),
        ("key: team, operator: NotIn, values: [red]", ""),
        ("key: team, operator: Exists", "RequirementsDrifted"),
        ("key: failure-domain.beta.kubernetes.io/zone, operator: In, values: [b]", "RequirementsDrifted"),
    ];
    for (requirement, expected) in cases {
        cluster.pool("default", &format!("spec: {{template: {{spec: {{requirements: [{{{requirement}}}]}}}}}}"));
        assert_eq!(drift(&mut cluster), expected, "{requirement}");
    }
}

#[test]
fn a_type_that_left_the_catalogue_drifts_after_an_hour_but_a_missing_catalogue_drifts_nothing() {
    let mut cluster = Cluster::new();
    cluster.pool("default", "");
    cluster.launched(
        "one",
        &format!("metadata: {{creationTimestamp: '{START}', labels: {{node.kubernetes.io/instance-type: retired}}}}"),
    );
    assert_eq!(drift(&mut cluster), "");
    cluster.wait(60);
    assert_eq!(drift(&mut cluster), "InstanceTypeNotFound");
    cluster.sell(Default::default());
    assert_eq!(drift(&mut cluster), "");

    cluster.sell(catalog());
    cluster.launched("one", "metadata: {labels: {karpenter.sh/capacity-type: reserved}}");
    assert_eq!(drift(&mut cluster), "");
}

#[test]
fn offline_the_catalogue_of_another_region_drifts_nothing() {
    let mut cluster = Cluster::from_files();
    cluster.pool("default", "");
    cluster.launched("one", "metadata: {labels: {topology.kubernetes.io/zone: far-away}}");
    assert_eq!(drift(&mut cluster), "");
}

#[test]
fn a_providers_drift_stands_and_our_own_ends_with_its_cause() {
    let mut cluster = Cluster::new();
    cluster.pool("default", "");
    for (reason, expected) in [("AMIDrift", "AMIDrift"), ("RequirementsDrifted", "")] {
        cluster.launched("one", &format!("status: {{conditions: [{}]}}", condition("Drifted", reason)));
        assert_eq!(drift(&mut cluster), expected);
    }
}
