//! All that the controller knows.

use std::collections::HashSet;
use std::sync::Arc;

use joiner_crds::NodeClaim;
use joiner_model::{Inputs, Snapshot, Text, Timestamp};
use joiner_state::{Change, ClaimExtras, Context, Index, Kind, NodeRecord, RawObject, Settings, Source};
use kube::Resource;
use kube::runtime::watcher::Event;

use crate::client::watch::Watches;
use crate::events::Events;
use crate::link::Link;
use crate::objects::{class_label, name_of, provider_id};
use crate::queue::{Key, Queue};
use crate::{
    Options, classes, disruption, gangs, lifecycle, metrics, pools, provisioning, shadow, steering, termination,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Standby,
    /// It has the lease, and waits for the watches.
    Elected,
    Leader,
    /// It plans, and only reports.
    Shadow,
    /// It led, and starts no more operations.
    Stopping,
}

pub(crate) struct State {
    /// The time of the driver's current turn.
    pub(crate) now: Timestamp,
    pub(crate) role: Role,
    pub(crate) options: Options,
    pub(crate) link: Link,
    pub(crate) queue: Queue,
    pub(crate) events: Events,
    pub(crate) watches: Watches,
    pub(crate) index: Index,
    /// The names of the claims and nodes whose latest state could not be read.
    pub(crate) unreadable: HashSet<(Kind, Text)>,
    /// The key of the label that names a claim's or node's class.
    pub(crate) class_label: String,
    /// What snapshots take from us. [`Self::extras`] edits it.
    pub(crate) context: Context,
    /// Grows with each change that may change a plan.
    pub(crate) revision: u64,
    pub(crate) last_snapshot: Arc<Snapshot>,

    pub(crate) classes: classes::Classes,
    pub(crate) pools: pools::Pools,
    pub(crate) provisioning: provisioning::Provisioning,
    pub(crate) lifecycle: lifecycle::Lifecycle,
    pub(crate) steering: steering::Steering,
    pub(crate) gangs: gangs::Gangs,
    pub(crate) disruption: disruption::Disruption,
    pub(crate) termination: termination::Termination,
    pub(crate) shadow: shadow::Shadow,
}

impl State {
    /// Also starts the watches.
    pub(crate) fn new(options: Options, link: Link) -> Self {
        let class = link.cloud.provider.class_resource();
        let mut state = Self {
            class_label: class_label(&class),
            now: Timestamp::now(),
            role: Role::Standby,
            index: Index::new(settings(&options, &link)),
            events: Events::start((!options.dry_run).then(|| link.api.clone())),
            watches: Watches::new(link.clone()),
            options,
            link,
            unreadable: HashSet::new(),
            queue: Queue::default(),
            context: Context::default(),
            revision: 0,
            last_snapshot: Arc::default(),
            classes: Default::default(),
            pools: Default::default(),
            provisioning: Default::default(),
            lifecycle: Default::default(),
            steering: Default::default(),
            gangs: Default::default(),
            disruption: Default::default(),
            termination: Default::default(),
            shadow: Default::default(),
        };
        let settings = state.index.settings();
        // Without buffers, templates matter only once there is a ProvisioningRequest.
        let can_wait = |kind| kind == Kind::PodTemplate && !settings.gates.capacity_buffer;
        let kinds: Vec<_> = Kind::ALL.iter().filter(|kind| kind.is_needed(settings) && !can_wait(**kind)).collect();
        kinds.into_iter().for_each(|kind| state.follow(*kind));
        state.watches.follow(class, false, classes::observe);
        termination::watch(&mut state);
        state
    }

    fn follow(&mut self, kind: Kind) {
        self.watches.follow(kind.api_resource(), kind.is_optional(), move |state, event| state.observe(kind, event));
    }

    pub(crate) fn observe(&mut self, kind: Kind, event: Event<RawObject>) {
        if kind == Kind::ProvisioningRequest && matches!(event, Event::Apply(_) | Event::InitApply(_)) {
            self.follow(Kind::PodTemplate);
        }
        let machine = match &event {
            _ if !matches!(kind, Kind::NodeClaim | Kind::Node) => None,
            Event::Apply(raw) | Event::InitApply(raw) | Event::Delete(raw) => raw.meta().name.as_deref(),
            Event::Init => {
                self.unreadable.retain(|(other, _)| *other != kind);
                None
            }
            Event::InitDone => None,
        };
        let machine = machine.map(|name| (kind, Text::from(name)));
        match self.index.observe(kind, event) {
            Ok(changes) => {
                machine.iter().for_each(|machine| _ = self.unreadable.remove(machine));
                self.absorb(changes);
            }
            Err(error) => {
                self.unreadable.extend(machine);
                tracing::error!(%error, "cannot read an object, and goes by its last good state");
            }
        }
    }

