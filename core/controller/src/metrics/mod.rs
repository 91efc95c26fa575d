//! Metrics that follow from the objects alone. The others are declared where they are moved.

mod conditions;
mod objects;
mod registry;

use joiner_crds::NodeClaim;
use joiner_model::{Timestamp, keys};
use joiner_state::Change;
pub(crate) use registry::{Counter, Gauge, Histogram, Scrape, Summary};

use crate::objects::{label, node_label, pool_of};
use crate::state::State;

static CLAIMS_DISRUPTED: Counter = Counter::new("karpenter_nodeclaims_disrupted_total", "NodeClaims that we deleted.");
static CLAIMS_TERMINATED: Counter = Counter::new("karpenter_nodeclaims_terminated_total", "NodeClaims that have gone.");
static CLAIM_TERMINATION: Histogram =
    Histogram::new("karpenter_nodeclaims_termination_duration_seconds", "The time from a claim's deletion to its end.");
static NODES_CREATED: Counter = Counter::new("karpenter_nodes_created_total", "Nodes that have registered.");
static NODES_TERMINATED: Counter = Counter::new("karpenter_nodes_terminated_total", "Managed nodes that have gone.");
static NODE_TERMINATION: Summary =
    Summary::new("karpenter_nodes_termination_duration_seconds", "The time from a node's deletion to its end.");
static POD_STARTUP: Summary =
    Summary::new("karpenter_pods_startup_duration_seconds", "The time from a pod's creation until it runs.");

/// For a deletion that no consolidation policy decided.
pub(crate) fn count_disrupted(claim: &NodeClaim, reason: &str) {
    count_disrupted_as(claim, reason, "", "");
}

pub(crate) fn count_disrupted_as(claim: &NodeClaim, reason: &str, consolidation_policy: &str, termination_mode: &str) {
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
        Change::Pool(_) | Change::Other(_) => {}
    }
    if !state.options.disable_cluster_state_observability {
        conditions::observe(state, change);
    }
}

pub(crate) fn scrape(state: &mut State) -> Scrape {
    let mut scrape = Scrape::default();
    let build = [
        ("version", env!("CARGO_PKG_VERSION")),
        ("goversion", ""),
        ("goarch", std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64").as_str()),
        ("commit", option_env!("JOINER_COMMIT").unwrap_or_default()),
    ]
    .map(|(key, value)| (key, value.to_owned()));
    scrape.gauge("karpenter_build_info", "Always 1.", &borrowed(&build), 1.0);
    let behind = state.watches.unsynced_since().map(|since| seconds_since(state, since));
    scrape.gauge("karpenter_cluster_state_synced", "1 if every watch is current.", &[], behind.is_none().into());
    let help = "How long a watch has been behind.";
    scrape.gauge("karpenter_cluster_state_unsynced_time_seconds", help, &[], behind.unwrap_or(0.0));
    let unjoined = state.index.claims().filter(|claim| state.index.node_of(claim).is_none());
    let count = state.index.nodes().count() + unjoined.count();
    scrape.gauge("karpenter_cluster_state_node_count", "Nodes, and claims that have none.", &[], count as f64);
    // A standby's would double every sum.
    if state.is_leading() {
        objects::pools(state, &mut scrape);
        crate::disruption::scrape(state, &mut scrape);
        if !state.options.disable_cluster_state_observability {
            objects::nodes(state, &mut scrape);
            objects::pods(state, &mut scrape);
            conditions::scrape(state, &mut scrape);
        }
    }
    scrape
}

fn borrowed(labels: &[(impl AsRef<str>, impl AsRef<str>)]) -> Vec<(&str, &str)> {
    labels.iter().map(|(key, value)| (key.as_ref(), value.as_ref())).collect()
}

/// Makes a label's key or a resource's name fit for the name of a metric's label.
fn snake_case(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}
