//! The deadlines, which take minutes.

use joiner_model::{Plan, SignedDuration};
use serde_json::json;

use super::*;
use crate::rig::Rig;

/// As the first release wrote it.
const SAMPLE: &str = r#"{"version":1,"gangs":{"job":[2,0]}}"#;

fn node(rig: &mut Rig, name: &str, mark: &str) {
    let up = ["Launched", "Registered", "Initialized"];
    rig.claim(name, &up, json!({"metadata": {"annotations": {ANNOTATION: mark}}}));
    rig.apply("v1", "Node", name, json!({"spec": {"providerID": name}}));
}

/// Runs a round that plans nothing, and returns the writes to the claim that follow.
async fn round(rig: &mut Rig, claim: &str) -> Vec<String> {
    let (snapshot, _) = rig.state.snapshot();
    note_plan(&mut rig.state, &snapshot, &Plan::default(), &[]);
    rig.first_writes(reconcile_claim(&rig.state, rig.state.index.claim(claim).unwrap())).await
}

#[tokio::test]
async fn a_new_leader_learns_a_booking_from_the_claims() {
    let mut rig = Rig::new();
    node(&mut rig, "a", SAMPLE);
    node(&mut rig, "b", "edited by hand");
    take_over(&mut rig.state);
    let record = &rig.state.gangs.records["job"];
    assert_eq!(record.claims, ["a".into()].into());
    assert_eq!(record.booking, [[("a".into(), 2)].into(), BTreeMap::new()]);
}

#[tokio::test]
async fn a_gang_that_never_binds_loses_its_unused_nodes_at_the_deadline_and_backs_off() {
    let mut rig = Rig::new();
    let start = rig.state.now;
    rig.apply("scheduling.x-k8s.io/v1alpha1", "PodGroup", "job", json!({"spec": {"minMember": 2}}));
    let status = json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]});
    for name in ["job-0", "job-1"] {
        let metadata = json!({"labels": {"scheduling.x-k8s.io/pod-group": "job"}});
        rig.apply("v1", "Pod", name, json!({"metadata": metadata, "status": status}));
    }
    let uid = rig.state.snapshot().0.gangs[0].uid.clone();
    let mark = json!({"version": 1, "gangs": {&*uid: []}}).to_string();
    ["idle", "shared"].into_iter().for_each(|name| node(&mut rig, name, &mark));
    rig.apply("v1", "Pod", "stranger", json!({"spec": {"nodeName": "shared"}}));
    take_over(&mut rig.state);

    rig.state.now = start + SignedDuration::from_secs(299);
    assert!(round(&mut rig, "idle").await.is_empty());
    assert!(rig.state.gangs.awaits("job-0") && rig.state.gangs.needs_rounds());
    rig.state.now = start + SignedDuration::from_secs(300);
    assert_eq!(round(&mut rig, "idle").await, ["DELETE /apis/karpenter.sh/v1/nodeclaims/idle"]);
    assert_eq!(round(&mut rig, "shared").await, ["PATCH /apis/karpenter.sh/v1/nodeclaims/shared"]);
    assert!(!rig.state.gangs.awaits("job-0"));

    let until = start + SignedDuration::from_secs(360);
    assert_eq!(rig.state.snapshot().0.gangs[0].obstacle, Some(GangObstacle::BackOff { until }));
    rig.state.now = until;
    assert_eq!(rig.state.snapshot().0.gangs[0].obstacle, None);
}

#[tokio::test]
async fn a_booking_ends_ten_minutes_after_it_began() {
    let mut rig = Rig::new();
    let start = rig.state.now;
    let sets = json!([{"count": 1, "podTemplateRef": {"name": "worker"}}]);
    let spec = json!({"provisioningClassName": "check-capacity.autoscaling.x-k8s.io", "podSets": sets});
    let status = json!({"conditions": [{"type": "Provisioned", "status": "True", "lastTransitionTime": start}]});
    rig.apply("autoscaling.x-k8s.io/v1", "ProvisioningRequest", "job", json!({"spec": spec, "status": status}));
    let key = joiner_state::Key::new(Kind::ProvisioningRequest, "default", "job");
    let write = "PATCH /apis/autoscaling.x-k8s.io/v1/namespaces/default/provisioningrequests/job/status";
    for (seconds, has_ended) in [(599, false), (600, true)] {
        rig.state.now = start + SignedDuration::from_secs(seconds);
        assert_eq!(rig.first_writes(reconcile_request(&rig.state, &key)).await == [write], has_ended);
        assert_eq!(rig.state.snapshot().0.gangs.is_empty(), has_ended);
    }
}
