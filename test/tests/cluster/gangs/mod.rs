//! Gangs and ProvisioningRequests on a real control plane. The tests play Kueue, and kube-scheduler stands in for the
//! gang schedulers.

mod all_or_nothing;
mod apis;
mod requests;
