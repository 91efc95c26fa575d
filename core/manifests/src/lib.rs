//! Reads Kubernetes objects from files, folders or standard input.
//!
//! Objects are handed on one at a time, the items of a list too, so a large dump is never held as one tree.
//! Each comes with its [`Origin`], which finds a field's line only when a [`Diagnostic`] needs it.
//!
//! `files` finds and reads the files. `json` or `yaml` builds values within the `limits`, and `lists` opens lists and
//! checks that what is left are Kubernetes objects.
//!
//! `repository` reads folders that hold more than manifests. It uses `recognize` to tell them from other files, and
//! `kustomize` to render kustomizations.

mod diagnostic;
mod exclude;
mod files;
mod json;
mod kustomize;
mod limits;
mod lists;
mod origin;
mod read;
mod recognize;
mod repository;
mod scalar;
mod yaml;

use serde_json::Value;

pub use diagnostic::Diagnostic;
pub use exclude::Exclusion;
pub use files::{files_of, text_of};
pub use origin::Origin;
pub use read::{read_file, read_file_with_untyped, read_text, read_yaml_values};
pub use repository::{Repository, Unrendered};

/// One object of the input. It is a map with an `apiVersion` and a `kind`, and is not a list.
#[derive(Debug)]
pub struct Object {
    pub value: Value,
    pub origin: Origin,
    /// The fields that are given more than once. As in kubectl, the last value counts.
    pub repeated: Vec<String>,
}

/// Takes each object in turn. An error ends the reading.
pub type Sink<'a> = dyn FnMut(Object) -> Result<(), Diagnostic> + 'a;
