//! The rules of cordons, holds, nominations and drains that depend on time, on a clock that the tests set.

use joiner_crds::condition::{DISRUPTION_REASON, INITIALIZED, REGISTERED};
use joiner_state::NodeCondition;
use serde_json::{Value, json};

use super::*;
use crate::daemons::awaited_daemon;
use crate::driver::Driver;
use crate::fit::could_run;

const UP: [&str; 3] = [LAUNCHED, REGISTERED, INITIALIZED];

impl Driver {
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
        let claim = self.view.index.claim(name).cloned().unwrap_or_default();
        let mut node = self.view.index.node(name).map(|node| (**node).clone()).unwrap_or_else(|| {
            let mut node = NodeRecord { name: name.into(), ..NodeRecord::default() };
            self.steering.register(&self.view, &mut self.out, &claim, &mut node);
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
        if self.view.index.claim(&node.name).is_none_or(|claim| !claim.is_true(stages[stages.len() - 1])) {
            self.claim(&node.name, stages, json!({}));
        }
    }

    fn tolerate(&mut self, pod: &str, claim: &str) {
        let toleration = json!({"key": keys::HELD_TAINT, "value": claim, "effect": "NoSchedule"});
        self.pod(pod, json!({"spec": {"tolerations": [toleration]}}));
    }

    /// What keeps pods off the node.
    fn barrier(&self, node: &str) -> &'static str {
        let node = self.view.index.node(node).unwrap();
        match (node.cordoned, has_taint(node, keys::HELD_TAINT)) {
            (true, _) => "cordon",
            (_, true) => "hold",
            _ => "none",
        }
    }

    fn daemon_set(&mut self, name: &str) {
        self.apply("apps/v1", "DaemonSet", name, json!({"spec": {"template": {"spec": {"containers": []}}}}));
        self.take_snapshot();
    }

    fn daemon_pod(&mut self, set: &str, name: &str, mut pod: Value) {
        let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": set, "uid": set, "controller": true});
        pod["metadata"]["ownerReferences"] = json!([owner]);
        self.apply("v1", "Pod", name, pod);
    }

    /// Has a move delete the claim of this node.
    fn drain(&mut self, node: &str) {
        let deleted = json!({"metadata": {"deletionTimestamp": self.view.now}});
        self.claim(node, &[LAUNCHED, REGISTERED, INITIALIZED, DISRUPTION_REASON], deleted);
    }

    fn delay_eviction(&mut self, pod: &PodRecord) -> Option<Timestamp> {
        self.steering.delay_eviction(&self.view, &mut self.out, pod)
    }

    /// Which of these pods may be evicted, once all that is due has been done.
    fn evictable<'a>(&mut self, pods: &[&'a str]) -> Vec<&'a str> {
        let mut free = Vec::new();
        for _ in 0..3 {
            let records = pods.iter().map(|pod| (*pod, self.view.index.pod(pod).unwrap().clone())).collect::<Vec<_>>();
            free = records.into_iter().filter(|(_, it)| self.delay_eviction(it).is_none()).map(|it| it.0).collect();
            drop(self.step(&Job::EvictionGroups));
            self.wait(0);
        }
        free
    }

    fn avoided(&self) -> Vec<&str> {
        self.view.index.nodes().filter(|node| has_taint(node, keys::AVOID_TAINT)).map(|node| &*node.name).collect()
    }

    /// Sends each pod to the claim beside it, as one plan.
    fn plan(&mut self, pairs: &[(&str, &str)]) {
        let placement = |(pod, node): &(&str, &str)| {
            let pod = self.view.index.pod(pod).unwrap().pod.clone();
            Placement { node: (*node).into(), pods: vec![Assignment { pod, turn: 0 }] }
        };
        let placements: Vec<_> = pairs.iter().map(placement).collect();
        let snapshot = self.snapshot().snapshot;
        self.steering.nominate(&self.view, &mut self.out, &snapshot, [], &placements);
    }

    /// Reviews and writes the nodes now, and after each second.
    fn wait(&mut self, seconds: u32) {
        for second in 0..=seconds {
            self.pass((second > 0).into());
            drop(self.step(&Job::ReviewNominations));
            for old in self.view.index.nodes().cloned().collect::<Vec<_>>() {
                let (new, _) = self.steering.corrected_node(&self.view, &mut self.out, &old);
                if new != *old {
                    self.write_node(&new);
                }
            }
        }
    }

    fn holds(&self) -> [bool; 2] {
        ["x", "y"].map(|claim| self.steering.hold_taint(claim).is_some())
    }

    fn patched(&mut self) -> Vec<String> {
        self.writes(Job::Tolerations).iter().map(|write| write.replace("tolerate ", "")).collect()
    }
}

