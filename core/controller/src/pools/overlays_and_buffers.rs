//! The status of NodeOverlays and CapacityBuffers.

use joiner_crds::condition::{PROVISIONING, READY_FOR_PROVISIONING, VALIDATION_SUCCEEDED};
use joiner_crds::{CapacityBufferStatus, ConditionStatus, Conditioned, PodTemplateRef};
use joiner_model::{Plan, Snapshot, Text};
use joiner_state::Kind;
use kube::Resource;
use serde_json::Value;

use super::Pools;
use crate::client::Call;
use crate::client::patch::diff;
use crate::message::{Command, Job, Signal, Step};
use crate::objects::name_of;
use crate::outbox::Outbox;
use crate::view::View;

pub(super) fn wake_all(view: &View, out: &mut Outbox) {
    for (overlay, _) in view.index.overlays() {
        out.wake(Job::Overlay(name_of(&**overlay).into()));
    }
    for (buffer, _) in view.index.buffers() {
        let namespace = buffer.metadata.namespace.as_deref().unwrap_or_default();
        out.wake(Job::Buffer(namespace.into(), name_of(&**buffer).into()));
    }
}

impl Pools {
    /// Notes which buffers the plan found room for without a launch.
    pub(crate) fn note_plan(&mut self, view: &View, out: &mut Outbox, snapshot: &Snapshot, plan: &Plan) {
        let launched_for = plan.claims.iter().flat_map(|claim| &claim.pods).map(|assignment| &assignment.pod);
        let lacking = launched_for.chain(plan.unschedulable.iter().map(|unplaced| &unplaced.pod));
        self.buffers_fit.clear();
        for (pod, fits) in snapshot.pending.iter().map(|pod| (pod, true)).chain(lacking.map(|pod| (pod, false))) {
            if let Some(buffer) = pod.owner.as_ref().filter(|owner| *owner.kind == *Kind::CapacityBuffer.name()) {
                self.buffers_fit.insert((buffer.namespace.clone(), buffer.name.clone()), fits);
            }
        }
        wake_all(view, out);
    }

    pub(crate) fn reconcile_overlay(&self, view: &View, name: &str) -> Step {
        let Some((old, verdict)) = view.index.overlays().find(|(overlay, _)| name_of(&***overlay) == name) else {
            return Step::Idle;
        };
        let mut new = (**old).clone();
        match verdict {
            Ok(()) => new.set_true(VALIDATION_SUCCEEDED, view.now),
            Err(why) => {
                new.set_condition(VALIDATION_SUCCEEDED, ConditionStatus::False, why.reason, &why.message, view.now)
            }
        };
        write_status(Kind::NodeOverlay, &new, diff(&old.status, &new.status))
    }

    pub(crate) fn reconcile_buffer(&mut self, view: &View, out: &mut Outbox, namespace: &Text, name: &Text) -> Step {
        use ConditionStatus::{False, True};
        let found = view
            .index
            .buffers()
            .find(|(it, _)| it.metadata.namespace.as_deref() == Some(namespace) && name_of(&***it) == &**name);
        let Some((old, size)) = found else { return Step::Idle };
        let (mut new, now) = ((**old).clone(), view.now);
        let size_of = |status: &CapacityBufferStatus| (status.replicas, status.pod_template_generation);
        let mut is_resized = false;
        let provisioning = match size {
            Err(why) => {
                new.set_condition(READY_FOR_PROVISIONING, False, why.reason, &why.message, now);
                Some((False, "NotReadyForProvisioning", "the buffer's pods are not known"))
            }
            Ok(size) => {
                new.set_condition(READY_FOR_PROVISIONING, True, "Resolved", "", now);
                let status = new.status.get_or_insert_default();
                status.replicas = size.replicas.try_into().ok();
                status.pod_template_ref =
                    size.template.as_ref().map(|(name, _)| PodTemplateRef { name: name.to_string() });
                status.pod_template_generation = size.template.as_ref().map(|(_, generation)| *generation);
                status.provisioning_strategy = Some(old.spec.provisioning_strategy().into());
                is_resized = old.status.as_ref().is_none_or(|old| size_of(old) != size_of(status));
                if is_resized {
                    self.buffers_fit.remove(&(namespace.clone(), name.clone()));
                }
                match self.buffers_fit.get(&(namespace.clone(), name.clone())) {
                    _ if size.replicas == 0 => Some((False, "BufferEmpty", "the buffer has no pods")),
                    Some(true) => Some((True, "FitsExistingCapacity", "")),
                    Some(false) => Some((False, "RequiresNewCapacity", "some of the buffer has no room yet")),
                    None => None,
                }
            }
        };
        if let Some((status, reason, message)) = provisioning {
            new.set_condition(PROVISIONING, status, reason, message, now);
        }
        let patch = diff(&old.status, &new.status);
        if is_resized || (patch.is_some() && !old.is_true(READY_FOR_PROVISIONING)) {
            out.provision();
        }
        write_status(Kind::CapacityBuffer, &new, patch)
    }
}

pub(super) fn write_status<K: Resource<DynamicType = ()>>(kind: Kind, object: &K, patch: Option<Value>) -> Step {
    let Some(patch) = patch else { return Step::Idle };
    let write = Command::PatchStatus(kind, Call::patch_status(object, patch));
    Command::InOrder(vec![write, Command::Signal(Signal::TakeSnapshot)]).into()
}
