//! Hands the drafts' pods to the packer, and takes its answer only if it checks out and is cheaper.

use std::collections::BTreeSet;

use fixedbitset::FixedBitSet;
use joiner_model::Price;

use super::Scope;
use super::board::{Board, Seat, runs};
use super::draft::Draft;
use crate::ids::{BerthId, CounterId, FxIndexMap, FxIndexSet};
use crate::pack::{self, Bin, Container, Item, Job};
use crate::problem::axes::{self, Vector};
use crate::problem::market::Size;
use crate::problem::quota::Balances;
use crate::problem::rules::RuleKind;

/// Moving a larger draft's pods into other nodes' spare room does not succeed often enough to try.
const MOST_PODS_TO_SCATTER: usize = 64;

/// Spare room is looked for in this many drafts, which keeps the search linear.
const MOST_TARGETS: usize = 256;

/// With more rules than this that spare some pods, drafts are repacked only with those that have the same.
const MOST_EXCEPTIONS: usize = 32;

/// Seats that the packer cannot tell apart.
#[derive(PartialEq, Eq, Hash)]
struct Sort {
    need: Vector,
    cells: FixedBitSet,
    marks: Vec<usize>,
    ceilings: Vec<(usize, u32)>,
}

impl Board<'_, '_> {
    pub(super) fn repack(&mut self, scope: Scope) {
        let mut rest = self.drafts.split_off(scope.first_draft);
        // Pods that might have been followed, and were not, are free to move.
        for draft in &mut rest {
            let mut rules = draft.seats.iter().flat_map(|seat| &self.attempt_of(seat.berth).node_rules);
            draft.fixed = draft.fixed
                && (rules.any(|rule| matches!(rule.kind, RuleKind::Join { .. })) || self.needs_features(draft));
        }
        let pods: usize = rest.iter().map(|draft| draft.seats.len()).sum();
        for tier in &self.problem.market.tiers {
            let loose: Vec<Draft> =
                rest.extract_if(.., |draft| !draft.fixed && tier.contains(draft.size.cell)).collect();
            for loose in self.by_exceptions(loose) {
                let share = loose.iter().map(|draft| draft.seats.len()).sum::<usize>() as f64 / pods as f64;
                let steps = pack::steps_for(pods) * share * f64::from(scope.effort) / 100.0;
                let packed = self.repacked(&loose, tier, steps as u64).unwrap_or(loose);
                self.drafts.extend(packed);
            }
        }
        self.drafts.append(&mut rest);
    }

    /// Jobs that each want their nodes to themselves have nothing to gain from being packed together.
    fn by_exceptions(&self, drafts: Vec<Draft>) -> Vec<Vec<Draft>> {
        let exceptions = |draft: &Draft| -> BTreeSet<CounterId> {
            runs(&draft.seats)
                .flat_map(|run| &self.attempt_of(run[0].berth).node_rules)
                .filter_map(|rule| rule.except)
                .collect()
        };
        let are_many = FxIndexSet::from_iter(drafts.iter().flat_map(exceptions)).len() > MOST_EXCEPTIONS;
        let mut groups = FxIndexMap::<_, Vec<Draft>>::default();
        for draft in drafts {
            groups.entry(are_many.then(|| exceptions(&draft))).or_default().push(draft);
        }
        groups.into_values().collect()
    }

