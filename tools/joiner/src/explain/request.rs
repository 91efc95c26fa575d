//! What a ProvisioningRequest would be told.

use joiner_model::{GangOutcome, GangRefusal, Plan, Refusal, Supply, Unschedulable};

use super::{Explanation, objects, subject};
use crate::kind;
use crate::words::{count, new_node};

pub(super) fn explain(plan: &Plan, GangOutcome { gang, result }: &GangOutcome) -> Explanation {
    let (object, pods) = (&gang.object, count(gang.root.virtual_count() as usize, "pod"));
    let subject = subject(&object.kind, &object.namespace, &object.name);
    let mut it = Explanation { subject, objects: vec![object.to_string()], ..Explanation::default() };
    match result {
        Ok(places) => {
            (it.outcome, it.reason) = match places.claims.len() {
                _ if gang.supply == Supply::Booked => ("Booked", format!("is provisioned, and still awaits {pods}")),
                0 => ("Place", format!("needs no new node: there is room for its {pods}")),
                new => ("Launch", format!("would get {} for its {pods}", count(new, "new node"))),
            };
            let new = plan.claims.iter().filter(|claim| places.claims.contains(&claim.name)).map(new_node);
            let nodes = new.chain(places.nodes.iter().map(|node| format!("node {node}")));
            let domains = places.domains.values().flatten().map(|(key, value)| format!("Its {key} is {value}."));
            it.details = domains.chain(nodes.map(|node| format!("It has room on {node}."))).collect();
        }
        Err(why) => {
            (it.outcome, it.kind) = ("Refused", Some(kind::of_gang_refusal(why)));
            it.reason = format!("gets nothing: it {why}");
            if let GangRefusal::NoRoom { why: Unschedulable::Refused(pools), .. } = &**why {
                it.objects.extend(Refusal::most_relevant_first(pools).first().map(|(pool, _)| objects::pool(pool)));
            }
        }
    }
    it
}
