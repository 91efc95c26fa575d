//! The command line, and the order of its effects: nothing is written until everything has been converted.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use joiner_manifests::{Diagnostic, Object};

use crate::conversion::{Conversion, Options, convert};
use crate::document::is_settings;
use crate::output::Format;
use crate::unconverted;

#[derive(Parser)]
#[command(name = "karpenter-convert", version, about)]
struct Arguments {
    /// A YAML or JSON file, a folder of them, or - for standard input. May be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1..)]
    files: Vec<PathBuf>,
    /// Also read the folders within a folder
    #[arg(short = 'R', long)]
    recursive: bool,
    /// How to print the objects
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
    /// Write the Helm values to this file, which must not exist [default: standard output, if there are no objects]
    #[arg(long, value_name = "FILE")]
    values_file: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

/// Runs the process's command line.
pub fn run() -> ExitCode {
    match Arguments::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(errors) => {
            errors.iter().for_each(|error| tell("error", error));
            ExitCode::FAILURE
        }
    }
}

fn failure(message: impl Into<String>) -> Vec<Diagnostic> {
    vec![Diagnostic::in_file("", message)]
}

impl Arguments {
    fn run(&self) -> Result<(), Vec<Diagnostic>> {
        if self.files.is_empty() {
            return Err(failure("must specify -f, with a file, a folder, or - for standard input"));
        }
        let objects = self.read().map_err(|error| vec![error])?;
        if objects.is_empty() {
            return Err(failure("no objects passed to convert; check what -f names"));
        }
        objects.iter().filter_map(unconverted::warning).for_each(|warning| tell("warning", warning));
        let Conversion { objects, errors, warnings, values } = convert(objects, &self.options);
        warnings.iter().for_each(|warning| tell("warning", warning));
        if !errors.is_empty() {
            return Err(errors);
        }

        let all = objects.iter();
        let manifests = all.clone().filter(|object| !is_settings(object));
        let text = match (&values, &self.values_file) {
            (Some(values), None) if manifests.clone().next().is_none() => self.output.write([values].into_iter()),
            (Some(_), None) => {
                tell("warning", "Helm values cannot share the output with objects; add --values-file FILE to get them");
                self.output.write(all)
            }
            (None, Some(_)) => return Err(failure("--values-file is given, and the input holds no settings")),
            _ => self.output.write(manifests),
        };
        let text = text.map_err(failure)?;
        if let (Some(values), Some(path)) = (&values, &self.values_file) {
            create(path, &Format::Yaml.write([values].into_iter()).map_err(failure)?)?;
        }
        let mut out = io::stdout().lock();
        match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(failure(format!("cannot write the output: {error}")))
            }
            _ => Ok(()),
        }
    }

    fn read(&self) -> Result<Vec<Object>, Diagnostic> {
        let mut objects = Vec::new();
        for path in self.files.iter().flat_map(|path| listed_in(path)) {
            let (files, deeper): (Vec<_>, Vec<_>) = joiner_manifests::files_of(&path)?
                .into_iter()
                .partition(|file| self.recursive || *file == path || file.parent() == Some(&path));
            if let Some(first) = deeper.first() {
                let (folder, first) = (path.display(), first.display());
                tell("warning", format!("{folder}: the files in its folders, such as {first}, are not read; add -R"));
            }
            for file in files {
                joiner_manifests::read_file_with_untyped(&file, &mut |object| {
                    for field in &object.repeated {
                        let message = "is given more than once, and the last value counts; keep one";
                        tell("warning", object.origin.diagnose(field, message));
                    }
                    objects.push(object);
                    Ok(())
                })?;
            }
        }
        Ok(objects)
    }
}

/// kubectl takes `-f a.yaml,b.yaml` too.
fn listed_in(path: &Path) -> Vec<PathBuf> {
    match path.to_str() {
        Some(list) if !path.exists() => list.split(',').map(PathBuf::from).collect(),
        _ => vec![path.to_owned()],
    }
}

/// An existing file is never replaced: it may be the old values, which a rollback needs.
fn create(path: &Path, text: &str) -> Result<(), Vec<Diagnostic>> {
    std::fs::File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes())).map_err(|error| {
        vec![Diagnostic::in_file(path.display().to_string(), format!("cannot be created: {error}; name a new file"))]
    })
}

fn tell(level: &str, message: impl ToString) {
    // Users' text must not steer the terminal.
    let escaped = |c: char| if "\"'\\".contains(c) { c.to_string() } else { c.escape_debug().to_string() };
    let line: String = message.to_string().chars().map(escaped).collect();
    // With stderr closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{level}: {line}");
}
