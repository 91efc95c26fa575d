//! What the API server does to a new object, without an API server. It is driven by the CRDs themselves.

mod metadata;
mod structure;

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::cel::{CompiledSchema, ErrorKind, Validator, compile_schema};
use serde_json::Value;

use crate::{Violation, definition};

/// Whether [`admit`] knows this kind, in this version.
pub fn admits(api_version: &str, kind: &str) -> bool {
    find(api_version, kind).is_some()
}

/// Applies the CRD's defaults to `object`, and checks it against the schema and the CEL rules.
///
/// Unknown fields are removed, and come back as warnings. A status is neither checked nor removed, so that objects
/// from a cluster keep theirs.
pub fn admit(object: &mut Value) -> Result<Vec<Violation>, Vec<Violation>> {
    let text = |field: &str| object[field].as_str().unwrap_or_default();
    let Some(kind) = find(text("apiVersion"), text("kind")) else {
        let known: Vec<_> = KINDS.iter().map(|kind| format!("{} {}", kind.api_version, kind.name)).collect();
        return Err(vec![Violation::new("kind", format!("unknown kind or version; use one of {}", known.join(", ")))]);
    };
    admit_as(kind, object)
}

/// One version of a CRD that a cluster has, which may be Karpenter's.
pub struct InstalledKind(Kind);

impl InstalledKind {
    /// `None` if the CRD does not serve that version.
    pub fn new(crd: &CustomResourceDefinition, version: &str) -> Option<Self> {
        let served = crd.spec.versions.iter().find(|it| it.name == version && it.served)?;
        Some(Self(Kind {
            api_version: format!("{}/{version}", crd.spec.group),
            name: crd.spec.names.kind.clone(),
            schema: serde_json::to_value(served.schema.as_ref()?.open_api_v3_schema.as_ref()?).ok()?,
            rules: OnceLock::new(),
        }))
    }

    /// As [`admit`]. A pattern or rule that cannot be compiled here refuses nothing.
    pub fn admit(&self, object: &mut Value) -> Result<Vec<Violation>, Vec<Violation>> {
        admit_as(&self.0, object)
    }
}

fn admit_as(kind: &Kind, object: &mut Value) -> Result<Vec<Violation>, Vec<Violation>> {
    let mut findings = Findings::default();
    metadata::check(&mut object["metadata"], &mut findings);

    let mut unchecked = Vec::new();
    if let Some(fields) = object.as_object_mut() {
        unchecked.extend(["apiVersion", "kind", "metadata", "status"].iter().filter_map(|f| fields.remove_entry(*f)));
    }
    structure::check(&kind.schema, object, "", &mut findings);
    // The rules rely on the types and required fields being right.
    if findings.errors.is_empty() {
        findings.errors = kind.broken_rules(object);
    }
    if let Some(fields) = object.as_object_mut() {
        fields.extend(unchecked.into_iter().filter(|(_, value)| !value.is_null()));
    }
    if findings.errors.is_empty() { Ok(findings.warnings) } else { Err(findings.errors) }
}

#[derive(Default)]
struct Findings {
    warnings: Vec<Violation>,
    errors: Vec<Violation>,
}

impl Findings {
    fn refuse(&mut self, path: &str, message: impl Into<String>) {
        self.errors.push(Violation::new(path, message));
    }

    fn unknown_field<'a>(&mut self, path: &str, name: &str, known: impl IntoIterator<Item = &'a str>) {
        let fix = closest(name, known).map_or("remove it".to_owned(), |meant| format!("did you mean {meant}?"));
        self.warnings.push(Violation::new(path, format!("unknown field, ignored; {fix}")));
    }
}

/// The candidate that `word` is a likely misspelling of.
fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.chars().take(64).collect::<String>().to_lowercase();
    let scored = candidates.into_iter().map(|name| (strsim::damerau_levenshtein(&word, &name.to_lowercase()), name));
    scored.filter(|(distance, name)| *distance <= name.len() / 3).min().map(|(_, name)| name)
}

struct Kind {
    api_version: String,
    name: String,
    schema: Value,
    rules: OnceLock<Rules>,
}

struct Rules {
    compiled: CompiledSchema,
    messages: HashMap<String, String>,
}

static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
    let kinds = definition::all().into_iter().filter_map(|mut crd| {
        let mut schema = serde_json::to_value(definition::root_schema(&mut crd)?).ok()?;
        // The scale subresource holds replicas to 32 bits, whatever the schema says.
        if let Some(format) = schema.pointer_mut("/properties/spec/properties/replicas/format") {
            *format = "int32".into();
        }
        Some(Kind {
            schema,
            api_version: format!("{}/{}", crd.spec.group, crd.spec.versions.first()?.name),
            name: crd.spec.names.kind,
            rules: OnceLock::new(),
        })
    });
    kinds.collect()
});

fn find(api_version: &str, name: &str) -> Option<&'static Kind> {
    KINDS.iter().find(|kind| kind.api_version == api_version && kind.name == name)
}

impl Kind {
    fn broken_rules(&self, object: &Value) -> Vec<Violation> {
        static VALIDATOR: LazyLock<Validator> = LazyLock::new(Validator::new);
        let rules = self.rules.get_or_init(|| {
            let mut messages = HashMap::new();
            collect_messages(&self.schema, &mut messages);
            Rules { compiled: compile_schema(&self.schema), messages }
        });
        let Err(errors) = VALIDATOR.validate_compiled(&rules.compiled, object, None) else { return Vec::new() };
        // A rule that cannot be evaluated, as with `int('four')`, is broken too, and its own message says more.
        let is_judged =
            |kind: &ErrorKind| !matches!(kind, ErrorKind::CompilationFailure | ErrorKind::UnsupportedReference);
        let violations = errors.into_vec().into_iter().filter(|error| is_judged(&error.kind)).map(|error| {
            Violation::new(error.field_path, rules.messages.get(&error.rule).cloned().unwrap_or(error.message))
        });
        let mut violations: Vec<_> = violations.collect();
        violations.sort_by(|a, b| a.path.cmp(&b.path));
        violations
    }
}

fn collect_messages(schema: &Value, messages: &mut HashMap<String, String>) {
    for rule in schema["x-kubernetes-validations"].as_array().into_iter().flatten() {
        if let (Some(rule), Some(message)) = (rule["rule"].as_str(), rule["message"].as_str()) {
            messages.insert(rule.to_owned(), message.to_owned());
        }
    }
    schema.as_object().into_iter().flatten().for_each(|(_, child)| collect_messages(child, messages));
}
