use joiner_model::{Allowance, DisruptionReason, SignedDuration};
use joiner_state::Kind;

use crate::fixture::*;

fn unusable(cluster: &mut Cluster) -> String {
    cluster.snapshot().pools[0].unusable.as_deref().unwrap_or_default().to_owned()
}

#[test]
fn a_pool_is_read_whole() {
    let mut cluster = Cluster::new();
    cluster.pool(
        "default",
        "metadata: {annotations: {joiner.sh/consolidation-margin: 2.5%}}, spec: {weight: 7, limits: {cpu: 10, nodes: '0'}, \
         disruption: {consolidateAfter: Never, budgets: [{nodes: '3', reasons: [Empty], schedule: '@daily', duration: 2h}]}, \
         template: {metadata: {labels: {team: red}}, spec: {requirements: [{key: beta.kubernetes.io/arch, operator: Exists, minValues: 2}]}}}",
    );
    let pool = cluster.snapshot().pools[0].clone();
    assert_eq!((pool.weight, &pool.unusable), (7, &None));
    assert_eq!(pool.limits, [("cpu".into(), 10_000), ("nodes".into(), 0)].into());
    assert_eq!(pool.labels, joiner_model::labels([("team", "red"), ("cloud.test/testclass", "default")]));
    assert_eq!(pool.min_values, [("kubernetes.io/arch".into(), 2)].into());
    assert_eq!((pool.disruption.margin, pool.disruption.consolidate_after), (Some(0.025), None));
    let budget = &pool.disruption.budgets[0];
    assert_eq!((budget.nodes, budget.reasons.as_deref()), (Allowance::Count(3), Some(&[DisruptionReason::Empty][..])));
    assert_eq!(budget.window.as_ref().unwrap().duration, SignedDuration::from_hours(2));
}

#[test]
fn a_pool_says_why_it_launches_nothing() {
    let mut cluster = Cluster::new();
    let unready =
        format!("{{type: Ready, status: 'False', message: NodeClassReady=False, lastTransitionTime: '{START}'}}");
    let cases = [
        (format!("metadata: {{deletionTimestamp: '{START}'}}"), "is being deleted"),
        (format!("status: {{conditions: [{unready}]}}"), "is not ready (NodeClassReady=False)"),
        ("spec: {template: {spec: {nodeClassRef: {name: other}}}}".into(), "TestClass other, which does not exist"),
        ("spec: {template: {metadata: {labels: {cloud.test/typo: x}}}}".into(), "labels.cloud.test/typo is not valid"),
        ("spec: {limits: {cpu: lots}}".into(), "spec.limits.cpu is not valid"),
        ("spec: {replicas: 2}".into(), "StaticCapacity"),
    ];
    for (yaml, expected) in cases {
        cluster.pool("default", &yaml);
        assert!(unusable(&mut cluster).contains(expected), "{yaml}: {}", unusable(&mut cluster));
    }
    cluster.pool("default", "");
    assert_eq!(unusable(&mut cluster), "");
    cluster.context.classes.get_mut(&class()).unwrap().unusable = Some("has no subnet".into());
    assert_eq!(unusable(&mut cluster), "has no subnet");
}

#[test]
fn replicas_count_only_under_their_gate() {
    for (gate, replicas, allowance) in [(true, Some(2), Allowance::Percent(10)), (false, None, Allowance::Count(0))] {
        let mut cluster = Cluster::with(|settings| settings.gates.static_capacity = gate);
        cluster.pool("default", "spec: {replicas: 2}");
        let pool = cluster.snapshot().pools[0].clone();
        assert_eq!((pool.replicas, pool.disruption.budgets[0].nodes), (replicas, allowance));
    }
}

#[test]
fn an_unreadable_budget_allows_nothing_and_an_unreadable_margin_is_ignored() {
    let mut cluster = Cluster::new();
    cluster.pool("default", "metadata: {annotations: {joiner.sh/consolidation-margin: '5'}}, spec: {disruption: {budgets: [{nodes: some}]}}");
    let policy = cluster.snapshot().pools[0].disruption.clone();
    assert_eq!((policy.margin, policy.budgets[0].nodes), (None, Allowance::Count(0)));
    assert_eq!(cluster.index.notes().iter().filter(|note| note.remark.is_warning()).count(), 2);
}

#[test]
fn a_margin_of_zero_needs_no_sign() {
    let mut cluster = Cluster::new();
    cluster.pool("default", "metadata: {annotations: {joiner.sh/consolidation-margin: '0'}}");
    assert_eq!(cluster.snapshot().pools[0].disruption.margin, Some(0.0));
}

#[test]
fn validation_allows_the_class_label_and_gives_each_fault_once() {
    let mut cluster = Cluster::new();
    let keys = ["cloud.test/testclass", "cloud.test/typo", "karpenter.sh/typo"];
    let requirements = keys.map(|key| format!("{{key: {key}, operator: Exists}}")).join(", ");
    cluster.pool("default", &format!("spec: {{template: {{spec: {{requirements: [{requirements}]}}}}}}"));
    let violations = cluster.index.settings().validate(cluster.index.pool("default").unwrap());
    let paths = Vec::from_iter(violations.into_iter().map(|it| it.path));
    assert_eq!(paths, [1, 2].map(|index| format!("spec.template.spec.requirements[{index}].key")));
}

#[test]
fn another_providers_pool_is_left_out_and_its_nodes_are_unmanaged() {
    let mut cluster = Cluster::new();
    assert!(cluster.pool("default", "spec: {template: {spec: {nodeClassRef: {group: other.test}}}}").is_empty());
    cluster.launched("one", "spec: {nodeClassRef: {group: other.test}}");
    cluster.node("one", "");
    assert!(cluster.snapshot().pools.is_empty());
    assert!(cluster.seen("one").claim.is_none());
    assert!(cluster.notes()[0].starts_with("NodePool default is left alone"));
}

#[test]
fn a_pool_remembers_the_features_of_its_nodes_until_its_template_changes() {
    let mut cluster = Cluster::new();
    let features = |cluster: &mut Cluster| cluster.snapshot().pools[0].features.clone();
    cluster.pool("default", "");
    cluster.launched("one", "");
    assert_eq!(features(&mut cluster), None);
    cluster.managed("one", "status: {declaredFeatures: [Fancy]}");
    assert_eq!(features(&mut cluster), Some(["Fancy".into()].into()));

    cluster.delete(Kind::Node, "one");
    cluster.delete(Kind::NodeClaim, "one-claim");
    cluster.pool("default", "spec: {weight: 2}");
    assert_eq!(features(&mut cluster), Some(["Fancy".into()].into()));
    cluster.pool("default", "spec: {template: {spec: {expireAfter: 1h}}}");
    assert_eq!(features(&mut cluster), None);
}
