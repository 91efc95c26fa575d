//! How many more pods each rule lets into a node or a domain.

use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use super::state::SearchState;
use super::{Domains, Scope};
use crate::ids::{CounterId, HostId, ViewId};
use crate::problem::classes::Attempt;
use crate::problem::counters::NodeCounts;
use crate::problem::rules::{Rule, RuleKind};

pub(super) const ANY_NUMBER: u32 = u32::MAX;

/// What one rule allows in each domain of its view, and last on nodes that are in none.
pub(crate) struct Cap {
    pub(super) view: ViewId,
    pub(super) allows: SmallVec<[u32; 8]>,
    /// The cells whose own daemon pods change the answer, and what they allow.
    pub(super) daemons: Option<(FixedBitSet, u32)>,
}

impl Cap {
    fn in_cell(&self, state: &SearchState, cell: usize) -> u32 {
        match &self.daemons {
            Some((cells, allows)) if cells.contains(cell) => *allows,
            _ => self.allows[state.problem.views[self.view].of_cell(cell)],
        }
    }
}

#[derive(Default)]
pub(super) struct Caps(pub(super) SmallVec<[Cap; 2]>);

impl SearchState<'_, '_> {
    pub(super) fn caps(&self, attempt: &Attempt, scope: Scope, domains: Domains) -> Caps {
        Caps(attempt.domain_rules.iter().map(|(view, rule)| self.cap(*view, rule, scope.is_move, domains)).collect())
    }

    pub(super) fn cap(&self, view: ViewId, rule: &Rule, is_move: bool, domains: Domains) -> Cap {
        let count = &self.counts[rule.counter];
        let counts = count.domains.iter().copied();
        let mut allows: SmallVec<_> = match &rule.kind {
            RuleKind::Avoid => {
                let exempt = |domain: usize| rule.except.map_or(0, |except| self.counts[except].domains[domain]);
                counts.enumerate().map(|(domain, pods)| avoiding(rule, pods - exempt(domain))).collect()
            }
            // While its partners still run in their old domain, a moved pod can bind nowhere else.
            RuleKind::Join { .. } if self.may_start(rule) => {
                let origin = count.origin.filter(|_| is_move && rule.hard);
                (0..count.domains.len())
                    .map(|domain| all_or_none(origin.is_none_or(|origin| origin == domain)))
                    .collect()
            }
            RuleKind::Join { .. } => counts.map(|pods| all_or_none(pods > 0)).collect(),
            RuleKind::Spread { max_skew, min_domains, .. } => {
                let present = (domains == Domains::Present && rule.hard).then(|| self.present_domains(view));
                let counted = |domain: usize| {
                    present.as_ref().is_none_or(|present| present.contains(domain))
                        && (rule.hard || !self.unreachable.contains(&(rule.counter, domain)))
                };
                let lowest =
                    Lowest::of(counts.clone().enumerate().filter(|(domain, _)| counted(*domain)), *min_domains);
                // A domain that gets its first node is the emptiest.
                let lowest_for = |domain| if counted(domain) { &lowest } else { &Lowest::ZERO };
                let allows = |(domain, pods)| lowest_for(domain).allows(rule, *max_skew, domain, pods);
                counts.enumerate().map(allows).collect()
            }
        };
        // A soft spread that can reach none of its domains must not cost the pods their other preferences.
        let is_void = !rule.hard
            && matches!(rule.kind, RuleKind::Spread { .. })
            && (0..allows.len()).all(|domain| self.unreachable.contains(&(rule.counter, domain)));
        if is_void {
            allows.fill(ANY_NUMBER);
        }
        allows.push(all_or_none(is_void || matches!(rule.kind, RuleKind::Avoid)));
        let mut cap = Cap { view, allows, daemons: None };
        if is_move {
            self.add_draining_daemons_to_cap(&mut cap, rule);
        }
        self.add_daemons_to_cap(&mut cap, rule);
        cap
    }

    /// The cells in which one rule allows a new node for the pod.
    pub(crate) fn cells_allowed_by(&self, view: Option<ViewId>, rule: &Rule, cells: &FixedBitSet) -> FixedBitSet {
        match view {
            Some(view) => {
                Caps([self.cap(view, rule, false, Domains::Offered)].into_iter().collect()).open_cells(self, cells)
            }
            None => {
                let mut cells = cells.clone();
                if self.new_node_allowance(std::slice::from_ref(rule), &NodeCounts::default(), &mut cells) == 0 {
                    cells.clear();
                }
                cells
            }
        }
    }

    /// Whether a pod with affinity to its own kind is the first of them, and so may go anywhere.
    fn may_start(&self, rule: &Rule) -> bool {
        let is_unused =
            |&peer: &CounterId| self.counts[peer].total == 0 && self.problem.market.daemon_cells(peer).is_none();
        rule.own && matches!(&rule.kind, RuleKind::Join { peers } if peers.iter().all(is_unused))
    }

    /// What per-node rules allow on a node with these counters.
    pub(super) fn node_allowance(&self, rules: &[Rule], counts: &NodeCounts) -> u32 {
        rules.iter().map(|rule| self.allowance(rule, rule.pods(counts))).min().unwrap_or(ANY_NUMBER)
    }

