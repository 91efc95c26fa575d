//! Works out why each pool has no node for a class, by applying its constraints one at a time.

use fixedbitset::FixedBitSet;
use joiner_model::{Daemon, Labels, Refusal, Requirements, Resources, Unschedulable};

use crate::ids::{ClassId, PodId};
use crate::place::state::SearchState;
use crate::problem::Problem;
use crate::problem::axes::{self, fits};
use crate::problem::classes::{Attempt, Class, untolerated};
use crate::problem::market::{PoolEntry, daemons_on};
use crate::problem::quota::Account;
use crate::problem::rules::RuleKind;

/// The domain that a pod must stay in, as labels and as cells.
type Bounds<'a> = Option<(&'a Labels, &'a FixedBitSet)>;

impl SearchState<'_, '_> {
    pub(crate) fn why_stuck(&self, pod: PodId) -> Unschedulable {
        match &self.problem.pods[pod].obstacle {
            Some(obstacle) => Unschedulable::Obstacle((**obstacle).clone()),
            None => self.diagnose_within(self.problem.classes.of(pod), None),
        }
    }

    pub(crate) fn diagnose_within(&self, class: ClassId, bounds: Bounds) -> Unschedulable {
        let attempts = self.problem.classes.most_relaxed(class);
        let cells = |attempt: &Attempt| self.problem.market.cells_for(self.problem.filters.get(attempt.filter));
        let attempts: Vec<_> = attempts.map(|attempt| (attempt, cells(attempt))).collect();
        let refusal = |entry: &PoolEntry| {
            let refusals: Vec<_> = attempts.iter().map(|(it, cells)| self.refusal(entry, it, cells, bounds)).collect();
            // Of several required terms, report one whose labels the pool has: its refusal says more.
            let telling = refusals.iter().find(|refusal| !matches!(refusal, Refusal::Label { .. }));
            telling.or(refusals.first()).cloned().unwrap_or(Refusal::NoTerm)
        };
        Unschedulable::Refused(self.problem.market.pools.iter().map(|s| (s.pool.name.clone(), refusal(s))).collect())
    }

