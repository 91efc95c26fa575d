//! The planning flags reach the planner, and bad values are refused.

use joiner::Options;
use joiner_model::{Inputs, MinValuesPolicy, PreferencePolicy, Price, SignedDuration};

use crate::support::{NOW, POOL, WEB, assert_mentions, documents, list, plan, plan_with, web_with};

fn inputs(flags: &str) -> Inputs {
    let options = Options::from_flags(["--now", NOW].into_iter().chain(flags.split_whitespace())).unwrap();
    joiner::load_text("in.yaml", POOL, &options).unwrap().inputs
}

#[test]
fn the_defaults_are_the_planners_and_each_flag_changes_its_own() {
    let defaults = Inputs { now: NOW.parse().unwrap(), ..Inputs::default() };
    assert_eq!(inputs(""), defaults);
    let flags = "--preference-policy Ignore --min-values-policy BestEffort --node-fixed-cost 0.02 \
        --consolidation-margin 12.5% --initialization-timeout 1h30m \
        --feature-gates NodeRepair=true,SpotToSpotConsolidation=true";
    let expected = Inputs {
        preference_policy: PreferencePolicy::Ignore,
        min_values_policy: MinValuesPolicy::BestEffort,
        node_fixed_cost: Price::from_dollars(0.02),
        consolidation_margin: 0.125,
        initialization_timeout: SignedDuration::from_mins(90),
        node_repair: true,
        spot_to_spot: true,
        ..defaults
    };
    assert_eq!(inputs(flags), expected);
}

#[test]
fn a_static_pool_needs_its_gate() {
    let pool = format!("{POOL}  replicas: 2\n");
    assert_mentions(plan(&pool).text(), &["StaticCapacity"]);
    assert_eq!(list(&plan_with(&pool, &["--feature-gates", "StaticCapacity=true"]).json()["nodeClaims"]).len(), 2);
}

#[test]
fn an_unknown_gate_is_ignored_with_a_warning() {
    let run = plan_with(WEB, &["--feature-gates", "PodSteering=0, NodeOverlays=true"]);
    assert_eq!(run.launched().len(), 3);
    assert_mentions(&run.err, &["NodeOverlays is not a gate"]);
    assert_eq!(run.err.lines().count(), 1);
}

#[test]
fn resource_claims_are_read_unless_they_are_to_be_ignored() {
    let web = web_with("resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]");
    assert_eq!(plan_with(&web, &["--ignore-dra-requests"]).json()["unschedulable"][0]["kind"], "ResourceClaims");
    let plan = plan(&web).json();
    assert_eq!(plan["unschedulable"][0]["kind"], "Device");
    assert_mentions(&plan["unschedulable"][0]["reason"].to_string(), &["ResourceClaimTemplate", "shop/gpu"]);
}

#[test]
fn the_schedulers_default_constraints_reach_pods() {
    let config = "{podTopologySpread: {defaultConstraints: \
        [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}";
    let options = Options::from_flags(["--scheduler-config", config]).unwrap();
    let snapshot = joiner::load_text("in.yaml", &documents(&[POOL, WEB]), &options).unwrap().snapshot;
    assert_eq!(snapshot.pending[0].shape.spreads.len(), 1);
}

#[test]
fn bad_values_name_the_flag_and_a_good_value() {
    for (flag, value, fix) in [
        ("--now", "yesterday", "2026-01-31T09:00:00Z"),
        ("--preference-policy", "ignore", "Respect, Ignore"),
        ("--feature-gates", "NodeRepair", "Name=true"),
        ("--scheduler-config", "{profiles: []}", "podTopologySpread"),
        ("--node-fixed-cost", "NaN", "such as 0.01"),
        ("--consolidation-margin", "0.5", "such as 5%"),
        ("--ignore-dra-requests", "yes", "write true or false"),
        ("--initialization-timeout", "5", "such as 90s"),
        ("--context", "prod", "cannot be used with"),
    ] {
        plan_with(WEB, &[flag, value]).assert_refused(&[flag, fix]);
    }
}
