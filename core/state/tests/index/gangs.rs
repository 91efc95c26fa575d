use joiner_model::{GangObstacle, Group};
use joiner_state::{Kind, Object};

use crate::fixture::*;

const MEMBER: &str = "metadata: {labels: {scheduling.x-k8s.io/pod-group: job}}";
const KAI_MEMBER: &str = "metadata: {annotations: {pod-group-name: job}}, spec: {schedulerName: kai-scheduler}";

fn root(cluster: &mut Cluster) -> Group {
    cluster.snapshot().gangs[0].root.clone()
}

#[test]
fn unmarked_members_are_demand_once_one_is_marked_and_gated_ones_never() {
    let mut cluster = Cluster::new();
    cluster.apply(Kind::CoschedulingPodGroup, "job", "spec: {minMember: 2}");
    cluster.pending("quiet", &format!("{MEMBER}, status: null"));
    cluster.pending("gated", &format!("{MEMBER}, spec: {{schedulingGates: [{{name: quota}}]}}"));
    cluster.pending("failed", &format!("{MEMBER}, status: {{phase: Failed}}"));
    let is_noted = |cluster: &mut Cluster| cluster.notes().iter().any(|note| note.contains("quiet gets no node"));
    assert!(cluster.demand().is_empty() && is_noted(&mut cluster));

    cluster.pending("marked", MEMBER);
    assert_eq!(cluster.demand(), ["marked", "quiet"]);
    assert_eq!(root(&mut cluster).members, ["marked", "quiet"]);
    assert!(!is_noted(&mut cluster));
}

#[test]
fn a_group_is_looked_for_in_its_pods_namespace_alone_and_may_come_and_go() {
    let mut cluster = Cluster::new();
    let obstacle = |cluster: &mut Cluster| cluster.snapshot().gangs[0].obstacle.clone();
    cluster.pending("member", MEMBER);
    cluster.apply(Kind::CoschedulingPodGroup, "other/job", "spec: {minMember: 2}");
    cluster.apply(Kind::KaiPodGroup, "job", "spec: {minMember: 2}");
    assert_eq!(obstacle(&mut cluster), Some(GangObstacle::Missing));
    cluster.apply(Kind::CoschedulingPodGroup, "job", "spec: {minMember: 2}");
    assert_eq!(obstacle(&mut cluster), None);
    cluster.delete(Kind::CoschedulingPodGroup, "job");
    assert_eq!(obstacle(&mut cluster), Some(GangObstacle::Missing));
    cluster.delete(Kind::Pod, "member");
    assert_eq!(cluster.snapshot().gangs, []);
}

#[test]
fn a_group_that_asks_for_nothing_is_no_gang() {
    let mut cluster = Cluster::new();
    cluster.pending("alone", KAI_MEMBER);
    cluster.apply(Kind::KaiPodGroup, "job", "spec: {queue: research}");
    cluster.pending("basic", "spec: {schedulingGroup: {podGroupName: job}}");
    cluster.apply(Kind::PodGroupV1Beta1, "job", "spec: {schedulingPolicy: {basic: {}}}");
    cluster.pending("unrelated", "metadata: {annotations: {pod-group-name: other}}");
    assert_eq!((cluster.snapshot().gangs.len(), cluster.demand().len()), (0, 3));
}

#[test]
fn kai_pods_that_a_queue_holds_back_are_not_demand() {
    let mut cluster = Cluster::new();
    cluster.pending("member", KAI_MEMBER);
    let judge = |cluster: &mut Cluster, reason: &str| {
        let condition = format!("{{type: UnschedulableOnNodePool, status: 'True', reasons: [{{reason: {reason}}}]}}");
        cluster.apply(Kind::KaiPodGroup, "job", &format!("status: {{schedulingConditions: [{condition}]}}"));
        cluster.demand().len()
    };
    for (reason, demand) in
        [("PreemptionDelayNotElapsed", 1), ("NonPreemptibleOverQuota", 0), ("QueueDoesNotExist", 0), ("OverLimit", 0)]
    {
        assert_eq!(judge(&mut cluster, reason), demand, "{reason}");
    }
    assert!(cluster.notes().iter().any(|note| note.contains("member gets no node, because it is over the quota")));

    // The group's condition is stale from here on, and only the pod's own message tells.
    cluster.bound("running", "one", KAI_MEMBER);
    assert_eq!(judge(&mut cluster, "OverLimit"), 1);
    let told = "status: {conditions: [{type: PodScheduled, reason: Unschedulable, message: 'hunter2 is over quota.'}]}";
    cluster.pending("member", &format!("{KAI_MEMBER}, {told}"));
    assert!(cluster.demand().is_empty());
    let exported = Object::from_json(manifest(Kind::Pod, "member", &[told])).unwrap().unwrap().export().unwrap();
    assert_eq!(exported["status"]["conditions"][0]["message"], "is over quota");
}

#[test]
fn a_bad_group_fails_alone_and_names_its_field() {
    let chain: Vec<_> = (1..20).map(|level| format!("{{name: s{level}, parent: s{}}}", level - 1)).collect();
    let too_deep = format!("subGroups: [{{name: s0}}, {}]", chain.join(", "));
    for (spec, expected) in [
        ("minMember: -1", "spec.minMember is negative"),
        ("minMember: 2147483647", "asks for 2147483647 pods, and at most 100000"),
        ("subGroups: [{name: a, minMember: -1}]", "minMember of subgroup a is negative"),
        ("subGroups: [{name: a}, {name: a}]", "a name of its own"),
        ("subGroups: [{name: a, parent: b}, {name: b, parent: a}]", "gives a a parent that is absent, or below it"),
        (&too_deep, "more than 8 levels"),
        ("topologyConstraint: {topology: absent, requiredTopologyLevel: zone}", "absent, which does not exist"),
        ("topologyConstraint: {topology: site, requiredTopologyLevel: row}", "row, which is no level"),
    ] {
        let mut cluster = Cluster::new();
        cluster.apply(Kind::KaiTopology, "site", "spec: {levels: [{nodeLabel: zone}]}");
        cluster.apply(Kind::KaiPodGroup, "job", &format!("spec: {{{spec}}}"));
        cluster.bound("member", "one", KAI_MEMBER);
        let gang = cluster.snapshot().gangs[0].clone();
        assert!(gang.obstacle.as_ref().unwrap().to_string().contains(expected), "{spec}: {:?}", gang.obstacle);
        assert_eq!(gang.root.members, ["member"]);
    }
}

#[test]
fn composite_groups_that_are_each_others_parents_are_refused() {
    let mut cluster = Cluster::new();
    cluster.pending("member", "spec: {schedulingGroup: {podGroupName: job}}");
    for (kind, name, parent) in
        [(Kind::PodGroupV1Beta1, "job", "a"), (Kind::CompositePodGroup, "a", "b"), (Kind::CompositePodGroup, "b", "a")]
    {
        cluster.apply(kind, name, &format!("spec: {{parentCompositePodGroupName: {parent}}}"));
    }
    assert!(cluster.snapshot().gangs[0].obstacle.as_ref().unwrap().to_string().contains("loop"));
}
