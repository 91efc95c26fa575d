//! Builds the planner's catalogue from a region's market, a class and the current conditions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_crds::{NodeOverlay, NodePool, Operator};
use joiner_model::{Catalog, Estimate, InstanceType, Labels, Offering, Price, Reservation, keys as standard};

use crate::extras::Extras;
use crate::spot::SpotPrices;
use crate::{Hardware, Market, NodeClass, Overheads, ami, class::Reserved, keys, labels, resources};

/// A reservation is paid for whether it is used or not. This share of the list price still ranks the reserved types.
const RESERVED_SHARE: f64 = 1e-7;

/// What shapes a catalogue besides the market and the class.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CatalogInputs {
    pub overheads: Overheads,
    /// The bytes that real nodes have reported, by type.
    pub observed_memory: BTreeMap<String, i64>,
    /// Zones where nothing can be launched for now, as in a zonal shift.
    pub closed_zones: BTreeSet<String>,
    /// The free slots of each reservation. One that is not listed has none.
    pub reservation_slots: BTreeMap<String, u32>,
    pub placement_group: Option<PlacementGroup>,
    /// Whether the class's subnets give their instances a public address.
    pub public_subnets: bool,
    /// Whether each offering also comes with dedicated tenancy: see [`asks_for_dedicated`].
    pub dedicated: bool,
    /// By type, for the offerings that have no price of their own: see [`overlay_prices`].
    pub overlay_prices: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PlacementGroup {
    pub id: String,
    /// `cluster`, `partition` or `spread`.
    pub strategy: String,
    pub partitions: u32,
}

/// Whether the pool names dedicated tenancy. It costs more than any price here shows, so only such a pool's class
/// offers it.
pub fn asks_for_dedicated(pool: &NodePool) -> bool {
    let template = &pool.spec.template;
    let required = template.spec.requirements.iter().filter(|it| it.key == keys::TENANCY).any(|requirement| {
        let lists = |value: &str| requirement.values.iter().flatten().any(|listed| listed == value);
        match requirement.operator {
            Operator::In => lists(keys::DEDICATED),
            Operator::NotIn => lists(labels::DEFAULT_TENANCY),
            _ => false,
        }
    });
    required || template.labels().any(|(key, value)| key == keys::TENANCY && value == keys::DEDICATED)
}

/// The prices that overlays give to types by name alone. Only such an overlay makes an unpriced type launchable: one
/// that prices a whole family or zone was not written with that type in mind.
pub fn overlay_prices<'a>(overlays: impl Iterator<Item = &'a NodeOverlay>) -> BTreeMap<String, f64> {
    let mut prices = BTreeMap::new();
    for spec in overlays.map(|overlay| &overlay.spec) {
        if let [only] = &spec.requirements[..]
            && (standard::modern(&only.key), only.operator) == (standard::INSTANCE_TYPE, Operator::In)
            && let Some(price) = spec.price.as_ref().and_then(|text| text.parse::<f64>().ok())
        {
            prices.extend(only.values().iter().map(|name| (name.clone(), price)));
        }
    }
    prices
}

/// The market's types as `class` would launch them.
///
/// Each type has offerings in every zone, so that existing nodes keep a price. Only those that could be launched are
/// available. An offering whose price is not known costs 0.
pub fn catalog(market: &Market, class: &NodeClass, inputs: &CatalogInputs) -> Catalog {
    let extras = (!market.is_verbatim).then(|| Extras::new(&market.name, class, inputs.public_subnets));
    let builder = Builder { market, class, inputs, extras, spot: SpotPrices::new(market) };
    let names: BTreeSet<_> = market.offered.keys().chain(class.zones.keys()).collect();
    let zones: Vec<_> = names.into_iter().map(|name| builder.zone(name)).collect();
    Catalog {
        types: market.instance_types.iter().map(|hardware| builder.instance_type(hardware, &zones)).collect(),
        keys: labels::well_known_labels(),
        aliases: joiner_model::labels([(labels::EBS_ZONE, standard::ZONE)]),
        price_source: market.price_source.as_str().into(),
        spot_at_list_price: market.is_verbatim && market.spot.is_none(),
        estimates: builder.estimates(),
        specialized_types: market
            .instance_types
            .iter()
            .filter(|it| is_specialized(it))
            .map(|it| (*it.name).into())
            .collect(),
    }
}