    /// The same on a new node, where daemons count too. Narrows `cells` to those whose daemons suit the rules.
    pub(super) fn new_node_allowance(&self, rules: &[Rule], counts: &NodeCounts, cells: &mut FixedBitSet) -> u32 {
        let market = &self.problem.market;
        let allowance = |rule: &Rule| {
            let pods = rule.pods(counts);
            match (&rule.kind, &market.daemon_cells_of(rule)) {
                (RuleKind::Join { .. }, Some(with_daemon)) if pods == 0 => {
                    cells.intersect_with(with_daemon);
                    ANY_NUMBER
                }
                (RuleKind::Avoid, Some(with_daemon)) => {
                    cells.difference_with(with_daemon);
                    self.allowance(rule, pods)
                }
                (RuleKind::Spread { .. }, Some(with_daemon)) => {
                    let too_many = |&cell: &usize| rule.pods(&market.cells[cell].daemons) > rule.daemons.most;
                    with_daemon.ones().filter(too_many).for_each(|cell| cells.remove(cell));
                    self.allowance(rule, pods + rule.daemons.most)
                }
                _ => self.allowance(rule, pods),
            }
        };
        rules.iter().map(allowance).min().unwrap_or(ANY_NUMBER)
    }

    fn allowance(&self, rule: &Rule, pods: u32) -> u32 {
        match rule.kind {
            RuleKind::Avoid => avoiding(rule, pods),
            RuleKind::Join { .. } => all_or_none(pods > 0 || self.may_start(rule)),
            // Another node can always be launched, so the emptiest has only daemon pods.
            RuleKind::Spread { max_skew, .. } => Lowest::ZERO.allows(rule, max_skew + rule.daemons.least, 0, pods),
        }
    }
}

impl Caps {
    pub(super) fn on_host(&self, state: &SearchState, host: HostId) -> u32 {
        self.0.iter().map(|cap| cap.allows[state.problem.views[cap.view].of_host(host)]).min().unwrap_or(ANY_NUMBER)
    }

    pub(super) fn in_cell(&self, state: &SearchState, cell: usize) -> u32 {
        self.0.iter().map(|cap| cap.in_cell(state, cell)).min().unwrap_or(ANY_NUMBER)
    }

    pub(super) fn open_cells(&self, state: &SearchState, cells: &FixedBitSet) -> FixedBitSet {
        let mut open = cells.clone();
        for cap in &self.0 {
            if cap.daemons.is_some() {
                cells.ones().filter(|&cell| cap.in_cell(state, cell) == 0).for_each(|cell| open.remove(cell));
                continue;
            }
            let full = cap.allows.iter().enumerate().filter(|(_, allows)| **allows == 0);
            full.for_each(|(domain, _)| open.difference_with(state.problem.views[cap.view].cells(domain)));
        }
        open
    }

    /// Those of `cells` that lie in each spread's emptiest domains; `None` if that is all of them.
    pub(super) fn emptiest_cells(
        &self,
        state: &SearchState,
        attempt: &Attempt,
        cells: &FixedBitSet,
    ) -> Option<FixedBitSet> {
        let mut emptiest = None;
        for (Cap { view, allows, .. }, (_, rule)) in self.0.iter().zip(&attempt.domain_rules) {
            if matches!(rule.kind, RuleKind::Spread { max_skew: 2.., .. }) {
                let counts = &state.counts[rule.counter].domains;
                let is_reachable = |domain| !state.unreachable.contains(&(rule.counter, domain));
                let open = || (0..counts.len()).filter(|&domain| allows[domain] > 0 && is_reachable(domain));
                let fewest = open().map(|domain| counts[domain]).min();
                for domain in open().filter(|&domain| Some(counts[domain]) > fewest) {
                    let left = emptiest.get_or_insert_with(|| cells.clone());
                    left.difference_with(state.problem.views[*view].cells(domain));
                }
            }
        }
        emptiest
    }
}

/// The two lowest counts of a spread. Filling the lowest domain raises the minimum only as far as the second.
pub(super) struct Lowest {
    domain: Option<usize>,
    first: u32,
    second: u32,
}

impl Lowest {
    const ZERO: Self = Self { domain: None, first: 0, second: 0 };

    pub(super) fn of(counts: impl Iterator<Item = (usize, u32)>, min_domains: u32) -> Self {
        let (mut lowest, mut domains) = (Self { domain: None, first: ANY_NUMBER, second: ANY_NUMBER }, 0);
        for (domain, pods) in counts {
            domains += 1;
            if pods < lowest.first {
                lowest = Self { domain: Some(domain), first: pods, second: lowest.first };
            } else {
                lowest.second = lowest.second.min(pods);
            }
        }
        if domains < min_domains.max(1) { Self::ZERO } else { lowest }
    }

    pub(super) fn allows(&self, rule: &Rule, max_skew: u32, domain: usize, pods: u32) -> u32 {
        let elsewhere = if self.domain == Some(domain) { self.second } else { self.first };
        let most = elsewhere.saturating_add(max_skew);
        if rule.own { most.saturating_sub(pods) } else { all_or_none(pods <= most) }
    }
}

fn avoiding(rule: &Rule, pods: u32) -> u32 {
    match (pods, rule.own) {
        (0, true) => 1,
        (0, false) => ANY_NUMBER,
        _ => 0,
    }
}

fn all_or_none(allowed: bool) -> u32 {
    if allowed { ANY_NUMBER } else { 0 }
}
