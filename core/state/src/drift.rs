//! Drift: whether a NodeClaim still matches what its pool would launch.

use joiner_crds::{Conditioned, NodeClaim, NodePool, condition};
use joiner_model::{Catalog, Drift, InstanceType, Labels, Offering, SignedDuration, Timestamp, after, keys};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::convert::{self, annotation};
use crate::selectors;

const POOL_DRIFTED: &str = "NodePoolDrifted";
const REQUIREMENTS_DRIFTED: &str = "RequirementsDrifted";
const TYPE_NOT_FOUND: &str = "InstanceTypeNotFound";
/// A catalogue may lag behind what has just been launched.
const CATALOG_LAG: SignedDuration = SignedDuration::from_hours(1);

/// The reason for a NodeClaim's `Drifted` condition, not counting the provider's reasons. `catalog` is its class's,
/// without corrections. If it is `None`, the checks that need it are skipped.
pub fn drift(pool: &NodePool, claim: &NodeClaim, catalog: Option<&Catalog>, now: Timestamp) -> Option<&'static str> {
    if provider_id(claim).is_none() && !claim.is_true(condition::LAUNCHED) {
        return None;
    }
    let is_equal =
        || annotation(&claim.metadata, keys::POOL_HASH).is_some_and(|hash| pool.spec.template.is_equal_to_hash(hash));
    if hashes_differ(&pool.metadata, &claim.metadata) == Some(true) && !is_equal() {
        return Some(POOL_DRIFTED);
    }
    let catalog = catalog.filter(|catalog| !catalog.types.is_empty());
    let labels = convert::labels(claim.metadata.labels.iter().flatten());
    let instance_type = catalog.and_then(|catalog| catalog.instance_type(labels.get(keys::INSTANCE_TYPE)?));
    let offering = instance_type.and_then(|instance_type| offering(instance_type, &labels));
    let requirements = selectors::requirements(&pool.spec.template.spec.requirements).unwrap_or_default();
    // A label's alias is only ever on the Node, so look for its canonical key on the NodeClaim.
    let mut tests = requirements.iter().map(|(key, wanted)| (catalog.map_or(&**key, |it| it.canonical(key)), wanted));
    let met = tests.all(|(key, requirement)| match labels.get(key) {
        Some(value) => requirement.matches(Some(value)),
        // The provider may have introduced the label after the launch. What counts is the instance type's value.
        None => {
            let implied =
                offering.and_then(|it| it.labels.get(key)).or(instance_type.and_then(|it| it.labels.get(key)));
            catalog.is_none() || requirement.matches(None) || requirement.matches(implied.map(|value| &**value))
        }
    });
    if !met {
        return Some(REQUIREMENTS_DRIFTED);
    }
    let is_old = catalog_due(claim).is_some_and(|due| now >= due);
    (is_old && catalog.is_some() && offering.is_none()).then_some(TYPE_NOT_FOUND)
}

/// Whether [`drift`] gives this reason, rather than a provider.
pub fn is_own_drift(reason: &str) -> bool {
    matches!(reason, POOL_DRIFTED | REQUIREMENTS_DRIFTED | TYPE_NOT_FOUND)
}

pub fn provider_id(claim: &NodeClaim) -> Option<&str> {
    claim.status.as_ref()?.provider_id.as_deref().filter(|id| !id.is_empty())
}

/// From this time on, a NodeClaim has drifted if the catalogue lacks its offering.
pub(crate) fn catalog_due(claim: &NodeClaim) -> Option<Timestamp> {
    Some(after(claim.metadata.creation_timestamp.as_ref()?.0, CATALOG_LAG))
}

fn hashes_differ(pool: &ObjectMeta, claim: &ObjectMeta) -> Option<bool> {
    let comparable = annotation(pool, keys::POOL_HASH_VERSION)? == annotation(claim, keys::POOL_HASH_VERSION)?;
    Some(comparable && annotation(pool, keys::POOL_HASH)? != annotation(claim, keys::POOL_HASH)?)
}

fn offering<'a>(instance_type: &'a InstanceType, labels: &Labels) -> Option<&'a Offering> {
    // When a reservation ends, its instances run on as on-demand ones.
    let agrees = |key: &str, offered: &str| {
        labels.get(key).is_none_or(|own| {
            **own == *offered || (key, &**own, offered) == (keys::CAPACITY_TYPE, keys::RESERVED, keys::ON_DEMAND)
        })
    };
    instance_type.offerings.iter().find(|offering| offering.labels.iter().all(|(key, value)| agrees(key, value)))
}

/// Our `reason`, or else the provider's from the NodeClaim's condition. `known` is from the last snapshot.
pub(crate) fn current(reason: Option<&str>, claim: &NodeClaim, known: Option<&Drift>, now: Timestamp) -> Option<Drift> {
    let written = claim.condition(condition::DRIFTED).filter(|_| claim.is_true(condition::DRIFTED));
    let providers = written.map(|it| &*it.reason).filter(|reason| !is_own_drift(reason));
    let since = written.map(|it| it.last_transition_time.0).or(known.map(|known| known.since)).unwrap_or(now);
    Some(Drift { reason: reason.or(providers)?.into(), since })
}
