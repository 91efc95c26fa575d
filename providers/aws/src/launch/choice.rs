//! Which of the offerings that meet a claim go into its fleet.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use joiner_aws_model::keys::{DEDICATED, PLACEMENT_GROUP_PARTITION, TENANCY};
use joiner_cloud::Offer;
use joiner_model::{Catalog, keys};

use crate::reservations::ReservationKind;

const MAX_TYPES: usize = 60;

/// Empty if there is no such label.
pub(super) fn label<'a>(offer: &Offer<'a>, key: &str) -> &'a str {
    offer.instance_type.label(offer.offering, key).map_or("", |value| value)
}

/// What one fleet is to choose from: offers of one capacity type, one for each type and zone, cheapest first.
///
/// `offers` come cheapest first. `min_values` are the NodeClaim's, by key, and an error names the one that cannot be
/// met. `partition_seed` picks the partition of a placement group.
pub(super) fn choose<'a>(
    catalog: &Catalog,
    mut offers: Vec<Offer<'a>>,
    min_values: &[(&str, usize)],
    partition_seed: u64,
) -> Result<Vec<Offer<'a>>, String> {
    let sold_as = |capacity_type| move |offer: &Offer| label(offer, keys::CAPACITY_TYPE) == capacity_type;
    offers.retain(|offer| offer.offering.reservation.as_ref().is_none_or(|it| it.remaining > 0));
    prefer(&mut offers, |offer| label(offer, TENANCY) != DEDICATED);
    if offers.iter().any(sold_as(keys::RESERVED)) {
        offers.retain(sold_as(keys::RESERVED));
        keep_one_kind_of_reservation(&mut offers);
    } else if min_values.is_empty() {
        prefer(&mut offers, |offer| !catalog.is_specialized(offer.instance_type, offer.offering));
        if let Some(ceiling) = offers.iter().copied().find(sold_as(keys::ON_DEMAND)).map(|it| it.offering.price) {
            offers.retain(|offer| !sold_as(keys::SPOT)(offer) || offer.offering.price <= ceiling);
        }
    }
    avoid_cpu_credits(&mut offers, min_values);
    let mut types = HashSet::new();
    offers.retain(|offer| {
        types.contains(&offer.instance_type.name)
            || (types.len() < MAX_TYPES && types.insert(&offer.instance_type.name))
    });
    if !offers.iter().any(sold_as(keys::RESERVED)) {
        check_min_values(&offers, min_values)?;
    }
    prefer(&mut offers, sold_as(keys::SPOT));
    let partitions =
        Vec::from_iter(offers.iter().map(|offer| label(offer, PLACEMENT_GROUP_PARTITION)).collect::<BTreeSet<_>>());
    if let Some(at) = partition_seed.checked_rem(partitions.len() as u64) {
        offers.retain(|offer| label(offer, PLACEMENT_GROUP_PARTITION) == partitions[at as usize]);
    }
    let mut pairs = HashSet::new();
    offers.retain(|offer| pairs.insert((&offer.instance_type.name, label(offer, keys::ZONE))));
    if offers.is_empty() {
        return Err("no available offering meets the claim's requirements and requests".into());
    }
    Ok(offers)
}

/// Keeps only those that pass, unless none does.
fn prefer<'a>(offers: &mut Vec<Offer<'a>>, test: impl Fn(&Offer<'a>) -> bool) {
    if offers.iter().any(&test) {
        offers.retain(test);
    }
}

/// EC2 compares instances without their CPU credits, and would pick a burstable type that the plan found dearer.
fn avoid_cpu_credits(offers: &mut Vec<Offer>, min_values: &[(&str, usize)]) {
    let is_steady = |offer: &Offer| offer.instance_type.cpu_credits.is_none();
    let steady = Vec::from_iter(offers.iter().copied().filter(is_steady));
    if offers.first().is_some_and(is_steady) && check_min_values(&steady, min_values).is_ok() {
        *offers = steady;
    }
}

/// Each kind takes a request of its own, and a request can name only one block.
fn keep_one_kind_of_reservation(offers: &mut Vec<Offer>) {
    let kind = |offer: &Offer| ReservationKind::of(|key| label(offer, key));
    offers.sort_by_key(|offer| {
        (offer.offering.price, kind(offer), Reverse(offer.offering.reservation.as_ref().map(|it| it.remaining)))
    });
    let Some(first) = offers.first().map(kind) else { return };
    offers.retain(|offer| kind(offer) == first);
    if first == ReservationKind::Block {
        offers.truncate(1);
    }
}

