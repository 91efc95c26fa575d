//! Pod affinity. A *follower* must be near its *partners*, so the first partner to be placed decides where all of them
//! go. It has to choose a node or a domain that suits the followers too.

use fixedbitset::FixedBitSet;

use super::caps::{ANY_NUMBER, Cap};
use super::first_fit::RECENT_NODES;
use super::growth::Pricing;
use super::planned_node::PlannedNode;
use super::state::SearchState;
use super::{Domains, Scope};
use crate::ids::{AttemptId, ClassId, FxIndexMap, HostId, PodId};
use crate::problem::{Problem, axes};

impl SearchState<'_, '_> {
    /// If the class has followers and no partner is placed yet, places one pod where they can come too.
    pub(super) fn place_first_partner(&mut self, id: AttemptId, pods: &mut Vec<PodId>, scope: Scope, domains: Domains) {
        let problem = self.problem;
        let class = &problem.classes.all[problem.classes.attempts[id].class];
        let unstarted = class.adds_to.iter().filter(|&&counter| self.counts[counter].total == 0);
        let groups: Vec<_> =
            unstarted.filter_map(|counter| Some((*counter, problem.classes.followers.get(counter)?))).collect();
        if groups.is_empty() {
            return;
        }
        let mut query = self.query(id, 1, scope, domains);
        let mut cells = query.attempt.cells.clone();
        let mut hosts = problem.hosts_for(query.attempt.filter).clone();
        // How many pods of each class must fit on the first partner's node.
        let mut together = FxIndexMap::<ClassId, u32>::default();
        for (counter, followers) in groups {
            let Some(view) = problem.counters.view(counter) else {
                for &follower in followers {
                    cells.intersect_with(&self.launchable(follower));
                    hosts.intersect_with(&self.hosts_of(follower));
                    let waiting = match problem.counters.counts_claims(counter) {
                        _ if follower == query.attempt.class => pods.len() as u32,
                        true => problem.classes.all[follower].size,
                        false => 1,
                    };
                    together.entry(follower).and_modify(|most| *most = waiting.max(*most)).or_insert(waiting);
                }
                together.entry(query.attempt.class).or_insert(1);
                continue;
            };
            let reach: Vec<_> = followers.iter().map(|&follower| self.launchable(follower)).collect();
            let suits = |domain| reach.iter().all(|cells| !cells.is_disjoint(problem.views[view].cells(domain)));
            let origin = self.counts[counter].origin.filter(|&origin| suits(origin));
            let is_good = |domain| suits(domain) && origin.is_none_or(|origin| origin == domain);
            let allows = (0..problem.views[view].outside()).map(|domain| if is_good(domain) { ANY_NUMBER } else { 0 });
            query.caps.0.push(Cap { view, allows: allows.chain([0]).collect(), daemons: None });
        }

        let mut group_need = problem.axes.zero();
        together.iter().for_each(|(&id, &pods)| axes::add(&mut group_need, &problem.classes.all[id].need, pods.into()));
        let takes_all = |&&host: &&HostId| {
            hosts.contains(host.index())
                && query.caps.on_host(self, host) > 0
                && self.room_on(host, &query) > 0
                && axes::fits(&group_need, &self.loads[host].free)
        };
        if let Some(&host) = scope.receivers.iter().find(takes_all) {
            self.note_absent_domains(&query, scope, domains, |caps, state| caps.on_host(state, host), 1);
            return self.place_on_host(host, id, pods, 1);
        }
        cells.difference_with(&self.closed);
        let Some(cells) = problem.market.tiers.iter().map(|tier| &cells & tier).find(|cells| !cells.is_clear()) else {
            return;
        };
        // No new node holds the whole group either. Without this check, every round would launch another.
        if !matches!(problem.market.cheapest(&cells, &group_need, &self.balances), Ok(Some(_))) {
            return;
        }
        let has_room = |&node: &usize| {
            let PlannedNode { cells: own, used, reserved, fixed, .. } = &self.planned[node];
            let mut load = group_need.clone();
            [used, reserved].into_iter().for_each(|taken| axes::add(&mut load, taken, 1));
            *fixed == class.fixed && problem.market.holds_fairly(&(own & &cells), &load)
        };
        let shared = (scope.first_planned..self.planned.len()).rev().take(RECENT_NODES).find(has_room);
        for node in shared.map(Some).into_iter().chain([None]).filter(|_| domains == Domains::Offered) {
            if let Some(growth) = self.growth(node, &query, &cells, Pricing::FairPrice) {
                return self.grow(node, &query, growth, pods);
            }
        }
    }

    /// The cells that have a size for one pod of a class.
    pub(super) fn launchable(&self, class: ClassId) -> FixedBitSet {
        let Problem { market, classes, .. } = self.problem;
        let mut cells = market.no_cells();
        let allowed = classes.most_relaxed(class).flat_map(|attempt| attempt.cells.ones());
        cells.extend(allowed.filter(|&cell| market.holds(cell, &classes.all[class].need)));
        cells
    }

    /// The hosts whose labels and taints suit a class.
    pub(super) fn hosts_of(&self, class: ClassId) -> FixedBitSet {
        let mut hosts = FixedBitSet::with_capacity(self.problem.hosts.len());
        self.problem.classes.most_relaxed(class).for_each(|it| hosts.union_with(self.problem.hosts_for(it.filter)));
        hosts
    }
}
