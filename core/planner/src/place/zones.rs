//! Chooses zones for planned nodes, so that each workload's replicas are in at least two. It costs nothing.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{Text, keys};

use super::apart::Site;
use super::planned_node::PlannedNode;
use super::state::SearchState;
use crate::problem::market::Size;

impl<'s> SearchState<'_, 's> {
    pub(crate) fn zone_of(&self, size: &Size) -> Option<&'s Text> {
        self.problem.market.offer(size).offering.labels.get(keys::ZONE)
    }

    /// Names the zone of those planned nodes from `first` on that are to be launched in one. The rest keep their choice.
    pub(crate) fn choose_zones(&mut self, first: usize) {
        self.named_zones.retain(|at, _| *at < first);
        if first == self.planned.len() {
            return;
        }
        let (mut chosen, mut nodes_in) = (std::mem::take(&mut self.named_zones), BTreeMap::<&Text, u32>::new());
        let mut sites = self.sites(first);
        // Earlier moves of the plan may have taken the workload's other replicas.
        for &at in chosen.keys() {
            for owner in self.planned[at].placements.iter().filter_map(|placed| self.owner_of(placed)) {
                sites.get_mut(owner).into_iter().for_each(|sites| *sites.entry(Site::Planned(at)).or_default() += 1);
            }
        }
        let open = Vec::from_iter(self.planned[first..].iter().map(|node| self.zones_at_its_price(node)));
        for sites in sites.values().filter(|sites| sites.len() > 1) {
            let settled = |site: &Site| match *site {
                Site::Host(host) => self.problem.hosts[host].node.labels.get(keys::ZONE),
                Site::Planned(at) => chosen
                    .get(&at)
                    .or_else(|| open[at - first].first().filter(|_| open[at - first].len() == 1))
                    .copied(),
            };
            let mut zones = BTreeSet::from_iter(sites.keys().filter_map(settled));
            let unsettled = sites.keys().filter(|site| settled(site).is_none());
            let mut picks = Vec::new();
            for at in unsettled.filter_map(|site| if let Site::Planned(at) = site { Some(*at) } else { None }) {
                let others = open[at - first].iter().filter(|zone| zones.len() < 2 && !zones.contains(*zone));
                if let Some(&zone) = others.min_by_key(|zone| nodes_in.get(*zone).copied().unwrap_or(0)) {
                    zones.insert(zone);
                    picks.push((at, zone));
                }
            }
            for (at, zone) in picks.into_iter().filter(|_| zones.len() > 1) {
                chosen.insert(at, zone);
                *nodes_in.entry(zone).or_default() += 1;
            }
        }
        self.named_zones = chosen;
    }

    /// None for a node that must keep a variety of options.
    fn zones_at_its_price(&self, node: &PlannedNode) -> BTreeSet<&'s Text> {
        let (market, own) = (&self.problem.market, &node.size);
        let is_usable =
            |cell: &usize| !self.closed.contains(*cell) && market.prepaid(*cell) == market.prepaid(own.cell);
        let cells = node.cells.ones().filter(is_usable).filter(|_| node.minimums.is_empty());
        let sizes = cells.flat_map(|cell| market.sizes(cell, &node.used).take_while(|size| size.price <= own.price));
        let alike = sizes.filter(|size| market.offer(size).type_index == market.offer(own).type_index);
        // Spot pools that are planned at one price still differ in their own.
        let own_price = market.offer(own).offering.instance_price();
        let alike = alike.filter(|size| market.offer(size).offering.instance_price() <= own_price);
        alike.filter_map(|size| self.zone_of(&size)).collect()
    }
}
