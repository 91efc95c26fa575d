//! The reasons of Kubernetes events.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventReason<'a> {
    pub name: &'a str,
    pub is_warning: bool,
    /// How long the same reason is not repeated for the same object.
    pub muted: Duration,
}

impl<'a> EventReason<'a> {
    pub const fn normal(name: &'a str) -> Self {
        Self { name, is_warning: false, muted: Duration::from_mins(2) }
    }

    pub const fn warning(name: &'a str) -> Self {
        Self { is_warning: true, ..Self::normal(name) }
    }

    pub const fn muted_minutes(self, minutes: u64) -> Self {
        Self { muted: Duration::from_mins(minutes), ..self }
    }
}
