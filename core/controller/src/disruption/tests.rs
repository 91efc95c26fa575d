//! What goes wrong in a move, on a clock that the tests set.

use std::sync::Arc;

use joiner_crds::condition::{DISRUPTION_REASON, INITIALIZED, LAUNCHED, REGISTERED};
use joiner_model::{Disruption, DisruptionReason, Placement, Price, SignedDuration, keys};
use serde_json::{Value, json};

use super::moves::{self, Basis, Phase};
use super::{by_name, forced};
use crate::queue::Step;
use crate::rig::Rig;

const MARKED: [&str; 4] = [LAUNCHED, REGISTERED, INITIALIZED, DISRUPTION_REASON];

impl Rig {
    fn marked_node(&mut self, name: &str, ready: &str) {
        self.claim(name, &MARKED, json!({}));
        let spec = json!({"providerID": name, "taints": [{"key": keys::DISRUPTED_TAINT, "effect": "NoSchedule"}]});
        self.apply(
            "v1",
            "Node",
            name,
            json!({"spec": spec, "status": {"conditions": [{"type": "Ready", "status": ready}]}}),
        );
    }

    /// Starts a move of `a` and `b`, whose pods go to `receiver`.
    fn start_move(&mut self) {
        ["a", "b", "receiver"].into_iter().for_each(|name| self.marked_node(name, "True"));
        let plan = Disruption {
            reason: DisruptionReason::Underutilized,
            nodes: vec!["a".into(), "b".into()],
            replacements: Vec::new(),
            placements: vec![Placement { node: "receiver".into(), pods: Vec::new() }],
            next_to_go: Vec::new(),
            saving: Price::ZERO,
        };
        let ((snapshot, _), basis) = (self.state.snapshot(), Arc::new(Basis::of(&self.state)));
        moves::start(&mut self.state, &by_name(&snapshot), &basis, plan);
    }

    /// Advances the move by one phase, with its pods just read.
    fn advance(&mut self) -> Option<Phase> {
        let now = self.state.now;
        self.state.disruption.moves.all.values_mut().for_each(|it| it.read_at = now);
        drop(moves::advance(&mut self.state));
        self.state.disruption.moves.all.values().next().map(|it| it.phase)
    }
}

fn deleted(rig: &Rig) -> Value {
    json!({"metadata": {"deletionTimestamp": rig.state.now}})
}

#[tokio::test]
async fn a_move_that_has_deleted_a_node_rolls_back_only_the_others() {
    let mut rig = Rig::new();
    rig.start_move();
    assert_eq!([(); 3].map(|()| rig.advance()), [Phase::FirstLook, Phase::Launching, Phase::Deleting].map(Some));
    rig.claim("a", &MARKED, deleted(&rig));
    rig.state.now += SignedDuration::from_secs(11);
    rig.marked_node("receiver", "False");
    assert_eq!([(); 2].map(|()| rig.advance()), [Phase::Launching, Phase::Draining].map(Some));
    let moves = &rig.state.disruption.moves;
    assert_eq!(["a", "b"].map(|claim| moves.of_claim(claim).is_some()), [true, false]);
    assert_eq!(moves.of_claim("a").unwrap().plan.nodes, ["a".into()]);
}

#[tokio::test]
async fn a_move_does_not_commit_while_our_evictions_have_used_up_a_pdb() {
    let mut rig = Rig::new();
    rig.apply("v1", "Pod", "web", json!({"metadata": {"labels": {"app": "web"}}, "spec": {"nodeName": "a"}}));
    rig.start_move();
    let pdb = json!({"spec": {"maxUnavailable": 1, "selector": {}}, "status": {"disruptionsAllowed": 0}});
    rig.apply("policy/v1", "PodDisruptionBudget", "web", pdb);
    rig.state.termination.note_eviction(rig.state.now);
    assert_eq!([(); 2].map(|()| rig.advance()), [Some(Phase::FirstLook), None]);
    assert!(rig.state.disruption.pauses.is_empty(), "the next search may find it again");
}

#[tokio::test]
async fn a_forced_plan_that_failed_is_made_again_at_once() {
    let mut rig = Rig::new();
    for _ in 0..2 {
        assert!(matches!(forced::reconcile(&mut rig.state), Step::Run(_)));
    }
}
