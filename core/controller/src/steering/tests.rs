//! The rules of holds and places that depend on time, on a clock that the tests set.

use joiner_crds::condition::REGISTERED;
use serde_json::{Value, json};

use super::*;
use crate::rig::Rig;

const UP: [&str; 3] = [LAUNCHED, REGISTERED, INITIALIZED];

impl Rig {
    /// The first letter of its name is its owner's, and decides its size: `a` is 1 CPU, `b` 2, and so on.
    fn pod(&mut self, name: &str, mut pod: Value) {
        let (owner, cpus) = (&name[..1], name.as_bytes()[0] - b'a' + 1);
        pod["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": owner, "controller": true}]);
        pod["spec"]["containers"] = json!([{"name": "main", "resources": {"requests": {"cpu": cpus.to_string()}}}]);
        self.apply("v1", "Pod", name, pod);
    }

    fn bind(&mut self, pod: &str, node: &str) {
        self.pod(pod, json!({"spec": {"nodeName": node}}));
    }

    /// Registers a claim's node of 4 CPUs, which has the claim's name, with the hold that it is due.
    fn register(&mut self, name: &str, is_ready: bool) {
        let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
        let node = json!({
            "metadata": {"labels": {keys::REGISTERED: "true"}},
            "spec": {"providerID": name, "taints": Vec::from_iter(hold_for(&self.state, name))},
            "status": {"conditions": [ready], "allocatable": {"cpu": "4", "pods": "10"}},
        });
        self.apply("v1", "Node", name, node);
        self.claim(name, &UP[..2 + usize::from(is_ready)], json!({}));
    }

    /// Sends each pod to the claim beside it, as one plan.
    fn plan(&mut self, places: &[(&str, &str)]) {
        let placement = |(pod, node): &(&str, &str)| {
            let pod = self.state.index.pod(pod).unwrap().pod.clone();
            Placement { node: (*node).into(), pods: vec![Assignment { pod, turn: 0 }] }
        };
        let placements: Vec<_> = places.iter().map(placement).collect();
        let (snapshot, _) = self.state.snapshot();
        assign(&mut self.state, &snapshot, [], &placements);
    }

    /// Reviews now, and after each second.
    fn wait(&mut self, seconds: u32) {
        for second in 0..=seconds {
            self.state.now += SignedDuration::from_secs((second > 0).into());
            drop(review(&mut self.state));
        }
    }

    fn holds(&self) -> [bool; 2] {
        ["x", "y"].map(|claim| hold_for(&self.state, claim).is_some())
    }

    async fn patched(&mut self) -> Vec<String> {
        let step = send_tolerations(&mut self.state);
        let writes = self.first_writes(step).await;
        writes.iter().map(|write| write.replace("PATCH /api/v1/namespaces/default/pods/", "")).collect()
    }
}

/// Claims `x` and `y` have launched, and the pods are pending.
fn launched(pods: &[&str]) -> Rig {
    let mut rig = Rig::new();
    ["x", "y"].into_iter().for_each(|claim| rig.claim(claim, &[LAUNCHED], json!({})));
    pods.iter().for_each(|pod| rig.pod(pod, json!({})));
    rig
}

#[tokio::test]
async fn a_hold_ends_30_seconds_after_the_last_progress_once_ready_and_5_minutes_after_registration() {
    let mut rig = launched(&["a1", "a2", "b1"]);
    rig.plan(&[("a1", "x"), ("a2", "x"), ("b1", "y")]);
    rig.register("y", false);
    rig.wait(100);
    rig.register("x", true);
    rig.wait(20);
    rig.bind("a1", "x");
    rig.wait(29);
    assert_eq!(rig.holds(), [true, true]);
    rig.wait(1);
    assert_eq!(rig.holds(), [false, true]);
    rig.wait(149);
    assert_eq!(rig.holds(), [false, true]);
    rig.wait(1);
    assert_eq!(rig.holds(), [false, false]);
}

#[tokio::test]
async fn pods_are_patched_when_their_node_has_launched_and_only_once() {
    let mut rig = launched(&["a1", "b1"]);
    ["x", "y"].into_iter().for_each(|claim| rig.claim(claim, &[], json!({})));
    rig.plan(&[("a1", "x"), ("b1", "y")]);
    rig.wait(5);
    assert_eq!(rig.patched().await, [""; 0]);
    rig.claim("y", &[LAUNCHED], json!({}));
    assert_eq!(rig.patched().await, ["b1"]);
    rig.register("x", false);
    rig.register("y", true);
    rig.wait(0);
    rig.pod("a2", json!({}));
    rig.plan(&[("a2", "y")]);
    assert_eq!(rig.patched().await, ["a1", "a2"]);
}

