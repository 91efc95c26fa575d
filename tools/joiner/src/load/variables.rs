//! Values such as `${ami_id}` or `<AMI>`, which Flux, Terraform or a script fills in later. They are no mistakes.

use joiner_state::{Kind, Object};
use serde_json::Value;

use super::findings::{Findings, Location};
use crate::gap::{Gap, GapKind};

const MARKS: [&str; 3] = ["${", "{{", "$("];

/// Bounds the work for one object.
const MAX_VARIABLES: usize = 500;

/// What is in or under these fields decides how many pods there are, or which nodes they get.
const SIZING: [&str; 15] = [
    "replicas",
    "minReplicas",
    "maxReplicas",
    "minReplicaCount",
    "maxReplicaCount",
    "parallelism",
    "resources",
    "nodeSelector",
    "nodeAffinity",
    "tolerations",
    "requirements",
    "limits",
    "price",
    "priceAdjustment",
    "capacity",
];

/// Those of one object.
#[derive(Default)]
pub(super) struct Variables(Vec<Variable>);

struct Variable {
    /// Keys, and indexes in brackets.
    steps: Vec<String>,
    text: String,
    /// The field is not valid as it stands.
    is_invalid: bool,
}

impl Variables {
    pub(super) fn of(object: &Value) -> Self {
        let mut found = Self::default();
        found.search(object, &mut Vec::new());
        found
    }

    fn search(&mut self, value: &Value, steps: &mut Vec<String>) {
        match value {
            Value::String(text) => self.note(text, steps),
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate().filter(|(_, item)| has_any(item)) {
                    steps.push(format!("[{index}]"));
                    self.search(item, steps);
                    steps.pop();
                }
            }
            Value::Object(fields) => {
                for (key, field) in fields.iter().filter(|(key, field)| is_variable(key) || has_any(field)) {
                    steps.push(key.clone());
                    self.note(key, steps);
                    self.search(field, steps);
                    steps.pop();
                }
            }
            _ => {}
        }
    }

    fn note(&mut self, text: &str, steps: &[String]) {
        if is_variable(text) && self.0.len() < MAX_VARIABLES {
            self.0.push(Variable { steps: steps.to_vec(), text: text.to_owned(), is_invalid: false });
        }
    }

    /// Drops the errors, each a field and a message, that a variable accounts for.
    pub(super) fn excuse(&mut self, errors: &mut Vec<(String, String)>) {
        errors.retain(|(field, _)| !self.blame(field));
        // A rule on the whole spec names no field, so it is excused only along with another.
        if self.0.iter().any(|it| it.is_invalid) {
            errors.retain(|(field, _)| field != "spec");
        }
    }

    /// Whether a variable is at or under the field.
    pub(super) fn blame(&mut self, field: &str) -> bool {
        if self.0.is_empty() || !field.contains('.') {
            return false;
        }
        let field = dotted(field);
        let blamed = self.0.iter_mut().filter(|it| dotted(&it.field()).starts_with(&field));
        blamed.map(|it| it.is_invalid = true).count() > 0
    }

    /// Removes the fields that are not valid. Returns false if the object cannot be read without them.
    pub(super) fn remove_invalid(&mut self, kind: Kind, object: &mut Value) -> bool {
        let count_invalid = |all: &Self| all.0.iter().filter(|it| it.is_invalid).count();
        while !self.0.is_empty() {
            // Names and labels only need to equal those that refer to them.
            let invalid = self.0.iter().filter(|it| it.is_invalid && !it.is_under("metadata"));
            invalid.for_each(|it| it.remove_from(object));
            let before = count_invalid(self);
            match Object::decode(kind, object.clone()) {
                Err(error) if self.blame(&error.field) => {}
                _ => break,
            }
            if count_invalid(self) == before {
                return false;
            }
        }
        true
    }

    /// `class_fields` are those that shape a catalogue, if the object is a node class.
    pub(super) fn report(&self, location: &Location, class_fields: &[&str], findings: &mut Findings) {
        for variable in &self.0 {
            let (field, matters) = (variable.field(), variable.is_sizing() || variable.shapes_catalog(class_fields));
            if variable.is_invalid || matters {
                let message =
                    format!("{:.60} has a variable, whose value is not known; substitute it first", variable.text);
                findings.warn(location, &field, message);
            }
            if matters {
                findings.gaps.push(Gap::new(GapKind::Variable, &location.object, format!("has a variable in {field}")));
            }
        }
    }
}

impl Variable {
    fn field(&self) -> String {
        self.steps.join(".").replace(".[", "[")
    }

    fn is_under(&self, key: &str) -> bool {
        self.steps.iter().any(|step| step == key)
    }

    fn is_sizing(&self) -> bool {
        let last = self.steps.last().map_or("", String::as_str);
        let is_whole_part = matches!(last, "template" | "spec" | "containers" | "affinity");
        is_whole_part || (last != "storage" && !self.is_under("metadata") && SIZING.iter().any(|it| self.is_under(it)))
    }

    /// The start of a value such as `family@${version}` says enough.
    fn shapes_catalog(&self, class_fields: &[&str]) -> bool {
        let keys = Vec::from_iter(self.steps.iter().map(String::as_str).filter(|step| !step.starts_with('[')));
        self.text.starts_with(['$', '{', '<']) && class_fields.iter().any(|it| keys.join(".").starts_with(it))
    }

    /// An entry of a list stays, since the list would mean something else without it.
    fn remove_from(&self, object: &mut Value) {
        let Some((last, parents)) = self.steps.split_last() else { return };
        let parent = parents.iter().try_fold(object, |value, step| match value {
            Value::Array(items) => items.get_mut(step.trim_matches(['[', ']']).parse::<usize>().ok()?),
            other => other.get_mut(step),
        });
        parent.and_then(Value::as_object_mut).and_then(|fields| fields.remove(last));
    }
}

fn is_variable(text: &str) -> bool {
    MARKS.iter().any(|mark| text.contains(mark))
        || text.starts_with('$')
        || (text.starts_with('<') && text.ends_with('>'))
}

fn has_any(value: &Value) -> bool {
    match value {
        Value::String(text) => is_variable(text),
        Value::Array(items) => items.iter().any(has_any),
        Value::Object(fields) => fields.iter().any(|(key, field)| is_variable(key) || has_any(field)),
        _ => false,
    }
}

/// Errors spell a map's key as `.key` or as `[key]`.
fn dotted(field: &str) -> String {
    field.replace('[', ".").replace(']', "") + "."
}
