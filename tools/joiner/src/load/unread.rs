//! Objects that stand for pods, though planning does not read their kinds.

use joiner_manifests::Repository;
use serde_json::Value;

use crate::gap::{Gap, GapKind};

/// By API group and kind: what a controller expands into manifests.
const RENDERED_ELSEWHERE: [(&str, &str); 11] = [
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
    ("kustomize.toolkit.fluxcd.io", "Kustomization"),
    ("fluxcd.controlplane.io", "ResourceSet"),
    ("fluxcd.controlplane.io", "FluxInstance"),
    ("argoproj.io", "Application"),
    ("argoproj.io", "ApplicationSet"),
    ("kustomize.config.k8s.io", "Kustomization"),
    ("helm.cattle.io", "HelmChart"),
    ("helm.crossplane.io", "Release"),
    ("fleet.cattle.io", "GitRepo"),
    ("kappctrl.k14s.io", "App"),
];

/// They describe pods, but run none by themselves or for long.
const NOT_STANDING: [&str; 6] =
    ["VerticalPodAutoscaler", "CronJob", "ScaledJob", "WorkflowTemplate", "ClusterWorkflowTemplate", "CronWorkflow"];

pub(super) struct Unread {
    gap: Gap,
    /// The folders that it applies as they are, if that is all that it does.
    folders: Vec<String>,
    pub(super) was_stored: bool,
}

impl Unread {
    /// `None` if it shows no sign of making pods.
    pub(super) fn of(object: &Value, was_stored: bool) -> Option<Self> {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let (group, kind) = (text("/apiVersion").split_once('/')?.0, text("/kind"));
        let path = [text("/metadata/namespace"), text("/metadata/name")].join("/");
        let name = format!("{kind} {}", path.trim_start_matches('/'));
        if RENDERED_ELSEWHERE.contains(&(group, kind)) {
            let gap = Gap::new(GapKind::Unrendered, name, "is not rendered; give its manifests in its place");
            return Some(Self { gap, folders: folders(kind, &object["spec"]).unwrap_or_default(), was_stored });
        }
        let is_policy = kind.ends_with("Policy") || group.ends_with("gatekeeper.sh");
        (!is_policy && !NOT_STANDING.contains(&kind) && describes_pods(&object["spec"], 4)).then(|| {
            let gap = Gap::new(GapKind::UnknownWorkload, name, "is of a kind whose pods are not counted");
            Self { gap, folders: Vec::new(), was_stored }
        })
    }

    /// `None` if all that it applies has been read anyway.
    pub(super) fn gap(self, repository: &Repository) -> Option<Gap> {
        let is_read = !self.folders.is_empty() && self.folders.iter().all(|folder| repository.has_read(folder));
        (!is_read).then_some(self.gap)
    }
}

fn folders(kind: &str, spec: &Value) -> Option<Vec<String>> {
    let is_plain = |source: &Value, changes: &[&str]| changes.iter().all(|field| source[field].is_null());
    // Every repository has a top folder, so that path says nothing about which one is meant.
    let below_top = |source: &Value| {
        source["path"].as_str().filter(|path| !path.trim_matches(['.', '/']).is_empty()).map(str::to_owned)
    };
    match kind {
        "Kustomization" => Some(vec![below_top(spec).filter(|_| is_plain(spec, &["patches", "components"]))?]),
        "Application" => {
            let sources = spec["sources"].as_array().map_or(std::slice::from_ref(&spec["source"]), Vec::as_slice);
            let folder = |it| below_top(it).filter(|_| is_plain(it, &["chart", "helm", "kustomize", "plugin"]));
            sources.iter().map(folder).collect()
        }
        _ => None,
    }
}

/// Operators' kinds differ, but nearly all have containers, a number of replicas, or requests for them.
fn describes_pods(value: &Value, depth: usize) -> bool {
    let below = |child| depth > 0 && describes_pods(child, depth - 1);
    match value {
        Value::Object(fields) => fields.iter().any(|(name, child)| match name.as_str() {
            "containers" => child.is_array(),
            "replicas" | "minReplicas" | "replicaCount" | "instances" => child.is_number(),
            "resources" => {
                ["requests", "limits"].iter().any(|it| child[it].get("memory").or(child[it].get("cpu")).is_some())
            }
            _ => below(child),
        }),
        Value::Array(items) => items.iter().any(below),
        _ => false,
    }
}
