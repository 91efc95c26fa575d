//! Zonal shifts: zones that Application Recovery Controller has moved the cluster away from.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;

use aws_sdk_arczonalshift::operation::get_managed_resource::GetManagedResourceOutput;
use aws_sdk_arczonalshift::types::{AppliedStatus, AutoshiftAppliedStatus};
use jiff::Timestamp;
use joiner_cloud::CloudError;
use joiner_crds::ec2::Subnet;

use crate::api::{self, Clients};
use crate::cluster::Cluster;
use crate::lock;

/// AWS names a shift's zone by ID, while the rest of the provider uses zone names.
#[derive(Default)]
pub(crate) struct ZonalShifts {
    ends: Mutex<HashMap<String, Timestamp>>,
    /// By zone name. They come from subnets, since the IAM policy has no DescribeAvailabilityZones.
    zone_ids: Mutex<HashMap<String, String>>,
}

impl ZonalShifts {
    pub(crate) fn record_zones(&self, subnets: &[Subnet]) {
        lock(&self.zone_ids).extend(subnets.iter().filter_map(|it| Some((it.zone.clone(), it.zone_id.clone()?))));
    }

    pub(crate) fn covers(&self, zone: &str) -> bool {
        lock(&self.zone_ids).get(zone).is_some_and(|id| self.active().contains(id))
    }

    /// Calls about an instance in an impaired zone may fail, and would fail their whole batch.
    pub(crate) fn check(&self, zone: &str) -> Result<(), CloudError> {
        match self.covers(zone) {
            true => Err(CloudError::new("ZonalShiftActive", format!("waits for the shift away from {zone} to end"))),
            false => Ok(()),
        }
    }

    /// The IDs of the zones that are shifted away from.
    pub(crate) fn active(&self) -> BTreeSet<String> {
        let now = Timestamp::now();
        lock(&self.ends).iter().filter(|(_, end)| now < **end).map(|(id, _)| id.clone()).collect()
    }

    pub(crate) async fn read(&self, aws: &Clients, cluster: &Cluster) -> Result<(), CloudError> {
        let request = aws.zonal_shift.get_managed_resource().resource_identifier(cluster.arn().await?);
        *lock(&self.ends) = applied(api::call("GetManagedResource", request.send()).await?);
        Ok(())
    }
}

/// An autoshift lasts until AWS ends it.
fn applied(resource: GetManagedResourceOutput) -> HashMap<String, Timestamp> {
    let manual = resource.zonal_shifts.into_iter().filter(|it| it.applied_status == AppliedStatus::Applied);
    let automatic = resource.autoshifts.into_iter().flatten();
    let automatic = automatic.filter(|it| it.applied_status == AutoshiftAppliedStatus::Applied);
    let manual = manual.map(|it| (it.away_from, api::timestamp(&it.expiry_time)));
    manual.chain(automatic.map(|it| (it.away_from, Timestamp::MAX))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shift_covers_the_zone_with_its_id_until_it_expires() {
        let zonal_shifts = ZonalShifts::default();
        let subnet = |(zone, id): (&str, &str)| Subnet { id: id.into(), zone: zone.into(), zone_id: Some(id.into()) };
        zonal_shifts.record_zones(&[("a", "az2"), ("b", "az1"), ("c", "az3")].map(subnet));
        lock(&zonal_shifts.ends).extend([("az1".into(), Timestamp::MAX), ("az2".into(), Timestamp::UNIX_EPOCH)]);
        assert_eq!(
            ["a", "b", "c", "unknown"].map(|zone| zonal_shifts.check(zone).is_err()),
            [false, true, false, false]
        );
    }
}
