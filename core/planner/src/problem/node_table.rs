//! The snapshot's nodes by column, kept between plans. A plan then reads only those nodes that have changed.
//!
//! A node never changes behind its `Arc`, so a kept table holds what a new one would: keeping it never
//! changes a plan.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fixedbitset::FixedBitSet;
use joiner_model::{
    BoundPods, Node, NodesByFact, PodLookup, Requirement, Requirements, Selector, Snapshot, Taint, Text,
};
use rustc_hash::FxHashMap;

use super::axes;
use crate::ids::FxIndexSet;

/// Pods may name any number of labels and resources, so past this many the columns are dropped.
const MAX_COLUMNS: usize = 64;

/// A snapshot's nodes. A node's position here is its host id.
pub(crate) struct Nodes<'s> {
    /// By name.
    pub(crate) all: Vec<&'s Node>,
    table: Arc<Table>,
}

/// What decides, besides labels, whether a node suits a pod. Most nodes agree in it.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct NodeTraits {
    pub(crate) taints: Vec<Taint>,
    pub(crate) features: Option<BTreeSet<Text>>,
    pub(crate) is_managed: bool,
    pub(crate) is_leaving: bool,
    pub(crate) expects_pods: bool,
}

/// How much of one resource is in use on one node.
#[derive(Clone, Copy, Default)]
pub(super) struct AxisUse {
    /// Once its bound pods have theirs.
    pub(super) free: i64,
    pub(super) by_daemons: i64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Axis {
    Resource(Text),
    Driver(Text),
}

/// A node keeps its row for as long as it keeps its name.
#[derive(Default)]
struct Table {
    rows: Vec<Option<Arc<Node>>>,
    by_address: FxHashMap<usize, usize>,
    /// The rows in use, by name.
    order: Vec<usize>,
    /// By row: its place in `order`.
    positions: Vec<usize>,
    facts: NodesByFact,
    traits: Column<NodeTraits>,
    columns: Mutex<Columns>,
}

/// Those that plans have asked for.
#[derive(Clone, Default)]
struct Columns {
    labels: FxHashMap<Text, Arc<Column<Option<Text>>>>,
    usages: FxHashMap<Axis, Arc<Vec<AxisUse>>>,
}

/// Each distinct value once, so that it is tested once.
#[derive(Clone, Default)]
struct Column<T> {
    values: FxIndexSet<T>,
    of_row: Vec<usize>,
}

impl<'s> Nodes<'s> {
    pub(crate) fn of(snapshot: &'s Snapshot) -> Self {
        snapshot.planner_cache.update(|table: &mut Arc<Table>| {
            let mut rows = table.rows_of(&snapshot.nodes);
            if rows.len() != table.order.len() || rows.contains(&None) {
                Arc::make_mut(table).update(&snapshot.nodes, &mut rows);
            }
            let mut all = Vec::from_iter(snapshot.nodes.iter().map(|node| &**node));
            snapshot.nodes.iter().zip(rows.into_iter().flatten()).for_each(|(it, row)| all[table.positions[row]] = it);
            Self { all, table: table.clone() }
        })
    }

    pub(crate) fn everything(&self) -> FixedBitSet {
        let mut nodes = FixedBitSet::with_capacity(self.all.len());
        nodes.insert_range(..);
        nodes
    }

    pub(crate) fn having(&self, test: impl Fn(&NodeTraits) -> bool) -> FixedBitSet {
        self.passing(&self.table.traits, test)
    }

    pub(crate) fn labelled(&self, key: &Text, requirement: &Requirement) -> FixedBitSet {
        self.passing(&self.table.label(key), |value| requirement.matches(value.as_deref()))
    }

    pub(crate) fn meeting(&self, term: &Requirements) -> FixedBitSet {
        term.iter().fold(self.everything(), |nodes, (key, requirement)| &nodes & &self.labelled(key, requirement))
    }

    pub(crate) fn selected(&self, selector: &Selector) -> FixedBitSet {
        let none = FixedBitSet::with_capacity(self.all.len());
        selector.terms().iter().fold(none, |nodes, term| &nodes | &self.meeting(term))
    }

    /// Every node that has a pod which the lookup asks for, or expects any pod, and perhaps others.
    pub(crate) fn with_pods(&self, lookup: &PodLookup) -> FixedBitSet {
        let Some(rows) = self.table.facts.candidates(lookup) else { return self.everything() };
        let mut nodes = self.having(|it| it.expects_pods);
        nodes.extend(rows.map(|row| self.table.positions[row as usize]));
        nodes
    }

    /// A label's values, of which some may be on no node, and for each node the position of its own.
    pub(super) fn values(&self, key: &Text) -> (Vec<Option<Text>>, Vec<usize>) {
        let column = self.table.label(key);
        (column.values.iter().cloned().collect(), self.table.order.iter().map(|&row| column.of_row[row]).collect())
    }

    pub(super) fn usage(&self, axis: Axis) -> impl Iterator<Item = AxisUse> {
        let of_rows = || self.table.rows.iter().map(|row| row.as_ref().map(|it| axis.on(it)).unwrap_or_default());
        let column =
            self.table.columns().usages.entry(axis.clone()).or_insert_with(|| Arc::new(of_rows().collect())).clone();
        self.table.order.iter().map(move |&row| column[row])
    }

