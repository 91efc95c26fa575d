//! `joiner snapshot`, and its replay.

use serde_json::json;

use crate::support::{Folder, NOW, WEB, assert_mentions, documents, example, list};
use crate::what_if::dump;

/// Written by the first release. Never write it again: a new version gets a sample of its own.
const VERSION_1: &str = include_str!("../samples/snapshot-1.json");

/// `hunter2` is wherever people keep secrets.
const SECRETIVE: &str = "
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations: {token: hunter2, karpenter.sh/do-not-disrupt: 'true'}
    spec:
      imagePullSecrets: [{name: hunter2}]
      volumes: [{name: keys, secret: {secretName: hunter2}}]
      containers:
        - name: web
          image: hunter2
          command: [hunter2]
          args: [hunter2]
          env: [{name: PASSWORD, value: hunter2}]
          livenessProbe: {exec: {command: [hunter2]}}
          resources: {requests: {cpu: 1}}
---
{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {key: hunter2}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec: {csi: {driver: disks, volumeHandle: hunter2, volumeAttributes: {key: hunter2}}}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: main
  annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: main}
      requirements: []
status:
  conditions:
    - {type: NodeClassReady, status: 'False', reason: Denied, message: hunter2, lastTransitionTime: '2026-01-01T00:00:00Z'}
    - {type: Ready, status: 'False', reason: Unhealthy, message: NodeClassReady=False, lastTransitionTime: '2026-01-01T00:00:00Z'}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: main
  annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2}
spec:
  role: hunter2
  userData: hunter2
  tags: {key: hunter2}
  amiSelectorTerms: [{alias: bottlerocket@latest}]
  subnetSelectorTerms: [{tags: {key: hunter2}}]
  securityGroupSelectorTerms: [{tags: {key: hunter2}}]
  kubelet: {maxPods: 7}
  blockDeviceMappings: [{deviceName: /dev/xvdb, ebs: {volumeSize: 90Gi, kmsKeyID: hunter2}}]
status:
  instanceProfile: hunter2
  subnets: [{id: subnet-1, zone: eu-west-1b}]
  conditions: [{type: Ready, status: 'True', reason: Ready, message: hunter2, lastTransitionTime: '2026-01-01T00:00:00Z'}]
";

#[test]
fn it_holds_no_secret_and_gives_the_planner_the_same_cluster() {
    let folder = Folder::new();
    let taken = folder.write("in.yaml", SECRETIVE).joiner(&["snapshot", "-f", "in.yaml"]);
    assert!(!taken.text().contains("hunter2"), "{}", taken.out);
    folder.write("snapshot.json", taken.text());
    let [direct, replayed] = ["in.yaml", "snapshot.json"].map(|name| {
        joiner::load(&joiner::Options::from_flags(["-f", folder.path(name).to_str().unwrap()]).unwrap())
            .unwrap()
            .snapshot
    });
    assert!(direct == replayed);
    assert_eq!(replayed.pools[0].catalog.instance_type("m5.large").unwrap().capacity.get("pods"), 7);
}

#[test]
fn it_keeps_its_time_and_flags_unless_others_are_given() {
    let folder = Folder::new();
    let flags = ["-f", &example("after-the-sale.yaml"), "--now=2026-01-05T08:00:30Z", "--consolidation-margin=100%"];
    folder.write("snapshot.json", folder.joiner(&[&["snapshot"], &flags[..]].concat()).text());
    let replay = |flags: &[&str]| folder.run(&[&["-f", "snapshot.json", "-o", "json"], flags].concat()).json();
    assert_eq!(replay(&[]), folder.run(&[&flags[..], &["-o", "json"]].concat()).json());
    assert_eq!(replay(&[])["kept"][0]["kind"], "Settling");
    assert_eq!(replay(&["--now", NOW])["kept"][0]["kind"], "BelowMargin");
    assert!(!list(&replay(&["--now", NOW, "--consolidation-margin=5%"])["disruptions"]).is_empty());
}

#[test]
fn edits_have_one_effect_over_a_dump_over_its_snapshot_and_inside_one() {
    let folder = Folder::new();
    folder.write("dump.yaml", documents(&[&dump(), WEB])).write("edit.yaml", WEB.replace("replicas: 3", "replicas: 6"));
    let take = ["snapshot", "--instance-types-file-path", "types.json", "-f", "dump.yaml"];
    folder.write("before.json", folder.joiner(&take).text());
    folder.write("after.json", folder.joiner(&[&take[..], &["-f", "edit.yaml"]].concat()).text());
    let expected = folder.plan(&["-f", "dump.yaml", "-f", "edit.yaml"]).json();
    assert_eq!(expected["whatIf"]["with"]["launched"], 1);
    assert_eq!(folder.run(&["-f", "before.json", "-f", "edit.yaml", "-o", "json"]).json(), expected);
    assert_eq!(folder.run(&["-f", "after.json", "-o", "json"]).json(), expected);
    folder.run(&["-f", "edit.yaml", "-f", "before.json"]).assert_refused(&["before.json", "the first -f"]);
}

#[test]
fn version_1_opens() {
    let run = Folder::new().pipe(VERSION_1, &["-f", "-", "-o", "json"]);
    let plan = run.json();
    assert_eq!((&plan["hourlyCost"], &*run.err), (&json!({"before": 0.15, "after": 0.3}), ""));
    assert_eq!(run.launched(), ["shop/web-0", "shop/web-1", "shop/web-2"]);
    assert_eq!(plan["kept"][0]["kind"], "Pdb");
    assert_mentions(&plan["priceSources"].to_string(), &["types.json"]);
}

#[test]
fn a_newer_or_damaged_one_is_refused() {
    let replay = |snapshot: &str| Folder::new().write("s.json", snapshot).run(&["-f", "s.json"]);
    replay(&VERSION_1.replace("\"version\":1", "\"version\":2")).assert_refused(&["s.json:2", "is 2", "newer joiner"]);
    replay(&VERSION_1.replace("--now=", "--then=")).assert_refused(&["--then", "newer joiner"]);
    for (field, cpu) in [("capacity", 2000), ("allocatable", 1900)] {
        let negative = VERSION_1.replace(&format!("\"cpu\":{cpu},"), "\"cpu\":-1,");
        replay(&negative).assert_refused(&["s.json:4", field, "negative amount of cpu"]);
    }
    replay(&VERSION_1[..VERSION_1.rfind(",\n").unwrap()]).assert_refused(&["s.json", "not valid JSON"]);
}
