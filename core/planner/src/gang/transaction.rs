//! Places one gang's minimum, group by group, or leaves the search state as it was.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_model::{GangRefusal, Labels, Supply, Text, Unschedulable};

use super::domain::{self, Boundary};
use super::members::{Members, PendingGang};
use super::pods_of;
use crate::ids::PodId;
use crate::place::Scope;
use crate::place::planned_node::PlannedNode;
use crate::place::state::{Checkpoint, SearchState};

pub(super) type Outcome = Result<Admitted, Arc<GangRefusal>>;

/// A group that has its minimum.
#[derive(Default)]
pub(super) struct Admitted {
    pub(super) placed: Vec<PodId>,
    pub(super) domains: BTreeMap<Text, Labels>,
    /// Members beyond the minimum, with the domain that they must stay in.
    pub(super) extras: Vec<(Option<Boundary>, Vec<PodId>)>,
    /// Subgroups that got nothing, and that the group can do without.
    pub(super) refused: Vec<(Arc<GangRefusal>, Vec<PodId>)>,
}

struct Transaction<'b, 'p, 's> {
    state: &'b mut SearchState<'p, 's>,
    supply: Supply,
    /// If set, the planned nodes from this one on may be grown and repacked too, which is slower.
    shared_from: Option<usize>,
    effort: u32,
}

/// What it takes to undo a part of a transaction.
struct Savepoint {
    checkpoint: Checkpoint,
    /// Copies of the shared planned nodes, whose changes a checkpoint does not undo.
    planned: Vec<PlannedNode>,
}

impl SearchState<'_, '_> {
    /// Uses up one of `repacks` if it repacks other pods' nodes and the gang still does not fit.
    pub(super) fn admit(
        &mut self,
        PendingGang { gang, members, .. }: &PendingGang,
        scope: Scope,
        repacks: &mut u32,
    ) -> Outcome {
        if let Some(obstacle) = &gang.obstacle {
            return Err(GangRefusal::Obstacle(obstacle.clone()).into());
        }
        let mut cells = self.problem.market.no_cells();
        cells.set_range(.., gang.supply == Supply::Launch);
        let everywhere = Boundary { labels: Labels::new(), hosts: scope.receivers.to_vec(), cells };
        let (own, shared_from) = (self.planned.len(), if *repacks > 0 { 0 } else { self.planned.len() });
        let could_share = shared_from < own || !members.children.is_empty();
        let mut transaction =
            Transaction { state: self, supply: gang.supply, shared_from: None, effort: scope.effort / 8 };
        transaction.group(members, &everywhere).or_else(|refusal| {
            // Under a limit, the room that other pods leave on their new nodes may be all that there is.
            if !could_share || !matches!(*refusal, GangRefusal::NoRoom { .. }) || refusal.is_lasting() {
                return Err(refusal);
            }
            transaction.shared_from = Some(shared_from);
            transaction.group(members, &everywhere).inspect_err(|_| *repacks -= u32::from(shared_from < own))
        })
    }
}

