//! Makes the input's workloads ones that their controllers can carry on with, and says what is left out.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::keys::TEMPLATE_HASH;
use joiner_sim::{Action, Fields};
use joiner_state::{Kind, Object, ObjectKey};
use serde_json::{Value, json};

use crate::words::{abridged, count};

type Objects = BTreeMap<ObjectKey, Value>;

const SIMULATED: [Kind; 5] = [Kind::Deployment, Kind::ReplicaSet, Kind::StatefulSet, Kind::DaemonSet, Kind::Job];

/// Returns the notes.
pub(super) fn prepare(objects: &mut Objects) -> Vec<String> {
    // They only record a Deployment's history. In a snapshot, which has no images, they would pass for the current one.
    objects.retain(|key, it| key.kind != Kind::ReplicaSet || it["spec"]["replicas"] != 0 || it.controller().is_none());

    let (mut pods_by_owner, mut orphans) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, usize>::new());
    for (key, pod) in objects.iter().filter(|(key, pod)| key.kind == Kind::Pod && pod.is_active()) {
        let owner = pod.controller().unwrap_or(&Value::Null);
        let kind = Kind::of(owner["apiVersion"].text(), owner["kind"].text()).filter(|it| SIMULATED.contains(it));
        match kind.map(|kind| ObjectKey::new(kind, &key.namespace, owner["name"].text())) {
            Some(owner)
                if objects.contains_key(&owner) || matches!(owner.kind, Kind::ReplicaSet | Kind::StatefulSet) =>
            {
                pods_by_owner.entry(owner).or_default().push(key.clone());
            }
            // A static pod is meant to end with its node.
            _ if owner["kind"] == "Node" => {}
            _ => *orphans.entry(owner["kind"].as_str().unwrap_or("no owner").to_owned()).or_default() += 1,
        }
    }
    let (mut inferred, given) = (Vec::new(), BTreeSet::from_iter(objects.keys().cloned()));
    let mut replicas = BTreeMap::<_, usize>::new();
    for (key, pods) in pods_by_owner {
        let Some(pod) = pods.first().and_then(|pod| objects.get(pod)).cloned() else { continue };
        if !objects.contains_key(&key) {
            let owner = infer_owner(&key, &pod, pods.len(), objects);
            // In mid-rollout, an inferred Deployment has the pods of several ReplicaSets.
            let parent =
                owner.controller().map(|it| ObjectKey::new(Kind::Deployment, &key.namespace, it["name"].text()));
            if let Some(parent) = parent.filter(|parent| !given.contains(parent)) {
                *replicas.entry(parent).or_default() += pods.len();
            }
            inferred.push(key.to_string());
            objects.insert(key.clone(), owner);
        }
        // A manifest has no uid, and its pods would not count as its own.
        if let Some((owner, reference)) = objects.get_mut(&key).zip(pod.controller())
            && owner["metadata"]["uid"].is_null()
        {
            owner["metadata"]["uid"] = reference["uid"].clone();
        }
    }

    for (key, replicas) in replicas {
        objects.entry(key).and_modify(|deployment| deployment["spec"]["replicas"] = replicas.into());
    }

    let mut notes = Vec::new();
    if !inferred.is_empty() {
        notes.push(format!("Not in the input, and so inferred from their pods: {}.", abridged(inferred.iter(), 3)));
    }
    if !orphans.is_empty() {
        let pods = count(orphans.values().sum(), "pod");
        let owners = abridged(orphans.iter().map(|(kind, pods)| format!("{pods} of {kind}")), 5);
        notes.push(format!("{pods} will not be replaced if evicted, for want of a simulated owner: {owners}."));
    }
    let endless = |(key, job): &(&ObjectKey, &Value)| {
        let run_time = &job["spec"]["template"]["metadata"]["annotations"][Action::RUN_TIME];
        key.kind == Kind::Job && run_time.is_null() && job["status"]["completionTime"].is_null()
    };
    let endless = Vec::from_iter(objects.iter().filter(endless).map(|(key, _)| key));
    if !endless.is_empty() {
        let (jobs, annotation) = (abridged(endless.iter(), 3), Action::RUN_TIME);
        notes.push(format!("The pods of {jobs} never finish, since they have no annotation {annotation}."));
    }
    let others = Vec::from_iter(objects.keys().filter(|key| key.kind == Kind::ReplicationController));
    if !others.is_empty() {
        notes
            .push(format!("No pods are created for {}: that controller is not simulated.", abridged(others.iter(), 3)));
    }
    notes
}

