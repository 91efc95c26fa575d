//! Topology domains.

use std::collections::{BTreeMap, BTreeSet};

use fixedbitset::FixedBitSet;
use joiner_model::{Requirement, Selector, SortedSet, Taint, Text, Toleration, keys};

use super::market::Market;
use super::node_table::Nodes;
use crate::ids::HostId;

/// A topology key, and the nodes that count for it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ViewSpec {
    pub(crate) key: Text,
    /// Only nodes that this selects.
    pub(crate) nodes: Selector,
    /// If set, only nodes whose taints these tolerate.
    pub(crate) tolerations: Option<SortedSet<Toleration>>,
    /// kube-scheduler skips a node that lacks the key of any of the pod's hard spreads.
    pub(crate) other_keys: BTreeSet<Text>,
}

impl ViewSpec {
    pub(crate) fn of_key(key: &Text) -> Self {
        Self { key: key.clone(), ..Self::default() }
    }

    /// `None` for the hostname, where each node is its own domain.
    pub(crate) fn unless_per_node(self) -> Option<Self> {
        (&*self.key != keys::HOSTNAME).then_some(self)
    }

    pub(crate) fn includes<'a>(&self, taints: &[Taint], label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.tolerates(taints)
            && self.other_keys.iter().all(|key| label(key).is_some())
            && self.nodes.matches_with(label)
    }

    /// The nodes that it [`includes`](Self::includes).
    pub(crate) fn among(&self, nodes: &Nodes) -> FixedBitSet {
        let with_keys = self.other_keys.iter().map(|key| nodes.labelled(key, &Requirement::exists()));
        with_keys
            .chain([nodes.having(|it| self.tolerates(&it.taints))])
            .fold(nodes.selected(&self.nodes), |all, some| &all & &some)
    }

    fn tolerates(&self, taints: &[Taint]) -> bool {
        self.tolerations.as_ref().is_none_or(|tolerations| !taints.iter().any(|taint| taint.blocks(tolerations)))
    }
}

/// Domains are numbered in the order of their values. One more number, the last, stands for being in none.
pub(crate) struct View {
    of_cell: Vec<u32>,
    of_host: Vec<u32>,
    cells: Vec<FixedBitSet>,
}

impl View {
    pub(crate) fn new(spec: &ViewSpec, market: &Market, nodes: &Nodes) -> Self {
        let cell_values: Vec<_> = (0..market.cells.len())
            .map(|cell| {
                let label = |key: &str| market.label(cell, key);
                label(&spec.key).filter(|_| spec.includes(&market.pool_of(cell).pool.taints, label))
            })
            .collect();
        let ((node_values, of_node), leaving) = (nodes.values(&spec.key), nodes.having(|it| it.is_leaving));
        let (included, mut in_use) = (spec.among(nodes), FixedBitSet::with_capacity(node_values.len()));
        in_use.extend(included.difference(&leaving).map(|host| of_node[host]));
        let host_values = in_use.ones().map(|at| node_values[at].as_deref());
        let values: BTreeSet<&str> = cell_values.iter().copied().chain(host_values).flatten().collect();
        let numbers: BTreeMap<&str, u32> = values.into_iter().zip(0..).collect();
        let outside = numbers.len() as u32;
        let number = |value: Option<&str>| value.and_then(|value| numbers.get(value)).copied().unwrap_or(outside);

        let of_cell: Vec<u32> = cell_values.iter().copied().map(number).collect();
        // A leaving node makes no domain, but its pods should be able to stay in the one that they are in.
        let (counted, numbers_of) =
            (&included | &leaving, Vec::from_iter(node_values.iter().map(|it| number(it.as_deref()))));
        let of_host =
            of_node.iter().enumerate().map(|(host, &value)| if counted[host] { numbers_of[value] } else { outside });
        let mut cells = vec![market.no_cells(); numbers.len() + 1];
        of_cell.iter().enumerate().for_each(|(cell, &domain)| cells[domain as usize].insert(cell));
        Self { of_host: of_host.collect(), of_cell, cells }
    }

    /// The number of domains, which is also the number that stands for none.
    pub(crate) fn outside(&self) -> usize {
        self.cells.len() - 1
    }

    pub(crate) fn of_cell(&self, cell: usize) -> usize {
        self.of_cell[cell] as usize
    }

    pub(crate) fn of_host(&self, host: HostId) -> usize {
        self.of_host[host] as usize
    }

    pub(crate) fn cells(&self, domain: usize) -> &FixedBitSet {
        &self.cells[domain]
    }
}
