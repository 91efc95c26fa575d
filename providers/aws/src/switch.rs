//! The check that the chart runs as a hook before an Argo CD sync, since it cannot see the cluster as it renders.
//!
//! Argo CD prunes what an Application no longer renders. If the Application held the NodePools along with Karpenter,
//! pointing it at Joiner's chart would delete them, and their nodes.

use std::error::Error;

use joiner_crds::{EC2NodeClass, NodePool};
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{ApiResource, DynamicObject, ListParams, ObjectMeta};
use kube::{Api, Client, ResourceExt};

const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
/// The one that Argo CD's manual suggests, and its default.
const TRACKING_LABELS: [&str; 2] = ["argocd.argoproj.io/instance", "app.kubernetes.io/instance"];
const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";

/// `deployment` is the release's, in the client's namespace. Fails if the sync could prune what nodes depend on.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn check(deployment: &str) -> Result<(), Box<dyn Error>> {
    let client = Client::try_default().await?;
    // Only a sync that replaces another chart's Deployment is a switch.
    let found = Api::<Deployment>::default_namespaced(client.clone()).get_metadata_opt(deployment).await?;
    let is_ours = |labels: &ObjectMeta| label(labels, "helm.sh/chart").is_some_and(|it| it.starts_with("joiner-"));
    let Some(predecessor) = found.map(|it| it.metadata).filter(|it| !is_ours(it)) else { return Ok(()) };
    let mut exposed = Vec::new();
    for resource in [ApiResource::erase::<NodePool>(&()), ApiResource::erase::<EC2NodeClass>(&())] {
        let all =
            Api::<DynamicObject>::all_with(client.clone(), &resource).list_metadata(&ListParams::default()).await?;
        let held = all.iter().filter(|it| is_of_same_application(&predecessor, &it.metadata) && !is_kept(&it.metadata));
        exposed.extend(held.map(|it| format!("{}/{}", resource.kind.to_lowercase(), it.name_any())));
    }
    if exposed.is_empty() {
        return Ok(());
    }
    let names = exposed.join(" ");
    Err(format!(
        "this sync could prune {names}, which belong to the same Application as Deployment {deployment}, and nodes \
         with them. To keep them: kubectl annotate {names} {SYNC_OPTIONS}=Prune=false (where that annotation \
         exists, add ,Prune=false to its value)"
    )
    .into())
}

fn label<'a>(object: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    object.labels.as_ref()?.get(key).map(String::as_str)
}

fn annotation<'a>(object: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    object.annotations.as_ref()?.get(key).map(String::as_str)
}

fn is_of_same_application(deployment: &ObjectMeta, other: &ObjectMeta) -> bool {
    let application = |object| annotation(object, TRACKING_ID)?.split(':').next();
    if let Some(name) = application(deployment) {
        return application(other) == Some(name);
    }
    let tracking = TRACKING_LABELS.into_iter().find_map(|key| Some((key, label(deployment, key)?)));
    tracking.is_some_and(|(key, name)| label(other, key) == Some(name))
}

fn is_kept(object: &ObjectMeta) -> bool {
    let mut options = annotation(object, SYNC_OPTIONS).unwrap_or_default().split(',');
    options.any(|option| matches!(option.trim(), "Prune=false" | "Prune=confirm"))
}
