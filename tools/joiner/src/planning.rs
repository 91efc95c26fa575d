//! The flags that say how to plan. All but `--now` and `--region` are the controller's.

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Parser};
use joiner_flags::PlanningFlags;
pub(crate) use joiner_flags::{duration, price};
use joiner_model::{Discounts, Inputs, Timestamp};
use joiner_state::Settings;

// A variable that happens to be in the user's shell must not change a plan.
#[derive(Args, Clone, Debug)]
#[command(mut_args = |arg| arg.env(None))]
pub(crate) struct Planning {
    /// Plan as of this time, such as 2026-01-31T09:00:00Z [default: a snapshot's own, or the present]
    #[arg(long, value_name = "RFC3339", value_parser = timestamp)]
    now: Option<Timestamp>,
    /// The cloud's region, whose prices and zones to use [default: that of the nodes, the classes or the pools]
    #[arg(long, value_name = "NAME")]
    pub(crate) region: Option<String>,
    /// Your flat discount off instances' prices, by capacity type, such as on-demand=10%,spot=5%
    #[arg(long, value_name = "DISCOUNTS")]
    pub(crate) negotiated_discount: Option<Discounts>,

    #[command(flatten)]
    shared: PlanningFlags,
}

#[derive(Parser)]
#[command(no_binary_name = true, args_override_self = true)]
struct Alone {
    #[command(flatten)]
    planning: Planning,
}

impl Planning {
    /// The flags that were given, each as `--name=value`. A snapshot keeps them in this form.
    pub(crate) fn given_in(matches: &ArgMatches) -> Vec<String> {
        let command = Self::augment_args(clap::Command::new(""));
        let spell = |flag: &Arg| {
            let (id, name) = (flag.get_id().as_str(), flag.get_long().unwrap_or_default());
            let values = matches.get_raw(id).filter(|_| matches.value_source(id) == Some(ValueSource::CommandLine));
            Vec::from_iter(values.into_iter().flatten().map(|value| format!("--{name}={}", value.display())))
        };
        command.get_arguments().flat_map(spell).collect()
    }

    /// Of a repeated flag, the last counts.
    pub(crate) fn parse(flags: &[String]) -> Result<Self, clap::Error> {
        Alone::try_parse_from(flags).map(|alone| alone.planning)
    }

    pub(crate) fn inputs(&self) -> Inputs {
        self.shared.inputs(self.now.unwrap_or_else(Timestamp::now))
    }

    /// `--now`, if it was given or a snapshot has it.
    pub(crate) fn now(&self) -> Option<Timestamp> {
        self.now
    }

    pub(crate) fn controller_flags(&self) -> PlanningFlags {
        self.shared.clone()
    }

    pub(crate) fn settings(&self) -> Settings {
        self.shared.settings()
    }

    pub(crate) fn unknown_gates(&self) -> impl Iterator<Item = String> {
        self.shared.unknown_gates()
    }
}

fn timestamp(text: &str) -> Result<Timestamp, &'static str> {
    text.parse().map_err(|_| "write a date, a time and a zone, such as 2026-01-31T09:00:00Z")
}
