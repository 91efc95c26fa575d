//! Groups pods by what they ask of devices, and rewrites them with synthetic requests and rules.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_model::{
    AffinityTerm, DeviceAsks, DeviceClaim, Devices, GpuShare, Group, Labels, Obstacle, Owner, Pod, PodSelector,
    Requirement, Resources, Role, Shape, Snapshot, Text, keys,
};
use rustc_hash::FxHashMap;

/// Synthetic labels: the number of a pod's demand, and the uid of the pod that is allocated a shared claim's devices.
const DEMAND: &str = "~devices/demand";
const LEADER: &str = "~devices/leader";

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Demand<'s> {
    pub(super) claims: Vec<&'s DeviceAsks>,
    /// Its requests for extended resources that DRA devices serve on some node, or that other pods take shares of.
    pub(super) extended: Resources,
    pub(super) share: Option<GpuShare>,
}

pub(super) struct Demands<'s> {
    /// Sorted.
    pub(super) all: Vec<Demand<'s>>,
    /// By the DaemonSet's position.
    pub(super) of_daemons: BTreeMap<usize, Demand<'s>>,
    pub(super) extended: BTreeSet<Text>,
    /// By uid: each pod or gang's template that is rewritten, with its demand unless it only uses others' devices.
    pub(super) pods: FxHashMap<&'s str, (&'s Arc<Pod>, Option<usize>)>,
    /// Of the pods that share a claim, one asks for its devices, and the others must be on its node.
    leaders: BTreeMap<&'s Owner, &'s Pod>,
}

pub(super) fn claims(shape: &Shape) -> impl Iterator<Item = &DeviceClaim> {
    shape.devices.iter().flat_map(|need| &need.claims)
}

/// The shared ResourceClaims that are not allocated yet.
pub(super) fn open_shared_claims(shape: &Shape) -> impl Iterator<Item = &Owner> {
    claims(shape).filter(|it| it.shared && it.allocated.is_none() && !it.asks.requests.is_empty()).map(|it| &it.object)
}

impl<'s> Demands<'s> {
    /// `None` if no pod asks for anything.
    pub(super) fn gather(snapshot: &'s Snapshot, devices: &Devices) -> Option<Self> {
        let on = |leaving| {
            let nodes = snapshot.nodes.iter().filter(move |node| node.leaving == leaving);
            nodes.flat_map(|node| node.pods.iter().chain(&node.expected))
        };
        let groups = snapshot.gangs.iter().flat_map(|gang| gang.root.all());
        let templates = groups.flat_map(|group| &group.sets).map(|set| &set.template);
        let real =
            || on(false).map(|pod| (pod, true)).chain(snapshot.pending.iter().chain(on(true)).map(|pod| (pod, false)));
        let is_planned = |pod: &&Arc<Pod>| matches!(pod.role, Role::Workload | Role::Placeholder);
        let pods: Vec<_> = real().map(|(pod, _)| pod).chain(templates).filter(is_planned).collect();

        let inventories = devices.nodes.values().chain(devices.types.values().flat_map(BTreeMap::values));
        let mut extended: BTreeSet<_> = inventories.flat_map(|it| it.mapped.keys().cloned()).collect();
        if pods.iter().any(|pod| pod.shape.devices.as_ref().is_some_and(|need| need.share.is_some())) {
            extended.insert(keys::NVIDIA_GPU.into());
        }
        let mut users: Vec<_> = real().filter(|(pod, _)| pod.shape.devices.is_some() && is_planned(pod)).collect();
        users.sort_by_key(|&(pod, placed)| (!placed, pod.obstacle.is_some(), Reverse(pod.shape.priority), &pod.name));
        let leading = users.iter().rev().flat_map(|(pod, _)| open_shared_claims(&pod.shape).map(|it| (it, &***pod)));
        let leaders: BTreeMap<_, _> = leading.collect();

        let demand = |shape: &'s Shape, leads: &dyn Fn(&Owner) -> bool| {
            let own = claims(shape).filter(|it| !it.asks.requests.is_empty() && (!it.shared || leads(&it.object)));
            let asked = shape.requests.iter().filter(|(name, _)| extended.contains(*name));
            let demand = Demand {
                claims: own.map(|claim| &claim.asks).collect(),
                extended: asked.map(|(name, amount)| (name.clone(), amount)).collect(),
                share: shape.devices.as_ref().and_then(|need| need.share),
            };
            Some(demand).filter(|demand| *demand != Demand::default())
        };
        let of_pod = |pod: &'s Arc<Pod>| {
            let demand = demand(&pod.shape, &|claim| leaders.get(claim).is_some_and(|leader| leader.uid == pod.uid));
            (demand.is_some() || pod.shape.devices.is_some()).then_some((pod, demand))
        };
        let asking: Vec<_> = pods.into_iter().filter_map(of_pod).collect();
        let all =
            Vec::from_iter(BTreeSet::from_iter(asking.iter().filter_map(|(_, it)| it.as_ref())).into_iter().cloned());
        let number = |demand: &Option<Demand>| all.iter().position(|known| Some(known) == demand.as_ref());
        let pods: FxHashMap<_, _> = asking.iter().map(|(pod, demand)| (&*pod.uid, (*pod, number(demand)))).collect();
        let daemons = snapshot.daemons.iter().enumerate();
        let of_daemons: BTreeMap<_, _> =
            daemons.filter_map(|(at, it)| Some((at, demand(&it.shape, &|_| true)?))).collect();
        (!pods.is_empty() || !of_daemons.is_empty()).then_some(Self { all, of_daemons, extended, pods, leaders })
    }

    /// `conflicts` lists, in both orders, each pair of demands that must not share a node.
    pub(super) fn writer<'a, F>(&'a self, requests: F, conflicts: &'a BTreeSet<(usize, usize)>) -> Writer<'a, F> {
        Writer { demands: self, requests, conflicts, shapes: FxHashMap::default(), labels: FxHashMap::default() }
    }
}

