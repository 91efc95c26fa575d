//! The first pod of a group that others follow decides where they all go, so it chooses with them in mind.

use fixedbitset::FixedBitSet;

use super::board::Board;
use super::draft::Draft;
use super::gates::{ANY_NUMBER, Gate};
use super::growth::Thrift;
use super::seating::RECENT_DRAFTS;
use super::{Domains, Scope};
use crate::ids::{AttemptId, ClassId, FxIndexMap, HostId, PodId};
use crate::problem::{Problem, axes};

impl Board<'_, '_> {
    /// Seats one pod where its followers can come too, if it opens a group and there is such a place.
    pub(super) fn seat_opener(&mut self, id: AttemptId, pods: &mut Vec<PodId>, scope: Scope, domains: Domains) {
        let problem = self.problem;
        let class = &problem.classes.all[problem.classes.attempts[id].class];
        let unopened = class.marks.iter().filter(|&&counter| self.counts[counter].total == 0);
        let groups: Vec<_> =
            unopened.filter_map(|counter| Some((*counter, problem.classes.joiners.get(counter)?))).collect();
        if groups.is_empty() {
            return;
        }
        let mut ask = self.ask(id, 1, scope, domains);
        let mut cells = ask.attempt.cells.clone();
        let mut hosts = problem.hosts_for(ask.attempt.fit).clone();
        // How many pods of each class must fit on the opener's node.
        let mut together = FxIndexMap::<ClassId, u32>::default();
        for (counter, followers) in groups {
            let Some(view) = problem.counters.view(counter) else {
                for &follower in followers {
                    cells.intersect_with(&self.launchable(follower));
                    hosts.intersect_with(&self.hosts_of(follower));
                    let waiting = match problem.counters.counts_claims(counter) {
                        _ if follower == ask.attempt.class => pods.len() as u32,
                        true => problem.classes.all[follower].size,
                        false => 1,
                    };
                    together.entry(follower).and_modify(|most| *most = waiting.max(*most)).or_insert(waiting);
                }
                together.entry(ask.attempt.class).or_insert(1);
                continue;
            };
            let reach: Vec<_> = followers.iter().map(|&follower| self.launchable(follower)).collect();
            let suits = |domain| reach.iter().all(|cells| !cells.is_disjoint(problem.views[view].cells(domain)));
            let home = self.counts[counter].home.filter(|&home| suits(home));
            let is_good = |domain| suits(domain) && home.is_none_or(|home| home == domain);
            let allows = (0..problem.views[view].outside()).map(|domain| if is_good(domain) { ANY_NUMBER } else { 0 });
            ask.gates.0.push(Gate { view, allows: allows.chain([0]).collect(), daemons: None });
        }

        let mut party = problem.axes.zero();
        together.iter().for_each(|(&id, &pods)| axes::add(&mut party, &problem.classes.all[id].need, pods.into()));
        let takes_all = |&&host: &&HostId| {
            hosts.contains(host.index())
                && ask.gates.on_host(self, host) > 0
                && self.room_on(host, &ask) > 0
                && axes::fits(&party, &self.loads[host].free)
        };
        if let Some(&host) = scope.receivers.iter().find(takes_all) {
            self.note_absent_domains(&ask, scope, domains, |gates, board| gates.on_host(board, host), 1);
            return self.seat_on_host(host, id, pods, 1);
        }
        cells.difference_with(&self.closed);
        let Some(cells) = problem.market.tiers.iter().map(|tier| &cells & tier).find(|cells| !cells.is_clear()) else {
            return;
        };
        // No new node would hold them all either, and buying one for each try would never end.
        if !matches!(problem.market.cheapest(&cells, &party, &self.balances), Ok(Some(_))) {
            return;
        }
        let has_room = |&draft: &usize| {
            let Draft { cells: own, used, awaited, fixed, .. } = &self.drafts[draft];
            let mut load = party.clone();
            [used, awaited].into_iter().for_each(|taken| axes::add(&mut load, taken, 1));
            *fixed == class.clings && problem.market.holds_fairly(&(own & &cells), &load)
        };
        let shared = (scope.first_draft..self.drafts.len()).rev().take(RECENT_DRAFTS).find(has_room);
        for draft in shared.map(Some).into_iter().chain([None]).filter(|_| domains == Domains::Offered) {
            if let Some(growth) = self.growth(draft, &ask, &cells, Thrift::FairPrice) {
                return self.grow(draft, &ask, growth, pods);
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
        self.problem.classes.most_relaxed(class).for_each(|it| hosts.union_with(self.problem.hosts_for(it.fit)));
        hosts
    }
}
