//! The subcommands and their exit status.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, Subcommand, ValueEnum};

use crate::Options;
use crate::output::{json, printable, table};

const CANNOT_WRITE: u8 = 1;
const BAD_INPUT: u8 = 2;

#[derive(Parser)]
#[command(name = "joiner", version, about)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show the nodes that Joiner would launch and remove, and what they cost. It changes nothing
    Plan {
        #[arg(short, long, value_enum, default_value_t = Format::Table, help = "How to print the plan")]
        output: Format,
        #[command(flatten)]
        options: Options,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Json,
}

/// Runs the process's command line.
pub fn run() -> ExitCode {
    let Command::Plan { output, options } = Arguments::parse().command;
    let loaded = match crate::load(&options) {
        Ok(loaded) => loaded,
        Err(failure) => {
            tell("warning", &failure.warnings);
            tell("error", &failure.errors);
            return BAD_INPUT.into();
        }
    };
    tell("warning", &loaded.warnings);

    let started = Instant::now();
    let plan = joiner_planner::plan(&loaded.snapshot, &loaded.inputs);
    let solve_time = started.elapsed();

    print(|out| match output {
        Format::Table => table::write(out, &loaded, &plan),
        Format::Json => json::write(out, &loaded, &plan, solve_time),
    })
}

fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> ExitCode {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            tell("error", &[format!("cannot write the output: {error}")]);
            CANNOT_WRITE.into()
        }
        _ => ExitCode::SUCCESS,
    }
}

fn tell(level: &str, messages: &[impl ToString]) {
    for message in messages {
        // With stderr closed there is nobody left to tell.
        let _ = writeln!(io::stderr(), "{level}: {}", printable(&message.to_string()));
    }
}
