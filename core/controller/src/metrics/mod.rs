//! What `/metrics` serves. [`all`] lists the controller's metrics, and a provider declares its own with
//! [`declare_metrics`](crate::declare_metrics).

mod conditions;
#[cfg(test)]
mod contract;
pub(crate) mod karpenter;
pub(crate) mod libraries;
mod metric;
mod objects;
pub(crate) mod own;
mod process;
mod registry;
mod scrape;
pub(crate) mod work;

use std::time::{Duration, Instant};

use joiner_crds::NodeClaim;
use joiner_model::{Timestamp, keys};
use joiner_state::Change;
use karpenter::{
    CLAIM_TERMINATION, CLAIMS_DISRUPTED, CLAIMS_TERMINATED, NODE_TERMINATION, NODES_CREATED, NODES_TERMINATED,
    POD_STARTUP,
};
pub use metric::{Counter, Gauge, Histogram, Metric, Summary};
pub(crate) use scrape::Scrape;

use crate::objects::{has_taint, label, node_label, pool_of};
use crate::state::{Role, State};

/// How long a deleted pool's or class's series keep their last values, so that Prometheus sees them.
const AFTERLIFE: Duration = Duration::from_secs(300);

/// The metrics that the controller has with every provider.
pub fn all() -> impl Iterator<Item = &'static Metric> {
    let conditions = [conditions::claims::ALL, conditions::pools::ALL, conditions::nodes::ALL];
    [own::ALL, karpenter::ALL].into_iter().chain(conditions).chain([libraries::ALL, process::ALL]).flatten().copied()
}

pub(crate) fn start_at_zero() {
    work::start_at_zero();
    for consolidation_type in ["single", "multi"] {
        karpenter::SEARCH_TIMEOUTS.add(&[("consolidation_type", consolidation_type)], 0.0);
    }
}

/// For a claim that had no working node to drain.
pub(crate) fn count_discarded(claim: &NodeClaim, reason: &str) {
    count_disrupted(claim, reason, "", "");
}

pub(crate) fn count_drained(claim: &NodeClaim, reason: &str, consolidation_policy: &str, is_forceful: bool) {
    let patient = if claim.spec.termination_grace_period.is_some() { "eventual" } else { "graceful" };
    count_disrupted(claim, reason, consolidation_policy, if is_forceful { "forceful" } else { patient });
}

fn count_disrupted(claim: &NodeClaim, reason: &str, consolidation_policy: &str, termination_mode: &str) {
    CLAIMS_DISRUPTED.inc(&[
        ("reason", reason),
        ("nodepool", pool_of(claim)),
        ("capacity_type", label(claim, keys::CAPACITY_TYPE)),
        ("consolidation_policy", consolidation_policy),
        ("termination_mode", termination_mode),
    ]);
}

fn seconds_since(state: &State, time: Timestamp) -> f64 {
    state.now.duration_since(time).as_secs_f64().max(0.0)
}

pub(crate) fn observe(state: &mut State, change: &Change) {
    use joiner_state::Phase::{Pending, Running};
    match change {
        Change::Pod(change) => {
            if let (Some(old), Some(new)) = (&change.old, &change.new)
                && (old.phase, new.phase) == (Pending, Running)
                && let Some(created) = new.created
            {
                POD_STARTUP.observe(&[], seconds_since(state, created));
            }
        }
        Change::Node(change) => {
            let Some(node) = change.latest().filter(|node| state.manages(node)) else { return };
            let labels = [("nodepool", node_label(node, keys::NODE_POOL)), ("zone", node_label(node, keys::ZONE))];
            if change.became(crate::objects::is_registered) {
                NODES_CREATED.inc(&labels);
            }
            if change.new.is_none() {
                NODES_TERMINATED.inc(&labels);
                NODE_TERMINATION.observe(&labels[..1], node.deleted.map_or(0.0, |at| seconds_since(state, at)));
            }
        }
        Change::Claim(change) => {
            if let (Some(claim), None) = (change.old.as_deref(), &change.new) {
                let pool = ("nodepool", pool_of(claim));
                let (capacity_type, zone) = (label(claim, keys::CAPACITY_TYPE), label(claim, keys::ZONE));
                CLAIMS_TERMINATED.inc(&[pool, ("capacity_type", capacity_type), ("zone", zone)]);
                let deleted = claim.metadata.deletion_timestamp.as_ref();
                CLAIM_TERMINATION.observe(&[pool], deleted.map_or(0.0, |at| seconds_since(state, at.0)));
            }
        }
        // Nobody may be scraping.
        Change::Pool(change) if change.new.is_none() => forget_the_deleted(state),
        Change::Pool(_) | Change::Other(_) => {}
    }
    if !state.options.disable_cluster_state_observability {
        conditions::observe(state, change);
    }
}

