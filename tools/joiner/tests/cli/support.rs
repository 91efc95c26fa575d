//! Runs the binary in a scratch folder, and writes the manifests that many tests share.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const NOW: &str = "2026-06-01T00:00:00Z";

pub(crate) const POOL: &str = "\
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: main
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements: []
";

/// Tests name lines of it, so its layout matters.
pub(crate) const WEB: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: web
          resources:
            requests:
              cpu: 1
              memory: 1Gi
";

/// [`WEB`] with more in its pod spec.
pub(crate) fn web_with(field: &str) -> String {
    format!("{WEB}      {field}\n")
}

pub(crate) fn example(name: &str) -> String {
    format!("{}/../../website/examples/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// Holds `types.json`: `small` (2 CPUs, $0.10) and `large` (4 CPUs, $0.15), in one zone.
pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        let instance_type = |name, cpus: u32, price| {
            let labels = [("karpenter.sh/capacity-type", "on-demand"), ("topology.kubernetes.io/zone", "zone-a")];
            let requirements = labels.map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
            json!({
                "name": name, "architecture": "amd64", "operatingSystems": ["linux"],
                "resources": {"cpu": cpus.to_string(), "memory": "16Gi"},
                "offerings": [{"Price": price, "Available": true, "Requirements": requirements}],
            })
        };
        let folder = Self(TempDir::new().unwrap());
        folder
            .write("types.json", json!([instance_type("small", 2, 0.1), instance_type("large", 4, 0.15)]).to_string());
        folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    /// `joiner plan`.
    pub(crate) fn command(&self, flags: &[&str]) -> Command {
        self.program(&[&["plan"], flags].concat())
    }

    /// Runs any subcommand.
    pub(crate) fn joiner(&self, arguments: &[&str]) -> Run {
        self.program(arguments).output().unwrap().into()
    }

    /// With an empty environment, so that it can find no real cluster.
    pub(crate) fn program(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(Path::new(env!("CARGO_BIN_EXE_joiner")));
        command.args(arguments).current_dir(&self.0).env_clear().env("HOME", self.0.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn run(&self, flags: &[&str]) -> Run {
        self.pipe("", flags)
    }

    pub(crate) fn pipe(&self, stdin: &str, flags: &[&str]) -> Run {
        let mut child = self.command(flags).spawn().unwrap();
        child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
        child.wait_with_output().unwrap().into()
    }

    /// Plans with `types.json`, as JSON.
    pub(crate) fn plan(&self, flags: &[&str]) -> Run {
        self.run(&[&["--instance-types-file-path", "types.json", "-o", "json"], flags].concat())
    }
}

/// Plans one file, `in.yaml`, with `types.json`.
pub(crate) fn plan(contents: impl AsRef<[u8]>) -> Run {
    plan_with(contents, &[])
}

pub(crate) fn plan_with(contents: impl AsRef<[u8]>, flags: &[&str]) -> Run {
    Folder::new().write("in.yaml", contents).plan(&[&["-f", "in.yaml"], flags].concat())
}

pub(crate) fn documents(documents: &[&str]) -> String {
    documents.join("---\n")
}

#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) code: Option<i32>,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl From<Output> for Run {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        Self { code: status.code(), out: String::from_utf8(stdout).unwrap(), err: String::from_utf8(stderr).unwrap() }
    }
}

impl Run {
    #[track_caller]
    pub(crate) fn report(&self) -> Value {
        serde_json::from_str(self.text()).unwrap()
    }

    #[track_caller]
    pub(crate) fn text(&self) -> &str {
        assert_eq!(self.code, Some(0), "{}", self.err);
        &self.out
    }

    /// The plan, without the one field that differs from run to run.
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        let mut plan = self.report();
        assert!(plan.as_object_mut().unwrap().remove("solveSeconds").unwrap().is_f64());
        plan
    }

    /// The pods on new nodes, sorted.
    #[track_caller]
    pub(crate) fn launched(&self) -> Vec<String> {
        let plan = self.json();
        let pods = list(&plan["nodeClaims"]).iter().flat_map(|claim| list(&claim["pods"]));
        let mut pods: Vec<_> = pods.map(|pod| pod.as_str().unwrap().to_owned()).collect();
        pods.sort();
        pods
    }

    #[track_caller]
    pub(crate) fn assert_refused(&self, parts: &[&str]) {
        assert_eq!((self.code, &*self.out), (Some(2), ""), "{}", self.err);
        assert_mentions(&self.err, parts);
    }
}

#[track_caller]
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[track_caller]
pub(crate) fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// Has the independent checker audit the plan that these flags lead to.
#[track_caller]
pub(crate) fn audit(flags: &[&str]) {
    let loaded = joiner::load(&joiner::Options::from_flags(flags).unwrap()).unwrap();
    let plan = joiner_planner::plan(&loaded.snapshot, &loaded.inputs);
    let faults = joiner_check::audit(&loaded.snapshot, &loaded.inputs, &plan);
    assert!(faults.is_empty(), "{flags:?}: {faults:#?}");
}

/// What the default disk of an EC2 node costs an hour in us-east-1.
pub(crate) const DISK: f64 = 20.0 * 0.08 / 730.0;

#[track_caller]
pub(crate) fn assert_near(value: &Value, dollars: f64) {
    assert!(value.as_f64().is_some_and(|it| (it / dollars - 1.0).abs() < 0.001), "{value} is not {dollars}");
}
