use serde_json::Value;

use crate::support::{ALPHA, BETA, Folder, SETTINGS, convert, convert_with, manifest, objects};

const WORKLOAD: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  template:
    metadata:
      annotations: {karpenter.sh/do-not-evict: 'true', karpenter.sh/disruption-notes: fine}
    spec:
      nodeSelector: {karpenter.sh/provisioner-name: web}
      topologySpreadConstraints: [{topologyKey: karpenter.sh/provisioner-name}]
      tolerations:
        - {key: karpenter.sh/disruption}
        - {key: node.kubernetes.io/unschedulable}
";

#[test]
fn other_objects_pass_unchanged_in_their_place_with_a_warning_for_each_old_name() {
    let run = convert(&format!("{WORKLOAD}---\n{BETA}"));
    assert_eq!(run.objects()[..1], objects(WORKLOAD));
    for (line, new) in [(7, "do-not-disrupt"), (9, "nodepool"), (10, "nodepool"), (12, "disrupted"), (13, "disrupted")]
    {
        run.assert_warns(&[&format!("in.yaml:{line}: Deployment shop/web:"), &format!("karpenter.sh/{new}")]);
    }
    assert_eq!(convert(WORKLOAD).err.lines().count(), 5);
}

#[test]
fn an_object_that_a_slip_keeps_from_being_converted_passes_with_a_warning() {
    for (text, good, bad, warning) in [
        (SETTINGS, "kind: ConfigMap", "kind: Configmap", "kind: is not ConfigMap"),
        (SETTINGS, "apiVersion: v1", "apiVersion: core/v1", "apiVersion: is not v1"),
        (SETTINGS, "global-settings", "global-settings-5t8h", "metadata.name: is not karpenter-global-settings"),
        (ALPHA, "karpenter.sh/v1alpha5", "karpenter.io/v1alpha5", "apiVersion: is not karpenter.sh/v1alpha5"),
        (ALPHA, "\napiVersion: karpenter.k8s.", "\napiVersion: k8s.", "apiVersion: is not karpenter.k8s.aws/v1alpha1"),
        (BETA, "karpenter.sh/v1beta1", "v1beta1", "apiVersion: is not karpenter.sh/v1beta1"),
        (BETA, "karpenter.sh/v1beta1", "karpenter.sh/v1", "give it its older apiVersion"),
    ] {
        let slips = objects(&text.replace(good, bad)).into_iter().zip(objects(text));
        let slips: Vec<_> = slips.filter(|(slip, sound)| slip != sound).map(|(slip, _)| slip).collect();
        assert!(!slips.is_empty(), "{good}");
        for slip in slips {
            let run = convert(&slip.to_string());
            run.assert_warns(&[slip["metadata"]["name"].as_str().unwrap(), warning]);
            assert_eq!(run.objects(), [slip]);
        }
    }
    convert(&SETTINGS.replace("\ndata:", "\ndate:")).assert_warns(&["date: unknown field"]);
}

#[test]
fn files_folders_and_standard_input() {
    let folder = Folder::with(&[("in.yaml", ALPHA), ("all/a.yml", ALPHA), ("all/deep/b.yaml", BETA), ("all/c.md", "")]);
    let (alpha, both) = (convert(ALPHA).out, convert(&format!("{ALPHA}---\n{BETA}")).out);
    for (arguments, expected) in [
        ("-f -", &alpha),
        ("--filename=all/", &alpha),
        ("-f all -R", &both),
        ("-f in.yaml -f all/deep", &both),
        ("-f in.yaml all/deep/b.yaml", &both),
        ("-f in.yaml,all/deep/b.yaml", &both),
    ] {
        assert_eq!(folder.run(&arguments.split(' ').collect::<Vec<_>>()).text(), expected, "{arguments}");
    }
    folder.run(&["-f", "all"]).assert_warns(&["all/deep/b.yaml", "add -R"]);
    folder.run(&[]).assert_refused(&["must specify -f"]);
    folder.run(&["-f", "in.yaml", "-f", "absent.yaml"]).assert_refused(&["absent.yaml", "check the path"]);
}

#[test]
fn json_and_names() {
    let run = convert_with(ALPHA, &["-o", "json"]);
    let printed: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(run.text()).into_iter().collect();
    assert_eq!(printed.unwrap(), convert(ALPHA).objects());
    let names = convert_with(ALPHA, &["-o", "name"]);
    assert!(names.text().starts_with("nodepool.karpenter.sh/web\nec2nodeclass.karpenter.k8s.aws/private\n"));
}

#[test]
fn a_file_as_people_save_it_converts_like_a_clean_one() {
    let saved = format!("\u{feff}---\n# nothing\n---\n{ALPHA}\n---\n").replace('\n', "\r\n");
    assert_eq!(convert(&saved).text(), convert(ALPHA).text());
}

#[test]
fn nothing_is_printed_after_an_error() {
    let after_sound = |text: &str| convert(&format!("{BETA}---\n{text}"));
    after_sound(&manifest("karpenter.sh/v1alpha5", "Machine", "m", "")).assert_refused(&["Machine m", "leave it out"]);
    after_sound(&manifest("karpenter.sh/v1alpha4", "Provisioner", "p", "")).assert_refused(&["v1alpha5"]);
    after_sound("a: [").assert_refused(&["in.yaml:"]);
    after_sound("metadata: {name: a}").assert_refused(&["add apiVersion and kind"]);
    convert("# nothing\n").assert_refused(&["no objects passed to convert"]);
}

/// Each part of each object in turn is replaced by values of the wrong type, which must never crash the command.
#[test]
fn a_value_of_the_wrong_type_anywhere_is_survived() {
    fn pointers(value: &Value, path: String, found: &mut Vec<String>) {
        let fields = value.as_object().into_iter().flatten().map(|(key, value)| (key.replace('/', "~1"), value));
        let items = value.as_array().into_iter().flatten().enumerate().map(|(at, item)| (at.to_string(), item));
        fields.chain(items).for_each(|(step, value)| pointers(value, format!("{path}/{step}"), found));
        found.extend((!path.is_empty() && !["/kind", "/apiVersion"].contains(&&*path)).then_some(path));
    }
    let mut text = String::new();
    for object in [ALPHA, BETA, SETTINGS].into_iter().flat_map(objects) {
        let mut paths = Vec::new();
        pointers(&object, String::new(), &mut paths);
        for (path, wrong) in paths.iter().flat_map(|path| ["null", "7", "[[]]"].map(|wrong| (path, wrong))) {
            let mut broken = object.clone();
            *broken.pointer_mut(path).unwrap() = wrong.parse().unwrap();
            text += &format!("---\n{broken}\n");
        }
    }
    convert(&text).assert_refused(&["must be a map"]);
}
