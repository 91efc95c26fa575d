//! From a planned claim to a NodeClaim object.

use std::collections::BTreeMap;

use joiner_crds::{NodeClaim, NodeClaimSpec, NodePool, Operator, Requirement, ResourceRequests};
use joiner_model::{NewClaim, Text, keys};
use joiner_state::Index;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use crate::objects::{FINALIZER, HASH, HASH_VERSION, owner_reference, resource_list};
use crate::pool_hash::hash_of;
use crate::provider_info::ProviderInfo;

const CAPACITY_OVERLAID: &str = "karpenter.sh/capacity-overlay-applied";
/// The CRD's limit. A pool may have as many, and labels besides.
const MOST_REQUIREMENTS: usize = 100;

pub(crate) fn build(
    index: &Index,
    provider: &ProviderInfo,
    name: &str,
    pool: &NodePool,
    planned: &NewClaim,
) -> NodeClaim {
    let (template, hash) = (&pool.spec.template, &*hash_of(index, pool));
    let (requirements, more) = split(requirements(planned), pool, provider.newer_labels);
    let more = (!more.is_empty()).then(|| json!(more).to_string());
    let mut annotations: BTreeMap<_, _> =
        template.annotations().map(|(key, value)| (key.clone(), value.clone())).collect();
    let drivers = Vec::from_iter(planned.drivers.iter().cloned()).join(",");
    let ours = [
        Some((HASH, hash)),
        Some((HASH_VERSION, joiner_crds::HASH_VERSION)),
        Some((keys::MIN_VALUES_RELAXED, if planned.min_values_relaxed { "true" } else { "false" })),
        planned.price_overlaid.then_some((keys::PRICE_OVERLAID, "true")),
        planned.capacity_overlaid.then_some((CAPACITY_OVERLAID, "true")),
        planned.commitment.as_deref().map(|name| (keys::COMMITMENT, name)),
        (!drivers.is_empty()).then_some((joiner_model::keys::REQUESTED_DRIVERS, &drivers)),
        more.as_deref().map(|more| (NodeClaim::MORE_REQUIREMENTS, more)),
    ];
    annotations.remove(NodeClaim::MORE_REQUIREMENTS);
    annotations.extend(ours.into_iter().flatten().map(|(key, value)| (key.into(), value.into())));
    let requests = (!planned.requests.is_empty()).then(|| resource_list(&planned.requests));
    NodeClaim {
        metadata: ObjectMeta {
            name: Some(name.into()),
            generate_name: Some(format!("{}-", planned.pool)),
            labels: Some(planned.labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()),
            annotations: Some(annotations),
            finalizers: Some(vec![FINALIZER.into()]),
            owner_references: Some(vec![owner_reference(pool)]),
            ..ObjectMeta::default()
        },
        spec: NodeClaimSpec {
            requirements,
            resources: requests.map(|requests| ResourceRequests { requests: Some(requests) }),
            ..template.spec.clone().into()
        },
        status: None,
    }
}

fn requirements(planned: &NewClaim) -> Vec<Requirement> {
    let mut written = Vec::new();
    for (key, requirement) in planned.requirements.iter() {
        for (operator, values) in requirement.expressions() {
            let (operator, values) = spell(operator, &values);
            written.push(Requirement {
                key: key.to_string(),
                operator,
                values: (!values.is_empty()).then_some(values),
                min_values: planned.min_values.get(key).copied(),
            });
        }
    }
    written
}

/// Bounds become `Gt` and `Lt`: before 1.9, neither Karpenter nor its CRD knows `Gte` and `Lte`.
fn spell(operator: joiner_model::Operator, values: &[Text]) -> (Operator, Vec<String>) {
    use joiner_model::Operator as Planned;
    let same = |operator| (operator, values.iter().map(ToString::to_string).collect());
    let exclusive = |operator, step: i64| {
        let bound = values.first().and_then(|value| value.parse::<i64>().ok()?.checked_add(step));
        // The CRD takes no negative bound, and no label is a negative number.
        bound.filter(|bound| *bound >= 0).map_or((Operator::Exists, Vec::new()), |it| (operator, vec![it.to_string()]))
    };
    match operator {
        Planned::In => same(Operator::In),
        Planned::NotIn => same(Operator::NotIn),
        Planned::Exists => same(Operator::Exists),
        Planned::DoesNotExist => same(Operator::DoesNotExist),
        Planned::Gt => same(Operator::Gt),
        Planned::Lt => same(Operator::Lt),
        Planned::Gte => exclusive(Operator::Gt, -1),
        Planned::Lte => exclusive(Operator::Lt, 1),
    }
}

/// The requirements for the claim's spec, and those for its annotation, because the cluster's CRD may refuse them.
///
/// A key that the pool names stays in the spec. The CRDs of one release take the same keys, and Karpenter must obey
/// the pool if it is the one to launch the claim after a rollback.
fn split(all: Vec<Requirement>, pool: &NodePool, newer_labels: &[&str]) -> (Vec<Requirement>, Vec<Requirement>) {
    let template = &pool.spec.template;
    let is_label = |key: &str| template.labels().any(|(own, _)| own == key);
    let is_named = |key: &str| is_label(key) || template.spec.requirements.iter().any(|it| it.key == key);
    let (mut spec, mut more): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|it| !newer_labels.contains(&&*it.key) || is_named(&it.key));
    if spec.len() > MOST_REQUIREMENTS {
        // These are the first to go, since the claim has them as labels too.
        spec.sort_by_key(|it| is_label(&it.key));
        more.extend(spec.drain(MOST_REQUIREMENTS..));
    }
    (spec, more)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exclusive_bound_admits_the_same_numbers() {
        let spelt = |operator: &str, value: &str| {
            let (operator, values) = spell(operator.parse().unwrap(), &[value.into()]);
            format!("{} {}", operator.as_str(), values.concat())
        };
        assert_eq!([spelt("Gte", "3"), spelt("Lte", "3"), spelt("In", "3")], ["Gt 2", "Lt 4", "In 3"]);
        assert_eq!([spelt("Gte", "0"), spelt("Lte", "-1")], ["Exists ", "Lt 0"]);
    }

    fn exists(key: &str) -> Requirement {
        Requirement { key: key.into(), operator: Operator::Exists, values: None, min_values: None }
    }

    #[test]
    fn a_newer_label_is_in_the_spec_only_if_the_pool_names_it() {
        let mut pool = NodePool::default();
        pool.spec.template.spec.requirements = vec![exists("named")];
        let split = split(["old", "named", "new"].map(exists).into(), &pool, &["named", "new"]);
        assert_eq!(split, (vec![exists("old"), exists("named")], vec![exists("new")]));
    }

    #[test]
    fn the_pools_labels_make_room_in_a_full_spec() {
        let labels: BTreeMap<_, _> = (0..MOST_REQUIREMENTS).map(|n| (format!("label-{n}"), "a")).collect();
        let mut pool = NodePool::default();
        pool.spec.template.metadata = serde_json::from_value(json!({"labels": labels})).unwrap();
        let (spec, more) = split(labels.keys().map(|key| exists(key)).chain([exists("zone")]).collect(), &pool, &[]);
        assert_eq!((spec.len(), &spec[0], more), (MOST_REQUIREMENTS, &exists("zone"), vec![exists("label-99")]));
    }
}
