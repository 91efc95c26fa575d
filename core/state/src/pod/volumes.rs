//! Where a pod's volumes can be reached, and which drivers attach them.

use joiner_model::{Attachment, Requirement, Requirements, Selector, Text, keys};

use super::resolve::{Findings, Resolver};
use crate::annotations::{BIND_COMPLETED, DEFAULT_CLASS, LEGACY_CLASS, SELECTED_NODE};
use crate::free_volumes::affinity;
use crate::wire::{CsiDriver, InBody, PersistentVolume, StorageClass, VolumeClaim, VolumeSpec};
use crate::{Kind, ObjectKey, Remark, Source, selectors};

/// An in-tree volume plugin: its name, the CSI driver that replaces it, and a test for its volumes.
struct InTree(&'static str, &'static str, fn(&VolumeSpec) -> bool);

const IN_TREE: [InTree; 7] = [
    InTree("aws-ebs", "ebs.csi.aws.com", |spec| spec.aws_elastic_block_store.is_some()),
    InTree("gce-pd", "pd.csi.storage.gke.io", |spec| spec.gce_persistent_disk.is_some()),
    InTree("azure-disk", "disk.csi.azure.com", |spec| spec.azure_disk.is_some()),
    InTree("azure-file", "file.csi.azure.com", |spec| spec.azure_file.is_some()),
    InTree("cinder", "cinder.csi.openstack.org", |spec| spec.cinder.is_some()),
    InTree("vsphere-volume", "csi.vsphere.vmware.com", |spec| spec.vsphere_volume.is_some()),
    InTree("portworx-volume", "pxd.portworx.com", |spec| spec.portworx_volume.is_some()),
];

/// A pod's PersistentVolumeClaim.
pub(super) struct Pvc<'a> {
    pub(super) key: &'a ObjectKey,
    pub(super) object: &'a VolumeClaim,
    /// It is only a manifest, so it gets the default class, and is bound once it is applied.
    pub(super) is_manifest: bool,
    /// It belongs to an ephemeral volume, and is resolved as the new PVC that the pod's successor will get.
    pub(super) is_recreated: bool,
}

/// One volume's demands on a node.
#[derive(Default)]
struct Needs<'a> {
    driver: Option<Text>,
    nodes: Selector,
    volume: Option<&'a VolumeSpec>,
}

impl<'a> Resolver<'a> {
    /// Adds one claim to `found`. An error is a phrase that follows the claim's name.
    pub(super) fn volume(
        self,
        namespace: &Text,
        name: &Text,
        is_recreated: bool,
        found: &mut Findings,
    ) -> Result<(), String> {
        let key = &ObjectKey { kind: Kind::PersistentVolumeClaim, namespace: namespace.clone(), name: name.clone() };
        let object = self.fetch::<VolumeClaim>(key.clone(), found).map_err(|_| "does not exist")?;
        let Some(object @ VolumeClaim { metadata, spec, status }) = object else { return Ok(()) };
        let is_manifest = self.settings.source.has_manifests() && metadata.uid.is_empty() && status.phase.is_empty();
        // A problem with the volume blocks a new pod, but a running one still has it attached, so `needs` is kept.
        let mut needs = Needs::default();
        let mut outcome = None;
        if let Some(volume) = spec.volume_name.as_ref().filter(|volume| !volume.is_empty()) {
            let is_bound = is_manifest || metadata.annotation(BIND_COMPLETED).is_some();
            let unfinished = || format!("is not bound to PersistentVolume {volume} yet");
            outcome = Some(self.bound(volume, &mut needs, found).and(is_bound.then_some(()).ok_or_else(unfinished)));
        }
        let outcome = outcome.filter(|_| !is_recreated).unwrap_or_else(|| {
            needs.nodes = Selector::default();
            self.unbound(&Pvc { key, object, is_manifest, is_recreated }, &mut needs, found)
        });
        if needs.nodes != Selector::default() {
            found.volume_nodes = Some(found.volume_nodes.take().unwrap_or_default().and(&needs.nodes));
        }
        let volume = Text::from(format!("{namespace}/{name}"));
        if spec.access_modes.iter().any(|mode| &**mode == "ReadWriteOncePod") {
            found.contested.single_pod.push(key.clone());
        } else if self.is_single_node(object, &needs, found) {
            found.single_node_claims.push(volume.clone());
        }
        found.volumes.extend(needs.driver.map(|driver| Attachment { driver, volume }));
        match status.phase.as_str() {
            _ if is_recreated => outcome,
            _ if metadata.is_deleting() => Err("is being deleted".into()),
            "Lost" => Err("has lost its PersistentVolume".into()),
            _ => outcome,
        }
    }

