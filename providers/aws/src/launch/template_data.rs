//! What a launch template holds.

use aws_sdk_ec2::types::{
    CapacityReservationPreference, CapacityReservationTarget, ConnectionTrackingSpecificationRequest,
    InstanceNetworkInterfaceSpecification, LaunchTemplateBlockDeviceMappingRequest,
    LaunchTemplateCapacityReservationSpecificationRequest, LaunchTemplateCpuOptionsRequest,
    LaunchTemplateEbsBlockDeviceRequest, LaunchTemplateEnclaveOptionsRequest,
    LaunchTemplateIamInstanceProfileSpecificationRequest, LaunchTemplateInstanceMarketOptionsRequest,
    LaunchTemplateInstanceMetadataOptionsRequest, LaunchTemplateInstanceNetworkInterfaceSpecificationRequest,
    LaunchTemplatePlacementRequest, LaunchTemplateTagSpecificationRequest, LaunchTemplatesMonitoringRequest,
    MarketType, RequestLaunchTemplateData, ResourceType, Tenancy,
};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use joiner_aws_model::{disks, volume_gib};
use joiner_crds::ec2::{BlockDeviceMapping, InterfaceType};
use joiner_model::keys;

use super::config::{LaunchConfig, Variant};
use crate::reservations::ReservationKind;
use crate::tags;

impl LaunchConfig<'_> {
    pub(super) fn data(&self, variant: &Variant, user_data: &str) -> RequestLaunchTemplateData {
        let spec = &self.class.spec;
        let profile = LaunchTemplateIamInstanceProfileSpecificationRequest::builder().set_name(self.profile.clone());
        let nested = spec.cpu_options.as_ref().and_then(|it| it.nested_virtualization.as_deref());
        let cpu = nested.map(|it| LaunchTemplateCpuOptionsRequest::builder().nested_virtualization(it.into()).build());
        let enclaves = LaunchTemplateEnclaveOptionsRequest::builder().enabled(true).build();
        let monitoring = LaunchTemplatesMonitoringRequest::builder().enabled(spec.detailed_monitoring.unwrap_or(false));
        // A launch fails if it has no resource of a tagged kind.
        let spot_request = (variant.capacity_type == keys::SPOT).then_some(ResourceType::SpotInstancesRequest);
        let tagged = [ResourceType::NetworkInterface].into_iter().chain(spot_request).map(|resource| {
            LaunchTemplateTagSpecificationRequest::builder()
                .resource_type(resource)
                .set_tags(tags::written(&self.tags))
                .build()
        });
        let disks: Vec<_> = disks(spec).iter().map(disk).collect();
        RequestLaunchTemplateData::builder()
            .image_id(&variant.image)
            .set_user_data((!user_data.is_empty()).then(|| STANDARD.encode(user_data)))
            .iam_instance_profile(profile.build())
            .set_block_device_mappings((!disks.is_empty()).then_some(disks))
            .set_network_interfaces(Some(self.interfaces(variant.efas)))
            .metadata_options(self.metadata_options())
            .monitoring(monitoring.build())
            .set_cpu_options(cpu)
            .set_enclave_options(self.needs_enclaves().then_some(enclaves))
            .set_placement(placement(variant))
            .set_capacity_reservation_specification(reservation(variant))
            .set_instance_market_options(market(variant))
            .set_tag_specifications(Some(tagged.collect()))
            .build()
    }

    fn metadata_options(&self) -> LaunchTemplateInstanceMetadataOptionsRequest {
        let options = self.class.spec.metadata_options.clone().unwrap_or_default();
        LaunchTemplateInstanceMetadataOptionsRequest::builder()
            .http_endpoint(options.http_endpoint.as_str().into())
            .http_tokens(options.http_tokens.as_str().into())
            .set_http_put_response_hop_limit(options.http_put_response_hop_limit.try_into().ok())
            .set_http_protocol_ipv6(self.has_ipv6_metadata.then(|| options.http_protocol_ipv6.as_str().into()))
            // Our tags' keys have slashes, which EC2 refuses if the metadata service is to show tags.
            .instance_metadata_tags("disabled".into())
            .build()
    }

    fn interfaces(&self, efas: i32) -> Vec<LaunchTemplateInstanceNetworkInterfaceSpecificationRequest> {
        let spec = &self.class.spec;
        let listed = spec.network_interfaces.iter().flatten();
        let kind = |it| if it == InterfaceType::EfaOnly { "efa-only" } else { "interface" };
        let slots: Vec<_> = match efas {
            _ if self.lists_interfaces() => {
                listed.map(|it| (it.network_card_index, it.device_index, kind(it.interface_type))).collect()
            }
            0 => vec![(0, 0, "interface")],
            _ => (0..efas).map(|card| (card, card.min(1), "efa")).collect(),
        };
        let tracking = spec.connection_tracking.as_ref().map(|it| {
            ConnectionTrackingSpecificationRequest::builder()
                .set_tcp_established_timeout(it.tcp_established_timeout)
                .set_udp_stream_timeout(it.udp_stream_timeout)
                .set_udp_timeout(it.udp_timeout)
                .build()
        });
        let interface = |(card, device, kind)| {
            let (is_primary, has_addresses, is_ipv6) = ((card, device) == (0, 0), kind != "efa-only", self.is_ipv6());
            let prefixes = spec.ip_prefix_count.filter(|count| has_addresses && *count > 0);
            LaunchTemplateInstanceNetworkInterfaceSpecificationRequest::builder()
                .network_card_index(card)
                .device_index(device)
                .interface_type(kind)
                .set_groups(Some(self.security_groups.clone()))
                .delete_on_termination(true)
                .set_associate_public_ip_address(spec.associate_public_ip_address.filter(|_| is_primary))
                .set_primary_ipv6((is_ipv6 && is_primary).then_some(true))
                .set_ipv6_address_count((is_ipv6 && has_addresses).then_some(1))
                .set_ipv6_prefix_count(prefixes.filter(|_| is_ipv6))
                .set_ipv4_prefix_count(prefixes.filter(|_| !is_ipv6))
                .set_connection_tracking_specification(tracking.clone().filter(|_| has_addresses))
                .build()
        };
        slots.into_iter().map(interface).collect()
    }

    /// For RunInstances, which takes a subnet only as part of an interface if the template has any.
    pub(crate) fn interfaces_in(&self, subnet: &str) -> Vec<InstanceNetworkInterfaceSpecification> {
        let in_subnet = |it: LaunchTemplateInstanceNetworkInterfaceSpecificationRequest| {
            InstanceNetworkInterfaceSpecification::builder()
                .subnet_id(subnet)
                .set_network_card_index(it.network_card_index)
                .set_device_index(it.device_index)
                .set_interface_type(it.interface_type)
                .set_groups(it.groups)
                .set_associate_public_ip_address(it.associate_public_ip_address)
                .build()
        };
        self.interfaces(0).into_iter().map(in_subnet).collect()
    }
}

