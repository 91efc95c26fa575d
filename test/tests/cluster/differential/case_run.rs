//! One case, from its objects to the scheduler's verdict on its plan.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use joiner_check::{Instance, Rule};
use joiner_model::{Inputs, NewClaim, Placement, Plan, Pod, Snapshot, Timestamp};
use joiner_test::describe;
use joiner_test::random::Random;
use serde_json::{Value, json};

use crate::differential::case::{Case, daemon_pod, node_objects};
use crate::differential::control_plane::{ControlPlane, WITH_DEFAULTS, name_of};

#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub(crate) cases: u32,
    pub(crate) bound: u32,
    pub(crate) refused: u32,
    /// Pairs of a refused pod and a node that a pool could still offer.
    pub(crate) offers: u32,
    /// Refused pods that fit only because of which option a claim became, and that the next round places.
    pub(crate) next_round: u32,
    pub(crate) cases_with_moves: u32,
    pub(crate) moves: u32,
    pub(crate) evictions: u32,
    /// Pods whose PDB keeps a node, and that the API would not evict.
    pub(crate) guarded: u32,
}

#[derive(Debug)]
pub(crate) enum Disagreement {
    /// The scheduler would not bind a pod where we planned it.
    Refused(String),
    /// The scheduler could bind a pod that we called unschedulable.
    Bindable(String),
    /// The API would not evict a pod that a move takes.
    Guarded(String),
    /// The API would evict a pod that we said its PDB keeps.
    Evictable(String),
}

pub(crate) struct CaseRun<'a> {
    pub(crate) control_plane: &'a mut ControlPlane,
    pub(crate) case: Case,
    pub(crate) snapshot: Snapshot,
    pub(crate) inputs: Inputs,
    pub(crate) plan: Plan,
    /// The pods to bind as the server stored them, by the `namespace/name` that they have in the plan.
    gated: BTreeMap<String, Value>,
    added: u32,
}

impl<'a> CaseRun<'a> {
    /// Creates the seed's cluster, reads it back and plans it.
    pub(crate) async fn open(control_plane: &'a mut ControlPlane, seed: u64, has_moves: bool) -> Result<Self> {
        let mut case = Case::new(seed, has_moves);
        if case.has_default_constraints {
            let pods = case.pending.iter_mut().chain(&mut case.running).filter(|it| it["kind"] == "Pod");
            pods.for_each(|pod| pod["spec"]["schedulerName"] = WITH_DEFAULTS.into());
        }
        let inputs = Inputs { seed, now: Timestamp::UNIX_EPOCH, ..Inputs::default() };
        let (snapshot, plan, gated) = Default::default();
        let mut case_run = Self { control_plane, case, snapshot, inputs, plan, gated, added: 0 };
        case_run.control_plane.clear().await?;
        case_run.add_gated(case_run.case.pending.iter().map(|pod| (name_of(pod), pod.clone())).collect()).await?;
        let Case { storage, daemons, running, pending, .. } = &case_run.case;
        let (nodes, others): (Vec<_>, Vec<_>) =
            daemons.iter().chain(running).cloned().partition(|it| it["kind"] == "Node");
        let stored = case_run.control_plane.create(&others).await?;
        case_run.control_plane.create(&[storage.owned_by(&stored), nodes].concat()).await?;

        case_run.snapshot = case_run.case.snapshot(case_run.control_plane.read().await?)?;
        anyhow::ensure!(case_run.snapshot.pending.len() == pending.len(), "some pending pods were not read as such");
        let plan = if has_moves { joiner_planner::plan } else { joiner_planner::provision };
        case_run.plan = plan(&case_run.snapshot, &case_run.inputs);
        Ok(case_run)
    }

    /// Creates pods that the scheduler leaves alone until it is their turn.
    pub(crate) async fn add_gated(&mut self, pods: Vec<(String, Value)>) -> Result<()> {
        let (names, mut pods): (Vec<_>, Vec<_>) = pods.into_iter().unzip();
        pods.iter_mut().for_each(|pod| pod["spec"]["schedulingGates"] = json!([{"name": "example.com/turn"}]));
        let stored = self.control_plane.create(&pods).await?;
        self.control_plane
            .create(&Vec::from_iter(stored.iter().filter_map(|pod| self.case.storage.ephemeral_claim(pod))))
            .await?;
        self.gated.extend(names.into_iter().zip(stored));
        Ok(())
    }

    pub(crate) fn describe(&self) -> String {
        format!("{}\n--\n{}", describe::snapshot(&self.snapshot), describe::plan(&self.plan))
    }

    pub(crate) async fn judge(&mut self, tally: &mut Tally) -> Result<Option<Disagreement>> {
        tally.cases += 1;
        tally.cases_with_moves += u32::from(!self.plan.disruptions.is_empty());
        let mut random = Random::new(self.inputs.seed);
        let mut verdict = self.judge_provisioning(&mut random, tally).await?.or(self.judge_pdbs(tally).await?);
        for planned in self.plan.disruptions.clone() {
            if verdict.is_none() {
                verdict = self.judge_move(&planned, &mut random, tally).await?;
            }
        }
        Ok(verdict)
    }

    /// The cloud may pick any option, so each claim becomes one of them at random. Returns the nodes' names.
    pub(crate) async fn launch(&mut self, claims: &mut [NewClaim], random: &mut Random) -> Result<Vec<String>> {
        let mut machines = Vec::new();
        for claim in claims {
            let machine = random.pick(&joiner_check::options(&self.snapshot, claim));
            (claim.expected.labels, claim.expected.price) = (machine.labels.clone(), machine.price);
            machines.push(machine);
        }
        self.add_nodes(&machines).await
    }

