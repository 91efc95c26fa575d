//! Works out why each pool has no node for a class, by applying its constraints one at a time.

use fixedbitset::FixedBitSet;
use joiner_model::{Daemon, Labels, Refusal, Requirements, Resources, Unschedulable};

use crate::ids::{ClassId, PodId};
use crate::place::board::Board;
use crate::problem::Problem;
use crate::problem::axes::{self, fits};
use crate::problem::classes::{Attempt, Class, untolerated};
use crate::problem::market::{Seller, daemons_on};
use crate::problem::quota::Account;
use crate::problem::rules::RuleKind;

/// The domain that a pod must stay in, as labels and as cells.
type Bounds<'a> = Option<(&'a Labels, &'a FixedBitSet)>;

impl Board<'_, '_> {
    pub(crate) fn why_stuck(&self, pod: PodId) -> Unschedulable {
        match &self.problem.pods[pod].obstacle {
            Some(obstacle) => Unschedulable::Obstacle((**obstacle).clone()),
            None => self.diagnose_within(self.problem.classes.of(pod), None),
        }
    }

    pub(crate) fn diagnose_within(&self, class: ClassId, bounds: Bounds) -> Unschedulable {
        let attempts = self.problem.classes.most_relaxed(class);
        let cells = |attempt: &Attempt| self.problem.market.cells_for(self.problem.vocabulary.fit(attempt.fit));
        let attempts: Vec<_> = attempts.map(|attempt| (attempt, cells(attempt))).collect();
        let refusal = |seller: &Seller| {
            let refusals: Vec<_> = attempts.iter().map(|(it, cells)| self.refusal(seller, it, cells, bounds)).collect();
            // Of several required terms, one whose labels the pool has tells the most.
            let telling = refusals.iter().find(|refusal| !matches!(refusal, Refusal::Label { .. }));
            telling.or(refusals.first()).cloned().unwrap_or(Refusal::NoTerm)
        };
        Unschedulable::Refused(self.problem.market.sellers.iter().map(|s| (s.pool.name.clone(), refusal(s))).collect())
    }

