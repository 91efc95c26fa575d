//! Finding and terminating instances.

use std::collections::BTreeSet;
use std::time::Duration;

use aws_sdk_ec2::Client;
use aws_sdk_ec2::operation::describe_instances::builders::DescribeInstancesFluentBuilder;
use aws_sdk_ec2::types::{self, CapacityReservationPreference, Filter, InstanceLifecycleType, InstanceStateName};
use futures::FutureExt;
use jiff::Timestamp;
use joiner_cloud::{CloudError, Deletion, Host, Instance};
use joiner_crds::condition::LAUNCHED;
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::keys;
use moka::sync::Cache;
use tokio::sync::OnceCell;

use crate::api::{self, AwsError, Batcher, filter, rate};
use crate::tags::{self, Tags};

pub(crate) const NOT_VISIBLE: &str = "InstanceNotVisible";
/// How long EC2 may take to show a new instance.
const VISIBILITY: Duration = Duration::from_mins(5);
const NOT_TERMINATED: [&str; 5] = ["pending", "running", "stopping", "stopped", "shutting-down"];

/// What we read of an instance.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ec2Instance {
    pub(crate) id: String,
    pub(crate) instance_type: String,
    pub(crate) zone: String,
    pub(crate) capacity_type: &'static str,
    /// Only if the launch asked for it. An instance that merely matches an open reservation is on-demand.
    pub(crate) reservation: Option<String>,
    pub(crate) partition: Option<i32>,
    pub(crate) tenancy: Option<String>,
    pub(crate) image: Option<String>,
    pub(crate) profile: Option<String>,
    pub(crate) subnet: Option<String>,
    pub(crate) security_groups: BTreeSet<String>,
    pub(crate) launched: Timestamp,
    pub(crate) tags: Tags,
    /// Set once it is shutting down.
    pub(crate) deletion: Option<Deletion>,
}

impl Ec2Instance {
    fn read(instance: types::Instance) -> Option<Self> {
        let preference = instance.capacity_reservation_specification.and_then(|it| it.capacity_reservation_preference);
        let is_reserved = preference == Some(CapacityReservationPreference::CapacityReservationsOnly);
        let reservation = instance.capacity_reservation_id.filter(|_| is_reserved);
        let is_spot = instance.spot_instance_request_id.is_some()
            || instance.instance_lifecycle == Some(InstanceLifecycleType::Spot);
        let placement = instance.placement?;
        Some(Self {
            id: instance.instance_id?,
            instance_type: instance.instance_type?.as_str().into(),
            zone: placement.availability_zone?,
            capacity_type: match reservation {
                _ if is_spot => keys::SPOT,
                Some(_) => keys::RESERVED,
                None => keys::ON_DEMAND,
            },
            reservation,
            partition: placement.partition_number,
            tenancy: placement.tenancy.map(|it| it.as_str().into()),
            image: instance.image_id,
            profile: instance.iam_instance_profile.and_then(|it| Some(it.arn?.rsplit('/').next()?.into())),
            subnet: instance.subnet_id,
            security_groups: instance.security_groups.into_iter().flatten().filter_map(|it| it.group_id).collect(),
            launched: api::timestamp(&instance.launch_time?),
            tags: tags::read(instance.tags),
            deletion: deletion(instance.state?),
        })
    }

    pub(crate) fn listed(&self) -> Instance {
        Instance {
            provider_id: provider_id(&self.zone, &self.id),
            claim: self.tags.get(tags::CLAIM).cloned(),
            launched: self.launched,
            image_id: self.image.clone(),
            ..Instance::default()
        }
    }
}

fn deletion(state: types::InstanceState) -> Option<Deletion> {
    match state.name? {
        InstanceStateName::ShuttingDown => Some(Deletion::Terminating),
        InstanceStateName::Terminated => Some(Deletion::Gone),
        _ => None,
    }
}

pub(crate) fn provider_id(zone: &str, id: &str) -> String {
    format!("aws:///{zone}/{id}")
}

/// The zone and the instance ID.
pub(crate) fn parse_provider_id(provider_id: &str) -> Option<(&str, &str)> {
    let (zone, id) = provider_id.strip_prefix("aws://")?.rsplit_once('/')?;
    id.starts_with("i-").then_some((zone.trim_matches('/'), id))
}

pub(crate) fn zone_and_id(claim: &NodeClaim) -> Option<(&str, &str)> {
    parse_provider_id(claim.status.as_ref()?.provider_id.as_ref()?)
}

pub(crate) fn id_of(claim: &NodeClaim) -> Option<&str> {
    zone_and_id(claim).map(|(_, id)| id)
}

pub(crate) fn is_recent(launch: Timestamp, now: Timestamp) -> bool {
    Duration::try_from(now.duration_since(launch)).unwrap_or_default() < VISIBILITY
}

pub(crate) struct Instances {
    ec2: Client,
    cluster: String,
    lookups: Batcher<Ec2Instance>,
    terminations: Batcher<Deletion>,
    /// Instances so new that EC2 may deny that they exist.
    recently_launched: Cache<String, ()>,
    has_inherited: OnceCell<()>,
}

