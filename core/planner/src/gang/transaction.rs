//! Seats one gang's minimum, group by group, or leaves the board as it was.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_model::{GangRefusal, Labels, Supply, Text, Unschedulable};

use super::domain::{self, Fence};
use super::pods_of;
use super::roll::{Entry, Roll};
use crate::ids::PodId;
use crate::place::Scope;
use crate::place::board::{Board, Checkpoint};
use crate::place::draft::Draft;

pub(super) type Outcome = Result<Seating, Arc<GangRefusal>>;

/// A group that has its minimum.
#[derive(Default)]
pub(super) struct Seating {
    pub(super) seated: Vec<PodId>,
    pub(super) domains: BTreeMap<Text, Labels>,
    /// Members beyond the minimum, with the domain that they must stay in.
    pub(super) extras: Vec<(Option<Fence>, Vec<PodId>)>,
    /// Subgroups that got nothing, and that the group can do without.
    pub(super) refused: Vec<(Arc<GangRefusal>, Vec<PodId>)>,
}

struct Transaction<'b, 'p, 's> {
    board: &'b mut Board<'p, 's>,
    supply: Supply,
    /// The first of the drafts that are there already and may grow and be repacked, which is slower.
    shared_from: Option<usize>,
    effort: u32,
}

/// What it takes to undo a part of a transaction.
struct Savepoint {
    checkpoint: Checkpoint,
    /// Those that are shared. The board's trail does not cover changes to drafts.
    drafts: Vec<Draft>,
}

impl Board<'_, '_> {
    /// Uses up one of `squeezes` if it repacks the drafts of others in vain.
    pub(super) fn admit(&mut self, Entry { gang, roll, .. }: &Entry, scope: Scope, squeezes: &mut u32) -> Outcome {
        if let Some(obstacle) = &gang.obstacle {
            return Err(GangRefusal::Obstacle(obstacle.clone()).into());
        }
        let mut cells = self.problem.market.no_cells();
        cells.set_range(.., gang.supply == Supply::Launch);
        let everywhere = Fence { labels: Labels::new(), hosts: scope.receivers.to_vec(), cells };
        let (own, shared_from) = (self.drafts.len(), if *squeezes > 0 { 0 } else { self.drafts.len() });
        let could_share = shared_from < own || !roll.children.is_empty();
        let mut transaction =
            Transaction { board: self, supply: gang.supply, shared_from: None, effort: scope.effort / 8 };
        transaction.group(roll, &everywhere).or_else(|refusal| {
            // Under a limit, the room that other pods leave on their new nodes may be all that there is.
            if !could_share || !matches!(*refusal, GangRefusal::NoRoom { .. }) || refusal.is_lasting() {
                return Err(refusal);
            }
            transaction.shared_from = Some(shared_from);
            transaction.group(roll, &everywhere).inspect_err(|_| *squeezes -= u32::from(shared_from < own))
        })
    }
}

