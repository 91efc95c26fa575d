//! Flags and their environment variables.

use std::ffi::OsString;
use std::str::FromStr;
use std::time::Duration;

use clap::{ArgAction, Args, Parser, ValueEnum};
use joiner_crds::duration;
use joiner_model::{Inputs, MinValuesPolicy, PreferencePolicy, Price, SignedDuration, Timestamp};

/// The flags that every provider's controller takes.
#[derive(Args, Clone, Debug)]
pub struct Options {
    /// The port of /metrics
    #[arg(long, env, default_value_t = 8080)]
    pub(crate) metrics_port: u16,
    /// The port of /healthz and /readyz
    #[arg(long, env, default_value_t = 8081)]
    pub(crate) health_probe_port: u16,
    /// Requests a second to the API server
    #[arg(long, env, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) kube_client_qps: u32,
    /// Requests that may be sent at once after a quiet time
    #[arg(long, env, default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) kube_client_burst: u32,
    /// A batch of pending pods closes after this long without a new one
    #[arg(long, env, default_value = "1s", value_parser = duration::parse)]
    pub(crate) batch_idle_duration: Duration,
    /// A batch of pending pods closes after this long at most
    #[arg(long, env, default_value = "10s", value_parser = duration::parse)]
    pub(crate) batch_max_duration: Duration,
    /// Whether pods' preferences may cause launches: Respect or Ignore
    #[arg(long, env, default_value = "Respect", value_parser = preference_policy)]
    pub(crate) preference_policy: PreferencePolicy,
    /// What happens when minValues cannot be met: Strict or BestEffort
    #[arg(long, env, default_value = "Strict", value_parser = min_values_policy)]
    pub(crate) min_values_policy: MinValuesPolicy,
    /// Launch nothing for pods that have resource claims
    #[arg(long, env, default_value = "true", value_parser = boolean, action = ArgAction::Set)]
    pub(crate) ignore_dra_requests: bool,
    /// Shadow mode: take no lease, write nothing, and report what would be done
    #[arg(long, env, default_value = "false", value_parser = boolean, action = ArgAction::Set)]
    pub(crate) dry_run: bool,
    /// Act without holding the lease; safe only with one replica
    #[arg(long, env, default_value = "false", value_parser = boolean, action = ArgAction::Set)]
    pub(crate) disable_leader_election: bool,
    /// Drop the metrics of single pods, nodes and conditions, and the events of condition changes
    #[arg(long, env, default_value = "false", value_parser = boolean, action = ArgAction::Set)]
    pub(crate) disable_cluster_state_observability: bool,
    /// The name of the Lease
    #[arg(long, env, default_value = "karpenter-leader-election")]
    pub(crate) leader_election_name: String,
    /// The namespace of the Lease [default: the pod's own]
    #[arg(long, env)]
    pub(crate) leader_election_namespace: Option<String>,
    /// The least severe messages to log
    #[arg(long, env, default_value = "info")]
    pub(crate) log_level: LogLevel,
    /// Where logs go: stdout, stderr or files, separated by commas
    #[arg(long, env, default_value = "stdout")]
    pub(crate) log_output_paths: String,
    /// Where failures to write a log go
    #[arg(long, env, default_value = "stderr")]
    pub(crate) log_error_output_paths: String,
    /// YAML or JSON with kube-scheduler's podTopologySpread.defaultConstraints
    #[arg(long, env, default_value = "", hide_default_value = true)]
    pub(crate) scheduler_config: joiner_state::SchedulerConfig,
    /// Name=true or Name=false, separated by commas. On by default: PodSteering, ReservedCapacity. Off: CapacityBuffer,
    /// NodeOverlay, NodeRepair, SpotToSpotConsolidation, StaticCapacity
    #[arg(long, env, default_value = "", hide_default_value = true)]
    pub(crate) feature_gates: Gates,
    /// What a node costs besides its instance, in dollars an hour; it favours fewer, larger nodes
    #[arg(long, env, default_value = "0", value_parser = dollars)]
    pub(crate) node_fixed_cost: Price,
    /// The share of the removed nodes' price that consolidation must save
    #[arg(long, env, default_value = "5%", value_parser = percentage)]
    pub(crate) consolidation_margin: f64,
    /// A registered node that has not initialised after this long is replaced
    #[arg(long, env, default_value = "1h", value_parser = duration::parse)]
    pub(crate) initialization_timeout: Duration,
    #[command(flatten)]
    _accepted: Accepted,
}