impl Transaction<'_, '_, '_> {
    fn group(&mut self, members: &Members, boundary: &Boundary) -> Outcome {
        let (name, keys) = (&members.group.name, &members.group.topology_keys);
        if let Some(too_few) = members.too_few() {
            return Err(too_few.into());
        } else if keys.is_empty() {
            return self.all_or_nothing(members, boundary);
        }
        let domains = boundary.domains(self.state.problem, members);
        let placed = self.best_of(members, &domains).and_then(|best| Ok((best, self.all_or_nothing(members, best)?)));
        match (placed, domain::unchoosable_key(self.state.problem, keys)) {
            (Ok((best, mut admitted)), _) => {
                // Its minimum runs on nodes that lack a key, so there is no domain for the members beyond it.
                let lacking = keys.iter().find(|key| !best.labels.contains_key(*key));
                if let Some(key) = lacking.filter(|_| !admitted.extras.is_empty()) {
                    return Err(GangRefusal::NoDomain { group: name.clone(), key: key.clone() }.into());
                }
                let own = best.labels.iter().filter(|(key, _)| keys.contains(key));
                admitted.domains.insert(name.clone(), own.map(|(key, value)| (key.clone(), value.clone())).collect());
                Ok(admitted)
            }
            (Err(refusal), Some(key)) if matches!(*refusal, GangRefusal::NoRoom { .. }) => {
                Err(GangRefusal::NoDomain { group: name.clone(), key: key.clone() }.into())
            }
            (Err(refusal), _) => Err(refusal),
        }
    }

    /// The domain that takes the most members, then in the pools of highest weight, then for the lowest price.
    fn best_of<'f>(&mut self, members: &Members, domains: &'f [Boundary]) -> Result<&'f Boundary, Arc<GangRefusal>> {
        if let [only] = domains {
            return Ok(only);
        }
        let (mut best, mut nearest) = (None, None::<Arc<GangRefusal>>);
        for domain in domains {
            let savepoint = self.save();
            match self.all_or_nothing(members, domain) {
                Ok(admitted) => {
                    let market = &self.state.problem.market;
                    let planned = &self.state.planned[self.shared_from.unwrap_or(savepoint.checkpoint.planned)..];
                    let weight = planned.iter().map(|node| market.pool_of(node.size.cell).pool.weight).min();
                    let rank = (Reverse(admitted.placed.len()), weight.map(Reverse), self.state.cost(planned));
                    let is_free = planned.is_empty() && admitted.refused.is_empty() && self.supply != Supply::Booked;
                    self.restore(savepoint);
                    if is_free {
                        return Ok(domain);
                    }
                    best = best.filter(|(known, _)| *known <= rank).or(Some((rank, domain)));
                }
                Err(refusal) => nearest = nearest.filter(|it| closeness(it) >= closeness(&refusal)).or(Some(refusal)),
            }
        }
        match (best, nearest) {
            (None, Some(refusal)) => Err(refusal),
            (best, _) => Ok(best.map_or(&domains[0], |(_, domain)| domain)),
        }
    }

    fn all_or_nothing(&mut self, members: &Members, boundary: &Boundary) -> Outcome {
        let savepoint = self.save();
        let admitted =
            self.own_members(members, boundary).and_then(|admitted| self.subgroups(members, boundary, admitted));
        admitted.inspect_err(|_| self.restore(savepoint))
    }

    fn own_members(&mut self, members: &Members, boundary: &Boundary) -> Outcome {
        let (problem, group) = (self.state.problem, &members.group.name);
        // With no minimum, the first member still has to choose the domain for the rest.
        let least = usize::from(
            !members.group.topology_keys.is_empty() && members.placed.is_empty() && !members.waiting.is_empty(),
        );
        let missing = (members.group.min_members as usize).saturating_sub(members.placed.len()).max(least);
        let (first, mut others) = members.waiting.split_at(missing);

        let mut tried: Vec<_> = members.sets.iter().flat_map(|set| &set.pods).chain(first).copied().collect();
        let needed = tried.len() as u32;
        let unbooked = self.place_booked(members, boundary);
        let mut stuck = self.place(unbooked, boundary);
        let mut failed = self.place(first.to_vec(), boundary);
        let mut short = failed.len();
        // Any members make up the minimum, so those of other classes may stand in for those that did not fit.
        let is_untried = |failed: &[PodId], pod: &PodId| {
            failed
                .iter()
                .all(|&it| problem.pods[it].obstacle.is_some() || problem.classes.of(it) != problem.classes.of(*pod))
        };
        let mut passed_over = Vec::new();
        while short > 0 && others.len() >= short {
            let kinds = Vec::from_iter(problem.batches(failed.iter().copied()).iter().map(|batch| batch.pods[0]));
            let skipped = others.iter().take_while(|pod| !is_untried(&kinds, pod)).count();
            let Some(next) = others.get(skipped..skipped + short) else { break };
            passed_over.extend_from_slice(&others[..skipped]);
            others = &others[skipped + short..];
            tried.extend(next);
            let left = self.place(next.to_vec(), boundary);
            short = left.len();
            failed.extend(left);
        }
        let fit = needed - (stuck.len() + short) as u32;
        if let Some(&pod) = stuck.first().or(failed.first().filter(|_| short > 0))
            && self.supply != Supply::Booked
        {
            return Err(self.refusal(group, boundary, needed, fit, pod).into());
        }

        stuck.extend(&failed);
        stuck.sort_unstable();
        tried.retain(|pod| stuck.binary_search(pod).is_err());
        let extras = failed.into_iter().chain(passed_over).chain(others.iter().copied());
        let extras: Vec<_> = extras.filter(|&pod| problem.pods[pod].obstacle.is_none()).collect();
        let is_confined = !boundary.labels.is_empty() || self.supply != Supply::Launch;
        let extras = (!extras.is_empty()).then(|| (is_confined.then(|| boundary.clone()), extras));
        Ok(Admitted { placed: tried, extras: extras.into_iter().collect(), ..Admitted::default() })
    }

    /// Places virtual members where an earlier plan put them, and returns the rest.
    fn place_booked(&mut self, members: &Members, boundary: &Boundary) -> Vec<PodId> {
        let mut unbooked = Vec::new();
        for set in &members.sets {
            let mut pods = set.pods.clone();
            for &(host, count) in set.booked.iter().filter(|(host, _)| boundary.hosts.contains(host)) {
                let here =
                    Boundary { labels: Labels::new(), hosts: vec![host], cells: self.state.problem.market.no_cells() };
                let booked = pods.split_off(pods.len().saturating_sub(count as usize));
                unbooked.extend(self.place(booked, &here));
            }
            unbooked.extend(pods);
        }
        unbooked
    }

    /// Returns the pods that it could not place.
    fn place(&mut self, pods: Vec<PodId>, boundary: &Boundary) -> Vec<PodId> {
        let problem = self.state.problem;
        let (free, mut stuck): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|&pod| problem.pods[pod].obstacle.is_none());
        if !free.is_empty() {
            let first_planned =
                self.shared_from.filter(|_| !boundary.cells.is_clear()).unwrap_or(self.state.planned.len());
            stuck.extend(pods_of(self.state.solve(problem.batches(free), boundary.scope(first_planned, self.effort))));
        }
        stuck
    }

    fn refusal(&self, group: &Text, boundary: &Boundary, needed: u32, fit: u32, stuck: PodId) -> GangRefusal {
        let (problem, group, domain) = (self.state.problem, group.clone(), boundary.labels.clone());
        let why = match &problem.pods[stuck].obstacle {
            Some(obstacle) => Unschedulable::Obstacle((**obstacle).clone()),
            None if self.supply == Supply::Check => return GangRefusal::NoFreeRoom { group, domain, needed, fit },
            None => self.state.diagnose_within(problem.classes.of(stuck), Some(boundary.bounds())),
        };
        GangRefusal::NoRoom { group, domain, needed, fit, pod: problem.pods[stuck].to_string().into(), why }
    }

    fn subgroups(&mut self, members: &Members, boundary: &Boundary, mut admitted: Admitted) -> Outcome {
        let mut optional = members.children.len() - members.needed_children();
        let mut children = Vec::from_iter(&members.children);
        children.sort_by_cached_key(|child| child.hosts_in_use().is_empty());
        for child in children {
            match self.group(child, boundary) {
                Ok(Admitted { placed, domains, extras, refused }) => {
                    admitted.placed.extend(placed);
                    admitted.domains.extend(domains);
                    admitted.extras.extend(extras);
                    admitted.refused.extend(refused);
                }
                Err(refusal) => {
                    let is_needed = child.group.min_members > 0 || !child.sets.is_empty() || !child.children.is_empty();
                    optional = optional.checked_sub(is_needed.into()).ok_or_else(|| refusal.clone())?;
                    admitted.refused.push((refusal, child.all_waiting()));
                }
            }
        }
        Ok(admitted)
    }

    fn save(&self) -> Savepoint {
        let planned = self.shared_from.map(|first| self.state.planned[first..].to_vec()).unwrap_or_default();
        Savepoint { checkpoint: self.state.checkpoint(), planned }
    }

    fn restore(&mut self, Savepoint { checkpoint, planned }: Savepoint) {
        self.state.roll_back(checkpoint);
        if let Some(first) = self.shared_from {
            self.state.planned.truncate(first);
            self.state.planned.extend(planned);
        }
    }
}

/// How close a domain came to holding the group.
fn closeness(refusal: &GangRefusal) -> (bool, u32) {
    match refusal {
        GangRefusal::NoRoom { fit, .. } | GangRefusal::NoFreeRoom { fit, .. } => (!refusal.is_lasting(), *fit),
        _ => (false, 0),
    }
}
