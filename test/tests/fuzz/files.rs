//! Manifests and snapshots, as `joiner` reads them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use joiner::{Explanation, Options, Savings, Target};
use joiner_test::scenario::{self, ScenarioFile};
use serde_json::Value;

use crate::{Mutator, fuzz};

static NO_FLAGS: LazyLock<Options> = LazyLock::new(|| Options::from_flags([""; 0]).expect("no flag is required"));

const MANIFESTS: [&str; 3] = [
    "%YAML 1.1\n---\nitems:\n- &base\n  apiVersion: v1\n  kind: Pod\n  metadata: {name: \"a\\u00e9\", name: 'b'}\n  spec:\n    \
     containers:\n    - args: [0x1F, 0o7, 1_0, -.5e3, ~, on, !!str 1]\n      env: |+\n        two\n\n        lines\n\
     - <<: [*base]\n  ? key\n  : >-\n    folded\nkind: List\napiVersion: v1\n...\n",
    r#"{"apiVersion":"v1","kind":"PodList","items":[{"metadata":{"name":"a\n\ud834\udd1e","name":1e3},"spec":{"containers":[{"args":[null,true,-0.5]}]}},
       {"kind":"List","items":[{"apiVersion":"v1","kind":"Pod"}]}]} [{"apiVersion":"v1","kind":"Pod"}]"#,
    "# A comment\r\napiVersion: apps/v1\r\nkind: Deployment\r\nmetadata:\r\n  name: web\r\nspec:\r\n  containers:\r\n    - args:\r\n        - a\r\n",
];

#[test]
fn manifests() {
    fuzz("manifests", |mutator| mutator.texts(&MANIFESTS, 80), read_manifests);
}

fn read_manifests(text: &str) -> bool {
    read_as("input.yaml", text) | read_as("input.json", text)
}

fn read_as(name: &str, text: &str) -> bool {
    let lines = 1 + text.matches(['\n', '\r']).count();
    let outcome = joiner_manifests::read_text(name, text.to_owned(), &mut |object| {
        assert!(object.value["kind"].is_string() && object.value["apiVersion"].is_string());
        for field in object.repeated.iter().map(String::as_str).chain(["spec.containers[0].args[1]"]) {
            assert!(object.origin.diagnose(field, "").line.is_some_and(|line| (1..=lines + 1).contains(&line)));
        }
        Ok(())
    });
    outcome.is_ok()
}

/// Those of the scenarios, which between them have every kind and rule, and that of an EKS cluster, which is slow.
#[test]
fn snapshots() -> Result<()> {
    let mut paths = Vec::new();
    for topic in fs::read_dir(scenario::folder())? {
        paths.extend(fs::read_dir(topic?.path()).into_iter().flatten().flatten().map(|entry| entry.path()));
    }
    paths.sort();
    let examples = ["eks/nodes.yaml", "shop/workloads.yaml"].map(|it| format!("-f=../website/examples/{it}"));
    let eks = serde_json::from_str(&snapshot_of(examples.into_iter().chain(["--now=2026-01-05T12:00:00Z".into()]))?)?;
    let batch = |mutator: &mut Mutator| {
        if *mutator.pick(&Vec::from_iter(0..20)) == 0 {
            return mutator.trees(&eks, 4);
        }
        let path: &PathBuf = mutator.pick(&paths);
        let snapshot = record(path).expect("a scenario has a snapshot");
        [mutator.trees(&snapshot, 24), mutator.texts(&[snapshot.to_string()], 4)].concat()
    };
    fuzz("snapshots", batch, plan_and_explain);
    Ok(())
}

fn snapshot_of(flags: impl Iterator<Item = String>) -> Result<String> {
    let mut snapshot = Vec::new();
    joiner::record(&Options::from_flags(flags)?)?.write(&mut snapshot)?;
    Ok(String::from_utf8(snapshot)?)
}

fn record(path: &Path) -> Result<Value> {
    let (file, input) = (ScenarioFile::read(path)?, tempfile::NamedTempFile::new()?);
    fs::write(&input, &file.manifests)?;
    let snapshot = snapshot_of(file.flags.iter().cloned().chain([format!("-f={}", input.path().display())]))?;
    joiner::load_text("snapshot.json", &snapshot, &NO_FLAGS)?;
    Ok(serde_json::from_str(&snapshot)?)
}

fn plan_and_explain(text: &str) -> bool {
    let Ok(loaded) = joiner::load_text("snapshot.json", text, &NO_FLAGS) else { return false };
    let plan = joiner_planner::plan(&loaded.snapshot, &loaded.inputs);
    if !plan.disruptions.is_empty() {
        Savings::of(&loaded);
    }
    let pods = plan.unschedulable.iter().take(1).map(|it| format!("pod/{}", it.pod));
    for target in pods.chain(plan.kept.iter().take(1).map(|it| format!("node/{}", it.node))) {
        // A damaged name may not be one that can be asked for.
        let _ = Target::parse(&target, None).and_then(|target| Explanation::of(&loaded, &plan, &target));
    }
    true
}