/// Karpenter's flags that tune its runtime. They are checked, so that its Deployment runs unchanged.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Accepted, with no effect")]
struct Accepted {
    #[arg(long, env, value_parser = boolean, action = ArgAction::Set)]
    disable_controller_warmup: Option<bool>,
    #[arg(long, env, value_parser = boolean, action = ArgAction::Set)]
    enable_profiling: Option<bool>,
    #[arg(long, env, allow_negative_numbers = true)]
    memory_limit: Option<i64>,
    #[arg(long, env, allow_negative_numbers = true)]
    cpu_requests: Option<i64>,
    #[arg(long, env)]
    karpenter_service: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum LogLevel {
    Debug,
    Info,
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Gates {
    pub(crate) reserved_capacity: bool,
    pub(crate) pod_steering: bool,
    pub(crate) node_repair: bool,
    pub(crate) spot_to_spot: bool,
    pub(crate) node_overlay: bool,
    pub(crate) static_capacity: bool,
    pub(crate) capacity_buffer: bool,
}

impl FromStr for Gates {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut gates = Self {
            reserved_capacity: true,
            pod_steering: true,
            node_repair: false,
            spot_to_spot: false,
            node_overlay: false,
            static_capacity: false,
            capacity_buffer: false,
        };
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let (name, value) = entry.split_once('=').ok_or_else(|| format!("write {entry}=true or {entry}=false"))?;
            let value = boolean(value.trim()).map_err(|fix| format!("gate {name}: {fix}"))?;
            match name.trim() {
                "ReservedCapacity" => gates.reserved_capacity = value,
                "PodSteering" => gates.pod_steering = value,
                "NodeRepair" => gates.node_repair = value,
                "SpotToSpotConsolidation" => gates.spot_to_spot = value,
                "NodeOverlay" => gates.node_overlay = value,
                "StaticCapacity" => gates.static_capacity = value,
                "CapacityBuffer" => gates.capacity_buffer = value,
                // A chart may name the gates of another version.
                _ => {}
            }
        }
        Ok(gates)
    }
}

impl Options {
    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    /// The `ReservedCapacity` gate.
    pub fn uses_reserved_capacity(&self) -> bool {
        self.feature_gates.reserved_capacity
    }

    /// Whether a launch must fail rather than fall short of a claim's `minValues`.
    pub fn has_strict_min_values(&self) -> bool {
        self.min_values_policy == MinValuesPolicy::Strict
    }

    /// Whether single objects have metrics, and changes of their conditions have events.
    pub fn observes_cluster_state(&self) -> bool {
        !self.disable_cluster_state_observability
    }

    /// The value of the `mode` label.
    pub(crate) fn mode(&self) -> &'static str {
        if self.dry_run { "shadow" } else { "active" }
    }

    pub(crate) fn inputs(&self, now: Timestamp) -> Inputs {
        Inputs {
            now,
            preference_policy: self.preference_policy,
            min_values_policy: self.min_values_policy,
            node_fixed_cost: self.node_fixed_cost,
            consolidation_margin: self.consolidation_margin,
            initialization_timeout: self.initialization_timeout.try_into().unwrap_or(SignedDuration::MAX),
            spot_to_spot: self.feature_gates.spot_to_spot,
            node_repair: self.feature_gates.node_repair,
            ..Inputs::default()
        }
    }
}

/// Reads the command line as Go programs do: one dash is as good as two, a boolean flag alone means true, and the last
/// of a repeated flag wins. An empty variable counts as unset. Exits on a mistake.
pub fn parse_flags<P: Parser>() -> P {
    try_parse(std::env::args_os()).unwrap_or_else(|error| error.exit())
}

