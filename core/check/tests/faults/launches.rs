use super::*;

fn launch(pods: &[Pod]) -> Case {
    Case::new().launching(&["small", "large"], &["a", "b"], pods)
}

fn one() -> Case {
    launch(&[plain("web")])
}

fn daemon_on_large(shape: Shape) -> Arc<Daemon> {
    let shape = Arc::new(Shape { nodes: only(keys::INSTANCE_TYPE, "large").into(), ..shape });
    Arc::new(Daemon { shape, ..Daemon::default() })
}

#[test]
fn a_pod_is_left_out_planned_twice_or_planned_needlessly() {
    one().breaks(Rule::Accounting, |case| case.snapshot.pending.push(Arc::new(plain("other"))));
    one().breaks(Rule::Accounting, |case| case.snapshot.pending.clear());
    one().with_node("n", "a", &[]).placing("n", &[plain("web")]).finds(&[Rule::Accounting]);
    Case::new().with_node("n", "a", &[plain("web")]).breaks(Rule::Accounting, |case| {
        case.node(0).leaving = true;
        (case.plan.kept, case.plan.hourly_cost.after) = (Vec::new(), Price::ZERO);
    });
}

#[test]
fn pods_go_to_an_unknown_node() {
    Case::new().placing("nowhere", &[plain("web")]).finds(&[Rule::Destination]);
}

#[test]
fn a_daemon_crowds_an_option_that_is_not_the_expected_one() {
    let greedy = daemon_on_large(Shape { requests: cpus(8), ..Shape::default() });
    one().breaks(Rule::Resources, |case| case.snapshot.daemons.push(greedy));
}

#[test]
fn room_is_held_back_for_daemons_that_have_not_bound() {
    let daemon = Daemon { shape: Arc::new(Shape { requests: cpus(8), ..Shape::default() }), ..Daemon::default() };
    let case = Case::new().with_node("n", "a", &[]).placing("n", &[plain("web")]);
    case.breaks(Rule::Resources, |case| case.snapshot.daemons.push(Arc::new(daemon)));
}

#[test]
fn an_option_lies_where_the_pod_or_its_volume_cannot_be() {
    launch(&[pod("web", |shape| shape.nodes = only(keys::ZONE, "a").into())]).finds(&[Rule::NodeSelector]);
    launch(&[pod("web", |shape| shape.volume_nodes = only(keys::ZONE, "a").into())]).finds(&[Rule::Volume]);
}

#[test]
fn a_taint_is_not_tolerated() {
    one().breaks(Rule::Taint, |case| case.pool().taints.push(Taint::new("gpu", "", Effect::NoSchedule)));
}

#[test]
fn a_host_port_is_taken() {
    let port = |ip: Option<[u8; 4]>| {
        joiner_model::SortedSet::from([HostPort { port: 80, protocol: "TCP".into(), ip: ip.map(Into::into) }])
    };
    let on = |name, ip| pod(name, |shape| shape.host_ports = port(ip));
    launch(&[on("a", Some([10, 0, 0, 1])), on("b", None)]).finds(&[Rule::HostPort]);
    launch(&[on("a", Some([10, 0, 0, 1])), on("b", Some([10, 0, 0, 2]))]).breaks(Rule::HostPort, |case| {
        case.snapshot.daemons.push(daemon_on_large(Shape { host_ports: port(None), ..Shape::default() }));
    });
}

#[test]
fn too_many_volumes_are_attached() {
    let with = |name, volume: &str| Pod {
        volumes: [Attachment { driver: "disk".into(), volume: volume.into() }].into(),
        ..plain(name)
    };
    let mut case = launch(&[with("a", "shared"), with("b", "shared"), with("c", "own")]);
    case.types()[1].volume_limits.insert("disk".into(), 2);
    case.breaks(Rule::Volume, |case| case.types()[1].volume_limits = [("disk".into(), 1)].into());
}

#[test]
fn a_feature_is_missing_or_gambled_on_twice() {
    let needy = |name| pod(name, |shape| shape.features = ["Feature".into()].into());
    launch(&[needy("a")]).breaks(Rule::Feature, |case| case.pool().features = Some(BTreeSet::new()));
    launch(&[needy("a")]).launching(&["small"], &["a"], &[needy("b")]).finds(&[Rule::Feature]);
}

