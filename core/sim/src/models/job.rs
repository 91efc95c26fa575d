//! The Job controller. A pod that is lost is made again, however often, and a finished Job is deleted at once.

use serde_json::{Value, json};

use super::owned::{self, Owned};
use crate::api::json::Fields;
use crate::api::{DeleteOptions, Key, Store};

pub(super) fn sync(store: &mut Store, owned: &Owned, key: &Key, job: &Value) {
    let (spec, mut succeeded, mut active) = (&job["spec"], job["status"]["succeeded"].int(), Vec::new());
    for (key, pod) in owned.controlled(store, job) {
        if pod.is_active() {
            active.push(key);
        } else if pod["status"]["phase"] == "Succeeded" && !pod.is_deleting() {
            // It counts once: the status of a Job from a real cluster counts its finished pods already.
            succeeded += i64::from(job["status"]["observedGeneration"].is_number());
            store.edit(&key, |pod| pod.remove_metadata(&["finalizers"]));
            owned::stop(store, &key);
        }
    }
    let parallelism = if spec["suspend"] == true { 0 } else { spec["parallelism"].as_i64().unwrap_or(1) };
    // With no number of completions, one success ends the Job, once the other pods have ended too.
    let left = spec["completions"].as_i64().map_or(if succeeded > 0 { 0 } else { i64::MAX }, |all| all - succeeded);
    let has_ended = ["Complete", "Failed"].iter().any(|type_| job.condition(type_)["status"] == "True");
    if has_ended || left <= 0 && active.is_empty() {
        let _ = store.delete(key, &DeleteOptions::default());
        return;
    }
    for _ in active.len() as i64..parallelism.min(left) {
        let _ = store.create(owned::new_pod(job));
    }
    active.iter().skip(parallelism as usize).for_each(|key| owned::stop(store, key));
    owned::set_status(store, key, json!({"active": active.len(), "succeeded": succeeded}));
}
