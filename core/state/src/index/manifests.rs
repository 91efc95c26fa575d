//! Does to manifests what the API server and the workloads' controllers would.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Index;
use crate::object::Content;
use crate::pod::{Resolver, admit, apply_priority_class};
use crate::wire::Body;
use crate::workload::edits::{self, Growth};
use crate::workload::{Expansion, add_namespaces, provide_claims};
use crate::{Note, Object, ObjectKey, TooManyPods};

impl Index {
    /// Applies an edit, which replaces `earlier` and is newer than the input's pods and NodeClaims.
    /// [`Self::finish_input`] then scales or replaces a workload's pods, and a pool's NodeClaims may drift.
    pub fn apply_edit(&mut self, mut object: Object, earlier: Option<&Object>) {
        let workload = |object: &Object| match object {
            Object::BuiltIn(object) => match &object.content {
                Content::Other(Body::Workload(workload)) => Some(workload.clone()),
                _ => None,
            },
            _ => None,
        };
        if workload(&object).is_some() {
            self.edits.insert(object.key(), earlier.and_then(workload));
        }
        // A pool that was copied from the cluster and then edited still has the hash of its old template.
        if let Object::NodePool(pool) = &mut object {
            pool.metadata.annotations.iter_mut().for_each(|all| drop(all.remove(joiner_model::keys::POOL_HASH)));
        }
        self.apply(object);
    }

    /// When there are manifests, call this once all objects are applied. It gives bare pods the defaults of admission,
    /// and turns each workload whose pods are not in the input into pending pods.
    pub fn finish_input(&mut self) -> Result<(), TooManyPods> {
        if !self.settings.source.has_manifests() {
            return Ok(());
        }
        let used =
            self.pods.all().map(|record| &record.pod.namespace).chain(self.unadmitted.keys().map(|key| &key.namespace));
        for key in add_namespaces(&mut self.store, used, &self.settings) {
            self.pods.mark_changed(&key);
        }
        let mut notes = Vec::new();
        for (key, mut pod) in std::mem::take(&mut self.unadmitted) {
            if pod.spec.node_name.is_empty() {
                let remarks = admit(&mut pod.spec, &key.namespace, &self.store);
                notes.extend(remarks.into_iter().map(|remark| remark.about(&key)));
            } else {
                // It is already running, and may predate any LimitRange, so only its priority is filled in.
                apply_priority_class(&mut pod.spec, &self.store).ok();
            }
            provide_claims(&mut self.store, &pod.spec, &key.namespace, &key.name, &self.settings);
            self.remove(&key);
            self.put_pod(&key, &pod);
        }
        let edited = self.apply_edits_to_pods(&mut notes);
        self.expansion = Expansion::new(&mut self.store, &self.pods, &edited, &self.settings, &mut self.shared)?;
        self.expansion.notes.extend(notes);
        for pods in self.expansion.pods.chunk_by(|a, b| Arc::ptr_eq(&a.shape, &b.shape)) {
            self.pods.check_selectors(&pods[0].shape);
        }
        Ok(())
    }

    /// Deletes the pods that edits would remove. Returns each edited workload, with the pods to add if it had any.
    fn apply_edits_to_pods(&mut self, notes: &mut Vec<Note>) -> BTreeMap<ObjectKey, Option<Growth>> {
        let (mut edited, mut by_namespace) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for record in self.pods.all().filter(|it| !self.edits.is_empty() && !it.is_finished() && !it.pod.terminating) {
            by_namespace.entry(record.pod.namespace.clone()).or_default().push(record.clone());
        }
        for (key, earlier) in std::mem::take(&mut self.edits) {
            let neighbours = by_namespace.get(&key.namespace).map_or(&[][..], Vec::as_slice);
            let resolver = Resolver { settings: &self.settings, store: &self.store };
            let growth = edits::outcome(&key, earlier.as_deref(), neighbours, &self.pods, resolver, &mut self.shared)
                .map(|outcome| {
                    outcome.deleted.iter().for_each(|pod| drop(self.remove(pod)));
                    notes.extend(outcome.remark.map(|remark| remark.about(&key)));
                    outcome.growth
                });
            edited.insert(key, growth);
        }
        edited
    }
}
