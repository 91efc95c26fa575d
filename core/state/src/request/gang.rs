//! A request as a gang of virtual pods.

use std::sync::Arc;

use joiner_model::{Gang, GangObstacle, Group, Labels, MAX_GANG, Pod, PodSet, Supply, Text, keys};

use super::ProvisioningRequest;
use super::object::VALID_FOR;
use crate::annotations::TAS_REQUIRED;
use crate::gang::invalid;
use crate::intern::Shared;
use crate::pod::{Resolver, admit};
use crate::wire::{self, PodTemplate};
use crate::{Kind, ObjectKey};

const MAX_SETS: usize = 32;

/// A pod set, with the topology key for which all its pods must share one domain.
type Keyed = (Option<Text>, PodSet);

/// `placed` are the pods that consume the request and have a node. Each cancels one virtual pod.
pub(super) fn gang(
    key: &ObjectKey,
    request: &ProvisioningRequest,
    supply: Supply,
    placed: &[&Arc<Pod>],
    resolver: Resolver<'_>,
    shared: &mut Shared,
) -> Gang {
    let uid = request.metadata.uid.clone().unwrap_or_else(|| key.to_string());
    let mut gang = Gang::new(key.as_owner(), uid.into(), Group::default());
    (gang.created, gang.supply) = (request.created(), supply);
    match check(request).and_then(|()| sets(key, request, resolver, shared)) {
        Ok(mut sets) => {
            placed.iter().for_each(|pod| cancel(&mut sets, pod));
            let published = &request.status.provisioning_class_details;
            gang.root = arrange(sets, Some(published).filter(|_| supply == Supply::Booked));
        }
        Err(obstacle) => gang.obstacle = Some(obstacle),
    }
    gang
}

fn check(request: &ProvisioningRequest) -> Result<(), GangObstacle> {
    let sets = &request.spec.pod_sets;
    if !(1..=MAX_SETS).contains(&sets.len()) {
        return Err(invalid("spec.podSets", format!("has {} entries; write 1 to {MAX_SETS}", sets.len())));
    }
    if let Some(at) = sets.iter().position(|set| set.count < 1) {
        return Err(invalid(&format!("spec.podSets[{at}].count"), "must be 1 or more"));
    }
    let count = sets.iter().fold(0, |sum: u64, set| sum.saturating_add(set.count.unsigned_abs()));
    if count > MAX_GANG {
        return Err(GangObstacle::TooLarge { count, most: MAX_GANG });
    }
    request.valid_for().map(drop).map_err(|value| {
        invalid(&format!("spec.parameters.{VALID_FOR}"), format!("is {value:?}; write a whole number of seconds"))
    })
}

fn sets(
    key: &ObjectKey,
    request: &ProvisioningRequest,
    resolver: Resolver<'_>,
    shared: &mut Shared,
) -> Result<Vec<Keyed>, GangObstacle> {
    let mut sets = Vec::new();
    for (at, set) in request.spec.pod_sets.iter().enumerate() {
        let name = ObjectKey::new(Kind::PodTemplate, &key.namespace, &set.pod_template_ref.name);
        let Some(PodTemplate { template, .. }) = resolver.store.get(&name) else {
            let field = format!("spec.podSets[{at}].podTemplateRef");
            return Err(invalid(&field, format!("names {name}, which does not exist")));
        };
        let pod = Pod {
            name: format!("{}-{at}", key.name).into(),
            uid: format!("{key}/{at}").into(),
            ..model(template.clone(), &key.namespace, resolver, shared)
        };
        let level = template.metadata.annotation(TAS_REQUIRED).filter(|level| !level.is_empty());
        let count = set.count.try_into().unwrap_or(u32::MAX);
        let set = PodSet { template: Arc::new(pod), count, ..PodSet::default() };
        sets.push((level.map(|level| keys::modern(level).into()), set));
    }
    Ok(sets)
}

/// The pod that the API server would make of a template.
fn model(mut template: wire::Pod, namespace: &Text, resolver: Resolver<'_>, shared: &mut Shared) -> Pod {
    admit(&mut template.spec, namespace, resolver.store);
    // Ephemeral volumes come with the pods, and so do not bind them to a zone yet.
    let named = template.spec.volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
    let volume_claims: Vec<Text> = named.map(|source| source.claim_name.as_str().into()).collect();
    resolver.placeholder(&template, namespace, None, &volume_claims, shared)
}

/// A pod does not name its pod set, and a webhook may have changed it, so it counts against the most similar set.
fn cancel(sets: &mut [Keyed], pod: &Pod) {
    let differences = |template: &Pod| {
        let lacks_label = template.labels.iter().any(|(key, value)| pod.labels.get(key) != Some(value));
        (lacks_label, template.shape.requests != pod.shape.requests)
    };
    let open = sets.iter_mut().map(|(_, set)| set).filter(|set| set.count > 0);
    if let Some(set) = open.min_by_key(|set| differences(&set.template)) {
        set.count -= 1;
    }
}

/// Kueue applies a published domain to all pod sets, so sets with the same key share one domain, and a zone applies to
/// the whole request. A hostname is neither shared nor published.
fn arrange(sets: Vec<Keyed>, published: Option<&Labels>) -> Group {
    let keyed = |name: Text, key: Text| {
        let domain = published.and_then(|all| all.get(&key)).map(|value| (key.clone(), value.clone()));
        Group { name, domain: domain.into_iter().collect(), topology_keys: vec![key], ..Group::default() }
    };
    let is_zonal = sets.iter().any(|(key, _)| key.as_deref() == Some(keys::ZONE));
    let mut root = if is_zonal { keyed(Text::default(), keys::ZONE.into()) } else { Group::default() };
    for (key, set) in sets {
        let Some(key) = key.filter(|key| &**key != keys::ZONE) else {
            root.sets.push(set);
            continue;
        };
        let name = if &*key == keys::HOSTNAME { set.template.name.clone() } else { key.clone() };
        match root.groups.iter_mut().find(|group| group.name == name) {
            Some(group) => group.sets.push(set),
            None => root.groups.push(Group { sets: vec![set], ..keyed(name, key) }),
        }
    }
    root
}
