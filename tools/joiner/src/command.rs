//! The subcommands and their exit status.

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use joiner_model::Price;

use crate::output::{self, html, json, table};
use crate::planning::price;
use crate::savings::WhatIf;
use crate::simulate::{Prepared, SimulationFlags};
use crate::words::{abridged, count};
use crate::{Explanation, Failure, Loaded, Options, Savings, Target, reservations, terminal};

const CANNOT_WRITE: u8 = 1;
const BAD_INPUT: u8 = 2;
const CHECK_FAILED: u8 = 3;

/// The name under which kubectl finds the program as a plugin.
const PLUGIN: &str = "kubectl-joiner";

#[derive(Parser)]
#[command(name = "joiner", version, about, after_help = "No command changes anything in a cluster.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show the nodes that Joiner would launch and remove now, and what they cost
    Plan(Report),
    /// Show what the cluster would cost at rest, the moves that lead there, and what blocks more
    Savings(Report),
    /// Run the whole autoscaler on virtual time, and show the bill and what happened to the pods
    Simulate {
        /// How to print the report
        #[arg(short, long, value_enum, default_value_t = Format::Table)]
        output: Format,
        #[command(flatten)]
        options: Options,
        #[command(flatten)]
        flags: Box<SimulationFlags>,
    },
    /// Show where a pod goes or why it cannot, and why a node goes or stays
    Explain {
        /// pod/NAMESPACE/NAME, pod/NAME, node/NAME, deployment/NAMESPACE/NAME or provreq/NAMESPACE/NAME
        #[arg(value_name = "TYPE/NAME", required = true, num_args = 1..=2)]
        target: Vec<String>,
        /// How to print the answer
        #[arg(short, long, value_enum, default_value_t = PlainFormat::Table)]
        output: PlainFormat,
        #[command(flatten)]
        options: Options,
    },
    /// Print one file with all that the planner reads and no secrets, for -f to replay
    Snapshot(Options),
    /// Print a shell's completion script
    Completion { shell: clap_complete::Shell },
}

#[derive(Args)]
struct Report {
    /// How to print the report
    #[arg(short, long, value_enum, default_value_t = Format::Table)]
    output: Format,
    /// Exit with status 3 if a pod has no place, or if some workloads cannot be counted
    #[arg(long)]
    fail_on_unschedulable: bool,
    /// Exit with status 3 if the cluster would cost more than this an hour, or if its cost cannot be told
    #[arg(long, value_name = "DOLLARS", value_parser = price)]
    max_hourly_cost: Option<Price>,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Json,
    Html,
}

#[derive(Clone, Copy, ValueEnum)]
enum PlainFormat {
    Table,
    Json,
}

/// An exit status other than success. Its cause has been printed.
type Outcome<T = ()> = Result<T, u8>;

/// Runs the process's command line.
pub fn run() -> ExitCode {
    let program = std::env::args_os().next().unwrap_or_default();
    let is_plugin = Path::new(&program).file_stem().is_some_and(|name| name == PLUGIN);
    let matches = Arguments::command().bin_name(if is_plugin { "kubectl joiner" } else { "joiner" }).get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    // Parsed again, because only the matches tell a given flag from a default.
    let options = || Options::of(matches.subcommand().map_or(&matches, |(_, own)| own)).unwrap_or_else(|it| it.exit());
    let outcome = match arguments.command {
        Command::Plan(report) => load_whole(&options()).and_then(|loaded| plan(&loaded, &report)),
        Command::Savings(report) => load_whole(&with_usage(options())).and_then(|loaded| savings(&loaded, &report)),
        Command::Simulate { output, flags, .. } => simulate(&options(), &flags, output),
        Command::Explain { target, output, .. } => explain(&options(), &target.join("/"), output),
        Command::Snapshot(_) => snapshot(&with_usage(options())),
        Command::Completion { shell } => {
            // The generator panics on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "joiner", &mut script);
            print(|out| out.write_all(&script))
        }
    };
    terminal::end_progress();
    outcome.map_or_else(ExitCode::from, |()| ExitCode::SUCCESS)
}

fn with_usage(mut options: Options) -> Options {
    options.reads_usage = true;
    options
}

fn plan(loaded: &Loaded, report: &Report) -> Outcome {
    let started = Instant::now();
    let mut plan = joiner_planner::plan(&loaded.snapshot, &loaded.inputs);
    let solve_time = started.elapsed();
    reservations::add_to(&mut plan, &loaded.snapshot);
    let what_if = WhatIf::of(loaded);
    print(|out| match report.output {
        Format::Table => table::write(out, loaded, &plan, what_if.as_ref()),
        Format::Json => json::write(out, loaded, &plan, what_if.as_ref(), solve_time),
        Format::Html => html::write_plan(out, loaded, &plan, what_if.as_ref()),
    })?;
    if !loaded.pool_errors.is_empty() {
        return Err(refuse(loaded.pool_errors.join("; ")));
    }
    // Budgets spread an edit's effect over many plans, so the check uses the cost after all of them.
    let cost = what_if.map_or(Some(plan.hourly_cost.after), |it| it.with.is_at_rest.then_some(it.with.cost));
    report.check(loaded, plan.unschedulable.len(), cost)
}

