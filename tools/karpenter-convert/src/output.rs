//! Documents as text.

use clap::ValueEnum;
use serde::{Serialize, Serializer};
use serde_json::Value;

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub(crate) enum Format {
    #[default]
    Yaml,
    /// One JSON object after another
    Json,
    /// A line of kind.group/name for each object
    Name,
}

impl Format {
    pub(crate) fn write<'a>(self, documents: impl Iterator<Item = &'a Value>) -> Result<String, String> {
        let texts = documents.map(|document| match self {
            Self::Json => Ok(format!("{document:#}\n")),
            Self::Name if document.get("kind").is_some() => Ok(name(document)),
            Self::Yaml | Self::Name => yaml(document),
        });
        Ok(texts.collect::<Result<Vec<_>, _>>()?.join(if let Self::Yaml = self { "---\n" } else { "" }))
    }
}

fn name(object: &Value) -> String {
    let [api_version, kind, name] =
        [&object["apiVersion"], &object["kind"], &object["metadata"]["name"]].map(|v| v.as_str().unwrap_or_default());
    let group = api_version.split_once('/').map(|(group, _)| format!(".{group}")).unwrap_or_default();
    format!("{}{group}/{}\n", kind.to_lowercase(), name.escape_debug())
}

fn yaml(document: &Value) -> Result<String, String> {
    // A folded line would come apart under `sed` and `envsubst`.
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX / 2 };
    serde_saphyr::to_string_with_options(&ForKubectl(document), options)
        .map_err(|error| format!("cannot write YAML: {error}"))
}

/// kubectl cannot read a block of text whose first line starts with a tab, though YAML allows it.
struct ForKubectl<'a>(&'a Value);

impl Serialize for ForKubectl<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(fields) => serializer.collect_map(fields.iter().map(|(key, value)| (key, ForKubectl(value)))),
            Value::Array(items) => serializer.collect_seq(items.iter().map(ForKubectl)),
            Value::String(text) if text.trim_start_matches('\n').starts_with('\t') => {
                serde_saphyr::DoubleQuoted(text).serialize(serializer)
            }
            other => other.serialize(serializer),
        }
    }
}
