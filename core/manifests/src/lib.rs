//! Reads Kubernetes objects from files, folders or standard input.
//!
//! Objects are handed on one at a time, the items of a list too, so a large dump is never held as one tree.
//! Each comes with its [`Origin`], which finds a field's line only when a [`Diagnostic`] needs it.
//!
//! `files` finds and reads the files. `json` or `yaml` builds values within the `limits`, and `lists` opens lists and
//! checks that what is left are Kubernetes objects.

mod diagnostic;
mod files;
mod json;
mod limits;
mod lists;
mod origin;
mod scalar;
mod yaml;

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

pub use diagnostic::Diagnostic;
pub use files::{files_of, text_of};
pub use origin::Origin;

use origin::{Accepts, Source};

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
    for file in files_of(path)? {
        read_text(&files::name(&file), text_of(&file)?, sink)?;
    }
    Ok(())
}

/// Reads the text of a file called `name`: as JSON if that ends in `.json`, and otherwise as YAML.
pub fn read_text(name: &str, text: String, sink: &mut Sink<'_>) -> Result<(), Diagnostic> {
    read(Source { name: name.to_owned(), text, accepts: Accepts::Objects }, sink)
}

/// Reads one file, and also hands on its maps that have neither `apiVersion` nor `kind`, such as a chart's values.
pub fn read_file_with_untyped(file: &Path, sink: &mut Sink<'_>) -> Result<(), Diagnostic> {
    read(Source { name: files::name(file), text: text_of(file)?, accepts: Accepts::Untyped }, sink)
}

/// Reads YAML that holds no manifests, by the same rules and limits. Every document that is not empty is handed on.
pub fn read_yaml_values(name: &str, text: String, sink: &mut Sink<'_>) -> Result<(), Diagnostic> {
    yaml::read(&Arc::new(Source { name: name.to_owned(), text, accepts: Accepts::Anything }), sink)
}

fn read(source: Source, sink: &mut Sink<'_>) -> Result<(), Diagnostic> {
    let source = Arc::new(source);
    // YAML's parser reads JSON too, so it serves standard input. JSON's own is four times as fast on a large dump.
    let is_json = Path::new(&source.name).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    if is_json { json::read(&source, sink) } else { yaml::read(&source, sink) }
}
