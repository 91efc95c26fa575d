//! Places one batch, giving up its preferences level by level only as far as it must, within its search steps.

use super::state::SearchState;
use super::{Domains, Scope};
use crate::ids::{AttemptId, ClassId, FxIndexSet, HostId, PodId, ViewId};
use crate::problem::rules::{Rule, RuleKind};
use crate::problem::{Batch, STEPS_PER_BATCH};

impl<'p> SearchState<'p, '_> {
    pub(super) fn place_batch(&mut self, batch: &mut Batch, scope: Scope, domains: Domains) {
        let levels = &self.problem.classes.all[batch.class].levels;
        if batch.steps < -STEPS_PER_BATCH {
            return;
        }
        self.steps = batch.steps;
        let mut at = 0;
        while at < levels.len() && !batch.pods.is_empty() {
            if self.steps <= 0 {
                at = levels.len() - 1;
            }
            self.place_level(&levels[at], &mut batch.pods, scope, domains);
            let starts_over = !batch.pods.is_empty()
                && self.steps > 0
                && ((at == 0 && self.unreachable.is_empty() && self.give_up_unreachable_domains(batch.class))
                    || self.give_up_domains(&levels[at..], scope));
            at = if starts_over { 0 } else { at + 1 };
        }
        self.unreachable.clear();
        batch.steps = self.steps;
        match batch.steps <= 0 {
            true => self.cut_short.insert(batch.class),
            false => self.cut_short.swap_remove(&batch.class),
        };
    }

    fn place_level(&mut self, level: &[AttemptId], pods: &mut Vec<PodId>, scope: Scope, domains: Domains) {
        // A spread may need each of several required terms in turn.
        loop {
            let before = self.turn;
            level.iter().for_each(|&attempt| self.place_attempt(attempt, pods, scope, domains));
            if self.turn == before || level.len() == 1 {
                return;
            }
        }
    }

    /// Sets aside the domains in which no node could ever take the pods. Returns whether a soft spread has any such.
    fn give_up_unreachable_domains(&mut self, class: ClassId) -> bool {
        let problem = self.problem;
        let spreads: Vec<_> = self.soft_spreads(&problem.classes.all[class].levels[0]).collect();
        if spreads.is_empty() {
            return false;
        }
        let (cells, hosts) = (self.launchable(class), self.hosts_of(class));
        for (view, rule) in spreads {
            let view = &problem.views[*view];
            let with_host: FxIndexSet<_> = hosts.ones().map(|host| view.of_host(HostId::at(host))).collect();
            let is_unreachable = |domain: &usize| !with_host.contains(domain) && cells.is_disjoint(view.cells(*domain));
            self.unreachable.extend((0..view.outside()).filter(is_unreachable).map(|domain| (rule.counter, domain)));
        }
        !self.unreachable.is_empty()
    }

    /// Before a soft spread is given up, marks the domains that it wanted as unreachable, so that it can go on over the
    /// other domains. Returns whether there are any.
    fn give_up_domains(&mut self, levels: &[Vec<AttemptId>], scope: Scope) -> bool {
        let [this, next, ..] = levels else { return false };
        let Some((view, rule)) = self.soft_spreads(this).nth(self.soft_spreads(next).count()) else { return false };
        let allows = self.cap(*view, rule, scope.is_move, Domains::Offered).allows;
        let left = (0..allows.len() - 1).filter(|&domain| !self.unreachable.contains(&(rule.counter, domain)));
        let (awaited, rest): (Vec<_>, Vec<_>) = left.partition(|&domain| allows[domain] > 0);
        self.unreachable.extend(awaited.iter().map(|&domain| (rule.counter, domain)));
        !awaited.is_empty() && !rest.is_empty()
    }

    /// A level's soft spreads over zones and other domains. The last is the first to be given up.
    fn soft_spreads(&self, level: &[AttemptId]) -> impl Iterator<Item = &'p (ViewId, Rule)> + use<'p> {
        let attempt = level.first().map(|&attempt| &self.problem.classes.attempts[attempt]);
        let rules = attempt.into_iter().flat_map(|attempt| &attempt.domain_rules);
        rules.filter(|(_, rule)| !rule.hard && matches!(rule.kind, RuleKind::Spread { .. }))
    }
}
