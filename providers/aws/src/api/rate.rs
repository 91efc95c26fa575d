//! A token bucket for each action, no larger than the one that EC2 keeps for an account.
//!
//! The `governor` and `leaky-bucket` crates cannot empty a bucket and delay its refill, which [`slow_down`] needs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::lock;

/// Not an action: EC2 also counts the instances that TerminateInstances names.
pub(crate) const TERMINATED_INSTANCE: &str = "TerminatedInstance";
/// Not an action: each instance of a fleet is drawn from the same bucket as those of RunInstances.
pub(crate) const LAUNCHED_INSTANCE: &str = "LaunchedInstance";

/// How long after EC2 has throttled a call its bucket starts to fill again.
const THROTTLED_BACK_OFF: Duration = Duration::from_secs(1);

static LIMITS: Mutex<BTreeMap<&str, Arc<Limit>>> = Mutex::new(BTreeMap::new());

struct Limit {
    /// Held by the first waiting caller while it sleeps, so that callers are served in order.
    line: tokio::sync::Mutex<()>,
    bucket: Mutex<Bucket>,
}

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
            LAUNCHED_INSTANCE => (1000.0, 2.0),
            "TerminateInstances" => (100.0, 5.0),
            TERMINATED_INSTANCE => (1000.0, 20.0),
            "CreateTags" => (100.0, 10.0),
            // EC2 gives reads 100 and 20, but only 50 and 10 if they are neither filtered nor paged.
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

    fn empty(&mut self, now: Instant) {
        (self.tokens, self.at) = (-THROTTLED_BACK_OFF.as_secs_f64() * self.per_second, now);
    }
}

fn limit(action: &'static str) -> Arc<Limit> {
    let new = || Arc::new(Limit { line: Default::default(), bucket: Bucket::of(action, Instant::now()).into() });
    lock(&LIMITS).entry(action).or_insert_with(new).clone()
}

/// Callers are served in order, and one that gives up takes no token.
pub(crate) async fn wait(action: &'static str) {
    let limit = limit(action);
    let _first = limit.line.lock().await;
    let take = || lock(&limit.bucket).take(Instant::now());
    while let Err(wait) = take() {
        tokio::time::sleep(jittered(wait)).await;
    }
}

/// Keeps clusters that share an account from calling in step. Tokens accrue during the longer wait, so the rate is the
/// same.
fn jittered(wait: Duration) -> Duration {
    wait.mul_f64(1.0 + fastrand::f64() / 2.0)
}

/// For when AWS has throttled a call: the account's bucket is empty, whoever else has drawn on it.
pub(crate) fn slow_down(action: &'static str) {
    lock(&limit(action).bucket).empty(Instant::now());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_followed_by_a_steady_rate() {
        for (action, expected) in [
            ("CreateFleet", [50, 5, 10, 50]),
            (LAUNCHED_INSTANCE, [1000, 2, 4, 1000]),
            (TERMINATED_INSTANCE, [1000, 20, 40, 1000]),
        ] {
            let start = Instant::now();
            let mut bucket = Bucket::of(action, start);
            let drain =
                |seconds| (0..2000).take_while(|_| bucket.take(start + Duration::from_secs(seconds)).is_ok()).count();
            assert_eq!([0, 1, 3, 3600].map(drain), expected);
        }
    }

    #[test]
    fn throttling_ends_the_burst() {
        let start = Instant::now();
        let mut bucket = Bucket::of(LAUNCHED_INSTANCE, start);
        bucket.empty(start);
        let drain =
            |seconds| (0..2000).take_while(|_| bucket.take(start + Duration::from_secs(seconds)).is_ok()).count();
        assert_eq!([0, 1, 2, 4].map(drain), [0, 0, 2, 4]);
    }

    #[test]
    fn waits_differ_and_none_is_cut_short() {
        let waits: Vec<_> = (0..100).map(|_| jittered(Duration::from_secs(2)).as_millis()).collect();
        assert!(waits.iter().all(|wait| (2000..=3000).contains(wait)) && waits.iter().any(|wait| *wait != waits[0]));
    }
}
