//! Which node each planned pod is to go to. Steering keeps this up to date.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_model::{Owner, Pod, Shape, Text, Timestamp};
use rustc_hash::FxHashMap;

/// A node, by its claim's name if it has one, since that is known before the Node exists.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Target {
    Claim(Text),
    /// One that has no claim.
    Node(Text),
}

/// Pods that can stand in for each other.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Workload {
    namespace: Text,
    owner: Option<Arc<Owner>>,
    shape: Arc<Shape>,
}

impl Workload {
    pub(crate) fn of(pod: &Pod) -> Self {
        Self { namespace: pod.namespace.clone(), owner: pod.owner.clone(), shape: pod.shape.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    /// The pod is unbound.
    Pending,
    /// The pod still runs on this node, which is leaving.
    Moving(Text),
    /// The pod has been evicted, and its successor has not appeared.
    Evicted,
}

#[derive(Clone, Debug)]
pub(crate) struct Nomination {
    pub(crate) target: Target,
    pub(crate) pod: Arc<Pod>,
    pub(crate) status: Status,
    pub(crate) since: Timestamp,
    pub(crate) turn: u32,
    /// The node was not up yet when the pod was sent there.
    pub(crate) is_on_new_node: bool,
    /// When its scheduler was last seen to turn the pod down.
    pub(crate) refused: Option<Timestamp>,
}

impl Nomination {
    pub(crate) fn new(target: Target, pod: Arc<Pod>, status: Status, since: Timestamp) -> Self {
        Self { target, pod, status, since, turn: 0, is_on_new_node: false, refused: None }
    }
}

/// Whether the two are interchangeable. A ReplicaSet's pods are, even if admission has changed one.
pub(crate) fn are_alike(a: &Pod, b: &Pod) -> bool {
    (&a.namespace, &a.owner) == (&b.namespace, &b.owner)
        && (a.owner.as_ref().is_some_and(|owner| &*owner.kind == "ReplicaSet") || a.shape == b.shape)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Hold {
    #[default]
    None,
    /// The node has the taint, or gets it in place of its cordon.
    Held,
    Ended,
}

/// A target that has nominated pods, or a hold.
#[derive(Debug, Default)]
pub(crate) struct Destination {
    /// By pod uid.
    pub(crate) pods: BTreeSet<Text>,
    pub(crate) hold: Hold,
    /// Its pods have been queued for their tolerations.
    pub(crate) is_steering: bool,
    /// The plan that first sent pods here.
    pub(crate) plan: u64,
    /// When one of its pods was last added, steered, evicted or bound, or the node last became more able to take them.
    pub(crate) progress: Timestamp,
    pub(crate) was_ready: bool,
    /// When the node last lost a taint or cordon, other than the hold.
    pub(crate) unblocked: Timestamp,
    /// When it was first seen with the hold's taint.
    pub(crate) held_since: Option<Timestamp>,
    /// When it was first seen initialised and unheld.
    pub(crate) open_since: Option<Timestamp>,
    /// The workloads of which a planned pod has bound here.
    pub(crate) bound_workloads: Vec<Workload>,
    /// A pod has bound here that was not planned here.
    pub(crate) has_unplanned_pod: bool,
}

#[derive(Default)]
pub(crate) struct Nominations {
    /// By pod uid.
    pods: FxHashMap<Text, Nomination>,
    pub(crate) destinations: BTreeMap<Target, Destination>,
    /// By owner: the uids of the evicted pods whose successors have not appeared.
    evicted: FxHashMap<Arc<Owner>, Vec<Text>>,
    /// By plan: the latest progress of any of its destinations. A plan's pods share one scheduler queue, and a spread
    /// makes them wait for each other.
    pub(crate) plan_progress: FxHashMap<u64, Timestamp>,
    /// Counts the plans.
    pub(crate) plan: u64,
}

impl Nominations {
    pub(crate) fn has(&self, uid: &str) -> bool {
        self.pods.contains_key(uid)
    }

    pub(crate) fn get(&self, uid: &str) -> Option<&Nomination> {
        self.pods.get(uid)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Nomination> {
        self.pods.values()
    }

    pub(crate) fn at(&self, destination: &Destination) -> impl Iterator<Item = &Nomination> {
        destination.pods.iter().filter_map(|uid| self.pods.get(uid))
    }

    pub(crate) fn to(&self, target: &Target) -> impl Iterator<Item = &Nomination> {
        self.destinations.get(target).into_iter().flat_map(|destination| self.at(destination))
    }

    pub(crate) fn any_moving(&self) -> bool {
        self.all().any(|nomination| matches!(nomination.status, Status::Moving(_)))
    }

    pub(crate) fn held_mut(&mut self, target: &Target) -> Option<&mut Destination> {
        self.destinations.get_mut(target).filter(|destination| destination.hold == Hold::Held)
    }

    pub(crate) fn destination(&mut self, target: &Target) -> &mut Destination {
        self.destinations
            .entry(target.clone())
            .or_insert_with(|| Destination { plan: self.plan, ..Destination::default() })
    }

    /// Replaces any nomination that the pod had.
    pub(crate) fn add(&mut self, nomination: Nomination) {
        let uid = nomination.pod.uid.clone();
        self.remove(&uid);
        let destination = self.destination(&nomination.target);
        destination.pods.insert(uid.clone());
        destination.progress = destination.progress.max(nomination.since);
        if let Some(owner) = nomination.pod.owner.as_ref().filter(|_| nomination.status == Status::Evicted) {
            self.evicted.entry(owner.clone()).or_default().push(uid.clone());
        }
        self.pods.insert(uid, nomination);
    }

    pub(crate) fn remove(&mut self, uid: &str) -> Option<Nomination> {
        let nomination = self.pods.remove(uid)?;
        if let Some(destination) = self.destinations.get_mut(&nomination.target) {
            destination.pods.remove(uid);
        }
        if let Some(owner) = nomination.pod.owner.as_ref().filter(|_| nomination.status == Status::Evicted) {
            let evicted = self.evicted.entry(owner.clone()).or_default();
            evicted.retain(|other| **other != *uid);
            if evicted.is_empty() {
                self.evicted.remove(owner);
            }
        }
        Some(nomination)
    }

    /// Returns whether any pod was planned there.
    pub(crate) fn remove_destination(&mut self, target: &Target) -> bool {
        let nominated = self.destinations.remove(target).map(|destination| destination.pods).unwrap_or_default();
        nominated.iter().for_each(|uid| drop(self.remove(uid)));
        !nominated.is_empty()
    }

    /// The latest progress of the destination, or of any other of its plan.
    pub(crate) fn last_progress(&self, target: &Target) -> Timestamp {
        let Some(Destination { plan, progress, .. }) = self.destinations.get(target) else { return Timestamp::MIN };
        *self.plan_progress.get(plan).map_or(progress, |of_plan| of_plan.max(progress))
    }

    pub(crate) fn note_progress(&mut self, target: &Target, now: Timestamp) {
        if let Some(destination) = self.destinations.get_mut(target) {
            destination.progress = now;
            self.plan_progress.insert(destination.plan, now);
        }
    }

    /// The pod will never bind. If it was evicted, its nomination is kept for the one that its owner makes next.
    pub(crate) fn note_pod_ended(&mut self, uid: &str, now: Timestamp) {
        if self.get(uid).is_none_or(|nomination| nomination.status == Status::Evicted) {
            return;
        }
        if let Some(nomination) =
            self.remove(uid).filter(|it| matches!(it.status, Status::Moving(_)) && it.pod.owner.is_some())
        {
            self.note_progress(&nomination.target, now);
            self.add(Nomination { status: Status::Evicted, since: now, ..nomination });
        }
    }

    /// Passes an evicted pod's nomination to a new pod of its owner: from the pod of the same name, or else the oldest.
    pub(crate) fn inherit(&mut self, pod: &Arc<Pod>, now: Timestamp) -> bool {
        let Some(evicted) = pod.owner.as_ref().and_then(|owner| self.evicted.get(owner)) else { return false };
        let pods = || evicted.iter().filter_map(|uid| Some(&self.get(uid)?.pod));
        let found = pods().find(|it| it.name == pod.name).or_else(|| pods().find(|it| are_alike(it, pod)));
        let Some(nomination) = found.cloned().and_then(|it| self.remove(&it.uid)) else { return false };
        // A pod that admission has changed is not the one that the node was bought for.
        let is_on_new_node = nomination.is_on_new_node && nomination.pod.shape == pod.shape;
        self.add(Nomination { pod: pod.clone(), status: Status::Pending, since: now, is_on_new_node, ..nomination });
        true
    }

    pub(crate) fn note_refusal(&mut self, uid: &str, now: Timestamp) {
        self.pods.get_mut(uid).into_iter().for_each(|nomination| nomination.refused = Some(now));
    }

    /// Swaps the destinations of two pods.
    pub(crate) fn swap(&mut self, a: Nomination, b: Nomination) {
        let (target, turn, is_on_new_node) = (a.target.clone(), a.turn, a.is_on_new_node);
        self.add(Nomination { target: b.target.clone(), turn: b.turn, is_on_new_node: b.is_on_new_node, ..a });
        self.add(Nomination { target, turn, is_on_new_node, ..b });
    }

    /// The pod has bound. If it took the room of an interchangeable pod, that pod gets the destination which this one
    /// did not use, and its uid is returned.
    pub(crate) fn note_binding(&mut self, pod: &Pod, landed: &Target, now: Timestamp) -> Option<Text> {
        let own = self.remove(&pod.uid);
        if let Some(own) = &own {
            self.note_progress(&own.target, now);
        }
        let (destination, workload) = (self.destinations.get(landed)?, Workload::of(pod));
        let is_home = own.as_ref().is_some_and(|own| own.target == *landed);
        let twin = own.filter(|_| !is_home).and_then(|own| {
            Some((self.at(destination).find(|nomination| are_alike(&nomination.pod, pod))?.clone(), own))
        });
        let destination = self.destinations.get_mut(landed)?;
        if !is_home && twin.is_none() {
            destination.has_unplanned_pod = true;
        } else if !destination.bound_workloads.contains(&workload) {
            destination.bound_workloads.push(workload);
        }
        let (twin, own) = twin?;
        let uid = twin.pod.uid.clone();
        self.add(Nomination { target: own.target, turn: own.turn, is_on_new_node: own.is_on_new_node, ..twin });
        Some(uid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn pod(owner: &str, name: &str, uid: &str) -> Arc<Pod> {
        let owner = Some(Arc::new(Owner { kind: "StatefulSet".into(), namespace: "ns".into(), name: owner.into() }));
        Arc::new(Pod { name: name.into(), uid: uid.into(), owner, ..Pod::default() })
    }

    fn claim(name: &str) -> Target {
        Target::Claim(name.into())
    }

    fn nominations(nominated: &[(&Arc<Pod>, &str)], status: &Status) -> Nominations {
        let mut nominations = Nominations::default();
        for (pod, target) in nominated {
            let (target, pod, status) = (claim(target), Arc::clone(pod), status.clone());
            nominations.add(Nomination::new(target, pod, status, NOW));
        }
        nominations
    }

    #[test]
    fn an_evicted_pods_nomination_passes_only_to_its_own_workload_and_first_to_its_namesake() {
        let mut nominations = nominations(
            &[(&pod("db", "db-0", "1"), "a"), (&pod("db", "db-1", "2"), "b")],
            &Status::Moving("old".into()),
        );
        assert!(!nominations.inherit(&pod("db", "db-2", "3"), NOW), "nothing has been evicted yet");
        ["1", "2", "2"].into_iter().for_each(|uid| nominations.note_pod_ended(uid, NOW));
        assert!(!nominations.inherit(&pod("web", "db-1", "4"), NOW));
        assert!(nominations.inherit(&pod("db", "db-1", "5"), NOW) && nominations.inherit(&pod("db", "db-9", "6"), NOW));
        assert_eq!(["5", "6"].map(|uid| nominations.get(uid).unwrap().target.clone()), [claim("b"), claim("a")]);
        assert!(nominations.evicted.is_empty() && nominations.all().count() == 2);
    }

    #[test]
    fn a_deleted_pending_pod_leaves_no_nomination_behind() {
        let mut nominations = nominations(&[(&pod("db", "db-0", "1"), "a")], &Status::Pending);
        nominations.note_pod_ended("1", NOW);
        assert!(nominations.all().next().is_none() && nominations.destinations[&claim("a")].pods.is_empty());
    }

    #[test]
    fn pods_of_one_workload_swap_destinations_and_others_count_as_unplanned() {
        let (first, second, other) = (pod("db", "db-0", "1"), pod("db", "db-1", "2"), pod("web", "web-0", "3"));
        let mut nominations = nominations(&[(&first, "a"), (&second, "b"), (&other, "c")], &Status::Pending);
        assert_eq!(nominations.note_binding(&first, &claim("b"), NOW), Some("2".into()));
        assert_eq!(nominations.get("2").unwrap().target, claim("a"));
        assert!(!nominations.destinations[&claim("b")].has_unplanned_pod);
        assert_eq!(nominations.note_binding(&other, &claim("a"), NOW), None);
        assert!(nominations.destinations[&claim("a")].has_unplanned_pod && nominations.get("3").is_none());
    }
}
