//! When a claim can be launched, and from which catalogue.

use std::sync::Arc;

use joiner_crds::NodeClaim;
use joiner_model::{Catalog, SignedDuration};

use crate::deletions::failed_launch;
use crate::message::{Command, Step};
use crate::objects::{created, pool_of};
use crate::view::View;

/// A claim that is applied together with its class may reach us first.
const CLASS_LAG: SignedDuration = SignedDuration::from_secs(5);
const CATALOG_POLL: SignedDuration = SignedDuration::from_millis(500);

pub(super) fn reconcile(view: &View, claim: &Arc<NodeClaim>) -> Step {
    let (class_ref, pool, later) = (&claim.spec.node_class_ref, pool_of(claim), Step::At(view.now + CATALOG_POLL));
    if let Some(unready) = view.classes.unready(&class_ref.name) {
        let is_new = view.now < created(&**claim) + CLASS_LAG;
        return if is_new { later } else { failed_launch(claim, None, unready.message).into() };
    }
    let Some((class, plain)) = view.classes.get(&class_ref.name).zip(view.classes.marked_catalog(class_ref)) else {
        return later;
    };
    let is_of_class = view.index.pool(pool).is_some_and(|pool| pool.spec.template.spec.node_class_ref == *class_ref);
    let catalog = match is_of_class && view.index.overlays().next().is_some() {
        false => plain.clone(),
        // The index applies overlays as it takes a snapshot.
        true if !view.is_snapshot_current => return Step::NeedsSnapshot,
        true => with_free_reservations(view.index.catalog_of(pool).clone(), plain),
    };
    Command::Launch { claim: claim.clone(), class: class.clone(), catalog }.into()
}

/// A pool's catalogue counts a reserved slot as taken by the very claim that is to be launched.
fn with_free_reservations(mut overlaid: Arc<Catalog>, plain: &Catalog) -> Arc<Catalog> {
    for (at, instance_type) in plain.types.iter().enumerate() {
        for free in instance_type.offerings.iter().filter(|it| it.available && it.reservation.is_some()) {
            let offerings = Arc::make_mut(&mut overlaid).types.get_mut(at).into_iter().flat_map(|it| &mut it.offerings);
            offerings.filter(|it| it.labels == free.labels).for_each(|it| it.available = true);
        }
    }
    overlaid
}