    /// `cells` are those whose labels and taints suit the attempt.
    fn refusal(&self, entry: &PoolEntry, attempt: &Attempt, cells: &FixedBitSet, bounds: Bounds) -> Refusal {
        let class = &self.problem.classes.all[attempt.class];
        let (market, pool) = (&self.problem.market, entry.pool);
        let filter = self.problem.filters.get(attempt.filter);
        let missing_feature = || filter.features.difference(pool.features.as_ref()?).next();
        let outright = (pool.unusable.clone().map(Refusal::Unusable))
            .or_else(|| pool.replicas.map(|_| Refusal::Static))
            .or_else(|| entry.has_no_types().then_some(Refusal::NoInstanceTypes))
            .or_else(|| untolerated(filter, &pool.taints).cloned().map(Refusal::Taint))
            .or_else(|| self.problem.filters.terms_of(attempt.filter).find_map(|term| self.unmet_label(entry, term)))
            .or_else(|| missing_feature().map(|feature| Refusal::MissingFeature { feature: feature.clone() }));
        if let Some(refusal) = outright {
            return refusal;
        }

        let mut cells = market.only(cells, entry.cells.clone());
        let too_large = self.too_large(class, &cells);
        if too_large.is_some() && self.is_unavailable(entry, class, attempt) {
            return Refusal::Unavailable;
        } else if let Some(refusal) = too_large.as_ref().and_then(|_| self.daemon_too_large(entry, class, attempt)) {
            return refusal;
        } else if cells.is_clear() {
            let any_available = !self.suiting(entry, attempt).is_disjoint(&entry.offers.available);
            return if any_available { Refusal::NoSingleType } else { Refusal::Unavailable };
        }
        if let Some(refusal) = too_large {
            return refusal;
        }
        if let Some((domain, within)) = bounds {
            cells.intersect_with(within);
            if self.too_large(class, &cells).is_some() {
                let mut wanted = Requirements::from_labels(domain);
                self.problem.filters.terms_of(attempt.filter).for_each(|term| wanted.require_all(term));
                return self.unmet_label(entry, &wanted).unwrap_or(Refusal::Unavailable);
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
        self.last_refusal(entry, attempt, &cells)
    }

    /// The pool's offers, available or not, whose labels suit the attempt.
    fn suiting(&self, entry: &PoolEntry, attempt: &Attempt) -> FixedBitSet {
        let mut offers = entry.allowed.clone();
        for (key, wanted) in self.problem.filters.terms_of(attempt.filter).flat_map(Requirements::iter) {
            entry.offers.column(key).into_iter().for_each(|column| offers.intersect_with(&column.matching(wanted)));
        }
        offers
    }

    /// The DaemonSets of a node bought through `offer`, under the first of the pool's templates that suits the attempt.
    fn daemons<'a>(&'a self, entry: &'a PoolEntry, attempt: &Attempt, offer: usize) -> Vec<&'a Daemon> {
        let Problem { snapshot, market, filters, .. } = self.problem;
        let all = || filters.terms_of(attempt.filter).flat_map(Requirements::iter);
        let own = || all().filter(|(key, _)| entry.offers.column(key).is_none());
        let mut templates = market.templates[entry.templates.clone()].iter();
        let template = templates.find(|template| own().all(|(key, wanted)| wanted.matches(template.label(key))));
        template.into_iter().flat_map(|it| daemons_on(snapshot, entry.pool, &entry.offers, it, offer)).collect()
    }

    /// Whether an offer has room for the daemons, and for one pod beside them.
    fn holds(&self, entry: &PoolEntry, offer: usize, class: &Class, daemons: &[&Daemon]) -> bool {
        let (offer, mut overhead, mut need) = (&entry.offers.all[offer], Resources::default(), class.need.clone());
        daemons.iter().for_each(|daemon| overhead.add(&daemon.shape.requests));
        axes::add(&mut need, &self.problem.axes.need(&overhead), 1);
        fits(&need, &entry.offers.allocatable[offer.type_index]) && overhead.fits_in(&offer.instance_type.allocatable)
    }

    /// Whether an offering that has no capacity now would hold the pod. Such offerings are in no cell.
    fn is_unavailable(&self, entry: &PoolEntry, class: &Class, attempt: &Attempt) -> bool {
        let suiting = self.suiting(entry, attempt);
        let mut unavailable =
            suiting.difference(&entry.offers.available).filter(|&it| self.holds(entry, it, class, &[]));
        unavailable.any(|offer| self.holds(entry, offer, class, &self.daemons(entry, attempt, offer)))
    }

    /// Blames the largest DaemonSet if daemons take more than the pod does of a resource that the costliest suitable
    /// offer lacks.
    fn daemon_too_large(&self, entry: &PoolEntry, class: &Class, attempt: &Attempt) -> Option<Refusal> {
        let offer = self.suiting(entry, attempt).ones().rfind(|&offer| self.holds(entry, offer, class, &[]))?;
        let (daemons, mut all) = (self.daemons(entry, attempt, offer), class.shape.requests.clone());
        daemons.iter().for_each(|daemon| all.add(&daemon.shape.requests));
        let allocatable = &entry.offers.all[offer].instance_type.allocatable;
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
    fn last_refusal(&self, entry: &PoolEntry, attempt: &Attempt, cells: &FixedBitSet) -> Refusal {
        let (market, class) = (&self.problem.market, &self.problem.classes.all[attempt.class]);
        let limit = |account: usize| match market.quota.account(account) {
            Some(Account::Limit { resource, .. }) => Refusal::Limit {
                resource: resource.clone(),
                limit: entry.pool.limits.get(resource).copied().unwrap_or(0),
            },
            Some(Account::Quota { quota, resource }) => {
                let quota = &self.problem.snapshot.quotas[*quota];
                Refusal::Quota { quota: quota.name.clone(), resource: resource.clone(), limit: quota.limits[resource] }
            }
            Some(Account::Spot { .. }) => Refusal::MaxSpot,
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
        for view in class.views.iter().map(|&view| &self.problem.views[view]) {
            pinned.intersect_with(view.cells(view.of_cell(size.cell)));
        }
        let minimums = market.minimums(size.cell);
        let found = market.variety_in(&pinned, &class.need, size, &self.balances, &minimums).found;
        let short = entry.pool.min_values.iter().zip(found).find(|((_, needed), found)| found < needed);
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

    /// The first label in `term` that, with those before it, rules out every node of the pool.
    fn unmet_label(&self, entry: &PoolEntry, term: &Requirements) -> Option<Refusal> {
        let mut offers = entry.allowed.clone();
        let mut templates: Vec<_> = self.problem.market.templates[entry.templates.clone()].iter().collect();
        let (key, wanted) = term.iter().find(|(key, wanted)| {
            match entry.offers.column(key) {
                Some(column) => offers.intersect_with(&column.matching(wanted)),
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
        let sizes = || cells.ones().flat_map(|cell| &market.frontier(cell).sizes);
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
