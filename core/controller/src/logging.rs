//! Logs, as one JSON object a line.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::sync::Mutex;

use joiner_model::Timestamp;
use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::options::{LogLevel, Options};
use crate::{Error, lock};

type Sinks = Vec<Box<dyn Write + Send>>;

pub(crate) fn start(options: &Options) -> Result<(), Error> {
    let level = match options.log_level {
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Info => Level::INFO,
        LogLevel::Error => Level::ERROR,
    };
    // Libraries' errors reach the log through our own, with the object they concern.
    let filter = Targets::new().with_default(LevelFilter::OFF).with_target("joiner", level);
    let sinks = (open(&options.log_output_paths)?, open(&options.log_error_output_paths)?);
    // It fails only if the program has a logger already, which then serves.
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(JsonLines(Mutex::new(sinks))).with(filter),
    );
    Ok(())
}

fn open(paths: &str) -> Result<Sinks, Error> {
    let sink = |path: &str| -> Result<Box<dyn Write + Send>, Error> {
        Ok(match path {
            "stdout" => Box::new(io::stdout()),
            "stderr" => Box::new(io::stderr()),
            _ => {
                let file = OpenOptions::new().create(true).append(true).open(path);
                Box::new(file.map_err(|source| Error::LogFile { path: path.into(), source })?)
            }
        })
    };
    paths.split(',').map(str::trim).filter(|path| !path.is_empty()).map(sink).collect()
}

/// Writes Karpenter's keys (`level`, `time`, `logger`, `message`), which log pipelines select on.
struct JsonLines(Mutex<(Sinks, Sinks)>);

impl<S: Subscriber> Layer<S> for JsonLines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (level, time) = (event.metadata().level(), Timestamp::now());
        let mut line = Line(format!(r#"{{"level":"{level}","time":"{time:.3}","logger":"controller""#));
        event.record(&mut line);
        line.0.push_str("}\n");
        let (outputs, error_outputs) = &mut *lock(&self.0);
        for error in outputs.iter_mut().filter_map(|sink| sink.write_all(line.0.as_bytes()).err()) {
            for sink in error_outputs.iter_mut() {
                // There is nowhere left to report this one.
                let _ = writeln!(sink, "cannot write to the log: {error}");
            }
        }
    }
}

struct Line(String);

impl Line {
    fn add(&mut self, field: &Field, value: impl Into<Value>) {
        self.0.push_str(&format!(r#","{}":{}"#, field.name(), value.into()));
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.add(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, value);
    }
}