    /// Whether only one node can attach it. kube-scheduler ignores this: a pod on a second node binds but never starts.
    fn is_single_node(self, claim: &VolumeClaim, needs: &Needs, found: &mut Findings) -> bool {
        let of_volume = needs.volume.map(|volume| &volume.access_modes).filter(|modes| !modes.is_empty());
        let modes = of_volume.unwrap_or(&claim.spec.access_modes);
        // Only attaching enforces an access mode.
        let mut drivers = needs.driver.iter().filter_map(|name| self.driver(name, found));
        let is_attached = needs.volume.is_none_or(|volume| volume.nfs.is_none() && volume.host_path.is_none())
            && drivers.all(|it| it.spec.attach_required != Some(false));
        is_attached && !modes.is_empty() && !modes.iter().any(|mode| mode.ends_with("Many"))
    }

    /// A CSIDriver object is optional, so a missing one gets no remark.
    pub(super) fn driver(self, name: &Text, found: &mut Findings) -> Option<&'a CsiDriver> {
        let key = ObjectKey::global(Kind::CSIDriver, name);
        found.read.push(key.clone());
        self.store.get(&key)
    }

    /// Files need not hold everything, so there a missing object gets a remark, and is no error.
    fn fetch<T: InBody>(self, key: ObjectKey, found: &mut Findings) -> Result<Option<&'a T>, String> {
        found.read.push(key.clone());
        match self.store.get(&key) {
            None if self.settings.source != Source::Files => return Err(format!("names {key}, which does not exist")),
            None => found.remarks.push(Remark::Missing { missing: key }),
            object => return Ok(object),
        }
        Ok(None)
    }

    fn bound(self, name: &Text, needs: &mut Needs<'a>, found: &mut Findings) -> Result<(), String> {
        let key = ObjectKey::global(Kind::PersistentVolume, name);
        let Some(volume) = self.fetch::<PersistentVolume>(key, found)? else { return Ok(()) };
        let in_tree = || IN_TREE.iter().find(|InTree(.., owns)| owns(&volume.spec)).map(|it| it.1.into());
        needs.driver = volume.spec.csi.as_ref().map(|csi| csi.driver.clone()).or_else(in_tree);
        needs.volume = Some(&volume.spec);
        let invalid = |problem| format!("has PersistentVolume {name}, whose nodeAffinity is not valid: {problem}");
        needs.nodes = affinity(volume).map_err(invalid)?.and(&labelled_zones(volume).into());
        if volume.metadata.is_deleting() {
            Err(format!("has PersistentVolume {name}, which is being deleted"))
        } else {
            Ok(())
        }
    }

    fn unbound(self, claim: &Pvc, needs: &mut Needs, found: &mut Findings) -> Result<(), String> {
        let VolumeClaim { metadata, spec, .. } = claim.object;
        let mut class_name = metadata.annotations.get(LEGACY_CLASS).or(spec.storage_class_name.as_ref());
        if class_name.is_none() && (claim.is_manifest || claim.is_recreated) {
            found.read.push(ObjectKey::every(Kind::StorageClass, &Text::default()));
            class_name = self.default_class();
        }
        let problem = match class_name.filter(|class| !class.is_empty()) {
            None => "is not bound, and has no StorageClass".into(),
            Some(class_name) => {
                let key = ObjectKey::global(Kind::StorageClass, class_name);
                let Some(class) = self.fetch::<StorageClass>(key, found)? else { return Ok(()) };
                needs.driver = needs.driver.take().or_else(|| driver_of(&class.provisioner));
                if class.volume_binding_mode != "WaitForFirstConsumer" && !claim.is_recreated {
                    needs.nodes = class.allowed_nodes();
                    format!("is not bound yet, and its StorageClass {class_name} binds without waiting for a node")
                } else if let Some(node) = metadata.annotation(SELECTED_NODE).filter(|_| !claim.is_recreated) {
                    needs.nodes = selectors::node_named(node);
                    return Ok(());
                } else {
                    needs.nodes = self.bindable(claim, class_name, class, found)?;
                    return Ok(());
                }
            }
        };
        if !claim.is_manifest {
            return Err(problem);
        }
        found.remarks.push(Remark::AssumedToBind { claim: claim.key.name.clone() });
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
        Some(name) => IN_TREE.iter().find(|InTree(own, ..)| *own == name).map(|it| it.1.into()),
        None => Some(provisioner.clone()).filter(|driver| !driver.is_empty()),
    }
}

/// Older volumes name their zones in a label, joined by two underscores.
fn labelled_zones(volume: &PersistentVolume) -> Requirements {
    let labels = volume.metadata.labels.iter().map(|(key, value)| (keys::modern(key), value));
    let topology = labels.filter(|(key, _)| matches!(*key, keys::ZONE | keys::REGION));
    topology.map(|(key, value)| (key, Requirement::one_of(value.split("__")))).collect()
}
