//! How a rule is spelt must not matter. These need no cluster, only its objects.

use anyhow::Result;
use joiner_model::Inputs;
use joiner_test::describe;
use serde_json::Value;

use crate::differential::case::Case;
use crate::differential::pods::REQUIRED;

/// Edits each list, at any depth, that is the value of one of `fields`.
fn edit_lists(value: &mut Value, fields: &[&str], edit: fn(&mut Vec<Value>)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| edit_lists(item, fields, edit)),
        Value::Object(object) => {
            for (field, child) in object {
                edit_lists(child, fields, edit);
                if let Some(items) = child.as_array_mut().filter(|_| fields.contains(&field.as_str())) {
                    edit(items);
                }
            }
        }
        _ => {}
    }
}

/// Every other pod is edited, so that pods of one workload are spelt in two ways.
fn changes_no_plan(fields: &[&str], edit: fn(&mut Vec<Value>)) -> Result<()> {
    let plan = |case: &Case| -> Result<String> {
        Ok(describe::plan(&joiner_planner::provision(&case.offline_snapshot()?, &Inputs::default())))
    };
    for seed in 0..100 {
        let mut case = Case::new(seed, false);
        let before = plan(&case)?;
        case.pending.iter_mut().chain(&mut case.running).step_by(2).for_each(|pod| edit_lists(pod, fields, edit));
        assert_eq!(plan(&case)?, before, "seed {seed}");
    }
    Ok(())
}

const SETS: [&str; 7] = [
    "matchExpressions",
    "tolerations",
    "namespaces",
    "matchLabelKeys",
    "topologySpreadConstraints",
    "preferredDuringSchedulingIgnoredDuringExecution",
    REQUIRED,
];

/// Required node terms are tried in order, so they alone are left as they are.
#[test]
fn reordering_terms_changes_nothing() -> Result<()> {
    changes_no_plan(&[&SETS[..], &["values"]].concat(), |items| items.reverse())
}

#[test]
fn repeating_a_term_changes_nothing() -> Result<()> {
    changes_no_plan(&[&SETS[..], &["nodeSelectorTerms"]].concat(), |items| items.extend(items.first().cloned()))
}