#[tokio::test]
async fn no_node_is_held_where_that_is_needless_or_would_lock_a_pod_out() {
    let mut alike = launched(&["a1", "a2"]);
    alike.plan(&[("a1", "x"), ("a2", "y")]);
    assert_eq!(alike.holds(), [false, false]);

    let mut worn = launched(&["b1"]);
    let tolerations =
        ["p", "q", "r"].map(|claim| json!({"key": keys::HELD_TAINT, "value": claim, "effect": "NoSchedule"}));
    worn.pod("a1", json!({"spec": {"tolerations": tolerations}}));
    worn.plan(&[("a1", "x"), ("b1", "y")]);
    assert_eq!(worn.holds(), [false, true]);

    let mut starting = launched(&["a1", "b1"]);
    starting.claim("y", &[LAUNCHED], json!({"spec": {"startupTaints": [{"key": "cni", "effect": "NoSchedule"}]}}));
    let pod = json!({"containers": [], "tolerations": [{"key": "cni", "operator": "Exists"}]});
    starting.apply("apps/v1", "DaemonSet", "cni", json!({"spec": {"template": {"spec": pod}}}));
    starting.plan(&[("a1", "x"), ("b1", "y")]);
    assert_eq!(starting.holds(), [true, false]);
}

#[tokio::test]
async fn a_moves_holds_wait_for_the_drain_and_its_places_pass_to_successors_or_end_with_a_rollback() {
    let mut rig = launched(&[]);
    for (node, pod) in [("old", "a1"), ("spared", "b1")] {
        rig.register(node, true);
        rig.bind(pod, node);
        rig.state.extras(node).leaving = true;
    }
    rig.plan(&[("a1", "x"), ("b1", "y")]);
    ["x", "y"].into_iter().for_each(|claim| rig.register(claim, true));
    rig.wait(120);
    assert_eq!((rig.holds(), rig.patched().await.len()), ([true, true], 0));

    let deleted = json!({"metadata": {"deletionTimestamp": rig.state.now}, "spec": {"nodeName": "old"}});
    rig.pod("a1", deleted);
    rig.pod("a2", json!({}));
    assert_eq!(rig.patched().await, ["a2"]);
    rig.state.extras("spared").leaving = false;
    rig.wait(0);
    assert_eq!(["a1", "a2", "b1"].map(|pod| rig.state.steering.has_place(pod)), [false, true, false]);
}

#[tokio::test]
async fn a_pod_whose_room_a_stranger_took_is_planned_again_at_once_and_one_that_had_room_backs_off() {
    let mut rig = launched(&["c1", "c2", "b1"]);
    ["x", "y"].into_iter().for_each(|claim| rig.register(claim, false));
    rig.plan(&[("c1", "x"), ("b1", "y")]);
    rig.wait(600);
    ["x", "y"].into_iter().for_each(|claim| rig.register(claim, true));
    rig.bind("d1", "x");
    let standing = |rig: &Rig, pod: &str| {
        let workload = Workload::of(&rig.state.index.pod(pod).unwrap().pod);
        (rig.state.steering.has_place(pod), rig.state.steering.back_offs.active(&workload, rig.state.now).is_some())
    };
    rig.wait(19);
    assert_eq!([standing(&rig, "c1"), standing(&rig, "b1")], [(false, false), (true, false)]);
    rig.wait(1);
    assert_eq!(standing(&rig, "b1"), (false, true));
}

#[tokio::test]
async fn the_place_of_an_evicted_pod_stays_taken_until_its_successor_comes() {
    let mut rig = launched(&[]);
    ["x", "y"].into_iter().for_each(|node| rig.register(node, true));
    rig.bind("a1", "x");
    rig.state.extras("x").leaving = true;
    rig.plan(&[("a1", "y")]);
    let gone = json!({"metadata": {"name": "a1", "namespace": "default", "uid": "a1", "resourceVersion": "99"}});
    let deletion = kube::runtime::watcher::Event::Delete(serde_json::from_str(&gone.to_string()).unwrap());
    rig.state.observe(joiner_state::Kind::Pod, deletion);
    assert!(rig.state.index.pod("a1").is_none());

    let (snapshot, _) = rig.state.snapshot();
    let awaited = snapshot.nodes.iter().flat_map(|node| node.expected.iter().map(|pod| (&*node.name, &*pod.name)));
    assert_eq!(awaited.collect::<Vec<_>>(), [("y", "a1")]);
}
