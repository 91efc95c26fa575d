//! Patterns for the files and folders to leave out.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use glob::{MatchOptions, Pattern};

/// A glob. With no slash it matches a name at any depth.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exclusion {
    pattern: Pattern,
    is_path: bool,
}

impl Exclusion {
    /// A pattern with a slash may start at `folder`, which is being read, or where `path` itself starts.
    pub(crate) fn matches(&self, path: &Path, folder: &Path) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let matches = |path: &Path| self.pattern.matches_path_with(path, options);
        match self.is_path {
            true => [folder, Path::new("."), Path::new("")].iter().any(|it| path.strip_prefix(it).is_ok_and(matches)),
            false => path.file_name().is_some_and(|name| matches(name.as_ref())),
        }
    }
}

impl FromStr for Exclusion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim_end_matches('/');
        let pattern = Pattern::new(text.trim_start_matches("./"))
            .map_err(|error| format!("{}; write a pattern such as charts, '*.json' or 'apps/**/dev'", error.msg))?;
        Ok(Self { pattern, is_path: text.contains('/') })
    }
}

impl fmt::Display for Exclusion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pattern.fmt(f)
    }
}
