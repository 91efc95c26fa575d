//! The defaults that the API server would give a pod that does not exist yet.

use joiner_model::Text;

use crate::store::Store;
use crate::wire::{Amounts, LimitRange, PodSpec, PriorityClass, RuntimeClass, Toleration};
use crate::{Kind, ObjectKey, Remark};

/// Returns a remark for each class that the pod names and the store lacks.
pub(crate) fn admit(spec: &mut PodSpec, namespace: &Text, store: &Store) -> Vec<Remark> {
    apply_limit_ranges(spec, namespace, store);
    tolerate(spec, "node.kubernetes.io/not-ready", "NoExecute");
    tolerate(spec, "node.kubernetes.io/unreachable", "NoExecute");
    let missing = [apply_runtime_class(spec, store).err(), apply_priority_class(spec, store).err()];
    missing.into_iter().flatten().map(|missing| Remark::Missing { missing }).collect()
}

/// Adds a toleration, unless the pod already has its own for that key and effect.
pub(crate) fn tolerate(spec: &mut PodSpec, key: &str, effect: &str) {
    let covers =
        |own: &Toleration| (own.key.is_empty() || own.key == key) && (own.effect.is_empty() || own.effect == effect);
    if !spec.tolerations.iter().any(covers) {
        let (key, effect) = (key.into(), effect.into());
        spec.tolerations.push(Toleration { key, effect, operator: "Exists".into(), value: String::new() });
    }
}

fn apply_limit_ranges(spec: &mut PodSpec, namespace: &Text, store: &Store) {
    let ranges = store.within::<LimitRange>(Kind::LimitRange, namespace).flat_map(|(_, range)| &range.spec.limits);
    let ranges: Vec<_> = ranges.filter(|range| range.type_ == "Container").collect();
    for container in spec.init_containers.iter_mut().chain(&mut spec.containers) {
        let own = &mut container.resources;
        fill(&mut own.requests, [&own.limits]);
        for range in &ranges {
            fill(&mut own.limits, [&range.default, &range.max]);
            fill(&mut own.requests, [&range.default_request, &range.default, &range.max, &range.min]);
        }
    }
}

/// Gives each resource that is not set its amount in the first of `defaults` that has it.
fn fill<const N: usize>(amounts: &mut Amounts, defaults: [&Amounts; N]) {
    for (name, amount) in defaults.into_iter().flatten() {
        amounts.entry(name.clone()).or_insert(*amount);
    }
}

fn apply_runtime_class(spec: &mut PodSpec, store: &Store) -> Result<(), ObjectKey> {
    if spec.runtime_class_name.is_empty() {
        return Ok(());
    }
    let key = ObjectKey::new(Kind::RuntimeClass, "", &spec.runtime_class_name);
    let class: &RuntimeClass = store.get(&key).ok_or(key)?;
    fill(&mut spec.overhead, [&class.overhead.pod_fixed]);
    spec.node_selector.extend(class.scheduling.node_selector.clone());
    spec.tolerations.extend(class.scheduling.tolerations.iter().cloned());
    Ok(())
}

pub(crate) fn apply_priority_class(spec: &mut PodSpec, store: &Store) -> Result<(), ObjectKey> {
    spec.priority = match spec.priority_class_name.as_str() {
        _ if spec.priority.is_some() => spec.priority,
        "system-cluster-critical" => Some(2_000_000_000),
        "system-node-critical" => Some(2_000_001_000),
        "" => {
            let classes = store.all::<PriorityClass>(Kind::PriorityClass).map(|(_, class)| class);
            classes.filter(|class| class.global_default).map(|class| class.value).min()
        }
        name => {
            let key = ObjectKey::new(Kind::PriorityClass, "", name);
            Some(store.get::<PriorityClass>(&key).ok_or(key)?.value)
        }
    };
    Ok(())
}
