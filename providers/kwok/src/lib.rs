//! A simulated cloud, in which an instance is nothing but a Node object.

mod faults;
mod node;
mod provider;

pub use provider::Kwok;
