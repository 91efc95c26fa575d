//! Cron schedules, read minute by minute so that the planner's library has something to be compared with.

use std::collections::BTreeSet;

use joiner_model::{Timestamp, Window, time_zone};

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

/// Whether the schedule fired in the last `duration`; `None` when it is not valid.
pub(crate) fn is_open(window: &Window, now: Timestamp) -> Option<bool> {
    let prefixed = window.schedule.split_once("TZ=").and_then(|(_, rest)| rest.split_once(' '));
    let (zone, schedule) = prefixed.unwrap_or((window.time_zone.as_deref().unwrap_or("UTC"), &window.schedule));
    let zone = time_zone(zone).ok()?;
    let text = match schedule {
        "@hourly" => "0 * * * *",
        "@daily" | "@midnight" => "0 0 * * *",
        "@weekly" => "0 0 * * 0",
        "@monthly" => "0 0 1 * *",
        "@yearly" | "@annually" => "0 0 1 1 *",
        fields => fields,
    };
    let [minute, hour, day, month, weekday] = text.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let (minutes, hours, days) = (field(minute, 0, 59, &[])?, field(hour, 0, 23, &[])?, field(day, 1, 31, &[])?);
    let (months, weekdays) = (field(month, 1, 12, &MONTHS)?, field(weekday, 0, 7, &WEEKDAYS)?);
    let either_day_will_do = ![day, weekday].iter().any(|field| matches!(*field, "*" | "?"));
    let fires = |time: Timestamp| {
        let time = zone.to_datetime(time);
        let by_date = days.contains(&time.day());
        let by_name = weekdays.iter().any(|weekday| weekday % 7 == time.weekday().to_sunday_zero_offset());
        minutes.contains(&time.minute())
            && hours.contains(&time.hour())
            && months.contains(&time.month())
            && if either_day_will_do { by_date || by_name } else { by_date && by_name }
    };
    let first = (now.as_second() - window.duration.as_secs()).div_euclid(60) + 1;
    Some((first..=now.as_second().div_euclid(60)).filter_map(|m| Timestamp::from_second(m * 60).ok()).any(fires))
}

fn field(text: &str, low: i8, high: i8, names: &[&str]) -> Option<BTreeSet<i8>> {
    let value = |word: &str| {
        let named = names.iter().position(|name| name.eq_ignore_ascii_case(word)).map(|index| index as i8 + low);
        named.or_else(|| word.parse().ok()).filter(|value| (low..=high).contains(value))
    };
    let mut values = BTreeSet::new();
    for part in text.split(',') {
        let (range, step) = part.split_once('/').map_or((part, None), |(range, step)| (range, Some(step)));
        let (from, to) = match range.split_once('-') {
            _ if matches!(range, "*" | "?") => (low, high),
            Some((from, to)) => (value(from)?, value(to)?),
            None => (value(range)?, if step.is_some() { high } else { value(range)? }),
        };
        let step = step.unwrap_or("1").parse().ok().filter(|step| *step > 0 && from <= to)?;
        values.extend((from..=to).step_by(step));
    }
    Some(values)
}

#[cfg(test)]
mod tests {
    use joiner_model::SignedDuration;

    use super::*;

    #[test]
    fn a_window_includes_its_start_and_excludes_its_end() {
        let open = |schedule: &str, now: &str| {
            let window = Window { schedule: schedule.into(), duration: SignedDuration::from_hours(8), time_zone: None };
            is_open(&window, now.parse().unwrap())
        };
        // 5 January 2026 is a Monday.
        assert_eq!(open("0 9 * * mon-fri", "2026-01-05T08:59:59Z"), Some(false));
        assert_eq!(open("0 9 * * mon-fri", "2026-01-05T09:00:00Z"), Some(true));
        assert_eq!(open("0 9 * * mon-fri", "2026-01-05T17:00:00Z"), Some(false));
        assert_eq!(open("0 9 * * mon-fri", "2026-01-04T12:00:00Z"), Some(false));
        assert_eq!(open("0 9 4 * 1", "2026-01-04T12:00:00Z"), Some(true));
        assert_eq!(open("@daily", "2026-01-04T07:00:00Z"), Some(true));
        assert_eq!(open("0 25 * * *", "2026-01-04T07:00:00Z"), None);
    }

    #[test]
    fn the_planner_agrees_across_changes_of_daylight_saving() {
        for change in ["2026-03-29T01:00:00Z", "2026-10-25T01:00:00Z"] {
            for schedule in ["30 2 * * *", "0 1 * * *", "0 3 * * sun", "CRON_TZ=Europe/London 30 1 * * *"] {
                let (duration, time_zone) = (SignedDuration::from_mins(45), Some("Europe/Berlin".into()));
                let window = Window { schedule: schedule.into(), duration, time_zone };
                for quarter in -12..12 {
                    let now = change.parse::<Timestamp>().unwrap() + SignedDuration::from_mins(15 * quarter);
                    assert_eq!(Some(window.opening(now).unwrap().is_open), is_open(&window, now), "{schedule} {now}");
                }
            }
        }
    }
}
