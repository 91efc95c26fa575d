//! Writes to pods: patches, evictions and deletions.

use std::sync::Arc;

use joiner_model::{Pod, Text, Timestamp, keys};
use joiner_state::{Detached, Kind, PodRecord, RawObject};
use kube::Resource;
use serde_json::{Value, json};

use super::{Done, Executor};
use crate::client::{ApiError, Call, Lane, Page, path};
use crate::detach;
use crate::message::{Failure, ReadyPods, Signal};
use crate::objects::uid_of;

impl Executor {
    pub(super) async fn add_tolerations(&self, pods: Vec<(Arc<PodRecord>, Text)>) -> Done {
        let patches = pods.into_iter().map(|(pod, claim)| async {
            let result = self.add_toleration(&pod, &claim).await;
            (pod, claim, result)
        });
        let answers = futures::future::join_all(patches).await;
        // One pod's trouble must not slow the rest, so the job backs off only if every patch has to be sent again.
        let errors = answers.iter().map(|it| it.2.as_ref().err().filter(|it| !it.is_not_found() && !it.is_refusal()));
        let failure = errors.collect::<Option<Vec<_>>>().and_then(|errors| errors.first().copied().cloned());
        self.signal(Signal::TolerationsSent(answers)).await?;
        failure.map_or(Ok(()), |error| Err(error.into()))
    }

    async fn add_toleration(&self, record: &PodRecord, claim: &str) -> Result<(), ApiError> {
        let pod = &record.pod;
        let toleration = json!({"key": keys::HELD_TAINT, "operator": "Equal", "value": claim, "effect": "NoSchedule"});
        let add = |at, value| {
            let test = json!({"op": "test", "path": "/metadata/uid", "value": pod.uid});
            let operations = json!([test, {"op": "add", "path": at, "value": value}]);
            self.api.send(Call::json_patch(path::pod(&pod.namespace, &pod.name), &operations).in_lane(Lane::Steering))
        };
        let has_none = pod.shape.tolerations.is_empty() && record.tolerated_holds.is_empty();
        match add("/spec/tolerations/-", toleration.clone()).await {
            // There may be no list to add to. If there is one after all, the server refuses to lose its entries.
            Err(error) if error.code == Some(422) && has_none => add("/spec/tolerations", json!([toleration])).await,
            other => other,
        }
    }

    pub(super) async fn set_deletion_costs(&self, costs: Vec<(Arc<Pod>, i32)>) -> Done {
        let patches = costs.into_iter().map(async |(pod, cost)| {
            let annotations = json!({keys::DELETION_COST: cost.to_string(), keys::OWN_DELETION_COST: cost.to_string()});
            let patch = json!({"metadata": {"uid": pod.uid, "annotations": annotations}});
            let call = Call::merge_patch(path::pod(&pod.namespace, &pod.name), &patch).in_lane(Lane::Steering);
            if let Some(error) = self.api.send(call).await.err().filter(|error| !error.is_not_found()) {
                let refusal = error.is_refusal().then_some(error.message);
                self.inbox.signal(Signal::DeletionCostFailed { namespace: pod.namespace.clone(), refusal }).await;
            }
        });
        futures::future::join_all(patches).await;
        Ok(())
    }

    pub(super) async fn detach_pod(&self, pod: Arc<PodRecord>, detached: &Detached, deployment_uid: &str) -> Done {
        match self.patch_pod(&pod, |now| detach::detach(now, detached, deployment_uid)).await {
            Err(Failure::Api(error)) if error.is_refusal() => {
                self.signal(Signal::DetachForbidden(pod, error.message)).await
            }
            other => other,
        }
    }

    async fn read_pod(&self, pod: &Pod) -> Result<Option<RawObject>, ApiError> {
        let call = Call::get(path::named(Kind::Pod, &pod.namespace, &pod.name)).in_lane(Lane::Evictions);
        Ok(self.api.fetch::<Page>(call).await?.items.into_iter().flatten().find(|it| uid_of(it) == &*pod.uid))
    }

    /// Reads the pod, and sends the patch that is made from that. Either way the index gets the pod as it now is.
    pub(super) async fn patch_pod(&self, record: &PodRecord, patch: impl FnOnce(&RawObject) -> Option<Call>) -> Done {
        let pod = &record.pod;
        let Some(raw) = self.read_pod(pod).await? else {
            return self.signal(Signal::PodGone(pod.uid.clone())).await;
        };
        match patch(&raw) {
            Some(call) => self.index(Kind::Pod, call.in_lane(Lane::Evictions)).await.map(drop),
            // The same answer would come again, so the job must back off.
            None if record.is_at(raw.meta().resource_version.as_deref()) => {
                Err(Failure::Other(format!("pod {pod} cannot be detached or put back as it is")))
            }
            None => self.index_raw(Kind::Pod, &raw).await,
        }
    }

    pub(super) async fn evict_pod(&self, record: Arc<PodRecord>, keeps: Option<ReadyPods>) -> Done {
        // A worker may ask for protection as it takes a job, and the watches are a moment behind.
        let (now, can_spare) = futures::try_join!(self.read_pod(&record.pod), self.has_ready_pods(keeps))?;
        let changed = now.filter(|raw| !record.is_at(raw.meta().resource_version.as_deref()));
        match changed.filter(may_be_protected) {
            Some(raw) => self.index_raw(Kind::Pod, &raw).await?,
            None if can_spare => return self.remove_pod(record, None).await,
            None => {}
        }
        self.signal(Signal::EvictionPostponed(record.pod.uid.clone())).await
    }

    async fn has_ready_pods(&self, wanted: Option<ReadyPods>) -> Result<bool, ApiError> {
        let Some(ReadyPods { owner, least }) = wanted else { return Ok(true) };
        let Some(kind) = Kind::of("apps/v1", &owner.kind) else { return Ok(true) };
        let call = Call::get(path::named(kind, &owner.namespace, &owner.name)).in_lane(Lane::Evictions);
        let list: Value = self.api.fetch(call).await?;
        let (spec, status) = (&list["items"][0]["spec"], &list["items"][0]["status"]);
        Ok(spec["replicas"].as_u64().unwrap_or(1).min(status["readyReplicas"].as_u64().unwrap_or(0)) >= least.into())
    }

    /// Evicts the pod, or deletes it with the time until `deadline` as its grace period.
    pub(super) async fn remove_pod(&self, record: Arc<PodRecord>, deadline: Option<Timestamp>) -> Done {
        let pod = &record.pod;
        let path = path::pod(&pod.namespace, &pod.name);
        let call = match deadline {
            None => Call::post(
                format!("{path}/eviction"),
                &json!({
                    "apiVersion": "policy/v1",
                    "kind": "Eviction",
                    "metadata": {"namespace": pod.namespace, "name": pod.name},
                    "deleteOptions": {"preconditions": {"uid": pod.uid}},
                }),
            ),
            // With no grace the object would go while its containers run, and a StatefulSet would start a second pod.
            Some(end) => Call::delete(path, &pod.uid, Some(self.runtime.now().duration_until(end).as_secs().max(1))),
        };
        let result = self.api.send(call.in_lane(Lane::Evictions)).await;
        self.signal(Signal::PodRemovalAnswered { pod: record, deadline, result }).await
    }
}

fn may_be_protected(pod: &RawObject) -> bool {
    let annotations = &serde_json::from_str::<Value>(pod.json().get()).unwrap_or_default()["metadata"]["annotations"];
    [keys::DO_NOT_DISRUPT, keys::SAFE_TO_EVICT].iter().any(|key| annotations.get(key).is_some())
}
