//! Generation, a local cluster and benchmarks.
