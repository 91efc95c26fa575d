//! The page of chart values. In `values.yaml`, a key that has a comment above it is one value.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{code, table};

/// A longer default would crowd out the other columns.
const LONGEST_DEFAULT: usize = 70;

pub(super) fn page(yaml: &str) -> Result<String> {
    Ok(format!(
        "# Chart values\n\n[Installing](install.md) says how to use them. Each of `settings` sets the \
        [flag](flags.md) of that name.\n\n{}",
        table(["Value", "Default", "Meaning"], rows(yaml)?)
    ))
}

fn rows(yaml: &str) -> Result<Vec<[String; 3]>> {
    let defaults: Value = serde_saphyr::from_str(yaml)?;
    let (mut rows, mut path, mut comment, mut value_depth) = (Vec::new(), Vec::new(), None, usize::MAX);
    for line in yaml.lines().filter(|line| !line.is_empty()) {
        let depth = (line.len() - line.trim_start().len()) / 2;
        if let Some(text) = line.trim_start().strip_prefix("# ") {
            comment = Some(comment.map_or_else(|| text.into(), |start: String| format!("{start} {text}")));
        } else if depth <= value_depth {
            path.truncate(depth);
            path.extend(line.trim_start().split(':').next());
            let (name, default) = (path.join("."), path.iter().fold(&defaults, |value, key| &value[key]));
            value_depth = if comment.is_some() { depth } else { usize::MAX };
            match comment.take() {
                Some(meaning) => rows.push([code(&name), shown(default), meaning]),
                None => ensure!(line.ends_with(':') && default.is_object(), "{name} needs a comment in values.yaml"),
            }
        }
    }
    Ok(rows)
}

fn shown(default: &Value) -> String {
    match (default, default.to_string()) {
        (Value::String(text), _) => code(text),
        (Value::Null, _) => String::new(),
        (_, json) if json.len() > LONGEST_DEFAULT => "See `values.yaml`".into(),
        (_, json) => code(&json),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commented_key_is_one_value_and_no_other_may_have_a_default() {
        let found = rows("a:\n  # One\n  # two\n  b:\n    c: 1\n  # Three\n  d: x\n").unwrap();
        assert_eq!(found, [["`a.b`", r#"`{"c":1}`"#, "One two"], ["`a.d`", "`x`", "Three"]]);
        assert_eq!(rows("a:\n  b: 1\n").unwrap_err().to_string(), "a.b needs a comment in values.yaml");
    }
}
