//! A token bucket for each action, no larger than the one that EC2 keeps for an account.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::lock;

/// Not an action: EC2 also counts the instances that TerminateInstances names.
pub(crate) const TERMINATED_INSTANCE: &str = "TerminatedInstance";

static BUCKETS: Mutex<BTreeMap<&str, Arc<tokio::sync::Mutex<Bucket>>>> = Mutex::new(BTreeMap::new());

struct Bucket {
    size: f64,
    per_second: f64,
    tokens: f64,
    at: Instant,
}

impl Bucket {
    /// The defaults of "Request throttling for the Amazon EC2 API". The other services' calls are few, and get those of
    /// an EC2 action of their kind.
    fn of(action: &str, now: Instant) -> Self {
        let (size, per_second) = match action {
            // SQS has no such limit, and a wave of interruptions must not wait.
            "ReceiveMessage" | "DeleteMessage" => (1000.0, 1000.0),
            "RunInstances" => (5.0, 2.0),
            "TerminateInstances" => (100.0, 5.0),
            TERMINATED_INSTANCE => (1000.0, 20.0),
            "CreateTags" => (100.0, 10.0),
            // Reads have 100 and 20, but only these when they are neither filtered nor paged.
            _ if ["Describe", "Get", "List"].iter().any(|verb| action.starts_with(verb)) => (50.0, 10.0),
            _ => (50.0, 5.0),
        };
        Self { size, per_second, tokens: size, at: now }
    }

    /// Takes a token, or says how long to wait for one.
    fn take(&mut self, now: Instant) -> Result<(), Duration> {
        self.tokens = self.size.min(self.tokens + (now - self.at).as_secs_f64() * self.per_second);
        self.at = now;
        if self.tokens < 1.0 {
            return Err(Duration::from_secs_f64((1.0 - self.tokens) / self.per_second));
        }
        self.tokens -= 1.0;
        Ok(())
    }
}

/// Callers are served in order, and one that gives up takes no token.
pub(crate) async fn wait(action: &'static str) {
    let new = || Arc::new(Bucket::of(action, Instant::now()).into());
    let bucket = lock(&BUCKETS).entry(action).or_insert_with(new).clone();
    let mut bucket = bucket.lock().await;
    while let Err(wait) = bucket.take(Instant::now()) {
        tokio::time::sleep(wait).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_followed_by_a_steady_rate() {
        for (action, expected) in [("CreateFleet", [50, 5, 10, 50]), (TERMINATED_INSTANCE, [1000, 20, 40, 1000])] {
            let start = Instant::now();
            let mut bucket = Bucket::of(action, start);
            let drain =
                |seconds| (0..2000).take_while(|_| bucket.take(start + Duration::from_secs(seconds)).is_ok()).count();
            assert_eq!([0, 1, 3, 3600].map(drain), expected);
        }
    }
}
