//! A cluster and its AWS account, the objects that tests put in it, and what must be true at the end of each.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use joiner_test::cases::{Case, apply_case, template_spec};
use joiner_test::fixtures::*;
use joiner_test::{Cluster, ControllerBuilder};
use serde_json::{Value, json};

use crate::cloud::market::{RELEASES, ZONES, image_id};
use crate::cloud::{
    ACCOUNT, CLUSTER, Cloud, DISCOVERY, Launch, NODE_PROFILE, NODE_ROLE, QUEUE, REGION, items, tags, text,
};

pub(crate) const CLASS: &str = "karpenter.k8s.aws/ec2nodeclass";
pub(crate) const CLAIM: &str = "karpenter.sh/nodeclaim";
pub(crate) const CLUSTER_TAG: &str = "eks:eks-cluster-name";
pub(crate) const OWNED: (&str, &str) = ("kubernetes.io/cluster/shop", "owned");
pub(crate) const RESERVATION: &str = "cr-0123456789abcdef0";
pub(crate) const SPOT_WARNING: &str = "EC2 Spot Instance Interruption Warning";
/// The name of another cluster's launch template and instance profile.
const NEIGHBOURS: &str = "shop-2_1";

pub(crate) struct World {
    pub(crate) cloud: Cloud,
    pub(crate) cluster: Cluster,
    /// Instances that nearly look like ours.
    pub(crate) foreign: Vec<String>,
}

impl World {
    pub(crate) async fn start() -> Result<Self> {
        Self::around(Cluster::start().await?).await
    }

    pub(crate) async fn around(cluster: Cluster) -> Result<Self> {
        let mut cloud = Cloud::start().await?;
        cloud.boot_into(cluster.client());
        let version = cluster.client().apiserver_version().await?;
        cloud.state().kubernetes_version = format!("{}.{}", version.major, version.minor.trim_end_matches('+'));
        let (metadata, spec) =
            (json!({"name": "kube-dns", "namespace": "kube-system"}), json!({"ports": [{"port": 53}]}));
        cluster.create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})).await?;

        let neighbours =
            [(CLUSTER_TAG, "shop-2"), ("kubernetes.io/cluster/shop-2", "owned"), (POOL, "web"), (CLASS, "default")];
        let node_group = [(CLUSTER_TAG, CLUSTER), OWNED];
        let auto_mode = [(CLUSTER_TAG, CLUSTER), OWNED, (POOL, "general-purpose")];
        let poolless = [(CLUSTER_TAG, CLUSTER), OWNED, (CLASS, "default")];
        let mut foreign = Vec::new();
        for tags in [&neighbours[..], &node_group, &auto_mode, &poolless, &[("Name", "database")]] {
            foreign.push(cloud.run_instance(&image_id(RELEASES[0], "x86_64"), tags).await?.0);
        }
        cloud.create_template(NEIGHBOURS, &neighbours).await?;
        cloud.create_profile(&format!("/karpenter/{REGION}/shop-2/uid/"), NEIGHBOURS, &neighbours).await?;
        cloud.state().instances_are_old = true;
        Ok(Self { cloud, cluster, foreign })
    }

    /// As the chart runs it.
    pub(crate) fn controller(&self) -> ControllerBuilder {
        let values = [("provider", "aws"), ("settings.clusterName", CLUSTER), ("settings.interruptionQueue", QUEUE)];
        let builder = self.cluster.controller().env("LOG_LEVEL", "debug");
        let builder = values.iter().fold(builder, |builder, (name, value)| builder.value(name, value));
        self.cloud.environment().iter().fold(builder, |builder, (name, value)| builder.env(name, value))
    }

    /// An on-demand pool of the class `default`, with one pod that runs only there. `pool` is laid over its spec.
    pub(crate) async fn apply_case(&self, app: &str, pool: Value) -> Result<()> {
        let base = merged(of_class("default"), selling(&["on-demand"]));
        apply_case(&self.cluster, app, merged(base, pool), json!({})).await
    }

    pub(crate) async fn wait_until_ready(&self, class: &str) -> Result<Value> {
        wait_for_condition(&self.cluster, "EC2NodeClass", class, "Ready", "True/Ready").await
    }

    /// The launches so far for one pool.
    pub(crate) fn launches_of(&self, pool: &str) -> Vec<Launch> {
        self.cloud.launches().into_iter().filter(|launch| tag(&launch.request, POOL) == pool).collect()
    }

    pub(crate) async fn launch_of(&self, case: &Case) -> Result<Launch> {
        let id = instance_id(&fetch(&self.cluster, "NodeClaim", &case.claim).await?);
        self.cloud.launches().into_iter().find(|launch| launch.id == id).context("no fleet launched the instance")
    }

    /// The launch templates and instance profiles that were not there at the start.
    pub(crate) async fn leftovers(&self) -> Result<Vec<String>> {
        let mut names = [self.cloud.template_names().await?, self.cloud.profile_names().await?].concat();
        names.retain(|name| name != NEIGHBOURS && name != NODE_PROFILE);
        Ok(names)
    }

    /// Checks that no instance has leaked or doubled, that nothing foreign was touched, and that AWS would have taken
    /// every call, under the manual's policy.
    pub(crate) async fn audit(&self) -> Result<()> {
        let is_matched = async || {
            let claims = self.cluster.list("NodeClaim").await?;
            let expected: BTreeSet<_> = claims.iter().map(instance_id).chain(self.foreign.iter().cloned()).collect();
            let running: BTreeSet<_> = self.cloud.instances().await?.into_keys().collect();
            ensure!(running == expected, "{running:?} run, and {expected:?} should");
            Ok(true)
        };
        self.cluster.wait_for("the claims' instances and the foreign ones to be all that run", is_matched).await?;

        let state = self.cloud.state();
        assert_eq!(state.objections, [""; 0]);
        let claims: BTreeSet<_> = state.launches.iter().map(|launch| tag(&launch.request, CLAIM)).collect();
        assert_eq!(claims.len(), state.launches.len(), "a claim has had two instances");
        for call in state.calls.iter().filter(|call| !call.is_read()) {
            let input = call.input.to_string();
            let mut foreign = self.foreign.iter().map(String::as_str).chain([NEIGHBOURS]);
            assert!(!foreign.any(|name| input.contains(name)), "{call:?} touches what is not ours");
        }
        Ok(())
    }
}

