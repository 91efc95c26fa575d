//! NodePools and their class, for the benchmark and the local cluster.

use fastrand::Rng;
use joiner_model::keys::{CAPACITY_TYPE, ON_DEMAND, ZONE};
use serde_json::{Value, json};

use crate::instance_types::{ZONES, one_of};

pub(crate) const FAMILY: &str = "karpenter.kwok.sh/instance-family";
pub(crate) const TEAM: &str = "example.com/team";
/// Each is sold in every zone, in sizes that hold any generated pod.
pub(crate) const FAMILIES: [&str; 12] =
    ["c5", "c6a", "c6i", "c7i", "m5", "m6a", "m6i", "m7i", "r5", "r6a", "r6i", "r7i"];

/// The default takes any pod onto any on-demand type.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Pool {
    /// Its name, and a label on its nodes.
    pub(crate) team: Option<String>,
    weight: Option<u32>,
    tainted: bool,
    requirements: Vec<Value>,
}

/// The default pool, and 19 for teams, of which two in three are tainted.
pub(crate) fn varied(rng: &mut Rng) -> Vec<Pool> {
    let team = |index: u32| {
        let mut families = FAMILIES;
        rng.shuffle(&mut families);
        let mut requirements = vec![one_of(FAMILY, &families[..rng.u32(3..=9) as usize])];
        match rng.u32(..4) {
            0 => requirements.push(json!({"key": ZONE, "operator": "NotIn", "values": [pick(rng, &ZONES)]})),
            1 => {
                requirements.push(json!({"key": "karpenter.kwok.sh/instance-cpu", "operator": "Lt", "values": ["33"]}))
            }
            _ => {}
        }
        let (team, weight) = (Some(format!("team-{index}")), Some(10 * rng.u32(1..=10)));
        Pool { team, weight, tainted: !index.is_multiple_of(3), requirements }
    };
    [Pool::default()].into_iter().chain((1..20).map(team)).collect()
}

impl Pool {
    pub(crate) fn manifest(&self, consolidate_after: &str, budget: &str) -> Value {
        let mut requirements = vec![one_of(CAPACITY_TYPE, &[ON_DEMAND])];
        requirements.extend(self.requirements.iter().cloned());
        let class = json!({"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"});
        let mut spec = json!({
            "template": {"spec": {"nodeClassRef": class, "requirements": requirements}},
            "disruption": {
                "consolidationPolicy": "WhenEmptyOrUnderutilized",
                "consolidateAfter": consolidate_after,
                "budgets": [{"nodes": budget}],
            },
        });
        if let Some(weight) = self.weight {
            spec["weight"] = json!(weight);
        }
        if let Some(team) = &self.team {
            spec["template"]["metadata"] = json!({"labels": {TEAM: team}});
        }
        if self.tainted {
            spec["template"]["spec"]["taints"] = json!([{"key": TEAM, "value": self.team, "effect": "NoSchedule"}]);
        }
        let name = self.team.as_deref().unwrap_or("default");
        json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec})
    }
}

pub(crate) fn node_class() -> Value {
    json!({"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": "default"}, "spec": {}})
}

pub(crate) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.u32(..choices.len() as u32) as usize]
}
