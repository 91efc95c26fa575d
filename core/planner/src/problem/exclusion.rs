//! Anti-affinity to all values of a label but a few, which a job uses to have its nodes to itself.
//!
//! With one counter for each such term, each of N jobs would add to N counters. So a term's count is that of all
//! values, which the jobs share, minus that of the values which it exempts.

use joiner_model::{AffinityTerm, Requirement, SortedSet, Text};

/// What the terms that differ only in the values that they exempt have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Exclusion {
    /// It selects every value.
    pub(crate) term: AffinityTerm,
    pub(crate) label: Text,
}

impl Exclusion {
    /// With the values that the term exempts.
    pub(crate) fn of(term: &AffinityTerm) -> Option<(Self, &SortedSet<Text>)> {
        let exempting = term.pods.labels.iter().filter_map(|(label, wanted)| Some((label, wanted, wanted.all_but()?)));
        let (label, wanted, values) = exempting.last()?;
        let mut term = term.clone();
        term.pods.labels.remove(label);
        if !wanted.matches(None) {
            term.pods.labels.require(label.clone(), Requirement::exists());
        }
        Some((Self { term, label: label.clone() }, values))
    }

    /// The term that selects just these values.
    pub(crate) fn only(&self, values: &SortedSet<Text>) -> AffinityTerm {
        let mut term = self.term.clone();
        term.pods.labels.require(self.label.clone(), Requirement::one_of(values.iter().cloned()));
        term
    }
}
