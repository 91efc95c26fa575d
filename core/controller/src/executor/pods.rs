//! Writes to pods: tolerations, evictions and deletions.

use std::sync::Arc;

use joiner_model::{Text, Timestamp, keys};
use joiner_state::PodRecord;
use serde_json::json;

use super::{Done, Executor};
use crate::client::{ApiError, Call, Lane, path};
use crate::message::Signal;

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
