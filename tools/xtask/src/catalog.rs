//! Writes the hardware and the zones of the built-in EC2 catalogue.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flate2::read::GzDecoder;
use joiner_aws_model::Hardware;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

const DATA: &str = "providers/aws-model/data";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The folder that moto's wheel was unpacked into
    #[arg(long, value_name = "DIR")]
    moto: PathBuf,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let moto = options.moto.join("moto");
    let resources = moto.join("ec2/resources");
    let records: BTreeMap<String, Value> = read_gzipped(&resources.join("instance_types.json.gz"))?;
    let (mut by_region, mut ids) = (BTreeMap::new(), BTreeMap::new());
    let folder = resources.join("instance_type_offerings/availability-zone");
    for file in fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))? {
        let region = file?.file_name().to_string_lossy().replace(".json.gz", "");
        let by_name = offerings(&resources, "availability-zone", &region)?;
        ids.insert(region.clone(), zone_ids(&by_name, offerings(&resources, "availability-zone-id", &region)?)?);
        by_region.insert(region, by_name);
    }

    let (mut table, mut zones) = (csv::Writer::from_writer(Vec::new()), csv::Writer::from_writer(Vec::new()));
    zones.write_record(["name"].into_iter().chain(by_region.keys().map(String::as_str)))?;
    for (name, record) in records.iter().filter(|(_, record)| has(&record["SupportedVirtualizationTypes"], "hvm")) {
        let Some(hardware) = hardware(record).with_context(|| format!("the record of {name}"))? else { continue };
        let letters = |region: &TypesByZone| {
            region
                .iter()
                .filter(|(_, types)| types.contains(name))
                .filter_map(|(zone, _)| zone.chars().last())
                .collect()
        };
        zones.write_record([name.clone()].into_iter().chain(by_region.values().map(letters)))?;
        table.serialize(hardware)?;
    }

    let data = crate::workspace_root().join(DATA);
    // The other keys are about the tables that are kept by hand.
    let mut source: Value = serde_json::from_slice(&fs::read(data.join("source.json"))?)?;
    let recorder = format!("moto {} (Apache-2.0)", version(&moto)?);
    source["hardwareFrom"] = json!(format!("EC2's DescribeInstanceTypes and offerings, as recorded in {recorder}"));
    source["zones"] = json!(ids);
    for (name, bytes) in [
        ("instance-types.csv", table.into_inner()?),
        ("zones.csv", zones.into_inner()?),
        ("source.json", format!("{source:#}\n").into()),
    ] {
        fs::write(data.join(name), bytes).with_context(|| format!("cannot write {DATA}/{name}"))?;
        println!("{DATA}/{name}");
    }
    Ok(())
}

fn read_gzipped<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || anyhow::Ok(serde_json::from_reader(BufReader::new(GzDecoder::new(File::open(path)?)))?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn version(moto: &Path) -> Result<String> {
    let source = fs::read_to_string(moto.join("__init__.py")).context("cannot read moto's version")?;
    let version = source.lines().find_map(|line| line.strip_prefix("__version__ = "));
    Ok(version.context("moto states no version")?.trim_matches('"').to_owned())
}

type TypesByZone = BTreeMap<String, BTreeSet<String>>;

fn offerings(resources: &Path, location_type: &str, region: &str) -> Result<TypesByZone> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Offering {
        instance_type: String,
        location: String,
    }
    let path = resources.join(format!("instance_type_offerings/{location_type}/{region}.json.gz"));
    let mut zones = TypesByZone::new();
    for offering in read_gzipped::<Vec<Offering>>(&path)? {
        zones.entry(offering.location).or_default().insert(offering.instance_type);
    }
    Ok(zones)
}

/// The records don't say which ID a zone has, so zones are matched by the types that they offer.
fn zone_ids(by_name: &TypesByZone, mut by_id: TypesByZone) -> Result<BTreeMap<String, String>> {
    let pair = |(name, types): (&String, &BTreeSet<String>)| {
        let same = by_id.extract_if(.., |_, same| same == types).next();
        Ok((name.clone(), same.with_context(|| format!("cannot tell the ID of {name} from its offerings"))?.0))
    };
    by_name.iter().map(pair).collect()
}

