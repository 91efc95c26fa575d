//! What the reader makes of text. The expected values are what kubectl 1.34 gives for the same input.

use std::path::Path;

use joiner_manifests::{Object, read_text};
use serde_json::{Value, json};

const HEAD: &str = "apiVersion: v1\nkind: Thing\n";

fn read(text: &str) -> Vec<Object> {
    read_as("input.yaml", text)
}

fn read_as(name: &str, text: &str) -> Vec<Object> {
    let mut objects = Vec::new();
    let outcome = read_text(name, text.to_owned(), &mut |object| {
        objects.push(object);
        Ok(())
    });
    assert_eq!(outcome, Ok(()));
    objects
}

fn line(object: &Object, field: &str) -> usize {
    object.origin.diagnose(field, "").line.unwrap_or_default()
}

#[test]
fn plain_scalars_are_typed_as_kubectl_types_them() {
    let typed = "[y, off, ~, 0o17, 017, 08, 1_000, 1e3, 1.0, .5, 0x1F, +1, 1., 12e03, 0b11, -0x1]";
    let text = "[1:30, 2001-01-01, 1E, _1, 1e400, 100m, 'yes', !!str 5]";
    let value = &read(&format!("{HEAD}typed: {typed}\ntext: {text}\nkeys: {{on: a, 80: b}}"))[0].value;
    assert_eq!(value["typed"], json!([true, false, null, 15, 15, 8, 1000, 1000, 1, 0.5, 31, 1, 1, 12000, 3, -1]));
    assert_eq!(value["text"], json!(["1:30", "2001-01-01", "1E", "_1", "1e400", "100m", "yes", "5"]));
    assert_eq!(value["keys"], json!({"true": "a", "80": "b"}));
}

#[test]
fn a_merge_beats_keys_above_it_and_yields_to_keys_below() {
    let object =
        &read(&format!("{HEAD}x: &x {{a: 1, b: 1}}\nz: &z {{a: 9, c: 9}}\nm: {{a: 2, <<: [*x, *z], b: 3}}"))[0];
    assert_eq!(object.value["m"], json!({"a": 1, "b": 3, "c": 9}));
    assert_eq!(object.repeated, ["m.a"]);
}

#[test]
fn the_last_of_a_repeated_key_counts_and_is_reported() {
    let yaml = format!("{HEAD}list:\n- {{}}\n- a: 1\n  a: 2\n");
    let json = "{\"apiVersion\": \"v1\", \"kind\": \"Thing\",\n\"list\": [\n{},\n\n{\"a\": 1,\n\"a\": 2}]}";
    for (name, text) in [("a.yaml", &*yaml), ("a.yaml", json), ("a.json", json)] {
        let object = &read_as(name, text)[0];
        assert_eq!(object.value["list"][1], json!({"a": 2}));
        assert_eq!(object.repeated, ["list[1].a"]);
        assert_eq!(line(object, "list[1].a"), 6);
    }
}

#[test]
fn fields_are_found_in_later_items_past_accents_aliases_and_dotted_keys() {
    let text = "\
# café
---
items:
- {apiVersion: v1, kind: Thing, shared: &shared {a: 1}}
- apiVersion: v1
  kind: Thing
  labels:
    app.kubernetes.io/name: x
    app: y
  copy: *shared
  list:
  - a: 1
  - b: 2
    c: 3
- apiVersion: v1
  kind: List
  items:
  - apiVersion: v1
    kind: Thing
kind: List
";
    let objects = read(text);
    let fields = [
        "",
        "labels.app.kubernetes.io/name",
        "labels[app.kubernetes.io/name]",
        "labels.app",
        "copy.a",
        "list[1].c",
        "list[7]",
    ];
    assert_eq!(fields.map(|field| line(&objects[1], field)), [5, 8, 8, 9, 10, 14, 11]);
    assert_eq!(line(&objects[2], "kind"), 19);
}

