//! Anti-affinity to every value of a label but one, as each job has that wants its nodes to itself.
//!
//! With a counter for each such term, each of N jobs would add to N of them. So a term's count is that of all values,
//! which the jobs share, less that of its own value.

use joiner_model::{AffinityTerm, Requirement, Text};

/// What the terms that differ only in their value have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Exclusion {
    /// It selects every value.
    pub(crate) term: AffinityTerm,
    pub(crate) label: Text,
}

impl Exclusion {
    /// With the value that the term spares.
    pub(crate) fn of(term: &AffinityTerm) -> Option<(Self, &Text)> {
        let sparing = term.pods.labels.iter().filter_map(|(label, wanted)| Some((label, wanted, wanted.all_but()?)));
        let (label, wanted, value) = sparing.last()?;
        let mut term = term.clone();
        term.pods.labels.remove(label);
        if !wanted.matches(None) {
            term.pods.labels.require(label.clone(), Requirement::exists());
        }
        Some((Self { term, label: label.clone() }, value))
    }

    /// The term that selects just one value.
    pub(crate) fn only(&self, value: &Text) -> AffinityTerm {
        let mut term = self.term.clone();
        term.pods.labels.require(self.label.clone(), Requirement::one_of([value.clone()]));
        term
    }
}
