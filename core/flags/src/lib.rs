//! The flags that say how to plan. The controller and the command line share them, so that both make the same plan.

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgAction, Args};
use joiner_model::{Inputs, MinValuesPolicy, PreferencePolicy, Price, SignedDuration, Timestamp};
use joiner_state::{Gates, SchedulerConfig, Settings};

const PLANNING: &str = "Planning";
const GATES: [&str; 9] = [
    "ReservedCapacity",
    "CapacityBuffer",
    "NodeOverlay",
    "NodeRepair",
    "PodSteering",
    "RollingMoves",
    "SpotRisk",
    "SpotToSpotConsolidation",
    "StaticCapacity",
];

#[derive(Args, Clone, Debug)]
pub struct PlanningFlags {
    /// Whether to try to meet pods' preferred affinities and soft spread constraints
    #[arg(long, env, value_name = "POLICY", default_value = "Respect", help_heading = PLANNING)]
    #[arg(value_parser = one_of([("Respect", PreferencePolicy::Respect), ("Ignore", PreferencePolicy::Ignore)]))]
    preference_policy: PreferencePolicy,
    /// Whether a pool's minValues may be relaxed
    #[arg(long, env, value_name = "POLICY", default_value = "Strict", help_heading = PLANNING)]
    #[arg(value_parser = one_of([("Strict", MinValuesPolicy::Strict), ("BestEffort", MinValuesPolicy::BestEffort)]))]
    min_values_policy: MinValuesPolicy,
    /// Name=true or Name=false, joined by commas. PodSteering, ReservedCapacity, RollingMoves and SpotRisk are on;
    /// CapacityBuffer, NodeOverlay, NodeRepair, SpotToSpotConsolidation and StaticCapacity are off
    #[arg(long, env, value_name = "GATES", value_parser = gate, value_delimiter = ',', help_heading = PLANNING)]
    feature_gates: Vec<(String, bool)>,
    /// kube-scheduler's podTopologySpread.defaultConstraints, as inline YAML or JSON
    #[arg(long, env, value_name = "YAML", help_heading = PLANNING)]
    scheduler_config: Option<SchedulerConfig>,
    /// Launch no node for a pod that has resource claims
    #[arg(long, env, value_name = "BOOL", default_value_t = false, help_heading = PLANNING)]
    #[arg(action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true", value_parser = boolean)]
    ignore_dra_requests: bool,
    /// What a node costs an hour beyond its price, such as an agent's licence. On AWS, the price includes its disks
    #[arg(long, env, value_name = "DOLLARS", default_value = "0", value_parser = price, help_heading = PLANNING)]
    node_fixed_cost: Price,
    /// The share of the removed nodes' price that a consolidation move must save
    #[arg(long, env, value_name = "PERCENT", default_value = "5%", value_parser = margin, help_heading = PLANNING)]
    consolidation_margin: f64,
    /// How long a registered node may take to initialise before it is replaced
    #[arg(long, env, value_name = "DURATION", default_value = "1h", value_parser = duration, help_heading = PLANNING)]
    initialization_timeout: Duration,
}

impl PlanningFlags {
    pub fn inputs(&self, now: Timestamp) -> Inputs {
        let defaults = Inputs::default();
        Inputs {
            now,
            preference_policy: self.preference_policy,
            min_values_policy: self.min_values_policy,
            node_fixed_cost: self.node_fixed_cost,
            consolidation_margin: self.consolidation_margin,
            initialization_timeout: self.initialization_timeout.try_into().unwrap_or(SignedDuration::MAX),
            spot_to_spot: self.gate("SpotToSpotConsolidation").unwrap_or(defaults.spot_to_spot),
            node_repair: self.gate("NodeRepair").unwrap_or(defaults.node_repair),
            ..defaults
        }
    }

    /// The part of the index's settings that flags decide.
    pub fn settings(&self) -> Settings {
        let defaults = Gates::default();
        Settings {
            gates: Gates {
                reserved_capacity: self.gate("ReservedCapacity").unwrap_or(defaults.reserved_capacity),
                node_overlay: self.gate("NodeOverlay").unwrap_or(defaults.node_overlay),
                static_capacity: self.gate("StaticCapacity").unwrap_or(defaults.static_capacity),
                capacity_buffer: self.gate("CapacityBuffer").unwrap_or(defaults.capacity_buffer),
                spot_risk: self.gate("SpotRisk").unwrap_or(defaults.spot_risk),
                rolling_moves: self.gate("RollingMoves").unwrap_or(defaults.rolling_moves),
            },
            ignore_dra_requests: self.ignore_dra_requests,
            scheduler: self.scheduler_config.clone().unwrap_or_default(),
            ..Settings::default()
        }
    }

    /// The `PodSteering` gate. Only the controller reads it, since it changes no plan.
    pub fn steers_pods(&self) -> bool {
        self.gate("PodSteering").unwrap_or(true)
    }

    fn gate(&self, name: &str) -> Option<bool> {
        self.feature_gates.iter().rfind(|(given, _)| given == name).map(|(_, on)| *on)
    }

    /// A warning for each unknown gate. It is no error, so that chart values that name a removed gate still work.
    pub fn unknown_gates(&self) -> impl Iterator<Item = String> {
        let names = self.feature_gates.iter().map(|(name, _)| name.as_str());
        names
            .filter(|name| !name.is_empty() && !GATES.contains(name))
            .map(|name| format!("{name} is not a gate, and is ignored; the gates are {}", GATES.join(", ")))
    }
}

fn one_of<T: Copy + Send + Sync + 'static>(choices: [(&'static str, T); 2]) -> impl TypedValueParser<Value = T> {
    let [(first_name, first), (second_name, second)] = choices;
    PossibleValuesParser::new([first_name, second_name])
        .map(move |name| if name == first_name { first } else { second })
}

/// Parses a flag as Go programs do.
pub fn boolean(text: &str) -> Result<bool, &'static str> {
    match text {
        "true" | "True" | "TRUE" | "t" | "T" | "1" => Ok(true),
        "false" | "False" | "FALSE" | "f" | "F" | "0" => Ok(false),
        _ => Err("write true or false"),
    }
}

/// Parses a duration above zero, in Go's syntax.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = joiner_crds::duration::parse(text).ok().filter(|duration| !duration.is_zero());
    parsed.ok_or("write a duration above zero, such as 90s or 1h30m")
}

fn gate(text: &str) -> Result<(String, bool), &'static str> {
    if text.trim().is_empty() {
        return Ok(Default::default());
    }
    let parsed = text.split_once('=').and_then(|(name, on)| Some((name, boolean(on.trim()).ok()?)));
    parsed.map(|(name, on)| (name.trim().to_owned(), on)).ok_or("write Name=true or Name=false")
}

/// Parses dollars an hour.
pub fn price(text: &str) -> Result<Price, &'static str> {
    let dollars = text.parse().ok().filter(|dollars| (0.0..=1e6).contains(dollars));
    dollars.map(Price::from_dollars).ok_or("write dollars an hour, such as 0.01")
}

fn margin(text: &str) -> Result<f64, &'static str> {
    joiner_state::parse_share(text).ok_or("write a percentage from 0% to 100%, such as 5%")
}
