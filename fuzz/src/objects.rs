//! Selectors of every sort, and the budgets and annotations beside them, as the controller's watches bring them.

use std::sync::Arc;

use joiner_crds::NodeClassRef;
use joiner_model::{Catalog, Inputs, InstanceType, Offering, Price, Resources, keys, labels};
use joiner_state::{Class, Context, Gates, Index, Kind, Settings};
use kube::runtime::watcher::Event;
use serde_json::Value;

fn catalog() -> Catalog {
    let instance_type = |cpus: i64| {
        let resources = Resources::from_iter([(keys::CPU, 1000 * cpus), (keys::MEMORY, cpus << 32), (keys::PODS, 20)]);
        let offering = |zone| Offering {
            labels: Arc::new(labels([(keys::ZONE, zone), (keys::CAPACITY_TYPE, keys::ON_DEMAND)])),
            price: Price::from_dollars(0.05 * cpus as f64),
            available: true,
            ..Offering::default()
        };
        let name = format!("c{cpus}");
        InstanceType {
            labels: Arc::new(labels([(keys::INSTANCE_TYPE, &*name), ("cpus", &*cpus.to_string())])),
            name: name.into(),
            capacity: resources.clone(),
            allocatable: resources,
            offerings: ["a", "b"].map(offering).into(),
            ..InstanceType::default()
        }
    };
    Catalog { types: [2, 4, 8].map(instance_type).into(), ..Catalog::default() }
}

/// Accepts the input if every object is read with no complaint. It is planned either way.
pub fn objects(yaml: &str) -> bool {
    let Ok(objects) = serde_saphyr::from_str::<Vec<Value>>(yaml) else { return false };
    let class = NodeClassRef { group: "cloud.test".into(), kind: "Class".into(), name: "default".into() };
    let mut index = Index::new(Settings {
        class_kinds: vec![("cloud.test".into(), "Class".into())],
        gates: Gates { node_overlay: true, ..Gates::default() },
        ..Settings::default()
    });
    let mut is_sound = true;
    for object in objects {
        let text = |field: &str| object[field].as_str().unwrap_or_default();
        let read = Kind::of(text("apiVersion"), text("kind")).zip(serde_json::from_str(&object.to_string()).ok());
        is_sound &= read.is_some_and(|(kind, raw)| index.observe(kind, Event::Apply(raw)).is_ok());
    }
    let classes = [(class, Class { catalog: Arc::new(catalog()), unusable: None })].into();
    let inputs = Inputs { now: "2026-01-05T12:00:00Z".parse().unwrap_or_default(), ..Inputs::default() };
    let snapshot = index.snapshot(inputs.now, &Context { classes, ..Context::default() });
    let plan = joiner_planner::plan(&snapshot, &inputs);
    let reasons = plan.unschedulable.iter().map(|it| it.reason.to_string());
    assert!(reasons.chain(plan.kept.iter().map(|it| it.reason.to_string())).all(|reason| !reason.is_empty()));
    is_sound && index.notes().is_empty() && plan.unschedulable.is_empty()
}
