//! The snapshot file: a JSON list that begins with a [`Header`], and goes on with the objects, one to a line.
//!
//! A change that an older release would misread needs a new version, and each version must open for ever.

use std::io::{self, Write};
use std::sync::Arc;

use joiner_manifests::Diagnostic;
use joiner_model::Catalog;
use joiner_offline::InstanceTypes;
use joiner_state::Kind;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Input;
use super::catalog_file::CatalogFile;
use super::class_drift::{FINGERPRINT, fingerprint};
use super::classes::Classes;
use crate::gap::Gap;
use crate::providers::Provider;
use crate::words::escaped;

const API_VERSION: &str = "joiner.sh/v1";
const VERSION: u64 = 1;

/// What is kept of every node class, besides the fields that its provider names.
const CLASS_FIELDS: [&str; 4] =
    ["metadata.name", "status.conditions.lastTransitionTime", "status.conditions.status", "status.conditions.type"];

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Header {
    /// It was listed from an API server, so an object that it lacks does not exist.
    pub(super) is_whole_cluster: bool,
    /// The planning flags, `--now` among them.
    pub(super) flags: Vec<String>,
    /// What was assumed while reading.
    pub(super) notes: Vec<String>,
    /// What could not be read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) gaps: Vec<Gap>,
}

/// The items that are not Kubernetes objects.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Item {
    Snapshot(Header),
    /// The fixed catalogue of `--instance-types-file-path`, without its types. They follow, one to an item.
    Catalog(Catalog),
    InstanceType(joiner_model::InstanceType),
    /// The text of `--instance-types-file-path`, if it was an account's export.
    AccountCatalog {
        text: Arc<str>,
    },
    /// The objects after it, in this file or a later one, are laid over the rest.
    Edits,
}

pub(super) fn is_item(value: &Value) -> bool {
    let [version, kind] = ["apiVersion", "kind"].map(|field| value[field].as_str().unwrap_or_default());
    version.starts_with("joiner.sh/") && !Kind::ALL.iter().any(|it| it.name() == kind)
}

impl Input {
    /// The error is the field at fault and what to do.
    pub(super) fn read_item(&mut self, value: &Value, is_first: bool) -> Result<(), (&'static str, String)> {
        if value["kind"] == "Snapshot" && value["version"] != VERSION {
            let version = &value["version"];
            let fix = if version.as_u64() > Some(VERSION) { "use a newer joiner" } else { "take the snapshot again" };
            return Err(("version", format!("is {version}, and this joiner reads the number {VERSION}; {fix}")));
        }
        let item = match value["kind"].as_str() {
            // Through the tagged enum, an error would not name its field.
            Some("InstanceType") => {
                serde_path_to_error::deserialize(value).map(Item::InstanceType).map_err(|it| it.to_string())
            }
            _ => Item::deserialize(value).map_err(|it| it.to_string()),
        };
        match item.map_err(|error| ("", format!("{error}; take the snapshot again")))? {
            Item::Snapshot(_) if !is_first => {
                return Err(("", "a snapshot is a whole cluster; give it as the first -f, without --live".to_owned()));
            }
            Item::Snapshot(mut header) => {
                self.findings.notes.append(&mut header.notes);
                self.findings.gaps.append(&mut header.gaps);
                self.header = header;
            }
            Item::Catalog(catalog) => self.file = Some(CatalogFile::of_fixed(catalog).map_err(|fault| ("", fault))?),
            Item::InstanceType(listed) => match self.file.as_mut().map(|file| &mut file.types) {
                Some(InstanceTypes::Fixed(catalog)) => Arc::make_mut(catalog).types.push(listed),
                _ => return Err(("kind", "comes before its Catalog; take the snapshot again".to_owned())),
            },
            Item::AccountCatalog { text } => {
                self.file = Some(CatalogFile::parse("the snapshot".as_ref(), text).map_err(|fault| ("text", fault))?)
            }
            Item::Edits => self.edits.begin(),
        }
        Ok(())
    }
}

