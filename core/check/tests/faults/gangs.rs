use super::*;

/// Puts the pods in a gang that needs them all, and that the plan says it serves.
fn in_gang(mut case: Case, pods: &[Pod], topology_keys: &[&str]) -> Case {
    let root = Group {
        members: pods.iter().map(|pod| pod.uid.clone()).collect(),
        min_members: pods.len() as u32,
        topology_keys: topology_keys.iter().map(|&key| key.into()).collect(),
        ..Group::default()
    };
    let object = Owner { kind: "PodGroup".into(), namespace: "default".into(), name: "job".into() };
    let gang = Arc::new(Gang::new(object, "job".into(), root));
    case.plan.gangs.push(GangOutcome { gang: gang.clone(), result: Ok(GangPlacement::default()) });
    case.snapshot.gangs.push(gang);
    case
}

fn gang(case: &mut Case) -> &mut Gang {
    Arc::make_mut(&mut case.snapshot.gangs[0])
}

fn launched_in(zones: [&[&str]; 2], topology_keys: &[&str]) -> Case {
    let pods = [plain("job-0"), plain("job-1")];
    let case = Case::new().launching(&["small"], zones[0], &pods[..1]).launching(&["small"], zones[1], &pods[1..]);
    in_gang(case, &pods, topology_keys)
}

#[test]
fn a_part_of_a_gang_or_one_that_may_not_launch_gets_no_node() {
    let launched = || launched_in([&["a"], &["b"]], &[]);
    launched().breaks(Rule::Gang, |case| gang(case).root.min_members = 3);
    launched().breaks(Rule::Gang, |case| gang(case).root.min_groups = Some(1));
    launched().breaks(Rule::Gang, |case| gang(case).obstacle = Some(GangObstacle::Missing));
    launched().breaks(Rule::Gang, |case| gang(case).supply = Supply::Check);
    launched().breaks(Rule::Gang, |case| case.plan.gangs.clear());
}

#[test]
fn every_option_of_every_claim_is_in_the_gangs_domain() {
    launched_in([&["a"], &["b"]], &[keys::ZONE]).finds(&[Rule::Gang]);
    launched_in([&["a"], &["a", "b"]], &[keys::ZONE]).finds(&[Rule::Gang]);
    let pinned = || launched_in([&["a"], &["a"]], &[keys::ZONE]);
    pinned().breaks(Rule::Gang, |case| gang(case).root.domain = labels([(keys::ZONE, "b")]));
    let beside = pinned().with_node("old", "b", &[plain("job-2")]);
    beside.breaks(Rule::Gang, |case| gang(case).root.members.push("job-2".into()));
}

#[test]
fn a_gang_that_a_pool_could_hold_is_not_refused() {
    let member = pod("job-0", |shape| shape.requests = cpus(6));
    let mut case = in_gang(Case::new().refusing(member.clone(), Refusal::Unavailable), &[member], &[keys::ZONE]);
    let why = Arc::new(GangRefusal::NoDomain { group: "".into(), key: keys::ZONE.into() });
    case.plan.gangs[0].result = Err(why.clone());
    case.plan.unschedulable[0].reason = Arc::new(Unschedulable::Gang { gang: gang(&mut case).object.clone(), why });
    case.types()[1].offerings.iter_mut().for_each(|offering| offering.available = false);
    case.breaks(Rule::MissedPlacement, |case| case.types()[1].offerings[1].available = true);
}

#[test]
fn a_move_takes_only_what_a_gang_can_spare() {
    let elastic = || {
        let mut case = in_gang(moves::replacing_with(plain("job-0"), &["small"]), &[plain("job-0")], &[]);
        gang(&mut case).root.min_members = 0;
        case
    };
    elastic().breaks(Rule::Gang, |case| gang(case).root.min_members = 1);
    elastic().breaks(Rule::Gang, |case| gang(case).indivisible = true);
    elastic().breaks(Rule::Gang, |case| gang(case).root.topology_keys.push(keys::ZONE.into()));
    moves::replacing_with(Pod { topology_assigned: true, ..plain("job-0") }, &["small"]).finds(&[Rule::Gang]);
}
