//! Seeded workloads: Deployments, the DaemonSets beside them, and the NodePools that serve them.

use std::{fmt, str::FromStr};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use fastrand::Rng;
use joiner_model::keys::{HOSTNAME, ZONE};
use serde_json::{Value, json};

use crate::instance_types::{Amounts, ZONES, one_of};
use crate::pools::{self, FAMILY, Pool, TEAM, pick};

const MAX_PODS: u32 = 1_000_000;

/// On every node: name, millicores, MiB.
const DAEMONS: [(&str, u32, u32); 2] = [("network", 75, 96), ("telemetry", 120, 256)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Kind {
    Services,
    Batch,
    Uniform,
    Preferences,
}

/// `KIND:PODS`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Recipe {
    kind: Kind,
    pods: u32,
}

impl FromStr for Recipe {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, pods) = text.split_once(':').context("write KIND:PODS, such as services:500")?;
        let kind = Kind::from_str(kind, false).ok().context("KIND is services, batch, uniform or preferences")?;
        let pods = pods.parse().unwrap_or(0);
        ensure!((1..=MAX_PODS).contains(&pods), "PODS is a whole number from 1 to {MAX_PODS}");
        Ok(Self { kind, pods })
    }
}

impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", format!("{:?}", self.kind).to_lowercase(), self.pods)
    }
}

#[derive(Clone, Debug, PartialEq)]
struct App {
    name: String,
    replicas: u32,
    millicores: u32,
    mebibytes: u32,
    /// The fields of the pod's spec that say where it may run.
    placement: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Workload {
    apps: Vec<App>,
    pools: Vec<Pool>,
}

impl Workload {
    pub(crate) fn generate(Recipe { kind, pods }: Recipe, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let pools = if kind == Kind::Preferences { pools::varied(&mut rng) } else { vec![Pool::default()] };
        let (mut apps, mut left) = (Vec::new(), pods);
        while left > 0 {
            let name = format!("app-{}", apps.len());
            let (replicas, millicores) = match kind {
                Kind::Uniform => (pods, pick(&mut rng, &[300, 700, 1200])),
                Kind::Batch => (skewed(&mut rng, 10, 200), 500 * skewed(&mut rng, 1, 16)),
                Kind::Services | Kind::Preferences => (skewed(&mut rng, 2, 60), 50 * skewed(&mut rng, 1, 60)),
            };
            let mebibytes_per_core = pick(&mut rng, &[1024, 2048, 2048, 3072, 4096, 8192]);
            let mebibytes = (millicores * mebibytes_per_core / 1000).next_multiple_of(32);
            let replicas = replicas.min(left);
            let placement = match kind {
                Kind::Services => hard_rules(&mut rng, &name, replicas),
                Kind::Preferences => preferences(&mut rng, &name, &pools),
                Kind::Batch | Kind::Uniform => json!({}),
            };
            left -= replicas;
            apps.push(App { name, replicas, millicores, mebibytes, placement });
        }
        Self { apps, pools }
    }

    /// The same Deployments off-peak: each keeps 20% to 70% of its pods, and at least one.
    pub(crate) fn shrunk(&self, seed: u64) -> Self {
        let (mut rng, mut shrunk) = (Rng::with_seed(!seed), self.clone());
        for app in &mut shrunk.apps {
            app.replicas = (app.replicas * rng.u32(20..=70) / 100).max(1);
        }
        shrunk
    }

    pub(crate) fn pods(&self) -> usize {
        self.apps.iter().map(|app| app.replicas as usize).sum()
    }

    /// What the Deployments' pods request in all.
    pub(crate) fn demand(&self) -> Amounts {
        let total = |each: fn(&App) -> u32| self.apps.iter().map(|a| f64::from(a.replicas) * f64::from(each(a))).sum();
        [total(|app| app.millicores), total(|app| app.mebibytes), total(|_| 1)]
    }

    /// What the DaemonSets take of each node.
    pub(crate) fn overhead() -> Amounts {
        DAEMONS
            .iter()
            .fold([0.0; 3], |[c, m, p], &(_, cpu, memory)| [c + f64::from(cpu), m + f64::from(memory), p + 1.0])
    }

    /// Every object, with consolidation off.
    pub(crate) fn manifests(&self, budget: &str) -> Vec<Value> {
        let pools = self.node_pools("Never", budget);
        [pools::node_class()].into_iter().chain(pools).chain(Self::daemon_sets()).chain(self.deployments()).collect()
    }

    pub(crate) fn daemon_sets() -> impl Iterator<Item = Value> {
        DAEMONS.iter().map(|&(name, millicores, mebibytes)| {
            let placement =
                json!({"priorityClassName": "system-node-critical", "tolerations": [{"operator": "Exists"}]});
            App { name: name.into(), replicas: 0, millicores, mebibytes, placement }.manifest("DaemonSet")
        })
    }

    pub(crate) fn node_pools(&self, consolidate_after: &str, budget: &str) -> Vec<Value> {
        self.pools.iter().map(|pool| pool.manifest(consolidate_after, budget)).collect()
    }

    pub(crate) fn deployments(&self) -> Vec<Value> {
        let deployment = |app: &App| {
            let mut manifest = app.manifest("Deployment");
            manifest["spec"]["replicas"] = json!(app.replicas);
            manifest
        };
        self.apps.iter().map(deployment).collect()
    }

