//! Shadow mode: plans beside a live Karpenter, and reports what it would do.
//!
//! None of the modules that act is run, and the client and the cloud would refuse any write. `launches` compares each
//! of Karpenter's launches with ours. `removals` says which nodes would be removed, and which would count as drifted.
//! `admission` says whether the cluster would take our claims.

mod admission;
mod launches;
mod removals;

use std::collections::BTreeMap;

pub(crate) use admission::refusal;
use joiner_crds::Conditioned;
use joiner_crds::condition::DISRUPTION_REASON;
use joiner_model::{NewClaim, SignedDuration, Timestamp, keys};
use joiner_state::Context;
pub(crate) use launches::plan_uncounted;

use crate::message::{Job, PlanInput, Step};
use crate::metrics::Scrape;
use crate::objects::{has_taint, name_of};
use crate::outbox::Outbox;
use crate::view::View;

const POLL: SignedDuration = SignedDuration::from_millis(500);

#[derive(Default)]
pub(crate) struct Shadow {
    pub(crate) admission: admission::Admission,
    pub(crate) launches: launches::Launches,
    pub(crate) removals: removals::Removals,
}

impl Shadow {
    pub(crate) fn start(&mut self, view: &View, out: &mut Outbox) {
        self.launches.extend_burst(view, out);
        out.wake(Job::ShadowAdmission);
        out.wake(Job::ShadowMoves);
    }

    pub(crate) fn scrape(&self, scrape: &mut Scrape) {
        self.admission.scrape(scrape);
        self.removals.scrape(scrape);
    }

    /// Shows the nodes of Karpenter's own moves as leaving.
    pub(crate) fn fill(&self, view: &View, context: &mut Context) {
        for claim in view.index.claims().filter(|claim| claim.is_true(DISRUPTION_REASON)) {
            let is_tainted = view.index.node_of(claim).is_some_and(|node| has_taint(node, keys::DISRUPTED_TAINT));
            context.claim(name_of(&**claim)).leaving = is_tainted;
        }
    }
}

/// The input for a job that is due at `due`, or the step that leads to it.
fn input_at(view: &View, due: Timestamp) -> Result<PlanInput, Step> {
    if view.now < due || !view.classes.have_catalogs() {
        return Err(Step::At(if view.now < due { due } else { view.now + POLL }));
    }
    view.plan_input().ok_or(Step::NeedsSnapshot)
}

/// Such as "2 m6a.large, 1 m6a.xlarge".
fn tally<'a>(instance_types: impl Iterator<Item = &'a str>) -> String {
    let mut counts = BTreeMap::<_, u32>::new();
    instance_types.for_each(|name| *counts.entry(name).or_default() += 1);
    counts.iter().map(|(name, count)| format!("{count} {name}")).collect::<Vec<_>>().join(", ")
}

fn instance_type(claim: &NewClaim) -> &str {
    &claim.expected.instance_type
}
