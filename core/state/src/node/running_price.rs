//! What a node that has launched costs. An offering's price allows for a dearer spot pool and for all the CPU credits
//! that pods could need. A running node pays for its own pool, and for the CPU that its pods request.

use joiner_model::{CpuCredits, Node, Price, Stage, keys};

use super::view::ViewInputs;
use crate::node_pair::NodePair;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct RunningPrice {
    /// Without CPU credits.
    fixed: Option<Price>,
    credits: Option<CpuCredits>,
}

impl RunningPrice {
    /// `view` has its offering's price.
    pub(super) fn new(inputs: ViewInputs<'_>, pair: NodePair<'_>, view: &Node) -> Self {
        let launched = view.price.filter(|_| view.stage > Stage::Requested);
        launched
            .and_then(|price| Self::corrected(inputs, pair, view, price))
            .unwrap_or(Self { fixed: view.price, credits: None })
    }

    fn corrected(inputs: ViewInputs<'_>, pair: NodePair<'_>, view: &Node, price: Price) -> Option<Self> {
        // Most nodes need no correction, and this test is far quicker than finding the offering.
        let (name, capacity_type) = (view.label(keys::INSTANCE_TYPE)?, keys::capacity_type_of(&view.labels));
        let mut listed = inputs.catalogs.bases().filter_map(|base| base.instance_type(name));
        if capacity_type != keys::SPOT && listed.all(|it| it.cpu_credits.is_none()) {
            return None;
        }
        let mut labels = view.labels.clone();
        keys::insert_capacity_type(&mut labels);
        let (instance_type, offering) = match pair.claim {
            Some(claim) => inputs.catalog(claim)?.offering_of(&labels)?,
            None => inputs.catalogs.bases().find_map(|base| base.catalog.offering_of(&labels))?,
        };
        let planned_credits = instance_type.planned_credits(offering);
        let credits = instance_type.cpu_credits.filter(|_| !planned_credits.is_zero());
        // The premium is known only if the view has this offering's price.
        let premium = if offering.price == price { offering.spot_premium } else { Price::ZERO };
        Some(Self { fixed: Some(price - premium - planned_credits), credits })
    }

    pub(super) fn set_on(&self, node: Node) -> Node {
        let credits = self.credits.map(|credits| {
            let expected = node.expected.iter().map(|pod| pod.shape.requests.get(keys::CPU));
            credits.price(expected.fold(node.pods.requested().get(keys::CPU), i64::saturating_add))
        });
        let cpu_credits = credits.unwrap_or_default();
        Node { price: self.fixed.map(|fixed| fixed + cpu_credits), cpu_credits, ..node }
    }
}
