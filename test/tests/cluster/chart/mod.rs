//! The Helm chart, with real Helm.

mod release;
mod rendering;
mod uninstall;

/// Helm's argument for them.
const KARPENTERS_VALUES: &str =
    concat!("--values=", env!("CARGO_MANIFEST_DIR"), "/tests/cluster/chart/karpenter-values.yaml");
