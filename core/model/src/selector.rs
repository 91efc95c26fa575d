//! Selectors of nodes and of pods.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Labels, Requirement, Requirements, SortedSet, Text, keys};

/// Alternatives, in order of preference: a node must meet one of them. With none, no node does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Selector(Vec<Requirements>);

impl Selector {
    /// Keeps the first of any repeated terms.
    pub fn any_of(terms: impl IntoIterator<Item = Requirements>) -> Self {
        let mut seen = BTreeSet::new();
        Self(terms.into_iter().filter(|term| seen.insert(term.clone())).collect())
    }

    /// What both select. Terms that contradict each other are left out, unless nothing else remains.
    pub fn and(&self, other: &Self) -> Self {
        let pairs = self.0.iter().flat_map(|a| other.0.iter().map(move |b| (a.clone(), b)));
        let (possible, impossible): (Vec<_>, Vec<_>) = pairs
            .map(|(mut both, b)| {
                both.require_all(b);
                both
            })
            .partition(|both| both.iter().all(|(_, requirement)| !requirement.is_impossible()));
        if possible.is_empty() { Self::any_of(impossible.into_iter().take(1)) } else { Self::any_of(possible) }
    }

    /// Selects the nodes that are starting, and new ones.
    pub fn starting() -> Self {
        Requirements::from_iter([(keys::STARTING, Requirement::exists())]).into()
    }

    /// Whether some term does not contradict itself.
    pub fn is_possible(&self) -> bool {
        self.0.iter().any(|term| term.iter().all(|(_, requirement)| !requirement.is_impossible()))
    }

    pub fn terms(&self) -> &[Requirements] {
        &self.0
    }

    pub fn matches_with<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().any(|term| term.matches_with(&label))
    }
}

/// Selects every node.
impl Default for Selector {
    fn default() -> Self {
        Self(vec![Requirements::default()])
    }
}

impl From<Requirements> for Selector {
    fn from(term: Requirements) -> Self {
        Self(vec![term])
    }
}

/// Selects pods by namespace and labels.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PodSelector {
    /// `None` is every namespace. An empty set selects no pod.
    pub namespaces: Option<SortedSet<Text>>,
    pub labels: Requirements,
}

impl PodSelector {
    pub fn in_namespace(namespace: impl Into<Text>, labels: Requirements) -> Self {
        Self { namespaces: Some([namespace.into()].into()), labels }
    }

    pub fn nothing() -> Self {
        Self { namespaces: Some(SortedSet::default()), labels: Requirements::default() }
    }

    /// The labels that a selected pod must have, with the values that each may have.
    pub fn required_labels(&self) -> impl Iterator<Item = (&Text, &SortedSet<Text>)> {
        let present = self.labels.iter().filter(|(_, requirement)| !requirement.matches(None));
        present.filter_map(|(key, requirement)| Some((key, requirement.listed()?)))
    }

    pub fn matches(&self, namespace: &str, labels: &Labels) -> bool {
        self.namespaces.as_ref().is_none_or(|namespaces| namespaces.contains(namespace)) && self.labels.matches(labels)
    }
}
