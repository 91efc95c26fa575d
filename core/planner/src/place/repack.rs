//! Hands the planned nodes' pods to the bin packer, and takes its answer only if it is valid and no more expensive.

use std::collections::BTreeSet;

use fixedbitset::FixedBitSet;
use joiner_model::Price;

use super::Scope;
use super::planned_node::PlannedNode;
use super::state::{PodPlacement, SearchState, runs};
use crate::ids::{CounterId, FeasibleId, FxIndexMap, FxIndexSet};
use crate::pack::{self, Bin, BinType, Item, Job};
use crate::problem::axes::{self, Vector};
use crate::problem::market::Size;
use crate::problem::quota::Balances;
use crate::problem::rules::RuleKind;

/// Each node counts as dearer by this share of the cheapest type's price, so fewer nodes win among nearly equal plans.
const NODE_PENALTY: f64 = 0.01;

/// A node with more pods than this rarely fits into other nodes' free room, so it is not tried.
const MAX_PODS_TO_SCATTER: usize = 64;

/// Free room is looked for on only this many planned nodes, which keeps the search linear.
const MAX_TARGETS: usize = 256;

/// With more `Rule::except` counters than this, only planned nodes that have the same ones are repacked together.
const MAX_EXCEPTIONS: usize = 32;

/// All that the packer knows of a pod. Pods that agree in it are one item.
#[derive(PartialEq, Eq, Hash)]
struct ItemSpec {
    need: Vector,
    cells: FixedBitSet,
    adds_to: Vec<usize>,
    ceilings: Vec<(usize, u32)>,
}

impl SearchState<'_, '_> {
    pub(super) fn repack(&mut self, scope: Scope) {
        // A what-if can have thousands of nodes, so they are copied as little as possible.
        let mut rest = match scope.first_planned {
            0 => std::mem::take(&mut self.planned),
            first => self.planned.split_off(first),
        };
        // A node that was fixed for followers that never came may be repacked after all.
        for node in &mut rest {
            let mut rules = node.placements.iter().flat_map(|placed| &self.attempt_of(placed.feasible).node_rules);
            node.fixed = node.fixed
                && (rules.any(|rule| matches!(rule.kind, RuleKind::Join { .. })) || self.needs_features(node));
        }
        let pods: usize = rest.iter().map(|node| node.placements.len()).sum();
        for tier in &self.problem.market.tiers {
            let others = rest.extract_if(.., |node| node.fixed || !tier.contains(node.size.cell)).collect();
            let loose = std::mem::replace(&mut rest, others);
            for loose in self.by_exceptions(loose) {
                let share = loose.iter().map(|node| node.placements.len()).sum::<usize>() as f64 / pods as f64;
                let steps = pack::steps_for(pods) * share * f64::from(scope.effort) / 100.0;
                let packed = self.repacked(&loose, tier, steps as u64).unwrap_or(loose);
                self.planned.extend(packed);
            }
        }
        self.planned.append(&mut rest);
    }

    /// Jobs that each want their nodes to themselves have nothing to gain from being packed together.
    fn by_exceptions(&self, planned: Vec<PlannedNode>) -> Vec<Vec<PlannedNode>> {
        let exceptions = |node: &PlannedNode| -> BTreeSet<CounterId> {
            let rules = runs(&node.placements).flat_map(|run| &self.attempt_of(run[0].feasible).node_rules);
            rules.filter_map(|rule| rule.except).collect()
        };
        if !planned.is_empty() && FxIndexSet::from_iter(planned.iter().flat_map(exceptions)).len() <= MAX_EXCEPTIONS {
            return vec![planned];
        }
        let mut groups = FxIndexMap::<_, Vec<PlannedNode>>::default();
        for node in planned {
            groups.entry(exceptions(&node)).or_default().push(node);
        }
        groups.into_values().collect()
    }

