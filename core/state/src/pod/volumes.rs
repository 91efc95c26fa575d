//! Where a pod's volumes can be reached, and which drivers attach them.

use joiner_model::{Attachment, Requirement, Requirements, Selector, Text, keys};

use super::resolve::{Findings, Resolver};
use crate::store::{BIND_COMPLETED, DEFAULT_CLASS, LEGACY_CLASS};
use crate::wire::{InBody, PersistentVolume, StorageClass, TopologyTerm, VolumeClaim, VolumeSpec};
use crate::{Key, Kind, Remark, Source, selectors};

/// A driver that was once part of Kubernetes: its name there, its CSI name, and whether a volume is one of its own.
struct InTree(&'static str, &'static str, fn(&VolumeSpec) -> bool);

impl InTree {
    fn csi_name(&self) -> Text {
        self.1.into()
    }
}

const IN_TREE: [InTree; 7] = [
    InTree("aws-ebs", "ebs.csi.aws.com", |spec| spec.aws_elastic_block_store.is_some()),
    InTree("gce-pd", "pd.csi.storage.gke.io", |spec| spec.gce_persistent_disk.is_some()),
    InTree("azure-disk", "disk.csi.azure.com", |spec| spec.azure_disk.is_some()),
    InTree("azure-file", "file.csi.azure.com", |spec| spec.azure_file.is_some()),
    InTree("cinder", "cinder.csi.openstack.org", |spec| spec.cinder.is_some()),
    InTree("vsphere-volume", "csi.vsphere.vmware.com", |spec| spec.vsphere_volume.is_some()),
    InTree("portworx-volume", "pxd.portworx.com", |spec| spec.portworx_volume.is_some()),
];

/// One volume's demands on a node.
#[derive(Default)]
struct Needs {
    driver: Option<Text>,
    nodes: Selector,
}

impl<'a> Resolver<'a> {
    /// Adds one claim to `found`. An error is a phrase that follows the claim's name.
    pub(super) fn volume(self, namespace: &Text, name: &Text, found: &mut Findings) -> Result<(), String> {
        let key = Key { kind: Kind::PersistentVolumeClaim, namespace: namespace.clone(), name: name.clone() };
        let Some(claim) = self.fetch::<VolumeClaim>(key, found).map_err(|_| "does not exist")? else { return Ok(()) };
        // A claim that is only a manifest gets the default class, and is bound once it is applied.
        let is_manifest =
            self.settings.source.has_manifests() && claim.metadata.uid.is_empty() && claim.status.phase.is_empty();
        // What is wrong with a volume stops a new pod, but a running one still has it attached.
        let mut needs = Needs::default();
        let outcome = match claim.spec.volume_name.as_ref().filter(|volume| !volume.is_empty()) {
            Some(volume) => self.bound(volume, &mut needs, found).and_then(|()| {
                let is_bound = is_manifest || claim.metadata.annotation(BIND_COMPLETED).is_some();
                if is_bound { Ok(()) } else { Err(format!("is not bound to PersistentVolume {volume} yet")) }
            }),
            None => self.unbound(name, claim, is_manifest, &mut needs, found),
        };
        if needs.nodes != Selector::default() {
            found.volume_nodes = Some(found.volume_nodes.take().unwrap_or_default().and(&needs.nodes));
        }
        if let Some(driver) = needs.driver {
            found.volumes.push(Attachment { driver, volume: format!("{namespace}/{name}").into() });
        }
        match claim.status.phase.as_str() {
            _ if claim.metadata.is_deleting() => Err("is being deleted".into()),
            "Lost" => Err("has lost its PersistentVolume".into()),
            _ => outcome,
        }
    }

