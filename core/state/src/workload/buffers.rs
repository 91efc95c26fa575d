//! CapacityBuffers, as placeholder pods.

use std::sync::Arc;

use joiner_crds::{CapacityBuffer, CapacityBufferSpec};
use joiner_model::{Node, Pod, Pool, Resources, Text};

use crate::fit_bounds::max_copies;
use crate::intern::Shared;
use crate::pod::{Resolver, admit};
use crate::wire::{self, PodTemplate, Workload};
use crate::{BufferSize, Kind, MAX_PODS, ObjectKey, Rejection, convert};

/// Up to this many placeholders, making them all is cheaper than working out how many could fit.
const SMALL_BUFFER: u32 = 256;

#[derive(Debug)]
pub(crate) struct BufferEntry {
    pub(crate) object: Arc<CapacityBuffer>,
    /// `None` until a snapshot has looked at it.
    pub(crate) resolution: Option<Result<BufferSize, Rejection>>,
    /// How many pods it stands for, and what they look like.
    pub(crate) pods: Option<(u32, Pod)>,
    pub(crate) placeholders: Vec<Arc<Pod>>,
}

/// What a buffer refers to.
struct Referenced<'a> {
    key: ObjectKey,
    template: &'a wire::Pod,
    /// Set for a workload.
    replicas: Option<u32>,
    /// Set for a PodTemplate.
    generation: Option<i64>,
}

fn failed(message: impl Into<String>) -> Rejection {
    Rejection { reason: "ResolutionFailed", message: message.into() }
}

impl BufferEntry {
    pub(crate) fn new(mut object: CapacityBuffer) -> Self {
        object.metadata.managed_fields = None;
        Self { object: Arc::new(object), resolution: None, pods: None, placeholders: Vec::new() }
    }

    /// `remaining` is how many more placeholders the cluster may have.
    pub(crate) fn refresh(&mut self, key: &ObjectKey, remaining: u64, resolver: Resolver<'_>, shared: &mut Shared) {
        let resolved = self.resolve(key, remaining, resolver, shared);
        self.pods = resolved.as_ref().ok().map(|(size, model)| (size.replicas, model.clone()));
        self.resolution = Some(resolved.map(|(size, _)| size));
    }

    /// Makes at most one more than could ever fit, which is enough for a plan to show that the buffer does not.
    pub(crate) fn make_placeholders(&mut self, key: &ObjectKey, pools: &[Arc<Pool>], nodes: &[Arc<Node>]) {
        let Some((wanted, model)) = &self.pods else { return self.placeholders = Vec::new() };
        let most = if *wanted > SMALL_BUFFER { max_copies(model, pools, nodes).saturating_add(1) } else { u64::MAX };
        let count = most.min((*wanted).into()) as usize;
        let numbered = |index| {
            let name: Text = format!("{}-{index}", key.name).into();
            Arc::new(Pod { uid: format!("{key}#{index}").into(), name, ..model.clone() })
        };
        let reusable = self.placeholders.first().is_some_and(|first| *first == numbered(0));
        self.placeholders.truncate(if reusable { count } else { 0 });
        self.placeholders.extend((self.placeholders.len()..count).map(numbered));
    }

    fn resolve(
        &self,
        key: &ObjectKey,
        remaining: u64,
        resolver: Resolver<'_>,
        shared: &mut Shared,
    ) -> Result<(BufferSize, Pod), Rejection> {
        let spec = &self.object.spec;
        if spec.provisioning_strategy() != CapacityBufferSpec::ACTIVE_CAPACITY {
            return Err(failed(format!("spec.provisioningStrategy must be {}", CapacityBufferSpec::ACTIVE_CAPACITY)));
        }
        let referenced = referenced(spec, &key.namespace, resolver)?;
        let mut template = referenced.template.clone();
        admit(&mut template.spec, &key.namespace, resolver.store);
        let controller = referenced.replicas.map(|_| &referenced.key);
        let model = resolver.placeholder(&template, &key.namespace, controller, &[], shared);
        let count = count(spec, referenced.replicas, &model.shape.requests)?;
        if count > remaining {
            return Err(failed(format!(
                "all buffers together may stand for {MAX_PODS} pods, and this asks for {count}; lower it"
            )));
        }
        let size = BufferSize {
            replicas: if self.object.metadata.deletion_timestamp.is_some() { 0 } else { count as u32 },
            template: referenced.generation.map(|generation| (referenced.key.name.clone(), generation)),
        };
        Ok((size, Pod { owner: Some(shared.owners.share(key.as_owner())), ..model }))
    }
}

fn referenced<'a>(
    spec: &CapacityBufferSpec,
    namespace: &str,
    resolver: Resolver<'a>,
) -> Result<Referenced<'a>, Rejection> {
    let absent = |reason, key: &ObjectKey| Rejection { reason, message: format!("{key} does not exist") };
    match (&spec.pod_template_ref, &spec.scalable_ref) {
        (Some(reference), None) => {
            let key = ObjectKey::new(Kind::PodTemplate, namespace, &reference.name);
            let found: &PodTemplate = resolver.store.get(&key).ok_or_else(|| absent("PodTemplateNotFound", &key))?;
            Ok(Referenced {
                key,
                template: &found.template,
                replicas: None,
                generation: Some(found.metadata.generation),
            })
        }
        (None, Some(reference)) => {
            let in_apps = matches!(reference.api_group.as_deref(), None | Some("" | "apps"));
            let kind = Kind::named(&reference.kind)
                .filter(|kind| in_apps && matches!(kind, Kind::Deployment | Kind::StatefulSet | Kind::ReplicaSet))
                .ok_or_else(|| failed("spec.scalableRef must name a Deployment, StatefulSet or ReplicaSet of apps"))?;
            let key = ObjectKey::new(kind, namespace, &reference.name);
            let found: &Workload = resolver.store.get(&key).ok_or_else(|| absent("ScalableRefNotFound", &key))?;
            let template = found.spec.template.as_deref().ok_or_else(|| failed(format!("{key} has no template")))?;
            Ok(Referenced { key, template, replicas: Some(found.spec.replicas.unwrap_or(1)), generation: None })
        }
        _ => Err(failed("set exactly one of spec.podTemplateRef and spec.scalableRef")),
    }
}

fn count(spec: &CapacityBufferSpec, workload_replicas: Option<u32>, requests: &Resources) -> Result<u64, Rejection> {
    let whole = |number: i32| u64::try_from(number).unwrap_or(0);
    let share =
        spec.percentage.zip(workload_replicas).map(|(percent, of)| (whole(percent) * u64::from(of)).div_ceil(100));
    let wanted = spec.replicas.map(whole).max(share);
    let limits = convert::amounts("spec.limits", spec.limits.as_ref())
        .map_err(|it| failed(format!("{} {}", it.field, it.problem)))?;
    let cap =
        limits.iter().filter_map(|(name, limit)| limit.checked_div(requests.get(name))).min().map(i64::unsigned_abs);
    Ok(wanted.into_iter().chain(cap).min().unwrap_or(0))
}