/// Claims `x` and `y` have launched, and the pods are pending.
fn launched(pods: &[&str]) -> Driver {
    let mut driver = Driver::for_test();
    ["x", "y"].into_iter().for_each(|claim| _ = driver.claim(claim, &[LAUNCHED], json!({})));
    pods.iter().for_each(|pod| driver.pod(pod, json!({})));
    driver
}

#[test]
fn a_hold_ends_30_seconds_after_the_last_progress_once_ready_and_5_minutes_after_it_began() {
    let mut driver = launched(&["a1", "a2", "b1"]);
    driver.plan(&[("a1", "x"), ("a2", "x"), ("b1", "y")]);
    [("a1", "x"), ("a2", "x"), ("b1", "y")].into_iter().for_each(|(pod, claim)| driver.tolerate(pod, claim));
    driver.register("y", false);
    driver.wait(100);
    driver.register("x", true);
    driver.wait(20);
    driver.bind("a1", "x");
    driver.wait(29);
    assert_eq!(driver.holds(), [true, true]);
    driver.wait(1);
    assert_eq!(driver.holds(), [false, true]);
    driver.wait(149);
    assert_eq!(driver.holds(), [false, true]);
    driver.wait(1);
    assert_eq!(driver.holds(), [false, false]);
}

#[test]
fn pods_are_patched_when_their_node_has_launched_and_only_once() {
    let mut driver = launched(&["a1", "b1"]);
    ["x", "y"].into_iter().for_each(|claim| _ = driver.claim(claim, &[], json!({})));
    driver.plan(&[("a1", "x"), ("b1", "y")]);
    driver.wait(5);
    assert_eq!(driver.patched(), [""; 0]);
    driver.claim("y", &[LAUNCHED], json!({}));
    assert_eq!(driver.patched(), ["b1"]);
    driver.register("x", false);
    driver.register("y", true);
    driver.wait(0);
    driver.pod("a2", json!({}));
    driver.plan(&[("a2", "y")]);
    assert_eq!(driver.patched(), ["a1", "a2"]);
}

#[test]
fn no_node_is_held_where_that_is_needless_or_would_lock_a_pod_out() {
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

#[test]
fn a_cordon_becomes_a_hold_once_the_daemons_are_bound_and_the_pods_have_their_tolerations() {
    let mut driver = launched(&["a1", "b1"]);
    driver.daemon_set("logs");
    driver.plan(&[("a1", "x"), ("b1", "y")]);
    ["x", "y"].into_iter().for_each(|node| driver.register(node, false));
    driver.wait(3600);
    ["x", "y"].into_iter().for_each(|node| driver.register(node, true));
    driver.tolerate("a1", "x");
    driver.daemon_pod("logs", "logs-y", json!({"spec": {"nodeName": "y"}}));
    driver.wait(1);
    assert_eq!([driver.barrier("x"), driver.barrier("y")], ["cordon", "cordon"]);
    driver.tolerate("b1", "y");
    driver.daemon_pod("logs", "logs-x", json!({"spec": {"nodeName": "x"}}));
    driver.wait(0);
    assert_eq!([driver.barrier("x"), driver.barrier("y")], ["hold", "hold"]);
    driver.bind("a1", "x");
    driver.wait(0);
    assert_eq!([driver.barrier("x"), driver.barrier("y")], ["none", "hold"]);
}

#[test]
fn a_daemon_that_does_not_come_is_waited_for_briefly_unless_the_scheduler_has_not_tried_it() {
    let refused = json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False"}]}});
    for (pod, seconds) in [(refused, 10), (json!({}), 300)] {
        let mut driver = launched(&[]);
        driver.daemon_set("logs");
        driver.daemon_pod("logs", "logs-x", pod);
        driver.register("x", true);
        driver.wait(seconds - 1);
        assert_eq!(driver.barrier("x"), "cordon");
        driver.wait(1);
        assert_eq!(driver.barrier("x"), "none");
    }
}

#[test]
fn a_node_that_is_not_ready_is_opened_after_two_minutes_to_a_pod_that_tolerates_that() {
    let refused = json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]});
    for (effect, gate) in [("NoExecute", "cordon"), ("NoSchedule", "none")] {
        let mut driver = launched(&[]);
        driver.daemon_set("logs");
        let tolerations = json!([{"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": effect}]);
        driver.pod("a1", json!({"spec": {"tolerations": tolerations}, "status": refused}));
        driver.register("x", false);
        driver.wait(119);
        assert_eq!(driver.barrier("x"), "cordon");
        driver.wait(1);
        assert_eq!(driver.barrier("x"), gate);
    }
}

