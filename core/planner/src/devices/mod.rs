//! Translates what pods need of devices into plain resources and rules, so that the search knows nothing of devices.
//!
//! `demand` groups the pods that ask for the same devices into a *demand*. For each kind of node, `limits` and `shares`
//! work out how many pods of each demand fit, and which sums over several demands must hold. Each limit becomes a
//! synthetic resource, which is unlimited on other kinds of node. Demands whose fit depends on which binds first get
//! anti-affinity to each other. `restore` takes all this out of the finished plan.

mod demand;
mod limits;
mod restore;
mod shares;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use joiner_model::{Catalog, Daemon, Devices, Inventory, Node, Pod, Pool, Resources, Snapshot, Text, keys};
use rustc_hash::FxHashMap;

use demand::Demands;
use limits::{Limits, NodeDevices, PLENTY, Sum};

/// The synthetic resources sort after all real ones, so a refusal names a real one if it can.
const FIT: &str = "~devices/fit-";
const SUM: &str = "~devices/sum-";

/// A snapshot in which nothing asks for a device, with what it takes to translate a plan back.
pub(crate) struct Translated<'s> {
    pub(crate) snapshot: Snapshot,
    original: &'s Snapshot,
    demands: Demands<'s>,
    /// By pool and type, for those that have something which a demand asks for.
    types: BTreeMap<(&'s str, &'s str), Rc<Limits>>,
}

/// Runs `plan` on the snapshot, translated if anything in it asks for a device, and then `restore` on the answer.
pub(crate) fn translated<T>(
    snapshot: &Snapshot,
    plan: impl FnOnce(&Snapshot) -> T,
    restore: impl FnOnce(&Translated, &mut T),
) -> T {
    let Some(translated) = snapshot.devices.as_ref().and_then(|devices| Translated::new(snapshot, devices)) else {
        return plan(snapshot);
    };
    let mut answer = plan(&translated.snapshot);
    restore(&translated, &mut answer);
    answer
}

/// The first of the nodes whose devices do not suffice for the pods that it expects.
pub(crate) fn short_of_devices<'s>(snapshot: &Snapshot, nodes: &[&'s Node]) -> Option<&'s Node> {
    let is_extended = |(name, _): (&Text, i64)| name.contains('/');
    let may_ask = |pod: &Arc<Pod>| pod.shape.devices.is_some() || pod.shape.requests.iter().any(is_extended);
    let devices = snapshot.devices.as_ref().filter(|_| nodes.iter().flat_map(|node| &node.expected).any(may_ask))?;
    let translated = Translated::new(snapshot, devices)?;
    let is_short = |node: &Arc<Node>| {
        let mut wanted = Resources::default();
        node.expected.iter().for_each(|pod| wanted.add(&pod.shape.requests));
        let mut of_devices =
            wanted.iter().filter(|(it, _)| is_synthetic(it) || translated.demands.extended.contains(*it));
        of_devices.any(|(name, amount)| node.pods.requested().get(name) + amount > node.allocatable.get(name))
    };
    let short: BTreeSet<_> =
        translated.snapshot.nodes.iter().filter(|node| is_short(node)).map(|it| &it.name).collect();
    nodes.iter().copied().find(|node| short.contains(&node.name))
}

impl<'s> Translated<'s> {
    fn new(original: &'s Snapshot, devices: &'s Devices) -> Option<Self> {
        let demands = Demands::gather(original, devices)?;
        let mut cache = LimitsCache { demands: &demands, snapshot: original, known: FxHashMap::default() };
        let mut types = BTreeMap::new();
        for pool in &original.pools {
            for listed in &pool.catalog.types {
                let inventory = devices.of_type(&pool.name, &listed.name);
                if inventory.is_some() || demands.extended.iter().any(|name| listed.allocatable.get(name) > 0) {
                    let gpus = shares::idle(listed.allocatable.get(keys::NVIDIA_GPU));
                    let limits = cache.limits(inventory, gpus, |daemon| may_run(daemon, pool, &listed.labels));
                    types.insert((&*pool.name, &*listed.name), limits);
                }
            }
        }
        let of_node = |node: &Arc<Node>| {
            let is_pending = |daemon: &Daemon| {
                daemon.tolerates(&node.taints)
                    && daemon.shape.nodes.matches_with(|key| node.label(key))
                    && !node.pods.iter().any(|pod| daemon.owns(pod) && devices.is_held(&node.name, pod))
            };
            cache.limits(devices.nodes.get(&node.name), shares::left_on(node, devices), is_pending)
        };
        let nodes: Vec<_> = original.nodes.iter().map(of_node).collect();

        let all = || cache.known.values();
        let sums = Vec::from_iter(BTreeSet::from_iter(all().flat_map(|limits| limits.sums.keys())));
        let synthetic = Synthetic::new(demands.all.len(), sums);
        let conflicts = all().flat_map(|limits| &limits.conflicts).copied().collect();
        let mut writer = demands.writer(|demand| synthetic.requests(demand), &conflicts);
        let mut snapshot = Snapshot { devices: None, ..original.clone() };
        snapshot.pending.iter_mut().for_each(|pod| *pod = writer.pod(pod));
        snapshot.gangs.iter_mut().for_each(|gang| writer.templates(&mut Arc::make_mut(gang).root));
        for (node, limits) in snapshot.nodes.iter_mut().zip(&nodes) {
            let node = Arc::make_mut(node);
            synthetic.grant(limits, &mut node.allocatable);
            if node.pods.iter().any(|pod| demands.pods.contains_key(&*pod.uid)) {
                node.pods = node.pods.iter().map(|pod| writer.pod(pod)).collect::<Vec<_>>().into();
            }
            node.expected.iter_mut().for_each(|pod| *pod = writer.pod(pod));
            // The limits already leave out the devices that these pods hold, so their requests must not count again.
            let sharers = node.pods.iter().filter(|pod| pod.gpu_groups().next().is_some());
            let holders = node.pods.iter().chain(&node.expected).filter(|pod| devices.is_held(&node.name, pod));
            let served: BTreeMap<_, _> = sharers.chain(holders).map(|pod| (&pod.uid, &pod.shape.requests)).collect();
            for (name, amount) in served.into_values().flat_map(Resources::iter).filter(|(name, _)| is_synthetic(name))
            {
                node.allocatable.set(name.clone(), node.allocatable.get(name) + amount);
            }
        }
        let mut catalogs: FxHashMap<_, Arc<Catalog>> = FxHashMap::default();
        for pool in &mut snapshot.pools {
            let limits: Vec<_> = pool.catalog.types.iter().map(|it| types.get(&(&*pool.name, &*it.name))).collect();
            let key = (Arc::as_ptr(&pool.catalog), Vec::from_iter(limits.iter().map(|it| it.map(Rc::as_ptr))));
            let mut catalog = pool.catalog.clone();
            let catalog = catalogs.entry(key).or_insert_with(|| {
                for (at, limits) in limits.iter().enumerate().filter_map(|(at, it)| Some((at, (*it)?))) {
                    synthetic.grant(limits, &mut Arc::make_mut(&mut catalog).types[at].allocatable);
                }
                catalog
            });
            *pool = Arc::new(Pool { catalog: catalog.clone(), ..Pool::clone(pool) });
        }
        drop(writer);
        Some(Self { snapshot, original, demands, types })
    }
}

