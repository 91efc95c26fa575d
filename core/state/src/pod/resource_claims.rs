//! Resolves a pod's ResourceClaims and claim templates into device requests.

use std::sync::Arc;

use joiner_model::{
    DeviceAsks, DeviceClaim, DeviceConstraint, DeviceNeed, DeviceRequest, MAX_CLAIM_DEVICES, Obstacle, Selector, Text,
    keys,
};

use crate::cel::Programs;
use crate::intern::Shared;
use crate::pod_spec::DeviceRefs;
use crate::store::Store;
use crate::wire::{self, DeviceClaimSpec, DeviceClass, ExactRequest, InBody, ResourceClaim, ResourceClaimTemplate};
use crate::{Kind, ObjectKey, selectors};

/// The most pods that Kubernetes lets use one claim.
const MAX_CONSUMERS: usize = 256;

/// Adds the objects that it looked up to `read`. An unusable claim is left out, and returned as the obstacle.
pub(super) fn resolve(
    wanted: &DeviceRefs,
    store: &Store,
    shared: &mut Shared,
    read: &mut Vec<ObjectKey>,
) -> (Arc<DeviceNeed>, Option<Obstacle>) {
    let mut reader = Reader { store, programs: &mut shared.programs, read };
    let (mut claims, mut obstacle) = (Vec::new(), None);
    for (key, made) in &wanted.claims {
        match reader.claim(key, made.as_ref()) {
            Ok(claim) => claims.push(claim),
            Err(found) => obstacle = obstacle.or(Some(found)),
        }
    }
    (shared.device_needs.share(DeviceNeed { claims, share: wanted.share }), obstacle)
}

fn unusable(object: &ObjectKey, problem: impl Into<Text>) -> Obstacle {
    Obstacle::Device { object: object.to_string().into(), problem: problem.into() }
}

fn unsimulated(object: &ObjectKey, field: &str) -> Obstacle {
    Obstacle::UnsimulatedDevice { object: object.to_string().into(), field: field.into() }
}

struct Reader<'a> {
    store: &'a Store,
    programs: &'a mut Programs,
    read: &'a mut Vec<ObjectKey>,
}

impl<'a> Reader<'a> {
    fn fetch<T: InBody>(&mut self, key: &ObjectKey) -> Result<&'a T, Obstacle> {
        self.read.push(key.clone());
        self.store.get(key).ok_or_else(|| unusable(key, "does not exist"))
    }

    fn claim(&mut self, key: &ObjectKey, made: Option<&ObjectKey>) -> Result<DeviceClaim, Obstacle> {
        let shared = key.kind == Kind::ResourceClaim;
        let found = match made {
            _ if shared => Some((key, self.fetch::<ResourceClaim>(key)?)),
            // The claim's watch may lag behind the pod's, so fall back to the template.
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
        } else if claim.status.reserved_for.len() >= MAX_CONSUMERS {
            return Err(unusable(own, format!("is in use by {MAX_CONSUMERS} pods, the most that one claim can have")));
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

    fn asks(&mut self, key: &ObjectKey, spec: &DeviceClaimSpec) -> Result<DeviceAsks, Obstacle> {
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
                let problem = format!("needs one of exactly and firstAvailable in request {}", request.name);
                return Err(unusable(key, problem));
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

    fn request(&mut self, key: &ObjectKey, request: &ExactRequest) -> Result<DeviceRequest, Obstacle> {
        let count = match (request.allocation_mode.as_str(), u32::try_from(request.count.unwrap_or(1))) {
            ("All", _) => None,
            ("" | "ExactCount", Ok(count)) if (1..=MAX_CLAIM_DEVICES).contains(&(count as usize)) => Some(count),
            ("" | "ExactCount", _) => {
                return Err(unusable(key, format!("needs a count from 1 to {MAX_CLAIM_DEVICES}")));
            }
            (mode, _) => return Err(unsimulated(key, &format!("allocationMode {mode}"))),
        };
        let class_key = ObjectKey::global(Kind::DeviceClass, &request.device_class_name);
        let class = self.fetch::<DeviceClass>(&class_key)?;
        let mut selectors = Vec::new();
        for (owner, own) in [(&class_key, &class.spec.selectors), (key, &request.selectors)] {
            for selector in own.iter().map(|selector| &selector.cel.expression) {
                self.programs.compile(selector).map_err(|why| unusable(owner, format!("has a selector that {why}")))?;
                selectors.push(selector.clone());
            }
        }
        let tolerations = request.tolerations.iter().map(selectors::toleration).collect::<Result<_, _>>();
        let tolerations = tolerations.map_err(|why| unusable(key, format!("has a toleration whose {why}")))?;
        let capacity = request.capacity.requests.iter().map(|(name, it)| (name.clone(), it.thousandths())).collect();
        let admin_access = request.admin_access;
        Ok(DeviceRequest { selectors, count, tolerations, capacity, admin_access, ..DeviceRequest::default() })
    }
}
