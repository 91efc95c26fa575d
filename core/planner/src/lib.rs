//! Decides which nodes to launch and which to remove.
