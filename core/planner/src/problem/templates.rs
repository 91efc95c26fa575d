//! The label sets that a pool's new nodes can have, apart from what the provider adds.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{Labels, Pool, Requirement, Requirements, Text, keys};

use super::offers::Offers;

/// Past this many combinations of custom labels, only those that some pod asks for are tried.
const MAX_COMBINATIONS: usize = 256;

pub(crate) struct Template {
    pub(crate) pool: usize,
    pub(crate) labels: Labels,
}

impl Template {
    /// The value of a label that is not the provider's.
    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        match key {
            keys::HOSTNAME | keys::NODE_NAME => Some(keys::UNNAMED),
            keys::REGISTERED | keys::INITIALIZED | keys::STARTING => Some("true"),
            _ => self.labels.get(key).map(|value| &**value),
        }
    }
}

/// The pool's requirements, with its labels as requirements too.
pub(crate) fn requirements_of(pool: &Pool) -> Requirements {
    let mut requirements = pool.requirements.clone();
    requirements.require_all(&Requirements::from_labels(&pool.labels));
    requirements.require(keys::NODE_POOL, Requirement::one_of([pool.name.clone()]));
    requirements
}

/// One label set for each choice of custom labels that `terms` or `topology_keys` can tell apart.
pub(super) fn custom_label_sets(
    pool: &Pool,
    offers: &Offers,
    terms: &[&Requirements],
    topology_keys: &BTreeSet<&Text>,
) -> Vec<Labels> {
    let requirements = requirements_of(pool);
    let choices: BTreeMap<&Text, Vec<Option<Text>>> = requirements
        .iter()
        .filter(|(key, _)| offers.column(key).is_none())
        .map(|(key, allowed)| (key, values_to_try(allowed, key, terms, topology_keys.contains(key))))
        .collect();
    let combinations = choices.values().try_fold(1_usize, |product, values| product.checked_mul(values.len()));
    if combinations.is_some_and(|count| count <= MAX_COMBINATIONS) {
        return combine(&pool.labels, choices.iter().map(|(key, values)| (*key, values.iter().collect())));
    }
    let mut sets = BTreeSet::new();
    for term in terms.iter().copied().chain([&Requirements::default()]) {
        let narrowed = choices.iter().map(|(&key, values)| {
            let matching = values.iter().filter(|value| term.get(key).is_none_or(|r| r.matches(value.as_deref())));
            (key, matching.take(if topology_keys.contains(key) { usize::MAX } else { 1 }).collect())
        });
        sets.extend(combine(&pool.labels, narrowed));
    }
    sets.into_iter().collect()
}

fn combine<'a>(base: &Labels, choices: impl Iterator<Item = (&'a Text, Vec<&'a Option<Text>>)>) -> Vec<Labels> {
    choices.fold(vec![base.clone()], |sets, (key, values)| {
        let with = |set: &Labels, value: &Option<Text>| {
            set.iter().chain(value.as_ref().map(|value| (key, value))).map(|(k, v)| (k.clone(), v.clone())).collect()
        };
        sets.iter().flat_map(|set| values.iter().map(move |value| with(set, value))).collect()
    })
}

fn values_to_try(
    allowed: &Requirement,
    key: &str,
    terms: &[&Requirements],
    is_topology_key: bool,
) -> Vec<Option<Text>> {
    let asked: BTreeSet<&Requirement> = terms.iter().filter_map(|term| term.get(key)).collect();
    let mut values: Vec<Option<Text>> = allowed.matches(None).then_some(None).into_iter().collect();
    match allowed.listed() {
        Some(listed) => values.extend(listed.iter().cloned().map(Some)),
        None => {
            values.extend(some_integer(allowed).map(Some));
            for both in asked.iter().map(|asked| allowed.intersect(asked)) {
                match both.listed() {
                    Some(listed) => values.extend(listed.iter().cloned().map(Some)),
                    None => values.extend(some_integer(&both).map(Some)),
                }
            }
        }
    }
    let mut seen = BTreeSet::new();
    values.retain(|value| {
        let verdicts: Vec<bool> = asked.iter().map(|asked| asked.matches(value.as_deref())).collect();
        seen.insert((verdicts, value.clone().filter(|_| is_topology_key)))
    });
    values
}

/// The least value that meets an open-ended requirement. A label cannot start with a minus sign.
fn some_integer(requirement: &Requirement) -> Option<Text> {
    let (at_least, at_most) = requirement.bounds();
    let range = at_least.unwrap_or(0).max(0)..=at_most.unwrap_or(i64::MAX);
    range.map(|number| number.to_string()).find(|value| requirement.matches(Some(value))).map(Text::from)
}
