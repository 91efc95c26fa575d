//! How a metric is declared.

pub(crate) type LabelPairs<'a> = &'a [(&'a str, &'a str)];

/// Karpenter's bounds for durations. A heat map or alert that names a bucket needs the same ones.
pub(super) const DURATIONS: &[f64] = &[
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.25, 1.5,
    1.75, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 15.0, 20.0, 25.0, 30.0, 40.0, 50.0, 60.0, 120.0,
    150.0, 300.0, 450.0, 600.0,
];

/// By repeated multiplication, so that each bound is rounded as Prometheus' Go client rounds it.
pub(super) const fn exponential<const N: usize>(first: f64, factor: f64) -> [f64; N] {
    let (mut bounds, mut at) = ([first; N], 1);
    while at < N {
        bounds[at] = bounds[at - 1] * factor;
        at += 1;
    }
    bounds
}

/// What is known of a metric before it has any series.
#[derive(Clone, Copy, Debug)]
pub struct Metric {
    name: &'static str,
    kind: &'static str,
    labels: &'static [&'static str],
    help: &'static str,
    has_node_labels: bool,
    pub(super) buckets: &'static [f64],
}

impl Metric {
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// `counter`, `gauge`, `histogram` or `summary`.
    pub fn kind(&self) -> &'static str {
        self.kind
    }

    pub fn labels(&self) -> &'static [&'static str] {
        self.labels
    }

    pub fn help(&self) -> &'static str {
        self.help
    }

    /// Whether it has further labels, which are named after the labels that the provider puts on nodes.
    pub fn has_node_labels(&self) -> bool {
        self.has_node_labels
    }

    /// Keeps the declaration, from which the manual is written, true.
    pub(super) fn check(&self, given: LabelPairs) {
        debug_assert!(
            self.labels.iter().all(|label| given.iter().any(|(key, _)| key == label))
                && (self.has_node_labels || given.len() == self.labels.len()),
            "{} is declared with {:?}, but got {given:?}",
            self.name,
            self.labels
        );
    }
}

macro_rules! kind {
    ($type:ident, $kind:literal) => {
        #[doc = concat!("A Prometheus ", $kind, ".")]
        #[derive(Debug)]
        pub struct $type(Metric);

        impl $type {
            pub const fn new(name: &'static str, labels: &'static [&'static str], help: &'static str) -> Self {
                Self(Metric { name, kind: $kind, labels, help, has_node_labels: false, buckets: DURATIONS })
            }

            pub const fn metric(&self) -> &Metric {
                &self.0
            }
        }
    };
}

kind!(Counter, "counter");
kind!(Gauge, "gauge");
kind!(Histogram, "histogram");
kind!(Summary, "summary");

macro_rules! with_node_labels {
    ($($type:ident),*) => {$(
        impl $type {
            pub(super) const fn with_node_labels(self) -> Self {
                Self(Metric { has_node_labels: true, ..self.0 })
            }
        }
    )*};
}

with_node_labels!(Counter, Gauge, Histogram);

impl Histogram {
    /// Upper bounds, in rising order. Those of Karpenter's durations unless set.
    pub const fn buckets(self, buckets: &'static [f64]) -> Self {
        Self(Metric { buckets, ..self.0 })
    }
}

/// Declares metrics as statics, and a list of them all. Each is served from its first use.
///
/// ```
/// joiner_controller::declare_metrics! { pub ALL;
///     CALLS: Counter = "cloud_calls_total" ["method"] "Calls to the cloud.";
///     BATCH: Histogram = "cloud_batch_size" [] "Requests in one call." .buckets(&[1.0, 10.0]);
/// }
/// CALLS.inc(&[("method", "Create")]);
/// assert_eq!(ALL[1].kind(), "histogram");
/// ```
#[macro_export]
macro_rules! declare_metrics {
    ($vis:vis $all:ident; $(
        $id:ident: $type:ident = $name:tt [$($label:literal),*] $help:literal $(.$option:ident($($value:expr)?))*;
    )*) => {
        $(#[allow(unreachable_pub, reason = "a provider may declare them in a crate of their own")]
        pub static $id: $crate::metrics::$type =
            $crate::metrics::$type::new($name, &[$($label),*], $help)$(.$option($($value)?))*;)*
        $vis static $all: &[&$crate::metrics::Metric] = &[$($id.metric()),*];
    };
}
