//! `joiner-aws` on a real control plane, against moto behind a proxy.

// These two are shared with the tests of `joiner-kwok`, which use the rest of them.
#[allow(dead_code)]
#[path = "../../../../test/tests/disruption/stage.rs"]
mod cases;
#[allow(dead_code)]
#[path = "../../../../test/tests/e2e/fixtures.rs"]
mod fixtures;

mod ca_bundle;
mod classes;
mod cloud;
mod export;
mod false_alarms;
mod faults;
mod interruptions;
mod limits;
mod no_queue;
mod older_crds;
mod permissions;
mod secrets;
mod specialized;
mod standby;
mod story;
mod switch;
mod takeover;
mod world;
