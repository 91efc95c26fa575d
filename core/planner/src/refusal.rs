//! Works out why each pool has no node for a class, by applying its constraints one at a time.

use fixedbitset::FixedBitSet;
use joiner_model::{Labels, Refusal, Requirements, Unschedulable};

use crate::ids::ClassId;
use crate::place::board::Board;
use crate::problem::axes::fits;
use crate::problem::classes::{Attempt, Class, untolerated};
use crate::problem::market::Seller;
use crate::problem::quota::Account;

/// The domain that a pod must stay in, as labels and as cells.
type Bounds<'a> = Option<(&'a Labels, &'a FixedBitSet)>;

impl Board<'_, '_> {
    pub(crate) fn diagnose(&self, class: ClassId) -> Unschedulable {
        self.diagnose_within(class, None)
    }

    pub(crate) fn diagnose_within(&self, class: ClassId, bounds: Bounds) -> Unschedulable {
        let classes = &self.problem.classes;
        let class = &classes.all[class];
        let refusal = |seller: &Seller| {
            let attempts = class.levels.last().into_iter().flatten().map(|&attempt| &classes.attempts[attempt]);
            let refusals: Vec<_> = attempts.map(|attempt| self.refusal(seller, class, attempt, bounds)).collect();
            // Of several required terms, one whose labels the pool has tells the most.
            let telling = refusals.iter().find(|refusal| !matches!(refusal, Refusal::Label { .. }));
            telling.or(refusals.first()).cloned().unwrap_or(Refusal::NoTerm)
        };
        Unschedulable::Refused(self.problem.market.sellers.iter().map(|s| (s.pool.name.clone(), refusal(s))).collect())
    }

    fn refusal(&self, seller: &Seller, class: &Class, attempt: &Attempt, bounds: Bounds) -> Refusal {
        let (market, pool) = (&self.problem.market, seller.pool);
        let fit = self.problem.vocabulary.fit(attempt.fit);
        let missing_feature = || fit.features.difference(pool.features.as_ref()?).next();
        let outright = (pool.unusable.clone().map(Refusal::Unusable))
            .or_else(|| pool.replicas.map(|_| Refusal::Static))
            .or_else(|| seller.has_no_types().then_some(Refusal::NoInstanceTypes))
            .or_else(|| untolerated(fit, &pool.taints).cloned().map(Refusal::Taint))
            .or_else(|| self.problem.vocabulary.terms_of(attempt.fit).find_map(|term| self.unmet_label(seller, term)))
            .or_else(|| missing_feature().map(|feature| Refusal::MissingFeature { feature: feature.clone() }));
        if let Some(refusal) = outright {
            return refusal;
        }

        let mut cells = market.only(&market.cells_for(fit), seller.cells.clone());
        let too_large = self.too_large(class, &cells);
        if too_large.is_some() && self.is_sold_out(seller, class, attempt) {
            return Refusal::Unavailable;
        } else if cells.is_clear() {
            let any_available = !seller.allowed.is_disjoint(&seller.offers.available);
            return if any_available && seller.cells.is_empty() { Refusal::NoSingleType } else { Refusal::Unavailable };
        }
        if let Some(refusal) = too_large {
            return refusal;
        }
        if let Some((domain, fence)) = bounds {
            cells.intersect_with(fence);
            if self.too_large(class, &cells).is_some() {
                let within = self.problem.vocabulary.terms_of(attempt.fit).fold(
                    Requirements::from_labels(domain),
                    |mut all, term| {
                        all.require_all(term);
                        all
                    },
                );
                return self.unmet_label(seller, &within).unwrap_or(Refusal::Unavailable);
            }
        }
        let per_node = attempt.node_rules.iter().map(|rule| (None, rule));
        for (view, rule) in per_node.chain(attempt.domain_rules.iter().map(|(view, rule)| (Some(*view), rule))) {
            let allowed = self.cells_allowed_by(view, rule, &cells);
            if self.too_large(class, &allowed).is_some() {
                return (*rule.refusal).clone();
            }
            cells = allowed;
        }
        self.last_refusal(seller, class, &cells)
    }

