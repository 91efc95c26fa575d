//! The flags of a simulation, and the syntax of its durations.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use joiner_sim::Delays;

const SIMULATION: &str = "Simulation";
pub(super) const DAY: Duration = Duration::from_secs(86_400);
/// The most that any duration of a simulation may be.
pub(super) const LONGEST: Duration = Duration::from_secs(366 * 86_400);

#[derive(Args, Clone, Debug)]
pub(crate) struct SimulationFlags {
    /// Changes to the cluster and the cloud over time, as JSON Lines or YAML documents, or - for standard input
    #[arg(long, value_name = "FILE", help_heading = SIMULATION)]
    pub(super) timeline: Option<PathBuf>,
    /// How long to simulate, such as 90m or 7d, up to 366d [default: a day, or until the timeline's last event if later]
    #[arg(long = "for", value_name = "DURATION", value_parser = above_zero, help_heading = SIMULATION)]
    pub(super) duration: Option<Duration>,
    /// How long to run first, outside every figure [default: 10m, or 0s if the input has nodes and no history is replayed]
    #[arg(long, value_name = "DURATION", value_parser = duration, help_heading = SIMULATION)]
    pub(super) warm_up: Option<Duration>,
    /// Decides all that is random
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = SIMULATION)]
    pub(super) seed: u64,
    /// How long a node takes from its launch until it is Ready
    #[arg(long, value_name = "RANGE", default_value = "30s..60s", value_parser = range, help_heading = SIMULATION)]
    node_boot: RangeInclusive<Duration>,
    /// How long a pod takes from its binding until it is Ready
    #[arg(long, value_name = "RANGE", default_value = "5s..25s", value_parser = range, help_heading = SIMULATION)]
    pod_start: RangeInclusive<Duration>,
    /// How long a pod takes to stop
    #[arg(long, value_name = "RANGE", default_value = "2s..10s", value_parser = range, help_heading = SIMULATION)]
    pod_stop: RangeInclusive<Duration>,
    /// Also say which further hourly commitment would have been cheapest at this discount, such as 28%
    #[arg(long, value_name = "PERCENT", value_parser = percentage, help_heading = SIMULATION)]
    pub(super) commitment_discount: Option<f64>,
    #[command(flatten)]
    pub(super) history: super::prometheus::Flags,
}

impl SimulationFlags {
    pub(super) fn delays(&self) -> Delays {
        Delays { node_boot: self.node_boot.clone(), pod_start: self.pod_start.clone(), pod_stop: self.pod_stop.clone() }
    }
}

/// Go's syntax, with days as well.
pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    const MALFORMED: &str = "write numbers with units, such as 90s, 1h30m or 7d";
    let parse = |text: &str| match joiner_crds::duration::parse(text) {
        Ok(duration) => Ok(duration),
        Err(joiner_crds::duration::DurationError::TooLong(_)) => Ok(Duration::MAX),
        Err(_) => Err(MALFORMED),
    };
    let total = match text.split_once('d') {
        None => parse(text)?,
        Some((days, rest)) if days.chars().all(|it| it.is_ascii_digit() || it == '.') => {
            let rest = if rest.is_empty() { Duration::ZERO } else { parse(rest)? };
            parse(&format!("{days}h"))?.saturating_mul(24).saturating_add(rest)
        }
        Some(_) => return Err(MALFORMED),
    };
    within_limit(total)
}

pub(super) fn within_limit(duration: Duration) -> Result<Duration, &'static str> {
    if duration > LONGEST { Err("the limit is 366d; write a shorter time") } else { Ok(duration) }
}

fn above_zero(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|it| it.as_secs() > 0).ok_or("write a duration of 1s or more")
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let percent = text.strip_suffix('%').and_then(|number| number.parse::<f64>().ok());
    percent
        .filter(|it| *it > 0.0 && *it < 100.0)
        .map(|it| it / 100.0)
        .ok_or("write a percentage between 0% and 100%, such as 28%")
}

fn range(text: &str) -> Result<RangeInclusive<Duration>, String> {
    let (low, high) = text.split_once("..").unwrap_or((text, text));
    let end = |text| duration(text).map_err(|fix| format!("{fix}, or a range such as 30s..60s"));
    Some(end(low)?..=end(high)?).filter(|it| !it.is_empty()).ok_or_else(|| "put the shorter time first".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_may_have_days() {
        let seconds = ["0", "90s", "1.5d", "2d1h1s", "366d"].map(|text| duration(text).map(|it| it.as_secs()));
        assert_eq!(seconds, [0, 90, 129_600, 176_401, 31_622_400].map(Ok));
        for text in ["", "d", "5", "1h2d", "-1d", "1d-1h", "7days", "366d1s", "99999999999999999999d"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
