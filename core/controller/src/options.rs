//! Flags and their environment variables.

use std::ffi::OsString;
use std::time::Duration;

use clap::{ArgAction, Args, FromArgMatches, Parser, ValueEnum};
use joiner_crds::duration;
use joiner_flags::{PlanningFlags, boolean};
use joiner_model::{MinValuesPolicy, Timestamp};

/// The flags that every provider's controller takes.
#[derive(Args, Clone, Debug)]
#[command(mut_arg("feature_gates", |gates| gates.action(ArgAction::Set)))]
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
    /// Shadow mode: take no lease, write nothing, and report what would be done
    #[arg(long, env, default_value = "false", value_parser = boolean, action = ArgAction::Set)]
    pub(crate) dry_run: bool,
    /// Remove Joiner's taints and cordons from all nodes, and exit. The chart runs this after an uninstall
    #[arg(long, default_value = "false", value_parser = boolean, action = ArgAction::Set, conflicts_with = "dry_run")]
    pub clean_up: bool,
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
    #[command(flatten)]
    pub(crate) planning: PlanningFlags,
    /// The server ends each watch after this long, which shows that its connection is alive. At most 290.
    #[arg(skip = 55_u32)]
    pub(crate) watch_seconds: u32,
    /// Whether to look for another leader even with leader election off.
    #[arg(skip = true)]
    pub(crate) checks_for_rivals: bool,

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

impl Options {
    /// The defaults, whatever the environment says, with these planning flags.
    pub fn embedded(planning: PlanningFlags, holds_lease: bool) -> Result<Self, clap::Error> {
        let command = Self::augment_args(clap::Command::new("joiner")).mut_args(|arg| arg.env(None));
        let defaults = Self::from_arg_matches(&command.try_get_matches_from(["joiner"])?)?;
        Ok(Self { planning, disable_leader_election: !holds_lease, ..defaults })
    }

    /// For a simulation in which no connection dies and no other controller starts. Checking for either is most of
    /// what an idle controller does.
    pub fn undisturbed(planning: PlanningFlags) -> Result<Self, clap::Error> {
        Ok(Self { watch_seconds: 290, checks_for_rivals: false, ..Self::embedded(planning, false)? })
    }

    /// The `ReservedCapacity` gate.
    pub fn uses_reserved_capacity(&self) -> bool {
        self.planning.settings().gates.reserved_capacity
    }

    /// Whether a launch must fail rather than fall short of a claim's `minValues`.
    pub fn has_strict_min_values(&self) -> bool {
        self.planning.inputs(Timestamp::UNIX_EPOCH).min_values_policy == MinValuesPolicy::Strict
    }

    /// Whether single objects have metrics, and changes of their conditions have events.
    pub fn observes_cluster_state(&self) -> bool {
        !self.disable_cluster_state_observability
    }

    /// The value of the `mode` label.
    pub(crate) fn mode(&self) -> &'static str {
        if self.dry_run { "shadow" } else { "active" }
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
            (options.metrics_port, options.disable_leader_election, options.planning.settings().ignore_dra_requests),
            (2, true, false)
        );
    }

    #[test]
    fn gates_that_are_not_named_keep_their_default() {
        let line =
            "--feature-gates StaticCapacity=true --feature-gates NodeOverlay=true,PodSteering=false,Future=true,";
        let planning = parse(line).unwrap().planning;
        let gates = planning.settings().gates;
        assert!(gates.node_overlay && gates.reserved_capacity && !gates.static_capacity && !planning.steers_pods());
    }

    #[test]
    fn a_bad_value_is_refused_with_the_fix() {
        let cases = [
            ("--feature-gates NodeRepair=maybe", "write Name=true or Name=false"),
            ("--feature-gates NodeRepair", "write Name=true or Name=false"),
            ("--preference-policy respect", "Respect, Ignore"),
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
