//! A scrape of a Prometheus endpoint.

/// The text of one scrape.
#[derive(Clone, Debug)]
pub struct Metrics(pub String);

impl Metrics {
    /// The sum of the series called `name` that have all these labels, or `None` if there is no such series.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let value = |line: &str| {
            let rest = line.strip_prefix(name)?;
            let (found, value) =
                if rest.starts_with('{') { rest.rsplit_once('}')? } else { ("", rest.strip_prefix(' ')?) };
            let has =
                |(key, value): &(&str, &str)| ['{', ','].iter().any(|c| found.contains(&format!("{c}{key}={value:?}")));
            labels.iter().all(has).then(|| value.split_whitespace().next()?.parse::<f64>().ok())?
        };
        self.0.lines().filter_map(value).reduce(|a, b| a + b)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_only_the_series_asked_for() {
        let text = "# HELP up x\nup{pool=\"a\",zone=\"1\"} 2\nup{pool=\"b\"} 3e1\nup{subpool=\"a\"} 100\nup_total 7\n";
        let metrics = Metrics(text.into());
        assert_eq!(metrics.sum("up", &[]), Some(132.0));
        assert_eq!(metrics.sum("up", &[("pool", "a")]), Some(2.0));
        assert_eq!(metrics.sum("up", &[("pool", "b"), ("zone", "1")]), None);
        assert_eq!(metrics.sum("up_total", &[]), Some(7.0));
    }
}
