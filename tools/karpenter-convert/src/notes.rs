//! The warnings and errors about one document, in the terms in which it was written.

use std::cell::RefCell;
use std::collections::BTreeSet;

use joiner_manifests::{Diagnostic, Origin};

/// Finding a line reads the file again, so a dump's later remarks name only the object and the field.
const MAX_LOCATED: usize = 500;

/// Pairs of a converted path's start and what it was before. The first that matches counts. If the converted one
/// ends in `*`, the rest of the path has no counterpart.
pub(crate) type Renames = &'static [(&'static str, &'static str)];

#[derive(Clone)]
enum Remark {
    Error { field: String, message: String },
    Warning { field: String, message: String },
    General(&'static str),
}

#[derive(Clone)]
pub(crate) struct Notes {
    origin: Origin,
    pub(crate) renames: Renames,
    object: String,
    remarks: RefCell<Vec<Remark>>,
}

impl Notes {
    pub(crate) fn new(origin: Origin, object: String) -> Self {
        Self { origin, renames: &[], object, remarks: RefCell::default() }
    }

    /// Empty notes about the same document.
    pub(crate) fn blank(&self) -> Self {
        Self { remarks: RefCell::default(), ..self.clone() }
    }

    pub(crate) fn refuse(&self, field: &str, message: impl Into<String>) {
        self.remarks.borrow_mut().push(Remark::Error { field: self.as_written(field), message: message.into() });
    }

    pub(crate) fn warn(&self, field: &str, message: impl Into<String>) {
        self.remarks.borrow_mut().push(Remark::Warning { field: self.as_written(field), message: message.into() });
    }

    /// A warning that is given once, however many objects it is true of.
    pub(crate) fn warn_once(&self, message: &'static str) {
        self.remarks.borrow_mut().push(Remark::General(message));
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.remarks.borrow().iter().any(|remark| matches!(remark, Remark::Error { .. }))
    }

    fn as_written(&self, field: &str) -> String {
        let renamed = self.renames.iter().find_map(|(now, before)| match now.strip_suffix('*') {
            Some(start) => field.starts_with(start).then(|| (*before).to_owned()),
            None => field.strip_prefix(now).map(|rest| format!("{before}{rest}")),
        });
        renamed.unwrap_or_else(|| field.to_owned())
    }
}

/// The errors, and the warnings with the general ones last.
pub(crate) fn diagnostics<'a>(all: impl Iterator<Item = &'a Notes>) -> (Vec<Diagnostic>, Vec<Diagnostic>) {
    let (mut errors, mut warnings, mut general) = (Vec::new(), Vec::new(), BTreeSet::new());
    for notes in all {
        for remark in notes.remarks.take() {
            let (list, field, message) = match remark {
                Remark::Error { field, message } => (&mut errors, field, message),
                Remark::Warning { field, message } => (&mut warnings, field, message),
                Remark::General(message) => {
                    general.insert(message);
                    continue;
                }
            };
            let diagnostic = match list.len() {
                ..MAX_LOCATED => notes.origin.diagnose(&field, message),
                _ => Diagnostic { field, message, ..Diagnostic::default() },
            };
            list.push(Diagnostic { object: notes.object.clone(), ..diagnostic });
        }
    }
    warnings.extend(general.into_iter().map(|message| Diagnostic::in_file("", message)));
    (errors, warnings)
}