/// A ReplicaSet or StatefulSet that would have made `pod`.
fn infer_owner(key: &ObjectKey, pod: &Value, replicas: usize, objects: &mut Objects) -> Value {
    let mut labels = pod["metadata"]["labels"].as_object().cloned().unwrap_or_default();
    for own in ["statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "controller-revision-hash"] {
        labels.remove(own);
    }
    let mut spec = pod["spec"].as_object().cloned().unwrap_or_default();
    spec.remove("nodeName");
    let mut claims = Vec::new();
    if let Some(Value::Array(volumes)) = spec.get_mut("volumes").filter(|_| key.kind == Kind::StatefulSet) {
        // Each replica has its own claim, named after the volume and the pod.
        volumes.retain(|volume| {
            let claim = format!("{}-{}", volume["name"].text(), pod["metadata"]["name"].text());
            let is_own = volume["persistentVolumeClaim"]["claimName"] == claim;
            if is_own {
                let stored = objects.get(&ObjectKey::new(Kind::PersistentVolumeClaim, &key.namespace, &claim));
                let mut spec = stored.and_then(|it| it["spec"].as_object()).cloned().unwrap_or_default();
                spec.remove("volumeName");
                claims.push(json!({"metadata": {"name": volume["name"]}, "spec": spec}));
            }
            !is_own
        });
    }
    let annotations = pod["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    let mut owner = json!({
        "apiVersion": "apps/v1", "kind": key.kind.name(),
        "metadata": {"name": &*key.name, "namespace": &*key.namespace, "labels": labels},
        "spec": {
            "replicas": replicas, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec},
        },
    });
    if !claims.is_empty() {
        owner["spec"]["volumeClaimTemplates"] = claims.into();
    }

    // With its Deployment's own template, so that no rollout starts.
    let hash = labels.get(TEMPLATE_HASH).map_or("", Value::text);
    let name = key.name.strip_suffix(hash).and_then(|name| name.strip_suffix('-')).unwrap_or_default();
    if key.kind == Kind::ReplicaSet && !name.is_empty() {
        // Edits and timelines name the Deployment, so it is inferred too.
        let deployment = objects.entry(ObjectKey::new(Kind::Deployment, &key.namespace, name)).or_insert_with(|| {
            let (mut deployment, unhashed) = (owner.clone(), json!({TEMPLATE_HASH: null}));
            let spec = json!({"selector": {"matchLabels": unhashed}, "template": {"metadata": {"labels": unhashed}}});
            let metadata = json!({"name": name, "labels": unhashed});
            json_patch::merge(&mut deployment, &json!({"kind": "Deployment", "metadata": metadata, "spec": spec}));
            deployment
        });
        if deployment["metadata"]["uid"].is_null() {
            deployment["metadata"]["uid"] = format!("deployment-{}-{name}", key.namespace).into();
        }
        let uid = &deployment["metadata"]["uid"];
        owner["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "uid": uid, "controller": true}]);
        owner["spec"]["template"] = deployment["spec"]["template"].clone();
        json_patch::merge(&mut owner["spec"]["template"], &json!({"metadata": {"labels": {TEMPLATE_HASH: hash}}}));
    }
    owner
}

/// An edit as `joiner plan` takes it: without `replicas` the count stays, and pods are replaced only if the template
/// changes what planning reads. The stored template has the server's defaults, so the two are never simply equal.
pub(super) fn as_applied(kind: Kind, mut edit: Value, earlier: Option<&Value>) -> Value {
    let Some(earlier) = earlier.filter(|_| SIMULATED.contains(&kind) && edit["spec"].is_object()) else { return edit };
    if edit["spec"]["replicas"].is_null() && !earlier["spec"]["replicas"].is_null() {
        edit["spec"]["replicas"] = earlier["spec"]["replicas"].clone();
    }
    if planned_template(kind, &edit).is_some_and(|new| Some(new) == planned_template(kind, earlier)) {
        edit["spec"]["template"] = earlier["spec"]["template"].clone();
    }
    edit
}

fn planned_template(kind: Kind, workload: &Value) -> Option<Value> {
    let mut exported = Object::decode(kind, workload.clone()).ok()?.export().ok()?;
    let mut template = exported.pointer_mut("/spec/template")?.take();
    drop_defaults(&mut template);
    Some(template)
}

fn drop_defaults(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_defaults),
        Value::Object(fields) => fields.retain(|name, value| {
            drop_defaults(value);
            match name.as_str() {
                "schedulerName" => *value != "default-scheduler",
                "terminationGracePeriodSeconds" => *value != 30,
                "protocol" => *value != "TCP",
                _ => true,
            }
        }),
        _ => {}
    }
}
