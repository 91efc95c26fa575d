//! CapacityQuotas.

use std::sync::Arc;

use joiner_crds::{CapacityQuota, QuotaSelector};
use joiner_model::{Quota, Requirements, Text, keys};

use crate::report::Fault;
use crate::wire::{Expression, LabelSelector};
use crate::{convert, selectors};

#[derive(Debug)]
pub struct QuotaRecord {
    pub object: Arc<CapacityQuota>,
    pub quota: Arc<Quota>,
    /// What is wrong with it. It then allows no further node, since a mistake must not lift a cap.
    pub problem: Option<String>,
}

impl QuotaRecord {
    pub(crate) fn new(name: &Text, mut object: CapacityQuota) -> Self {
        object.metadata.managed_fields = None;
        let selector = object.spec.selector.as_ref().map_or(Ok(Requirements::default()), selector);
        let limits = convert::amounts("spec.limits.resources", Some(&object.spec.limits.resources));
        let fault = selector.as_ref().err().or(limits.as_ref().err());
        let problem = fault.map(|Fault { field, problem }| format!("{field} {problem}"));
        let limits = limits.ok().filter(|_| problem.is_none()).unwrap_or_else(|| [(keys::NODES.into(), 0)].into());
        let quota = Quota { name: name.clone(), selector: selector.unwrap_or_default(), limits };
        Self { object: Arc::new(object), quota: Arc::new(quota), problem }
    }

    /// A name that no node can have, so its limit caps nothing. Only extended resources have a `/`.
    pub(crate) fn misspelt_resource(&self) -> Option<&Text> {
        let is_known = |name: &str| {
            [keys::CPU, keys::MEMORY, keys::PODS, keys::NODES, keys::EPHEMERAL_STORAGE].contains(&name)
                || name.starts_with("hugepages-")
                || name.contains('/')
        };
        self.quota.limits.keys().find(|name| !is_known(name))
    }
}

fn selector(selector: &QuotaSelector) -> Result<Requirements, Fault> {
    let expressions = selector.match_expressions.iter().map(|it| Expression {
        key: it.key.as_str().into(),
        operator: it.operator.as_str().into(),
        values: it.values.iter().map(|value| value.as_str().into()).collect(),
    });
    let match_labels = joiner_model::labels(selector.match_labels.iter().map(|(key, value)| (&**key, &**value)));
    selectors::label_selector(&LabelSelector { match_labels, match_expressions: expressions.collect() })
        .map_err(|problem| Fault::new("spec.selector", problem))
}
