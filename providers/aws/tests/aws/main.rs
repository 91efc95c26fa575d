//! `joiner-aws` on a real control plane, against moto behind a proxy.

// These two are shared with the tests of `joiner-kwok`, which use the rest of them.
#[allow(dead_code)]
#[path = "../../../../test/tests/disruption/stage.rs"]
mod cases;
#[allow(dead_code)]
#[path = "../../../../test/tests/e2e/fixtures.rs"]
mod fixtures;

mod cloud;
mod export;
mod false_alarms;
mod faults;
mod interruptions;
mod no_queue;
mod permissions;
mod secrets;
mod standby;
mod story;
mod takeover;
mod world;