#[test]
fn a_persons_cordon_is_never_removed() {
    let mut driver = launched(&[]);
    driver.daemon_set("logs");
    driver.register("x", false);
    for is_cordoned in [false, true] {
        let node = NodeRecord { cordoned: is_cordoned, ..(**driver.view.index.node("x").unwrap()).clone() };
        driver.write_node(&node);
        driver.wait(0);
    }
    driver.register("x", true);
    driver.wait(600);
    assert_eq!(driver.barrier("x"), "cordon");
}

#[test]
fn a_new_leader_removes_a_hold_that_no_waiting_pod_tolerates() {
    let mut driver = launched(&["a1"]);
    driver.tolerate("a1", "x");
    for name in ["x", "y"] {
        let taint = Taint {
            key: keys::HELD_TAINT.into(),
            value: Some(name.into()),
            effect: "NoSchedule".into(),
            ..Taint::default()
        };
        driver.register(name, true);
        driver.write_node(&NodeRecord { taints: vec![taint], ..(**driver.view.index.node(name).unwrap()).clone() });
    }
    driver.steering.take_over(&driver.view, &mut driver.out);
    driver.wait(0);
    assert_eq!([driver.barrier("x"), driver.barrier("y")], ["hold", "none"]);
}

/// `a1` and `b1` run on `old`, which a move has deleted. They are planned for `x` and `y`.
fn draining() -> Driver {
    let mut driver = launched(&[]);
    driver.register("old", true);
    ["a1", "b1"].into_iter().for_each(|pod| driver.bind(pod, "old"));
    driver.drain("old");
    driver.plan(&[("a1", "x"), ("b1", "y")]);
    driver
}

#[test]
fn a_move_holds_no_node_and_evicts_to_one_ready_node_at_a_time() {
    let mut driver = draining();
    assert_eq!((driver.holds(), driver.evictable(&["a1", "b1"])), ([false, false], vec![]));
    ["x", "y", "bystander"].into_iter().for_each(|node| driver.register(node, true));
    assert_eq!(driver.evictable(&["a1", "b1"]), ["a1"]);
    assert_eq!(driver.avoided(), ["bystander", "y"]);

    driver.pod("a1", json!({"metadata": {"deletionTimestamp": driver.view.now}, "spec": {"nodeName": "old"}}));
    driver.pod("a2", json!({}));
    assert_eq!((driver.evictable(&["b1"]), driver.patched()), (vec![], vec![]));
    driver.bind("a2", "x");
    assert_eq!(driver.evictable(&["b1"]), ["b1"]);
    assert_eq!(driver.avoided(), ["bystander", "x"]);

    driver.pod("b1", json!({"metadata": {"deletionTimestamp": driver.view.now}, "spec": {"nodeName": "old"}}));
    driver.bind("b2", "y");
    driver.evictable(&[]);
    assert_eq!(driver.avoided(), [""; 0]);
}

#[test]
fn a_pod_whose_room_was_taken_stays_until_it_has_another_destination_or_ten_minutes_have_passed() {
    let mut driver = draining();
    ["x", "y"].into_iter().for_each(|node| driver.register(node, true));
    driver.bind("d1", "x");
    assert!(driver.evictable(&["a1"]).is_empty() && !driver.steering.nominations.has("a1"));
    driver.wait(599);
    assert!(driver.evictable(&["a1"]).is_empty());
    driver.wait(1);
    assert_eq!(driver.evictable(&["a1"]), ["a1"]);
}

#[test]
fn a_pod_stays_if_its_destination_has_been_tainted() {
    let mut driver = draining();
    driver.register("x", true);
    let key = "node.kubernetes.io/disk-pressure".into();
    let taints = vec![Taint { key, effect: "NoSchedule".into(), ..Taint::default() }];
    driver.write_node(&NodeRecord { taints, ..(**driver.view.index.node("x").unwrap()).clone() });
    assert!(driver.evictable(&["a1"]).is_empty() && !driver.steering.nominations.has("a1"));
}

