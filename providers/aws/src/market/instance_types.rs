//! EC2's instance types, and the zones that have them.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types::{InstanceTypeInfo, LocationType};
use joiner_aws_model::Hardware;

use super::prices::not_empty;
use crate::api::{self, AwsError, Clients, filter};

const ARCHITECTURES: [(&str, &str); 2] = [("x86_64", "amd64"), ("arm64", "arm64")];

/// By name.
pub(super) async fn list(aws: &Clients) -> Result<Vec<Hardware>, AwsError> {
    let (action, request) = ("DescribeInstanceTypes", aws.ec2.describe_instance_types().max_results(100));
    let request = request
        .filters(filter("supported-virtualization-type", ["hvm"]))
        .filters(filter("processor-info.supported-architecture", ARCHITECTURES.map(|(aws, _)| aws)));
    let send = |token| request.clone().set_next_token(token).send();
    let found = api::pages(action, send, |page| {
        (Some(page.instance_types().iter().filter_map(hardware).collect()), page.next_token)
    });
    let by_name = found.await?.into_iter().map(|hardware| (hardware.name.clone(), hardware)).collect();
    Ok(not_empty(action, by_name)?.into_values().collect())
}

/// The types of each zone.
pub(super) async fn offered(aws: &Clients) -> Result<BTreeMap<String, BTreeSet<String>>, AwsError> {
    let (action, request) = ("DescribeInstanceTypeOfferings", aws.ec2.describe_instance_type_offerings());
    let request = request.location_type(LocationType::AvailabilityZone).max_results(1000);
    let send = |token| request.clone().set_next_token(token).send();
    let mut zones = BTreeMap::<_, BTreeSet<_>>::new();
    for offering in api::pages(action, send, |page| (page.instance_type_offerings, page.next_token)).await? {
        if let (Some(zone), Some(name)) = (offering.location, offering.instance_type) {
            zones.entry(zone).or_default().insert(name.as_str().into());
        }
    }
    not_empty(action, zones)
}

/// `None` for a record that lacks what every node needs.
fn hardware(info: &InstanceTypeInfo) -> Option<Hardware> {
    let (cpu, network, ebs) = (info.processor_info()?, info.network_info()?, info.ebs_info());
    let (_, arch) = ARCHITECTURES.iter().find(|(aws, _)| has(cpu.supported_architectures(), aws))?;
    let store = info.instance_storage_info();
    let gpu = info.gpu_info().and_then(|it| only(it.gpus()));
    let neuron = info.neuron_info().and_then(|it| only(it.neuron_devices()));
    let inference = info.inference_accelerator_info().and_then(|it| only(it.accelerators()));
    let (accelerator_name, accelerator_manufacturer, accelerators) = match (neuron, inference) {
        (Some(neuron), _) => (neuron.name(), Some("AWS"), neuron.count()),
        (None, Some(other)) => (other.name(), other.manufacturer(), other.count()),
        (None, None) => (None, None, None),
    };
    let mut cards: Vec<_> = network.network_cards().iter().collect();
    cards.sort_by_key(|card| card.network_card_index());
    let optimized = ebs.filter(|it| text(it.ebs_optimized_support()) == "default");
    let strategies = info.placement_group_info().into_iter().flat_map(|it| it.supported_strategies());
    Some(Hardware {
        name: info.instance_type()?.as_str().into(),
        arch: (*arch).into(),
        vcpus: count(info.v_cpu_info()?.default_v_cpus())?,
        memory_mib: count(info.memory_info()?.size_in_mib())?,
        cpu_manufacturer: text(cpu.manufacturer()),
        cpu_mhz: cpu.sustained_clock_speed_in_ghz().map(giga_to_mega),
        hypervisor: text(info.hypervisor()),
        nested_virtualization: has(cpu.supported_features(), "nested-virtualization"),
        spot: has(info.supported_usage_classes(), "spot"),
        placement_strategies: strategies.map(|it| it.as_str().into()).collect(),
        instance_store_gb: count(store.and_then(|it| it.total_size_in_gb())),
        instance_store_nvme: store.and_then(|it| it.nvme_support()).is_some_and(|it| it.as_str() != "unsupported"),
        ebs_mbps: count(optimized.and_then(|it| it.ebs_optimized_info()?.maximum_bandwidth_in_mbps())),
        ebs_attachments: count(ebs.and_then(|it| it.maximum_ebs_attachments())),
        ebs_attachments_shared: text(ebs.and_then(|it| it.attachment_limit_type())) == "shared",
        network_mbps: cards.iter().map(|it| it.baseline_bandwidth_in_gbps()).sum::<Option<f64>>().map(giga_to_mega),
        encryption_in_transit: network.encryption_in_transit_supported() == Some(true),
        ena: text(network.ena_support()) != "unsupported",
        interfaces_per_card: cards.iter().map(|it| count(it.maximum_network_interfaces()).unwrap_or(0)).collect(),
        default_card: count(network.default_network_card_index()).unwrap_or(0) as usize,
        ipv4_per_interface: count(network.ipv4_addresses_per_interface())?,
        efa_interfaces: count(network.efa_info().and_then(|it| it.maximum_efa_interfaces())),
        gpu_name: text(gpu.and_then(|it| it.name())),
        gpu_manufacturer: text(gpu.and_then(|it| it.manufacturer())),
        gpus: count(gpu.and_then(|it| it.count())),
        gpu_mib: count(gpu.and_then(|it| it.memory_info()?.size_in_mib())),
        accelerator_name: text(accelerator_name),
        accelerator_manufacturer: text(accelerator_manufacturer),
        accelerators: count(accelerators),
        neuron_cores_each: count(neuron.and_then(|it| it.core_info()?.count())),
    })
}

fn has(list: &[impl AsRef<str>], word: &str) -> bool {
    list.iter().any(|item| item.as_ref() == word)
}

fn only<T>(list: &[T]) -> Option<&T> {
    list.first().filter(|_| list.len() == 1)
}

fn text(value: Option<impl AsRef<str>>) -> String {
    value.map(|value| value.as_ref().into()).unwrap_or_default()
}

fn count(value: Option<impl TryInto<u32>>) -> Option<u32> {
    value?.try_into().ok()
}

fn giga_to_mega(amount: f64) -> u32 {
    (amount * 1000.0).round() as u32
}
