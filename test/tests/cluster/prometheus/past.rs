//! Writes down what Prometheus would have scraped, once a minute.

use std::collections::BTreeMap;
use std::ops::Range;

use joiner_test::Sample;

pub(crate) const END: &str = "2026-01-31T12:00:00Z";
const END_SECONDS: i64 = 1_769_860_800;

pub(crate) struct Past {
    /// The time of minute 0.
    start: i64,
    /// Labels that every series from now on gets, such as those of its exporter.
    pub(crate) target: &'static str,
    pub(crate) samples: Vec<Sample>,
}

impl Past {
    pub(crate) fn of_minutes(minutes: i64) -> Self {
        Self { start: END_SECONDS - minutes * 60, target: "instance=a", samples: Vec::new() }
    }

    pub(crate) fn time(&self, minute: i64) -> f64 {
        (self.start + minute * 60) as f64
    }

    /// `series` is a metric and its labels, as in `up job=a`. It has each value for those minutes, and goes stale at
    /// the end of a range that the next does not continue.
    pub(crate) fn add(&mut self, series: &str, values: &[(Range<i64>, f64)]) {
        let text = format!("__name__={series} {}", self.target);
        let pairs = text.split_whitespace().filter_map(|pair| pair.split_once('='));
        let labels = BTreeMap::from_iter(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let mut points = BTreeMap::new();
        for (minutes, value) in values {
            points.extend(minutes.clone().map(|minute| (minute, *value)).chain([(minutes.end, Sample::STALE)]));
        }
        let sample = |(minute, value)| Sample { labels: labels.clone(), time: self.start + minute * 60 - 7, value };
        self.samples.extend(points.into_iter().map(sample));
    }

    pub(crate) fn deployment(&mut self, name: &str, counts: &[(Range<i64>, f64)]) {
        self.add(&format!("kube_deployment_spec_replicas namespace=shop deployment={name}"), counts);
    }

    /// With a type and a capacity type, the node has Karpenter's metric too.
    pub(crate) fn node(&mut self, name: &str, minutes: Range<i64>, purchase: Option<(&str, &str)>) {
        self.add(&format!("kube_node_info node={name}"), &[(minutes.clone(), 1.0)]);
        if let Some((instance_type, capacity_type)) = purchase {
            let labels = format!("node_name={name} instance_type={instance_type} capacity_type={capacity_type} zone=a");
            self.add(&format!("karpenter_nodes_allocatable resource_type=cpu {labels}"), &[(minutes, 4.0)]);
        }
    }

    /// Each pod has two containers of `cpus` each, runs for its minutes, and is kept until `deleted`.
    pub(crate) fn job(&mut self, name: &str, parallelism: f64, cpus: f64, pods: &[Range<i64>], deleted: i64) {
        let (job, first) = (format!("namespace=shop job_name={name}"), pods[0].start);
        self.add(&format!("kube_job_status_start_time {job}"), &[(first..deleted, self.time(first))]);
        self.add(&format!("kube_job_spec_parallelism {job}"), &[(first..deleted, parallelism)]);
        for (index, Range { start, end }) in pods.iter().cloned().enumerate() {
            let pod = format!("namespace=shop pod={name}-{first}-{index}");
            self.add(&format!("kube_pod_owner {pod} owner_kind=Job owner_name={name}"), &[(start..deleted, 1.0)]);
            self.add(&format!("kube_pod_start_time {pod}"), &[(start..deleted, self.time(start))]);
            self.add(&format!("kube_pod_status_phase {pod} phase=Running"), &[(start..end, 1.0), (end..deleted, 0.0)]);
            self.add(&format!("kube_pod_completion_time {pod}"), &[(end..deleted, self.time(end))]);
            for container in ["a", "b"] {
                let series = format!("kube_pod_container_resource_requests {pod} container={container} resource=cpu");
                self.add(&series, &[(start..deleted, cpus)]);
            }
        }
    }
}
