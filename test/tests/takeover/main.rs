//! `joiner-kwok` in a cluster that Karpenter runs, or ran until a moment ago.

// Shared with the other end-to-end tests, which use the rest of it.
#[allow(dead_code)]
#[path = "../e2e/fixtures.rs"]
mod fixtures;
mod karpenter;
mod shadow;
mod switch;
