//! Finds objects that one folder defines in two ways, as it does if it holds several environments.

use std::collections::BTreeMap;

use joiner_manifests::Origin;
use serde_json::Value;

use crate::gap::{Gap, GapKind};

/// Which version of these counts makes next to no difference to a plan.
const IMMATERIAL: [&str; 6] = ["Namespace", "Service", "NetworkPolicy", "PersistentVolumeClaim", "Pod", "Node"];

/// The file and the spec of each object, by its name and by whether it is an edit.
#[derive(Default)]
pub(super) struct Alternatives(BTreeMap<(String, bool), (String, Value)>);

impl Alternatives {
    pub(super) fn add(&mut self, object: &Value, origin: &Origin, is_edit: bool) -> Option<Gap> {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
        let (kind, name) = (text("/kind")?, text("/metadata/name")?);
        if IMMATERIAL.contains(&kind) || text("/metadata/uid").is_some() {
            return None;
        }
        let name = match text("/metadata/namespace").filter(|namespace| *namespace != "default") {
            Some(namespace) => format!("{kind} {namespace}/{name}"),
            None => format!("{kind} {name}"),
        };
        let (file, spec) = (origin.file(), &object["spec"]);
        let (other_file, other_spec) = self.0.insert((name.clone(), is_edit), (file.to_owned(), spec.clone()))?;
        (other_file != file && other_spec != *spec).then(|| {
            let reason = format!("differs in {other_file} and in {file}, which counts; --exclude one");
            Gap::new(GapKind::Ambiguous, name, reason)
        })
    }
}
