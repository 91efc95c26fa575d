//! Reads Kubernetes objects from files, folders or standard input, as kubectl would.
//!
//! Objects are handed on one at a time, the items of a list too, so a large dump is never held as one tree.
//! Each comes with its [`Origin`], which finds a field's line only when a [`Diagnostic`] needs it.

mod diagnostic;
mod files;
mod json;
mod limits;
mod lists;
mod origin;
mod scalar;
mod yaml;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

pub use diagnostic::Diagnostic;
pub use origin::Origin;

use origin::Source;

/// One object of the input. It is a map with an `apiVersion` and a `kind`, and is not a list.
#[derive(Debug)]
pub struct Object {
    pub value: Value,
    pub origin: Origin,
    /// The fields that are given more than once. As in kubectl, the last value counts.
    pub repeated: Vec<String>,
}

/// Takes each object in turn. An error ends the reading.
pub type Sink<'a> = dyn FnMut(Object) -> Result<(), Diagnostic> + 'a;

/// Reads a file, every manifest under a folder in order of name, or standard input for `-`.
pub fn read_path(path: &Path, sink: &mut Sink<'_>) -> Result<(), Diagnostic> {
    for file in files::expand(path)? {
        read_text(&files::name(&file), text_of(&file)?, sink)?;
    }
    Ok(())
}

/// Reads YAML or JSON that diagnostics will call `name`.
pub fn read_text(name: &str, text: String, sink: &mut Sink<'_>) -> Result<(), Diagnostic> {
    read(Source { name: name.to_owned(), text, allows_untyped: false }, sink)
}

/// The files that [`read_path`] would read.
pub fn files_of(path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    files::expand(path)
}

/// Reads one file, and also hands on its maps that have neither `apiVersion` nor `kind`, such as a chart's values.
pub fn read_file_with_untyped(file: &Path, sink: &mut Sink<'_>) -> Result<(), Diagnostic> {
    read(Source { name: files::name(file), text: text_of(file)?, allows_untyped: true }, sink)
}

fn read(source: Source, sink: &mut Sink<'_>) -> Result<(), Diagnostic> {
    let source = Arc::new(source);
    match json::documents(&source.text) {
        Ok(documents) => documents.into_iter().try_for_each(|document| json::read(&source, document, sink)),
        Err(error) => yaml::read(&source, json::explain(&source, &error), sink),
    }
}

/// The text of a file, or of standard input for `-`, whichever Unicode encoding it was saved in.
pub fn text_of(path: &Path) -> Result<String, Diagnostic> {
    files::bytes(path).map(files::decode)
}
