//! Writes a draft as a claim: requirements that leave the cloud every option which holds the pods, and no other.

use std::collections::{BTreeMap, BTreeSet};

use fixedbitset::FixedBitSet;
use joiner_model::{Assignment, Choice, NewClaim, Price, Requirement, Requirements, Resources, Text, keys};

use crate::ids::FxIndexSet;
use crate::place::board::{Board, Seat, runs};
use crate::place::draft::{Draft, MOST_TYPES};
use crate::problem::market::{Seller, Size};
use crate::problem::offers::Offer;
use crate::problem::quota::{self, Balances, Charges};
use crate::problem::templates;

/// What narrows a claim's options besides its pods.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms {
    /// The most that all the claims together may cost, whichever options the cloud picks.
    pub(crate) worst_total: Option<Price>,
    /// A claim whose cheapest option is spot may be nothing else.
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

impl Board<'_, '_> {
    /// Claims for the drafts from `first` on, without names. Each gets an equal share of the slack in limits and price.
    pub(crate) fn write_claims(&mut self, first: usize, terms: Terms) -> Vec<NewClaim> {
        let drafts = self.drafts.split_off(first);
        let expected: Price = drafts.iter().map(|draft| draft.size.price).sum();
        let mut sharing = BTreeMap::<usize, i64>::new();
        for (account, _) in drafts.iter().flat_map(|draft| &draft.size.charges) {
            *sharing.entry(*account).or_default() += 1;
        }
        let mut claims = Vec::with_capacity(drafts.len());
        for draft in &drafts {
            let mut allowance = self.balances.clone();
            let mut others_share = Charges::new();
            for (account, _) in &draft.size.charges {
                let sharers = sharing.insert(*account, sharing[account] - 1).unwrap_or(1);
                let slack = self.balances.left(*account).max(0);
                others_share.push((*account, slack - slack / sharers));
            }
            allowance.pay(&others_share);
            allowance.refund(&draft.size.charges);
            let most = terms.worst_total.map(|total| match expected {
                Price::ZERO => total.scaled(1.0 / drafts.len() as f64) - Price::from_dollars(1e-9),
                _ => draft.size.price.scaled(total.dollars() / expected.dollars()) - Price::from_dollars(1e-9),
            });
            let (claim, charges) = self.write_claim(draft, &allowance, most, terms);
            self.balances.refund(&draft.size.charges);
            self.balances.pay(&charges);
            claims.push(claim);
        }
        self.drafts.extend(drafts);
        claims
    }

    fn write_claim(
        &self,
        draft: &Draft,
        allowance: &Balances,
        most: Option<Price>,
        terms: Terms,
    ) -> (NewClaim, Charges) {
        let market = &self.problem.market;
        let (seller, template) = (market.pool_of(draft.size.cell), market.template_of(draft.size.cell));
        let is_spot = |size: &Size| market.offer(size).offering.capacity_type().is_some_and(|it| &**it == keys::SPOT);
        let mut cells = draft.cells.clone();
        cells.difference_with(&self.closed);
        let mut good = market.options(&cells, &draft.used, &draft.size, allowance);
        // The launch would drop specialized types if the claim had others, and pay more than was planned.
        good.retain(|size| market.cells[size.cell].is_specialized == market.cells[draft.size.cell].is_specialized);
        good.retain(|size| {
            size.offer == draft.size.offer
                || (most.is_none_or(|most| size.price <= most)
                    && (!terms.pin_spot || is_spot(size) || !is_spot(&draft.size)))
        });
        if good.is_empty() {
            good.push(draft.size.clone());
        }

        let mut base = templates::requirements_of(seller.pool);
        base.require_all(&Requirements::from_labels(&template.labels));
        // The widest set of placements comes first; the single cheapest offer always works.
        let same_type = |size: &Size| market.offer(size).type_index == market.offer(&good[0]).type_index;
        let narrowings: [&dyn Fn(&Size) -> bool; 3] = [&|_| true, &same_type, &|size| size.offer == good[0].offer];
        let (mut requirements, mut options) = (Requirements::default(), Vec::new());
        for keep in narrowings {
            let placements = good.iter().filter(|size| keep(size)).map(|size| market.offer(size).placement).collect();
            (requirements, options) = self.spell_out(seller, &base, &placements, &good, draft, terms);
            if self.suffices(&options, &good, draft) {
                break;
            }
        }
        self.add_pod_requirements(&mut requirements, seller, &draft.seats);

        let offers = || options.iter().map(|size| market.offer(size));
        let found = market.variety(&options, &draft.floors).found;
        let asked = || seller.pool.min_values.iter().zip(&found);
        let is_custom = |key: &Text| seller.offers.column(key).is_none();
        let mut charges = Charges::new();
        options.iter().for_each(|size| quota::raise(&mut charges, &size.charges));
        let types: FxIndexSet<usize> = offers().map(|offer| offer.type_index).collect();
        let claim = NewClaim {
            name: Text::default(),
            pool: seller.pool.name.clone(),
            labels: template.labels.clone(),
            requirements,
            min_values: asked()
                .filter(|((key, _), found)| **found > 0 && !is_custom(key))
                .map(|((key, _), &n)| (key.clone(), n))
                .collect(),
            min_values_relaxed: market.reservation(draft.size.cell).is_none()
                && asked().any(|((_, asked), found)| found < asked),
            requests: self.requests(draft, &options),
            drivers: BTreeSet::new(),
            expected: seller.offers.choice(good[0].offer, template, market.cells[good[0].cell].overhead.clone()),
            largest_capacity: largest(types.iter().map(|&index| &seller.offers.catalog.types[index].capacity)),
            price_overlaid: offers().any(|offer| offer.offering.overlaid),
            capacity_overlaid: offers().any(|offer| offer.instance_type.overlaid),
            pods: self.assignments(&draft.seats),
        };
        (claim, charges)
    }

