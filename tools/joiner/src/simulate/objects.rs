//! Follows which objects exist as a timeline goes, to find its mistakes before the run.

use std::collections::{BTreeSet, HashMap};

use joiner_sim::Action;
use joiner_sim::MOST_REPLICAS;
use joiner_state::Kind;
use serde_json::Value;

use super::event::{Fault, fault};
use crate::load::{Problems, Validator};

/// Controllers create objects of these kinds, so only the run can tell whether one exists.
const CREATED_IN_THE_RUN: [&str; 6] =
    ["Pod", "Node", "NodeClaim", "ReplicaSet", "PersistentVolumeClaim", "PersistentVolume"];

pub(super) struct Objects {
    /// By [`name`]. Only Joiner's own kinds keep their value, since a CRD judges a patch by its result.
    existing: HashMap<String, Option<Box<Value>>>,
    namespace: String,
    validator: Validator,
    /// The kinds that the timeline names and that nothing reads.
    pub(super) skipped: BTreeSet<String>,
}

/// Such as `Deployment shop/web`.
pub(super) fn name(object: &Value) -> String {
    let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(|it| it.as_str().unwrap_or_default());
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{kind} {namespace}/{name}"),
        None => format!("{kind} {name}"),
    }
}

fn type_of(object: &Value) -> [&str; 2] {
    ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default())
}

fn kept(object: &Value) -> Option<Box<Value>> {
    let [api_version, kind] = type_of(object);
    (joiner_crds::admits(api_version, kind) && kind != "NodeClaim").then(|| Box::new(object.clone()))
}

impl Objects {
    pub(super) fn new<'a>(start: impl Iterator<Item = &'a Value>, namespace: &str) -> Self {
        let existing = start.map(|object| (name(object), kept(object))).collect();
        Self { existing, namespace: namespace.to_owned(), validator: Validator::default(), skipped: BTreeSet::new() }
    }

    /// Fills in the namespace. Returns `None` if the event is to be skipped.
    pub(super) fn follow(&mut self, action: &mut Action) -> Option<Problems> {
        let (verb, object) = match action {
            Action::Apply(object) => ("apply", object),
            Action::Patch(object) => ("patch", object),
            Action::Delete(object) => ("delete", object),
            Action::Interruption { .. } | Action::Shortage { .. } => return Some(Problems::default()),
        };
        let [api_version, kind] = type_of(object);
        let checked = match Validator::is_read(api_version, kind) {
            Ok(true) => self.check(verb, object),
            Ok(false) => {
                self.skipped.insert(kind.to_owned());
                return None;
            }
            Err((field, message)) => Err(fault(field, message)),
        };
        let mut problems = checked.unwrap_or_else(|error| Problems { errors: vec![error], warnings: Vec::new() });
        for (field, _) in problems.errors.iter_mut().chain(&mut problems.warnings) {
            *field = format!("{verb}.{field}");
        }
        Some(problems)
    }

    fn check(&mut self, verb: &str, object: &mut Value) -> Result<Problems, Fault> {
        let [api_version, kind] = type_of(object);
        let is_namespaced = Kind::of(api_version, kind).is_some_and(Kind::is_namespaced);
        let (is_custom, may_appear) = (joiner_crds::admits(api_version, kind), CREATED_IN_THE_RUN.contains(&kind));
        if let Some(metadata) = object["metadata"].as_object_mut() {
            let given = metadata.remove("namespace").filter(|it| it.as_str().is_some_and(|it| !it.is_empty()));
            if is_namespaced {
                metadata.insert("namespace".to_owned(), given.unwrap_or_else(|| self.namespace.as_str().into()));
            }
        }
        let name = name(object);
        if verb != "apply" && !may_appear && !self.existing.contains_key(&name) {
            let fix = "check its name and namespace, or apply it first";
            return Err(fault("metadata.name", format!("there is no {name} at that time; {fix}")));
        }
        let mut problems = match (verb, self.existing.get_mut(&name)) {
            ("delete", _) => {
                self.existing.remove(&name);
                return Ok(Problems::default());
            }
            ("patch", Some(Some(stored))) => {
                // An assumed class, or a snapshot's, lacks required fields, and that is not the patch's fault.
                let before = self.validator.check(&mut (**stored).clone(), false);
                let mut patched = (**stored).clone();
                json_patch::merge(&mut patched, object);
                let mut problems = self.validator.check(&mut patched, false);
                problems.errors.retain(|error| !before.errors.contains(error));
                if problems.errors.is_empty() {
                    **stored = patched;
                }
                problems
            }
            ("patch", _) if is_custom => Problems::default(),
            ("patch", _) => self.validator.check(object, true),
            _ => {
                let problems = self.validator.check(object, false);
                self.existing.insert(name, kept(object));
                problems
            }
        };
        for field in ["replicas", "parallelism"] {
            if object["spec"][field].as_f64() > Some(MOST_REPLICAS as f64) {
                return Err(fault(format!("spec.{field}"), format!("is above the limit of {MOST_REPLICAS}; lower it")));
            }
        }
        if verb == "patch" && object["spec"].get("replicas").is_some_and(Value::is_null) {
            problems.warnings.push(fault("spec.replicas", "is null, which resets it to its default; write a number"));
        }
        run_time(object).map(|()| problems)
    }
}

/// Checks the annotation that says how long a pod runs.
pub(super) fn run_time(object: &Value) -> Result<(), Fault> {
    for (path, pod) in [("", object), ("spec.template.", &object["spec"]["template"])] {
        if let Some(text) = pod["metadata"]["annotations"][Action::RUN_TIME].as_str() {
            let field = || format!("{path}metadata.annotations.{}", Action::RUN_TIME);
            joiner_crds::duration::parse(text).map_err(|error| fault(field(), error.to_string()))?;
        }
    }
    Ok(())
}
