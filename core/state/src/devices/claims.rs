//! From the claims that a pod names to what it needs of devices.

use std::sync::Arc;

use joiner_model::{
    DeviceAsks, DeviceClaim, DeviceConstraint, DeviceNeed, DeviceRequest, GpuShare, MAX_CLAIM_DEVICES, Obstacle,
    Selector, Text, keys,
};

use super::counters::thousandths;
use super::{Programs, kai};
use crate::intern::Shared;
use crate::pod::toleration;
use crate::report::Fault;
use crate::store::Store;
use crate::wire::{self, DeviceClaimSpec, DeviceClass, ExactRequest, InBody, ResourceClaim, ResourceClaimTemplate};
use crate::{Key, Kind, Settings, selectors};

/// The most pods that Kubernetes lets use one claim.
const MOST_CONSUMERS: usize = 256;

/// What a pod's own object says about devices.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Wanted {
    /// Each claim or template, with the claim that has been made from the latter.
    claims: Vec<(Key, Option<Key>)>,
    share: Option<GpuShare>,
}

impl Wanted {
    /// `None` for a pod that wants nothing.
    pub(crate) fn of(pod: &wire::Pod, namespace: &Text, settings: &Settings) -> Result<Option<Box<Self>>, Fault> {
        let key = |kind, name: &Text| Key { kind, namespace: namespace.clone(), name: name.clone() };
        let read = |entry: &wire::PodClaim| match (&entry.resource_claim_name, &entry.resource_claim_template_name) {
            (Some(name), None) => Ok((key(Kind::ResourceClaim, name), None)),
            (None, Some(template)) => {
                let status = pod.status.resource_claim_statuses.iter().find(|status| status.name == entry.name);
                // A bound pod is only ever planned as its successor, which gets a new claim.
                let made =
                    status.and_then(|it| it.resource_claim_name.as_ref()).filter(|_| pod.spec.node_name.is_empty());
                Ok((key(Kind::ResourceClaimTemplate, template), made.map(|name| key(Kind::ResourceClaim, name))))
            }
            _ => Err(Fault::new("spec.resourceClaims", "set one of resourceClaimName and resourceClaimTemplateName")),
        };
        let entries = pod.spec.resource_claims.iter().filter(|_| !settings.ignore_dra_requests);
        let mut claims = entries.map(read).collect::<Result<Vec<_>, _>>()?;
        let mut named = std::collections::BTreeSet::new();
        claims.retain(|(key, _)| key.kind != Kind::ResourceClaim || named.insert(key.clone()));
        let share = kai::share(pod)?;
        Ok((!claims.is_empty() || share.is_some()).then(|| Box::new(Self { claims, share })))
    }

    /// Without the claims that have been made for one pod.
    pub(crate) fn as_in_template(&self) -> Self {
        Self { claims: self.claims.iter().map(|(key, _)| (key.clone(), None)).collect(), share: self.share }
    }

    /// Adds the objects that it looked for to `read`. A claim that cannot be used is left out, and is the obstacle.
    pub(crate) fn resolve(
        &self,
        store: &Store,
        shared: &mut Shared,
        read: &mut Vec<Key>,
    ) -> (Arc<DeviceNeed>, Option<Obstacle>) {
        let mut reader = Reader { store, programs: &mut shared.programs, read };
        let (mut claims, mut obstacle) = (Vec::new(), None);
        for (key, made) in &self.claims {
            match reader.claim(key, made.as_ref()) {
                Ok(claim) => claims.push(claim),
                Err(found) => obstacle = obstacle.or(Some(found)),
            }
        }
        (shared.device_needs.share(DeviceNeed { claims, share: self.share }), obstacle)
    }
}

fn unusable(object: &Key, problem: impl Into<Text>) -> Obstacle {
    Obstacle::Device { object: object.to_string().into(), problem: problem.into() }
}

fn unsimulated(object: &Key, field: &str) -> Obstacle {
    Obstacle::UnsimulatedDevice { object: object.to_string().into(), field: field.into() }
}

struct Reader<'a> {
    store: &'a Store,
    programs: &'a mut Programs,
    read: &'a mut Vec<Key>,
}