    fn repacked(&mut self, planned: &[PlannedNode], tier: &FixedBitSet, steps: u64) -> Option<Vec<PlannedNode>> {
        let (specs, mut placements, mut start) = self.to_items(planned, tier);
        // One node may cost a little more than all that it replaces: see `NODE_PENALTY`.
        let (kinds, mut sizes) = self.shortlist(&specs, &placements, self.cost(planned).scaled(1.0 + NODE_PENALTY));
        let kind_count = kinds.len();
        let items = specs.iter().zip(&placements).enumerate().map(|(index, (spec, placements))| {
            let mut allowed = FixedBitSet::with_capacity(kind_count);
            allowed.extend((0..kind_count).filter(|&kind| kinds[kind].contains(index)));
            let (need, adds_to, ceilings) = (spec.need.clone(), spec.adds_to.clone(), spec.ceilings.clone());
            Item { need, count: placements.len() as u32, kinds: allowed, adds_to, ceilings }
        });
        let items: Vec<Item> = items.collect();
        let mut balances = self.balances.clone();
        for (node, bin) in planned.iter().zip(&mut start) {
            balances.refund(&node.size.charges);
            bin.bin_type = sizes.len();
            sizes.push((None, node.size.clone()));
        }
        let least = sizes.iter().map(|(_, size)| size.price).filter(|price| *price > Price::from_dollars(1e-4)).min();
        let per_node =
            self.problem.inputs.node_fixed_cost.dollars() + least.map_or(1e-9, |price| price.dollars() * NODE_PENALTY);
        let bin_type = |(kind, size): &(Option<usize>, Size)| BinType {
            kind: *kind,
            price: size.price.dollars() + per_node,
            room: size.room.clone(),
            charges: size.charges.clone(),
            scarce: self.problem.market.prepaid(size.cell).is_some(),
        };
        let bin_types = sizes.iter().map(bin_type).collect();

        let keeps_min_values = |bin: &Bin| {
            let cell = sizes[bin.bin_type].1.cell;
            let sample =
                || bin.items.iter().flat_map(|&(item, count)| &placements[item][..count as usize]).copied().collect();
            self.problem.market.pool_of(cell).pool.min_values.is_empty()
                || self.assemble(sample(), cell, &balances).is_some()
        };
        let seed = self.problem.inputs.seed;
        let job = Job { items, bin_types, balances: balances.clone(), accepts: &keeps_min_values, seed, steps };
        let bins = pack::improve(&job, start)?;
        drop((job, specs));

        bins.iter().for_each(|bin| balances.pay(&sizes[bin.bin_type].1.charges));
        let kept = bins.iter().filter_map(|bin| bin.bin_type.checked_sub(sizes.len() - planned.len()));
        let mut packed = Vec::from_iter(kept.map(|at| planned[at].clone()));
        let taken = rustc_hash::FxHashSet::from_iter(packed.iter().flat_map(|node| &node.placements).map(|it| it.pod));
        placements.iter_mut().for_each(|all| all.retain(|placed| !taken.contains(&placed.pod)));
        for bin in bins.iter().filter(|bin| sizes[bin.bin_type].0.is_some()) {
            let mut on_node = Vec::new();
            for &(item, count) in &bin.items {
                let rest = placements[item].len() - count as usize;
                on_node.extend(placements[item].drain(rest..).rev());
            }
            let size = &sizes[bin.bin_type].1;
            balances.refund(&size.charges);
            let node = self.assemble(on_node, size.cell, &balances)?;
            balances.pay(&node.size.charges);
            packed.push(node);
        }
        let extra = |all: &[PlannedNode]| all.len() as f64 * (per_node - self.problem.inputs.node_fixed_cost.dollars());
        let is_cheaper = self.cost(&packed).dollars() + extra(&packed) <= self.cost(planned).dollars() + extra(planned);
        is_cheaper.then(|| {
            self.balances = balances;
            packed
        })
    }

