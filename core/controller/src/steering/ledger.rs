//! Who is to go where.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use joiner_model::{Owner, Pod, Shape, Text, Timestamp};

/// A machine, by the name that it keeps from launch to the end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Target {
    Claim(Text),
    /// One that has no claim.
    Node(Text),
}

/// Pods that can stand in for each other.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Workload {
    namespace: Text,
    owner: Option<Arc<Owner>>,
    shape: Arc<Shape>,
}

impl Workload {
    pub(super) fn of(pod: &Pod) -> Self {
        Self { namespace: pod.namespace.clone(), owner: pod.owner.clone(), shape: pod.shape.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Status {
    /// The pod is unbound.
    Waiting,
    /// The pod still runs on this node, which is leaving.
    Moving(Text),
    /// The pod has been evicted, and its successor has not appeared.
    Vacant,
}

#[derive(Clone, Debug)]
pub(super) struct Place {
    pub(super) target: Target,
    pub(super) pod: Arc<Pod>,
    pub(super) status: Status,
    pub(super) since: Timestamp,
    pub(super) turn: u32,
    /// The node was not up yet when the pod was sent there.
    pub(super) is_on_new_node: bool,
    /// When its scheduler was last seen to turn the pod down.
    pub(super) refused: Option<Timestamp>,
}

impl Place {
    pub(super) fn new(target: Target, pod: Arc<Pod>, status: Status, since: Timestamp) -> Self {
        Self { target, pod, status, since, turn: 0, is_on_new_node: false, refused: None }
    }
}

/// Whether either pod would do in the other's place. A ReplicaSet's differ only in what admission made of them.
pub(super) fn are_alike(a: &Pod, b: &Pod) -> bool {
    (&a.namespace, &a.owner) == (&b.namespace, &b.owner)
        && (a.owner.as_ref().is_some_and(|owner| &*owner.kind == "ReplicaSet") || a.shape == b.shape)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Hold {
    #[default]
    None,
    /// The node has the taint, or gets it in place of its cordon.
    Held,
    Ended,
}

/// A target that has places, or a hold.
#[derive(Debug, Default)]
pub(super) struct Site {
    /// By pod uid.
    pub(super) places: BTreeSet<Text>,
    pub(super) hold: Hold,
    /// Its pods have been queued for their tolerations.
    pub(super) is_steering: bool,
    /// The plan that first sent pods here.
    pub(super) round: u64,
    /// When one of its pods was last added, steered, evicted or bound, or the node last became more able to take them.
    pub(super) progress: Timestamp,
    pub(super) was_ready: bool,
    /// When the node last lost a taint or cordon, other than the hold.
    pub(super) unblocked: Timestamp,
    /// When it was first seen with the hold's taint.
    pub(super) held_since: Option<Timestamp>,
    /// When it was first seen initialised and unheld.
    pub(super) open_since: Option<Timestamp>,
    /// The workloads of which a planned pod has bound here.
    pub(super) served: Vec<Workload>,
    /// A pod has bound here that was not planned here.
    pub(super) has_stranger: bool,
}

#[derive(Default)]
pub(super) struct Ledger {
    places: HashMap<Text, Place>,
    pub(super) sites: BTreeMap<Target, Site>,
    /// The uids of the evicted pods whose places are vacant.
    vacancies: HashMap<Arc<Owner>, Vec<Text>>,
    /// The latest progress of any site of a round. Its pods queue for one scheduler, and wait on each other's spread.
    pub(super) rounds: HashMap<u64, Timestamp>,
    pub(super) round: u64,
}

impl Ledger {
    pub(super) fn place(&self, uid: &str) -> Option<&Place> {
        self.places.get(uid)
    }

    pub(super) fn places(&self) -> impl Iterator<Item = &Place> {
        self.places.values()
    }

    pub(super) fn places_at(&self, site: &Site) -> impl Iterator<Item = &Place> {
        site.places.iter().filter_map(|uid| self.places.get(uid))
    }

    pub(super) fn site(&mut self, target: &Target) -> &mut Site {
        self.sites.entry(target.clone()).or_insert_with(|| Site { round: self.round, ..Site::default() })
    }

    /// Replaces any place that the pod had.
    pub(super) fn add(&mut self, place: Place) {
        let uid = place.pod.uid.clone();
        self.remove(&uid);
        let site = self.site(&place.target);
        site.places.insert(uid.clone());
        site.progress = site.progress.max(place.since);
        if let Some(owner) = place.pod.owner.as_ref().filter(|_| place.status == Status::Vacant) {
            self.vacancies.entry(owner.clone()).or_default().push(uid.clone());
        }
        self.places.insert(uid, place);
    }

    pub(super) fn remove(&mut self, uid: &str) -> Option<Place> {
        let place = self.places.remove(uid)?;
        if let Some(site) = self.sites.get_mut(&place.target) {
            site.places.remove(uid);
        }
        if let Some(owner) = place.pod.owner.as_ref().filter(|_| place.status == Status::Vacant) {
            let vacancies = self.vacancies.entry(owner.clone()).or_default();
            vacancies.retain(|vacant| **vacant != *uid);
            if vacancies.is_empty() {
                self.vacancies.remove(owner);
            }
        }
        Some(place)
    }

    /// Says whether it had places.
    pub(super) fn remove_site(&mut self, target: &Target) -> bool {
        let places = self.sites.remove(target).map(|site| site.places).unwrap_or_default();
        places.iter().for_each(|uid| drop(self.remove(uid)));
        !places.is_empty()
    }

    /// The latest progress of the site, or of any other of its plan.
    pub(super) fn last_progress(&self, target: &Target) -> Timestamp {
        let of_site =
            |site: &Site| self.rounds.get(&site.round).map_or(site.progress, |round| site.progress.max(*round));
        self.sites.get(target).map_or(Timestamp::MIN, of_site)
    }

    pub(super) fn advance(&mut self, target: &Target, now: Timestamp) {
        if let Some(site) = self.sites.get_mut(target) {
            site.progress = now;
            self.rounds.insert(site.round, now);
        }
    }

    /// The pod will never bind. If it was evicted, its place is kept for the one that its owner makes next.
    pub(super) fn vacate(&mut self, uid: &str, now: Timestamp) {
        if self.place(uid).is_none_or(|place| place.status == Status::Vacant) {
            return;
        }
        if let Some(place) =
            self.remove(uid).filter(|it| matches!(it.status, Status::Moving(_)) && it.pod.owner.is_some())
        {
            self.advance(&place.target, now);
            self.add(Place { status: Status::Vacant, since: now, ..place });
        }
    }

    /// Gives a new pod a vacant place of its owner: its namesake's, or else the oldest that is as good.
    pub(super) fn inherit(&mut self, pod: &Arc<Pod>, now: Timestamp) -> bool {
        let Some(vacancies) = pod.owner.as_ref().and_then(|owner| self.vacancies.get(owner)) else { return false };
        let mut places = vacancies.iter().filter_map(|uid| self.place(uid));
        let found =
            places.clone().find(|it| it.pod.name == pod.name).or_else(|| places.find(|it| are_alike(&it.pod, pod)));
        let Some(place) = found.map(|place| place.pod.uid.clone()).and_then(|uid| self.remove(&uid)) else {
            return false;
        };
        // A pod that admission has changed is not the one that the node was bought for.
        let is_on_new_node = place.is_on_new_node && place.pod.shape == pod.shape;
        self.add(Place { pod: pod.clone(), status: Status::Waiting, since: now, is_on_new_node, ..place });
        true
    }

    pub(super) fn note_refusal(&mut self, uid: &str, now: Timestamp) {
        self.places.get_mut(uid).into_iter().for_each(|place| place.refused = Some(now));
    }

    /// Gives each of two pods the other's place.
    pub(super) fn swap(&mut self, a: Place, b: Place) {
        let (target, turn, is_on_new_node) = (a.target.clone(), a.turn, a.is_on_new_node);
        self.add(Place { target: b.target.clone(), turn: b.turn, is_on_new_node: b.is_on_new_node, ..a });
        self.add(Place { target, turn, is_on_new_node, ..b });
    }

    /// The pod has bound. If it took the place of one of its kind, that one gets the pod's, and is returned.
    pub(super) fn settle(&mut self, pod: &Pod, landed: &Target, now: Timestamp) -> Option<Text> {
        let own = self.remove(&pod.uid);
        if let Some(own) = &own {
            self.advance(&own.target, now);
        }
        let (site, workload) = (self.sites.get(landed)?, Workload::of(pod));
        let is_home = own.as_ref().is_some_and(|own| own.target == *landed);
        let twin = own
            .filter(|_| !is_home)
            .and_then(|own| Some((self.places_at(site).find(|place| are_alike(&place.pod, pod))?.clone(), own)));
        let site = self.sites.get_mut(landed)?;
        if !is_home && twin.is_none() {
            site.has_stranger = true;
        } else if !site.served.contains(&workload) {
            site.served.push(workload);
        }
        let (twin, own) = twin?;
        let uid = twin.pod.uid.clone();
        self.add(Place { target: own.target, turn: own.turn, is_on_new_node: own.is_on_new_node, ..twin });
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

    fn ledger(places: &[(&Arc<Pod>, &str)], status: &Status) -> Ledger {
        let mut ledger = Ledger::default();
        for (pod, target) in places {
            let (target, pod, status) = (claim(target), Arc::clone(pod), status.clone());
            ledger.add(Place::new(target, pod, status, NOW));
        }
        ledger
    }

    #[test]
    fn an_evicted_pods_place_passes_only_to_its_own_workload_and_first_to_its_namesake() {
        let mut ledger =
            ledger(&[(&pod("db", "db-0", "1"), "a"), (&pod("db", "db-1", "2"), "b")], &Status::Moving("old".into()));
        assert!(!ledger.inherit(&pod("db", "db-2", "3"), NOW), "nothing has been evicted yet");
        ["1", "2", "2"].into_iter().for_each(|uid| ledger.vacate(uid, NOW));
        assert!(!ledger.inherit(&pod("web", "db-1", "4"), NOW));
        assert!(ledger.inherit(&pod("db", "db-1", "5"), NOW) && ledger.inherit(&pod("db", "db-9", "6"), NOW));
        assert_eq!(["5", "6"].map(|uid| ledger.place(uid).unwrap().target.clone()), [claim("b"), claim("a")]);
        assert!(ledger.vacancies.is_empty() && ledger.places().count() == 2);
    }

    #[test]
    fn a_deleted_pending_pod_leaves_no_place_behind() {
        let mut ledger = ledger(&[(&pod("db", "db-0", "1"), "a")], &Status::Waiting);
        ledger.vacate("1", NOW);
        assert!(ledger.places().next().is_none() && ledger.sites[&claim("a")].places.is_empty());
    }

    #[test]
    fn pods_of_one_workload_swap_places_and_others_are_strangers() {
        let (first, second, other) = (pod("db", "db-0", "1"), pod("db", "db-1", "2"), pod("web", "web-0", "3"));
        let mut ledger = ledger(&[(&first, "a"), (&second, "b"), (&other, "c")], &Status::Waiting);
        assert_eq!(ledger.settle(&first, &claim("b"), NOW), Some("2".into()));
        assert_eq!(ledger.place("2").unwrap().target, claim("a"));
        assert!(!ledger.sites[&claim("b")].has_stranger);
        assert_eq!(ledger.settle(&other, &claim("a"), NOW), None);
        assert!(ledger.sites[&claim("a")].has_stranger && ledger.place("3").is_none());
    }
}
