//! What has changed since the last snapshot.

use std::hash::Hash;

use rustc_hash::FxHashSet;

/// Before the first snapshot everything has, and nothing is listed. So a standby, which takes none, keeps none.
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
