//! Small changes to planned nodes, which keep each pod within its feasible set.

use joiner_model::Price;

use super::planned_node::PlannedNode;
use super::state::{PodPlacement, SearchState, runs};
use crate::problem::axes;

/// Planned nodes as they are to be, by position. The position after the last is a further node.
pub(crate) type Changes = Vec<(usize, PlannedNode)>;

impl SearchState<'_, '_> {
    /// Whether pods may pass between them: neither is fixed, and neither is preferred to the other.
    pub(super) fn are_of_one_kind(&self, a: usize, b: usize) -> bool {
        let market = &self.problem.market;
        let kind = |PlannedNode { size, .. }: &PlannedNode| {
            (market.pool_of(size.cell).pool.weight, market.cells[size.cell].is_specialized)
        };
        let (a, b) = (&self.planned[a], &self.planned[b]);
        !a.fixed && !b.fixed && kind(a) == kind(b)
    }

    /// A planned node with some pods taken off and others put on, if that costs at most `surcharge` more.
    pub(super) fn refilled(
        &self,
        at: usize,
        off: &[PodPlacement],
        on: &[PodPlacement],
        surcharge: Price,
    ) -> Option<PlannedNode> {
        let (old, mut balances) = (Some(&self.planned[at]).filter(|it| !it.fixed)?, self.balances.clone());
        balances.refund(&old.size.charges);
        let placements = old.placements.iter().filter(|it| !off.contains(it)).chain(on).copied().collect();
        let is_specialized = |node: &PlannedNode| self.problem.market.cells[node.size.cell].is_specialized;
        let new = self.assemble(placements, old.size.cell, &balances)?;
        (new.size.price <= old.size.price + surcharge && is_specialized(&new) == is_specialized(old)).then_some(new)
    }

    /// Puts a pod into the free room of `target`, or in place of a pod there that `may_return`. It costs nothing.
    pub(super) fn exchange(
        &self,
        placed: PodPlacement,
        source: usize,
        target: usize,
        may_return: &dyn Fn(&PodPlacement) -> bool,
    ) -> Option<Changes> {
        let holds = |at: usize, off: &[PodPlacement], on: &[PodPlacement]| {
            let (node, mut used) = (&self.planned[at], self.planned[at].used.clone());
            for (pods, sign) in [(off, -1), (on, 1)] {
                pods.iter().for_each(|it| axes::add(&mut used, &self.class_of(it.feasible).need, sign));
            }
            axes::fits(&used, &node.size.room)
                && on.iter().all(|it| !self.feasible(it.feasible).cells.is_disjoint(&node.cells))
        };
        let others =
            runs(&self.planned[target].placements).filter_map(|run| run.chunks(1).find(|it| may_return(&it[0])));
        let mut returns = [&[][..]].into_iter().chain(others).take_while(|_| self.are_of_one_kind(source, target));
        returns.find_map(|back| {
            (holds(target, back, &[placed]) && holds(source, &[placed], back)).then_some(())?;
            let (left, joined) = (
                self.refilled(source, &[placed], back, Price::ZERO)?,
                self.refilled(target, back, &[placed], Price::ZERO)?,
            );
            Some(vec![(source, left), (target, joined)])
        })
    }

    /// A planned node with room for `load` too.
    pub(crate) fn enlarged(&self, at: usize, load: &[i64]) -> Option<PlannedNode> {
        let (old, market, mut balances) = (&self.planned[at], &self.problem.market, self.balances.clone());
        let mut used = old.used.clone();
        axes::raise(&mut used, load);
        balances.refund(&old.size.charges);
        let size = market.size_for(&old.cells, &used, &old.minimums, &balances)?;
        let kind = |cell: usize| (market.cells[cell].is_specialized, market.prepaid(cell));
        (size.cell == old.size.cell || kind(size.cell) == kind(old.size.cell)).then(|| PlannedNode {
            used,
            size,
            ..old.clone()
        })
    }

    /// Returns false, and changes nothing, if the limits do not allow them together.
    pub(crate) fn replace_planned(&mut self, nodes: Changes) -> bool {
        let mut balances = self.balances.clone();
        nodes.iter().filter_map(|(at, _)| self.planned.get(*at)).for_each(|old| balances.refund(&old.size.charges));
        for (_, node) in &nodes {
            if !balances.affords(&node.size.charges) {
                return false;
            }
            balances.pay(&node.size.charges);
        }
        self.balances = balances;
        for (at, node) in nodes {
            match self.planned.get_mut(at) {
                Some(old) => *old = node,
                None => self.planned.push(node),
            }
        }
        true
    }
}