impl Instances {
    pub(crate) fn new(ec2: &Client, cluster: &str) -> Self {
        let (describer, terminator) = (ec2.describe_instances(), ec2.terminate_instances());
        let look_up = move |ids| {
            let found = describe(describer.clone().set_instance_ids(Some(ids)));
            async { Ok(found.await?.into_iter().map(|it| (it.id.clone(), it)).collect()) }.boxed()
        };
        let terminate = move |ids: Vec<String>| {
            let count = ids.len();
            let reply = api::call("TerminateInstances", terminator.clone().set_instance_ids(Some(ids)).send());
            let answer = |it: types::InstanceStateChange| {
                Some((it.instance_id?, it.current_state.and_then(deletion).unwrap_or(Deletion::Terminating)))
            };
            async move {
                for _ in 0..count {
                    rate::wait(rate::TERMINATED_INSTANCE).await;
                }
                Ok(reply.await?.terminating_instances.into_iter().flatten().filter_map(answer).collect())
            }
            .boxed()
        };
        Self {
            ec2: ec2.clone(),
            cluster: cluster.into(),
            lookups: Batcher::start("describe_instances", look_up),
            terminations: Batcher::start("terminate_instances", terminate),
            recently_launched: Cache::builder().time_to_live(VISIBILITY).build(),
            has_inherited: OnceCell::new(),
        }
    }

    pub(crate) fn note_launch(&self, id: &str) {
        self.recently_launched.insert(id.into(), ());
    }

    /// Records an earlier leader's last launches, once. EC2 may not show them yet, and they must not be taken for
    /// terminated.
    pub(crate) async fn inherit_launches(&self, host: &Host) {
        let inherit = || async {
            let (claims, now) = (host.claims().await, Timestamp::now());
            let is_new = |claim: &NodeClaim| {
                claim.condition(LAUNCHED).is_some_and(|it| is_recent(it.last_transition_time.0, now))
            };
            claims
                .iter()
                .filter(|claim| is_new(claim))
                .filter_map(|claim| id_of(claim))
                .for_each(|id| self.note_launch(id));
        };
        self.has_inherited.get_or_init(inherit).await;
    }

    /// `None` if it is terminated or unknown to EC2. An unknown instance that was only just launched is an error.
    pub(crate) async fn get(&self, location @ (_, id): (&str, &str)) -> Result<Option<Ec2Instance>, CloudError> {
        match self.lookups.ask(location).await? {
            None if self.recently_launched.contains_key(id) => {
                Err(CloudError::new(NOT_VISIBLE, format!("EC2 does not show the new instance {id} yet")))
            }
            found => Ok(found.filter(|it| it.deletion != Some(Deletion::Gone))),
        }
    }

    pub(crate) async fn list(&self) -> Result<Vec<Ec2Instance>, AwsError> {
        self.list_with(None).await
    }

    /// The live instance that was launched for a claim of this name.
    pub(crate) async fn of_claim(&self, name: &str) -> Result<Option<Ec2Instance>, AwsError> {
        let found = self.list_with(Some(filter(format!("tag:{}", tags::CLAIM), [name]))).await?;
        Ok(found.into_iter().find(|it| it.deletion.is_none() && tags::has(&it.tags, tags::CLAIM, name)))
    }

    async fn list_with(&self, narrower: Option<Filter>) -> Result<Vec<Ec2Instance>, AwsError> {
        let mut filters = tags::filters(&self.cluster);
        filters.extend([filter("instance-state-name", NOT_TERMINATED)].into_iter().chain(narrower));
        let mut found = describe(self.ec2.describe_instances().set_filters(Some(filters)).max_results(1000)).await?;
        found.retain(|it| it.deletion != Some(Deletion::Gone) && tags::is_listed(&it.tags, &self.cluster));
        Ok(found)
    }

    pub(crate) async fn terminate(&self, location @ (_, id): (&str, &str)) -> Result<Deletion, CloudError> {
        let Some(instance) = self.get(location).await? else { return Ok(Deletion::Gone) };
        if let Some(deletion) = instance.deletion {
            return Ok(deletion);
        }
        if !tags::is_of_cluster(&instance.tags, &self.cluster) {
            let message = format!(
                "instance {id} lacks the tags {}={} and {}, so it is left running; tag it, or terminate it yourself",
                tags::CLUSTER,
                self.cluster,
                keys::NODE_POOL
            );
            return Err(CloudError::new("InstanceNotOwned", message));
        }
        // The lookup has just found it, so "not found" is not trusted until the next one.
        Ok(self.terminations.ask(location).await?.unwrap_or(Deletion::Terminating))
    }
}

async fn describe(request: DescribeInstancesFluentBuilder) -> Result<Vec<Ec2Instance>, AwsError> {
    let action = "DescribeInstances";
    let send = |token| request.clone().set_next_token(token).send();
    let found = api::pages(action, send, |page| {
        let instances = page.reservations.into_iter().flatten().flat_map(|it| it.instances).flatten();
        (Some(instances.map(Ec2Instance::read).collect()), page.next_token)
    });
    let whole: Option<Vec<_>> = found.await?.into_iter().collect();
    whole.ok_or_else(|| AwsError::of(action, "IncompleteReply", "an instance lacks its ID, type, zone, age or state"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provider_id_gives_its_zone_and_instance() {
        assert_eq!(parse_provider_id("aws:///us-west-2a/i-0abc"), Some(("us-west-2a", "i-0abc")));
        assert_eq!(parse_provider_id("aws:////i-0abc"), Some(("", "i-0abc")));
        for foreign in ["kwok://i-0abc", "aws:///us-west-2a/123/fargate-ip-10-0-0-1", ""] {
            assert_eq!(parse_provider_id(foreign), None);
        }
    }
}