impl Market {
    /// As [`catalog`], from a market that may have been recorded in another account or region than the class's.
    pub fn estimate(&self, class: &NodeClass, inputs: &CatalogInputs) -> Catalog {
        catalog(&self.in_account(&class.zones), class, inputs)
    }
}

/// Metal takes many minutes to boot, and accelerated types have images and quotas of their own.
fn is_specialized(hardware: &Hardware) -> bool {
    hardware.name.contains(".metal") || hardware.gpus.is_some() || hardware.accelerators.is_some()
}

struct Builder<'a> {
    market: &'a Market,
    class: &'a NodeClass,
    inputs: &'a CatalogInputs,
    extras: Option<Extras>,
    spot: SpotPrices<'a>,
}

/// A zone, with the label sets that the offerings of all types share.
struct Zone<'a> {
    name: &'a str,
    /// `None` if the class cannot launch here.
    open_for: Option<&'a BTreeSet<String>>,
    on_demand: Vec<Arc<Labels>>,
    spot: Vec<Arc<Labels>>,
}

impl<'a> Builder<'a> {
    fn estimates(&self) -> Vec<Estimate> {
        let disks = ("disks", "Prices include disks, any public address and CPU credits, at AWS's usual rates.");
        let windows = match self.extras {
            Some(_) => ("Windows", "Windows costs its usual licence for each CPU on top of the Linux price."),
            None => (
                "Windows without its licence",
                "The file's prices are used as given, though an export's are for Linux.",
            ),
        };
        let own = self.class.is_windows().then_some(windows).into_iter().chain(self.extras.as_ref().map(|_| disks));
        let own = own.map(|(subject, basis)| Estimate { subject: subject.into(), basis: basis.into() });
        self.market.estimates.iter().cloned().chain(self.spot.estimate()).chain(own).collect()
    }