    fn passing<T>(&self, column: &Column<T>, test: impl Fn(&T) -> bool) -> FixedBitSet {
        let verdicts = Vec::from_iter(column.values.iter().map(test));
        let block =
            |rows: &[usize]| rows.iter().rfold(0, |bits, &row| bits << 1 | usize::from(verdicts[column.of_row[row]]));
        FixedBitSet::with_capacity_and_blocks(self.all.len(), self.table.order.chunks(usize::BITS as usize).map(block))
    }
}

impl Table {
    fn columns(&self) -> MutexGuard<'_, Columns> {
        self.columns.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn label(&self, key: &Text) -> Arc<Column<Option<Text>>> {
        let build = || Arc::new(Column::of(&self.rows, |node| node.label(key).map(Text::from)));
        self.columns().labels.entry(key.clone()).or_insert_with(build).clone()
    }

    /// `None` for a node that is new or has changed.
    fn rows_of(&self, nodes: &[Arc<Node>]) -> Vec<Option<usize>> {
        let mut is_taken = FixedBitSet::with_capacity(self.rows.len());
        nodes.iter().map(|it| self.by_address.get(&address(it)).copied().filter(|&row| !is_taken.put(row))).collect()
    }

    /// Gives a row to each node that has none.
    fn update(&mut self, nodes: &[Arc<Node>], rows: &mut [Option<usize>]) {
        let mut unused = FixedBitSet::with_capacity(self.rows.len());
        unused.insert_range(..);
        rows.iter().flatten().for_each(|&row| unused.remove(row));
        let named = unused.ones().filter_map(|row| Some((self.rows[row].as_ref()?.name.clone(), row)));
        let (mut gone, mut free) = (FxHashMap::from_iter(named), Vec::new());
        for (node, row) in nodes.iter().zip(&mut *rows).filter(|(_, row)| row.is_none()) {
            *row = gone.remove(&node.name).inspect(|&row| {
                unused.remove(row);
                self.set(row, Some(node));
            });
        }
        for row in unused.ones() {
            self.set(row, None);
            free.push(row);
        }
        self.order.retain(|&row| !unused.contains(row));
        if rows.contains(&None) {
            for (node, row) in nodes.iter().zip(rows).filter(|(_, row)| row.is_none()) {
                let row = *row.insert(free.pop().unwrap_or(self.rows.len()));
                self.set(row, Some(node));
                self.order.push(row);
            }
            self.order.sort_by_key(|&row| self.rows[row].as_ref().map(|node| &node.name));
        }
        self.positions.resize(self.rows.len(), 0);
        self.order.iter().enumerate().for_each(|(position, &row)| self.positions[row] = position);

        // The values of nodes that are gone would pile up.
        let (most, mut columns) = (2 * self.order.len() + 8, self.columns());
        columns.labels.retain(|_, column| column.values.len() <= most);
        if columns.labels.len() + columns.usages.len() > MAX_COLUMNS {
            *columns = Columns::default();
        }
        drop(columns);
        if self.traits.values.len() > most {
            self.traits = Column::of(&self.rows, NodeTraits::of);
        }
    }

    fn set(&mut self, row: usize, node: Option<&Arc<Node>>) {
        let (old, no_pods) = (put(&mut self.rows, row, node.cloned()), BoundPods::default());
        let [old_pods, new_pods] = [old.as_ref(), node].map(|node| node.map_or(&no_pods, |node| &node.pods));
        self.facts.replace(row as u32, old_pods, new_pods);
        old.iter().for_each(|old| _ = self.by_address.remove(&address(old)));
        let Some(node) = node else { return };
        self.by_address.insert(address(node), row);
        self.traits.set(row, NodeTraits::of(node));
        let Columns { labels, usages } = &mut *self.columns();
        labels.iter_mut().for_each(|(key, it)| Arc::make_mut(it).set(row, node.label(key).map(Text::from)));
        usages.iter_mut().for_each(|(axis, it)| _ = put(Arc::make_mut(it), row, axis.on(node)));
    }
}

/// The table is copied only if another plan is still reading it.
impl Clone for Table {
    fn clone(&self) -> Self {
        Self {
            rows: self.rows.clone(),
            by_address: self.by_address.clone(),
            order: self.order.clone(),
            positions: self.positions.clone(),
            facts: self.facts.clone(),
            traits: self.traits.clone(),
            columns: Mutex::new(self.columns().clone()),
        }
    }
}

impl<T: Default + Eq + Hash> Column<T> {
    fn of(rows: &[Option<Arc<Node>>], read: impl Fn(&Node) -> T) -> Self {
        let mut column = Self::default();
        rows.iter().enumerate().for_each(|(row, node)| column.set(row, node.as_deref().map(&read).unwrap_or_default()));
        column
    }

    fn set(&mut self, row: usize, value: T) {
        put(&mut self.of_row, row, self.values.insert_full(value).0);
    }
}

impl NodeTraits {
    fn of(node: &Node) -> Self {
        Self {
            taints: node.taints.clone(),
            features: node.features.clone(),
            is_managed: node.claim.is_some(),
            is_leaving: node.leaving,
            expects_pods: !node.expected.is_empty(),
        }
    }
}

impl Axis {
    fn on(&self, node: &Node) -> AxisUse {
        match self {
            Self::Resource(name) => AxisUse {
                free: node.allocatable.get(name).saturating_sub(node.pods.requested().get(name)),
                by_daemons: node.pods.daemons_requested().get(name),
            },
            Self::Driver(name) => AxisUse {
                free: axes::volume_room(&node.volume_limits, name) - i64::from(node.pods.attached(name)),
                by_daemons: 0,
            },
        }
    }
}

fn address(node: &Arc<Node>) -> usize {
    Arc::as_ptr(node).addr()
}

/// Returns the old value.
fn put<T: Default>(values: &mut Vec<T>, row: usize, value: T) -> T {
    values.resize_with(values.len().max(row + 1), T::default);
    std::mem::replace(&mut values[row], value)
}