    /// The packer's items, the placements behind each, and the planned nodes as bins of those items.
    fn to_items(
        &self,
        planned: &[PlannedNode],
        tier: &FixedBitSet,
    ) -> (Vec<ItemSpec>, Vec<Vec<PodPlacement>>, Vec<Bin>) {
        let all_runs = planned.iter().flat_map(|node| runs(&node.placements));
        let feasible_sets: FxIndexSet<FeasibleId> = all_runs.map(|run| run[0].feasible).collect();
        let ceilings = |feasible: FeasibleId| {
            let rules = self.attempt_of(feasible).node_rules.iter();
            rules.filter_map(|rule| Some(((rule.counter, rule.except), rule.ceiling()?)))
        };
        // The counts that the packer must keep under a ceiling, and which of them each counter adds to.
        let capped: FxIndexSet<_> = feasible_sets.iter().flat_map(|&id| ceilings(id)).map(|(key, _)| key).collect();
        let mut of_counter = FxIndexMap::<CounterId, Vec<usize>>::default();
        capped.iter().enumerate().for_each(|(at, (counter, _))| of_counter.entry(*counter).or_default().push(at));

        let mut specs = FxIndexSet::default();
        let spec_of = feasible_sets.iter().map(|&feasible| {
            let class = self.class_of(feasible);
            let mut need = class.need.clone();
            class.shared_volumes.iter().for_each(|&(_, axis)| need[axis] += 1);
            let mut cells = &self.feasible(feasible).cells & tier;
            cells.difference_with(&self.closed);
            let cells = self.problem.market.ordinary_if_possible(&cells, &need);
            let counters = class.adds_to.iter().filter_map(|counter| of_counter.get(counter)).flatten().copied();
            let adds_to = counters.filter(|&at| !capped[at].1.is_some_and(|it| class.adds_to.contains(&it))).collect();
            let ceilings =
                ceilings(feasible).filter_map(|(it, most)| Some((capped.get_index_of(&it)?, most))).collect();
            (feasible, specs.insert_full(ItemSpec { need, cells, adds_to, ceilings }).0)
        });
        let spec_of: FxIndexMap<FeasibleId, usize> = spec_of.collect();

        let mut placements = vec![Vec::new(); specs.len()];
        let mut bin_of = |node: &PlannedNode| {
            let mut items = FxIndexMap::<usize, u32>::default();
            for run in runs(&node.placements) {
                let spec = spec_of[&run[0].feasible];
                placements[spec].extend_from_slice(run);
                *items.entry(spec).or_default() += run.len() as u32;
            }
            Bin { bin_type: 0, items: items.into_iter().collect() }
        };
        let bins = planned.iter().map(&mut bin_of).collect();
        // Placements are taken from the end. Sorting keeps those of one feasible set together on a node.
        placements.iter_mut().for_each(|all| all.sort_unstable_by_key(|it| std::cmp::Reverse((it.feasible, it.pod))));
        (specs.into_iter().collect(), placements, bins)
    }

    /// Merges cells that take the same items into kinds, and keeps the sizes of each kind that no cheaper one beats.
    /// `most` is what all the nodes cost now.
    fn shortlist(
        &self,
        specs: &[ItemSpec],
        placements: &[Vec<PodPlacement>],
        most: Price,
    ) -> (Vec<FixedBitSet>, Vec<(Option<usize>, Size)>) {
        let market = &self.problem.market;
        let mut takes = FxIndexMap::<usize, FixedBitSet>::default();
        for (index, spec) in specs.iter().enumerate() {
            for cell in spec.cells.ones() {
                takes.entry(cell).or_insert_with(|| FixedBitSet::with_capacity(specs.len())).insert(index);
            }
        }
        takes.sort_unstable_keys();
        let mut kinds = FxIndexMap::<FixedBitSet, Vec<&Size>>::default();
        for (cell, items) in takes {
            kinds
                .entry(items)
                .or_default()
                .extend(market.frontier(cell).sizes.iter().take_while(|it| it.price <= most));
        }
        let mut shortlist = Vec::new();
        for (kind, (items, sizes)) in kinds.iter_mut().enumerate() {
            let mut everything = self.problem.axes.zero();
            items.ones().for_each(|item| axes::add(&mut everything, &specs[item].need, placements[item].len() as i64));
            sizes.sort_by_key(|size| size.price);
            let first = shortlist.len();
            for &size in sizes.iter() {
                let is_beaten =
                    |(_, cheaper): &(_, Size)| cheaper.beats(size) && market.minimums(cheaper.cell).is_empty();
                if !shortlist[first..].iter().rev().any(is_beaten) {
                    shortlist.push((Some(kind), size.clone()));
                }
                if size.charges.is_empty()
                    && market.minimums(size.cell).is_empty()
                    && axes::fits(&everything, &size.room)
                {
                    break;
                }
            }
        }
        (kinds.into_keys().collect(), shortlist)
    }

