//! What has changed since the last snapshot.

use std::hash::Hash;

use rustc_hash::FxHashSet;

/// Nothing is recorded before the first snapshot, which reads everything. So a standby uses no memory here.
#[derive(Debug)]
pub(crate) struct Changed<K>(Option<FxHashSet<K>>);

impl<K> Default for Changed<K> {
    fn default() -> Self {
        Self(None)
    }
}

impl<K: Clone + Eq + Hash> Changed<K> {
    pub(crate) fn insert(&mut self, key: &K) {
        self.0.iter_mut().for_each(|keys| _ = keys.insert(key.clone()));
    }

    /// `None` is everything.
    pub(crate) fn take(&mut self) -> Option<FxHashSet<K>> {
        self.0.replace(FxHashSet::default())
    }
}
