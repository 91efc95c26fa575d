//! Where an object was written, and the line of each of its fields.

use std::fmt;
use std::sync::Arc;

use serde_saphyr::granit_parser::{Event, Options, Parser};

use crate::Diagnostic;

pub(crate) fn yaml_options() -> Options {
    let mut options = Options::default();
    options.emit_comments = false;
    options.block_scalar_eof_without_line_feed = true;
    options
}

pub(crate) struct Source {
    pub(crate) name: String,
    pub(crate) text: String,
    pub(crate) accepts: Accepts,
}

/// Which documents are handed on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Accepts {
    Objects,
    /// Also maps with neither `apiVersion` nor `kind`.
    Untyped,
    Anything,
}

/// An object's position in a file. It keeps the file's text alive.
#[derive(Clone)]
pub struct Origin {
    source: Arc<Source>,
    offset: usize,
    /// The path from `offset` to the object, when that is inside a list within a list.
    prefix: String,
}

impl Origin {
    pub(crate) fn new(source: &Arc<Source>, offset: usize) -> Self {
        Self { source: source.clone(), offset, prefix: String::new() }
    }

    pub(crate) fn item(&self, index: usize) -> Self {
        Self { prefix: format!("{}.items[{index}]", self.prefix), ..self.clone() }
    }

    pub(crate) fn accepts(&self) -> Accepts {
        self.source.accepts
    }

    pub fn file(&self) -> &str {
        &self.source.name
    }

    pub fn is_in_file_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.source, &other.source)
    }

    /// A diagnostic on the line of `field`, such as `spec.containers[0].name`, or else of its nearest parent.
    /// It parses the object again, so make only those that will be shown.
    pub fn diagnose(&self, field: &str, message: impl Into<String>) -> Diagnostic {
        Diagnostic { field: field.to_owned(), ..Diagnostic::at(&self.source.name, self.line(field), message) }
    }

    fn line(&self, field: &str) -> usize {
        let (before, text) = self.source.text.split_at_checked(self.offset).unwrap_or(("", ""));
        // Parsing starts in mid-line, so pad the first key to its column, or the later keys would not line up with it.
        let column = if text.starts_with('{') { 0 } else { before.chars().rev().take_while(|c| *c != '\n').count() };
        let mut options = yaml_options();
        options.emit_unresolved_aliases = true;
        let mut events =
            Parser::new_from_iter_with_options(std::iter::repeat_n(' ', column).chain(text.chars()), options)
                .map_while(Result::ok)
                .map(|(event, span)| (event, span.start.line()))
                .skip_while(|(event, _)| !event.is_node());
        let path = if field.is_empty() { self.prefix.clone() } else { format!("{}.{field}", self.prefix) };
        let mut nearest = Nearest { unmatched: path.len(), line: 1 };
        if let Some((root, _)) = events.next() {
            nearest.search(&root, Some(&path), &mut events);
        }
        before.matches('\n').count() + nearest.line
    }
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at byte {}{}", self.source.name, self.offset, self.prefix)
    }
}

/// The entry that matches the most of a path. Keys may hold dots, so several can match its start.
struct Nearest {
    unmatched: usize,
    line: usize,
}

impl Nearest {
    /// Consumes the node that `start` opens. `path` is what is left to match, or `None` off the path.
    fn search<'a>(&mut self, start: &Event, path: Option<&str>, events: &mut impl Iterator<Item = (Event<'a>, usize)>) {
        let is_map = matches!(start, Event::MappingStart(..));
        if !is_map && !matches!(start, Event::SequenceStart(..)) {
            return;
        }
        for index in 0_usize.. {
            let Some((entry, line)) = events.next().filter(|(event, _)| event.is_node()) else { return };
            let rest = path.and_then(|path| match entry.scalar() {
                Some((key, _)) if is_map => after(path, key),
                _ => after(path, &index.to_string()),
            });
            if let Some(rest) = rest.filter(|rest| rest.len() <= self.unmatched) {
                *self = Self { unmatched: rest.len(), line };
            }
            let Some(value) = (if is_map { events.next().map(|(value, _)| value) } else { Some(entry) }) else {
                return;
            };
            self.search(&value, rest, events);
        }
    }
}

/// What follows `.step` or `[step]` at the start of `path`.
fn after<'a>(path: &'a str, step: &str) -> Option<&'a str> {
    match path.strip_prefix('[') {
        Some(inner) => inner.strip_prefix(step)?.strip_prefix(']'),
        None => {
            path.strip_prefix('.')?.strip_prefix(step).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        }
    }
}

/// The paths of repeated keys. Each starts as a bare key, and is prefixed as the parser leaves each parent.
#[derive(Default)]
pub(crate) struct Repeats(Vec<String>);

impl Repeats {
    /// More would not help the reader, and each costs a copy at every level.
    const MOST: usize = 20;

    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn note(&mut self, key: &str) {
        if self.0.len() < Self::MOST {
            self.0.push(key.to_owned());
        }
    }

    /// Prefixes those noted after the first `before` with `step`.
    pub(crate) fn nest(&mut self, before: usize, step: impl fmt::Display) {
        for path in self.0.iter_mut().skip(before) {
            *path = format!("{step}{}{path}", if path.starts_with('[') { "" } else { "." });
        }
    }

    pub(crate) fn take(&mut self) -> Vec<String> {
        std::mem::take(&mut self.0)
    }
}
