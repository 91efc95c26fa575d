//! What a report cannot tell. Its figures leave these out, so no check of them may pass.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Gap {
    pub(crate) kind: GapKind,
    pub(crate) object: String,
    pub(crate) reason: String,
}

/// In the order of the report. The names are part of the JSON and snapshot formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum GapKind {
    Unrendered,
    UnknownWorkload,
    Variable,
    Ambiguous,
    OtherAutoscaler,
    UnknownPrice,
}

impl Gap {
    pub(crate) fn new(kind: GapKind, object: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { kind, object: object.into(), reason: reason.into() }
    }

    /// Whether the pods or pools themselves are in doubt, and not only what their nodes cost.
    pub(crate) fn affects_placement(&self) -> bool {
        !matches!(self.kind, GapKind::OtherAutoscaler | GapKind::UnknownPrice)
    }
}
