//! What a round of planning means for each gang's claims.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use joiner_crds::condition::INITIALIZED;
use joiner_model::{
    Assignment, Gang, GangPlaces, GangRefusal, Group, Node, Plan, Pod, Role, SignedDuration, Snapshot, Stage, Supply,
    Text, Timestamp,
};

use super::{Booking, Record, marks, requests, sets};
use crate::objects::{is_deleting, true_since};
use crate::queue::doubling;
use crate::state::State;
use crate::{provisioning, steering};

/// One round's refusal may come of a pod that is being made again, or of a pool in mid-edit.
const PATIENCE: SignedDuration = SignedDuration::from_secs(5);
/// From when its last node is up. kube-scheduler lets a gang's members wait for each other as long.
const BINDING_DEADLINE: SignedDuration = SignedDuration::from_mins(5);
const FIRST_BACK_OFF_MS: i64 = 60_000;
const LONGEST_BACK_OFF_MS: i64 = 60 * 60_000;

/// A plan, by the names that it uses.
struct Round<'a> {
    nodes: HashMap<&'a Text, &'a Node>,
    /// The real name of each new claim, and its pods.
    claims: HashMap<&'a Text, (&'a Text, &'a [Assignment])>,
    placements: HashMap<&'a Text, &'a [Assignment]>,
}

/// `names` are those of the plan's claims, which have just been requested.
pub(crate) fn note_plan(state: &mut State, snapshot: &Snapshot, plan: &Plan, names: &[Text]) {
    if snapshot.gangs.is_empty() && state.gangs.records.is_empty() {
        return;
    }
    let round = Round {
        nodes: snapshot.nodes.iter().map(|node| (&node.name, &**node)).collect(),
        claims: plan.claims.iter().zip(names).map(|(claim, name)| (&claim.name, (name, &claim.pods[..]))).collect(),
        placements: plan.placements.iter().map(|placement| (&placement.node, &placement.pods[..])).collect(),
    };
    let outcomes: HashMap<_, _> = plan.gangs.iter().map(|outcome| (&outcome.gang.uid, &outcome.result)).collect();
    let mut old = std::mem::take(&mut state.gangs.records);
    state.gangs.awaited.clear();
    for gang in &snapshot.gangs {
        let mut launch = Launch { uid: &gang.uid, record: old.remove(&gang.uid).unwrap_or_default(), round: &round };
        let obstacle = gang.obstacle.clone().map(GangRefusal::Obstacle);
        let outcome = match (&obstacle, outcomes.get(&gang.uid)) {
            (Some(why), _) => Err(why),
            (None, Some(Err(why))) => Err(&**why),
            (None, Some(Ok(places))) => Ok(Some(places)),
            (None, None) => Ok(None),
        };
        let booting = outcome.ok().flatten().map_or(0, |places| launch.take_in(state, gang, places));
        let is_rolled_back = launch.judge(state, gang, outcome.err());
        let Launch { mut record, .. } = launch;
        if !record.claims.is_empty() {
            state.gangs.awaited.extend(members(gang).cloned());
        }
        let outcome = outcome.map(|places| places.filter(|_| !is_rolled_back));
        requests::note(state, snapshot, gang, &mut record, outcome, booting);
        state.gangs.records.insert(gang.uid.clone(), record);
    }
    // A group may be deleted before its pods, which then have their places and will never take them.
    let obstructed = snapshot.gangs.iter().filter(|gang| gang.obstacle.is_some());
    let orphans = LazyCell::new(|| obstructed.flat_map(|gang| members(gang)).collect::<HashSet<_>>());
    for (uid, record) in old {
        let mut launch = Launch { uid: &uid, record, round: &round };
        launch.forget_lost_claims(state);
        // Nodes that are all up may serve the next attempt, and are left to emptiness.
        if launch.up_since(state).is_none() {
            let why = "The gang that it was launched for is gone, or has failed";
            launch.roll_back(state, |pod| orphans.contains(&pod.uid), why.into());
        }
        launch.release(state);
    }
}

fn members(gang: &Gang) -> impl Iterator<Item = &Text> {
    gang.root.all().into_iter().flat_map(|group| &group.members)
}

/// Whether its scheduler has bound its minimum.
fn has_bound(state: &State, group: &Group) -> bool {
    let is_bound = |uid: &&Text| state.index.pod(uid).is_some_and(|record| record.node.is_some());
    let groups = group.groups.iter().filter(|child| has_bound(state, child)).count();
    group.sets.iter().all(|set| set.count == 0)
        && group.members.iter().filter(is_bound).count() >= group.min_members as usize
        && groups >= group.min_groups.map_or(group.groups.len(), |least| least as usize)
}

fn is_going(state: &State, claim: &str) -> bool {
    let node = state.index.claim(claim).and_then(|claim| state.index.node_of(claim));
    node.is_some_and(|node| steering::is_leaving(state, &node.name))
}

struct Launch<'a> {
    uid: &'a Text,
    record: Record,
    round: &'a Round<'a>,
}

