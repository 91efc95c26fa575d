//! Removing our taints and cordons, and putting detached pods back, when Joiner stops. Nothing else would.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use joiner_model::keys;
use joiner_state::{Index, Kind, NodeRecord};
use kube::runtime::watcher::Event;
use tokio::time::sleep;

use crate::client::patch::node_patch;
use crate::client::{Api, ApiError, Call, Page, if_found, path};
use crate::detach;
use crate::objects::{has_taint, set_taint, uncordon};

const PARALLEL_WRITES: usize = 16;
const RETRY: Duration = Duration::from_millis(500);

/// What the index says of the objects that a clean-up may change.
#[derive(Debug)]
pub(crate) struct Cached {
    nodes: Vec<Arc<NodeRecord>>,
    /// A move may have detached a pod that the watch has not shown yet.
    may_have_detached: bool,
}

impl Cached {
    pub(crate) fn of(index: &Index) -> Self {
        let is_moving = index.nodes().any(|node| has_taint(node, keys::DISRUPTED_TAINT));
        let may_have_detached = is_moving || index.pods().any(|record| record.detached().is_some());
        Self { nodes: index.nodes().cloned().collect(), may_have_detached }
    }
}

#[derive(Clone, Default)]
pub(crate) struct CleanUp {
    /// `karpenter.sh/disrupted` is removed too from the nodes that have this label. Leave it unset while another
    /// controller leads: the taint may be part of its move.
    pub(crate) class_label: Option<String>,
    /// No controller will follow and finish the drains that have begun, so those nodes lose the taint as well.
    pub(crate) is_final: bool,
}

impl CleanUp {
    fn patch(&self, old: &NodeRecord) -> Option<Call> {
        let mut new = old.clone();
        uncordon(&mut new);
        new.taints.retain(|taint| !keys::STEERING_TAINTS.contains(&taint.key.as_str()));
        let is_ours = self.class_label.as_deref().is_some_and(|label| old.labels.contains_key(label));
        if is_ours && (old.deleted.is_none() || self.is_final) {
            set_taint(&mut new, keys::DISRUPTED_TAINT, "NoSchedule", false);
        }
        node_patch(old, &new)
    }

    pub(crate) fn is_needed(&self, cached: &Cached) -> bool {
        cached.may_have_detached || cached.nodes.iter().any(|node| self.patch(node).is_some())
    }

    /// Tries until it succeeds. With `cached`, the nodes are listed only after a failed write.
    pub(crate) async fn run(&self, api: &Api, cached: Option<Cached>) {
        if let Some(Cached { nodes, may_have_detached }) = cached
            && self.write(api, nodes).await.is_ok()
            && (!may_have_detached || reattach_pods(api).await.is_ok())
        {
            return;
        }
        while let Err(error) = self.list_and_write(api).await {
            if !error.is_conflict() {
                tracing::error!(%error, "cannot undo our changes to nodes and pods, and will try again");
            }
            sleep(RETRY.max(error.retry_after.unsigned_abs())).await;
        }
    }

    async fn list_and_write(&self, api: &Api) -> Result<(), ApiError> {
        let first = format!("{}?limit={}", path::NODES, Page::SIZE);
        let (mut next, mut outcome) = (Some(first.clone()), Ok(()));
        while let Some(path) = next {
            let (page, mut index): (Page, _) = (api.fetch(Call::get(path)).await?, Index::default());
            next = page.next(&first);
            for raw in page.items.into_iter().flatten() {
                if let Err(error) = index.observe(Kind::Node, Event::Apply(raw)) {
                    tracing::error!(%error, "cannot read a node, and leaves it as it is");
                }
            }
            outcome = outcome.and(self.write(api, index.nodes().cloned().collect()).await);
        }
        outcome.and(reattach_pods(api).await)
    }

    async fn write(&self, api: &Api, nodes: Vec<Arc<NodeRecord>>) -> Result<(), ApiError> {
        let patches: Vec<_> = nodes.iter().filter_map(|node| self.patch(node)).collect();
        let writes = futures::stream::iter(patches).map(async |patch| if_found(api.send(patch).await).map(drop));
        writes.buffer_unordered(PARALLEL_WRITES).collect::<Vec<_>>().await.into_iter().collect()
    }
}

/// A refusal is final: after a rollback to Karpenter's role we may not patch pods.
async fn reattach_pods(api: &Api) -> Result<(), ApiError> {
    let first = format!("/api/v1/pods?labelSelector=%21{}&limit={}", keys::TEMPLATE_HASH, Page::SIZE);
    let mut next = Some(first.clone());
    while let Some(path) = next {
        let page: Page = api.fetch_metadata(Call::get(path)).await?;
        next = page.next(&first);
        for patch in Vec::from_iter(page.items.iter().flatten().filter_map(detach::reattach)) {
            match if_found(api.send(patch).await) {
                Err(error) if error.is_refusal() => tracing::error!(%error, "cannot put a detached pod back"),
                outcome => drop(outcome?),
            }
        }
    }
    Ok(())
}
