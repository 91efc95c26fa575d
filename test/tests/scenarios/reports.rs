//! `joiner snapshot`, `explain` and `savings` on every scenario.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;
use std::thread;

use anyhow::{Result, anyhow, ensure};
use joiner::{Explanation, Loaded, Options, Savings, Target};
use joiner_model::Price;
use joiner_test::scenario;

use crate::load::Scenario;

/// For each kind of reason, a scenario's pod or node that has it, and the object at fault.
const AT_FAULT: &str = include_str!("at-fault.txt");

/// One test, because reading the scenarios takes most of the time.
#[test]
fn every_scenario_replays_is_explained_and_comes_to_rest() -> Result<()> {
    let topics = fs::read_dir(scenario::folder())?.map(|topic| Ok(topic?.path())).collect::<Result<Vec<_>>>()?;
    let explained = thread::scope(|scope| {
        let threads = Vec::from_iter(topics.iter().map(|topic| scope.spawn(|| check_topic(topic))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Result<Vec<_>>>()
    })?;
    let explained = BTreeSet::from_iter(explained.concat());
    let expected: Vec<_> = AT_FAULT.lines().skip(1).collect();
    assert_eq!(expected.iter().find(|line| !explained.contains(**line)), None, "{explained:#?}");
    let has_a_row = |line: &&String| expected.iter().any(|row| row.split('|').next() == line.split('|').next());
    assert_eq!(explained.iter().find(|line| !has_a_row(line)), None, "add its kind to at-fault.txt");
    Ok(())
}

/// Returns a row like those of [`AT_FAULT`] for each explanation.
fn check_topic(topic: &Path) -> Result<Vec<String>> {
    let mut explained = Vec::new();
    for entry in fs::read_dir(topic).into_iter().flatten() {
        let path = entry?.path();
        let name = path.strip_prefix(scenario::folder())?.with_extension("").display().to_string();
        let mut check = || {
            let loaded = Scenario::read_with(&path, through_a_snapshot)?.loaded;
            for Explanation { kind, subject, objects, .. } in explanations(&loaded)? {
                explained.push(format!("{} | {name} | {subject} | {}", kind.unwrap_or_default(), objects[0]));
            }
            savings_add_up(&loaded)
        };
        check().map_err(|error| error.context(name.clone()))?;
    }
    Ok(explained)
}

fn through_a_snapshot(list: &str, flags: Vec<String>) -> Result<Loaded> {
    let folder = tempfile::tempdir()?;
    let [input, snapshot] = ["input.json", "snapshot.json"].map(|name| folder.path().join(name));
    fs::write(&input, list)?;
    let options = Options::from_flags(flags.into_iter().chain([format!("-f={}", input.display())]))?;
    joiner::record(&options)?.write(&mut std::io::BufWriter::new(File::create(&snapshot)?))?;
    let direct = joiner::load(&options)?;
    let replayed = joiner::load(&Options::from_flags([format!("-f={}", snapshot.display())])?)?;
    ensure!((&direct.snapshot, &direct.inputs) == (&replayed.snapshot, &replayed.inputs), "the replay differs");
    Ok(replayed)
}

/// Of every refused pod and kept node. Each must have the plan's reason, and a way out.
fn explanations(loaded: &Loaded) -> Result<Vec<Explanation>> {
    let plan = joiner_planner::plan(&loaded.snapshot, &loaded.inputs);
    let pods = plan.unschedulable.iter().map(|it| (format!("pod/{}", it.pod), it.reason.to_string()));
    let nodes = plan.kept.iter().map(|it| (format!("node/{}", it.node), it.reason.to_string()));
    let explain = |(target, reason): (String, String)| {
        let found = Target::parse(&target, None).and_then(|target| Explanation::of(loaded, &plan, &target));
        let it = found.map_err(|message| anyhow!(message))?;
        let has_a_way_out = it.until.is_some() || !it.fixes.is_empty() || it.kind == Some("FeaturesUnknown");
        ensure!(it.reason.ends_with(&reason) && has_a_way_out, "{it:#?}");
        Ok(it)
    };
    pods.chain(nodes).map(explain).collect()
}

fn savings_add_up(loaded: &Loaded) -> Result<()> {
    let savings = Savings::of(loaded);
    let saved: Price = savings.moves.iter().map(|step| step.saving).sum();
    ensure!(savings.cost_now() - saved == savings.cost_at_rest(), "{:#?}", savings.moves);
    let next = joiner_planner::plan(&savings.after, &loaded.inputs);
    ensure!(next.claims.is_empty() && next.disruptions.is_empty(), "it is not at rest");
    Ok(())
}
