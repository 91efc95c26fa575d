//! Shadow mode: plans beside a live Karpenter, and reports what it would do.
//!
//! None of the modules that act is run. Should anything try to write all the same, it has no `Mandate`, so the client
//! and the cloud refuse it. `launches` compares each of Karpenter's launches with ours; `moves` says which nodes would
//! be removed, and which would count as drifted; `admission` says whether the cluster would take our claims.

mod admission;
mod launches;
mod moves;

use std::collections::BTreeMap;

use joiner_crds::Conditioned;
use joiner_crds::condition::DISRUPTION_REASON;
use joiner_model::{Inputs, NewClaim, SignedDuration, Snapshot, keys};
use joiner_state::ClaimExtras;
pub(crate) use launches::observe;

use crate::metrics::Scrape;
use crate::objects::{has_taint, name_of};
use crate::queue::{self, Step};
use crate::state::{Role, State};
use crate::{classes, disruption};

const POLL: SignedDuration = SignedDuration::from_millis(500);

#[derive(Default)]
pub(crate) struct Shadow {
    admission: admission::Admission,
    launches: launches::Launches,
    moves: moves::Moves,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Key {
    Admission,
    Launches,
    Moves,
}

/// Called once, when the watches have synced.
pub(crate) fn start(state: &mut State) {
    state.role = Role::Shadow;
    launches::extend_burst(state);
    state.queue.wake(queue::Key::Shadow(Key::Admission));
    state.queue.wake(queue::Key::Shadow(Key::Moves));
    tracing::info!("synced; this is a dry run, so nothing will be changed");
}

pub(crate) fn reconcile(state: &mut State, key: &queue::Key) -> Step {
    match key {
        queue::Key::Class(name) => classes::reconcile(state, name),
        queue::Key::Disruption(key @ disruption::Key::Drift(_)) => disruption::reconcile(state, key),
        queue::Key::Shadow(_) if !state.classes.are_described() => Step::At(state.now + POLL),
        queue::Key::Shadow(Key::Admission) => admission::reconcile(state),
        queue::Key::Shadow(Key::Launches) => launches::reconcile(state),
        queue::Key::Shadow(Key::Moves) => moves::reconcile(state),
        _ => Step::Rest,
    }
}

pub(crate) fn scrape(state: &State, scrape: &mut Scrape) {
    admission::scrape(state, scrape);
    moves::scrape(state, scrape);
}

/// The cluster, with the nodes of Karpenter's own moves leaving.
fn snapshot(state: &mut State) -> (Snapshot, Inputs) {
    classes::fill_context(state);
    let index = &state.index;
    let moving = index.claims().filter(|claim| {
        claim.is_true(DISRUPTION_REASON) && index.node_of(claim).is_some_and(|it| has_taint(it, keys::DISRUPTED_TAINT))
    });
    let leaving = || ClaimExtras { leaving: true, ..ClaimExtras::default() };
    state.context.claims = moving.map(|claim| (name_of(&**claim).into(), leaving())).collect();
    (state.index.snapshot(state.now, &state.context), state.options.planning.inputs(state.now))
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use futures::FutureExt;
    use kube::client::Body;
    use serde_json::json;

    use crate::client::{Api, Call, Clients, throttled};
    use crate::cloud::Cloud;
    use crate::lease::Mandate;
    use crate::rig::Silent;

    #[tokio::test]
    async fn with_no_mandate_only_reads_reach_the_api_server_or_the_cloud() {
        let agreeable = tower::service_fn(async |_| Ok::<_, tower::BoxError>(http::Response::new(Body::empty())));
        let client = kube::Client::new(agreeable, "default");
        let api = Api(throttled(Clients { reader: client.clone(), writer: client }, 100, 100, Mandate::Never));
        assert!(api.send(Call::get("/")).await.is_ok());
        for call in [Call::post("/", &()), Call::merge_patch("/", &json!({})), Call::delete("/", "uid", None)] {
            assert_eq!(api.send(call).await.unwrap_err().message, "a dry run writes nothing");
        }
        let refusal = Cloud::new(Arc::new(Silent), Mandate::Never).delete("id").now_or_never();
        assert_eq!(refusal.unwrap().unwrap_err().message, "a dry run writes nothing");
    }
}