fn disk(mapping: &BlockDeviceMapping) -> LaunchTemplateBlockDeviceMappingRequest {
    let narrow = |number: Option<i64>| number.map(|number| number.try_into().unwrap_or(i32::MAX));
    let ebs = mapping.ebs.as_ref().map(|ebs| {
        LaunchTemplateEbsBlockDeviceRequest::builder()
            .set_volume_size(volume_gib(ebs))
            .set_volume_type(ebs.volume_type.as_deref().map(Into::into))
            .set_iops(narrow(ebs.iops))
            .set_throughput(narrow(ebs.throughput))
            .set_encrypted(ebs.encrypted)
            .set_kms_key_id(ebs.kms_key_id.clone())
            .set_delete_on_termination(ebs.delete_on_termination)
            .set_snapshot_id(ebs.snapshot_id.clone())
            .set_volume_initialization_rate(ebs.volume_initialization_rate)
            .build()
    });
    LaunchTemplateBlockDeviceMappingRequest::builder().set_device_name(mapping.device_name.clone()).set_ebs(ebs).build()
}

fn placement(variant: &Variant) -> Option<LaunchTemplatePlacementRequest> {
    (variant.is_dedicated || variant.placement_group.is_some()).then(|| {
        LaunchTemplatePlacementRequest::builder()
            .set_tenancy(variant.is_dedicated.then_some(Tenancy::Dedicated))
            .set_group_id(variant.placement_group.clone())
            .set_partition_number(variant.partition)
            .build()
    })
}

fn reservation(variant: &Variant) -> Option<LaunchTemplateCapacityReservationSpecificationRequest> {
    let request = LaunchTemplateCapacityReservationSpecificationRequest::builder();
    let request = match &variant.reservation {
        Some((id, _)) => request
            .capacity_reservation_preference(CapacityReservationPreference::CapacityReservationsOnly)
            .capacity_reservation_target(CapacityReservationTarget::builder().capacity_reservation_id(id).build()),
        None if variant.avoids_open_reservations => {
            request.capacity_reservation_preference(CapacityReservationPreference::None)
        }
        None => return None,
    };
    Some(request.build())
}

fn market(variant: &Variant) -> Option<LaunchTemplateInstanceMarketOptionsRequest> {
    let market = match variant.reservation.as_ref()?.1 {
        ReservationKind::Default => return None,
        ReservationKind::Block => MarketType::CapacityBlock,
        ReservationKind::Interruptible => MarketType::InterruptibleCapacityReservation,
    };
    Some(LaunchTemplateInstanceMarketOptionsRequest::builder().market_type(market).build())
}

