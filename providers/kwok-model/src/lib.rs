//! The simulated cloud's instance types.
