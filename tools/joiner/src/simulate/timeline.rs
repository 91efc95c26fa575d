//! Checks a whole timeline before the run, and keeps its events in a temporary file.
//!
//! So memory does not grow with its length, and even a pipe can be played twice.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use joiner_manifests::Diagnostic;
use joiner_sim::Event;
use serde_json::Value;

use super::documents::{Document, Documents};
use super::event;
use super::objects::Objects;
use crate::words::{abridged, count, number, span};
use crate::{Failure, terminal};

const MAX_EVENTS: usize = 5_000_000;
const MAX_BYTES: u64 = 8 << 30;
/// Of errors, and of warnings.
const MAX_SHOWN: usize = 20;

pub(super) struct Timeline {
    /// A line for each event: its origin and its value.
    file: File,
    /// The time of the last event.
    pub(super) end: Duration,
    pub(super) warnings: Vec<Diagnostic>,
    pub(super) notes: Vec<String>,
}

/// Set if the temporary file could not be read back.
pub(super) type ReadError = Rc<Cell<Option<io::Error>>>;

struct Checker {
    objects: Objects,
    last: Duration,
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
    /// A generated timeline repeats a mistake on every line, so each warning is given once.
    warned: BTreeSet<(String, String)>,
}

impl Timeline {
    /// `objects` are those at the start. Events after `until` are checked, but not kept.
    pub(super) fn read(path: &Path, objects: Objects, until: Option<Duration>) -> Result<Self, Failure> {
        let (errors, warnings) = (Vec::new(), Vec::new());
        let mut checker = Checker { objects, last: Duration::ZERO, errors, warnings, warned: BTreeSet::new() };
        let read = checker.read(path, until);
        let Checker { objects, last, mut errors, warnings, .. } = checker;
        match read {
            Ok((file, late)) if errors.is_empty() => {
                let mut notes = Vec::new();
                if late > 0 {
                    let (late, last) = (count(late, "event"), span(last.as_secs_f64()));
                    notes.push(format!("--for leaves out {late} of the timeline, which goes on until {last}."));
                }
                if !objects.skipped.is_empty() {
                    let kinds = abridged(objects.skipped.iter(), 10);
                    notes.push(format!("Skipped in the timeline, since nothing simulated reads them: {kinds}."));
                }
                Ok(Self { file, end: last, warnings, notes })
            }
            read => {
                errors.extend(read.err());
                Err(Failure { errors, warnings })
            }
        }
    }

    /// From the beginning. The events end early if `error` is set.
    pub(super) fn events(&self, error: ReadError) -> io::Result<impl Iterator<Item = Event> + use<>> {
        let mut file = self.file.try_clone()?;
        file.rewind()?;
        let decode = |line: io::Result<String>| -> io::Result<Event> {
            let (origin, value): (String, Value) = serde_json::from_str(&line?)?;
            let (at, action) = event::parse(value).map_err(|(_, message)| io::Error::other(message))?;
            Ok(Event { at, action, origin })
        };
        Ok(BufReader::new(file).lines().map_while(move |line| decode(line).map_err(|it| error.set(Some(it))).ok()))
    }
}

impl Checker {
    /// Returns the temporary file, and how many events come after `until`.
    fn read(&mut self, path: &Path, until: Option<Duration>) -> Result<(File, usize), Diagnostic> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "<stdin>".to_owned() } else { path.display().to_string() };
        let reader: Box<dyn BufRead> =
            if is_stdin { Box::new(io::stdin().lock()) } else { Box::new(open(path, &name)?) };
        let no_room = |error: io::Error| {
            Diagnostic::in_file(&name, format!("cannot be copied to a temporary file: {error}; check $TMPDIR"))
        };
        let mut copy = BufWriter::new(tempfile::tempfile().map_err(no_room)?);
        let (mut documents, mut total, mut late) = (Documents::new(&name, reader), 0, 0);
        while let Some(mut document) = documents.next()? {
            total += 1;
            if total > MAX_EVENTS {
                return Err(too_many(&name));
            }
            if total % 1024 == 0 {
                terminal::progress(format!("Checking the timeline: {total}"));
            }
            match self.check(&mut document) {
                Ok(Some((at, _))) if until.is_some_and(|until| at > until) => late += 1,
                Ok(Some((at, action))) => {
                    let entry = (format!("{name}:{}", document.line), event::to_value(at, action));
                    serde_json::to_writer(&mut copy, &entry).map_err(|error| no_room(error.into()))?;
                    writeln!(copy).map_err(no_room)?;
                }
                Ok(None) => {}
                Err(error) => self.errors.push(error),
            }
            if self.errors.len() >= MAX_SHOWN {
                return Err(Diagnostic::in_file("", format!("stopped after {MAX_SHOWN} errors")));
            }
        }
        if total == 0 {
            return Err(Diagnostic::in_file(name, "the timeline holds no events; check it, or leave out --timeline"));
        }
        Ok((copy.into_inner().map_err(|error| no_room(error.into_error()))?, late))
    }

    /// `None` for an event that is skipped.
    fn check(&mut self, document: &mut Document) -> Result<Option<(Duration, joiner_sim::Action)>, Diagnostic> {
        let value = document.parse()?;
        let diagnose = |(field, message): event::Fault| document.diagnose(&field, message);
        let (at, mut action) = event::parse(value).map_err(diagnose)?;
        let previous = std::mem::replace(&mut self.last, at);
        let problems = self.objects.follow(&mut action);
        if at < previous {
            let previous = span(previous.as_secs_f64());
            return Err(
                document.diagnose("at", format!("is before the last event's, {previous}; sort the events by at"))
            );
        }
        let Some(problems) = problems else { return Ok(None) };
        for warning in problems.warnings {
            if self.warnings.len() < MAX_SHOWN && self.warned.insert(warning.clone()) {
                self.warnings.push(diagnose(warning));
            }
        }
        problems.errors.into_iter().next().map_or(Ok(Some((at, action))), |error| Err(diagnose(error)))
    }
}

/// Refuses a regular file that is past a limit. Counting its events is far quicker than checking them.
fn open(path: &Path, name: &str) -> Result<BufReader<File>, Diagnostic> {
    let unreadable = |error| Diagnostic::in_file(name, format!("cannot be read: {error}; check the path"));
    let mut reader = BufReader::new(File::open(path).map_err(unreadable)?);
    let metadata = reader.get_ref().metadata().map_err(unreadable)?;
    if metadata.len() > MAX_BYTES {
        let limit = MAX_BYTES >> 30;
        return Err(Diagnostic::in_file(name, format!("is larger than the limit of {limit} GiB; shorten it")));
    }
    if metadata.is_file() && metadata.len() > MAX_EVENTS as u64 {
        let mut documents = Documents::new(name, &mut reader);
        if std::iter::from_fn(|| documents.next().ok().flatten()).nth(MAX_EVENTS).is_some() {
            return Err(too_many(name));
        }
        reader.rewind().map_err(unreadable)?;
    }
    Ok(reader)
}

fn too_many(name: &str) -> Diagnostic {
    let limit = number(MAX_EVENTS as f64, 0);
    Diagnostic::in_file(name, format!("has more than the limit of {limit} events; shorten it, or take longer steps"))
}