fn try_parse<P: Parser>(args: impl IntoIterator<Item = OsString>) -> Result<P, clap::Error> {
    let command = P::command().args_override_self(true).mut_args(|mut arg| {
        if arg.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty()) {
            arg = arg.env(None);
        }
        if arg.get_value_parser().type_id() == std::any::TypeId::of::<bool>() {
            arg = arg.num_args(0..=1).default_missing_value("true").value_name("BOOL");
        }
        arg
    });
    let is_flag = |name: &str| name == "help" || command.get_arguments().any(|arg| arg.get_long() == Some(name));
    let with_two_dashes = |arg: OsString| match arg.to_str().and_then(|text| text.strip_prefix('-')) {
        Some(rest) if rest.split('=').next().is_some_and(is_flag) => format!("--{rest}").into(),
        _ => arg,
    };
    let args: Vec<_> = args.into_iter().map(with_two_dashes).collect();
    P::from_arg_matches(&command.try_get_matches_from(args)?)
}

/// Parses a flag as Go programs do.
pub fn boolean(text: &str) -> Result<bool, &'static str> {
    match text {
        "true" | "True" | "TRUE" | "t" | "T" | "1" => Ok(true),
        "false" | "False" | "FALSE" | "f" | "F" | "0" => Ok(false),
        _ => Err("write true or false"),
    }
}

fn preference_policy(text: &str) -> Result<PreferencePolicy, &'static str> {
    match text {
        "Respect" => Ok(PreferencePolicy::Respect),
        "Ignore" => Ok(PreferencePolicy::Ignore),
        _ => Err("write Respect or Ignore"),
    }
}

fn min_values_policy(text: &str) -> Result<MinValuesPolicy, &'static str> {
    match text {
        "Strict" => Ok(MinValuesPolicy::Strict),
        "BestEffort" => Ok(MinValuesPolicy::BestEffort),
        _ => Err("write Strict or BestEffort"),
    }
}

fn dollars(text: &str) -> Result<Price, &'static str> {
    let amount = text.parse().ok().filter(|amount| (0.0..=1e6).contains(amount));
    amount.map(Price::from_dollars).ok_or("write dollars an hour, such as 0.02")
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let percent = if text == "0" { Some(0.0) } else { text.strip_suffix('%').and_then(|n| n.parse::<f64>().ok()) };
    percent.filter(|n| (0.0..=100.0).contains(n)).map(|n| n / 100.0).ok_or("write a percentage from 0% to 100%")
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        options: Options,
    }

    pub(crate) fn parse(line: &str) -> Result<Options, String> {
        let args = ["joiner"].into_iter().chain(line.split_whitespace()).map(OsString::from);
        try_parse::<Flags>(args).map(|flags| flags.options).map_err(|error| error.to_string())
    }

    #[test]
    fn flags_may_be_spelt_as_for_a_go_program() {
        let options = parse(
            "-metrics-port=1 -metrics-port 2 -disable-leader-election --ignore-dra-requests=false -memory-limit -1",
        )
        .unwrap();
        assert_eq!(
            (options.metrics_port, options.disable_leader_election, options.ignore_dra_requests),
            (2, true, false)
        );
    }

    #[test]
    fn gates_that_are_not_named_keep_their_default() {
        let gates: Gates = "NodeOverlay=true, PodSteering=false,Future=true,".parse().unwrap();
        assert!(gates.node_overlay && gates.reserved_capacity && !gates.pod_steering && !gates.node_repair);
    }

    #[test]
    fn a_bad_value_is_refused_with_the_fix() {
        let cases = [
            ("--feature-gates NodeRepair=maybe", "gate NodeRepair: write true or false"),
            ("--feature-gates NodeRepair", "write NodeRepair=true"),
            ("--preference-policy respect", "write Respect or Ignore"),
            ("--consolidation-margin 5", "from 0% to 100%"),
            ("--node-fixed-cost NaN", "dollars an hour"),
            ("--batch-max-duration 10", "numbers with units"),
        ];
        for (line, fix) in cases {
            let error = parse(line).unwrap_err();
            assert!(error.contains(fix), "{line}: {error}");
        }
    }
}
