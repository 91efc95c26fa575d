//! What the planner keeps from one snapshot of a cluster to the next.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

/// Clones share it. The planner checks it against each snapshot, so it has no effect on a plan, and all are equal.
#[derive(Clone, Default)]
pub struct PlannerCache(Arc<Mutex<Option<Arc<dyn Any + Send + Sync>>>>);

impl PlannerCache {
    /// Other threads wait meanwhile. If `update` panics, the value is dropped.
    pub fn update<T: Any + Default + Send + Sync, R>(&self, update: impl FnOnce(&mut Arc<T>) -> R) -> R {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut value = kept.take().and_then(|it| it.downcast().ok()).unwrap_or_default();
        let result = update(&mut value);
        *kept = Some(value);
        result
    }
}

impl PartialEq for PlannerCache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for PlannerCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PlannerCache")
    }
}