fn savings(loaded: &Loaded, report: &Report) -> Outcome {
    let savings = Savings::of(loaded);
    print(|out| match report.output {
        Format::Table => output::savings::write_table(out, loaded, &savings),
        Format::Json => output::savings::write_json(out, loaded, &savings),
        Format::Html => html::write_savings(out, loaded, &savings),
    })?;
    report.check(loaded, savings.unschedulable.len(), savings.is_at_rest.then(|| savings.cost_at_rest()))
}

fn simulate(options: &Options, flags: &SimulationFlags, format: Format) -> Outcome {
    let prepared = Prepared::read(options, flags).map_err(give_up)?;
    terminal::warn(&prepared.loaded.warnings);
    if !prepared.loaded.pool_errors.is_empty() {
        return Err(refuse(prepared.loaded.pool_errors.join("; ")));
    }
    let simulation = prepared.run().map_err(refuse)?;
    print(|out| match format {
        Format::Table => output::simulation::write_table(out, &simulation),
        Format::Json => output::simulation::write_json(out, &simulation),
        Format::Html => html::write_simulation(out, &simulation),
    })
}

fn explain(options: &Options, target: &str, format: PlainFormat) -> Outcome {
    let target = Target::parse(target, options.namespace.as_deref()).map_err(refuse)?;
    let loaded = &load(options)?;
    let plan = joiner_planner::plan(&loaded.snapshot, &loaded.inputs);
    let explanation = Explanation::of(loaded, &plan, &target).map_err(refuse)?;
    print(|out| match format {
        PlainFormat::Table => output::explanation::write_table(out, loaded, &explanation),
        PlainFormat::Json => json::write_with_remarks(out, loaded, &explanation),
    })
}

fn snapshot(options: &Options) -> Outcome {
    let recording = crate::record(options).map_err(give_up)?;
    terminal::warn(&recording.warnings);
    print(|out| recording.write(out))
}

impl Report {
    /// `cost` is `None` if the cluster did not come to rest.
    fn check(&self, loaded: &Loaded, unschedulable: usize, cost: Option<Price>) -> Outcome {
        let mut failures = Vec::new();
        if self.fail_on_unschedulable && unschedulable > 0 {
            failures.push(format!("--fail-on-unschedulable: there is no place for {}", count(unschedulable, "pod")));
        }
        match (self.max_hourly_cost, cost) {
            (Some(ceiling), Some(cost)) if cost > ceiling => {
                failures.push(format!("--max-hourly-cost: the cluster would cost {cost}, which is above {ceiling}"));
            }
            (Some(_), None) => failures.push("--max-hourly-cost: cannot tell, because moves are still to make".into()),
            _ => {}
        }
        let (all, of_pods) = (loaded.gaps.iter(), loaded.gaps.iter().filter(|gap| gap.affects_placement()));
        for (flag, is_given, gaps) in [
            ("--fail-on-unschedulable", self.fail_on_unschedulable, Vec::from_iter(of_pods)),
            ("--max-hourly-cost", self.max_hourly_cost.is_some(), Vec::from_iter(all)),
        ] {
            if is_given && let Some(error) = loaded.pool_errors.first() {
                failures.push(format!("{flag}: cannot tell, because {error}"));
            } else if is_given && !gaps.is_empty() {
                let objects = abridged(gaps.iter().map(|gap| &gap.object), 3);
                failures.push(format!("{flag}: cannot tell, because of {objects}"));
            }
        }
        terminal::error(&failures);
        if failures.is_empty() { Ok(()) } else { Err(CHECK_FAILED) }
    }
}

/// For a report on the whole cluster, which kubectl's users may expect `--namespace` to narrow.
fn load_whole(options: &Options) -> Outcome<Loaded> {
    if options.namespace.is_some() && options.files.is_empty() {
        terminal::warn(&["--namespace applies only to manifests; the report covers every namespace"]);
    }
    load(options)
}

fn load(options: &Options) -> Outcome<Loaded> {
    let loaded = crate::load(options).map_err(give_up)?;
    terminal::warn(&loaded.warnings);
    terminal::progress("Planning");
    Ok(loaded)
}

fn give_up(failure: Failure) -> u8 {
    terminal::warn(&failure.warnings);
    terminal::error(&failure.errors);
    BAD_INPUT
}

fn refuse(message: String) -> u8 {
    terminal::error(&[message]);
    BAD_INPUT
}

fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Outcome {
    terminal::end_progress();
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            terminal::error(&[format!("cannot write the output: {error}")]);
            Err(CANNOT_WRITE)
        }
        _ => Ok(()),
    }
}
