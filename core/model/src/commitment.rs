//! Savings Plans and Reserved Instances, and the bill under them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{InstanceType, Labels, Offering, Price, Requirements, Text, Timestamp, keys};

/// An amount that is paid every hour, used or not, and that buys on-demand nodes at lower rates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Commitment {
    pub name: Text,
    pub amount: Price,
    /// The share off the list price, for the types that `rates` lacks. With `None`, those are not covered.
    pub discount: Option<f64>,
    /// By instance type.
    pub rates: BTreeMap<Text, Price>,
    pub requirements: Requirements,
    pub ends: Option<Timestamp>,
}

/// An on-demand instance, as a commitment sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OnDemandUse {
    /// Of the instance alone: no commitment covers its disks.
    pub list_price: Price,
    /// Its offering's and its type's. A node that Joiner did not launch carries few of them.
    labels: [Arc<Labels>; 2],
}

/// The commitments in force, in the order in which the cloud applies them: narrowest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Commitments(Vec<Arc<Commitment>>);

/// What one instance would draw from each commitment that could cover it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rates {
    pub list_price: Price,
    /// By commitment.
    pub drawn: Vec<Option<Price>>,
}

/// What the commitments do for a set of instances.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coverage {
    /// The list price of all that they cover.
    pub covered: Price,
    /// By commitment.
    pub unused: Vec<Price>,
}

impl OnDemandUse {
    /// `None` for spot and reserved capacity.
    pub fn of(instance_type: &InstanceType, offering: &Offering) -> Option<Self> {
        let labels = || [offering.labels.clone(), instance_type.labels.clone()];
        (**offering.capacity_type()? == *keys::ON_DEMAND)
            .then(|| Self { list_price: (offering.price - offering.extras).max(Price::ZERO), labels: labels() })
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.labels.iter().find_map(|labels| labels.get(key)).map(|value| &**value)
    }
}

impl Commitment {
    fn rate(&self, instance: &OnDemandUse) -> Option<Price> {
        self.requirements.matches_with(|key| instance.label(key)).then_some(())?;
        let exact = instance.label(keys::INSTANCE_TYPE).and_then(|name| self.rates.get(name));
        let rate = exact.copied().or_else(|| Some(instance.list_price.scaled(1.0 - self.discount?)))?;
        (rate > Price::ZERO && instance.list_price > Price::ZERO).then_some(rate)
    }

    fn narrowness(&self) -> (bool, bool, usize) {
        let names = |key| self.requirements.get(key).is_some();
        (names(keys::ZONE), names(keys::INSTANCE_TYPE), self.requirements.iter().count())
    }
}

impl Commitments {
    /// Leaves out those that have ended.
    pub fn new(all: impl IntoIterator<Item = Arc<Commitment>>, now: Timestamp) -> Self {
        let mut all = Vec::from_iter(all.into_iter().filter(|it| it.ends.is_none_or(|ends| now < ends)));
        all.sort_by_cached_key(|it| (Reverse(it.narrowness()), it.name.clone()));
        Self(all)
    }

    pub fn all(&self) -> &[Arc<Commitment>] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn amount(&self) -> Price {
        self.0.iter().map(|it| it.amount).sum()
    }

    pub fn next_end(&self) -> Option<Timestamp> {
        self.0.iter().filter_map(|it| it.ends).min()
    }

    /// `None` if no commitment could cover it.
    pub fn rates(&self, instance: &OnDemandUse) -> Option<Rates> {
        let drawn = Vec::from_iter(self.0.iter().map(|it| it.rate(instance)));
        drawn.iter().any(Option::is_some).then_some(Rates { list_price: instance.list_price, drawn })
    }

