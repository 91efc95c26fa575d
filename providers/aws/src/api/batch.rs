//! Merges calls about single instances into one call about many.
//!
//! Zones never share a call: while one is impaired, EC2 fails every call that names an instance in it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};

use super::AwsError;
use crate::metrics::{BATCH_SIZE, BATCH_TIME};

const BATCH_WINDOW: Duration = Duration::from_millis(100);
/// TerminateInstances takes 1000 IDs, and advises fewer.
const LARGEST: usize = 200;

/// `None` for an instance that EC2 does not know.
type Answer<T> = Result<Option<T>, AwsError>;
type Reply<T> = BoxFuture<'static, Result<HashMap<String, T>, AwsError>>;
type Request<T> = (String, oneshot::Sender<Answer<T>>);

/// Takes each request with its zone.
pub(crate) struct Batcher<T>(mpsc::UnboundedSender<(String, Request<T>)>);

impl<T: Clone + Send + 'static> Batcher<T> {
    pub(crate) fn start(
        name: &'static str,
        call: impl Fn(Vec<String>) -> Reply<T> + Clone + Send + Sync + 'static,
    ) -> Self {
        let (sender, mut requests) = mpsc::unbounded_channel::<(String, Request<T>)>();
        tokio::spawn(async move {
            while let Some(first) = requests.recv().await {
                let opened = Instant::now();
                tokio::time::sleep(BATCH_WINDOW).await;
                let waiting = std::iter::from_fn(|| requests.try_recv().ok());
                let mut batches = BTreeMap::<_, Vec<_>>::new();
                for (zone, request) in waiting.take(LARGEST - 1).chain([first]) {
                    batches.entry(zone).or_default().push(request);
                }
                for batch in batches.into_values() {
                    BATCH_TIME.observe(&[("batcher", name)], opened.elapsed().as_secs_f64());
                    BATCH_SIZE.observe(&[("batcher", name)], batch.len() as f64);
                    let call = call.clone();
                    tokio::spawn(async move {
                        let ids: BTreeSet<_> = batch.iter().map(|(id, _)| id.clone()).collect();
                        let answers = answer(&call, ids.into_iter().collect()).await;
                        for (id, caller) in batch {
                            // The caller may have given up.
                            let _ = caller.send(answers[&id].clone());
                        }
                    });
                }
            }
        });
        Self(sender)
    }

    pub(crate) async fn ask(&self, (zone, id): (&str, &str)) -> Answer<T> {
        let (caller, answer) = oneshot::channel();
        let _ = self.0.send((zone.into(), (id.into(), caller)));
        answer.await.unwrap_or_else(|_| Err(AwsError::of("Batch", "Stopped", "the controller is stopping")))
    }
}

/// One unknown or protected instance fails a whole call, so a failed call is halved until the culprit stands alone.
/// Only a call about one instance can show that it does not exist.
async fn answer<T>(call: &(impl Fn(Vec<String>) -> Reply<T> + Sync), ids: Vec<String>) -> HashMap<String, Answer<T>> {
    let (mut answers, mut groups) = (HashMap::new(), vec![ids]);
    while let Some(mut ids) = groups.pop() {
        let is_single = ids.len() == 1;
        match call(ids.clone()).await {
            Ok(mut found) => {
                for id in ids {
                    match found.remove(&id) {
                        None if !is_single => groups.push(vec![id]),
                        item => drop(answers.insert(id, Ok(item))),
                    }
                }
            }
            Err(error) if !is_single && !error.is_inconclusive() => {
                groups.extend([ids.split_off(ids.len() / 2), ids]);
            }
            Err(error) => {
                let is_unknown = error.is("InvalidInstanceID.NotFound") || error.is("InvalidInstanceID.Malformed");
                answers.extend(ids.into_iter().map(|id| (id, if is_unknown { Ok(None) } else { Err(error.clone()) })));
            }
        }
    }
    answers
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use futures::FutureExt;
    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn callers_share_a_call_and_one_bad_instance_fails_only_its_own() {
        let sizes = Arc::new(Mutex::new(Vec::new()));
        let seen = sizes.clone();
        let batcher = Batcher::start("test", move |ids: Vec<String>| {
            seen.lock().unwrap().push(ids.len());
            let has = |id: &str| ids.iter().any(|it| it == id);
            let reply = match () {
                () if has("unknown") => Err(AwsError::of("Test", "InvalidInstanceID.NotFound", "")),
                () if has("protected") => Err(AwsError::of("Test", "OperationNotPermitted", "")),
                () => Ok(ids.iter().filter(|id| *id != "omitted").map(|id| (id.clone(), id.len())).collect()),
            };
            async { reply }.boxed()
        });
        let answers =
            join_all(["a", "unknown", "bb", "protected", "omitted", "a"].map(|id| batcher.ask(("a", id)))).await;
        let answers: Vec<_> = answers.into_iter().map(|answer| answer.map_err(|error| error.code)).collect();
        let refused = Err("OperationNotPermitted".into());
        assert_eq!(answers, [Ok(Some(1)), Ok(None), Ok(Some(2)), refused, Ok(None), Ok(Some(1))]);
        assert_eq!(sizes.lock().unwrap()[0], 5);
    }

    #[tokio::test]
    async fn an_impaired_zone_fails_only_its_own_instances() {
        let batcher = Batcher::start("test", |ids: Vec<String>| {
            let reply = match ids.contains(&"i-2".into()) {
                true => Err(AwsError::of("Test", "Unavailable", "")),
                false => Ok(ids.iter().map(|id| (id.clone(), ids.len())).collect()),
            };
            async { reply }.boxed()
        });
        let answers = join_all([("a", "i-1"), ("b", "i-2"), ("a", "i-3")].map(|location| batcher.ask(location))).await;
        assert_eq!(answers.into_iter().map(Result::ok).collect::<Vec<_>>(), [Some(Some(2)), None, Some(Some(2))]);
    }
}
