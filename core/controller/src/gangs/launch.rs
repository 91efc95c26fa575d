//! What a provisioning plan means for each gang's claims.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use joiner_crds::condition::INITIALIZED;
use joiner_model::{
    Assignment, Gang, GangPlacement, GangRefusal, Group, Node, Plan, Pod, SignedDuration, Snapshot, Stage, Supply,
    Text, Timestamp,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Gangs, Record, has_residents, requests, sets};
use crate::back_off::doubling;
use crate::message::{Signal, When};
use crate::objects::{is_deleting, true_since};
use crate::outbox::Outbox;
use crate::view::View;

/// A gang must be refused for this long. One refusal may be due to a pod being made again, or a pool being edited.
const PATIENCE: SignedDuration = SignedDuration::from_secs(5);
/// From when its last node is up. kube-scheduler lets a gang's members wait for each other as long.
const BINDING_DEADLINE: SignedDuration = SignedDuration::from_mins(5);
const FIRST_BACK_OFF_MS: i64 = 60_000;
const LONGEST_BACK_OFF_MS: i64 = 60 * 60_000;

/// A plan, by the names that it uses.
struct Indexed<'a> {
    nodes: FxHashMap<&'a Text, &'a Node>,
    /// The real name of each new claim, and its pods.
    claims: FxHashMap<&'a Text, (&'a Text, &'a [Assignment])>,
    placements: FxHashMap<&'a Text, &'a [Assignment]>,
}

impl Gangs {
    /// `names` are those of the plan's claims, which have just been requested.
    pub(crate) fn note_plan(
        &mut self,
        view: &View,
        out: &mut Outbox,
        snapshot: &Snapshot,
        plan: &Plan,
        names: &[Text],
    ) {
        if snapshot.gangs.is_empty() && self.records.is_empty() {
            return;
        }
        let indexed = Indexed {
            nodes: snapshot.nodes.iter().map(|node| (&node.name, &**node)).collect(),
            claims: plan.claims.iter().zip(names).map(|(claim, name)| (&claim.name, (name, &claim.pods[..]))).collect(),
            placements: plan.placements.iter().map(|placement| (&placement.node, &placement.pods[..])).collect(),
        };
        let outcomes: FxHashMap<_, _> = plan.gangs.iter().map(|outcome| (&outcome.gang.uid, &outcome.result)).collect();
        let mut old = std::mem::take(&mut self.records);
        self.waiting_pods.clear();
        for gang in &snapshot.gangs {
            let record = old.remove(&gang.uid).unwrap_or_default();
            let mut launch = Launch { gangs: self, view, out, uid: &gang.uid, record, plan: &indexed };
            let obstacle = gang.obstacle.clone().map(GangRefusal::Obstacle);
            let outcome = match (&obstacle, outcomes.get(&gang.uid)) {
                (Some(why), _) => Err(why),
                (None, Some(Err(why))) => Err(&**why),
                (None, Some(Ok(places))) => Ok(Some(places)),
                (None, None) => Ok(None),
            };
            let booting = outcome.ok().flatten().map_or(0, |places| launch.note_room(gang, places));
            let is_rolled_back = launch.judge(gang, outcome.err());
            let Launch { mut record, .. } = launch;
            if !record.extras.claims.is_empty() {
                self.waiting_pods.extend(members(gang).cloned());
            }
            let outcome = outcome.map(|places| places.filter(|_| !is_rolled_back));
            requests::note(view, out, snapshot, gang, &mut record, outcome, booting);
            self.records.insert(gang.uid.clone(), record);
        }
        // A group may be deleted before its pods, which are then nominated but will never bind.
        let obstructed = snapshot.gangs.iter().filter(|gang| gang.obstacle.is_some());
        let orphans = LazyCell::new(|| obstructed.flat_map(|gang| members(gang)).collect::<FxHashSet<_>>());
        for (uid, record) in old {
            let mut launch = Launch { gangs: self, view, out, uid: &uid, record, plan: &indexed };
            launch.forget_lost_claims();
            // Nodes that are all up may serve the next attempt, and are left to emptiness.
            if launch.up_since().is_none() {
                let why = "The gang that it was launched for is gone, or has failed";
                launch.roll_back(|pod| orphans.contains(&pod.uid), why.into());
            }
            launch.release();
        }
        // Time alone may change what becomes of these.
        if self.records.values().any(|record| !record.extras.claims.is_empty() || record.reply.is_waiting()) {
            out.signal(Signal::Provision(When::Later));
        }
    }
}

fn members(gang: &Gang) -> impl Iterator<Item = &Text> {
    gang.root.all().into_iter().flat_map(|group| &group.members)
}

/// Whether its scheduler has bound its minimum.
fn has_bound(view: &View, group: &Group) -> bool {
    let is_bound = |uid: &&Text| view.index.pod(uid).is_some_and(|record| record.node.is_some());
    let groups = group.groups.iter().filter(|child| has_bound(view, child)).count();
    group.sets.iter().all(|set| set.count == 0)
        && group.members.iter().filter(is_bound).count() >= group.min_members as usize
        && groups >= group.min_groups.map_or(group.groups.len(), |least| least as usize)
}

/// One gang's launch, while a plan is applied to it.
struct Launch<'a> {
    gangs: &'a mut Gangs,
    view: &'a View,
    out: &'a mut Outbox,
    uid: &'a Text,
    record: Record,
    plan: &'a Indexed<'a>,
}

