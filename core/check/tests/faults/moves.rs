use super::*;

/// Node `old` goes, and its pod moves to a node of half the price.
pub(super) fn replacing_with(resident: Pod, types: &[&str]) -> Case {
    let mut case = Case::new().with_node("old", "a", std::slice::from_ref(&resident));
    case.plan.kept.clear();
    case.plan.disruptions.push(Disruption {
        reason: DisruptionReason::Underutilized,
        nodes: vec!["old".into()],
        replacements: vec![case.claim("pool-1", types, &["a", "b"], &[resident])],
        placements: Vec::new(),
        next_to_go: Vec::new(),
        final_saving: None,
        saving: dollars(1.0),
        preconditions: Default::default(),
    });
    case.add_cost(dollars(-1.0))
}

fn replacing() -> Case {
    replacing_with(plain("web"), &["small"])
}

/// Node `from` goes, and its pod of five CPUs moves to node `to`.
fn merging(mut case: Case, from: &str, to: &str) -> Case {
    let resident = [pod(from, |shape| shape.requests = cpus(5))];
    case = case.with_node(from, "a", &resident);
    case.plan.kept.pop();
    case.plan.disruptions.push(Disruption {
        reason: DisruptionReason::Underutilized,
        nodes: vec![from.into()],
        replacements: Vec::new(),
        placements: vec![Placement { node: to.into(), pods: in_turns(&resident) }],
        next_to_go: Vec::new(),
        final_saving: None,
        saving: dollars(2.0),
        preconditions: Default::default(),
    });
    case.add_cost(dollars(-2.0))
}

fn merging_one() -> Case {
    merging(Case::new().with_node("target", "a", &[]), "old", "target")
}

impl Case {
    fn record(&mut self, index: usize) -> &mut Claim {
        self.node(index).claim.get_or_insert_default()
    }
}

fn pdb(disruptions_allowed: u32) -> Arc<Pdb> {
    let (namespace, name) = ("default".into(), "web".into());
    Arc::new(Pdb {
        namespace,
        name,
        pods: app("web"),
        disruptions_allowed,
        never_allows: false,
        allows_unready: false,
        is_met: true,
    })
}

#[test]
fn the_node_is_not_a_candidate() {
    let later = NOW + SignedDuration::from_mins(1);
    let breaks = |damage: &dyn Fn(&mut Case)| replacing().breaks(Rule::Eligibility, damage);
    breaks(&|case| case.node(0).stage = Stage::Registered);
    breaks(&|case| case.record(0).nominated_until = Some(later));
    breaks(&|case| case.record(0).quiet_since = Some(later));
    breaks(&|case| case.record(0).cooldown = Some(Cooldown { until: later, cause: CooldownCause::Replacement }));
    breaks(&|case| case.pool().disruption.consolidate_after = None);
    breaks(&|case| case.pool().disruption.consolidation = ConsolidationPolicy::WhenEmpty);
    breaks(&|case| case.plan.disruptions[0].reason = DisruptionReason::Drifted);
    breaks(&|case| case.plan.disruptions[0].reason = DisruptionReason::Empty);
    breaks(&|case| case.plan.disruptions[0].reason = DisruptionReason::Expired);
}

#[test]
fn do_not_disrupt_is_ignored() {
    replacing().breaks(Rule::DoNotDisrupt, |case| case.node(0).do_not_disrupt = true);
    replacing_with(Pod { protection: Protection::Until(NOW), ..plain("web") }, &["small"]).finds(&[]);
    replacing_with(Pod { protection: Protection::Always, ..plain("web") }, &["small"]).finds(&[Rule::DoNotDisrupt]);
}

#[test]
fn a_pdb_is_ignored() {
    replacing().breaks(Rule::Pdb, |case| case.snapshot.pdbs = vec![pdb(0)]);
    replacing().breaks(Rule::Pdb, |case| case.snapshot.pdbs = vec![pdb(1), pdb(1)]);
}

#[test]
fn a_budget_is_overspent() {
    let mut case = replacing().with_node("other", "a", &[]);
    case.pool().disruption = DisruptionPolicy::default();
    case.breaks(Rule::Budget, |case| case.node(1).ready = false);

    let mut case = replacing();
    let window =
        Some(Window { schedule: "0 13 * * *".into(), duration: SignedDuration::from_hours(1), time_zone: None });
    case.pool().disruption.budgets.push(Budget { nodes: Allowance::Count(0), reasons: None, window });
    case.breaks(Rule::Budget, |case| case.inputs.now += SignedDuration::from_hours(1));
}

#[test]
fn a_pod_of_a_removed_node_has_no_place() {
    merging_one().breaks(Rule::Accounting, |case| case.plan.disruptions[0].placements.clear());
    merging_one().breaks(Rule::Resources, |case| case.node(0).allocatable = cpus(4));
}

#[test]
fn two_moves_count_on_the_same_room() {
    merging(merging_one(), "older", "target").finds(&[Rule::Resources]);
}

#[test]
fn a_move_relies_on_a_node_that_is_going_or_new() {
    merging_one().placing("old", &[plain("web")]).finds(&[Rule::Destination]);
    merging_one().breaks(Rule::Destination, |case| case.node(0).stage = Stage::Launched);
    merging_one().breaks(Rule::Destination, |case| case.plan.disruptions[0].next_to_go.push("target".into()));
}

#[test]
fn the_saving_is_too_small() {
    replacing_with(plain("web"), &["small", "large"]).finds(&[Rule::Saving]);
    replacing().breaks(Rule::Saving, |case| case.inputs.consolidation_margin = 0.51);
    replacing().breaks(Rule::Saving, |case| case.pool().disruption.margin = Some(0.51));
    replacing().breaks(Rule::Cost, |case| case.plan.disruptions[0].saving = dollars(2.0));
    replacing().with_node("other", "a", &[]).breaks(Rule::Saving, |case| {
        case.pool().disruption.consolidation = ConsolidationPolicy::Balanced;
    });
}

#[test]
fn spot_replaces_spot_with_too_little_choice() {
    replacing().breaks(Rule::SpotToSpot, |case| {
        case.inputs.spot_to_spot = true;
        case.node(0).labels.insert(keys::CAPACITY_TYPE.into(), keys::SPOT.into());
        case.types()[0].offerings[1].labels = Arc::new(labels([(keys::ZONE, "b"), (keys::CAPACITY_TYPE, keys::SPOT)]));
    });
}

#[test]
fn a_node_stays_past_its_time_or_with_no_true_reason() {
    let kept = || Case::new().with_node("n", "a", &[plain("web")]);
    kept().breaks(Rule::Overdue, |case| case.record(0).expires = Some(NOW));
    kept().breaks(Rule::Kept, |case| case.plan.kept.clear());
    kept().breaks(Rule::Kept, |case| {
        case.plan.kept[0].reason = KeepReason::NodeDoNotDisrupt { annotation: joiner_model::keys::DO_NOT_DISRUPT }
    });
}

#[test]
fn applying_a_move_takes_the_pods_along() {
    let case = merging_one();
    let after = joiner_check::apply(&case.snapshot, &case.plan);
    assert_eq!(Vec::from_iter(after.nodes.iter().map(|node| (&*node.name, node.pods.len()))), [("target", 1)]);
    assert_eq!(after.pending, []);
}
