//! The requests that LimitRanges will give a workload's next pod. Its running pods may have got older defaults.

use std::collections::BTreeMap;

use joiner_model::{Owner, Resources};

use crate::Kind;
use crate::pod::admit;
use crate::pod_spec::requests;
use crate::store::{DEFAULTED_RESOURCES, POD_OWNERS, Store, slim_template};
use crate::wire::Workload;

pub(crate) fn defaulted_requests(store: &Store) -> BTreeMap<Owner, Resources> {
    let mut namespaces: Vec<_> = store.keys(Kind::LimitRange).map(|key| &key.namespace).collect();
    namespaces.dedup();
    let workloads = namespaces.into_iter().flat_map(|namespace| POD_OWNERS.map(|kind| store.within(kind, namespace)));
    let defaulted = workloads.flatten().filter_map(|(key, workload): (_, &Workload)| {
        let mut template = slim_template(workload)?;
        let own = requests(&template);
        admit(&mut template.spec, &key.namespace, store);
        let admitted = requests(&template);
        let raised = DEFAULTED_RESOURCES.into_iter().filter(|name| admitted.get(name) > own.get(name));
        let raised: Resources = raised.map(|name| (name, admitted.get(name))).collect();
        (!raised.is_empty()).then(|| (key.as_owner(), raised))
    });
    defaulted.collect()
}