impl Transaction<'_, '_, '_> {
    fn group(&mut self, roll: &Roll, fence: &Fence) -> Outcome {
        let (name, keys) = (&roll.group.name, &roll.group.topology_keys);
        if let Some(shortage) = roll.shortage() {
            return Err(shortage.into());
        } else if keys.is_empty() {
            return self.all_or_nothing(roll, fence);
        }
        let domains = fence.domains(self.board.problem, roll);
        let seated = self.best_of(roll, &domains).and_then(|best| Ok((best, self.all_or_nothing(roll, best)?)));
        match (seated, domain::unchosen(self.board.problem, keys)) {
            (Ok((best, mut seating)), _) => {
                // Its minimum runs on nodes that lack a key, so there is no domain for the members beyond it.
                let lacking = keys.iter().find(|key| !best.labels.contains_key(*key));
                if let Some(key) = lacking.filter(|_| !seating.extras.is_empty()) {
                    return Err(GangRefusal::NoDomain { group: name.clone(), key: key.clone() }.into());
                }
                let own = best.labels.iter().filter(|(key, _)| keys.contains(key));
                seating.domains.insert(name.clone(), own.map(|(key, value)| (key.clone(), value.clone())).collect());
                Ok(seating)
            }
            (Err(refusal), Some(key)) if matches!(*refusal, GangRefusal::NoRoom { .. }) => {
                Err(GangRefusal::NoDomain { group: name.clone(), key: key.clone() }.into())
            }
            (Err(refusal), _) => Err(refusal),
        }
    }

    /// The domain that seats the most members, then in the heaviest pools, then for the lowest price.
    fn best_of<'f>(&mut self, roll: &Roll, domains: &'f [Fence]) -> Result<&'f Fence, Arc<GangRefusal>> {
        if let [only] = domains {
            return Ok(only);
        }
        let (mut best, mut nearest) = (None, None::<Arc<GangRefusal>>);
        for domain in domains {
            let savepoint = self.save();
            match self.all_or_nothing(roll, domain) {
                Ok(seating) => {
                    let market = &self.board.problem.market;
                    let drafts = &self.board.drafts[self.shared_from.unwrap_or(savepoint.checkpoint.drafts)..];
                    let weight = drafts.iter().map(|draft| market.pool_of(draft.size.cell).pool.weight).min();
                    let rank = (Reverse(seating.seated.len()), weight.map(Reverse), self.board.cost(drafts));
                    let is_free = drafts.is_empty() && seating.refused.is_empty() && self.supply != Supply::Booked;
                    self.restore(savepoint);
                    if is_free {
                        return Ok(domain);
                    }
                    best = best.filter(|(known, _)| *known <= rank).or(Some((rank, domain)));
                }
                Err(refusal) => nearest = nearest.filter(|it| nearness(it) >= nearness(&refusal)).or(Some(refusal)),
            }
        }
        match (best, nearest) {
            (None, Some(refusal)) => Err(refusal),
            (best, _) => Ok(best.map_or(&domains[0], |(_, domain)| domain)),
        }
    }

    fn all_or_nothing(&mut self, roll: &Roll, fence: &Fence) -> Outcome {
        let savepoint = self.save();
        let seating = self.members(roll, fence).and_then(|seating| self.subgroups(roll, fence, seating));
        seating.inspect_err(|_| self.restore(savepoint))
    }

    fn members(&mut self, roll: &Roll, fence: &Fence) -> Outcome {
        let (problem, group) = (self.board.problem, &roll.group.name);
        // With no minimum, the first member still has to choose the domain for the rest.
        let least =
            usize::from(!roll.group.topology_keys.is_empty() && roll.placed.is_empty() && !roll.waiting.is_empty());
        let missing = (roll.group.min_members as usize).saturating_sub(roll.placed.len()).max(least);
        let (first, mut others) = roll.waiting.split_at(missing);

        let mut tried: Vec<_> = roll.sets.iter().flat_map(|set| &set.pods).chain(first).copied().collect();
        let needed = tried.len() as u32;
        let unbooked = self.take_up_bookings(roll, fence);
        let mut stuck = self.seat(unbooked, fence);
        let mut failed = self.seat(first.to_vec(), fence);
        let mut short = failed.len();
        // Any members make up the minimum, so those of other classes may stand in for those that did not fit.
        let is_fresh = |failed: &[PodId], pod: &PodId| {
            failed
                .iter()
                .all(|&it| problem.pods[it].obstacle.is_some() || problem.classes.of(it) != problem.classes.of(*pod))
        };
        let mut passed_over = Vec::new();
        while short > 0 && others.len() >= short {
            let kinds = Vec::from_iter(problem.batches(failed.iter().copied()).iter().map(|batch| batch.pods[0]));
            let skipped = others.iter().take_while(|pod| !is_fresh(&kinds, pod)).count();
            let Some(next) = others.get(skipped..skipped + short) else { break };
            passed_over.extend_from_slice(&others[..skipped]);
            others = &others[skipped + short..];
            tried.extend(next);
            let left = self.seat(next.to_vec(), fence);
            short = left.len();
            failed.extend(left);
        }
        let fit = needed - (stuck.len() + short) as u32;
        if let Some(&pod) = stuck.first().or(failed.first().filter(|_| short > 0))
            && self.supply != Supply::Booked
        {
            return Err(self.refusal(group, fence, needed, fit, pod).into());
        }

        stuck.extend(&failed);
        stuck.sort_unstable();
        tried.retain(|pod| stuck.binary_search(pod).is_err());
        let extras = failed.into_iter().chain(passed_over).chain(others.iter().copied());
        let extras: Vec<_> = extras.filter(|&pod| problem.pods[pod].obstacle.is_none()).collect();
        let is_fenced = !fence.labels.is_empty() || self.supply != Supply::Launch;
        let extras = (!extras.is_empty()).then(|| (is_fenced.then(|| fence.clone()), extras));
        Ok(Seating { seated: tried, extras: extras.into_iter().collect(), ..Seating::default() })
    }

    /// Seats virtual members where an earlier plan put them, and returns the rest.
    fn take_up_bookings(&mut self, roll: &Roll, fence: &Fence) -> Vec<PodId> {
        let mut unbooked = Vec::new();
        for set in &roll.sets {
            let mut pods = set.pods.clone();
            for &(host, count) in set.booked.iter().filter(|(host, _)| fence.hosts.contains(host)) {
                let here =
                    Fence { labels: Labels::new(), hosts: vec![host], cells: self.board.problem.market.no_cells() };
                let booked = pods.split_off(pods.len().saturating_sub(count as usize));
                unbooked.extend(self.seat(booked, &here));
            }
            unbooked.extend(pods);
        }
        unbooked
    }

    /// Returns those that got no place.
    fn seat(&mut self, pods: Vec<PodId>, fence: &Fence) -> Vec<PodId> {
        let problem = self.board.problem;
        let (free, mut stuck): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|&pod| problem.pods[pod].obstacle.is_none());
        if !free.is_empty() {
            let first_draft = self.shared_from.filter(|_| !fence.cells.is_clear()).unwrap_or(self.board.drafts.len());
            stuck.extend(pods_of(self.board.solve(problem.batches(free), fence.scope(first_draft, self.effort))));
        }
        stuck
    }

    fn refusal(&self, group: &Text, fence: &Fence, needed: u32, fit: u32, stuck: PodId) -> GangRefusal {
        let (problem, group, domain) = (self.board.problem, group.clone(), fence.labels.clone());
        let why = match &problem.pods[stuck].obstacle {
            Some(obstacle) => Unschedulable::Obstacle((**obstacle).clone()),
            None if self.supply == Supply::Check => return GangRefusal::NoFreeRoom { group, domain, needed, fit },
            None => self.board.diagnose_within(problem.classes.of(stuck), Some(fence.bounds())),
        };
        GangRefusal::NoRoom { group, domain, needed, fit, pod: problem.pods[stuck].to_string().into(), why }
    }

    fn subgroups(&mut self, roll: &Roll, fence: &Fence, mut seating: Seating) -> Outcome {
        let mut to_spare = roll.children.len() - roll.needed_children();
        let mut children = Vec::from_iter(&roll.children);
        children.sort_by_cached_key(|child| child.footholds().is_empty());
        for child in children {
            match self.group(child, fence) {
                Ok(Seating { seated, domains, extras, refused }) => {
                    seating.seated.extend(seated);
                    seating.domains.extend(domains);
                    seating.extras.extend(extras);
                    seating.refused.extend(refused);
                }
                Err(refusal) => {
                    let is_needed = child.group.min_members > 0 || !child.sets.is_empty() || !child.children.is_empty();
                    to_spare = to_spare.checked_sub(is_needed.into()).ok_or_else(|| refusal.clone())?;
                    seating.refused.push((refusal, child.all_waiting()));
                }
            }
        }
        Ok(seating)
    }

    fn save(&self) -> Savepoint {
        let drafts = self.shared_from.map(|first| self.board.drafts[first..].to_vec()).unwrap_or_default();
        Savepoint { checkpoint: self.board.checkpoint(), drafts }
    }

    fn restore(&mut self, Savepoint { checkpoint, drafts }: Savepoint) {
        self.board.roll_back(checkpoint);
        if let Some(first) = self.shared_from {
            self.board.drafts.truncate(first);
            self.board.drafts.extend(drafts);
        }
    }
}

/// How close a domain came to holding the group.
fn nearness(refusal: &GangRefusal) -> (bool, u32) {
    match refusal {
        GangRefusal::NoRoom { fit, .. } | GangRefusal::NoFreeRoom { fit, .. } => (!refusal.is_lasting(), *fit),
        _ => (false, 0),
    }
}
