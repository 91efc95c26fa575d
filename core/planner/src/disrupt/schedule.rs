//! When a budget's window is open.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::tz::Offset;
use jiff_for_croner::civil;
use joiner_model::{Timestamp, Window};

pub(super) struct Opening {
    pub(super) is_open: bool,
    /// When that may next change.
    pub(super) until: Option<Timestamp>,
}

/// A window is open if its schedule fired within its duration before `now`. `None` if the schedule is not valid.
pub(super) fn opening(window: &Window, now: Timestamp) -> Option<Opening> {
    let cron = parse(&window.schedule)?;
    let first = now.checked_sub(window.duration).ok().and_then(|start| fires_after(&cron, start));
    Some(match first {
        Some(fired) if fired <= now => Opening { is_open: true, until: fired.checked_add(window.duration).ok() },
        next => Opening { is_open: false, until: next },
    })
}

fn parse(schedule: &str) -> Option<Cron> {
    let schedule = if schedule.trim() == "@midnight" { "@daily" } else { schedule };
    // Sloppy ranges are forms such as 0/15, which Kubernetes' own cron parser takes.
    CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        .sloppy_ranges(true)
        .build()
        .parse(schedule)
        .ok()
}

fn fires_after(cron: &Cron, start: Timestamp) -> Option<Timestamp> {
    let at = Offset::UTC.to_datetime(start);
    let at = civil::DateTime::new(at.year(), at.month(), at.day(), at.hour(), at.minute(), at.second(), 0).ok()?;
    let next = cron.find_next_occurrence(&at, false).ok()?;
    let next =
        jiff::civil::DateTime::new(next.year(), next.month(), next.day(), next.hour(), next.minute(), 0, 0).ok()?;
    Offset::UTC.to_timestamp(next).ok()
}

#[cfg(test)]
mod tests {
    use joiner_model::SignedDuration;

    use super::*;

    fn at(schedule: &str, hours: i64, now: &str) -> Option<(bool, String)> {
        let window = Window { schedule: schedule.into(), duration: SignedDuration::from_hours(hours) };
        opening(&window, now.parse().unwrap()).map(|o| (o.is_open, o.until.map(|t| t.to_string()).unwrap_or_default()))
    }

    #[test]
    fn a_window_includes_its_start_and_not_its_end() {
        let office = |now| at("0 9 * * mon-fri", 8, now).unwrap();
        assert_eq!(office("2026-12-25T08:59:59Z"), (false, "2026-12-25T09:00:00Z".into()));
        assert_eq!(office("2026-12-25T09:00:00Z"), (true, "2026-12-25T17:00:00Z".into()));
        assert_eq!(office("2026-12-25T17:00:00Z"), (false, "2026-12-28T09:00:00Z".into()));
    }

    #[test]
    fn names_and_steps_are_read() {
        for schedule in
            ["@midnight", "@daily", "@hourly", "@yearly", "@annually", "@monthly", "0/15 * * * *", "0 0 ? * *"]
        {
            assert_eq!(at(schedule, 1, "2027-01-01T00:30:00Z").map(|(open, _)| open), Some(true), "{schedule}");
        }
    }

    #[test]
    fn a_bad_schedule_is_told_from_one_that_never_fires() {
        assert_eq!(at("61 * * * *", 1, "2027-01-01T00:00:00Z"), None);
        assert_eq!(at("0 0 0 * * *", 1, "2027-01-01T00:00:00Z"), None);
        assert_eq!(at("0 0 30 2 *", 1, "2027-01-01T00:00:00Z"), Some((false, String::new())));
    }
}
