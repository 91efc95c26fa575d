//! Whether this process may write.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use tokio::time::Instant;

use crate::lock;

#[derive(Clone)]
pub(crate) enum WritePermit {
    Unconditional,
    /// Each renewal of the lease extends it. It expires by itself, so a process that was frozen wakes up without it.
    Until(Arc<Mutex<Instant>>),
    /// Shadow mode.
    Never,
}

impl WritePermit {
    /// Every write to the API server or the cloud runs in here. It is dropped at whichever step it has reached when the
    /// permit ends, since a process may be frozen between deciding on a write and sending it.
    pub(crate) async fn guard<T>(&self, work: impl Future<Output = T>) -> Result<T, &'static str> {
        let mut work = pin!(work);
        std::future::poll_fn(|context| match self.check() {
            Ok(()) => work.as_mut().poll(context).map(Ok),
            Err(why) => Poll::Ready(Err(why)),
        })
        .await
    }

    pub(crate) fn check(&self) -> Result<(), &'static str> {
        match self {
            Self::Unconditional => Ok(()),
            Self::Until(end) if Instant::now() < *lock(end) => Ok(()),
            Self::Until(_) => Err("this replica does not hold the lease"),
            Self::Never => Err("a dry run writes nothing"),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_write_that_began_under_a_permit_goes_no_further_once_that_has_ended() {
        let end = Arc::new(Mutex::new(Instant::now() + std::time::Duration::from_mins(1)));
        let (permit, (connect, connected)) = (WritePermit::Until(end.clone()), tokio::sync::oneshot::channel());
        let mut write = pin!(permit.guard(connected.map(|_| "sent")));
        assert_eq!((&mut write).now_or_never(), None);
        *lock(&end) = Instant::now();
        connect.send(()).unwrap();
        assert_eq!(write.await, Err("this replica does not hold the lease"));
    }
}
