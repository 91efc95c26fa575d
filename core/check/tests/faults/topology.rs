use super::*;

fn spreading(name: &str, edit: impl FnOnce(&mut Spread)) -> Pod {
    let mut spread = Spread {
        key: keys::ZONE.into(),
        pods: app("web"),
        max_skew: 1,
        min_domains: 1,
        hard: true,
        honor_node_affinity: true,
        honor_taints: false,
    };
    edit(&mut spread);
    pod(name, |shape| shape.spreads = [spread].into())
}

fn by_zone(name: &str) -> SortedSet<AffinityTerm> {
    [AffinityTerm { key: keys::ZONE.into(), pods: app(name) }].into()
}

/// A second `web` pod joins the first, in the only zone that has a node.
fn crowded(edit: impl FnOnce(&mut Spread)) -> Case {
    Case::new().with_node("n", "a", &[plain("web-0")]).placing("n", &[spreading("web-1", edit)])
}

#[test]
fn an_emptier_domain_breaks_a_spread() {
    crowded(|_| {}).finds(&[]);
    crowded(|_| {}).with_node("m", "b", &[]).finds(&[Rule::Spread]);
    crowded(|spread| spread.hard = false).with_node("m", "b", &[]).finds(&[]);
    crowded(|spread| spread.min_domains = 2).finds(&[Rule::Spread]);
}

#[test]
fn an_unrelated_claim_may_bring_an_empty_domain() {
    crowded(|_| {}).launching(&["small"], &["a"], &[plain("other")]).finds(&[]);
    crowded(|_| {}).launching(&["small"], &["a", "b"], &[plain("other")]).finds(&[Rule::Spread]);
}

#[test]
fn a_spread_counts_neither_terminating_pods_nor_nodes_that_its_policies_leave_out() {
    let going = Pod { terminating: true, ..plain("web-2") };
    crowded(|_| {}).with_node("m", "b", &[going]).finds(&[Rule::Spread]);
    let mut tainted = crowded(|spread| spread.honor_taints = true).with_node("m", "b", &[]);
    tainted.node(1).taints.push(Taint::new("gpu", "", Effect::NoSchedule));
    tainted.breaks(Rule::Spread, |case| case.node(1).taints.clear());
}

#[test]
fn pods_of_one_turn_cannot_count_on_each_other() {
    let web = |name| spreading(name, |_| {});
    let case = Case::new().with_node("n", "a", &[]).with_node("m", "b", &[]);
    let case = case.placing("n", &[web("web-0"), web("web-1")]).placing("m", &[web("web-2")]);
    case.breaks(Rule::Spread, |case| case.plan.placements[1].pods[0].turn = 1);

    let follower = pod("web", |shape| shape.affinity = by_zone("db"));
    let case = Case::new().launching(&["small"], &["a", "b"], &[plain("db"), follower]);
    case.breaks(Rule::Affinity, |case| case.plan.claims[0].pods[1].turn = 0);
}

#[test]
fn affinity_needs_a_partner_that_is_surely_near() {
    let follower = || [pod("web", |shape| shape.affinity = by_zone("db"))];
    let going = Pod { terminating: true, ..plain("db") };
    Case::new().with_node("n", "a", &[going]).launching(&["small"], &["a"], &follower()).finds(&[]);
    Case::new()
        .with_node("n", "a", &[plain("db")])
        .launching(&["small"], &["a", "b"], &follower())
        .finds(&[Rule::Affinity]);
}

#[test]
fn a_group_starts_anywhere_only_while_it_has_no_member() {
    let case = Case::new().with_node("n", "a", &[]).launching(
        &["small"],
        &["b"],
        &[pod("web-1", |s| s.affinity = by_zone("web"))],
    );
    case.breaks(Rule::Affinity, |case| case.node(0).pods = vec![Arc::new(plain("web-0"))].into());
}

#[test]
fn one_partner_must_match_every_term() {
    let follower =
        pod("web", |shape| shape.affinity = by_zone("db").iter().chain(&by_zone("cache")).cloned().collect());
    Case::new().with_node("n", "a", &[plain("db"), plain("cache")]).placing("n", &[follower]).finds(&[Rule::Affinity]);
}

#[test]
fn anti_affinity_works_both_ways_in_every_zone_that_a_claim_may_land_in() {
    let shy = || pod("web", |shape| shape.anti_affinity = by_zone("db"));
    let beside =
        |resident, zones, pod| Case::new().with_node("n", "b", &[resident]).launching(&["small"], zones, &[pod]);
    beside(plain("db"), &["a"], shy()).finds(&[]);
    beside(plain("db"), &["a", "b"], shy()).finds(&[Rule::AntiAffinity]);
    beside(shy(), &["a", "b"], plain("db")).finds(&[Rule::Repelled]);
}
