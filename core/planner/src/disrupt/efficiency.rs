//! How well each node is used. This only orders the search: every move is judged by a real what-if.

use fixedbitset::FixedBitSet;

use super::Search;
use crate::ids::{ClassId, FxIndexMap, PodId};
use crate::pack::unit_rates;
use crate::problem::axes::{self, Vector};

impl Search<'_, '_> {
    /// Works out each class's ideal cost, at the unit prices of the offerings it may use, and each node's efficiency.
    pub(super) fn rate_nodes(&mut self) {
        let problem = self.state.problem;
        let mut counts = vec![0; problem.classes.all.len()];
        self.infos.iter().flat_map(|info| &info.movable).for_each(|&pod| counts[problem.classes.of(pod)] += 1);

        // Pods that need other resources or offerings, such as GPUs, get unit prices of their own.
        let mut markets = FxIndexMap::<(FixedBitSet, Vec<bool>), (Vector, Vec<ClassId>)>::default();
        for (index, class) in problem.classes.all.iter().enumerate().filter(|(index, _)| counts[*index] > 0) {
            let attempts = class.levels.iter().flatten().map(|&attempt| &problem.classes.attempts[attempt]);
            let tiers = attempts.flat_map(|attempt| problem.market.tiers.iter().map(|tier| tier & &attempt.cells));
            let cells = tiers.into_iter().find(|cells| !cells.is_clear()).unwrap_or_default();
            let uses = class.need.iter().map(|&need| need > 0).collect();
            let (demand, classes) = markets.entry((cells, uses)).or_insert_with(|| (problem.axes.zero(), Vec::new()));
            axes::add(demand, &class.need, counts[index]);
            classes.push(ClassId::at(index));
        }
        self.ideal_costs = vec![None; counts.len()];
        for ((cells, _), (demand, classes)) in markets.iter().filter(|((cells, _), _)| !cells.is_clear()) {
            let plentiful = cells.ones().filter(|&cell| problem.market.prepaid(cell).is_none());
            let sizes = plentiful.flat_map(|cell| &problem.market.frontier(cell).sizes);
            let rates = unit_rates(sizes.map(|size| (size.price.dollars(), &size.room)), demand);
            for &class in classes {
                self.ideal_costs[class] =
                    Some(problem.classes.all[class].need.iter().zip(&rates).map(|(&n, rate)| n as f64 * rate).sum());
            }
        }
        for host in self.hosts() {
            let covered = self.covered - self.state.coverage_of(&[host], self.state.planned.len()).covered;
            let price = self.node(host).price.map(|price| (price - covered).dollars()).filter(|&price| price > 1e-6);
            let is_candidate = self.infos[host].eligibility.as_ref().is_some_and(|eligibility| eligibility.may_move());
            if let Some(price) = price.filter(|_| is_candidate) {
                self.infos[host].efficiency = self.ideal_cost(self.infos[host].movable.iter().copied()) / price;
            }
        }
    }

    /// What the pods would cost an hour on perfectly packed nodes. A pod that no pool can launch for counts as free.
    pub(super) fn ideal_cost(&self, pods: impl Iterator<Item = PodId>) -> f64 {
        pods.filter_map(|pod| self.ideal_costs[self.state.problem.classes.of(pod)]).sum()
    }
}
