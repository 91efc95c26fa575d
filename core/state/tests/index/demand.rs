use joiner_model::{Protection, Role};
use joiner_state::{BackOff, ClaimExtras, Kind};

use crate::fixture::*;

#[test]
fn only_pods_that_the_scheduler_has_refused_are_demand() {
    let mut cluster = Cluster::new();
    cluster.pending("refused", "");
    cluster.pending("untried", "status: null");
    cluster.pending("gated", "spec: {schedulingGates: [{name: quota}]}");
    cluster.pending("daemon", &format!("metadata: {{{}}}", owned_by("DaemonSet", "logs")));
    cluster.pending("mirror", "metadata: {ownerReferences: [{apiVersion: v1, kind: Node, name: one}]}");
    cluster.pending("failed", "status: {phase: Failed}");
    cluster.pending("deleted", &format!("metadata: {{deletionTimestamp: '{START}'}}"));
    let no_pool = required("{matchExpressions: [{key: karpenter.sh/nodepool, operator: DoesNotExist}]}");
    cluster.pending("aloof", &format!("spec: {{{no_pool}}}"));
    assert_eq!(cluster.demand(), ["refused"]);
    assert_eq!(cluster.pod("mirror").role, Role::Mirror);
    assert!(cluster.notes().contains(&"Pod default/gated gets no node, because it has scheduling gates".into()));

    cluster.pending("gated", "");
    assert_eq!(cluster.demand(), ["gated", "refused"]);
}

#[test]
fn what_no_node_could_cure_is_an_obstacle() {
    let mut cluster = Cluster::new();
    let cases = [
        ("nodeSelector: {kubernetes.io/hostname: one}".into(), "by kubernetes.io/hostname"),
        (required("{matchFields: [{key: metadata.name, operator: In, values: [one]}]}"), "by metadata.name"),
        ("nodeSelector: {karpenter.sh/typo: x}".into(), "by karpenter.sh/typo"),
        ("nodeSelector: {sub.cloud.test/typo: x}".into(), "by sub.cloud.test/typo"),
        (required("{matchExpressions: [{key: a, operator: Gt, values: [many]}]}"), "needs exactly one value"),
        (required("{matchExpressions: [{key: a, operator: Near}]}"), "operator \"Near\" on a is unknown"),
        ("topologySpreadConstraints: [{topologyKey: a, maxSkew: 0}]".into(), "maxSkew must be 1 or more"),
    ];
    for (spec, expected) in cases {
        cluster.pending("odd", &format!("spec: {{{spec}}}"));
        assert!(cluster.obstacle("odd").contains(expected), "{spec}: {}", cluster.obstacle("odd"));
    }
    cluster.pending(
        "fine",
        "spec: {nodeSelector: {cloud.test/generation: '5', karpenter.sh/nodepool: a, mycloud.test/x: z}}",
    );
    assert_eq!(cluster.obstacle("fine"), "");
}

#[test]
fn a_bound_pod_keeps_its_hostname_in_its_shape_and_its_other_obstacles() {
    let mut cluster = Cluster::new();
    cluster.bound("pinned", "one", "spec: {nodeSelector: {kubernetes.io/hostname: one}}");
    cluster.bound("devices", "one", "spec: {resourceClaims: [{name: gpu, resourceClaimName: gpu}]}");
    assert!(!cluster.pod("pinned").fits_nowhere());
    assert_eq!(terms(&cluster.pod("pinned").shape.nodes), ["kubernetes.io/hostname In [one]"]);
    assert_eq!(cluster.obstacle("devices"), "ResourceClaim default/gpu does not exist");
}

#[test]
fn a_nominated_pod_occupies_its_node_until_that_leaves() {
    let mut cluster = Cluster::new();
    cluster.node("one", "");
    cluster.pending("nominee", "status: {nominatedNodeName: one}");
    assert!(cluster.demand().is_empty());
    assert_eq!(names(&cluster.seen("one").expected), ["nominee"]);

    cluster.node("one", &format!("metadata: {{deletionTimestamp: '{START}'}}"));
    assert_eq!(cluster.demand(), ["nominee"]);
    assert!(cluster.seen("one").expected.is_empty());
    cluster.delete(Kind::Node, "one");
    assert_eq!(cluster.demand(), ["nominee"]);
}

#[test]
fn a_pod_that_we_nominated_is_expected_on_one_node_while_it_needs_one() {
    let mut cluster = Cluster::new();
    cluster.managed("old", "");
    cluster.requested("new", "");
    cluster.requested("other", "");
    cluster.pending("waiting", "");
    cluster.bound("moving", "old", "");
    for claim in ["new", "other"] {
        let expected = vec!["waiting".into(), "moving".into(), "gone".into()];
        cluster.context.claims.insert(claim.into(), ClaimExtras { nominated: expected, ..ClaimExtras::default() });
    }
    assert_eq!(names(&cluster.seen("new").expected), ["waiting"]);
    assert!(cluster.seen("other").expected.is_empty());

    cluster.context.claims.insert("old-claim".into(), ClaimExtras { leaving: true, ..ClaimExtras::default() });
    cluster.bound("waiting", "elsewhere", "");
    assert_eq!(names(&cluster.seen("new").expected), ["moving"]);
}

#[test]
fn a_back_off_is_an_obstacle_until_it_ends() {
    let mut cluster = Cluster::new();
    cluster.pending("web", "");
    cluster.context.back_offs.insert("web".into(), BackOff { node: "one".into(), until: time("2026-06-01T12:05:00Z") });
    assert!(cluster.snapshot().pending[0].obstacle.is_some());
    cluster.wait(5);
    assert!(cluster.snapshot().pending[0].obstacle.is_none());
}

#[test]
fn do_not_disrupt_is_true_or_a_positive_duration() {
    let mut cluster = Cluster::new();
    let started = format!("'{START}'");
    let cases = [
        ("true", &*started, Protection::Always, false),
        ("1.5h", &started, Protection::Until(time("2026-06-01T13:30:00Z")), false),
        ("30m", "null", Protection::Always, false),
        ("false", &started, Protection::None, true),
        ("0s", &started, Protection::None, true),
        ("-5m", &started, Protection::None, true),
    ];
    for (value, start, protection, invalid) in cases {
        let yaml = format!(
            "metadata: {{annotations: {{karpenter.sh/do-not-disrupt: '{value}'}}}}, status: {{startTime: {start}}}"
        );
        cluster.bound("job", "one", &yaml);
        let record = cluster.index.pod("job").unwrap();
        assert_eq!(
            (record.pod.protection, record.invalid_do_not_disrupt().is_some()),
            (protection, invalid),
            "{value}"
        );
    }
}
