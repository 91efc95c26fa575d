//! Sets of nodes that can exchange pods. A search never needs to look outside one.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;

use super::Search;
use crate::ids::HostId;

/// Its members are hosts, then node filters, then pools.
struct UnionFind(Vec<usize>);

impl UnionFind {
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
        let problem = self.state.problem;
        let (hosts, filter_count) = (problem.hosts.len(), problem.filters.all.len());
        let mut sets = UnionFind((0..hosts + filter_count + problem.market.pools.len()).collect());
        let mut seen = FixedBitSet::with_capacity(filter_count);
        for host in self.hosts() {
            let classes: FxHashSet<_> = self.infos[host].movable.iter().map(|&pod| problem.classes.of(pod)).collect();
            for attempt in classes.into_iter().flat_map(|class| problem.classes.most_relaxed(class)) {
                let filter = hosts + attempt.filter.index();
                sets.join(host.index(), filter);
                if !seen.put(attempt.filter.index()) {
                    problem.hosts_for(attempt.filter).ones().for_each(|other| sets.join(other, filter));
                    let pools = attempt.cells.ones().map(|cell| problem.market.template_of(cell).pool);
                    pools.for_each(|pool| sets.join(hosts + filter_count + pool, filter));
                }
            }
        }
        let mut groups = BTreeMap::<usize, Vec<HostId>>::new();
        self.hosts().for_each(|host| groups.entry(sets.root(host.index())).or_default().push(host));
        groups.into_values().map(|group| self.fullest_first(group)).collect()
    }

    pub(super) fn fullest_first(&self, mut hosts: Vec<HostId>) -> Vec<HostId> {
        hosts.sort_by(|&a, &b| self.infos[b].efficiency.total_cmp(&self.infos[a].efficiency).then(a.cmp(&b)));
        hosts
    }
}
