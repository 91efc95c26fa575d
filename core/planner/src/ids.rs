//! Typed positions in the planner's tables.

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(u32);

        impl $name {
            pub(crate) fn at(index: usize) -> Self {
                Self(index as u32)
            }

            pub(crate) fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl<T> std::ops::Index<$name> for Vec<T> {
            type Output = T;

            fn index(&self, id: $name) -> &T {
                &self[id.index()]
            }
        }

        impl<T> std::ops::IndexMut<$name> for Vec<T> {
            fn index_mut(&mut self, id: $name) -> &mut T {
                &mut self[id.index()]
            }
        }
    )*};
}

ids! {
    /// A pod that may have to be placed.
    PodId,
    /// Pods that are interchangeable. Lower ids are placed first.
    ClassId,
    /// A class with some of its preferences given up.
    AttemptId,
    /// A test of a node's labels, taints and features.
    FilterId,
    /// One conjunction of label requirements.
    TermId,
    /// Something that is counted per node or per domain.
    CounterId,
    /// A division of nodes into topology domains.
    ViewId,
    /// A node of the snapshot.
    HostId,
    /// An attempt, and the cells in which its pod's placement stays valid.
    FeasibleId,
}

pub(crate) type FxIndexSet<T> = indexmap::IndexSet<T, rustc_hash::FxBuildHasher>;
pub(crate) type FxIndexMap<K, V> = indexmap::IndexMap<K, V, rustc_hash::FxBuildHasher>;
