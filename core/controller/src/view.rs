//! What every module may read. Only the driver changes it, also by calling `classes` and `claims`, whose state is here.

use std::sync::Arc;

use joiner_crds::NodeClaim;
use joiner_model::{Inputs, SignedDuration, Snapshot, Text, Timestamp};
use joiner_state::{Index, Kind, NodeRecord, PodRecord};
use rustc_hash::FxHashSet;

use crate::claims::NewClaims;
use crate::classes::Classes;
use crate::message::{Command, PlanInput, PodList};
use crate::objects::{is_deleting, name_of, provider_id};
use crate::options::Options;
use crate::provider_info::ProviderInfo;
use crate::watch::Watches;

/// How long registration waits for a new leader's first plan.
const FIRST_PLAN_WAIT: SignedDuration = SignedDuration::from_secs(15);
/// The pods of up to this many nodes are always listed node by node.
const FEW_NODES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Standby,
    /// It has the lease, and waits for the watches.
    Elected,
    Leader,
    /// It plans, and only reports.
    Shadow,
    /// It led, and starts no more commands.
    Stopping,
}

pub(crate) struct View {
    /// The time of the driver's current turn.
    pub(crate) now: Timestamp,
    pub(crate) role: Role,
    pub(crate) leading_since: Timestamp,
    pub(crate) options: Options,
    pub(crate) provider: ProviderInfo,
    pub(crate) watches: Watches,
    pub(crate) index: Index,
    /// The claims and nodes whose latest state could not be decoded.
    pub(crate) unreadable: FxHashSet<(Kind, Text)>,
    pub(crate) classes: Classes,
    pub(crate) new_claims: NewClaims,
    /// The claims that a move or a gang's rollback has committed to deleting.
    pub(crate) leaving: FxHashSet<Text>,
    pub(crate) last_snapshot: Arc<Snapshot>,
    /// The last snapshot was taken for the job that is running.
    pub(crate) is_snapshot_current: bool,
    /// Every pool's hash and conditions have been brought up to date with its spec and class.
    pub(crate) are_pools_current: bool,
    /// This leader has carried out a provisioning plan.
    pub(crate) has_planned: bool,
}

impl View {
    pub(crate) fn is_leading(&self) -> bool {
        matches!(self.role, Role::Leader | Role::Stopping)
    }

    pub(crate) fn runs_jobs(&self) -> bool {
        matches!(self.role, Role::Leader | Role::Shadow)
    }

    /// While a watch is behind, only drains go on.
    pub(crate) fn may_act(&self) -> bool {
        self.runs_jobs() && self.watches.are_synced()
    }

    /// Whether a snapshot would show all the capacity that exists or has been asked for.
    pub(crate) fn may_plan(&self) -> bool {
        self.watches.are_synced()
            && self.classes.have_catalogs()
            && self.are_pools_current
            && self.new_claims.is_empty()
    }

    /// Whether it is known which nodes to hold. A hold must begin before any pod can bind, so a new leader plans first.
    pub(crate) fn knows_holds(&self) -> bool {
        self.has_planned || self.leading_since + FIRST_PLAN_WAIT <= self.now
    }

    pub(crate) fn inputs(&self) -> Inputs {
        self.options.planning.inputs(self.now)
    }

    /// `None` until the job has answered `Step::NeedsSnapshot`.
    pub(crate) fn plan_input(&self) -> Option<PlanInput> {
        self.is_snapshot_current.then(|| PlanInput { snapshot: self.last_snapshot.clone(), inputs: self.inputs() })
    }

    /// A claim that exists, or is being created.
    pub(crate) fn claim(&self, name: &str) -> Option<&Arc<NodeClaim>> {
        self.index.claim(name).or_else(|| self.new_claims.get(name))
    }

    pub(crate) fn node_of_claim(&self, claim: &str) -> Option<&Arc<NodeRecord>> {
        self.index.node_of(self.index.claim(claim)?)
    }

    pub(crate) fn claim_of_node(&self, node: &str) -> Option<&Arc<NodeClaim>> {
        self.index.claim_of(self.index.node(node)?)
    }

    /// The node's claim, also once the node has gone and the index no longer joins them.
    pub(crate) fn owner_of(&self, node: &NodeRecord) -> Option<&Arc<NodeClaim>> {
        let mut owners = node.owners.iter().filter_map(|owner| self.index.claim(&owner.name));
        self.index.claim_of(node).or_else(|| owners.find(|claim| provider_id(claim) == node.provider_id.as_deref()))
    }

    /// Whether the node is or was one of our claims'.
    pub(crate) fn manages(&self, node: &NodeRecord) -> bool {
        self.index.claim_of(node).is_some() || node.labels.contains_key(self.provider.class_label.as_str())
    }

    pub(crate) fn is_claim_leaving(&self, claim: &NodeClaim) -> bool {
        is_deleting(claim) || self.leaving.contains(name_of(claim))
    }

    pub(crate) fn is_node_leaving(&self, name: &str) -> bool {
        self.index.node(name).is_some_and(|node| node.deleted.is_some())
            || self.claim_of_node(name).is_some_and(|claim| self.is_claim_leaving(claim))
    }

    /// A consistent read of the pods on these nodes.
    pub(crate) fn pod_read_command(&self, nodes: &[Text]) -> Command {
        let by_uid = |record: &Arc<PodRecord>| (record.pod.uid.clone(), record.clone());
        let list =
            |node: &Text| PodList { node: Some(node.clone()), known: self.index.pods_on(node).map(by_uid).collect() };
        // Some API servers scan every pod to answer for one node, so a large share of the nodes is read in one list.
        Command::ReadPods(if nodes.len() > FEW_NODES && nodes.len() * 4 >= self.index.nodes().count() {
            let bound = self.index.pods().filter(|record| record.node.is_some());
            vec![PodList { node: None, known: bound.map(by_uid).collect() }]
        } else {
            nodes.iter().map(list).collect()
        })
    }
}