/// An input that is ready to be written as a snapshot.
pub struct Recording {
    pub(super) input: Input,
    pub(crate) warnings: Vec<Diagnostic>,
}

impl Recording {
    pub fn write(self, out: &mut dyn Write) -> io::Result<()> {
        let Input { objects, classes, edits, scalers, usage, header, file, .. } = self.input;
        let own = |item: Item| {
            let mut value = serde_json::to_value(item)?;
            value["apiVersion"] = API_VERSION.into();
            Ok::<_, serde_json::Error>(value)
        };
        let mut header = own(Item::Snapshot(header))?;
        header["version"] = VERSION.into();
        write!(
            out,
            "{{\"apiVersion\":\"{API_VERSION}\",\"kind\":\"SnapshotList\",\"items\":[\n{}",
            escaped(&header.to_string())
        )?;

        let mut put = |item: serde_json::Result<Value>| write!(out, ",\n{}", escaped(&item?.to_string()));
        match file {
            None => {}
            Some(CatalogFile { types: InstanceTypes::Fixed(catalog), .. }) => {
                let mut catalog = Arc::unwrap_or_clone(catalog);
                let types = std::mem::take(&mut catalog.types);
                put(own(Item::Catalog(catalog)))?;
                types.into_iter().try_for_each(|listed| put(own(Item::InstanceType(listed))))?;
            }
            Some(CatalogFile { text, .. }) => put(own(Item::AccountCatalog { text }))?,
        }
        exported(edits.earlier_classes.as_ref().unwrap_or(&classes)).try_for_each(|class| put(Ok(class)))?;
        edits.undone(&objects).try_for_each(|object| put(object.export()))?;
        scalers.iter().try_for_each(|(target, scaler)| put(Ok(scaler.export(target))))?;
        usage.export().try_for_each(|metrics| put(Ok(metrics)))?;
        put(own(Item::Edits))?;
        exported(&classes).filter(|_| edits.earlier_classes.is_some()).try_for_each(|class| put(Ok(class)))?;
        edits.earlier.keys().filter_map(|key| objects.get(key)).try_for_each(|object| put(object.export()))?;
        writeln!(out, "\n]}}")
    }
}

fn exported(classes: &Classes) -> impl Iterator<Item = Value> {
    classes.iter().map(|(provider, class)| redacted(provider, class))
}

/// Only the fields that planning reads, and so neither user data nor roles nor tags.
fn redacted(provider: Provider, class: &Value) -> Value {
    let fingerprint = fingerprint(provider, class);
    let (mut class, resource) =
        (only(class, &[&CLASS_FIELDS, provider.class_fields()].concat()), provider.class_resource());
    (class["apiVersion"], class["kind"]) = (json!(resource.api_version), json!(resource.kind));
    if !fingerprint.is_empty() {
        class["metadata"]["annotations"] = json!({FINGERPRINT: json!(fingerprint).to_string()});
    }
    if let Some(spec) = class.get_mut("spec").and_then(Value::as_object_mut) {
        for &list in provider.required_class_lists() {
            spec.entry(list).or_insert(json!([]));
        }
    }
    class
}

fn only(value: &Value, paths: &[&str]) -> Value {
    let field = |(name, value): (&String, &Value)| {
        let below: Vec<_> = paths.iter().filter_map(|path| path.strip_prefix(name)?.strip_prefix('.')).collect();
        let kept = if paths.contains(&name.as_str()) { value.clone() } else { only(value, &below) };
        (!kept.is_null()).then(|| (name.clone(), kept))
    };
    match value {
        Value::Array(items) if !paths.is_empty() => items.iter().map(|item| only(item, paths)).collect(),
        Value::Object(fields) if !paths.is_empty() => Value::Object(fields.iter().filter_map(field).collect()),
        _ => Value::Null,
    }
}
