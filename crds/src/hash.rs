//! The drift hash of a NodePool's template. It must equal Karpenter's to the bit: under the same version, a different
//! value would replace every node at a takeover or a rollback.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::Taint;

use crate::{Template, TemplateMetadata, TemplateSpec};

/// The value of the annotation `karpenter.sh/nodepool-hash-version`.
pub const HASH_VERSION: &str = "v3";

impl Template {
    /// The value of the annotation `karpenter.sh/nodepool-hash`. Requirements are not part of it.
    pub fn hash(&self) -> String {
        let metadata = self.metadata.as_ref().and_then(metadata);
        record("NodeClaimTemplate", [("ObjectMeta", metadata), ("Spec", Some(spec(&self.spec)))]).to_string()
    }

    /// Whether `hash` is that of a template which differs from this one at most in writing an empty list or map where
    /// this has none, or the reverse. Those make the same nodes, though their hashes differ.
    pub fn is_equal_to_hash(&self, hash: &str) -> bool {
        fn respell<T: Default + PartialEq>(field: &mut Option<T>, is_written: bool) {
            if field.as_ref().is_none_or(|value| *value == T::default()) {
                *field = is_written.then(T::default);
            }
        }
        let mut other = self.clone();
        (0..16).any(|spelling| {
            let metadata = other.metadata.get_or_insert_default();
            respell(&mut metadata.labels, spelling & 1 != 0);
            respell(&mut metadata.annotations, spelling & 2 != 0);
            respell(&mut other.spec.taints, spelling & 4 != 0);
            respell(&mut other.spec.startup_taints, spelling & 8 != 0);
            other.hash() == hash
        })
    }

    /// Whether Karpenter computes the same [`hash`](Self::hash). It does not when a taint has `timeAdded`, which it
    /// hashes in its own time zone, or a duration is too long for it to read. Our hash is stable even then, and still
    /// changes with those fields.
    pub fn hash_is_reproducible(&self) -> bool {
        let mut taints = self.spec.taints.iter().chain(&self.spec.startup_taints).flatten();
        taints.all(|taint| taint.time_added.is_none())
            && self.spec.expire_after().is_ok()
            && self.spec.termination_grace_period().is_ok()
    }
}

fn metadata(metadata: &TemplateMetadata) -> Option<u64> {
    let (labels, annotations) = (metadata.labels.as_ref().map(map), metadata.annotations.as_ref().map(map));
    labels.or(annotations)?;
    Some(record("ObjectMeta", [("Labels", labels), ("Annotations", annotations)]))
}

fn spec(spec: &TemplateSpec) -> u64 {
    let class = &spec.node_class_ref;
    let class = [("Kind", filled(&class.kind)), ("Name", filled(&class.name)), ("Group", filled(&class.group))];
    let nanos = |duration: Duration| number(duration.as_nanos() as u64);
    let grace = match spec.termination_grace_period() {
        Ok(grace) => grace.map(|grace| record("Duration", [("Duration", (!grace.is_zero()).then(|| nanos(grace)))])),
        Err(_) => spec.termination_grace_period.as_deref().map(text),
    };
    let expiry = match spec.expire_after() {
        Ok(expiry) => expiry.map(|expiry| record("NillableDuration", [("Duration", Some(nanos(expiry)))])),
        Err(_) => spec.expire_after.as_deref().map(text),
    };
    record(
        "NodeClaimTemplateSpec",
        [
            ("Taints", spec.taints.as_deref().map(taints)),
            ("StartupTaints", spec.startup_taints.as_deref().map(taints)),
            ("NodeClassRef", Some(record("NodeClassReference", class))),
            ("TerminationGracePeriod", grace),
            ("ExpireAfter", expiry),
        ],
    )
}

fn taints(taints: &[Taint]) -> u64 {
    taints.iter().fold(0, |sum, taint| {
        let fields = [
            ("Key", filled(&taint.key)),
            ("Value", taint.value.as_deref().and_then(filled)),
            ("Effect", filled(&taint.effect)),
            ("TimeAdded", taint.time_added.as_ref().map(|time| number(time.0.as_second().cast_unsigned()))),
        ];
        sum ^ record("Taint", fields)
    })
}

fn map(entries: &BTreeMap<String, String>) -> u64 {
    number(entries.iter().fold(0, |sum, (key, value)| sum ^ pair(text(key), text(value))))
}

/// Absent fields do not affect the hash.
fn record<const N: usize>(name: &str, fields: [(&str, Option<u64>); N]) -> u64 {
    fields.into_iter().fold(text(name), |sum, (field, value)| match value {
        Some(value) => number(sum ^ pair(text(field), value)),
        None => sum,
    })
}

fn filled(value: &str) -> Option<u64> {
    (!value.is_empty()).then(|| text(value))
}

fn text(value: &str) -> u64 {
    fnv1(value.bytes())
}

fn number(value: u64) -> u64 {
    fnv1(value.to_le_bytes())
}

fn pair(first: u64, second: u64) -> u64 {
    fnv1(first.to_le_bytes().into_iter().chain(second.to_le_bytes()))
}

/// FNV-1, which multiplies before it mixes a byte in. The `fnv` crate is FNV-1a.
fn fnv1(bytes: impl IntoIterator<Item = u8>) -> u64 {
    bytes
        .into_iter()
        .fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| hash.wrapping_mul(0x100_0000_01b3) ^ u64::from(byte))
}