    fn zone(&self, name: &'a str) -> Zone<'a> {
        let has_subnet = self.class.zones.is_empty() || self.class.zones.contains_key(name);
        let is_open = has_subnet && !self.inputs.closed_zones.contains(name);
        Zone {
            name,
            open_for: self.market.offered.get(name).filter(|_| is_open),
            on_demand: self.label_sets(name, &[(standard::CAPACITY_TYPE, standard::ON_DEMAND)]),
            spot: self.label_sets(name, &[(standard::CAPACITY_TYPE, standard::SPOT)]),
        }
    }

    /// One for each tenancy and partition.
    fn label_sets(&self, zone: &str, own: &[(&str, &str)]) -> Vec<Arc<Labels>> {
        let id = self.class.zones.get(zone).and_then(Option::as_ref).or(self.market.zone_ids.get(zone));
        let group = self.inputs.placement_group.as_ref();
        let mut shared = vec![(standard::REGION, self.market.name.as_str()), (standard::ZONE, zone)];
        shared.extend(id.map(|id| (keys::ZONE_ID, id.as_str())));
        shared.extend(group.map(|group| (keys::PLACEMENT_GROUP_ID, group.id.as_str())));
        shared.extend(own);

        let tenancies = [labels::DEFAULT_TENANCY, keys::DEDICATED].into_iter().filter(|_| self.inputs.dedicated);
        let partitions = group.filter(|group| group.strategy == "partition").map_or(0, |group| group.partitions);
        let sets = vec![joiner_model::labels(shared)];
        let sets = multiply(sets, keys::PLACEMENT_GROUP_PARTITION, (1..=partitions).map(|n| n.to_string()).collect());
        multiply(sets, keys::TENANCY, tenancies.map(str::to_owned).collect()).into_iter().map(Arc::new).collect()
    }

    fn instance_type(&self, hardware: &Hardware, zones: &[Zone]) -> InstanceType {
        let Self { market, class, inputs, .. } = self;
        let mut own_labels = labels::of(hardware, class.family);
        if inputs.dedicated {
            own_labels.remove(keys::TENANCY);
        }
        let mut capacity = resources::capacity(hardware, class, inputs.overheads);
        if let Some(&bytes) = inputs.observed_memory.get(&hardware.name) {
            capacity.set(standard::MEMORY, bytes);
        }
        let allocatable = resources::allocatable(hardware, class, &capacity);
        let launches = class.suits(hardware)
            && [standard::CPU, standard::MEMORY].iter().all(|resource| allocatable.get(resource) > 0)
            && (class.amis.is_empty() || ami::for_type(&class.amis, &own_labels).is_some())
            && inputs.placement_group.iter().all(|group| hardware.placement_strategies.contains(&group.strategy));

        let list_price = market.on_demand.get(&hardware.name).copied();
        let least_for_spot = self.spot.least_for_a_launch(&hardware.name);
        let cpu_credits = self.extras.as_ref().and_then(|it| it.credits(hardware, allocatable.get(standard::CPU)));
        let extras = self.extras.as_ref().map_or(Price::ZERO, |it| it.fixed(hardware))
            + cpu_credits.map_or(Price::ZERO, |it| it.price(it.planned));
        let mut offerings = Vec::new();
        for zone in zones {
            let launches = launches && zone.open_for.is_some_and(|types| types.contains(&hardware.name));
            let spot =
                hardware.spot.then(|| (&zone.spot, self.spot.of_pool(&hardware.name, zone.name), least_for_spot));
            for (sets, own, least) in [(&zone.on_demand, list_price, None)].into_iter().chain(spot) {
                let own = own.or_else(|| inputs.overlay_prices.get(&hardware.name).copied()).map(Price::from_dollars);
                let priced = own.map_or_else(Offering::default, |own| {
                    let likely = least.map_or(own, Price::from_dollars).max(own);
                    let (price, spot_premium) = (likely + extras, likely - own);
                    Offering { price, extras, spot_premium, available: launches, ..Offering::default() }
                });
                offerings.extend(sets.iter().map(|labels| Offering { labels: labels.clone(), ..priced.clone() }));
            }
            for reserved in
                class.reservations.iter().filter(|it| it.instance_type == hardware.name && it.zone == zone.name)
            {
                // A reservation's licence is paid for, used or not.
                let extras = self.extras.as_ref().map_or(Price::ZERO, |it| it.disks_and_address);
                offerings.extend(self.reserved(reserved, list_price, extras, launches));
            }
        }
        let ebs = resources::ebs_volumes(hardware, class).map(|most| ("ebs.csi.aws.com".into(), most));
        InstanceType {
            name: hardware.name.as_str().into(),
            labels: Arc::new(own_labels),
            capacity,
            allocatable,
            volume_limits: ebs.into_iter().collect(),
            devices: crate::devices::of(hardware).into_iter().collect(),
            offerings,
            cpu_credits,
            spot_interruptions: self.spot.interruptions(&hardware.name).map(Into::into),
            overlaid: false,
        }
    }

    fn reserved(&self, reserved: &Reserved, list_price: Option<f64>, extras: Price, launches: bool) -> Vec<Offering> {
        let own = [
            (standard::CAPACITY_TYPE, standard::RESERVED),
            (keys::RESERVATION_ID, &reserved.id),
            (keys::RESERVATION_TYPE, if reserved.is_block { keys::CAPACITY_BLOCK } else { "default" }),
            (keys::RESERVATION_INTERRUPTIBLE, if reserved.is_interruptible { "true" } else { "false" }),
        ];
        let remaining = self.inputs.reservation_slots.get(&reserved.id).copied().unwrap_or(0);
        let offering = |labels| Offering {
            labels,
            // Never 0, which says that a price is not known.
            price: Price::from_dollars((list_price.unwrap_or(0.0) * RESERVED_SHARE).max(1e-9)) + extras,
            extras,
            available: launches && remaining > 0 && !reserved.is_expiring,
            reservation: Some(Reservation { id: reserved.id.as_str().into(), remaining }),
            ..Offering::default()
        };
        self.label_sets(&reserved.zone, &own).into_iter().map(offering).collect()
    }
}

/// Each set with each value of `key`; with no values, the sets as they are.
fn multiply(sets: Vec<Labels>, key: &str, values: Vec<String>) -> Vec<Labels> {
    if values.is_empty() {
        return sets;
    }
    let with = |value: &String, mut set: Labels| {
        set.insert(key.into(), value.as_str().into());
        set
    };
    values.iter().flat_map(|value| sets.iter().map(|set| with(value, set.clone()))).collect()
}