impl<'a> Reader<'a> {
    fn fetch<T: InBody>(&mut self, key: &Key) -> Result<&'a T, Obstacle> {
        self.read.push(key.clone());
        self.store.get(key).ok_or_else(|| unusable(key, "does not exist"))
    }

    fn claim(&mut self, key: &Key, made: Option<&Key>) -> Result<DeviceClaim, Obstacle> {
        let shared = key.kind == Kind::ResourceClaim;
        let found = match made {
            _ if shared => Some((key, self.fetch::<ResourceClaim>(key)?)),
            // Its watch may lag behind the pod's.
            Some(made) => self.fetch(made).ok().map(|claim| (made, claim)),
            None => None,
        };
        let (object, asks) = (key.as_owner(), DeviceAsks::default());
        let mut resolved = DeviceClaim { object, shared, allocated: None, asks, asks_when_freed: None };
        let Some((own, claim)) = found else {
            let template = self.fetch::<ResourceClaimTemplate>(key)?;
            return Ok(DeviceClaim { asks: self.asks(key, &template.spec.spec.devices)?, ..resolved });
        };
        if claim.metadata.is_deleting() {
            return Err(unusable(own, "is being deleted"));
        } else if claim.status.reserved_for.len() >= MOST_CONSUMERS {
            return Err(unusable(own, format!("is in use by {MOST_CONSUMERS} pods, the most that one claim can have")));
        }
        match &claim.status.allocation {
            Some(allocation) => {
                let nodes = allocation.node_selector.as_ref().map_or(Ok(Selector::default()), selectors::node_selector);
                let invalid = |problem| unusable(own, format!("has a nodeSelector that is not valid: {problem}"));
                let nodes = nodes.map_err(invalid)?;
                if shared && nodes.terms().iter().all(|term| term.get(keys::NODE_NAME).is_some()) {
                    resolved.asks_when_freed = self.asks(own, &claim.spec.devices).ok();
                }
                (resolved.object, resolved.allocated) = (own.as_owner(), Some(nodes));
            }
            None => resolved.asks = self.asks(own, &claim.spec.devices)?,
        }
        Ok(resolved)
    }

    fn asks(&mut self, key: &Key, spec: &DeviceClaimSpec) -> Result<DeviceAsks, Obstacle> {
        if spec.requests.len().max(spec.constraints.len()) > MAX_CLAIM_DEVICES {
            return Err(unusable(key, format!("has more than {MAX_CLAIM_DEVICES} requests or constraints")));
        }
        let mut asks = DeviceAsks::default();
        for constraint in &spec.constraints {
            asks.constraints.push(match (&constraint.match_attribute, &constraint.distinct_attribute) {
                (Some(name), None) => DeviceConstraint { attribute: name.clone(), distinct: false },
                (None, Some(name)) => DeviceConstraint { attribute: name.clone(), distinct: true },
                _ => return Err(unusable(key, "needs one of matchAttribute and distinctAttribute in each constraint")),
            });
        }
        for request in &spec.requests {
            if request.exactly.is_some() != request.first_available.is_empty() {
                return Err(unusable(
                    key,
                    format!("needs one of exactly and firstAvailable in request {}", request.name),
                ));
            }
            let mut alternatives = Vec::new();
            for exact in request.exactly.iter().chain(&request.first_available) {
                let names = [request.name.clone(), format!("{}/{}", request.name, exact.name)];
                let applies = |it: &wire::DeviceConstraint| {
                    it.requests.is_empty() || names.iter().any(|name| it.requests.contains(name))
                };
                let constraints = (0..spec.constraints.len()).filter(|&at| applies(&spec.constraints[at])).collect();
                alternatives.push(DeviceRequest { constraints, ..self.request(key, exact)? });
            }
            asks.requests.push(alternatives);
        }
        Ok(asks)
    }

    fn request(&mut self, key: &Key, request: &ExactRequest) -> Result<DeviceRequest, Obstacle> {
        let count = match (request.allocation_mode.as_str(), u32::try_from(request.count.unwrap_or(1))) {
            ("All", _) => None,
            ("" | "ExactCount", Ok(count)) if (1..=MAX_CLAIM_DEVICES).contains(&(count as usize)) => Some(count),
            ("" | "ExactCount", _) => {
                return Err(unusable(key, format!("needs a count from 1 to {MAX_CLAIM_DEVICES}")));
            }
            (mode, _) => return Err(unsimulated(key, &format!("allocationMode {mode}"))),
        };
        let class_key = Key::global(Kind::DeviceClass, &request.device_class_name);
        let class = self.fetch::<DeviceClass>(&class_key)?;
        let mut selectors = Vec::new();
        for (owner, own) in [(&class_key, &class.spec.selectors), (key, &request.selectors)] {
            for selector in own.iter().map(|selector| &selector.cel.expression) {
                self.programs.compile(selector).map_err(|why| unusable(owner, format!("has a selector that {why}")))?;
                selectors.push(selector.clone());
            }
        }
        let tolerations = request.tolerations.iter().map(toleration).collect::<Result<_, _>>();
        let tolerations = tolerations.map_err(|why| unusable(key, format!("has a toleration whose {why}")))?;
        let capacity = request.capacity.requests.iter().map(|(name, it)| (name.clone(), thousandths(*it))).collect();
        let admin_access = request.admin_access;
        Ok(DeviceRequest { selectors, count, tolerations, capacity, admin_access, ..DeviceRequest::default() })
    }
}
