//! Checks Kubernetes' own kinds against their schemas. The index reads only the fields that it knows, so without this
//! a misspelt `resources` would quietly plan a pod that asks for nothing.

use std::collections::{HashMap, VecDeque};
use std::fmt::{self, Write};

use joiner_state::Kind;
use k8s_openapi::api::{apps, batch, core, networking, node, policy, resource, scheduling, storage};
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};

use super::versions::closest;

/// Each kind's schema, made when it is first needed.
#[derive(Default)]
pub(super) struct Schemas(HashMap<Kind, Value>);

/// Displays as what is wrong with a field, and the fix.
#[derive(Clone, Copy)]
pub(super) enum Problem<'a> {
    Unknown { name: &'a str, known: &'a Map<String, Value>, root: &'a Value },
    Missing,
    WrongType { expected: &'a str, found: &'a Value },
    NoContainers,
    NotAChoice { choices: &'a [&'a str], found: &'a str },
    NoSkew,
}

/// Fields that the schemas type as plain strings, though a typo in one changes where a pod may run. Each is the list it
/// is in, its name and its values.
const CHOICES: [(&str, &str, &[&str]); 9] = [
    ("tolerations", "operator", &["Equal", "Exists", "Gt", "Lt"]),
    ("tolerations", "effect", &EFFECTS),
    ("taints", "effect", &EFFECTS),
    ("matchExpressions", "operator", &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]),
    (SPREADS, "whenUnsatisfiable", &["DoNotSchedule", "ScheduleAnyway"]),
    (SPREADS, "nodeAffinityPolicy", &["Honor", "Ignore"]),
    (SPREADS, "nodeTaintsPolicy", &["Honor", "Ignore"]),
    ("initContainers", "restartPolicy", &["Always", "Never", "OnFailure"]),
    ("ports", "protocol", &["TCP", "UDP", "SCTP"]),
];
const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];
const SPREADS: &str = "topologySpreadConstraints";

type Report<'a> = dyn FnMut(&str, Problem) + 'a;

impl Schemas {
    /// Reports each problem with the path of its field.
    pub(super) fn check(&mut self, kind: Kind, object: &Value, report: &mut Report) {
        let root = self.0.entry(kind).or_insert_with(|| schema_of(kind));
        Walk { root, path: String::new(), report }.visit(root, object);

        let pod = match kind {
            Kind::Pod => "spec",
            Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet | Kind::DaemonSet | Kind::Job => {
                "spec.template.spec"
            }
            _ => return,
        };
        let containers = &pod.split('.').fold(object, |value, field| &value[field])["containers"];
        if containers.is_null() || containers.as_array().is_some_and(Vec::is_empty) {
            report(&format!("{pod}.containers"), Problem::NoContainers);
        }
    }
}

fn schema_of(kind: Kind) -> Value {
    let mut generator = SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    macro_rules! schemas {
        ($($group:ident: $($kind:ident)*;)*) => {
            match kind {
                $($(Kind::$kind => generator.subschema_for::<$group::v1::$kind>().to_value(),)*)*
                Kind::PodGroupV1Alpha3 | Kind::PodGroupV1Beta1 => {
                    generator.subschema_for::<scheduling::v1beta1::PodGroup>().to_value()
                }
                _ => Value::Null,
            }
        };
    }
    schemas! {
        core: Pod Node Namespace Service ReplicationController PersistentVolumeClaim PersistentVolume LimitRange
            PodTemplate;
        apps: DaemonSet Deployment ReplicaSet StatefulSet;
        batch: Job;
        networking: NetworkPolicy;
        policy: PodDisruptionBudget;
        storage: StorageClass CSINode CSIDriver CSIStorageCapacity;
        node: RuntimeClass;
        scheduling: PriorityClass;
        resource: ResourceClaim ResourceClaimTemplate DeviceClass ResourceSlice;
    }
}

struct Walk<'a, 'b> {
    root: &'a Value,
    path: String,
    report: &'a mut Report<'b>,
}

impl Walk<'_, '_> {
    fn visit(&mut self, schema: &Value, value: &Value) {
        match (schema["type"].as_str(), value) {
            (None, _) | (_, Value::Null) | (Some("boolean"), Value::Bool(_)) => {}
            (Some("string"), Value::String(found)) => {
                let known = CHOICES.iter().find(|(list, field, _)| self.is_at(list, field));
                if let Some((.., choices)) = known.filter(|it| !found.is_empty() && !it.2.contains(&found.as_str())) {
                    self.tell(Problem::NotAChoice { choices, found });
                }
            }
            (Some("number"), Value::Number(_)) => {}
            (Some("integer"), Value::Number(number)) if !number.is_f64() => {
                if self.is_at(SPREADS, "maxSkew") && number.as_u64().is_none_or(|skew| skew == 0) {
                    self.tell(Problem::NoSkew);
                }
            }
            (Some("array"), Value::Array(items)) => {
                for (index, item) in items.iter().enumerate() {
                    self.within(format_args!("[{index}]"), |walk| walk.visit(&schema["items"], item));
                }
            }
            (Some("object"), Value::Object(fields)) => self.visit_fields(schema, fields),
            (Some(expected), found) => self.tell(Problem::WrongType { expected, found }),
        }
    }