/// Gives the account a reservation for two instances. `end` is a time, or null.
pub(crate) fn reserve(world: &World, end: Value) {
    let reservation = json!({
        "capacityReservationId": RESERVATION, "ownerId": ACCOUNT, "state": "active", "instanceType": "r5.large",
        "availabilityZone": ZONES[2], "instanceMatchCriteria": "targeted", "reservationType": "default",
        "instancePlatform": "Linux/UNIX", "tenancy": "default", "totalInstanceCount": 2, "availableInstanceCount": 2,
        "endDate": end,
    });
    world.cloud.state().canned.insert("DescribeCapacityReservations", json!({"capacityReservationSet": [reservation]}));
}

/// A class with a `role`, and with `spec` laid over it.
pub(crate) fn ec2_class(name: &str, spec: Value) -> Value {
    let discovered = json!([{"tags": {DISCOVERY: CLUSTER}}]);
    let mut base = json!({"subnetSelectorTerms": discovered, "securityGroupSelectorTerms": discovered});
    base["amiSelectorTerms"] = json!([{"alias": "al2023@latest"}]);
    if spec["instanceProfile"].is_null() {
        base["role"] = NODE_ROLE.into();
    }
    let spec = merged(base, spec);
    json!({"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": name}, "spec": spec})
}

/// Part of a pool's spec, as are the next two.
pub(crate) fn of_class(name: &str) -> Value {
    template_spec(json!({"nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": name}}))
}

pub(crate) fn selling(capacity_types: &[&str]) -> Value {
    let capacity = json!({"key": CAPACITY_TYPE, "operator": "In", "values": capacity_types});
    template_spec(json!({"requirements": [capacity, is_in("kubernetes.io/arch", "amd64")]}))
}

pub(crate) fn budget(nodes: &str) -> Value {
    json!({"disruption": {"budgets": [{"nodes": nodes}]}})
}

/// Empty until the claim is launched.
pub(crate) fn instance_id(claim: &Value) -> String {
    text(&claim["status"]["providerID"]).rsplit('/').next().unwrap_or_default().into()
}

/// A tag that a fleet puts on its instances.
pub(crate) fn tag(fleet: &Value, key: &str) -> String {
    let of_instances = items(&fleet["TagSpecification"]).iter().find(|it| it["ResourceType"] == "instance");
    of_instances.and_then(|it| tags(&it["Tag"]).remove(key)).unwrap_or_default()
}

/// As EventBridge delivers it, under the rule that the manual ships.
pub(crate) fn message(source: &str, detail_type: &str, detail: Value) -> Value {
    let stack = include_str!("../../../../website/examples/eks/interruption-queue.yaml");
    let stack: Value = serde_saphyr::from_str(stack).expect("the template is YAML");
    let rule = &stack["Resources"]["Notices"]["Properties"]["EventPattern"];
    assert!(
        items(&rule["source"]).contains(&source.into()) && items(&rule["detail-type"]).contains(&detail_type.into())
    );
    let time = format!("{:.0}", Timestamp::now());
    json!({"version": "0", "source": source, "detail-type": detail_type, "time": time, "region": REGION, "detail": detail})
}

pub(crate) fn about(instance: &str, detail_type: &str) -> Value {
    message("aws.ec2", detail_type, json!({"instance-id": instance}))
}
