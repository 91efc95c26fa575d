//! The deadlines, which take minutes, and the APIs that the test control plane cannot serve.

use std::sync::Arc;

use joiner_model::{GangObstacle, GangRefusal, Refusal, SignedDuration, Unschedulable};
use serde_json::{Value, json};

use super::*;
use crate::driver::Driver;
use crate::driver::fixture::writes;
use crate::message::{Command, PlanInput, Step};
use crate::objects::GANGS;

/// As the first release wrote it.
const SAMPLE: &str = r#"{"version":1,"gangs":{"job":[2,0]}}"#;
const UP: &[&str] = &["Launched", "Registered", "Initialized"];
const STARTING: &[&str] = &["Launched"];
const NOTHING: [&str; 0] = [];
const PLUGINS: &str = "scheduling.x-k8s.io/v1alpha1";

/// It has room for one pod.
fn node(driver: &mut Driver, name: &str, conditions: &[&str], annotation: &str) {
    let status = json!({"allocatable": {"pods": "1"}, "conditions": [{"type": "Ready", "status": "True"}]});
    driver.claim(name, conditions, json!({"metadata": {"annotations": {GANGS: annotation}}, "status": status}));
    if conditions == UP {
        driver.apply("v1", "Node", name, json!({"spec": {"providerID": name}, "status": status}));
    }
}

fn member(driver: &mut Driver, name: &str, mut membership: Value) {
    membership["status"] =
        json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]});
    driver.apply("v1", "Pod", name, membership);
}

fn pair(driver: &mut Driver) {
    driver.apply(PLUGINS, "PodGroup", "job", json!({"spec": {"minMember": 2}}));
    for name in ["job-0", "job-1"] {
        member(driver, name, json!({"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": "job"}}}));
    }
}

/// For one pod.
fn request(driver: &mut Driver, status: Value) -> joiner_state::ObjectKey {
    let sets = json!([{"count": 1, "podTemplateRef": {"name": "worker"}}]);
    let spec = json!({"provisioningClassName": "best-effort-atomic-scale-up.autoscaling.x-k8s.io", "podSets": sets});
    driver.apply("v1", "PodTemplate", "worker", json!({}));
    let request = json!({"metadata": {"namespace": "default"}, "spec": spec, "status": status});
    driver.apply("autoscaling.x-k8s.io/v1", "ProvisioningRequest", "job", request);
    joiner_state::ObjectKey::new(Kind::ProvisioningRequest, "default", "job")
}

/// Takes over from a leader that launched these nodes for the only gang.
fn inherit(driver: &mut Driver, nodes: &[&str], conditions: &[&str]) {
    let gang = driver.snapshot().snapshot.gangs[0].clone();
    let annotation = json!({"version": 1, "gangs": {&*gang.uid: vec![1; gang.root.sets.len()]}}).to_string();
    nodes.iter().for_each(|name| node(driver, name, conditions, &annotation));
    take_over(driver);
}

fn take_over(driver: &mut Driver) {
    driver.view.leading_since = driver.view.now;
    driver.gangs.take_over(&driver.view, &mut driver.out);
}

/// Plans so much later, and returns the writes to claims that follow. No pool sells anything.
fn plan_after(driver: &mut Driver, seconds: i64) -> Vec<String> {
    note_plan_after(driver, seconds);
    writes_after_reads(driver)
}

fn note_plan_after(driver: &mut Driver, seconds: i64) {
    driver.pass(seconds);
    let PlanInput { snapshot, inputs } = driver.snapshot();
    let plan = joiner_planner::provision(&snapshot, &inputs);
    driver.steering.nominate(&driver.view, &mut driver.out, &snapshot, [], &plan.placements);
    driver.gangs.note_plan(&driver.view, &mut driver.out, &snapshot, &plan, &[]);
    driver.route_signals();
}

