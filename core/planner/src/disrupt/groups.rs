//! Sets of nodes that can exchange pods. A search never needs to look outside one.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;

use super::Search;
use crate::ids::HostId;

/// Union-find over hosts, then classes, then pools.
struct Links(Vec<usize>);

impl Links {
    fn root(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        self.0[a.max(b)] = a.min(b);
    }
}

impl Search<'_, '_> {
    /// Two nodes are in one group if a pod of one could run on the other, or pods of both on a new node of one pool.
    /// Each group comes fullest first, the order in which its nodes are offered pods.
    pub(super) fn groups(&self) -> Vec<Vec<HostId>> {
        let problem = self.board.problem;
        let (hosts, fits) = (problem.hosts.len(), problem.vocabulary.fits.len());
        let mut links = Links((0..hosts + fits + problem.market.sellers.len()).collect());
        let mut linked = FixedBitSet::with_capacity(fits);
        for host in self.hosts() {
            let classes: FxHashSet<_> =
                self.subjects[host].movable.iter().map(|&pod| problem.classes.of(pod)).collect();
            for attempt in classes.into_iter().flat_map(|class| problem.classes.most_relaxed(class)) {
                let fit = hosts + attempt.fit.index();
                links.join(host.index(), fit);
                if !linked.put(attempt.fit.index()) {
                    problem.hosts_for(attempt.fit).ones().for_each(|other| links.join(other, fit));
                    let pools = attempt.cells.ones().map(|cell| problem.market.template_of(cell).pool);
                    pools.for_each(|pool| links.join(hosts + fits + pool, fit));
                }
            }
        }
        let mut groups = BTreeMap::<usize, Vec<HostId>>::new();
        self.hosts().for_each(|host| groups.entry(links.root(host.index())).or_default().push(host));
        groups.into_values().map(|group| self.fullest_first(group)).collect()
    }

    pub(super) fn fullest_first(&self, mut hosts: Vec<HostId>) -> Vec<HostId> {
        hosts.sort_by(|&a, &b| self.subjects[b].efficiency.total_cmp(&self.subjects[a].efficiency).then(a.cmp(&b)));
        hosts
    }
}