#[cfg(test)]
mod tests {
    use joiner_aws_model::keys::{EFA, RESERVATION_TYPE};
    use joiner_aws_model::user_data::Cluster;
    use joiner_cloud::Offer;
    use joiner_crds::{EC2NodeClass, NodeClaim};
    use joiner_model::{InstanceType, Offering, Reservation, labels};
    use serde_json::{Value, json};

    use super::*;
    use crate::launch::config::OpenReservations;

    /// The name and content of the template for a type with two EFA slots.
    fn template(spec: Value, requests: Value, dns: &str, offering: &Offering) -> (String, RequestLaunchTemplateData) {
        let status = serde_json::from_value(json!({"amis": [{"id": "ami-1", "requirements": []}]})).unwrap();
        let mut whole = json!(EC2NodeClass::default().spec);
        whole.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        let class = EC2NodeClass { status, ..EC2NodeClass::new("a", serde_json::from_value(whole).unwrap()) };
        let mut claim = NodeClaim::default();
        claim.spec.resources = serde_json::from_value(json!({"requests": requests})).unwrap();
        let cluster = Cluster { dns_ip: dns.parse().ok(), ..Cluster::default() };
        let config = LaunchConfig::of(cluster, &class, &claim, OpenReservations::All, "us-west-2");
        let instance_type = InstanceType { capacity: [(EFA, 2)].into_iter().collect(), ..InstanceType::default() };
        let variant = config.variant(&Offer { instance_type: &instance_type, offering }).unwrap();
        (config.name(&variant, ""), config.data(&variant, ""))
    }

    #[test]
    fn interfaces_follow_the_class_the_claim_and_the_clusters_address_family() {
        let interfaces = |spec, requests, dns| -> Vec<_> {
            let row = |it: &LaunchTemplateInstanceNetworkInterfaceSpecificationRequest| {
                let slot = (it.network_card_index.unwrap(), it.device_index.unwrap(), it.interface_type().unwrap());
                format!("{slot:?} {:?} {:?} {:?}", it.ipv4_prefix_count, it.ipv6_prefix_count, it.primary_ipv6)
            };
            template(spec, requests, dns, &Offering::default()).1.network_interfaces().iter().map(row).collect()
        };
        assert_eq!(
            interfaces(json!({"ipPrefixCount": 1}), json!({}), ""),
            [r#"(0, 0, "interface") Some(1) None None"#]
        );
        assert_eq!(
            interfaces(json!({}), json!({EFA: "1"}), "10.0.0.10"),
            [r#"(0, 0, "efa") None None None"#, r#"(1, 1, "efa") None None None"#]
        );
        let slot = |device, kind| json!({"networkCardIndex": 0, "deviceIndex": device, "interfaceType": kind});
        let spec = json!({"ipPrefixCount": 1, "networkInterfaces": [slot(0, "interface"), slot(1, "efa-only")]});
        assert_eq!(
            interfaces(spec, json!({EFA: "1"}), "fd00::a"),
            [r#"(0, 0, "interface") None Some(1) Some(true)"#, r#"(0, 1, "efa-only") None None None"#]
        );
    }

    #[test]
    fn each_way_to_buy_has_a_template_of_its_own() {
        let of = |pairs: &[(&str, &str)], id: Option<&str>| {
            let reservation = id.map(|id| Reservation { id: id.into(), remaining: 1 });
            let offering =
                Offering { labels: labels(pairs.iter().copied()).into(), reservation, ..Offering::default() };
            let (name, data) = template(json!({}), json!({}), "", &offering);
            let wish = data.capacity_reservation_specification().unwrap();
            let preference = wish.capacity_reservation_preference().unwrap().to_string();
            let market = data.instance_market_options().and_then(|it| it.market_type.clone());
            (name, (preference, market, data.tag_specifications().len()))
        };
        let on_demand = of(&[(keys::CAPACITY_TYPE, keys::ON_DEMAND)], None);
        let spot = of(&[(keys::CAPACITY_TYPE, keys::SPOT)], None);
        let block = of(&[(keys::CAPACITY_TYPE, keys::RESERVED), (RESERVATION_TYPE, "capacity-block")], Some("cr-1"));
        assert_eq!((on_demand.1, spot.1), (("none".into(), None, 1), ("none".into(), None, 2)));
        assert_eq!(block.1, ("capacity-reservations-only".into(), Some(MarketType::CapacityBlock), 1));
        assert!(on_demand.0 != spot.0 && on_demand.0 == of(&[(keys::CAPACITY_TYPE, keys::ON_DEMAND)], None).0);
    }
}
