//! `joiner-aws` on a real control plane, against moto behind a proxy.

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
