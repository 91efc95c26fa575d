//! From a watch event to the index, and from there to the modules.

use joiner_model::Text;
use joiner_state::{Change, Kind, RawObject};
use kube::Resource;
use kube::runtime::watcher::Event;

use super::Driver;
use crate::cluster_metrics;
use crate::message::{Job, Source};
use crate::objects::{is_deleting, is_only_pod_activity, name_of, provider_id};
use crate::view::Role;

impl Driver {
    pub(crate) fn watch_event(&mut self, source: Source, event: Event<RawObject>) {
        match source {
            Source::Index(kind) => self.index_event(kind, event),
            Source::NodeClasses => self.view.classes.observe(&mut self.out, event),
            Source::VolumeAttachments => self.termination.observe_attachment(&self.view, &mut self.out, event),
        }
        self.route_signals();
    }

    fn index_event(&mut self, kind: Kind, event: Event<RawObject>) {
        let view = &mut self.view;
        if kind == Kind::ProvisioningRequest && matches!(event, Event::Apply(_) | Event::InitApply(_)) {
            view.watches.follow(Source::Index(Kind::PodTemplate), Kind::PodTemplate.api_resource());
        }
        let name = match &event {
            _ if !matches!(kind, Kind::NodeClaim | Kind::Node) => None,
            Event::Apply(raw) | Event::InitApply(raw) | Event::Delete(raw) => raw.meta().name.as_deref(),
            Event::Init => {
                view.unreadable.retain(|(other, _)| *other != kind);
                None
            }
            Event::InitDone => None,
        };
        let object = name.map(|name| (kind, Text::from(name)));
        match view.index.observe(kind, event) {
            Ok(changes) => {
                object.iter().for_each(|object| _ = view.unreadable.remove(object));
                self.route_changes(changes);
            }
            Err(error) => {
                view.unreadable.extend(object);
                tracing::error!(%error, "cannot read an object, and goes by its last good state");
            }
        }
    }

    pub(crate) fn route_changes(&mut self, changes: Vec<Change>) {
        for change in &changes {
            match self.view.role {
                Role::Standby | Role::Elected => self.provisioning.observe_on_standby(&self.view, change),
                Role::Shadow => self.shadow.launches.observe(&self.view, &mut self.out, change),
                Role::Leader | Role::Stopping => self.route_change(change),
            }
            self.route_signals();
        }
    }

    fn route_change(&mut self, change: &Change) {
        if let Change::Claim(its) = change
            && let Some(claim) = its.latest().filter(|_| is_only_pod_activity(its))
        {
            // The other modules have heard of the pods themselves.
            cluster_metrics::observe(&self.view, &mut self.out, change);
            return self.disruption.observe_pod_activity(&self.view, &mut self.out, claim);
        }
        self.wake_claim_and_node(change);
        if let Change::Claim(change) = change {
            self.view.new_claims.observe(change);
            change
                .old
                .iter()
                .filter(|_| change.new.is_none())
                .for_each(|it| _ = self.view.leaving.remove(name_of(&**it)));
        }
        let Self { view, out, .. } = self;
        cluster_metrics::observe(view, out, change);
        self.steering.observe(view, out, change);
        self.provisioning.observe(view, out, &self.steering.nominations, change);
        self.gangs.observe(view, out, change);
        self.lifecycle.observe(view, out, change);
        self.pools.observe(view, out, change);
        self.history.observe(view, out, change, |claim| self.disruption.move_of(claim));
        self.termination.observe(view, out, change);
        self.disruption.observe(view, out, change);
        self.rolling.observe(out, change);
        self.scale_downs.observe(view, out, change);
    }

    /// A claim and its node are both reconciled when either changes.
    fn wake_claim_and_node(&mut self, change: &Change) {
        let Self { view, out, .. } = self;
        let (claim, node) = match change {
            Change::Claim(change) => {
                let Some(claim) = change.latest() else { return };
                if change.became(is_deleting) {
                    out.restart(Job::Claim(name_of(&**claim).into()));
                }
                (Some(claim), provider_id(claim).and_then(|id| view.index.nodes_with_provider_id(id).next()))
            }
            Change::Node(change) => (change.latest().and_then(|node| view.owner_of(node)), change.latest()),
            _ => return,
        };
        claim.into_iter().for_each(|claim| out.wake(Job::Claim(name_of(&**claim).into())));
        node.into_iter().for_each(|node| out.wake(Job::Node(node.name.clone())));
    }
}
