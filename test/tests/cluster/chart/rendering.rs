//! What the chart makes of values, with no cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use joiner_test::{CHART, render_chart, render_chart_in};
use serde_json::{Value, json};

use crate::chart::KARPENTERS_VALUES;

const PROMETHEUS: &str = "--api-versions=monitoring.coreos.com/v1";

fn find<'a>(objects: &'a [Value], kind: &str) -> Result<&'a Value> {
    objects.iter().find(|object| object["kind"] == kind).with_context(|| format!("no {kind}"))
}

fn pod(objects: &[Value]) -> Result<&Value> {
    Ok(&find(objects, "Deployment")?["spec"]["template"]["spec"])
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn titles(objects: &[Value]) -> BTreeSet<(&str, &str)> {
    objects.iter().map(|object| (text(&object["kind"]), text(&object["metadata"]["name"]))).collect()
}

#[tokio::test]
async fn karpenters_values_keep_their_meaning() -> Result<()> {
    let objects = render_chart("karpenter", &[KARPENTERS_VALUES, PROMETHEUS]).await?;
    let (pod, container) = (pod(&objects)?, &pod(&objects)?["containers"][0]);
    let env: BTreeMap<_, _> = items(&container["env"]).map(|it| (text(&it["name"]), text(&it["value"]))).collect();
    assert_eq!(env.len(), items(&container["env"]).count(), "a variable is set twice");
    let gates = "CapacityBuffer=false,Drift=true,NodeOverlay=false,NodeRepair=false,PodSteering=true,\
        ReservedCapacity=false,RollingMoves=true,SpotRisk=true,SpotToSpotConsolidation=true,StaticCapacity=false";
    let expected = [
        ("CLUSTER_NAME", "shop"),
        ("INTERRUPTION_QUEUE", "shop-interruptions"),
        ("ISOLATED_VPC", "true"),
        ("VM_MEMORY_OVERHEAD_PERCENT", "0"),
        ("RESERVED_ENIS", "1"),
        ("IGNORE_DRA_REQUESTS", "false"),
        ("FEATURE_GATES", gates),
        ("LOG_LEVEL", "debug"),
        ("LOG_OUTPUT_PATHS", "stdout,/logs/karpenter.log"),
        ("METRICS_PORT", "8000"),
        ("AWS_REGION", "eu-west-1"),
    ];
    assert_eq!(expected.map(|(name, _)| (name, env.get(name).copied().unwrap_or_default())), expected);
    assert_eq!(container["image"], concat!("registry.example/joiner:", env!("CARGO_PKG_VERSION")));
    assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
    assert_eq!(items(&pod["containers"][1]["volumeMounts"]).count(), 2);
    assert_eq!(pod["tolerations"][1]["key"], "joiner.sh/held-for");

    let own =
        json!({"matchLabels": {"app.kubernetes.io/name": "karpenter", "app.kubernetes.io/instance": "karpenter"}});
    let preferred = items(&pod["affinity"]["podAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]);
    let selectors: Vec<_> = preferred.map(|term| &term["podAffinityTerm"]["labelSelector"]).collect();
    assert_eq!(selectors, [&own, &json!({"matchLabels": {"app": "dns"}})]);
    assert_eq!(pod["topologySpreadConstraints"][0]["labelSelector"], own);

    let annotations = &find(&objects, "ServiceAccount")?["metadata"]["annotations"];
    assert_eq!(annotations["note"], r#"it's "quoted": {{ and }} braced"#);
    let monitor = &find(&objects, "ServiceMonitor")?["spec"];
    let endpoint = &monitor["endpoints"][0];
    assert_eq!((&monitor["selector"], &monitor["sampleLimit"]), (&own, &json!(2_000_000)));
    assert_eq!((text(&endpoint["interval"]), text(&endpoint["metricRelabelings"][0]["action"])), ("15s", "drop"));
    assert_eq!(endpoint["port"], find(&objects, "Service")?["spec"]["ports"][0]["name"]);
    Ok(())
}

#[tokio::test]
async fn the_controller_needs_no_cluster_dns() -> Result<()> {
    assert_eq!(pod(&render_chart("karpenter", &["--set=provider=kwok"]).await?)?["dnsPolicy"], "Default");
    Ok(())
}

#[tokio::test]
async fn joiners_own_values_take_effect() -> Result<()> {
    let values = "--set=provider=kwok,settings.featureGates.podSteering=false,grafanaDashboard.enabled=true,\
        settings.featureGates.rollingMoves=false,\
        controller.image.repository=registry.example/karpenter/joiner,controller.image.digest=sha256:45,\
        settings.schedulerConfig.podTopologySpread.defaultConstraints[0].maxSkew=1";
    let objects = render_chart("blue", &[values]).await?;
    let container = &pod(&objects)?["containers"][0];
    assert_eq!(
        container["image"],
        concat!("registry.example/karpenter/joiner:", env!("CARGO_PKG_VERSION"), "@sha256:45")
    );
    let config = r#"{"podTopologySpread":{"defaultConstraints":[{"maxSkew":1}]}}"#;
    assert!(items(&container["env"]).any(|it| *it == json!({"name": "SCHEDULER_CONFIG", "value": config})));
    let dashboard = fs::read_to_string(format!("{CHART}/dashboards/joiner.json"))?;
    assert_eq!(find(&objects, "ConfigMap")?["data"]["joiner.json"], dashboard);

    let titles = titles(&objects);
    assert!(titles.contains(&("Deployment", "blue-karpenter")));
    assert!(titles.contains(&("CustomResourceDefinition", "kwoknodeclasses.karpenter.kwok.sh")));
    assert_eq!(titles.iter().find(|(_, name)| name.contains("steering") || name.contains("aws")), None);
    Ok(())
}

#[tokio::test]
async fn where_only_the_clusters_kinds_are_known_no_crd_is_overwritten_unless_it_is_said_to_be_ours() -> Result<()> {
    let crds = async |values: &str| {
        let kinds =
            "--api-versions=karpenter.sh/v1/NodePool,karpenter.sh/v1/NodeClaim,karpenter.k8s.aws/v1/EC2NodeClass";
        let objects = render_chart("karpenter", &[KARPENTERS_VALUES, kinds, values]).await?;
        let kinds = objects.iter().filter_map(|object| object["spec"]["names"]["kind"].as_str());
        anyhow::Ok(kinds.collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(" "))
    };
    assert_eq!(crds("--set=crds.install=true").await?, "CapacityQuota Commitment NodeRemoval");
    assert_eq!(
        crds("--set=settings.featureGates.nodeOverlay=true").await?,
        "CapacityQuota Commitment NodeOverlay NodeRemoval"
    );
    assert_eq!(
        crds("--set=crds.assumeOwned=true").await?,
        "CapacityQuota Commitment EC2NodeClass NodeClaim NodePool NodeRemoval"
    );
    Ok(())
}

/// Leaves out symbolic links, as some tools do.
fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (kind, target) = (entry.file_type()?, to.join(entry.file_name()));
        if kind.is_dir() {
            copy(&entry.path(), &target)?;
        } else if kind.is_file() {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_copy_of_the_charts_folder_renders_the_same() -> Result<()> {
    let folder = tempfile::tempdir()?;
    copy(Path::new(CHART), folder.path())?;
    let copied = render_chart_in(&folder.path().to_string_lossy(), "karpenter", &[KARPENTERS_VALUES]).await?;
    find(&copied, "CustomResourceDefinition")?;
    assert!(copied == render_chart("karpenter", &[KARPENTERS_VALUES]).await?);
    Ok(())
}

#[tokio::test]
async fn a_given_image_is_used_and_none_is_made_up() -> Result<()> {
    let released = tempfile::tempdir()?;
    copy(Path::new(CHART), released.path())?;
    let manifest = fs::read_to_string(released.path().join("Chart.yaml"))?;
    fs::write(
        released.path().join("Chart.yaml"),
        manifest.replace(r#"joiner.sh/image: """#, "joiner.sh/image: r.example/own"),
    )?;
    let released = &*released.path().to_string_lossy();
    let own = concat!("r.example/own:", env!("CARGO_PKG_VERSION"));
    let (official, mirror) = ("public.ecr.aws/karpenter/controller", "r.example/karpenter/controller");
    for (chart, repository, tag, expected) in [
        (CHART, "", "", None),
        (CHART, official, "1.13.0", None),
        (CHART, "r.example/karpenter/controller-rs", "1.0.0", Some("r.example/karpenter/controller-rs:1.0.0")),
        (CHART, "r.example/karpenter-team/scaler", "7", Some("r.example/karpenter-team/scaler:7")),
        (CHART, mirror, "joiner-1", Some("r.example/karpenter/controller:joiner-1")),
        (released, "", "", Some(own)),
        (released, official, "1.13.0", Some(own)),
        (released, mirror, "1.13.0", None),
        (released, "r.example/karpenter", "", None),
    ] {
        let image = format!(
            "--set=provider=kwok,crds.install=false,controller.image.repository={repository},controller.image.tag={tag}"
        );
        match (render_chart_in(chart, "karpenter", &[&image]).await, expected) {
            (Ok(objects), _) => assert_eq!(pod(&objects)?["containers"][0]["image"].as_str(), expected),
            (Err(error), None) => assert!(error.to_string().contains("Set controller.image.repository"), "{error}"),
            (Err(error), Some(_)) => return Err(error),
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_shadow_shares_nothing_with_the_release_whose_values_it_takes_and_may_only_read() -> Result<()> {
    let active = render_chart("karpenter", &[KARPENTERS_VALUES, PROMETHEUS]).await?;
    let shadow = render_chart("joiner-shadow", &[KARPENTERS_VALUES, PROMETHEUS, "--set=dryRun=true"]).await?;
    assert_eq!(titles(&shadow).iter().find(|(_, name)| !name.starts_with("joiner-shadow")), None);
    assert!(titles(&shadow).is_disjoint(&titles(&active)));
    let rules = shadow.iter().flat_map(|object| items(&object["rules"]));
    let verbs: BTreeSet<_> = rules.flat_map(|rule| items(&rule["verbs"])).map(text).collect();
    assert_eq!(verbs, ["get", "list", "watch"].into());
    let pod = pod(&shadow)?;
    assert_eq!((&pod["serviceAccountName"], &pod["priorityClassName"]), (&json!("joiner-shadow"), &Value::Null));
    assert_eq!(pod["containers"][0]["args"], json!(["--dry-run"]));
    Ok(())
}

#[tokio::test]
async fn a_shadow_makes_its_account_unless_it_is_told_that_this_one_exists() -> Result<()> {
    for (existing, is_made) in [("karpenter", true), ("null", true), ("joiner-shadow", false)] {
        let values = format!("--set=dryRun=true,serviceAccount.create=false,serviceAccount.name={existing}");
        let shadow = render_chart("joiner-shadow", &[KARPENTERS_VALUES, &values]).await?;
        assert_eq!(titles(&shadow).contains(&("ServiceAccount", "joiner-shadow")), is_made, "{existing}");
    }
    Ok(())
}

#[tokio::test]
async fn a_shadow_that_has_lost_its_value_is_refused() {
    let error = render_chart("joiner-shadow", &[KARPENTERS_VALUES]).await.expect_err("it would act").to_string();
    assert!(error.contains("Set dryRun=true"), "{error}");
}

#[tokio::test]
async fn an_accounts_name_stays_text_in_the_policy() -> Result<()> {
    let objects =
        render_chart("karpenter", &[KARPENTERS_VALUES, r#"--set-literal=serviceAccount.name=a': "b #"#]).await?;
    let condition = &find(&objects, "ValidatingAdmissionPolicy")?["spec"]["matchConditions"][0]["expression"];
    assert_eq!(condition, r#"request.userInfo.username == "system:serviceaccount:kube-system:a': \"b #""#);
    Ok(())
}

#[tokio::test]
async fn values_that_cannot_be_meant_are_refused_with_the_fix() {
    let cases = [
        ("settings.clusterName=", "Set it to the name of the EKS cluster"),
        ("provider=azure", "must be one of 'aws', 'kwok'"),
        ("provider=null,crds=null", "--reset-then-reuse-values"),
        ("dryRun=true", "such as joiner-shadow"),
        ("dryRun=yes", "/dryRun"),
        ("dryrun=true", "set dryRun=true"),
        ("settings.dryRun=true", "set dryRun=true"),
        ("settings.featureGates.nodeRepair=maybe", "/settings/featureGates/nodeRepair"),
        ("settings.batchMaxDuration=10", "/settings/batchMaxDuration"),
        ("settings.preferencePolicy=respect", "'Respect', 'Ignore'"),
        ("replicas=two", "/replicas"),
        ("controller.env[0].name=DISABLE_LEADER_ELECTION,controller.env[0].value=true", "or set replicas=1"),
    ];
    for (value, fix) in cases {
        let values = format!("--set=settings.clusterName=shop,{value}");
        let error = render_chart("karpenter", &[&values]).await.expect_err(value).to_string();
        assert!(error.contains(fix), "{value}: {error}");
    }
}

#[tokio::test]
async fn no_value_is_ignored() -> Result<()> {
    fn leaves(path: &str, value: &Value, schema: &Value) -> Vec<(String, Value)> {
        let field = |(key, schema): (&String, &Value)| leaves(&format!("{path}.{key}"), &value[key], schema);
        if let Some(fields) = schema["properties"].as_object() {
            return fields.iter().flat_map(field).collect();
        }
        let gates = value.as_object().filter(|_| path.ends_with("Gates"));
        let changed = match text(&schema["$ref"]).rsplit('/').next().unwrap_or_default() {
            _ if gates.is_some() => return gates.into_iter().flatten().flat_map(field).collect(),
            _ if value.is_boolean() => json!(value == false),
            _ if schema["enum"].is_array() => json!(items(&schema["enum"]).find(|other| *other != value)),
            "map" => json!({"seccompProfile": "changed"}),
            "list" => json!([{"name": "changed", "verbs": ["get"]}]),
            "duration" => json!("7s"),
            _ if path == ".initContainers" => json!([{"name": "changed"}]),
            _ if path.ends_with("Margin") => json!("7%"),
            _ => json!("77"),
        };
        vec![(path[1..].into(), changed)]
    }
    let read = |name| fs::read_to_string(format!("{CHART}/{name}"));
    let mut values: Value = serde_saphyr::from_str(&read("values.yaml")?)?;
    // Some values count only beside another, and the CRDs are slow to render.
    (values["serviceMonitor"]["enabled"], values["grafanaDashboard"]["enabled"]) = (json!(true), json!(true));
    (values["settings"]["clusterName"], values["crds"]["install"]) = (json!("shop"), json!(false));
    values["controller"]["sidecarContainer"] = json!([{"name": "side"}]);
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, values.to_string())?;
    let base = format!("--values={}", file.path().display());
    let before = render_chart("joiner", &[&base, PROMETHEUS]).await?;

    let leaves = leaves("", &values, &serde_json::from_str(&read("values.schema.json")?)?);
    assert!(leaves.len() > 80, "{leaves:?}");
    for (path, value) in leaves.into_iter().step_by(if joiner_test::random::is_thorough() { 1 } else { 3 }) {
        let change = format!("--set-json={path}={value}");
        // It has a test of its own, because it counts only beside the CRDs.
        if path == "crds.assumeOwned" {
            continue;
        }
        let after = render_chart("joiner", &[&base, PROMETHEUS, &change]).await.context(path)?;
        assert!(before != after, "{change} changes nothing");
    }
    Ok(())
}

#[test]
fn the_schema_describes_every_value() -> Result<()> {
    fn check(values: &Value, schema: &Value) {
        let Some(fields) = schema["properties"].as_object() else { return };
        let keys: BTreeSet<_> = values.as_object().into_iter().flat_map(|values| values.keys()).collect();
        assert_eq!(keys, fields.keys().collect());
        fields.iter().for_each(|(key, schema)| check(&values[key], schema));
    }
    let read = |name| fs::read_to_string(format!("{CHART}/{name}"));
    check(&serde_saphyr::from_str(&read("values.yaml")?)?, &serde_json::from_str(&read("values.schema.json")?)?);
    Ok(())
}
