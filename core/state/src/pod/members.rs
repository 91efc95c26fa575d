//! An ordered set for the pod table's indexes, most of whose sets are small.

use std::collections::BTreeSet;

use thin_vec::ThinVec;

/// Beyond this, shifting a list's members costs more than a tree's memory.
const MOST_IN_LIST: usize = 256;

#[derive(Debug)]
pub(super) enum Members<T> {
    List(ThinVec<T>),
    #[expect(clippy::box_collection, reason = "the lists would otherwise be as large as a tree")]
    Tree(Box<BTreeSet<T>>),
}

impl<T> Default for Members<T> {
    fn default() -> Self {
        Self::List(ThinVec::with_capacity(1))
    }
}

impl<T: Ord> Members<T> {
    pub(super) fn insert(&mut self, member: T) {
        match self {
            Self::List(list) if list.len() < MOST_IN_LIST => {
                if let Err(at) = list.binary_search(&member) {
                    list.reserve_exact(1);
                    list.insert(at, member);
                }
            }
            Self::List(list) => *self = Self::Tree(Box::new(list.drain(..).chain([member]).collect())),
            Self::Tree(tree) => _ = tree.insert(member),
        }
    }

    /// Returns whether it was there.
    pub(super) fn remove(&mut self, member: &T) -> bool {
        match self {
            Self::List(list) => list.binary_search(member).map(|at| list.remove(at)).is_ok(),
            Self::Tree(tree) => tree.remove(member),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        let (list, tree) = match self {
            Self::List(list) => (&list[..], None),
            Self::Tree(tree) => (&[][..], Some(&**tree)),
        };
        list.iter().chain(tree.into_iter().flatten())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_what_a_tree_would_at_any_size() {
        let (mut members, mut tree, mut rng) = (Members::default(), BTreeSet::new(), fastrand::Rng::with_seed(1));
        for _ in 0..2000 {
            let (added, removed) = (rng.u32(..1000), rng.u32(..1000));
            members.insert(added);
            tree.insert(added);
            assert_eq!(members.remove(&removed), tree.remove(&removed));
            assert!(members.iter().eq(&tree));
        }
        assert!(matches!(members, Members::Tree(_)));
    }
}
