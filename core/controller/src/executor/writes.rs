//! Writes to claims, nodes and pools. Each is a patch, with the resource version wherever a change would matter.

use std::sync::Arc;

use joiner_crds::condition::{DRIFTED, INITIALIZED, REGISTERED};
use joiner_crds::{Conditioned, NodeClaim, NodePool};
use joiner_state::{Kind, NodeRecord, RawObject};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::{Done, Executor};
use crate::client::patch::{diff, node_patch};
use crate::client::{Call, if_found, path};
use crate::message::{DeletionCause, Edit, Failure, Message, Signal};
use crate::objects::{has_finalizer, name_of, uid_of};

impl Executor {
    /// Makes a call that returns an object of this kind, and has that indexed. Returns its resource version.
    pub(super) async fn index(&self, kind: Kind, call: Call) -> Result<Option<String>, Failure> {
        let raw: RawObject = self.api.fetch(call).await?;
        // A deletion that took effect at once may be answered with a Status.
        if raw.meta().name.is_some() {
            self.index_raw(kind, &raw).await?;
        }
        Ok(raw.meta().resource_version.clone())
    }

    pub(super) async fn index_raw(&self, kind: Kind, raw: &RawObject) -> Done {
        let object = raw.decode(kind).map_err(|error| Failure::Other(error.to_string()))?;
        self.inbox.send(Message::Object(object)).await;
        Ok(())
    }

    pub(super) async fn create_claim(&self, claim: &NodeClaim, is_last_attempt: bool) -> Done {
        let name = name_of(claim);
        let get = || self.index(Kind::NodeClaim, Call::get(path::claim(name)));
        let result = match self.index(Kind::NodeClaim, Call::post(path::CLAIMS, claim)).await {
            // An earlier attempt got through.
            Err(Failure::Api(error)) if error.is_conflict() => get().await,
            // One may have, with its reply lost. Giving up on a claim that exists would buy its node twice.
            Err(failure) if is_last_attempt => match get().await {
                Err(Failure::Api(error)) if error.is_not_found() => Err(failure),
                Err(unknown @ Failure::Api(_)) => return Err(unknown),
                found => found,
            },
            other => other,
        };
        match result {
            Ok(_) => self.signal(Signal::ClaimCreated(name.into())).await,
            Err(failure) if is_last_attempt || matches!(&failure, Failure::Api(error) if error.is_refusal()) => {
                self.signal(Signal::ClaimNotCreated { name: name.into(), error: failure.to_string() }).await
            }
            Err(failure) => Err(failure),
        }
    }

    pub(super) async fn update_claim(&self, old: &NodeClaim, new: &NodeClaim) -> Done {
        let (name, patches) = (name_of(old), [diff(&old.metadata, &new.metadata), diff(&old.status, &new.status)]);
        self.update(Kind::NodeClaim, path::claim(name), old.resource_version(), patches).await?;

        let became = |condition| new.condition(condition).filter(|_| new.is_true(condition) && !old.is_true(condition));
        for (_, done) in
            [(REGISTERED, "registered"), (INITIALIZED, "initialized")].iter().filter(|it| became(it.0).is_some())
        {
            let node = new.status.as_ref().and_then(|status| status.node_name.as_deref());
            tracing::info!(NodeClaim = name, Node = node, "{done} nodeclaim");
        }
        if let Some(drifted) = became(DRIFTED) {
            tracing::info!(NodeClaim = name, reason = drifted.reason, "nodeclaim has drifted");
        }
        if has_finalizer(old.finalizers()) && !has_finalizer(new.finalizers()) {
            tracing::info!(NodeClaim = name, "deleted nodeclaim");
        }
        Ok(())
    }

    pub(super) async fn update_pool(&self, edit: Edit<NodePool>, claims: &[Edit<NodeClaim>]) -> Done {
        let write = async {
            for claim in claims {
                self.update_claim(&claim.old, &claim.new).await?;
            }
            let Edit { old, new } = &edit;
            let patches = [diff(&old.metadata, &new.metadata), diff(&old.status, &new.status)];
            self.update(Kind::NodePool, path::pool(name_of(&**old)), old.resource_version(), patches).await
        };
        let result = write.await;
        if !result.as_ref().is_err_and(Failure::is_stale_read) {
            self.signal(Signal::PoolUpdated { edit, succeeded: result.is_ok() }).await?;
        }
        result
    }

    /// Writes the patch of the metadata, and then that of the status.
    async fn update(&self, kind: Kind, path: String, mut version: Option<String>, patches: [Option<Value>; 2]) -> Done {
        for ((field, subresource), patch) in [("metadata", ""), ("status", "/status")].into_iter().zip(patches) {
            let Some(patch) = patch else { continue };
            let mut patch = json!({ field: patch });
            patch["metadata"]["resourceVersion"] = json!(version);
            version = self.index(kind, Call::merge_patch(format!("{path}{subresource}"), &patch)).await?;
        }
        Ok(())
    }

    pub(super) async fn annotate_claim(&self, claim: &NodeClaim, key: &str, value: &str) -> Done {
        let patch = json!({"metadata": {"uid": uid_of(claim), "annotations": {key: value}}});
        self.unless_gone(Kind::NodeClaim, Call::merge_patch(path::claim(name_of(claim)), &patch)).await
    }

    pub(super) async fn update_node(&self, Edit { old, new }: &Edit<NodeRecord>) -> Done {
        let Some(patch) = node_patch(old, new) else { return Ok(()) };
        self.index(Kind::Node, patch).await?;
        if has_finalizer(&old.finalizers) && !has_finalizer(&new.finalizers) {
            tracing::info!(Node = &*old.name, "deleted node");
        }
        Ok(())
    }

    pub(super) async fn delete_claim(&self, claim: Arc<NodeClaim>, cause: DeletionCause) -> Done {
        self.unless_gone(Kind::NodeClaim, Call::delete(path::claim(name_of(&*claim)), uid_of(&*claim), None)).await?;
        self.signal(Signal::ClaimDeleted(claim, cause)).await
    }

    pub(super) async fn delete_node(&self, node: &NodeRecord) -> Done {
        self.unless_gone(Kind::Node, Call::delete(path::node(&node.name), &node.uid, None)).await
    }

    /// An object that is gone needs no write.
    async fn unless_gone(&self, kind: Kind, call: Call) -> Done {
        match self.index(kind, call).await {
            Err(Failure::Api(error)) => Ok(if_found::<()>(Err(error)).map(drop)?),
            other => other.map(drop),
        }
    }
}
