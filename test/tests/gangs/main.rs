//! Gangs and ProvisioningRequests on a real control plane. The tests play Kueue, and kube-scheduler stands in for the
//! gang schedulers.

mod all_or_nothing;
mod apis;
// Shared with the other end-to-end tests, which use the rest of it.
#[allow(dead_code)]
#[path = "../e2e/fixtures.rs"]
mod fixtures;
mod requests;
