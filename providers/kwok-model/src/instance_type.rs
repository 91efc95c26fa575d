//! The labels and resources of one simulated instance type.

use std::sync::Arc;

use joiner_model::{Amount, InstanceType, Labels, Resources, Text, keys, labels};

pub(crate) const CPU: &str = "karpenter.kwok.sh/instance-cpu";
pub(crate) const MEMORY: &str = "karpenter.kwok.sh/instance-memory";
pub(crate) const FAMILY: &str = "karpenter.kwok.sh/instance-family";
pub(crate) const SIZE: &str = "karpenter.kwok.sh/instance-size";

/// What each node keeps for itself.
const RESERVED: [(&str, i64); 2] = [(keys::CPU, 100), (keys::MEMORY, 10 << 20)];

pub(crate) struct TypeSpec<'a> {
    pub name: &'a str,
    pub architecture: Option<&'a str>,
    /// `None` if the offerings carry it.
    pub os: Option<&'a str>,
    pub capacity: Resources,
    /// Whether memory was written with a suffix such as `Gi`, which its label then has too.
    pub binary_memory: bool,
}

impl TypeSpec<'_> {
    /// The type, with no offerings yet.
    pub(crate) fn instance_type(self) -> InstanceType {
        let mut allocatable = self.capacity.clone();
        for (name, kept) in RESERVED {
            allocatable.set(name, (self.capacity.get(name) - kept).max(0));
        }
        let labels = Arc::new(self.labels());
        InstanceType { name: self.name.into(), labels, capacity: self.capacity, allocatable, ..InstanceType::default() }
    }

    fn labels(&self) -> Labels {
        let cpu = decimal(self.capacity.get(keys::CPU), &["m", "", "k"]);
        let memory = match self.capacity.get(keys::MEMORY) {
            bytes if self.binary_memory => Amount(keys::MEMORY, bytes).to_string(),
            bytes => decimal(bytes, &["", "k", "M", "G", "T", "P", "E"]),
        };
        let mut labels = labels([
            (keys::INSTANCE_TYPE, self.name),
            (CPU, &cpu),
            (MEMORY, &memory),
            (FAMILY, family(self.name)),
            (SIZE, ec2_size(self.name).unwrap_or(&cpu)),
        ]);
        for (key, value) in [(keys::ARCH, self.architecture), (keys::OS, self.os)] {
            labels.extend(value.map(|value| (Text::from(key), Text::from(value))));
        }
        labels
    }
}

/// The canonical form of a decimal quantity: the largest of `suffixes`, each 1,000 times the last, that is exact.
fn decimal(mut amount: i64, suffixes: &[&str]) -> String {
    let mut at = 0;
    while amount % 1000 == 0 && at + 1 < suffixes.len() {
        amount /= 1000;
        at += 1;
    }
    format!("{amount}{}", suffixes[at])
}

fn family(name: &str) -> &str {
    name.split_once(['.', '-']).map(|(family, _)| family).or(name.get(..1)).unwrap_or(name)
}

/// The part after the dot of a name such as `m5.2xlarge`.
fn ec2_size(name: &str) -> Option<&str> {
    let (family, size) = name.split_once('.')?;
    let is_size = ["nano", "micro", "small", "medium", "large", "metal"].contains(&size)
        || size.trim_start_matches(|c: char| c.is_ascii_digit()) == "xlarge";
    (is_size && !family.contains('-')).then_some(size)
}
