//! What all parts of the provider share.

use std::sync::Arc;

use joiner_controller::{EventReason, Host, Options};
use joiner_crds::{EC2NodeClass, NodeClaim, NodePool};
use kube::{Resource, ResourceExt};

use crate::api::Clients;
use crate::class::{Parameters, PlacementGroups, Profiles, Reservations};
use crate::cluster::Cluster;
use crate::instances::Instances;
use crate::launch::{Attempts, Subnets, Templates};
use crate::market::Catalogs;
use crate::settings::Settings;
use crate::shifts::Shifts;

pub(crate) struct Context {
    pub(crate) aws: Clients,
    pub(crate) host: Host,
    pub(crate) options: Options,
    pub(crate) settings: Settings,
    pub(crate) cluster: Cluster,
    pub(crate) catalogs: Catalogs,
    pub(crate) instances: Instances,
    pub(crate) attempts: Attempts,
    pub(crate) parameters: Parameters,
    pub(crate) placement_groups: PlacementGroups,
    pub(crate) profiles: Profiles,
    pub(crate) reservations: Reservations,
    pub(crate) shifts: Shifts,
    pub(crate) subnets: Subnets,
    pub(crate) templates: Templates,
}

impl Context {
    pub(crate) fn new(aws: Clients, host: Host, options: Options, settings: Settings, cluster: Cluster) -> Self {
        Self {
            catalogs: Catalogs::new(&aws.region),
            instances: Instances::new(&aws.ec2, &settings.cluster_name),
            attempts: Attempts::default(),
            parameters: Parameters::default(),
            placement_groups: PlacementGroups::default(),
            profiles: Profiles::default(),
            reservations: Reservations::default(),
            shifts: Shifts::default(),
            subnets: Subnets::default(),
            templates: Templates::default(),
            aws,
            host,
            options,
            settings,
            cluster,
        }
    }

    pub(crate) async fn claims_of(&self, class: &EC2NodeClass) -> Vec<Arc<NodeClaim>> {
        let (claims, name) = (self.host.claims().await, class.name_any());
        claims.into_iter().filter(|claim| claim.spec.node_class_ref.name == name).collect()
    }

    pub(crate) async fn pools_of(&self, class: &EC2NodeClass) -> Vec<Arc<NodePool>> {
        let (pools, name) = (self.host.pools().await, class.name_any());
        pools.into_iter().filter(|pool| pool.spec.template.spec.node_class_ref.name == name).collect()
    }

    /// For what concerns the whole cluster, which has no object of its own.
    pub(crate) async fn tell_pools(&self, reason: EventReason<'static>, message: String) {
        for pool in self.host.pools().await {
            self.host.publish(&pool.object_ref(&()), reason, &message).await;
        }
    }

    pub(crate) async fn warn_pools(&self, reason: &'static str, message: String) {
        self.tell_pools(EventReason::warning(reason).muted_minutes(15), message).await;
    }

    /// For a change that should not wait for the controller's next look.
    pub(crate) async fn refresh_catalogs(&self) {
        for class in self.catalogs.classes() {
            self.host.refresh_catalog(&class).await;
        }
    }
}
