//! The ResourceClaims, claim templates and GPU share that a pod names.

use joiner_model::{GpuShare, Text};

use crate::report::Fault;
use crate::{Kind, ObjectKey, Settings, gpu_share, wire};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct DeviceRefs {
    /// Each claim or template, with the claim that was generated from the template, if any.
    pub(crate) claims: Vec<(ObjectKey, Option<ObjectKey>)>,
    pub(crate) share: Option<GpuShare>,
}

impl DeviceRefs {
    /// `None` for a pod that wants nothing.
    pub(crate) fn of(pod: &wire::Pod, namespace: &Text, settings: &Settings) -> Result<Option<Box<Self>>, Fault> {
        let key = |kind, name: &Text| ObjectKey { kind, namespace: namespace.clone(), name: name.clone() };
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
        let share = gpu_share::share(pod)?;
        Ok((!claims.is_empty() || share.is_some()).then(|| Box::new(Self { claims, share })))
    }

    /// Without the claims that have been made for one pod.
    pub(crate) fn as_in_template(&self) -> Self {
        Self { claims: self.claims.iter().map(|(key, _)| (key.clone(), None)).collect(), share: self.share }
    }
}
