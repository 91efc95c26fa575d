//! From a planned claim to a NodeClaim object.

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_crds::{NodeClaim, NodeClaimSpec, NodePool, Operator, Requirement, ResourceRequests};
use joiner_model::{NewClaim, Text, keys};
use joiner_state::Kind;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::client::{Call, path};
use crate::events::reasons;
use crate::link::Link;
use crate::metrics::karpenter::CLAIMS_CREATED;
use crate::objects::{FINALIZER, HASH, HASH_VERSION, annotation, owner_reference, pool_of, resource_list};
use crate::pools::{self, Outcome};
use crate::queue::{Failure, Key, Step};
use crate::state::State;
use crate::steering;

const CAPACITY_OVERLAID: &str = "karpenter.sh/capacity-overlay-applied";
/// No round is planned while a claim is being created, so one that keeps failing is given up.
const MOST_ATTEMPTS: u32 = 3;

pub(super) struct Creation {
    pub(super) claim: Arc<NodeClaim>,
    reason: &'static str,
    attempts: u32,
}

/// Has the claims created, and returns their names in order. `reason` labels the metric.
///
/// Each is [`super::Provisioning::creating`] until it is in the index. One that is neither has failed.
pub(crate) fn request_claims(state: &mut State, planned: &[NewClaim], reason: &'static str) -> Vec<Text> {
    let mut request = |planned: &NewClaim| {
        let name = unused_name(state, &planned.pool);
        if let Some(pool) = state.index.pool(&planned.pool) {
            let claim = Arc::new(build(&name, pool, &pools::hash_of(state, pool), planned));
            state.provisioning.creating.insert(name.clone(), Creation { claim, reason, attempts: 0 });
            state.provisioning.epoch += 1;
            let extras = state.extras(&name);
            extras.choice = Some(planned.expected.clone());
            extras.largest_capacity = Some(planned.largest_capacity.clone());
            state.queue.wake(Key::NewClaim(name.clone()));
        }
        name
    };
    planned.iter().map(&mut request).collect()
}

/// Has a claim that is yet to be created carry an annotation from the start.
pub(crate) fn annotate_unborn(state: &mut State, name: &str, key: &str, value: String) {
    if let Some(creation) = state.provisioning.creating.get_mut(name) {
        Arc::make_mut(&mut creation.claim).metadata.annotations.get_or_insert_default().insert(key.into(), value);
    }
}

/// As the API server would generate it, but known beforehand, so that a create whose reply is lost can be repeated.
fn unused_name(state: &State, pool: &str) -> Text {
    const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    // It must fit in a label's value.
    let stem = pool[..pool.floor_char_boundary(57)].trim_end_matches('.');
    loop {
        let suffix: String = (0..5).map(|_| char::from(LETTERS[fastrand::usize(..LETTERS.len())])).collect();
        let name = format!("{stem}-{suffix}");
        if state.index.claim(&name).is_none() && state.provisioning.creating(&name).is_none() {
            return name.into();
        }
    }
}

fn build(name: &str, pool: &NodePool, hash: &str, planned: &NewClaim) -> NodeClaim {
    let template = &pool.spec.template;
    let mut annotations: BTreeMap<_, _> =
        template.annotations().map(|(key, value)| (key.clone(), value.clone())).collect();
    let drivers = Vec::from_iter(planned.drivers.iter().cloned()).join(",");
    let ours = [
        Some((HASH, hash)),
        Some((HASH_VERSION, joiner_crds::HASH_VERSION)),
        Some((keys::MIN_VALUES_RELAXED, if planned.min_values_relaxed { "true" } else { "false" })),
        planned.price_overlaid.then_some((keys::PRICE_OVERLAID, "true")),
        planned.capacity_overlaid.then_some((CAPACITY_OVERLAID, "true")),
        (!drivers.is_empty()).then_some((joiner_model::keys::REQUESTED_DRIVERS, &drivers)),
    ];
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
            requirements: requirements(planned),
            resources: requests.map(|requests| ResourceRequests { requests: Some(requests) }),
            ..template.spec.clone().into()
        },
        status: None,
    }
}

fn requirements(planned: &NewClaim) -> Vec<Requirement> {
    use joiner_model::Operator as Planned;
    let mut written = Vec::new();
    for (key, requirement) in planned.requirements.iter() {
        for (operator, values) in requirement.expressions() {
            let operator = match operator {
                Planned::In => Operator::In,
                Planned::NotIn => Operator::NotIn,
                Planned::Exists => Operator::Exists,
                Planned::DoesNotExist => Operator::DoesNotExist,
                Planned::Gt => Operator::Gt,
                Planned::Lt => Operator::Lt,
                Planned::Gte => Operator::Gte,
                Planned::Lte => Operator::Lte,
            };
            let values = (!values.is_empty()).then(|| values.iter().map(ToString::to_string).collect());
            written.push(Requirement {
                key: key.to_string(),
                operator,
                values,
                min_values: planned.min_values.get(key).copied(),
            });
        }
    }
    written
}

