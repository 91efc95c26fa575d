//! Checks each converted object against the v1 CRDs, so that what is printed can be applied.

use serde_json::Value;

use crate::beta;
use crate::document::{Document, Sort, Version};

pub(crate) fn check(document: &mut Document) {
    // There are no v1beta1 CRDs here, so such an object is judged by what it would become.
    let mut admitted = Document { notes: document.notes.blank(), ..document.clone() };
    beta::upgrade(&mut admitted);
    let notes = &document.notes;
    match joiner_crds::admit(&mut admitted.value) {
        Ok(unknown) if matches!(document.sort, Sort::Pool(Version::V1) | Sort::Class(Version::V1)) => {
            unknown.into_iter().for_each(|found| notes.warn(&found.path, found.message));
            prune(&mut document.value, &admitted.value);
        }
        Ok(unknown) => unknown.iter().for_each(|found| notes.warn(&found.path, "unknown field; correct or remove it")),
        Err(faults) => {
            for fault in faults {
                let field = fault.path.split('.').fold(&document.value, |value, step| match step.split_once('[') {
                    Some((list, index)) => &value[list][index.trim_end_matches(']').parse().unwrap_or(usize::MAX)],
                    None => &value[step],
                });
                if field.as_str().is_some_and(|text| text.contains('$')) {
                    notes.warn(&fault.path, "has a placeholder, and is not valid until that is filled in");
                } else {
                    notes.refuse(&fault.path, fault.message);
                }
            }
        }
    }
}

/// Removes what a server would, without adding its defaults.
fn prune(value: &mut Value, admitted: &Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| admitted.get(name).is_some());
            fields.iter_mut().for_each(|(name, value)| prune(value, &admitted[name]));
        }
        Value::Array(items) => items.iter_mut().enumerate().for_each(|(index, item)| prune(item, &admitted[index])),
        _ => {}
    }
}
