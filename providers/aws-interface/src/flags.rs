//! The provider's flags and their environment variables.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args};
use joiner_aws_model::Overheads;
use joiner_controller::{Options, boolean};
use joiner_crds::duration;
use joiner_model::Discounts;

/// Joiner's controller, on AWS
#[derive(clap::Parser)]
#[command(name = "joiner-aws", version)]
pub struct Flags {
    /// Write the region's instance types with today's prices to this file, for `joiner plan`, and exit. It needs no
    /// cluster, and only reads from AWS
    #[arg(long, value_name = "FILE")]
    pub export_catalog: Option<PathBuf>,
    /// Print the account's Savings Plans and Reserved Instances as Commitments, to review and apply, and exit. It needs
    /// no cluster, and only reads from AWS
    #[arg(long)]
    pub print_commitments: bool,
    /// Fail if Argo CD could prune a NodePool or a class as it replaces this Deployment of Karpenter's, and exit. The
    /// chart runs this before a sync
    #[arg(long, value_name = "DEPLOYMENT")]
    pub check_switch: Option<String>,
    #[command(flatten)]
    pub options: Options,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "AWS")]
pub struct Settings {
    /// The name of the EKS cluster
    #[arg(long, env, required_unless_present_any = ["export_catalog", "print_commitments", "check_switch", "clean_up"], default_value = "", hide_default_value = true)]
    pub cluster_name: String,
    /// The API server's URL, as nodes reach it [default: from EKS]
    #[arg(long, env, value_parser = url)]
    pub cluster_endpoint: Option<String>,
    /// The cluster's certificate authority, as base64 of PEM [default: the one that the controller trusts]
    #[arg(long, env)]
    pub cluster_ca_bundle: Option<String>,
    /// The name of the SQS queue that gets EC2's interruption notices [default: none]
    #[arg(long, env)]
    pub interruption_queue: Option<String>,
    /// The share of a type's memory that its node is expected to lack, until a real one has registered
    #[arg(long, env, default_value = "0.075", value_parser = share, allow_negative_numbers = true)]
    vm_memory_overhead_percent: f64,
    /// Network interfaces that hold no pods, as with the VPC CNI's custom networking
    #[arg(long, env, default_value_t = 0, allow_negative_numbers = true)]
    reserved_enis: u32,
    /// Your flat discount off instances' prices, by capacity type, such as on-demand=10%,spot=5%
    #[arg(long, env, value_name = "DISCOUNTS")]
    pub negotiated_discount: Option<Discounts>,
    /// Call neither the price list nor, for clean-up, IAM: the VPC cannot reach them
    #[arg(long, env, default_value = "false", value_parser = boolean, action = ArgAction::Set)]
    pub isolated_vpc: bool,
    /// Take the cluster's version from EKS, not from the API server
    #[arg(long, env, default_value = "false", value_parser = boolean, action = ArgAction::Set)]
    pub eks_control_plane: bool,
    /// Do not check a class's permissions with EC2's dry runs; this has nothing to do with --dry-run
    #[arg(long, env, default_value = "false", value_parser = boolean, action = ArgAction::Set)]
    pub disable_dry_run: bool,
    /// Stay out of zones that Application Recovery Controller has shifted the cluster away from
    #[arg(long, env, default_value = "false", value_parser = boolean, action = ArgAction::Set)]
    pub enable_zonal_shift: bool,
    /// How often a class's images are looked up; at least 1m
    #[arg(long, env, default_value = "1m", value_parser = interval)]
    pub ami_refresh_interval: Duration,
    /// How often a class's subnets are looked up; at least 1m
    #[arg(long, env, default_value = "1m", value_parser = interval)]
    pub subnet_refresh_interval: Duration,
    #[arg(long = "aws-feature-gates", env = "AWS_FEATURE_GATES", value_name = "GATES")]
    #[arg(help_heading = "Accepted, with no effect")]
    _aws_feature_gates: Option<String>,
}

impl Settings {
    pub fn overheads(&self) -> Overheads {
        Overheads { vm_memory: self.vm_memory_overhead_percent, reserved_enis: self.reserved_enis }
    }
}

fn url(text: &str) -> Result<String, &'static str> {
    let host = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://"));
    host.filter(|host| !host.is_empty()).map(|_| text.into()).ok_or("write a URL that starts with https://")
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..1.0).contains(share))
        .ok_or("write a fraction below 1, such as 0.075 for 7.5%")
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = duration::parse(text).map_err(|error| error.to_string())?;
    if interval < Duration::from_mins(1) { Err("write 1m or more".into()) } else { Ok(interval) }
}