    /// `names` are those of the claims' nodes.
    pub(crate) async fn bind_all(
        &self,
        claims: &[NewClaim],
        names: &[String],
        placements: &[Placement],
        random: &mut Random,
        tally: &mut Tally,
    ) -> Result<Option<Disagreement>> {
        let on_new = claims.iter().zip(names).map(|(claim, name)| (name.as_str(), &claim.pods));
        let on_old = placements.iter().map(|placement| (&*placement.node, &placement.pods));
        let mut steps: Vec<_> =
            on_new.chain(on_old).flat_map(|(node, pods)| pods.iter().map(move |a| (node, a))).collect();
        steps.sort_by_cached_key(|(_, assignment)| (assignment.turn, random.number(0..=u32::MAX)));
        for (node, assignment) in steps {
            let verdict = self.control_plane.bind(&self.gated[&assignment.pod.to_string()], node).await?;
            if !verdict.passed.contains(node) {
                let launches = Vec::from_iter(names.iter().zip(claims.iter().map(|claim| &claim.expected.labels)));
                let (pod, why) = (&assignment.pod, verdict.message);
                return Ok(Some(Disagreement::Refused(format!("{pod} on {node} ({why}), with {launches:?}"))));
            }
            tally.bound += 1;
        }
        Ok(None)
    }

    /// Whether another pod uses its ReadWriteOnce claim. kube-scheduler does not mind that, so the audit judges it.
    pub(crate) fn shares_a_volume(&self, pod: &Pod) -> bool {
        let mut others = self.snapshot.all_pods().filter(|other| other.uid != pod.uid);
        others.any(|other| other.single_node_claims.iter().any(|claim| pod.single_node_claims.contains(claim)))
    }

    async fn judge_provisioning(&mut self, random: &mut Random, tally: &mut Tally) -> Result<Option<Disagreement>> {
        let mut launched = Plan { disruptions: Vec::new(), ..self.plan.clone() };
        let names = self.launch(&mut launched.claims, random).await?;
        if let Some(refused) = self.bind_all(&launched.claims, &names, &launched.placements, random, tally).await? {
            return Ok(Some(refused));
        }
        let mut refused: Vec<_> = launched.unschedulable.iter().map(|unplaced| &*unplaced.pod).collect();
        tally.refused += refused.len() as u32;
        refused.retain(|pod| !self.shares_a_volume(pod) && !joiner_check::spreads_with_daemons(&self.snapshot, pod));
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
            && faults.iter().all(|fault| fault.rule != Rule::MissedPlacement)
            && joiner_planner::provision(&after, &self.inputs).unschedulable.is_empty()
    }

    /// Each pod that the scheduler could bind to a node that is there, or to one more.
    async fn places_for<'p>(&mut self, pods: &[&'p Pod], tally: &mut Tally) -> Result<Vec<(&'p Pod, String)>> {
        let mut places = Vec::new();
        let Some(first) = pods.first() else { return Ok(places) };
        for pod in pods {
            let passed = self.control_plane.probe(&self.manifest(pod)?).await?.passed;
            places.extend(passed.into_iter().next().map(|node| (*pod, node)));
        }

        // Only spread can tell whether the other offers are there, so all are tried at once without it, and those
        // that pass are tried again as the one extra node. The pools list their custom values, so any pod will do.
        let offers = joiner_check::further_instances(&self.snapshot, &self.inputs, &self.plan, first);
        tally.offers += (offers.len() * pods.len()) as u32;
        let names = self.add_nodes(&offers).await?;
        let mut hopeful = Vec::new();
        for pod in pods {
            let mut manifest = self.manifest(pod)?;
            manifest["spec"]["topologySpreadConstraints"] = json!([]);
            manifest["spec"]["schedulerName"] = "default-scheduler".into();
            hopeful.push((*pod, self.control_plane.probe(&manifest).await?.passed));
        }
        self.control_plane.remove_nodes(&names).await?;
        for (offer, name) in offers.iter().zip(&names) {
            hopeful.retain(|(pod, _)| places.iter().all(|(placed, _)| placed.uid != pod.uid));
            if hopeful.iter().all(|(_, passed)| !passed.contains(name)) {
                continue;
            }
            let alone = self.add_nodes(std::slice::from_ref(offer)).await?;
            for (pod, _) in hopeful.iter().filter(|(_, passed)| passed.contains(name)) {
                if self.control_plane.probe(&self.manifest(pod)?).await?.passed.contains(&alone[0]) {
                    places.push((*pod, format!("a new node with {:?}", offer.labels)));
                }
            }
            self.control_plane.remove_nodes(&alone).await?;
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
    async fn add_nodes(&mut self, machines: &[Instance]) -> Result<Vec<String>> {
        let (mut names, mut objects) = (Vec::new(), Vec::new());
        for machine in machines {
            self.added += 1;
            let name = format!("new{}", self.added);
            let runs = |daemon: &&Value| machine.daemons.iter().any(|d| daemon["metadata"]["name"] == *d.name);
            objects.extend(self.case.daemons.iter().filter(runs).map(|daemon| daemon_pod(daemon, &name)));
            objects.extend(node_objects(&name, machine).into_iter().chain(self.case.storage.of_new_node(&name)));
            names.push(name);
        }
        // Most of a case's time goes on writes, and only volumes need a CSINode.
        let has_volumes = self.snapshot.all_pods().any(|pod| !pod.volumes.is_empty());
        objects.retain(|object| has_volumes || object["kind"] != "CSINode");
        self.control_plane.create(&objects).await?;
        self.control_plane.catch_up().await?;
        Ok(names)
    }
}
