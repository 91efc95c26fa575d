//! For which voluntary reasons a node may be a candidate, before anything is simulated.

use joiner_model::{
    Claim, ConsolidationPolicy, Cooldown, CooldownCause, DisruptionReason, KeepReason, Node, Pool, Role, Snapshot,
    Stage, Timestamp,
};

use crate::blockers::{Blockers, first};

pub(super) struct Eligibility {
    /// Whether it may be removed for being empty, or for being underused: `is_empty` says which.
    pub(super) consolidation: Result<(), KeepReason>,
    pub(super) is_empty: bool,
    /// `None` if it has not drifted.
    pub(super) drift: Option<Result<(), KeepReason>>,
    /// `None` until its replacement has to start, for it to be gone when it expires.
    pub(super) expiry: Option<Result<(), KeepReason>>,
    /// Set during a cooldown in which it may be deleted but not replaced.
    pub(super) no_replacement: Option<KeepReason>,
}

impl Eligibility {
    /// `None` for a node that is not ours to remove, or is leaving already.
    pub(super) fn of(
        node: &Node,
        pool: Option<&Pool>,
        snapshot: &Snapshot,
        blockers: &Blockers,
        is_expiring: bool,
        now: Timestamp,
    ) -> Option<Self> {
        let claim = node.claim.as_ref().filter(|_| !node.leaving)?;
        let is_empty = !node.pods.iter().any(|pod| pod.is_reschedulable());
        let cooldown = claim.cooldown.filter(|cooldown| now < cooldown.until);
        let in_cooldown = |causes: &[CooldownCause]| {
            cooldown
                .filter(|it| causes.contains(&it.cause))
                .map(|Cooldown { cause, until }| KeepReason::Paused { cause, until })
        };
        let open_to = |reason| {
            let pool = pool.filter(|pool| !pool.catalog.types.is_empty()).ok_or(KeepReason::NoPool)?;
            refuse((node.stage != Stage::Initialized).then_some(KeepReason::NotInitialized))?;
            let is_expecting = node.expected.iter().any(|pod| pod.role != Role::Placeholder);
            let is_nominated = is_expecting || claim.nominated_until.is_some_and(|until| now < until);
            refuse(is_nominated.then_some(KeepReason::Nominated))?;
            refuse(first(node, |pod| {
                (pod.detached && !pod.terminating).then(|| KeepReason::Surging { pod: pod.to_string().into() })
            }))?;
            refuse(blockers.blocker(node, reason))?;
            refuse(blockers.last_ready(node).filter(|_| !node.overrides_blockers(reason))).map(|()| pool)
        };
        let consolidation = open_to(DisruptionReason::Underutilized).and_then(|pool| {
            let name = || pool.name.clone();
            refuse(pool.replicas.map(|_| KeepReason::Static { pool: name() }))?;
            refuse(pool.disruption.consolidate_after.is_none().then(|| KeepReason::ConsolidationOff { pool: name() }))?;
            let only_empty = pool.disruption.consolidation == ConsolidationPolicy::WhenEmpty;
            refuse((only_empty && !is_empty).then(|| KeepReason::NotEmpty { pool: name() }))?;
            refuse(
                consolidatable_at(claim, pool).filter(|&until| now < until).map(|until| KeepReason::Settling { until }),
            )?;
            if is_empty {
                return Ok(());
            }
            refuse(in_cooldown(&[CooldownCause::Overflow, CooldownCause::FailedMove]))?;
            refuse(blockers.harm(node))?;
            refuse(node.price.is_none().then_some(KeepReason::UnknownPrice))?;
            refuse(first(node, |pod| {
                (pod.needs_scarce_storage && pod.is_reschedulable())
                    .then(|| KeepReason::EphemeralVolume { pod: pod.to_string().into() })
            }))?;
            let owners =
                node.pods.iter().filter(|pod| pod.role == Role::Workload).filter_map(|pod| pod.owner.as_deref());
            let rolling_out = owners.filter(|owner| snapshot.rolling_out.contains(owner)).min();
            refuse(rolling_out.map(|owner| KeepReason::RollingOut { owner: owner.clone() }))
        });
        let drift = claim.drift.as_ref().map(|drift| {
            open_to(DisruptionReason::Drifted)?;
            // A warning may come to nothing, and a share of spot can wait.
            refuse(if drift.is_of_template() { None } else { blockers.harm(node) })?;
            refuse(in_cooldown(&[CooldownCause::FailedMove]))
        });
        let expiry = is_expiring.then(|| {
            match node.is_overdue(now) {
                true => refuse(blockers.blocker(node, DisruptionReason::Expired))?,
                false => _ = open_to(DisruptionReason::Expired)?,
            }
            // A move begins by tainting the Node.
            refuse((node.stage < Stage::Registered).then_some(KeepReason::NotInitialized))?;
            refuse(in_cooldown(&[CooldownCause::FailedMove]))
        });
        Some(Self {
            consolidation,
            is_empty,
            drift,
            expiry,
            no_replacement: in_cooldown(&[CooldownCause::Replacement]),
        })
    }

    /// Whether some what-if may have to place its pods.
    pub(super) fn may_move(&self) -> bool {
        self.consolidation.is_ok() || self.drift == Some(Ok(())) || self.expiry == Some(Ok(()))
    }

    pub(super) fn is_to_be_replaced(&self) -> bool {
        self.drift.is_some() || self.expiry.is_some()
    }
}

fn refuse(why: Option<KeepReason>) -> Result<(), KeepReason> {
    why.map_or(Ok(()), Err)
}

/// When `consolidateAfter` has passed.
pub(super) fn consolidatable_at(claim: &Claim, pool: &Pool) -> Option<Timestamp> {
    let since = claim.quiet_since.unwrap_or(claim.created);
    Some(since.checked_add(pool.disruption.consolidate_after?).unwrap_or(Timestamp::MAX))
}

/// When a node's eligibility next changes through time alone.
pub(super) fn changes_at(node: &Node, pool: Option<&Pool>, now: Timestamp) -> Option<Timestamp> {
    let claim = node.claim.as_ref().filter(|_| !node.leaving)?;
    let protections = node.pods.iter().filter_map(|pod| pod.protection.end());
    let consolidatable_at = pool.and_then(|pool| consolidatable_at(claim, pool));
    let own = [claim.nominated_until, claim.cooldown.map(|cooldown| cooldown.until), consolidatable_at, claim.expires];
    own.into_iter().flatten().chain(protections).filter(|&at| now < at).min()
}
