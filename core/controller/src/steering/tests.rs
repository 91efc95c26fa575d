//! The rules of cordons, holds, places and drains that depend on time, on a clock that the tests set.

use joiner_crds::condition::{DISRUPTION_REASON, REGISTERED};
use joiner_state::NodeCondition;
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

    /// Registers a claim's node of 4 CPUs, which has the claim's name, as its lifecycle would.
    fn register(&mut self, name: &str, is_ready: bool) {
        let claim = self.state.index.claim(name).cloned().unwrap_or_default();
        let mut node = self.state.index.node(name).map(|node| (**node).clone()).unwrap_or_else(|| {
            let mut node = NodeRecord { name: name.into(), ..NodeRecord::default() };
            register(&mut self.state, &claim, &mut node);
            node
        });
        let status = if is_ready { "True" } else { "False" };
        node.conditions = vec![NodeCondition { type_: "Ready".into(), status: status.into(), ..Default::default() }];
        self.write_node(&node);
    }

    fn write_node(&mut self, node: &NodeRecord) {
        let object = json!({
            "metadata": {"labels": {keys::REGISTERED: "true"}, "annotations": node.annotations},
            "spec": {"providerID": node.name, "taints": node.taints, "unschedulable": node.cordoned},
            "status": {"conditions": node.conditions, "allocatable": {"cpu": "4", "pods": "10"}},
        });
        self.apply("v1", "Node", &node.name, object);
        let stages = &UP[..2 + usize::from(node.is_ready() && !node.cordoned)];
        if self.state.index.claim(&node.name).is_none_or(|claim| !claim.is_true(stages[stages.len() - 1])) {
            self.claim(&node.name, stages, json!({}));
        }
    }

    fn tolerate(&mut self, pod: &str, claim: &str) {
        let toleration = json!({"key": keys::HELD_TAINT, "value": claim, "effect": "NoSchedule"});
        self.pod(pod, json!({"spec": {"tolerations": [toleration]}}));
    }

    /// What keeps pods off the node.
    fn gate(&self, node: &str) -> &'static str {
        let node = self.state.index.node(node).unwrap();
        match (node.cordoned, has_taint(node, keys::HELD_TAINT)) {
            (true, _) => "cordon",
            (_, true) => "hold",
            _ => "none",
        }
    }

    fn daemon_set(&mut self, name: &str) {
        self.apply("apps/v1", "DaemonSet", name, json!({"spec": {"template": {"spec": {"containers": []}}}}));
        self.state.refresh();
    }

    fn daemon_pod(&mut self, set: &str, name: &str, mut pod: Value) {
        let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": set, "uid": set, "controller": true});
        pod["metadata"]["ownerReferences"] = json!([owner]);
        self.apply("v1", "Pod", name, pod);
    }

    /// Has a move delete the claim of this node.
    fn drain(&mut self, node: &str) {
        let deleted = json!({"metadata": {"deletionTimestamp": self.state.now}});
        self.claim(node, &[LAUNCHED, REGISTERED, INITIALIZED, DISRUPTION_REASON], deleted);
    }

    /// Which of these pods may be evicted, once all that is due has been done.
    fn evictable<'a>(&mut self, pods: &[&'a str]) -> Vec<&'a str> {
        let mut free = Vec::new();
        for _ in 0..3 {
            let records = pods.iter().map(|pod| (*pod, self.state.index.pod(pod).unwrap().clone())).collect::<Vec<_>>();
            free = records
                .into_iter()
                .filter(|(_, it)| delay_eviction(&mut self.state, it).is_none())
                .map(|it| it.0)
                .collect();
            drop(advance_groups(&mut self.state));
            self.wait(0);
        }
        free
    }

    fn avoided(&self) -> Vec<&str> {
        self.state.index.nodes().filter(|node| has_taint(node, keys::AVOID_TAINT)).map(|node| &*node.name).collect()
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

    /// Reviews and writes the nodes now, and after each second.
    fn wait(&mut self, seconds: u32) {
        for second in 0..=seconds {
            self.state.now += SignedDuration::from_secs((second > 0).into());
            drop(review(&mut self.state));
            for old in self.state.index.nodes().cloned().collect::<Vec<_>>() {
                let (new, _) = corrected(&mut self.state, &old);
                if new != *old {
                    self.write_node(&new);
                }
            }
        }
    }

    fn holds(&self) -> [bool; 2] {
        ["x", "y"].map(|claim| holds::taint_for(&self.state, claim).is_some())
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
async fn a_hold_ends_30_seconds_after_the_last_progress_once_ready_and_5_minutes_after_it_began() {
    let mut rig = launched(&["a1", "a2", "b1"]);
    rig.plan(&[("a1", "x"), ("a2", "x"), ("b1", "y")]);
    [("a1", "x"), ("a2", "x"), ("b1", "y")].into_iter().for_each(|(pod, claim)| rig.tolerate(pod, claim));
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

    let mut ranked = launched(&["b1"]);
    ranked.bind("c1", "elsewhere");
    ranked.pod("a1", json!({"spec": {"priority": 1}}));
    ranked.plan(&[("a1", "x"), ("b1", "y")]);
    assert_eq!(ranked.holds(), [false, true]);

    let mut bare = launched(&["b1"]);
    bare.apply("v1", "Pod", "bare", json!({}));
    bare.plan(&[("bare", "x"), ("b1", "y")]);
    assert_eq!(bare.holds(), [false, true]);
}

#[tokio::test]
async fn a_cordon_becomes_a_hold_once_the_daemons_are_bound_and_the_pods_have_their_tolerations() {
    let mut rig = launched(&["a1", "b1"]);
    rig.daemon_set("logs");
    rig.plan(&[("a1", "x"), ("b1", "y")]);
    ["x", "y"].into_iter().for_each(|node| rig.register(node, false));
    rig.wait(3600);
    ["x", "y"].into_iter().for_each(|node| rig.register(node, true));
    rig.tolerate("a1", "x");
    rig.daemon_pod("logs", "logs-y", json!({"spec": {"nodeName": "y"}}));
    rig.wait(1);
    assert_eq!([rig.gate("x"), rig.gate("y")], ["cordon", "cordon"]);
    rig.tolerate("b1", "y");
    rig.daemon_pod("logs", "logs-x", json!({"spec": {"nodeName": "x"}}));
    rig.wait(0);
    assert_eq!([rig.gate("x"), rig.gate("y")], ["hold", "hold"]);
    rig.bind("a1", "x");
    rig.wait(0);
    assert_eq!([rig.gate("x"), rig.gate("y")], ["none", "hold"]);
}

#[tokio::test]
async fn a_daemon_that_does_not_come_is_waited_for_briefly_unless_the_scheduler_has_not_tried_it() {
    let refused = json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False"}]}});
    for (pod, seconds) in [(refused, 10), (json!({}), 300)] {
        let mut rig = launched(&[]);
        rig.daemon_set("logs");
        rig.daemon_pod("logs", "logs-x", pod);
        rig.register("x", true);
        rig.wait(seconds - 1);
        assert_eq!(rig.gate("x"), "cordon");
        rig.wait(1);
        assert_eq!(rig.gate("x"), "none");
    }
}

#[tokio::test]
async fn a_node_that_is_not_ready_is_opened_after_two_minutes_to_a_pod_that_tolerates_that() {
    let refused = json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]});
    for (effect, gate) in [("NoExecute", "cordon"), ("NoSchedule", "none")] {
        let mut rig = launched(&[]);
        rig.daemon_set("logs");
        let tolerations = json!([{"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": effect}]);
        rig.pod("a1", json!({"spec": {"tolerations": tolerations}, "status": refused}));
        rig.register("x", false);
        rig.wait(119);
        assert_eq!(rig.gate("x"), "cordon");
        rig.wait(1);
        assert_eq!(rig.gate("x"), gate);
    }
}

