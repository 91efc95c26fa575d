//! The controller on a simulated cloud.
