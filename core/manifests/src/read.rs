//! Reads one file or text, with the parser that its name calls for.

use std::path::Path;
use std::sync::Arc;

use crate::files::{self, text_of};
use crate::origin::{Accepts, Source};
use crate::{Diagnostic, Sink, json, yaml};

/// Reads a file, or standard input for `-`.
pub fn read_file(path: &Path, sink: &mut Sink<'_>) -> Result<(), Diagnostic> {
    read_text(&files::name(path), text_of(path)?, sink)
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

pub(crate) fn read(source: Source, sink: &mut Sink<'_>) -> Result<(), Diagnostic> {
    let source = Arc::new(source);
    // YAML's parser reads JSON too, so it serves standard input. JSON's own is four times as fast on a large dump.
    let is_json = Path::new(&source.name).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    if is_json { json::read(&source, sink) } else { yaml::read(&source, sink) }
}
