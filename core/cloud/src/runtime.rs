//! The clock, the random numbers and the blocking threads of the controller and its provider.
//!
//! They come from here alone, so that the same code can run on virtual time and be replayed from a seed. Each crate's
//! `clippy.toml` forbids the direct calls. Tokio's timers and its `Instant` are allowed, since tokio can pause them.

#![expect(clippy::disallowed_methods, reason = "this is the one place for them")]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use fastrand::Rng;
use joiner_model::Timestamp;
use tokio::time::{Instant, sleep};

#[derive(Clone, Debug)]
pub struct Runtime {
    rng: Arc<Mutex<Rng>>,
    /// On virtual time: the date at which tokio's clock showed this instant.
    origin: Option<(Timestamp, Instant)>,
    /// On virtual time: the most that blocking work takes.
    longest_work: Duration,
}

impl Runtime {
    pub fn system() -> Self {
        // From the operating system, since two replicas must not draw the same identity.
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        Self { rng: Arc::new(Mutex::new(Rng::with_seed(high ^ low))), origin: None, longest_work: Duration::ZERO }
    }

    /// The date follows tokio's clock, which the caller pauses. Blocking work runs inline, after a random delay.
    pub fn simulated(start: Timestamp, seed: u64, longest_work: Duration) -> Self {
        Self { rng: Arc::new(Mutex::new(Rng::with_seed(seed))), origin: Some((start, Instant::now())), longest_work }
    }

    pub fn now(&self) -> Timestamp {
        self.origin.map_or_else(Timestamp::now, |(start, instant)| start + instant.elapsed())
    }

    /// A generator of the caller's own.
    pub fn rng(&self) -> Rng {
        self.rng.lock().unwrap_or_else(PoisonError::into_inner).fork()
    }

    /// Runs `work` where it delays no other task. Returns its result and how long it took, or `None` if it panicked.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<(T, Duration)> {
        if self.origin.is_some() {
            // The cluster changes during real work, so simulated work takes time too.
            let took = self.longest_work.mul_f64(self.rng().f64());
            sleep(took).await;
            return Some((catch_unwind(AssertUnwindSafe(work)).ok()?, took));
        }
        let timed = move || {
            let started = Instant::now();
            (work(), started.elapsed())
        };
        tokio::task::spawn_blocking(timed).await.ok()
    }
}