    /// Whether an offering that has no capacity now would hold the pod. Such offerings are in no cell.
    fn is_sold_out(&self, seller: &Seller, class: &Class, attempt: &Attempt) -> bool {
        let (offers, mut sold_out) = (&seller.offers, seller.allowed.clone());
        sold_out.difference_with(&offers.available);
        for (key, wanted) in self.problem.vocabulary.terms_of(attempt.fit).flat_map(Requirements::iter) {
            offers.column(key).into_iter().for_each(|column| sold_out.intersect_with(&column.meeting(wanted)));
        }
        sold_out.ones().any(|offer| fits(&class.need, &offers.allocatable[offers.all[offer].type_index]))
    }

    /// For a pod that some size would hold, and that no rule keeps out.
    fn last_refusal(&self, seller: &Seller, class: &Class, cells: &FixedBitSet) -> Refusal {
        let market = &self.problem.market;
        let limit = |account: usize| match market.quota.account(account) {
            Some(Account::Limit { resource, .. }) => Refusal::Limit {
                resource: resource.clone(),
                limit: seller.pool.limits.get(resource).copied().unwrap_or(0),
            },
            _ => Refusal::Unavailable,
        };
        let size = match market.cheapest(cells, &class.need, &self.balances) {
            Ok(Some(size)) => size,
            Ok(None) => return Refusal::NoSingleType,
            Err(account) => return limit(account),
        };
        if !class.shape.features.is_empty() && self.is_probing(size.cell) {
            return Refusal::FeaturesUnknown;
        }
        let mut pinned = market.siblings(cells, size.cell);
        for view in class.counted_in.iter().map(|&view| &self.problem.views[view]) {
            pinned.intersect_with(view.cells(view.of_cell(size.cell)));
        }
        let floors = market.floors(size.cell);
        let found = market.variety_in(&pinned, &class.need, size, &self.balances, &floors).found;
        let short = seller.pool.min_values.iter().zip(found).find(|((_, needed), found)| found < needed);
        short.map_or(Refusal::Unavailable, |((key, &needed), found)| Refusal::MinValues {
            key: key.clone(),
            needed,
            found,
        })
    }

    /// The first key at which no node of the pool is left.
    fn unmet_label(&self, seller: &Seller, term: &Requirements) -> Option<Refusal> {
        let mut offers = seller.allowed.clone();
        let mut templates: Vec<_> = self.problem.market.templates[seller.templates.clone()].iter().collect();
        let (key, wanted) = term.iter().find(|(key, wanted)| {
            match seller.offers.column(key) {
                Some(column) => offers.intersect_with(&column.meeting(wanted)),
                None => templates.retain(|template| wanted.matches(template.label(key))),
            }
            offers.is_clear() || templates.is_empty()
        })?;
        Some(Refusal::Label { key: key.clone(), wanted: wanted.clone() })
    }

    fn too_large(&self, class: &Class, cells: &FixedBitSet) -> Option<Refusal> {
        let (market, axes) = (&self.problem.market, &self.problem.axes);
        let mut need = class.need.clone();
        class.shared_volumes.iter().for_each(|&(_, axis)| need[axis] += 1);
        let sizes = || cells.ones().flat_map(|cell| &market.front(cell).sizes);
        if sizes().any(|size| fits(&need, &size.room)) {
            return None;
        }
        let largest = |axis: usize| sizes().map(|size| size.room[axis]).max().unwrap_or(0);
        Some(match (0..need.len()).find(|&axis| need[axis] > largest(axis).max(0)) {
            None => Refusal::NoSingleType,
            Some(axis) => match axis.checked_sub(axes.resources.len()) {
                None => Refusal::TooLarge {
                    resource: axes.resources[axis].clone(),
                    needed: need[axis],
                    largest: largest(axis),
                },
                Some(driver) => Refusal::TooManyVolumes {
                    driver: axes.drivers[driver].clone(),
                    needed: need[axis],
                    most: largest(axis),
                },
            },
        })
    }
}
