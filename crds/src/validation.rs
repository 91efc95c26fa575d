//! The checks behind the condition `ValidationSucceeded`: what a CRD cannot express, or cannot know of the provider.

use std::collections::BTreeSet;

use crate::names::{label_value_fault, qualified_name_fault};
use crate::schema::{RESERVED_HOSTNAME, RESERVED_POOL};
use crate::violation::quoted;
use crate::{Commitment, NodeOverlay, NodePool, Operator, Requirement, TemplateSpec, Violation};

const NODE_POOL: &str = "karpenter.sh/nodepool";
const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
const CAPACITY_TYPES: [&str; 3] = ["on-demand", "spot", "reserved"];

impl NodePool {
    /// What keeps the pool from being used; nothing if it is valid. In the provider's `domain` and its subdomains,
    /// only the label keys that are `well_known` may be named.
    pub fn validate(&self, domain: &str, well_known: impl Fn(&str) -> bool) -> Vec<Violation> {
        let mut check = Check { domain, well_known: &well_known, in_pool: true, found: Vec::new() };
        let template = &self.spec.template;
        for (key, value) in template.labels() {
            let path = format!("spec.template.metadata.labels.{key}");
            check.report(&path, check.key_fault(key));
            check.report(&path, label_value_fault(value));
        }
        check.requirements("spec.template.spec.requirements", &template.spec.requirements);
        check.taints(&template.spec);
        // The CRD's patterns let through durations that are too long to count.
        check.report("spec.template.spec.expireAfter", template.spec.expire_after().err());
        check.report("spec.template.spec.terminationGracePeriod", template.spec.termination_grace_period().err());
        check.report("spec.disruption.consolidateAfter", self.spec.consolidate_after().err());
        check.found
    }
}

impl NodeOverlay {
    /// As [`NodePool::validate`]. Conflicts with other overlays are not looked for.
    pub fn validate(&self, domain: &str, well_known: impl Fn(&str) -> bool) -> Vec<Violation> {
        let mut check = Check { domain, well_known: &well_known, in_pool: false, found: Vec::new() };
        check.requirements("spec.requirements", &self.spec.requirements);
        for name in self.spec.capacity.iter().flat_map(|capacity| capacity.keys()) {
            let built_in = ["cpu", "memory", "ephemeral-storage", "pods"].contains(&name.as_str());
            let fault = built_in.then_some("an overlay adds only extended resources; remove this one");
            check.report(&format!("spec.capacity.{name}"), fault);
        }
        check.found
    }
}

impl Commitment {
    /// As [`NodePool::validate`].
    pub fn validate(&self, domain: &str, well_known: impl Fn(&str) -> bool) -> Vec<Violation> {
        let mut check = Check { domain, well_known: &well_known, in_pool: false, found: Vec::new() };
        check.requirements("spec.requirements", &self.spec.requirements);
        check.found
    }
}

struct Check<'a> {
    domain: &'a str,
    well_known: &'a dyn Fn(&str) -> bool,
    in_pool: bool,
    found: Vec<Violation>,
}

impl Check<'_> {
    fn report(&mut self, path: &str, fault: Option<impl ToString>) {
        self.found.extend(fault.map(|fault| Violation::new(path, fault.to_string())));
    }

    fn key_fault(&self, key: &str) -> Option<String> {
        match key {
            NODE_POOL => self.in_pool.then(|| RESERVED_POOL.to_owned()),
            "kubernetes.io/hostname" => Some(RESERVED_HOSTNAME.to_owned()),
            CAPACITY_TYPE => None,
            _ => qualified_name_fault(key).or_else(|| self.reserved_fault(key)),
        }
    }

    fn reserved_fault(&self, key: &str) -> Option<String> {
        let (own, _) = key.split_once('/').filter(|_| !(self.well_known)(key))?;
        let within = |domain: &&str| own.strip_suffix(domain).is_some_and(|sub| sub.is_empty() || sub.ends_with('.'));
        let domain = ["karpenter.sh", self.domain].into_iter().find(within)?;
        Some(format!(
            "{} is not a known label, and the domain {domain} is reserved; correct the spelling, or use a domain of \
             your own",
            quoted(key)
        ))
    }

    fn requirements(&mut self, path: &str, requirements: &[Requirement]) {
        for (index, requirement) in requirements.iter().enumerate() {
            self.report(&format!("{path}[{index}].key"), self.key_fault(&requirement.key));
            self.report(&format!("{path}[{index}].values"), self.values_fault(requirement));
            for (at, value) in requirement.values().iter().enumerate() {
                self.report(&format!("{path}[{index}].values[{at}]"), label_value_fault(value));
            }
        }
    }

    fn values_fault(&self, requirement: &Requirement) -> Option<String> {
        let (operator, values) = (requirement.operator.as_str(), requirement.values());
        let needed = requirement.min_values.unwrap_or(1).max(1) as usize;
        match requirement.operator {
            Operator::In if requirement.key == CAPACITY_TYPE => {
                let known = values.iter().filter(|value| CAPACITY_TYPES.contains(&value.as_str())).count();
                (known < needed).then(|| format!("list at least {needed} of {}", CAPACITY_TYPES.join(", ")))
            }
            Operator::In => (values.len() < needed).then(|| format!("too few values; list at least {needed}")),
            Operator::NotIn if values.is_empty() && !self.in_pool => Some("no values; list at least 1".to_owned()),
            Operator::Gt | Operator::Lt | Operator::Gte | Operator::Lte => match values {
                [bound] if bound.parse::<i64>().is_ok_and(|bound| bound >= 0) => None,
                _ => Some(format!("operator {operator} needs exactly one value, a whole number of 0 or more")),
            },
            Operator::NotIn | Operator::Exists | Operator::DoesNotExist => None,
        }
    }

    fn taints(&mut self, spec: &TemplateSpec) {
        let mut seen = BTreeSet::new();
        for (field, taints) in [("taints", &spec.taints), ("startupTaints", &spec.startup_taints)] {
            for (index, taint) in taints.iter().flatten().enumerate() {
                let path = format!("spec.template.spec.{field}[{index}]");
                self.report(&format!("{path}.key"), qualified_name_fault(&taint.key));
                // The CRD lets a slash through, and the API server would refuse the Node.
                self.report(&format!("{path}.value"), taint.value.as_deref().and_then(label_value_fault));
                let repeated = !seen.insert((&taint.key, &taint.effect));
                self.report(&path, repeated.then_some("an earlier taint has the same key and effect; remove one"));
            }
        }
    }
}
