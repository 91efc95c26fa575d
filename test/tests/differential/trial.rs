//! One case, from its objects to the scheduler's verdict on its plan.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use joiner_check::{Machine, Rule};
use joiner_model::{Inputs, Plan, Pod, Snapshot};
use serde_json::{Value, json};

use crate::case::{Case, daemon_pod, node_objects};
use crate::court::{Court, WITH_DEFAULTS, text};
use crate::describe;
use crate::dice::Dice;

#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub(crate) cases: u32,
    pub(crate) bound: u32,
    pub(crate) refused: u32,
    /// Pairs of a refused pod and a node that a pool could still offer.
    pub(crate) offers: u32,
    /// Refused pods that fit only because of which option a claim became, and that the next round places.
    pub(crate) next_round: u32,
}

#[derive(Debug)]
pub(crate) enum Disagreement {
    /// The scheduler would not bind a pod where we planned it.
    Refused(String),
    /// The scheduler could bind a pod that we called unschedulable.
    Bindable(String),
}

pub(crate) struct Trial<'a> {
    court: &'a mut Court,
    case: Case,
    pub(crate) snapshot: Snapshot,
    pub(crate) inputs: Inputs,
    pub(crate) plan: Plan,
    /// The pending pods as the server stored them, by `namespace/name`.
    gated: BTreeMap<String, Value>,
    added: u32,
}

fn name_of(pod: &Value) -> String {
    format!("{}/{}", text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["name"]))
}

impl<'a> Trial<'a> {
    /// Creates the seed's cluster, reads it back and plans it.
    pub(crate) async fn open(court: &'a mut Court, seed: u64) -> Result<Self> {
        let mut case = Case::new(seed);
        if case.has_default_constraints {
            case.pending.iter_mut().for_each(|pod| pod["spec"]["schedulerName"] = WITH_DEFAULTS.into());
        }
        let mut objects = case.pending.clone();
        objects.iter_mut().for_each(|pod| pod["spec"]["schedulingGates"] = json!([{"name": "example.com/turn"}]));
        objects.extend(case.daemons.iter().chain(&case.running).cloned());
        court.clear().await?;
        let stored = court.create(&objects).await?.into_iter().take(case.pending.len());
        let gated = stored.map(|pod| (name_of(&pod), pod)).collect();

        let snapshot = case.snapshot(court.read().await?)?;
        anyhow::ensure!(snapshot.pending.len() == case.pending.len(), "some pending pods were not read as such");
        let inputs = Inputs { seed, ..Inputs::default() };
        let plan = joiner_planner::provision(&snapshot, &inputs);
        Ok(Self { court, case, snapshot, inputs, plan, gated, added: 0 })
    }

    pub(crate) fn describe(&self) -> String {
        format!("{}\n--\n{}", describe::snapshot(&self.snapshot), describe::plan(&self.plan))
    }

    pub(crate) async fn judge(&mut self, tally: &mut Tally) -> Result<Option<Disagreement>> {
        tally.cases += 1;
        // The cloud may pick any option, so each claim becomes one of them at random.
        let mut dice = Dice::new(self.inputs.seed);
        let mut launched = self.plan.clone();
        let mut machines = Vec::new();
        for claim in &mut launched.claims {
            let machine = dice.pick(&joiner_check::options(&self.snapshot, claim));
            (claim.expected.labels, claim.expected.price) = (machine.labels.clone(), machine.price);
            machines.push(machine);
        }
        let names = self.add_nodes(&machines).await?;

        let on_new = launched.claims.iter().zip(&names).map(|(claim, name)| (name.as_str(), &claim.pods));
        let on_old = launched.placements.iter().map(|placement| (&*placement.node, &placement.pods));
        let mut steps: Vec<_> =
            on_new.chain(on_old).flat_map(|(node, pods)| pods.iter().map(move |a| (node, a))).collect();
        steps.sort_by_cached_key(|(_, assignment)| (assignment.turn, dice.number(0..=u32::MAX)));
        for (node, assignment) in steps {
            let verdict = self.court.bind(&self.gated[&assignment.pod.to_string()], node).await?;
            if !verdict.passed.contains(node) {
                let launches = Vec::from_iter(names.iter().zip(machines.iter().map(|machine| &machine.labels)));
                let pod = &assignment.pod;
                return Ok(Some(Disagreement::Refused(format!(
                    "{pod} on {node} ({}), with {launches:?}",
                    verdict.message
                ))));
            }
            tally.bound += 1;
        }

        let mut refused: Vec<_> = launched.unschedulable.iter().map(|unplaced| &*unplaced.pod).collect();
        tally.refused += refused.len() as u32;
        refused.dedup_by(|a, b| (&a.labels, &a.shape, &a.volumes) == (&b.labels, &b.shape, &b.volumes));
        for (pod, place) in self.places_for(&refused, tally).await? {
            if !self.waits_for_launches(&launched, pod) {
                return Ok(Some(Disagreement::Bindable(format!("{pod} on {place}"))));
            }
            tally.next_round += 1;
        }
        Ok(None)
    }

