//! The simulated cluster: the store, the models that act on it, and the meter that watches it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use joiner_cloud::Runtime;
use joiner_crds::condition::NODES_UP_TO_DATE;
use joiner_model::{Labels, Text, Timestamp};
use joiner_state::{Kind, Object};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::api::json::Fields;
use crate::api::{DeleteOptions, Key, Refusal, Resource, Store, Write};
use crate::meter::Meter;
use crate::models::Models;
use crate::network::{Network, Sent};
use crate::scenario::{Action, Cloud, Delays};
use crate::{Error, Report};

/// The notice that EC2 gives a spot instance.
const NOTICE: Duration = Duration::from_mins(2);

type OnWrite = Box<dyn FnMut(&Store, &Write) + Send>;
type OnSent = Box<dyn FnMut(&Store, &Sent) + Send>;

pub struct World {
    pub store: Store,
    pub(crate) network: Network,
    models: Models,
    meter: Meter,
    /// The labels of the offerings that cannot be launched, and until when.
    pub(crate) shortages: Vec<(Labels, Timestamp)>,
    /// The nodes whose interruption notice no replica has acted on.
    pub(crate) notices: BTreeSet<Text>,
    pub(crate) noticed: Arc<Notify>,
    written: BTreeMap<Resource, Arc<Notify>>,
    /// Wakes the task that runs the models.
    models_due: Arc<Notify>,
    on_write: Option<OnWrite>,
    on_sent: Option<OnSent>,
}

#[derive(Clone)]
pub(crate) struct Shared(Arc<Mutex<World>>, Runtime);

impl Shared {
    pub(crate) fn new(cloud: &Cloud, delays: Delays, runtime: Runtime) -> Self {
        let world = World {
            store: Store::new(cloud.class.clone(), runtime.now(), runtime.rng()),
            network: Network::default(),
            models: Models::new(cloud, delays, runtime.rng()),
            meter: Meter::new(cloud),
            shortages: Vec::new(),
            notices: BTreeSet::new(),
            noticed: Arc::default(),
            written: BTreeMap::new(),
            models_due: Arc::default(),
            on_write: None,
            on_sent: None,
        };
        Self(Arc::new(Mutex::new(world)), runtime)
    }

    /// Also sets the world's clock.
    pub(crate) fn lock(&self) -> MutexGuard<'_, World> {
        let mut world = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        world.store.now = self.1.now();
        world
    }

    pub(crate) async fn run_models(self) {
        let due = self.lock().models_due.clone();
        loop {
            let next = self.lock().run_due_models();
            let wait = next.map_or(Duration::from_hours(24), |at| self.1.now().duration_until(at).unsigned_abs());
            let _ = tokio::time::timeout(wait, due.notified()).await;
        }
    }
}

impl World {
    /// Returns when the next is due.
    fn run_due_models(&mut self) -> Option<Timestamp> {
        while self.models.run_one(&mut self.store) {
            self.pass_on();
        }
        self.models.next_due()
    }

    /// For a writer other than the models, whose task may be asleep.
    pub(crate) fn pass_on_writes(&mut self) {
        let due = self.models.next_due();
        self.pass_on();
        if self.models.next_due() != due {
            self.models_due.notify_one();
        }
    }

    fn pass_on(&mut self) {
        while let Some(write) = self.store.unsent.pop_front() {
            self.models.observe(&self.store, &write);
            self.meter.observe(&self.store, &self.models.index, &write);
            self.on_write.iter_mut().for_each(|see| see(&self.store, &write));
            self.written.get(&write.key.resource).into_iter().for_each(|watches| watches.notify_waiters());
        }
    }

    pub(crate) fn written(&mut self, resource: Resource) -> Arc<Notify> {
        self.written.entry(resource).or_default().clone()
    }

    pub(crate) fn note_sent(&mut self, sent: &Sent) {
        self.on_sent.iter_mut().for_each(|see| see(&self.store, sent));
    }

    /// `see` is shown every write, Events included, right after it is made.
    pub fn on_write(&mut self, see: impl FnMut(&Store, &Write) + Send + 'static) {
        self.on_write = Some(Box::new(see));
    }

    pub fn on_sent(&mut self, see: impl FnMut(&Store, &Sent) + Send + 'static) {
        self.on_sent = Some(Box::new(see));
    }

    pub fn edit_network(&mut self, edit: impl FnOnce(&mut Network)) {
        edit(&mut self.network);
        self.written.values().for_each(|watches| watches.notify_waiters());
    }

