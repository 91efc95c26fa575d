//! Runs each file in `test/scenarios` through the CLI's loader, the planner and the audit.
//!
//! `JOINER_SCENARIO=word` runs only the files whose path contains the word.

mod load;
mod outcome;
mod reports;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use joiner_model::{KeepReason, Plan, Pod, Protection, Snapshot};
use joiner_test::describe;
use joiner_test::scenario::folder;
use load::Scenario;
use serde_json::json;

fn run(path: &Path) -> Result<Plan> {
    let Scenario { loaded, expect } = Scenario::read(path)?;
    let (snapshot, inputs) = (&loaded.snapshot, &loaded.inputs);
    let plan = joiner_planner::plan(snapshot, inputs);
    let story = || format!("{}\n--\n{}", describe::snapshot(snapshot), describe::plan(&plan));
    if let Some(fault) = joiner_check::audit(snapshot, inputs, &plan).first() {
        anyhow::bail!("the audit finds {fault}\n{}", story());
    }
    let actual = outcome::of(snapshot, &plan);
    for (field, expected) in expect.as_object().into_iter().flatten() {
        ensure!(
            outcome::meets(&actual[field], expected),
            "{field} should be {expected}\nbut is {}\n{}",
            actual[field],
            story()
        );
    }
    Ok(plan)
}

fn run_folder(topic: &str) -> Result<()> {
    let wanted = std::env::var("JOINER_SCENARIO").unwrap_or_default();
    let mut paths =
        std::fs::read_dir(folder().join(topic))?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    ensure!(!paths.is_empty(), "there is no scenario in {topic}");
    paths.sort();
    let chosen = paths.iter().filter(|path| path.to_string_lossy().contains(&wanted));
    let failures: String =
        chosen.filter_map(|path| Some(format!("\n== {} ==\n{:#}\n", path.display(), run(path).err()?))).collect();
    assert!(failures.is_empty(), "{failures}");
    Ok(())
}

macro_rules! folders {
    ($($topic:ident)*) => {
        $(#[test]
        fn $topic() -> Result<()> {
            run_folder(stringify!($topic))
        })*

        #[test]
        fn every_folder_is_run() -> Result<()> {
            for entry in std::fs::read_dir(folder())? {
                let name = entry?.file_name();
                assert!(["README.md", $(stringify!($topic)),*].iter().any(|known| name == *known), "{name:?} is not run");
            }
            Ok(())
        }
    };
}

folders!(
    affinity budgets commitments consolidation controls devices drift expiry forced gangs pods pools preferences spread
    volumes
);

#[test]
fn an_expectation_that_is_not_met_fails() {
    let actual = json!([{"type": "small", "pods": {"web": 1, "db": 1}}, {"type": "large"}]);
    assert!(outcome::meets(&actual, &json!([{"type": "large"}, {}])));
    for wrong in [
        json!([{}]),
        json!([{"type": "large"}, {"type": "large"}]),
        json!([{"pods": {"web": 1}}, {}]),
        json!([{"tipe": "any"}, {}]),
    ] {
        assert!(!outcome::meets(&actual, &wrong), "{wrong}");
    }
}

/// What becomes of the removal of an empty node when the cluster has changed since it was planned.
fn after_a_change(change: impl FnOnce(&mut Snapshot)) -> Result<Vec<Option<KeepReason>>> {
    let path = folder().join("consolidation/an-empty-node-is-deleted.yaml");
    let (plan, mut loaded) = (run(&path)?, Scenario::read(&path)?.loaded);
    change(&mut loaded.snapshot);
    let verdicts = joiner_planner::replan(&loaded.snapshot, &loaded.inputs, &plan.disruptions);
    Ok(verdicts.into_iter().map(Result::err).collect())
}

/// Reported in kubernetes-sigs/karpenter#3185.
#[test]
fn a_removal_is_dropped_when_a_protected_pod_has_landed() -> Result<()> {
    let pod = Arc::new(Pod { protection: Protection::Always, ..Pod::default() });
    let verdicts = after_a_change(|snapshot| Arc::make_mut(&mut snapshot.nodes[0]).pods = vec![pod].into())?;
    assert!(matches!(verdicts[..], [Some(KeepReason::PodDoNotDisrupt { .. })]), "{verdicts:?}");
    Ok(())
}

#[test]
fn a_removal_is_dropped_when_its_node_has_gone() -> Result<()> {
    assert_eq!(after_a_change(|snapshot| snapshot.nodes.clear())?, [Some(KeepReason::Gone)]);
    Ok(())
}

/// Four `huge` nodes would hold all 400 pods, and the last 40 pods of either budget need a `half` that is worth enlarging.
#[test]
fn a_merge_is_no_larger_than_any_other_move() -> Result<()> {
    for (budget, expected) in [("40", (40, true)), ("340", (250, false))] {
        let node = |number| json!({"name": format!("old-{number}"), "pool": "default", "pods": ["web"]});
        let types = [("small", 4, 1), ("half", 152, 33), ("huge", 302, 60)]
            .map(|(name, cpu, price)| json!({"name": name, "cpu": cpu, "price": price}));
        let containers = json!([{"name": "web", "resources": {"requests": {"cpu": "3"}}}]);
        let documents = [
            json!({"types": types, "nodes": Vec::from_iter((0..400).map(node))}),
            json!({"kind": "NodePool", "metadata": {"name": "default"}, "spec": {"disruption": {"budgets": [{"nodes": budget}]}}}),
            json!({"kind": "PodTemplate", "metadata": {"name": "web"}, "template": {"spec": {"containers": containers}}}),
        ];
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, documents.map(|it| it.to_string()).join("\n---\n"))?;
        let loaded = Scenario::read(file.path())?.loaded;
        let plan = joiner_planner::plan(&loaded.snapshot, &loaded.inputs);
        let first = &plan.disruptions[0];
        assert_eq!((first.nodes.len(), first.final_saving.is_some()), expected);
    }
    Ok(())
}