#[test]
fn a_daemon_is_awaited_for_two_minutes_or_for_as_long_as_it_is_ready_on_the_old_node() {
    let ready_on =
        |node| json!({"spec": {"nodeName": node}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    let mut driver = draining();
    driver.register("x", true);
    driver.daemon_set("logs");
    let is_awaited =
        |driver: &mut Driver| awaited_daemon(&driver.view, &mut driver.out, &"x".into(), &["old".into()]).is_some();
    driver.wait(119);
    assert!(is_awaited(&mut driver) && driver.evictable(&["a1"]).is_empty());
    driver.wait(1);
    assert!(!is_awaited(&mut driver));
    driver.daemon_pod("logs", "logs-old", ready_on("old"));
    assert!(is_awaited(&mut driver));
    driver.daemon_pod("logs", "logs-x", ready_on("x"));
    assert!(!is_awaited(&mut driver));
}

#[test]
fn a_forced_drain_removes_the_holds_in_its_way_before_it_evicts() {
    let mut driver = launched(&["a1", "b1"]);
    driver.register("old", true);
    driver.bind("c1", "old");
    driver.plan(&[("a1", "x"), ("b1", "y")]);
    [("a1", "x"), ("b1", "y")].into_iter().for_each(|(pod, claim)| driver.tolerate(pod, claim));
    driver.register("x", true);
    let record = driver.view.index.pod("c1").unwrap().clone();
    assert_eq!((driver.barrier("x"), driver.delay_eviction(&record).is_some()), ("hold", true));
    driver.wait(0);
    assert_eq!((driver.barrier("x"), driver.delay_eviction(&record)), ("none", None));
}

#[test]
fn a_pod_whose_room_another_took_is_planned_again_at_once_and_one_that_had_room_backs_off() {
    let mut driver = launched(&["c1", "c2", "b1"]);
    ["x", "y"].into_iter().for_each(|claim| driver.register(claim, false));
    driver.plan(&[("c1", "x"), ("b1", "y")]);
    driver.wait(600);
    ["x", "y"].into_iter().for_each(|claim| driver.register(claim, true));
    driver.bind("d1", "x");
    let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    driver.pod("b1", json!({"status": {"conditions": [refusal]}}));
    let outcome = |driver: &Driver, pod: &str| {
        let workload = Workload::of(&driver.view.index.pod(pod).unwrap().pod);
        (driver.steering.nominations.has(pod), driver.steering.back_offs.active(&workload, driver.view.now).is_some())
    };
    driver.wait(19);
    assert_eq!([outcome(&driver, "c1"), outcome(&driver, "b1")], [(false, false), (true, false)]);
    driver.wait(1);
    assert_eq!(outcome(&driver, "b1"), (false, true));
}

#[test]
fn a_pod_that_keeps_away_from_a_running_node_with_room_is_planned_for_a_new_one() {
    let mut driver = launched(&[]);
    driver.register("x", true);
    driver.wait(60);
    let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    driver.pod("a1", json!({"status": {"conditions": [refusal]}}));
    let mut may_go_there = Vec::new();
    for round in 0..6 {
        // Until then the scheduler may simply be down.
        if round == 3 {
            driver.wait(600);
        }
        driver.plan(&[("a1", "x")]);
        driver.wait(21);
        let snapshot = driver.snapshot().snapshot;
        let node = snapshot.nodes.iter().find(|node| &*node.name == "x").unwrap();
        may_go_there.push(could_run(&snapshot.pending[0].shape, node));
    }
    assert_eq!(may_go_there, [true, true, true, true, true, false]);
}

#[test]
fn the_room_for_an_evicted_pod_stays_taken_until_its_successor_comes() {
    let mut driver = launched(&[]);
    ["x", "y"].into_iter().for_each(|node| driver.register(node, true));
    driver.bind("a1", "x");
    driver.view.leaving.insert("x".into());
    driver.plan(&[("a1", "y")]);
    driver.delete(joiner_state::Kind::Pod, "a1");
    assert!(driver.view.index.pod("a1").is_none());

    let snapshot = driver.snapshot().snapshot;
    let awaited = snapshot.nodes.iter().flat_map(|node| node.expected.iter().map(|pod| (&*node.name, &*pod.name)));
    assert_eq!(awaited.collect::<Vec<_>>(), [("y", "a1")]);
}
