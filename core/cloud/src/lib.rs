//! What the controller needs of a cloud.
//!
//! The controller watches the provider's node classes and owns every NodeClaim and Node. A [`Provider`] says what is
//! for sale, and launches, finds and deletes instances. Through its [`Host`] it reads claims and pools, publishes
//! events and reports interruptions.
//!
//! Each call has a deadline, and any may be repeated after a crash. A standby calls only [`Provider::warm`].
//! Shadow mode adds [`Provider::catalog`], [`Provider::drift`] and [`Provider::refresh`], so those four must change
//! nothing.

mod error;
mod event;
mod host;
mod instance;
mod interruption;
mod launch;
mod runtime;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use error::{CloudError, LaunchError, Shortage};
pub use event::EventReason;
pub use host::{Controller, Host, Request};
pub use instance::{Deletion, Instance};
pub use interruption::{Interruption, Urgency};
use joiner_crds::NodeClaim;
pub use joiner_model::RepairPolicy;
use joiner_model::{Catalog, Text};
use kube::core::ApiResource;
pub use launch::{Launch, Offer};
pub use runtime::Runtime;

/// A node class as the API server holds it. Its `Ready` condition says whether its pools may launch.
pub type NodeClass = kube::core::DynamicObject;

#[async_trait::async_trait]
pub trait Provider: Send + Sync + 'static {
    /// The value of the `provider` label on metrics.
    fn name(&self) -> &'static str;

    /// The kind of its node classes. Pools and claims that name another kind are left alone.
    fn class_resource(&self) -> ApiResource;

    /// The domain of its labels. In it, pools and pods may use only [`Self::well_known_labels`].
    fn label_domain(&self) -> &str;

    /// The keys of the labels that it puts on nodes.
    fn well_known_labels(&self) -> BTreeSet<Text>;

    /// Those of them that the NodeClaim CRD of some supported Karpenter refuses as a requirement's key.
    fn newer_labels(&self) -> &'static [&'static str] {
        &[]
    }

    /// A label, as key and value, of offerings that cost more than their price says. They are no fallback: while an
    /// offering has run out, so has the one that differs from it only in having this label.
    fn premium_label(&self) -> Option<(&'static str, &'static str)> {
        None
    }

    /// The node conditions that a new instance would cure.
    fn repair_policies(&self) -> Vec<RepairPolicy>;

    /// What nodes of the class can be. Asked when the class changes, after a launch or deletion that touched a
    /// reservation, and every minute. Returning the same `Arc` says that nothing changed.
    async fn catalog(&self, class: &NodeClass) -> Result<Arc<Catalog>, CloudError>;

    /// Launches the claim's instance. A second call for the same claim UID, even from another process, must return the
    /// first one's instance.
    async fn launch(&self, launch: Launch<'_>) -> Result<Instance, LaunchError>;

    /// The claim's instance, if it has one. The claim may lack its provider ID, if the reply to its launch was lost.
    async fn get(&self, claim: &NodeClaim) -> Result<Option<Instance>, CloudError>;

    /// Every instance launched for this cluster's claims, and no other. Those that no claim owns get deleted, and so
    /// do claims whose instance neither this nor [`Self::get`] finds. A partial listing must be an error. Only
    /// `provider_id`, `claim` and `launched` are read.
    async fn list(&self) -> Result<Vec<Instance>, CloudError>;

    /// Asks for an instance to be terminated. Repeated until the answer is [`Deletion::Gone`].
    async fn delete(&self, provider_id: &str) -> Result<Deletion, CloudError>;

    /// The reason for the `Drifted` condition, if the instance is no longer what its class would launch.
    async fn drift(&self, claim: &NodeClaim, class: &NodeClass) -> Result<Option<String>, CloudError>;

    /// The provider's own work, such as keeping its classes' status. Started once this process leads, and dropped
    /// when it stops.
    async fn lead(&self);

    /// The provider's own reading. It runs beside [`Self::lead`], and in shadow mode.
    async fn refresh(&self) {}

    /// Reading that a new leader should not have to wait for, such as prices. It runs on every replica.
    async fn warm(&self) {}
}
