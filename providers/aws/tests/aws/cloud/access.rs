//! What IAM is asked for each call.

use anyhow::Result;
use serde_json::{Value, json};

use super::call::{Call, Tags, tags};
use super::policy::Access;
use super::proxy::Proxy;
use super::wire::{items, text};
use super::{ACCOUNT, REGION};

fn arn(service: &str, resource: &str) -> String {
    let region = if service == "iam" { "" } else { REGION };
    format!("arn:aws:{service}:{region}:{ACCOUNT}:{resource}")
}

/// A resource that a call creates, and tags at once if it has any tags for it.
fn creation(action: &str, kind: &str, tags: &Tags) -> Vec<Access> {
    let access = |action| Access::new(action, &arn("ec2", &format!("{kind}/*"))).requesting(tags);
    let tagging = access("ec2:CreateTags").with("ec2:CreateAction", action.trim_start_matches("ec2:"));
    [access(action)].into_iter().chain((!tags.is_empty()).then_some(tagging)).collect()
}

/// The tags for one kind of resource, from the request and from its launch template.
fn tags_for(kind: &str, call: &Call, template: &Value) -> Tags {
    let inherited = items(&template["tagSpecificationSet"]).iter().filter(|it| it["resourceType"] == kind);
    let own = items(&call.input["TagSpecification"]).iter().filter(|it| it["ResourceType"] == kind);
    inherited.map(|it| &it["tagSet"]).chain(own.map(|it| &it["Tag"])).flat_map(tags).collect()
}

impl Proxy {
    /// The first access that the manual's policy does not allow.
    pub(super) async fn refused_access(&self, call: &Call) -> Result<Option<Access>> {
        if self.state().also_allowed.contains(&call.name().as_str()) {
            return Ok(None);
        }
        for access in self.accesses(call).await? {
            if !access.is_allowed()? {
                return Ok(Some(access));
            }
        }
        Ok(None)
    }

    /// A resource that does not exist needs none, so that the caller learns that.
    async fn accesses(&self, call: &Call) -> Result<Vec<Access>> {
        let (name, input) = (&call.name(), &call.input);
        let on = |resource: &str| vec![Access::new(name, resource)];
        Ok(match (call.service.as_str(), call.action.as_str()) {
            ("ec2", "CreateLaunchTemplate") => {
                creation(name, "launch-template", &tags_for("launch-template", call, &Value::Null))
            }
            ("ec2", "DeleteLaunchTemplate") => self.on_template(name, input).await,
            ("ec2", "RunInstances") => self.for_instance(call, &input["LaunchTemplate"]).await,
            ("ec2", "CreateFleet") => {
                let mut accesses = creation(name, "fleet", &tags_for("fleet", call, &Value::Null));
                for config in items(&input["LaunchTemplateConfigs"]) {
                    accesses.extend(self.on_template(name, &config["LaunchTemplateSpecification"]).await);
                    accesses.extend(self.for_instance(call, &config["LaunchTemplateSpecification"]).await);
                }
                accesses
            }
            ("ec2", "TerminateInstances" | "CreateTags") => {
                let mut accesses = Vec::new();
                for id in items(&input["InstanceId"]).iter().chain(items(&input["ResourceId"])) {
                    let Ok(found) = self.ask("ec2:DescribeInstances", json!({"InstanceId": [id]})).await else {
                        continue;
                    };
                    let own = tags(&found["reservationSet"][0]["instancesSet"][0]["tagSet"]);
                    let access = Access::new(name, &arn("ec2", &format!("instance/{}", text(id))));
                    accesses.push(access.tagged(&own).requesting(&tags(&input["Tag"])));
                }
                accesses
            }
            ("iam", _) if input["InstanceProfileName"].is_string() => self.for_profile(call).await,
            ("sqs", _) => {
                let queue = text(input.get("QueueName").unwrap_or(&input["QueueUrl"]));
                on(&arn("sqs", queue.rsplit('/').next().unwrap_or_default()))
            }
            ("ssm", _) if text(&input["Name"]).starts_with("/aws/") => {
                on(&format!("arn:aws:ssm:{REGION}::parameter{}", text(&input["Name"])))
            }
            ("eks", _) => on(&arn("eks", &call.path.replace("/clusters/", "cluster/"))),
            ("arc-zonal-shift", _) => {
                let managed = form_urlencoded::parse(call.path.trim_start_matches("/managedresources/").as_bytes());
                let managed: String = managed.map(|(decoded, _)| decoded).collect();
                vec![Access::new(name, "*").with("arc-zonal-shift:ResourceIdentifier", &managed)]
            }
            _ => on("*"),
        })
    }

    async fn on_template(&self, action: &str, named: &Value) -> Vec<Access> {
        let input = json!({"LaunchTemplateName": [named["LaunchTemplateName"]], "LaunchTemplateId": [named["LaunchTemplateId"]]});
        let found = self.ask("ec2:DescribeLaunchTemplates", input).await.unwrap_or_default();
        let access = |template: &Value| {
            let resource = arn("ec2", &format!("launch-template/{}", text(&template["launchTemplateId"])));
            Access::new(action, &resource).tagged(&tags(&template["tagSet"]))
        };
        items(&found["launchTemplates"]).iter().map(access).collect()
    }

    /// A fleet launches with its caller's permission to run instances.
    async fn for_instance(&self, call: &Call, template: &Value) -> Vec<Access> {
        const RUN: &str = "ec2:RunInstances";
        let Ok(data) = self.template_data(template).await else { return Vec::new() };
        let is_spot = call.input["TargetCapacitySpecification"]["DefaultTargetCapacityType"] == "spot";
        let kinds = ["instance", "volume", "network-interface"].into_iter();
        let kinds = kinds.chain(is_spot.then_some("spot-instances-request"));
        let created = kinds.flat_map(|kind| creation(RUN, kind, &tags_for(kind, call, &data)));
        self.on_template(RUN, template).await.into_iter().chain(created).collect()
    }

    async fn for_profile(&self, call: &Call) -> Vec<Access> {
        let (name, requested) = (text(&call.input["InstanceProfileName"]), tags(&call.input["Tags"]["member"]));
        if call.action == "CreateInstanceProfile" {
            let resource = arn("iam", &format!("instance-profile{}{name}", call.input["Path"].as_str().unwrap_or("/")));
            let access = |action| Access::new(action, &resource).requesting(&requested);
            return vec![access("iam:CreateInstanceProfile"), access("iam:TagInstanceProfile").tagged(&requested)];
        }
        let Some(profile) = self.profile(name).await else { return Vec::new() };
        let access = Access::new(&call.name(), text(&profile["Arn"])).tagged(&tags(&profile["Tags"]));
        let role = arn("iam", &format!("role/{}", text(&call.input["RoleName"])));
        let passing = Access::new("iam:PassRole", &role).with("iam:PassedToService", "ec2.amazonaws.com");
        let passing = (call.action == "AddRoleToInstanceProfile").then_some(passing);
        [access.requesting(&requested)].into_iter().chain(passing).collect()
    }

    pub(super) async fn profile(&self, name: &str) -> Option<Value> {
        let mut found = self.ask("iam:GetInstanceProfile", json!({"InstanceProfileName": name})).await.ok()?;
        Some(found["GetInstanceProfileResult"]["InstanceProfile"].take())
    }
}
