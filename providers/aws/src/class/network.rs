//! A class's subnets and security groups.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use joiner_crds::EC2NodeClass;
use joiner_crds::ec2::{SecurityGroup, Subnet};

use super::LookupError;
use crate::api;
use crate::api::selectors::{filters, queries};
use crate::context::Context;

/// Those with the most free addresses first.
pub(super) async fn subnets(context: &Context, class: &EC2NodeClass) -> Result<Vec<Subnet>, LookupError> {
    let mut found = BTreeMap::new();
    for filters in queries(&class.spec.subnet_selector_terms, |term| filters(("subnet-id", &term.id), &[], &term.tags))
    {
        let request = context.aws.ec2.describe_subnets().set_filters(Some(filters)).max_results(1000);
        let send = |token| request.clone().set_next_token(token).send();
        for subnet in api::pages("DescribeSubnets", send, |page| (page.subnets, page.next_token)).await? {
            let (Some(id), Some(zone)) = (subnet.subnet_id, subnet.availability_zone) else { continue };
            let free = subnet.available_ip_address_count.unwrap_or(0);
            context.subnets.set_free(&id, free.into());
            context.subnets.set_public(&id, subnet.map_public_ip_on_launch == Some(true));
            found.insert(id.clone(), (free, Subnet { id, zone, zone_id: subnet.availability_zone_id }));
        }
    }
    let mut found: Vec<_> = found.into_values().collect();
    found.sort_by_key(|(free, _)| Reverse(*free));
    let subnets = found.into_iter().map(|(_, subnet)| subnet).collect();
    LookupError::if_empty(subnets, "SubnetsNotFound", "no subnet matches spec.subnetSelectorTerms")
}

pub(super) async fn security_groups(
    context: &Context,
    class: &EC2NodeClass,
) -> Result<Vec<SecurityGroup>, LookupError> {
    let (terms, mut found) = (&class.spec.security_group_selector_terms, BTreeMap::new());
    for filters in queries(terms, |term| filters(("group-id", &term.id), &[("group-name", &term.name)], &term.tags)) {
        let request = context.aws.ec2.describe_security_groups().set_filters(Some(filters)).max_results(1000);
        let send = |token| request.clone().set_next_token(token).send();
        let groups = api::pages("DescribeSecurityGroups", send, |page| (page.security_groups, page.next_token)).await?;
        found.extend(groups.into_iter().filter_map(|group| Some((group.group_id?, group.group_name))));
    }
    let groups = found.into_iter().map(|(id, name)| SecurityGroup { id, name }).collect();
    LookupError::if_empty(groups, "SecurityGroupsNotFound", "no security group matches spec.securityGroupSelectorTerms")
}
