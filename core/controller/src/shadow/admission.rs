//! Whether the cluster's NodeClaim CRD would take our claims.
//!
//! A dry-run request needs the permission to create, which a shadow must not have. So the CRD is read, and its schema
//! and rules are applied here. Each pool is tried with a claim that names every label that a pod could make it name,
//! so the answer does not wait for a launch.

use std::collections::BTreeMap;

use joiner_crds::{InstalledKind, NodeClaim};
use joiner_model::{NewClaim, Pool, Requirement, Requirements, SignedDuration, Text, Timestamp, keys};
use serde_json::json;

use crate::claims::build;
use crate::message::{Command, Step};
use crate::metrics::Scrape;
use crate::metrics::own::SHADOW_REFUSED;
use crate::view::View;

const PERIOD: SignedDuration = SignedDuration::from_secs(30);

#[derive(Default)]
pub(crate) struct Admission {
    due: Timestamp,
    /// By pool: why its claims would be refused, if they would.
    refusals: BTreeMap<Text, Option<String>>,
}

impl Admission {
    pub(crate) fn check(&mut self, view: &View) -> Step {
        let snapshot = match super::input_at(view, self.due) {
            Ok(input) => input.snapshot,
            Err(step) => return step,
        };
        self.due = view.now + PERIOD;
        let claim_of = |pool: &Pool| {
            let claim = build(&view.index, &view.provider, "trial", view.index.pool(&pool.name)?, &widest_claim(pool));
            Some((pool.name.clone(), claim))
        };
        Command::CheckAdmission(snapshot.pools.iter().filter_map(|pool| claim_of(pool)).collect()).into()
    }

    /// Logs each verdict when it changes.
    pub(crate) fn report(&mut self, refusals: BTreeMap<Text, Option<String>>) {
        for (pool, refusal) in refusals.iter().filter(|(pool, refusal)| self.refusals.get(*pool) != Some(refusal)) {
            match refusal {
                None => tracing::info!(NodePool = &**pool, "the nodeclaim CRD would accept this pool's claims"),
                Some(error) => tracing::error!(
                    NodePool = &**pool,
                    error,
                    fix = "before you switch, install Karpenter's unmodified CRDs, all of one release from 1.1 on",
                    "the nodeclaim CRD would refuse this pool's claims"
                ),
            }
        }
        self.refusals = refusals;
    }

    pub(super) fn scrape(&self, scrape: &mut Scrape) {
        for (pool, refusal) in &self.refusals {
            scrape.gauge(&SHADOW_REFUSED, &[("nodepool", pool)], u8::from(refusal.is_some()).into());
        }
    }
}

/// It has every key and operator that the pool's claims can have. It is never launched, so it need not be satisfiable.
fn widest_claim(pool: &Pool) -> NewClaim {
    let mut labels = pool.labels.clone();
    labels.insert(keys::NODE_POOL.into(), pool.name.clone());
    let mut requirements = pool.requirements.clone();
    requirements.require_all(&Requirements::from_labels(&labels));
    for key in pool.catalog.provided_keys().into_iter().map(|key| pool.catalog.canonical(key)) {
        if pool.replicas.is_none() && requirements.get(key).is_none() {
            requirements.require(key, Requirement::exists());
        }
    }
    NewClaim {
        pool: pool.name.clone(),
        labels,
        requirements,
        min_values: pool.min_values.clone(),
        requests: [(keys::CPU, 100), (keys::PODS, 1)].into_iter().collect(),
        ..NewClaim::default()
    }
}

pub(crate) fn refusal(kind: &InstalledKind, claim: &NodeClaim) -> Option<String> {
    let violations = kind.admit(&mut json!(claim)).err()?;
    // The user never sees this claim, so an index would tell them nothing.
    let key_at = |path: &str| {
        let (index, _) = path.strip_prefix("spec.requirements[")?.split_once(']')?;
        Some(&claim.spec.requirements.get(index.parse::<usize>().ok()?)?.key)
    };
    let reasons = violations.iter().map(|it| match key_at(&it.path) {
        Some(key) => format!("the requirement on {key}: {}", it.message),
        None => it.to_string(),
    });
    Some(reasons.collect::<Vec<_>>().join("; "))
}
