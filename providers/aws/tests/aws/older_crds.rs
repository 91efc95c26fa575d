//! Claims under the CRDs of every Karpenter that Joiner takes over from.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use joiner_test::Cluster;
use joiner_test::cases::*;
use joiner_test::fixtures::*;
use kube::api::{ApiResource, DynamicObject, PostParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::cloud::text;
use crate::world::*;

const CRD: &str = "CustomResourceDefinition";
const CLAIMS: &str = "nodeclaims.karpenter.sh";
const FLEX: &str = "karpenter.k8s.aws/instance-capability-flex";
const CPUS: &str = "karpenter.k8s.aws/instance-cpu";
const TENANCY: &str = "karpenter.k8s.aws/instance-tenancy";
const PARTITION: &str = "karpenter.k8s.aws/placement-group-partition";
const RESERVATION_TYPE: &str = "karpenter.k8s.aws/capacity-reservation-type";

/// Ours, made as strict as that of 1.1: it knows neither the later labels, nor `Gte` and `Lte`.
fn strictest_spec() -> Result<Value> {
    let ours = joiner_crds::all().into_iter().find(|crd| crd.name_any() == CLAIMS).context("no CRD for claims")?;
    let mut spec = json!(ours.spec);
    let fields = spec
        .pointer_mut("/versions/0/schema/openAPIV3Schema/properties/spec/properties/requirements/items/properties")
        .context("the CRD has no requirements")?;
    let rule = "!self.matches('aws/(capacity-reservation|placement-group|instance-tenancy|instance-capability)')";
    fields["key"]["x-kubernetes-validations"] = json!([{"rule": rule, "message": "this label is too new"}]);
    fields["operator"]["enum"] = json!(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]);
    Ok(spec)
}

/// Asks the API server whether it would create the claim.
async fn try_creating(cluster: &Cluster, claim: &Value) -> Result<()> {
    let resource = ApiResource::erase::<joiner_crds::NodeClaim>(&());
    let metadata = json!({"name": "trial", "annotations": claim["metadata"]["annotations"]});
    let trial =
        json!({"apiVersion": resource.api_version, "kind": "NodeClaim", "metadata": metadata, "spec": claim["spec"]});
    let params = PostParams { dry_run: true, ..PostParams::default() };
    let claims = Api::<DynamicObject>::all_with(cluster.client(), &resource);
    Ok(claims.create(&params, &serde_json::from_value(trial)?).await.map(drop)?)
}