    /// One for each Deployment, which lets one pod go at a time.
    pub(crate) fn disruption_budgets(&self) -> Vec<Value> {
        let budget = |app: &App| {
            json!({
                "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
                "metadata": {"name": app.name, "namespace": "default"},
                "spec": {"maxUnavailable": 1, "selector": selector(&app.name)},
            })
        };
        self.apps.iter().map(budget).collect()
    }
}

impl App {
    fn manifest(&self, kind: &str) -> Value {
        let requests = json!({"cpu": format!("{}m", self.millicores), "memory": format!("{}Mi", self.mebibytes)});
        let mut pod = self.placement.clone();
        pod["containers"] = json!([{"name": "main", "image": "pause", "resources": {"requests": requests}}]);
        json!({
            "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": self.name, "namespace": "default"},
            "spec": {
                "selector": selector(&self.name),
                "template": {"metadata": {"labels": {"app": self.name}}, "spec": pod},
            },
        })
    }
}

fn hard_rules(rng: &mut Rng, app: &str, replicas: u32) -> Value {
    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
    match rng.u32(..10) {
        0..3 => json!({"topologySpreadConstraints": [zone_spread(app, "DoNotSchedule")]}),
        3 | 4 if replicas <= 12 => json!({"affinity": {"podAntiAffinity": {REQUIRED: [own_pods(app, HOSTNAME)]}}}),
        5 => json!({"nodeSelector": {ZONE: pick(rng, &ZONES)}}),
        _ => json!({}),
    }
}

/// Some preferences cannot be met, such as for nodes whose taint is not tolerated, so a controller must also give them up.
fn preferences(rng: &mut Rng, app: &str, pools: &[Pool]) -> Value {
    const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
    let teams: Vec<&str> = pools.iter().filter_map(|pool| pool.team.as_deref()).collect();
    // One team throughout: Karpenter never places a pod that selects one team's nodes and prefers another's.
    let team = pick(rng, &teams);
    let preferred = [(ZONE, pick(rng, &ZONES)), (FAMILY, pick(rng, &pools::FAMILIES)), (TEAM, team)];
    let skipped = rng.u32(..3) as usize;
    let preferred = preferred.iter().enumerate().filter(|(index, _)| *index != skipped).map(|(_, (key, value))| {
        json!({"weight": rng.u32(1..=100), "preference": {"matchExpressions": [one_of(key, &[value])]}})
    });
    let preferred: Vec<_> = preferred.collect();
    let apart =
        json!({"weight": rng.u32(1..=100), "podAffinityTerm": own_pods(app, pick(rng, &[HOSTNAME, HOSTNAME, ZONE]))});
    let mut placement = json!({
        "affinity": {"nodeAffinity": {PREFERRED: preferred}, "podAntiAffinity": {PREFERRED: [apart]}},
        "topologySpreadConstraints": [zone_spread(app, "ScheduleAnyway")],
    });
    if rng.bool() {
        placement["tolerations"] = json!([{"key": TEAM, "value": team, "effect": "NoSchedule"}]);
        if rng.bool() {
            placement["nodeSelector"] = json!({TEAM: team});
        }
    }
    placement
}

fn zone_spread(app: &str, otherwise: &str) -> Value {
    json!({"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": otherwise, "labelSelector": selector(app)})
}

fn own_pods(app: &str, topology_key: &str) -> Value {
    json!({"topologyKey": topology_key, "labelSelector": selector(app)})
}

fn selector(app: &str) -> Value {
    json!({"matchLabels": {"app": app}})
}

/// Log-uniform: many small values and a few large ones.
fn skewed(rng: &mut Rng, least: u32, most: u32) -> u32 {
    (f64::from(least) * (f64::from(most) / f64::from(least)).powf(rng.f64())).round() as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    fn generate(recipe: &str, seed: u64) -> Workload {
        Workload::generate(recipe.parse().unwrap(), seed)
    }

    #[test]
    fn a_seed_fixes_a_workload_of_the_size_asked_for() {
        for recipe in ["services:321", "batch:321", "uniform:321", "preferences:321"] {
            let workload = generate(recipe, 1);
            assert_eq!(workload.pods(), 321);
            assert_eq!(workload, generate(recipe, 1));
            assert!((2..9).any(|seed| workload != generate(recipe, seed)));
            assert!(workload.shrunk(1).pods() < 321);
        }
    }

    #[test]
    fn every_deployment_of_preferences_has_all_three_kinds_over_twenty_pools() {
        let workload = generate("preferences:500", 1);
        assert_eq!(workload.pools.len(), 20);
        for App { placement, .. } in workload.apps {
            assert_eq!(placement["topologySpreadConstraints"][0]["whenUnsatisfiable"], "ScheduleAnyway");
            for kind in ["nodeAffinity", "podAntiAffinity"] {
                assert!(placement["affinity"][kind]["preferredDuringSchedulingIgnoredDuringExecution"][0].is_object());
            }
        }
    }

    #[test]
    fn a_bad_recipe_says_what_to_write() {
        for (recipe, hint) in
            [("services", "KIND:PODS"), ("web:5", "uniform"), ("batch:0", "from 1"), ("batch:x", "from 1")]
        {
            assert!(recipe.parse::<Recipe>().unwrap_err().to_string().contains(hint));
        }
    }
}
