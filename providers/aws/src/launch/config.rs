//! What the launch templates of a claim share, and how they differ.

use std::collections::BTreeMap;

use joiner_aws_model::keys::{
    CLASS_HASH, CLASS_HASH_VERSION, DEDICATED, EFA, INSTANCE_PROFILE, PLACEMENT_GROUP_ID, PLACEMENT_GROUP_PARTITION,
    TENANCY,
};
use joiner_aws_model::{HASH_VERSION, ami, class_hash, user_data};
use joiner_cloud::{CloudError, Offer};
use joiner_crds::{EC2NodeClass, NodeClaim};
use joiner_model::{Quantity, keys};
use kube::ResourceExt;
use serde::Serialize;

use super::choice::label;
use crate::context::Context;
use crate::digest;
use crate::reservations::ReservationKind;
use crate::tags::{self, Tags};
use crate::templates::PREFIX;

const ENCLAVE_SLOTS: &str = "eks.amazonaws.com/nip-slots";

/// What all templates of one launch share.
pub(crate) struct LaunchConfig<'a> {
    pub(super) class: &'a EC2NodeClass,
    pub(super) claim: &'a NodeClaim,
    pub(crate) tags: Tags,
    cluster: user_data::Cluster,
    pub(super) security_groups: Vec<String>,
    pub(super) profile: Option<String>,
    open_reservations: OpenReservations,
    /// The secret regions refuse the option.
    pub(super) has_ipv6_metadata: bool,
}

/// The open reservations that an unreserved launch must stay out of, because plans count on their free slots. EC2
/// goes on filling all others, which are billed whether they are used or not.
pub(super) enum OpenReservations {
    /// The class's pools launch into the reservations that it selects, and into no others.
    All,
    /// Those of these types and zones, which the pools of other classes launch into.
    Of(Vec<(String, String)>),
}

/// What differs between a launch's templates.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Variant {
    pub(super) image: String,
    pub(super) capacity_type: String,
    pub(super) max_pods: i64,
    /// The EFA interfaces that the claim's request adds.
    pub(super) efas: i32,
    pub(super) reservation: Option<(String, ReservationKind)>,
    pub(super) avoids_open_reservations: bool,
    pub(super) is_dedicated: bool,
    pub(super) placement_group: Option<String>,
    pub(super) partition: Option<i32>,
}

impl<'a> LaunchConfig<'a> {
    pub(crate) async fn new(
        context: &Context,
        class: &'a EC2NodeClass,
        claim: &'a NodeClaim,
    ) -> Result<Self, CloudError> {
        let cluster = context.cluster.for_nodes(class.spec.family()).await?;
        let open_reservations = match context.launches_reserved(class).await {
            true => OpenReservations::All,
            false => OpenReservations::Of(context.reservations.planned_on()),
        };
        Ok(Self::of(cluster, class, claim, open_reservations, &context.aws.region))
    }

    pub(super) fn of(
        cluster: user_data::Cluster,
        class: &'a EC2NodeClass,
        claim: &'a NodeClaim,
        open_reservations: OpenReservations,
        region: &str,
    ) -> Self {
        let pool = claim.labels().get(keys::NODE_POOL).map_or("", String::as_str);
        Self {
            tags: tags::enforced(&cluster.name, class, (keys::NODE_POOL, pool)),
            security_groups: class.status.iter().flat_map(|it| &it.security_groups).map(|it| it.id.clone()).collect(),
            profile: class.status.as_ref().and_then(|status| status.instance_profile.clone()),
            has_ipv6_metadata: !region.starts_with("us-iso"),
            cluster,
            class,
            claim,
            open_reservations,
        }
    }

    /// What the claim records of the class that it was launched with.
    pub(super) fn annotations(&self) -> BTreeMap<String, String> {
        let hash = class_hash(&self.class.spec, &self.cluster.ca_bundle);
        let profile = self.profile.clone().map(|name| (INSTANCE_PROFILE.into(), name));
        [(CLASS_HASH.into(), hash), (CLASS_HASH_VERSION.into(), HASH_VERSION.into())]
            .into_iter()
            .chain(profile)
            .collect()
    }

    fn requests(&self, resource: &str) -> bool {
        let request = self.claim.spec.requests().and_then(|requests| requests.get(resource));
        request.and_then(|it| it.to_string().parse::<Quantity>().ok()).is_some_and(|it| it.amount_of(resource) > 0)
    }

    /// Whether the node gets the EFA devices that its type is listed with.
    pub(super) fn attaches_efa(&self) -> bool {
        self.lists_interfaces() || self.requests(EFA)
    }

    pub(super) fn is_ipv6(&self) -> bool {
        self.cluster.dns_ip.is_some_and(|ip| ip.is_ipv6())
    }

    pub(super) fn needs_enclaves(&self) -> bool {
        self.requests(ENCLAVE_SLOTS)
    }

    pub(super) fn lists_interfaces(&self) -> bool {
        self.class.spec.network_interfaces.as_ref().is_some_and(|listed| !listed.is_empty())
    }

    /// `None` if no image suits the type.
    pub(super) fn variant(&self, offer: &Offer) -> Option<Variant> {
        let capacity = &offer.instance_type.capacity;
        let kind = ReservationKind::of(|key| label(offer, key));
        Some(Variant {
            image: ami::for_type(&self.class.status.as_ref()?.amis, &offer.instance_type.labels)?.id.clone(),
            capacity_type: label(offer, keys::CAPACITY_TYPE).into(),
            max_pods: capacity.get(keys::PODS),
            efas: if self.requests(EFA) && !self.lists_interfaces() { capacity.get(EFA).try_into().ok()? } else { 0 },
            reservation: offer.offering.reservation.as_ref().map(|it| (it.id.to_string(), kind)),
            avoids_open_reservations: match &self.open_reservations {
                OpenReservations::All => true,
                OpenReservations::Of(pairs) => pairs
                    .iter()
                    .any(|(name, zone)| **name == *offer.instance_type.name && zone == label(offer, keys::ZONE)),
            },
            is_dedicated: label(offer, TENANCY) == DEDICATED,
            placement_group: offer.offering.labels.get(PLACEMENT_GROUP_ID).map(ToString::to_string),
            partition: label(offer, PLACEMENT_GROUP_PARTITION).parse().ok(),
        })
    }

    pub(crate) fn user_data(&self, capacity_type: &str, max_pods: i64) -> Result<String, CloudError> {
        let (mut labels, spec) = (self.claim.labels().clone(), &self.claim.spec);
        labels.insert(keys::CAPACITY_TYPE.into(), capacity_type.into());
        let taints = spec.taints.iter().chain(&spec.startup_taints).flatten().cloned().collect();
        user_data::render(self.class, &self.cluster, &user_data::Node { labels, taints, max_pods }).map_err(|error| {
            let is_too_large = matches!(error, user_data::Error::TooLarge(_));
            CloudError::new(if is_too_large { "UserDataSizeLimitExceeded" } else { "InvalidUserData" }, error)
        })
    }

    /// Equal only for equal content. The version is part of it, since another may build a template differently.
    pub(super) fn name(&self, variant: &Variant, user_data: &str) -> String {
        let flags = (self.is_ipv6(), self.needs_enclaves(), env!("CARGO_PKG_VERSION"));
        let content = (&self.class.spec, &self.tags, &self.security_groups, &self.profile, flags, variant, user_data);
        format!("{PREFIX}{}", digest(&content))
    }
}