fn is_synthetic(resource: &str) -> bool {
    resource.starts_with(FIT) || resource.starts_with(SUM)
}

/// Whether it runs on some node of the type. A label that depends on the launch is taken to suit it.
fn may_run(daemon: &Daemon, pool: &Pool, labels: &joiner_model::Labels) -> bool {
    let suits = |(key, wanted): (&Text, &joiner_model::Requirement)| {
        let own = (**key == *keys::NODE_POOL).then_some(&pool.name);
        let value = own.or(labels.get(key)).or(pool.labels.get(key));
        value.is_none_or(|value| wanted.matches(Some(value)))
    };
    daemon.tolerates(&pool.taints) && daemon.shape.nodes.terms().iter().any(|term| term.iter().all(suits))
}

/// A node's inventory, what is left of its GPUs, and the DaemonSets that have yet to get their devices there.
type NodeKind = (Option<*const Inventory>, Vec<i64>, Vec<usize>);

/// Works out the limits once for each kind of node.
struct LimitsCache<'a> {
    demands: &'a Demands<'a>,
    snapshot: &'a Snapshot,
    known: FxHashMap<NodeKind, Rc<Limits>>,
}

impl LimitsCache<'_> {
    fn limits(
        &mut self,
        inventory: Option<&Arc<Inventory>>,
        gpus: Vec<i64>,
        runs: impl Fn(&Daemon) -> bool,
    ) -> Rc<Limits> {
        let asking = &self.demands.of_daemons;
        let daemons = asking.keys().copied().filter(|&at| runs(&self.snapshot.daemons[at])).collect();
        let entry = self.known.entry((inventory.map(Arc::as_ptr), gpus, daemons));
        let limits = entry.or_insert_with_key(|(_, gpus, daemons)| {
            let inventory = inventory.map(|it| Inventory::clone(it)).unwrap_or_default();
            let mut available = NodeDevices::new(inventory, gpus.clone());
            daemons.iter().for_each(|at| available.set_aside(&asking[at]));
            Rc::new(available.limits(&self.demands.all))
        });
        limits.clone()
    }
}

/// The synthetic resources: one for each demand, and one for each sum.
struct Synthetic<'a> {
    fits: Vec<Text>,
    sums: Vec<(Text, &'a Sum)>,
}

impl<'a> Synthetic<'a> {
    fn new(demands: usize, sums: Vec<&'a Sum>) -> Self {
        Self {
            fits: (0..demands).map(|at| format!("{FIT}{at}").into()).collect(),
            sums: sums.into_iter().enumerate().map(|(at, sum)| (format!("{SUM}{at}").into(), sum)).collect(),
        }
    }

    fn requests(&self, demand: usize) -> Resources {
        let parts = self.sums.iter().filter_map(|(name, sum)| Some((name.clone(), *sum.get(&demand)?)));
        parts.chain([(self.fits[demand].clone(), 1)]).collect()
    }

    fn grant(&self, limits: &Limits, allocatable: &mut Resources) {
        let fits = self.fits.iter().zip(&limits.fits).map(|(name, fit)| (name, fit.as_ref().map_or(0, |it| it.most)));
        let sums = self.sums.iter().map(|(name, sum)| (name, limits.sums.get(*sum).copied().unwrap_or(PLENTY)));
        for (name, amount) in fits.chain(sums).chain(limits.mapped.iter().map(|name| (name, PLENTY))) {
            allocatable.set(name.clone(), amount);
        }
    }
}
