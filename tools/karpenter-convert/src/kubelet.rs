//! Kubelet settings belonged to a pool, and in v1 belong to its class. Pools that share a class and differ in them
//! need a copy of the class each.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::document::{CLASS_KIND, Document, Sort, Version};
use crate::fields::{Entries, Fields, put, scalar_text};
use crate::metadata;

const FIELD: &str = "spec.template.spec.kubelet";
const UNCHANGED: [&str; 10] = [
    "clusterDNS",
    "cpuCFSQuota",
    "evictionHard",
    "evictionMaxPodGracePeriod",
    "evictionSoft",
    "evictionSoftGracePeriod",
    "imageGCHighThresholdPercent",
    "imageGCLowThresholdPercent",
    "maxPods",
    "podsPerCore",
];

pub(crate) fn read(mut kubelet: Fields) -> Entries {
    if kubelet.take("containerRuntime").is_some_and(|runtime| runtime != "containerd") {
        kubelet.warn("containerRuntime", "left out; nodes now run containerd");
    }
    let mut settings = kubelet.take_all(&UNCHANGED);
    for field in ["kubeReserved", "systemReserved"] {
        // These were quantities, which may be numbers, and are now text.
        let amounts = kubelet.map(field).rest().into_iter();
        let amounts = amounts.map(|(resource, amount)| (resource, scalar_text(&amount).map_or(amount, Value::from)));
        put(&mut settings, field, amounts.collect::<Entries>());
    }
    kubelet.finish();
    settings
}

pub(crate) fn from_annotation(pool: &Document) -> Option<Entries> {
    let path = format!("metadata.annotations.{}", metadata::KUBELET);
    let parsed = serde_json::from_str(pool.annotation(metadata::KUBELET)?)
        .inspect_err(|error| pool.notes.refuse(&path, format!("is not JSON ({error}); correct or remove it")));
    Some(read(Fields::new(&pool.notes, &path, parsed.ok()))).filter(|settings| !settings.is_empty())
}

/// For one class, the settings that it gets and those of each copy, by name.
type Variants = BTreeMap<String, Entries>;

pub(crate) fn move_to_classes(mut documents: Vec<Document>) -> Vec<Document> {
    let mut classes = BTreeMap::new();
    let mut users = BTreeMap::<String, Vec<&mut Document>>::new();
    for document in &mut documents {
        match document.sort {
            Sort::Class(_) => {
                let own = document.value["spec"]["kubelet"].as_object().cloned().unwrap_or_default();
                classes.insert(document.name().to_owned(), own);
            }
            Sort::Pool(Version::V1) => users.entry(class_of(document)).or_default().push(document),
            _ => {}
        }
    }
    let mut variants = BTreeMap::new();
    for (class, mut pools) in users {
        match classes.get(&class) {
            Some(own) => drop(variants.insert(class.clone(), assign_copies(&class, own, &mut pools))),
            None => pools.iter().filter(|pool| pool.kubelet.is_some()).for_each(|pool| {
                let fix = "convert the pool and its class together";
                pool.notes.refuse(FIELD, format!("must move to the class {class}, which is not in the input; {fix}"));
            }),
        }
    }
    let with_variants = |document: Document| match variants.get(document.name()) {
        Some(variants) if document.sort == Sort::Class(Version::V1) => with_copies(document, variants),
        _ => vec![document],
    };
    documents.into_iter().flat_map(with_variants).collect()
}

/// Another provider's class gets a name that no EC2NodeClass has.
fn class_of(pool: &Document) -> String {
    let reference = &pool.value["spec"]["template"]["spec"]["nodeClassRef"];
    let [kind, name] = ["kind", "name"].map(|field| reference[field].as_str().unwrap_or_default());
    if kind == CLASS_KIND { name.to_owned() } else { format!("{kind} {name}") }
}

/// Decides which pools keep the class, and points the others at copies.
fn assign_copies(class: &str, own: &Entries, pools: &mut [&mut Document]) -> Variants {
    let mut groups = BTreeMap::<String, BTreeSet<&str>>::new();
    for pool in pools.iter() {
        groups.entry(fingerprint(pool.kubelet.as_ref().unwrap_or(own))).or_default().insert(pool.name());
    }
    // The class stays as it is if a pool wants it so. Otherwise the fewest pools move, whatever the input's order.
    let unchanged = fingerprint(own);
    let largest = groups.iter().min_by_key(|(key, names)| (**key != unchanged, usize::MAX - names.len(), *names));
    let keeper = largest.map(|(key, _)| key.clone()).unwrap_or_default();

    let mut variants = Variants::new();
    for pool in pools {
        let Some(settings) = pool.kubelet.take().filter(|settings| settings != own) else { continue };
        let key = fingerprint(&settings);
        let name = if key == keeper { class.to_owned() } else { metadata::suffixed(class, &key) };
        if key == keeper {
            pool.notes.warn(FIELD, format!("moves to the class {class}, and applies to every pool that uses it"));
        } else {
            let reason = format!("differs from that of other pools of the class {class}");
            pool.notes.warn(FIELD, format!("{reason}, so it moves to the copy {name}; the pool's nodes will drift"));
            if let Some(reference) = pool.value.pointer_mut("/spec/template/spec/nodeClassRef/name") {
                *reference = name.as_str().into();
            }
        }
        if settings.contains_key("evictionSoft") {
            let message = "no longer counts against a node's allocatable, so more pods may be planned onto it";
            pool.notes.warn(&format!("{FIELD}.evictionSoft"), message);
        }
        variants.insert(name, settings);
    }
    variants
}

/// A copy is named after its settings, so its name does not depend on which other pools there are.
fn fingerprint(settings: &Entries) -> String {
    let digest = Sha256::digest(Value::from(settings.clone()).to_string());
    digest.iter().take(4).map(|byte| format!("{byte:02x}")).collect()
}

fn with_copies(mut class: Document, variants: &Variants) -> Vec<Document> {
    let mut copies = Vec::new();
    for (name, settings) in variants {
        if name == class.name() {
            set(&mut class, name, settings);
        } else {
            let mut copy = Document { notes: class.notes.blank(), ..class.clone() };
            set(&mut copy, name, settings);
            copies.push(copy);
        }
    }
    std::iter::once(class).chain(copies).collect()
}

fn set(class: &mut Document, name: &str, settings: &Entries) {
    class.rewrite(class.sort, |spec| spec.rest());
    class.value["metadata"]["name"] = name.into();
    class.value["spec"]["kubelet"] = settings.clone().into();
}
