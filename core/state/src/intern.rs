//! One shared copy of each value that many pods have.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::Arc;

use joiner_crds::ResourceList;
use joiner_model::{DeviceNeed, Labels, Owner, Resources, Shape, Text};
use rustc_hash::FxHashSet;

use crate::cel::Programs;
use crate::pod_spec::ParsedPod;
use crate::{Settings, wire};

/// A reference-counted value.
pub(crate) trait Counted: Clone + Hash + Eq {
    fn is_shared(&self) -> bool;
}

impl<T: Hash + Eq> Counted for Arc<T> {
    fn is_shared(&self) -> bool {
        Arc::strong_count(self) > 1
    }
}

impl Counted for Text {
    fn is_shared(&self) -> bool {
        Text::strong_count(self).is_some_and(|count| count > 1)
    }
}

impl Counted for Labels {
    fn is_shared(&self) -> bool {
        self.is_shared()
    }
}

#[derive(Debug)]
pub(crate) struct Interner<T>(FxHashSet<T>);

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self(FxHashSet::default())
    }
}

impl<T: Counted> Interner<T> {
    fn get_or<Q: Hash + Eq + ?Sized, V: Borrow<Q>>(&mut self, value: V, make: impl FnOnce(V) -> T) -> T
    where
        T: Borrow<Q>,
    {
        if let Some(known) = self.0.get(value.borrow()) {
            return known.clone();
        }
        let shared = make(value);
        self.0.insert(shared.clone());
        shared
    }

    /// Drops the values that nothing else refers to, and returns how many are left.
    fn sweep(&mut self) -> usize {
        self.0.retain(T::is_shared);
        self.0.shrink_to(self.0.len() * 2);
        self.0.len()
    }
}

impl<T: Hash + Eq> Interner<Arc<T>> {
    pub(crate) fn share(&mut self, value: impl Borrow<T> + Into<Arc<T>>) -> Arc<T> {
        self.get_or::<T, _>(value, Into::into)
    }

    /// For a table that is never swept: forgets a shared value if this was its last use.
    pub(crate) fn release(&mut self, value: Arc<T>) {
        if Arc::strong_count(&value) <= 2 {
            self.0.remove(&value);
        }
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|value| &**value)
    }
}

impl Interner<Text> {
    pub(crate) fn share(&mut self, text: impl Borrow<str> + Into<Text>) -> Text {
        self.get_or::<str, _>(text, Into::into)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Shared {
    parsed_pods: Interner<Arc<ParsedPod>>,
    pub(crate) shapes: Interner<Arc<Shape>>,
    pub(crate) device_needs: Interner<Arc<DeviceNeed>>,
    pub(crate) programs: Programs,
    pub(crate) owners: Interner<Arc<Owner>>,
    pub(crate) limits: Interner<Arc<Resources>>,
    pub(crate) texts: Interner<Text>,
    pub(crate) resource_lists: Interner<Arc<ResourceList>>,
    pod_labels: Interner<Arc<Labels>>,
    labels: Interner<Labels>,
    events_until_sweep: usize,
}

impl Shared {
    pub(crate) fn parse(&mut self, pod: &wire::Pod, namespace: &Text, settings: &Settings) -> Arc<ParsedPod> {
        let parsed = ParsedPod::new(pod, namespace, settings);
        self.parsed_pods.share(ParsedPod { shape: self.shapes.share(parsed.shape), ..parsed })
    }

    pub(crate) fn pod_labels(&mut self, labels: &Labels) -> Arc<Labels> {
        self.pod_labels.get_or::<Labels, _>(labels, |labels| Arc::new(with_shared_texts(labels, &mut self.texts)))
    }

    pub(crate) fn labels(&mut self, labels: &Labels) -> Labels {
        if labels.is_empty() {
            return Labels::new();
        }
        self.labels.get_or::<Labels, _>(labels, |labels| with_shared_texts(labels, &mut self.texts))
    }

    pub(crate) fn share_texts<'a>(&mut self, texts: impl IntoIterator<Item = &'a mut Text>) {
        texts.into_iter().for_each(|text| *text = self.texts.share(std::mem::take(text)));
    }

    /// A copy whose names are shared.
    pub(crate) fn resources(&mut self, resources: Resources) -> Resources {
        resources.iter().map(|(name, amount)| (self.texts.share(name.clone()), amount)).collect()
    }

    /// Counts an event, and sometimes sweeps. The interval grows with the tables, so the cost per event is constant.
    pub(crate) fn tick(&mut self) {
        if let Some(left) = self.events_until_sweep.checked_sub(1) {
            self.events_until_sweep = left;
            return;
        }
        // A value may refer to those of the later tables, so this order frees them in one sweep.
        let kept = [
            self.parsed_pods.sweep(),
            self.shapes.sweep(),
            self.device_needs.sweep(),
            self.owners.sweep(),
            self.limits.sweep(),
            self.resource_lists.sweep(),
            self.pod_labels.sweep(),
            self.labels.sweep(),
            self.texts.sweep(),
        ];
        self.events_until_sweep = 64 + kept.iter().sum::<usize>() / 4;
    }
}

fn with_shared_texts(labels: &Labels, texts: &mut Interner<Text>) -> Labels {
    labels.iter().map(|(key, value)| (texts.share(key.clone()), texts.share(value.clone()))).collect()
}