    pub(crate) fn is_leading(&self) -> bool {
        matches!(self.role, Role::Leader | Role::Stopping)
    }

    /// Whether keys are reconciled. While a watch is behind, only those of drains are.
    pub(crate) fn is_at_work(&self) -> bool {
        matches!(self.role, Role::Leader | Role::Shadow)
    }

    pub(crate) fn may_act(&self) -> bool {
        self.is_at_work() && self.watches.are_synced()
    }

    /// Whether a snapshot would show all the capacity that exists or has been asked for. Plan on no other.
    pub(crate) fn is_settled(&self) -> bool {
        self.watches.are_synced()
            && self.classes.are_described()
            && self.pools.are_current()
            && !self.provisioning.is_creating_any()
    }

    /// Whether the node is or was one of our claims'.
    pub(crate) fn manages(&self, node: &NodeRecord) -> bool {
        self.index.claim_of(node).is_some() || node.labels.contains_key(self.class_label.as_str())
    }

    /// Tells every module what changed in the index.
    pub(crate) fn absorb(&mut self, changes: Vec<Change>) {
        if self.role == Role::Shadow {
            changes.iter().for_each(|change| shadow::observe(self, change));
        }
        if matches!(self.role, Role::Standby | Role::Elected) {
            changes.iter().for_each(|change| provisioning::observe_on_standby(self, change));
        }
        if !self.is_leading() {
            return;
        }
        for change in changes {
            self.revision += 1;
            self.wake_owners(&change);
            metrics::observe(self, &change);
            steering::observe(self, &change);
            provisioning::observe(self, &change);
            gangs::observe(self, &change);
            lifecycle::observe(self, &change);
            pools::observe(self, &change);
            termination::observe(self, &change);
            disruption::observe(self, &change);
        }
    }

    /// A claim and its node are each reconciled when either changes.
    fn wake_owners(&mut self, change: &Change) {
        let (claim, node) = match change {
            Change::Claim(change) => {
                let Some(claim) = change.latest() else { return };
                if change.new.is_none() {
                    self.context.claims.remove(name_of(&**claim));
                } else if change.became(|claim| claim.metadata.deletion_timestamp.is_some()) {
                    self.queue.wake_afresh(Key::Claim(name_of(&**claim).into()));
                }
                (Some(claim), provider_id(claim).and_then(|id| self.index.nodes_with_provider_id(id).next()))
            }
            Change::Node(change) => (change.latest().and_then(|node| self.owner_of(node)), change.latest()),
            _ => return,
        };
        let keys = [claim.map(|it| Key::Claim(name_of(&**it).into())), node.map(|it| Key::Node(it.name.clone()))];
        keys.into_iter().flatten().for_each(|key| self.queue.wake(key));
    }

    /// The node's claim, also once the node has gone and the index no longer joins them.
    pub(crate) fn owner_of(&self, node: &NodeRecord) -> Option<&Arc<NodeClaim>> {
        let mut owners = node.owners.iter().filter_map(|owner| self.index.claim(&owner.name));
        self.index.claim_of(node).or_else(|| owners.find(|claim| provider_id(claim) == node.provider_id.as_deref()))
    }

    /// What snapshots are to know of a claim besides its object. Forgotten when the claim goes.
    pub(crate) fn extras(&mut self, claim: &str) -> &mut ClaimExtras {
        self.context.claims.entry(claim.into()).or_default()
    }

    pub(crate) fn snapshot(&mut self) -> (Arc<Snapshot>, Inputs) {
        self.refresh();
        (self.last_snapshot.clone(), self.options.planning.inputs(self.now))
    }

    /// Brings up to date what the index answers as of its last snapshot, such as usage and overlaid catalogues.
    pub(crate) fn refresh(&mut self) {
        classes::fill_context(self);
        steering::fill_context(self);
        let mut snapshot = self.index.snapshot(self.now, &self.context);
        pools::amend(self, &mut snapshot);
        gangs::amend(self, &mut snapshot);
        steering::keep_vacant_places(self, &mut snapshot);
        self.last_snapshot = Arc::new(snapshot);
    }
}

fn settings(options: &Options, link: &Link) -> Settings {
    let provider = &link.cloud.provider;
    let class = provider.class_resource();
    Settings {
        source: Source::Watch,
        class_kinds: vec![(class.group.into(), class.kind.into())],
        label_domains: vec![provider.label_domain().into()],
        well_known: provider.well_known_labels(),
        repair_policies: provider.repair_policies(),
        ..options.planning.settings()
    }
}
