//! The declarations of the metrics, and the registry behind `/metrics`. [`all`] lists the controller's, and a provider
//! declares its own with [`declare_metrics`](crate::declare_metrics).

pub(crate) mod conditions;
#[cfg(test)]
mod contract;
pub(crate) mod karpenter;
pub(crate) mod libraries;
mod metric;
pub(crate) mod own;
pub(crate) mod process;
pub(crate) mod registry;
mod scrape;
pub(crate) mod work;

pub use metric::{Counter, Gauge, Histogram, Metric, Summary};
pub(crate) use scrape::{Scrape, Writer};

/// The metrics that the controller has with every provider.
pub fn all() -> impl Iterator<Item = &'static Metric> {
    let conditions = [conditions::claims::ALL, conditions::pools::ALL, conditions::nodes::ALL];
    [own::ALL, karpenter::ALL].into_iter().chain(conditions).chain([libraries::ALL, process::ALL]).flatten().copied()
}

pub(crate) fn start_at_zero(controllers: &[&str]) {
    controllers.iter().for_each(|controller| work::start_at_zero(controller));
    for consolidation_type in ["single", "multi"] {
        karpenter::SEARCH_TIMEOUTS.add(&[("consolidation_type", consolidation_type)], 0.0);
    }
}
