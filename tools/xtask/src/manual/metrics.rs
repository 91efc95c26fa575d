//! The page of metrics.

use joiner_aws_interface::metrics as aws;
use joiner_controller::metrics::{self, Metric};

use super::{code, table};

pub(super) fn page() -> String {
    let core = |is_wanted: fn(&str) -> bool| list(metrics::all().filter(|metric| is_wanted(metric.name())));
    format!(
        "# Metrics\n\nThe controller serves these at `/metrics`, in Prometheus' text format. Most appear with their \
        first use. CPU is in cores, and prices are in dollars an hour. *Node labels* are one more label for each \
        well-known label of the provider's nodes, such as `nodepool` and `zone`.\n\n\
        Shadow mode serves only those that start with `joiner_`. A series that names a deleted NodePool or \
        node class goes 5 minutes after its last change.\n\n\
        ## Joiner's own\n\n{}\n## Karpenter's\n\n{}\n## Of the AWS provider\n\n{}\n\
        ## Of conditions and the runtime\n\n{}",
        core(|name| name.starts_with("joiner_")),
        core(|name| name.starts_with("karpenter_")),
        list(aws::ALL.iter().copied()),
        core(|name| !name.starts_with("joiner_") && !name.starts_with("karpenter_")),
    )
}

fn list<'a>(metrics: impl Iterator<Item = &'a Metric>) -> String {
    let row = |metric: &Metric| {
        let labels = metric.labels().iter().copied().chain(metric.has_node_labels().then_some("node labels"));
        [code(metric.name()), metric.kind().into(), labels.collect::<Vec<_>>().join(", "), metric.help().into()]
    };
    table(["Name", "Type", "Labels", "Meaning"], metrics.map(row))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    const PROMQL: [&str; 6] = ["sum", "max", "by", "rate", "increase", "histogram_quantile"];

    /// The words of a query that are neither PromQL, nor a metric, nor a label of all its metrics.
    fn unknown_words(query: &str) -> Vec<&str> {
        let unquoted = query.split('"').step_by(2);
        let words = unquoted.flat_map(|part| part.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
        let words: Vec<_> = words.filter(|word| word.starts_with(|c: char| c.is_ascii_alphabetic())).collect();
        let series = |metric: &Metric| match metric.kind() {
            "histogram" => format!("{}_bucket", metric.name()),
            _ => metric.name().into(),
        };
        let all = metrics::all().chain(aws::ALL.iter().copied());
        let used: Vec<_> = all.filter(|metric| words.contains(&&*series(metric))).collect();
        let has_label =
            |metric: &Metric, word| metric.labels().contains(&word) || (word == "le" && metric.kind() == "histogram");
        let is_label = |word| !used.is_empty() && used.iter().all(|metric| has_label(metric, word));
        let is_known = |word| PROMQL.contains(&word) || used.iter().any(|it| series(it) == word) || is_label(word);
        words.into_iter().filter(|word| !is_known(*word)).collect()
    }

    #[test]
    fn the_dashboard_asks_only_for_metrics_and_labels_that_exist() {
        assert_eq!(
            unknown_words("max by (pool) (joiner_held_nodes / joiner_lost_nodes)"),
            ["pool", "joiner_lost_nodes"]
        );
        let dashboard: Value = serde_json::from_str(include_str!("../../../../chart/dashboards/joiner.json")).unwrap();
        for panel in dashboard["panels"].as_array().unwrap().iter().filter(|panel| panel["type"] != "row") {
            for target in panel["targets"].as_array().unwrap() {
                let unknown = unknown_words(target["expr"].as_str().unwrap());
                assert!(unknown.is_empty(), "{}: {unknown:?}", panel["title"]);
            }
        }
    }
}