    /// Whether a claim's options have all the variety that its draft was planned with.
    pub(crate) fn keeps_floors(&self, claim: &NewClaim, draft: &Draft) -> bool {
        let seller = self.problem.market.pool_of(draft.size.cell);
        let mut floors =
            seller.pool.min_values.keys().zip(&draft.floors).filter(|(key, _)| seller.offers.column(key).is_some());
        floors.all(|(key, &floor)| claim.min_values.get(key).copied().unwrap_or(0) >= floor)
    }

    fn suffices(&self, options: &[Size], good: &[Size], draft: &Draft) -> bool {
        options.first().is_some_and(|first| first.offer == good[0].offer)
            && self.problem.market.variety(options, &draft.floors).found == draft.floors
    }

    /// Requirements for these placements, and the types that are good in every offer which they would then admit.
    fn spell_out(
        &self,
        seller: &Seller,
        base: &Requirements,
        placements: &BTreeSet<usize>,
        good: &[Size],
        draft: &Draft,
        terms: Terms,
    ) -> (Requirements, Vec<Size>) {
        let offers = &seller.offers;
        let mut requirements = base.clone();
        let all_keys: BTreeSet<&Text> = offers.placements.iter().flat_map(|labels| labels.keys()).collect();
        for key in all_keys {
            let values: Option<BTreeSet<&Text>> = placements.iter().map(|&at| offers.placements[at].get(key)).collect();
            if let Some(values) = values {
                requirements.require(key.clone(), Requirement::one_of(values.into_iter().cloned()));
            }
        }
        let is_admitted: Vec<bool> = (offers.placements.iter())
            .map(|labels| {
                labels.iter().all(|(key, value)| requirements.get(key).is_none_or(|r| r.matches(Some(value))))
            })
            .collect();
        let mut is_good = FixedBitSet::with_capacity(offers.all.len());
        is_good.extend(good.iter().map(|size| size.offer));
        let mut spoilt = FixedBitSet::with_capacity(offers.catalog.types.len());
        let bad = seller.allowed.intersection(&offers.available).filter(|&offer| !is_good.contains(offer));
        let admitted = bad.map(|offer| &offers.all[offer]).filter(|offer| is_admitted[offer.placement]);
        spoilt.extend(admitted.map(|offer| offer.type_index));

        let market = &self.problem.market;
        let mut options = good.to_vec();
        let is_option = |offer: &Offer| is_admitted[offer.placement] && !spoilt.contains(offer.type_index);
        options.retain(|size| is_option(market.offer(size)));
        let types: FxIndexSet<usize> = options.iter().map(|size| market.offer(size).type_index).collect();
        let cheapest = |count: usize| {
            let is_listed =
                |size: &&Size| types.get_index_of(&market.offer(size).type_index).is_some_and(|rank| rank < count);
            options.iter().filter(is_listed).cloned().collect::<Vec<_>>()
        };
        let keeps_floors = |&count: &usize| {
            draft.floors.is_empty() || market.variety(&cheapest(count), &draft.floors).found == draft.floors
        };
        let count = terms
            .most_types
            .and_then(|least| (least..types.len().min(MOST_TYPES)).find(keeps_floors))
            .unwrap_or(MOST_TYPES);
        let names = types.iter().take(count).map(|&index| offers.catalog.types[index].name.clone());
        requirements.require(keys::INSTANCE_TYPE, Requirement::one_of(names));
        (requirements, if count < types.len() { cheapest(count) } else { options })
    }

    /// The pods' own terms exclude nothing more today, but an offering that is unavailable now may come back.
    fn add_pod_requirements(&self, requirements: &mut Requirements, seller: &Seller, seats: &[Seat]) {
        let fits: BTreeSet<_> = seats.iter().map(|seat| self.attempt_of(seat.berth).fit).collect();
        let wanted =
            fits.into_iter().flat_map(|fit| self.problem.vocabulary.terms_of(fit)).flat_map(Requirements::iter);
        for (key, requirement) in wanted.filter(|(key, _)| seller.offers.column(key).is_some()) {
            // The NodeClaim API refuses negative bounds.
            let (at_least, at_most) = requirement.bounds();
            if at_least.into_iter().chain(at_most).all(|bound| bound >= 0) {
                requirements.require(seller.offers.catalog.canonical(key), requirement.clone());
            }
        }
    }

    fn requests(&self, draft: &Draft, options: &[Size]) -> Resources {
        let cells: BTreeSet<usize> = options.iter().map(|size| size.cell).collect();
        let overheads: Vec<_> = cells.into_iter().map(|cell| &self.problem.market.cells[cell].overhead).collect();
        let least = |name: &Text| overheads.iter().map(|overhead| overhead.get(name)).min().unwrap_or(0);
        let mut requests: Resources =
            overheads.first().iter().flat_map(|o| o.iter()).map(|(name, _)| (name.clone(), least(name))).collect();
        for run in runs(&draft.seats) {
            requests.add_times(&self.class_of(run[0].berth).shape.requests, run.len() as i64);
        }
        requests
    }

    pub(crate) fn assignments(&self, seats: &[Seat]) -> Vec<Assignment> {
        let mut seats = seats.to_vec();
        seats.sort_unstable_by_key(|seat| seat.pod);
        seats.iter().map(|seat| Assignment { pod: self.problem.pods[seat.pod].clone(), turn: seat.turn }).collect()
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
