//! The instance profiles that are kept for classes with a `role`.
//!
//! A profile is never changed, since running instances take their credentials from it. A new role gets a new profile,
//! and the old one goes once nothing names it. A cluster whose classes all have `instanceProfile` never calls IAM.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use aws_sdk_iam::types::{InstanceProfile, Tag};
use joiner_aws_model::keys::INSTANCE_PROFILE;
use joiner_cloud::{CloudError, NodeClass};
use joiner_crds::{EC2NodeClass, NodeClaim};
use joiner_model::keys;
use kube::ResourceExt;
use moka::sync::Cache;

use crate::api::{self, AwsError};
use crate::context::Context;
use crate::{digest, lock, tags};

const MISSING: &str = "NoSuchEntity";
const RECHECK: Duration = Duration::from_mins(15);
/// A launch may have read the class's status just before the profile was replaced.
const GRACE: Duration = Duration::from_hours(1);

pub(super) struct Profiles {
    /// Pairs of profile and role that IAM has confirmed.
    confirmed: Cache<(String, String), ()>,
    /// The UIDs of the classes that this process has seen with a role.
    managed: Mutex<BTreeSet<String>>,
    unused_since: Mutex<BTreeMap<String, Instant>>,
}

impl Default for Profiles {
    fn default() -> Self {
        let confirmed = Cache::builder().time_to_live(RECHECK).build();
        Self { confirmed, managed: Mutex::default(), unused_since: Mutex::default() }
    }
}

pub(super) async fn resolve(
    context: &Context,
    known: &Profiles,
    class: &EC2NodeClass,
) -> Result<Option<String>, AwsError> {
    let Some(role) = &class.spec.role else { return Ok(class.spec.instance_profile.clone()) };
    let (role, uid) = (role.rsplit('/').next().unwrap_or_default(), class.uid().unwrap_or_default());
    lock(&known.managed).insert(uid.clone());
    if let Some(name) = class.status.as_ref().and_then(|status| status.instance_profile.clone())
        && holds(context, known, &name, role).await?
    {
        return Ok(Some(name));
    }
    // The name is stable across a crash, but differs from that of any earlier profile, which clean-up may be deleting.
    let name = format!("{}_{}", context.settings.cluster_name, digest(&(uid, class.metadata.generation)));
    if !holds(context, known, &name, role).await? {
        create(context, known, class, &name, role).await?;
    }
    Ok(Some(name))
}

async fn holds(context: &Context, known: &Profiles, name: &str, role: &str) -> Result<bool, AwsError> {
    let (confirmed, pair) = (&known.confirmed, (name.into(), role.into()));
    if confirmed.contains_key(&pair) {
        return Ok(true);
    }
    // IAM's names ignore case.
    let has_role = |profile: InstanceProfile| profile.roles.iter().any(|it| it.role_name.eq_ignore_ascii_case(role));
    let holds = get(context, name).await?.is_some_and(has_role);
    if holds {
        confirmed.insert(pair, ());
    }
    Ok(holds)
}

async fn get(context: &Context, name: &str) -> Result<Option<InstanceProfile>, AwsError> {
    let request = context.aws.iam.get_instance_profile().instance_profile_name(name);
    let found = AwsError::unless(MISSING, api::call("GetInstanceProfile", request.send()).await)?;
    Ok(found.and_then(|it| it.instance_profile))
}

async fn create(
    context: &Context,
    known: &Profiles,
    class: &EC2NodeClass,
    name: &str,
    role: &str,
) -> Result<(), AwsError> {
    let iam = &context.aws.iam;
    let tags = tags::enforced(&context.settings.cluster_name, class, (keys::REGION, &context.aws.region));
    let tags = tags.into_iter().map(|(key, value)| Tag::builder().key(key).value(value).build().ok()).collect();
    let request = iam.create_instance_profile().instance_profile_name(name).path(class_path(context, class));
    AwsError::unless("EntityAlreadyExists", api::call("CreateInstanceProfile", request.set_tags(tags).send()).await)?;
    let request = iam.add_role_to_instance_profile().instance_profile_name(name).role_name(role);
    api::call("AddRoleToInstanceProfile", request.send()).await?;
    // IAM's reads lag its writes.
    known.confirmed.insert((name.into(), role.into()), ());
    tracing::info!(EC2NodeClass = class.name_any(), profile = name, role, "created an instance profile");
    Ok(())
}

fn cluster_path(context: &Context) -> String {
    format!("/karpenter/{}/{}/", context.aws.region, context.settings.cluster_name)
}

fn class_path(context: &Context, class: &EC2NodeClass) -> String {
    format!("{}{}/", cluster_path(context), class.uid().unwrap_or_default())
}

async fn list(context: &Context, path: &str) -> Result<Vec<InstanceProfile>, AwsError> {
    let request = context.aws.iam.list_instance_profiles().path_prefix(path);
    let send = |marker| request.clone().set_marker(marker).send();
    let found = api::pages("ListInstanceProfiles", send, |page| {
        (Some(page.instance_profiles), page.marker.filter(|_| page.is_truncated))
    });
    Ok(found.await?.into_iter().filter(|profile| profile.path.starts_with(path)).collect())
}