    fn repacked(&mut self, drafts: &[Draft], tier: &FixedBitSet, steps: u64) -> Option<Vec<Draft>> {
        let (sorts, mut seats, mut start) = self.sort_seats(drafts, tier);
        let (kinds, mut sizes) = self.shortlist(&sorts, &seats);
        let kind_count = kinds.len();
        let items = sorts.iter().zip(&seats).enumerate().map(|(index, (sort, seats))| {
            let mut allowed = FixedBitSet::with_capacity(kind_count);
            allowed.extend((0..kind_count).filter(|&kind| kinds[kind].contains(index)));
            let (need, marks, ceilings) = (sort.need.clone(), sort.marks.clone(), sort.ceilings.clone());
            Item { need, count: seats.len() as u32, kinds: allowed, marks, ceilings }
        });
        let items: Vec<Item> = items.collect();
        let mut balances = self.balances.clone();
        for (draft, bin) in drafts.iter().zip(&mut start) {
            balances.refund(&draft.size.charges);
            bin.container = sizes.len();
            sizes.push((None, draft.size.clone()));
        }
        // The small extra makes fewer nodes win among plans of nearly equal price.
        let least = sizes.iter().map(|(_, size)| size.price).filter(|price| *price > Price::from_dollars(1e-4)).min();
        let per_node =
            self.problem.inputs.node_fixed_cost.dollars() + least.map_or(1e-9, |price| price.dollars() / 100.0);
        let container = |(kind, size): &(Option<usize>, Size)| Container {
            kind: *kind,
            price: size.price.dollars() + per_node,
            room: size.room.clone(),
            charges: size.charges.clone(),
            scarce: self.problem.market.reservation(size.cell).is_some(),
        };
        let containers = sizes.iter().map(container).collect();

        let keeps_min_values = |bin: &Bin| {
            let cell = sizes[bin.container].1.cell;
            let sample =
                || bin.items.iter().flat_map(|&(item, count)| &seats[item][..count as usize]).copied().collect();
            self.problem.market.pool_of(cell).pool.min_values.is_empty()
                || self.assemble(sample(), cell, &balances).is_some()
        };
        let seed = self.problem.inputs.seed;
        let job = Job { items, containers, balances: balances.clone(), accepts: &keeps_min_values, seed, steps };
        let bins = pack::improve(&job, start)?;

        bins.iter().for_each(|bin| balances.pay(&sizes[bin.container].1.charges));
        let mut packed = Vec::with_capacity(bins.len());
        for bin in &bins {
            if let Some(kept) = bin.container.checked_sub(sizes.len() - drafts.len()).map(|kept| &drafts[kept]) {
                let taken = rustc_hash::FxHashSet::from_iter(kept.seats.iter().map(|seat| seat.pod));
                bin.items.iter().for_each(|&(item, _)| seats[item].retain(|seat| !taken.contains(&seat.pod)));
                packed.push(kept.clone());
            }
        }
        for bin in bins.iter().filter(|bin| sizes[bin.container].0.is_some()) {
            let mut on_node = Vec::new();
            for &(item, count) in &bin.items {
                let rest = seats[item].len() - count as usize;
                on_node.extend(seats[item].drain(rest..).rev());
            }
            let size = &sizes[bin.container].1;
            balances.refund(&size.charges);
            let draft = self.assemble(on_node, size.cell, &balances)?;
            balances.pay(&draft.size.charges);
            packed.push(draft);
        }
        let extra = |drafts: &[Draft]| drafts.len() as f64 * (per_node - self.problem.inputs.node_fixed_cost.dollars());
        let is_cheaper = self.cost(&packed).dollars() + extra(&packed) <= self.cost(drafts).dollars() + extra(drafts);
        is_cheaper.then(|| {
            self.balances = balances;
            packed
        })
    }

