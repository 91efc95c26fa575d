//! Collects errors, warnings and notes, up to a number that people will read.

use std::fmt;

use joiner_manifests::{Diagnostic, Origin};

use crate::gap::Gap;

const MAX_ERRORS: usize = 20;
const MAX_WARNINGS: usize = 50;

/// The input cannot be used.
#[derive(Debug)]
pub struct Failure {
    pub errors: Vec<Diagnostic>,
    /// The warnings so far. A misspelt field is often why a required one is missing.
    pub warnings: Vec<Diagnostic>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.errors.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Failure {}

/// An object, and where it was written if that was in a file.
#[derive(Clone)]
pub(super) struct Location {
    pub(super) origin: Option<Origin>,
    pub(super) object: String,
}

impl Location {
    pub(super) fn diagnose(&self, field: &str, message: impl fmt::Display) -> Diagnostic {
        let diagnostic = match &self.origin {
            Some(origin) => origin.diagnose(field, message.to_string()),
            None => Diagnostic { field: field.to_owned(), message: message.to_string(), ..Diagnostic::default() },
        };
        Diagnostic { object: self.object.clone(), ..diagnostic }
    }
}

#[derive(Default)]
pub(super) struct Findings {
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
    unshown_warnings: usize,
    pub(super) notes: Vec<String>,
    pub(super) gaps: Vec<Gap>,
}

impl Findings {
    /// The message is worded only if it will be shown, since a suggestion takes a search.
    pub(super) fn warn(&mut self, location: &Location, field: &str, message: impl fmt::Display) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(location.diagnose(field, message));
        } else {
            self.unshown_warnings += 1;
        }
    }

    pub(super) fn refuse(&mut self, location: &Location, field: &str, message: impl fmt::Display) {
        if self.errors.len() < MAX_ERRORS {
            self.errors.push(location.diagnose(field, message));
        }
    }

    /// An error once there are so many that reading on would not help.
    pub(super) fn check_limit(&self) -> Result<(), Diagnostic> {
        if self.errors.len() < MAX_ERRORS {
            return Ok(());
        }
        Err(Diagnostic::in_file("", format!("stopped after {MAX_ERRORS} errors")))
    }

    /// Fails if anything was refused.
    pub(super) fn check(self) -> Result<Self, Failure> {
        if self.errors.is_empty() { Ok(self) } else { Err(self.into_failure()) }
    }

    pub(super) fn fail(mut self, error: Diagnostic) -> Failure {
        self.errors.push(error);
        self.into_failure()
    }

    fn into_failure(mut self) -> Failure {
        Failure { errors: std::mem::take(&mut self.errors), warnings: self.finish().0 }
    }

    /// The warnings and the notes.
    pub(super) fn finish(mut self) -> (Vec<Diagnostic>, Vec<String>) {
        if self.unshown_warnings > 0 {
            self.warnings
                .push(Diagnostic::in_file("", format!("{} more warnings are not shown", self.unshown_warnings)));
        }
        (self.warnings, self.notes)
    }
}
