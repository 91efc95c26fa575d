//! Writes a planned node as a NodeClaim, whose requirements admit only offerings that hold its pods.

use std::collections::{BTreeMap, BTreeSet};

use fixedbitset::FixedBitSet;
use joiner_model::{Assignment, NewClaim, Price, Requirement, Requirements, Resources, Text, keys};

use crate::ids::FxIndexSet;
use crate::place::planned_node::{MAX_TYPES, PlannedNode};
use crate::place::spot::SpotTypes;
use crate::place::state::{PodPlacement, SearchState, runs};
use crate::problem::market::{PoolEntry, Size};
use crate::problem::offers::Offer;
use crate::problem::quota::{self, Balances, Charges};
use crate::problem::templates;

/// A committed claim's options may draw this many times the expected rate. The excess may be at list price.
const COMMITTED_RANGE: f64 = 1.25;

/// What narrows a NodeClaim's options, besides its pods.
#[derive(Clone, Copy, Default)]
pub(crate) struct OptionLimits {
    /// The most that all the claims together may cost, whichever options the cloud picks.
    pub(crate) worst_total: Option<Price>,
    /// If the cheapest option is spot, list only spot options.
    pub(crate) pin_spot: bool,
    /// List no more types than this, unless `minValues` needs them.
    pub(crate) most_types: Option<usize>,
}

/// Gives claims the names `<pool>-1`, `<pool>-2` and so on, skipping those of existing nodes.
#[derive(Default)]
pub(crate) struct Names(BTreeMap<Text, u32>);

impl Names {
    pub(crate) fn next(&mut self, pool: &Text, is_taken: impl Fn(&str) -> bool) -> Text {
        let count = self.0.entry(pool.clone()).or_default();
        loop {
            *count += 1;
            let name = format!("{pool}-{count}");
            if !is_taken(&name) {
                return name.into();
            }
        }
    }
}

impl SearchState<'_, '_> {
    /// Unnamed NodeClaims for the planned nodes from `first` on. The cloud may pick a larger option than expected, so
    /// they split what is left under the pools' limits and the price cap.
    pub(crate) fn write_claims(&mut self, first: usize, limits: OptionLimits) -> Vec<NewClaim> {
        self.choose_zones(first);
        let mut spot_types = self.spot_types();
        let planned = self.planned.split_off(first);
        let expected: Price = planned.iter().map(|node| node.size.price).sum();
        let mut sharing = BTreeMap::<usize, i64>::new();
        for (account, _) in planned.iter().flat_map(|node| &node.size.charges) {
            *sharing.entry(*account).or_default() += 1;
        }
        let mut claims = Vec::with_capacity(planned.len());
        for (at, node) in (first..).zip(&planned) {
            let mut allowance = self.balances.clone();
            let mut others_share = Charges::new();
            for (account, _) in &node.size.charges {
                let sharers = sharing.insert(*account, sharing[account] - 1).unwrap_or(1);
                let slack = self.balances.left(*account).max(0);
                others_share.push((*account, slack - slack / sharers));
            }
            allowance.pay(&others_share);
            allowance.refund(&node.size.charges);
            let most = limits.worst_total.map(|total| match expected {
                Price::ZERO => total.scaled(1.0 / planned.len() as f64) - Price::from_dollars(1e-9),
                _ => node.size.price.scaled(total.dollars() / expected.dollars()) - Price::from_dollars(1e-9),
            });
            let (claim, charges) =
                self.write_claim(node, &allowance, most, self.named_zones.get(&at).copied(), limits, &spot_types);
            spot_types.add(&claim.expected.labels, &claim.expected.allocatable);
            self.balances.refund(&node.size.charges);
            self.balances.pay(&charges);
            claims.push(claim);
        }
        self.planned.extend(planned);
        claims
    }

