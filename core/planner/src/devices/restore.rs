//! Takes the synthetic resources, labels and rules out of a plan.

use std::sync::Arc;

use joiner_model::{
    Assignment, DeviceRefusal, Disruption, GangRefusal, KeepReason, NewClaim, Placement, Plan, Pod, Refusal,
    Requirement, Text, Unschedulable, keys,
};

use super::demand::{claims, open_shared_claims};
use super::{Translated, is_synthetic};
use crate::{Constraint, PoolExplanation};

impl Translated<'_> {
    pub(crate) fn plan(&self, plan: &mut Plan) {
        self.placements_of(&mut plan.claims, &mut plan.placements);
        plan.disruptions.iter_mut().for_each(|disruption| self.disruption(disruption));
        plan.kept.iter_mut().for_each(|kept| self.keep_reason(&mut kept.reason));
        for unplaced in &mut plan.unschedulable {
            self.reword(Arc::make_mut(&mut unplaced.reason), self.source(&unplaced.pod));
            self.restore(&mut unplaced.pod);
        }
        for outcome in &mut plan.gangs {
            if let Some(original) = self.original.gangs.iter().find(|gang| gang.object == outcome.gang.object) {
                Arc::make_mut(&mut outcome.gang).root = original.root.clone();
            }
            outcome.result.as_mut().err().into_iter().for_each(|refusal| self.gang_refusal(refusal));
        }
    }

    pub(crate) fn verdicts(&self, verdicts: &mut [Result<Disruption, KeepReason>]) {
        for verdict in verdicts {
            match verdict {
                Ok(disruption) => self.disruption(disruption),
                Err(reason) => self.keep_reason(reason),
            }
        }
    }

    pub(crate) fn explanations(explanations: &mut [PoolExplanation]) {
        for cut in explanations.iter_mut().flat_map(|pool| &mut pool.eliminations) {
            if matches!(&cut.by, Constraint::Request { resource, .. } if is_synthetic(resource)) {
                cut.by = Constraint::Devices;
            }
        }
    }

    fn disruption(&self, disruption: &mut Disruption) {
        self.placements_of(&mut disruption.replacements, &mut disruption.placements);
    }

    fn placements_of(&self, claims: &mut [NewClaim], placements: &mut [Placement]) {
        claims.iter_mut().for_each(|claim| self.claim(claim));
        let pods = claims.iter_mut().map(|it| &mut it.pods).chain(placements.iter_mut().map(|it| &mut it.pods));
        pods.flatten().for_each(|Assignment { pod, .. }| self.restore(pod));
    }

    /// The pod of the snapshot, or the template that a gang's virtual member is a copy of; and its demand.
    fn source(&self, pod: &Pod) -> Option<(&Arc<Pod>, Option<usize>)> {
        let pods = &self.demands.pods;
        pods.get(&*pod.uid).or_else(|| pods.get(pod.uid.rsplit_once('#')?.0)).copied()
    }

    fn source_named(&self, name: &str) -> Option<(&Arc<Pod>, Option<usize>)> {
        let named = |name: &str| {
            let (namespace, name) = name.split_once('/')?;
            self.demands.pods.values().find(|(pod, _)| *pod.name == *name && *pod.namespace == *namespace).copied()
        };
        named(name).or_else(|| named(name.rsplit_once('-')?.0))
    }

    fn restore(&self, pod: &mut Arc<Pod>) {
        match self.source(pod) {
            Some((source, _)) if source.uid == pod.uid => *pod = source.clone(),
            Some((source, _)) => {
                let copy = Arc::make_mut(pod);
                (copy.shape, copy.labels) = (source.shape.clone(), source.labels.clone());
            }
            None => {}
        }
    }

    fn claim(&self, claim: &mut NewClaim) {
        let listed = claim.requirements.get(keys::INSTANCE_TYPE).and_then(Requirement::listed).into_iter().flatten();
        let types = listed.chain([&claim.expected.instance_type]);
        let options: Vec<_> = types.filter_map(|name| self.types.get(&(&*claim.pool, &**name))).collect();
        let demands = claim.pods.iter().filter_map(|assignment| self.source(&assignment.pod)?.1);
        let fits =
            demands.flat_map(|demand| options.iter().filter_map(move |limits| limits.fits[demand].as_ref().ok()));
        let drivers = fits.flat_map(|fit| fit.drivers.iter().cloned()).collect();
        // A node never reports a resource that DRA devices serve, so its NodeClaim must not wait for it.
        let stays = |name: &Text| !is_synthetic(name) && !options.iter().any(|limits| limits.mapped.contains(name));
        let requests =
            claim.requests.iter().filter(|(name, _)| stays(name)).map(|(name, n)| (name.clone(), n)).collect();
        (claim.drivers, claim.requests) = (drivers, requests);
        // A share requests no GPU, yet its node is of no use before the device plugin offers one.
        let has_share = |it: &Assignment| it.pod.shape.devices.as_ref().is_some_and(|need| need.share.is_some());
        if claim.pods.iter().any(has_share) {
            claim.requests.set(keys::NVIDIA_GPU, claim.requests.get(keys::NVIDIA_GPU).max(1));
        }
        let pool = self.original.pool(&claim.pool);
        if let Some(listed) = pool.and_then(|pool| pool.catalog.instance_type(&claim.expected.instance_type)) {
            claim.expected.allocatable = listed.allocatable.clone();
        }
    }

    fn keep_reason(&self, reason: &mut KeepReason) {
        if let KeepReason::PodStuck { pod, why }
        | KeepReason::DriftBlocked { pod, why }
        | KeepReason::ExpiryBlocked { pod, why } = reason
        {
            self.reword(Arc::make_mut(why), self.source_named(pod));
        }
    }

    fn gang_refusal(&self, refusal: &mut Arc<GangRefusal>) {
        if let GangRefusal::NoRoom { pod, why, .. } = Arc::make_mut(refusal) {
            self.reword(why, self.source_named(pod));
        }
    }

    fn reword(&self, why: &mut Unschedulable, source: Option<(&Arc<Pod>, Option<usize>)>) {
        match (why, source) {
            (Unschedulable::Gang { why, .. }, _) => self.gang_refusal(why),
            (Unschedulable::Refused(refusals), Some((pod, demand))) => {
                for (pool, refusal) in refusals {
                    if let Some(reworded) = self.device_refusal(pool, refusal, pod, demand) {
                        *refusal = Refusal::Devices(reworded);
                    }
                }
            }
            _ => {}
        }
    }

    fn device_refusal(&self, pool: &str, refusal: &Refusal, pod: &Pod, demand: Option<usize>) -> Option<DeviceRefusal> {
        match refusal {
            Refusal::TooLarge { resource, .. } if is_synthetic(resource) => {
                let demand = demand?;
                let asked = &self.demands.all[demand];
                let (unknown, missing) = match (asked.claims.is_empty(), asked.share) {
                    (true, Some(_)) => (DeviceRefusal::NoGpu, DeviceRefusal::NoGpu),
                    _ => (DeviceRefusal::Unknown, DeviceRefusal::NoMatch),
                };
                let of_pool = self.types.range((pool, "")..).take_while(|((own, _), _)| *own == pool);
                // A type that has the devices was ruled out by something else.
                let reasons = of_pool.map(|(_, limits)| limits.fits[demand].as_ref().err().unwrap_or(&missing));
                Some(reasons.max().cloned().unwrap_or(unknown))
            }
            Refusal::Label { key, .. } => {
                let pins = |nodes: &joiner_model::Selector| nodes.terms().iter().any(|term| term.get(key).is_some());
                let claim = claims(&pod.shape).find(|claim| claim.allocated.as_ref().is_some_and(pins))?;
                Some(DeviceRefusal::Allocated { claim: claim.object.clone() })
            }
            Refusal::Affinity { key } if **key == *keys::HOSTNAME => {
                open_shared_claims(&pod.shape).next().map(|claim| DeviceRefusal::Shared { claim: claim.clone() })
            }
            _ => None,
        }
    }
}