#[tokio::test]
async fn a_persons_cordon_is_never_lifted() {
    let mut rig = launched(&[]);
    rig.daemon_set("logs");
    rig.register("x", false);
    for is_cordoned in [false, true] {
        let node = NodeRecord { cordoned: is_cordoned, ..(**rig.state.index.node("x").unwrap()).clone() };
        rig.write_node(&node);
        rig.wait(0);
    }
    rig.register("x", true);
    rig.wait(600);
    assert_eq!(rig.gate("x"), "cordon");
}

#[tokio::test]
async fn a_new_leader_lifts_a_hold_that_no_waiting_pod_tolerates() {
    let mut rig = launched(&["a1"]);
    rig.tolerate("a1", "x");
    for name in ["x", "y"] {
        let taint = Taint {
            key: keys::HELD_TAINT.into(),
            value: Some(name.into()),
            effect: "NoSchedule".into(),
            ..Taint::default()
        };
        rig.register(name, true);
        rig.write_node(&NodeRecord { taints: vec![taint], ..(**rig.state.index.node(name).unwrap()).clone() });
    }
    take_over(&mut rig.state);
    rig.wait(0);
    assert_eq!([rig.gate("x"), rig.gate("y")], ["hold", "none"]);
}

/// `a1` and `b1` run on `old`, which a move has deleted. They are planned for `x` and `y`.
fn draining() -> Rig {
    let mut rig = launched(&[]);
    rig.register("old", true);
    ["a1", "b1"].into_iter().for_each(|pod| rig.bind(pod, "old"));
    rig.drain("old");
    rig.plan(&[("a1", "x"), ("b1", "y")]);
    rig
}

