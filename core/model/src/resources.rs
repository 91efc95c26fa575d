//! Amounts of CPU, memory and other resources.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{Text, keys};

/// Amounts by resource name: millicores for CPU, whole units for the rest. Zero and absent are the same. Deserialising
/// refuses a negative amount.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(into = "BTreeMap<Text, i64>")]
pub struct Resources(Vec<(Text, i64)>);

impl Resources {
    pub fn get(&self, name: &str) -> i64 {
        self.0.iter().find(|(known, _)| &**known == name).map_or(0, |(_, amount)| *amount)
    }

    pub fn set(&mut self, name: impl Into<Text> + AsRef<str>, amount: i64) {
        match (self.0.binary_search_by(|(known, _)| (**known).cmp(name.as_ref())), amount) {
            (Ok(at), 0) => drop(self.0.remove(at)),
            (Ok(at), _) => self.0[at].1 = amount,
            (Err(_), 0) => {}
            (Err(at), _) => {
                self.0.reserve_exact(1);
                self.0.insert(at, (name.into(), amount));
            }
        }
    }

    /// The non-zero amounts, by name.
    pub fn iter(&self) -> impl Iterator<Item = (&Text, i64)> {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds `other`, `times` over; a negative count subtracts.
    pub fn add_times(&mut self, other: &Self, times: i64) {
        for (name, amount) in other.iter() {
            self.set(name.clone(), self.get(name).saturating_add(amount.saturating_mul(times)));
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.add_times(other, 1);
    }

    /// Whether `room` has enough of everything that is asked for here.
    pub fn fits_in(&self, room: &Self) -> bool {
        self.iter().all(|(name, amount)| amount <= room.get(name))
    }
}

impl<N: Into<Text> + AsRef<str>> FromIterator<(N, i64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (N, i64)>>(amounts: I) -> Self {
        let mut resources = Self::default();
        for (name, amount) in amounts {
            resources.set(name, amount);
        }
        resources
    }
}

impl From<BTreeMap<Text, i64>> for Resources {
    fn from(amounts: BTreeMap<Text, i64>) -> Self {
        amounts.into_iter().collect()
    }
}

impl<'de> Deserialize<'de> for Resources {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let amounts = BTreeMap::<Text, i64>::deserialize(deserializer)?;
        match amounts.iter().find(|(_, amount)| **amount < 0) {
            Some((resource, _)) => Err(de::Error::custom(format!("has a negative amount of {resource}"))),
            None => Ok(amounts.into()),
        }
    }
}

impl From<Resources> for BTreeMap<Text, i64> {
    fn from(resources: Resources) -> Self {
        resources.0.into_iter().collect()
    }
}

/// An amount of the named resource, which displays as an exact Kubernetes quantity.
#[derive(Clone, Copy, Debug)]
pub struct Amount<'a>(pub &'a str, pub i64);

impl fmt::Display for Amount<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(resource, amount) = *self;
        if resource == keys::CPU {
            return if amount % 1000 == 0 { write!(f, "{}", amount / 1000) } else { write!(f, "{amount}m") };
        }
        if resource == keys::HOURLY_COST {
            return write!(f, "{}", amount as f64 / 1e6);
        }
        let is_bytes = matches!(resource, keys::MEMORY | keys::EPHEMERAL_STORAGE) || resource.starts_with("hugepages-");
        let units = [(40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")];
        match units.iter().find(|(shift, _)| is_bytes && amount != 0 && amount % (1 << shift) == 0) {
            Some((shift, unit)) => write!(f, "{}{unit}", amount >> shift),
            None => write!(f, "{amount}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zero_equals_absent() {
        let mut resources: Resources = [("memory", 5), ("cpu", 100), ("pods", 0)].into_iter().collect();
        resources.add_times(&[("memory", 5)].into_iter().collect(), -1);
        assert_eq!(resources, [("cpu", 100)].into_iter().collect());
    }

    #[test]
    fn amounts_display_as_quantities() {
        let shown = [("cpu", 1930), ("cpu", 2000), ("memory", 6903 << 20), ("memory", 1001), ("pods", 1024)];
        assert_eq!(shown.map(|(name, n)| Amount(name, n).to_string()), ["1930m", "2", "6903Mi", "1001", "1024"]);
    }
}
