//! `-o html`. Each page is checked as text, and then as a browser draws it.

mod browser;
mod simulation;

use serde_json::{Value, json};

use crate::support::{Folder, POOL, WEB, assert_mentions, documents, example, list};
use browser::look_at;

fn page_of(command: &str, input: &str) -> String {
    let arguments = [command, "-f", "in.yaml", "--instance-types-file-path", "types.json", "-o", "html"];
    Folder::new().write("in.yaml", input).joiner(&arguments).text().to_owned()
}

/// A node of a node group, with one pod of this many CPUs.
fn occupied([node, group, instance_type, namespace, pod]: [&str; 5], cpu: &str) -> String {
    let labels = json!({
        "node.kubernetes.io/instance-type": instance_type, "eks.amazonaws.com/nodegroup": group,
        "topology.kubernetes.io/zone": "zone-a", "kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux",
        "karpenter.sh/capacity-type": "on-demand",
    });
    let room = json!({"cpu": "4", "memory": "16Gi", "pods": "110"});
    let status = json!({"allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
    let machine =
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node, "labels": labels}, "status": status});
    let container = json!({"name": "main", "resources": {"requests": {"cpu": cpu, "memory": "2Gi"}}});
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": pod, "namespace": namespace},
        "spec": {"nodeName": node, "containers": [container]}, "status": {"phase": "Running"},
    });
    format!("---\n{machine}\n---\n{pod}\n")
}

/// How many nodes the boxes of each side stand for, of all or of one fate.
fn nodes(view: &Value, fate: Option<&str>) -> Vec<u64> {
    let is_counted = |node: &&Value| fate.is_none_or(|fate| node["fate"] == fate);
    let sum = |side| list(side).iter().filter(is_counted).map(|node| node["nodes"].as_u64().unwrap()).sum();
    list(&view["sides"]).iter().map(sum).collect()
}

fn assert_costs_add_up(view: &Value, hourly: [f64; 2]) {
    for (table, side) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let rows = list(&view["costs"][table]);
        let dollars = |row: &Value| row[side].as_str().unwrap().replace(['$', ','], "").parse::<f64>().unwrap();
        let sum: f64 = rows.iter().map(dollars).sum();
        assert!((sum - 730.0 * hourly[side]).abs() <= 0.5 * rows.len() as f64, "{sum} for {hourly:?} in {rows:?}");
    }
}

#[test]
fn a_plan_shows_its_new_nodes_filled_by_their_pods() {
    let page = page_of("plan", &documents(&[POOL, WEB]));
    assert_mentions(&page, &["<h1>Launch 1 node, for $110 more a month</h1>", "3 pods without a node", "--slices:3"]);
}

#[test]
#[ignore = "needs Chromium or Chrome, in JOINER_TEST_BROWSER"]
fn a_plan_draws_its_new_nodes_in_a_browser() {
    let view = look_at(&page_of("plan", &documents(&[POOL, WEB])));
    assert_eq!(nodes(&view, Some("new")), [0, 1]);
    assert_eq!(view["sides"][1][0]["lanes"][0]["label"], "CPU: 77% of 3.9 CPU requested");
    // 3 of 3.9 CPUs and 3 of 16 GiB, each at half of $109.50.
    assert_eq!(view["costs"][1], json!([["$0", "$52"], ["$0", "$57"]]));
}

#[test]
fn savings_show_moves_blockers_and_assumptions() {
    let run = Folder::new().joiner(&["savings", "-f", &example("after-the-sale.yaml"), "-o", "html"]);
    assert_mentions(run.text(), &["could save", "Underutilized", "PodDisruptionBudget shop/ledger", "Assumptions"]);
}

#[test]
#[ignore = "needs Chromium or Chrome, in JOINER_TEST_BROWSER"]
fn savings_show_the_same_figures_as_the_json_in_a_browser() {
    let (folder, file) = (Folder::new(), example("after-the-sale.yaml"));
    let [report, page] = ["json", "html"].map(|format| folder.joiner(&["savings", "-f", &file, "-o", format]));
    let (report, view) = (report.report(), look_at(page.text()));
    assert_eq!(json!(nodes(&view, None)), json!([report["nodes"]["now"], report["nodes"]["atRest"]]));
    assert!(nodes(&view, Some("removed"))[0] > 0);
    assert_costs_add_up(&view, ["now", "atRest"].map(|when| report["hourlyCost"][when].as_f64().unwrap()));
    let assumptions: Vec<_> = list(&report["assumptions"]).iter().filter_map(Value::as_str).collect();
    assert_mentions(view["text"].as_str().unwrap(), &assumptions);
}

fn page_of_five_thousand_nodes() -> String {
    let node = |index: usize| {
        // Every tenth has one of 50 types that have no price.
        let instance_type = if index.is_multiple_of(10) { format!("odd-{}", index / 100) } else { "large".to_owned() };
        let [node, namespace, pod] =
            [("node", index), ("team", index % 300), ("pod", index)].map(|(a, b)| format!("{a}-{b}"));
        occupied([&node, "group", &instance_type, &namespace, &pod], &format!("{}m", 100 + index % 3900))
    };
    page_of("plan", &(0..5000).map(node).collect::<String>())
}

#[test]
fn five_thousand_nodes_make_a_small_page() {
    let page = page_of_five_thousand_nodes();
    assert!(page.len() < 200_000, "{} bytes", page.len());
    assert_mentions(&page, &["The costs leave out 500 nodes of unknown price.", "4500 × large", "Other namespaces"]);
}

#[test]
#[ignore = "needs Chromium or Chrome, in JOINER_TEST_BROWSER"]
fn none_of_five_thousand_nodes_is_left_out_in_a_browser() {
    let view = look_at(&page_of_five_thousand_nodes());
    assert_eq!(nodes(&view, None), [5000, 5000]);
    assert!(view["height"].as_u64().unwrap() < 5000, "{}", view["height"]);
    assert_costs_add_up(&view, [4500.0 * 0.15; 2]);
}

/// The names, and the pages of both commands for nodes and pods that have them.
fn hostile_pages() -> ([String; 4], [String; 2]) {
    let long = "w".repeat(400);
    let names = [
        "<script>document.body.remove()</script>",
        "\" onclick=\"x\" '><img src=x>",
        "</style></title>&amp;<!--",
        &long,
    ];
    let mut input: String = names.iter().map(|name| occupied([name, name, "large", name, name], "1")).collect();
    input += &occupied(["\u{202e}back", "b", names[0], "\u{1b}[31m", "c"], "1");
    (names.map(str::to_owned), ["plan", "savings"].map(|command| page_of(command, &input)))
}

#[test]
fn hostile_names_are_escaped() {
    for page in hostile_pages().1 {
        for raw in ["<script", "<img", "\" onclick", "<!--", "\u{202e}", "\u{1b}"] {
            assert!(!page.contains(raw), "{raw:?} is in the page");
        }
    }
}

#[test]
#[ignore = "needs Chromium or Chrome, in JOINER_TEST_BROWSER"]
fn hostile_names_stay_text_in_a_browser() {
    let (names, pages) = hostile_pages();
    let names = names.each_ref().map(String::as_str);
    for view in pages.map(|page| look_at(&page)) {
        assert_mentions(view["text"].as_str().unwrap(), &[&names[..], &["\\u{202e}back"]].concat());
        let tooltips: String = list(&view["tooltips"]).iter().filter_map(Value::as_str).collect();
        assert_mentions(&tooltips, &names);
    }
}