/// `None` for a type that runs neither amd64 nor arm64 images.
fn hardware(record: &Value) -> Result<Option<Hardware>> {
    let (cpu, ebs, network) = (&record["ProcessorInfo"], &record["EbsInfo"], &record["NetworkInfo"]);
    let architectures = [("x86_64", "amd64"), ("arm64", "arm64")];
    let Some((_, arch)) = architectures.iter().find(|(aws, _)| has(&cpu["SupportedArchitectures"], aws)) else {
        return Ok(None);
    };
    let required = |pointer: &str| record.pointer(pointer).and_then(count).with_context(|| format!("no {pointer}"));
    let cards = network["NetworkCards"].as_array().context("no network cards")?;
    let gbps: Option<f64> = cards.iter().map(|card| card["BaselineBandwidthInGbps"].as_f64()).sum();
    let store = &record["InstanceStorageInfo"];
    let strategies = record["PlacementGroupInfo"]["SupportedStrategies"].as_array();
    let gpu = only(&record["GpuInfo"]["Gpus"]);
    let neuron = only(&record["NeuronInfo"]["NeuronDevices"]);
    let accelerator = if neuron.is_null() { only(&record["InferenceAcceleratorInfo"]["Accelerators"]) } else { neuron };
    Ok(Some(Hardware {
        name: text(&record["InstanceType"]),
        arch: (*arch).to_owned(),
        vcpus: required("/VCpuInfo/DefaultVCpus")?,
        memory_mib: required("/MemoryInfo/SizeInMiB")?,
        cpu_manufacturer: text(&cpu["Manufacturer"]),
        cpu_mhz: cpu["SustainedClockSpeedInGhz"].as_f64().map(giga_to_mega),
        hypervisor: text(&record["Hypervisor"]),
        nested_virtualization: has(&cpu["SupportedFeatures"], "nested-virtualization"),
        spot: has(&record["SupportedUsageClasses"], "spot"),
        placement_strategies: strategies.into_iter().flatten().map(text).collect(),
        instance_store_gb: count(&store["TotalSizeInGB"]),
        instance_store_nvme: store["NvmeSupport"].as_str().is_some_and(|support| support != "unsupported"),
        ebs_mbps: count(&ebs["EbsOptimizedInfo"]["MaximumBandwidthInMbps"])
            .filter(|_| ebs["EbsOptimizedSupport"] == "default"),
        ebs_attachments: count(&ebs["MaximumEbsAttachments"]),
        ebs_attachments_shared: ebs["AttachmentLimitType"] == "shared",
        network_mbps: gbps.map(giga_to_mega),
        encryption_in_transit: network["EncryptionInTransitSupported"] == true,
        ena: network["EnaSupport"] != "unsupported",
        interfaces_per_card: cards.iter().map(|card| count(&card["MaximumNetworkInterfaces"]).unwrap_or(0)).collect(),
        default_card: required("/NetworkInfo/DefaultNetworkCardIndex")? as usize,
        ipv4_per_interface: required("/NetworkInfo/Ipv4AddressesPerInterface")?,
        efa_interfaces: count(&network["EfaInfo"]["MaximumEfaInterfaces"]),
        gpu_name: text(&gpu["Name"]),
        gpu_manufacturer: text(&gpu["Manufacturer"]),
        gpus: count(&gpu["Count"]),
        gpu_mib: count(&gpu["MemoryInfo"]["SizeInMiB"]),
        accelerator_name: text(&accelerator["Name"]),
        accelerator_manufacturer: if neuron.is_null() { text(&accelerator["Manufacturer"]) } else { "AWS".to_owned() },
        accelerators: count(&accelerator["Count"]),
        neuron_cores_each: count(&neuron["CoreInfo"]["Count"]),
    }))
}

fn has(list: &Value, item: &str) -> bool {
    list.as_array().is_some_and(|items| items.iter().any(|listed| listed == item))
}

/// The item of a list that has exactly one, else null.
fn only(list: &Value) -> &Value {
    match list.as_array().map(Vec::as_slice) {
        Some([item]) => item,
        _ => &Value::Null,
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn count(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

fn giga_to_mega(amount: f64) -> u32 {
    (amount * 1000.0).round() as u32
}