/// A key that no offer has is a custom label, which the planner has already checked.
fn check_min_values(offers: &[Offer], min_values: &[(&str, usize)]) -> Result<(), String> {
    for (key, least) in min_values {
        let values: BTreeSet<_> = offers.iter().map(|offer| label(offer, key)).filter(|it| !it.is_empty()).collect();
        if (1..*least).contains(&values.len()) {
            return Err(format!(
                "minValues asks for {least} values of {key}, and the available offerings have {}",
                values.len()
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use joiner_aws_model::keys::RESERVATION_TYPE;
    use joiner_model::{CpuCredits, InstanceType, Offering, Price, Reservation, labels};

    use super::*;

    /// A row is a type, a capacity type, a price and further labels. `free` stands for a reservation's slots.
    type Row<'a> = (&'a str, &'a str, f64, &'a [(&'a str, &'a str)]);

    /// The positions of the chosen rows.
    fn chosen(rows: &[Row], min_values: &[(&str, usize)], partition_seed: u64) -> Result<Vec<usize>, String> {
        let instance_type = |(name, capacity_type, price, more): &Row| {
            let fixed = [(keys::INSTANCE_TYPE, *name), (keys::CAPACITY_TYPE, capacity_type), (keys::ZONE, "a")];
            let labels = labels(fixed.into_iter().chain(more.iter().copied()));
            let reservation =
                labels.get("free").map(|free| Reservation { id: "cr".into(), remaining: free.parse().unwrap() });
            let offering = Offering {
                labels: Arc::new(labels),
                price: Price::from_dollars(*price),
                reservation,
                ..Offering::default()
            };
            let cpu_credits =
                name.starts_with("t3a.").then_some(CpuCredits { baseline: 0, planned: 0, per_cpu: Price::ZERO });
            InstanceType { name: (*name).into(), offerings: vec![offering], cpu_credits, ..InstanceType::default() }
        };
        let types: Vec<_> = rows.iter().map(instance_type).collect();
        let offers = types.iter().map(|it| Offer { instance_type: it, offering: &it.offerings[0] }).collect();
        let position = |offer: Offer| types.iter().position(|it| std::ptr::eq(it, offer.instance_type)).unwrap();
        let specialized_types = ["g4dn.xlarge".into(), "a1.metal".into()].into();
        let catalog = Catalog { specialized_types, ..Catalog::default() };
        Ok(choose(&catalog, offers, min_values, partition_seed)?.into_iter().map(position).collect())
    }

    #[test]
    fn spot_is_taken_only_at_or_below_the_cheapest_on_demand_price_and_specialized_types_only_as_a_last_resort() {
        let rows: [Row; 5] = [
            ("g4dn.xlarge", "spot", 0.1, &[]),
            ("a1.metal", "spot", 0.1, &[]),
            ("m5.large", "spot", 0.2, &[]),
            ("m5.large", "on-demand", 0.3, &[]),
            ("m5.xlarge", "spot", 0.4, &[]),
        ];
        assert_eq!(chosen(&rows, &[], 0), Ok(vec![2]));
        assert_eq!(chosen(&rows[..2], &[], 0), Ok(vec![0, 1]));
        assert_eq!(chosen(&rows[3..], &[], 0), Ok(vec![0]));
        assert_eq!(chosen(&rows, &[(keys::INSTANCE_TYPE, 4), ("custom", 9)], 0), Ok(vec![0, 1, 2, 4]));
        assert!(chosen(&rows, &[(keys::INSTANCE_TYPE, 5)], 0).unwrap_err().contains("have 4"));
    }

    #[test]
    fn burstable_types_join_a_fleet_only_if_one_is_the_cheapest_or_min_values_needs_them() {
        let rows: [Row; 3] = [
            ("m5.large", "on-demand", 0.1, &[]),
            ("t3a.large", "on-demand", 0.2, &[]),
            ("r5.large", "on-demand", 0.3, &[]),
        ];
        assert_eq!(chosen(&rows, &[], 0), Ok(vec![0, 2]));
        assert_eq!(chosen(&rows[1..], &[], 0), Ok(vec![0, 1]));
        assert_eq!(chosen(&rows, &[(keys::INSTANCE_TYPE, 3)], 0), Ok(vec![0, 1, 2]));
    }

    #[test]
    fn a_fleet_has_the_60_cheapest_types() {
        let names: Vec<_> = (0..70).map(|n| format!("t{n}.large")).collect();
        let rows: Vec<Row> = names.iter().map(|name| (&**name, "on-demand", 1.0, &[][..])).collect();
        assert_eq!(chosen(&rows, &[], 0), Ok((0..60).collect()));
    }

    #[test]
    fn reservations_come_first_one_kind_at_a_time_and_the_roomiest_of_a_place_wins() {
        let rows: [Row; 6] = [
            ("p5.48xlarge", "reserved", 0.0, &[("free", "1"), (RESERVATION_TYPE, "capacity-block")]),
            ("p4d.24xlarge", "reserved", 0.0, &[("free", "1"), (RESERVATION_TYPE, "capacity-block")]),
            ("m5.large", "reserved", 0.0, &[("free", "1")]),
            ("m5.large", "reserved", 0.0, &[("free", "3")]),
            ("c5.large", "reserved", 0.0, &[("free", "0")]),
            ("c5.large", "spot", 0.1, &[]),
        ];
        assert_eq!(chosen(&rows, &[(keys::INSTANCE_TYPE, 9)], 0), Ok(vec![3]));
        assert_eq!(chosen(&rows[..2], &[], 0), Ok(vec![0]));
        assert_eq!(chosen(&rows[4..], &[], 0), Ok(vec![1]));
    }

    #[test]
    fn claims_are_dealt_over_partitions_and_get_shared_hardware_if_they_can() {
        let rows: [Row; 3] = [
            ("m5.large", "on-demand", 1.0, &[(TENANCY, DEDICATED), (PLACEMENT_GROUP_PARTITION, "1")]),
            ("m5.large", "on-demand", 1.0, &[(PLACEMENT_GROUP_PARTITION, "1")]),
            ("m5.large", "on-demand", 1.0, &[(PLACEMENT_GROUP_PARTITION, "2")]),
        ];
        assert_eq!([0, 1, 2].map(|partition_seed| chosen(&rows, &[], partition_seed).unwrap()), [[1], [2], [1]]);
        assert_eq!(chosen(&rows[..1], &[], 1), Ok(vec![0]));
    }
}
