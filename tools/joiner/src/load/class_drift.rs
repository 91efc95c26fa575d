//! The NodeClaims that an edit of their class makes drift. In a cluster, the provider would find that out.

use std::collections::BTreeMap;

use joiner_offline::Fingerprint;
use joiner_state::{Object, ObjectKey};
use serde_json::Value;

use super::classes::Classes;
use crate::providers::Provider;

/// An annotation on a snapshot's class, which lacks most of its fields.
pub(super) const FINGERPRINT: &str = "joiner.sh/fingerprint";

pub(super) fn fingerprint(provider: Provider, class: &Value) -> Fingerprint {
    let recorded = class["metadata"]["annotations"][FINGERPRINT].as_str();
    recorded.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| provider.fingerprint(class))
}

/// Each NodeClaim that drifts, with the reason.
pub(super) fn drifted_claims(
    objects: &BTreeMap<ObjectKey, Object>,
    earlier: Option<&Classes>,
    classes: &Classes,
) -> BTreeMap<ObjectKey, String> {
    let mut drifted = BTreeMap::new();
    for (provider, class) in classes.iter() {
        let (name, resource) = (class["metadata"]["name"].as_str().unwrap_or_default(), provider.class_resource());
        let Some(before) = earlier.and_then(|earlier| earlier.get(provider, name)) else { continue };
        let (before, after) = (fingerprint(provider, before), fingerprint(provider, class));
        let lost = before.iter().find(|(reason, digests)| after.get(*reason).is_some_and(|it| !digests.is_subset(it)));
        let Some((reason, _)) = lost else { continue };
        for (key, object) in objects {
            if let Object::NodeClaim(claim) = object
                && let own = &claim.spec.node_class_ref
                && (&own.group, &own.kind, &*own.name) == (&resource.group, &resource.kind, name)
            {
                drifted.insert(key.clone(), reason.clone());
            }
        }
    }
    drifted
}