async fn delete(context: &Context, profile: &InstanceProfile) -> Result<(), AwsError> {
    let (iam, name) = (&context.aws.iam, &profile.instance_profile_name);
    for role in &profile.roles {
        let request = iam.remove_role_from_instance_profile().instance_profile_name(name).role_name(&role.role_name);
        AwsError::unless(MISSING, api::call("RemoveRoleFromInstanceProfile", request.send()).await)?;
    }
    let request = iam.delete_instance_profile().instance_profile_name(name);
    AwsError::unless(MISSING, api::call("DeleteInstanceProfile", request.send()).await)?;
    tracing::info!(profile = name, "deleted an instance profile");
    Ok(())
}

/// For a deleted class whose claims have gone.
pub(super) async fn release(context: &Context, known: &Profiles, class: &EC2NodeClass) -> Result<(), CloudError> {
    if class.spec.role.is_none() && !lock(&known.managed).contains(&class.uid().unwrap_or_default()) {
        return Ok(());
    }
    let cluster = &context.settings.cluster_name;
    let legacy = get(context, &legacy_name(cluster, &context.aws.region, &class.name_any())).await?;
    let is_ours = |it: &InstanceProfile| it.tags().iter().any(|tag| tag.key == tags::owner_key(cluster));
    let path = class_path(context, class);
    let mut profiles =
        match (list(context, &path).await, class.status.as_ref().and_then(|it| it.instance_profile.as_ref())) {
            // The policy of a Karpenter before 1.7 allows no listing, and the class must not be kept for ever.
            (Err(error), Some(name)) if error.is_denied() => {
                Vec::from_iter(get(context, name).await?.filter(|profile| profile.path == path))
            }
            (Err(error), None) if error.is_denied() => Vec::new(),
            (listed, _) => listed?,
        };
    profiles.extend(legacy.filter(is_ours));
    // Another class may have been given one of them as its `instanceProfile`.
    let mut others = context.classes().await?;
    others.retain(|other| other.uid() != class.uid());
    let used = in_use(&others, &context.host.claims().await);
    for profile in profiles.iter().filter(|profile| !used.contains(&profile.instance_profile_name)) {
        delete(context, profile).await?;
    }
    Ok(())
}

/// The profiles that instances have, or may be launched with. A class's status may lag its spec, so both count.
fn in_use(classes: &[NodeClass], claims: &[Arc<NodeClaim>]) -> BTreeSet<String> {
    let of_classes =
        classes.iter().flat_map(|class| ["spec", "status"].map(|it| class.data[it]["instanceProfile"].as_str()));
    let of_claims = claims.iter().map(|claim| claim.annotations().get(INSTANCE_PROFILE).map(String::as_str));
    of_classes.chain(of_claims).flatten().map(Into::into).collect()
}

/// The name that Karpenter before 1.7 gave a class's profile. The number is FNV-1.
fn legacy_name(cluster: &str, region: &str, class: &str) -> String {
    let step = |hash: u64, byte| hash.wrapping_mul(0x100_0000_01b3) ^ u64::from(byte);
    format!("{cluster}_{}", region.bytes().chain(class.bytes()).fold(0xcbf2_9ce4_8422_2325, step))
}

/// Deletes the cluster's profiles that no class and no claim has named for an hour.
pub(super) async fn sweep(context: &Context, known: &Profiles) -> Result<(), CloudError> {
    if context.settings.isolated_vpc || lock(&known.managed).is_empty() {
        return Ok(());
    }
    let mut profiles = list(context, &cluster_path(context)).await?;
    let used = in_use(&context.classes().await?, &context.host.claims().await);
    profiles.retain(|profile| !used.contains(&profile.instance_profile_name));
    let names = profiles.iter().map(|profile| &*profile.instance_profile_name);
    let overdue = overdue(&mut lock(&known.unused_since), names, Instant::now());
    for profile in profiles.iter().filter(|profile| overdue.contains(&profile.instance_profile_name)) {
        delete(context, profile).await?;
    }
    Ok(())
}

fn overdue<'a>(
    since: &mut BTreeMap<String, Instant>,
    unused: impl Iterator<Item = &'a str>,
    now: Instant,
) -> Vec<String> {
    *since = unused.map(|name| (name.into(), since.get(name).copied().unwrap_or(now))).collect();
    since.iter().filter(|(_, since)| now - **since >= GRACE).map(|(name, _)| name.clone()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_profile_is_in_use_while_a_spec_a_status_or_a_claim_names_it() {
        let class = json!({"metadata": {}, "spec": {"instanceProfile": "next"}, "status": {"instanceProfile": "now"}});
        let classes = [class, json!({"metadata": {}})].map(|it| serde_json::from_value(it).unwrap());
        let mut claim = NodeClaim::default();
        claim.annotations_mut().insert(INSTANCE_PROFILE.into(), "earlier".into());
        assert_eq!(Vec::from_iter(in_use(&classes, &[claim.into(), Arc::default()])), ["earlier", "next", "now"]);
    }

    #[test]
    fn the_legacy_name_ends_in_fnv_1() {
        // The published test vector for "foobar".
        assert_eq!(legacy_name("prod", "foo", "bar"), format!("prod_{}", 0x340d_8765_a4dd_a9c2_u64));
    }

    #[test]
    fn a_profile_goes_after_an_unbroken_hour_of_disuse() {
        let (mut since, start) = (BTreeMap::new(), Instant::now());
        let mut at = |minutes, unused: &[&str]| {
            overdue(&mut since, unused.iter().copied(), start + Duration::from_mins(minutes))
        };
        assert!(at(0, &["a", "b"]).is_empty() && at(30, &["a"]).is_empty());
        assert_eq!(at(60, &["a", "b"]), ["a"]);
    }
}
