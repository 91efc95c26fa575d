//! The deadlines, which take minutes, and the APIs that the test control plane cannot serve.

use joiner_model::{GangRefusal, Refusal, SignedDuration, Unschedulable};
use serde_json::{Value, json};

use super::*;
use crate::rig::Rig;

/// As the first release wrote it.
const SAMPLE: &str = r#"{"version":1,"gangs":{"job":[2,0]}}"#;
const UP: &[&str] = &["Launched", "Registered", "Initialized"];
const STARTING: &[&str] = &["Launched"];
const NOTHING: [&str; 0] = [];
const PLUGINS: &str = "scheduling.x-k8s.io/v1alpha1";

/// It has room for one pod.
fn node(rig: &mut Rig, name: &str, conditions: &[&str], mark: &str) {
    let status = json!({"allocatable": {"pods": "1"}, "conditions": [{"type": "Ready", "status": "True"}]});
    rig.claim(name, conditions, json!({"metadata": {"annotations": {ANNOTATION: mark}}, "status": status}));
    if conditions == UP {
        rig.apply("v1", "Node", name, json!({"spec": {"providerID": name}, "status": status}));
    }
}

fn member(rig: &mut Rig, name: &str, mut link: Value) {
    link["status"] = json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]});
    rig.apply("v1", "Pod", name, link);
}

fn pair(rig: &mut Rig) {
    rig.apply(PLUGINS, "PodGroup", "job", json!({"spec": {"minMember": 2}}));
    for name in ["job-0", "job-1"] {
        member(rig, name, json!({"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": "job"}}}));
    }
}

/// For one pod.
fn request(rig: &mut Rig, status: Value) -> joiner_state::Key {
    let sets = json!([{"count": 1, "podTemplateRef": {"name": "worker"}}]);
    let spec = json!({"provisioningClassName": "best-effort-atomic-scale-up.autoscaling.x-k8s.io", "podSets": sets});
    rig.apply("v1", "PodTemplate", "worker", json!({}));
    let request = json!({"metadata": {"namespace": "default"}, "spec": spec, "status": status});
    rig.apply("autoscaling.x-k8s.io/v1", "ProvisioningRequest", "job", request);
    joiner_state::Key::new(Kind::ProvisioningRequest, "default", "job")
}

/// Takes over from a leader that launched these nodes for the only gang.
fn inherit(rig: &mut Rig, nodes: &[&str], conditions: &[&str]) {
    let gang = rig.state.snapshot().0.gangs[0].clone();
    let mark = json!({"version": 1, "gangs": {&*gang.uid: vec![1; gang.root.sets.len()]}}).to_string();
    nodes.iter().for_each(|name| node(rig, name, conditions, &mark));
    take_over(&mut rig.state);
}

fn delete(rig: &mut Rig, kind: Kind, name: &str) {
    let changes = rig.state.index.delete(&joiner_state::Key::new(kind, "default", name));
    rig.state.absorb(changes);
}

/// Runs a round so much later, and returns the writes to claims that follow, as `METHOD name`. No pool sells anything.
async fn round(rig: &mut Rig, seconds: i64) -> Vec<String> {
    rig.state.now += SignedDuration::from_secs(seconds);
    let (snapshot, inputs) = rig.state.snapshot();
    let plan = joiner_planner::provision(&snapshot, &inputs);
    crate::steering::assign(&mut rig.state, &snapshot, [], &plan.placements);
    note_plan(&mut rig.state, &snapshot, &plan, &[]);
    let mut writes = Vec::new();
    for claim in rig.state.index.claims() {
        writes.extend(rig.first_writes(reconcile_claim(&rig.state, claim)).await);
    }
    writes.sort();
    writes.iter().map(|write| write.replace("/apis/karpenter.sh/v1/nodeclaims/", "")).collect()
}

fn answer(rig: &Rig) -> String {
    format!("{:?}", rig.state.gangs.records["job"].reply)
}

