//! How fast the cluster's load is rising or falling.

use std::collections::VecDeque;

use joiner_model::{Resources, SignedDuration, Snapshot, Timestamp, keys};

const SPACING: SignedDuration = SignedDuration::from_secs(10);
/// The short one sees a burst, and the long one the curve of a day.
const WINDOWS: [SignedDuration; 2] = [SignedDuration::from_secs(60), SignedDuration::from_mins(20)];
/// For how many of its windows a rise is remembered.
const PEAK_WINDOWS: i32 = 5;
/// Earlier trends are worked out at this many times in each window.
const STEPS_PER_WINDOW: i32 = 4;

/// The pods' requests in the last snapshots, oldest first. Each holds until the next.
#[derive(Default)]
pub(crate) struct Trend(VecDeque<(Timestamp, f64)>);

impl Trend {
    pub(crate) fn sample(&mut self, now: Timestamp, snapshot: &Snapshot) {
        if self.0.back().is_some_and(|(at, _)| at.duration_until(now) < SPACING) {
            return;
        }
        // In CPUs, with 8 GiB priced as one.
        let size =
            |it: &Resources| it.get(keys::CPU) as f64 / 1000.0 + it.get(keys::MEMORY) as f64 / (8u64 << 30) as f64;
        let bound = snapshot.nodes.iter().map(|node| match node.leaving {
            // Their successors are counted already.
            true => node.pods.iter().filter(|pod| pod.is_reschedulable()).map(|pod| size(&pod.shape.requests)).sum(),
            false => size(node.pods.requested()) - size(node.pods.daemons_requested()),
        });
        self.0.push_back((now, bound.chain(snapshot.pending.iter().map(|pod| size(&pod.shape.requests))).sum()));
        self.forget(now);
    }

    fn forget(&mut self, now: Timestamp) {
        let looked_back = WINDOWS[1] * (2 + PEAK_WINDOWS);
        while self.0.get(1).is_some_and(|(at, _)| at.duration_until(now) > looked_back) {
            self.0.pop_front();
        }
    }

    /// The steepest fall of the last few minutes, or rise that still stands. At a peak the trend is zero,
    /// though a fall is about to undo whatever a move saves.
    pub(crate) fn steepest_lately(&self, now: Timestamp) -> f64 {
        let ends = |window: SignedDuration| {
            (0..=PEAK_WINDOWS * STEPS_PER_WINDOW).map(move |ago| now - window * ago / STEPS_PER_WINDOW)
        };
        // A rise that has been undone was noise, which never ends in a busy cluster.
        let rises = |window| {
            let standing = ends(window).filter(move |end| self.load(*end) <= self.load(now));
            standing.filter_map(move |end| self.over(window, end))
        };
        let rise = WINDOWS.into_iter().flat_map(rises).fold(0.0, f64::max);
        let fall = ends(WINDOWS[0]).map(|end| self.per_hour(end)).fold(0.0, f64::min);
        if rise >= -fall { rise } else { fall }
    }

    /// As a share of the load an hour.
    pub(crate) fn per_hour(&self, now: Timestamp) -> f64 {
        let [short, long] = WINDOWS.map(|window| self.over(window, now).unwrap_or(0.0));
        if short.abs() > long.abs() { short } else { long }
    }

    /// Only a change that goes on over two windows counts, and so no single step does.
    fn over(&self, window: SignedDuration, end: Timestamp) -> Option<f64> {
        let [first, middle, last] = [self.load(end - window * 2)?, self.load(end - window)?, self.load(end)?];
        let (earlier, later) = (middle - first, last - middle);
        let change = if earlier * later > 0.0 { earlier.abs().min(later.abs()).copysign(later) } else { 0.0 };
        Some(change / last.max(middle).max(1.0) * 3600.0 / window.as_secs_f64())
    }

    fn load(&self, time: Timestamp) -> Option<f64> {
        Some(self.0[self.0.partition_point(|(at, _)| *at <= time).checked_sub(1)?].1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The trend after these loads, a minute apart.
    fn after(loads: &[f64]) -> f64 {
        let at = |minute: usize| Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minute as i64);
        Trend(loads.iter().enumerate().map(|(minute, load)| (at(minute), *load)).collect())
            .per_hour(at(loads.len() - 1))
    }

    #[test]
    fn only_a_change_that_goes_on_is_a_trend() {
        assert_eq!(after(&[50.0, 75.0, 100.0]), 15.0);
        assert_eq!(after(&[150.0, 100.0, 75.0]), -15.0);
        assert_eq!(after(&[50.0, 50.0, 100.0]), 0.0);
        assert_eq!(after(&[50.0, 100.0, 50.0]), 0.0);
        assert_eq!(after(&[50.0, 100.0]), 0.0);
    }

    #[test]
    fn a_peak_is_not_steady_until_it_has_lasted() {
        let at = |minute: i64| Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minute);
        let trend = Trend([(at(0), 50.0), (at(1), 75.0), (at(2), 100.0)].into());
        assert_eq!((trend.per_hour(at(4)), trend.steepest_lately(at(4))), (0.0, 15.0));
        assert_eq!(trend.steepest_lately(at(8)), 0.0);
        let undone = Trend([(at(0), 50.0), (at(1), 75.0), (at(2), 100.0), (at(3), 80.0)].into());
        assert_eq!(undone.steepest_lately(at(4)), 0.0);
    }

    #[test]
    fn a_slow_rise_is_remembered_for_hours_and_a_fall_for_minutes() {
        let at = |minute: i64| Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minute);
        let after = |loads: [f64; 3], minutes| {
            let load = |minute: i64| (at(minute), loads[(minute as usize / 20).min(2)]);
            let mut trend = Trend((0..=minutes).map(load).collect());
            trend.forget(at(minutes));
            (trend.per_hour(at(minutes)), trend.steepest_lately(at(minutes)))
        };
        assert_eq!([62, 150, 165].map(|it| after([50.0, 75.0, 100.0], it)), [(0.0, 0.75), (0.0, 0.75), (0.0, 0.0)]);
        assert_eq!([62, 66].map(|it| after([150.0, 100.0, 75.0], it)), [(0.0, -0.75), (0.0, 0.0)]);
    }
}