    fn write_claim(
        &self,
        node: &PlannedNode,
        allowance: &Balances,
        most: Option<Price>,
        zone: Option<&Text>,
        limits: OptionLimits,
        spot_types: &SpotTypes,
    ) -> (NewClaim, Charges) {
        let market = &self.problem.market;
        let (entry, template) = (market.pool_of(node.size.cell), market.template_of(node.size.cell));
        let is_spot = |size: &Size| market.offer(size).is_spot();
        let mut cells = node.cells.clone();
        cells.difference_with(&self.closed);
        let (draws, mut allowance) = (market.offer(&node.size).draws(), allowance.clone());
        if let Some((account, rate)) = draws {
            allowance.set(account, rate.scaled(COMMITTED_RANGE).billionths());
        }
        let mut viable = market.options(&cells, &node.used, &node.size, &allowance);
        // The cloud goes by list price, so a committed claim lists nothing that it would rather pick.
        let surcharge = |size: &Size| market.offer(size).offering.price - market.offer(&node.size).offering.price;
        let price = |size: &Size| if draws.is_some() { node.size.price + surcharge(size) } else { size.price };
        viable.retain(|size| draws.is_none() || surcharge(size) >= Price::ZERO);
        // The launch would drop specialized types if the claim had others, and pay more than was planned.
        viable.retain(|size| market.cells[size.cell].is_specialized == market.cells[node.size.cell].is_specialized);
        viable.retain(|size| {
            size.offer == node.size.offer
                || ((most.is_none_or(|most| price(size) <= most)
                    || (draws.is_some() && surcharge(size) == Price::ZERO))
                    && (!limits.pin_spot || is_spot(size) || !is_spot(&node.size)))
        });
        self.narrow_for_spot(node, &mut viable, spot_types);
        let is_in_zone = |size: &Size| zone.is_some() && self.zone_of(size) == zone;
        if viable.iter().any(|size| is_in_zone(size) && price(size) <= node.size.price) {
            viable.retain(is_in_zone);
        }
        if viable.is_empty() {
            viable.push(node.size.clone());
        }

        let mut base = templates::requirements_of(entry.pool);
        base.require_all(&Requirements::from_labels(&template.labels));
        // Try all zones and capacity types, then the cheapest type's, then the cheapest offer, which always works.
        let same_type = |size: &Size| market.offer(size).type_index == market.offer(&viable[0]).type_index;
        // Where types are at risk in some zones, few are safe in all, so try the cheapest offer's zone too.
        let same_zone =
            |size: &Size| !spot_types.has_risks || market.offer(size).label_set == market.offer(&viable[0]).label_set;
        let narrowings: [&dyn Fn(&Size) -> bool; 4] =
            [&|_| true, &same_zone, &same_type, &|size| size.offer == viable[0].offer];
        let (mut requirements, mut options) = (Requirements::default(), Vec::new());
        for keep in narrowings {
            let label_sets = viable.iter().filter(|size| keep(size)).map(|size| market.offer(size).label_set).collect();
            (requirements, options) = self.requirements_for(entry, &base, &label_sets, &viable, node, limits);
            if self.suffices(&options, &viable, node) {
                break;
            }
        }
        self.add_pod_requirements(&mut requirements, entry, &node.placements);

        let offers = || options.iter().map(|size| market.offer(size));
        let found = market.variety(&options, &node.minimums).found;
        let asked = || entry.pool.min_values.iter().zip(&found);
        let is_custom = |key: &Text| entry.offers.column(key).is_none();
        let mut charges = Charges::new();
        options.iter().for_each(|size| quota::raise(&mut charges, &size.charges));
        let types: FxIndexSet<usize> = offers().map(|offer| offer.type_index).collect();
        let claim = NewClaim {
            name: Text::default(),
            pool: entry.pool.name.clone(),
            labels: template.labels.clone(),
            requirements,
            min_values: asked()
                .filter(|((key, _), found)| **found > 0 && !is_custom(key))
                .map(|((key, _), &n)| (key.clone(), n))
                .collect(),
            min_values_relaxed: market.prepaid(node.size.cell).is_none()
                && asked().any(|((_, asked), found)| found < asked),
            requests: self.requests(node, &options),
            drivers: BTreeSet::new(),
            expected: entry.offers.choice(viable[0].offer, template, market.cells[viable[0].cell].overhead.clone()),
            largest_capacity: largest(types.iter().map(|&index| &entry.offers.catalog.types[index].capacity)),
            highest_price: offers().map(|offer| offer.offering.price).max().unwrap_or_default(),
            price_overlaid: offers().any(|offer| offer.offering.overlaid),
            capacity_overlaid: offers().any(|offer| offer.instance_type.overlaid),
            commitment: draws.map(|(at, _)| self.problem.snapshot.commitments.all()[at].name.clone()),
            pods: self.assignments(&node.placements),
        };
        (claim, charges)
    }

    /// Whether a NodeClaim's options keep the `minValues` that its node was planned with.
    pub(crate) fn keeps_minimums(&self, claim: &NewClaim, node: &PlannedNode) -> bool {
        let entry = self.problem.market.pool_of(node.size.cell);
        let mut minimums =
            entry.pool.min_values.keys().zip(&node.minimums).filter(|(key, _)| entry.offers.column(key).is_some());
        minimums.all(|(key, &minimum)| claim.min_values.get(key).copied().unwrap_or(0) >= minimum)
    }

    fn suffices(&self, options: &[Size], viable: &[Size], node: &PlannedNode) -> bool {
        options.first().is_some_and(|first| first.offer == viable[0].offer)
            && self.problem.market.variety(options, &node.minimums).found == node.minimums
    }

