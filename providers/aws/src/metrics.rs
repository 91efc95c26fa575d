//! The provider's metrics.

joiner_aws_interface::declare_aws_metrics!();