/// Returns once the API server validates by it. A default that names the edition shows when that is.
async fn replace_claim_crd(cluster: &Cluster, mut spec: Value, edition: &str) -> Result<()> {
    spec["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["edition"] =
        json!({"type": "string", "default": edition});
    cluster.patch(CRD, CLAIMS, json!({"spec": spec})).await?;
    let resource = ApiResource::erase::<joiner_crds::NodeClaim>(&());
    let claims = Api::<DynamicObject>::all_with(cluster.client(), &resource);
    let spec = json!({"requirements": [], "nodeClassRef": of_class("a")["template"]["spec"]["nodeClassRef"]});
    let probe = DynamicObject::new("probe", &resource).data(json!({"spec": spec}));
    let params = PostParams { dry_run: true, ..PostParams::default() };
    cluster
        .wait_for("the CRD to apply", async || Ok(claims.create(&params, &probe).await?.data["edition"] == edition))
        .await
}

/// Has a node launched for each way in which a later label gets into a claim, and checks that each was obeyed.
async fn launch_every_kind(world: &World) -> Result<()> {
    let cluster = &world.cluster;
    reserve(world, Value::Null);
    let group = json!({"groupId": "pg-1", "groupName": "racks", "state": "available", "strategy": "partition", "partitionCount": 7});
    world.cloud.state().canned.insert("DescribePlacementGroups", json!({"placementGroupSet": [group]}));
    let reserving = ec2_class("reserving", json!({"capacityReservationSelectorTerms": [{"id": RESERVATION}]}));
    let placing = ec2_class("placing", json!({"placementGroupSelector": {"name": "racks"}}));
    // It makes every offering of its class carry a tenancy.
    let dedicated = merged(of_class("default"), template_spec(json!({"requirements": [is_in(TENANCY, "dedicated")]})));
    apply_all(cluster, [reserving, placing, ec2_class("default", json!({})), pool("idle", dedicated)]).await?;

    let bound = json!({"matchExpressions": [{"key": CPUS, "operator": "Gt", "values": ["2"]}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [bound]}}});
    let cases = [
        ("reserved", "reserving", "reserved", json!({})),
        ("by-kind", "reserving", "reserved", json!({"nodeSelector": {RESERVATION_TYPE: "default"}})),
        ("partition", "placing", "on-demand", json!({"nodeSelector": {PARTITION: "5"}})),
        ("tenancy", "default", "on-demand", json!({"nodeSelector": {TENANCY: "dedicated"}})),
        ("bounded", "default", "on-demand", json!({"nodeSelector": {FLEX: "false"}, "affinity": affinity})),
    ];
    for (app, class, capacity_type, pod) in &cases {
        let spec = merged(merged(of_class(class), selling(&[capacity_type])), budget("0"));
        apply_case(cluster, app, spec, json!({"spec": pod})).await?;
    }
    let launch_of = async |app| world.launch_of(&Case::find(cluster, app).await?).await;
    for app in ["reserved", "by-kind"] {
        let target = &launch_of(app).await?.template["capacityReservationSpecification"]["capacityReservationTarget"];
        assert_eq!(target["capacityReservationId"], RESERVATION);
    }
    assert_eq!(launch_of("tenancy").await?.template["placement"]["tenancy"], "dedicated");
    assert_eq!(launch_of("partition").await?.template["placement"]["partitionNumber"], "5");
    assert_eq!(launch_of("bounded").await?.instance_type, "m5.xlarge");
    assert_eq!(world.cloud.launches().len(), cases.len());
    Ok(())
}

#[tokio::test]
async fn a_crd_that_knows_no_later_label_takes_every_claim_and_the_labels_are_obeyed() -> Result<()> {
    let world = World::start().await?;
    replace_claim_crd(&world.cluster, strictest_spec()?, "strictest").await?;
    let _controller = world.controller().start().await?;
    launch_every_kind(&world).await?;
    let mut claim = claims_of(&world.cluster, "reserved").await?.remove(0);
    try_creating(&world.cluster, &claim).await?;
    claim["spec"]["requirements"][0] = is_in(RESERVATION_TYPE, "default");
    assert!(try_creating(&world.cluster, &claim).await.is_err(), "the CRD refuses nothing");
    world.audit().await
}

async fn wait_until_pool_rests(cluster: &Cluster) -> Result<()> {
    let writes = || {
        let is_write = |it: &&Value| it["verb"] == "patch" && text(&it["requestURI"]).contains("nodepools");
        anyhow::Ok(cluster.audit_events()?.iter().filter(is_write).count())
    };
    let rests = async || {
        let before = writes()?;
        cluster.holds_for(A_WHILE, "no pool is written", async || Ok(writes()? == before)).await.map(|()| before > 0)
    };
    cluster.wait_for("the pool to be left alone", rests).await?;
    // A write that is repeated for ever rests too, between its back-offs.
    ensure!(writes()? < 15, "the pool was written {} times", writes()?);
    Ok(())
}

