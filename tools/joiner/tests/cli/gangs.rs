//! Gangs on the command line, with the manual's examples. Each rule has a scenario in the `joiner-test` package.

use serde_json::json;

use crate::support::{Folder, Run, assert_mentions, audit, example, list};

fn on_examples(arguments: &[&str]) -> Run {
    let [nodes, training, tuning] = ["nodes", "training", "tuning"].map(|name| example(&format!("batch/{name}.yaml")));
    let files = ["-f", &nodes, "-f", &training, "-f", &tuning];
    audit(&files);
    Folder::new().joiner(&[arguments, &files].concat())
}

#[test]
fn one_job_gets_all_its_nodes_in_one_zone_and_the_other_none() {
    let run = on_examples(&["plan", "-o", "json"]);
    let plan = run.json();
    assert_eq!(run.err, "");
    let (claims, gangs) = (list(&plan["nodeClaims"]), list(&plan["gangs"]));
    assert_eq!(gangs[0]["nodeClaims"], json!(["gpu-1", "gpu-2", "gpu-3"]));
    assert!(
        claims.len() == 3
            && claims.iter().all(|it| it["zone"] == gangs[0]["domains"][""]["topology.kubernetes.io/zone"])
    );
    assert_eq!([&gangs[1]["object"], &gangs[1]["kind"]], ["PodGroup research/tuning", "GangNoRoom"]);
    assert_eq!(list(&plan["unschedulable"]).len(), 2);

    let page = include_str!("../../../../website/src/batch.md");
    let shown = page.split("```text\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    assert_mentions(on_examples(&["plan"]).text(), &Vec::from_iter(shown.lines().flat_map(|line| line.split("..."))));
}

#[test]
fn a_limit_is_raised_for_the_whole_gang() {
    let report = on_examples(&["explain", "pod/research/tuning-0", "-o", "json"]).report();
    assert_eq!(report["objects"][0], "NodePool gpu");
    assert_eq!(report["fixes"][0]["changes"][0]["change"], "raise its nvidia.com/gpu limit to 20");
    let placed = on_examples(&["explain", "pod/research/training-0"]);
    assert_mentions(placed.text(), &["Its gang, PodGroup research/training, gets its minimum on 3 new nodes"]);
}

#[test]
fn a_misspelt_minimum_is_pointed_out_and_a_newer_workload_is_skipped() {
    let training = std::fs::read_to_string(example("batch/training.yaml")).unwrap().replace("minCount", "mincount");
    let workload = "{apiVersion: scheduling.k8s.io/v1beta1, kind: Workload, metadata: {name: training}}";
    let run = Folder::new().write("in.yaml", format!("{training}---\n{workload}")).run(&["-f", "in.yaml"]);
    assert_mentions(&run.err, &["did you mean minCount?"]);
    assert_mentions(run.text(), &["Workload (scheduling.k8s.io/v1beta1)"]);
}