    pub fn cover<'a>(&self, instances: impl IntoIterator<Item = &'a OnDemandUse>) -> Coverage {
        let rates = Vec::from_iter(instances.into_iter().filter_map(|it| self.rates(it)));
        self.cover_counted(rates.iter().map(|rates| (rates, 1)))
    }

    /// Each commitment covers its greatest discounts first, and may cover part of an instance.
    pub fn cover_counted<'a>(&self, instances: impl IntoIterator<Item = (&'a Rates, u32)>) -> Coverage {
        let mut counts = BTreeMap::<&Rates, f64>::new();
        instances.into_iter().for_each(|(rates, count)| *counts.entry(rates).or_default() += f64::from(count));
        let mut coverage = Coverage::default();
        for (at, commitment) in self.0.iter().enumerate() {
            let eligible = counts.iter_mut().filter_map(|(it, count)| Some((it.drawn[at]?, it.list_price, count)));
            let mut eligible = Vec::from_iter(eligible);
            let share = |(rate, list, _): &(Price, Price, _)| rate.dollars() / list.dollars();
            eligible.sort_by(|a, b| share(a).total_cmp(&share(b)));
            let mut left = commitment.amount;
            for (rate, list_price, uncovered) in eligible {
                let count = uncovered.min(left.dollars() / rate.dollars());
                *uncovered -= count;
                left = (left - rate.scaled(count)).max(Price::ZERO);
                coverage.covered = coverage.covered + list_price.scaled(count);
            }
            coverage.unused.push(left);
        }
        coverage
    }

    /// The hourly bill of nodes with these prices: the commitments, and all that they do not cover.
    pub fn bill<'a>(&self, nodes: impl IntoIterator<Item = (Price, Option<&'a OnDemandUse>)>) -> Price {
        let (prices, instances): (Vec<_>, Vec<_>) = nodes.into_iter().unzip();
        self.amount() + prices.into_iter().sum() - self.cover(instances.into_iter().flatten()).covered
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Requirement, labels};

    /// The bill of nodes that cost $1 each, of which $0.10 may be for disks.
    fn bill(commitments: Vec<Commitment>, nodes: &[(&str, &str)], extras: f64) -> f64 {
        let (price, extras) = (Price::from_dollars(1.0), Price::from_dollars(extras));
        let instance = |&(name, capacity_type): &(&str, &str)| {
            let labels = Arc::new(labels([(keys::INSTANCE_TYPE, name), (keys::CAPACITY_TYPE, capacity_type)]));
            OnDemandUse::of(&InstanceType::default(), &Offering { labels, price, extras, ..Offering::default() })
        };
        let instances = Vec::from_iter(nodes.iter().map(instance));
        let commitments = Commitments::new(commitments.into_iter().map(Arc::new), Timestamp::UNIX_EPOCH);
        commitments.bill(instances.iter().map(|it| (price, it.as_ref()))).dollars()
    }

    fn plan(amount: f64) -> Commitment {
        let rates = [("a", 0.6), ("b", 0.8)].map(|(name, rate)| (name.into(), Price::from_dollars(rate)));
        Commitment { amount: Price::from_dollars(amount), rates: rates.into(), ..Commitment::default() }
    }

    const BOTH: [(&str, &str); 2] = [("b", keys::ON_DEMAND), ("a", keys::ON_DEMAND)];

    #[test]
    fn the_greatest_discount_is_covered_first_and_the_rest_is_at_list_price() {
        assert_eq!(bill(vec![plan(1.0)], &BOTH, 0.0), 1.5);
    }

    #[test]
    fn a_commitment_is_paid_unused_and_covers_no_spot_no_disks_and_no_other_type() {
        assert_eq!(bill(vec![plan(5.0)], &[], 0.0), 5.0);
        assert_eq!(bill(vec![plan(5.0)], &[("a", keys::SPOT), ("c", keys::ON_DEMAND)], 0.0), 7.0);
        assert_eq!(bill(vec![plan(5.0)], &BOTH, 0.1), 5.2);
        assert_eq!(bill(vec![Commitment { ends: Some(Timestamp::UNIX_EPOCH), ..plan(5.0) }], &BOTH, 0.0), 2.0);
    }

    #[test]
    fn the_narrowest_commitment_is_applied_first() {
        let requirements = [(keys::INSTANCE_TYPE, Requirement::one_of(["a"]))].into_iter().collect();
        assert_eq!(bill(vec![plan(0.8), Commitment { name: "z".into(), requirements, ..plan(0.6) }], &BOTH, 0.0), 1.4);
    }
}