    /// Loads the cluster's first state. Kinds that nothing here reads are left out.
    pub fn import(&mut self, objects: Vec<Value>) -> Result<(), Error> {
        let mut objects: Vec<_> =
            objects.into_iter().filter_map(|it| Some((self.store.key_of(&it).ok()?, it))).collect();
        // Admission of a pod or a claim reads the classes.
        objects.sort_by_key(|(key, _)| !matches!(key.kind(), Some(Kind::PriorityClass | Kind::StorageClass)));
        let nodes = objects.iter().filter(|(key, _)| key.kind() == Some(Kind::Node));
        let names: BTreeMap<_, _> =
            nodes.map(|(key, it)| (it["spec"]["providerID"].text().to_owned(), key.name.clone())).collect();
        for (key, mut object) in objects {
            // The simulated cloud finds an instance by its Node's name.
            let part = if key.kind() == Some(Kind::Node) { "spec" } else { "status" };
            if let Some(name) = object[part]["providerID"].as_str().and_then(|id| names.get(id)) {
                object[part]["providerID"] = format!("kwok://{name}").into();
            }
            let imported = check(&object).and_then(|()| self.store.import(object));
            imported.map_err(|refusal| Error { origin: "the input".into(), message: refusal.message })?;
        }
        self.pass_on_writes();
        Ok(())
    }

    pub fn act(&mut self, action: Action) -> Result<(), Refusal> {
        let outcome = self.try_act(action);
        self.pass_on_writes();
        self.models_due.notify_one();
        outcome
    }

    fn try_act(&mut self, action: Action) -> Result<(), Refusal> {
        let (now, store) = (self.store.now, &mut self.store);
        match action {
            Action::Apply(mut object) => {
                check(&object)?;
                let key = store.key_of(&object)?;
                // A copy from a real cluster has that server's.
                object.remove_metadata(&["resourceVersion", "uid"]);
                let Some(old) = store.get(&key) else { return store.create(object).map(drop) };
                // As `kubectl apply` would, it keeps what others have set.
                let mut metadata = old["metadata"].clone();
                json_patch::merge(&mut metadata, &object["metadata"]);
                object["metadata"] = metadata;
                if object["spec"].is_object() && !old["spec"]["replicas"].is_null() {
                    object["spec"].default_field("replicas", old["spec"]["replicas"].clone());
                }
                store.update(&key, false, object)?;
            }
            Action::Patch(patch) => {
                let key = store.key_of(&patch)?;
                // These go by themselves, so no timeline can know.
                if store.get(&key).is_none() && matches!(key.kind(), Some(Kind::NodeClaim | Kind::Job)) {
                    return Ok(());
                }
                let mut new = (*store.find(&key)?).clone();
                json_patch::merge(&mut new, &patch);
                if store.get(&key).is_some_and(|old| **old == new) {
                    return Ok(());
                }
                check(&new)?;
                if !patch["status"].is_null() {
                    store.merge_patch(&key, true, &json!({"status": patch["status"]}))?;
                    new.remove_metadata(&["resourceVersion"]);
                }
                store.update(&key, false, new)?;
            }
            // It may be gone already, as a finished Job is.
            Action::Delete(object) => _ = store.delete(&store.key_of(&object)?, &DeleteOptions::default()),
            Action::Interruption { labels, count } => {
                let is_hit = |node: &&Arc<Value>| {
                    !node.is_deleting() && labels.iter().all(|(key, value)| node.labels()[&**key] == **value)
                };
                let mut names: Vec<Text> = store.all(Kind::Node).filter(is_hit).map(|it| it.name().into()).collect();
                store.rng.shuffle(&mut names);
                for name in names.into_iter().take(count) {
                    let pods =
                        self.models.index.pods_on(&name).filter(|it| !it.is_finished() && it.pod.is_reschedulable());
                    self.meter.count_interrupted(pods.count());
                    self.models.reclaim_at(Key::new(Kind::Node, "", &name), now + NOTICE);
                    self.notices.insert(name);
                }
                self.noticed.notify_waiters();
            }
            Action::Shortage { labels, duration } => {
                self.shortages.retain(|(_, until)| now < *until);
                self.shortages.push((labels, now.saturating_add(duration).unwrap_or(Timestamp::MAX)));
            }
        }
        Ok(())
    }

    /// Starts the report's figures afresh.
    pub fn start_measuring(&mut self) {
        self.meter.start(self.store.now);
    }

    pub(crate) fn add_point(&mut self) {
        self.meter.add_point(&self.models.index, self.store.now);
    }

    pub fn report(&self) -> Report {
        let halt = |pool: &Arc<Value>| {
            let condition = pool.condition(NODES_UP_TO_DATE);
            (condition["reason"] == "Halted").then(|| (pool.name().into(), condition["message"].text().into()))
        };
        Report {
            halted_drifts: self.store.all(Kind::NodePool).filter_map(halt).collect(),
            ..self.meter.report(self.store.now)
        }
    }
}

/// The models and the controller must be able to read what a user gives.
fn check(object: &Value) -> Result<(), Refusal> {
    if ["metadata", "spec", "status"].iter().any(|part| !object[part].is_object() && !object[part].is_null()) {
        return Err(Refusal::new(422, "metadata, spec and status must be maps"));
    }
    let mut named = object.clone();
    named["metadata"].default_field("name", object["metadata"]["generateName"].clone());
    Object::from_json(named).map(drop).map_err(|error| Refusal::new(422, error))
}
