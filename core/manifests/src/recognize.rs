//! Tells a broken manifest from a template, and from a file that was never meant as a manifest.

use serde_json::Value;

use crate::Diagnostic;
use crate::origin::{Accepts, Source};
use crate::read::read;

/// How Helm, Flux, Terraform and Jinja begin what they will replace.
const TEMPLATE_MARKS: [&str; 4] = ["{{", "${", "%{", "{%"];

pub(crate) enum Content {
    Broken,
    Template,
    NoManifest,
}

/// For a file that cannot be read as manifests.
pub(crate) fn content_of(name: &str, text: &str) -> Content {
    let mut has_manifest = false;
    let source = Source { name: name.to_owned(), text: text.to_owned(), accepts: Accepts::Anything };
    let parsed = read(source, &mut |document| {
        has_manifest |= is_meant_as_manifest(&document.value);
        Ok(())
    });
    match parsed {
        Ok(()) if has_manifest => Content::Broken,
        Err(error) if has_manifest || has_manifest_words(text) => match is_template(text, &error) {
            true => Content::Template,
            false => Content::Broken,
        },
        _ => Content::NoManifest,
    }
}

pub(crate) fn may_be_template(text: &str) -> bool {
    TEMPLATE_MARKS.iter().any(|mark| text.contains(mark))
        || text.split('{').skip(1).any(|rest| rest.split_once('}').is_some_and(|(name, _)| is_placeholder(name)))
}

/// `name: {TENANT_ID}` is valid YAML: a map whose one key has no value.
pub(crate) fn has_placeholder_for_name(object: &Value) -> bool {
    object["metadata"]["name"].as_object().is_some_and(|map| map.keys().any(|key| is_placeholder(key)))
}

/// Scripts replace such names, in braces.
fn is_placeholder(name: &str) -> bool {
    name.len() > 1 && name.chars().all(|c| c.is_ascii_uppercase() || c == '_')
}

/// One such field proves nothing: a Chart.yaml has an `apiVersion`, and many charts' values have a `kind`.
fn is_meant_as_manifest(document: &Value) -> bool {
    let Some(fields) = document.as_object() else {
        return document.as_str().is_some_and(has_manifest_words);
    };
    let has = |field: &&str| fields.keys().any(|key| key.trim().eq_ignore_ascii_case(field));
    ["apiVersion", "kind", "metadata", "spec"].into_iter().filter(has).count() >= 2
}

fn has_manifest_words(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    ["apiversion", "kind", "metadata"].into_iter().filter(|word| text.contains(word)).count() >= 2
}

/// A mark elsewhere may be plain text, as in a script or an alert's summary.
fn is_template(text: &str, error: &Diagnostic) -> bool {
    let at_fault = error.line.and_then(|line| text.lines().nth(line.saturating_sub(1)));
    let is_directive = |line: &str| TEMPLATE_MARKS.iter().any(|mark| line.trim_start().starts_with(mark));
    at_fault.is_some_and(may_be_template) || text.lines().any(is_directive)
}