    fn visit_fields(&mut self, schema: &Value, fields: &Map<String, Value>) {
        let (known, root) = (schema["properties"].as_object(), self.root);
        let mut any_unknown = false;
        for (name, value) in fields {
            // Servers write these, and they are most of a dump.
            if known.is_some() && matches!(name.as_str(), "status" | "managedFields") {
                continue;
            }
            // Kubernetes 1.35 had it in the place of `schedulingGroup`.
            if name == "workloadRef" && known.is_some_and(|known| known.contains_key("schedulingGroup")) {
                continue;
            }
            self.within(format_args!(".{name}"), |walk| match known.map(|known| known.get(name).ok_or(known)) {
                None => walk.visit(&schema["additionalProperties"], value),
                Some(Ok(schema)) => walk.visit(schema, value),
                Some(Err(known)) => {
                    any_unknown = true;
                    walk.tell(Problem::Unknown { name, known, root });
                }
            });
        }
        // Beside an unknown field, a missing one is the same mistake again.
        let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        for name in required.filter(|name| !any_unknown && *name != "containers" && !fields.contains_key(*name)) {
            self.within(format_args!(".{name}"), |walk| walk.tell(Problem::Missing));
        }
    }

    /// Whether the path ends in `list[n].field`.
    fn is_at(&self, list: &str, field: &str) -> bool {
        let entry = self.path.strip_suffix(field).and_then(|path| path.strip_suffix("]."));
        entry.and_then(|entry| entry.rsplit_once('[')).is_some_and(|(path, _)| path.ends_with(list))
    }

    fn within(&mut self, step: fmt::Arguments, visit: impl FnOnce(&mut Self)) {
        let length = self.path.len();
        // Writing to a string cannot fail.
        let _ = self.path.write_fmt(step);
        visit(self);
        self.path.truncate(length);
    }

    fn tell(&mut self, problem: Problem) {
        (self.report)(self.path.strip_prefix('.').unwrap_or_default(), problem);
    }
}

impl fmt::Display for Problem<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Unknown { name, known, root } => {
                f.write_str("unknown field, ignored; ")?;
                let like = |edits| closest(name, known.keys().map(String::as_str), edits);
                let home = like(1).is_none().then(|| home_of(name, root)).flatten();
                match (home, like(usize::MAX)) {
                    (Some(home), _) => write!(f, "check its indentation: there is such a field in {home}"),
                    (None, Some(meant)) => write!(f, "did you mean {meant}?"),
                    (None, None) => f.write_str("check its spelling, or remove it"),
                }
            }
            Self::NotAChoice { choices, found } => {
                write!(f, "\"{found:.60}\" is not valid; write one of {}", choices.join(", "))
            }
            Self::NoSkew => f.write_str("must be 1 or more"),
            Self::Missing => f.write_str("is missing, and Kubernetes requires it; add it"),
            Self::NoContainers => {
                f.write_str("is missing or empty, and a pod needs a container; check the indentation")
            }
            Self::WrongType { expected, found } => {
                let (wanted, fix) = match (expected, found) {
                    ("string", Value::Bool(_) | Value::Number(_)) => ("text", "; put it in quotes"),
                    ("string", _) => ("text", ""),
                    ("array", _) => ("a list", "; begin each entry with a dash"),
                    ("object", _) => ("a map", "; write key: value pairs"),
                    ("boolean", _) => ("true or false", "; write it without quotes"),
                    (_, Value::String(_)) => ("a whole number", "; write digits, without quotes"),
                    _ => ("a whole number", ""),
                };
                match found {
                    Value::Array(_) => write!(f, "must be {wanted}, not a list{fix}"),
                    Value::Object(_) => write!(f, "must be {wanted}, not a map{fix}"),
                    scalar => write!(f, "must be {wanted}, not {:.60}{fix}", scalar.to_string()),
                }
            }
        }
    }
}

/// The shallowest place in an object's spec that has a field of this name.
fn home_of(name: &str, root: &Value) -> Option<String> {
    let mut queue = VecDeque::from([("spec".to_owned(), &root["properties"]["spec"])]);
    while let Some((path, schema)) = queue.pop_front() {
        for (field, child) in schema["properties"].as_object().into_iter().flatten() {
            if field == name {
                return Some(path);
            }
            queue.push_back(match child.get("items") {
                Some(item) => (format!("{path}.{field}[]"), item),
                None => (format!("{path}.{field}"), child),
            });
        }
    }
    None
}