#[tokio::test]
async fn a_move_holds_no_node_and_evicts_to_one_ready_node_at_a_time() {
    let mut rig = draining();
    assert_eq!((rig.holds(), rig.evictable(&["a1", "b1"])), ([false, false], vec![]));
    ["x", "y", "bystander"].into_iter().for_each(|node| rig.register(node, true));
    assert_eq!(rig.evictable(&["a1", "b1"]), ["a1"]);
    assert_eq!(rig.avoided(), ["bystander", "y"]);

    rig.pod("a1", json!({"metadata": {"deletionTimestamp": rig.state.now}, "spec": {"nodeName": "old"}}));
    rig.pod("a2", json!({}));
    assert_eq!((rig.evictable(&["b1"]), rig.patched().await), (vec![], vec![]));
    rig.bind("a2", "x");
    assert_eq!(rig.evictable(&["b1"]), ["b1"]);
    assert_eq!(rig.avoided(), ["bystander", "x"]);

    rig.pod("b1", json!({"metadata": {"deletionTimestamp": rig.state.now}, "spec": {"nodeName": "old"}}));
    rig.bind("b2", "y");
    rig.evictable(&[]);
    assert_eq!(rig.avoided(), [""; 0]);
}

#[tokio::test]
async fn a_pod_whose_room_was_taken_stays_until_it_has_another_place_or_ten_minutes_have_passed() {
    let mut rig = draining();
    ["x", "y"].into_iter().for_each(|node| rig.register(node, true));
    rig.bind("d1", "x");
    assert!(rig.evictable(&["a1"]).is_empty() && !rig.state.steering.has_place("a1"));
    rig.wait(599);
    assert!(rig.evictable(&["a1"]).is_empty());
    rig.wait(1);
    assert_eq!(rig.evictable(&["a1"]), ["a1"]);
}

#[tokio::test]
async fn a_pod_stays_if_its_destination_has_been_tainted() {
    let mut rig = draining();
    rig.register("x", true);
    let key = "node.kubernetes.io/disk-pressure".into();
    let taints = vec![Taint { key, effect: "NoSchedule".into(), ..Taint::default() }];
    rig.write_node(&NodeRecord { taints, ..(**rig.state.index.node("x").unwrap()).clone() });
    assert!(rig.evictable(&["a1"]).is_empty() && !rig.state.steering.has_place("a1"));
}

#[tokio::test]
async fn a_daemon_is_awaited_for_two_minutes_or_for_as_long_as_it_is_ready_on_the_old_node() {
    let ready_on =
        |node| json!({"spec": {"nodeName": node}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    let mut rig = draining();
    rig.register("x", true);
    rig.daemon_set("logs");
    let is_awaited = |rig: &mut Rig| awaited_daemon(&mut rig.state, &"x".into(), &["old".into()]).is_some();
    rig.wait(119);
    assert!(is_awaited(&mut rig) && rig.evictable(&["a1"]).is_empty());
    rig.wait(1);
    assert!(!is_awaited(&mut rig));
    rig.daemon_pod("logs", "logs-old", ready_on("old"));
    assert!(is_awaited(&mut rig));
    rig.daemon_pod("logs", "logs-x", ready_on("x"));
    assert!(!is_awaited(&mut rig));
}

#[tokio::test]
async fn a_forced_drain_lifts_the_holds_in_its_way_before_it_evicts() {
    let mut rig = launched(&["a1", "b1"]);
    rig.register("old", true);
    rig.bind("c1", "old");
    rig.plan(&[("a1", "x"), ("b1", "y")]);
    [("a1", "x"), ("b1", "y")].into_iter().for_each(|(pod, claim)| rig.tolerate(pod, claim));
    rig.register("x", true);
    let record = rig.state.index.pod("c1").unwrap().clone();
    assert_eq!((rig.gate("x"), delay_eviction(&mut rig.state, &record).is_some()), ("hold", true));
    rig.wait(0);
    assert_eq!((rig.gate("x"), delay_eviction(&mut rig.state, &record)), ("none", None));
}

#[tokio::test]
async fn a_pod_whose_room_a_stranger_took_is_planned_again_at_once_and_one_that_had_room_backs_off() {
    let mut rig = launched(&["c1", "c2", "b1"]);
    ["x", "y"].into_iter().for_each(|claim| rig.register(claim, false));
    rig.plan(&[("c1", "x"), ("b1", "y")]);
    rig.wait(600);
    ["x", "y"].into_iter().for_each(|claim| rig.register(claim, true));
    rig.bind("d1", "x");
    let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    rig.pod("b1", json!({"status": {"conditions": [refusal]}}));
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
async fn a_pod_that_keeps_away_from_a_running_node_with_room_is_planned_for_a_new_one() {
    let mut rig = launched(&[]);
    rig.register("x", true);
    rig.wait(60);
    let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    rig.pod("a1", json!({"status": {"conditions": [refusal]}}));
    let mut may_go_there = Vec::new();
    for round in 0..6 {
        // Until then the scheduler may simply be down.
        if round == 3 {
            rig.wait(600);
        }
        rig.plan(&[("a1", "x")]);
        rig.wait(21);
        let (snapshot, _) = rig.state.snapshot();
        let node = snapshot.nodes.iter().find(|node| &*node.name == "x").unwrap();
        may_go_there.push(could_run(&snapshot.pending[0].shape, node));
    }
    assert_eq!(may_go_there, [true, true, true, true, true, false]);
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
