//! Manifests, snapshots and timelines, as `joiner` reads them.

use std::sync::LazyLock;

use joiner::{Explanation, Options, Savings, Target};

static NO_FLAGS: LazyLock<Options> = LazyLock::new(|| Options::from_flags([""; 0]).expect("no flag is required"));

pub fn manifests(text: &str) -> bool {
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

pub fn timeline(text: &str) -> bool {
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, text).expect("room for the input");
    let Err(failure) = joiner::check_timeline(file.path()) else { return true };
    assert!(!failure.errors.is_empty(), "a refusal has a reason");
    assert!(!failure.errors.iter().any(|it| it.message.starts_with("cannot be read back")));
    false
}

/// Plans a snapshot, and explains the plan.
pub fn plan(text: &str) -> bool {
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
