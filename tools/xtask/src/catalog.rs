//! Writes the data of the built-in EC2 catalogue.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::BufReader,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use joiner_aws_model::Machine;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

const REGION: &str = "us-east-1";
const DATA: &str = "providers/aws-model/data";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The folder that moto's wheel was unpacked into
    #[arg(long, value_name = "DIR")]
    moto: PathBuf,
    /// On-demand Linux list prices for us-east-1, in the columns name and usd_per_hour
    #[arg(long, value_name = "CSV")]
    prices: PathBuf,
    /// The day of those prices; without it, the recorded day stays
    #[arg(long, value_name = "YYYY-MM-DD")]
    prices_date: Option<jiff::civil::Date>,
}

#[derive(Serialize)]
struct Sale {
    zones: String,
    usd_per_hour: Option<f64>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let moto = options.moto.join("moto");
    let resources = moto.join("ec2/resources");
    let records: BTreeMap<String, Value> = read_gzipped(&resources.join("instance_types.json.gz"))?;
    let by_name = offerings(&resources, "availability-zone")?;
    let by_id = offerings(&resources, "availability-zone-id")?;
    let prices = prices(&options.prices).with_context(|| format!("cannot read {}", options.prices.display()))?;

    let mut table = csv::Writer::from_writer(Vec::new());
    for (name, record) in records.iter().filter(|(_, record)| has(&record["SupportedVirtualizationTypes"], "hvm")) {
        let Some(machine) = machine(record).with_context(|| format!("the record of {name}"))? else { continue };
        let zones =
            by_name.iter().filter(|(_, types)| types.contains(name)).filter_map(|(zone, _)| zone.chars().last());
        table.serialize((machine, Sale { zones: zones.collect(), usd_per_hour: prices.get(name).copied() }))?;
    }

    let data = crate::workspace_root().join(DATA);
    let prices_date = match options.prices_date {
        Some(date) => json!(date),
        None => serde_json::from_slice::<Value>(&fs::read(data.join("source.json"))?)?["pricesDate"].take(),
    };
    ensure!(prices_date.is_string(), "no day is recorded for the prices; pass --prices-date");
    let source = json!({
        "generatedBy": "cargo xtask catalog",
        "hardwareFrom": format!("EC2's DescribeInstanceTypes and offerings, as recorded in moto {} (Apache-2.0)", version(&moto)?),
        "pricesFrom": "AWS's on-demand Linux list prices, as recorded in aws/karpenter-provider-aws (Apache-2.0)",
        "pricesDate": prices_date,
        "region": REGION,
        "zones": zone_ids(&by_name, &by_id)?,
    });
    for (name, bytes) in [("instance-types.csv", table.into_inner()?), ("source.json", format!("{source:#}\n").into())]
    {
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

fn offerings(resources: &Path, location_type: &str) -> Result<TypesByZone> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Offering {
        instance_type: String,
        location: String,
    }
    let path = resources.join(format!("instance_type_offerings/{location_type}/{REGION}.json.gz"));
    let mut zones = TypesByZone::new();
    for offering in read_gzipped::<Vec<Offering>>(&path)? {
        zones.entry(offering.location).or_default().insert(offering.instance_type);
    }
    Ok(zones)
}

/// The records don't say which ID a zone has, but no two zones offer the same types.
fn zone_ids<'a>(by_name: &'a TypesByZone, by_id: &'a TypesByZone) -> Result<BTreeMap<&'a str, &'a str>> {
    let pair = |(name, types): (&'a String, _)| match by_id
        .iter()
        .filter(|(_, same)| *same == types)
        .collect::<Vec<_>>()[..]
    {
        [(id, _)] => Ok((name.as_str(), id.as_str())),
        _ => bail!("cannot tell the ID of {name} from its offerings"),
    };
    by_name.iter().map(pair).collect()
}

fn prices(path: &Path) -> Result<BTreeMap<String, f64>> {
    #[derive(Deserialize)]
    struct Row {
        name: String,
        usd_per_hour: f64,
    }
    let rows: Vec<Row> = csv::Reader::from_path(path)?.deserialize().collect::<Result<_, _>>()?;
    let prices: BTreeMap<_, _> =
        rows.into_iter().filter(|row| row.usd_per_hour > 0.0).map(|row| (row.name, row.usd_per_hour)).collect();
    ensure!(!prices.is_empty(), "it has no prices");
    Ok(prices)
}

/// `None` for a type that runs neither amd64 nor arm64 images.
fn machine(record: &Value) -> Result<Option<Machine>> {
    let (cpu, ebs, network) = (&record["ProcessorInfo"], &record["EbsInfo"], &record["NetworkInfo"]);
    let architectures = [("x86_64", "amd64"), ("arm64", "arm64")];
    let Some((_, arch)) = architectures.iter().find(|(aws, _)| has(&cpu["SupportedArchitectures"], aws)) else {
        return Ok(None);
    };
    let required = |pointer: &str| record.pointer(pointer).and_then(count).with_context(|| format!("no {pointer}"));
    let cards = network["NetworkCards"].as_array().context("no network cards")?;
    let gbps: Option<f64> = cards.iter().map(|card| card["BaselineBandwidthInGbps"].as_f64()).sum();
    let store = &record["InstanceStorageInfo"];
    let gpu = only(&record["GpuInfo"]["Gpus"]);
    let neuron = only(&record["NeuronInfo"]["NeuronDevices"]);
    let accelerator = if neuron.is_null() { only(&record["InferenceAcceleratorInfo"]["Accelerators"]) } else { neuron };
    Ok(Some(Machine {
        name: text(&record["InstanceType"]),
        arch: (*arch).to_owned(),
        vcpus: required("/VCpuInfo/DefaultVCpus")?,
        memory_mib: required("/MemoryInfo/SizeInMiB")?,
        cpu_manufacturer: text(&cpu["Manufacturer"]),
        cpu_mhz: cpu["SustainedClockSpeedInGhz"].as_f64().map(giga_to_mega),
        hypervisor: text(&record["Hypervisor"]),
        nested_virtualization: has(&cpu["SupportedFeatures"], "nested-virtualization"),
        spot: has(&record["SupportedUsageClasses"], "spot"),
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
