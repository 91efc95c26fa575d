//! Deletion, with finalizers and grace periods, and the Eviction API.

use joiner_model::{SignedDuration, Timestamp};
use joiner_state::Kind;
use serde_json::Value;

use super::json::{Fields, time};
use super::{Answer, Key, Refusal, Resource, Store};

#[derive(Default)]
pub(crate) struct DeleteOptions<'a> {
    pub(crate) uid: Option<&'a str>,
    pub(crate) version: Option<&'a str>,
    pub(crate) grace_seconds: Option<i64>,
}

impl<'a> DeleteOptions<'a> {
    pub(crate) const NOW: Self = Self { uid: None, version: None, grace_seconds: Some(0) };

    pub(crate) fn read(options: &'a Value) -> Self {
        let [uid, version] = ["uid", "resourceVersion"].map(|field| options["preconditions"][field].as_str());
        Self { uid, version, grace_seconds: options["gracePeriodSeconds"].as_i64() }
    }
}

impl Store {
    fn find_if_as_expected(&self, key: &Key, options: &DeleteOptions) -> Answer {
        let object = self.find(key)?;
        let differs = |given: Option<&str>, field: &str| given.is_some_and(|it| object["metadata"][field] != it);
        match differs(options.uid, "uid") || differs(options.version, "resourceVersion") {
            true => Err(Refusal::new(409, format!("{key} has another uid or version than the precondition"))),
            false => Ok(object),
        }
    }

    pub(crate) fn delete(&mut self, key: &Key, options: &DeleteOptions) -> Answer {
        let old = self.find_if_as_expected(key, options)?;
        let runs = key.kind() == Some(Kind::Pod) && !old["spec"]["nodeName"].is_null() && !old.is_finished();
        let asked =
            options.grace_seconds.unwrap_or(old["spec"]["terminationGracePeriodSeconds"].as_i64().unwrap_or(30));
        let grace = if runs { asked.clamp(0, i32::MAX.into()) } else { 0 };
        let mut new = (*old).clone();
        if grace == 0 && old.finalizers().is_empty() {
            // A real server stores these in a write of their own, just before it removes a pod.
            if key.kind() == Some(Kind::Pod) {
                new["metadata"].default_field("deletionTimestamp", time(self.now));
                new["metadata"]["deletionGracePeriodSeconds"] = 0.into();
            }
            return Ok(self.write(key.clone(), Some(old), new, true));
        }
        // A second deletion can only shorten the grace period, which still runs from the first.
        let (metadata, earlier) = (&mut new["metadata"], old["metadata"]["deletionGracePeriodSeconds"].int());
        let began = match metadata["deletionTimestamp"].text().parse::<Timestamp>() {
            Ok(_) if earlier <= grace => return Ok(old),
            Ok(end) => end - SignedDuration::from_secs(earlier),
            Err(_) => {
                metadata["generation"] = (metadata["generation"].int() + 1).into();
                self.now
            }
        };
        metadata["deletionTimestamp"] = time(began + SignedDuration::from_secs(grace));
        metadata["deletionGracePeriodSeconds"] = grace.into();
        Ok(self.write(key.clone(), Some(old), new, false))
    }

    /// Deletes a pod, with the condition that says why.
    pub(crate) fn disrupt(&mut self, key: &Key, reason: &str, options: &DeleteOptions) -> Answer {
        let now = self.now;
        self.edit(key, |pod| pod.set_condition("DisruptionTarget", true, reason, now));
        self.delete(key, options)
    }

    pub(crate) fn evict(&mut self, key: &Key, options: &DeleteOptions) -> Answer {
        let pod = self.find_if_as_expected(key, options)?;
        if pod["status"]["phase"] != "Pending" && !pod.is_finished() && !pod.is_deleting() {
            self.use_budget(&pod)?;
        }
        self.disrupt(key, "EvictionByEvictionAPI", options)
    }

    fn use_budget(&mut self, pod: &Value) -> Result<(), Refusal> {
        let all = self.list(Resource::Indexed(Kind::PodDisruptionBudget), pod.namespace());
        let (key, pdb) = match all.filter(|(_, pdb)| pdb["spec"]["selector"].selects(pod)).collect::<Vec<_>>()[..] {
            [] => return Ok(()),
            [(key, pdb)] => (key.clone(), pdb.clone()),
            _ => return Err(Refusal::new(500, "the pod has more than one PodDisruptionBudget")),
        };
        let status = &pdb["status"];
        let (healthy, desired) = (status["currentHealthy"].int(), status["desiredHealthy"].int());
        let spares_unready =
            pdb["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow" || (healthy >= desired && desired > 0);
        if !pod.is_ready() && spares_unready {
            return Ok(());
        }
        let allowed = status["disruptionsAllowed"].int();
        if allowed <= 0 || status["observedGeneration"].int() < pdb["metadata"]["generation"].int() {
            return Err(Refusal::new(429, "the eviction would violate the pod's disruption budget"));
        }
        self.edit(&key, |pdb| pdb["status"]["disruptionsAllowed"] = (allowed - 1).into());
        Ok(())
    }
}