#[tokio::test]
async fn a_new_leader_learns_a_booking_from_the_claims() {
    let mut rig = Rig::new();
    node(&mut rig, "a", UP, SAMPLE);
    node(&mut rig, "b", UP, "edited by hand");
    take_over(&mut rig.state);
    let record = &rig.state.gangs.records["job"];
    assert_eq!(record.claims, ["a".into()].into());
    assert_eq!(record.booking, [[("a".into(), 2)].into(), BTreeMap::new()]);
}

#[tokio::test]
async fn a_gang_of_each_kubernetes_api_is_rolled_back_when_a_failed_launch_cannot_be_made_good() {
    let policy = |gang: Value| json!({"spec": {"schedulingPolicy": {"gang": gang}}});
    let in_group = |name: &str| json!({"spec": {"schedulingGroup": {"podGroupName": name}}});
    let flat = |version| {
        (vec![(version, "PodGroup", "job", policy(json!({"minCount": 2})))], [in_group("job"), in_group("job")])
    };
    let workload = json!({"spec": {"podGroups": [{"name": "workers", "policy": {"gang": {"minCount": 2}}}]}});
    let in_workload = json!({"spec": {"workloadRef": {"name": "job", "podGroup": "workers"}}});
    let mut child = policy(json!({"minCount": 1}));
    child["spec"]["parentCompositePodGroupName"] = json!("job");
    let tree = vec![
        ("v1alpha3", "CompositePodGroup", "job", policy(json!({"minGroupCount": 2}))),
        ("v1beta1", "PodGroup", "leader", child.clone()),
        ("v1beta1", "PodGroup", "worker", child),
    ];
    for (objects, links) in [
        (vec![("v1alpha1", "Workload", "job", workload)], [in_workload.clone(), in_workload]),
        flat("v1alpha2"),
        flat("v1alpha3"),
        flat("v1beta1"),
        (tree, [in_group("leader"), in_group("worker")]),
    ] {
        let (mut rig, api) = (Rig::new(), format!("{} {}", objects[0].0, objects[0].1));
        for (version, kind, name, object) in objects {
            rig.apply(&format!("scheduling.k8s.io/{version}"), kind, name, object);
        }
        ["job-0", "job-1"].into_iter().zip(links).for_each(|(name, link)| member(&mut rig, name, link));
        inherit(&mut rig, &["launched", "sold-out"], STARTING);
        assert_eq!([round(&mut rig, 0).await, round(&mut rig, 60).await], [NOTHING; 2], "{api}");

        delete(&mut rig, Kind::NodeClaim, "sold-out");
        assert_eq!([round(&mut rig, 0).await, round(&mut rig, 4).await], [NOTHING; 2], "{api}");
        assert_eq!(round(&mut rig, 1).await, ["DELETE launched"], "{api}");
    }
}

#[tokio::test]
async fn a_gang_that_never_binds_loses_its_unused_nodes_at_the_deadline_and_backs_off() {
    let mut rig = Rig::new();
    pair(&mut rig);
    inherit(&mut rig, &["a", "b", "shared"], UP);
    rig.apply("v1", "Pod", "stranger", json!({"spec": {"nodeName": "shared"}}));

    assert_eq!(round(&mut rig, 299).await, NOTHING);
    assert!(rig.state.gangs.awaits("job-0") && rig.state.gangs.needs_rounds());
    assert_eq!(round(&mut rig, 1).await, ["DELETE a", "DELETE b", "PATCH shared"]);
    assert!(!rig.state.gangs.awaits("job-0"));

    let until = rig.state.now + SignedDuration::from_secs(60);
    assert_eq!(rig.state.snapshot().0.gangs[0].obstacle, Some(GangObstacle::BackOff { until }));
    rig.state.now = until;
    assert_eq!(rig.state.snapshot().0.gangs[0].obstacle, None);
}

