//! Watches a cluster and carries out plans.
