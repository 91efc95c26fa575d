//! The page of `joiner simulate`.

use super::browser::look_at;
use crate::simulate::{edited_shop, simulate};
use crate::support::{WEB, assert_mentions, list};

const NAME: &str = "<script>alert(1)";

/// The edits add a workload of that name, and every node is taken away 24 times.
fn stormy_page() -> String {
    let folder = edited_shop();
    folder.write("edit.yaml", WEB.replacen("name: web", &format!("name: '{NAME}'"), 1).replace("app: web", "app: b"));
    let event = |number| format!("{{\"at\": \"{}m\", \"interruption\": {{\"count\": 9}}}}\n", number * 10);
    folder.write("day.jsonl", String::from_iter((1..=24).map(event)));
    let flags =
        ["-f=snapshot.json", "-f=edit.yaml", "--timeline=day.jsonl", "--for=250m", "--node-boot=3m", "-o", "html"];
    simulate(&folder, &flags).text().to_owned()
}

#[test]
fn the_page_compares_two_runs_and_lists_every_outage_as_text() {
    let page = stormy_page();
    assert_mentions(&page, &["<h1>The edits cost $", "outages with the edits", "24 outages without the edits"]);
    assert_eq!(page.matches("<td>Deployment shop/web</td>").count(), 48);
    assert_eq!(page.matches("<path class=\"line\"").count(), 8);
    assert!(!page.contains("<script") && page.contains("alert(1)"));
}

#[test]
#[ignore = "needs Chromium or Chrome, in JOINER_TEST_BROWSER"]
fn a_simulation_draws_its_lines_from_end_to_end_in_a_browser() {
    let view = look_at(&stormy_page());
    let widths = Vec::from_iter(list(&view["lines"]).iter().map(|width| width.as_f64().unwrap()));
    assert!(widths.len() == 8 && widths.iter().all(|width| (width - 1.0).abs() < 0.01), "{widths:?}");
    assert_mentions(view["text"].as_str().unwrap(), &["Hourly cost", "Nodes", "Pending pods", "Evictions", NAME]);
}
