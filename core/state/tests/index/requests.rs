//! ProvisioningRequests as gangs.

use joiner_model::{GangObstacle, Snapshot, Supply, keys, labels};
use joiner_state::Kind;

use crate::fixture::*;

const ATOMIC: &str = "provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io";
const CONSUMES: &str = "annotations: {autoscaling.x-k8s.io/consume-provisioning-request: job}";

fn cpus(count: u32) -> String {
    format!("containers: [{{resources: {{limits: {{cpu: {count}}}}}}}]")
}

/// One leader of 1 CPU, and workers of 2.
fn ask(cluster: &mut Cluster, workers: i64, status: &str) {
    let zonal = "metadata: {annotations: {kueue.x-k8s.io/podset-required-topology: topology.kubernetes.io/zone}}";
    cluster.apply(Kind::PodTemplate, "leader", &format!("template: {{spec: {{{}}}}}", cpus(1)));
    cluster.apply(Kind::PodTemplate, "worker", &format!("template: {{{zonal}, spec: {{{}}}}}", cpus(2)));
    let sets = format!(
        "[{{count: 1, podTemplateRef: {{name: leader}}}}, {{count: {workers}, podTemplateRef: {{name: worker}}}}]"
    );
    let object = format!("metadata: {{creationTimestamp: '{START}'}}, spec: {{{ATOMIC}, podSets: {sets}}}");
    cluster.apply(Kind::ProvisioningRequest, "job", &format!("{object}, status: {{{status}}}"));
}

fn snapshot(cluster: &mut Cluster) -> Snapshot {
    cluster.index.snapshot(cluster.now, &cluster.context)
}

fn sets(snapshot: &Snapshot) -> Vec<(u32, i64)> {
    snapshot.gangs[0].root.sets.iter().map(|set| (set.count, set.template.shape.requests.get("cpu"))).collect()
}

#[test]
fn each_consumer_cancels_one_virtual_pod_and_is_no_demand_until_the_booking_ends() {
    let mut cluster = Cluster::new();
    let provisioned = format!("{{type: Provisioned, status: 'True', lastTransitionTime: '{START}'}}");
    ask(&mut cluster, 2, &format!("conditions: [{provisioned}], provisioningClassDetails: {{{}: b}}", keys::ZONE));
    let booked = snapshot(&mut cluster);
    assert_eq!((booked.gangs[0].supply, sets(&booked)), (Supply::Booked, vec![(1, 1000), (2, 2000)]));
    assert_eq!(booked.gangs[0].root.domain, labels([(keys::ZONE, "b")]));

    let worker = |created| format!("metadata: {{{CONSUMES}, creationTimestamp: '{created}'}}, spec: {{{}}}", cpus(2));
    cluster.bound("placed", "node", &worker(START));
    cluster.bound("of-an-earlier-attempt", "node", &worker(LONG_AGO));
    for name in ["one", "two", "zone-too-many", "elsewhere/stranger"] {
        cluster.pending(name, &worker(START));
    }
    let booked = snapshot(&mut cluster);
    assert_eq!(sets(&booked), [(1, 1000), (1, 2000)]);
    assert_eq!(Vec::from_iter(booked.pending.iter().map(|pod| &*pod.name)), ["stranger", "zone-too-many"]);

    cluster.wait(10);
    let expired = snapshot(&mut cluster);
    assert_eq!((expired.gangs.len(), expired.pending.len()), (0, 4));
}

#[test]
fn a_pod_that_waited_behind_a_gate_consumes_a_request_that_is_younger_than_itself() {
    let mut cluster = Cluster::new();
    ask(&mut cluster, 2, "");
    let worker = format!("metadata: {{{CONSUMES}, creationTimestamp: '{LONG_AGO}'}}, spec: {{{}}}", cpus(2));
    for (name, bound) in [("ungated", START), ("of-an-earlier-attempt", LONG_AGO)] {
        let scheduled = format!("{{type: PodScheduled, status: 'True', lastTransitionTime: '{bound}'}}");
        cluster.bound(name, "node", &format!("{worker}, status: {{conditions: [{scheduled}]}}"));
    }
    assert_eq!(sets(&snapshot(&mut cluster)), [(1, 1000), (1, 2000)]);
}

#[test]
fn a_request_that_cannot_be_used_says_why_and_stands_for_no_pods() {
    let mut cluster = Cluster::new();
    let mut obstacle = |workers, has_template: bool| {
        ask(&mut cluster, workers, "");
        if !has_template {
            cluster.delete(Kind::PodTemplate, "worker");
            cluster.apply(Kind::PodTemplate, "elsewhere/worker", "template: {}");
        }
        let gang = snapshot(&mut cluster).gangs.remove(0);
        assert_eq!(gang.root.virtual_count(), 0);
        gang.obstacle.as_ref().map(GangObstacle::to_string).unwrap()
    };
    assert_eq!(obstacle(2_147_483_647, true), "asks for 2147483648 pods, and at most 100000 can be planned");
    assert_eq!(obstacle(-1, true), "has a mistake: spec.podSets[1].count must be 1 or more");
    assert!(obstacle(1, false).ends_with("names PodTemplate default/worker, which does not exist"));
}

#[test]
fn a_job_in_the_same_files_as_its_request_is_not_counted_twice() {
    let mut cluster = Cluster::from_files();
    ask(&mut cluster, 2, "");
    let template = format!("template: {{metadata: {{{CONSUMES}}}, spec: {{{}}}}}", cpus(2));
    cluster.apply(Kind::Job, "job", &format!("spec: {{parallelism: 3, {template}}}"));
    cluster.index.finish_input().unwrap();
    let open = snapshot(&mut cluster);
    assert_eq!((open.gangs[0].supply, open.gangs[0].root.virtual_count(), open.pending.len()), (Supply::Launch, 3, 0));
}
