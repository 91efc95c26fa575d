//! The simulated cloud's instance types: a default set, or those of a JSON file.
//!
//! `file` parses the JSON, `reader` checks it, and `instance_type` gives each type its labels and resources.

mod file;
mod instance_type;
mod reader;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use joiner_model::{Catalog, InstanceType, Labels, Offering, Price, RepairPolicy, SignedDuration, keys, labels};
use joiner_offline::{InstanceTypes, OfflineProvider};
use kube::core::ApiResource;

use crate::instance_type::TypeSpec;

/// The provider's API group, and the domain of its labels.
pub const DOMAIN: &str = "karpenter.kwok.sh";

/// The label that names a reserved offering's reservation, unless the file gives it one whose key ends in
/// `reservation-id`.
pub const RESERVATION_ID: &str = "karpenter.kwok.sh/reservation-id";

const LARGEST_FILE: u64 = 64 << 20;

/// Why an instance-types file cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}: {fault}", path.display())]
pub struct CatalogError {
    path: PathBuf,
    fault: String,
}

/// Reads the file of `--instance-types-file-path`.
pub fn read_catalog(path: &Path) -> Result<Catalog, CatalogError> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    read.map_err(|error| format!("cannot read the instance types: {error}"))
        .and_then(|_| parse_catalog(path, &bytes))
        .map_err(|fault| CatalogError { path: path.to_owned(), fault })
}

fn parse_catalog(path: &Path, bytes: &[u8]) -> Result<Catalog, String> {
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(format!("the file is over {} MiB; list fewer instance types", LARGEST_FILE >> 20));
    }
    reader::catalog(&file::parse(bytes)?, &format!("prices from {}", path.display()))
}

/// The simulated cloud, as the `joiner` command sees it.
pub struct Kwok;

impl OfflineProvider for Kwok {
    fn class_resource(&self) -> ApiResource {
        ApiResource::erase::<joiner_crds::KWOKNodeClass>(&())
    }

    fn repair_policies(&self) -> Vec<RepairPolicy> {
        repair_policies()
    }

    fn built_in_types(&self) -> InstanceTypes {
        InstanceTypes::Fixed(Arc::new(default_catalog()))
    }

    fn file_kind(&self) -> Option<&'static str> {
        None
    }

    fn read_file(&self, path: &Path, text: &str) -> Result<InstanceTypes, String> {
        Ok(InstanceTypes::Fixed(Arc::new(parse_catalog(path, text.as_bytes())?)))
    }
}

/// The conditions for which a simulated node is replaced.
pub fn repair_policies() -> Vec<RepairPolicy> {
    let toleration = SignedDuration::from_mins(10);
    ["False", "Unknown"].map(|status| RepairPolicy { condition: "Ready", status, toleration }).into()
}

/// The 144 made-up types that the provider has when no file is given.
pub fn default_catalog() -> Catalog {
    let mut markets: Vec<(Arc<Labels>, f64)> = Vec::new();
    for zone in ["test-zone-a", "test-zone-b", "test-zone-c", "test-zone-d"] {
        for (capacity_type, factor) in [(keys::SPOT, 0.7), (keys::ON_DEMAND, 1.0)] {
            markets.push((Arc::new(labels([(keys::ZONE, zone), (keys::CAPACITY_TYPE, capacity_type)])), factor));
        }
    }
    let mut types = Vec::new();
    for cpus in [1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256] {
        for (family, gib_per_cpu) in [("c", 2), ("s", 4), ("m", 8)] {
            for (os, arch) in [("linux", "amd64"), ("linux", "arm64"), ("windows", "amd64"), ("windows", "arm64")] {
                let name = format!("{family}-{cpus}x-{arch}-{os}");
                let memory = (cpus * gib_per_cpu) << 30;
                let capacity = [
                    (keys::CPU, cpus * 1000),
                    (keys::MEMORY, memory),
                    (keys::PODS, (cpus * 16).min(1024)),
                    (keys::EPHEMERAL_STORAGE, 20 << 30),
                ];
                let capacity = capacity.into_iter().collect();
                let spec =
                    TypeSpec { name: &name, architecture: Some(arch), os: Some(os), capacity, binary_memory: true };
                let dollars = 0.025 * cpus as f64 + 0.001 * memory as f64 / 1e9;
                let offerings = markets.iter().map(|(labels, factor)| Offering {
                    labels: labels.clone(),
                    price: Price::from_dollars(dollars * factor),
                    available: true,
                    ..Offering::default()
                });
                types.push(InstanceType { offerings: offerings.collect(), ..spec.instance_type() });
            }
        }
    }
    catalog_of(types, "the simulated cloud's made-up prices")
}

fn catalog_of(types: Vec<InstanceType>, price_source: &str) -> Catalog {
    let own = [instance_type::CPU, instance_type::MEMORY, instance_type::FAMILY, instance_type::SIZE, RESERVATION_ID];
    Catalog { types, keys: own.map(Into::into).into(), price_source: price_source.into(), ..Catalog::default() }
}
