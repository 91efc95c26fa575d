//! The topology domains that a group could go to.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;
use joiner_model::{Labels, Text, keys};

use super::members::Members;
use crate::ids::HostId;
use crate::place::Scope;
use crate::problem::Problem;

/// The nodes and cells that pods must stay within.
#[derive(Clone)]
pub(super) struct Boundary {
    /// The labels that they all share.
    pub(super) labels: Labels,
    pub(super) hosts: Vec<HostId>,
    pub(super) cells: FixedBitSet,
}

impl Boundary {
    pub(super) fn scope(&self, first_planned: usize, effort: u32) -> Scope<'_> {
        Scope { receivers: &self.hosts, cells: Some(&self.cells), first_planned, is_move: false, effort }
    }

    pub(super) fn bounds(&self) -> (&Labels, &FixedBitSet) {
        (&self.labels, &self.cells)
    }

    /// Splits it into one part for each domain of the group's keys. There is at least one part, though it may be empty.
    pub(super) fn domains(&self, problem: &Problem, members: &Members) -> Vec<Self> {
        let keys = &members.group.topology_keys;
        let of_host = |host: HostId| values(keys, |key| problem.hosts[host].node.label(key));
        let of_cell = |cell| values(keys, |key| problem.market.label(cell, key).filter(|_| key != keys::HOSTNAME));
        let mut votes = BTreeMap::<_, u32>::new();
        members
            .hosts_in_use()
            .into_iter()
            .filter_map(of_host)
            .for_each(|domain| *votes.entry(domain).or_default() += 1);
        let settled = values(keys, |key| members.group.domain.get(key).map(|value| &**value))
            .or_else(|| votes.into_iter().max_by_key(|(_, members)| *members).map(|(domain, _)| domain));

        let part = |domain: &[&str]| {
            let mut labels = self.labels.clone();
            labels.extend(keys.iter().cloned().zip(domain.iter().map(|&value| value.into())));
            Self { labels, hosts: Vec::new(), cells: problem.market.no_cells() }
        };
        let is_open = |domain: &Vec<&str>| settled.as_ref().is_none_or(|settled| settled == domain);
        let mut parts = BTreeMap::new();
        for &host in self.hosts.iter().filter(|&&host| !problem.hosts[host].node.leaving) {
            if let Some(domain) = of_host(host).filter(is_open) {
                parts.entry(domain).or_insert_with_key(|domain| part(domain)).hosts.push(host);
            }
        }
        for cell in self.cells.ones() {
            if let Some(domain) = of_cell(cell).filter(is_open) {
                parts.entry(domain).or_insert_with_key(|domain| part(domain)).cells.insert(cell);
            }
        }
        if parts.is_empty() { vec![part(&settled.unwrap_or_default())] } else { parts.into_values().collect() }
    }
}

fn values<'a>(keys: &[Text], label: impl Fn(&str) -> Option<&'a str>) -> Option<Vec<&'a str>> {
    keys.iter().map(|key| label(key)).collect()
}

/// The first of the keys whose value no pool can choose for a new node.
pub(super) fn unchoosable_key<'k>(problem: &Problem, keys: &'k [Text]) -> Option<&'k Text> {
    let market = &problem.market;
    keys.iter().filter(|_| !market.pools.is_empty()).find(|key| {
        market.pools.iter().all(|entry| entry.offers.column(key).is_none_or(|column| column.values.is_empty()))
            && market.templates.iter().all(|template| !template.labels.contains_key(*key))
    })
}
