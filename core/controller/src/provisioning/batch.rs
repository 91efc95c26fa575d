//! When the next provisioning plan is due.

use std::time::Duration;

use joiner_model::Timestamp;

#[derive(Default)]
pub(super) struct Batch {
    /// The first and last trigger of the open window.
    window: Option<(Timestamp, Timestamp)>,
    /// Overrides the window.
    deadline: Option<Timestamp>,
    /// Counts only while no window is open, so that it never splits a batch.
    retry: Option<Timestamp>,
}

impl Batch {
    pub(super) fn trigger(&mut self, now: Timestamp) {
        self.window = Some((self.window.map_or(now, |(first, _)| first), now));
    }

    pub(super) fn close_by(&mut self, deadline: Timestamp) {
        self.deadline = Some(self.deadline.map_or(deadline, |earlier| earlier.min(deadline)));
    }

    pub(super) fn retry_at(&mut self, at: Timestamp) {
        self.retry = Some(at);
    }

    pub(super) fn due(&self, idle: Duration, most: Duration) -> Option<Timestamp> {
        let after = |time: Timestamp, wait| time.saturating_add(wait).unwrap_or(Timestamp::MAX);
        let close = self.window.map(|(first, last)| after(first, most).min(after(last, idle)));
        close.or(self.retry).into_iter().chain(self.deadline).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_closes_when_idle_or_full_and_only_a_deadline_cuts_it_short() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let due = |batch: &Batch| batch.due(Duration::from_secs(2), Duration::from_secs(10)).map(Timestamp::as_second);
        let mut batch = Batch::default();
        assert_eq!(due(&batch), None);
        batch.retry_at(at(1));
        assert_eq!(due(&batch), Some(1));
        batch.trigger(at(0));
        assert_eq!(due(&batch), Some(2));
        batch.trigger(at(9));
        assert_eq!(due(&batch), Some(10));
        batch.close_by(at(9));
        assert_eq!(due(&batch), Some(9));
    }
}
