use serde_json::{Map, Value, json};

use crate::support::{Folder, convert};

/// What YAML would take for another type, or for syntax.
const PIECES: &str = include_str!("../fixtures/texts.json");

#[test]
fn text_stays_text_as_key_and_as_value() {
    let pieces: Vec<String> = serde_json::from_str(PIECES).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let joined = (0..3000).map(|_| (0..random.usize(2..5)).map(|_| &*pieces[random.usize(..pieces.len())]).collect());
    let texts: Vec<String> = pieces.iter().cloned().chain(joined).collect();
    let data: Map<_, _> = texts.iter().map(|text| (text.clone(), Value::from(&**text))).collect();
    let object = json!({"apiVersion": "example.com/v1", "kind": "Texts", "data": data, "list": texts});

    let read = Folder::with(&[("in.json", &object.to_string())]).run(&["-f", "in.json"]).objects().remove(0);
    for (index, text) in texts.iter().enumerate() {
        assert_eq!([&read["data"][text], &read["list"][index]], [text, text]);
    }
}

#[test]
fn a_script_stays_readable_and_a_warning_cannot_steer_the_terminal() {
    let long = "word ".repeat(40) + "end";
    let metadata = json!({"name": "\u{1b}[2J", "labels": {"karpenter.sh/do-not-evict": "true"}});
    let object = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "long": long, "script": "a\n  b\n"});
    let run = convert(&object.to_string());
    assert!(run.text().contains(&long) && run.text().contains("script: |\n  a\n    b\n"), "{}", run.out);
    run.assert_warns(&["Pod \\u{1b}[2J"]);
}
