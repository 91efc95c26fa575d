//! Finds the selectors that match a pod without trying them all.

use joiner_model::{Labels, PodSelector, Text};
use rustc_hash::FxHashMap;

/// Indexes each selector by one label that it requires.
pub(crate) struct SelectorIndex<T> {
    entries: Vec<(PodSelector, T)>,
    by_label: FxHashMap<Text, FxHashMap<Text, Vec<usize>>>,
    unanchored: Vec<usize>,
}

impl<T> Default for SelectorIndex<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), by_label: FxHashMap::default(), unanchored: Vec::new() }
    }
}

impl<T> SelectorIndex<T> {
    pub(crate) fn insert(&mut self, selector: PodSelector, value: T) {
        let crowd = |key: &Text, value: &Text| self.by_label.get(key).and_then(|by| by.get(value)).map_or(0, Vec::len);
        let anchor = selector
            .required_labels()
            .min_by_key(|(key, values)| values.iter().map(|value| crowd(key, value)).sum::<usize>());
        let entry = self.entries.len();
        match anchor {
            Some((key, values)) => {
                let by_value = self.by_label.entry(key.clone()).or_default();
                values.iter().for_each(|value| by_value.entry(value.clone()).or_default().push(entry));
            }
            None => self.unanchored.push(entry),
        }
        self.entries.push((selector, value));
    }

    pub(crate) fn matching<'s>(&'s self, namespace: &'s str, labels: &'s Labels) -> impl Iterator<Item = &'s T> {
        let anchored = labels.iter().filter_map(|(key, value)| self.by_label.get(key)?.get(value)).flatten();
        anchored
            .chain(&self.unanchored)
            .map(|&entry| &self.entries[entry])
            .filter(move |(selector, _)| selector.matches(namespace, labels))
            .map(|(_, value)| value)
    }
}

impl<T> FromIterator<(PodSelector, T)> for SelectorIndex<T> {
    fn from_iter<I: IntoIterator<Item = (PodSelector, T)>>(entries: I) -> Self {
        let mut index = Self::default();
        entries.into_iter().for_each(|(selector, value)| index.insert(selector, value));
        index
    }
}
