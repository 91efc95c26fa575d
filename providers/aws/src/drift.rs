//! Whether an instance is still what its class would launch. If that is not known, the result is an error, never drift.

use std::collections::BTreeSet;

use joiner_aws_model::keys::PLACEMENT_GROUP_ID;
use joiner_aws_model::{ami, has_class_drifted};
use joiner_cloud::CloudError;
use joiner_crds::{EC2NodeClass, EC2NodeClassStatus, NodeClaim};
use joiner_model::Labels;
use kube::ResourceExt;

use crate::context::Context;
use crate::instances::{Ec2Instance, NOT_VISIBLE, zone_and_id};
use crate::{market, reservations};

pub(crate) async fn reason(
    context: &Context,
    claim: &NodeClaim,
    class: &EC2NodeClass,
) -> Result<Option<&'static str>, CloudError> {
    if has_class_drifted(&class.metadata, &claim.metadata) {
        return Ok(Some("NodeClassDrift"));
    }
    let unknown = |why: &str| CloudError::new("DriftUnknown", format!("EC2NodeClass {} {why}", class.name_any()));
    let is_resolved =
        |it: &&EC2NodeClassStatus| !(it.amis.is_empty() || it.subnets.is_empty() || it.security_groups.is_empty());
    let status = class.status.as_ref().filter(is_resolved);
    let status = status.ok_or_else(|| unknown("has no AMIs, subnets or security groups to compare with"))?;
    let Some((zone, id)) = zone_and_id(claim) else { return Ok(None) };
    context.zonal_shifts.check(zone)?;
    let instance = match context.instances.get((zone, id)).await {
        Err(error) if error.reason == NOT_VISIBLE => None,
        found => found?,
    };
    let Some(instance) = instance.filter(|it| it.deletion.is_none()) else { return Ok(None) };
    let catalog = match context.catalogs.latest(&class.name_any()) {
        Some(catalog) => catalog,
        None => market::catalog(context, class).await?,
    };
    let instance_type = catalog.instance_type(&instance.instance_type);
    let instance_type = instance_type.ok_or_else(|| unknown(&format!("has no type {}", instance.instance_type)))?;
    if let Some(reason) = compare(&instance, &instance_type.labels, status) {
        return Ok(Some(reason));
    }
    // EC2 may show a reservation on its instances for an hour after its end. They then run on as on-demand ones.
    if let Some(id) = instance.reservation.filter(|_| context.options.uses_reserved_capacity())
        && status.capacity_reservations.iter().all(|it| it.id != id)
        && reservations::is_live(&context.aws, &id).await?
    {
        return Ok(Some("CapacityReservationDrift"));
    }
    let group = context.placement_groups.of(&context.aws, class).await?.map(|group| group.id);
    Ok((claim.labels().get(PLACEMENT_GROUP_ID) != group.as_ref()).then_some("PlacementGroupDrift"))
}

fn compare(instance: &Ec2Instance, type_labels: &Labels, status: &EC2NodeClassStatus) -> Option<&'static str> {
    let image = ami::for_type(&status.amis, type_labels).map(|image| &image.id);
    let groups: BTreeSet<_> = status.security_groups.iter().map(|group| group.id.clone()).collect();
    let lacks_subnet = |id: &String| status.subnets.iter().all(|subnet| subnet.id != *id);
    // Every instance has an image, a group and a subnet. If EC2 shows none, its reply is stale.
    let verdicts = [
        ("AMIDrift", instance.image.as_ref().is_some_and(|own| Some(own) != image)),
        ("SecurityGroupDrift", !instance.security_groups.is_empty() && instance.security_groups != groups),
        ("SubnetDrift", instance.subnet.as_ref().is_some_and(lacks_subnet)),
    ];
    verdicts.into_iter().find_map(|(reason, has_drifted)| has_drifted.then_some(reason))
}

#[cfg(test)]
mod tests {
    use joiner_model::{keys, labels};
    use serde_json::json;

    use super::*;

    #[test]
    fn the_first_difference_is_the_reason() {
        let status = serde_json::from_value(json!({
            "amis": [{"id": "ami-1", "requirements": [{"key": keys::ARCH, "operator": "In", "values": ["amd64"]}]}],
            "subnets": [{"id": "subnet-1", "zone": "a"}],
            "securityGroups": [{"id": "sg-1"}, {"id": "sg-2"}],
        }))
        .unwrap();
        let reason = |instance: &Ec2Instance, arch| compare(instance, &labels([(keys::ARCH, arch)]), &status);
        let mut instance = Ec2Instance::default();
        assert_eq!(reason(&instance, "amd64"), None, "what EC2 does not show is no drift");
        (instance.image, instance.subnet) = (Some("ami-1".into()), Some("subnet-1".into()));
        instance.security_groups = ["sg-2".into(), "sg-1".into()].into();
        assert_eq!([reason(&instance, "amd64"), reason(&instance, "arm64")], [None, Some("AMIDrift")]);
        instance.subnet = Some("subnet-2".into());
        assert_eq!(reason(&instance, "amd64"), Some("SubnetDrift"));
        instance.security_groups.remove("sg-1");
        assert_eq!(reason(&instance, "amd64"), Some("SecurityGroupDrift"));
        instance.image = Some("ami-2".into());
        assert_eq!(reason(&instance, "amd64"), Some("AMIDrift"));
    }
}