impl Launch<'_> {
    /// Notes the gang's room, and returns how many of its nodes are not up yet.
    fn note_room(&mut self, gang: &Gang, places: &GangPlacement) -> usize {
        let (indexed, view) = (self.plan, self.view);
        let new =
            places.claims.iter().filter_map(|name| indexed.claims.get(name)).map(|&(name, pods)| (name, pods, true));
        let old = places.nodes.iter().filter_map(|name| indexed.nodes.get(name)).map(|node| {
            let name = node.claim.as_ref().map_or(&node.name, |claim| &claim.name);
            (name, indexed.placements.get(&node.name).copied().unwrap_or_default(), node.stage < Stage::Initialized)
        });
        let sets = sets(&gang.root);
        let (mut booking, mut booting): (Vec<BTreeMap<_, _>>, _) = (vec![Default::default(); sets.len()], 0);
        for (name, pods, is_booting) in new.chain(old) {
            let counts: Vec<_> =
                sets.iter().map(|set| pods.iter().filter(|it| set.has(&it.pod)).count() as u32).collect();
            for (set, &count) in booking.iter_mut().zip(&counts).filter(|(_, count)| **count > 0) {
                set.insert(name.clone(), count);
            }
            let is_leaving = self.gangs.rolled_back.contains_key(name)
                || view.node_of_claim(name).is_some_and(|node| view.is_node_leaving(&node.name));
            // A move may have taken the node since the snapshot, and its room must not be promised.
            booting += usize::from(is_booting || is_leaving);
            // A node that is starting for any other reason is not rolled back with the gang.
            let is_for_a_gang = view.new_claims.get(name).is_some() || self.gangs.annotations.contains_key(name);
            if gang.supply == Supply::Launch
                && ((is_booting && is_for_a_gang) || self.record.extras.claims.contains(name))
            {
                self.record.extras.claims.insert(name.clone());
                self.gangs.annotate(self.out, name, self.uid, counts);
            }
        }
        self.record.extras.booking = booking;
        booting
    }

    /// Returns whether it rolled the launch back.
    fn judge(&mut self, gang: &Gang, refusal: Option<&GangRefusal>) -> bool {
        self.forget_lost_claims();
        let (view, now) = (self.view, self.view.now);
        self.record.refused = refusal.map(|_| self.record.refused.unwrap_or(now));
        if gang.obstacle.is_none() && has_bound(view, &gang.root) {
            self.record.rollbacks = 0;
            self.release();
        }
        if gang.supply != Supply::Launch || self.record.extras.claims.is_empty() {
            return false;
        }
        // With no leader, no hold was removed and no request answered, so that time is not held against the gang.
        let is_overdue = self.up_since().is_some_and(|up| up.max(view.leading_since) + BINDING_DEADLINE <= now);
        // A shortage keeps its offerings out of the next plan, which may find another domain, so that is tried at once.
        let (why, free_tries) = match refusal.zip(self.record.refused) {
            Some((why, since)) if since + PATIENCE <= now => (format!("{gang} {why}"), 1),
            _ if is_overdue => (format!("{gang} did not take its nodes within {BINDING_DEADLINE:#}"), 0),
            _ => return false,
        };
        tracing::warn!(%gang, why, "rolling back a gang's launch");
        let members: FxHashSet<_> = members(gang).collect();
        let is_own = |pod: &Pod| members.contains(&pod.uid) || pod.owner.as_deref() == Some(&gang.object);
        self.roll_back(is_own, format!("Launched for a gang, and rolled back: {why}").into());
        self.record.rollbacks += 1;
        if let Some(failures @ 1..) = self.record.rollbacks.checked_sub(free_tries) {
            self.record.extras.not_before = now + doubling(FIRST_BACK_OFF_MS, failures, LONGEST_BACK_OFF_MS);
        }
        true
    }

    fn forget_lost_claims(&mut self) {
        self.record.extras.claims.retain(|name| {
            let claim = self.view.claim(name);
            let is_alive = claim.is_some_and(|claim| !is_deleting(&**claim));
            if !is_alive {
                self.gangs.unannotate(self.out, name, self.uid);
            }
            is_alive
        });
    }

    /// Since when all its claims have been initialised.
    fn up_since(&self) -> Option<Timestamp> {
        let since = |name: &Text| true_since(&**self.view.index.claim(name)?, INITIALIZED);
        self.record.extras.claims.iter().try_fold(Timestamp::MIN, |latest, name| Some(latest.max(since(name)?)))
    }

    /// Its claims are no longer tied to the gang.
    fn release(&mut self) {
        for claim in std::mem::take(&mut self.record.extras.claims) {
            self.gangs.unannotate(self.out, &claim, self.uid);
        }
    }

    /// Deletes those of its claims that serve nobody else.
    fn roll_back(&mut self, is_own: impl Fn(&Pod) -> bool, why: Text) {
        let claims = self.record.extras.claims.clone();
        self.release();
        self.record.extras.booking.clear();
        for claim in claims {
            if !self.is_needed(&claim, &is_own) {
                self.gangs.delete(self.out, &claim, &why);
            }
        }
        self.out.signal(Signal::Provision(When::Now));
    }

    fn is_needed(&self, claim: &Text, is_own: impl Fn(&Pod) -> bool) -> bool {
        let view = self.view;
        // One that no snapshot has shown yet is left to the lifecycle.
        let Some(node) = view.index.snapshot_node_of(claim) else { return true };
        let placed = self.plan.placements.get(&node.name).into_iter().copied().flatten().map(|it| &it.pod);
        let pool = node.pool().and_then(|name| view.index.pool(name));
        self.gangs.annotations.contains_key(claim)
            || pool.is_some_and(|pool| pool.spec.replicas.is_some())
            || (node.do_not_disrupt && node.stage == Stage::Initialized)
            || has_residents(view, claim)
            || node.expected.iter().chain(placed).any(|pod| !is_own(pod))
    }
}
