//! The gauges that mirror catalogues and classes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use joiner_aws_model::Market;
use joiner_crds::{Conditioned, EC2NodeClass};
use joiner_model::Catalog;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use crate::metrics::{AVAILABLE, CONDITION_AGE, CONDITIONS, CPU, DELETION_AGE, MEMORY, PRICE};

pub(crate) fn show_instance_types(market: &Market) {
    for hardware in &market.instance_types {
        let labels = [("instance_type", &*hardware.name)];
        CPU.set(&labels, hardware.vcpus.into());
        MEMORY.set(&labels, f64::from(hardware.memory_mib) * f64::from(1 << 20));
    }
}

pub(crate) fn show_offerings(catalogs: &[Arc<Catalog>]) {
    let (mut rows, mut seen) = (BTreeMap::new(), BTreeSet::new());
    for instance_type in catalogs.iter().filter(|it| seen.insert(Arc::as_ptr(it))).flat_map(|it| &it.types) {
        for offering in &instance_type.offerings {
            let (Some(capacity_type), Some(zone)) = (offering.capacity_type(), offering.zone()) else { continue };
            let row =
                rows.entry((&instance_type.name, capacity_type, zone)).or_insert((offering.instance_price(), false));
            row.1 |= offering.available;
        }
    }
    PRICE.clear();
    AVAILABLE.clear();
    for ((name, capacity_type, zone), (price, is_available)) in rows {
        let labels = [("instance_type", &**name), ("capacity_type", capacity_type), ("zone", zone)];
        PRICE.set(&labels, price.dollars());
        AVAILABLE.set(&labels, is_available.into());
    }
}

pub(crate) fn show_conditions(classes: &[EC2NodeClass]) {
    CONDITIONS.clear();
    CONDITION_AGE.clear();
    DELETION_AGE.clear();
    for class in classes {
        let name = class.name_any();
        if let Some(deleted) = &class.metadata.deletion_timestamp {
            DELETION_AGE.set(&[("namespace", ""), ("name", &name)], seconds_since(deleted));
        }
        for it in class.conditions() {
            let labels = [
                ("namespace", ""),
                ("name", &name),
                ("type", &it.type_),
                ("status", it.status.as_str()),
                ("reason", &it.reason),
            ];
            CONDITIONS.set(&labels, 1.0);
            CONDITION_AGE.set(&labels, seconds_since(&it.last_transition_time));
        }
    }
}

pub(crate) fn seconds_since(time: &Time) -> f64 {
    Timestamp::now().duration_since(time.0).as_secs_f64().max(0.0)
}
