//! Carries out a plan's moves, with the Eviction API and kube-scheduler as judges.

use anyhow::{Context, Result};
use joiner_model::{Disruption, KeepReason, Role, keys};
use joiner_test::random::Random;
use serde_json::{Value, json};

use crate::differential::case_run::{CaseRun, Disagreement, Tally};
use crate::differential::control_plane::name_of;

impl CaseRun<'_> {
    /// Whether each PDB that is said to keep a node really stops an eviction.
    pub(crate) async fn judge_pdbs(&self, tally: &mut Tally) -> Result<Option<Disagreement>> {
        for kept in &self.plan.kept {
            let (KeepReason::Pdb { pod, .. } | KeepReason::SeveralPdbs { pod, .. }) = &kept.reason else { continue };
            if self.control_plane.evict(pod).await?.is_ok() {
                return Ok(Some(Disagreement::Evictable(format!("{pod}, for which {} stays", kept.node))));
            }
            tally.guarded += 1;
        }
        Ok(None)
    }

    /// As in a drain, the old nodes are still there with their daemon pods when the successors bind.
    pub(crate) async fn judge_move(
        &mut self,
        planned: &Disruption,
        random: &mut Random,
        tally: &mut Tally,
    ) -> Result<Option<Disagreement>> {
        tally.moves += 1;
        let mut planned = planned.clone();
        let names = self.launch(&mut planned.replacements, random).await?;
        let old = self.snapshot.nodes.iter().filter(|node| planned.nodes.contains(&node.name));
        let (daemons, pods): (Vec<_>, Vec<_>) =
            old.flat_map(|node| node.pods.to_vec()).partition(|pod| pod.role == Role::Daemon);
        for pod in pods.iter().chain(&daemons).filter(|pod| pod.is_evictable()) {
            if let Err(why) = self.control_plane.evict(&pod.to_string()).await? {
                return Ok(Some(Disagreement::Guarded(format!("{pod} ({why})"))));
            }
            tally.evictions += 1;
        }
        let nodes: Vec<String> = planned.nodes.iter().map(ToString::to_string).collect();
        for node in &nodes {
            self.control_plane.taint(node, json!({"key": keys::DISRUPTED_TAINT, "effect": "NoSchedule"})).await?;
        }
        self.control_plane.remove_pods(&pods).await?;
        let successors = pods.iter().filter(|pod| pod.is_reschedulable()).map(|pod| self.successor(&pod.to_string()));
        let successors: Vec<_> = successors.collect::<Result<_>>()?;
        self.add_gated(successors).await?;
        let verdict = self.bind_all(&planned.replacements, &names, &planned.placements, random, tally).await?;
        self.control_plane.remove_pods(&daemons).await?;
        self.control_plane.remove_nodes(&nodes).await?;
        self.control_plane.catch_up().await?;
        Ok(verdict)
    }

    /// The pod that its owner would make next, under the name by which the plan knows it.
    fn successor(&self, name: &str) -> Result<(String, Value)> {
        let mut pod = self.case.running.iter().find(|it| name_of(it) == name).cloned().context("an unknown pod")?;
        pod["metadata"]["name"] = format!("{}-next", name.rsplit('/').next().unwrap_or(name)).into();
        (pod["spec"]["nodeName"], pod["status"]) = (Value::Null, Value::Null);
        Ok((name.into(), pod))
    }
}
