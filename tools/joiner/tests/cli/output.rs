//! What is printed, and how the process ends.

use serde_json::json;

use crate::support::{Folder, POOL, Run, WEB, assert_mentions, documents, plan};

const TABLE: [&str; 4] = ["-f", "in.yaml", "--instance-types-file-path", "types.json"];

fn table(contents: &str) -> Run {
    Folder::new().write("in.yaml", contents).run(&TABLE)
}

fn with_a_pod_too_large() -> String {
    let huge = WEB.replace("web", "huge").replace("cpu: 1", "cpu: 900").replace("replicas: 3", "replicas: 2");
    documents(&[POOL, WEB, &huge])
}

#[test]
fn the_json_has_its_documented_form_and_unschedulable_pods_are_no_failure() {
    let reason = "needs 900 CPUs; the largest type in pool main has 3900m left for pods";
    let expected = json!({
        "nodeClaims": [{
            "name": "main-1", "nodePool": "main", "instanceType": "large", "zone": "zone-a",
            "capacityType": "on-demand", "hourlyPrice": 0.15, "pods": ["shop/web-0", "shop/web-1", "shop/web-2"],
        }],
        "placements": [],
        "unschedulable": [
            {"pod": "shop/huge-0", "kind": "TooLarge", "reason": reason},
            {"pod": "shop/huge-1", "kind": "TooLarge", "reason": reason},
        ],
        "disruptions": [],
        "kept": [],
        "hourlyCost": {"before": 0.0, "after": 0.15},
        "priceSources": [{"source": "prices from types.json", "spotAtListPrice": false, "nodePools": ["main"]}],
        "notes": [],
        "warnings": [],
    });
    assert_eq!(plan(with_a_pod_too_large()).json(), expected);
}

#[test]
fn the_table_groups_pods_by_workload_and_by_reason() {
    let expected = "\
Launch 1 node for 3 pods (CPU 77% and memory 19% requested)
  NODE    TYPE   ZONE    CAPACITY    HOURLY  CPU  MEMORY  PODS  WORKLOADS
  main-1  large  zone-a  on-demand  $0.1500  77%     19%     3  shop/web x3

Cannot place 2 pods
  shop/huge x2
    needs 900 CPUs; the largest type in pool main has 3900m left for pods

Cost
            HOURLY   MONTHLY
  Before   $0.0000     $0.00
  After    $0.1500   $109.50
  Change  +$0.1500  +$109.50
  Based on prices from types.json.
";
    assert_eq!(table(&with_a_pod_too_large()).text(), expected);
}

#[test]
fn five_thousand_nodes_fit_on_one_screen() {
    let run = table(&WEB.replace("replicas: 3", "replicas: 5000").replace("cpu: 1", "cpu: 3"));
    assert_mentions(run.text(), &["Launch 5000 nodes", "shop/web x5000", "$547,500.00"]);
    assert!(run.text().lines().count() < 24, "{}", run.out);
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let nasty = r#""a\e[2J\x9b\x7f\u202e\r\nb""#;
    let web = WEB.replacen("name: web", &format!("name: {nasty}"), 1) + &format!("  {nasty}: 1\n");
    let good = documents(&[&web, &web]);
    for run in [table(&good), plan(&good), plan(web.replace("replicas: 3", &format!("replicas: {nasty}")))] {
        let printed = run.out + &run.err;
        assert_mentions(&printed, &["[2J"]);
        assert!(printed.chars().all(|c| c == '\n' || c == ' ' || c.is_ascii_graphic()), "{printed:?}");
        assert!(!printed.contains("\nb"), "{printed:?}");
    }
    assert_eq!(plan(&good).launched()[0], "shop/a\x1b[2J\u{9b}\x7f\u{202e}\r\nb-0");
}

#[test]
fn a_closed_pipe_ends_it_quietly_and_a_full_disk_does_not() {
    let folder = Folder::new();
    folder.write("in.yaml", WEB);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let closed = folder.command(&TABLE).stdout(writer).output().unwrap();
    assert_eq!((closed.status.code(), &*closed.stderr), (Some(0), &b""[..]));

    if cfg!(target_os = "linux") {
        let full = folder.command(&TABLE).stdout(std::fs::File::create("/dev/full").unwrap()).output().unwrap();
        assert_eq!(full.status.code(), Some(1));
        assert_mentions(&String::from_utf8_lossy(&full.stderr), &["cannot write the output"]);
    }
}