#[tokio::test]
async fn a_pool_is_not_written_again_and_again_where_its_crd_lacks_a_field() -> Result<()> {
    let cluster = Cluster::builder().without_crds().audit_log().start().await?;
    let mut crds: Vec<_> = joiner_crds::all().iter().map(|crd| json!(crd)).collect();
    let pools = crds.iter_mut().find(|crd| name(crd) == "nodepools.karpenter.sh").context("no CRD for pools")?;
    let status = pools.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/status/properties");
    status.and_then(|it| it.as_object_mut()?.remove("nodeClassObservedGeneration")).context("no such field")?;
    cluster.install_crds(&crds).await?;
    let world = World::around(cluster).await?;
    let _controller = world.controller().start().await?;
    world.cluster.apply_object(&ec2_class("default", json!({}))).await?;
    world.apply_case("web", budget("0")).await?;
    Case::find(&world.cluster, "web").await?;
    wait_until_pool_rests(&world.cluster).await
}

/// The folders in `JOINER_PEER_AWS_RELEASES`, each of which has the CRDs of one release of Karpenter's AWS provider.
fn releases() -> Result<Vec<PathBuf>> {
    let root = std::env::var_os("JOINER_PEER_AWS_RELEASES").context("set JOINER_PEER_AWS_RELEASES")?;
    let mut folders = fs::read_dir(root)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    ensure!(!folders.is_empty(), "JOINER_PEER_AWS_RELEASES is empty");
    folders.sort();
    Ok(folders)
}

#[tokio::test]
#[ignore = "needs Karpenter's CRDs, in JOINER_PEER_AWS_RELEASES"]
async fn the_claim_crd_of_each_release_takes_every_claim_and_a_shadow_would_judge_alike() -> Result<()> {
    let world = World::start().await?;
    let controller = world.controller().start().await?;
    launch_every_kind(&world).await?;
    controller.terminate().await?;
    let claims = world.cluster.list("NodeClaim").await?;
    for folder in releases()? {
        let crd: Value = serde_saphyr::from_str(&fs::read_to_string(folder.join("karpenter.sh_nodeclaims.yaml"))?)?;
        let edition = folder.display().to_string();
        replace_claim_crd(&world.cluster, crd["spec"].clone(), &edition).await?;
        let offline = joiner_crds::InstalledKind::new(&serde_json::from_value(crd)?, "v1").context("no v1")?;
        for claim in &claims {
            try_creating(&world.cluster, claim).await.with_context(|| format!("{edition}: {}", name(claim)))?;
            assert_eq!(offline.admit(&mut claim.clone()).err(), None, "{edition}");
        }
        let mut refused = Vec::new();
        for key in joiner_aws_model::well_known_labels() {
            let mut claim = merged(claims[0].clone(), json!({"spec": {"requirements": [is_in(&key, "a")]}}));
            let is_refused = try_creating(&world.cluster, &claim).await.is_err();
            assert_eq!(offline.admit(&mut claim).is_err(), is_refused, "{edition}: {key}");
            refused.extend(is_refused.then_some(key));
        }
        println!("{edition} takes all {} claims, and refuses the keys {refused:?}", claims.len());
        assert!(refused.iter().all(|key| joiner_aws_model::keys::NEWER_LABELS.contains(&&**key)));
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs Karpenter's CRDs, in JOINER_PEER_AWS_RELEASES"]
async fn a_node_comes_and_goes_under_all_the_crds_of_each_release() -> Result<()> {
    for folder in releases()? {
        let world = World::around(Cluster::builder().crds_from(&folder).audit_log().start().await?).await?;
        let cluster = &world.cluster;
        let controller = world.controller().start().await?;
        cluster.apply_object(&ec2_class("default", json!({}))).await?;
        world.apply_case("web", budget("0")).await?;
        let case = Case::find(cluster, "web").await.with_context(|| folder.display().to_string())?;
        cluster.delete("Deployment", "web").await?;
        consolidate(cluster, "web", "1").await?;
        case.wait_until_gone(cluster).await?;
        world.audit().await?;
        assert!(!controller.log().contains(r#""level":"ERROR""#), "{}: {}", folder.display(), controller.log());
        wait_until_pool_rests(cluster).await.with_context(|| folder.display().to_string())?;
    }
    Ok(())
}