#[tokio::test]
async fn a_launch_is_rolled_back_if_its_group_is_deleted_before_its_pods() {
    let mut rig = Rig::new();
    pair(&mut rig);
    inherit(&mut rig, &["a", "b"], STARTING);
    assert_eq!(round(&mut rig, 0).await, NOTHING);
    delete(&mut rig, Kind::CoschedulingPodGroup, "job");
    assert_eq!(round(&mut rig, 1).await, ["DELETE a", "DELETE b"]);
}

#[tokio::test]
async fn time_with_no_leader_costs_a_request_no_nodes_and_nodes_that_are_taken_back_are_not_promised() {
    let mut rig = Rig::new();
    request(&mut rig, json!({}));
    inherit(&mut rig, &["a"], UP);
    rig.state.now += SignedDuration::from_hours(1);
    take_over(&mut rig.state);
    assert_eq!(round(&mut rig, 1).await, NOTHING);
    assert!(answer(&rig).contains("Provisioned { is_launched: true"), "{}", answer(&rig));

    // The answer could never be written.
    assert_eq!(round(&mut rig, 300).await, ["DELETE a"]);
    assert!(!answer(&rig).contains("Provisioned"), "{}", answer(&rig));
}

#[tokio::test]
async fn room_on_a_node_that_began_to_leave_during_the_round_is_not_promised() {
    let mut rig = Rig::new();
    request(&mut rig, json!({}));
    node(&mut rig, "a", UP, "");
    let (snapshot, inputs) = rig.state.snapshot();
    let plan = joiner_planner::provision(&snapshot, &inputs);
    for (is_leaving, expected) in [(false, "Provisioned"), (true, "Waiting")] {
        rig.state.extras("a").leaving = is_leaving;
        note_plan(&mut rig.state, &snapshot, &plan, &[]);
        assert!(answer(&rig).contains(expected), "{}", answer(&rig));
    }
}

#[tokio::test]
async fn a_request_that_no_pool_serves_fails_unless_a_busy_node_could_hold_it() {
    for (has_node, expected) in [(false, "Failed"), (true, "Waiting")] {
        let mut rig = Rig::new();
        request(&mut rig, json!({}));
        if has_node {
            node(&mut rig, "busy", UP, "");
            rig.apply("v1", "Pod", "stranger", json!({"spec": {"nodeName": "busy"}}));
        }
        for seconds in [0, 15] {
            rig.state.now += SignedDuration::from_secs(seconds);
            let (snapshot, inputs) = rig.state.snapshot();
            let mut plan = joiner_planner::provision(&snapshot, &inputs);
            let Err(refusal) = &mut plan.gangs[0].result else { panic!("there is no room") };
            let GangRefusal::NoRoom { why, .. } = Arc::make_mut(refusal) else { panic!("{refusal}") };
            *why = Unschedulable::Refused(vec![("pool".into(), Refusal::NoSingleType)]);
            note_plan(&mut rig.state, &snapshot, &plan, &[]);
        }
        assert!(answer(&rig).contains(expected), "{}", answer(&rig));
    }
}

#[tokio::test]
async fn a_booking_ends_ten_minutes_after_it_began() {
    let mut rig = Rig::new();
    let start = rig.state.now;
    let provisioned = json!({"type": "Provisioned", "status": "True", "lastTransitionTime": start});
    let key = request(&mut rig, json!({"conditions": [provisioned]}));
    let write = "PATCH /apis/autoscaling.x-k8s.io/v1/namespaces/default/provisioningrequests/job/status";
    for (seconds, has_ended) in [(599, false), (600, true)] {
        rig.state.now = start + SignedDuration::from_secs(seconds);
        assert_eq!(rig.first_writes(reconcile_request(&rig.state, &key)).await == [write], has_ended);
        assert_eq!(rig.state.snapshot().0.gangs.is_empty(), has_ended);
    }
}
