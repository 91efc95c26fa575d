//! Running the planner, and other work that is too slow for the driver's task.

use std::time::Duration;

use joiner_crds::{InstalledKind, NodeClaim};
use joiner_model::{Disruption, DisruptionReason, Inputs, Plan, Snapshot, Text};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use rustc_hash::FxHashSet;

use super::{Done, Executor};
use crate::client::Call;
use crate::message::{Failure, PlanInput, Signal, Solved};
use crate::metrics::karpenter::{QUEUE_DEPTH, SOLVE_TIME};
use crate::shadow;

const CLAIM_CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/nodeclaims.karpenter.sh";

impl Executor {
    pub(super) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<(T, Duration), Failure> {
        self.runtime.blocking(work).await.ok_or(Failure::Panic)
    }

    pub(super) async fn solve(
        &self,
        input: PlanInput,
        plan: fn(&Snapshot, &Inputs) -> Plan,
    ) -> Result<Box<Solved>, Failure> {
        let ((plan, input), took) = self.blocking(move || (plan(&input.snapshot, &input.inputs), input)).await?;
        Ok(Box::new(Solved { input, plan, took }))
    }

    pub(super) async fn plan_provisioning(&self, input: PlanInput) -> Done {
        let solved = self.solve(input, joiner_planner::provision).await;
        QUEUE_DEPTH.set(&[("controller", "provisioner"), ("scheduling_id", "")], 0.0);
        let solved = solved?;
        SOLVE_TIME.observe(&[("controller", "provisioner")], solved.took.as_secs_f64());
        self.signal(Signal::ProvisioningSolved(solved)).await
    }

    pub(super) async fn search_for_moves(&self, input: PlanInput) -> Done {
        let solved = self.solve(input.clone(), joiner_planner::plan).await?;
        SOLVE_TIME.observe(&[("controller", "disruption")], solved.took.as_secs_f64());
        let allowed = move || {
            let PlanInput { snapshot, inputs } = &input;
            let pairs = snapshot.pools.iter().flat_map(|pool| DisruptionReason::BUDGETED.map(|reason| (pool, reason)));
            let allowed = |pool, reason| joiner_planner::allowed_disruptions(snapshot, inputs, pool, reason);
            pairs.map(|(pool, reason)| (pool.name.clone(), reason, allowed(pool, reason))).collect()
        };
        self.signal(Signal::SearchSolved(solved, self.blocking(allowed).await?.0)).await
    }

    pub(super) async fn replan(&self, input: PlanInput, moves: Vec<Disruption>) -> Done {
        let replan = move || {
            let verdicts = joiner_planner::replan(&input.snapshot, &input.inputs, &moves);
            Signal::Replanned(input, moves.into_iter().zip(verdicts).collect())
        };
        self.signal(self.blocking(replan).await?.0).await
    }

    pub(super) async fn plan_shadow_launches(&self, input: PlanInput, counted: FxHashSet<Text>) -> Done {
        let (claims, _) = self.blocking(move || shadow::plan_uncounted(input, &counted)).await?;
        self.signal(Signal::ShadowLaunchesSolved(claims)).await
    }

    pub(super) async fn check_admission(&self, claims: Vec<(Text, NodeClaim)>) -> Done {
        let crd: CustomResourceDefinition = self.api.fetch(Call::get(CLAIM_CRD)).await?;
        let check = move || {
            let kind = InstalledKind::new(&crd, "v1")?;
            Some(claims.into_iter().map(|(pool, claim)| (pool, shadow::refusal(&kind, &claim))).collect())
        };
        let unserved = || Failure::Other("the NodeClaim CRD has no schema for v1; upgrade Karpenter's CRDs".into());
        self.signal(Signal::AdmissionChecked(self.blocking(check).await?.0.ok_or_else(unserved)?)).await
    }
}