    /// The packer's items, the seats behind each, and the drafts as bins of those items.
    fn sort_seats(&self, drafts: &[Draft], tier: &FixedBitSet) -> (Vec<Sort>, Vec<Vec<Seat>>, Vec<Bin>) {
        let all_runs = drafts.iter().flat_map(|draft| runs(&draft.seats));
        let berths: FxIndexSet<BerthId> = all_runs.map(|run| run[0].berth).collect();
        let ceilings = |berth: BerthId| {
            let rules = self.attempt_of(berth).node_rules.iter();
            rules.filter_map(|rule| Some(((rule.counter, rule.except), rule.ceiling()?)))
        };
        // The counts that the packer must keep under a ceiling, and which of them each counter adds to.
        let capped: FxIndexSet<_> = berths.iter().flat_map(|&b| ceilings(b)).map(|(tally, _)| tally).collect();
        let mut of_counter = FxIndexMap::<CounterId, Vec<usize>>::default();
        capped.iter().enumerate().for_each(|(at, (counter, _))| of_counter.entry(*counter).or_default().push(at));

        let mut sorts = FxIndexSet::default();
        let sort_of_berth = berths.iter().map(|&berth| {
            let class = self.class_of(berth);
            let mut need = class.need.clone();
            class.shared_volumes.iter().for_each(|&(_, axis)| need[axis] += 1);
            let mut cells = &self.berth(berth).cells & tier;
            cells.difference_with(&self.closed);
            let cells = self.problem.market.ordinary_if_possible(&cells, &need);
            let tallies = class.marks.iter().filter_map(|counter| of_counter.get(counter)).flatten().copied();
            let marks = tallies.filter(|&at| !capped[at].1.is_some_and(|it| class.marks.contains(&it))).collect();
            let ceilings = ceilings(berth).filter_map(|(it, most)| Some((capped.get_index_of(&it)?, most))).collect();
            (berth, sorts.insert_full(Sort { need, cells, marks, ceilings }).0)
        });
        let sort_of_berth: FxIndexMap<BerthId, usize> = sort_of_berth.collect();

        let mut seats = vec![Vec::new(); sorts.len()];
        let mut bin_of = |draft: &Draft| {
            let mut items = FxIndexMap::<usize, u32>::default();
            for run in runs(&draft.seats) {
                let sort = sort_of_berth[&run[0].berth];
                seats[sort].extend_from_slice(run);
                *items.entry(sort).or_default() += run.len() as u32;
            }
            Bin { container: 0, items: items.into_iter().collect() }
        };
        let bins = drafts.iter().map(&mut bin_of).collect();
        // Seats are dealt from the end, and a berth's should lie together on a node.
        seats.iter_mut().for_each(|seats| seats.sort_unstable_by_key(|seat| std::cmp::Reverse((seat.berth, seat.pod))));
        (sorts.into_iter().collect(), seats, bins)
    }

    /// Merges cells that take the same items into kinds, and keeps the sizes of each that are worth a look.
    fn shortlist(&self, sorts: &[Sort], seats: &[Vec<Seat>]) -> (Vec<FixedBitSet>, Vec<(Option<usize>, Size)>) {
        let market = &self.problem.market;
        let mut takes = FxIndexMap::<usize, FixedBitSet>::default();
        for (index, sort) in sorts.iter().enumerate() {
            for cell in sort.cells.ones() {
                takes.entry(cell).or_insert_with(|| FixedBitSet::with_capacity(sorts.len())).insert(index);
            }
        }
        takes.sort_unstable_keys();
        let mut kinds = FxIndexMap::<FixedBitSet, Vec<&Size>>::default();
        for (cell, items) in takes {
            kinds.entry(items).or_default().extend(&market.front(cell).sizes);
        }
        let mut shortlist = Vec::new();
        for (kind, (items, sizes)) in kinds.iter_mut().enumerate() {
            let mut everything = self.problem.axes.zero();
            items.ones().for_each(|item| axes::add(&mut everything, &sorts[item].need, seats[item].len() as i64));
            sizes.sort_by_key(|size| size.price);
            let first = shortlist.len();
            for &size in sizes.iter() {
                let is_beaten =
                    |(_, cheaper): &(_, Size)| cheaper.beats(size) && market.floors(cheaper.cell).is_empty();
                if !shortlist[first..].iter().rev().any(is_beaten) {
                    shortlist.push((Some(kind), size.clone()));
                }
                if size.charges.is_empty() && market.floors(size.cell).is_empty() && axes::fits(&everything, &size.room)
                {
                    break;
                }
            }
        }
        (kinds.into_keys().collect(), shortlist)
    }