#[test]
fn a_typed_list_names_its_items_wherever_its_kind_stands() {
    let own = r#"{"apiVersion": "v1", "kind": "Node"}"#;
    for (name, text) in [
        ("a.yaml", format!("kind: PodList\napiVersion: v1\nitems: [{{a: 1}}, {own}]")),
        ("a.yaml", format!("apiVersion: v1\nitems: [{{a: 1}}, {own}]\nkind: PodList")),
        ("a.json", format!(r#"{{"items": [{{"a": 1}}, {own}], "kind": "PodList", "apiVersion": "v1"}}"#)),
    ] {
        let values: Vec<_> = read_as(name, &text).into_iter().map(|object| object.value).collect();
        assert_eq!(
            json!(values),
            json!([{"apiVersion": "v1", "kind": "Pod", "a": 1}, {"apiVersion": "v1", "kind": "Node"}])
        );
    }
}

#[test]
fn items_are_handed_on_before_the_rest_of_the_list_is_parsed() {
    let mut count = 0;
    let text = "apiVersion: v1\nitems:\n- apiVersion: v1\n  kind: Pod\n- a: b\n  c: [\n";
    let outcome = read_text("input", text.to_owned(), &mut |_| {
        count += 1;
        Ok(())
    });
    assert!(outcome.is_err());
    assert_eq!(count, 1);
}

#[test]
fn a_misspelt_list_is_an_error() {
    for kind in ["LIST", "list", "Lsit", "Podlist"] {
        let items = r#""items": [{"apiVersion": "v1", "kind": "Pod"}]"#;
        for fields in [format!(r#""kind": "{kind}", {items}"#), format!(r#"{items}, "kind": "{kind}""#)] {
            let json = format!(r#"{{"apiVersion": "v1", {fields}}}"#);
            for name in ["a.json", "a.yaml"] {
                let error = read_text(name, json.clone(), &mut |_| Ok(())).unwrap_err().to_string();
                assert!(error.contains("kind") && error.contains(kind), "{error}");
            }
        }
    }
}

/// Each test must use names of its own, since they share a folder.
fn read_file(name: &str, contents: impl AsRef<[u8]>) -> Result<Vec<Value>, String> {
    let (path, mut values) = (Path::new(env!("CARGO_TARGET_TMPDIR")).join(name), Vec::new());
    std::fs::write(&path, contents).map_err(|error| error.to_string())?;
    let outcome = joiner_manifests::read_file(&path, &mut |object| {
        values.push(object.value);
        Ok(())
    });
    outcome.map(|()| values).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused(name: &str, contents: impl AsRef<[u8]>, phrase: &str) {
    let outcome = read_file(name, contents);
    assert!(outcome.as_ref().is_err_and(|error| error.contains(name) && error.contains(phrase)), "{outcome:?}");
}

#[test]
fn a_byte_order_mark_and_crlf_make_no_difference() {
    let object = json!({"apiVersion": "v1", "kind": "Thing", "text": "é\n𝄞\n"});
    let (yaml, json) = (format!("{HEAD}text: |\n  é\n  𝄞\n"), format!("{object:#}\n"));
    for (name, text) in [("saved.yaml", &yaml), ("saved.JSON", &json), ("saved", &json)] {
        assert_eq!(read_file(name, format!("\u{feff}{}", text.replace('\n', "\r\n"))), Ok(vec![object.clone()]));
    }
}

#[test]
fn other_encodings_are_refused_with_the_fix() {
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(bytes));
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_refused("wide.json", utf16("\u{feff}{}", bytes), ":1: is not UTF-8 text; save it as UTF-8");
        assert_refused("wide.yaml", utf16(HEAD, bytes), ":1: is not UTF-8 text; save it as UTF-8");
    }
    assert_refused("latin.yaml", [HEAD.as_bytes(), b"# caf\xe9\n"].concat(), ":3: is not UTF-8");
    assert_refused("packed.yaml", b"\x1f\x8b\x08\x00", "is compressed");
    assert_refused("joined.yaml", format!("\u{feff}{HEAD}---\n\u{feff}{HEAD}"), "remove the byte-order mark");
}

#[test]
fn the_extension_chooses_the_parser() {
    let json = r#"{"apiVersion":"v1","kind":"Thing","text":"\ud834\udd1e\/\u0000","numbers":[1e3,-0.5,2.0]}"#;
    assert_eq!(read_as("<stdin>", json)[0].value, read_as("a.json", json)[0].value);
    assert_eq!(read_as("a.json", &json.repeat(2)).len(), 2);
    assert_refused("row.yaml", json.repeat(2), "only a .json file");
    assert_refused("lines.yaml", format!("{json}\n{json}\n"), ":2: only a .json file");
    assert_refused("yaml.json", HEAD, "end the name in .yaml");
    assert_refused("comma.json", "{\n  \"kind\": \"Pod\"\n  \"apiVersion\": \"v1\"\n}", ":3: not valid JSON");
    assert_refused("cut.json", "{\"kind\": \"List\",\n\"items\": [{\"kind\":", ":2: not valid JSON");
}
