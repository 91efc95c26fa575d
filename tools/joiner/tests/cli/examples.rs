//! The examples that the README and the manual tell people to run.

use serde_json::json;

use crate::support::{DISK, Folder, NOW, assert_mentions, audit, example, list};

#[test]
fn the_shop_is_placed_in_full_with_nothing_to_remark_on() {
    let shop = example("shop");
    let run = Folder::new().run(&["-f", &shop, "-o", "json"]);
    assert_eq!(run.launched().len(), 33);
    assert_eq!((&run.json()["notes"], &*run.err), (&json!([]), ""));
    audit(&["-f", &shop]);

    let table = Folder::new().run(&["-f", &shop]);
    assert_mentions(
        table.text(),
        &["for 33 pods", "general-1", "us-east-1a", "shop/storefront x", "MONTHLY", "list prices"],
    );
}

#[test]
fn the_cluster_after_the_sale_shrinks_around_its_two_protected_nodes() {
    let dump = example("after-the-sale.yaml");
    let run = Folder::new().run(&["-f", &dump, "--now", NOW, "-o", "json"]);
    let plan = run.json();
    assert_eq!(run.err, "");
    let kept: Vec<_> = list(&plan["kept"]).iter().map(|kept| [&kept["node"], &kept["kind"]]).collect();
    assert_eq!(json!(kept), json!([["node-e", "Pdb"], ["node-f", "PodDoNotDisrupt"]]));

    // The list prices of the six nodes, and their disks.
    let [before, after] = ["before", "after"].map(|when| plan["hourlyCost"][when].as_f64().unwrap());
    assert!((before - 2.226 - 6.0 * DISK).abs() < 1e-6, "{before}");
    assert!(after < 0.5, "{after}");
    let saved: f64 = list(&plan["disruptions"]).iter().map(|step| step["hourlySaving"].as_f64().unwrap()).sum();
    assert!((before - after - saved).abs() < 1e-9);
    audit(&["-f", &dump, "--now", NOW]);

    let table = Folder::new().run(&["-f", &dump, "--now", NOW]);
    assert_mentions(table.text(), &["Remove 4 nodes", "Underutilized", "node-e runs pod shop/ledger-0", "$1,634.58"]);
}

#[test]
fn a_workload_laid_over_a_dump_goes_to_its_spare_room() {
    let folder = Folder::new();
    folder.write("web.yaml", crate::support::WEB);
    let flags = ["-f", &example("after-the-sale.yaml"), "-f", "web.yaml", "--now", NOW];
    let plan = folder.run(&[&flags[..], &["-o", "json"]].concat()).json();
    assert_eq!(list(&plan["placements"]).iter().map(|placement| list(&placement["pods"]).len()).sum::<usize>(), 3);
    assert_mentions(folder.run(&flags).text(), &["Place 3 pods on"]);
}
