//! A class's placement group. The class's status has no field for it, so it is looked up and cached here.

use std::time::Duration;

use aws_sdk_ec2::types::PlacementGroupState;
use joiner_aws_model::PlacementGroup;
use joiner_cloud::CloudError;
use joiner_crds::EC2NodeClass;
use moka::future::Cache;

use crate::api::{self, AwsError, Clients};

pub(crate) const NOT_FOUND: &str = "PlacementGroupNotFound";

/// By ID and name, of which a selector has one.
pub(crate) struct PlacementGroups(Cache<(Option<String>, Option<String>), PlacementGroup>);

impl Default for PlacementGroups {
    fn default() -> Self {
        Self(Cache::builder().time_to_live(Duration::from_mins(1)).build())
    }
}

impl PlacementGroups {
    /// `None` only if the class asks for none.
    pub(crate) async fn of(&self, aws: &Clients, class: &EC2NodeClass) -> Result<Option<PlacementGroup>, CloudError> {
        let Some(selector) = &class.spec.placement_group_selector else { return Ok(None) };
        let (id, name) = (selector.id.clone(), selector.name.clone());
        let found = self.0.try_get_with((id.clone(), name.clone()), describe(aws, id, name)).await;
        found.map(Some).map_err(|error| (*error).clone())
    }
}

async fn describe(aws: &Clients, id: Option<String>, name: Option<String>) -> Result<PlacementGroup, CloudError> {
    let list = |value: &Option<String>| value.clone().map(|value| vec![value]);
    let request = aws.ec2.describe_placement_groups().set_group_ids(list(&id)).set_group_names(list(&name));
    let reply =
        AwsError::unless("InvalidPlacementGroup.Unknown", api::call("DescribePlacementGroups", request.send()).await)
            .map_err(|error| CloudError::new("PlacementGroupResolutionFailed", error))?;
    let mut groups = reply.and_then(|it| it.placement_groups).into_iter().flatten();
    let group = groups.find(|it| {
        it.state == Some(PlacementGroupState::Available)
            && (it.group_id == id || (id.is_none() && it.group_name == name))
    });
    let group = group.and_then(|group| {
        let partitions = group.partition_count.and_then(|count| count.try_into().ok()).unwrap_or(0);
        Some(PlacementGroup { id: group.group_id?, strategy: group.strategy?.as_str().into(), partitions })
    });
    group.ok_or_else(|| CloudError::new(NOT_FOUND, "no available placement group matches spec.placementGroupSelector"))
}
