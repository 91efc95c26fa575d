//! Reading and writing objects of any kind, as JSON.
//!
//! A kind is written as in a manifest (`"NodeClaim"`). A name is `name`, in the default namespace if its kind has
//! namespaces, or `namespace/name`.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Node, Pod, Taint};
use kube::{
    Api, Discovery, Resource,
    api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams},
    discovery::{ApiResource, Scope},
};
use serde::Serialize;
use serde_json::Value;

use crate::{Cluster, lock};

#[derive(Clone)]
pub(crate) struct Served {
    resource: ApiResource,
    namespaced: bool,
}

impl Cluster {
    /// Applies every document of a YAML or JSON text, in order, on the server's side.
    pub async fn apply(&self, manifests: &str) -> Result<()> {
        for object in documents(manifests)? {
            self.apply_object(&object).await?;
        }
        Ok(())
    }

    /// Applies one object, typed or JSON, and returns it as stored. An unknown field is an error.
    pub async fn apply_object(&self, object: &impl Serialize) -> Result<Value> {
        let (api, object, title) = self.api_for(object).await?;
        let name = object.metadata.name.as_deref().with_context(|| format!("{title} has no name"))?;
        let params = PatchParams::apply("joiner-test").force().validation_strict();
        to_json(api.patch(name, &params, &Patch::Apply(&object)).await.with_context(|| format!("applying {title}"))?)
    }

    /// Creates one object, typed or JSON, and returns it as stored. It costs the server less than applying does.
    pub async fn create(&self, object: &impl Serialize) -> Result<Value> {
        let (api, object, title) = self.api_for(object).await?;
        to_json(api.create(&PostParams::default(), &object).await.with_context(|| format!("creating {title}"))?)
    }

    /// Every object of a kind, in all namespaces.
    pub async fn list(&self, kind: &str) -> Result<Vec<Value>> {
        let Served { resource, .. } = self.served(kind, None).await?;
        let request = kube::core::Request::new(DynamicObject::url_path(&resource, None)).list(&ListParams::default())?;
        let mut list: Value = self.client().request(request).await.with_context(|| format!("listing {kind}"))?;
        // In Kubernetes 1.30, the empty lists of some kinds have no `items`.
        let list: Option<Vec<DynamicObject>> = serde_json::from_value(list["items"].take())?;
        let with_type = |mut object: DynamicObject| {
            object.types = DynamicObject::new("", &resource).types;
            to_json(object)
        };
        list.into_iter().flatten().map(with_type).collect()
    }

    /// One object, or `None` if there is none of that name.
    pub async fn get(&self, kind: &str, name: &str) -> Result<Option<Value>> {
        let (api, name) = self.api_named(kind, name).await?;
        api.get_opt(name).await.with_context(|| format!("getting {kind} {name}"))?.map(to_json).transpose()
    }

    /// Sends a JSON merge patch: `null` removes a field, and a list replaces the old one.
    pub async fn patch(&self, kind: &str, name: &str, patch: Value) -> Result<Value> {
        let (api, name) = self.api_named(kind, name).await?;
        let patched = api.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await;
        to_json(patched.with_context(|| format!("patching {kind} {name}"))?)
    }

    /// Sends a JSON merge patch, such as `{"status": {...}}`, to the status subresource.
    pub async fn patch_status(&self, kind: &str, name: &str, patch: Value) -> Result<Value> {
        let (api, name) = self.api_named(kind, name).await?;
        let patched = api.patch_status(name, &PatchParams::default(), &Patch::Merge(patch)).await;
        to_json(patched.with_context(|| format!("patching the status of {kind} {name}"))?)
    }

    /// Asks for an object's deletion, without waiting for it.
    pub async fn delete(&self, kind: &str, name: &str) -> Result<()> {
        let (api, name) = self.api_named(kind, name).await?;
        api.delete(name, &DeleteParams::background()).await.with_context(|| format!("deleting {kind} {name}"))?;
        Ok(())
    }

    async fn api_for(&self, object: &impl Serialize) -> Result<(Api<DynamicObject>, DynamicObject, String)> {
        let object: DynamicObject = serde_json::from_value(serde_json::to_value(object)?)?;
        let types = object.types.as_ref().context("an object lacks its apiVersion or kind")?;
        let served = self.served(&types.kind, Some(&types.api_version)).await?;
        let title = format!("{} {}", types.kind, object.metadata.name.as_deref().unwrap_or_default());
        Ok((self.api(&served, object.metadata.namespace.as_deref()), object, title))
    }

    async fn api_named<'a>(&self, kind: &str, name: &'a str) -> Result<(Api<DynamicObject>, &'a str)> {
        let (namespace, name) = name.split_once('/').map_or((None, name), |(namespace, name)| (Some(namespace), name));
        Ok((self.api(&self.served(kind, None).await?, namespace), name))
    }

    fn api(&self, served: &Served, namespace: Option<&str>) -> Api<DynamicObject> {
        if served.namespaced {
            Api::namespaced_with(self.client(), namespace.unwrap_or("default"), &served.resource)
        } else {
            Api::all_with(self.client(), &served.resource)
        }
    }

    async fn served(&self, kind: &str, api_version: Option<&str>) -> Result<Served> {
        let find = || {
            let matches = |r: &ApiResource| r.kind == kind && api_version.is_none_or(|v| v == r.api_version);
            lock(&self.served).iter().find(|served| matches(&served.resource)).cloned()
        };
        if let Some(served) = find() {
            return Ok(served);
        }
        // The core group sorts first, and in each group the most stable version: that settles a bare kind.
        let discovery = Discovery::new(self.client()).run_aggregated().await?;
        *lock(&self.served) = discovery
            .groups_alphabetical()
            .into_iter()
            .flat_map(|group| group.versions().flat_map(|version| group.versioned_resources(version)))
            .map(|(resource, abilities)| Served { resource, namespaced: abilities.scope == Scope::Namespaced })
            .collect();
        find().with_context(|| format!("the cluster does not serve {kind} {}", api_version.unwrap_or_default()))
    }
}

fn to_json(mut object: DynamicObject) -> Result<Value> {
    object.metadata.managed_fields = None;
    Ok(serde_json::to_value(object)?)
}

pub(crate) fn documents(yaml: &str) -> Result<Vec<Value>> {
    let mut documents: Vec<Value> = serde_saphyr::from_multiple(yaml)?;
    documents.retain(|document| !document.is_null());
    Ok(documents)
}

/// Whether the node's Ready condition is True.
pub fn is_ready(node: &Node) -> bool {
    ready_status(node) == Some("True")
}

pub(crate) fn ready_status(node: &Node) -> Option<&str> {
    let conditions = node.status.as_ref()?.conditions.as_ref()?;
    Some(&conditions.iter().find(|condition| condition.type_ == "Ready")?.status)
}

pub fn taints(node: &Node) -> &[Taint] {
    node.spec.as_ref().and_then(|spec| spec.taints.as_deref()).unwrap_or_default()
}

/// The node that the pod is bound to.
pub fn node_of(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

/// Whether the pod is Running and not being deleted.
pub fn is_running(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_none() && phase(pod) == Some("Running")
}

pub(crate) fn phase(pod: &Pod) -> Option<&str> {
    pod.status.as_ref()?.phase.as_deref()
}

/// Whether a DaemonSet owns the pod.
pub fn is_daemon(pod: &Pod) -> bool {
    pod.metadata.owner_references.iter().flatten().any(|owner| owner.kind == "DaemonSet")
}