fn writes_after_reads(driver: &mut Driver) -> Vec<String> {
    for claim in Vec::from_iter(driver.gangs.rolled_back.keys().cloned()) {
        driver.gangs.note_pods_read(&driver.view, &mut driver.out, claim);
    }
    driver.route_signals();
    let mut all: Vec<_> = driver
        .view
        .index
        .claims()
        .flat_map(|claim| writes(driver.gangs.reconcile_claim(&driver.view, claim)))
        .collect();
    all.sort();
    all
}

fn answer(driver: &Driver) -> String {
    format!("{:?}", driver.gangs.records["job"].reply)
}

#[test]
fn a_new_leader_learns_a_booking_from_the_claims() {
    let mut driver = Driver::for_test();
    node(&mut driver, "a", UP, SAMPLE);
    node(&mut driver, "b", UP, "edited by hand");
    take_over(&mut driver);
    let record = &driver.gangs.records["job"].extras;
    assert_eq!(record.claims, ["a".into()].into());
    assert_eq!(record.booking, [[("a".into(), 2)].into(), BTreeMap::new()]);
}

#[test]
fn a_gang_of_each_kubernetes_api_is_rolled_back_when_a_failed_launch_cannot_be_made_good() {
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
    for (objects, memberships) in [
        (vec![("v1alpha1", "Workload", "job", workload)], [in_workload.clone(), in_workload]),
        flat("v1alpha2"),
        flat("v1alpha3"),
        flat("v1beta1"),
        (tree, [in_group("leader"), in_group("worker")]),
    ] {
        let (mut driver, api) = (Driver::for_test(), format!("{} {}", objects[0].0, objects[0].1));
        for (version, kind, name, object) in objects {
            driver.apply(&format!("scheduling.k8s.io/{version}"), kind, name, object);
        }
        ["job-0", "job-1"]
            .into_iter()
            .zip(memberships)
            .for_each(|(name, membership)| member(&mut driver, name, membership));
        inherit(&mut driver, &["launched", "sold-out"], STARTING);
        assert_eq!([plan_after(&mut driver, 0), plan_after(&mut driver, 60)], [NOTHING; 2], "{api}");

        driver.delete(Kind::NodeClaim, "sold-out");
        assert_eq!([plan_after(&mut driver, 0), plan_after(&mut driver, 4)], [NOTHING; 2], "{api}");
        assert_eq!(plan_after(&mut driver, 1), ["delete claim launched"], "{api}");
    }
}

#[test]
fn a_gang_that_never_binds_loses_its_unused_nodes_at_the_deadline_and_backs_off() {
    let mut driver = Driver::for_test();
    pair(&mut driver);
    inherit(&mut driver, &["a", "b", "shared"], UP);
    driver.apply("v1", "Pod", "other", json!({"spec": {"nodeName": "shared"}}));

    assert_eq!(plan_after(&mut driver, 299), NOTHING);
    assert!(driver.gangs.waiting_pods.contains("job-0"));
    assert_eq!(plan_after(&mut driver, 1), ["delete claim a", "delete claim b", "update claim shared"]);
    assert!(!driver.gangs.waiting_pods.contains("job-0"));

    let until = driver.view.now + SignedDuration::from_secs(60);
    assert_eq!(driver.snapshot().snapshot.gangs[0].obstacle, Some(GangObstacle::BackOff { until }));
    driver.set_time(until);
    assert_eq!(driver.snapshot().snapshot.gangs[0].obstacle, None);
}

#[test]
fn a_launch_is_rolled_back_if_its_group_is_deleted_before_its_pods() {
    let mut driver = Driver::for_test();
    pair(&mut driver);
    inherit(&mut driver, &["a", "b"], STARTING);
    assert_eq!(plan_after(&mut driver, 0), NOTHING);
    driver.delete(Kind::CoschedulingPodGroup, "job");
    assert_eq!(plan_after(&mut driver, 1), ["delete claim a", "delete claim b"]);
}

