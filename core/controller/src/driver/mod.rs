//! The one place that knows every module. It owns them, hands each its inputs, and routes what it returns.
//!
//! Nothing here waits or does I/O, apart from the loop in `run`. `changes` routes changes to the index, `jobs` the jobs
//! that are due, `signals` the signals, and `requests` the questions of other tasks.

mod changes;
#[cfg(test)]
pub(crate) mod fixture;
mod jobs;
mod requests;
mod run;
mod signals;

use std::sync::Arc;

use fastrand::Rng;
use joiner_model::Timestamp;
use joiner_state::{Context, Index, Kind, Settings};
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::core::ApiResource;
pub(crate) use run::{run, until_stuck};

use crate::disruption::Disruption;
use crate::events::Recorder;
use crate::gangs::Gangs;
use crate::history::History;
use crate::lifecycle::Lifecycle;
use crate::message::{Job, Source};
use crate::objects::name_of;
use crate::options::Options;
use crate::outbox::Outbox;
use crate::pools::Pools;
use crate::provider_info::ProviderInfo;
use crate::provisioning::Provisioning;
use crate::queue::Queue;
use crate::rolling::Rolling;
use crate::scale_downs::ScaleDowns;
use crate::shadow::Shadow;
use crate::steering::Steering;
use crate::termination::Termination;
use crate::trend::Trend;
use crate::view::{Role, View};

pub(crate) struct Driver {
    pub(crate) view: View,
    pub(crate) out: Outbox,
    queue: Queue,

    pools: Pools,
    provisioning: Provisioning,
    pub(crate) lifecycle: Lifecycle,
    pub(crate) steering: Steering,
    pub(crate) gangs: Gangs,
    pub(crate) disruption: Disruption,
    pub(crate) termination: Termination,
    pub(crate) rolling: Rolling,
    scale_downs: ScaleDowns,
    trend: Trend,
    history: History,
    shadow: Shadow,
}

impl Driver {
    pub(crate) fn new(
        options: Options,
        provider: ProviderInfo,
        settings: Settings,
        recorder: Recorder,
        rng: Rng,
    ) -> Self {
        let mut view = View {
            now: Timestamp::UNIX_EPOCH,
            role: Role::Standby,
            leading_since: Timestamp::UNIX_EPOCH,
            options,
            provider,
            watches: Default::default(),
            index: Index::new(settings),
            unreadable: Default::default(),
            classes: Default::default(),
            new_claims: Default::default(),
            leaving: Default::default(),
            last_snapshot: Arc::default(),
            is_snapshot_current: false,
            are_pools_current: true,
            has_planned: false,
        };
        let settings = view.index.settings();
        // Without buffers, PodTemplates matter only once there is a ProvisioningRequest.
        let can_wait = |kind| kind == Kind::PodTemplate && !settings.gates.capacity_buffer;
        for &kind in Kind::ALL.iter().filter(|kind| kind.is_needed(settings) && !can_wait(**kind)) {
            view.watches.follow(Source::Index(kind), kind.api_resource());
        }
        view.watches.follow(Source::NodeClasses, view.provider.class.clone());
        view.watches.follow(Source::VolumeAttachments, ApiResource::erase::<VolumeAttachment>(&()));
        Self {
            view,
            out: Outbox { signals: Default::default(), recorder, rng },
            queue: Default::default(),
            pools: Default::default(),
            provisioning: Default::default(),
            lifecycle: Default::default(),
            steering: Default::default(),
            gangs: Default::default(),
            disruption: Default::default(),
            termination: Default::default(),
            rolling: Default::default(),
            scale_downs: Default::default(),
            trend: Default::default(),
            history: Default::default(),
            shadow: Default::default(),
        }
    }

    pub(crate) fn set_time(&mut self, now: Timestamp) {
        self.view.now = now;
        self.queue.set_time(now);
        self.out.recorder.set_time(now);
        self.view.watches.set_time(now);
    }

    /// A leader starts from the objects alone: it reconciles each, and rebuilds what it needs to remember.
    pub(crate) fn take_over(&mut self) {
        let Self { view, out, .. } = self;
        view.classes.names().for_each(|name| out.wake(Job::Class(name)));
        if view.options.dry_run {
            view.role = Role::Shadow;
            self.shadow.start(view, out);
            tracing::info!("synced; this is a dry run, so nothing will be changed");
        } else {
            (view.role, view.leading_since) = (Role::Leader, view.now);
            view.index.claims().for_each(|claim| out.wake(Job::Claim(name_of(&**claim).into())));
            view.index.nodes().for_each(|node| out.wake(Job::Node(node.name.clone())));
            out.wake(Job::CollectGarbage);
            self.provisioning.take_over(view, out);
            self.pools.recheck_all(view, out);
            self.steering.take_over(view, out);
            self.gangs.take_over(view, out);
            self.disruption.take_over(view, out);
            self.rolling.take_over(view, out);
            self.scale_downs.take_over(view);
            self.history.take_over(view, out);
            tracing::info!("synced, and leading");
        }
        self.route_signals();
    }

    /// Gathers what each module remembers, and has the index make a snapshot of the objects and that.
    pub(crate) fn take_snapshot(&mut self) {
        let (view, mut context) = (&mut self.view, Context::default());
        view.classes.update(view.now, &view.provider, view.index.settings());
        view.classes.fill(&mut context);
        if view.role == Role::Shadow {
            self.shadow.fill(view, &mut context);
        } else {
            view.leaving.iter().for_each(|claim| context.claim(claim).leaving = true);
            view.new_claims.fill(&mut context);
            self.pools.fill(view, &mut context);
            self.steering.fill(view, &mut context);
            self.gangs.fill(&mut context);
            self.disruption.fill(&mut context);
            self.rolling.fill(view, &mut context);
        }
        (context.trend, context.recent_trend) = (self.trend.per_hour(view.now), self.trend.steepest_lately(view.now));
        view.last_snapshot = Arc::new(view.index.snapshot(view.now, &context));
        self.trend.sample(view.now, &view.last_snapshot);
    }
}
