use serde_json::json;

use crate::support::{ALPHA, Folder, SETTINGS, convert, convert_with, objects};

#[test]
fn the_config_maps_become_values() {
    let run = convert(SETTINGS);
    let settings = json!({
        "batchIdleDuration": "1s", "batchMaxDuration": "10s", "clusterEndpoint": "https://shop.example.com",
        "clusterName": "2024", "interruptionQueue": "shop-events", "isolatedVPC": true, "reservedENIs": "1",
        "vmMemoryOverheadPercent": 0.075,
    });
    let (out, errors) = (["stdout", "/logs/out"], ["stderr"]);
    assert_eq!(
        run.values(),
        json!({"settings": settings, "logLevel": "error", "logOutputPaths": out, "logErrorOutputPaths": errors})
    );
    for parts in [
        &["in.yaml:5: ConfigMap karpenter/karpenter-global-settings: data.aws.assumeRoleARN:"][..],
        &["data.aws.nodeNameConvention: unknown field"],
        &["data.aws.defaultInstanceProfile", "instanceProfile"],
        &["data.featureGates.driftEnabled", "reasons: [Drifted]"],
        &["data.loglevel.controller: becomes \"error\""],
        &["data.zap-logger-config", "always JSON"],
        &["8080"],
    ] {
        run.assert_warns(parts);
    }
    let again = convert(run.text());
    assert_eq!((again.text(), &*again.err), (run.text(), ""));

    let beta = convert_with(SETTINGS, &["--to", "v1beta1"]);
    assert_eq!(beta.values()["settings"]["featureGates"], json!({"drift": false}));
    assert_eq!(beta.values()["logConfig"]["enabled"], true);
    assert_eq!(convert_with(beta.text(), &["--to", "v1beta1"]).text(), beta.text());
    assert_eq!(convert(beta.text()).text(), run.text());
}

#[test]
fn a_values_file_keeps_what_did_not_move() {
    let run = convert(
        "USER-SUPPLIED VALUES:\nwebhook: {port: 8443}\nlogLevel: info\n\
         controller: {logLevel: debug, image: {tag: v0.31.4}}\n\
         replicas: 3\nserviceAccount: {annotations: {eks.amazonaws.com/role-arn: mine}}\n\
         settings: {aws: {clusterName: shop}, featureGates: {spotToSpotConsolidation: true, drift: true}}\n",
    );
    let expected = json!({
        "replicas": 3, "logLevel": "debug", "controller": {"image": {"tag": "v0.31.4"}},
        "serviceAccount": {"annotations": {"eks.amazonaws.com/role-arn": "mine"}},
        "settings": {"clusterName": "shop", "featureGates": {"spotToSpotConsolidation": true}},
    });
    assert_eq!(run.values(), expected);
    run.assert_warns(&["in.yaml:2: webhook.port: left out"]);
    run.assert_warns(&["in.yaml:4: controller.image:"]);
    let turned_off =
        convert("COMPUTED VALUES:\nlogLevel: info\nlogConfig: {enabled: false, logLevel: {global: debug}}\n");
    assert_eq!(turned_off.values(), json!({"logLevel": "info"}));
}

#[test]
fn global_settings_reach_the_pools_and_classes_and_the_values_go_to_a_file() {
    let folder = Folder::with(&[("settings.yaml", SETTINGS), ("in.yaml", ALPHA)]);
    let arguments = ["-f", "in.yaml", "-f", "settings.yaml", "--values-file", "values.yaml"];
    let [_, own, _, inline] = &folder.run(&arguments).objects()[..] else { panic!("not four objects") };
    for (class, profile, centre, pods) in [(own, "nodes", "0123", 58), (inline, "everyone", "none", 110)] {
        assert_eq!((&class["spec"]["instanceProfile"], class["spec"].get("role")), (&json!(profile), None));
        assert_eq!(class["spec"]["tags"], json!({"cost-centre": centre, "owner": "platform"}));
        assert_eq!(class["spec"]["kubelet"]["maxPods"], pods);
    }
    assert_eq!(std::fs::read_to_string(folder.0.path().join("values.yaml")).unwrap(), convert(SETTINGS).text());
    folder.run(&arguments).assert_refused(&["values.yaml", "name a new file"]);

    let without_file = folder.run(&arguments[..4]);
    assert_eq!(without_file.objects()[4..], objects(SETTINGS));
    without_file.assert_warns(&["add --values-file"]);
}

#[test]
fn a_setting_that_cannot_be_read_is_refused_and_no_file_is_written() {
    for (good, bad, field) in [
        ("isolatedVPC: \"true\"", "isolatedVPC: maybe", "data.aws.isolatedVPC"),
        ("\"0.075\"", "7,5%", "data.aws.vmMemoryOverheadPercent"),
        ("batchMaxDuration: 10s", "batchMaxDuration: soon", "data.batchMaxDuration"),
        ("\"platform\"}", "", "data.aws.tags"),
        ("[\"stderr\"]}", "", "data.zap-logger-config"),
    ] {
        let folder = Folder::with(&[("in.yaml", &SETTINGS.replace(good, bad))]);
        folder.run(&["-f", "in.yaml", "--values-file", "out"]).assert_refused(&[field]);
        assert!(!folder.0.path().join("out").exists());
    }
}

#[test]
fn knative_s_logging_is_not_taken_for_karpenter_s() {
    let text = SETTINGS.split_once("---").unwrap().1.replace("namespace: karpenter", "namespace: knative-serving");
    assert_eq!(convert(&text).objects(), objects(&text));
}
