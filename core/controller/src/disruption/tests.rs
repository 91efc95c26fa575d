//! The order of a move's steps, and what goes wrong in it, on a clock that the tests set.

use joiner_crds::condition::{DISRUPTION_REASON, INITIALIZED, LAUNCHED, REGISTERED};
use joiner_model::{Disruption, DisruptionReason, Placement, Preconditions, Price, keys};
use serde_json::{Value, json};

use super::by_name;
use super::moves::Phase::{self, *};
use crate::driver::Driver;
use crate::message::{Job, Signal, Step};

const UP: [&str; 3] = [LAUNCHED, REGISTERED, INITIALIZED];
const IN_A_MOVE: [&str; 4] = [LAUNCHED, REGISTERED, INITIALIZED, DISRUPTION_REASON];

impl Driver {
    fn node(&mut self, name: &str, is_tainted: bool, ready: &str) {
        self.claim(name, if is_tainted { &IN_A_MOVE } else { &UP }, json!({}));
        let taints = Vec::from_iter(is_tainted.then(|| json!({"key": keys::DISRUPTED_TAINT, "effect": "NoSchedule"})));
        let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
        self.apply("v1", "Node", name, json!({"spec": {"providerID": name, "taints": taints}, "status": status}));
    }

    /// Starts a move of `a` and `b`, whose pods go to `receiver`.
    fn start_move(&mut self) {
        ["a", "b", "receiver"].into_iter().for_each(|name| self.node(name, false, "True"));
        let mut plan = Disruption {
            reason: DisruptionReason::Underutilized,
            nodes: vec!["a".into(), "b".into()],
            replacements: Vec::new(),
            placements: vec![Placement { node: "receiver".into(), pods: Vec::new() }],
            next_to_go: Vec::new(),
            final_saving: None,
            saving: Price::ZERO,
            preconditions: Preconditions::default(),
        };
        let snapshot = self.snapshot().snapshot;
        plan.preconditions = joiner_planner::preconditions(&snapshot, &plan);
        self.disruption.start_move(&self.view, &mut self.out, &by_name(&snapshot), plan);
    }

    fn start_tainted_move(&mut self) {
        self.start_move();
        ["a", "b"].into_iter().for_each(|name| self.node(name, true, "True"));
    }

    fn advance_unread(&mut self) -> Option<Phase> {
        drop(self.step(&Job::Moves));
        self.disruption.moves.all.values().next().map(|it| it.phase)
    }

    /// Advances the move by one phase, with its pods just read.
    fn advance(&mut self) -> Option<Phase> {
        self.disruption.moves.all.values_mut().for_each(|it| it.read_at = self.view.now);
        self.advance_unread()
    }

    fn deletions(&mut self) -> Vec<String> {
        ["a", "b"].into_iter().flat_map(|claim| self.writes(Job::DeleteClaim(claim.into()))).collect()
    }

    fn has_cooldown(&mut self, node: &str) -> bool {
        let snapshot = self.snapshot().snapshot;
        let node = snapshot.nodes.iter().find(|it| &*it.name == node).unwrap();
        node.claim.as_ref().unwrap().cooldown.is_some_and(|it| self.view.now < it.until)
    }

    fn use_up_a_pdb(&mut self) {
        let pdb = json!({"spec": {"maxUnavailable": 1, "selector": {}}, "status": {"disruptionsAllowed": 0}});
        self.apply("policy/v1", "PodDisruptionBudget", "web", pdb);
    }
}

fn running_on(node: &str) -> Value {
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"nodeName": node}, "status": status})
}

#[test]
fn a_move_taints_then_reads_then_commits_then_reads_again_and_only_then_deletes() {
    let mut driver = Driver::for_test();
    driver.start_move();
    assert_eq!(
        (driver.advance(), driver.writes(Job::Node("a".into()))),
        (Some(Tainting), vec!["update node a".into()])
    );
    ["a", "b"].into_iter().for_each(|name| driver.node(name, true, "True"));
    driver.pass(3);
    assert_eq!([driver.advance_unread(), driver.advance_unread()], [Some(FirstValidation); 2]);
    assert!(matches!(driver.step(&Job::ReadMovePods(1)), Step::At(_)), "kube-scheduler may still be binding");
    assert!(!driver.view.is_node_leaving("a"));

    assert_eq!((driver.advance(), driver.view.is_node_leaving("a")), (Some(Launching), true));
    driver.pass(3);
    assert_eq!((driver.advance_unread(), driver.deletions()), (Some(LastValidation), vec![]));
    assert_eq!(driver.advance(), Some(Deleting));
    assert_eq!(driver.deletions(), ["delete claim a", "delete claim b"]);
}

#[test]
fn a_pod_that_binds_before_the_commit_rolls_the_move_back() {
    let mut driver = Driver::for_test();
    driver.start_tainted_move();
    driver.apply("v1", "Pod", "late", running_on("a"));
    assert_eq!([driver.advance_unread(), driver.advance()], [Some(FirstValidation), None]);
    assert_eq!(driver.writes(Job::Node("a".into())), ["update node a"], "its taint is removed");
    assert!(driver.has_cooldown("a"));
}

#[test]
fn a_move_that_has_deleted_a_node_rolls_back_only_the_others() {
    let mut driver = Driver::for_test();
    driver.start_tainted_move();
    assert_eq!(
        [driver.advance_unread(), driver.advance(), driver.advance()],
        [FirstValidation, Launching, Deleting].map(Some)
    );
    driver.claim("a", &IN_A_MOVE, json!({"metadata": {"deletionTimestamp": driver.view.now}}));
    driver.pass(11);
    driver.node("receiver", false, "False");
    assert_eq!([(); 2].map(|()| driver.advance()), [Launching, Draining].map(Some));
    let moves = &driver.disruption.moves;
    assert_eq!(["a", "b"].map(|claim| moves.of_claim(claim).is_some()), [true, false]);
    assert_eq!(moves.of_claim("a").unwrap().plan.nodes, ["a"]);
}

#[test]
fn a_pdb_that_our_evictions_used_up_stops_a_move_before_its_commit_and_is_waited_for_after_it() {
    for (steps_before, after) in [(0, None), (1, Some(Launching))] {
        let mut driver = Driver::for_test();
        driver.apply("v1", "Pod", "web", running_on("a"));
        driver.start_tainted_move();
        driver.advance_unread();
        (0..steps_before).for_each(|_| _ = driver.advance());
        driver.use_up_a_pdb();
        driver.send(Signal::PodRemoved);
        assert_eq!((driver.advance(), driver.has_cooldown("a")), (after, false));
        driver.pass(120);
        assert_eq!((driver.advance(), driver.has_cooldown("a")), (None, after.is_some()));
    }
}

#[test]
fn a_forced_plan_that_failed_is_made_again_at_once() {
    let mut driver = Driver::for_test();
    for _ in 0..2 {
        assert!(matches!(driver.step(&Job::ForcedRemovals), Step::Run(_)));
    }
}