impl Launch<'_> {
    /// Notes the gang's room, and returns how many of its nodes are not up yet.
    fn take_in(&mut self, state: &mut State, gang: &Gang, places: &GangPlaces) -> usize {
        let round = self.round;
        let new =
            places.claims.iter().filter_map(|name| round.claims.get(name)).map(|&(name, pods)| (name, pods, true));
        let old = places.nodes.iter().filter_map(|name| round.nodes.get(name)).map(|node| {
            let name = node.claim.as_ref().map_or(&node.name, |claim| &claim.name);
            (name, round.placements.get(&node.name).copied().unwrap_or_default(), node.stage < Stage::Initialized)
        });
        let sets = sets(&gang.root);
        let (mut booking, mut booting): (Booking, _) = (vec![Default::default(); sets.len()], 0);
        for (name, pods, is_booting) in new.chain(old) {
            let counts: Vec<_> =
                sets.iter().map(|set| pods.iter().filter(|it| set.has(&it.pod)).count() as u32).collect();
            for (set, &count) in booking.iter_mut().zip(&counts).filter(|(_, count)| **count > 0) {
                set.insert(name.clone(), count);
            }
            // A move may have taken the node since the snapshot, and its room must not be promised.
            booting += usize::from(is_booting || is_going(state, name));
            // A node that is starting for any other reason is not a gang's to take back.
            let is_for_a_gang = state.provisioning.creating(name).is_some() || state.gangs.marks.contains_key(name);
            if gang.supply == Supply::Launch && ((is_booting && is_for_a_gang) || self.record.claims.contains(name)) {
                self.record.claims.insert(name.clone());
                marks::set(state, name, self.uid, counts);
            }
        }
        self.record.booking = booking;
        booting
    }

    /// Returns whether it rolled the launch back.
    fn judge(&mut self, state: &mut State, gang: &Gang, refusal: Option<&GangRefusal>) -> bool {
        self.forget_lost_claims(state);
        let now = state.now;
        self.record.refused = refusal.map(|_| self.record.refused.unwrap_or(now));
        if gang.obstacle.is_none() && has_bound(state, &gang.root) {
            self.record.roll_backs = 0;
            self.release(state);
        }
        if gang.supply != Supply::Launch || self.record.claims.is_empty() {
            return false;
        }
        // With no leader, no hold was lifted and no request answered, so that time is not held against the gang.
        let is_overdue = self.up_since(state).is_some_and(|up| up.max(state.gangs.led_since) + BINDING_DEADLINE <= now);
        // A shortage keeps its offerings out of the next plan, which may find another domain, so that is tried at once.
        let (why, free_tries) = match refusal.zip(self.record.refused) {
            Some((why, since)) if since + PATIENCE <= now => (format!("{gang} {why}"), 1),
            _ if is_overdue => (format!("{gang} did not take its nodes within {BINDING_DEADLINE:#}"), 0),
            _ => return false,
        };
        tracing::warn!(%gang, why, "rolling back a gang's launch");
        let members: HashSet<_> = members(gang).collect();
        let is_own = |pod: &Pod| members.contains(&pod.uid) || pod.owner.as_deref() == Some(&gang.object);
        self.roll_back(state, is_own, format!("Launched for a gang, and rolled back: {why}").into());
        self.record.roll_backs += 1;
        if let Some(strikes @ 1..) = self.record.roll_backs.checked_sub(free_tries) {
            self.record.not_before = now + doubling(FIRST_BACK_OFF_MS, strikes, LONGEST_BACK_OFF_MS);
        }
        true
    }

    fn forget_lost_claims(&mut self, state: &mut State) {
        self.record.claims.retain(|name| {
            let claim = state.index.claim(name).or_else(|| state.provisioning.creating(name));
            let is_alive = claim.is_some_and(|claim| !is_deleting(&**claim));
            if !is_alive {
                marks::clear(state, name, self.uid);
            }
            is_alive
        });
    }

    /// Since when all its claims have been initialised.
    fn up_since(&self, state: &State) -> Option<Timestamp> {
        let since = |name: &Text| true_since(&**state.index.claim(name)?, INITIALIZED);
        self.record.claims.iter().try_fold(Timestamp::MIN, |latest, name| Some(latest.max(since(name)?)))
    }

    /// Its claims become like any others.
    fn release(&mut self, state: &mut State) {
        for claim in std::mem::take(&mut self.record.claims) {
            marks::clear(state, &claim, self.uid);
        }
    }

    /// Deletes those of its claims that serve nobody else.
    fn roll_back(&mut self, state: &mut State, is_own: impl Fn(&Pod) -> bool, why: Arc<str>) {
        let claims = self.record.claims.clone();
        self.release(state);
        self.record.booking.clear();
        for claim in claims {
            if !self.is_needed(state, &claim, &is_own) {
                marks::take_back(state, &claim, &why);
            }
        }
        provisioning::hurry(state);
    }

    fn is_needed(&self, state: &State, claim: &Text, is_own: impl Fn(&Pod) -> bool) -> bool {
        let record = state.index.claim(claim).and_then(|claim| state.index.node_of(claim));
        let mut residents = record.into_iter().flat_map(|node| state.index.pods_on(&node.name));
        // One that no snapshot has shown yet is left to the lifecycle.
        let Some(node) = state.index.planned_node(claim) else { return true };
        let placed = self.round.placements.get(&node.name).into_iter().copied().flatten().map(|it| &it.pod);
        let pool = node.pool().and_then(|name| state.index.pool(name));
        state.gangs.marks.contains_key(claim)
            || pool.is_some_and(|pool| pool.spec.replicas.is_some())
            || (node.do_not_disrupt && node.stage == Stage::Initialized)
            || residents.any(|it| it.pod.role == Role::Workload && !it.is_finished())
            || node.expected.iter().chain(placed).any(|pod| !is_own(pod))
    }
}
