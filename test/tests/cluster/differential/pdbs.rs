//! PodDisruptionBudgets over pods that are Ready, are not, or have not started.

use joiner_test::random::Random;
use serde_json::{Value, json};

use crate::differential::fixtures::object;

/// Gives the running pods a status, and returns budgets with the status that their controller would give them.
pub(crate) fn guard(random: &mut Random, running: &mut [Value]) -> Vec<Value> {
    let mut pods: Vec<_> = running.iter_mut().filter(|it| it["kind"] == "Pod" && it["status"].is_null()).collect();
    for pod in &mut pods {
        // A pod with no status stays Pending.
        if let Some(ready) =
            random.pick(&[Some("True"), Some("True"), Some("True"), Some("False"), Some("Unknown"), None])
        {
            pod["status"] = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]});
        }
    }
    let budget = |index| {
        let (key, value) = random.pick(&[("app", "app0"), ("app", "app1"), ("app", "app2"), ("tier", "front")]);
        let is_healthy = |pod: &&&mut Value| {
            (&pod["metadata"]["namespace"], &pod["metadata"]["labels"][key]) == (&"shop".into(), &value.into())
                && pod["status"]["conditions"][0]["status"] == "True"
                && pod["metadata"]["deletionTimestamp"].is_null()
        };
        let healthy = pods.iter().filter(is_healthy).count() as i64;
        let needed = (healthy + random.pick(&[-1, -1, 0, 0, 1])).max(0);
        let spec = json!({
            "selector": {"matchLabels": {key: value}}, "minAvailable": needed,
            "unhealthyPodEvictionPolicy": random.pick(&[None, None, Some("IfHealthyBudget"), Some("AlwaysAllow")]),
        });
        let status = json!({
            "observedGeneration": 1, "expectedPods": healthy, "currentHealthy": healthy, "desiredHealthy": needed,
            "disruptionsAllowed": (healthy - needed).max(0),
        });
        let rest = json!({"spec": spec, "status": status});
        object("policy/v1", "PodDisruptionBudget", Some("shop"), &format!("pdb{index}"), rest)
    };
    (0..2).map(budget).collect()
}