/// A shape, its demand, and the uids of the pods that it must be beside.
type Variant<'a> = (*const Shape, Option<usize>, Vec<&'a Text>);

/// Rewrites pods. Those that shared the `Arc` of a shape or of labels still do afterwards.
pub(super) struct Writer<'a, F> {
    demands: &'a Demands<'a>,
    requests: F,
    conflicts: &'a BTreeSet<(usize, usize)>,
    shapes: FxHashMap<Variant<'a>, Arc<Shape>>,
    labels: FxHashMap<(*const Labels, usize), Arc<Labels>>,
}

impl<F: Fn(usize) -> Resources> Writer<'_, F> {
    pub(super) fn pod(&mut self, pod: &Arc<Pod>) -> Arc<Pod> {
        let Some(&(_, demand)) = self.demands.pods.get(&*pod.uid) else { return pod.clone() };
        let leaders = open_shared_claims(&pod.shape).filter_map(|claim| self.demands.leaders.get(claim));
        let (own, followed): (Vec<_>, Vec<_>) = leaders.map(|leader| &leader.uid).partition(|uid| **uid == pod.uid);
        let conflicting = |demand| {
            self.conflicts.range((demand, 0)..=(demand, usize::MAX)).map(|(_, other_demand)| other_demand.to_string())
        };
        let shape =
            self.shapes.entry((Arc::as_ptr(&pod.shape), demand, followed)).or_insert_with_key(|(_, _, followed)| {
                let mut shape = Shape::clone(&pod.shape);
                for allocated in claims(&pod.shape).filter_map(|claim| claim.allocated.as_ref()) {
                    shape.volume_nodes = shape.volume_nodes.and(allocated);
                }
                shape.affinity.extend(followed.iter().map(|&uid| on_node(LEADER, Requirement::one_of([uid.clone()]))));
                if let Some(demand) = demand {
                    shape.requests.add(&(self.requests)(demand));
                    let conflicting = Some(Requirement::one_of(conflicting(demand))).filter(|it| !it.is_impossible());
                    shape.anti_affinity.extend(conflicting.map(|conflicting| on_node(DEMAND, conflicting)));
                }
                Arc::new(shape)
            });
        let mut labels = pod.labels.clone();
        if let Some(demand) = demand.filter(|&demand| conflicting(demand).next().is_some()) {
            let marked = || {
                let mut copy = Labels::clone(&pod.labels);
                copy.insert(DEMAND.into(), demand.to_string().into());
                Arc::new(copy)
            };
            labels = self.labels.entry((Arc::as_ptr(&pod.labels), demand)).or_insert_with(marked).clone();
        }
        if !own.is_empty() {
            Arc::make_mut(&mut labels).insert(LEADER.into(), pod.uid.clone());
        }
        Arc::new(Pod { shape: shape.clone(), labels, ..Pod::clone(pod) })
    }

    /// A template's copies are all alike, so none of them can be the one that asks for a shared claim's devices.
    pub(super) fn templates(&mut self, group: &mut Group) {
        for set in &mut group.sets {
            set.template = self.pod(&set.template);
            let leaderless = open_shared_claims(&set.template.shape).find(|it| !self.demands.leaders.contains_key(it));
            if let Some(object) = leaderless.map(|claim| claim.to_string().into()) {
                let obstacle = Obstacle::UnsimulatedDevice { object, field: "only pods that do not exist yet".into() };
                Arc::make_mut(&mut set.template).obstacle = Some(Box::new(obstacle));
            }
        }
        group.groups.iter_mut().for_each(|group| self.templates(group));
    }
}

fn on_node(label: &str, values: Requirement) -> AffinityTerm {
    let pods = PodSelector { namespaces: None, labels: [(label, values)].into_iter().collect() };
    AffinityTerm { key: keys::HOSTNAME.into(), pods }
}
