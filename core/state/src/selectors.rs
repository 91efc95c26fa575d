//! Parses selectors, spread constraints and tolerations as kube-scheduler does.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{
    Effect, Labels, Operator, PodSelector, Requirement, RequirementError, Requirements, Selector, Spread, Text,
    Toleration, TolerationMatch, keys,
};

use crate::wire::{self, Expression, LabelSelector, NodeSelector, NodeTerm, SpreadConstraint};

fn requirement(expression: &Expression, numeric: bool) -> Result<Requirement, String> {
    let Expression { key, operator, values } = expression;
    let operator = match operator.parse() {
        Ok(known @ (Operator::In | Operator::NotIn | Operator::Exists | Operator::DoesNotExist)) => known,
        Ok(known @ (Operator::Gt | Operator::Lt)) if numeric => known,
        _ => {
            let more = if numeric { ", DoesNotExist, Gt or Lt" } else { " or DoesNotExist" };
            return Err(format!("operator {operator:?} on {key} is unknown; use In, NotIn, Exists{more}"));
        }
    };
    match operator {
        _ if key.is_empty() => Err("an expression has no key; add one".into()),
        Operator::In | Operator::NotIn if values.is_empty() => {
            Err(format!("operator {operator} on {key} needs a value"))
        }
        Operator::Exists | Operator::DoesNotExist if !values.is_empty() => {
            Err(format!("operator {operator} on {key} takes no values; remove them"))
        }
        _ => Requirement::new(operator, values.iter().cloned()).map_err(|error| format!("on {key}, {error}")),
    }
}

/// A selector of pods or namespaces.
pub(crate) fn label_selector(selector: &LabelSelector) -> Result<Requirements, String> {
    let mut requirements = Requirements::from_labels(&selector.match_labels);
    for expression in &selector.match_expressions {
        requirements.require(expression.key.as_str(), requirement(expression, false)?);
    }
    Ok(requirements)
}

/// `None` for an empty term, which matches no node.
pub(crate) fn node_term(term: &NodeTerm) -> Result<Option<Requirements>, String> {
    let mut requirements = Requirements::default();
    for expression in &term.match_expressions {
        requirements.require(keys::modern(&expression.key), requirement(expression, true)?);
    }
    for expression in &term.match_fields {
        if expression.key != keys::NODE_NAME {
            return Err(format!("matchFields cannot test {:?}; use {}", expression.key, keys::NODE_NAME));
        }
        requirements.require(keys::NODE_NAME, requirement(expression, false)?);
    }
    Ok(Some(requirements).filter(|requirements| !requirements.is_empty()))
}

pub(crate) fn node_selector(selector: &NodeSelector) -> Result<Selector, String> {
    let terms: Result<Vec<_>, _> = selector.node_selector_terms.iter().map(node_term).collect();
    Ok(Selector::any_of(terms?.into_iter().flatten()))
}

pub(crate) fn node_named(name: &str) -> Selector {
    Requirements::from_iter([(keys::NODE_NAME, Requirement::one_of([name]))]).into()
}

/// Requires these labels of a node.
pub(crate) fn node_labels(labels: &Labels) -> Requirements {
    labels.iter().map(|(key, value)| (keys::modern(key), Requirement::one_of([value.clone()]))).collect()
}

/// Adds the current spelling of each label that has only an older one.
pub(crate) fn modernize(labels: &mut Labels) {
    let renamed = labels.iter().filter(|(key, _)| !labels.contains_key(keys::modern(key)));
    let renamed: Vec<(Text, Text)> = renamed.map(|(key, value)| (keys::modern(key).into(), value.clone())).collect();
    labels.extend(renamed);
}

/// The requirements of a pool, claim or overlay.
pub(crate) fn requirements(list: &[joiner_crds::Requirement]) -> Result<Requirements, RequirementError> {
    let read = |entry: &joiner_crds::Requirement| {
        Requirement::new(entry.operator.as_str().parse()?, entry.values().iter().map(String::as_str))
    };
    list.iter().map(|entry| Ok((keys::modern(&entry.key), read(entry)?))).collect()
}

pub(crate) fn effect(text: &str) -> Option<Effect> {
    match text {
        "NoSchedule" => Some(Effect::NoSchedule),
        "PreferNoSchedule" => Some(Effect::PreferNoSchedule),
        "NoExecute" => Some(Effect::NoExecute),
        _ => None,
    }
}

/// Terms that list values of the same key are merged, since there may be one for each node.
pub(crate) fn union(selectors: impl IntoIterator<Item = Selector>) -> Selector {
    let (mut listed, mut others) = (BTreeMap::<Text, BTreeSet<Text>>::new(), Vec::new());
    for selector in selectors {
        for term in selector.terms() {
            match Vec::from_iter(term.iter())[..] {
                [] => return Selector::default(),
                [(key, wanted)] if let Some(values) = wanted.listed().filter(|_| !wanted.matches(None)) => {
                    listed.entry(key.clone()).or_default().extend(values.iter().cloned());
                }
                _ => others.push(term.clone()),
            }
        }
    }
    let listed = listed.into_iter().map(|(key, values)| Requirements::from_iter([(key, Requirement::one_of(values))]));
    Selector::any_of(listed.chain(others))
}

pub(crate) fn topology_key(key: &str) -> Result<Text, String> {
    if key.is_empty() { Err("topologyKey is missing; name a node label".into()) } else { Ok(keys::modern(key).into()) }
}

pub(crate) fn spread(constraint: &SpreadConstraint, pods: PodSelector) -> Result<Spread, String> {
    let positive = |field: &str, number: i32| {
        u32::try_from(number).ok().filter(|number| *number > 0).ok_or_else(|| format!("{field} must be 1 or more"))
    };
    let is_first = |field: &str, value: &str, [first, second]: [&str; 2]| match value {
        _ if value == first || value == second => Ok(value == first),
        _ => Err(format!("{field} is {value:?}; use {first} or {second}")),
    };
    let honors = |field, policy: &Option<String>, default| {
        is_first(field, policy.as_deref().unwrap_or(default), ["Honor", "Ignore"])
    };
    Ok(Spread {
        key: topology_key(&constraint.topology_key)?,
        pods,
        max_skew: positive("maxSkew", constraint.max_skew)?,
        min_domains: positive("minDomains", constraint.min_domains.unwrap_or(1))?,
        hard: is_first("whenUnsatisfiable", &constraint.when_unsatisfiable, ["DoNotSchedule", "ScheduleAnyway"])?,
        honor_node_affinity: honors("nodeAffinityPolicy", &constraint.node_affinity_policy, "Honor")?,
        honor_taints: honors("nodeTaintsPolicy", &constraint.node_taints_policy, "Ignore")?,
    })
}

pub(crate) fn toleration(entry: &wire::Toleration) -> Result<Toleration, String> {
    let value = || Text::from(entry.value.as_str());
    let unknown_effect =
        || format!("effect {:?} is unknown; use NoSchedule, PreferNoSchedule or NoExecute", entry.effect);
    Ok(Toleration {
        key: (!entry.key.is_empty()).then(|| entry.key.as_str().into()),
        value: match entry.operator.as_str() {
            "" | "Equal" => TolerationMatch::Equal(value()),
            "Exists" => TolerationMatch::Any,
            "Gt" => TolerationMatch::GreaterThan(value()),
            "Lt" => TolerationMatch::LessThan(value()),
            other => return Err(format!("operator {other:?} is unknown; use Equal, Exists, Gt or Lt")),
        },
        effect: match entry.effect.as_str() {
            "" => None,
            effect => Some(self::effect(effect).ok_or_else(unknown_effect)?),
        },
    })
}
