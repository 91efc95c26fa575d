//! Loads a scenario as `joiner plan` would.

use std::path::Path;

use anyhow::{Result, ensure};
use joiner::{Loaded, Options};
use joiner_test::scenario::ScenarioFile;
use serde_json::Value;

pub(crate) struct Scenario {
    pub(crate) loaded: Loaded,
    pub(crate) expect: Value,
}

impl Scenario {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        Self::read_with(path, |list, flags| Ok(joiner::load_text("scenario.json", list, &Options::from_flags(flags)?)?))
    }

    /// `load` is given the manifests and the flags.
    pub(crate) fn read_with(path: &Path, load: impl FnOnce(&str, Vec<String>) -> Result<Loaded>) -> Result<Self> {
        let file = ScenarioFile::read(path)?;
        let mut loaded = load(&file.manifests, file.flags.clone())?;
        let misspelt = loaded.warnings.iter().find(|warning| warning.to_string().contains("unknown field"));
        ensure!(misspelt.is_none(), "{misspelt:?}");
        file.amend(&mut loaded.snapshot);
        Ok(Self { loaded, expect: file.expect })
    }
}
