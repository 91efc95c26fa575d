//! Carries out commands. It remembers nothing and chooses nothing, and reports to the driver through its inbox.
//!
//! The server's answer to a write reaches the index before the command ends, so a module never sees an object as it was
//! before its own last write.

mod cloud;
mod history;
mod instances;
mod launch;
mod plans;
mod pods;
mod reads;
mod writes;

use std::panic::AssertUnwindSafe;

pub(crate) use cloud::Cloud;
use futures::FutureExt;
use futures::future::BoxFuture;
use joiner_cloud::Runtime;

use crate::client::Api;
use crate::detach;
use crate::message::{Command, Failure, Inbox, Signal};

#[derive(Clone)]
pub(crate) struct Executor {
    pub(crate) api: Api,
    pub(crate) cloud: Cloud,
    pub(crate) inbox: Inbox,
    pub(crate) runtime: Runtime,
}

type Done = Result<(), Failure>;

impl Executor {
    pub(crate) fn run(&self, command: Command) -> BoxFuture<'_, Done> {
        AssertUnwindSafe(self.dispatch(command)).catch_unwind().map(|it| it.unwrap_or(Err(Failure::Panic))).boxed()
    }

    async fn dispatch(&self, command: Command) -> Done {
        match command {
            Command::InOrder(commands) => {
                for command in commands {
                    self.run(command).await?;
                }
                Ok(())
            }
            Command::Each(commands) => {
                let mut result = Ok(());
                for command in commands {
                    result = result.and(self.run(command).await);
                }
                result
            }
            Command::Signal(signal) => self.signal(signal).await,

            Command::CreateClaim { claim, is_last_attempt } => self.create_claim(&claim, is_last_attempt).await,
            Command::UpdateClaim(edit) => self.update_claim(&edit.old, &edit.new).await,
            Command::AnnotateClaim { claim, key, value } => self.annotate_claim(&claim, key, &value).await,
            Command::DeleteClaim(claim, cause) => self.delete_claim(claim, cause).await,
            Command::UpdateNode(edit) => self.update_node(&edit).await,
            Command::DeleteNode(node) => self.delete_node(&node).await,
            Command::UpdatePool { pool, claims } => self.update_pool(pool, &claims).await,
            Command::PatchStatus(kind, call) => self.index(kind, call).await.map(drop),
            Command::CreateRemoval(removal) => self.create_removal(&removal).await,
            Command::FinishRemoval { name, outcome, at } => self.finish_removal(&name, outcome, at).await,
            Command::DeleteRemoval(name) => self.delete_removal(&name).await,
            Command::AddTolerations(pods) => self.add_tolerations(pods).await,
            Command::EvictPod { pod, keeps } => self.evict_pod(pod, keeps).await,
            Command::DetachPod { pod, detached, deployment_uid } => {
                self.detach_pod(pod, &detached, &deployment_uid).await
            }
            Command::ReattachPod(pod) => self.patch_pod(&pod, detach::reattach).await,
            Command::SetDeletionCosts(costs) => self.set_deletion_costs(costs).await,
            Command::DeletePod { pod, deadline } => self.remove_pod(pod, Some(deadline)).await,
            Command::ReadPods(lists) => self.read_pods(lists).await,

            Command::ReadCatalog(class) => self.read_catalog(&class).await,
            Command::Launch { claim, class, catalog } => self.launch(claim, &class, &catalog).await,
            Command::CheckDrift { claim, class } => {
                let reason = self.cloud.drift(&claim, &class).await?;
                self.signal(Signal::DriftChecked { claim, class, reason }).await
            }
            Command::ListInstances => self.signal(Signal::InstancesListed(self.cloud.list().await?)).await,
            Command::DeleteClaimIfLost(claim) => self.delete_claim_if_lost(claim).await,
            Command::RemoveOrphan(orphan) => self.remove_orphan(orphan).await,
            Command::ReleaseUnlaunched(claim) => self.release_unlaunched(&claim).await,
            Command::FindInstance { claim, node } => match self.cloud.get(&claim).await? {
                Some(_) => Ok(()),
                None => self.signal(Signal::InstanceMissing(node)).await,
            },
            Command::TerminateInstance { provider_id, claim } => self.terminate(provider_id, claim.as_deref()).await,

            Command::PlanProvisioning(input) => self.plan_provisioning(input).await,
            Command::PlanForcedRemovals(input) => {
                self.signal(Signal::ForcedRemovalsSolved(self.solve(input, joiner_planner::forced).await?)).await
            }
            Command::SearchForMoves(input) => self.search_for_moves(input).await,
            Command::Replan(input, moves) => self.replan(input, moves).await,
            Command::PlanDeletionCosts(input, deployments) => {
                let (costs, _) =
                    self.blocking(move || joiner_planner::deletion_costs(&input.snapshot, &deployments)).await?;
                self.signal(Signal::DeletionCostsPlanned(costs)).await
            }
            Command::PlanShadowLaunches(input, counted) => self.plan_shadow_launches(input, counted).await,
            Command::PlanShadowMoves(input) => {
                self.signal(Signal::ShadowMovesSolved(self.solve(input, joiner_planner::plan).await?)).await
            }
            Command::CheckAdmission(claims) => self.check_admission(claims).await,
        }
    }

    async fn signal(&self, signal: Signal) -> Done {
        self.inbox.signal(signal).await;
        Ok(())
    }
}