    /// Moves planned nodes to pools of higher weight, where repacking may have freed room under a limit. Returns
    /// whether any moved.
    pub(super) fn promote(&mut self, scope: Scope) -> bool {
        let market = &self.problem.market;
        if self.problem.snapshot.quotas.is_empty() && market.pools.iter().all(|entry| entry.pool.limits.is_empty()) {
            return false;
        }
        // The cells in which the limits allow no size at all. With many pools at their limits, that is most of them.
        let (mut exhausted, mut any_moved) = (market.no_cells(), false);
        let is_exhausted =
            |cell, balances: &Balances| !market.frontier(cell).sizes.iter().any(|it| balances.affords(&it.charges));
        for at in scope.first_planned..self.planned.len() {
            let node = &self.planned[at];
            let heavier = market.tiers.iter().take_while(|tier| !node.fixed && !tier.contains(node.size.cell));
            let promoted = heavier.into_iter().find_map(|tier| {
                if tier.is_subset(&exhausted) {
                    return None;
                }
                let mut cells = tier.clone();
                [&self.closed, &exhausted].into_iter().for_each(|ruled_out| cells.difference_with(ruled_out));
                runs(&node.placements).for_each(|run| cells.intersect_with(&self.feasible(run[0].feasible).cells));
                let size = market.cheapest(&cells, &node.used, &self.balances);
                if size.is_err() {
                    exhausted.extend(cells.ones().filter(|&cell| is_exhausted(cell, &self.balances)));
                }
                self.assemble(node.placements.clone(), size.ok()??.cell, &self.balances)
            });
            if let Some(promoted) = promoted {
                self.balances.refund(&node.size.charges);
                self.balances.pay(&promoted.size.charges);
                (self.planned[at], any_moved) = (promoted, true);
                exhausted.clear();
            }
        }
        any_moved
    }

    /// Drops a planned node whose pods fit into the free room of others. This finds what `repack` cannot, since that
    /// treats each weight apart and leaves out fixed and specialized nodes.
    pub(super) fn merge_into_free_room(&mut self, scope: Scope) {
        let market = &self.problem.market;
        let group = |PlannedNode { size, fixed, .. }: &PlannedNode| {
            (market.pool_of(size.cell).pool.weight, *fixed, market.cells[size.cell].is_specialized)
        };
        if self.planned[scope.first_planned..].windows(2).all(|pair| group(&pair[0]) == group(&pair[1])) {
            return;
        }
        for source in (scope.first_planned..self.planned.len()).rev() {
            if self.planned[source].fixed || self.planned[source].placements.len() > MAX_PODS_TO_SCATTER {
                continue;
            }
            let mut balances = self.balances.clone();
            balances.refund(&self.planned[source].size.charges);
            let mut changed = FxIndexMap::<usize, PlannedNode>::default();
            let all_moved = self.planned[source].placements.iter().all(|&placed| {
                let others = (scope.first_planned..self.planned.len()).rev().filter(|&target| target != source);
                others.take(MAX_TARGETS).any(|target| {
                    let old = changed.get(&target).unwrap_or(&self.planned[target]);
                    let mut used = old.used.clone();
                    axes::add(&mut used, &self.class_of(placed.feasible).need, 1);
                    let is_feasible = self.feasible(placed.feasible).cells.contains(old.size.cell);
                    if !is_feasible || !axes::fits(&used, &old.size.room) {
                        return false;
                    }
                    let mut paid = balances.clone();
                    paid.refund(&old.size.charges);
                    let new =
                        self.assemble(old.placements.iter().copied().chain([placed]).collect(), old.size.cell, &paid);
                    let Some(new) = new.filter(|new| new.size.price <= old.size.price) else { return false };
                    paid.pay(&new.size.charges);
                    balances = paid;
                    changed.insert(target, PlannedNode { fixed: old.fixed, ..new });
                    true
                })
            });
            if all_moved {
                changed.into_iter().for_each(|(target, node)| self.planned[target] = node);
                self.planned.remove(source);
                self.balances = balances;
            }
        }
    }
}
