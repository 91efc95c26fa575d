//! NodeOverlays.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_crds::NodeOverlay;
use joiner_model::{Catalog, InstanceType, Offering, Pool, Price, Requirements, Text, keys};
use rustc_hash::FxHashMap;

use crate::report::Fault;
use crate::{Rejection, Settings, convert, selectors};

#[derive(Debug)]
pub(crate) struct OverlayEntry {
    pub(crate) object: Arc<NodeOverlay>,
    pub(crate) verdict: Result<(), Rejection>,
    /// `None` when it is not valid.
    rule: Option<Rule>,
}

#[derive(Debug)]
struct Rule {
    weight: i32,
    requirements: Requirements,
    price: Option<Repricing>,
    capacity: BTreeMap<Text, i64>,
}

#[derive(Clone, Copy, Debug)]
enum Repricing {
    Set(f64),
    Add(f64),
    AddPercent(f64),
}

/// The overlays' changes to one pool's catalogue, keyed by the indexes of types and offerings.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Patch {
    /// Of the instance, and its spot premium.
    prices: BTreeMap<(usize, usize), (Price, Price)>,
    pub(super) capacity: BTreeMap<usize, BTreeMap<Text, i64>>,
}

/// One thing that an overlay sets, in one pool's catalogue.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Target<'a> {
    pool: usize,
    instance_type: usize,
    field: Field<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Field<'a> {
    Price { offering: usize },
    Capacity { resource: &'a Text },
}

impl OverlayEntry {
    pub(crate) fn new(mut object: NodeOverlay, settings: &Settings) -> Self {
        object.metadata.managed_fields = None;
        let rule = Rule::new(&object, settings).map_err(|Fault { field, problem }| Rejection {
            reason: "RuntimeValidation",
            message: format!("{field} {problem}"),
        });
        Self { object: Arc::new(object), verdict: rule.as_ref().map(drop).map_err(Clone::clone), rule: rule.ok() }
    }
}

impl Rule {
    fn new(object: &NodeOverlay, settings: &Settings) -> Result<Self, Fault> {
        if let Some(violation) = settings.violations(|domain, known| object.validate(domain, known)).into_iter().next()
        {
            return Err(Fault::new(&violation.path, violation.message));
        }
        let spec = &object.spec;
        let number = |field, text: &str| {
            let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
            number.ok_or_else(|| Fault::new(field, format!("{text:?} is not a number")))
        };
        let price = match (&spec.price, spec.price_adjustment.as_deref()) {
            (Some(_), Some(_)) => return Err(Fault::new("spec.price", "set price or priceAdjustment, not both")),
            (Some(price), None) => Some(Repricing::Set(number("spec.price", price)?)),
            (None, Some(change)) => Some(match change.strip_suffix('%') {
                Some(percent) => Repricing::AddPercent(number("spec.priceAdjustment", percent)?),
                None => Repricing::Add(number("spec.priceAdjustment", change)?),
            }),
            (None, None) => None,
        };
        Ok(Self {
            weight: spec.weight.unwrap_or(0),
            requirements: selectors::requirements(&spec.requirements)
                .map_err(|error| Fault::new("spec.requirements", error))?,
            price,
            capacity: convert::amounts("spec.capacity", spec.capacity.as_ref())?,
        })
    }

    fn matches(&self, pool: &Pool, catalog: &Catalog, instance_type: &InstanceType, offering: &Offering) -> bool {
        self.requirements.matches_with(|key| match catalog.canonical(key) {
            keys::NODE_POOL => Some(&*pool.name),
            key => instance_type.label(offering, key).or_else(|| pool.labels.get(key)).map(|value| &**value),
        })
    }

