//! Settings that applied to every pool or class, and that each must now state for itself.

use serde_json::{Value, json};

use super::tree;
use super::values::Form;
use crate::document::{Document, Sort, Version};
use crate::fields::Entries;
use crate::notes::Notes;

#[derive(Default)]
pub(crate) struct Defaults {
    pub(crate) instance_profile: Option<String>,
    pub(crate) has_drift: Option<bool>,
    tags: Entries,
    has_fixed_pod_count: bool,
}

impl Defaults {
    pub(super) fn take_from(&mut self, values: &mut Value, notes: &Notes) {
        if let Some(drift) = Form::Flag.of(tree::get(values, "settings.featureGates.driftEnabled")) {
            self.has_drift = drift.as_bool();
        }
        let mut take = |path: &str, form: Form, becomes: &str| {
            let value = form.read(&tree::take(values, path)?, path, notes)?;
            if value != true && value != json!({}) {
                let scope = "this is done for the older objects of this input, so convert the others with it too";
                notes.warn(path, format!("is no longer a setting, and becomes {becomes}; {scope}"));
            }
            Some(value)
        };
        if let Some(Value::String(name)) =
            take("settings.aws.defaultInstanceProfile", Form::Text, "each class's instanceProfile")
        {
            self.instance_profile = Some(name);
        }
        if let Some(Value::Object(tags)) = take("settings.aws.tags", Form::Map, "part of each class's tags") {
            self.tags.extend(tags);
        }
        if let Some(is_limited) = take("settings.aws.enableENILimitedPodDensity", Form::Flag, "kubelet.maxPods: 110") {
            self.has_fixed_pod_count = is_limited == false;
        }
    }

    /// What a v1beta1 object says for itself wins.
    pub(crate) fn apply(&self, document: &mut Document) {
        let mut spec = match document.sort {
            Sort::Class(Version::V1beta1) if !self.tags.is_empty() => json!({"tags": self.tags}),
            Sort::Pool(Version::V1beta1) if self.has_fixed_pod_count => {
                json!({"template": {"spec": {"kubelet": {"maxPods": 110}}}})
            }
            _ => return,
        };
        if let Some(own) = document.value.get_mut("spec") {
            tree::merge(&mut spec, without_nulls(own.take()));
            *own = spec;
        }
    }
}

fn without_nulls(value: Value) -> Value {
    let Value::Object(fields) = value else { return value };
    fields.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key, without_nulls(value))).collect()
}
