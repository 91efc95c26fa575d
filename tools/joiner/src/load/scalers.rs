//! HorizontalPodAutoscalers and KEDA's ScaledObjects. Load is not known, so only their bounds count.

use std::collections::BTreeMap;

use joiner_state::{Kind, Object, ObjectKey};
use kube::core::{ApiResource, GroupVersionKind};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Input;
use crate::gap::{Gap, GapKind};
use crate::words::abridged;

const HPA: &str = "HorizontalPodAutoscaler";
const KEDA_DEFAULT_MAX: u32 = 100;

/// By the workload that each scales.
pub(super) type Scalers = BTreeMap<ObjectKey, Scaler>;

pub(super) struct Scaler {
    name: String,
    min: u32,
    max: u32,
    /// An HPA leaves a workload of 0 replicas alone, and KEDA does not.
    is_keda: bool,
    pub(super) is_edit: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    scale_target_ref: Target,
    #[serde(alias = "minReplicaCount")]
    min_replicas: Option<u32>,
    #[serde(alias = "maxReplicaCount")]
    max_replicas: Option<u32>,
}

#[derive(Deserialize)]
struct Target {
    kind: Option<String>,
    name: String,
}

pub(super) fn api_resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("autoscaling", "v2", HPA))
}

pub(super) fn is_scaler(api_version: &str, kind: &str) -> bool {
    matches!((api_version.split('/').next(), kind), (Some("autoscaling"), HPA) | (Some("keda.sh"), "ScaledObject"))
}

impl Scaler {
    /// With its target; `None` if that is of a kind that is not read. The error is a field and a message.
    pub(super) fn read(object: &Value) -> Result<Option<(ObjectKey, Self)>, (String, String)> {
        let spec: Spec = serde_path_to_error::deserialize(&object["spec"]).map_err(|error| {
            let field = format!("spec.{}", error.path()).trim_end_matches('.').to_owned();
            (field, format!("{}; give a scaleTargetRef, and whole numbers of replicas", error.inner()))
        })?;
        let is_keda = object["kind"] == "ScaledObject";
        let min = spec.min_replicas.unwrap_or(u32::from(!is_keda));
        let max = spec.max_replicas.unwrap_or(if is_keda { KEDA_DEFAULT_MAX.max(min) } else { u32::MAX });
        if max < min {
            return Err(("spec".to_owned(), format!("allows at most {max} replicas, but asks for {min}; change one")));
        }
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
        let kinds = [Kind::Deployment, Kind::StatefulSet, Kind::ReplicaSet, Kind::ReplicationController];
        let kind = spec.scale_target_ref.kind.as_deref().unwrap_or("Deployment");
        Ok(kinds.into_iter().find(|it| it.name() == kind).map(|kind| {
            let target = ObjectKey::new(kind, text("namespace"), &spec.scale_target_ref.name);
            (target, Self { name: text("name").to_owned(), min, max, is_keda, is_edit: false })
        }))
    }

    fn kind(&self) -> &'static str {
        if self.is_keda { "ScaledObject" } else { HPA }
    }

    pub(super) fn export(&self, target: &ObjectKey) -> Value {
        let (api_version, min, max) = match self.is_keda {
            true => ("keda.sh/v1alpha1", "minReplicaCount", "maxReplicaCount"),
            false => ("autoscaling/v2", "minReplicas", "maxReplicas"),
        };
        json!({
            "apiVersion": api_version, "kind": self.kind(),
            "metadata": {"name": self.name, "namespace": target.namespace},
            "spec": {"scaleTargetRef": {"kind": target.kind.name(), "name": target.name}, min: self.min, max: self.max},
        })
    }
}

impl Input {
    /// Brings each workload's `replicas` within its autoscaler's bounds.
    pub(super) fn apply_scalers(&mut self) {
        let (scalers, mut scaled) = (std::mem::take(&mut self.scalers), Vec::new());
        for (key, scaler) in &scalers {
            let Some(workload) = self.objects.get(key).and_then(|it| it.export().ok()) else {
                // A cluster's pods are there with or without their workload.
                if scaler.is_edit || !self.edits.has_cluster() {
                    let object = format!("{} {}/{}", scaler.kind(), key.namespace, scaler.name);
                    let reason = format!("scales {key}, which is not in the input");
                    self.findings.gaps.push(Gap::new(GapKind::UnknownWorkload, object, reason));
                }
                continue;
            };
            let current = workload["spec"]["replicas"].as_u64().unwrap_or_else(|| self.running(key, &workload).max(1));
            let wanted = current.clamp(scaler.min.into(), scaler.max.into());
            if wanted != current && (current > 0 || scaler.is_keda) {
                self.set_replicas(key, workload, wanted, scaler.is_edit);
                scaled.push(format!("{key} at {wanted}"));
            }
        }
        if !scaled.is_empty() {
            let workloads = abridged(scaled.iter(), 5);
            self.findings.notes.push(format!("Counted at their autoscalers' bounds, whatever the load: {workloads}."));
        }
        self.scalers = scalers;
    }

    /// The replicas of an edited workload that gives none: it keeps those that it has.
    fn running(&self, key: &ObjectKey, workload: &Value) -> u64 {
        let Some(earlier) = self.edits.earlier.get(key) else { return 0 };
        let replicas = earlier.as_ref().and_then(|it| it.export().ok()?["spec"]["replicas"].as_u64());
        replicas.unwrap_or_else(|| {
            let Some(selector) = workload["spec"]["selector"]["matchLabels"].as_object() else { return 0 };
            let is_own = |pod: &Value| selector.iter().all(|(label, value)| pod["metadata"]["labels"][label] == *value);
            let neighbours = self.objects.range(ObjectKey::new(Kind::Pod, &key.namespace, "")..);
            let pods = neighbours.take_while(|(it, _)| it.kind == Kind::Pod && it.namespace == key.namespace);
            pods.filter_map(|(_, pod)| pod.export().ok()).filter(is_own).count() as u64
        })
    }

    fn set_replicas(&mut self, key: &ObjectKey, mut workload: Value, replicas: u64, is_edit: bool) {
        let patch = json!({"spec": {"replicas": replicas}});
        json_patch::merge(&mut workload, &patch);
        let Ok(scaled) = Object::decode(key.kind, workload) else { return };
        let earlier = self.objects.insert(key.clone(), scaled);
        if is_edit {
            self.edits.earlier.entry(key.clone()).or_insert(earlier);
        }
        if let Some(whole) = self.whole.as_mut().and_then(|all| all.get_mut(key)) {
            if is_edit {
                self.edits.earlier_whole.entry(key.clone()).or_insert_with(|| Some(whole.clone()));
            }
            json_patch::merge(whole, &patch);
        }
    }
}
