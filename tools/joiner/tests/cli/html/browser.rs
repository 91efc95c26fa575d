//! Opens a page in the Chromium or Chrome that `JOINER_TEST_BROWSER` names, and checks what holds of every page.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Folder, list};

/// The browser reads one file, resolves no name, and starts none of its own traffic.
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --no-proxy-server --disable-dev-shm-usage --dump-dom";
const NO_HOSTS: &str = "--host-resolver-rules=MAP * ~NOTFOUND";

const ELEMENTS: &str = "small html head meta title style body header nav main section h1 h2 h3 p div span a b i code dl dt dd ul li \
     details summary table thead tbody tr th td figure figcaption svg g path";
const ATTRIBUTES: &str = "lang charset name content http-equiv id class style title href role aria-label open tabindex scope colspan data-nodes \
     viewBox preserveAspectRatio d";

/// What `probe.html` finds in a wide window.
pub(super) fn look_at(page: &str) -> Value {
    let browser = std::env::var_os("JOINER_TEST_BROWSER").expect("JOINER_TEST_BROWSER names a browser");
    let folder = Folder::new();
    let literal = json!(page).to_string().replace('<', "\\u003c");
    folder.write("probe.html", include_str!("probe.html").replace("= PAGE;", &format!("= {literal};")));
    let mut command = Command::new(browser);
    command.args(FLAGS.split(' ')).arg(NO_HOSTS).arg(format!("--user-data-dir={}", folder.path("profile").display()));
    // Chromium refuses to start its sandbox as root.
    if folder.path("probe.html").metadata().unwrap().uid() == 0 {
        command.arg("--no-sandbox");
    }
    let output = command.arg(format!("file://{}", folder.path("probe.html").display())).output().unwrap();
    let dom = String::from_utf8(output.stdout).unwrap();
    let found = dom.split_once("<pre id=\"found\">").and_then(|(_, rest)| rest.split_once("</pre>"));
    let found = found.and_then(|(found, _)| serde_json::from_str::<[Value; 2]>(found).ok());
    let [wide, narrow] = found.unwrap_or_else(|| panic!("no result: {}", String::from_utf8_lossy(&output.stderr)));

    assert_eq!([&wide["isDark"], &narrow["isDark"]], [false, true]);
    assert_sound(&wide);
    assert_sound(&narrow);
    wide
}

fn assert_sound(view: &Value) {
    for (found, allowed) in [("elements", ELEMENTS), ("attributes", ATTRIBUTES)] {
        list(&view[found]).iter().for_each(|name| assert!(allowed.split(' ').any(|it| name == it), "{name}"));
    }
    for fault in ["requests", "brokenLinks", "overflow"] {
        assert_eq!(view[fault], 0, "{fault}");
    }
    // WCAG's level AA.
    assert!(view["leastContrast"].as_f64().unwrap() >= 4.5, "{}", view["leastContrast"]);
    for node in list(&view["sides"]).iter().flat_map(list) {
        assert!(node["width"].as_f64().unwrap() >= 200.0, "{node}");
        for lane in list(&node["lanes"]) {
            let said: f64 = lane["label"].as_str().unwrap().split([' ', '%']).nth(1).unwrap().parse().unwrap();
            assert!((said.min(100.0) - 100.0 * lane["drawn"].as_f64().unwrap()).abs() < 1.5, "{lane}");
        }
    }
}
