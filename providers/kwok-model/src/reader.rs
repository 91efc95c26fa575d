//! Checks the entries of an instance-types file, and turns them into a catalogue.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use joiner_crds::label_value_fault;
use joiner_model::{Catalog, InstanceType, Labels, Offering, Price, Quantity, Reservation, Resources, Text, keys};
use serde_json::Value;

use crate::RESERVATION_ID;
use crate::file::{AnyCase, Entry, Offer, Requirement};
use crate::instance_type::TypeSpec;

/// Labels with several values multiply, so a short entry could otherwise ask for millions.
const MAX_OFFERINGS: usize = 10_000;
const HIGHEST_PRICE: f64 = 1e6;
const DEFAULT_PODS: i64 = 110;

/// Errors start with the entry's index and name, and go on with the field.
pub(crate) fn catalog(entries: &[AnyCase<Entry>], price_source: &str) -> Result<Catalog, String> {
    if entries.is_empty() {
        return Err("the array is empty; list at least one instance type".to_owned());
    }
    let mut reader = Reader::default();
    let types = entries.iter().enumerate().map(|(index, AnyCase(entry))| {
        reader.instance_type(entry).map_err(|fault| match &entry.name {
            Some(name) => format!("[{index}] {name:?}: {fault}"),
            None => format!("[{index}]: {fault}"),
        })
    });
    let mut catalog = crate::catalog_of(types.collect::<Result<_, _>>()?, price_source);
    catalog.keys.append(&mut reader.keys);
    Ok(catalog)
}

#[derive(Default)]
struct Reader<'a> {
    names: HashSet<&'a str>,
    keys: BTreeSet<Text>,
    /// Most offerings repeat a few lists of requirements, so each list is expanded once.
    expanded: HashMap<&'a [AnyCase<Requirement<'a>>], Vec<Arc<Labels>>>,
    shared: HashSet<Arc<Labels>>,
}

impl<'a> Reader<'a> {
    fn instance_type(&mut self, entry: &'a Entry<'a>) -> Result<InstanceType, String> {
        let name = entry.name.as_deref().filter(|name| !name.is_empty()).ok_or("name: required; add it")?;
        check_label_value("name", name)?;
        if !self.names.insert(name) {
            return Err("name: an earlier entry has the same; rename or remove one".to_owned());
        }
        let architecture = entry.architecture.as_deref().filter(|architecture| !architecture.is_empty());
        architecture.into_iter().try_for_each(|architecture| check_label_value("architecture", architecture))?;
        let systems = distinct(entry.operating_systems.iter().flatten().map(String::as_str));
        systems.iter().try_for_each(|os| check_label_value("operatingSystems", os))?;

        let resources = entry.resources.as_ref().ok_or("resources: required; add cpu and memory")?;
        let spec = TypeSpec {
            name,
            architecture,
            os: systems.first().copied().filter(|_| systems.len() == 1),
            capacity: capacity(resources)?,
            binary_memory: resources.get(keys::MEMORY).and_then(Value::as_str).is_some_and(|text| text.ends_with('i')),
        };
        let mut instance_type = spec.instance_type();
        for (index, AnyCase(offer)) in entry.offerings.iter().flatten().enumerate() {
            let unnamed_reservation = || format!("{name}-{index}");
            self.add_offerings(offer, &systems, unnamed_reservation, &mut instance_type.offerings)
                .map_err(|fault| format!("offerings[{index}].{fault}"))?;
        }
        Ok(instance_type)
    }

    fn add_offerings(
        &mut self,
        offer: &'a Offer<'a>,
        systems: &[&str],
        unnamed_reservation: impl Fn() -> String,
        offerings: &mut Vec<Offering>,
    ) -> Result<(), String> {
        let price = offer.price.ok_or("Price: required; add the price for an hour")?;
        if !(0.0..=HIGHEST_PRICE).contains(&price) {
            return Err(format!("Price: {price:?} is out of range; use 0 to {HIGHEST_PRICE}"));
        }
        let mut choices = self.label_sets(offer.requirements.as_deref().unwrap_or_default())?;
        if systems.len() > 1 && choices.iter().all(|labels| !labels.contains_key(keys::OS)) {
            choices = self.multiply(&choices, keys::OS, systems)?;
        }
        check_count(offerings.len() + choices.len())?;
        for mut labels in choices {
            let mut reservation = None;
            if labels.get(keys::CAPACITY_TYPE).is_some_and(|kind| &**kind == keys::RESERVED) {
                let named = labels.iter().find(|(key, _)| key.ends_with("reservation-id")).map(|(_, id)| id.clone());
                let id = match named {
                    Some(id) => id,
                    None => {
                        let id = unnamed_reservation();
                        check_label_value(&format!("Requirements: {RESERVATION_ID}"), &id)?;
                        labels = self.share(with_label(&labels, RESERVATION_ID, &id));
                        id.into()
                    }
                };
                reservation = Some(Reservation { id, remaining: offer.reservation_capacity.unwrap_or(0) });
            }
            let price = Price::from_dollars(price);
            offerings.push(Offering { labels, price, available: true, reservation, ..Offering::default() });
        }
        Ok(())
    }

