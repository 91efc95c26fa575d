//! Checks the objects of a timeline as manifests are checked.

use joiner_state::{Kind, Object};
use serde_json::Value;

use super::schema::{Problem, Schemas};
use super::versions;
use crate::providers::Provider;

#[derive(Default)]
pub(crate) struct Validator(Schemas);

/// Each is a field and a message.
#[derive(Default)]
pub(crate) struct Problems {
    pub(crate) errors: Vec<(String, String)>,
    pub(crate) warnings: Vec<(String, String)>,
}

impl Validator {
    /// Whether objects of this type are read. The error is the field that looks misspelt, and the fix.
    pub(crate) fn is_read(api_version: &str, kind: &str) -> Result<bool, (&'static str, String)> {
        let is_class = || Provider::with_class(|it| it.api_version == api_version && it.kind == kind).is_some();
        if Kind::of(api_version, kind).is_some() || is_class() {
            return Ok(true);
        }
        versions::mistake(api_version, kind).map_or(Ok(false), Err)
    }

    /// One of Kubernetes' own kinds may be a patch, which need not have the required fields. The others get defaults.
    pub(crate) fn check(&mut self, object: &mut Value, is_patch: bool) -> Problems {
        let text = |field: &str| object[field].as_str().unwrap_or_default();
        let (kind, mut problems) = (Kind::of(text("apiVersion"), text("kind")), Problems::default());
        if joiner_crds::admits(text("apiVersion"), text("kind")) {
            let (list, found) = match joiner_crds::admit(object) {
                Ok(warnings) => (&mut problems.warnings, warnings),
                Err(errors) => (&mut problems.errors, errors),
            };
            list.extend(found.into_iter().map(|it| (it.path, it.message)));
        } else if let Some(kind) = kind {
            self.0.check(kind, object, &mut |field, problem| match problem {
                Problem::Missing | Problem::NoContainers if is_patch => {}
                Problem::Unknown { .. } | Problem::Missing => {
                    problems.warnings.push((field.into(), problem.to_string()))
                }
                _ => problems.errors.push((field.into(), problem.to_string())),
            });
        }
        if let Some(kind) = kind.filter(|_| problems.errors.is_empty())
            && let Err(error) = Object::decode(kind, object.clone())
        {
            problems.errors.push((error.field, error.problem));
        }
        problems
    }
}
