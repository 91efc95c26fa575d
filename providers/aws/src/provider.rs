//! The controller's view of AWS.

use std::collections::BTreeSet;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use joiner_aws_interface::Settings;
use joiner_aws_model::keys::{DEDICATED, NEWER_LABELS, TENANCY};
use joiner_cloud::{CloudError, Deletion, Host, Instance, Launch, LaunchError, NodeClass, Provider, RepairPolicy};
use joiner_controller::Options;
use joiner_crds::{EC2NodeClass, NodeClaim};
use joiner_model::{Catalog, Text};
use kube::api::ApiResource;

use crate::api::{self, Clients, WritePermit, filter};
use crate::cluster::Cluster;
use crate::context::{Context, parse_class};
use crate::instances::{Ec2Instance, parse_provider_id, zone_and_id};
use crate::launch::{self, Attempts};
use crate::tasks::{every, follow_zonal_shifts};
use crate::{claim_sync, class, drift, interruption, market};

pub(crate) struct Aws {
    context: Arc<Context>,
    attempts: Attempts,
}

impl Aws {
    /// Fails on errors that no retry would fix, so that a bad rollout stops before it takes the lease.
    pub(crate) async fn start(
        host: Host,
        options: &Options,
        settings: Settings,
    ) -> Result<Self, Box<dyn Error + Send + Sync>> {
        if settings.cluster_name.is_empty() {
            return Err("the cluster's name is empty; set --cluster-name or CLUSTER_NAME".into());
        }
        let leader = host.clone();
        let aws = Clients::connect(WritePermit::new(move || leader.may_write())).await?;
        let probe = aws.ec2.describe_instance_types().filters(filter("instance-type", ["m5.large"])).max_results(5);
        if let Some(error) =
            api::call("DescribeInstanceTypes", probe.send()).await.err().filter(|it| !it.is_throttled())
        {
            let fix = "check the credentials, the IAM policy and the route to EC2";
            return Err(format!("cannot use EC2 in {}; {fix}: {error}", aws.region).into());
        }
        let cluster = Cluster::new(&aws, host.client(), &settings).await?;
        let context = Context::new(aws, host, options.clone(), settings, cluster);
        if context.settings.enable_zonal_shift {
            let fix = "enable zonal shift for the cluster in EKS, or drop --enable-zonal-shift";
            let read = context.zonal_shifts.read(&context.aws, &context.cluster).await;
            read.map_err(|error| format!("cannot read the zonal shifts; {fix}: {error}"))?;
        }
        Ok(Self { context: Arc::new(context), attempts: Attempts::default() })
    }
}

#[async_trait::async_trait]
impl Provider for Aws {
    fn name(&self) -> &'static str {
        "aws"
    }

    fn class_resource(&self) -> ApiResource {
        ApiResource::erase::<EC2NodeClass>(&())
    }

    fn label_domain(&self) -> &str {
        joiner_aws_model::DOMAIN
    }

    fn well_known_labels(&self) -> BTreeSet<Text> {
        joiner_aws_model::well_known_labels()
    }

    fn newer_labels(&self) -> &'static [&'static str] {
        &NEWER_LABELS
    }

    fn premium_label(&self) -> Option<(&'static str, &'static str)> {
        Some((TENANCY, DEDICATED))
    }

    fn repair_policies(&self) -> Vec<RepairPolicy> {
        joiner_aws_model::repair_policies()
    }

    async fn catalog(&self, class: &NodeClass) -> Result<Arc<Catalog>, CloudError> {
        market::catalog(&self.context, &parse_class(class)?).await
    }

    async fn launch(&self, launch: Launch<'_>) -> Result<Instance, LaunchError> {
        launch::launch(&self.context, &self.attempts, launch).await
    }

    async fn get(&self, claim: &NodeClaim) -> Result<Option<Instance>, CloudError> {
        let Some((zone, id)) = zone_and_id(claim) else {
            return launch::find(&self.context, &self.attempts, claim).await;
        };
        self.context.zonal_shifts.check(zone)?;
        self.context.instances.inherit_launches(&self.context.host).await;
        Ok(self.context.instances.get((zone, id)).await?.as_ref().map(Ec2Instance::listed))
    }

    async fn list(&self) -> Result<Vec<Instance>, CloudError> {
        let listed = self.context.instances.list().await;
        if let Err(error) = &listed {
            self.context.warn_pools("InstanceListingFailed", format!("no garbage is collected: {error}")).await;
        }
        Ok(listed?.iter().map(Ec2Instance::listed).collect())
    }

    async fn delete(&self, provider_id: &str) -> Result<Deletion, CloudError> {
        let Some((zone, id)) = parse_provider_id(provider_id) else { return Ok(Deletion::Gone) };
        self.context.zonal_shifts.check(zone)?;
        self.context.instances.inherit_launches(&self.context.host).await;
        self.context.instances.terminate((zone, id)).await
    }

    async fn drift(&self, claim: &NodeClaim, class: &NodeClass) -> Result<Option<String>, CloudError> {
        Ok(drift::reason(&self.context, claim, &parse_class(class)?).await?.map(Into::into))
    }

    async fn refresh(&self) {
        if self.context.settings.enable_zonal_shift {
            follow_zonal_shifts(&self.context).await;
        }
    }

    async fn warm(&self) {
        market::follow(&self.context).await;
    }

    async fn lead(&self) {
        let (context, minute) = (&*self.context, Duration::from_mins(1));
        self.attempts.note_leadership();
        let sweep_templates = || context.templates.sweep(&context.aws.ec2, &context.settings.cluster_name);
        let check_reserved = || claim_sync::check_reserved(context);
        tokio::join!(
            class::control(self.context.clone()),
            interruption::run(context),
            self.attempts.expire_old(),
            every(context, Duration::from_secs(5), "TaggingFailed", "tag instances", || claim_sync::tag(context)),
            every(context, minute, "ReservationCheckFailed", "check reserved instances", check_reserved),
            every(context, minute, "TemplateCleanUpFailed", "delete idle launch templates", sweep_templates),
        );
    }
}
