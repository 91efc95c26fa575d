//! One shared copy of each value that many pods have.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::Arc;

use joiner_model::{DeviceNeed, Labels, Owner, Resources, Shape, Text};
use rustc_hash::FxHashSet;

use crate::cel::Programs;
use crate::pod_spec::ParsedPod;
use crate::{Settings, wire};

#[derive(Debug)]
pub(crate) struct Interner<T: ?Sized>(FxHashSet<Arc<T>>);

impl<T: ?Sized> Default for Interner<T> {
    fn default() -> Self {
        Self(FxHashSet::default())
    }
}

impl<T: Hash + Eq + ?Sized> Interner<T> {
    pub(crate) fn share(&mut self, value: impl Borrow<T> + Into<Arc<T>>) -> Arc<T> {
        if let Some(known) = self.0.get(value.borrow()) {
            return known.clone();
        }
        let shared: Arc<T> = value.into();
        self.0.insert(shared.clone());
        shared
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

    /// Drops the values that nothing else refers to, and returns how many are left.
    fn sweep(&mut self) -> usize {
        self.0.retain(|value| Arc::strong_count(value) > 1);
        self.0.shrink_to(self.0.len() * 2);
        self.0.len()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Shared {
    parsed_pods: Interner<ParsedPod>,
    pub(crate) shapes: Interner<Shape>,
    pub(crate) device_needs: Interner<DeviceNeed>,
    pub(crate) programs: Programs,
    pub(crate) owners: Interner<Owner>,
    pub(crate) limits: Interner<Resources>,
    pub(crate) texts: Interner<str>,
    labels: Interner<Labels>,
    events_until_sweep: usize,
}

impl Shared {
    pub(crate) fn parse(&mut self, pod: &wire::Pod, namespace: &Text, settings: &Settings) -> Arc<ParsedPod> {
        let parsed = ParsedPod::new(pod, namespace, settings);
        self.parsed_pods.share(ParsedPod { shape: self.shapes.share(parsed.shape), ..parsed })
    }

    pub(crate) fn labels(&mut self, labels: &Labels) -> Arc<Labels> {
        if let Some(known) = self.labels.0.get(labels) {
            return known.clone();
        }
        let labels = self.texts_of(labels);
        self.labels.share(labels)
    }

    /// A copy whose keys and values are shared.
    pub(crate) fn texts_of(&mut self, labels: &Labels) -> Labels {
        labels.iter().map(|(key, value)| (self.texts.share(key.clone()), self.texts.share(value.clone()))).collect()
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
            self.labels.sweep(),
            self.texts.sweep(),
        ];
        self.events_until_sweep = 64 + kept.iter().sum::<usize>() / 4;
    }
}
