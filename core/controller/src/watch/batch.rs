//! Collects the events of a busy watch for a moment, so that those which are soon superseded are never decoded.

use std::time::Duration;

use joiner_state::{Kind, RawObject};
use kube::Resource;
use rustc_hash::FxHashSet;
use serde::Deserialize;
use tokio::time::Instant;

use crate::message::Source;
use crate::options::Options;

/// A batch of this many bytes waits no longer, so a burst is neither slowed nor held in memory.
const FULL: usize = 128 * 1024;
/// A batch of this many bytes may have filled its socket's buffer, with more waiting at the server.
const LARGE: usize = 48 * 1024;

/// Any watch may lag as much, so what cannot be undone follows a consistent read.
pub(super) fn period(source: Source, options: &Options) -> Duration {
    match source {
        // A new node's pods wait for several such periods in a row. Those that come together must be planned together.
        Source::Index(Kind::Pod) => Duration::from_millis(100).min(options.batch_idle_duration / 2),
        Source::Index(Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet) => Duration::from_secs(2),
        Source::Index(Kind::PodDisruptionBudget) => Duration::from_secs(1),
        _ => Duration::ZERO,
    }
}

#[derive(Deserialize)]
pub(super) struct Line {
    pub(super) r#type: String,
    pub(super) object: RawObject,
}

/// The bytes of a watch, in which each event is a line.
pub(super) struct Batch {
    bytes: Vec<u8>,
    /// How many of the bytes are whole lines.
    complete: usize,
    period: Duration,
    origin: Instant,
    due: Instant,
}

impl Batch {
    /// Periods count from `origin`, which is in the past.
    pub(super) fn new(period: Duration, origin: Instant) -> Self {
        Self { bytes: Vec::new(), complete: 0, period, origin, due: origin }
    }

    pub(super) fn push(&mut self, data: &[u8]) {
        if let Some(last) = data.iter().rposition(|byte| *byte == b'\n') {
            self.complete = self.bytes.len() + last + 1;
        }
        self.bytes.extend_from_slice(data);
    }

    /// `None` while there is no whole line. The first event after a quiet period is due at once.
    pub(super) fn due(&self) -> Option<Instant> {
        (self.complete > 0).then_some(self.due)
    }

    pub(super) fn is_full(&self) -> bool {
        self.complete >= FULL
    }

    pub(super) fn is_large(&self) -> bool {
        self.bytes.len() >= LARGE
    }

    /// The whole lines, up to the first that is unreadable.
    pub(super) fn take(&mut self, now: Instant) -> Vec<serde_json::Result<Line>> {
        let into_period = (now - self.origin).as_nanos().checked_rem(self.period.as_nanos()).unwrap_or(0);
        self.due = now + self.period - Duration::from_nanos_u128(into_period);
        let rest = self.bytes.split_off(std::mem::take(&mut self.complete));
        let whole = std::mem::replace(&mut self.bytes, rest);
        let mut lines = Vec::from_iter(serde_json::Deserializer::from_slice(&whole).into_iter());
        if !self.period.is_zero() {
            drop_superseded(&mut lines);
        }
        lines
    }
}

/// Keeps only the last of an object's modifications in each run of them. None passes the creation or deletion of another
/// object: a pod must be seen to stop before its successor appears.
fn drop_superseded(lines: &mut Vec<serde_json::Result<Line>>) {
    let mut modified_later = FxHashSet::default();
    lines.reverse();
    lines.retain(|line| {
        let modified = line.as_ref().ok().filter(|it| it.r#type == "MODIFIED");
        if modified.is_none() {
            modified_later.clear();
        }
        modified.and_then(|it| it.object.meta().uid.clone()).is_none_or(|uid| modified_later.insert(uid))
    });
    lines.reverse();
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn line(r#type: &str, uid: &str, version: u32) -> String {
        format!(
            "{}\n",
            json!({"type": r#type, "object": {"metadata": {"uid": uid, "resourceVersion": version.to_string()}}})
        )
    }

    fn versions(lines: Vec<serde_json::Result<Line>>) -> Vec<String> {
        let version = |line: Line| line.object.meta().resource_version.clone().unwrap();
        lines.into_iter().map(|line| line.map_or("unreadable".into(), version)).collect()
    }

    #[test]
    fn the_first_event_is_due_at_once_and_the_next_when_the_period_ends() {
        let origin = Instant::now();
        let (mut batch, now) = (Batch::new(Duration::from_secs(2), origin), origin + Duration::from_millis(2300));
        let second = line("ADDED", "b", 2);
        let (start, end) = second.split_at(9);
        batch.push((line("ADDED", "a", 1) + start).as_bytes());
        assert!(batch.due().unwrap() <= now);
        assert_eq!(versions(batch.take(now)), ["1"]);
        assert_eq!(batch.due(), None);

        batch.push(end.as_bytes());
        assert_eq!(batch.due(), Some(origin + Duration::from_secs(4)));
        assert!(!batch.is_full());
        batch.push(second.repeat(FULL / second.len()).as_bytes());
        assert!(batch.is_full());
    }

    #[test]
    fn pods_are_read_twice_before_a_batch_of_them_counts_as_idle() {
        let pods = |flags| period(Source::Index(Kind::Pod), &crate::options::tests::parse(flags).unwrap()).as_millis();
        assert_eq!(["", "--batch-idle-duration=50ms"].map(pods), [100, 25]);
    }

    #[test]
    fn only_a_modification_that_a_later_one_replaces_is_dropped() {
        let events = [
            ("ADDED", "a"),
            ("MODIFIED", "a"),
            ("MODIFIED", "b"),
            ("MODIFIED", "a"),
            ("ADDED", "c"),
            ("MODIFIED", "a"),
        ];
        let text = String::from_iter(events.iter().zip(1..).map(|((r#type, uid), at)| line(r#type, uid, at)));
        for (period, kept) in [(1, "1 3 4 5 6 unreadable"), (0, "1 2 3 4 5 6 unreadable")] {
            let mut batch = Batch::new(Duration::from_secs(period), Instant::now());
            batch.push(format!("{text}{{]\n{}", line("MODIFIED", "b", 7)).as_bytes());
            assert_eq!(versions(batch.take(Instant::now())).join(" "), kept);
        }
    }
}
