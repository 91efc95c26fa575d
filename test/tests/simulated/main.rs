//! The controller's logic, on the simulator. Minutes take milliseconds here, and a seed always runs the same way.
//!
//! Set `JOINER_SIM_LOG=1` to see the controller's log, on virtual time.

mod canary;
mod capacity;
mod cases;
mod commitments;
mod consolidation;
mod drift;
mod expiry;
mod faults;
mod forced;
mod harness;
mod history;
mod lifecycle;
mod pools;
mod rollback;
mod rolling;
mod spot;
mod steering;
mod termination;
mod thrift;
