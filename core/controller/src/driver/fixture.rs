//! A leader for unit tests. They show it objects, set its clock, and compare the commands that it returns.

use std::sync::Arc;

use fastrand::Rng;
use joiner_crds::NodeClaim;
use joiner_model::{SignedDuration, Timestamp};
use joiner_state::{Kind, Object, Settings};
use kube::core::{ApiResource, GroupVersionKind};
use kube::runtime::watcher::Event;
use serde_json::{Value, json};

use super::Driver;
use crate::events::Recorder;
use crate::message::{Command, Job, PlanInput, Signal, Source, Step};
use crate::objects::{FINALIZER, name_of};
use crate::options;
use crate::provider_info::ProviderInfo;
use crate::view::Role;

const GROUP: &str = "example.com";
const KIND: &str = "NodeClass";

impl Driver {
    /// It has a ready class called `default`, which sells nothing.
    pub(crate) fn for_test() -> Self {
        let options = options::tests::parse("").unwrap();
        let class = ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, "v1", KIND));
        let class_label = joiner_model::keys::of_class(&class.group, &class.kind);
        let provider = ProviderInfo { name: "test", class, class_label, newer_labels: &[], premium_label: None };
        let class_kinds = vec![(GROUP.into(), KIND.into())];
        let settings = Settings { source: joiner_state::Source::Watch, class_kinds, ..options.planning.settings() };
        let mut driver = Self::new(options, provider, settings, Recorder::new().0, Rng::with_seed(1));
        (driver.view.role, driver.view.watches) = (Role::Leader, Default::default());
        driver.set_time(Timestamp::from_second(1_800_000_000).unwrap());
        let class =
            json!({"metadata": {"name": "default"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        driver.watch_event(Source::NodeClasses, Event::Apply(serde_json::from_str(&class.to_string()).unwrap()));
        driver.send(Signal::CatalogRead { class: "default".into(), result: Ok(Arc::default()) });
        driver
    }

    pub(crate) fn pass(&mut self, seconds: i64) {
        self.set_time(self.view.now + SignedDuration::from_secs(seconds));
    }

    pub(crate) fn send(&mut self, signal: Signal) {
        self.out.signal(signal);
        self.route_signals();
    }

    pub(crate) fn snapshot(&mut self) -> PlanInput {
        self.take_snapshot();
        PlanInput { snapshot: self.view.last_snapshot.clone(), inputs: self.view.inputs() }
    }

    /// Shows it an object, as a watch would. Its name is its uid.
    pub(crate) fn apply(&mut self, api_version: &str, kind: &str, name: &str, mut object: Value) {
        static VERSION: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
        (object["apiVersion"], object["kind"]) = (json!(api_version), json!(kind));
        let metadata = &mut object["metadata"];
        (metadata["name"], metadata["uid"]) = (json!(name), json!(name));
        metadata["resourceVersion"] = json!(VERSION.fetch_add(1, std::sync::atomic::Ordering::Relaxed).to_string());
        metadata["creationTimestamp"] = json!(self.view.now);
        let changes = self.view.index.apply(Object::from_json(object).unwrap().unwrap());
        self.route_changes(changes);
    }

    pub(crate) fn delete(&mut self, kind: Kind, name: &str) {
        let changes = self.view.index.delete(&joiner_state::ObjectKey::new(kind, "default", name));
        self.route_changes(changes);
    }

    /// A claim with these conditions True. Its provider ID is its name.
    pub(crate) fn claim(&mut self, name: &str, conditions: &[&str], mut object: Value) -> Arc<NodeClaim> {
        let now = self.view.now;
        let conditions: Vec<_> =
            conditions.iter().map(|it| json!({"type": it, "status": "True", "lastTransitionTime": now})).collect();
        object["metadata"]["finalizers"] = json!([FINALIZER]);
        object["metadata"]["labels"] = json!({&self.view.provider.class_label: "default"});
        object["spec"]["nodeClassRef"] = json!({"group": GROUP, "kind": KIND, "name": "default"});
        object["spec"]["requirements"] = json!([]);
        (object["status"]["providerID"], object["status"]["conditions"]) = (json!(name), json!(conditions));
        self.apply("karpenter.sh/v1", "NodeClaim", name, object);
        self.view.index.claim(name).unwrap().clone()
    }

    /// Runs the job, and says what it would write to the API server.
    pub(crate) fn writes(&mut self, job: Job) -> Vec<String> {
        writes(self.step(&job))
    }
}

/// Each as a verb and a name, in order.
pub(crate) fn writes(step: Step) -> Vec<String> {
    fn describe(command: Command) -> Vec<String> {
        vec![match command {
            Command::InOrder(commands) | Command::Each(commands) => {
                return commands.into_iter().flat_map(describe).collect();
            }
            Command::AddTolerations(pods) => {
                return pods.iter().map(|it| format!("tolerate {}", it.0.pod.name)).collect();
            }
            Command::UpdateClaim(edit) => format!("update claim {}", name_of(&*edit.old)),
            Command::AnnotateClaim { claim, .. } => format!("annotate claim {}", name_of(&*claim)),
            Command::DeleteClaim(claim, _) => format!("delete claim {}", name_of(&*claim)),
            Command::UpdateNode(edit) => format!("update node {}", edit.old.name),
            Command::DeleteNode(node) => format!("delete node {}", node.name),
            Command::PatchStatus(kind, _) => format!("patch {}", kind.name()),
            _ => return Vec::new(),
        }]
    }
    if let Step::Run(command) = step { describe(*command) } else { Vec::new() }
}
