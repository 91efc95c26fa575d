//! An operation's way to the state, the API server and the cloud.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use joiner_crds::{NodeClaim, NodePool};
use joiner_state::{Kind, NodeRecord, RawObject};
use kube::Resource;
use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::client::{Api, Call, if_found, path};
use crate::cloud::Cloud;
use crate::objects::{name_of, uid_of};
use crate::queue::Failure;
use crate::state::State;

pub(crate) type Message = Box<dyn FnOnce(&mut State) + Send>;

/// The way to the driver.
#[derive(Clone)]
pub(crate) struct Inbox(pub(crate) mpsc::Sender<Message>);

impl Inbox {
    /// Has the driver run `message`, after all that this task told it before.
    pub(crate) async fn tell(&self, message: impl FnOnce(&mut State) + Send + 'static) {
        if self.0.send(Box::new(message)).await.is_err() {
            // The driver has stopped, and so will the process. Nothing may go on without it.
            std::future::pending().await
        }
    }

    pub(crate) async fn ask<T: Send + 'static>(&self, question: impl FnOnce(&mut State) -> T + Send + 'static) -> T {
        let (sender, answer) = oneshot::channel();
        self.tell(move |state| drop(sender.send(catch_unwind(AssertUnwindSafe(|| question(state)))))).await;
        match answer.await {
            // A panic is the asker's, which would otherwise wait for ever.
            Ok(answer) => answer.unwrap_or_else(|panic| resume_unwind(panic)),
            Err(_) => std::future::pending().await,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Link {
    pub(crate) api: Api,
    pub(crate) cloud: Cloud,
    inbox: Inbox,
}

impl Link {
    pub(crate) fn new(api: Api, cloud: Cloud, inbox: Inbox) -> Self {
        Self { api, cloud, inbox }
    }

    pub(crate) async fn tell(&self, message: impl FnOnce(&mut State) + Send + 'static) {
        self.inbox.tell(message).await;
    }

    pub(crate) async fn ask<T: Send + 'static>(&self, question: impl FnOnce(&mut State) -> T + Send + 'static) -> T {
        self.inbox.ask(question).await
    }

    /// Makes a call that returns an object of this kind, and indexes that. Returns its resource version.
    pub(crate) async fn index(&self, kind: Kind, call: Call) -> Result<Option<String>, Failure> {
        let raw: RawObject = self.api.fetch(call).await?;
        // A deletion that took effect at once may be answered with a Status.
        if raw.meta().name.is_some() {
            let object = raw.decode(kind).map_err(|error| Failure::Other(error.to_string()))?;
            self.tell(|state| {
                let changes = state.index.apply(object);
                state.absorb(changes);
            })
            .await;
        }
        Ok(raw.meta().resource_version.clone())
    }

    /// Writes what differs between `old` and `new`: metadata first, then status. Fails if `old` is out of date.
    pub(crate) async fn update_claim(&self, old: &NodeClaim, new: &NodeClaim) -> Result<(), Failure> {
        let patches = [("metadata", diff(&old.metadata, &new.metadata)), ("status", diff(&old.status, &new.status))];
        self.update(Kind::NodeClaim, path::claim(name_of(old)), old.metadata.resource_version.clone(), patches).await
    }

    /// Sets one annotation, whatever else has changed. A claim that is gone needs none.
    pub(crate) async fn annotate_claim(&self, claim: &NodeClaim, key: &str, value: &str) -> Result<(), Failure> {
        let patch = json!({"metadata": {"uid": uid_of(claim), "annotations": {key: value}}});
        self.unless_gone(Kind::NodeClaim, Call::merge_patch(path::claim(name_of(claim)), &patch)).await
    }

    /// As [`Self::update_claim`].
    pub(crate) async fn update_pool(&self, old: &NodePool, new: &NodePool) -> Result<(), Failure> {
        let patches = [("metadata", diff(&old.metadata, &new.metadata)), ("status", diff(&old.status, &new.status))];
        self.update(Kind::NodePool, path::pool(name_of(old)), old.metadata.resource_version.clone(), patches).await
    }

    async fn update(
        &self,
        kind: Kind,
        path: String,
        mut version: Option<String>,
        patches: [(&str, Option<Value>); 2],
    ) -> Result<(), Failure> {
        for (field, patch) in patches {
            let Some(patch) = patch else { continue };
            let mut patch = json!({ field: patch });
            patch["metadata"]["resourceVersion"] = json!(version);
            let path = if field == "status" { format!("{path}/status") } else { path.clone() };
            version = self.index(kind, Call::merge_patch(path, &patch)).await?;
        }
        Ok(())
    }

    /// As [`node_patch`] says.
    pub(crate) async fn update_node(&self, old: &NodeRecord, new: &NodeRecord) -> Result<(), Failure> {
        let Some(patch) = node_patch(old, new) else { return Ok(()) };
        self.index(Kind::Node, patch).await.map(drop)
    }

    /// Asks for a claim's deletion. One that is gone already counts as deleted.
    pub(crate) async fn delete_claim(&self, claim: &Arc<NodeClaim>) -> Result<(), Failure> {
        self.delete(Kind::NodeClaim, path::claim(name_of(&**claim)), uid_of(&**claim)).await
    }

    /// As [`Self::delete_claim`].
    pub(crate) async fn delete_node(&self, node: &NodeRecord) -> Result<(), Failure> {
        self.delete(Kind::Node, path::node(&node.name), &node.uid).await
    }

    async fn delete(&self, kind: Kind, path: String, uid: &str) -> Result<(), Failure> {
        self.unless_gone(kind, Call::delete(path, uid, None)).await
    }

    async fn unless_gone(&self, kind: Kind, call: Call) -> Result<(), Failure> {
        match self.index(kind, call).await {
            Err(Failure::Api(error)) => Ok(if_found::<()>(Err(error)).map(drop)?),
            other => other.map(drop),
        }
    }
}

/// Writes the labels, annotations, finalizers, owners, taints and cordon that differ. Fails if `old` is out of date.
pub(crate) fn node_patch(old: &NodeRecord, new: &NodeRecord) -> Option<Call> {
    let written = |node: &NodeRecord| {
        let NodeRecord { labels, annotations, finalizers, owners, taints, cordoned, .. } = node;
        let metadata =
            json!({"labels": labels, "annotations": annotations, "finalizers": finalizers, "ownerReferences": owners});
        json!({"metadata": metadata, "spec": {"taints": taints, "unschedulable": cordoned}})
    };
    let mut patch = changes(&written(old), &written(new))?;
    patch["metadata"]["resourceVersion"] = json!(old.resource_version);
    Some(Call::merge_patch(path::node(&old.name), &patch))
}

/// The merge patch from `old` to `new`, if they differ.
pub(crate) fn diff<T: Serialize + PartialEq>(old: &T, new: &T) -> Option<Value> {
    (old != new).then(|| changes(&json!(old), &json!(new))).flatten()
}

fn changes(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return (old != new).then(|| new.clone());
    };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new
        .iter()
        .filter_map(|(key, value)| Some((key.clone(), changes(old.get(key).unwrap_or(&Value::Null), value)?)));
    let patch: Map<_, _> = removed.chain(changed).collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_names_only_what_changed() {
        let old = json!({"same": {"a": 1}, "map": {"keep": 1, "drop": 2}, "list": [1, 2]});
        let new = json!({"same": {"a": 1}, "map": {"keep": 1, "add": 3}, "list": [1]});
        assert_eq!(diff(&old, &new), Some(json!({"map": {"drop": null, "add": 3}, "list": [1]})));
        assert_eq!(diff(&old, &old), None);
    }
}