pub(crate) fn create(state: &mut State, name: &Text) -> Step {
    let Some(creation) = state.provisioning.creating.get_mut(name) else { return Step::Rest };
    creation.attempts += 1;
    let (claim, reason, is_last) = (creation.claim.clone(), creation.reason, creation.attempts >= MOST_ATTEMPTS);
    let (link, name) = (state.link.clone(), name.clone());
    Step::run(async move {
        let outcome = match post(&link, &claim).await {
            // An earlier attempt got through.
            Err(Failure::Api(error)) if error.is_conflict() => {
                link.index(Kind::NodeClaim, Call::get(path::claim(&name))).await
            }
            // One may have, with its reply lost. To give up on a claim that exists would be to buy its node twice.
            Err(failure) if is_last => match link.index(Kind::NodeClaim, Call::get(path::claim(&name))).await {
                Err(Failure::Api(error)) if error.is_not_found() => Err(failure),
                Err(unknown @ Failure::Api(_)) => return Err(unknown),
                found => found,
            },
            other => other,
        };
        match outcome {
            Ok(_) => {
                let (pool, relaxed) =
                    (pool_of(&claim), annotation(&*claim, keys::MIN_VALUES_RELAXED).unwrap_or_default());
                CLAIMS_CREATED.inc(&[("reason", reason), ("nodepool", pool), ("min_values_relaxed", relaxed)]);
                tracing::info!(NodeClaim = &*name, NodePool = pool, reason, "created nodeclaim");
                link.tell(move |state| drop(state.provisioning.creating.remove(&name))).await;
            }
            Err(failure) if is_last || matches!(&failure, Failure::Api(error) if error.is_refusal()) => {
                link.tell(move |state| give_up(state, &name, &failure.to_string())).await;
            }
            Err(failure) => return Err(failure),
        }
        Ok(())
    })
}

async fn post(link: &Link, claim: &NodeClaim) -> Result<Option<String>, Failure> {
    let post = async |claim: &NodeClaim| link.index(Kind::NodeClaim, Call::post(path::CLAIMS, claim)).await;
    match post(claim).await {
        // An older Karpenter's CRD is in place. That Karpenter must also be able to read the claim after a rollback.
        Err(Failure::Api(error))
            if error.is_refusal() && ["\"Gte\"", "\"Lte\""].iter().any(|it| error.message.contains(it)) =>
        {
            let mut claim = claim.clone();
            claim.spec.requirements.iter_mut().for_each(make_exclusive);
            post(&claim).await
        }
        outcome => outcome,
    }
}

/// Spells a bound with `Gt` or `Lt`, which every version knows.
fn make_exclusive(requirement: &mut Requirement) {
    let Some(bound) = requirement.values().first().and_then(|value| value.parse::<u64>().ok()) else { return };
    let (operator, bound) = match requirement.operator {
        Operator::Gte => (Operator::Gt, bound.checked_sub(1)),
        Operator::Lte => (Operator::Lt, bound.checked_add(1)),
        _ => return,
    };
    requirement.operator = if bound.is_some() { operator } else { Operator::Exists };
    requirement.values = bound.map(|bound| vec![bound.to_string()]);
}

fn give_up(state: &mut State, name: &Text, error: &str) {
    let Some(Creation { claim, .. }) = state.provisioning.creating.remove(name) else { return };
    tracing::error!(NodePool = pool_of(&claim), error, "cannot create a nodeclaim");
    if let Some(pool) = state.index.pool(pool_of(&claim)) {
        state.events.publish(&**pool, reasons::FAILED_CREATE, format_args!("cannot create a NodeClaim: {error}"));
    }
    pools::record(state, &claim, Outcome::Refused(error.into()));
    state.context.claims.remove(name);
    state.disruption.forget_claim(name);
    steering::abandon(state, name);
    super::trigger(state);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exclusive_bound_admits_the_same_numbers() {
        let respelt = |operator, value: &str| {
            let values = Some(vec![value.into()]);
            let mut requirement = Requirement { key: "cpu".into(), operator, values, min_values: None };
            make_exclusive(&mut requirement);
            (requirement.operator, requirement.values().join(","))
        };
        assert_eq!(respelt(Operator::Gte, "3"), (Operator::Gt, "2".into()));
        assert_eq!(respelt(Operator::Lte, "3"), (Operator::Lt, "4".into()));
        assert_eq!(respelt(Operator::Gte, "0"), (Operator::Exists, String::new()));
        assert_eq!(respelt(Operator::In, "3"), (Operator::In, "3".into()));
    }
}