    /// `cells` are those whose labels and taints suit the attempt.
    fn refusal(&self, seller: &Seller, attempt: &Attempt, cells: &FixedBitSet, bounds: Bounds) -> Refusal {
        let class = &self.problem.classes.all[attempt.class];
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

        let mut cells = market.only(cells, seller.cells.clone());
        let too_large = self.too_large(class, &cells);
        if too_large.is_some() && self.is_sold_out(seller, class, attempt) {
            return Refusal::Unavailable;
        } else if let Some(refusal) = too_large.as_ref().and_then(|_| self.crowded_out(seller, class, attempt)) {
            return refusal;
        } else if cells.is_clear() {
            let any_available = !self.suiting(seller, attempt).is_disjoint(&seller.offers.available);
            return if any_available { Refusal::NoSingleType } else { Refusal::Unavailable };
        }
        if let Some(refusal) = too_large {
            return refusal;
        }
        if let Some((domain, fence)) = bounds {
            cells.intersect_with(fence);
            if self.too_large(class, &cells).is_some() {
                let mut within = Requirements::from_labels(domain);
                self.problem.vocabulary.terms_of(attempt.fit).for_each(|term| within.require_all(term));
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
        self.last_refusal(seller, attempt, &cells)
    }

    /// The pool's offers, available or not, whose labels suit the attempt.
    fn suiting(&self, seller: &Seller, attempt: &Attempt) -> FixedBitSet {
        let mut offers = seller.allowed.clone();
        for (key, wanted) in self.problem.vocabulary.terms_of(attempt.fit).flat_map(Requirements::iter) {
            seller.offers.column(key).into_iter().for_each(|column| offers.intersect_with(&column.meeting(wanted)));
        }
        offers
    }

    /// The DaemonSets of a node bought through `offer`, under the first of the pool's templates that suits the attempt.
    fn daemons<'a>(&'a self, seller: &'a Seller, attempt: &Attempt, offer: usize) -> Vec<&'a Daemon> {
        let Problem { snapshot, market, vocabulary, .. } = self.problem;
        let all = || vocabulary.terms_of(attempt.fit).flat_map(Requirements::iter);
        let own = || all().filter(|(key, _)| seller.offers.column(key).is_none());
        let mut templates = market.templates[seller.templates.clone()].iter();
        let template = templates.find(|template| own().all(|(key, wanted)| wanted.matches(template.label(key))));
        template.into_iter().flat_map(|it| daemons_on(snapshot, seller.pool, &seller.offers, it, offer)).collect()
    }

    /// Whether an offer has room for the daemons, and for one pod beside them.
    fn holds(&self, seller: &Seller, offer: usize, class: &Class, daemons: &[&Daemon]) -> bool {
        let (offer, mut overhead, mut need) = (&seller.offers.all[offer], Resources::default(), class.need.clone());
        daemons.iter().for_each(|daemon| overhead.add(&daemon.shape.requests));
        axes::add(&mut need, &self.problem.axes.need(&overhead), 1);
        fits(&need, &seller.offers.allocatable[offer.type_index]) && overhead.fits_in(&offer.instance_type.allocatable)
    }

    /// Whether an offering that has no capacity now would hold the pod. Such offerings are in no cell.
    fn is_sold_out(&self, seller: &Seller, class: &Class, attempt: &Attempt) -> bool {
        let suiting = self.suiting(seller, attempt);
        let mut sold_out =
            suiting.difference(&seller.offers.available).filter(|&it| self.holds(seller, it, class, &[]));
        sold_out.any(|offer| self.holds(seller, offer, class, &self.daemons(seller, attempt, offer)))
    }

    /// The DaemonSet that takes most of what the dearest suitable offer is short of, if all of them take more than the pod.
    fn crowded_out(&self, seller: &Seller, class: &Class, attempt: &Attempt) -> Option<Refusal> {
        let offer = self.suiting(seller, attempt).ones().rfind(|&offer| self.holds(seller, offer, class, &[]))?;
        let (daemons, mut all) = (self.daemons(seller, attempt, offer), class.shape.requests.clone());
        daemons.iter().for_each(|daemon| all.add(&daemon.shape.requests));
        let allocatable = &seller.offers.all[offer].instance_type.allocatable;
        all.iter().filter(|(resource, amount)| *amount > allocatable.get(resource)).find_map(|(resource, _)| {
            let takes = |daemon: &Daemon| daemon.shape.requests.get(resource);
            let daemon = daemons.iter().max_by_key(|daemon| takes(daemon))?;
            let together = daemons.iter().map(|daemon| takes(daemon)).fold(0, i64::saturating_add);
            (together > class.shape.requests.get(resource)).then(|| Refusal::DaemonTooLarge {
                daemon: format!("{}/{}", daemon.namespace, daemon.name).into(),
                resource: resource.clone(),
                takes: takes(daemon),
            })
        })
    }

    /// For a pod that some size would hold, and that no rule keeps out.
    fn last_refusal(&self, seller: &Seller, attempt: &Attempt, cells: &FixedBitSet) -> Refusal {
        let (market, class) = (&self.problem.market, &self.problem.classes.all[attempt.class]);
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
        if let Some(((key, &needed), found)) = short {
            return Refusal::MinValues { key: key.clone(), needed, found };
        }
        // The daemon pods of new nodes count for a spread only once the search has ended.
        let mut rules = attempt.domain_rules.iter().map(|(_, rule)| rule);
        match rules.find(|it| matches!(it.kind, RuleKind::Spread { .. }) && market.daemon_cells(it.counter).is_some()) {
            Some(rule) => (*rule.refusal).clone(),
            None if self.cut_short.contains(&attempt.class) => Refusal::Effort,
            None => Refusal::Unavailable,
        }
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
        let Some(axis) = (0..need.len()).find(|&axis| need[axis] > largest(axis).max(0)) else {
            return Some(Refusal::NoSingleType);
        };
        let (needed, largest) = (need[axis], largest(axis));
        Some(match axis.checked_sub(axes.resources.len()) {
            None => Refusal::TooLarge { resource: axes.resources[axis].clone(), needed, largest },
            Some(driver) => Refusal::TooManyVolumes { driver: axes.drivers[driver].clone(), needed, most: largest },
        })
    }
}
