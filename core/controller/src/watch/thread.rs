//! The watches' own thread, which sleeps whenever it runs out of work and then reads all that has come. Woken for each
//! event, it and the driver would find the CPU's caches cold, and spend more on waking than on the event.
//!
//! Nothing wakes it early, so no other task may run there or share a connection with it. A simulation has no such thread.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

use crate::options::Options;

const LONGEST_SLEEP: Duration = Duration::from_millis(200);

static AWAKE: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn runtime(options: &Options) -> std::io::Result<Runtime> {
    // A longer gap would close a batch of pods that is still filling.
    let pause = LONGEST_SLEEP.min(options.batch_idle_duration / 4);
    let on_park = move || {
        if AWAKE.load(Relaxed) == 0 {
            #[expect(clippy::disallowed_methods, reason = "the whole thread must sleep")]
            std::thread::sleep(pause);
        }
    };
    Builder::new_current_thread().enable_all().on_thread_park(on_park).build()
}

/// Keeps the thread from sleeping while it lives: for a request, or for more data than a socket's buffer holds.
#[must_use]
pub(super) struct Awake(());

impl Awake {
    pub(super) fn new() -> Self {
        AWAKE.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for Awake {
    fn drop(&mut self) {
        AWAKE.fetch_sub(1, Relaxed);
    }
}
