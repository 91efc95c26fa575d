//! Copies of the cluster's nodes and pods, kept current by watches.

use std::{
    collections::BTreeMap,
    fmt::Debug,
    pin::pin,
    sync::{Arc, Mutex},
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, Resource, ResourceExt,
    runtime::{
        WatchStreamExt,
        watcher::{Config, Event, watcher},
    },
};
use serde::de::DeserializeOwned;

use crate::lock;

#[derive(Default)]
pub(crate) struct Mirror {
    pub(crate) nodes: Store<Node>,
    pub(crate) pods: Store<Pod>,
}

#[derive(Default)]
pub(crate) struct Store<K>(Mutex<BTreeMap<(String, String), Arc<K>>>);

impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static> Store<K> {
    pub(crate) fn all(&self) -> Vec<Arc<K>> {
        lock(&self.0).values().cloned().collect()
    }

    pub(crate) fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        lock(&self.0).get(&(namespace.into(), name.into())).cloned()
    }

    /// The newest state of `object`, unless it is gone or another has taken its name.
    pub(crate) fn latest(&self, object: &K) -> Option<Arc<K>> {
        lock(&self.0).get(&key(object)).filter(|now| now.meta().uid == object.meta().uid).cloned()
    }

    /// Follows the cluster for ever. `seen` gets each state of each object, and whether it is the last.
    pub(crate) async fn follow(&self, client: Client, mut seen: impl FnMut(&Arc<K>, bool)) {
        let events = watcher(Api::<K>::all(client), Config::default()).default_backoff();
        let mut events = pin!(events.modify(|object| object.meta_mut().managed_fields = None));
        let mut unlisted = BTreeMap::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => unlisted = lock(&self.0).clone(),
                Ok(Event::Apply(object) | Event::InitApply(object)) => {
                    let object = Arc::new(object);
                    unlisted.remove(&key(&*object));
                    lock(&self.0).insert(key(&*object), object.clone());
                    seen(&object, false);
                }
                Ok(Event::Delete(object)) => {
                    lock(&self.0).remove(&key(&object));
                    seen(&Arc::new(object), true);
                }
                Ok(Event::InitDone) => {
                    for (key, object) in std::mem::take(&mut unlisted) {
                        lock(&self.0).remove(&key);
                        seen(&object, true);
                    }
                }
                // The watcher tries again, and a dead server fails the test's next wait.
                Err(_) => {}
            }
        }
    }
}

fn key(object: &impl Resource) -> (String, String) {
    (object.namespace().unwrap_or_default(), object.name_any())
}