    /// Files need not hold everything, so there a missing object gets a remark, and is no error.
    fn fetch<T: InBody>(self, key: Key, found: &mut Findings) -> Result<Option<&'a T>, String> {
        found.read.push(key.clone());
        match self.store.get(&key) {
            None if self.settings.source != Source::Files => return Err(format!("names {key}, which does not exist")),
            None => found.remarks.push(Remark::Missing { missing: key }),
            object => return Ok(object),
        }
        Ok(None)
    }

    fn bound(self, name: &Text, needs: &mut Needs, found: &mut Findings) -> Result<(), String> {
        let key = Key::global(Kind::PersistentVolume, name);
        let Some(volume) = self.fetch::<PersistentVolume>(key, found)? else { return Ok(()) };
        let in_tree = || IN_TREE.iter().find(|InTree(.., owns)| owns(&volume.spec)).map(InTree::csi_name);
        needs.driver = volume.spec.csi.as_ref().map(|csi| csi.driver.clone()).or_else(in_tree);
        needs.nodes = labelled_zones(volume).into();
        if let Some(required) = &volume.spec.node_affinity.required {
            let invalid = |problem| format!("has PersistentVolume {name}, whose nodeAffinity is not valid: {problem}");
            needs.nodes = needs.nodes.and(&selectors::node_selector(required).map_err(invalid)?);
        }
        if volume.metadata.is_deleting() {
            Err(format!("has PersistentVolume {name}, which is being deleted"))
        } else {
            Ok(())
        }
    }

    fn unbound(
        self,
        name: &Text,
        claim: &VolumeClaim,
        is_manifest: bool,
        needs: &mut Needs,
        found: &mut Findings,
    ) -> Result<(), String> {
        let mut class_name = claim.metadata.annotations.get(LEGACY_CLASS).or(claim.spec.storage_class_name.as_ref());
        if class_name.is_none() && is_manifest {
            found.read.push(Key::every(Kind::StorageClass, &Text::default()));
            class_name = self.default_class();
        }
        let problem = match class_name.filter(|class| !class.is_empty()) {
            None => "is not bound, and has no StorageClass".into(),
            Some(class_name) => {
                let key = Key::global(Kind::StorageClass, class_name);
                let Some(class) = self.fetch::<StorageClass>(key, found)? else { return Ok(()) };
                needs.driver = driver_of(&class.provisioner);
                if !class.allowed_topologies.is_empty() {
                    needs.nodes = Selector::any_of(class.allowed_topologies.iter().filter_map(topology));
                }
                if class.volume_binding_mode == "WaitForFirstConsumer" {
                    return Ok(());
                }
                format!("is not bound yet, and its StorageClass {class_name} binds without waiting for a node")
            }
        };
        if !is_manifest {
            return Err(problem);
        }
        found.remarks.push(Remark::AssumedToBind { claim: name.clone() });
        Ok(())
    }

    /// Of several, the newest counts.
    fn default_class(self) -> Option<&'a Text> {
        let classes = self.store.all::<StorageClass>(Kind::StorageClass);
        let defaults = classes.filter(|(_, class)| class.metadata.annotation(DEFAULT_CLASS) == Some("true"));
        defaults.min_by_key(|(_, class)| std::cmp::Reverse(class.metadata.creation_timestamp)).map(|(key, _)| &key.name)
    }
}

fn driver_of(provisioner: &Text) -> Option<Text> {
    match provisioner.strip_prefix("kubernetes.io/") {
        Some(name) => IN_TREE.iter().find(|InTree(own, ..)| *own == name).map(InTree::csi_name),
        None => Some(provisioner.clone()).filter(|driver| !driver.is_empty()),
    }
}

/// `None` for an empty term, which matches no node.
fn topology(term: &TopologyTerm) -> Option<Requirements> {
    let expressions = term.match_label_expressions.iter();
    let term: Requirements =
        expressions.map(|it| (keys::modern(&it.key), Requirement::one_of(it.values.iter().cloned()))).collect();
    Some(term).filter(|term| !term.is_empty())
}

/// Older volumes name their zones in a label, joined by two underscores.
fn labelled_zones(volume: &PersistentVolume) -> Requirements {
    let labels = volume.metadata.labels.iter().map(|(key, value)| (keys::modern(key), value));
    let places = labels.filter(|(key, _)| matches!(*key, keys::ZONE | keys::REGION));
    places.map(|(key, value)| (key, Requirement::one_of(value.split("__")))).collect()
}
