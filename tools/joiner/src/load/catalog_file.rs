//! The file of `--instance-types-file-path`, and which provider reads it.

use std::path::Path;
use std::sync::Arc;

use joiner_manifests::Diagnostic;
use joiner_model::Catalog;
use joiner_offline::InstanceTypes;
use serde::Deserialize;

use crate::providers::Provider;

pub(super) struct CatalogFile {
    pub(super) provider: Provider,
    /// Fixed types serve every class, whichever provider's. The others replace only this provider's built-in ones.
    pub(super) types: InstanceTypes,
    /// A snapshot keeps it, unless the types are fixed.
    pub(super) text: Arc<str>,
}

impl CatalogFile {
    /// Reads the file only once, since it may be a pipe.
    pub(super) fn read(path: &Path) -> Result<Self, Diagnostic> {
        let text = joiner_manifests::text_of(path)?;
        Self::parse(path, text.into()).map_err(|fault| Diagnostic::in_file(path.to_string_lossy(), fault))
    }

    pub(super) fn parse(path: &Path, text: Arc<str>) -> Result<Self, String> {
        let provider = reader_of(declared_kind(&text)?.as_deref())?;
        Ok(Self { provider, types: provider.read_file(path, &text)?, text })
    }

    /// For a snapshot's fixed types, which came from a JSON array.
    pub(super) fn of_fixed(catalog: Catalog) -> Result<Self, String> {
        Ok(Self { provider: reader_of(None)?, types: InstanceTypes::Fixed(Arc::new(catalog)), text: Arc::default() })
    }

    pub(super) fn is_fixed(&self) -> bool {
        matches!(self.types, InstanceTypes::Fixed(_))
    }
}

/// `None` for a JSON array.
fn declared_kind(text: &str) -> Result<Option<String>, String> {
    #[derive(Deserialize)]
    #[serde(expecting = "an array or an object")]
    struct Header {
        kind: String,
    }
    if text.trim_start().starts_with('[') {
        return Ok(None);
    }
    let explain = |error| format!("{error}; the file must be a JSON array of instance types, or an exported catalogue");
    serde_json::from_str(text).map(|Header { kind }| Some(kind)).map_err(explain)
}

fn reader_of(kind: Option<&str>) -> Result<Provider, String> {
    Provider::all().find(|provider| provider.file_kind() == kind).ok_or_else(|| {
        let known = Vec::from_iter(Provider::all().filter_map(|provider| provider.file_kind())).join(" or ");
        format!("kind: is {:?}, and only {known} is read; export the file again", kind.unwrap_or_default())
    })
}