    /// Every combination of the values that the requirements list.
    fn label_sets(&mut self, requirements: &'a [AnyCase<Requirement<'a>>]) -> Result<Vec<Arc<Labels>>, String> {
        if let Some(known) = self.expanded.get(requirements) {
            return Ok(known.clone());
        }
        let mut sets = vec![Arc::default()];
        let mut seen = HashSet::new();
        for (index, AnyCase(requirement)) in requirements.iter().enumerate() {
            let field = format!("Requirements[{index}]");
            let key = keys::modern(&requirement.key);
            if key.is_empty() || !seen.insert(key) {
                return Err(format!("{field}.key: {key:?} is empty or repeated; name each label once"));
            }
            self.keys.insert(key.into());
            let values = distinct(requirement.values.iter().flatten().map(|word| &*word.0));
            values.iter().try_for_each(|value| check_label_value(&format!("{field}.values"), value))?;
            match &*requirement.operator {
                "In" if values.is_empty() => return Err(format!("{field}.values: empty; list at least one")),
                "In" => sets = self.multiply(&sets, key, &values)?,
                "DoesNotExist" => {}
                other => {
                    return Err(format!("{field}.operator: {other:?} gives no label value; use In or DoesNotExist"));
                }
            }
        }
        for key in [keys::ZONE, keys::CAPACITY_TYPE] {
            if !sets.iter().all(|labels| labels.contains_key(key)) {
                return Err(format!("Requirements: {key} is missing; add it, with operator In"));
            }
        }
        self.expanded.insert(requirements, sets.clone());
        Ok(sets)
    }

    fn multiply(&mut self, sets: &[Arc<Labels>], key: &str, values: &[&str]) -> Result<Vec<Arc<Labels>>, String> {
        check_count(sets.len().saturating_mul(values.len()))?;
        let product = sets.iter().flat_map(|labels| values.iter().map(|value| with_label(labels, key, value)));
        Ok(product.map(|labels| self.share(labels)).collect())
    }

    fn share(&mut self, labels: Labels) -> Arc<Labels> {
        self.shared.get(&labels).cloned().unwrap_or_else(|| {
            let labels = Arc::new(labels);
            self.shared.insert(labels.clone());
            labels
        })
    }
}

fn with_label(labels: &Labels, key: &str, value: &str) -> Labels {
    let mut labels = labels.clone();
    labels.insert(key.into(), value.into());
    labels
}

fn distinct<'a>(values: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = BTreeSet::new();
    values.filter(|value| seen.insert(*value)).collect()
}

fn capacity(written: &BTreeMap<String, Value>) -> Result<Resources, String> {
    let mut capacity = Resources::from_iter([(keys::PODS, DEFAULT_PODS)]);
    for (name, value) in written {
        let quantity = value.as_str().map_or_else(|| value.to_string().parse::<Quantity>(), str::parse);
        let quantity = quantity.map_err(|error| format!("resources.{name}: {error}"))?;
        if quantity.is_negative() {
            return Err(format!("resources.{name}: negative; use 0 or more"));
        }
        capacity.set(name.as_str(), quantity.amount_of(name));
    }
    match [keys::CPU, keys::MEMORY].into_iter().find(|name| capacity.get(name) == 0) {
        Some(name) => Err(format!("resources.{name}: missing or 0; give an amount")),
        None => Ok(capacity),
    }
}

fn check_count(offerings: usize) -> Result<(), String> {
    if offerings > MAX_OFFERINGS {
        return Err(format!("Requirements: the values make over {MAX_OFFERINGS} offerings for one type; list fewer"));
    }
    Ok(())
}

/// The API server would refuse the node, long after the file was read.
fn check_label_value(field: &str, value: &str) -> Result<(), String> {
    label_value_fault(value).map_or(Ok(()), |fault| Err(format!("{field}: {fault}")))
}
