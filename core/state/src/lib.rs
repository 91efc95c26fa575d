//! Folds Kubernetes objects into a Snapshot.
