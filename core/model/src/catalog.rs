//! What a cloud sells.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::{DeviceTemplate, Labels, Price, Resources, Text, keys};

/// The instance types of one node class. Pools that share a class should share the `Arc`: it is indexed once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Catalog {
    pub types: Vec<InstanceType>,
    /// Labels that only the provider sets, even if no type here has them. Keys on types and offerings need no entry.
    /// Any other key in a pool's requirements is a custom label, whose value the planner chooses.
    pub keys: BTreeSet<Text>,
    /// Other names under which nodes carry one of the labels, such as a CSI driver's own zone key.
    pub aliases: Labels,
    /// Where the prices come from, as a phrase for people.
    pub price_source: Text,
    /// Whether spot offerings carry the on-demand price for want of a real one.
    pub spot_at_list_price: bool,
    /// The parts of its prices that the cloud has not quoted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub estimates: Vec<Estimate>,
    /// Types such as bare metal, which are slow to boot or scarce. See [`Catalog::is_specialized`].
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub specialized_types: BTreeSet<Text>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Estimate {
    /// A few words for a headline. A capacity type's name limits it to that type's offerings.
    pub subject: Text,
    /// How it was arrived at, as a sentence.
    pub basis: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InstanceType {
    pub name: Text,
    /// What every node of the type carries, the instance-type label included.
    pub labels: Arc<Labels>,
    pub capacity: Resources,
    pub allocatable: Resources,
    /// The most volumes that each CSI driver attaches. A driver that is not named has no limit.
    pub volume_limits: BTreeMap<Text, u32>,
    /// What DRA drivers would publish on it, as far as the provider knows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<DeviceTemplate>,
    pub offerings: Vec<Offering>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_credits: Option<CpuCredits>,
    /// The share of its spot instances that is typically interrupted in a month, such as `5-10%`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spot_interruptions: Option<Text>,
    /// Whether a NodeOverlay changed the capacity.
    pub overlaid: bool,
}

/// What a burstable type charges for CPU above its baseline. CPU is in millicores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CpuCredits {
    pub baseline: i64,
    /// The CPU whose credits are in each offering's `extras`: all that pods can request.
    pub planned: i64,
    pub per_cpu: Price,
}

impl CpuCredits {
    pub fn price(&self, cpu: i64) -> Price {
        self.per_cpu.scaled(cpu.min(self.planned).saturating_sub(self.baseline).max(0) as f64 / 1000.0)
    }
}

/// One way to buy a type. A label that could take several values makes several offerings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Offering {
    /// Zone, capacity type and the like. Equal sets should share the `Arc`.
    pub labels: Arc<Labels>,
    /// All that a launch is expected to cost.
    pub price: Price,
    /// The part of `price` that is not for the instance: disks, address, licence, CPU credits.
    #[serde(default, skip_serializing_if = "Price::is_zero")]
    pub extras: Price,
    /// The part of `price` that allows for the cloud picking a dearer spot pool. A running node does not pay it.
    #[serde(default, skip_serializing_if = "Price::is_zero")]
    pub spot_premium: Price,
    pub available: bool,
    /// From 0 to [`Offering::MOST_RISK`]: how often the cluster has lately lost such spot nodes, or been warned of it.
    #[serde(skip)]
    pub risk: u8,
    pub reservation: Option<Reservation>,
    /// Whether a NodeOverlay changed the price.
    pub overlaid: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reservation {
    /// Also the value of one of the offering's labels, which is how a claim names it.
    pub id: Text,
    /// Slots that no launched or pending claim has taken.
    pub remaining: u32,
}

impl Offering {
    pub const MOST_RISK: u8 = 5;

    pub fn zone(&self) -> Option<&Text> {
        self.labels.get(keys::ZONE)
    }

    pub fn capacity_type(&self) -> Option<&Text> {
        self.labels.get(keys::CAPACITY_TYPE)
    }

    /// What the cloud charges for the instance alone.
    pub fn instance_price(&self) -> Price {
        self.price - self.extras - self.spot_premium
    }
}

impl InstanceType {
    /// The part of an offering's `extras` that is for CPU credits. A reservation is used whatever they come to.
    pub fn planned_credits(&self, offering: &Offering) -> Price {
        let credits = self.cpu_credits.filter(|_| !offering.extras.is_zero() && offering.reservation.is_none());
        credits.map_or(Price::ZERO, |it| it.price(it.planned))
    }

    /// What a node pays that has its spot pool already, and needs no CPU credits.
    pub fn idle_price(&self, offering: &Offering) -> Price {
        offering.price - offering.spot_premium - self.planned_credits(offering)
    }

    /// The value of `key` on a node of this type that was bought through `offering`.
    pub fn label<'a>(&'a self, offering: &'a Offering, key: &str) -> Option<&'a Text> {
        offering.labels.get(key).or_else(|| self.labels.get(key))
    }
}

impl Catalog {
    pub fn instance_type(&self, name: &str) -> Option<&InstanceType> {
        self.types.iter().find(|instance_type| &*instance_type.name == name)
    }

    /// Whether plans and launches take this offering only if no other will do, however cheap it is. A reservation is
    /// paid for already, so it never counts. The rule does not apply under `minValues`, which may need every type.
    pub fn is_specialized(&self, instance_type: &InstanceType, offering: &Offering) -> bool {
        offering.reservation.is_none() && self.specialized_types.contains(&instance_type.name)
    }

    /// The name under which types and offerings have the label that `key` may be an alias of.
    pub fn canonical<'a>(&'a self, key: &'a str) -> &'a str {
        self.aliases.get(key).map_or(key, |canonical| canonical)
    }

    /// Every label that the provider sets, aliases included.
    pub fn provided_keys(&self) -> BTreeSet<&Text> {
        let of_types = self.types.iter().map(|it| &it.labels);
        let of_offerings = self.types.iter().flat_map(|it| &it.offerings).map(|it| &it.labels);
        // Thousands of offerings share a few sets of labels.
        let mut seen = FxHashSet::default();
        let sets = of_types.chain(of_offerings.filter(|labels| seen.insert(Arc::as_ptr(labels))));
        self.keys.iter().chain(self.aliases.keys()).chain(sets.flat_map(|labels| labels.keys())).collect()
    }

    /// The offering, available or not, that a node with these labels was bought through. Another operating system has
    /// other prices, so it must agree too.
    pub fn offering_of(&self, labels: &Labels) -> Option<(&InstanceType, &Offering)> {
        let instance_type = self.instance_type(labels.get(keys::INSTANCE_TYPE)?)?;
        let agrees = |offering: &&Offering| {
            offering.zone() == labels.get(keys::ZONE)
                && offering.capacity_type() == labels.get(keys::CAPACITY_TYPE)
                && offering.labels.iter().all(|(key, value)| labels.get(key).is_none_or(|own| own == value))
                && labels.get(keys::OS).zip(instance_type.label(offering, keys::OS)).is_none_or(|(own, os)| own == os)
        };
        Some((instance_type, instance_type.offerings.iter().find(agrees)?))
    }
}