#[test]
fn a_claim_strays_from_its_pool() {
    one().breaks(Rule::Pool, |case| case.pool().requirements = only(keys::ZONE, "a"));
    one().breaks(Rule::Pool, |case| case.pool().labels = labels([("team", "red")]));
    one().breaks(Rule::Pool, |case| case.pool().unusable = Some("is being deleted".into()));
}

#[test]
fn a_claim_misstates_itself() {
    one().breaks(Rule::Claim, |case| case.types()[1].offerings[1].price = dollars(0.5));
    one().breaks(Rule::Claim, |case| case.plan.claims[0].largest_capacity = cpus(4));
    one().breaks(Rule::Claim, |case| case.plan.claims[0].requests = cpus(2));
    one().breaks(Rule::Claim, |case| case.types()[1].overlaid = true);
}

#[test]
fn a_heavier_pool_would_do() {
    one().breaks(Rule::Weight, |case| {
        let heavier = Pool { name: "heavy".into(), weight: 1, ..case.pool().clone() };
        case.snapshot.pools.push(Arc::new(heavier));
    });
}

#[test]
fn the_largest_option_would_pass_a_limit() {
    one().breaks(Rule::Limit, |case| case.pool().limits = [(keys::CPU.into(), 7000)].into());
    one().with_node("n", "a", &[]).breaks(Rule::Limit, |case| case.pool().limits = [(keys::NODES.into(), 1)].into());
}

#[test]
fn a_limit_is_spent_on_lower_priority() {
    let at_limit = |priority| {
        let waiting = pod("big", |shape| (shape.requests, shape.priority) = (cpus(8), priority));
        let mut case = one().refusing(waiting, Refusal::Limit { resource: keys::NODES.into(), limit: 1 });
        case.pool().limits.insert(keys::NODES.into(), 1);
        case
    };
    at_limit(0).finds(&[]);
    at_limit(1).finds(&[Rule::Priority]);
}

#[test]
fn a_reservation_is_overbooked() {
    let case = one().launching(&["small"], &["a"], &[plain("other")]);
    case.breaks(Rule::Reservation, |case| {
        case.types()[0].offerings[0].reservation = Some(Reservation { id: "r".into(), remaining: 1 });
    });
}

#[test]
fn too_few_values_remain() {
    let relaxed = || {
        let mut case = Case::new().launching(&["small"], &["a"], &[plain("web")]);
        case.inputs.min_values_policy = MinValuesPolicy::BestEffort;
        case.pool().min_values.insert(keys::ZONE.into(), 2);
        case.plan.claims[0].min_values_relaxed = true;
        case
    };
    relaxed().breaks(Rule::MinValues, |case| case.inputs.min_values_policy = MinValuesPolicy::Strict);
    relaxed().breaks(Rule::MinValues, |case| case.plan.claims[0].min_values_relaxed = false);
}

#[test]
fn a_static_pool_is_left_short_or_over() {
    Case::new().breaks(Rule::Replicas, |case| case.pool().replicas = Some(1));
    Case::new().with_node("n", "a", &[]).breaks(Rule::Replicas, |case| case.pool().replicas = Some(0));
}

#[test]
fn an_unschedulable_pod_fits_somewhere() {
    let big = || Case::new().refusing(pod("big", |shape| shape.requests = cpus(9)), Refusal::NoSingleType);
    big().with_node("n", "a", &[]).breaks(Rule::MissedPlacement, |case| case.node(0).allocatable = cpus(9));
    big().breaks(Rule::MissedPlacement, |case| case.types()[1].allocatable = cpus(9));
    let mut beside_a_planned_pod = one().refusing(plain("other"), Refusal::NoSingleType);
    beside_a_planned_pod.pool().limits.insert(keys::NODES.into(), 1);
    beside_a_planned_pod.finds(&[Rule::MissedPlacement]);
}

#[test]
fn the_total_is_wrong() {
    one().breaks(Rule::Cost, |case| case.plan.hourly_cost.after = Price::ZERO);
}

#[test]
fn applying_a_plan_binds_its_pods_to_its_expected_nodes() {
    let case = one().refusing(pod("big", |shape| shape.requests = cpus(9)), Refusal::NoSingleType);
    let after = joiner_check::apply(&case.snapshot, &case.plan);
    let [node] = &after.nodes[..] else { panic!("{:?}", after.nodes) };
    assert_eq!((node.label(keys::INSTANCE_TYPE), &*node.pods[0].name), (Some("small"), "web"));
    assert_eq!(Vec::from_iter(after.pending.iter().map(|pod| &*pod.name)), ["big"]);
}