    /// Requirements that admit these sets of offering labels, with the options that they leave. A type is listed only
    /// if every offer of it that they admit is viable.
    fn requirements_for(
        &self,
        entry: &PoolEntry,
        base: &Requirements,
        label_sets: &BTreeSet<usize>,
        viable: &[Size],
        node: &PlannedNode,
        limits: OptionLimits,
    ) -> (Requirements, Vec<Size>) {
        let offers = &entry.offers;
        let mut requirements = base.clone();
        let all_keys: BTreeSet<&Text> = offers.label_sets.iter().flat_map(|labels| labels.keys()).collect();
        for key in all_keys {
            let values: Option<BTreeSet<&Text>> = label_sets.iter().map(|&at| offers.label_sets[at].get(key)).collect();
            if let Some(values) = values {
                requirements.require(key.clone(), Requirement::one_of(values.into_iter().cloned()));
            }
        }
        let is_admitted: Vec<bool> = (offers.label_sets.iter())
            .map(|labels| {
                labels.iter().all(|(key, value)| requirements.get(key).is_none_or(|r| r.matches(Some(value))))
            })
            .collect();
        let mut is_viable = FixedBitSet::with_capacity(offers.all.len());
        is_viable.extend(viable.iter().map(|size| size.offer));
        let mut excluded = FixedBitSet::with_capacity(offers.catalog.types.len());
        // An offering is viable if one of its offers is, with a commitment or without.
        let key = |offer: usize| (offers.all[offer].type_index, offers.all[offer].label_set);
        let committed = viable.iter().filter(|size| offers.all[size.offer].commitment.is_some());
        let committed = FxIndexSet::from_iter(committed.map(|size| key(size.offer)));
        let bad = entry.allowed.intersection(&offers.available).filter(|&offer| {
            !is_viable.contains(offer) && offers.all[offer].commitment.is_none() && !committed.contains(&key(offer))
        });
        let admitted = bad.map(|offer| &offers.all[offer]).filter(|offer| is_admitted[offer.label_set]);
        excluded.extend(admitted.map(|offer| offer.type_index));

        let market = &self.problem.market;
        let mut options = viable.to_vec();
        let is_option = |offer: &Offer| is_admitted[offer.label_set] && !excluded.contains(offer.type_index);
        options.retain(|size| is_option(market.offer(size)));
        let types: FxIndexSet<usize> = options.iter().map(|size| market.offer(size).type_index).collect();
        let cheapest = |count: usize| {
            let is_listed =
                |size: &&Size| types.get_index_of(&market.offer(size).type_index).is_some_and(|rank| rank < count);
            options.iter().filter(is_listed).cloned().collect::<Vec<_>>()
        };
        let keeps_minimums = |&count: &usize| {
            node.minimums.is_empty() || market.variety(&cheapest(count), &node.minimums).found == node.minimums
        };
        let count = limits
            .most_types
            .and_then(|least| (least..types.len().min(MAX_TYPES)).find(keeps_minimums))
            .unwrap_or(MAX_TYPES);
        let names = types.iter().take(count).map(|&index| offers.catalog.types[index].name.clone());
        requirements.require(keys::INSTANCE_TYPE, Requirement::one_of(names));
        (requirements, if count < types.len() { cheapest(count) } else { options })
    }

    /// Adds the pods' own requirements. They exclude nothing more now, but an unavailable offering may come back.
    fn add_pod_requirements(&self, requirements: &mut Requirements, entry: &PoolEntry, placements: &[PodPlacement]) {
        let ids: BTreeSet<_> = placements.iter().map(|placed| self.attempt_of(placed.feasible).filter).collect();
        let wanted = ids.into_iter().flat_map(|id| self.problem.filters.terms_of(id)).flat_map(Requirements::iter);
        for (key, requirement) in wanted.filter(|(key, _)| entry.offers.column(key).is_some()) {
            // The NodeClaim API refuses negative bounds.
            let (at_least, at_most) = requirement.bounds();
            if at_least.into_iter().chain(at_most).all(|bound| bound >= 0) {
                requirements.require(entry.offers.catalog.canonical(key), requirement.clone());
            }
        }
    }

    fn requests(&self, node: &PlannedNode, options: &[Size]) -> Resources {
        let cells: BTreeSet<usize> = options.iter().map(|size| size.cell).collect();
        let overheads: Vec<_> = cells.into_iter().map(|cell| &self.problem.market.cells[cell].overhead).collect();
        let least = |name: &Text| overheads.iter().map(|overhead| overhead.get(name)).min().unwrap_or(0);
        let mut requests: Resources =
            overheads.first().iter().flat_map(|o| o.iter()).map(|(name, _)| (name.clone(), least(name))).collect();
        for run in runs(&node.placements) {
            requests.add_times(&self.class_of(run[0].feasible).shape.requests, run.len() as i64);
        }
        requests
    }

    pub(crate) fn assignments(&self, placements: &[PodPlacement]) -> Vec<Assignment> {
        let mut placements = placements.to_vec();
        placements.sort_unstable_by_key(|placed| placed.pod);
        placements
            .iter()
            .map(|placed| Assignment { pod: self.problem.pods[placed.pod].clone(), turn: placed.turn })
            .collect()
    }
}

/// The most of each resource.
pub(crate) fn largest<'a>(capacities: impl Iterator<Item = &'a Resources>) -> Resources {
    let mut largest = Resources::default();
    for (name, amount) in capacities.flat_map(Resources::iter) {
        if amount > largest.get(name) {
            largest.set(name.clone(), amount);
        }
    }
    largest
}