    fn targets<'a>(&'a self, pools: &[(&Pool, &Catalog)]) -> Vec<Target<'a>> {
        let mut targets = Vec::new();
        for (pool, (own, catalog)) in pools.iter().enumerate() {
            for (at, instance_type) in catalog.types.iter().enumerate() {
                let offerings = instance_type.offerings.iter().enumerate();
                let mut matching =
                    offerings.filter(|(_, offering)| self.matches(own, catalog, instance_type, offering)).peekable();
                if matching.peek().is_some() {
                    let prices =
                        matching.take_while(|_| self.price.is_some()).map(|(offering, _)| Field::Price { offering });
                    let fields = prices.chain(self.capacity.keys().map(|resource| Field::Capacity { resource }));
                    targets.extend(fields.map(|field| Target { pool, instance_type: at, field }));
                }
            }
        }
        targets
    }

    /// Keeps any value that an overlay of higher weight has set.
    fn write(&self, target: Target<'_>, catalog: &Catalog, patch: &mut Patch) {
        match (target.field, self.price) {
            (Field::Price { offering }, Some(change)) => {
                let listed = &catalog.types[target.instance_type].offerings[offering];
                let adjust = |price: Price| match change {
                    Repricing::Set(dollars) => Price::from_dollars(dollars),
                    Repricing::Add(dollars) => price + Price::from_dollars(dollars),
                    Repricing::AddPercent(percent) => price.scaled(1.0 + percent / 100.0),
                };
                let own = listed.instance_price();
                let [own, likely] = [own, own + listed.spot_premium].map(|price| adjust(price).max(Price::ZERO));
                patch.prices.entry((target.instance_type, offering)).or_insert((own, (likely - own).max(Price::ZERO)));
            }
            (Field::Price { .. }, None) => {}
            (Field::Capacity { resource }, _) => {
                let amounts = patch.capacity.entry(target.instance_type).or_default();
                amounts.entry(resource.clone()).or_insert(self.capacity[resource]);
            }
        }
    }
}

/// Sets each valid overlay's verdict, and returns each pool's patch. Equal patches share the `Arc`.
pub(super) fn evaluate(
    overlays: &mut BTreeMap<Text, OverlayEntry>,
    pools: &[(&Pool, &Catalog)],
) -> BTreeMap<Text, Arc<Patch>> {
    let mut rules: Vec<_> = overlays
        .iter_mut()
        .filter_map(|(name, entry)| Some((name, entry.rule.as_ref()?, &mut entry.verdict)))
        .collect();
    // At equal weight, the name that sorts later wins.
    rules.sort_by_key(|(name, rule, _)| Reverse((rule.weight, *name)));
    let mut patches: Vec<Patch> = pools.iter().map(|_| Patch::default()).collect();
    let mut taken: FxHashMap<(i32, Target<'_>), &Text> = FxHashMap::default();
    for (name, rule, verdict) in rules {
        let targets = rule.targets(pools);
        *verdict = match targets.iter().find_map(|target| Some((target, taken.get(&(rule.weight, *target))?))) {
            Some((target, rival)) => Err(conflict(target, rival, pools[target.pool].1)),
            None => Ok(()),
        };
        for target in targets.into_iter().filter(|_| verdict.is_ok()) {
            taken.insert((rule.weight, target), name);
            rule.write(target, pools[target.pool].1, &mut patches[target.pool]);
        }
    }
    let mut by_pool: BTreeMap<Text, Arc<Patch>> = BTreeMap::new();
    for ((pool, _), patch) in pools.iter().zip(patches) {
        let equal = by_pool.values().find(|known| ***known == patch).cloned();
        by_pool.insert(pool.name.clone(), equal.unwrap_or_else(|| Arc::new(patch)));
    }
    by_pool
}

fn conflict(target: &Target<'_>, rival: &str, catalog: &Catalog) -> Rejection {
    let what = match target.field {
        Field::Price { .. } => "price",
        Field::Capacity { resource } => resource,
    };
    let name = &catalog.types[target.instance_type].name;
    let message =
        format!("NodeOverlay {rival} has the same weight and also sets the {what} of {name}; change one weight");
    Rejection { reason: "Conflict", message }
}

impl Patch {
    pub(super) fn apply(&self, at: usize, instance_type: &mut InstanceType) {
        for (&(_, index), &(price, premium)) in self.prices.range((at, 0)..=(at, usize::MAX)) {
            if let Some(offering) = instance_type.offerings.get_mut(index) {
                // An overlay prices the instance alone.
                (offering.price, offering.spot_premium) = (price + premium + offering.extras, premium);
                offering.overlaid = true;
            }
        }
        for (resource, &amount) in self.capacity.get(&at).into_iter().flatten() {
            let InstanceType { capacity, allocatable, overlaid, .. } = instance_type;
            if resource.starts_with("hugepages-") {
                let taken = amount.saturating_sub(capacity.get(resource));
                allocatable.set(keys::MEMORY, allocatable.get(keys::MEMORY).saturating_sub(taken).max(0));
            }
            capacity.set(resource.clone(), amount);
            allocatable.set(resource.clone(), amount);
            *overlaid = true;
        }
    }
}
