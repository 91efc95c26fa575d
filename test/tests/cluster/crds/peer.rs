//! Compares our CRDs with another set, keyword by keyword. The tables cover the CEL rules.

use std::{env, fs, path::Path};

use anyhow::{Context, Result};
use regex::Regex;
use serde_json::Value;
use tempfile::TempDir;

const SAME_KEYWORDS: [&str; 14] = [
    "type",
    "format",
    "default",
    "enum",
    "required",
    "minimum",
    "maximum",
    "maxItems",
    "maxProperties",
    "nullable",
    "x-kubernetes-int-or-string",
    "x-kubernetes-list-map-keys",
    "x-kubernetes-map-type",
    "x-kubernetes-preserve-unknown-fields",
];

/// Patterns are compared on texts made of these.
const PIECES: [&str; 34] = [
    "0", "1", "9", "100", ".", "-", "+", "%", "h", "m", "s", "0s", "Never", "a", "Z", "_", "/", ",", ":", " ", "* ",
    "\n", "e", "E", "i", "K", "k", "M", "n", "u", "P", "@daily", "@weekly", "@",
];

/// The peer's CRDs in one folder, with ours for the kinds that it lacks.
pub(crate) fn gather() -> Result<TempDir> {
    let core = env::var_os("JOINER_PEER_CRDS").context("set JOINER_PEER_CRDS")?;
    let aws = env::var_os("JOINER_PEER_AWS_CRDS").context("set JOINER_PEER_AWS_CRDS")?;
    let folder = TempDir::new()?;
    for file in fs::read_dir(core)?.chain(fs::read_dir(aws)?) {
        let file = file?;
        fs::copy(file.path(), folder.path().join(file.file_name()))?;
    }
    for crd in joiner_crds::all() {
        if ["Commitment", "NodeRemoval", "CapacityQuota"].contains(&&*crd.spec.names.kind) {
            fs::write(folder.path().join(format!("{}.yaml", crd.spec.names.plural)), serde_json::to_string(&crd)?)?;
        }
    }
    Ok(folder)
}

pub(crate) fn differences(folder: &Path) -> Result<Vec<String>> {
    let mut theirs = Vec::new();
    for file in fs::read_dir(folder)? {
        theirs.push(serde_saphyr::from_str::<Value>(&fs::read_to_string(file?.path())?)?);
    }
    let mut comparison = Comparison { samples: samples(), compared: Vec::new(), found: Vec::new() };
    for ours in joiner_crds::all() {
        let kind = ours.spec.names.kind.clone();
        let theirs = &theirs.iter().find(|crd| crd["spec"]["names"]["kind"] == kind).context(kind.clone())?["spec"];
        let ours = serde_json::to_value(ours.spec)?;
        let names = ["plural", "singular", "shortNames", "categories"].map(|name| format!("/names/{name}"));
        let version = ["name", "served", "storage", "subresources"].map(|name| format!("/versions/0/{name}"));
        for path in names.iter().chain(&version).map(String::as_str).chain(["/group", "/scope", "/versions/1"]) {
            comparison.same(&format!("{kind} {path}"), ours.pointer(path), theirs.pointer(path));
        }
        comparison.same(&format!("{kind} columns"), columns(&ours), columns(theirs));
        let schema = "/versions/0/schema/openAPIV3Schema";
        let (ours, theirs) = (ours.pointer(schema).context("no schema")?, theirs.pointer(schema).context("no schema")?);
        comparison.same(&format!("{kind} required"), &ours["required"], &theirs["required"]);
        for part in ["spec", "status"] {
            comparison.schemas(&format!("{kind}.{part}"), &ours["properties"][part], &theirs["properties"][part])?;
        }
    }
    Ok(comparison.found)
}

fn samples() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let sample = |_| {
        // Few distinct pieces in one text, or hardly any long text would match.
        let pieces = random.choose_multiple(PIECES, 4);
        (0..random.usize(1..10)).map(|_| pieces[random.usize(..pieces.len())]).collect()
    };
    let numbers = (0..=101).chain((1..=101).flat_map(|thousands| thousands * 1000 - 1..=thousands * 1000 + 1));
    let numbers = numbers.map(|number: u32| number.to_string()).chain(["", "01", "012345678901"].map(String::from));
    let sizes = numbers.flat_map(|number| ["", "G", "Gi", "T", "Ti"].map(|unit| format!("{number}{unit}")));
    let ids = ["ami", "subnet", "sg", "cr", "pg"]
        .into_iter()
        .flat_map(|kind| ["@-", "@-0z", "@-A", " @-1", "@-1 "].map(|form| form.replace('@', kind)));
    (0..50_000).map(sample).chain(sizes).chain(ids).collect()
}

fn columns(spec: &Value) -> Vec<[&Value; 4]> {
    let columns = spec["versions"][0]["additionalPrinterColumns"].as_array().into_iter().flatten();
    columns.map(|column| ["name", "type", "jsonPath", "priority"].map(|field| &column[field])).collect()
}

struct Comparison {
    samples: Vec<String>,
    compared: Vec<(String, String)>,
    found: Vec<String>,
}

impl Comparison {
    fn same<T: PartialEq + std::fmt::Debug>(&mut self, what: &str, ours: T, theirs: T) {
        if ours != theirs {
            self.found.push(format!("{what}: ours {ours:?}, theirs {theirs:?}"));
        }
    }

    fn schemas(&mut self, path: &str, ours: &Value, theirs: &Value) -> Result<()> {
        for keyword in SAME_KEYWORDS {
            self.same(&format!("{path} {keyword}"), canonical(&ours[keyword]), canonical(&theirs[keyword]));
        }
        let list_type = |schema: &Value| schema["x-kubernetes-list-type"].as_str().unwrap_or("atomic").to_owned();
        self.same(&format!("{path} list type"), list_type(ours), list_type(theirs));
        // On a list these two have no effect.
        if ours["type"] != "array" {
            self.same(&format!("{path} maxLength"), &ours["maxLength"], &theirs["maxLength"]);
            self.patterns(path, ours["pattern"].as_str().unwrap_or(""), theirs["pattern"].as_str().unwrap_or(""))?;
        }
        let fields = |schema: &Value| schema["properties"].as_object().map(|fields| fields.keys().cloned().collect());
        let names: Option<Vec<String>> = fields(ours);
        self.same(&format!("{path} fields"), &names, &fields(theirs));
        for name in names.into_iter().flatten() {
            self.schemas(&format!("{path}.{name}"), &ours["properties"][&name], &theirs["properties"][&name])?;
        }
        for inner in ["items", "additionalProperties"]
            .into_iter()
            .filter(|inner| ours.get(inner).or(theirs.get(inner)).is_some())
        {
            self.schemas(&format!("{path}[]"), &ours[inner], &theirs[inner])?;
        }
        Ok(())
    }

    fn patterns(&mut self, path: &str, ours: &str, theirs: &str) -> Result<()> {
        let pair = (ours.to_owned(), theirs.to_owned());
        if ours == theirs || self.compared.contains(&pair) {
            return Ok(());
        }
        self.compared.push(pair);
        let (ours, theirs) = (Regex::new(ours)?, Regex::new(theirs)?);
        let disputed = self.samples.iter().find(|text| ours.is_match(text) != theirs.is_match(text));
        self.found.extend(disputed.map(|text| format!("{path}: the patterns disagree on {text:?}")));
        Ok(())
    }
}

/// Neither the order of a list nor the spelling of a bound matters.
fn canonical(value: &Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => {
            let mut items = items.clone();
            items.sort_by_key(Value::to_string);
            items.into()
        }
        other => other.clone(),
    }
}
