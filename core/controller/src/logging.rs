//! Logs, as one JSON object a line. A thread of their own writes them, so a reader that stalls holds up nothing else.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use joiner_model::Timestamp;
use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::error::Error;
use crate::options::{LogLevel, Options};

type Sinks = Vec<Box<dyn Write + Send>>;

/// Lines past this many are dropped, and counted.
const BACKLOG: usize = 10_000;
const LONGEST_FLUSH: Duration = Duration::from_secs(1);

static DROPPED: AtomicU64 = AtomicU64::new(0);

enum Entry {
    Line(String),
    /// Dropped once all before it is written.
    Flush(#[expect(dead_code, reason = "only its drop matters")] SyncSender<()>),
}

/// Writes out the backlog when it is dropped, unless that takes long.
pub(crate) struct Log(SyncSender<Entry>);

impl Drop for Log {
    fn drop(&mut self) {
        let (sender, flushed) = sync_channel(0);
        if self.0.try_send(Entry::Flush(sender)).is_ok() {
            let _ = flushed.recv_timeout(LONGEST_FLUSH);
        }
    }
}

pub(crate) fn start(options: &Options) -> Result<Log, Error> {
    let level = match options.log_level {
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Info => Level::INFO,
        LogLevel::Error => Level::ERROR,
    };
    // Libraries' errors reach the log through our own, with the object they concern.
    let filter = Targets::new().with_default(LevelFilter::OFF).with_target("joiner", level);
    let (outputs, error_outputs) = (open(&options.log_output_paths)?, open(&options.log_error_output_paths)?);
    let (sender, entries) = sync_channel(BACKLOG);
    std::thread::Builder::new().name("log".into()).spawn(move || write(entries, outputs, error_outputs))?;
    // It fails only if the program has a logger already, which then serves.
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(JsonLines(sender.clone())).with(filter),
    );
    // The default hook writes to standard error, which may block too.
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    Ok(Log(sender))
}

fn write(entries: Receiver<Entry>, mut outputs: Sinks, mut error_outputs: Sinks) {
    for entry in entries {
        let Entry::Line(line) = entry else { continue };
        for error in outputs.iter_mut().filter_map(|sink| sink.write_all(line.as_bytes()).err()) {
            for sink in &mut error_outputs {
                // There is nowhere left to report this one.
                let _ = writeln!(sink, "cannot write to the log: {error}");
            }
        }
    }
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
struct JsonLines(SyncSender<Entry>);

impl<S: Subscriber> Layer<S> for JsonLines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        #[expect(clippy::disallowed_methods, reason = "logs carry the real time, and no decision reads them")]
        let (level, time) = (event.metadata().level(), Timestamp::now());
        let mut line = Line(format!(r#"{{"level":"{level}","time":"{time:.3}","logger":"controller""#));
        event.record(&mut line);
        let dropped = DROPPED.swap(0, Ordering::Relaxed);
        if dropped > 0 {
            line.0.push_str(&format!(r#","droppedLines":{dropped}"#));
        }
        line.0.push_str("}\n");
        if self.0.try_send(Entry::Line(line.0)).is_err() {
            DROPPED.fetch_add(dropped + 1, Ordering::Relaxed);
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