#[test]
fn time_with_no_leader_costs_a_request_no_nodes_and_nodes_that_are_rolled_back_are_not_promised() {
    let mut driver = Driver::for_test();
    request(&mut driver, json!({}));
    inherit(&mut driver, &["a"], UP);
    driver.pass(3600);
    take_over(&mut driver);
    assert_eq!(plan_after(&mut driver, 1), NOTHING);
    assert!(answer(&driver).contains("Provisioned { is_launched: true"), "{}", answer(&driver));

    // The answer could never be written.
    assert_eq!(plan_after(&mut driver, 300), ["delete claim a"]);
    assert!(!answer(&driver).contains("Provisioned"), "{}", answer(&driver));
}

#[test]
fn a_rollback_spares_a_node_on_which_the_read_finds_a_pod() {
    let mut driver = Driver::for_test();
    request(&mut driver, json!({}));
    inherit(&mut driver, &["a"], UP);
    note_plan_after(&mut driver, 1);
    note_plan_after(&mut driver, 300);
    let step = driver.gangs.reconcile_claim(&driver.view, driver.view.index.claim("a").unwrap());
    assert!(matches!(&step, Step::Run(command) if matches!(**command, Command::InOrder(_))));

    driver.apply("v1", "Pod", "late", json!({"spec": {"nodeName": "a"}}));
    assert!(!writes_after_reads(&mut driver).contains(&"delete claim a".into()));
    assert!(driver.view.leaving.is_empty());
}

#[test]
fn room_on_a_node_that_began_to_leave_during_the_plan_is_not_promised() {
    let mut driver = Driver::for_test();
    request(&mut driver, json!({}));
    node(&mut driver, "a", UP, "");
    let PlanInput { snapshot, inputs } = driver.snapshot();
    let plan = joiner_planner::provision(&snapshot, &inputs);
    for (is_leaving, expected) in [(false, "Provisioned"), (true, "Waiting")] {
        driver.view.leaving.extend(is_leaving.then(|| "a".into()));
        driver.gangs.note_plan(&driver.view, &mut driver.out, &snapshot, &plan, &[]);
        assert!(answer(&driver).contains(expected), "{}", answer(&driver));
    }
}

#[test]
fn a_request_that_no_pool_serves_fails_unless_a_busy_node_could_hold_it() {
    for (has_node, expected) in [(false, "Failed"), (true, "Waiting")] {
        let mut driver = Driver::for_test();
        request(&mut driver, json!({}));
        if has_node {
            node(&mut driver, "busy", UP, "");
            driver.apply("v1", "Pod", "other", json!({"spec": {"nodeName": "busy"}}));
        }
        for seconds in [0, 15] {
            driver.pass(seconds);
            let PlanInput { snapshot, inputs } = driver.snapshot();
            let mut plan = joiner_planner::provision(&snapshot, &inputs);
            let Err(refusal) = &mut plan.gangs[0].result else { panic!("there is no room") };
            let GangRefusal::NoRoom { why, .. } = Arc::make_mut(refusal) else { panic!("{refusal}") };
            *why = Unschedulable::Refused(vec![("pool".into(), Refusal::NoSingleType)]);
            driver.gangs.note_plan(&driver.view, &mut driver.out, &snapshot, &plan, &[]);
        }
        assert!(answer(&driver).contains(expected), "{}", answer(&driver));
    }
}

#[test]
fn a_booking_ends_ten_minutes_after_it_began() {
    let mut driver = Driver::for_test();
    let start = driver.view.now;
    let provisioned = json!({"type": "Provisioned", "status": "True", "lastTransitionTime": start});
    let key = request(&mut driver, json!({"conditions": [provisioned]}));
    let write = "patch ProvisioningRequest";
    for (seconds, has_ended) in [(599, false), (600, true)] {
        driver.set_time(start + SignedDuration::from_secs(seconds));
        assert_eq!(driver.writes(Job::ProvisioningRequest(key.clone())) == [write], has_ended);
        assert_eq!(driver.snapshot().snapshot.gangs.is_empty(), has_ended);
    }
}
