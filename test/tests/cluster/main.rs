//! The tests that need a real server. They mostly wait, so they share one program, in which they run side by side.

// Tests start in order of name, and this one takes longest.
mod book;
mod chart;
mod crds;
mod devices;
mod differential;
mod disruption;
mod e2e;
mod faults;
mod fidelity;
mod gangs;
mod harness;
mod live;
mod prometheus;
mod takeover;
