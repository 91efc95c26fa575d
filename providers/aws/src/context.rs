//! What all parts of the provider share.

use std::sync::Arc;

use joiner_aws_interface::Settings;
use joiner_cloud::{CloudError, EventReason, Host, NodeClass};
use joiner_controller::Options;
use joiner_crds::{EC2NodeClass, NodeClaim, NodePool};
use joiner_model::{Requirement, Requirements, keys};
use kube::api::{ApiResource, ListParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::json;

use crate::api::Clients;
use crate::catalogs::Catalogs;
use crate::cluster::Cluster;
use crate::instances::Instances;
use crate::kube_error;
use crate::placement_groups::PlacementGroups;
use crate::reservations::Reservations;
use crate::subnets::Subnets;
use crate::templates::Templates;
use crate::zonal_shifts::ZonalShifts;

pub(crate) struct Context {
    pub(crate) aws: Clients,
    pub(crate) host: Host,
    pub(crate) options: Options,
    pub(crate) settings: Settings,
    pub(crate) cluster: Cluster,
    pub(crate) catalogs: Catalogs,
    pub(crate) instances: Instances,
    pub(crate) placement_groups: PlacementGroups,
    pub(crate) reservations: Reservations,
    pub(crate) zonal_shifts: ZonalShifts,
    pub(crate) subnets: Subnets,
    pub(crate) templates: Templates,
}

/// What the pool asks of a node's labels, in its requirements and its own labels.
pub(crate) fn requirements_of(pool: &NodePool) -> Requirements {
    let template = &pool.spec.template;
    let parse = |it: &joiner_crds::Requirement| {
        let values = it.values().iter().map(String::as_str);
        Some((keys::modern(&it.key).to_owned(), Requirement::new(it.operator.as_str().parse().ok()?, values).ok()?))
    };
    let labels = template.labels().map(|(key, value)| (keys::modern(key).to_owned(), Requirement::one_of([&**value])));
    template.spec.requirements.iter().filter_map(parse).chain(labels).collect()
}

/// Classes are watched untyped, so that one that cannot be read fails alone.
pub(crate) fn parse_class(class: &NodeClass) -> Result<EC2NodeClass, CloudError> {
    serde_json::from_value(json!(class))
        .map_err(|error| CloudError::new("InvalidNodeClass", format!("EC2NodeClass {}: {error}", class.name_any())))
}

impl Context {
    pub(crate) fn new(aws: Clients, host: Host, options: Options, settings: Settings, cluster: Cluster) -> Self {
        Self {
            catalogs: Catalogs::new(&aws.region),
            instances: Instances::new(&aws.ec2, &settings.cluster_name),
            placement_groups: PlacementGroups::default(),
            reservations: Reservations::default(),
            zonal_shifts: ZonalShifts::default(),
            subnets: Subnets::default(),
            templates: Templates::default(),
            aws,
            host,
            options,
            settings,
            cluster,
        }
    }

    pub(crate) fn class_api(&self) -> Api<NodeClass> {
        Api::all_with(self.host.client(), &ApiResource::erase::<EC2NodeClass>(&()))
    }

    pub(crate) async fn classes(&self) -> Result<Vec<NodeClass>, CloudError> {
        Ok(self.class_api().list(&ListParams::default()).await.map_err(kube_error)?.items)
    }

    pub(crate) async fn claims_of(&self, class: &EC2NodeClass) -> Vec<Arc<NodeClaim>> {
        let (claims, name) = (self.host.claims().await, class.name_any());
        claims.into_iter().filter(|claim| claim.spec.node_class_ref.name == name).collect()
    }

    pub(crate) async fn pools_of(&self, class: &EC2NodeClass) -> Vec<Arc<NodePool>> {
        let (pools, name) = (self.host.pools().await, class.name_any());
        pools.into_iter().filter(|pool| pool.spec.template.spec.node_class_ref.name == name).collect()
    }

    /// Whether the class selects reservations, and one of its pools may launch into them.
    pub(crate) async fn launches_reserved(&self, class: &EC2NodeClass) -> bool {
        let allows_reserved = |pool: &Arc<NodePool>| {
            requirements_of(pool).get(keys::CAPACITY_TYPE).is_none_or(|it| it.matches(Some(keys::RESERVED)))
        };
        self.options.uses_reserved_capacity()
            && class.spec.capacity_reservation_selector_terms.as_ref().is_some_and(|terms| !terms.is_empty())
            && self.pools_of(class).await.iter().any(allows_reserved)
    }

    /// Publishes an event on every NodePool, for a problem of the whole cluster, which has no object of its own.
    pub(crate) async fn publish_on_pools(&self, reason: EventReason<'static>, message: String) {
        for pool in self.host.pools().await {
            self.host.publish(&pool.object_ref(&()), reason, &message).await;
        }
    }

    pub(crate) async fn warn_pools(&self, reason: &'static str, message: String) {
        self.publish_on_pools(EventReason::warning(reason).muted_minutes(15), message).await;
    }

    /// Has the controller ask for every catalogue again now, instead of at its next refresh.
    pub(crate) async fn refresh_catalogs(&self) {
        for class in self.catalogs.classes() {
            self.host.refresh_catalog(&class).await;
        }
    }
}
