//! Launch templates: named after their content, made on demand, and deleted when idle.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use aws_sdk_ec2::Client;
use aws_sdk_ec2::types::{RequestLaunchTemplateData, ResourceType};
use joiner_cloud::CloudError;

use crate::api::{self, AwsError};
use crate::lock;
use crate::tags::{self, Tags};

pub(crate) const PREFIX: &str = "karpenter.k8s.aws/";
pub(crate) const NOT_FOUND: &str = "InvalidLaunchTemplateName.NotFoundException";
const IDLE: Duration = Duration::from_mins(1);

/// By name, with the time of the last use.
#[derive(Default)]
pub(crate) struct Templates(Mutex<HashMap<String, (Arc<Template>, Instant)>>);

/// A template is not deleted while a launch holds its `Arc`.
pub(crate) struct Template {
    pub(crate) name: String,
    /// Locked while it is being created or deleted.
    exists: tokio::sync::Mutex<bool>,
}

impl Template {
    /// Makes the next launch create it again.
    pub(crate) async fn forget(&self) {
        *self.exists.lock().await = false;
    }
}

impl Templates {
    pub(crate) fn entry(&self, name: &str, is_use: bool) -> (Arc<Template>, Instant) {
        let mut all = lock(&self.0);
        let new = || (Arc::new(Template { name: name.into(), exists: false.into() }), Instant::now());
        let entry = all.entry(name.into()).or_insert_with(new);
        if is_use {
            entry.1 = Instant::now();
        }
        entry.clone()
    }

    pub(crate) async fn ensure(
        &self,
        ec2: &Client,
        name: &str,
        tags: &Tags,
        data: impl FnOnce() -> RequestLaunchTemplateData,
    ) -> Result<Arc<Template>, AwsError> {
        let (template, _) = self.entry(name, true);
        let mut exists = template.exists.lock().await;
        if !*exists {
            let request = ec2.create_launch_template().launch_template_name(name).launch_template_data(data());
            let request = request.tag_specifications(tags::on(ResourceType::LaunchTemplate, tags));
            let reply = api::call("CreateLaunchTemplate", request.send()).await;
            AwsError::unless("InvalidLaunchTemplateName.AlreadyExistsException", reply)?;
            tracing::debug!(template = name, "created a launch template");
            *exists = true;
        }
        drop(exists);
        Ok(template)
    }

    /// Deletes the cluster's idle templates. Those of an earlier leader count as used when we first see them.
    pub(crate) async fn sweep(&self, ec2: &Client, cluster: &str) -> Result<(), CloudError> {
        let (listed, mut outcome) = (list(ec2, cluster).await?, Ok(()));
        for (name, _) in &listed {
            let (template, used) = self.entry(name, false);
            // Only the map and this loop hold it, so no launch does.
            if used.elapsed() >= IDLE && Arc::strong_count(&template) == 2 {
                outcome = outcome.and(delete(ec2, &template).await);
            }
        }
        lock(&self.0).retain(|_, (template, used)| used.elapsed() < IDLE || Arc::strong_count(template) > 1);
        Ok(outcome?)
    }

    /// Deletes the templates of a class that has no claims left.
    pub(crate) async fn release(&self, ec2: &Client, cluster: &str, class: &str) -> Result<(), AwsError> {
        for (name, _) in list(ec2, cluster).await?.iter().filter(|(_, tags)| tags::has(tags, tags::CLASS, class)) {
            delete(ec2, &self.entry(name, false).0).await?;
        }
        Ok(())
    }
}

async fn list(ec2: &Client, cluster: &str) -> Result<Vec<(String, Tags)>, AwsError> {
    let request = ec2.describe_launch_templates().set_filters(Some(tags::filters(cluster))).max_results(200);
    let send = |token| request.clone().set_next_token(token).send();
    let found = api::pages("DescribeLaunchTemplates", send, |page| (page.launch_templates, page.next_token)).await?;
    let found = found.into_iter().filter_map(|it| Some((it.launch_template_name?, tags::read(it.tags))));
    Ok(found.filter(|(name, tags)| name.starts_with(PREFIX) && tags::is_listed(tags, cluster)).collect())
}

async fn delete(ec2: &Client, template: &Template) -> Result<(), AwsError> {
    let mut exists = template.exists.lock().await;
    *exists = false;
    let request = ec2.delete_launch_template().launch_template_name(&template.name);
    AwsError::unless(NOT_FOUND, api::call("DeleteLaunchTemplate", request.send()).await)?;
    tracing::debug!(template = template.name, "deleted a launch template");
    Ok(())
}