/// Where pools or classes come and go, their series would otherwise pile up.
fn forget_the_deleted(state: &State) {
    let Some(quiet_since) = Instant::now().checked_sub(AFTERLIFE) else { return };
    let (pool_label, class_label) = (snake_case(keys::NODE_POOL), snake_case(&state.class_label));
    registry::forget(quiet_since, |label, name| match label {
        _ if label == "nodepool" || label == pool_label => state.index.pool(name).is_none(),
        _ => label == class_label && state.classes.get(name).is_none(),
    });
}

pub(crate) fn scrape(state: &mut State) -> Scrape {
    forget_the_deleted(state);
    let mut scrape = Scrape::of_names_from(if state.options.dry_run { own::PREFIX } else { "" });
    replica(state, &mut scrape);
    process::scrape(&mut scrape);
    work::scrape(state, &mut scrape);
    if state.role == Role::Shadow {
        objects::cost(state, &mut scrape);
        crate::shadow::scrape(state, &mut scrape);
    }
    // A standby's would double every sum.
    if state.is_leading() {
        objects::cost(state, &mut scrape);
        objects::pools(state, &mut scrape);
        crate::disruption::scrape(state, &mut scrape);
        let held = state.index.nodes().filter(|node| has_taint(node, keys::HELD_TAINT));
        scrape.gauge(&own::HELD_NODES, &[], held.count() as f64);
        if !state.options.disable_cluster_state_observability {
            objects::nodes(state, &mut scrape);
            objects::pods(state, &mut scrape);
            conditions::scrape(state, &mut scrape);
        }
    }
    scrape
}

/// What every replica says of itself.
fn replica(state: &State, scrape: &mut Scrape) {
    let version = ("version", env!("CARGO_PKG_VERSION"));
    let provider = ("provider", state.link.cloud.provider.name());
    scrape.gauge(&own::BUILD_INFO, &[version, provider, ("mode", state.options.mode())], 1.0);
    let arch = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    let commit = ("commit", option_env!("JOINER_COMMIT").unwrap_or_default());
    scrape.gauge(&karpenter::BUILD_INFO, &[version, ("goversion", ""), ("goarch", &arch), commit], 1.0);
    let behind = state.watches.unsynced_since().map(|since| seconds_since(state, since));
    scrape.gauge(&karpenter::SYNCED, &[], behind.is_none().into());
    scrape.gauge(&karpenter::UNSYNCED_TIME, &[], behind.unwrap_or(0.0));
    let unjoined = state.index.claims().filter(|claim| state.index.node_of(claim).is_none());
    scrape.gauge(&karpenter::NODE_COUNT, &[], (state.index.nodes().count() + unjoined.count()) as f64);
}

fn borrowed(labels: &[(impl AsRef<str>, impl AsRef<str>)]) -> Vec<(&str, &str)> {
    labels.iter().map(|(key, value)| (key.as_ref(), value.as_ref())).collect()
}

/// Makes a label's key or a resource's name fit for the name of a metric's label.
fn snake_case(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}
