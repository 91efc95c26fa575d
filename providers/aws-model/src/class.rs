//! The parts of an EC2NodeClass that decide what its instance types look like.

use joiner_model::{Quantity, keys};
use serde_json::Value;

use crate::Machine;

/// The default is an AL2023 class that sets nothing else. Equal classes have equal catalogues.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeClass {
    pub(crate) family: Family,
    pub(crate) kubelet: Kubelet,
    pub(crate) disks: Vec<Disk>,
    pub(crate) raid0: bool,
    pub(crate) interfaces: Vec<Interface>,
    connection_tracking: bool,
    nested_virtualization: bool,
    /// The zones of the subnets in the class's status, sorted. Empty if it has none.
    pub(crate) zones: Vec<Zone>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Family {
    Al2,
    #[default]
    Al2023,
    Bottlerocket,
    Windows {
        build: &'static str,
    },
    Custom,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Kubelet {
    pub max_pods: Option<i64>,
    pub pods_per_core: Option<i64>,
    pub kube_reserved: Reserved,
    pub system_reserved: Reserved,
    pub memory_eviction: Option<Threshold>,
    pub storage_eviction: Option<Threshold>,
}

/// Millicores and bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Reserved {
    pub cpu: Option<i64>,
    pub memory: Option<i64>,
    pub storage: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Threshold {
    Bytes(i64),
    Millionths(i64),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Disk {
    pub device: String,
    pub root: bool,
    pub bytes: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Interface {
    pub card: i64,
    pub device: i64,
    pub efa_only: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Zone {
    pub name: String,
    pub id: Option<String>,
}

impl Family {
    /// Reads an `amiFamily`, or the first half of an alias.
    fn named(name: &str) -> Option<Self> {
        Some(match name.to_lowercase().as_str() {
            "al2" => Self::Al2,
            "al2023" => Self::Al2023,
            "bottlerocket" => Self::Bottlerocket,
            "windows2019" => Self::Windows { build: "10.0.17763" },
            "windows2022" => Self::Windows { build: "10.0.20348" },
            "windows2025" => Self::Windows { build: "10.0.26100" },
            "custom" => Self::Custom,
            _ => return None,
        })
    }

    pub(crate) fn windows_build(self) -> Option<&'static str> {
        match self {
            Self::Windows { build } => Some(build),
            _ => None,
        }
    }
}

impl NodeClass {
    /// Reads a whole EC2NodeClass object. A value that cannot be read counts as unset, and gives a warning that
    /// starts with its path.
    pub fn from_json(object: &Value) -> (Self, Vec<String>) {
        let mut reader = Reader { object, warnings: Vec::new() };
        let spec = &object["spec"];
        let class = Self {
            family: reader.family(),
            kubelet: Kubelet {
                max_pods: reader.count("/spec/kubelet/maxPods"),
                pods_per_core: reader.count("/spec/kubelet/podsPerCore"),
                kube_reserved: reader.reserved("/spec/kubelet/kubeReserved"),
                system_reserved: reader.reserved("/spec/kubelet/systemReserved"),
                memory_eviction: reader.threshold("/spec/kubelet/evictionHard/memory.available"),
                storage_eviction: reader.threshold("/spec/kubelet/evictionHard/nodefs.available"),
            },
            disks: reader.each("/spec/blockDeviceMappings", |reader, path, disk| Disk {
                device: disk["deviceName"].as_str().unwrap_or_default().to_owned(),
                root: disk["rootVolume"] == true,
                bytes: reader.amount(&format!("{path}/ebs/volumeSize"), keys::EPHEMERAL_STORAGE),
            }),
            raid0: reader
                .read("/spec/instanceStorePolicy", "RAID0", |policy| (policy == "RAID0").then_some(()))
                .is_some(),
            interfaces: reader.each("/spec/networkInterfaces", |reader, path, interface| Interface {
                card: reader.count(&format!("{path}/networkCardIndex")).unwrap_or(0),
                device: reader.count(&format!("{path}/deviceIndex")).unwrap_or(0),
                efa_only: interface["interfaceType"] == "efa-only",
            }),
            connection_tracking: spec["connectionTracking"].is_object(),
            nested_virtualization: spec["cpuOptions"]["nestedVirtualization"] == "enabled",
            zones: zones(&object["status"]["subnets"]),
        };
        (class, reader.warnings)
    }

    /// Whether the class can launch this type.
    pub fn suits(&self, machine: &Machine) -> bool {
        let boots = match self.family {
            Family::Al2023 => !machine.name.starts_with("a1."),
            Family::Windows { .. } => machine.arch == "amd64",
            _ => true,
        };
        let has_slot = |interface: &Interface| {
            let most = usize::try_from(interface.card).ok().and_then(|card| machine.interfaces_per_card.get(card));
            machine.ena && most.is_some_and(|most| interface.device < i64::from(*most))
        };
        boots
            && !(self.connection_tracking && machine.hypervisor == "xen")
            && (machine.nested_virtualization || !self.nested_virtualization)
            && self.interfaces.iter().all(has_slot)
            && self.efa_only().count() <= machine.efa_interfaces.unwrap_or(0) as usize
    }

    pub(crate) fn efa_only(&self) -> impl Iterator<Item = &Interface> {
        self.interfaces.iter().filter(|interface| interface.efa_only)
    }
}

fn zones(subnets: &Value) -> Vec<Zone> {
    let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    let zone = |subnet: &Value| Some(Zone { name: text(&subnet["zone"])?, id: text(&subnet["zoneID"]) });
    let mut zones: Vec<_> = subnets.as_array().into_iter().flatten().filter_map(zone).collect();
    zones.sort();
    zones.dedup_by(|a, b| a.name == b.name);
    zones
}

/// Paths are JSON pointers.
struct Reader<'a> {
    object: &'a Value,
    warnings: Vec<String>,
}

impl<'a> Reader<'a> {
    fn read<T>(&mut self, path: &str, expected: &str, parse: impl FnOnce(&'a Value) -> Option<T>) -> Option<T> {
        let parsed = parse(self.object.pointer(path).filter(|value| !value.is_null())?);
        if parsed.is_none() {
            let step =
                |step: &str| if step.parse::<usize>().is_ok() { format!("[{step}]") } else { format!(".{step}") };
            let field: String = path.split('/').skip(1).map(step).collect();
            self.warnings.push(format!("{}: cannot be read, so it is ignored; write {expected}", &field[1..]));
        }
        parsed
    }

    fn each<T>(&mut self, path: &str, item: impl Fn(&mut Self, &str, &Value) -> T) -> Vec<T> {
        let items = self.read(path, "a list", Value::as_array).into_iter().flatten().enumerate();
        items.map(|(index, value)| item(self, &format!("{path}/{index}"), value)).collect()
    }

    fn family(&mut self) -> Family {
        let families = "AL2, AL2023, Bottlerocket, Windows2019, Windows2022, Windows2025 or Custom";
        let named = self.read("/spec/amiFamily", families, |name| Family::named(name.as_str()?));
        let aliased = self.read("/spec/amiSelectorTerms/0/alias", "an alias such as al2023@latest", |alias| {
            Family::named(alias.as_str()?.split('@').next()?)
        });
        named.or(aliased).unwrap_or_default()
    }

    fn count(&mut self, path: &str) -> Option<i64> {
        self.read(path, "a whole number of 0 or more", |value| {
            value.as_i64().filter(|count| (0..=i64::from(i32::MAX)).contains(count))
        })
    }

    fn amount(&mut self, path: &str, resource: &str) -> Option<i64> {
        self.read(path, "a quantity, such as 100m or 20Gi", |value| amount(value, resource))
    }

    fn reserved(&mut self, path: &str) -> Reserved {
        let [cpu, memory, storage] = [keys::CPU, keys::MEMORY, keys::EPHEMERAL_STORAGE]
            .map(|resource| self.amount(&format!("{path}/{resource}"), resource));
        Reserved { cpu, memory, storage }
    }

    fn threshold(&mut self, path: &str) -> Option<Threshold> {
        self.read(path, "a quantity or a percentage, such as 500Mi or 5%", |value| {
            let Some(percent) = value.as_str().and_then(|text| text.strip_suffix('%')) else {
                return amount(value, keys::MEMORY).map(Threshold::Bytes);
            };
            let percent = percent.parse::<f64>().ok().filter(|percent| (0.0..=100.0).contains(percent))?;
            // To the kubelet, 100% switches the threshold off.
            Some(Threshold::Millionths((percent * 1e4).round() as i64 % 1_000_000))
        })
    }
}

fn amount(value: &Value, resource: &str) -> Option<i64> {
    let quantity = value.as_str().map_or_else(|| value.to_string().parse::<Quantity>(), str::parse).ok()?;
    (!quantity.is_negative()).then(|| quantity.amount_of(resource))
}