    /// Whether no place was sure while the claims were open, and the pod has one now that they have launched.
    fn waits_for_launches(&self, launched: &Plan, pod: &Pod) -> bool {
        let faults = joiner_check::audit_provisioning(&self.snapshot, &self.inputs, &self.plan);
        let mut after = joiner_check::apply(&self.snapshot, launched);
        after.pending.retain(|pending| pending.uid == pod.uid);
        !launched.claims.is_empty()
            && faults.iter().all(|fault| fault.rule != Rule::MissedPlace)
            && joiner_planner::provision(&after, &self.inputs).unschedulable.is_empty()
    }

    /// Each pod that the scheduler could bind to a node that is there, or to one more.
    async fn places_for<'p>(&mut self, pods: &[&'p Pod], tally: &mut Tally) -> Result<Vec<(&'p Pod, String)>> {
        let mut places = Vec::new();
        let Some(first) = pods.first() else { return Ok(places) };
        for pod in pods {
            let passed = self.court.probe(&self.manifest(pod)?).await?.passed;
            places.extend(passed.into_iter().next().map(|node| (*pod, node)));
        }

        // Only spread can tell whether the other offers are there, so all are tried at once without it, and those
        // that pass are tried again as the one extra node. The pools list their custom values, so any pod will do.
        let offers = joiner_check::further_machines(&self.snapshot, &self.inputs, &self.plan, first);
        tally.offers += (offers.len() * pods.len()) as u32;
        let names = self.add_nodes(&offers).await?;
        let mut hopeful = Vec::new();
        for pod in pods {
            let mut manifest = self.manifest(pod)?;
            manifest["spec"]["topologySpreadConstraints"] = json!([]);
            manifest["spec"]["schedulerName"] = "default-scheduler".into();
            hopeful.push((*pod, self.court.probe(&manifest).await?.passed));
        }
        self.court.remove_nodes(&names).await?;
        for (offer, name) in offers.iter().zip(&names) {
            hopeful.retain(|(pod, _)| places.iter().all(|(placed, _)| placed.uid != pod.uid));
            if hopeful.iter().all(|(_, passed)| !passed.contains(name)) {
                continue;
            }
            let alone = self.add_nodes(std::slice::from_ref(offer)).await?;
            for (pod, _) in hopeful.iter().filter(|(_, passed)| passed.contains(name)) {
                if self.court.probe(&self.manifest(pod)?).await?.passed.contains(&alone[0]) {
                    places.push((*pod, format!("a new node with {:?}", offer.labels)));
                }
            }
            self.court.remove_nodes(&alone).await?;
        }
        Ok(places)
    }

    fn manifest(&self, pod: &Pod) -> Result<Value> {
        self.case
            .pending
            .iter()
            .find(|manifest| name_of(manifest) == pod.to_string())
            .cloned()
            .context("an unknown pod")
    }

    /// Creates the machines with their daemon pods, under names of their own.
    async fn add_nodes(&mut self, machines: &[Machine]) -> Result<Vec<String>> {
        let (mut names, mut objects) = (Vec::new(), Vec::new());
        for machine in machines {
            self.added += 1;
            let name = format!("new{}", self.added);
            let runs = |daemon: &&Value| machine.daemons.iter().any(|d| daemon["metadata"]["name"] == *d.name);
            objects.extend(self.case.daemons.iter().filter(runs).map(|daemon| daemon_pod(daemon, &name)));
            objects.extend(node_objects(&name, machine));
            names.push(name);
        }
        // Most of a case's time goes on writes, and only volumes need a CSINode.
        let has_volumes = self.snapshot.pending.iter().any(|pod| !pod.volumes.is_empty());
        objects.retain(|object| has_volumes || object["kind"] != "CSINode");
        self.court.create(&objects).await?;
        self.court.catch_up().await?;
        Ok(names)
    }
}