    /// Moves drafts to heavier pools, whose limits a tighter packing may have left room under. Returns whether any moved.
    pub(super) fn promote(&mut self, scope: Scope) -> bool {
        let market = &self.problem.market;
        if market.sellers.iter().all(|seller| seller.pool.limits.is_empty()) {
            return false;
        }
        // The cells in which the balances buy no size at all. With many pools at their limits, that is most of them.
        let (mut spent, mut any_moved) = (market.no_cells(), false);
        let is_spent =
            |cell, balances: &Balances| !market.front(cell).sizes.iter().any(|it| balances.affords(&it.charges));
        for at in scope.first_draft..self.drafts.len() {
            let draft = &self.drafts[at];
            let heavier = market.tiers.iter().take_while(|tier| !draft.fixed && !tier.contains(draft.size.cell));
            let promoted = heavier.into_iter().find_map(|tier| {
                if tier.is_subset(&spent) {
                    return None;
                }
                let mut cells = tier.clone();
                [&self.closed, &spent].into_iter().for_each(|shut| cells.difference_with(shut));
                runs(&draft.seats).for_each(|run| cells.intersect_with(&self.berth(run[0].berth).cells));
                let size = market.cheapest(&cells, &draft.used, &self.balances);
                if size.is_err() {
                    spent.extend(cells.ones().filter(|&cell| is_spent(cell, &self.balances)));
                }
                self.assemble(draft.seats.clone(), size.ok()??.cell, &self.balances)
            });
            if let Some(promoted) = promoted {
                self.balances.refund(&draft.size.charges);
                self.balances.pay(&promoted.size.charges);
                (self.drafts[at], any_moved) = (promoted, true);
                spent.clear();
            }
        }
        any_moved
    }

    /// Drops a draft whose pods all fit in room that drafts of other weights, or fixed or specialized ones, have to spare.
    pub(super) fn empty_into_spare_room(&mut self, scope: Scope) {
        let market = &self.problem.market;
        let group = |Draft { size, fixed, .. }: &Draft| {
            (market.pool_of(size.cell).pool.weight, *fixed, market.cells[size.cell].is_specialized)
        };
        if self.drafts[scope.first_draft..].windows(2).all(|pair| group(&pair[0]) == group(&pair[1])) {
            return;
        }
        for source in (scope.first_draft..self.drafts.len()).rev() {
            if self.drafts[source].fixed || self.drafts[source].seats.len() > MOST_PODS_TO_SCATTER {
                continue;
            }
            let mut balances = self.balances.clone();
            balances.refund(&self.drafts[source].size.charges);
            let mut changed = FxIndexMap::<usize, Draft>::default();
            let all_moved = self.drafts[source].seats.iter().all(|&seat| {
                let mut others =
                    (scope.first_draft..self.drafts.len()).rev().filter(|&target| target != source).take(MOST_TARGETS);
                others.any(|target| {
                    let old = changed.get(&target).unwrap_or(&self.drafts[target]);
                    let mut used = old.used.clone();
                    axes::add(&mut used, &self.class_of(seat.berth).need, 1);
                    if !self.berth(seat.berth).cells.contains(old.size.cell) || !axes::fits(&used, &old.size.room) {
                        return false;
                    }
                    let mut paid = balances.clone();
                    paid.refund(&old.size.charges);
                    let new = self.assemble(old.seats.iter().copied().chain([seat]).collect(), old.size.cell, &paid);
                    let Some(new) = new.filter(|new| new.size.price <= old.size.price) else { return false };
                    paid.pay(&new.size.charges);
                    balances = paid;
                    changed.insert(target, Draft { fixed: old.fixed, ..new });
                    true
                })
            });
            if all_moved {
                changed.into_iter().for_each(|(target, draft)| self.drafts[target] = draft);
                self.drafts.remove(source);
                self.balances = balances;
            }
        }
    }
}
